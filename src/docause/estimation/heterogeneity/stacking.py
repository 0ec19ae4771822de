"""The outcome's mean at any inputs, with draws of its error: two learners, stacked (Wolpert 1992).

Each learner is fitted once without each fold. The held-out rows weigh the two, and the folds' fits
are averaged. Draws come from the wild bootstrap (Wu 1986) of the held-out residuals, by cluster,
and from the priors.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.threads import tracked
from docause.estimation.cross_fitting import FOLDS
from docause.estimation.heterogeneity.adaptive_splines import adaptive_splines
from docause.estimation.heterogeneity.products import Products, SplineFactors
from docause.estimation.heterogeneity.single_index import single_index
from docause.estimation.heterogeneity.training import Ridges, Training
from docause.stats.regression.bases import BasisTerm, Mask, design, taken
from docause.stats.regression.least_squares import WeightedLeastSquares, gram_inverse

_DRAWS = 36
"""For each learner and fold."""

_JACKKNIFE = 0.5
"""The share of the sampling variance that is read from the spread of the folds' fits, which also
shows how the choice of terms varies. The bootstrap gives the rest."""

_CAUTION = 2.0
"""Chance in the fits adds to that in the held-out rows."""

_MOST_SEARCHED = 20_000
"""The rows on which one fold's terms are chosen."""


class Drawn(NamedTuple):
    """Estimates [row], and draws [row, draw] around them with their weights."""

    values: Floats
    draws: Floats
    weights: Floats

    def plus(self, other: "Drawn", factor: float = 1.0) -> "Drawn":
        """This and a multiple of the other."""
        values, draws = self.values + factor * other.values, self.draws + factor * other.draws
        return Drawn(values, draws, self.weights)

    @property
    def errors(self) -> Floats:
        """The standard error of each value."""
        return np.sqrt((self.draws - self.values[:, None]) ** 2 @ self.weights)


class _Member:
    """One learner's regressions without one fold."""

    def __init__(self, learner: int, ridges: Ridges, rows: Training, fold: Mask) -> None:
        self.learner, self.ridges, self.fold = learner, ridges, fold
        matrix = ridges.design(rows.values)
        weighted = matrix * (rows.masses * ~fold)[:, None]
        gram, moments = weighted.T @ matrix, rows.target @ weighted
        self._inverses = []
        for penalties in ridges.penalties:
            used = np.flatnonzero(np.isfinite(penalties))
            self._inverses.append((used, gram_inverse(gram[np.ix_(used, used)], penalties[used])))
        self._each = np.array([self._solved(at, moments) for at in range(len(self._inverses))])
        self.coefficients = self._each.mean(axis=0)
        self.fitted = matrix @ self.coefficients

    def drawn(self, rows: Training, errors: Floats, generator: np.random.Generator) -> Floats:
        """[column, draw]: the coefficients, and then draws of them."""
        matrix, draws = self.ridges.design(rows.values), [self.coefficients]
        parts = rows.by_cluster(matrix * (rows.masses * errors * ~self.fold)[:, None])
        shocks = generator.standard_normal((_DRAWS, len(parts))) @ parts
        shocks *= np.sqrt((1 - _JACKKNIFE) * (1 - 1 / FOLDS))
        scales = np.sqrt(np.nan_to_num(self.ridges.penalties, posinf=0) * np.mean(errors**2))
        for draw, shock in enumerate(shocks):
            at = draw % len(scales)
            shock += scales[at] * generator.standard_normal(len(shock))
            draws.append(self._each[at] + self._solved(at, shock))
        return np.transpose(draws)

    def _solved(self, at: int, moments: Floats) -> Floats:
        (used, inverse), found = self._inverses[at], np.zeros(len(moments))
        found[used] = inverse @ moments[used]
        return found


