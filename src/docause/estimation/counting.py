"""Estimates from counts of rows: which formula to plug them into, or else which bounds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from docause.base.errors import LimitError
from docause.estimation.balke_pearl import instrument_bounds
from docause.estimation.missingness_ipw import MissingnessWeights
from docause.estimation.plug_in import effect_formula, evaluated, natural_bound
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import EffectEstimate, Question
from docause.graphs.nodesets import NodeSet, first, node_set
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import Estimand, with_effective_causes
from docause.identification.expressions import (
    Expression,
    leaves,
    probability,
    product,
    summed,
    variables_in,
)
from docause.identification.id_algorithm import Hedge, Source, without
from docause.identification.simplifying import simple_effect

_ROWS_FOR_EACH_STRATUM = 10
"""With fewer, many strata lack an arm by chance."""

Formulas = tuple[Expression, ...]


def suffices(problem: EstimationProblem) -> bool:
    """Whether counts are as good as a model: the strata are well filled and nothing is left out."""
    sample, question, settings = problem.sample, problem.question, problem.sample.settings
    modelled = sample.offered is not None or sample.clusters is not None or question.query.ratio
    if modelled or settings.regressor is not None or settings.classifier is not None:
        return False
    if not _is_counted(problem) or not (formulas := next(_identifying(problem), ())):
        return False
    doors = BackDoors(
        problem.member.arrows, question.estimands[0], sample.hidden | sample.continuous
    )
    strata = problem.question.cells(doors.smallest_near_outcomes() or 0)
    if strata > 1 and strata * _ROWS_FOR_EACH_STRATUM > len(sample.table):
        return False
    if not (gaps := variables_in(product(formulas)) & sample.incomplete) or not sample.continuous:
        return True
    predictors = MissingnessWeights(sample, [], []).predictors(gaps, sample.complete(0))
    return not node_set(predictors) & sample.continuous


def identified(problem: EstimationProblem) -> Iterator[EffectEstimate]:
    """The plug-in estimate of each formula that identifies the question."""
    if (counted := _counted(problem)) is None:
        return
    tried, refusal = set[Formulas](), None
    for formulas in _identifying(counted):
        if formulas not in tried:
            tried.add(formulas)
            try:
                yield _evaluated(counted, formulas, problem.best)
            except LimitError as error:
                refusal = error
    if refusal:
        raise refusal


def bounds(problem: EstimationProblem) -> Iterator[EffectEstimate]:
    """Balke and Pearl's bounds if there is an instrument, and Manski's."""
    if (counted := _counted(problem)) is None:
        return
    question, member, sources = counted.question, counted.member, counted.counted_sources
    formulas = _bounding(counted, -1)
    if formulas and _is_thin(counted, formulas):
        named = question.estimands[0].variables | question.estimands[-1].variables
        formulas = _bounding(counted, named) or formulas
    identifying = list(_identifying(counted))
    if formulas and not identifying:
        seed = counted.sample.seed
        yield from instrument_bounds(question, member.envelope, counted.pool, sources, seed)
        yield _evaluated(counted, formulas, None).remarked(notes=["the bounds are Manski's"])
    elif formulas and formulas not in identifying:
        yield _evaluated(counted, formulas, problem.best)


def _bounding(problem: EstimationProblem, kept: NodeSet) -> Formulas:
    """Each term's formula, or else Manski's bound in the model of the `kept` variables."""
    member, sources = problem.member, problem.counted_sources
    arrows, left = without(member.arrows, sources, (1 << len(member.order)) - 1 & ~kept)
    return _complete(
        [
            effect_formula(member.arrows, member.order, estimand, sources[:1])
            or natural_bound(arrows, member.order, estimand, left)
            for estimand in problem.question.estimands
        ]
    )


def _is_counted(problem: EstimationProblem) -> bool:
    return not any(
        estimand.variables & problem.sample.continuous for estimand in problem.question.estimands
    )


def _counted(problem: EstimationProblem) -> EstimationProblem | None:
    """The problem in categorical columns. Fine bins let any formula give a continuous mean."""
    question, sample, estimands = problem.question, problem.sample, problem.question.estimands
    if not (outcome := (estimands[0].variables | estimands[-1].variables) & sample.continuous):
        return problem
    if any(estimand.outcomes != outcome for estimand in estimands):
        return None
    passed = [float(part.threshold.value or "") for part in question.parts if part.threshold]
    binned = sample.remembered((outcome, *passed), lambda: sample.binned(first(outcome), passed))
    same = Question.resolved(question.graph, question.query, binned.states, question.confidence)
    counted = replace(problem, question=same, sample=binned)
    counted.pool.assumptions = problem.pool.assumptions
    return counted


def _evaluated(
    problem: EstimationProblem, formulas: Formulas, best: EffectEstimate | None
) -> EffectEstimate:
    pool, sample = problem.pool, problem.sample
    estimate = evaluated(problem.question, formulas, pool, sample.seed, problem.share, best)
    used = np.any([pool.regimes(leaf) for leaf in leaves(product(formulas))], axis=0)
    return estimate.traced(rows_used=int((sample.sizes * used).sum()))


def _identifying(problem: EstimationProblem) -> Iterator[Formulas]:
    """Standardisation, then the model's own mechanisms, unless they are spread too thin."""
    sample, counted = problem.sample, problem.counted_sources
    if formulas := _complete([_standardised(problem, own) for own in problem.question.estimands]):
        yield formulas
    attempts = ([Source(0, sample.hidden | sample.continuous)], counted, counted[::-1])
    for sources in dict.fromkeys(map(tuple, attempts)):
        if whole := _formulas(problem, sources, -1):
            brief = _formulas(problem, sources, _in_simple_formulas(problem, sources)) or whole
            better = _is_thin(problem, whole) and _widest(problem, brief) < _widest(problem, whole)
            yield from (brief, whole) if better else (whole, brief)


