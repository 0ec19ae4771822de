"""Which of two related numbers causes the other, by the noise that each direction would leave.

Each direction is fitted with additive noise of any shape (LiNGAM, Shimizu et al. 2006; Hoyer et al.
2009), or with location-scale noise (Immer et al. 2023) where that leaves a dependence. Their
likelihoods are compared (Hyvärinen and Smith 2013) by Vuong's (1989) test. The better one must also
hold its own against the Gaussian copula, under which a direction shows only the columns' scales.
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.stats.copula import normal_scores
from docause.stats.curves import linear_terms, polynomials, standardised
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import gram_inverse, solve_gram
from docause.tables.table import Column, Continuous

_DEGREE = 4
_FREEDOM = _DEGREE**2
_KNOTS = (0.1, 0.35, 0.65, 0.9), (0.03, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.97)
_ROWS_FOR_MORE_KNOTS = 400
_PENALTY = 3.0
"""For each further term, in units of twice the log-likelihood."""

_INDEPENDENT = 2.0 * _FREEDOM
"""The statistic that independent noise exceeds once in a hundred times."""

_COPULA_LEAD = 2.0
"""The standard errors by which the copula may lead a direction before that counts for nothing."""

_RIDGE = 1e-6
_KERNEL = np.exp(-0.5 * np.linspace(-4, 4, 33) ** 2) / math.sqrt(math.tau)
"""At steps of a quarter of the bandwidth."""


class NoiseVerdict(NamedTuple):
    """What the noise says of two variables."""

    lead: float
    """In standard errors: positive if the first is the cause, and 0 if nothing shows."""
    independent: bool
    """Whether the direction that leads leaves noise that passes for independent of its cause."""


class Regressor:
    """A column without missing values, and the terms that stand for it in a regression."""

    def __init__(self, column: Column) -> None:
        self.column, self.numeric = column, isinstance(column, Continuous)
        if isinstance(column, Continuous):
            self.column = Continuous(column.name, _dequantised(column.values))
        self.lines = linear_terms(self.column)

    @cached_property
    def hinges(self) -> Floats:
        """[term, row]: what a linear spline adds to the line."""
        knots = _KNOTS[len(self.column) > _ROWS_FOR_MORE_KNOTS]
        return column_basis(self.column, knots)[1:] if self.numeric else self.lines[:0]

    @cached_property
    def bounded(self) -> Floats:
        """[term, row]: terms that no outlier can sway."""
        return _rank_terms(self.lines[0]) if self.numeric else self.lines

    @cached_property
    def scores(self) -> "Regressor":
        """The same on the scale of normal scores."""
        return Regressor(Continuous("", normal_scores(self.lines[0]))) if self.numeric else self


def noise_verdict(
    a: Regressor,
    b: Regressor,
    givens: Sequence[Sequence[Regressor]],
    level: float,
    *,
    scales: bool = True,
) -> NoiseVerdict:
    """The verdict given whichever of `givens` leaves the most nearly independent noise.

    There is none unless a test at this `level` rejects the Gaussian copula given that set.
    Without `scales` there is none either unless additive noise fits, which is quicker to tell.
    """
    from scipy.special import chdtri

    critical, nothing = chdtri(_FREEDOM, level), NoiseVerdict(0.0, False)
    fits = [(_Direction(a, b, given), _Direction(b, a, given), given) for given in givens]
    if len(fits) > 1:
        fits.sort(key=lambda own: min(own[0].unexplained, own[1].unexplained))
    forward, backward, given = fits[0]
    if not scales and min(forward.effect.dependence, backward.effect.dependence) >= _INDEPENDENT:
        return nothing
    if _departure(a, b, given) <= critical:
        return nothing
    lead = _vuong(forward.additive - backward.additive)
    best = forward if lead > 0 else backward
    gains, independent = best.additive, best.effect.dependence < _INDEPENDENT
    if not independent:
        # A scale fits much of a wrong direction too, so independence has an equal say (Stouffer).
        cleaner = math.sqrt(backward.dependence) - math.sqrt(forward.dependence)
        lead = (_vuong(forward.either - backward.either) + cleaner) / math.sqrt(2)
        best = forward if lead > 0 else backward
        gains, independent = best.either, best.dependence < _INDEPENDENT
    size = min(abs(lead), _vuong(gains - best.copula) + _COPULA_LEAD)
    return NoiseVerdict(math.copysign(max(size, 0), lead), independent)


class _Fit:
    """One number's regression on some others. Splines and products enter where they pay."""

    def __init__(self, child: Regressor, parents: Sequence[Regressor], curved: bool = True) -> None:
        self._target, self._parents = child.lines[0], parents
        self._design = np.concatenate([np.ones_like(child.lines), *(p.lines for p in parents)])
        self.residuals, self._terms = _residuals(self._design, self._target), 0
        numbers = [parent for parent in parents if parent.numeric and curved]
        products = [p.lines * q.lines for p, q in combinations(numbers, 2) if len(numbers) < 4]
        for terms in (*(parent.hinges for parent in numbers), *products):
            design = np.concatenate([self._design, terms])
            left = _residuals(design, self._target)
            gain = len(left) * math.log(self.residuals.var() / left.var())
            if gain > _PENALTY * (len(terms) + 1):
                self._design, self.residuals, self._terms = design, left, self._terms + len(terms)

    @cached_property
    def additive(self) -> Floats:
        """Each row's log-likelihood with additive noise, less Akaike's penalty."""
        return _log_density(self.residuals) - self._terms / len(self.residuals)

    @cached_property
    def dependence(self) -> float:
        """Of the additive noise on the first parent."""
        return _dependence(self.residuals, self._parents[0].bounded)

    @cached_property
    def scaled(self) -> tuple[Floats, Floats]:
        """The location-scale noise and each row's log-likelihood, by Fisher scoring of the mean
        absolute residual's logarithm. They are the additive ones if a scale doesn't pay."""
        left, rows = self.residuals, len(self.residuals)
        terms = np.concatenate([np.ones((1, rows)), *(p.bounded for p in self._parents)])
        solver, constant = gram_inverse(terms @ terms.T, _RIDGE) @ terms, np.log(abs(left).mean())
        logs = np.full(rows, constant)
        for turn in range(5 * bool(self._parents)):
            logs = logs + solver @ np.minimum(abs(left) * np.exp(-logs) - 1, 6) @ terms
            if turn % 2:
                weights = np.exp(-2 * np.maximum(logs - logs.mean(), -1.5))
                left = _residuals(self._design, self._target, weights)
        noise = left * np.exp(-logs)
        gain = rows * (constant - logs.mean() - np.log(abs(noise).mean()))
        if gain * 2 / (math.pi / 2 - 1) <= _PENALTY * len(terms):  # a Gaussian's dispersion
            return self.residuals, self.additive
        return noise, _log_density(noise) - logs - (self._terms + len(terms) - 1) / rows


