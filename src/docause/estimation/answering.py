"""From a source and a query to an answer. NumPy is imported only once there are numbers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from docause.base.errors import InputError
from docause.estimation.answer import Answer
from docause.estimation.asked import Asked
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.routes import routed, within_units
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.identification.estimand import estimands_of, with_ranges_as_nodes
from docause.identification.ida import Member, envelope
from docause.identification.identify import identify
from docause.identification.query import Query
from docause.identification.query_parser import parse_query

if TYPE_CHECKING:
    from docause.models.class_network import ClassNetwork
    from docause.models.network import Network
    from docause.tables.table import Table


class FittedSemiMarkovian(Protocol):
    """A graph with hidden causes, and a network that holds the distribution of its variables."""

    graph: Graph
    observed: Network
    member: Member

    @property
    def states(self) -> Mapping[str, Sequence[str]]:
        """Those of each variable."""


def answer(
    model: Graph | Network | ClassNetwork | FittedSemiMarkovian,
    query: Query | str,
    *,
    table: Table | None = None,
    seed: int = 0,
    offered: Iterable[str] | None = None,
    settings: AskSettings | None = None,
) -> Answer:
    """The formula from a graph, with numbers from the table or else from the network.

    `offered` names columns that come before every cause, and says that the graph was learned. The
    graph then only chooses the estimand, and each of them may be adjusted for.
    """
    query, graph = parse_query(query), model if isinstance(model, Graph) else model.graph
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or seed < 0:
        raise InputError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    settings, query = settings or AskSettings(), query.with_names(graph.index)
    offered = None if offered is None else tuple(offered)
    if table is None and settings != AskSettings(settings.confidence):
        raise InputError("row weights, an estimator, a regressor and a classifier all need rows")
    if not (asked := Asked(model, graph, query, table, seed, offered, settings, _again)).is_plain:
        return routed(asked)
    if table is not None:
        found = within_units(_from_rows, asked)
        if offered is not None or not any(regime.cut for regime in table.regimes):
            return found
        return _with_experiment(found, graph, query, table, seed, settings)
    if not isinstance(model, Graph):
        return _from_network(model, query, seed, settings.confidence)
    verdict = identify(*with_ranges_as_nodes(graph, query))
    notes, assumed = [verdict.obstacle] * bool(verdict.obstacle), graph_assumptions(graph, query)
    return Answer(str(query), not notes, verdict.formula, [], assumed, notes, reason=verdict.reason)


def _again(asked: Asked) -> Answer:
    model, query, offered, settings = asked.model, asked.query, asked.offered, asked.settings
    return answer(
        model, query, table=asked.table, seed=asked.seed, offered=offered, settings=settings
    )


def _from_rows(asked: Asked) -> Answer:
    from docause.estimation.from_rows import answer_from_rows

    assert asked.table is not None
    return answer_from_rows(
        asked.graph, asked.query, asked.table, asked.seed, asked.offered, asked.settings
    )


def _from_network(
    model: Network | ClassNetwork | FittedSemiMarkovian, query: Query, seed: int, confidence: float
) -> Answer:
    from docause.estimation.fitted import estimate_network
    from docause.estimation.from_rows import with_numbers
    from docause.estimation.question import Question
    from docause.models.class_network import ClassNetwork
    from docause.models.network import Network

    if query.compliers:
        raise InputError("'among compliers' needs a table of rows")
    if isinstance(model, ClassNetwork):  # what the class identifies, all its members agree on
        verdict = answer(model.graph, query)
        if not verdict.identified:
            return verdict
        return _from_network(model.observed, query, seed, confidence)
    graph, found = model.graph, identify(model.graph, query)
    states = {graph.index[name]: own for name, own in model.states.items()}
    question = Question.resolved(graph, query, states, confidence)
    if isinstance(model, Network):
        assert found.member is not None  # a DAG identifies everything
        estimate = estimate_network(question, model, found.member, seed=seed)
    else:
        estimate = estimate_network(question, model.observed, model.member, seed=seed)
    return with_numbers(question, found, estimate, query)


def _with_experiment(
    found: Answer, graph: Graph, query: Query, table: Table, seed: int, settings: AskSettings
) -> Answer:
    """A graph without hidden causes pools all rows, and the experiment only checks its answer.

    With hidden causes, the answer from all other rows and that of the experiment stand apart.
    """
    from docause.estimation.from_rows import answer_from_rows
    from docause.estimation.randomised import combined, randomised_answer

    estimand, arrows = estimands_of(graph, query)[0], envelope(graph)
    earlier = reach(estimand.outcomes, arrows.parents) & ~reach(estimand.causes, arrows.children)
    direct = randomised_answer(table, query, graph.names(earlier), seed, settings=settings)
    hidden = graph.has_hidden_causes or any(name not in table for name in graph.nodes)
    causes = graph.names(estimand.causes)
    others = ~table.rows_where_cut(causes[0]) if direct is not None else None
    if others is None or not others.any():
        return combined(found, direct)
    if hidden:
        with suppress(InputError):
            apart = answer_from_rows(graph, query, table.take(others), seed, None, settings)
            found = apart if apart.identified else found
    return combined(found, direct, trusted=not hidden)
