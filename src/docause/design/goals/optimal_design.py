"""The next batch of runs for a goal, with all its factors set at once.

Runs are chosen one by one for the posterior variance that they remove from the comparisons that
matter: Bayesian I-optimal design (Chaloner and Verdinelli 1995). For drivers these are the factors'
effects. For the best setting they are its differences from the settings that may yet beat it, as
in transductive design (Fiez et al. 2019), and the runs are chosen among those settings.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.base.threads import tracked
from docause.design.costs import Costs
from docause.design.goals.best_setting import best_value, loss_text, remarks
from docause.design.goals.fitted import FittedGoal
from docause.design.goals.polynomials import Settings
from docause.design.levels import BLOCK, FEWEST_RUNS, level_text
from docause.design.plan import Plan, rough, rounded
from docause.design.problem import DesignProblem, affordable_runs
from docause.estimation.answer import numbers_text
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.stats.intervals import critical_value
from docause.stats.regression.least_squares import gram_inverse

MAX_BATCH = 2000

_CANDIDATES = 600
_NEGLIGIBLE = 0.1
"""In standard deviations of one run: a loss or an effect that it would take hundreds to see."""


@dataclass(frozen=True)
class _Aim:
    """What a batch is chosen for, and how things stand."""

    criterion: str
    comparisons: Floats
    candidates: Settings
    subject: str
    findings: list[str]
    is_met: bool


@one_blas_thread()
def plan_for_goal(problem: DesignProblem) -> Plan:
    """One experiment that sets all the goal's factors, or none if the goal is met."""
    request, costs, goal = problem.request, problem.costs, problem.goal
    assert goal is not None
    fitted = FittedGoal(goal, problem.found, costs, request.seed)
    targets, measured = _needs(fitted, costs)
    aim = (_best_setting if goal.sign else _drivers)(fitted, request.precision)
    findings = [*aim.findings, *remarks(fitted)] if len(fitted.rows.is_run) else []
    if fitted.never_set and findings:
        findings.append(
            f"No run has varied {', '.join(fitted.never_set)} yet, so a hidden cause may mislead."
        )
    if aim.is_met and not fitted.never_set:
        assumed = "It is still assumed that the mean changes smoothly between the settings run."
        return Plan((), ("the goal is met",), aim.criterion, explanation=(*findings, assumed))
    count = affordable_runs(problem, targets, measured, _batch_size(problem, targets, measured))
    if not count:
        note = f"what is left of the budget, {request.budget:g}, pays for no further run"
        return Plan((), (note,), aim.criterion, explanation=tuple(findings))
    controls = math.ceil(count / BLOCK) * (count >= FEWEST_RUNS and not fitted.rows.is_run.all())
    fixed = np.repeat(fitted.usual, controls, axis=0)
    settings = _chosen(fitted, aim, fixed, count)
    plain = fitted.random_settings(count, main=True)
    before, after, rival = (
        _variance_after(fitted, aim, own) for own in (plain[:0], settings, plain)
    )
    blocks = np.arange(count) % math.ceil(count / BLOCK)
    order = np.lexsort((fitted.generator.random(count), blocks))
    cost = rounded(costs.of(targets, measured, count))
    experiment = Experiment(
        [one.name for one in fitted.factors],
        [costs.variables[node] for node in members(measured)],
        cost,
        rounded(costs.utility(1 - after / before, cost)) if before else 0.0,
        rows=count,
        runs=fitted.levels(settings[order]),
        blocks=(blocks[order] + 1).tolist(),
        controls=np.flatnonzero(order < controls).tolist(),
    )
    margins = [rough(critical_value() * math.sqrt(own)) for own in (before, after, rival)]
    prospect = (
        f"These {count} runs cost {cost:g}. They should narrow the margin of error of "
        f"{aim.subject} from {margins[0]} to {margins[1]} in {goal.outcome.variable}; a random "
        f"design of as many runs at low, middle and high levels would leave {margins[2]}."
    )
    explanation = (*findings, prospect) if findings else ()
    return Plan((experiment,), (), aim.criterion, explanation=explanation)


def _needs(fitted: FittedGoal, costs: Costs) -> tuple[NodeSet, NodeSet]:
    """What to set, and what to record: the goal's own variables, and all that are free."""
    goal, place = fitted.goal, costs.variables.index
    targets = node_set(place(one.name) for one in fitted.factors)
    needed = node_set(map(place, goal.variables)) & ~targets
    goal.check_possible(costs)
    free = node_set(node for node, price in enumerate(costs.measure) if not price)
    return targets, (needed | free) & ~targets


