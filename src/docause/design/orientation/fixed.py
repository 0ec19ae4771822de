"""Plans whose experiments are all chosen in advance: a whole batch, or the best for a budget."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.design.costs import Costs
from docause.design.orientation.batches import BatchExperiment, design_batch
from docause.design.orientation.budgets import TargetSet, best_within, likeliest_within
from docause.design.orientation.chain_component import ChainComponent
from docause.design.orientation.query_component import QueryComponent, needed_edges
from docause.design.plan import Plan, rounded
from docause.design.problem import DesignProblem
from docause.graphs.markov_equivalence import closed, open_components
from docause.graphs.nodesets import NodeSet, Relation, members, step
from docause.graphs.pdag import Pdag
from docause.identification.estimand import estimands_of


def plan_batch(problem: DesignProblem) -> Plan:
    """Experiments that between them orient every edge, or those that the question needs."""
    graph, query, request = problem.graph, problem.query, problem.request
    pdag, most = closed(graph), request.max_targets or (len(graph.nodes) + 1 if request.soft else 1)
    wanted = pdag.neighbours if query is None else needed_edges(pdag, estimands_of(graph, query))
    return problem.sized(_batch(pdag, wanted, problem.sized_costs, most=most, soft=request.soft))


def plan_budget(problem: DesignProblem) -> Plan:
    """The best experiments that the budget pays for, for the whole graph or for the question."""
    pdag, costs, query = closed(problem.graph), problem.sized_costs, problem.query
    budget, seed = float(problem.request.budget or 0), problem.request.seed
    if (count := problem.request.count) and problem.request.budget is None:
        return _plan_count(problem, count)
    if costs.weights[0] != costs.weights[1]:
        raise InputError("a budget counts money, so it doesn't go with unequal weights")
    if query is None:
        return problem.sized(_most_edges(pdag, costs, budget, seed))
    component = QueryComponent(problem.graph, pdag, query, costs)
    if not component.places:
        return Plan((), (f"No direction of an open edge would identify {query}.",), "budget")
    return problem.sized(_likeliest_answer(component, costs, budget, seed))


def _plan_count(problem: DesignProblem, count: int) -> Plan:
    """So many experiments, whatever they cost: the best for a budget, if each cost 1."""
    costs, graph = problem.sized_costs, problem.graph
    unit = Costs(
        costs.variables,
        tuple(1.0 if price < math.inf else price for price in costs.intervene),
        tuple(0.0 if price < math.inf else price for price in costs.measure),
        (0.0,) * len(costs.variables),
    )
    plan = plan_budget(replace(problem, costs=unit, request=replace(problem.request, budget=count)))
    bills = [rounded(costs.of(*map(graph.node_set, (one.targets, one.measure)))) for one in plan]
    experiments = tuple(
        replace(one, cost=bill, utility=rounded(costs.utility(len(one.settles), bill)))
        for one, bill in zip(plan, bills, strict=True)
    )
    notes = plan.notes[bool(plan) :]  # the first speaks of the budget
    total = rounded(sum(bills))
    return replace(
        plan, experiments=experiments, notes=notes, expected_cost=total, worst_cost=total
    )


def _batch(pdag: Pdag, wanted: Relation, costs: Costs, *, most: int, soft: bool) -> Plan:
    """Experiments that between them orient the `wanted` edges, whatever they show."""
    skeleton = list(pdag.adjacent)
    for nodes in open_components(pdag):
        for node in members(nodes):
            skeleton[node] &= nodes
    trials = design_batch(wanted, skeleton, costs, most=most, soft=soft)
    if not soft:
        return _plan(trials, pdag, wanted, costs, "batch", [])
    notes = ["Nudge each target independently of the others, and record the targets too."]
    return _plan(trials, pdag, wanted, costs, "soft", notes if trials else [])


def _most_edges(pdag: Pdag, costs: Costs, budget: float, seed: int) -> Plan:
    """The experiments within `budget` that are expected to orient most edges."""
    components = [ChainComponent(pdag, nodes, costs) for nodes in open_components(pdag)]
    choice = best_within(components, budget, seed=seed)
    edges = sum(around.bit_count() for around in pdag.neighbours) // 2
    about = "" if choice.exact else "about "
    prospect = f"are expected to orient {about}{choice.gain:,.4g} of the {edges:,} open edges"
    return _plan_set(choice, prospect, components, pdag, pdag.neighbours, costs, budget)


def _likeliest_answer(component: QueryComponent, costs: Costs, budget: float, seed: int) -> Plan:
    """The experiments within `budget` that are likeliest to identify the component's query."""
    wanted = needed_edges(component.whole, component.goals)
    choice = likeliest_within(component, wanted, budget, seed=seed)
    if not choice.exact:  # a few sampled DAGs can make a cheap set look sure
        sure = _batch(component.whole, wanted, costs, most=1, soft=False)
        if sure and sure.within(budget) == sure and not sure.unorientable + sure.at_risk:
            return replace(sure, notes=(f"These are sure to identify {component.query}.",))
    about = "" if choice.exact else "about "
    prospect = f"have a chance of {about}{100 * choice.gain:.3g}% to identify {component.query}"
    return _plan_set(choice, prospect, [component], component.whole, wanted, costs, budget)


