"""The table of planners. The first that applies to a problem plans it."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.base.names import split_lag
from docause.design.costs import Costs, read_costs
from docause.design.explanations import explained
from docause.design.goals.goal import parse_goal
from docause.design.hidden_causes.hidden import needs_hidden_plan, plan_hidden
from docause.design.hidden_causes.settling import has_values
from docause.design.orientation.adaptive import plan_adaptively
from docause.design.orientation.fixed import plan_batch, plan_budget
from docause.design.orientation.uncado import plan_edge_by_edge
from docause.design.plan import Plan
from docause.design.problem import (
    INFORMATION,
    DesignProblem,
    Request,
    affordable_runs,
    interventions,
    known_settable,
    unmoved_knobs,
)
from docause.design.ties import with_ties
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.nodesets import members
from docause.identification.identify import is_identified
from docause.identification.query import Query

_MOST_TARGETS_NAMED = 5


class Planner(NamedTuple):
    """One way to choose experiments."""

    applies: Callable[[DesignProblem], bool]
    plan: Callable[[DesignProblem], Plan]
    takes: tuple[str, ...] = ()
    """Which of `Request.options` it honours."""
    refusal: str = ""
    """The message for any other, whose name goes in the braces."""


def _needs_direct_experiment(problem: DesignProblem) -> bool:
    """For an open answer: if orienting edges wouldn't help, or each would have to be examined."""
    graph = problem.found.graph
    if problem.reason is None or problem.query is None:
        return False
    return (graph.kind == "pdag" and bool(problem.settling)) or is_identified(graph, problem.query)


def _plan_direct_experiment(problem: DesignProblem) -> Plan:
    only_tied = problem.has_ties and problem.found.graph.kind != "pdag"
    return Plan(() if only_tied else tuple(problem.settling), batch=True)


def _has_posterior(problem: DesignProblem) -> bool:
    request = problem.request
    if problem.found.table is None or problem.reason or request.trusts_graph:
        return False
    if problem.graph.kind == "pdag" and problem.found.support is None:
        return False
    return request.criterion == INFORMATION or not any(problem.graph.links.unsure)


def _plan_by_information(problem: DesignProblem) -> Plan:
    from docause.design.bayesian.bayesian_design import plan_by_information

    return plan_by_information(problem)


def _plan_for_goal(problem: DesignProblem) -> Plan:
    from docause.design.goals.optimal_design import plan_for_goal

    return plan_for_goal(problem)


def _plan_for_precision(problem: DesignProblem) -> Plan:
    from docause.design.precision import plan_for_precision

    return plan_for_precision(problem)


def _plan_check(problem: DesignProblem) -> Plan:
    from docause.design.precision import plan_check

    return plan_check(problem)


def _plan_screening(problem: DesignProblem) -> Plan:
    from docause.design.screening import plan_screening

    return plan_screening(problem)


_FIXED = ("batch", "max_targets", "soft")
_LIMITED = ("budget", "count", "batch", "soft")

