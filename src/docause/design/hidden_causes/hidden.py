"""Plans for graphs with hidden causes: to the full model, or to the answer to one question."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from docause.base.experiment import Experiment
from docause.design.costs import Costs, read_costs
from docause.design.hidden_causes.settling import is_answered, settling_experiments
from docause.design.hidden_causes.trials import DesignSearch, LinkDesign
from docause.design.orientation.criteria import rounded
from docause.design.plan import Plan, listed
from docause.design.planning import check_budget, check_count, has_hidden_causes
from docause.discovery.hidden_causes.computed import add_functions
from docause.discovery.result import Discovery
from docause.graphs.checks import Trial, known_from
from docause.graphs.graph import Graph
from docause.graphs.marks import CONFOUNDING
from docause.graphs.nodesets import reach
from docause.graphs.partial import Link
from docause.identification.query import Query, parse_query

if TYPE_CHECKING:
    from docause.design.hidden_causes.past_experiments import PastExperiments

CRITERION = "hidden causes"


def needs_hidden_plan(found: Discovery, question: str | Query | None) -> bool:
    """Whether this is the planner for a result, and not one that rules out hidden causes.

    Those still serve a result that was learned so and shows a few confounded pairs, unless the
    question is open. They take `without_confounding(found)`.
    """
    if not has_hidden_causes(found.graph):
        return found.tolerance is not None
    if found.table is None or found.tolerance is not None or found.graph.kind == "pag":
        return True
    return question is not None and not is_answered(found, parse_query(question))


def without_confounding(found: Discovery) -> Discovery:
    """The result less its `<->` and `<?>`."""
    graph = found.graph
    if not has_hidden_causes(graph):
        return found
    edges = [edge for edge in graph.edges if edge[1] not in CONFOUNDING]
    return replace(found, graph=Graph(edges, nodes=graph.nodes, kind="cpdag"))


def plan_hidden(
    found: Discovery,
    *,
    costs: Any = None,
    question: str | Query | None = None,
    budget: float | None = None,
    rows: int | None = None,
    max_targets: int | None = None,
) -> Plan:
    """Experiments by the open links that they decide for their cost. Run one and plan again.

    With a `question`, those that identify it or, where none can, that may show it to be identified.
    With a `budget`, as many as it pays for together. `rows` fixes the size of each.
    """
    check_count("rows", rows)
    check_count("max_targets", max_targets)
    check_budget(budget)
    prices = read_costs(costs, found.graph.nodes, ignored=found.set_aside)
    query, limit = None if question is None else parse_query(question), max_targets or math.inf
    if query is None:
        return _plan_links(found, prices, None, budget, rows, limit)
    if is_answered(found, query):
        note = f"{query} is identified already, so it needs no experiment."
        return Plan((), (note,), CRITERION, expected_cost=0.0, worst_cost=0.0)
    return plan_open_question(found, query, prices, budget, rows, limit)


def plan_open_question(
    found: Discovery,
    query: Query,
    costs: Costs,
    budget: float | None = None,
    rows: int | None = None,
    most_targets: float = math.inf,
) -> Plan:
    """The plan for a question that is known to have no one answer yet."""
    needed = settling_experiments(found, query, costs.for_rows(rows or 0), most_targets)
    total = rounded(sum(experiment.cost for experiment in needed))
    if needed and (budget is None or total <= budget):
        sized = tuple(replace(experiment, rows=rows) for experiment in needed)
        return Plan(sized, (), CRITERION, batch=True, expected_cost=total, worst_cost=total)
    plan = _plan_links(found, costs, query, budget, rows, most_targets)
    why = "No possible experiment is sure to identify it"
    why = f"The experiments that would identify it cost {total:g}" if needed else why
    outlook = "; these may rule out what stands in the way." if plan else "."
    return replace(plan, notes=(f"{query} is not identified. {why}{outlook}", *plan.notes))


def _plan_links(
    found: Discovery,
    costs: Costs,
    query: Query | None,
    budget: float | None,
    rows: int | None,
    most_targets: float,
) -> Plan:
    graph, state = found.graph, known_from(found.graph, found.pag)
    add_functions(state, found)
    scope = -1 if query is None else reach(graph.node_set(query.variables), state.possible.parents)
    if held := _holdings(found):
        search = DesignSearch(
            state, costs, held.trials, held.is_spent, scope, most_targets, held.is_lopsided
        )
    else:
        search = DesignSearch(state, costs, [Trial(regime=0)], lambda _: True, scope, most_targets)
    designs = search.designs()
    sizes = [rows or (held.rows_for(design) if held else None) for design in designs]
    offers = [
        (d, _experiment(graph, d, costs, size)) for d, size in zip(designs, sizes, strict=True)
    ]
    offers.sort(key=lambda offer: (-offer[1].utility, offer[1].cost))
    chosen = [one for _, one in offers] if budget is None else list(_affordable(offers, budget))
    if offers:
        short = () if chosen else (f"A budget of {budget:g} pays for no useful experiment.",)
        return Plan(tuple(chosen), short, CRITERION)
    left = tuple((graph.nodes[a], graph.nodes[b]) for a, b in search.pairs)
    notes = _dead_ends(graph, search) if left or query else ["The model is fully known."]
    return Plan((), tuple(notes), CRITERION, expected_cost=0.0, worst_cost=0.0, unorientable=left)


def _holdings(found: Discovery) -> PastExperiments | None:
    if found.table is None:
        return None
    from docause.design.hidden_causes.past_experiments import PastExperiments

    return PastExperiments(found)


def _experiment(graph: Graph, design: LinkDesign, costs: Costs, rows: int | None) -> Experiment:
    costs, targets, measured = costs.for_rows(rows or 0), design.targets, design.measured
    pairs = {tuple(sorted(link[:2])) for use in design.uses for link in use.check.links}
    return Experiment(
        graph.names(targets),
        graph.names(measured),
        rounded(costs.of(targets, measured)),
        rounded(costs.utility(design.gain(), costs.weighted(targets, measured))),
        settles=[(graph.nodes[a], graph.nodes[b]) for a, b in sorted(pairs)],
        rows=rows,
    )


def _affordable(
    offers: Sequence[tuple[LinkDesign, Experiment]], left: float
) -> Iterator[Experiment]:
    """Again and again, the experiment that adds most for its cost to those before it."""
    covered = frozenset[Link]()
    while offers := [(d, e) for d, e in offers if e.cost <= left and d.gain(covered)]:
        design, best = max(offers, key=lambda o: o[1].utility * o[0].gain(covered) / o[0].gain())
        covered |= {link for use in design.uses for link in use.check.links}
        left -= best.cost
        yield best


def _dead_ends(graph: Graph, search: DesignSearch) -> Iterator[str]:
    for observable, reason in (
        (True, "only more observed rows can decide"),
        (False, "no possible experiment of a fair size can decide"),
    ):
        pairs = [pair for pair in search.pairs if search.is_observable(*pair) == observable]
        if named := [(graph.nodes[a], graph.nodes[b]) for a, b in pairs]:
            yield f"Still open, since {reason} them: {listed(named, 'with')}."
