"""What is asked of a planner, and all that it may draw on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING

from docause.base.errors import InputError, unknown_name
from docause.base.experiment import Experiment
from docause.design.costs import Costs, checked_amount
from docause.design.goals.goal import Goal, parse_goal
from docause.design.hidden_causes.settling import has_values, is_answered, settling_experiments
from docause.design.orientation.criteria import CRITERIA
from docause.design.plan import Plan, listed
from docause.design.ties import ties_that_matter
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.marks import CONFOUNDING
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.identification.identify import is_identified
from docause.identification.query import Mention, Query
from docause.identification.query_parser import parse_query

if TYPE_CHECKING:
    from docause.design.studies.record import StudyRecord

INFORMATION = "information"
"""The criterion of the Bayesian planner."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What kind of plan is wanted."""

    question: str | Query | None = None
    criterion: str | None = None
    budget: float | None = None
    batch: bool = False
    count: int | None = None
    max_targets: int | None = None
    soft: bool = False
    rows: int | None = None
    chance: float | None = None
    precision: float | None = None
    seed: int = 0
    at_hand: float | None = None
    """What is left of a study's budget, where the planner itself takes none."""
    unattended: bool = False
    """Whether nobody reads the plan, so that it needs no questions and no cost of finishing."""

    def __post_init__(self) -> None:
        if self.criterion not in (None, *(known := (INFORMATION, *CRITERIA))):
            raise unknown_name("criterion", str(self.criterion), known)
        check_count("max_targets", self.max_targets)
        check_count("count", self.count)
        check_count("rows", self.rows)
        check_budget(self.budget)
        if (
            self.precision is not None
            and not checked_amount("the precision", self.precision) > 1e-100
        ):
            raise InputError("the precision is the width of an interval, so it must be above 0")
        chance = 0 if self.chance is None else self.chance
        if not (isinstance(chance, Real) and 0 <= float(chance) < 1):
            raise InputError(f"the chance must be at least 0 and below 1, not {chance!r}")

    @property
    def options(self) -> list[str]:
        """The options given that only some planners take."""
        given = {
            INFORMATION: self.criterion == INFORMATION,
            "chance": self.chance is not None,
            "criterion": self.criterion in CRITERIA,
            "budget": self.budget is not None,
            "batch": self.batch,
            "count": self.count is not None,
            "max_targets": (self.max_targets or 1) > 1,
            "soft": self.soft,
            "precision": self.precision is not None,
        }
        return [name for name, is_given in given.items() if is_given]

    @property
    def is_fixed(self) -> bool:
        """Whether it asks for experiments that are all chosen in advance."""
        return self.batch or self.soft or (self.max_targets or 1) > 1 or self.count is not None

    @property
    def is_limited(self) -> bool:
        """Whether it has a budget or a count."""
        return self.budget is not None or self.count is not None

    @property
    def trusts_graph(self) -> bool:
        """Whether it needs a planner that takes the graph as right. A limited batch doesn't."""
        is_whole = self.is_fixed and (not self.is_limited or (self.max_targets or 1) > 1)
        return is_whole or self.criterion in CRITERIA

    def within(self, study: StudyRecord) -> Request:
        """The request with a study's question and remaining budget, where it has none itself."""
        question = study.question if self.question is None else self.question or None
        own = replace(self, question=question)
        if self.budget is not None:
            return own
        if self.trusts_graph:
            return replace(own, at_hand=study.remaining)
        return replace(own, budget=study.remaining)


