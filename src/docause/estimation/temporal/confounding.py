"""A date as a confounder, followed through its cycles and its slow swings.

A spline has a few turns. The curves in time that the date's effects follow become covariates of
their own, which is the partial regression of Frisch and Waugh (1933) on all of their terms.
"""

from dataclasses import replace

import numpy as np

from docause.base.arrays import Floats
from docause.discovery.temporal.absorbing import as_factors
from docause.discovery.temporal.seasons import cycles, waves
from docause.graphs.graph import Graph
from docause.identification.query import Query
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.clocks import is_clock
from docause.tables.table import Continuous, Table
from docause.tables.units import has_many_units, standard_numbers

_SPLINE_TURNS, _MOST_TURNS = 4, 256
_MOST_CELLS = 5_000_000


def with_curves_in_time(graph: Graph, query: Query, table: Table) -> tuple[Graph, Table]:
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
            terms = _terms(column.values, standard_numbers(table.select(effects), but=[]))
            curves = as_factors(table, effects, terms, f"{name} curve")
            edges = [(curve.name, "->", effect) for curve in curves for effect in effects]
            columns = (Continuous(curve.name, curve.scores) for curve in curves)
            whole = Graph([*graph.edges, *edges], nodes=graph.nodes, kind=graph.kind)
            return whole, replace(table, columns=(*table.columns, *columns))
    return graph, table


def _terms(times: Floats, values: Floats) -> Floats:
    """[term, row]: the cycles, and as many slow cosines as Schwarz's criterion asks for."""
    step = max(np.median(np.diff(np.unique(times))), np.ptp(times) / (4 * len(times)))
    steps = np.rint((times - times.min()) / step).astype(np.int64)
    seasons, rows = waves(steps, cycles(values, steps)), len(times)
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
