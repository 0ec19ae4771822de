"""A request for a plan, and which planner it calls for."""

from dataclasses import dataclass, replace
from functools import partial

from docause.base.errors import InputError, unknown_name
from docause.design.costs import Costs
from docause.design.hidden_causes.hidden import (
    needs_hidden_plan,
    plan_hidden,
    without_confounding,
)
from docause.design.orientation.criteria import CRITERIA
from docause.design.orientation.uncado import ENOUGH_ROWS
from docause.design.plan import Plan
from docause.design.planning import check_count, plan_graph
from docause.design.studies.record import StudyRecord
from docause.design.ties import with_ties
from docause.discovery.result import Discovery

UNDER_DOUBT = "information"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What kind of plan is wanted."""

    question: str | None = None
    criterion: str | None = None
    budget: float | None = None
    batch: bool = False
    max_targets: int | None = None
    soft: bool = False
    rows: int | None = None
    chance: float | None = None
    seed: int = 0
    at_hand: float | None = None
    """What is left of a study's budget, where the planner itself takes none."""
    totals: bool = True
    """Whether a plan under doubt must also say what finishing would cost."""

    def __post_init__(self) -> None:
        if self.criterion not in (None, *(known := (UNDER_DOUBT, *CRITERIA))):
            raise unknown_name("criterion", str(self.criterion), known)
        check_count("max_targets", self.max_targets)

    @property
    def trusts_graph(self) -> bool:
        """Whether it needs a planner that takes the graph as right."""
        named = self.criterion not in (None, UNDER_DOUBT)
        return named or self.batch or self.soft or (self.max_targets or 1) > 1

    def within(self, study: StudyRecord) -> "Request":
        """The request with a study's question and remaining budget, where it has none itself."""
        question = study.question if self.question is None else self.question or None
        if self.budget is not None:
            return replace(self, question=question)
        if self.trusts_graph:
            return replace(self, question=question, at_hand=study.remaining)
        return replace(self, question=question, budget=study.remaining)


def plan_model(found: Discovery, costs: Costs, request: Request) -> Plan:
    """The plan from the planner that fits the model and the request."""
    edges = _plan_edges(found, costs, request)
    plan = with_ties(edges, found, costs, request.question, request.budget, request.rows)
    return plan if request.at_hand is None else plan.within(request.at_hand)


def _plan_edges(found: Discovery, costs: Costs, request: Request) -> Plan:
    if needs_hidden_plan(found, request.question):
        return _plan_with_hidden_causes(found, costs, request)
    model = without_confounding(found)
    graph, table = model.graph, model.table
    trusted = request.trusts_graph or (any(graph.links.unsure) and request.criterion is None)
    if table is not None and not trusted:
        from docause.design.bayesian import bayesian_design

        if bayesian_design.can_plan_under_doubt(model):
            return bayesian_design.plan_under_doubt(
                model,
                costs=costs,
                question=request.question,
                budget=request.budget,
                rows=request.rows,
                chance=bayesian_design.USUAL_CHANCE if request.chance is None else request.chance,
                seed=request.seed,
                totals=request.totals,
            )
    if request.criterion == UNDER_DOUBT or request.chance is not None:
        raise InputError(
            f"the criterion {UNDER_DOUBT} and the option chance need rows, no hidden causes, "
            "and one target at a time"
        )
    options = {k: v for k, v in vars(request).items() if k not in ("chance", "at_hand", "totals")}
    planner = partial(plan_graph, graph, costs=costs, **options)
    if table is None or not any(graph.links.unsure):
        return planner()
    from docause.design.tried import tried_pairs

    rows = table.select(graph.nodes)  # a repeat comes only once nothing new is left to try
    return planner(tried=tried_pairs(rows, 1)) or planner(tried=tried_pairs(rows, ENOUGH_ROWS))


def _plan_with_hidden_causes(found: Discovery, costs: Costs, request: Request) -> Plan:
    for name in ("criterion", "batch", "soft", "chance"):
        if getattr(request, name) not in (None, False):
            raise InputError(
                f"the option {name} assumes no hidden common causes, but this graph allows them; "
                "its plan takes costs, a question, a budget, rows and max_targets"
            )
    return plan_hidden(
        found,
        costs=costs,
        question=request.question,
        budget=request.budget,
        rows=request.rows,
        max_targets=request.max_targets,
    )
