"""From a graph and costs to a plan: the options, and which planner they call for."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from docause.base.errors import InputError, unknown_name
from docause.design.costs import Costs, checked_amount, read_costs
from docause.design.orientation.adaptive import plan_adaptively
from docause.design.orientation.chain_component import ChainComponent
from docause.design.orientation.criteria import CRITERIA
from docause.design.orientation.fixed import plan_batch, plan_budget, plan_question_budget
from docause.design.orientation.questions import QueryComponent, needed_edges
from docause.design.orientation.uncado import plan_unsure
from docause.design.plan import Plan, listed
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import closed, open_components
from docause.graphs.marks import ANCESTRAL, CONFOUNDING
from docause.identification.estimand import estimands_of
from docause.identification.identify import is_identified
from docause.identification.query import Query, parse_query


@dataclass(frozen=True)
class _Manner:
    """The options that pick a planner, checked against each other."""

    criterion: str | None
    budget: float | None
    batch: bool
    max_targets: int | None
    soft: bool

    def __post_init__(self) -> None:
        if self.criterion is not None and self.criterion not in CRITERIA:
            raise unknown_name("criterion", str(self.criterion), CRITERIA)
        check_budget(self.budget)
        check_count("max_targets", self.max_targets)
        if self.criterion is not None and self.fixed:
            raise InputError(
                "a criterion ranks experiments that are run one at a time, so it doesn't go with "
                f"{self.fixed[0]}, which fixes the whole plan in advance"
            )
        if self.budget is not None and (self.soft or (self.max_targets or 1) > 1):
            raise InputError(
                "a budget picks among hard experiments with one target each, so it doesn't go "
                f"with {self.fixed[-1]}"
            )

    @property
    def fixed(self) -> list[str]:
        """The options given that fix the plan in advance."""
        given = {
            "budget": self.budget is not None,
            "batch": self.batch,
            "max_targets": (self.max_targets or 1) > 1,
            "soft": self.soft,
        }
        return [name for name, is_given in given.items() if is_given]


def plan_graph(
    graph: Graph,
    *,
    costs: Any = None,
    criterion: str | None = None,
    question: str | Query | None = None,
    budget: float | None = None,
    batch: bool = False,
    max_targets: int | None = None,
    soft: bool = False,
    weights: tuple[float, float] | None = None,
    rows: int | None = None,
    tried: Iterable[tuple[str, str]] = (),
    seed: int = 0,
) -> Plan:
    """The experiments that orient a graph's open edges, or that identify `question`.

    `weights` are those of setting and of measuring, and `rows` is the size of each experiment.
    `tried` pairs each variable already set with those measured then, which `??` edges don't show.
    """
    manner = _Manner(criterion, budget, batch, max_targets, soft)
    check_count("rows", rows)
    prices = read_costs(costs, graph.nodes).with_weights(weights)
    prices = prices if rows is None else prices.for_rows(rows)
    query = None if question is None else parse_query(question)
    if query is not None and is_identified(graph, query):
        note = f"{query} is identified already, so it needs no experiment."
        return Plan((), (note,), criterion or "optimal", expected_cost=0.0, worst_cost=0.0)
    _check_no_hidden_causes(graph)
    if any(graph.links.unsure):
        plan = _plan_unsure(graph, prices, query, manner, tried)
    else:
        plan = _plan_class(graph, prices, query, manner, seed)
    if rows is not None:
        plan = replace(plan, experiments=tuple(replace(one, rows=rows) for one in plan))
    return replace(plan, notes=(*plan.notes, *_notes(plan, prices, query)))


def has_hidden_causes(graph: Graph) -> bool:
    """Whether a graph draws or allows hidden common causes, which these planners rule out."""
    drawn = any(mark in CONFOUNDING for _, mark, _ in graph.edges)
    return drawn or graph.kind in ANCESTRAL or graph.kind == "partial"


def _check_no_hidden_causes(graph: Graph) -> None:
    if has_hidden_causes(graph):
        raise InputError(
            "this planner assumes no hidden common causes, but the graph has `<->`, `<?>` or "
            "circles, or is a MAG or PAG"
        )


def check_count(name: str, value: object) -> None:
    """Refuse anything but None or a count."""
    if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= 10**12):
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")


def check_budget(budget: object) -> None:
    """Refuse anything but None or a sum of money, which may be infinite."""
    if budget is not None:
        checked_amount("the budget", budget, endless=True)


def _plan_class(
    graph: Graph, costs: Costs, query: Query | None, manner: _Manner, seed: int
) -> Plan:
    pdag, criterion, budget = closed(graph), manner.criterion or "optimal", manner.budget
    if manner.fixed and budget is None:
        wanted = (
            pdag.neighbours if query is None else needed_edges(pdag, estimands_of(graph, query))
        )
        most = manner.max_targets or (len(graph.nodes) + 1 if manner.soft else 1)
        return plan_batch(pdag, wanted, costs, most=most, soft=manner.soft)
    if budget is not None and costs.weights[0] != costs.weights[1]:
        raise InputError("a budget counts money, so it doesn't go with unequal weights")
    if query is None:
        if budget is not None:
            return plan_budget(pdag, costs, float(budget), seed=seed)
        boards = [ChainComponent(pdag, nodes, costs) for nodes in open_components(pdag)]
        return plan_adaptively(boards, criterion, seed=seed)
    board = QueryComponent(graph, pdag, query, costs)
    if not board.places:
        return Plan((), (f"No direction of an open edge would identify {query}.",), criterion)
    if budget is not None:
        return plan_question_budget(board, costs, float(budget), seed=seed)
    return plan_adaptively([board], criterion, seed=seed, helpful_only=True)


def _plan_unsure(
    graph: Graph,
    costs: Costs,
    query: Query | None,
    manner: _Manner,
    tried: Iterable[tuple[str, str]],
) -> Plan:
    fixed = [name for name in manner.fixed if name != "budget"]
    if fixed or manner.criterion:
        raise InputError(
            f"the graph has unsure edges (??), so its class of DAGs isn't known and "
            f"{fixed[0] if fixed else 'a criterion'} can't be used; "
            "plan without it until they are resolved"
        )
    about = -1 if query is None else graph.node_set(query.variables)
    seen = [0] * len(graph.nodes)
    for target, other in tried:
        seen[graph.place(target)] |= 1 << graph.place(other)
    budget = math.inf if manner.budget is None else manner.budget
    return plan_unsure(graph, costs, tried=seen, about=about, budget=budget)


def _notes(plan: Plan, costs: Costs, query: Query | None) -> Iterator[str]:
    reason = "neither end can be set while the other is measured"
    if plan.unorientable:
        yield f"No possible experiment can orient {listed(plan.unorientable)}: {reason}."
    if plan.at_risk:
        yield f"Only some outcomes would orient {listed(plan.at_risk)}: {reason}."
    if query is not None and (plan.unorientable or plan.at_risk):
        yield f"{query} {'may stay' if plan else 'stays'} unidentified."
    if plan and any(costs.per_row):
        yield "The prices for each row are left out; give the number of rows to count them."
    if (
        plan == []
        and plan.expected_cost == 0
        and not (plan.notes or plan.unorientable + plan.at_risk)
    ):
        yield "Every edge is oriented, so no experiment is needed."
