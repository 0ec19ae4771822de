"""Experiments ranked by the edges that they examine themselves, where no class of DAGs is known.

These are UnCaDo's (Meganck 2008, 4.2), which say whether an unsure edge is there. With X set,
X -> Y holds just when no set of Y's other neighbours separates the two, so those neighbours are
recorded too. An edge goes only when it has been refuted from both ends. They also serve a PDAG,
in which one edge's direction forces no other's but through cycles.
"""

import math
from collections.abc import Iterable

from docause.base.experiment import Experiment
from docause.design.orientation.query_component import needed_edges
from docause.design.plan import Plan, listed, rounded
from docause.design.problem import DesignProblem
from docause.graphs.nodesets import members, node_set, reach, step
from docause.identification.estimand import estimands_of

ENOUGH_ROWS = 2500
"""With these, an effect near the usual tolerance shows, so that more would hardly decide a pair."""


def plan_edge_by_edge(problem: DesignProblem) -> Plan:
    """The plan. With rows, a pair is tried again only once nothing new is left to try."""
    graph, table = problem.graph, problem.found.table
    if table is None:
        return problem.sized(rank_by_edges(problem, ()))
    from docause.design.past_experiments import tried_pairs

    rows = table.select(graph.nodes)
    fresh = rank_by_edges(problem, tried_pairs(rows, 1))
    return problem.sized(fresh or rank_by_edges(problem, tried_pairs(rows, ENOUGH_ROWS)))


def rank_by_edges(problem: DesignProblem, done: Iterable[tuple[str, str]]) -> Plan:
    """Experiments by the edges that they examine for their cost, those at `??` edges first.

    `done` pairs each variable that was set with those measured then. With a question, only its
    possible ancestors are considered.
    """
    graph, costs, query = problem.graph, problem.sized_costs, problem.query
    budget = math.inf if problem.request.budget is None else problem.request.budget
    tried = [0] * len(graph.nodes)
    for target, measure in done:
        tried[graph.place(target)] |= graph.node_set(measure)
    pdag, unsure, names = graph.to_pdag(), graph.links.unsure, graph.nodes
    pdag.apply_meek_rules()
    upwards = [around & ~down for around, down in zip(pdag.adjacent, pdag.children, strict=True)]
    scope, wanted = (1 << len(names)) - 1, pdag.neighbours
    if query is not None:
        scope = reach(graph.node_set(query.variables), upwards)
        wanted = wanted if any(unsure) else needed_edges(pdag, estimands_of(graph, query))
    ranked = []
    for node in members(scope & costs.settable):
        fresh = costs.measurable & ~tried[node]
        asked = node_set(
            other
            for other in members(unsure[node] & fresh)
            if not pdag.adjacent[other] & ~costs.measurable & ~(1 << node)
        )
        if examined := asked | wanted[node] & fresh:
            measured = (examined | step(asked, pdag.adjacent)) & ~(1 << node)
            utility = costs.utility(examined.bit_count(), costs.weighted(1 << node, measured))
            experiment = Experiment(
                [names[node]],
                graph.names(measured),
                rounded(costs.of(1 << node, measured)),
                rounded(utility),
                settles=[(names[node], other) for other in graph.names(examined)],
            )
            ranked.append((not asked, -experiment.utility, node, experiment))
    urgent = [entry for entry in ranked if not entry[0] and entry[-1].cost <= budget] or ranked
    experiments = tuple(entry[-1] for entry in sorted(urgent))
    reached = {frozenset(pair) for *_, experiment in ranked for pair in experiment.settles}
    inside = [edge for edge in graph.edges if scope >> graph.index[edge[0]] & 1]
    left = [(a, b) for a, mark, b in inside if mark == "??" and {a, b} not in reached]
    loose = [(a, b) for a, own in enumerate(wanted) for b in members(own & scope) if a < b]
    blocked = tuple((names[a], names[b]) for a, b in loose if not costs.examines(a, b))
    notes = ["The cost of finishing is unknown until the unsure edges (??) are resolved."]
    if not any(unsure):
        why = "The graph's colliders aren't known, so only the edges at each target are counted."
        notes = [why] if ranked else []
    if left:
        notes.append(
            f"No new experiment can examine {listed(left, '??')}: each end has been set already, "
            "or can't be set with the other end and its neighbours measured. More rows may help."
        )
    return Plan(
        experiments, tuple(notes), "uncado" if any(unsure) else "edges", at_risk=blocked
    ).within(budget)
