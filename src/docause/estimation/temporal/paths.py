"""Paths through time in a lagged graph."""

from collections.abc import Collection
from numbers import Integral

from docause.base.errors import InputError, LimitError
from docause.base.names import split_lag
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach, reverse
from docause.identification.ida import envelope
from docause.identification.query import Query

MAX_HORIZON = 100_000


def check_horizon(horizon: int | None) -> None:
    """Refuse one that is no number of steps."""
    if horizon is None:
        return
    if isinstance(horizon, bool) or not isinstance(horizon, Integral) or horizon < 0:
        raise InputError(f"horizon must be a whole number from 0 up, not {horizon!r}")
    if horizon > MAX_HORIZON:
        raise LimitError(f"horizon is {horizon:,}; the limit is {MAX_HORIZON:,}")


def takes_time(graph: Graph, query: Query) -> bool:
    """Whether some path from the query's causes to its outcome may have a lag."""
    lags = [name for name in graph.nodes if is_lag(graph, name)]
    if not lags or not set(query.variables) <= set(graph.nodes):
        return False
    causes = {mention.variable for term in query.terms for mention in term.do}
    between = on_the_way(graph, causes, query.terms[0].outcomes[0].variable)
    earlier = {name for name in lags if split_lag(name)[0] in between | causes}
    return any(a in earlier and b in between for a, _, b in graph.edges)


def is_lag(graph: Graph, name: str) -> bool:
    """Whether a node is an earlier value of another."""
    base, lag = split_lag(name)
    return bool(lag) and base in graph.index


def on_the_way(graph: Graph, causes: Collection[str], outcome: str) -> set[str]:
    """The variables that the causes may move and that may move the outcome, at any lag."""
    parents = list(envelope(graph).parents)
    for node, name in enumerate(graph.nodes):
        if name in causes:
            parents[node] = 0
        elif is_lag(graph, name):
            parents[node] = graph.node_set([split_lag(name)[0]])
    roots = graph.node_set(list(causes))
    both = reach(roots, reverse(parents)) & reach(graph.node_set([outcome]), parents) & ~roots
    return {name for name in graph.names(both) if not is_lag(graph, name)}
