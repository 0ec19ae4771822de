"""Modified treatment policies by adjustment (Díaz and van der Laan 2012), which is doubly robust.

The outcome's regression gives each row's change. Its residuals correct that, weighted by how much
likelier each row is after the shift, which a logistic regression of moved on actual rows gives.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from docause.base.arrays import Floats
from docause.base.names import in_order
from docause.estimation import back_door
from docause.estimation.adjustment_design import AdjustmentDesign
from docause.estimation.asked import Asked
from docause.estimation.by_regression import by_regression
from docause.estimation.clusters import held_out
from docause.estimation.counterfactuals.mentions import impossible, met
from docause.estimation.counterfactuals.structural import affected, causes_in
from docause.estimation.influence import Mean
from docause.estimation.outcome_regression import Learners, fit_outcome
from docause.estimation.positivity import FEW_UNITS, has_counterpart, truncated
from docause.estimation.preparing import with_range_indicators
from docause.estimation.problem import EstimationProblem
from docause.estimation.propensity import propensities
from docause.estimation.question import EffectEstimate, Question
from docause.estimation.sample import Mask, Sample
from docause.estimation.term_rows import Ranging, TermEstimator, TermRows
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet
from docause.identification.expressions import probability
from docause.identification.ida import deciding_member
from docause.identification.query import Mention, Query, Term
from docause.models.mechanisms import values_of
from docause.stats.regression.bases import Inputs, design, taken
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Table

METHOD = (
    "The outcome's regression was evaluated at each unit's own new value, and corrected by its "
    "residuals, weighted by a density ratio (Díaz and van der Laan 2012). The interval comes from "
    "each row's influence."
)


def by_adjustment(
    asked: Asked, graph: Graph, table: Table, query: Query
) -> tuple[Question, EffectEstimate] | None:
    """For a query whose facts are all about its causes, if adjustment identifies it."""
    facts, causes, later = query.terms[0].among, causes_in(graph, query), affected(graph, query)
    own = [*facts, *(cause for term in query.terms for cause in term.shifts)]
    seen = [mention for term in query.terms for mention in term.given]
    if graph.node_set([mention.variable for mention in (*own, *seen)]) & later:
        return None
    if any(not causes >> graph.index[fact.variable] & 1 for fact in facts):
        return None
    if any(fact.sign == "=" and not hasattr(table[fact.variable], "states") for fact in facts):
        return None
    graph, plain, table = with_range_indicators(graph, _at_typical_doses(query, table), table)
    settings, offered = asked.settings, asked.offered and in_order(set(asked.offered))
    sample = Sample(graph, table, plain.variables, settings, asked.seed, offered)
    question = Question.resolved(graph, plain, sample.states, settings.confidence)
    member = deciding_member(graph, question.estimands)
    assert member is not None  # every direction is known
    states = {graph.nodes[node]: own for node, own in sample.states.items()}
    meeting = np.broadcast_to(
        met(facts, values_of(sample.table.columns), states), len(sample.table)
    )
    if not meeting.any():
        raise impossible(facts)
    estimator = partial(_estimator, query.terms, meeting)
    problem = EstimationProblem(question, sample, member, decides=True)
    if not problem.sources or problem.sources[0].setting:
        return None
    problem.sources = problem.sources[:1]
    rows = [TermRows(question, part, problem.pool, problem.sources[0]) for part in question.parts]
    if not all(map(estimator, rows)):
        return None
    for estimate in by_regression(estimator, problem):
        if (vague := np.isnan(estimate.value)).any() and question.parts[0].unbounded:
            in_range = np.where(vague[:, None], estimate.numbers[1:3].T, np.nan)
            estimate = replace(estimate.where(~vague, question.unknown()), if_in_range=in_range)
        return question, estimate.traced(method=METHOD)
    return None


def _at_typical_doses(query: Query, table: Table) -> Query:
    """The plain query with the same adjustment sets. Different shifts get different doses."""
    shifts = list(dict.fromkeys(cause for term in query.terms for cause in term.shifts))

    def dose(cause: Mention) -> Mention:
        values = np.asarray(table[cause.variable])
        middle = np.nanmean(values) + 1e-6 * shifts.index(cause) * np.nanstd(values)
        return Mention(cause.variable, repr(float(middle)))

    terms = (
        replace(term, do=tuple(dose(c) if c.is_shift else c for c in term.do), among=())
        for term in query.terms
    )
    return replace(query, terms=tuple(terms))


def _estimator(terms: Sequence[Term], meeting: Mask, term: TermRows) -> TermEstimator | None:
    asked, estimand = terms[term.question.parts.index(term.part)], term.estimand
    facts = term.graph.node_set([fact.variable for fact in asked.among])
    covariates = back_door.adjustment_set(term, estimand)
    if covariates is None or (estimand.causes and facts & ~estimand.causes):
        return None
    shifts = [one for one in asked.shifts if estimand.causes >> term.graph.index[one.variable] & 1]
    return partial(_mean, term, shifts, meeting, back_door.with_offered(term, covariates))


def _recorded(term: TermRows) -> NodeSet:
    """What a term without causes must have recorded to use the rows of the other terms.

    The outcomes' noise then cancels in the contrast.
    """
    needed = 0
    for part in () if term.estimand.causes else term.question.parts:
        other = TermRows(term.question, part, term.pool, term.source)
        covariates = back_door.adjustment_set(other, other.estimand) or 0
        needed |= back_door.with_offered(other, covariates) | other.estimand.causes
    return needed if (needed | term.estimand.outcomes) & term.sample.incomplete else 0


def _mean(
    term: TermRows, shifts: Sequence[Mention], meeting: Mask, covariates: NodeSet, at: Ranging
) -> Mean:
    estimand = term.estimand
    rows, masses = term.weighed_rows(estimand.outcomes, covariates | _recorded(term), at)
    target = (meeting & term.holding(probability(estimand.seen | estimand.causes | covariates)))[
        rows
    ]
    if target.sum() < 4:
        return term.too_few("too few rows outside an experiment meet the conditions")
    adjustment, outcome = term.adjustment(covariates, rows, masses), term.outcome(at)[rows]
    term.adjusted, layout, held = adjustment, adjustment.layout, term.doses(estimand.given)
    moved, predicted, uncovered = layout.values, outcome, 0.0
    if estimand.causes:
        arm = term.matching(estimand.causes, at)[rows]
        doses = term.doses(estimand.causes & ~term.graph.node_set([m.variable for m in shifts]))
        if not layout.reaches(arm, doses | held):
            return term.unknown(1.0)
        moved = layout.set_to(arm, doses)
        for shift in shifts:
            (place,), own = layout.places([shift.variable]), term.sample.table[shift.variable]
            old = np.asarray(own)[rows]
            moved[:, place] += (shift.applied(old) - old) / layout.inputs.scales[place]
        work = partial(fit_outcome, layout, adjustment.learners, outcome, not term.part.unbounded)
        fit = term.sample.remembered((layout, outcome.tobytes()), work)
        change = design(moved, fit.terms) - fit.line.matrix
        predicted = outcome + change @ fit.line.coefficients
        predicted += fit.offset(moved) - fit.offset(layout.values) if fit.offset else 0
    shares, smoother = layout.shares(predicted, target, held)
    value, influence = shares @ predicted, np.zeros(len(outcome))
    spread = WeightedLeastSquares(smoother, predicted[target], masses[target]).loo_residuals
    influence[target] = shares[target] * spread
    if estimand.causes:
        correction, line = np.zeros(len(outcome)), fit.line
        if not doses:
            ratios, uncovered = _density_ratios(layout, adjustment.learners, moved, target, arm)
            correction = (ratios - shares) * (not held and _is_corrected(adjustment.learners))
        leaning = correction + line.row_weights(shares @ change - correction @ line.matrix)
        value += correction @ line.residuals
        influence += leaning * held_out(line, masses, layout.clusters)
        term.assumptions.append("the regression of the outcome or the density ratio is right")
        if names := ", ".join(term.adjusted_for(covariates)):
            term.notes.append(f"by doubly robust adjustment for {names}")
    if uncovered > FEW_UNITS:
        return term.unknown(uncovered)
    doubt = uncovered * float((predicted - outcome)[target].std())
    mean = Mean.exact(float(value), influence)._replace(uncovered=uncovered, extrapolation=doubt)
    return mean.spread_over(rows)


def _is_corrected(learners: Learners) -> bool:
    return learners.settings.estimator != "regression"


def _density_ratios(
    layout: AdjustmentDesign, learners: Learners, moved: Floats, target: Mask, arm: Mask
) -> tuple[Floats, float]:
    """Weights that make the arm's rows like the moved ones, and the share that none is like."""
    width = layout.inputs.values.shape[1]
    both = np.asfortranarray(
        np.vstack([taken(layout.values, arm), taken(moved, target)])[:, :width]
    )
    actual, every = np.arange(len(both)) < arm.sum(), np.ones(len(both), bool)
    masses = np.concatenate([layout.masses[arm], layout.masses[target]])
    if (classifier := learners.settings.classifier) is not None and width:
        units = np.arange(len(arm)) if layout.clusters is None else layout.clusters
        pairs = np.concatenate([units[arm], units[target]])
        chances = learners.cross_fitted(classifier, both, actual, masses, pairs)(both)
    else:
        chances = propensities(
            Inputs(both, layout.inputs.names), range(width), every, actual, masses
        )
    ratios = np.zeros(len(arm))
    ratios[arm] = ((1 - chances) / truncated(chances, actual) * masses)[actual]
    covered = has_counterpart(chances, actual, every, None)[~actual]
    covered &= ((both >= both[actual].min(axis=0)) & (both <= both[actual].max(axis=0)))[
        ~actual
    ].all(axis=1)
    return ratios / (ratios.sum() or 1), float(1 - covered.mean())
