"""Means from rows with continuous variables: by adjustment, the front door or an instrument."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial

import numpy as np

from docause.estimation.aipw import Mean
from docause.estimation.balke_pearl import find_instruments
from docause.estimation.bases import Inputs, WeightedLeastSquares, design
from docause.estimation.forward_selection import chosen_terms
from docause.estimation.frames import Frame, Ranging, beyond_the_rows
from docause.estimation.front_door import by_front_door, find_front_door
from docause.estimation.plug_in import effect_formula
from docause.estimation.question import (
    MAX_MODELLED_ROWS,
    Z_95,
    EffectEstimate,
    Floats,
    Question,
    student_95,
)
from docause.estimation.sample import PooledRows
from docause.estimation.tsls import by_instrument
from docause.graphs.nodesets import NodeSet, members, node_set, reach
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import Estimand
from docause.identification.expressions import probability
from docause.identification.id_algorithm import Source, needed_nodes
from docause.identification.identify import usable
from docause.tables.table import Continuous

_PLAINLY_BENT = 10.0
"""The fall in deviance, for each added term and one more, that refutes a linear mechanism."""

_PLAINLY_NOT_NORMAL = 20.0
"""The same for Jarque and Bera's statistic and normal noise."""

_PLAIN_REACH = 0.75
"""A plain regression's value is the more precise, and is given up to this share of the margin."""

_FEWEST_MEETING, _MOST_UNCOVERED = 10, 0.05

Estimator = Callable[[Ranging], Mean]


def row_estimates(question: Question, pool: PooledRows) -> Iterator[EffectEstimate]:
    """An estimate from each source for which some method gives every term."""
    for source in usable(pool.member, pool.sample.sources):
        frames = [Frame(question, part, pool, source) for part in question.parts]
        estimators = [estimator for frame in frames if (estimator := _estimator(frame))]
        if len(estimators) < len(frames):
            continue
        question.check_size(MAX_MODELLED_ROWS)
        rows = [_numbers(_row_mean(frames, estimators, at)) for at in question.combinations()]
        *numbers, uncovered = np.transpose(rows)
        estimate = EffectEstimate.judged(*_adding_up(question, np.array(numbers)))
        notes = [note for frame in frames for note in frame.notes]
        if not estimate.settled and uncovered.any():
            notes.append(
                f"overlap fails: for {uncovered.max():.0%} of the units, no row like them has the "
                "values asked about"
            )
        assumptions = [text for frame in frames for text in frame.assumptions]
        if uncovered[~np.isnan(estimate.value)].any() and question.parts[0].unbounded:
            assumptions.append("in the few units without overlap, the outcome is within its range")
        yield estimate.clipped(*question.limits()).remarked(assumptions, notes)


def misfit(pool: PooledRows, node: int, *, normal: bool) -> str:
    """How the rows plainly refute that a node is linear in its causes, or its noise `normal`."""
    sample, parents = pool.sample, pool.member.arrows.parents[node]
    column, causes = sample.columns[node], [sample.columns[up] for up in members(parents)]
    rows = pool.regimes(probability(1 << node, parents))[sample.table.regime_codes]
    rows &= sample.complete(parents | 1 << node)
    if not isinstance(column, Continuous) or not rows.any():
        return ""
    inputs, target = Inputs(causes, rows), column.values[rows]
    linear, count = inputs.linear(), len(inputs.names)
    linear += [own._replace(times=state) for own in linear[:count] for state in linear[count:]]
    terms = chosen_terms(inputs.values, linear, inputs.bends(), target) if count else linear
    before, after = (
        WeightedLeastSquares(design(inputs.values, t), target).residuals for t in (linear, terms)
    )
    needed = _PLAINLY_BENT * (len(terms) - len(linear) + 1) / len(target)
    if after.var() < before.var() * np.exp(-needed):
        return f"the rows show that {column.name} isn't linear in its causes"
    noise = before / (before.std() or 1)
    shape = np.mean(noise**3) ** 2 / 6 + (np.mean(noise**4) - 3) ** 2 / 24
    if normal and len(noise) * shape > _PLAINLY_NOT_NORMAL:
        return f"the rows show that the noise of {column.name} isn't normal"
    return ""


def _adding_up(question: Question, numbers: Floats) -> Floats:
    """The chances of all of an outcome's states, each from its own regression, made to add to 1."""
    part, *others = question.parts
    outcomes = part.goal.outcomes
    if others or part.mean or outcomes & ~node_set(question.ranging):
        return numbers
    values = np.maximum(numbers[0], 0).reshape(question.shape)
    totals = values.sum(axis=tuple(range(outcomes.bit_count())), keepdims=True)
    moves = np.nan_to_num((values / np.where(totals > 0, totals, np.nan)).ravel() - numbers[0])
    return np.asarray(numbers + moves)


def _row_mean(frames: Sequence[Frame], estimators: Sequence[Estimator], at: Ranging) -> Mean:
    if len(frames) == 1:
        return estimators[0](at)
    if frames[0].quantity(at) == frames[1].quantity(at):
        return Mean(np.zeros(3), np.zeros((3, 1)))
    return estimators[0](at).less(estimators[1](at))


