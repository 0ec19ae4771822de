"""Plans for graphs with hidden causes: to the full model, or to the answer to one question."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from docause.base.experiment import Experiment
from docause.design.costs import Costs
from docause.design.hidden_causes.trials import DesignSearch, LinkDesign
from docause.design.plan import Plan, listed, rounded
from docause.design.problem import DesignProblem
from docause.discovery.hidden_causes.computed import add_functions
from docause.graphs.checks import Trial, known_from
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.graphs.partial import Link

CRITERION = "hidden causes"


def needs_hidden_plan(problem: DesignProblem) -> bool:
    """Whether this is the planner for a problem, and not one that rules out hidden causes.

    Those still serve a result that was learned so and shows a few confounded pairs, unless the
    question is open.
    """
    found = problem.found
    if not found.graph.has_hidden_causes:
        return found.tolerance is not None
    if found.table is None or found.tolerance is not None or found.graph.kind == "pag":
        return True
    return problem.query is not None and not problem.is_answered


def plan_hidden(problem: DesignProblem) -> Plan:
    """Experiments by the open links that they decide for their cost. Run one and plan again.

    With a question, those that identify it or, where none can, that may show it to be identified.
    With a budget, as many as it pays for together.
    """
    query, budget = problem.query, problem.request.budget
    if query is None:
        return _plan_links(problem)
    if problem.is_answered:
        return problem.no_experiment(CRITERION)
    needed = tuple(problem.settling)
    total = rounded(sum(experiment.cost for experiment in needed))
    if needed and (budget is None or total <= budget):
        return Plan(needed, (), CRITERION, batch=True, expected_cost=total, worst_cost=total)
    plan = _plan_links(problem)
    why = "No possible experiment is sure to identify it"
    why = f"The experiments that would identify it cost {total:g}" if needed else why
    hope = "; these may rule out what stands in the way." if plan else "."
    return replace(plan, notes=(f"{query} is not identified. {why}{hope}", *plan.notes))


def _plan_links(problem: DesignProblem) -> Plan:
    found, costs, query, request = problem.found, problem.costs, problem.query, problem.request
    graph, state = found.graph, known_from(found.graph, found.pag)
    rows, budget, most = request.rows, request.budget, request.max_targets or math.inf
    add_functions(state, found)
    scope = -1 if query is None else reach(graph.node_set(query.variables), state.possible.parents)
    if found.table is None:
        past, search = (
            None,
            DesignSearch(state, costs, [Trial(regime=0)], lambda _: True, scope, most),
        )
    else:
        from docause.design.past_experiments import PastExperiments

        past = PastExperiments(found)
        search = DesignSearch(
            state, costs, past.trials, past.is_spent, scope, most, past.is_lopsided
        )
    designs = search.designs()
    sizes = [rows or (past.rows_for(design) if past else None) for design in designs]
    proposals = [
        (d, _experiment(graph, d, costs, size)) for d, size in zip(designs, sizes, strict=True)
    ]
    proposals.sort(key=lambda proposal: (-proposal[1].utility, proposal[1].cost))
    chosen = (
        [one for _, one in proposals] if budget is None else list(_affordable(proposals, budget))
    )
    if proposals:
        short = () if chosen else (f"A budget of {budget:g} pays for no useful experiment.",)
        return Plan(tuple(chosen), short, CRITERION)
    left = tuple((graph.nodes[a], graph.nodes[b]) for a, b in search.pairs)
    notes = (
        _dead_ends(graph, search)
        if left or query
        else problem.all_done("The model is fully known.")
    )
    return Plan((), tuple(notes), CRITERION, expected_cost=0.0, worst_cost=0.0, unorientable=left)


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
    proposals: Sequence[tuple[LinkDesign, Experiment]], left: float
) -> Iterator[Experiment]:
    """Again and again, the experiment that adds most for its cost to those before it."""
    covered = frozenset[Link]()
    while proposals := [(d, e) for d, e in proposals if e.cost <= left and d.gain(covered)]:
        design, best = max(proposals, key=lambda o: o[1].utility * o[0].gain(covered) / o[0].gain())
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
