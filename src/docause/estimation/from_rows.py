"""An answer from rows: the estimate in one member of a class, or the span of all members'."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import numpy as np

from docause.base.errors import InputError
from docause.base.threads import tracked
from docause.estimation import back_door, fixed_effects
from docause.estimation.all_rows import over_all_rows
from docause.estimation.answer import Answer, Row, numbers_text
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.diagnostics import Diagnostics, DoseDiagnostics
from docause.estimation.estimators import estimate_in_member
from docause.estimation.preparing import posed
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import EffectEstimate, Question
from docause.estimation.sample import Mask, Sample
from docause.estimation.sensitivity import Sensitivity
from docause.estimation.settings import AskSettings
from docause.estimation.term_rows import TermRows, extremes
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members
from docause.identification.id_algorithm import Source
from docause.identification.ida import deciding_member, distinct_members
from docause.identification.identify import Identification, identify
from docause.identification.query import Mention, Query
from docause.tables.table import Table


@over_all_rows
def answer_from_rows(
    graph: Graph,
    query: Query,
    table: Table,
    seed: int,
    offered: Iterable[str] | None,
    settings: AskSettings | None,
    *,
    factors: Iterable[str] = (),
) -> Answer:
    """Identification, then the table of estimators. A designed experiment has `factors`."""
    again = partial(answer_from_rows, graph, table=table, seed=seed, factors=factors)
    question, sample = posed(graph, query, table, seed, offered, settings or AskSettings(), factors)
    graph, asked = question.graph, question.query
    found = identify(graph, asked, sample.sources or [Source(0, sample.hidden)])
    problem = found.member and EstimationProblem(question, sample, found.member, decides=True)
    estimate = _estimate(question, sample, problem)
    if treated := estimate.provenance.treated:
        query, asked = (_among(one, treated) for one in (query, asked))
        found = identify(graph, asked, sample.sources)
    if sample.offered is not None and found.formula and estimate.provenance.covariates:
        found = _by_adjustment(asked, estimate.provenance.covariates)
    answer = with_numbers(question, found, estimate, query)
    if problem is None or answer.value is None:
        return answer
    answer = _with_checks(answer, problem, estimate.provenance.estimator)
    term = query.terms[0]
    if len(term.do) > 1 or not question.estimands[0].causes & sample.continuous:
        return answer

    def mean_at(dose: float) -> Row:
        moved = replace(term, do=(term.do[0]._replace(value=repr(dose)),))
        return again(query=Query((moved,)), offered=sample.offered, settings=settings).rows[0]

    doses = np.asarray(sample.table[term.do[0].variable])
    return replace(answer, diagnostics=DoseDiagnostics(doses, mean_at))


def _by_adjustment(query: Query, covariates: Sequence[str]) -> Identification:
    """The formula that was estimated. It may hold more covariates than a learned graph asks for."""
    sides = [(term.given, term.do, term.outcomes) for term in query.terms]
    given, causes, outcomes = (
        [m.variable for own in side for m in own] for side in zip(*sides, strict=True)
    )
    order = list(dict.fromkeys([*given, *covariates, *causes, *outcomes, *query.variables]))
    return identify(Graph([(a, "->", b) for a, b in combinations(order, 2)], nodes=order), query)


def _among(query: Query, treated: Mention) -> Query:
    return replace(query, terms=tuple(replace(term, among=(treated,)) for term in query.terms))


def with_numbers(
    question: Question, found: Identification, estimate: EffectEstimate, query: Query
) -> Answer:
    """The answer as users see it."""
    method, errors, rows_used, compliers, subpopulation, *_ = estimate.provenance
    assumptions = [*graph_assumptions(question.graph, query), *estimate.assumptions]
    notes = [found.obstacle] if found.obstacle and not estimate.settled else []
    notes += [*estimate.notes, *[f"the answer is {subpopulation}"] * bool(subpopulation)]
    rows = estimate.rows(question.labels)
    single = errors is not None and question.size == 1 and estimate.settled
    return Answer(
        str(replace(query, compliers=compliers or query.compliers)),
        estimate.settled,
        found.formula,
        rows,
        list(dict.fromkeys(assumptions)),
        list(dict.fromkeys(notes)),
        reason=None if estimate.settled else found.reason or estimate.reason or "overlap",
        confidence=question.confidence,
        standard_error=float(errors[0])
        if errors is not None and single and errors[0] >= 0
        else None,
        rows_used=rows_used,
        method=method + f" It used {rows_used:,} rows." if method and rows_used else method,
        diagnostics=estimate.provenance.diagnostics,
        subpopulation=subpopulation,
    )


def _with_checks(answer: Answer, problem: EstimationProblem, estimator: str) -> Answer:
    """Diagnostics and sensitivity, for a contrast of two treatments that adjustment can give."""
    question, sources = problem.question, problem.sources
    if len(question.parts) != 2 or question.query.added or not sources or answer.interval is None:
        return answer
    if estimator in ("iv", "front-door", "imputation"):  # these rest on something else
        return answer
    terms = [TermRows(question, part, problem.pool, sources[0]) for part in question.parts]
    within = estimator == "fixed-effects"
    compared = fixed_effects.comparison if within else back_door.comparison
    if (comparison := compared(terms, next(question.combinations()))) is None:
        return answer
    assert answer.value is not None
    causes = terms[0].estimand.causes | terms[1].estimand.causes
    comparison, chances = cache(comparison), question.parts[0].limits() == (0, 1)
    randomised = problem.sample.factors or sources[0].setting & causes
    checked = partial(Sensitivity, comparison, answer.value, answer.interval)
    return replace(
        answer,
        diagnostics=None if causes & problem.sample.continuous else Diagnostics(comparison),
        sensitivity=None if randomised else checked(chances=chances, ratio=question.query.ratio),
    )


def _estimate(
    question: Question, sample: Sample, deciding: EstimationProblem | None
) -> EffectEstimate:
    """The estimate in the member that identifies the query, or else the span of all members'."""
    graph, estimands = question.graph, question.estimands
    for node in members((estimands[0].outcomes | estimands[-1].outcomes) & sample.continuous):
        if np.all(sample.table.rows_where_cut(graph.nodes[node]) | sample.columns[node].missing):
            raise InputError(
                f"{sample.table.source}: {graph.nodes[node]} was set in every row that records it, "
                "so nothing shows how it responds"
            )
    estimate = estimate_in_member(deciding) if deciding else None
    if estimate is None or not (estimate.settled or deciding_member(graph, estimands)):
        spanned, vague = _across_members(question, sample)
        if estimate is not None:
            vague &= np.isnan(estimate.value)
        estimate = spanned if estimate is None else spanned.improved(estimate)
    else:
        vague = np.isnan(estimate.value)
    if vague.any() and any(part.unbounded for part in question.parts):
        estimate = _unbounded(question, sample, estimate, vague)
    assumed = [*_ranges(question) * bool(vague.any()), *sample.independence]
    return estimate.remarked(assumed, sample.notes)


