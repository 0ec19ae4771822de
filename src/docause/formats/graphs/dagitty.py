"""The graph language of dagitty (Textor and others)."""

import re
from urllib.parse import unquote

from docause.base.errors import suggestion
from docause.formats.graphs.sketch import (
    SELECTION_BIAS,
    GraphDraft,
    check_marks,
    selection_node,
    unsavable_name,
)
from docause.formats.graphs.statements import parse, quoted
from docause.formats.scanner import SLASH_COMMENT, error_at, token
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
_OLD_NODE = re.compile(r"(\S++) ++([0-9EOAUS]++)( ++@[-+.,0-9e]++)?")


def read(text: str) -> Graph:
    """The graph in a dagitty file. Roles that only say what is asked are passed over."""
    if is_old_form(text):
        return _read_old_form(text)
    is_bare = not _HEADING.match(text) and bool(re.search(r"->|<-|--|-@|\[", text))
    text = f"dag {{ {text}\n}}" if is_bare else text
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


def is_old_form(text: str) -> bool:
    """Whether a text starts in dagitty's old form: each variable with its role, then a gap.

    A table can look so too, hence the need for a position or for an exposure and an outcome.
    """
    if not _OLD_NODE.fullmatch(text.lstrip()[:1000].partition("\n")[0].strip()):
        return False
    nodes = [_OLD_NODE.fullmatch(line) for _, line in _paragraphs(text)[0]]
    roles = {node[2] for node in nodes if node}
    return all(nodes) and ({"E", "O"} <= roles or any(node and node[3] for node in nodes))


def _paragraphs(text: str) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """The numbered lines before the first blank one, and those after it."""
    lines = [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    gap = next((at for at, (n, _) in enumerate(lines) if n > lines[0][0] + at), len(lines))
    return lines[:gap], lines[gap:]


def _read_old_form(text: str) -> Graph:
    """Below the variables, each one's children or a matrix. Arrows both ways mean `<->`."""
    declared, listed = _paragraphs(text)
    roles = {unquote(line.split()[0]): line.split()[1] for _, line in declared}
    if selected := [name for name, own in roles.items() if "S" in own]:
        raise selection_node(selected[0], "the role 'S'")
    rows = [(n, [unquote(w) for w in line.split() if w[0] != "@"]) for n, line in listed]
    if rows and all(len(row) == len(roles) == len(rows) and {*row} <= {*"01"} for _, row in rows):
        rows = [
            (n, [name, *(child for child, cell in zip(roles, row, strict=True) if cell == "1")])
            for name, (n, row) in zip(roles, rows, strict=True)
        ]
    for line, row in rows:
        if unknown := [name for name in row if name not in roles]:
            raise error_at(line, unknown[0], f"not listed above{suggestion(unknown[0], roles)}")
    arrows = {(row[0], child): line for line, row in rows for child in row[1:]}
    draft = GraphDraft(int, None, list(roles), [name for name in roles if "U" in roles[name]])
    for (a, b), line in arrows.items():
        draft.add(a, "<->" if (b, a) in arrows else "->", b, line)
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
