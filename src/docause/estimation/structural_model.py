"""Any identified formula, on any mix of column types: the parametric g-formula (Robins 1986).

Each probability in the formula is a fitted mechanism, and its sums are taken by likelihood
weighting (Fung and Chang 1990): a variable that is summed over is drawn, and one that has a value
weighs the draw by its density. It comes late, since it needs each variable's whole distribution.
"""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.threads import tracked
from docause.estimation.network_inference import drawn_mechanism
from docause.estimation.plug_in import effect_formula
from docause.estimation.pooled_rows import PooledRows
from docause.estimation.positivity import FEW_UNITS
from docause.estimation.problem import EstimationProblem
from docause.estimation.question import MAX_MODELLED_ROWS, EffectEstimate, QueryPart, Question
from docause.estimation.sample import Sample
from docause.estimation.term_rows import beyond_the_rows, extremes
from docause.graphs.nodesets import NodeSet, members, node_set, reach
from docause.identification.expressions import (
    Conditional,
    Expression,
    Probability,
    Product,
    Sum,
    probability,
    summed,
    variables_in,
)
from docause.models.mechanisms import Mechanism
from docause.models.regressions import REACH
from docause.stats.intervals import critical_value

_BATCHES = 60
_FEWEST_DRAWS, _MOST_DRAWS = 400, 4000
"""In a batch. Between the two there is one for three rows."""

_REPLICATES = (24, 8, 4)
"""The draws behind each value of a denominator, by how deep it is nested."""

_FEWEST_EFFECTIVE = 10
"""With fewer effective draws in a batch, the conditions are too rare for the model to speak."""

Slots = dict[int, NDArray[Any]]
"""The draws of each variable. One that a sum hides has a number past those of the nodes."""


class _FormulaStep(NamedTuple):
    """One mechanism at its place in a formula."""

    family: Probability
    own: int
    slots: dict[str, int]
    """Where the variable and its parents are, by name."""
    weighs: bool
    """Whether the variable has a value there, so that it isn't drawn."""


class _Sampler:
    """A formula as steps in order, divided by the sums of other such formulas."""

    def __init__(
        self,
        formula: Expression,
        held: NodeSet,
        problem: EstimationProblem,
        slots: Mapping[int, int] | None = None,
        depth: int = 0,
    ) -> None:
        self._problem, self._depth, slots = problem, depth, slots or {}
        self._fresh = count(max([2 * len(problem.member.order), *slots.values()]) + 1)
        self.steps: list[_FormulaStep] = []
        self.denominators: list[_Sampler] = []
        self._add(formula, held, slots)
        drawing = {step.own: step for step in self.steps if not step.weighs}
        order = TopologicalSorter({own: {*s.slots.values()} - {own} for own, s in drawing.items()})
        weighing = [step for step in self.steps if step.weighs]
        self.steps = [drawing[own] for own in order.static_order() if own in drawing] + weighing

    def _add(self, part: Expression, held: NodeSet, slots: Mapping[int, int]) -> None:
        if isinstance(part, Product):
            for factor in part.factors:
                self._add(factor, held, slots)
        elif isinstance(part, Sum):
            hidden = {node: next(self._fresh) for node in members(part.over)}
            self._add(part.body, held & ~part.over, {**slots, **hidden})
        elif isinstance(part, Conditional):
            held |= part.body.random & ~part.random
            self._add(part.body, held, slots)
            total = summed(part.random, part.body)
            self.denominators.append(_Sampler(total, held, self._problem, slots, self._depth + 1))
        else:
            assert isinstance(part, Probability)
            names, given = self._problem.question.graph.nodes, part.given
            for node in members(part.random):
                parents = node_set(one % len(names) for one in members(given))
                family = probability(1 << node % len(names), parents, part.setting)
                given |= 1 << node
                named = {names[one % len(names)]: slots.get(one, one) for one in members(given)}
                self.steps.append(
                    _FormulaStep(family, slots.get(node, node), named, held >> node & 1 > 0)
                )

    def families(self) -> Iterator[Probability]:
        """All that must be fitted."""
        yield from (step.family for step in self.steps)
        for one in self.denominators:
            yield from one.families()

    def weights(
        self, model: Mapping[Probability, Mechanism], values: Slots, draws: int, seed: list[int]
    ) -> Floats:
        """Draw into `values`, and give each draw's weight. The seed alone decides the noise."""
        weights = np.ones(draws)
        for step in self.steps:
            own = model[step.family]
            named = {name: values[slot] for name, slot in step.slots.items() if slot in values}
            if step.weighs:
                weights *= np.exp(own.log_density(named))
            else:
                noise = own.new_noise(np.random.default_rng([*seed, step.own]), draws)
                values[step.own] = own.outcome(named, noise)
        times = _REPLICATES[min(self._depth, len(_REPLICATES) - 1)]
        for place, one in enumerate(self.denominators):
            drawn = {step.own for step in one.steps if not step.weighs}
            copies = {slot: own.repeat(times) for slot, own in values.items() if slot not in drawn}
            parts = one.weights(model, copies, draws * times, [*seed, place])
            totals = parts.reshape(draws, times).mean(axis=1)
            weights = np.divide(weights, totals, out=np.zeros(draws), where=totals > 0)
        return weights


