"""The mean outcome with the cause at one value, and the mediators as another would leave them.

For natural effects it is multiply robust (Tchetgen Tchetgen and Shpitser 2012), with the weights
of Farbmacher, Huber, Lafférs, Langen and Spindler (2022). The interventional analogue is that of
VanderWeele, Vansteelandt and Robins (2014), by regressions.
"""

from copy import copy
from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.adjustment_design import ROWS_FOR_EACH_INPUT, AdjustmentDesign
from docause.estimation.aipw import Adjustment
from docause.estimation.back_door import with_offered
from docause.estimation.clusters import held_out
from docause.estimation.front_door import two_sided_mean
from docause.estimation.influence import Mean
from docause.estimation.mediation.paths import Adjusting
from docause.estimation.outcome_regression import fit_outcome
from docause.estimation.positivity import FEW_UNITS, LEAST_OVERLAP, has_counterpart, truncated
from docause.estimation.term_rows import Ranging, TermEstimator, TermRows
from docause.graphs.nodesets import NodeSet, members
from docause.stats.regression.bases import BasisTerm, Mask, design
from docause.stats.regression.least_squares import WeightedLeastSquares

Worlds = tuple[int, int]
"""The term whose value the cause has, and the term whose value the mediators follow."""

_FEWEST_ROWS = 20


def estimator(
    mediators: NodeSet, held: Adjusting, worlds: tuple[Worlds, Worlds], term: TermRows
) -> TermEstimator:
    """Each of the two terms has its own worlds."""
    parts, covariates = term.question.parts, with_offered(term, held.covariates)
    outer, inner = copy(term), copy(term)
    outer.part, inner.part = (parts[place] for place in worlds[parts.index(term.part)])
    return partial(_mean, term, outer, inner, mediators, held._replace(covariates=covariates))


def _mean(
    term: TermRows,
    outer: TermRows,
    inner: TermRows,
    mediators: NodeSet,
    held: Adjusting,
    at: Ranging,
) -> Mean:
    covariates, confounders, _ = held
    rows, masses = term.weighed_rows(
        term.estimand.outcomes | mediators | confounders, covariates, at
    )
    if rows.sum() < _FEWEST_ROWS:
        return term.too_few("too few rows for an effect through mediators")
    if confounders:
        mean = _interventional(outer, inner, mediators, held, rows, masses, at)
    elif outer.part is inner.part:
        mean = inner.adjusted_mean(term.outcome(at)[rows], covariates, rows, at, masses)[0]
    else:
        mean = _natural(outer, inner, mediators, covariates, rows, masses, at)
    term.failure = inner.failure
    if names := ", ".join(inner.adjusted_for(covariates | confounders)):
        term.notes.append(f"by adjustment for {names}")
    return mean.spread_over(rows)


def _natural(
    outer: TermRows,
    inner: TermRows,
    mediators: NodeSet,
    covariates: NodeSet,
    rows: Mask,
    masses: Floats,
    at: Ranging,
) -> Mean:
    """Predict the outcome in the outer world, and adjust those predictions to the inner one."""
    goal, adjustment = outer.estimand, outer.adjustment(covariates | mediators, rows, masses)
    layout, doses = adjustment.layout, outer.doses(goal.causes | goal.given)
    arm, other = (one.matching(goal.causes, at)[rows] for one in (outer, inner))
    if not layout.reaches(arm, doses):
        return Mean.unknown(outer.limits, len(arm), 1.0)
    outcome, names = outer.outcome(at)[rows], outer.graph.names(mediators)
    fit = fit_outcome(layout, adjustment.learners, outcome, counted=False)
    terms = list(dict.fromkeys([*fit.terms, *_interactions(layout, names)]))
    line = WeightedLeastSquares(design(layout.values, terms), fit.line.target, masses)
    matrix, predicted = fit._replace(terms=terms, line=line).at(layout.set_to(arm, doses))
    mean, shares = inner.adjusted_mean(predicted, covariates, rows, at, masses)
    if inner.adjusted is None or np.isnan(mean.values[0]):
        return mean
    weights = apart = np.zeros(len(arm))
    if not doses:
        weights, apart = _weights(adjustment, inner.adjusted, arm, other)
    if (uncovered := float(apart.sum())) > 1 - LEAST_OVERLAP:
        return Mean.unknown(outer.limits, len(arm), uncovered)
    if outer.sample.settings.estimator == "regression" or uncovered > FEW_UNITS:
        weights = weights * 0
        outer.assumptions.append("the regression of the outcome on the mediators is right")
    leaning = weights + line.row_weights(shares @ matrix - weights @ line.matrix)
    errors = held_out(line, masses, layout.clusters)
    more = Mean.exact(float(weights @ line.residuals), leaning * errors)
    doubt = uncovered and _extrapolated(inner.adjusted.layout, predicted, arm, apart)
    return mean.plus(more._replace(uncovered=uncovered, extrapolation=doubt))


