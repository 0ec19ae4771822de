"""Arrows of a lagged PAG that a hidden cause with a memory would draw as well.

Such a cause, an unlogged load for one, joins its effects at every lag, ever more weakly. FCI finds
the first few of those edges, and takes the absence of the rest for proof that one effect causes the
other. So where two columns are joined at several lags, if only faintly, it takes an instrument to
show a cause.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from docause.base.names import split_lag
from docause.discovery.amending import amended, pair_of
from docause.discovery.evidence import Learning
from docause.discovery.preparing.problems import TableEvidence
from docause.graphs.graph import Graph
from docause.graphs.marks import Edge
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.lags import FEWEST_ROWS, earlier_rows
from docause.tables.table import Table

_SUSPECT = 2.3
"""In standard errors. One true edge in a hundred is beyond it."""
_REASON = "The two columns are joined at several lags, as a hidden cause with a memory joins them."


def open_lasting_confounders(run: Learning) -> None:
    """Each such `->` becomes `o->`, unless knowledge requires it."""
    graph, required = run.found.graph, run.bound.required
    if graph.kind != "pag":
        return
    assert isinstance(run.evidence, TableEvidence)
    table, times = run.evidence.table, Counter(map(_columns, graph.edges))
    doubted = {
        (a, b)
        for a, mark, b in graph.edges
        if mark == "->" and len(pair := _columns((a, mark, b))) == 2
        if not required[graph.index[b]] >> graph.index[a] & 1 and not _has_instrument(graph, a, b)
        if times[pair] > 1 or _leak(table, graph, a, b) > _SUSPECT
    }
    if not doubted:
        return
    edges: list[Edge] = [(a, "o->" if (a, b) in doubted else m, b) for a, m, b in graph.edges]
    joined = {frozenset(edge[::2]) for edge in edges}
    for a, b in sorted(doubted):  # or the cause's past would pass for an instrument
        past = (one for one, _, end in graph.edges if end == a and split_lag(one)[0] == a)
        doubted |= {(one, b) for one in past if {one, b} not in joined}
    edges += [(a, "o->", b) for a, b in sorted(doubted) if {a, b} not in joined]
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


def _leak(table: Table, graph: Graph, cause: str, effect: str) -> float:
    """A normal deviate for each end's last value in the other's regression, with the edge's sign.

    Both lags are too weak to be drawn, but a hidden cause raises them together.
    """
    if table.times is None or split_lag(cause)[1] or not {*graph.nodes} <= {*table.names}:
        return 0.0
    last = earlier_rows(table, [1])[0]
    ends = [column_basis(table[name]) for name in (cause, effect)]
    rows = (last >= 0) & ~table[cause].missing & ~table[effect].missing
    rows &= ~(table[cause].missing | table[effect].missing)[last]
    if any(len(own) != 1 for own in ends) or rows.sum() < FEWEST_ROWS * len(graph.nodes):
        return 0.0
    total = 0.0
    for name, own, other in zip((cause, effect), ends, ends[::-1], strict=True):
        parents = [a for a, mark, b in graph.edges if b == name and mark in ("->", "o->")]
        terms = [other[:, last], own[:, last], *(column_basis(table[one]) for one in parents)]
        line = WeightedLeastSquares(np.vstack([*terms, rows])[:, rows].T, own[0, rows])
        total += line.coefficients[0] / (np.linalg.norm(line.influence(slice(1))) + 1e-300)
    return float(total * np.sign(ends[0][0] @ ends[1][0]) / np.sqrt(2))
