"""Edges of a series that a regression needs, though their ends may have no link.

Where only a column's shocks pass on, as in a moving average, its effect's effect gets an edge from
two steps back that cancels the path. The two ends are then unrelated on their own.

Series that shift or swell at about the same time are related by that one event. They are unrelated
within blocks of time, each weighted by its own noise.
"""

from collections.abc import Iterator

import numpy as np

from docause.base.arrays import Floats
from docause.base.names import split_lag
from docause.discovery.factors.model import edge_cost
from docause.graphs.graph import Graph
from docause.graphs.nodesets import Relation, members
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.clocks import is_calendar
from docause.tables.codes import numbered
from docause.tables.lags import blocks_of
from docause.tables.table import Continuous, Table
from docause.tables.units import demeaned, group_means

_MOVING_AVERAGES, _CANCELLING = 0.05, 0.3
"""The share of tables with edges that cancel, and of those edges in such a table. A controller can
cancel one by chance, but hardly several."""
_LEAST_CHANCE = 0.1
_ROWS_FOR_A_TERM = 10
_KNOTS = (0.25, 0.5, 0.75)
_SWELLING = 2.0
"""The factor by which uneven noise must shrink the effective rows to void a plain fit."""
_POWER = 1.5
"""Times an edge's price, that its slope would earn within blocks, for them to tell. They hide most
of a switch that is seldom thrown."""
_QUIETEST = 0.01
"""Of the median block's noise, so that one in which a column rests doesn't outweigh the others."""


def artefacts(table: Table, graph: Graph, dag: Relation) -> dict[tuple[int, int], float]:
    """The chance that the rows would show each doubtful (cause, effect) without a link."""
    if not (found := dict(_evidence(table, graph, dag))):
        return {}
    cancels, events = np.exp(np.clip([*found.values()], -50, 50)).T
    each = 1 - _CANCELLING + _CANCELLING * cancels
    odds = np.exp(min(np.log(each).sum(), 50)) * _MOVING_AVERAGES / (1 - _MOVING_AVERAGES)
    chances = np.maximum(_CANCELLING * cancels / each * odds / (1 + odds), events / (1 + events))
    pairs = zip(found, chances.round(4).tolist(), strict=True)
    return {pair: chance for pair, chance in pairs if chance > _LEAST_CHANCE}


def _evidence(
    table: Table, graph: Graph, dag: Relation
) -> Iterator[tuple[tuple[int, int], tuple[float, float]]]:
    """For each edge between two columns of numbers or of two states, the log Bayes factor that it
    cancels, and the log odds that it comes from an event."""
    blocks, names = blocks_of(table), graph.nodes
    bases = [column_basis(table[name]) for name in names]
    columns = [split_lag(name)[0] for name in names]
    for child, name in enumerate(names):
        parents = list(members(dag[child]))
        rows = ~(table[name].missing | table.rows_where_cut(name))
        owners = [parent for parent in parents for _ in bases[parent]]
        causes = [p for p in parents if columns[p] != columns[child] and len(bases[p]) == 1]
        causes = [p for p in causes if not is_calendar(table, names[p])]
        if not causes or len(bases[child]) != 1 or rows.sum() < _ROWS_FOR_A_TERM * len(owners):
            continue
        terms = np.concatenate([bases[node] for node in (*parents, child)])[:, rows]
        terms -= terms.mean(axis=1, keepdims=True)
        slopes, codes = _fit(terms).coefficients, numbered(blocks[rows])
        within = demeaned(terms, codes)
        noise = group_means(_fit(within).residuals[None] ** 2, codes)[0] + 1e-12
        noise = noise[codes] if isinstance(table[name], Continuous) else np.ones(len(codes))
        swells = np.square(noise).mean() > _SWELLING * noise.mean() ** 2
        scales, cost = (
            np.sqrt(noise + _QUIETEST * np.median(noise)),
            edge_cost(len(codes), len(dag)),
        )
        local = within / scales
        errors = _errors(line := _fit(local))
        for cause in causes:
            at, odds = owners.index(cause), -np.inf
            if swells or (slopes[at] / errors[at]) ** 2 / 2 > _POWER * cost:
                odds = cost - (line.coefficients[at] / errors[at]) ** 2 / 2
                if isinstance(table[names[cause]], Continuous):
                    hinges = demeaned(column_basis(table[names[cause]], _KNOTS)[1:, rows], codes)
                    curve = _fit(np.concatenate([hinges / scales, local])).residuals
                    gain = np.log((line.residuals.var() + 1e-12) / (curve.var() + 1e-12))
                    odds -= max(len(codes) * gain - len(_KNOTS) * np.log(len(codes)), 0) / 2
            lags = [n for n, own in enumerate(owners) if columns[own] == columns[cause] and n != at]
            yield (cause, child), (_for_zero(_fit(terms[[at, *lags, -1]]), slopes[at]), odds)


def _fit(terms: Floats) -> WeightedLeastSquares:
    """Of the last [term, row] on the others."""
    return WeightedLeastSquares(terms[:-1].T, terms[-1])


def _errors(line: WeightedLeastSquares) -> Floats:
    return np.asarray(np.sqrt(line.inverse.diagonal() * line.residuals.var() + 1e-18))


def _for_zero(line: WeightedLeastSquares, slope: float) -> float:
    """The log Bayes factor that the first coefficient is zero, and not of about this size."""
    estimate, error = line.coefficients[0], _errors(line)[0]
    wider = np.hypot(error, slope)
    misfits = ((estimate - slope) / wider) ** 2 - (estimate / error) ** 2
    return float(np.log(wider / error) + misfits / 2)
