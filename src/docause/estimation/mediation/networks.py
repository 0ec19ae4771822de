"""A network in which the cause is split in two, one for each kind of path (Robins and Richardson
2010). An effect through mediators is a plain contrast there."""

from collections.abc import Mapping
from dataclasses import replace

from docause.graphs.nodesets import NodeSet, reach
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.network import Network
from docause.models.regressions import Regression


def split(network: Network, cause: str, mediators: NodeSet) -> tuple[Network, str]:
    """The network, and the name of the cause's twin, which the mediators follow.

    What lies between the two has a twin too, with noise of its own.
    """
    graph, mark = network.graph, "'"
    while any(name.endswith(mark) for name in graph.nodes):
        mark += "'"
    below = reach(graph.node_set([cause]), graph.links.children)
    upstream = graph.names(below & reach(mediators, graph.links.parents) & ~mediators)
    twins, following = {name: name + mark for name in upstream}, graph.names(mediators)
    mechanisms = [
        _renamed(own, twins) if name in following else own
        for name, own in network.mechanisms.items()
    ]
    mechanisms += [_renamed(network.mechanisms[name], twins) for name in upstream]
    return Network(mechanisms, draws=network.draws, seed=network.seed), twins[cause]


def _renamed(own: Mechanism, twins: Mapping[str, str]) -> Mechanism:
    def new(*names: str) -> tuple[str, ...]:
        return tuple(twins.get(name, name) for name in names)

    (variable,) = new(own.variable)
    if isinstance(own, ConditionalTable):
        return replace(own, variable=variable, parents=new(*own.parents))
    if isinstance(own, LinearGaussian):
        return replace(own, variable=variable, switches=new(*own.switches), inputs=new(*own.inputs))
    assert isinstance(own, Regression)
    numeric = tuple(replace(one, name=new(one.name)[0]) for one in own.numeric)
    categorical = tuple(replace(one, name=new(one.name)[0]) for one in own.categorical)
    return replace(own, variable=variable, numeric=numeric, categorical=categorical)
