"""Which covariates modify an effect, from doubly robust scores (Semenova and Chernozhukov 2021).

The scores are regressed on each column's line, steps and states. Bonferroni's bound allows for
all these tries. The subgroups are the leaves of an honest tree (Athey and Imbens 2016).
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from docause.base.arrays import Floats
from docause.estimation.heterogeneity.encoding import Encoding
from docause.estimation.heterogeneity.training import Training
from docause.identification.query import Mention
from docause.stats.regression.bases import BasisTerm, Mask, design
from docause.stats.regression.least_squares import WeightedLeastSquares

_MOST_COLUMNS, _DEPTH = 8, 2
_LEAST_SHARE, _FEWEST_ROWS = 0.05, 30
"""On either side of a step."""

_WORTH_A_SPLIT = 9.0
"""The squared t statistic for a split after the first."""


class EffectScores(NamedTuple):
    """For each row, a number whose mean given the covariates is the effect."""

    rows: Training
    """The scores are its target, and its masses favour the rows with more overlap."""
    variances: Floats
    """What each score's variance would be if the outcome's noise were the same everywhere."""
    predicted: Floats
    """The effect by the fits that never saw the row."""


def modifiers(
    scores: EffectScores, encoding: Encoding, level: float
) -> tuple[float, dict[str, float]]:
    """The p-value for any difference, and the columns that pass `level`, taken one by one.

    The fitted effects are tried too (Chernozhukov, Demirer, Duflo and Fernández-Val 2018), for
    many small differences. The folds' fits share rows, which may double that statistic's variance.
    """
    rows, found = scores.rows, dict[str, float]()
    places = [place for place in range(len(encoding.inputs)) if place not in rows.causes]
    terms = [term for place in places for term in _terms(rows.values[:, place], place, 6)]
    names = [encoding.inputs[term.input].column for term in terms]
    tries, matrix = Counter(names), design(rows.values, terms)
    counts = np.array([tries[name] * len(tries) for name in names])
    freedom = len(matrix) - 1 if rows.clusters is None else rows.clusters.max()
    fitted = _statistics(scores, matrix[:, :1], scores.predicted[:, None])[0] / math.sqrt(2)
    overall = float(stdtr(freedom, -fitted)) / 0.3
    while len(found) < min(_MOST_COLUMNS, len(tries)):
        given = np.array([True, *(name in found for name in names)])
        sizes = np.abs(_statistics(scores, matrix[:, given], matrix[:, 1:])) * ~given[1:]
        p_values = 2 * stdtr(freedom, -sizes) * counts / 0.7
        best = np.lexsort((-sizes, p_values))[0]
        overall = min(overall, float(p_values[best]))
        if p_values[best] >= level:
            break
        found[names[best]] = float(p_values[best])
    return min(overall, 1.0), found


def leaves(
    scores: EffectScores, encoding: Encoding, columns: Sequence[str], choosing: Mask
) -> list[tuple[str, Mask]]:
    """Subgroups by these columns, each in words and as rows. Only the `choosing` rows are read."""
    rows, places = scores.rows, encoding.places(columns)
    least = max(_LEAST_SHARE * choosing.sum(), _FEWEST_ROWS)

    def grown(within: Mask, path: list[Mention]) -> Iterator[tuple[str, Mask]]:
        used, best = within & choosing, (_WORTH_A_SPLIT * bool(path), list[tuple[Mention, Mask]]())
        for place in places if len(path) < _DEPTH else ():
            for sides in _splits(encoding, place, rows.values[:, place], used):
                if min((used & side).sum() for _, side in sides) >= least:
                    gain = _gain(scores, [used & side for _, side in sides])
                    best = (gain, sides) if gain > best[0] else best
        if not best[1] and path:
            yield _in_words(path), within
        for condition, side in best[1]:
            yield from grown(within & side, [*path, condition])

    return list(grown(np.ones(len(choosing), bool), []))


def _statistics(scores: EffectScores, given: Floats, columns: Floats) -> Floats:
    """Each column's t statistic beside the given ones.

    A few rows may all lack the long tail of the noise, so their own spread can only add to it.
    """
    rows = scores.rows
    left = WeightedLeastSquares(
        given, np.column_stack([rows.target, columns]), rows.masses
    ).residuals
    weighted = left[:, 1:] * rows.masses[:, None]
    parts = rows.by_cluster(weighted * left[:, :1])
    variances = np.maximum(np.einsum("ij,ij->j", parts, parts), scores.variances @ weighted**2)
    fresh = np.abs(left[:, 1:]).max(axis=0) > 1e-6
    return np.asarray(fresh * parts.sum(axis=0) / np.sqrt(variances + 1e-100))


def _terms(column: Floats, place: int, steps: int) -> list[BasisTerm]:
    knots = _knots(column, steps)
    sides = [min(count := int((column > knot).sum()), len(column) - count) for knot in knots]
    kept = [knot for knot, side in zip(knots, sides, strict=True) if side >= _FEWEST_ROWS]
    lines = [BasisTerm("power", place, 1), BasisTerm("power", place, 2)] * (len(kept) > 1)
    return lines + [BasisTerm("above", place, knot) for knot in kept]


def _knots(column: Floats, count: int) -> list[float]:
    shares = np.linspace(0, 1, count + 2)[:-1]
    return list(np.unique(np.quantile(column, shares, method="lower")).tolist())


def _splits(
    encoding: Encoding, place: int, column: Floats, used: Mask
) -> Iterator[list[tuple[Mention, Mask]]]:
    """The ways to divide the rows by an input. A threshold is as round a number as will serve."""
    name, state, blank = encoding.inputs[place]
    if not encoding.inputs[place].numeric:
        has = Mention(name, "missing" if blank else state)
        other = encoding.other_state(place)
        yield [
            (Mention(name, other) if other else has._replace(sign="!="), column < 0),
            (has, column > 0),
        ]
        return
    numbers = encoding.numbers(name)
    if not len(seen := numbers[used & ~np.isnan(numbers)]):
        return
    digits = 1 - math.floor(math.log10(np.ptp(np.quantile(seen, [0.1, 0.9])) or 1))
    for knot in dict.fromkeys(round(knot, digits) + 0.0 for knot in _knots(seen, 60)):
        text, above = f"{knot:.12g}", numbers > knot
        rest = text + " or missing" * bool(np.isnan(numbers).any())
        yield [(Mention(name, rest, "<="), ~above), (Mention(name, text, ">"), above)]


def _gain(scores: EffectScores, sides: Sequence[Mask]) -> float:
    """The squared t statistic for the difference between two sides."""
    masses, means, variance = scores.rows.masses, [], 1e-100
    for side in sides:
        shares = masses * side / (masses @ side)
        means.append(shares @ scores.rows.target)
        variance += float(shares**2 @ scores.variances)
    return float((means[0] - means[1]) ** 2 / variance)


def _in_words(path: Sequence[Mention]) -> str:
    """Without a condition that a later one makes idle."""
    path = sorted(path, key=lambda one: (one.variable != path[0].variable, one.sign != ">"))
    last = {(one.variable, one.sign, one.sign == "!=" and one.value): one for one in path}
    fixed = {one.variable for one in path if one.sign == "="}
    return ", ".join(
        str(one) for one in last.values() if one.sign != "!=" or one.variable not in fixed
    )
