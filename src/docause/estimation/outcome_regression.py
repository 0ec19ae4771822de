"""The regression of the outcome on arms and covariates: ours, with trees, or the caller's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.adjustment_design import ROWS_FOR_EACH_INPUT, AdjustmentDesign, read_by
from docause.estimation.cross_fitting import CrossFit, boosted_trees
from docause.estimation.positivity import FEWEST_VALUES
from docause.estimation.settings import AskSettings
from docause.stats.intervals import Clusters
from docause.stats.regression.bases import BasisTerm, design
from docause.stats.regression.least_squares import WeightedLeastSquares

_FEWEST_ROWS_FOR_TREES = 1000
"""With fewer, a held-out fifth can't show that trees help."""


@dataclass
class Learners:
    """The caller's models, and whether boosted trees may join ours."""

    settings: AskSettings
    seed: int
    trees: bool
    randomised: bool
    """Whether the propensities are known to be the same in every row."""
    used: dict[str, None] = field(default_factory=dict)
    """The names of those that were cross-fitted."""

    def cross_fitted(
        self,
        model: object,
        values: Floats,
        target: NDArray[Any],
        masses: Floats,
        clusters: Clusters | None,
    ) -> CrossFit:
        """One of the caller's models, fitted in folds."""
        self.used[type(model).__name__] = None
        return CrossFit(model, values, target, masses, self.seed, clusters)


class OutcomeFit(NamedTuple):
    """A least-squares fit on some terms."""

    terms: list[BasisTerm]
    line: WeightedLeastSquares
    bent: bool
    """Whether the rows refute the base terms."""
    rival: tuple[list[BasisTerm], Floats] | None
    """The terms and weights of a plainer regression, which is more precise if it is right."""
    chosen: list[BasisTerm]
    """The terms that selection added."""
    offset: Callable[[Floats], Floats] | None = None
    """A cross-fitted model. The line is fitted to what it leaves."""

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        """The design at these values of the inputs, and the predictions."""
        matrix = design(values, self.terms)
        return matrix, matrix @ self.line.coefficients + (self.offset(values) if self.offset else 0)


def fit_outcome(
    layout: AdjustmentDesign, learners: Learners, outcome: Floats, counted: bool
) -> OutcomeFit:
    """The caller's regressor, or else our regression, with trees if it needed many terms."""
    settings, values, masses = learners.settings, layout.values, layout.masses
    weighting = settings.estimator == "ipw" and not layout.held
    if not weighting and (settings.regressor is None or not values.shape[1]):
        fit = selected_fit(layout, outcome, counted, randomised=learners.randomised)
        return _with_trees(layout, learners, fit, outcome)
    model = (
        None
        if weighting
        else learners.cross_fitted(settings.regressor, values, outcome, masses, layout.clusters)
    )
    left = outcome - model(values) if model else outcome
    # Where no weights correct the model, only a regression of what it leaves can show its error.
    alone = settings.estimator == "regression" or bool(layout.held)
    terms = (alone and layout.base) or layout.arm_terms
    line = WeightedLeastSquares(design(values, terms), left, masses)
    return OutcomeFit(terms, line, True, None, [], model)


def selected_fit(
    layout: AdjustmentDesign, outcome: Floats, counted: bool, *, randomised: bool = False
) -> OutcomeFit:
    """Least squares on the base terms, and on those that forward selection adds.

    Where a dose was `randomised`, a bend in a covariate can't bias it, and doesn't count as one.
    """
    assert layout.base is not None
    values, base, held, masses = layout.values, layout.base, layout.held, layout.masses

    def fitted(terms: list[BasisTerm]) -> WeightedLeastSquares:
        return WeightedLeastSquares(design(values, terms), outcome, masses)

    splines = layout.inputs.splines(smooth=held) + layout.level_terms
    chosen = layout.selected(base, splines, outcome, held)
    terms = chosen + [bump for place in held for bump in _fixed_splines(layout, place)]
    bends = [own for own in chosen[len(base) :] if not randomised or {*read_by(own)} & {*held}]
    bent, plain = counted or bool(bends), None
    if layout.extrapolates:
        doses = set(layout.places(list(layout.doses[0])))
        plain = [term for term in terms if len({i in doses for i in read_by(term)}) == 1]
        terms += [term for term in layout.dose_interactions if term not in terms]
    if held and not bent:
        plain = chosen
    rival = None if plain is None else (plain, fitted(plain).coefficients)
    return OutcomeFit(terms, fitted(terms), bent, rival, chosen[len(base) :])


def _with_trees(
    layout: AdjustmentDesign, learners: Learners, fit: OutcomeFit, outcome: Floats
) -> OutcomeFit:
    """Trees shrink what they fit, so they get the outcome without the arms' own effects."""
    values, line, masses = layout.values, fit.line, layout.masses
    nonlinear = {place for term in fit.chosen for place in read_by(term)}
    worth = len(nonlinear) > 2 and len(outcome) >= _FEWEST_ROWS_FOR_TREES and not layout.held
    if not learners.trees or not worth:
        return fit
    others = values.copy(order="F")
    others[:, layout.inputs.values.shape[1] :] = 0
    target = line.residuals + design(others, fit.terms) @ line.coefficients
    linear = np.abs(line.coefficients[1 : values.shape[1] + 1]) * values.std(axis=0)
    read = sorted(nonlinear | set(np.argsort(-linear)[: len(nonlinear)].tolist()))
    trees = boosted_trees(
        values[:, read], target, line.residuals, masses, learners.seed, layout.clusters
    )
    if trees is None:
        return fit
    learners.used["boosted trees"], own = None, trees(values[:, read])
    stacked = WeightedLeastSquares(np.column_stack([line.matrix, own]), outcome, masses)
    share = float(stacked.coefficients[-1])
    line = WeightedLeastSquares(line.matrix, outcome - share * own, masses)
    return fit._replace(line=line, offset=lambda values: share * trees(values[:, read]))


def _fixed_splines(layout: AdjustmentDesign, place: int) -> list[BasisTerm]:
    """Splines for the regression to have in any case: a bend too slight to find still biases it."""
    levels = np.unique(layout.values[:, place])
    if len(levels) < FEWEST_VALUES or layout.draws(place) < ROWS_FOR_EACH_INPUT:
        return []
    knots = np.quantile(levels, np.linspace(0.05, 0.95, 5)).tolist()
    return [BasisTerm("bump", place, knots[i], knots[i + 1] - knots[i - 1]) for i in (1, 2, 3)]
