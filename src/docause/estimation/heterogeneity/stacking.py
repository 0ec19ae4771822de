"""The outcome's mean at any inputs, with draws of its error: two learners, stacked (Wolpert 1992).

Each learner chooses its terms once without each fold, and the held-out rows weigh the two. The
coefficients are then fitted to all rows. Their draws come from the wild bootstrap (Wu 1986) of
the held-out residuals, by cluster, and from the priors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.threads import tracked
from docause.estimation.heterogeneity.adaptive_splines import adaptive_splines
from docause.estimation.heterogeneity.single_index import single_index
from docause.estimation.heterogeneity.training import Ridges, Training
from docause.stats.regression.bases import BasisTerm, design, taken
from docause.stats.regression.least_squares import WeightedLeastSquares

_DRAWS = 30
"""For each learner and fold."""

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
    """One learner's regressions, whose terms were chosen without one fold."""

    def __init__(self, learner: int, ridges: Ridges, rows: Training, fold: NDArray[np.bool_]):
        self.learner, self.ridges, self.fold, self.rows = learner, ridges, fold, rows
        matrix = ridges.design(rows.values)
        weighted = matrix * rows.masses[:, None]
        self.gram, self.moments = weighted.T @ matrix, rows.target @ weighted
        gram = self.gram - weighted[fold].T @ matrix[fold]
        moments = self.moments - rows.target[fold] @ weighted[fold]
        self.apart = np.mean(list(self._solved(gram, moments[:, None])), axis=0)[:, 0]
        """The coefficients without the fold."""
        self.held_out = matrix[fold] @ self.apart

    def drawn(self, errors: Floats, generator: np.random.Generator) -> Floats:
        """[column, draw]: the mean of the coefficients from all rows, and then draws of them."""
        rows, penalties = self.rows, self.ridges.penalties
        parts = rows.by_cluster(self.ridges.design(rows.values) * (rows.masses * errors)[:, None])
        shocks = parts.T @ generator.standard_normal((len(parts), _DRAWS))
        owners = np.arange(_DRAWS) % len(penalties)
        scales = np.sqrt(np.nan_to_num(penalties[owners], posinf=0).T * np.mean(errors**2))
        shocks += scales * generator.standard_normal(scales.shape)
        sides = self.moments[:, None] + np.column_stack([np.zeros(len(shocks)), shocks])
        solved = np.array(list(self._solved(self.gram, sides)))
        return np.column_stack([solved[:, :, 0].mean(0), *solved[owners, :, 1 + np.arange(_DRAWS)]])

    def _solved(self, gram: Floats, sides: Floats) -> Iterator[Floats]:
        for penalties in self.ridges.penalties:
            used, found = np.flatnonzero(np.isfinite(penalties)), np.zeros(sides.shape)
            own = gram[np.ix_(used, used)] + np.diag(penalties[used])
            found[used] = np.linalg.solve(own, sides[used])
            yield found


class StackedRegression:
    """Fitted once, to rows in an order that their values fix."""

    def __init__(self, rows: Training, folds: NDArray[np.intp], seed: int) -> None:
        width, generator = rows.values.shape[1], np.random.default_rng(seed)
        covariates = [place for place in range(width) if place not in rows.causes]
        self._lines = [BasisTerm("power", place, 1) for place in covariates]
        self._scores = WeightedLeastSquares(
            design(rows.values, self._lines), rows.values[:, rows.causes], rows.masses, ridge=width
        ).coefficients
        self.rows = rows = rows._replace(values=self._with_scores(rows.values))
        self.members, held_out = list[_Member](), np.zeros((2, len(folds)))
        scores = list(range(width, rows.values.shape[1])) if covariates else []
        for fold in tracked(np.unique(folds).tolist()):
            others = rows.take(
                generator.permutation(np.flatnonzero(folds != fold))[:_MOST_SEARCHED]
            )
            both = adaptive_splines(others, scores, (seed, fold)), single_index(others, covariates)
            for learner, ridges in enumerate(both):
                self.members.append(one := _Member(learner, ridges or both[0], rows, folds == fold))
                held_out[learner, one.fold] = one.held_out
        step, left = held_out[1] - held_out[0], rows.target - held_out[0]
        share = np.clip(rows.masses @ (step * left) / (rows.masses @ step**2 + 1e-100), 0, 1)
        self.shares, self.residuals = (1 - float(share), float(share)), left - share * step
        """The learners' weights, and each row's held-out residual."""
        self.members = [one for one in self.members if self.shares[one.learner]]
        self._drawn = [one.drawn(self.residuals, generator) for one in self.members]

    def at(self, values: Floats, weights: Floats | None = None) -> Drawn:
        """The mean at each row of inputs, or its sums with some weights [sum, row]."""
        values, found = self._with_scores(values), []
        for member, coefficients in zip(self.members, self._drawn, strict=True):
            matrix = member.ridges.design(values)
            found.append((matrix if weights is None else weights @ matrix) @ coefficients)
        shares = np.array([self.shares[one.learner] for one in self.members])
        shares /= shares.sum()
        means = shares @ [own[:, 0] for own in found]
        draws = np.hstack([own[:, 1:] for own in found])
        return Drawn(means, draws, np.repeat(shares / _DRAWS, _DRAWS))

    def held_out(self, values: Floats) -> Floats:
        """For each fitted row, the mean at other inputs from the fits that never saw the row."""
        values, means = self._with_scores(values), np.zeros(len(values))
        for one in self.members:
            own = one.ridges.design(taken(values, one.fold)) @ one.apart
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
