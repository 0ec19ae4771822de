"""What exact functions say of a model's links, with no experiment."""

from docause.discovery.result import Discovery
from docause.graphs.nodesets import NodeSet, members
from docause.graphs.partial import Link, Partial


def add_functions(state: Partial, found: Discovery) -> None:
    """A computed variable has its inputs as causes, and no noise for a hidden one to act on."""
    for node, inputs in computed_inputs(found).items():
        for other in members(inputs):
            state.decide(Link(other, node), present=True)
        for other in members(state.possible.spouses[node]):
            state.decide(Link.shared(node, other), present=False)
    for one in found.determined:
        if len(one.rivals) == 1:  # whichever of the two is computed
            ends = (found.graph.index[name] for name in (one.variable, *one.rivals))
            state.decide(Link.shared(*ends), present=False)


def computed_inputs(found: Discovery) -> dict[int, NodeSet]:
    """Each variable that is drawn as a function of others, with those.

    Where an input could be the computed one, the graph stands for the choice that it draws.
    """
    graph, computed = found.graph, {}
    for one in found.determined:
        node, inputs = graph.index[one.variable], graph.node_set(one.by)
        if not one.rivals or not inputs & ~graph.links.parents[node]:
            computed[node] = inputs
    return computed