PLANNERS = (
    Planner(
        lambda problem: problem.goal is not None,
        _plan_for_goal,
        ("budget", "precision"),
        "a plan for drivers or a best setting sets all its factors at once, and takes no option {}",
    ),
    Planner(
        lambda problem: problem.request.precision is not None,
        _plan_for_precision,
        ("budget", "precision"),
        "a plan for a precision is the question's own trial, and takes no option {}",
    ),
    Planner(
        lambda problem: problem.needs_check,
        _plan_check,
        (INFORMATION, "chance", "criterion", "budget", "count", *_FIXED),
    ),
    Planner(
        lambda problem: problem.query is None and bool(unmoved_knobs(problem.found, problem.costs)),
        _plan_screening,
        (INFORMATION, "chance", "budget"),
    ),
    Planner(_needs_direct_experiment, _plan_direct_experiment),
    Planner(
        needs_hidden_plan,
        plan_hidden,
        ("budget", "max_targets"),
        "the option {} assumes no hidden common causes, but this graph allows them; "
        "its plan takes costs, a question, a budget, rows and max_targets",
    ),
    Planner(_has_posterior, _plan_by_information, (INFORMATION, "chance", *_LIMITED)),
    Planner(
        lambda problem: problem.is_identified,
        lambda problem: problem.no_experiment(problem.request.criterion or "optimal"),
        ("criterion", "budget", "count", *_FIXED),
    ),
    Planner(
        lambda problem: any(problem.graph.links.unsure),
        plan_edge_by_edge,
        ("budget",),
        "the graph has unsure edges (??), so its class of DAGs isn't known and the option {} "
        "can't be used; plan without it until they are resolved",
    ),
    Planner(
        lambda problem: problem.request.is_fixed and not problem.request.is_limited,
        plan_batch,
        _FIXED,
        "the option {} is for experiments that are run one at a time, so it doesn't go with "
        "max_targets, batch or soft, which fix the whole plan in advance",
    ),
    Planner(
        lambda problem: problem.graph.kind == "pdag",
        plan_edge_by_edge,
        ("criterion", *_LIMITED),
        "a budget or a count picks among experiments with one target each, so it doesn't go "
        "with {}",
    ),
    Planner(
        lambda problem: problem.request.is_limited,
        plan_budget,
        _LIMITED,
        "a budget or a count fixes a plan of experiments with one target each in advance, so it "
        "doesn't go with {}",
    ),
    Planner(lambda _: True, plan_adaptively, ("criterion",)),
)


def needs_all_rows(found: Discovery, costs: Any, request: Request) -> bool:
    """Whether the plan works on the table's own columns, and not on the graph's nodes.

    A knob that never moved is no node, and an earlier value of a series is no column.
    """
    if parse_goal(request.question):
        return True
    if request.question or request.is_fixed or request.trusts_graph or not found.set_aside:
        return any(one.variable in found.set_aside for one in interventions(request.question))
    constant = [name for name, why in found.set_aside.items() if why == "constant"]
    names = [*found.graph.nodes, *constant]
    return bool(unmoved_knobs(found, read_costs(costs, names, ignored=found.set_aside)))


def plan_model(
    found: Discovery, costs: Costs, request: Request, asked: Sequence[tuple[str, str]] | None = None
) -> Plan:
    """The plan for a model, with its rows if it has any, and with what to ask a person first.

    `asked` holds the questions of the request's answer, if the caller has worked that out.
    """
    problem = DesignProblem(found, _for_series(costs), request)
    plan = _planned(problem)
    if not plan and request.trusts_graph and not request.unattended:
        plan = _doubting(problem) or plan
    if not plan and problem.may_try and not problem.is_answered:  # as for a dose never seen
        with suppress(InputError):
            plan = _finished(_plan_check(problem), problem) or plan
    if not plan.explanation and not request.unattended:
        plan = replace(plan, explanation=tuple(explained(plan, problem)))
    if any(one.rows for one in plan):
        from docause.design.levels import with_runs

        runs = (with_runs(one, costs, found.table, request.seed) for one in plan)
        plan = replace(plan, experiments=tuple(runs))
    if found.support is None or request.unattended or problem.goal or _has_own_rows(problem):
        return plan
    if asked is not None:
        return replace(plan, questions=tuple(asked))
    from docause.design.questions import order_questions

    if problem.query and found.table and not has_values(found.table, problem.query):
        found = replace(found, table=None)
    return replace(plan, questions=tuple(order_questions(found, problem.query, request.seed)))


def _has_own_rows(problem: DesignProblem) -> bool:
    """Whether the plan is a trial of its own, which needs no order of the variables."""
    is_on_columns = problem.costs.variables != problem.found.graph.nodes
    return is_on_columns or problem.request.precision is not None or problem.needs_check


