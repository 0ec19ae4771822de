"""Means from rows with continuous variables: by adjustment, the front door or an instrument."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial

import numpy as np

from docause.base.names import in_order
from docause.estimation.balke_pearl import find_instruments
from docause.estimation.double_selection import restates
from docause.estimation.frames import Frame, Ranging, beyond_the_rows
from docause.estimation.front_door import by_front_door, find_front_door
from docause.estimation.influence import Mean
from docause.estimation.plug_in import effect_formula
from docause.estimation.question import (
    MAX_MODELLED_ROWS,
    EffectEstimate,
    Floats,
    Question,
)
from docause.estimation.sample import PooledRows
from docause.estimation.tsls import by_instrument
from docause.graphs.nodesets import NodeSet, members, node_set, reach
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import Estimand
from docause.identification.expressions import probability
from docause.identification.id_algorithm import Source, needed_nodes
from docause.identification.identify import usable
from docause.stats.intervals import CONFIDENCE
from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Continuous

_PLAINLY_BENT = 10.0
"""The fall in deviance, for each added term and one more, that refutes a linear mechanism."""

_PLAINLY_NOT_NORMAL = 20.0
"""The same for Jarque and Bera's statistic and normal noise."""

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
        means = (_row_mean(frames, estimators, at) for at in question.combinations())
        *numbers, uncovered = np.transpose([[*m.numbers(CONFIDENCE), m.uncovered] for m in means])
        estimate = EffectEstimate.judged(*_adding_up(question, np.array(numbers)))
        notes = [note for frame in frames for note in frame.notes]
        if not estimate.settled and uncovered.any():
            notes.append(
                f"overlap fails: for {uncovered.max():.0%} of the units, no row like them has the "
                "values asked about"
            )
        assumptions = [text for frame in frames for text in frame.assumptions]
        if share := uncovered[~np.isnan(estimate.value)].max(initial=0):
            assumptions.append(f"the regression holds for the {share:.1%} of units without overlap")
        if not estimate.settled:
            estimate = estimate.because(frames[0].reason or frames[-1].reason or "overlap")
        yield estimate.clipped(*question.limits()).remarked(assumptions, notes)


def misfit(pool: PooledRows, node: int, *, normal: bool) -> str:
    """How the rows plainly refute that a node is linear in its causes, or its noise `normal`."""
    sample, parents = pool.sample, pool.member.arrows.parents[node]
    column, causes = sample.columns[node], [sample.columns[up] for up in members(parents)]
    rows = pool.regimes(probability(1 << node, parents))[sample.table.regime_codes]
    rows &= sample.complete(parents | 1 << node)
    if not isinstance(column, Continuous) or not rows.any():
        return ""
    inputs, target = Inputs.of(causes, rows), column.values[rows]
    linear, count = inputs.linear(), len(inputs.names)
    linear += [own._replace(times=state) for own in linear[:count] for state in linear[count:]]
    terms = select_terms(inputs.values, linear, inputs.splines(), target) if count else linear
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
    return estimators[0](at).plus(estimators[1](at), -1)


def _estimator(frame: Frame) -> Estimator | None:
    """The method with the weakest assumptions."""
    goal, source, member = frame.goal, frame.source, frame.pool.member
    if source.setting & needed_nodes(member.arrows, goal) or goal.variables & source.unmeasured:
        return None
    if note := beyond_the_rows(frame.part, goal.variables, frame.sample):
        frame.notes.append(note)
        return lambda _: frame.unknown()
    if (covariates := _covariates(frame, goal)) is not None:
        return partial(_by_adjustment, frame, _with_offered(frame, covariates))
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


def _with_offered(frame: Frame, covariates: NodeSet) -> NodeSet:
    """Give the frame the offered columns that open no path, and return the required ones."""
    sample, graph, goal = frame.sample, frame.graph, frame.goal
    if sample.offered is None or not goal.causes:
        return covariates
    causes = [sample.columns[node] for node in members(goal.causes)]
    offered = [
        column
        for column in map(sample.table.__getitem__, sample.offered)
        if column.name not in frame.question.query.variables
    ]
    copies = [column for column in offered if any(restates(column, cause) for cause in causes)]
    numbers = any(isinstance(cause, Continuous) for cause in causes)
    for column in copies:
        if column.name in graph.index and (isinstance(column, Continuous) or not numbers):
            covariates &= ~graph.node_set([column.name])
    if sample.complete(covariates).mean() < 0.5:
        covariates &= ~(sample.blanks & graph.node_set(set(sample.offered) & set(graph.nodes)))
    doors = BackDoors(frame.arrows, goal)
    nodes = graph.node_set([column.name for column in offered if column.name in graph.index])
    nodes &= ~doors.forbidden
    if not doors.blocks(nodes | covariates):
        nodes &= doors.ancestors
    barred = graph.names((1 << len(graph.nodes)) - 1 & ~nodes | covariates)
    frame.offered = [c for c in offered if c not in copies and c.name not in barred]
    if left := [column.name for column in copies if column.name not in graph.names(covariates)]:
        frame.notes.append(f"not held fixed, being a function of the cause: {', '.join(left)}")
    return covariates


def _by_adjustment(frame: Frame, covariates: NodeSet, at: Ranging) -> Mean:
    rows, masses = frame.weighed_rows(frame.goal.outcomes, covariates, at)
    mean, _ = frame.adjusted_mean(frame.outcome(at)[rows], covariates, rows, at, masses)
    optional = frame.adjustment(covariates, rows, masses).optional if rows.any() else []
    if names := in_order({*frame.graph.names(covariates), *(one.name for one in optional)}):
        frame.notes.append(f"by doubly robust adjustment for {', '.join(names)}")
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