def _ranges(question: Question) -> list[str]:
    """Bounds on the mean of a count, or of any number with few values, rest on the range seen."""
    return [
        f"{question.graph.nodes[part.outcome]} can only lie between "
        + " and ".join(numbers_text(part.limits()))
        for part in question.parts
        if part.scores is not None and part.threshold is None and len(part.scores) > 2
    ]


def _across_members(question: Question, sample: Sample) -> tuple[EffectEstimate, Mask]:
    """The span, and the rows for which some member has no value."""
    cases = distinct_members(question.graph, question.estimands)
    problems = (
        EstimationProblem(question, sample, case, False, 1 / len(cases)) for case in tracked(cases)
    )
    estimates = list(map(estimate_in_member, problems))
    vague = np.isnan(np.sum([one.value for one in estimates], axis=0))
    if len(cases) == 1:
        return estimates[0], vague
    note = f"the bounds span the {len(cases)} ways in which the open edges that matter can point"
    return EffectEstimate.spanning(estimates).remarked(notes=[note]), vague


def _unbounded(
    question: Question, sample: Sample, estimate: EffectEstimate, rows: Mask
) -> EffectEstimate:
    """Nothing limits a continuous outcome in the units that no row speaks for, so nor its mean."""
    name = question.graph.nodes[next(part.outcome for part in question.parts if part.unbounded)]
    spans = np.where(rows[:, None], estimate.numbers[1:3].T, np.nan)
    least, most = extremes(question, sample)
    ends = np.fmin.reduce(spans, None), np.fmax.reduce(spans, None)
    seen, middle = numbers_text([least, most]), numbers_text([least, (least + most) / 2])[1]
    note = (
        f"nothing limits {name} where no row shows it; if it stays within the range seen, "
        f"{' to '.join(seen)}, the answer is between {' and '.join(numbers_text(ends))}. "
        f"A chance such as P({name}>{middle} | ...) has bounds that need no such assumption"
    )
    telling = ends != question.limits((least, most)) and np.isfinite(ends).all()
    known = estimate.where(~rows, question.unknown())
    known = known.remarked(notes=[note] * bool(telling))
    return replace(known, if_in_range=spans) if np.isfinite(ends).all() else known