def _interventional(
    outer: TermRows,
    inner: TermRows,
    mediators: NodeSet,
    held: Adjusting,
    rows: Mask,
    masses: Floats,
    at: Ranging,
) -> Mean:
    """The confounders follow the outer world, and the mediators are drawn from the inner one."""
    goal, layout = outer.estimand, outer.adjustment(held.covariates, rows, masses).layout
    arm, doses = outer.matching(goal.causes, at)[rows], outer.doses(goal.causes | goal.given)
    if not layout.reaches(arm, doses):
        return Mean.unknown(outer.limits, len(arm), 1.0)

    def predictors(columns: Floats) -> tuple[Floats, Floats]:
        terms, splines = layout.base or [], layout.inputs.splines(smooth=layout.held)
        for column in columns.T[1:]:
            terms = layout.selected(terms, splines, column)
        return design(layout.values, terms), design(layout.set_to(arm, doses), terms)

    others = members(held.confounders | goal.causes & ~outer.sample.continuous)
    columns = [*layout.covariates, *layout.optional, *(outer.sample.columns[n] for n in others)]
    inputs = outer.inputs(mediators, rows), layout.inputs_of(columns)
    outer.assumptions.append("the regression of the outcome on the mediators is right")
    # Confounders that the arms share cancel in a contrast, however closely they fix the mediators.
    return two_sided_mean(
        inner, inputs, predictors, held.covariates, rows, masses, at, needs_overlap=not held.weak
    )


def _interactions(layout: AdjustmentDesign, mediators: list[str]) -> list[BasisTerm]:
    """The cause times each mediator, if the rows can afford it: one too slight to find still
    shifts the effect from one part to the other."""
    inputs = layout.inputs
    places = layout.places([name for name in mediators if name in inputs.names])
    if len(places) < len(mediators):
        places += range(len(inputs.names), inputs.values.shape[1])
    causes = layout.arm_terms + inputs.linear(layout.places(list(layout.doses[0])))
    terms = [one._replace(times=cause) for cause in causes for one in inputs.linear(places)]
    return terms * (len(terms) * ROWS_FOR_EACH_INPUT <= len(layout.arms))


def _weights(late: Adjustment, early: Adjustment, arm: Mask, other: Mask) -> tuple[Floats, Floats]:
    """The weights that give the arm's rows everyone's covariates and the other arm's mediators,
    and the weights of those rows of the other arm that have no counterpart."""
    both = arm | other
    chances, odds = late.chances(arm, both), late.weights(arm, other)
    covered = has_counterpart(chances, arm, both, late.layout.clusters)
    weights = odds / truncated(early.chances(other), other)
    return weights / weights.sum(), early.weights(other, np.ones_like(arm)) * ~covered


def _extrapolated(early: AdjustmentDesign, predicted: Floats, arm: Mask, apart: Floats) -> float:
    """The part of the mean that comes from following the outcome's regression out to mediators
    which no row of the arm has. The interval allows for its being nothing, or twice as much."""
    matrix = design(early.inputs.values, early.inputs.linear())
    usual = WeightedLeastSquares(matrix[arm], predicted[arm], early.masses[arm]).coefficients
    return float(apart @ np.abs(predicted - matrix @ usual))