def estimates(problem: EstimationProblem) -> Iterator[EffectEstimate]:
    """The formula's value, for what neither regression nor counting gives."""
    question, sample, member = problem.question, problem.sample, problem.member
    if problem.modelled:
        return
    samplers, read = [], 0
    for part in question.parts:
        goal = part.estimand
        if (formula := effect_formula(member.arrows, member.order, goal, problem.sources)) is None:
            return
        if isinstance(formula, Conditional) and formula.random == goal.outcomes:
            formula = formula.body  # the weights' own sum is its denominator
        read |= variables_in(formula)
        try:
            samplers.append(_Sampler(formula, formula.free & ~goal.outcomes, problem))
        except CycleError:
            return
    if not read & sample.continuous:
        return
    unknown = question.unknown(extremes(question, sample))
    if note := beyond_the_rows(
        question.query, question.graph.names(read & sample.continuous), sample.table
    ):
        yield unknown.remarked(notes=[note])
        return
    question.check_size(MAX_MODELLED_ROWS)
    model = _fitted(problem.pool, [family for one in samplers for family in one.families()])
    estimate = _estimate(question, sample, samplers, model)
    if not (known := ~np.isnan(estimate.value)).all():
        note = "the formula leans on values of some variable's causes that the rows don't show"
        estimate = estimate.where(known, unknown.remarked(notes=[note]))
    yield estimate.remarked(["each variable's fitted distribution in the formula is right"])


def _fitted(pool: PooledRows, families: Sequence[Probability]) -> dict[Probability, Mechanism]:
    """Families that make up a DAG are fitted together, so that each fills the others' gaps."""
    names, left = pool.sample.graph.nodes, list(dict.fromkeys(families))
    model: dict[Probability, Mechanism] = {}
    while left:
        parents, layer, nodes = [0] * len(names), dict[int, Probability](), 0
        for family in left:
            (node,) = members(family.random)
            cyclic = reach(family.given, parents) & family.random
            if node not in layer and not cyclic and family.setting == left[0].setting:
                parents[node], layer[node], nodes = family.given, family, nodes | family.free
        network = pool.network_on(parents, list(members(nodes)), setting=left[0].setting)
        model |= {family: network.mechanisms[names[node]] for node, family in layer.items()}
        left = [family for family in left if family not in model]
    return model


