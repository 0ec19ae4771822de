"""Our own text form of a graph, as a file."""

from docause.base.errors import InputError
from docause.formats.graphs.draft import GraphDraft
from docause.graphs.graph import Graph
from docause.graphs.text import parse_graph


def read(text: str) -> Graph:
    """The graph in a `.graph` file."""
    kind, nodes, edges = parse_graph(text)
    try:
        return Graph(edges, nodes=nodes, kind=kind)
    except InputError as error:
        lines = [n for n, line in enumerate(text.split("\n"), 1) for _ in parse_graph(line)[2]]
        draft = GraphDraft(int)
        for line, edge in zip(lines, edges, strict=True):
            draft.add(*edge, line)
        raise draft.with_line(error) from None


def write(graph: Graph) -> str:
    """A graph as text, with its kind on the first line."""
    return f"{graph}\n"
