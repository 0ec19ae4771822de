"""Treatments in turn: Robins's g-formula by iterated regressions (Bang and Robins 2005).

From the last cause back to the first, each regression predicts the next one's predictions, and the
residuals of the rows that followed the plan so far correct it. So it is doubly robust.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.aipw import Adjustment
from docause.estimation.back_door import with_offered
from docause.estimation.clusters import held_out
from docause.estimation.influence import Mean
from docause.estimation.positivity import FEW_UNITS, Mask, has_counterpart, truncated
from docause.estimation.term_rows import Ranging, TermEstimator, TermRows
from docause.graphs.nodesets import NodeSet
from docause.identification.adjustment import BackDoors, find_histories
from docause.identification.estimand import Estimand
from docause.stats.regression.least_squares import WeightedLeastSquares


def estimator(term: TermRows) -> TermEstimator | None:
    """The estimator, where each cause is unconfounded given its past but no one set serves all."""
    estimand, sample = term.estimand, term.sample
    if estimand.causes.bit_count() < 2 or estimand.given & sample.continuous:
        return None
    adjustable = BackDoors(term.arrows, estimand, term.unusable).most_efficient() is not None
    if adjustable and sample.settings.estimator is None:
        return None
    histories = find_histories(term.arrows, term.pool.member.order, estimand, term.unusable)
    if histories is None:
        return None
    with_offered(term, 0)
    known = term.graph.names(histories[-1][1])
    term.offered = [column for column in term.offered if column.name not in known]
    return partial(_mean, term, histories)


def _mean(term: TermRows, histories: Sequence[tuple[int, NodeSet]], at: Ranging) -> Mean:
    estimand, covariates = term.estimand, histories[-1][1] & ~term.estimand.causes
    term.notes.append(f"by the sequential g-formula, with {term.listed(covariates)}")
    term.assumptions.append("the regressions of the treatments or those of the outcome are right")
    rows, masses = term.weighed_rows(estimand.outcomes, covariates, at)
    if rows.sum() < 10:
        return term.too_few("too few rows for the g-formula")
    outcome = term.outcome(at)[rows]
    steps: list[tuple[Adjustment, Mask, WeightedLeastSquares, Floats]] = []
    for cause, history in reversed(histories):
        alone = copy(term)
        alone.estimand = Estimand(estimand.outcomes, 1 << cause, estimand.given)
        adjustment, arm = (
            alone.adjustment(history, rows, masses),
            term.matching(1 << cause, at)[rows],
        )
        if (fit := adjustment.regression(outcome, arm, term.doses(1 << cause))) is None:
            return term.unknown(1.0)
        steps.insert(0, (adjustment, arm, *fit))
        outcome = fit[1] @ fit[0].coefficients
    shares, clusters = masses / masses.sum(), term.sample.clusters_in(rows)
    value, leaning, uncovered = float(shares @ outcome), shares, 0.0
    influence, followed, weights = shares * (outcome - value), np.ones(len(shares), bool), shares
    for adjustment, arm, line, matrix in steps:
        if not (followed & arm).any():
            return term.unknown(1.0)
        if adjustment.layout.doses[0]:
            weights = weights * 0  # no row has a dose exactly, so the regressions stand alone
        elif weights.any():
            chances = adjustment.chances(arm & followed, followed)
            uncovered += float(
                weights @ ~has_counterpart(chances, arm & followed, followed, clusters)
            )
            weights = weights * arm / truncated(chances, arm & followed)
            weights, followed = weights / weights.sum(), followed & arm
        value += float(weights @ line.residuals)
        leaning = weights + line.row_weights(leaning @ matrix - weights @ line.matrix)
        influence = influence + leaning * held_out(line, masses, clusters)
    if uncovered > FEW_UNITS:
        return term.unknown(min(uncovered, 1))
    spread = uncovered * float(line.target.std())
    mean = Mean.exact(value, influence)._replace(uncovered=uncovered, extrapolation=spread)
    return mean.spread_over(rows)
