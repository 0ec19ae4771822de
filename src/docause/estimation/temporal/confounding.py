"""Time as a confounder in a given graph: a date's cycles and swings, and noise that drifts.

A spline has a few turns. The curves in time that the date's effects follow become covariates of
their own, which is the partial regression of Frisch and Waugh (1933) on all of their terms.
"""

import math
from dataclasses import replace

import numpy as np

from docause.base.arrays import Floats
from docause.discovery.temporal.absorbing import as_factors
from docause.discovery.temporal.seasons import cycles, waves
from docause.estimation.temporal.paths import is_lag
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.identification.query import Query
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.clocks import is_calendar, is_clock
from docause.tables.codes import numbered
from docause.tables.repeats import are_distinct
from docause.tables.table import Continuous, Table
from docause.tables.units import group_means, has_many_units, standard_numbers

_SPLINE_TURNS, _MOST_TURNS = 4, 256
_MOST_CELLS = 5_000_000
_BINS, _DRIFTING = 32, 0.4
"""The correlation between neighbouring means of so many parts of a series. A random walk's is
about 0.8, and a stretch that `clusters_of` takes for independent holds four of them at most."""


def allowing_for_time(graph: Graph, query: Query, table: Table) -> tuple[Graph, Table]:
    """Both with the nodes that keep time from passing for an effect.

    A regression of levels that drift is spurious however long they are.
    Curves can follow a smooth drift, and only a level for each short stretch a random walk.
    """
    if (left := _unexplained(graph, query, table)) is None:
        return _with_curves(graph, query, table)
    assert table.times is not None
    steps, clock = table.times, table.time or "time in steps"
    path = group_means(left, numbered(steps) * _BINS // len(steps))
    if not (drifts := _persists(path)) and not cycles(left, steps):
        return _with_curves(graph, query, table)
    if clock not in table:
        table = replace(
            table, columns=(*table.columns, Continuous(clock, steps.astype(float))), time=clock
        )
    rough, note = (
        drifts and not _persists(np.diff(path)),
        f"the outcome {'drifts' if drifts else 'has cycles'}",
    )
    note += ", so time is allowed for"
    graph, table = _with_curves(_moving_all(clock, graph, table), query, table, swings=not rough)
    if rough:
        length = max(math.isqrt(len(table)) // 3, 4)
        unit, units = f"stretch of {length} steps", numbered(steps // length).astype(np.int32)
        graph, note = (
            _moving_all(unit, graph, table),
            f"{note}: this is the effect within each {unit}",
        )
        table = replace(table, unit=unit, units=units, time=None, times=None)
    return graph, replace(table, notes=(*table.notes, note))


def _unexplained(graph: Graph, query: Query, table: Table) -> Floats | None:
    """[term, row]: what numeric causes and their covariates leave of one series' outcome."""
    if table.times is None or table.units is not None or len(table) < _BINS:
        return None
    causes = {mention.variable for term in query.terms for mention in term.do}
    if not causes or not {*query.variables} <= {*table.names} & {*graph.nodes}:
        return None
    plain = graph.kind in ("dag", "admg") and not any(is_lag(graph, n) for n in graph.nodes)
    plain = plain and table.time not in query.variables and not any(r.cut for r in table.regimes)
    if not plain or not all(isinstance(table[name], Continuous) for name in causes):
        return None
    outcome, links = query.terms[0].outcomes[0].variable, graph.links
    above = reach(graph.node_set([outcome]), links.parents)
    if outcome in causes or not above & (roots := graph.node_set(causes)):
        return None
    names = [n for n in graph.names(above & ~reach(roots, links.children) | roots) if n in table]
    terms = np.concatenate([np.ones((1, len(table))), *(column_basis(table[n]) for n in names)])
    return WeightedLeastSquares(terms.T, column_basis(table[outcome]).T).residuals.T


def _persists(path: Floats) -> bool:
    path = path - path.mean(axis=1, keepdims=True)
    return bool((path[:, 1:] * path[:, :-1]).sum() > _DRIFTING * np.square(path).sum() + 1e-9)


def _moving_all(cause: str, graph: Graph, table: Table) -> Graph:
    above = graph.names(reach(graph.node_set({cause} & {*graph.nodes}), graph.links.parents))
    joined = {*above, *(b for a, _, b in graph.edges if a == cause)}
    effects = [n for n in graph.nodes if n in table and not is_calendar(table, n)]
    edges = [(cause, "->", name) for name in effects if name not in joined]
    return Graph([*graph.edges, *edges], nodes=graph.nodes, kind=graph.kind)


def _with_curves(
    graph: Graph, query: Query, table: Table, *, swings: bool = True
) -> tuple[Graph, Table]:
    """Both with a node for each such curve, if the graph has a clock that confounds."""
    panel = has_many_units(table)
    for node, name in enumerate(graph.nodes):
        if name not in table or name in query.variables or graph.links.parents[node]:
            continue
        column = table[name]
        effects = [own for own in graph.names(graph.links.children[node]) if own in table]
        timed = name == table.time or is_clock(table, name)
        if not timed or len(effects) < 2 or (panel and name == table.time):
            continue
        if isinstance(column, Continuous) and not column.missing.any() and np.ptp(column.values):
            times = column.values
            if name == table.time and table.times is not None and not are_distinct(times):
                times = table.times.astype(float)  # a date has hours within it
            terms = _terms(times, standard_numbers(table.select(effects), but=[]), swings)
            curves = as_factors(table, effects, terms, f"{name} curve")
            edges = [(curve.name, "->", effect) for curve in curves for effect in effects]
            columns = (Continuous(curve.name, curve.scores) for curve in curves)
            whole = Graph([*graph.edges, *edges], nodes=graph.nodes, kind=graph.kind)
            return whole, replace(table, columns=(*table.columns, *columns))
    return graph, table


def _terms(times: Floats, values: Floats, swings: bool) -> Floats:
    """[term, row]: the cycles, and for `swings` the slow cosines that Schwarz's criterion wants."""
    step = max(np.median(np.diff(np.unique(times))), np.ptp(times) / (4 * len(times)))
    steps = np.rint((times - times.min()) / step).astype(np.int64)
    seasons, rows = waves(steps, cycles(values, steps)), len(times)
    if not swings:
        return seasons
    most = int(min(_MOST_TURNS, len(np.unique(steps)) / 8, _MOST_CELLS / rows))
    share = (times - times.min()) / np.ptp(times)
    slow = np.concatenate([[share], np.cos(np.pi * np.outer(np.arange(most + 1), share))])
    turns = [0, *(count for count in (_SPLINE_TURNS << k for k in range(7)) if count <= most)]
    misfits = []
    for count in turns:
        line = WeightedLeastSquares(np.concatenate([seasons, slow[: count + 2]]).T, values.T)
        misfits.append(rows * np.log(line.residuals.var(axis=0) + 1e-12) + count * np.log(rows))
    best = turns[int(np.argmin(misfits, axis=0).max())]
    if not len(seasons) and best <= _SPLINE_TURNS:
        return seasons
    return np.concatenate([seasons, slow[: min(2 * best, most) + 2]])
