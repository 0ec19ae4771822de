"""A question's numbers from an estimator that gives each term's mean with its influence values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import or_

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.base.names import in_order
from docause.base.threads import tracked
from docause.estimation import back_door
from docause.estimation.influence import Mean
from docause.estimation.positivity import FEW_UNITS
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import MAX_MODELLED_ROWS, EffectEstimate, Question, combined
from docause.estimation.subpopulation import Subpopulation
from docause.estimation.term_rows import Ranging, TermEstimator, TermRows, beyond_the_rows
from docause.graphs.nodesets import node_set
from docause.identification.id_algorithm import needed_nodes
from docause.models.unseen import NEGLIGIBLE

Method = Callable[[TermRows], TermEstimator | None]
"""An estimator for a term, if the term's estimand is one that it serves."""

_SEEN = 0.05
"""A risk below this share of its interval's width rests on no event, and has no logarithm."""


def by_regression(method: Method, problem: EstimationProblem) -> Iterator[EffectEstimate]:
    """An estimate from each source in which the method gives some term, and adjustment the rest."""
    question = problem.question
    for source in problem.sources:
        terms = [TermRows(question, part, problem.pool, source) for part in question.parts]
        arrows, unmeasured = problem.member.arrows, source.unmeasured
        if any(
            source.setting & needed_nodes(arrows, term.estimand)
            or term.estimand.variables & unmeasured
            for term in terms
        ):
            continue
        if not any(own := [method(term) for term in terms]):
            continue
        either = (one or back_door.estimator(term) for one, term in zip(own, terms, strict=True))
        if len(estimators := [one for one in either if one]) == len(terms):
            question.check_size(MAX_MODELLED_ROWS)
            problem.modelled = True
            yield _estimate(problem, terms, estimators)


def _estimate(
    problem: EstimationProblem, terms: Sequence[TermRows], estimators: Sequence[TermEstimator]
) -> EffectEstimate:
    question = problem.question
    named = reduce(or_, (term.estimand.variables for term in terms))
    if note := beyond_the_rows(question.query, question.graph.names(named), problem.sample.table):
        return question.unknown(terms[0].extremes).remarked(notes=[note]).because("overlap")
    known = (problem.best or question.unknown()).numbers.T
    rows = [
        _numbers(question, terms, estimators, at) if np.isnan(own[0]) else [*own, np.nan, 0.0]
        for at, own in tracked([*zip(question.combinations(), known, strict=True)])
    ]
    *numbers, errors, uncovered = np.transpose(rows)
    estimate = EffectEstimate.judged(*_adding_up(question, np.array(numbers)))
    estimate = estimate.clipped(*question.limits()).traced(
        standard_errors=errors,
        rows_used=int(np.any([term.used for term in terms], axis=0).sum()),
        compliers=any(term.compliers for term in terms),
        treated=terms[0].treated,
        diagnostics=terms[0].diagnostics,
        covariates=_covariates(terms),
    )
    notes = [note for term in terms for note in term.notes]
    assumptions = [text for term in terms for text in term.assumptions]
    if (share := uncovered[~np.isnan(estimate.value)].max(initial=0)) > 0:
        extent = f"the {share:.1%} of units" if share >= 0.001 else "the few units"
        assumptions.append(f"the regression holds for {extent} without overlap")
    if terms[0].compliers and not question.query.compliers and not terms[0].part.unbounded:
        return _for_compliers(question, terms[0], estimate)
    reason = next((term.reason for term in terms if term.reason), None)
    many = uncovered.max() > FEW_UNITS and terms[0].sample.offered is None
    if (many or not estimate.settled) and uncovered.any() and not reason:
        notes.append(
            f"overlap fails: for {uncovered.max():.0%} of the units, no row like them has the "
            "values asked about"
            + ". The regression is extrapolated to them, and the interval allows for that"
            * estimate.settled
        )
        estimate = estimate.traced(subpopulation=_with_overlap(question, terms, estimators))
    estimate = estimate.remarked(assumptions, notes)
    return estimate if estimate.settled else estimate.because(reason or "overlap")


def _covariates(terms: Sequence[TermRows]) -> Sequence[str]:
    if any(term.covariates is None or term.source.setting for term in terms):
        return ()
    return in_order({name for term in terms for name in term.covariates or ()})


