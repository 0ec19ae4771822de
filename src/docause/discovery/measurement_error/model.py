"""A linear DAG among true levels, of which each column is a noisy measurement (errors in variables;
Silva, Scheines, Glymour and Spirtes 2006, Zhang et al. 2018).

Given a noisy measurement of a regulator, its targets still depend on each other and on its causes,
so a plain score joins them. Here the covariance is A W A' + D, where A = (I - B)^-1 and D holds the
errors' variances. It is fitted by Fisher scoring. Hidden factors add L L', which is profiled out.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from docause.base.arrays import Floats
from docause.graphs.nodesets import Relation, members, node_set

Arrows = NDArray[np.intp]
"""[end, edge]: the children, then the parents."""

TYPICAL = math.log(0.3)
"""The prior's median for both variances of a standardised column, whose logs have a spread of 1.
The rows can't tell the two apart in a column without effects."""
MOST_COLUMNS = 500
"""Memory grows with the square of the columns, and time with their cube."""
_SCORING_STEPS = 12


@dataclass(frozen=True)
class Measurements:
    """Standardised columns. The first are measured with error; the rest have no causes."""

    correlations: Floats
    count: int
    noisy: int
    penalty: float
    typical: float | Floats = TYPICAL
    """The prior's median for each log variance."""
    factors: int = 0
    """Hidden causes that may move every noisy column."""

    @property
    def cost(self) -> float:
        """BIC's price of an edge, and the prior's."""
        return math.log(self.count) / 2 + self.penalty


