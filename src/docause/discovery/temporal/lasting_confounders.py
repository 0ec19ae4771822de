"""Arrows of a lagged PAG that a hidden cause with a memory would draw as well.

Such a cause, an unlogged load for one, joins its effects at every lag, ever more weakly. FCI finds
the first few of those edges, and takes the absence of the rest for proof that one effect causes the
other. So where two columns are joined at several lags, only an instrument can show a cause.
"""

from collections import Counter
from dataclasses import replace

from docause.base.names import split_lag
from docause.discovery.amending import amended, pair_of
from docause.discovery.evidence import Learning
from docause.graphs.graph import Graph
from docause.graphs.marks import Edge

_REASON = "The two columns are joined at several lags, as a hidden cause with a memory joins them."


def open_lasting_confounders(run: Learning) -> None:
    """Each such `->` becomes `o->`, unless knowledge requires it."""
    graph, required = run.found.graph, run.bound.required
    if graph.kind != "pag":
        return
    times = Counter(map(_columns, graph.edges))
    doubted = {
        (a, b)
        for edge in graph.edges
        for a, mark, b in [edge]
        if mark == "->" and len(own := _columns(edge)) == 2 and times[own] > 1
        if not required[graph.index[b]] >> graph.index[a] & 1 and not _has_instrument(graph, a, b)
    }
    if not doubted:
        return
    edges: list[Edge] = [(a, "o->" if (a, b) in doubted else m, b) for a, m, b in graph.edges]
    found = replace(run.found, graph=Graph(edges, nodes=graph.nodes, kind="pag"))
    pairs = (pair_of(graph.nodes, graph.index[a], graph.index[b]) for a, b in doubted)
    run.found = amended(found, instead=dict.fromkeys(pairs, _REASON))


def _columns(edge: Edge) -> frozenset[str]:
    return frozenset(split_lag(name)[0] for name in edge[::2])


def _has_instrument(graph: Graph, cause: str, effect: str) -> bool:
    """Whether a third column points into the cause, and is not joined to the effect at any lag."""
    column, other = split_lag(cause)[0], split_lag(effect)[0]
    joined = {name for own in map(_columns, graph.edges) if other in own for name in own}
    return any(
        b == column and mark in ("->", "o->") and split_lag(a)[0] not in joined
        for a, mark, b in graph.edges
    )