class _Direction:
    """What the cause adds to each row's log-likelihood of the effect, under each model."""

    def __init__(self, cause: Regressor, effect: Regressor, given: Sequence[Regressor]) -> None:
        self._cause, self._variables = cause, (effect, cause, *given)

    @cached_property
    def effect(self) -> _Fit:
        return _Fit(self._variables[0], self._variables[1:])

    @cached_property
    def _without(self) -> _Fit:
        return _Fit(self._variables[0], self._variables[2:])

    @cached_property
    def additive(self) -> Floats:
        return self.effect.additive - self._without.additive

    @cached_property
    def either(self) -> Floats:
        return max(self.additive, self.effect.scaled[1] - self._without.scaled[1], key=np.mean)

    @property
    def copula(self) -> Floats:
        effect, cause, *given = (own.scores for own in self._variables)
        return _Fit(effect, [cause, *given], False).additive - _Fit(effect, given, False).additive

    @cached_property
    def dependence(self) -> float:
        """What the better kind of noise still has on the cause."""
        if (additive := self.effect.dependence) < _INDEPENDENT:
            return additive
        return min(additive, _dependence(self.effect.scaled[0], self._cause.bounded))

    @property
    def unexplained(self) -> float:
        """What additive noise still has, as a share of the dependence that there was to explain."""
        before = _dependence(self._without.residuals, self._cause.bounded)
        return max(self.effect.dependence, _FREEDOM) / max(before, _FREEDOM)


