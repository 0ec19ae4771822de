"""A query put to a table: its question, the rows that speak of it, and what they are taken for."""

from collections.abc import Iterable

from docause.base.names import in_order
from docause.estimation.clusters import is_constant_within, numbered
from docause.estimation.preparing import with_range_indicators, with_unseen_states, without_outliers
from docause.estimation.question import Question
from docause.estimation.sample import Sample
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from docause.identification.estimand import estimands_of
from docause.identification.query import Query
from docause.tables.table import Table


def posed(
    graph: Graph,
    query: Query,
    table: Table,
    seed: int,
    offered: Iterable[str] | None,
    settings: AskSettings,
    factors: Iterable[str] = (),
) -> tuple[Question, Sample]:
    """Their graph and query have a variable for each range."""
    estimands_of(graph, query)
    earlier = None if offered is None else in_order(set(offered))
    table, notes = without_outliers(table, graph, query, earlier or ())
    graph, asked, table = with_range_indicators(graph, query, table)
    table, design = with_unseen_states(table, asked), graph.node_set(factors)
    sample = Sample(graph, table, asked.variables, settings, seed, earlier, design)
    sample.notes += notes
    return Question.resolved(graph, asked, sample.states, settings.confidence), sample


def independence(sample: Sample) -> list[str]:
    """In words, what the interval takes to be independent, if not the rows."""
    if (clusters := sample.clusters) is None:
        return []
    table, count = sample.table, clusters.max() + 1
    if table.units is None or not is_constant_within(clusters, numbered(table.units)):
        return [f"{count:,} stretches of time are nearly independent; the interval counts those"]
    of = f" of {table.unit}" * bool(table.unit)
    return [f"the {count:,} clusters{of} are independent; the interval counts those, not rows"]
