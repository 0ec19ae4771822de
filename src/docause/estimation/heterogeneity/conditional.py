"""A query's value given covariates, from one regression of the outcome on them and the causes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.clusters import numbered
from docause.estimation.cross_fitting import split_folds
from docause.estimation.heterogeneity.encoding import Encoding
from docause.estimation.heterogeneity.modifiers import EffectScores, leaves, modifiers
from docause.estimation.heterogeneity.stacking import Drawn, StackedRegression
from docause.estimation.heterogeneity.summary import Heterogeneity, Subgroup
from docause.estimation.heterogeneity.training import Training
from docause.estimation.influence import Mean
from docause.estimation.positivity import FEW_UNITS, are_alike, has_counterpart, truncated
from docause.estimation.propensity import propensity_model
from docause.stats.intervals import Clusters
from docause.stats.regression.bases import Inputs, Mask, design
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Column

_MOST_ROWS = 100_000
"""Of more, a random sample is fitted."""

_ROWS_AT_ONCE = 10_000

_MOST_SUBGROUP_INPUTS = 8
"""A regression of the scores on so many has three times the standard error of the average."""


class Treatment:
    """The values that one term gives the causes, and who could have had them."""

    def __init__(self, fit: "ConditionalMeans", setting: Mapping[str, Column]) -> None:
        self.fit, rows, inputs = fit, fit.rows, fit.encoding.inputs
        self.set = fit.encoding.of(setting, 1)[0, rows.causes]
        self.doses = np.array([inputs[place].numeric for place in rows.causes])
        away = rows.values[:, rows.causes] - self.set
        self.arm: Mask = np.asarray(~away[:, ~self.doses].any(axis=1))
        self.chances = fit.chances(self.arm, rows.values)
        covered = has_counterpart(self.chances, self.arm, np.ones_like(self.arm), rows.clusters)
        self._least_chance = self.chances[~covered].max(initial=-1) * (1 + 1e-9)
        self._left = (rows.values[:, rows.causes] - fit.model.expected_causes(rows.values))[
            :, self.doses
        ]
        self.covered = self.covers(rows.values)

    def applied(self, values: Floats) -> Floats:
        """The inputs with the causes set."""
        values = values.copy(order="F")
        values[:, self.fit.rows.causes] = self.set
        return values

    def covers(self, values: Floats) -> Mask:
        """For each row of inputs, whether some row like it had this treatment."""
        away, left = self._away(values), self._left
        reached = ((left.min(axis=0) - 1e-9 <= away) & (away <= left.max(axis=0) + 1e-9)).all(
            axis=1
        )
        return np.asarray(reached & (self.fit.chances(self.arm, values) > self._least_chance))

    @cached_property
    def weights(self) -> Floats:
        """What each row's residual counts in its score. For a dose they correct the slope."""
        tilts = self._left * self._away(self.fit.rows.values) / (self._left.var(axis=0) + 1e-12)
        return np.asarray(self.arm / truncated(self.chances, self.arm) * (1 + tilts.sum(axis=1)))

    @cached_property
    def predicted(self) -> Floats:
        """Each fitted row's mean outcome with it, by the fits that never saw the row."""
        return self.fit.model.held_out(self.applied(self.fit.rows.values))

    def scores(self, fitted: Drawn) -> Drawn:
        """The fitted rows' means, corrected by their weighted residuals. The model's error is left
        only where no weights can stand in for it."""
        values = self.predicted + self.weights * self.fit.model.residuals
        errors = (fitted.draws - fitted.values[:, None]) * ~self.covered[:, None]
        return Drawn(values, values[:, None] + errors, fitted.weights)

    def _away(self, values: Floats) -> Floats:
        return np.asarray((self.set - self.fit.model.expected_causes(values))[:, self.doses])