@dataclass(frozen=True)
class ErrorModel:
    """`values` holds the log variances of the noises, those of the errors, and the slopes."""

    rows: Measurements
    arrows: Arrows
    values: Floats

    @property
    def parents(self) -> list[int]:
        """The DAG."""
        children, parents = self.arrows
        size = len(self.rows.correlations)
        return [node_set(parents[children == node].tolist()) for node in range(size)]

    @property
    def errors(self) -> Floats:
        """Each column's share of variance that is error."""
        size, noisy = len(self.rows.correlations), self.rows.noisy
        return np.append(np.exp(self.values[noisy : 2 * noisy]), np.zeros(size - noisy))

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats, Floats]:
        """A, `levels`, the columns' precision, and L."""
        noisy, noise = self.rows.noisy, self.rows.correlations.copy()
        noise[:noisy] = noise[:, :noisy] = 0
        noise[range(noisy), range(noisy)] = np.exp(self.values[:noisy])
        unmixing = np.eye(len(noise))
        unmixing[*self.arrows] = -self.values[2 * noisy :]
        mixing = np.linalg.inv(unmixing).astype(float)
        levels = mixing @ noise @ mixing.T
        covariance = levels + np.diag(self.errors)
        loadings = _best_loadings(self.rows, covariance)
        return mixing, levels, np.linalg.inv(covariance + loadings @ loadings.T), loadings

    @property
    def loadings(self) -> Floats:
        """[column, factor]: L."""
        return self._parts[3]

    def given_factors(self) -> Floats:
        """The columns' covariance, less the factors' part."""
        return np.asarray(self.rows.correlations - self.loadings @ self.loadings.T)

    @property
    def levels(self) -> Floats:
        """The true levels' covariance."""
        return self._parts[1]

    @property
    def causes(self) -> int:
        """The noisy columns with effects. The rows tell only their errors from their noise."""
        return len({parent for parent in self.arrows[1].tolist() if parent < self.rows.noisy})

    @cached_property
    def score(self) -> float:
        """BIC with the variances' prior."""
        rows, precision = self.rows, self._parts[2]
        fit = np.linalg.slogdet(precision)[1] - np.vdot(precision, rows.correlations)
        prior = ((self.values[: 2 * rows.noisy] - rows.typical) ** 2).sum()
        loadings = math.log(rows.count) * rows.noisy * rows.factors
        return float((rows.count * fit - prior - loadings) / 2 - rows.cost * self.arrows.shape[1])

    @cached_property
    def posterior(self) -> tuple[Floats, Floats]:
        """The covariance of the true levels' means given the columns, and that around them."""
        _, levels, precision, _ = self._parts
        weights = levels @ precision
        return weights @ self.rows.correlations @ weights.T, levels - weights @ levels

    def expected(self) -> Floats:
        """The E step: the true levels' covariance, given the columns."""
        return np.asarray(np.add(*self.posterior))

    @cached_property
    def _products(self) -> tuple[Floats, Floats]:
        """Each derivative of the covariance is uv' + vu', for two columns of [A, levels, I]. These
        are the columns' products through the precision, and through the misfit."""
        mixing, levels, precision, loadings = self._parts
        # The loadings are refitted with every step, so a change along them tells nothing.
        along = precision @ loadings
        precision = precision - along @ np.linalg.solve(loadings.T @ along, along.T)
        columns = np.hstack([mixing, levels, np.eye(len(mixing))])
        through = precision @ columns
        plain = columns.T @ through
        return plain, through.T @ (self.rows.correlations @ through) - plain

    def quadratic(self, arrows: Arrows) -> tuple[Floats, Floats]:
        """The gradient and Fisher's information, for the variances and these edges' slopes.

        A parent's place less the number of columns stands for a covariance of the two noises.
        """
        size, noisy = len(self.rows.correlations), self.rows.noisy
        own = np.r_[:noisy, 2 * size : 2 * size + noisy]
        u, v = np.r_[own, arrows[0]], np.r_[own, arrows[1] + size]
        scale = np.r_[np.exp(self.values[: 2 * noisy]) / 2, np.ones(arrows.shape[1])]
        plain, misfit = self._products
        from_u, from_v = plain[u] * (self.rows.count * scale)[:, None], plain[v]
        information = from_u.take(u, 1) * from_v.take(v, 1)
        information += from_u.take(v, 1) * from_v.take(u, 1)
        information *= scale
        information[np.diag_indices(len(u))] += np.where(np.arange(len(u)) < 2 * noisy, 1, 1e-3)
        gradient = self.rows.count * scale * misfit[u, v]
        gradient[: 2 * noisy] -= self.values[: 2 * noisy] - self.rows.typical
        return gradient, information

    def promise(self) -> Floats:
        """[child, parent]: the nats that an edge would gain if nothing else were refitted."""
        size, (plain, misfit) = len(self.rows.correlations), self._products
        across, own = np.s_[:size, size : 2 * size], plain.diagonal()
        information = np.outer(own[:size], own[size : 2 * size]) + plain[across] ** 2
        return np.asarray(self.rows.count / 2 * misfit[across] ** 2 / information)

    def gains(self) -> Floats:
        """The nats that each edge is worth, by Wald's test."""
        variances = np.linalg.inv(self.quadratic(self.arrows)[1]).diagonal()
        return np.asarray(self.values**2 / variances / 2)[2 * self.rows.noisy :]

    def statistics(self, pairs: Arrows) -> Floats:
        """Chi-squared for each pair: Wald's if it is joined, or else the score test's."""
        count, size = len(self.values), len(self.rows.correlations)
        gradient, information = self.quadratic(np.c_[self.arrows, pairs - [[0], [size]]])
        swept, scores = sweep(information, gradient, count)
        wald = np.zeros((size, size))
        wald[*self.arrows] = 2 * self.gains()
        own = (wald + wald.T)[*pairs]
        absent = scores[count:] ** 2 / swept.diagonal()[count:].clip(1e-9)
        return np.asarray(np.where(own > 0, own, absent))