def _plan_set(
    choice: TargetSet,
    prospect: str,
    components: Sequence[ChainComponent],
    pdag: Pdag,
    wanted: Relation,
    costs: Costs,
    budget: float,
) -> Plan:
    trials = [
        BatchExperiment({n: pdag.neighbours[n] & costs.measurable}) for n in members(choice.targets)
    ]
    notes = [f"For {choice.cost:g} of the budget of {budget:g}, these {prospect}."]
    prices = [
        component.cost(component.start, n)
        for component in components
        for n in component.options(component.start)
    ]
    if not trials:
        cheapest = f"The cheapest experiment costs {min(prices, default=0):g}"
        notes = [f"{cheapest}; none that helps fits the budget of {budget:g}."] if prices else []
    return _plan(trials, pdag, wanted, costs, "budget", notes, estimated=not choice.exact)


def _plan(
    trials: Sequence[BatchExperiment],
    pdag: Pdag,
    wanted: Relation,
    costs: Costs,
    kind: str,
    notes: Iterable[str],
    *,
    estimated: bool = False,
) -> Plan:
    names = costs.variables
    experiments = [_experiment(trial, costs, soft=kind == "soft") for trial in trials]
    total = rounded(sum(experiment.cost for experiment in experiments))
    blocked = [
        (a, b)
        for a, around in enumerate(wanted)
        for b in members(around)
        if a < b and not costs.examines(a, b)
    ]
    hopeless = sum(nodes for nodes in open_components(pdag) if not _has_option(pdag, nodes, costs))
    return Plan(
        tuple(sorted(experiments, key=lambda experiment: -experiment.utility)),
        tuple(notes),
        kind,
        batch=True,
        expected_cost=total,
        worst_cost=total,
        estimated=estimated,
        unorientable=tuple((names[a], names[b]) for a, b in blocked if hopeless >> a & 1),
        at_risk=tuple((names[a], names[b]) for a, b in blocked if not hopeless >> a & 1),
    )


def _has_option(pdag: Pdag, nodes: NodeSet, costs: Costs) -> bool:
    return bool(step(nodes & costs.settable, pdag.neighbours) & costs.measurable)


def _experiment(trial: BatchExperiment, costs: Costs, *, soft: bool) -> Experiment:
    names = costs.variables
    pairs = [(names[a], names[b]) for a, others in trial.examined.items() for b in members(others)]
    return Experiment(
        [names[node] for node in members(trial.targets)],
        [names[node] for node in members(trial.measured)],
        rounded(costs.of(trial.targets, trial.measured)),
        rounded(costs.utility(len(pairs), costs.weighted(trial.targets, trial.measured))),
        settles=pairs,
        soft=soft,
    )
