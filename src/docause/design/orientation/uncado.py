"""UnCaDo's experiments (Meganck 2008, 4.2): those that say whether an unsure edge is there.

With X set, X -> Y holds just when no set of Y's other neighbours separates the two, so those
neighbours are recorded too. An edge goes only when it has been refuted from both ends.
"""

import math

from docause.base.experiment import Experiment
from docause.design.costs import Costs
from docause.design.orientation.criteria import rounded
from docause.design.plan import Plan, listed
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, step

ENOUGH_ROWS = 2500
"""With these, an effect near the usual tolerance shows, so that more would hardly decide a pair."""


def plan_unsure(
    graph: Graph, costs: Costs, *, tried: Relation, about: NodeSet = -1, budget: float = math.inf
) -> Plan:
    """Experiments by the edges that they examine for their cost, those at `??` edges first.

    `tried` holds, for each node, those measured when it was set. Only the possible ancestors of
    `about` are considered.
    """
    pdag, unsure, names = graph.to_pdag(), graph.links.unsure, graph.nodes
    pdag.apply_meek_rules()
    upwards = [around & ~down for around, down in zip(pdag.adjacent, pdag.children, strict=True)]
    scope = reach(about & (1 << len(names)) - 1, upwards)
    ranked = []
    for node in members(scope & costs.settable):
        fresh = costs.measurable & ~tried[node]
        asked = node_set(
            other
            for other in members(unsure[node] & fresh)
            if not pdag.adjacent[other] & ~costs.measurable & ~(1 << node)
        )
        if examined := asked | pdag.neighbours[node] & fresh:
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
    notes = ["The cost of finishing is unknown until the unsure edges (??) are resolved."]
    if left:
        notes.append(
            f"No new experiment can examine {listed(left, '??')}: each end has been set already, "
            "or can't be set with the other end and its neighbours measured. More rows may help."
        )
    return Plan(experiments, tuple(notes), "uncado").within(budget)