def _numbers(
    question: Question, terms: Sequence[TermRows], estimators: Sequence[TermEstimator], at: Ranging
) -> list[float]:
    """One row's value, bounds and interval, its standard error, and the share without overlap."""
    query = question.query
    if len(terms) == 2 and not query.added and terms[0].quantity(at) == terms[1].quantity(at):
        return [float(query.ratio)] * 5 + [0.0, 0.0]
    first, *others = (one(at).by_cluster(terms[0].sample.clusters) for one in estimators)
    if not query.ratio:
        signed = zip(others, query.signs[1:], strict=True)
        mean = reduce(lambda total, term: total.plus(*term), signed, first)
        numbers = [*mean.numbers(question.confidence), mean.standard_error]
        return [*(number * terms[0].unit for number in numbers), mean.uncovered]
    if (found := _ratio(question, first, others[0])) is not None:
        return found
    if question.size == 1:
        raise question.zero_denominator()
    terms[0].too_few("where the denominator can't be told from zero, the ratio is unknown")
    return [*question.unknown().numbers[:, 0], np.nan, 0.0]


def _ratio(question: Question, above: Mean, below: Mean) -> list[float] | None:
    """The numbers of a ratio, or None if its denominator may be zero."""
    confidence, uncovered = question.confidence, max(above.uncovered, below.uncovered)
    own, its = np.array(above.numbers(confidence)), np.array(below.numbers(confidence))
    if not all(one.values[1] == one.values[2] for one in (above, below)):
        bounds, ends = (combined(question.query, [own[at], its[at]]) for at in ([1, 2], [3, 4]))
        return [np.nan, *bounds, *ends, np.nan, uncovered]
    risks = all(part.limits() == (0, 1) for part in question.parts)
    risks &= all(one[0] > _SEEN * (one[4] - one[3]) for one in (own, its))
    if not risks and its[3] <= 0 <= its[4]:
        return None
    value = own[0] / its[0] * (abs(own[0]) > NEGLIGIBLE * (own[4] - own[3]))
    excess = above.plus(below, -value)
    if risks:  # the logarithm has no long tail, so the shorter margin serves both sides
        *_, floor, ceiling = excess.numbers(confidence)
        margin = min(excess.values[0] - floor, ceiling - excess.values[0]) + abs(excess.values[0])
        ends = value * np.exp(np.array([-margin, margin]) / own[0])
    else:
        ends = _fieller(
            above, below, value, combined(question.query, [own[3:], its[3:]]), confidence
        )
    return [value, value, value, *ends, excess.standard_error / abs(its[0]), uncovered]


def _fieller(above: Mean, below: Mean, value: float, ends: Floats, confidence: float) -> Floats:
    """Fieller's (1954) interval: each r for which that of `above - r * below` holds zero.

    It lies within `ends`.
    """
    for side, outer in enumerate(ends):
        inner = value
        for _ in range(30):
            middle = (inner + outer) / 2
            *_, floor, ceiling = above.plus(below, -middle).numbers(confidence)
            inner, outer = (middle, outer) if floor <= 0 <= ceiling else (inner, middle)
        ends[side] = outer
    return ends


def _adding_up(question: Question, numbers: Floats) -> Floats:
    """The chances of all of an outcome's states, each from its own regression, made to add to 1."""
    part, *others = question.parts
    outcomes = part.estimand.outcomes
    if others or part.mean or outcomes & ~node_set(question.ranging):
        return numbers
    values = np.maximum(numbers[0], 0).reshape(question.shape)
    totals = values.sum(axis=tuple(range(outcomes.bit_count())), keepdims=True)
    moves = np.nan_to_num((values / np.where(totals > 0, totals, np.nan)).ravel() - numbers[0])
    return np.asarray(numbers + moves)


def _for_compliers(question: Question, term: TermRows, estimate: EffectEstimate) -> EffectEstimate:
    """A bounded outcome has bounds for everyone, so the compliers' value stands beside those."""
    if question.size > 1 or np.isnan(value := float(estimate.value[0])):
        return question.unknown()
    ends = float(estimate.floor[0]), float(estimate.ceiling[0])
    part = Subpopulation(
        f"that are compliers, {term.compliers}", term.share_of_compliers, value, ends
    )
    return question.unknown().traced(subpopulation=part)


def _with_overlap(
    question: Question, terms: Sequence[TermRows], estimators: Sequence[TermEstimator]
) -> Subpopulation | None:
    """The same estimate in the units that could have had any of the treatments."""
    if question.size > 1:
        return None
    at = next(question.combinations())
    if (found := back_door.overlapping_units(terms, at)) is None:
        return None
    rows, share, description = found
    for term in terms:
        term.within, term.notes, term.assumptions = rows, [], []
    with suppress(InputError):  # a ratio's denominator may be zero there
        value, low, high, floor, ceiling, *_ = map(float, _numbers(question, terms, estimators, at))
        return Subpopulation(description, share, value, (floor, ceiling)) if low == high else None
    return None
