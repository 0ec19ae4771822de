"""A semi-Markovian model as parts for sites, and back."""

from collections.abc import Iterable
from typing import Any

from docause.base.errors import InputError
from docause.formats.files import model_from
from docause.formats.objects import graph_of
from docause.graphs.graph import Graph
from docause.graphs.nodesets import components, step
from docause.graphs.separation import representative


def split_graph(graph: Any, groups: Iterable[Iterable[str]] | None = None) -> list[Graph]:
    """The graph among each group of variables: by default each district with its parents.

    The default parts cover every district, so they can answer whatever the whole can.
    """
    graph = graph_of(model_from(graph))
    if graph.kind not in ("dag", "admg"):
        raise InputError("only a DAG or a semi-Markovian model can be split into sites")
    if groups is None:
        arrows = representative(graph)
        districts = components((1 << len(graph.nodes)) - 1, arrows.spouses)
        families = dict.fromkeys(one | step(one, arrows.parents) for one in districts)
        sets = [a for a in families if not any(a != b and not a & ~b for b in families)]
    else:
        sets = [graph.node_set(group) for group in groups]
    parts = [_among(graph, graph.names(nodes)) for nodes in sets]
    kept = {edge for part in parts for edge in part.edges}
    if lost := [" ".join(edge) for edge in graph.edges if edge not in kept]:
        raise InputError(f"no group holds both ends of {lost[0]}")
    if lost := [name for name in graph.nodes if not any(name in part.index for part in parts)]:
        raise InputError(f"no group holds {lost[0]}")
    return parts


def join_graphs(parts: Iterable[Any]) -> Graph:
    """The union of parts that agree wherever they overlap."""
    listed = [graph_of(model_from(part)) for part in parts]
    edges = [edge for part in listed for edge in part.edges]
    whole = Graph(edges, nodes=[name for part in listed for name in part.nodes])
    for number, part in enumerate(listed, 1):
        if lacking := [e for e in _among(whole, part.nodes).edges if not _has(part, *e)]:
            raise InputError(f"the overlaps disagree: part {number} lacks {' '.join(lacking[0])}")
    return whole


def _has(graph: Graph, a: str, mark: str, b: str) -> bool:
    return (a, mark, b) in graph.edges_between(a, b)


def _among(graph: Graph, names: Iterable[str]) -> Graph:
    inside = dict.fromkeys(names)
    return Graph([e for e in graph.edges if e[0] in inside and e[2] in inside], nodes=inside)