def _standardised(problem: EstimationProblem, estimand: Estimand) -> Expression | None:
    """The back-door formula over the covariates' joint shares.

    People rarely draw the edges among covariates, so their lack must not make them independent.
    Only the model's own mechanisms can use the rows of experiments on other variables.
    """
    sample, member = problem.sample, problem.member
    elsewhere = any((setting | shifted) & ~estimand.causes for setting, shifted in sample.targets)
    if elsewhere or estimand.natural or Source(0, sample.hidden) not in sample.sources:
        return None
    if not estimand.causes or with_effective_causes(member.arrows, estimand) != estimand:
        return None
    doors = BackDoors(member.arrows, estimand, sample.hidden | sample.continuous | ~member.nodes)
    for covariates in (doors.most_efficient(), doors.smallest_near_outcomes()):
        if covariates is None:
            break
        known = covariates | estimand.causes | estimand.given
        if problem.question.cells(known) * _ROWS_FOR_EACH_STRATUM <= len(sample.table):
            shares = [probability(covariates, estimand.given)] * bool(covariates)
            return summed(covariates, product([probability(estimand.outcomes, known), *shares]))
    return None


def _formulas(problem: EstimationProblem, sources: Sequence[Source], kept: NodeSet) -> Formulas:
    member, estimands = problem.member, problem.question.estimands
    if any(estimand.variables & ~kept for estimand in estimands):
        return ()
    arrows, left = without(member.arrows, sources, (1 << len(member.order)) - 1 & ~kept)
    return _complete(
        [effect_formula(arrows, member.order, estimand, left) for estimand in estimands]
    )


def _in_simple_formulas(problem: EstimationProblem, sources: Sequence[Source]) -> NodeSet:
    member, kept = problem.member, 0
    for estimand in problem.question.estimands:
        effect = simple_effect(member.arrows, member.order, estimand, sources)
        kept |= -1 if isinstance(effect, Hedge) else variables_in(effect) | estimand.variables
    return kept


def _is_thin(problem: EstimationProblem, formulas: Formulas) -> bool:
    return _widest(problem, formulas) * _ROWS_FOR_EACH_STRATUM > len(problem.sample.table)


def _widest(problem: EstimationProblem, formulas: Formulas) -> int:
    return max(problem.question.cells(leaf.given) for leaf in leaves(product(formulas)))


def _complete(formulas: Sequence[Expression | None]) -> Formulas:
    """The formulas if every term has one, or else none."""
    found = tuple(formula for formula in formulas if formula is not None)
    return found if len(found) == len(formulas) else ()
