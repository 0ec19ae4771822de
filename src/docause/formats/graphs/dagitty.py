"""The graph language of dagitty (Textor and others)."""

import re

from docause.formats.graphs.dagitty_old import is_old_form, read_old_form
from docause.formats.graphs.draft import (
    SELECTION_BIAS,
    GraphDraft,
    check_marks,
    selection_node,
    unsavable_name,
)
from docause.formats.graphs.statements import parse, quoted
from docause.formats.scanner import SLASH_COMMENT, token
from docause.graphs.graph import Graph

_OPERATORS = token("@->|<-@|<->|->|--@|@--|--|<-|@-@")
_KEYWORDS = {"admg": "dag", "cpdag": "pdag", "partial": "pag"}
_KINDS = {"dag": None, "pdag": "cpdag", "mag": "mag", "pag": "pag"}
_SPELLED = {"->": "->", "--": "--", "<->": "<->", "o->": "@->", "o-o": "@-@"}
_BARE = re.compile(r"(?!(?:graph|node|edge|subgraph)\b)[0-9A-Z_.]+", re.IGNORECASE | re.ASCII)
_RESERVED = ("graph", "node", "constructor", "toString", "valueOf", "hasOwnProperty", "__proto__")
"""Two of its language's words, and those of JavaScript's on which its parser fails."""
_HEADING = re.compile(
    rf"(?:\s++|\#.*+|{SLASH_COMMENT})*+(?:strict\s++)?(?:dag|pdag|mag|pag)\b"
    r'\s*+(?:"[^"]*+"|[\w.]++)?\s*+\{',
    re.IGNORECASE,
)


def read(text: str) -> Graph:
    """The graph in a dagitty file. Roles that only say what is asked are passed over."""
    if is_old_form(text):
        return read_old_form(text)
    is_bare = not _HEADING.match(text) and bool(re.search(r"->|<-|--|-@|\[", text))
    text = f"dag {{ {text}\n}}" if is_bare else text
    found, scanner = parse(text, keywords="|".join(_KINDS), operators=_OPERATORS)
    kind = found.settings.get("kind", _KINDS[found.keyword])
    draft = GraphDraft(scanner.line_at, kind, list(found.nodes))
    if selected := [node for node, own in found.nodes.items() if own.keys() & {"selected", "s"}]:
        raise selection_node(selected[0], "the role 'selected'")
    roles = {"latent", "unobserved", "l", "u"}
    draft.hidden += [node for node, own in found.nodes.items() if roles & own.keys()]
    for link in found.links:
        if link.operator in ("--@", "@--"):
            raise scanner.error(SELECTION_BIAS, link.at)
        draft.add(link.first, link.operator.replace("@", "o"), link.second, link.at)
    return draft.graph()


def write(graph: Graph) -> str:
    """A graph in dagitty's language."""
    check_marks(graph, _SPELLED, "dagitty")
    lines = [f"{_KEYWORDS.get(graph.kind, graph.kind)} {{"]
    if graph.kind in ("partial", "pdag") or (graph.kind == "admg" and not any(graph.links.spouses)):
        lines.append(f'kind="{graph.kind}"')
    lines += map(_spelled, graph.nodes)
    lines += [f"{_spelled(a)} {_SPELLED[mark]} {_spelled(b)}" for a, mark, b in graph.edges]
    return "\n".join(lines) + "\n}\n"


def _spelled(name: str) -> str:
    if re.search(r"[\0-\x1f\x7f]", name):
        raise unsavable_name(name, "dagitty allows no control characters")
    if name in _RESERVED:
        raise unsavable_name(name, "dagitty keeps that word for itself")
    return name if _BARE.fullmatch(name) else quoted(name)
