"""The ways to estimate in one member, which are tried until one gives a value."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from docause.base.errors import LimitError
from docause.estimation.balke_pearl import instrument_bounds
from docause.estimation.continuous import misfit, row_estimates
from docause.estimation.frames import beyond_the_rows, extremes
from docause.estimation.missingness_ipw import MissingnessWeights
from docause.estimation.network_inference import by_inference
from docause.estimation.plug_in import (
    effect_formula,
    evaluated,
    natural_bound,
    possible_rows,
)
from docause.estimation.question import EffectEstimate, Question
from docause.estimation.sample import PooledRows, Sample
from docause.graphs.nodesets import NodeSet, first, members, node_set, reach, step
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import cut
from docause.identification.expressions import Expression, leaves, product, variables_in
from docause.identification.id_algorithm import Hedge, Source, without
from docause.identification.ida import Member
from docause.identification.identify import usable
from docause.identification.simplifying import simple_effect

_ROWS_FOR_EACH_COMBINATION = 10

Formulas = tuple[Expression, ...]


def in_member(
    question: Question, sample: Sample, member: Member, seed: int, share: float = 1.0
) -> EffectEstimate:
    """The best that rows give in one member: values where some way has them, or else bounds."""
    ways = _Ways(question, PooledRows(sample, member), seed, share)
    best: EffectEstimate | None = None
    for estimate in ways.estimates():
        best = estimate if best is None else best.improved(estimate)
        if best.settled:
            break
    if best is None and ways.refusal is not None:
        raise ways.refusal
    best = best or question.unknown(extremes(question, sample))
    best = possible_rows(question, best, member, ways.sources, ways.pool)
    lacking = ["no estimator fits this formula's continuous variables"]
    explained = best.settled or ways.modelled or not ways.needs_continuous_columns()
    return best.remarked(ways.pool.assumptions, [] if explained else lacking)


@dataclass
class _Ways:
    question: Question
    pool: PooledRows
    seed: int
    share: float
    refusal: LimitError | None = None
    modelled: bool = False
    """Whether regression has spoken. If it found no overlap, no linear network may overrule it."""

    @cached_property
    def sources(self) -> list[Source]:
        """The member's sources, with the continuous columns taken to be unmeasured."""
        sample = self.pool.sample
        sources = usable(self.pool.member, sample.sources)
        return [Source(source.setting, source.unmeasured | sample.continuous) for source in sources]

    def estimates(self) -> Iterator[EffectEstimate]:
        question, sample, member = self.question, self.pool.sample, self.pool.member
        counted = not any(goal.variables & sample.continuous for goal in question.goals)
        identified = list(dict.fromkeys(self._identified())) if counted else []
        first_by_model = (
            not identified
            or sample.offered is not None
            or self._too_many_strata()
            or self._blanks_follow_numbers(identified[0])
        )
        if first_by_model:
            yield from self._regressed()
        for formulas in identified:
            yield from self._evaluated(formulas)
        if not first_by_model:
            yield from self._regressed()
        if not counted:
            yield from self._with_binned_outcome()
            yield from self._by_linear_model()
            return
        if not identified:
            yield from self._by_linear_model()
        bounds = tuple(
            effect_formula(member.arrows, member.order, goal, self.sources[:1])
            or natural_bound(member.arrows, member.order, goal, self.sources)
            for goal in question.goals
        )
        if (formulas := _complete(bounds)) and formulas not in identified:
            if not identified:
                yield from instrument_bounds(
                    question, member.envelope, self.pool, self.sources, self.seed
                )
            for estimate in self._evaluated(formulas):
                yield estimate.remarked(notes=["the bounds are Manski's"] * (not identified))

    def needs_continuous_columns(self) -> bool:
        """Whether the effect is identified, but not by categorical columns and the outcome."""
        sample, outcomes = self.pool.sample, self.question.goals[0].outcomes
        if not sample.continuous & ~outcomes:
            return False
        sources = usable(self.pool.member, sample.sources)
        counted = ~sample.continuous | outcomes
        return bool(self._formulas(sources, -1)) and not self._formulas(sources, counted)

    def _regressed(self) -> Iterator[EffectEstimate]:
        try:
            for estimate in row_estimates(self.question, self.pool):
                self.modelled = True
                yield estimate
        except LimitError as error:
            if any(goal.variables & self.pool.sample.continuous for goal in self.question.goals):
                raise
            self.refusal = self.refusal or error

    def _blanks_follow_numbers(self, formulas: Formulas) -> bool:
        """Whether blanks in the formulas' columns go with continuous ones, which counts ignore."""
        sample = self.pool.sample
        gaps = variables_in(product(formulas)) & sample.blanks
        if not gaps or not sample.continuous:
            return False
        rows = np.ones(len(sample.table), bool)
        return bool(
            node_set(MissingnessWeights(sample, [], []).predictors(gaps, rows)) & sample.continuous
        )

    def _with_binned_outcome(self) -> Iterator[EffectEstimate]:
        """If only the outcome is continuous, fine bins let any formula or bound give its mean."""
        question, sample = self.question, self.pool.sample
        goals = question.goals
        outcome = (goals[0].variables | goals[-1].variables) & sample.continuous
        if all(goal.outcomes == outcome for goal in goals):
            passed = [part.threshold for part in question.parts]
            binned = sample.binned(first(outcome), [float(t.value or "") for t in passed if t])
            same = Question.resolved(question.graph, question.query, binned.states)
            yield in_member(same, binned, self.pool.member, self.seed, self.share)

    def _by_linear_model(self) -> Iterator[EffectEstimate]:
        """The last resort without hidden causes, for what neither adjustment nor counting gives."""
        question, sample, arrows = self.question, self.pool.sample, self.pool.member.arrows
        goals = question.goals
        above = reach(goals[0].variables | goals[-1].variables, arrows.parents)
        confounded = above & (sample.hidden | step(above, arrows.spouses))
        causes = goals[0].causes & goals[-1].causes
        parents = cut(arrows, into=causes).parents
        above = reach(goals[0].variables | goals[-1].variables, parents)
        unfit = step(above & ~sample.continuous, parents) & sample.continuous
        if self.modelled or confounded or unfit or goals[0].natural | goals[-1].natural:
            return
        unknown = question.unknown(extremes(question, sample))
        after = reach(goals[0].causes | goals[-1].causes, arrows.children)
        normal = any(part.threshold or part.goal.given & after for part in question.parts)
        faults = chain(
            (beyond_the_rows(part, above, sample) for part in question.parts),
            (misfit(self.pool, node, normal=normal) for node in members(above & ~causes)),
        )
        if note := next(filter(None, faults), ""):
            yield unknown.remarked(notes=[note])
            return
        network = self.pool.network_on(parents, list(members(above)))
        estimate = by_inference(question, network, self.seed)
        yield estimate.where(~np.isnan(estimate.value), unknown)

    def _evaluated(self, formulas: Formulas, share: float = 1) -> Iterator[EffectEstimate]:
        try:
            yield evaluated(self.question, formulas, self.pool, self.seed, share * self.share)
        except LimitError as error:
            self.refusal = self.refusal or error

    def _identified(self) -> Iterator[Formulas]:
        """The model's own mechanisms, which use the rows best, unless they are spread too thin."""
        sample = self.pool.sample
        pooled = [Source(0, sample.hidden | sample.continuous)]
        attempts = (pooled, self.sources, self.sources[::-1])
        for sources in dict.fromkeys(map(tuple, attempts)):
            if whole := self._formulas(sources, -1):
                brief = self._formulas(sources, self._in_simple_formulas(sources)) or whole
                thin = self._widest(whole) * _ROWS_FOR_EACH_COMBINATION > len(sample.table)
                swap = thin and self._widest(brief) < self._widest(whole)
                yield from (brief, whole) if swap else (whole, brief)

    def _formulas(self, sources: Sequence[Source], kept: NodeSet) -> Formulas:
        member = self.pool.member
        if any(goal.variables & ~kept for goal in self.question.goals):
            return ()
        arrows, left = without(member.arrows, sources, (1 << len(member.order)) - 1 & ~kept)
        return _complete(
            [effect_formula(arrows, member.order, g, left) for g in self.question.goals]
        )

    def _in_simple_formulas(self, sources: Sequence[Source]) -> NodeSet:
        member, kept = self.pool.member, 0
        for goal in self.question.goals:
            effect = simple_effect(member.arrows, member.order, goal, sources)
            kept |= -1 if isinstance(effect, Hedge) else variables_in(effect) | goal.variables
        return kept

    def _widest(self, formulas: Formulas) -> int:
        return max(self._combinations(leaf.given) for leaf in leaves(product(formulas)))

    def _combinations(self, nodes: NodeSet) -> int:
        size, states = len(self.pool.member.order), self.question.states
        return math.prod(len(states[node % size]) for node in members(nodes))

    def _too_many_strata(self) -> bool:
        """Whether adjustment needs more strata than there are rows, which only a model can span."""
        sample = self.pool.sample
        unusable = sample.hidden | sample.continuous
        doors = BackDoors(self.pool.member.arrows, self.question.goals[0], unusable)
        strata = self._combinations(doors.smallest_near_outcomes() or 0)
        return strata > 1 and strata * _ROWS_FOR_EACH_COMBINATION > len(sample.table)


def _complete(formulas: Sequence[Expression | None]) -> Formulas:
    """The formulas if every term has one, or else none."""
    found = tuple(formula for formula in formulas if formula is not None)
    return found if len(found) == len(formulas) else ()
