"""Graphs to and from NetworkX. An edge's `mark` and the graph's `kind` are attributes."""

from collections.abc import Hashable, Iterable
from typing import Any

from docause.base.errors import InputError
from docause.formats.graphs.draft import GraphDraft, is_hidden
from docause.graphs.graph import Graph


def read(theirs: Any) -> Graph:
    """A NetworkX graph. An edge without a `mark` is `->`, or `--` in an undirected graph."""
    if not hasattr(theirs, "is_directed"):
        raise InputError(f"a NetworkX {type(theirs).__name__} is not a graph")
    draft = GraphDraft(kind=theirs.graph.get("kind"), nodes=as_names(theirs.nodes))
    draft.hidden += [str(node) for node, own in theirs.nodes(data=True) if is_hidden(own)]
    for a, b, mark in theirs.edges(data="mark", default="->" if theirs.is_directed() else "--"):
        draft.add(str(a), str(mark), str(b))
    return draft.graph()


def write(graph: Graph) -> Any:
    """A DiGraph, or a MultiDiGraph if one pair has two edges."""
    import networkx

    doubled = len({frozenset((a, b)) for a, _, b in graph.edges}) < len(graph.edges)
    theirs = (networkx.MultiDiGraph if doubled else networkx.DiGraph)(kind=graph.kind)
    theirs.add_nodes_from(graph.nodes)
    theirs.add_edges_from((a, b, {"mark": mark}) for a, mark, b in graph.edges)
    return theirs


def as_names(nodes: Iterable[Hashable]) -> list[str]:
    """Nodes of any type as text, which must still tell them apart."""
    names: dict[str, Hashable] = {}
    for node in nodes:
        if names.setdefault(str(node), node) is not node:
            raise InputError(f"the nodes {names[str(node)]!r} and {node!r} would get the same name")
    return list(names)