def _departure(a: Regressor, b: Regressor, given: Sequence[Regressor]) -> float:
    """The dependence that a straight line between normal scores leaves, the worse way round."""
    u, v = (standardised(_Fit(own.scores, [p.scores for p in given]).residuals) for own in (a, b))
    slope = u @ v / len(u)
    return max(_dependence(y - slope * x, _rank_terms(x)) for x, y in ((u, v), (v, u)))


def _dependence(noise: Floats, terms: Floats) -> float:
    """Chi-squared if they are independent: the smooth test of Kallenberg and Ledwina (1999)."""
    return float(np.square(_rank_terms(noise) @ terms.T).sum() / len(noise))


def _rank_terms(values: Floats) -> Floats:
    ranks = np.empty(len(values), np.intp)
    ranks[values.argsort()] = np.arange(len(values))
    return _legendre(len(values)).take(ranks, axis=1)


@lru_cache(maxsize=4)
def _legendre(rows: int) -> Floats:
    """[degree, rank], with a mean square of 1."""
    scales = np.sqrt(2 * np.arange(1, _DEGREE + 1) + 1)[:, None]
    return np.ascontiguousarray(polynomials((2 * np.arange(rows) + 1) / rows - 1, _DEGREE) * scales)


def _residuals(design: Floats, target: Floats, weights: Floats | None = None) -> Floats:
    weighted = design if weights is None else design * weights
    return np.asarray(target - solve_gram(weighted @ design.T, weighted @ target, _RIDGE) @ design)


def _log_density(values: Floats) -> Floats:
    """[estimate, row]: by a binned kernel, on a scale that draws in heavy tails; and the same with
    the mean that the spacings give.

    The first blurs a sharp edge, such as an exponential's, and the second dwells on narrow heaps.
    Either flaw can turn an arrow round, so a direction has to lead by both.
    """
    rows, centred = len(values), values - np.median(values)
    scale = 1.5 * abs(centred).mean()
    drawn_in = np.arcsinh(centred / scale)
    width = 0.7 * drawn_in.std() * rows**-0.2
    places = (drawn_in - drawn_in.min()) * (4 / width)
    bins = places.astype(np.intp)
    shares, size, middle = places - bins, bins.max() + 2, len(_KERNEL) // 2
    counts = np.bincount(bins, 1 - shares, size) + np.bincount(bins + 1, shares, size)
    smooth = np.convolve(counts, _KERNEL)[middle:-middle]
    heights = smooth[bins] * (1 - shares) + smooth[bins + 1] * shares - _KERNEL[middle] / 2
    logs = np.log(heights / (rows * width * np.hypot(scale, centred)))
    return np.array([logs, logs - logs.mean() - _entropy(values)])


def _entropy(values: Floats) -> float:
    """From the spacings of the sorted values (Vasicek 1976; Ebrahimi et al. 1994)."""
    rows, ordered = np.arange(len(values)), np.sort(values)
    window = max(math.isqrt(len(values)) // 2, 2)
    low, high = np.maximum(rows - window, 0), np.minimum(rows + window, len(values) - 1)
    return float(np.log((ordered[high] - ordered[low] + 1e-9) * len(values) / (high - low)).mean())


def _vuong(differences: Floats) -> float:
    """The lead in standard errors on which both estimates agree: the one nearer to 0, or else 0."""
    errors = differences.std(axis=1) / math.sqrt(differences.shape[1]) + 1e-12
    return float(np.median([0, *differences.mean(axis=1) / errors]))


def _dequantised(values: Floats) -> Floats:
    """Tied values spread evenly as far as rounding could have moved them, which a density needs.

    The values seed the draws, so two columns get different ones.
    """
    levels, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) in (1, len(values)):
        return values
    steps = np.diff(levels)
    widths = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]]) * (ties > 1)
    draws = np.random.default_rng(places[:32]).random(len(values)) - 0.5
    return np.asarray(values + widths[places] * draws)