class ConditionalMeans:
    """Numbers are in standard deviations of the outcome from its mean, unless said otherwise."""

    def __init__(
        self,
        covariates: Sequence[Column],
        causes: Sequence[Column],
        outcome: Floats,
        masses: Floats,
        clusters: Clusters | None,
        seed: int,
    ) -> None:
        cells = [getattr(column, "codes", column) for column in (*covariates, *causes)]
        order = np.lexsort([*map(np.asarray, cells), masses, outcome])
        order = np.random.default_rng(seed).permutation(order)[:_MOST_ROWS]
        self.encoding = Encoding(
            *([own.take(order) for own in both] for both in (covariates, causes))
        )
        if clusters is not None:
            _, firsts, owners = np.unique(clusters[order], return_index=True, return_inverse=True)
            clusters = numbered(firsts[owners])
        values, places, outcome = self.encoding.values, self.encoding.causes, outcome[order]
        self.centre, self.scale = float(outcome.mean()), float(outcome.std()) or 1.0
        target, masses = (outcome - self.centre) / self.scale, masses[order] / masses[order].mean()
        self.rows = Training(values, places, target, masses, clusters)
        folds = split_folds(values, values[:, places[0]] > 0, seed, clusters)[1]
        self.model = StackedRegression(self.rows, folds, seed)
        self.freedom = math.inf if clusters is None else float(clusters.max())
        self._propensities: dict[bytes, Callable[[Floats], Floats]] = {}

    def chances(self, arm: Mask, values: Floats) -> Floats:
        """The propensity of an arm at each row of inputs."""
        rows, width, side = self.rows, self.rows.causes[0], arm ^ (turned := not arm[0])
        if (key := side.tobytes()) not in self._propensities:
            inputs = self._as_inputs(list(range(width)))
            self._propensities[key] = propensity_model(
                inputs, range(width), np.ones_like(arm), side, rows.masses, rows.clusters
            )
        chances = self._propensities[key](values[:, :width])
        return np.asarray(1 - chances if turned else chances)

    def at(
        self, treatments: Sequence[Treatment], values: Floats, known: Sequence[str]
    ) -> Iterator[tuple[list[Drawn], Floats]]:
        """For each batch of rows of which these columns are known, each treatment's mean, and
        [treatment, row] the share of units like them that have no counterpart with it.

        If other columns are in the regression, its draws are regressed on the known ones. A few
        known ones name subgroups, whose effects no shrinkage may hide, so there the doubly robust
        scores are regressed instead (Semenova and Chernozhukov 2021).
        """
        places, batches = self.encoding.places(known), range(0, len(values), _ROWS_AT_ONCE)
        if len(places) == self.rows.causes[0]:
            for own in (np.asfortranarray(values[at : at + _ROWS_AT_ONCE]) for at in batches):
                uncovered = 1.0 - np.array([one.covers(own) for one in treatments])
                yield [self.model.at(one.applied(own)) for one in treatments], uncovered
            return
        rows, inputs = self.rows, self._as_inputs(places)
        fitted = [self.model.at(one.applied(rows.values)) for one in treatments]
        uncovered = 1.0 - np.array([one.covered for one in treatments])
        if len(places) <= _MOST_SUBGROUP_INPUTS:
            fitted = [one.scores(own) for one, own in zip(treatments, fitted, strict=True)]
        targets = [own.values - fitted[0].values for own in fitted[1:]] or [fitted[0].values]
        terms = inputs.linear()
        for target in (*targets, *uncovered[uncovered.any(axis=1)]):
            terms = select_terms(inputs.values, terms, inputs.splines(), target, rows.masses)
        matrix, weights = design(inputs.values, terms), fitted[0].weights
        signs = np.random.default_rng(0).standard_normal((len(matrix), len(weights)))
        signs = signs if rows.clusters is None else signs[rows.clusters]
        slopes = []
        for mean in fitted:
            line = WeightedLeastSquares(matrix, mean.values, rows.masses)
            draws = mean.draws + signs * line.loo_residuals[:, None]
            slopes.append(
                (line.coefficients, WeightedLeastSquares(matrix, draws, rows.masses).coefficients)
            )
        lacking = WeightedLeastSquares(matrix, uncovered.T, rows.masses).coefficients
        for at in batches:
            new = design(values[at : at + _ROWS_AT_ONCE, places], terms)
            means = [Drawn(new @ centre, new @ draws, weights) for centre, draws in slopes]
            yield means, np.clip(new @ lacking, 0, 1).T

    def extrapolates(self, treatments: Sequence[Treatment]) -> bool:
        """Whether the regression may speak for the units without overlap: as for an average, if
        they are few, or like the others in all that predicts the outcome."""
        common = np.all([one.covered for one in treatments], axis=0)
        scores = (one.predicted for one in treatments)
        return bool(1 - common.mean() <= FEW_UNITS or are_alike(scores, ~common, common))

    def heterogeneity(
        self, treatments: Sequence[Treatment], signs: Sequence[int], unit: float, confidence: float
    ) -> Heterogeneity | None:
        """For a contrast of the treatments. `unit` is what the outcome was counted in."""
        rows, errors = self.rows, self.model.residuals
        signed = list(zip(treatments, signs, strict=True))
        covered = np.all([one.covered for one in treatments], axis=0)
        everyone = covered | self.extrapolates(treatments)
        predicted = np.array(signs) @ [one.predicted for one in treatments]
        weights = sum(sign * one.weights for one, sign in signed)
        costs = sum(1 / np.maximum(one.chances, 1e-6) for one in treatments)
        scored = rows._replace(target=predicted + weights * errors, masses=rows.masses / costs)
        scores = EffectScores(scored, weights**2 * np.mean(errors**2), predicted)
        p_value, columns = modifiers(scores, self.encoding, 1 - confidence)
        choosing = (np.arange(len(errors)) if rows.clusters is None else rows.clusters) % 2 == 0

        suffix = "" if everyone.all() else ", with overlap"
        found = [("all", everyone, everyone)] + [
            (words, units & everyone, units & everyone & ~choosing)
            for words, units in leaves(scores, self.encoding, list(columns), choosing)
        ]
        if not (found := [own for own in found if all(t.arm[own[2]].any() for t in treatments)]):
            return None
        averages = self._averages(signed, np.array([own[2] for own in found]), predicted, covered)
        groups = []
        for (words, units, _), mean in zip(found, averages, strict=True):
            value, *_, low, high = (float(n * self.scale * unit) for n in mean.numbers(confidence))
            share = float(rows.masses @ units / len(units))
            groups.append(Subgroup(words + suffix, share, value, (low, high)))
        return Heterogeneity(
            groups[0], p_value, columns, groups[1:] if groups[2:] else [], confidence
        )

    def _averages(
        self, signed: Sequence[tuple[Treatment, int]], groups: Mask, effects: Floats, covered: Mask
    ) -> Iterator[Mean]:
        """The mean in each group of rows, by AIPW. The model's error that the weights leave is
        added to its own (Antonelli, Papadogeorgou and Dominici 2022)."""
        rows, model = self.rows, self.model
        shares = groups * rows.masses / (groups @ rows.masses)[:, None]
        weights = np.zeros(shares.shape)
        for one, sign in signed:
            totals = shares @ (one.arm / truncated(one.chances, one.arm))
            weights += sign * shares * one.weights / totals[:, None]
        total = model.at(rows.values, -weights)
        for one, sign in signed:
            total = total.plus(model.at(one.applied(rows.values), shares), sign)
        values = total.values + weights @ rows.target
        influence = shares * (effects - (shares @ effects)[:, None]) + weights * model.residuals
        doubts = np.hypot(2 * total.errors, shares @ ~covered)
        for value, own, doubt in zip(values, influence, doubts, strict=True):
            yield Mean.exact(value, own)._replace(extrapolation=doubt).by_cluster(rows.clusters)

    def _as_inputs(self, places: list[int]) -> Inputs:
        """Some of the covariates, which are standardised already."""
        own = [self.encoding.inputs[place] for place in places]
        inputs = Inputs(self.rows.values[:, places], [one.column for one in own if one.numeric])
        inputs.values = np.asfortranarray(self.rows.values[:, places])
        return inputs
