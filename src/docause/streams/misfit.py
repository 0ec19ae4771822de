"""Which families of a mixed data set all rows may judge, and which are left to the sample.

So many rows would take any flaw of a regression for further edges. So a variable is left to the
sample, and to the score that it would have in memory, if its regression misses something there.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from docause.base.arrays import Floats
from docause.graphs.nodesets import NodeSet, Relation, members, node_set
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.stats.scores.additive_noise.score import MISFIT
from docause.stats.shapes import is_gaussian
from docause.streams.lines import Lines, chances, design
from docause.streams.regressions import MOST_PARAMETERS, fitted_odds
from docause.tables.table import Continuous, Table

MOST_STATES = 12
"""Of a category that is regressed on its parents in all rows. A parent may have more."""
_MOST_FURTHER_TERMS = 100
_NATS_OF_CHANCE = 12.0
"""Minus the log of the chance that a true regression is taken for a flawed one."""


def too_large(lines: Lines, dag: Relation) -> NodeSet:
    """The categories whose regressions on these parents, and a few more, would take too long."""
    return node_set(
        child
        for child, own in enumerate(lines.of)
        if lines.coded[child]
        and (
            len(own) >= MOST_STATES
            or len(own) * (len(lines.terms(child, dag[child])) + 6) > MOST_PARAMETERS
        )
    )


def misfits(lines: Lines, sample: Table, dag: Relation, among: NodeSet) -> NodeSet:
    """Those whose regressions on these parents leave a curve or an interaction, or for a number
    noise that is not Gaussian or changes its spread."""
    values, found = lines.values(sample), 0
    for child in members(among):
        rows = values[:, ~sample.rows_where_cut(sample.names[child])]
        terms = np.asarray(design(rows, lines.terms(child, dag[child])), float)
        if rows.shape[1] <= len(terms):
            continue
        seen, wider = rows[lines.of[child]], np.vstack([terms, _further(lines, rows, dag[child])])
        if lines.coded[child]:
            means = chances(fitted_odds(terms, seen) @ terms)[0]
            variances = np.maximum(means * (1 - means), 1e-6)
            least = 2 * MISFIT * rows.shape[1]
            flawed = any(
                _explains(wider, own / variance, variance, least)
                for own, variance in zip(seen - means, variances, strict=True)
            )
        else:
            left = WeightedLeastSquares(terms.T, seen[0], ridge=1e-9).residuals
            left = left / (left.std() or 1.0)
            flawed = (
                _explains(wider, left)
                or _explains(wider, (left**2 - 1) / math.sqrt(2))
                or not is_gaussian(Table.of([Continuous("left", left)]))
            )
        found |= flawed << child
    return found


def _further(lines: Lines, rows: Floats, parents: NodeSet) -> Floats:
    """[term, row]: curves of the numeric parents, then products of two parents' lines."""
    numbers = [lines.of[node][0] for node in members(parents) if not lines.coded[node]]
    own = [*numbers, *(v for node in members(parents) if lines.coded[node] for v in lines.of[node])]
    pairs = list(combinations_with_replacement(own, 2))[:_MOST_FURTHER_TERMS]
    curves = np.tanh(rows[numbers])
    return np.vstack([curves, curves**2, curves**3, curves**4, design(rows, pairs)])


def _explains(terms: Floats, left: Floats, weights: Floats | None = None, least: float = 0) -> bool:
    """Whether the score statistic of the terms passes `least` and what chance would give. What
    is `left` has the variance 1 / weights."""
    fit = left - WeightedLeastSquares(terms.T, left, weights, ridge=1e-6).residuals
    chance = len(terms) + 2 * math.sqrt(len(terms) * _NATS_OF_CHANCE) + 2 * _NATS_OF_CHANCE
    return bool(fit @ (fit if weights is None else fit * weights) > chance + least)