def _batch_size(problem: DesignProblem, targets: NodeSet, measured: NodeSet) -> int:
    """Small batches learn from each other, but setting up should be at most half of the bill."""
    if (rows := problem.request.rows) is not None:
        if rows > MAX_BATCH:
            raise InputError(f"a batch for a goal has at most {MAX_BATCH:,} runs, not {rows:,}")
        return rows
    least, each = max(FEWEST_RUNS, targets.bit_count() + 2), problem.costs.of_run(targets)
    setting_up = problem.costs.of(targets, measured) / each if each else 0
    return math.ceil(min(max(least, setting_up), max(least, BLOCK)))


def _best_setting(fitted: FittedGoal, precision: float | None) -> _Aim:
    value, _, (low, high) = best_value(fitted)
    at = ", ".join(f"{name}={level}" for name, level in fitted.spelled(fitted.best).items())
    texts = numbers_text([value, low, high])
    finding = f"The best setting so far is {at}, which gives {texts[0]} ({texts[1]} to {texts[2]})."
    best = fitted.basis.at(fitted.best)
    comparisons = fitted.basis.at(fitted.rivals) - best
    is_met = fitted.losses.mean() <= _NEGLIGIBLE * math.sqrt(fitted.surface.noise)
    subject = "its comparison with the settings that may yet beat it"
    if precision is not None:
        is_met = high - low <= precision
        comparisons = np.vstack([comparisons, np.repeat(best, len(comparisons), axis=0)])
        subject = "its value and of " + subject
    candidates = np.vstack([fitted.best, fitted.rivals])
    if fitted.never_set:  # each factor is to be varied, however sure the log is of it
        others = np.repeat(fitted.best, _CANDIDATES // 10, axis=0)
        moved = np.arange(len(others)) % len(fitted.factors)
        others[np.arange(len(others)), moved] = fitted.random_settings(len(others))[
            np.arange(len(others)), moved
        ]
        comparisons = np.vstack([comparisons, fitted.basis.at(others) - best])
        candidates = np.vstack([candidates, others])
    return _Aim(
        "best setting", comparisons, candidates, subject, [finding, loss_text(fitted)], is_met
    )


def _drivers(fitted: FittedGoal, precision: float | None) -> _Aim:
    """Each factor's largest effect between two main levels, averaged over the other factors."""
    surface, comparisons, effects = fitted.surface, [], []
    noise = math.sqrt(surface.noise)
    for j, one in enumerate(fitted.factors):
        if pairs := list(combinations(one.main_levels, 2)):
            levels = fitted.basis.main_effect(j)
            own = np.array([levels[b] - levels[a] for a, b in pairs])
            comparisons.append(own[np.linspace(0, len(own) - 1, 3).astype(np.intp)])
            largest = int(np.abs(own @ surface.mean).argmax())
            margin = critical_value() * float(surface.spread(own[largest]))
            ends = [level_text(one.levels[place]) for place in pairs[largest]]
            effects.append((float(own[largest] @ surface.mean), margin, one.name, ends))
    findings = [
        f"{name} from {a} to {b} changes {fitted.goal.outcome} by {rough(effect)} "
        f"({rough(effect - margin)} to {rough(effect + margin)})."
        for effect, margin, name, (a, b) in sorted(effects, key=lambda own: -abs(own[0]))
    ]
    is_met = all(
        margin <= (max(abs(effect) / 2, noise) if precision is None else precision / 2)
        for effect, margin, _, _ in effects
    )
    candidates = fitted.random_settings(_CANDIDATES, main=True)
    return _Aim(
        "drivers", np.vstack(comparisons), candidates, "a factor's effect", findings, is_met
    )


def _chosen(fitted: FittedGoal, aim: _Aim, fixed: Settings, count: int) -> Settings:
    """The fixed runs and the best to follow them."""
    surface, basis, offered = fitted.surface, fitted.basis, np.vstack([fixed, aim.candidates])
    terms = basis.at(offered)
    across = surface.covariance @ terms.T
    among, shared = terms @ across + surface.between_blocks, aim.comparisons @ across
    picks: list[int] = []
    for run in tracked(range(count)):
        totals = np.maximum(among.diagonal(), 0) + surface.noise
        gains = (np.mean(shared**2, axis=0) / totals)[len(fixed) :]
        best = len(fixed) + int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
        picks.append(pick := run if run < len(fixed) else best)
        step = among[pick] / totals[pick]
        shared -= np.outer(shared[:, pick], step)
        among -= np.outer(among[pick], step)
    return offered[picks]


def _variance_after(fitted: FittedGoal, aim: _Aim, runs: Settings) -> float:
    """The comparisons' mean variance once these runs are in."""
    surface, terms = fitted.surface, fitted.basis.at(runs)
    across = surface.covariance @ terms.T
    shared = aim.comparisons @ across
    inverse = gram_inverse(terms @ across + surface.between_blocks, surface.noise)
    left = surface.spread(aim.comparisons) ** 2 - ((shared @ inverse) * shared).sum(axis=1)
    return max(float(left.mean()), 0.0)