def _best_loadings(rows: Measurements, covariance: Floats) -> Floats:
    """The leading components of what this covariance leaves, in its own metric."""
    noisy, loadings = rows.noisy, np.zeros((len(covariance), rows.factors))
    if rows.factors:
        precision = np.linalg.inv(covariance)[:noisy]
        leading = noisy - rows.factors, noisy - 1
        seen = precision @ rows.correlations @ precision.T
        sizes, axes = eigh(seen, precision[:, :noisy], subset_by_index=leading)
        loadings[:noisy] = axes * np.sqrt((sizes - 1).clip(1e-6))
    return loadings


def score_without_errors(rows: Measurements, dag: Relation) -> float:
    noise = _regressions(rows.correlations, dag[: rows.noisy])[0]
    log_det = np.linalg.slogdet(rows.correlations[rows.noisy :, rows.noisy :])[1]
    fit = np.log(noise).sum() + log_det + len(dag)
    return float(-rows.count / 2 * fit - rows.cost * sum(map(int.bit_count, dag)))


def sign_of_errors(correlations: Floats, count: int, dag: Relation) -> float:
    """The score test of exact measurements against errors of one size, as a normal deviate.

    An error is part of the residual of its own column and of each effect, so those go together.
    """
    noise, slopes = _regressions(correlations, dag)
    unmixing, arrows = np.eye(len(dag)), _arrows(dag)
    unmixing[*arrows] = np.negative(slopes)
    unmixing /= np.sqrt(noise)[:, None]
    expected, variances = np.tril(unmixing @ unmixing.T, -1), np.ones_like(unmixing)
    variances[*arrows] = variances[*arrows[::-1]] = 1 - noise[arrows[1]]
    seen = np.vdot(expected, unmixing @ correlations @ unmixing.T)
    return float(seen * math.sqrt(count / (np.vdot(expected**2, variances) + 1e-9)))


def _arrows(dag: Relation) -> Arrows:
    pairs = [(child, parent) for child, own in enumerate(dag) for parent in members(own)]
    return np.array(pairs, np.intp).reshape(-1, 2).T


def _regressions(covariance: Floats, dag: Relation) -> tuple[Floats, list[float]]:
    """The variances that the parents leave, and all the slopes."""
    noise, slopes = np.empty(len(dag)), list[float]()
    for child, parents in enumerate([*members(own)] for own in dag):
        own = np.linalg.lstsq(covariance[parents][:, parents], covariance[parents, child])[0]
        noise[child] = max(covariance[child, child] - own @ covariance[parents, child], 1e-4)
        slopes += own.tolist()
    return noise, slopes


def started(
    rows: Measurements, dag: Relation, covariance: Floats, errors: Floats | None
) -> ErrorModel:
    noise, slopes = _regressions(covariance, dag[: rows.noisy])
    if errors is None:
        noise, errors = noise * 0.7, noise * 0.3
    arrows = _arrows(dag[: rows.noisy])
    return fitted(ErrorModel(rows, arrows, np.r_[np.log(noise), np.log(errors), slopes]))


def fitted(model: ErrorModel) -> ErrorModel:
    """Fisher scoring, in which a step is halved until it gains."""
    for _ in range(_SCORING_STEPS):
        gradient, information = model.quadratic(model.arrows)
        step = np.linalg.solve(information, gradient)
        if gradient @ step < 1:
            break
        steps = (step.clip(-2, 2) / 2**halvings for halvings in range(6))
        trials = (replace(model, values=model.values + own) for own in steps)
        if (better := next((own for own in trials if own.score > model.score), None)) is None:
            break
        model = better
    return model


def sweep(information: Floats, moments: Floats, count: int) -> tuple[Floats, Floats]:
    """With the first so many terms swept into a regression (Goodnight 1979)."""
    inverse = np.linalg.inv(information[:count, :count])
    slopes = inverse @ information[:count, count:]
    rest = information[count:, count:] - information[count:, :count] @ slopes
    solved = np.r_[inverse @ moments[:count], moments[count:] - slopes.T @ moments[:count]]
    return np.block([[-inverse, slopes], [slopes.T, rest]]), solved