def _numbers(mean: Mean) -> list[float]:
    """Value, bounds, interval and the share uncovered."""
    down, up = _margin(-mean.influence[1]), _margin(mean.influence[2])
    moved = np.clip(mean.to_plain, -_PLAIN_REACH * down, _PLAIN_REACH * up)
    return [*(mean.values + moved), mean.values[1] - down, mean.values[2] + up, mean.uncovered]


def _margin(influence: Floats) -> float:
    """How far a 95% interval reaches upwards.

    Few rows may carry the variance. And a sample that lacks its share of a long upper tail has both
    too low a mean and too small a spread, for which the first term of Edgeworth's series allows.
    """
    if not (largest := np.abs(influence).max(initial=0)):
        return 0.0
    parts = influence / largest
    squares = parts * parts
    total = squares.sum()
    skew = max(squares @ parts, 0) / total**1.5
    errors = student_95(squares @ squares / (2 * total**2)) + skew * (2 * Z_95**2 + 1) / 6
    return float(errors * largest * np.sqrt(total))


def _estimator(frame: Frame) -> Estimator | None:
    """The method with the weakest assumptions."""
    goal, source, member = frame.goal, frame.source, frame.pool.member
    if source.setting & needed_nodes(member.arrows, goal) or goal.variables & source.unmeasured:
        return None
    if note := beyond_the_rows(frame.part, goal.variables, frame.sample):
        frame.notes.append(note)
        return lambda _: frame.unknown()
    if (covariates := _covariates(frame, goal)) is not None:
        return partial(_by_adjustment, frame, covariates)
    counted = Source(source.setting, source.unmeasured | frame.sample.continuous & ~goal.outcomes)
    if effect_formula(member.arrows, member.order, goal, [counted]) is not None:
        return None  # the formula itself can be counted, with no further assumption
    late = goal.given & reach(goal.causes, frame.arrows.children)
    if late and not late & frame.sample.continuous and not goal.natural:
        joint = Estimand(goal.outcomes | late, goal.causes, goal.given & ~late)
        if (covariates := _covariates(frame, joint)) is not None:
            return partial(_by_ratio, frame, joint, covariates)
    if goal.given or goal.natural or goal.outcomes.bit_count() > 1:
        return None
    if door := find_front_door(frame):
        return partial(by_front_door, frame, *door)
    found = find_instruments(member.envelope, goal, source.unmeasured)
    if found is None or not frame.part.unbounded:
        return None
    return partial(by_instrument, frame, *found)


def _covariates(frame: Frame, goal: Estimand) -> NodeSet | None:
    """An adjustment set, without blanks if there is one."""
    if not goal.causes:
        return 0
    choices = (frame.unusable | frame.sample.blanks, frame.unusable)
    found = (BackDoors(frame.arrows, goal, barred).smallest_near_outcomes() for barred in choices)
    return next((covariates for covariates in found if covariates is not None), None)


def _by_adjustment(frame: Frame, covariates: NodeSet, at: Ranging) -> Mean:
    if covariates:
        frame.notes.append(f"by doubly robust adjustment for {frame.listed(covariates)}")
    rows, masses = frame.weighed_rows(frame.goal.outcomes, covariates, at)
    mean, _ = frame.adjusted_mean(frame.outcome(at)[rows], covariates, rows, at, masses)
    return mean.spread_over(rows)


def _by_ratio(frame: Frame, joint: Estimand, covariates: NodeSet, at: Ranging) -> Mean:
    """For a condition that the causes affect: the mean where it is met, over its chance.

    A ratio's error is that of one mean: of the departures from it where the condition is met.
    """
    frame.notes.append(f"by doubly robust adjustment for {frame.listed(covariates) or 'nothing'}")
    inner = copy(frame)
    inner.goal, inner.limits = joint, (0.0, 1.0)
    rows, masses = inner.weighed_rows(joint.outcomes, covariates, at)
    outcome, met = frame.outcome(at)[rows], frame.matching(frame.goal.given, at)[rows]
    if (shown := met & frame.matching(joint.causes, at)[rows]).sum() < _FEWEST_MEETING:
        frame.notes.append("too few rows have the causes' values and meet the conditions")
        return frame.unknown()
    chance, _ = inner.adjusted_mean(met.astype(np.float64), covariates, rows, at, masses)
    if chance.uncovered > _MOST_UNCOVERED or not (share := chance.values[0]) > 0:
        return frame.unknown(chance.uncovered)
    ratio, (least, most) = outcome[shown].mean(), frame.limits
    for _ in range(2):
        inner.limits = ratio + (least - ratio) / share, ratio + (most - ratio) / share
        departures = ratio + met * (outcome - ratio) / share
        mean, _ = inner.adjusted_mean(departures, covariates, rows, at, masses)
        ratio = mean.values[0]
    return mean.spread_over(rows)
