"""The graph language of dagitty (Textor and others)."""

import re

from docause.formats.graphs.sketch import (
    SELECTION_BIAS,
    GraphDraft,
    check_marks,
    selection_node,
    unsavable_name,
)
from docause.formats.graphs.statements import parse, quoted
from docause.formats.scanner import token
from docause.graphs.graph import Graph

_OPERATORS = token("@->|<-@|<->|->|--@|@--|--|<-|@-@")
_KEYWORDS = {"admg": "dag", "cpdag": "pdag", "partial": "pag"}
_KINDS = {"dag": None, "pdag": "cpdag", "mag": "mag", "pag": "pag"}
_SPELLED = {"->": "->", "--": "--", "<->": "<->", "o->": "@->", "o-o": "@-@"}
_BARE = re.compile(r"(?!(?:graph|node|edge|subgraph)\b)[0-9A-Z_.]+", re.IGNORECASE | re.ASCII)


def read(text: str) -> Graph:
    """The graph in a dagitty file. Roles that only say what is asked are passed over."""
    found, scanner = parse(text, keywords="|".join(_KINDS), operators=_OPERATORS)
    kind = found.settings.get("kind", _KINDS[found.keyword])
    sketch = GraphDraft(scanner.line_at, kind, list(found.nodes))
    if selected := [node for node, own in found.nodes.items() if own.keys() & {"selected", "s"}]:
        raise selection_node(selected[0], "the role 'selected'")
    roles = {"latent", "unobserved", "l", "u"}
    sketch.hidden += [node for node, own in found.nodes.items() if roles & own.keys()]
    for link in found.links:
        if link.operator in ("--@", "@--"):
            raise scanner.error(SELECTION_BIAS, link.at)
        sketch.add(link.first, link.operator.replace("@", "o"), link.second, link.at)
    return sketch.graph()


def write(graph: Graph) -> str:
    """A graph in dagitty's language."""
    check_marks(graph, _SPELLED, "dagitty")
    lines = [f"{_KEYWORDS.get(graph.kind, graph.kind)} {{"]
    if graph.kind == "partial" or (graph.kind == "admg" and not any(graph.links.spouses)):
        lines.append(f'kind="{graph.kind}"')
    lines += map(_spelled, graph.nodes)
    lines += [f"{_spelled(a)} {_SPELLED[mark]} {_spelled(b)}" for a, mark, b in graph.edges]
    return "\n".join(lines) + "\n}\n"


def _spelled(name: str) -> str:
    if re.search(r"[\0-\x1f\x7f]", name):
        raise unsavable_name(name, "dagitty allows no control characters")
    return name if _BARE.fullmatch(name) else quoted(name)
