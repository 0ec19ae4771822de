"""The results that tie with a learned one, since equivalent variables could change places."""

from dataclasses import replace

from docause.discovery.amending import pair_of
from docause.discovery.confidence.support import EdgeSupport, Pair
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph


def with_tied_graph(found: Discovery, graph: Graph) -> Discovery:
    """The result if `graph` were its best class. Its arrows are trusted as far as the table is."""
    support = found.support
    if support is None or graph.kind != "cpdag":
        return replace(found, graph=graph, pag=None, support=None)
    formulas = [graph.node_set([one.variable, *one.by]) for one in found.determined]
    edges, certain = dict[Pair, EdgeSupport](), [0] * len(graph.nodes)
    for first, mark, second in graph.edges:
        a, b = graph.index[first], graph.index[second]
        pair, ends = pair_of(graph.nodes, a, b), 1 << a | 1 << b
        if mark != "->":
            edges.setdefault(pair, EdgeSupport(1.0, 0.5))
            continue
        edges[pair] = EdgeSupport(
            1.0, (1 + support.trust * (1 if a < b else -1)) / 2, "observation"
        )
        if support.certain[b] >> a & 1 or any(not ends & ~own for own in formulas):
            certain[b] |= 1 << a
    tied = replace(support, best=graph, edges=edges, certain=certain, plausible=(), noise={})
    return replace(found, graph=graph, pag=None, plausible=(), support=tied)