class StackedRegression:
    """Fitted once, to rows in an order that their values fix."""

    def __init__(self, rows: Training, folds: NDArray[np.intp], seed: int) -> None:
        width, generator = rows.values.shape[1], np.random.default_rng(seed)
        covariates = [place for place in range(width) if place not in rows.causes]
        self._lines = [BasisTerm("power", place, 1) for place in covariates]
        self._scores = WeightedLeastSquares(
            design(rows.values, self._lines), rows.values[:, rows.causes], rows.masses, ridge=width
        ).coefficients
        lines = np.column_stack([np.ones(len(folds)), rows.values])
        rows = rows.with_shared(WeightedLeastSquares(lines, rows.target, ridge=1.0).residuals)
        rows = rows._replace(values=self._with_scores(rows.values))
        scores = list(range(width, rows.values.shape[1])) if covariates else []
        self.members, held_out, share = list[_Member](), np.zeros((2, len(folds))), 0.5
        factors = SplineFactors(rows)
        for fold in tracked(np.unique(folds).tolist()):
            places = generator.permutation(np.flatnonzero(folds != fold))[:_MOST_SEARCHED]
            others = rows.take(places)
            index = single_index(others, covariates) if share else None
            share *= index is not None
            products = Products(factors, others, places, np.random.default_rng((seed, fold)))
            splines = adaptive_splines(products, scores) if share < 1 else None
            for learner, ridges in enumerate((splines, index)):
                if ridges is not None:
                    self.members.append(one := _Member(learner, ridges, rows, folds == fold))
                    held_out[learner, one.fold] = one.fitted[one.fold]
            if fold and 0 < share < 1:  # a learner that has plainly lost is fitted no more
                share = _share(held_out[:, folds <= fold], rows.take(folds <= fold))
        self.shares = np.array([1 - share, share])
        self.members = [one for one in self.members if self.shares[one.learner]]
        self._weights = self.shares[[one.learner for one in self.members]]
        self._weights /= self._weights.sum()
        fitted = self._weights @ [one.fitted for one in self.members]
        own, apart = rows.target - fitted, fitted - self.shares @ held_out
        self.residuals = own + apart.clip(-2 * own.std(), 2 * own.std())
        """Held out, but for the wild guess that a fit may make at an outlying row."""
        self._drawn = [one.drawn(rows, self.residuals, generator) for one in self.members]

    def at(self, values: Floats, weights: Floats | None = None) -> Drawn:
        """The mean at each row of inputs, or its sums with some weights [sum, row]."""
        values, found = self._with_scores(values), []
        for member, coefficients in zip(self.members, self._drawn, strict=True):
            matrix = member.ridges.design(values)
            found.append((matrix if weights is None else weights @ matrix) @ coefficients)
        centres = np.array([own[:, 0] for own in found])
        alike = np.equal.outer(*[[one.learner for one in self.members]] * 2)
        apart, means = centres - alike / alike.sum(axis=1) @ centres, self._weights @ centres
        moves = means - centres + apart * np.sqrt(_JACKKNIFE * (FOLDS - 1))
        draws = [own[:, 1:] + move[:, None] for own, move in zip(found, moves, strict=True)]
        return Drawn(means, np.hstack(draws), np.repeat(self._weights / _DRAWS, _DRAWS))

    def held_out(self, values: Floats) -> Floats:
        """For each fitted row, the mean at other inputs from the fits that never saw the row."""
        values, means = self._with_scores(values), np.zeros(len(values))
        for one in self.members:
            own = one.ridges.design(taken(values, one.fold)) @ one.coefficients
            means[one.fold] += self.shares[one.learner] * own
        return means

    def expected_causes(self, values: Floats) -> Floats:
        """[row, cause]: the linear prediction of each cause's input from the covariates.

        As a term of every regression, it keeps weak confounders from being shrunk away (Hahn,
        Murray and Carvalho 2020).
        """
        return design(values, self._lines) @ self._scores

    def _with_scores(self, values: Floats) -> Floats:
        return np.asfortranarray(np.hstack([values, self.expected_causes(values)]))


def _share(held_out: Floats, rows: Training) -> float:
    """The chance that the second learner is the better, as in pseudo-BMA+ (Yao et al. 2018).

    The few rows at which the two are far apart count for less.
    """
    errors, step = rows.target - held_out, held_out[1] - held_out[0]
    weights = rows.masses / (1 + (step / (np.abs(errors).mean() + 1e-100)) ** 2)
    gains = rows.by_cluster(weights * (errors[0] ** 2 - errors[1] ** 2))
    return round(
        NormalDist().cdf(gains.sum() / (_CAUTION * gains.std() * len(gains) ** 0.5 + 1e-100)), 2
    )
