"""A mean under an intervention by AIPW (Robins, Rotnitzky and Zhao 1994), which is doubly robust.

One regression of the outcome serves all arms, and each arm's residuals, weighted by the inverse of
the propensity, correct it. At a dose, the rows nearby are the arm. The estimate is linear in the
outcomes, so each row's influence is its weight times its residual from the fit to the other rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.adjustment_design import AdjustmentDesign, Held
from docause.estimation.clusters import held_out
from docause.estimation.double_selection import outcome_predictors
from docause.estimation.influence import Mean, with_rare_rows
from docause.estimation.outcome_regression import Learners, OutcomeFit, fit_outcome, selected_fit
from docause.estimation.positivity import FEW_UNITS, are_alike, has_counterpart, truncated
from docause.estimation.propensity import propensities
from docause.stats.regression.bases import Mask, design
from docause.stats.regression.least_squares import WeightedLeastSquares


@dataclass(eq=False)
class Adjustment:
    """Some rows, ready to say what their outcome would be had they all been like those of an arm.

    Each fit is made once, and serves every term of a query.
    """

    layout: AdjustmentDesign
    learners: Learners
    _fits: dict[bytes, OutcomeFit] = field(default_factory=dict)
    _propensities: dict[tuple[bytes, bytes], Floats] = field(default_factory=dict)

    def mean(
        self,
        outcome: Floats,
        arm: Mask,
        target: Mask,
        held: Held,
        extremes: tuple[float, float],
        *,
        counted: bool,
    ) -> tuple[Mean, Floats]:
        """The mean in the target rows, and how much each row's outcome counts in it.

        In a `counted` outcome, a rare state may not have turned up.
        """
        if not target.any() or not self.layout.reaches(arm, held):
            return Mean.unknown(extremes, len(outcome), 1.0), np.zeros(len(outcome))
        fit, values = self._fit(outcome, counted), self.layout.set_to(arm, held)
        line, (matrix, predicted) = fit.line, fit.at(values)
        ratios = self.weights(arm, target) if not held else np.zeros(len(arm))
        if held and fit.bent and not self.layout.extrapolates:
            ratios = self._local_weights(arm, target, held)
        if self.learners.settings.estimator == "regression":
            ratios = np.zeros(len(arm))
        errors = held_out(line, self.layout.masses, self.layout.clusters)
        errors = errors - (ratios > 0) * (ratios @ line.residuals)
        rare = np.ptp(extremes) ** 2 if counted else _rare_square(outcome)
        errors = with_rare_rows(errors, self.layout.arms, rare)
        shares, smoother = self.layout.shares(predicted, target, held)

        def side(used: Floats, own: Floats) -> tuple[float, Floats, Floats]:
            correction = ratios * used.sum()
            leaning = correction + line.row_weights(used @ matrix - correction @ line.matrix)
            influence = leaning * errors
            spread = WeightedLeastSquares(
                smoother, own[target], self.layout.masses[target]
            ).loo_residuals
            influence[target] += shares[target] * spread
            return shares @ own + correction @ line.residuals, influence, leaning

        value, influence, weights = side(shares, predicted)
        mean, covered = Mean.exact(value, influence), self._covered(arm, target, self.chances)
        uncovered = float(1 - covered[target].mean())
        if self.layout.optional and uncovered > FEW_UNITS:
            covered = self._covered(arm, target, partial(self._chances_by_confounders, outcome))
        lacking = float(1 - covered[target].mean())
        if lacking <= FEW_UNITS or (not counted and self._are_alike(fit, arm, target, held)):
            doubt = min(uncovered, max(lacking, FEW_UNITS)) * float(outcome[arm].std())
            mean = mean._replace(extrapolation=doubt)
        else:
            ends = [side(shares * covered, np.where(covered, predicted, end)) for end in extremes]
            bounds, parts = sorted(end[0] for end in ends), [end[1] for end in ends]
            mean = Mean(np.array([value, *bounds]), np.array([influence, *parts]))
        if fit.rival is not None:
            moved = float(shares @ (design(values, fit.rival[0]) @ fit.rival[1] - predicted))
            mean = mean._replace(to_plain=moved)
        return mean._replace(uncovered=uncovered), weights

    def regression(
        self, outcome: Floats, arm: Mask, held: Held
    ) -> tuple[WeightedLeastSquares, Floats] | None:
        """The outcome's regression, and its design with every row put in the arm, if it reaches."""
        if not self.layout.reaches(arm, held):
            return None
        fit = selected_fit(self.layout, outcome, counted=False)
        return fit.line, design(self.layout.set_to(arm, held), fit.terms)

    def is_linear(self, outcome: Floats) -> bool:
        """Whether the outcome's regression needs no spline and no interaction."""
        return self.layout.base is None or not self._fit(outcome, counted=False).chosen

    def chances(self, arm: Mask, rows: Mask | None = None) -> Floats:
        """Each row's propensity: its chance of being in the arm, among these rows or all."""
        rows = np.ones(len(arm), bool) if rows is None else rows
        turned = not arm[rows.argmax()]
        side = rows & (arm ^ turned)
        if (key := (rows.tobytes(), side.tobytes())) not in self._propensities:
            self._propensities[key] = chances = np.full(len(rows), np.nan)
            model, inside = self.learners.settings.classifier, side[rows]
            clusters = self.layout.clusters
            among = [] if self.learners.randomised else self.layout.others
            if model is None or not among or min(inside.sum(), (~inside).sum()) < 2:
                chances[rows] = propensities(
                    self.layout.inputs, among, rows, side, self.layout.masses, clusters
                )
            else:
                values = self.layout.inputs.values[rows][:, self.layout.others]
                chances[rows] = self.learners.cross_fitted(
                    model,
                    values,
                    inside,
                    self.layout.masses[rows],
                    None if clusters is None else clusters[rows],
                )(values)
        return 1 - self._propensities[key] if turned else self._propensities[key]

    def weights(self, arm: Mask, target: Mask) -> Floats:
        """The weights that make the arm's rows like the target's. They add up to 1."""
        if not arm[target].all() and not target[arm].any():  # the effect on the treated
            chances = self.chances(arm, arm | target)
            return self._normalised(arm, (1 - chances) / truncated(chances, arm))
        if (arm == target).all():
            return self._normalised(arm, np.ones(len(arm)))
        return self._normalised(arm & target, 1 / truncated(self.chances(arm), arm))

    def _fit(self, outcome: Floats, counted: bool) -> OutcomeFit:
        if (key := outcome.tobytes()) not in self._fits:
            self._fits = dict(list(self._fits.items())[-3:])
            self._fits[key] = fit_outcome(self.layout, self.learners, outcome, counted)
        return self._fits[key]

    def _covered(self, arm: Mask, target: Mask, chances: Callable[[Mask, Mask], Floats]) -> Mask:
        """The rows that the arm has a counterpart for."""
        rows = arm | target if not target[arm].any() else np.ones(len(arm), bool)
        return has_counterpart(chances(arm, rows), arm, rows, self.layout.clusters)

    def _are_alike(self, fit: OutcomeFit, arm: Mask, target: Mask, held: Held) -> bool:
        """Whether what sets the units without a counterpart apart says little of the outcome."""
        apart = target & ~self._covered(arm, target, self.chances)
        common = target & ~apart & self._covered(~arm, target, self.chances)
        theirs = self.layout.arms == np.bincount(self.layout.arms[apart]).argmax()
        scores = (fit.at(self.layout.set_to(own, held))[1][target] for own in (arm, theirs))
        return not held and are_alike(scores, apart[target], common[target])

    def _chances_by_confounders(self, outcome: Floats, arm: Mask, rows: Mask) -> Floats:
        """The propensities without the optional covariates that say nothing of the outcome."""
        layout, chances = self.layout, np.full(len(rows), np.nan)
        arms = layout.values[:, layout.inputs.values.shape[1] :]
        needed = outcome_predictors(layout.optional, layout.covariates, arms, outcome, layout.rows)
        inputs = layout.inputs_of([*layout.covariates, *needed])
        doses = [inputs.names.index(name) for name in self.layout.doses[0]]
        among = [place for place in range(inputs.values.shape[1]) if place not in doses]
        chances[rows] = propensities(
            inputs, among, rows, arm, self.layout.masses, self.layout.clusters
        )
        return chances

    def _normalised(self, rows: Mask, ratios: Floats) -> Floats:
        weights = np.where(rows, ratios * self.layout.masses, 0)
        return np.asarray(weights / (weights.sum() or 1))

    def _local_weights(self, arm: Mask, target: Mask, held: Held) -> Floats:
        """The weights of the rows near the doses and conditions.

        Their residuals make up for what the regression gets wrong just there.
        """
        local = self.layout.nearest(
            arm | target, {name: held[name] for name in self.layout.conditions}
        )
        near = self.layout.nearest(arm & local, {name: held[name] for name in self.layout.doses[0]})
        if not near.any():
            return np.zeros(len(arm))
        chances = truncated(self.chances(near, local), near)
        return self._normalised(near, (1 if target[arm].all() else 1 - chances) / chances)


def _rare_square(outcome: Floats) -> float:
    """If most rows have one value, as with accidents' costs, the others' mean square from it."""
    away = outcome - np.median(outcome)
    others = np.count_nonzero(away)
    return float(away @ away / others) if 0 < others < len(away) / 2 else 0.0