def plan_graph(
    graph: Graph, *, costs: Any = None, weights: tuple[float, float] | None = None, **request: Any
) -> Plan:
    """The plan for a graph alone. The other keywords are the fields of `Request`."""
    prices = read_costs(costs, graph.nodes).with_weights(weights)
    return plan_model(Discovery(graph), prices, Request(**request))


def plan_for_answer(
    found: Discovery, query: Query, costs: Costs, *, reason: str = "graph", seed: int = 0
) -> Plan:
    """The experiments that would settle an answer which is open for this `reason`."""
    request = Request(question=query, seed=seed)
    return _planned(DesignProblem(found, _for_series(costs), request, reason))


def _for_series(costs: Costs) -> Costs:
    """An earlier value such as `X:1` can't be set, and is recorded if X is."""
    if not (past := _past(costs)):
        return costs
    is_past = [name in past for name in costs.variables]
    return replace(
        costs,
        intervene=tuple(
            math.inf if no else own for no, own in zip(is_past, costs.intervene, strict=True)
        ),
        measure=tuple(0.0 if no else own for no, own in zip(is_past, costs.measure, strict=True)),
    )


def _past(costs: Costs) -> set[str]:
    names = {*costs.variables}
    return {name for name in names if split_lag(name)[1] and split_lag(name)[0] in names}


def _doubting(problem: DesignProblem) -> Plan | None:
    """If a graph that was taken as right leaves nothing to do, its rows still may."""
    request = problem.request
    batch = request.is_fixed
    limit = request.at_hand if request.budget is None else request.budget
    limit = math.inf if batch and limit is None else limit
    own = replace(request, criterion=None, max_targets=None, budget=limit, batch=batch)
    doubting = replace(problem, request=own)
    return _planned(doubting) if _has_posterior(doubting) else None


def _planned(problem: DesignProblem) -> Plan:
    request = problem.request
    planner = next(planner for planner in PLANNERS if planner.applies(problem))
    if refused := [option for option in request.options if option not in planner.takes]:
        if refused[0] not in (INFORMATION, "chance"):
            raise InputError(planner.refusal.format(refused[0]))
        raise InputError(
            f"the criterion {INFORMATION} and the option chance need rows, no hidden causes, "
            "and one target at a time"
        )
    if (costs := problem.costs).per_run and costs.settable and not problem.goal:
        cheapest = min((1 << n for n in members(costs.settable)), key=lambda n: costs.of(n, 0, 1))
        affordable_runs(problem, cheapest, 0, 1)  # refuses a budget below one run
    return _finished(planner.plan(problem), problem)


def _finished(plan: Plan, problem: DesignProblem) -> Plan:
    """With what all planners leave to the end."""
    request = problem.request
    if not _has_own_rows(problem) and problem.has_ties:
        plan = with_ties(
            plan, problem.found, problem.costs, problem.query, request.budget, request.rows
        )
    if request.at_hand is not None:
        plan = plan.within(request.at_hand)
    if request.is_limited and request.is_fixed:
        chosen = (replace(one, soft=request.soft) for one in plan[: request.count])
        plan = replace(plan, experiments=tuple(chosen))
    if past := _past(problem.costs):
        present = (replace(one, measure=[n for n in one.measure if n not in past]) for one in plan)
        plan = replace(plan, experiments=tuple(present))
    known = known_settable(problem.found, problem.costs)
    return replace(plan, notes=(*plan.notes, *assumed_settable(plan, known)))


def assumed_settable(plan: Iterable[Experiment], known: Collection[str]) -> list[str]:
    """A note on the targets that aren't `known` to be settable."""
    names = list(dict.fromkeys(name for one in plan for name in one.targets if name not in known))
    named = ", ".join(names[:_MOST_TARGETS_NAMED])
    if len(names) > _MOST_TARGETS_NAMED:
        named += f" and {len(names) - _MOST_TARGETS_NAMED:,} more"
    note = f"This assumes that {named} can be set; give what can't be set the cost inf."
    return [note] if names else []
