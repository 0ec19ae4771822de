"""Tetrad's text form of a graph, which causal-learn also writes."""

import re
from contextlib import suppress
from dataclasses import replace

from docause.base.errors import InputError, suggestion
from docause.formats.graphs.draft import (
    BY_ENDS,
    SELECTION_BIAS,
    GraphDraft,
    check_marks,
    selection_node,
    unsavable_name,
)
from docause.formats.scanner import error_at
from docause.graphs.graph import Graph

_HEADING = re.compile(r"(Graph [\w ]+?|[\w ]+ triples)(?: \(.*\))? ?:(.*)", re.IGNORECASE)
_TRIPLE = re.compile(r"<([^,]+),([^,]+),([^,]+)>")
_EDGE = re.compile(r"(?:[0-9]+\.\s+)?(\S.*?)\s([-<o])-([->o])\s+(\S.*)")
_PAG_PROPERTIES = {"dd", "nl", "pd", "pl"}
_KIND = re.compile(r"kind\s*:\s*(\w+)", re.IGNORECASE)
_ENDS = {"-": "tail", "<": "arrow", ">": "arrow", "o": "circle"}
_SPELLED = {"->": "-->", "--": "---", "<->": "<->", "o->": "o->", "o-o": "o-o"}
_SAVABLE = re.compile(r"(?!\(.*\)$|\[.*\]$|[-<o]-[->o]$)[^\s;,\0]+")

_Lines = list[tuple[int, str]]


def read(text: str) -> Graph:
    """The graph in a Tetrad file. Scores are passed over."""
    sections = _sections(text)
    if "graph edges" not in sections:
        line = text.rstrip().count("\n") + 1
        raise error_at(line, None, "the file ends before 'Graph Edges:'; is it cut short?")
    draft = GraphDraft(line_at=int)
    for _, listed in sections.get("graph nodes", []):
        for name in filter(None, map(str.strip, listed.split(";" if ";" in listed else ","))):
            if latent := re.fullmatch(r"\((.+)\)", name):
                draft.hidden.append(name := latent[1])
            elif selected := re.fullmatch(r"\[(.+)\]", name):
                raise selection_node(selected[1], "its brackets")
            draft.nodes.append(name)
    known = dict.fromkeys(draft.nodes)
    for line, edge in sections["graph edges"]:
        _add_edge(draft, known, edge, line)
    for line, _ in sections.get("dotted underline triples", []):
        raise error_at(line, None, "dotted underlines, which stand for cycles, are not supported")
    _add_ambiguous(draft, known, sections.get("ambiguous triples", []))
    for _, attribute in sections.get("graph attributes", []):
        if stated := _KIND.fullmatch(attribute):
            draft.kind = stated[1].lower()
    if draft.kind is None and not draft.hidden and any(e[1] == "<->" for e in draft.edges):
        with suppress(InputError):  # Tetrad's searches draw `<->` in PAGs, whose arrows claim less
            return replace(draft, kind="pag").graph()
    return draft.graph()


def write(graph: Graph) -> str:
    """A graph in Tetrad's form, with its kind as an attribute."""
    check_marks(graph, _SPELLED, "Tetrad")
    for name in graph.nodes:
        if not _SAVABLE.fullmatch(name):
            rule = "a name in Tetrad has no space, comma or semicolon, and no brackets around it"
            raise unsavable_name(name, rule)
    lines = ["Graph Nodes:", ";".join(graph.nodes), "", "Graph Edges:"]
    lines += [f"{n}. {a} {_SPELLED[mark]} {b}" for n, (a, mark, b) in enumerate(graph.edges, 1)]
    return "\n".join([*lines, "", "Graph Attributes:", f"kind: {graph.kind}", ""])


def _sections(text: str) -> dict[str, _Lines]:
    sections: dict[str, _Lines] = {}
    current: _Lines | None = None
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if heading := _HEADING.fullmatch(line):
            current, line = sections.setdefault(heading[1].lower(), []), heading[2].strip()
        if not line or (current is None and line.startswith(("#", "//"))):
            continue
        if current is None:
            raise error_at(number, None, f"expected 'Graph Nodes:' at {line[:40]!r}")
        current.append((number, line))
    return sections


def _add_ambiguous(draft: GraphDraft, known: dict[str, None], triples: _Lines) -> None:
    """Join each triple's ends by `??`, so that its middle may be a collider or not."""
    joined = {frozenset((a, b)) for a, _, b in draft.edges}
    plain = not (draft.hidden or draft.kind) and all(e[1] in ("->", "--") for e in draft.edges)
    for line, text in triples:
        if not plain:
            raise error_at(line, None, "ambiguous triples are not supported beside hidden causes")
        names = list(map(str.strip, found.groups())) if (found := _TRIPLE.fullmatch(text)) else []
        if not names or not all(name in known for name in names):
            raise error_at(line, None, f"expected three nodes, as in '<A, B, C>', at {text[:40]!r}")
        if frozenset(names[::2]) not in joined:
            draft.add(names[0], "??", names[2], line)


def _add_edge(draft: GraphDraft, known: dict[str, None], text: str, line: int) -> None:
    if not (found := _EDGE.fullmatch(text)):
        raise error_at(line, None, f"expected an edge such as '1. A --> B' at {text[:40]!r}")
    first, rest = found[1].rstrip(), found[4]
    second, *properties = [rest] if rest in known else rest.split()
    for name in (first, second):
        if name not in known:
            raise error_at(line, name, f"not listed under 'Graph Nodes:'{suggestion(name, known)}")
    if not all(word in _PAG_PROPERTIES or word.startswith("[") for word in properties[:1]):
        raise error_at(line, None, f"expected one edge on the line, but {properties[0]!r} follows")
    if _PAG_PROPERTIES.intersection(properties):
        draft.kind = "pag"
    if (ends := (_ENDS[found[2]], _ENDS[found[3]])) not in BY_ENDS:
        raise error_at(line, None, SELECTION_BIAS)
    draft.add(first, BY_ENDS[ends], second, line)