def _estimate(
    question: Question,
    sample: Sample,
    samplers: Sequence[_Sampler],
    model: Mapping[Probability, Mechanism],
) -> EffectEstimate:
    """Each batch is drawn from the fit and from a draw of its parameters, with the same noise."""
    generator, batches = np.random.default_rng(sample.seed), []
    for batch in tracked(range(_BATCHES)):
        drawn = {family: drawn_mechanism(own, generator) for family, own in model.items()}
        batches.append(
            [
                [
                    _means(question, part, sample, sampler, own, batch)
                    for part, sampler in zip(question.parts, samplers, strict=True)
                ]
                for own in (model, drawn)
            ]
        )
    (fitted, doubt), (moved, _) = np.transpose(batches, (1, 3, 2, 0, 4))  # [term, batch, row]
    critical = critical_value(question.confidence, _BATCHES - 1)

    def error(own: Floats, other: Floats) -> Floats:
        return np.asarray(np.sqrt((other - own).var(axis=0, ddof=1) + own.var(axis=0) / _BATCHES))

    means = fitted.mean(axis=1)
    if question.query.ratio:
        if (np.abs(means[1]) <= critical * error(fitted[1], moved[1])).any():
            raise question.zero_denominator()
        value = means[0] / means[1]
        signs = np.array([np.ones_like(value), -value]) / means[1]
    else:
        signs = np.array(question.query.signs)[:, None]
        value = (signs * means).sum(axis=0)
    errors = error(*((signs[:, None] * own).sum(axis=0) for own in (fitted, moved)))
    value = np.where((doubt.mean(axis=1) > FEW_UNITS).any(axis=0), np.nan, value)
    ends = value - critical * errors, value + critical * errors
    estimate = EffectEstimate(value, value, value, *ends).clipped(*question.limits())
    return estimate.traced(standard_errors=errors, rows_used=len(sample.table))


def _means(
    question: Question,
    part: QueryPart,
    sample: Sample,
    sampler: _Sampler,
    model: Mapping[Probability, Mechanism],
    batch: int,
) -> Floats:
    """For each row of the answer, the term's mean, and the share of it that extrapolates."""
    draws = int(np.clip(len(sample.table) // 3, _FEWEST_DRAWS, _MOST_DRAWS))
    outcomes = part.estimand.outcomes
    runs, found = dict[object, tuple[Slots, Floats, float]](), []
    for at in question.combinations():
        at |= part.fixed
        held = {n: x for n, x in (at | part.doses).items() if not outcomes >> n & 1}
        if (key := tuple(held.items())) not in runs:
            values = {node: np.full(draws, own) for node, own in held.items()}
            weights = sampler.weights(model, values, draws, [sample.seed, batch])
            weights /= weights.sum() or 1
            outside = np.zeros(draws, bool)
            for step in sampler.steps:
                if (own := model[step.family]).counts is not None:  # only the fit itself is judged
                    named = {name: values[slot] for name, slot in step.slots.items()}
                    outside |= own.extrapolates(named) | _apart(sample, step, named)
            enough = 0 < weights @ weights < 1 / _FEWEST_EFFECTIVE
            runs[key] = values, weights, float(weights @ outside) if enough else 1.0
        values, weights, doubt = runs[key]
        seen = values[part.outcome]
        if not part.mean:
            seen = np.all([values[n] == at[n] for n in members(outcomes)], axis=0)
        elif part.scores is not None:
            seen = part.scores[seen]
        elif part.threshold is not None:
            seen = part.threshold.passes(seen)
        found.append((weights @ seen, doubt))
    return np.transpose(found)


def _apart(
    sample: Sample, step: _FormulaStep, named: Mapping[str, NDArray[Any]]
) -> NDArray[np.bool_]:
    """The draws in which a numeric parent is far from all rows with another parent's state."""

    def ranges() -> list[tuple[str, str, Floats, Floats]]:
        found = []
        for one in members(step.family.given & sample.continuous):
            numbers = np.asarray(sample.columns[one])
            for other in members(step.family.given & ~sample.continuous):
                column, slack = sample.categorical[other], REACH * np.nanstd(numbers)
                low, high = np.outer([np.inf, -np.inf], np.ones(len(column.states) + 1))
                np.fmin.at(low, column.codes, numbers - slack)
                np.fmax.at(high, column.codes, numbers + slack)
                found.append((sample.columns[one].name, column.name, low, high))
        return found

    outside = (
        (named[name] < low[named[by]]) | (named[name] > high[named[by]])
        for name, by, low, high in sample.remembered(step.family, ranges)
    )
    return np.asarray(np.any(list(outside), axis=0))
