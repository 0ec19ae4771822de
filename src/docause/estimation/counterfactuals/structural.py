"""A structural model for both worlds: a network's mechanisms, or those that rows give on demand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from docause.estimation.asked import Asked
from docause.estimation.counterfactuals.mentions import NamedStates
from docause.estimation.double_selection import selected_covariates
from docause.estimation.sample import Sample
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members, node_set, reach
from docause.identification.counterfactuals import regressors
from docause.models.fitting.fitting import fit_family
from docause.models.mechanisms import Mechanism
from docause.tables.table import Table


@dataclass(frozen=True, eq=False)
class StructuralModel:
    """A DAG and its mechanisms."""

    dag: Graph
    states: NamedStates
    mechanism: Callable[[str], Mechanism]
    natural: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For some variables, the parents that they read in the actual world."""
    sample: Sample | None = None


def fitted_model(asked: Asked, sample: Sample, shown: Sequence[str]) -> StructuralModel | None:
    """The model of the query's ancestors, unless hidden causes leave its mechanisms open."""
    graph, query = sample.graph, asked.query
    causes = graph.node_set([cause.variable for term in query.terms for cause in term.do])
    if asked.offered is not None:
        graph = _with_weak_edges(graph, causes, asked, sample)
    if (found := regressors(graph, causes, graph.node_set([*query.variables, *shown]))) is None:
        return None
    natural = {graph.nodes[node]: graph.names(own) for node, own in enumerate(found[1]) if own}
    dag, table = Graph.from_parents(graph.nodes, found[0]), sample.table
    if graph.has_hidden_causes:
        table = table.take(observed_rows(table))
    states = {graph.nodes[node]: own for node, own in sample.states.items()}
    return StructuralModel(dag, states, cache(partial(fit_family, dag, table)), natural, sample)


def observed_rows(table: Table) -> np.typing.NDArray[np.bool_]:
    """The rows of no experiment."""
    return np.array([not (one.cut or one.shifted) for one in table.regimes])[table.regime_codes]


def _with_weak_edges(graph: Graph, causes: int, asked: Asked, sample: Sample) -> Graph:
    """A learned graph chooses the estimand, and not the number.

    So the causes enter the mechanism of each later ancestor of the outcomes, and the columns that
    come before the causes are offered to it (Belloni, Chernozhukov and Hansen 2014).
    """
    links, table = graph.links, sample.table
    offered = node_set(graph.index[name] for name in sample.offered or () if name in graph.index)
    offered &= ~(sample.hidden | sample.incomplete | reach(causes, links.children))
    outcomes = graph.node_set([m.variable for term in asked.query.terms for m in term.outcomes])
    if not reach(causes, links.children) & outcomes:
        return graph
    earlier = graph.node_set([name for name in sample.offered or () if name in graph.index])
    later = reach(outcomes, links.parents) & ~reach(earlier | causes, links.parents)
    edges, rows = set(graph.edges), sample.complete(causes | outcomes)
    treatments = [sample.columns[node] for node in members(causes)]
    for node in members(later):
        required = links.parents[node] & ~causes
        chosen = selected_covariates(
            [sample.columns[one] for one in members(offered & ~required)],
            [sample.columns[one] for one in members(required & offered)],
            treatments,
            [sample.columns[node]],
            rows & sample.complete(1 << node),
        )
        names = (column.name for column in (*treatments, *chosen) if column.name in table)
        edges |= {(name, "->", graph.nodes[node]) for name in names}
    return Graph(edges, nodes=graph.nodes)