@dataclass(frozen=True)
class DesignProblem:
    """A request about one model. What several planners need to know is worked out once."""

    found: Discovery
    costs: Costs
    request: Request
    reason: str | None = None
    """Why `ask` has left the question's answer open, if it has."""

    @cached_property
    def goal(self) -> Goal | None:
        """The question, if it asks for an outcome's drivers or for its best setting."""
        return parse_goal(self.request.question)

    @cached_property
    def query(self) -> Query | None:
        """Any other question."""
        question = self.request.question
        if question is None or self.goal:
            return None
        query = parse_query(question)
        return query if self.reason else query.plain("a plan can't take")

    @cached_property
    def graph(self) -> Graph:
        """The graph less its `<->` and `<?>`, for the planners that rule out hidden causes."""
        graph = self.found.graph
        if not graph.has_hidden_causes:
            return graph
        edges = [edge for edge in graph.edges if edge[1] not in CONFOUNDING]
        return Graph(edges, nodes=graph.nodes, kind="pdag" if graph.kind == "pdag" else "cpdag")

    @cached_property
    def sized_costs(self) -> Costs:
        """The costs with the rows paid for, if their number is given."""
        return self.costs if self.request.rows is None else self.costs.for_rows(self.request.rows)

    @cached_property
    def is_answered(self) -> bool:
        """Whether there is a question, and the model with its rows gives it one value."""
        if self.reason or self.query is None:
            return False
        return is_answered(self.found, self.query, self.request.seed)

    @cached_property
    def is_identified(self) -> bool:
        """Whether there is a question, and the graph identifies it."""
        return self.query is not None and is_identified(self.graph, self.query)

    @cached_property
    def settling(self) -> list[Experiment]:
        """Experiments that together answer the question whatever they show, if there are any."""
        if self.query is None:
            return []
        most, rows = self.request.max_targets, self.request.rows
        needed = settling_experiments(self.found, self.query, self.sized_costs, most)
        return [replace(experiment, rows=rows) for experiment in needed]

    @cached_property
    def has_ties(self) -> bool:
        """Whether equivalent variables leave more to decide than the graph shows."""
        if self.goal or self.request.precision:
            return False
        return self.reason in (None, "graph") and bool(ties_that_matter(self.found, self.query))

    @cached_property
    def untried(self) -> frozenset[str]:
        """The variables that are known to be settable, and that no row has set."""
        if (table := self.found.table) is None:
            return frozenset()
        settable = {self.costs.variables[node] for node in members(self.costs.settable)}
        known = known_settable(self.found, self.costs) & settable
        return known.difference(*(regime.cut for regime in table.regimes))

    @cached_property
    def may_try(self) -> bool:
        """Whether the question's own trial could be run, and no row has set any of its causes."""
        query, table, request, costs = self.query, self.found.table, self.request, self.costs
        if query is None or table is None or self.reason or request.soft:
            return False
        if not 0 < len(causes := trial_causes(query)) <= (request.max_targets or math.inf):
            return False
        if not all(name in table and name in costs.variables for name in query.variables):
            return False
        if any(name in regime.cut for regime in table.regimes for name in causes):
            return False
        needs = (node_set(map(costs.variables.index, own)) for own in (causes, query.variables))
        return costs.of(*needs) < math.inf and has_values(table, query)

    @cached_property
    def needs_check(self) -> bool:
        """Whether the answer rests on observation alone, though its causes are known knobs.

        While the graph leaves it open, a cheaper experiment comes first, unless they have ranges.
        """
        if self.query is None or not self.may_try:
            return False
        causes = {*trial_causes(self.query)}
        is_direct = causes <= {*self.costs.ranges} or not causes <= {*self.found.graph.nodes}
        return causes <= self.untried and (is_direct or self.is_answered)

    def all_done(self, note: str) -> tuple[str, ...]:
        """The notes of a planner that finds nothing left to do, which ties would belie."""
        return () if self.has_ties else (note,)

    def no_experiment(self, criterion: str) -> Plan:
        """The plan for a question that is identified."""
        notes = self.all_done(f"{self.query} is identified already, so it needs no experiment.")
        return Plan((), notes, criterion, expected_cost=0.0, worst_cost=0.0)

    def sized(self, plan: Plan) -> Plan:
        """A plan for a graph with the number of rows, and with notes on what it leaves open."""
        experiments = tuple(replace(one, rows=self.request.rows) for one in plan)
        return replace(plan, experiments=experiments, notes=(*plan.notes, *self._notes(plan)))

    def _notes(self, plan: Plan) -> Iterator[str]:
        reason = "neither end can be set while the other is measured"
        blocked = plan.unorientable + plan.at_risk
        if plan.unorientable:
            yield f"No possible experiment can orient {listed(plan.unorientable)}: {reason}."
        if plan.at_risk:
            yield f"Only some outcomes would orient {listed(plan.at_risk)}: {reason}."
        if self.query is not None and blocked:
            yield f"{self.query} {'may stay' if plan else 'stays'} unidentified."
        if plan and (any(self.sized_costs.per_row) or self.sized_costs.per_run):
            yield "The prices for each row are left out; give the number of rows to count them."
        if not (plan or plan.notes or blocked) and plan.expected_cost == 0:
            yield from self.all_done("Every edge is oriented, so no experiment is needed.")


def interventions(question: str | Query | None) -> list[Mention]:
    """All that a query has in do(). A goal has none."""
    if not question or parse_goal(question):
        return []
    return [one for term in parse_query(question).terms for one in term.do]


def trial_causes(query: Query) -> list[str]:
    """What a question's own trial sets. None has one but a mean, a chance or a difference."""
    names = sorted(one.variable for one in query.terms[0].do)
    same = all(sorted(one.variable for one in term.do) == names for term in query.terms)
    return names if same and not (query.ratio or query.compliers or query.terms[0].among) else []


def unmoved_knobs(found: Discovery, costs: Costs) -> list[str]:
    """The settable columns that are constant so far, though the costs allow other values."""
    return [
        name
        for name, price in zip(costs.variables, costs.intervene, strict=True)
        if found.set_aside.get(name) == "constant" and price < math.inf and name in costs.ranges
        if len((own := costs.ranges[name]).levels) > 1 or own.low != own.high
    ]


def known_settable(found: Discovery, costs: Costs) -> frozenset[str]:
    """The variables that have a stated price of setting or a range, or that some row has set."""
    cuts = (own.cut for own in found.table.regimes) if found.table is not None else ()
    return costs.priced.union(costs.ranges, *cuts)


def affordable_runs(
    problem: DesignProblem, targets: NodeSet, measured: NodeSet, wanted: int
) -> int:
    """So many runs, or as many as the budget pays for. A rest too small for a batch joins them.

    A budget below one run is a mistake, unless experiments have used it up.
    """
    request, costs, table = problem.request, problem.costs, problem.found.table
    if (budget := request.budget) is None or budget == math.inf:
        return wanted
    fixed, each = costs.of(targets, measured), costs.of_run(targets)
    if fixed + each > budget * (1 + 1e-12):
        if table is not None and any(regime.cut for regime in table.regimes):
            return 0
        raise InputError(f"a budget of {budget:g} is below one run, which costs {fixed + each:g}")
    if not each:
        return wanted
    most = int((budget * (1 + 1e-12) - fixed) / each)
    is_last = request.rows is None and (most - wanted) * each < fixed + wanted * each / 2
    return most if is_last else min(wanted, most)


def check_count(name: str, value: object) -> None:
    """Refuse anything but None or a count."""
    if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= 10**12):
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")


def check_budget(budget: object) -> None:
    """Refuse anything but None or a sum of money, which may be infinite."""
    if budget is not None:
        checked_amount("the budget", budget, endless=True)
