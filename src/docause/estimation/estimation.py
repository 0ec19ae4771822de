"""Numbers from rows: the estimate in one member of a class, or the span of all members'."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from docause.base.errors import InputError, LimitError
from docause.estimation.answer import numbers_text
from docause.estimation.estimators import in_member
from docause.estimation.frames import extremes
from docause.estimation.question import EffectEstimate, Question
from docause.estimation.sample import Mask, Sample
from docause.graphs.nodesets import members, reach
from docause.identification.ida import (
    Member,
    distinct_members,
    has_no_path,
    stand_in,
    with_missed_effect,
)


def estimate_rows(
    question: Question, sample: Sample, deciding: Member | None, *, seed: int, learned: bool
) -> EffectEstimate:
    """The estimate in the member that identifies the query, or else the span of all members'."""
    graph, goals = question.graph, question.goals
    for node in members((goals[0].outcomes | goals[-1].outcomes) & sample.continuous):
        if np.all(sample.table.rows_where_cut(graph.nodes[node]) | sample.columns[node].missing):
            raise InputError(
                f"{sample.table.source}: {graph.nodes[node]} was set in every row that records it, "
                "so nothing shows how it responds"
            )
    estimate = deciding and in_member(question, sample, deciding, seed)
    if estimate is None or not (estimate.settled or stand_in(graph, goals)):
        spanned, vague = _across_members(question, sample, seed)
        if estimate is not None:
            vague &= np.isnan(estimate.value)
        estimate = spanned if estimate is None else spanned.improved(estimate)
    else:
        vague = np.isnan(estimate.value)
    if learned and deciding and estimate.settled and has_no_path(deciding, goals):
        estimate = _allowing_for_a_path(question, sample, deciding, estimate, seed)
    if vague.any() and any(part.unbounded for part in question.parts):
        estimate = _unbounded(question, sample, estimate, vague)
    return estimate.remarked(_ranges(question) * bool(vague.any()), sample.notes)


def _ranges(question: Question) -> list[str]:
    """Bounds on the mean of a count, or of any number with few values, rest on the range seen."""
    return [
        f"{question.graph.nodes[part.outcome]} can only lie between "
        + " and ".join(numbers_text(part.limits()))
        for part in question.parts
        if part.scores is not None and part.threshold is None and len(part.scores) > 2
    ]


def _across_members(question: Question, sample: Sample, seed: int) -> tuple[EffectEstimate, Mask]:
    """The span, and the rows for which some member has no value."""
    cases = distinct_members(question.graph, question.goals)
    estimates = [in_member(question, sample, case, seed, 1 / len(cases)) for case in cases]
    vague = np.isnan(np.sum([one.value for one in estimates], axis=0))
    if len(cases) == 1:
        return estimates[0], vague
    note = f"the bounds span the {len(cases)} ways in which the open edges that matter can point"
    return EffectEstimate.spanning(estimates).remarked(notes=[note]), vague


def _allowing_for_a_path(
    question: Question, sample: Sample, member: Member, estimate: EffectEstimate, seed: int
) -> EffectEstimate:
    """A learned graph may lack a path that is too weak to find. Its interval must allow for one."""
    note, generous = (
        "no path from cause to outcome was learned; ",
        with_missed_effect(member, question.goals),
    )
    with suppress(LimitError):
        if generous and (missed := in_member(question, sample, generous, seed)).settled:
            floor = np.fmin(estimate.floor, missed.floor)
            wider = replace(
                estimate, floor=floor, ceiling=np.fmax(estimate.ceiling, missed.ceiling)
            )
            return wider.remarked(notes=[note + "the interval allows for one too weak to find"])
    goal = question.goals[0]
    if reach(goal.causes, member.arrows.parents) & goal.outcomes:
        note = (
            "the outcome was learned to be among the cause's own causes, and the lack of an effect "
            "rests on those arrows alone; if it can't come first, give tiers as knowledge"
        )
        return estimate.remarked(notes=[note])
    return estimate.remarked(notes=[note + "if you know of one, give it as knowledge"])


def _unbounded(
    question: Question, sample: Sample, estimate: EffectEstimate, rows: Mask
) -> EffectEstimate:
    """Nothing limits a continuous outcome in the units that no row speaks for, so nor its mean."""
    name = question.graph.nodes[next(part.outcome for part in question.parts if part.unbounded)]
    spans = np.where(rows[:, None], estimate.numbers[1:3].T, np.nan)
    least, most = extremes(question, sample)
    ends = np.nanmin(spans), np.nanmax(spans)
    seen, middle = numbers_text([least, most]), numbers_text([least, (least + most) / 2])[1]
    note = (
        f"nothing limits {name} where no row shows it; if it stays within the range seen, "
        f"{' to '.join(seen)}, the answer is between {' and '.join(numbers_text(ends))}. "
        f"A chance such as P({name}>{middle} | ...) has bounds that need no such assumption"
    )
    telling = ends != question.limits((least, most))
    known = estimate.where(~rows, question.unknown())
    return replace(known.remarked(notes=[note] * telling), if_in_range=spans)
