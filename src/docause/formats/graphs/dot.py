"""Graphviz's DOT language. An edge's mark is what Graphviz would draw at its two ends."""

from docause.formats.graphs.draft import BY_ENDS, SELECTION_BIAS, GraphDraft, is_hidden
from docause.formats.graphs.statements import Attributes, EdgeStatement, parse, quoted
from docause.formats.scanner import Scanner, token
from docause.graphs.graph import Graph
from docause.graphs.marks import MARKS, Mark

_OPERATORS = token("->|--")
_SHAPES = {"none": "tail", "odot": "circle", "dot": "circle"}
_DRAWN: dict[Mark, str] = {
    "->": "",
    "--": " [dir=none]",
    "<->": " [dir=both, style=dashed]",
    "o->": " [dir=both, arrowtail=odot]",
    "o-o": " [dir=both, arrowtail=odot, arrowhead=odot]",
    "<?>": ' [dir=both, style=dotted, label="?", mark="<?>"]',
    "??": ' [dir=none, style=dotted, label="?", mark="??"]',
}


def read(text: str) -> Graph:
    """The graph in a DOT file."""
    found, scanner = parse(text, keywords="digraph|graph", operators=_OPERATORS)
    names = _names(found.nodes)
    draft = GraphDraft(scanner.line_at, found.settings.get("kind"), list(names.values()))
    draft.hidden += [names[node] for node, own in found.nodes.items() if is_hidden(own)]
    for link in found.links:
        if "invis" not in link.attributes.get("style", ""):  # such an edge only guides the layout
            draft.add(names[link.first], _mark(link, scanner), names[link.second], link.at)
    return draft.graph()


def write(graph: Graph) -> str:
    """A graph as DOT, with its kind and the marks that DOT lacks in attributes of their own."""
    lines = [f"graph [kind={graph.kind}]", *map(quoted, graph.nodes)]
    lines += [f"{quoted(a)} -> {quoted(b)}{_DRAWN[mark]}" for a, mark, b in graph.edges]
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _names(nodes: dict[str, Attributes]) -> dict[str, str]:
    """Each node's name: its label if nodes are only numbered and all have labels of their own."""
    labels = {node: own.get("label", "") for node, own in nodes.items() if node.isdecimal()}
    distinct = set(labels.values()) - {"", "\\N"}
    return labels if len(distinct) == len(nodes) else {node: node for node in nodes}


def _mark(link: EdgeStatement, scanner: Scanner) -> str:
    attributes = link.attributes
    if attributes.get("mark") in MARKS:
        return attributes["mark"]
    direction = attributes.get("dir", "forward" if link.operator == "->" else "none").lower()
    if direction not in ("forward", "back", "both", "none"):
        raise scanner.error(f"dir={direction} should be forward, back, both or none", link.at)
    first, second = (
        _SHAPES.get(attributes.get(end, ""), "arrow") if direction in (way, "both") else "tail"
        for end, way in [("arrowtail", "back"), ("arrowhead", "forward")]
    )
    if (first, second) not in BY_ENDS:
        raise scanner.error(SELECTION_BIAS, link.at)
    return BY_ENDS[first, second]
