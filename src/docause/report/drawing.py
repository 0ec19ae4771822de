"""A graph as SVG, PNG or PDF, laid out by Graphviz. Nothing in it depends on colour."""

import html
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from docause.base.errors import LimitError
from docause.base.forks import free_after_fork
from docause.base.names import split_lag
from docause.discovery.relations import Equivalence
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.marks import CONFOUNDING, Edge, Mark
from docause.report.listings import strength_cell
from docause.report.text import cell_text, counted, meanings

FORMATS = {".svg": "svg", ".png": "png", ".pdf": "pdf"}
MAX_NODES_AND_EDGES = 6000

_MOST_NODES_DOWNWARDS = 24
"""Names are wide, so a larger graph is more compact when it runs from left to right."""

_MOST_EDGES_UNTANGLED = 400
"""Beyond this, Graphviz is given fewer rounds in which to take out crossings."""

_MOST_EDGES_IN_LAYERS = 800
"""Beyond this, layers take minutes to arrange, so nodes are placed by forces."""

_HEADS = {"dir": "both", "arrowhead": "vee", "arrowtail": "vee"}
"""Barbed heads say nothing of the grade of evidence."""
_STYLES: dict[Mark, dict[str, str]] = {
    "->": {},
    "--": {"dir": "none"},
    "<->": {**_HEADS, "style": "dashed"},
    "<?>": {**_HEADS, "style": "dotted"},
    "o->": {**_HEADS, "arrowtail": "odot"},
    "o-o": {"dir": "both", "arrowtail": "odot", "arrowhead": "odot"},
    "??": {"dir": "none", "style": "dotted", "label": " ??"},
}
_LOOKS: dict[Mark, str] = {
    "->": "arrow",
    "--": "plain line",
    "<->": "dashed, two heads",
    "<?>": "dotted, two heads",
    "o->": "from a circle to a head",
    "o-o": "two circles",
    "??": "dotted line",
}
_BASES = {
    "knowledge": ("solid head", "directed by knowledge", "normal"),
    "experiment": ("double head", "directed by an experiment", "normalnormal"),
    "noise": ("two hollow heads", "directed by the shape of the noise", "onormalonormal"),
    "observation": ("hollow head", "directed by observation alone", "empty"),
}
"""For each grade of evidence: how its arrows look, what that means, and Graphviz's name for it."""
_FACTOR = {"shape": "ellipse", "style": "dashed"}
_LOADING = {"color": "#8c8c8c", "arrowhead": "vee", "penwidth": "0.7"}
_MOST_LOADINGS_DRAWN = 30
_STRENGTH = {"fontsize": "9", "fontname": "Helvetica", "fontcolor": "#555555"}
_MOST_STRENGTHS_DRAWN = 30
_DETERMINED = {"peripheries": "2"}
_FUNCTION = {"style": "dashed", "arrowhead": "vee", "penwidth": "0.7"}
_EQUIVALENCE = {"style": "dashed", "dir": "none", "penwidth": "0.7"}
_MOST_EQUIVALENCES_LISTED = 6
_FONT = "Helvetica"
_LETTERS_IN_LINE, _MOST_LINES = 26, 6
_LINE = re.compile(rf".{{1,{_LETTERS_IN_LINE}}}(?:$|(?<=[ _.-]))|.{{{_LETTERS_IN_LINE}}}")
_HAS_WIDTH = re.compile(r"[\w -~]")
"""Graphviz can crash on a line without width, such as a zero-width space."""
_DRAWING = threading.Lock()
"""Graphviz keeps global state, so one graph is drawn at a time."""
free_after_fork(_DRAWING)


class Sign(NamedTuple):
    """One entry of the key."""

    look: str
    meaning: str
    style: dict[str, str]
    """Graphviz's attributes for it."""

    def __str__(self) -> str:
        return f"{self.look}: {self.meaning}"


def draw(found: Discovery, form: str, *, captioned: bool = True) -> bytes:
    """The drawing. In SVG, edge i of the graph has the id `edge-i`, and node i `node-i`."""
    graph = found.graph
    if not can_draw(found):
        raise LimitError(
            f"the graph has {len(graph.nodes) + len(graph.edges):,} nodes and edges; "
            f"a drawing's limit is {MAX_NODES_AND_EDGES:,}"
        )
    with _DRAWING:
        content = _drawn(found, form, _caption(found) if captioned else [])
    return _without_remarks(content) if form == "svg" else content


def can_draw(found: Discovery) -> bool:
    """Whether the graph is within the limit for a drawing."""
    return len(found.graph.nodes) + len(found.graph.edges) <= MAX_NODES_AND_EDGES


def inline_svg(found: Discovery, *, captioned: bool = True) -> str:
    """The `<svg>` element alone, for a page."""
    document = draw(found, "svg", captioned=captioned).decode()
    return document[document.index("<svg") :]


def key(found: Discovery) -> list[Sign]:
    """What each kind of line and border in a drawing means."""
    graph = found.graph
    said = {"->": "a direct cause", **meanings(graph)}
    drawn = {(mark, _basis(found, (a, mark, b))) for a, mark, b in graph.edges}
    signs = []
    for mark, basis in product(_STYLES, [*_BASES, None]):
        if (mark, basis) not in drawn:
            continue
        look, meaning = _LOOKS[mark], said[mark]
        if basis:
            head, source, _ = _BASES[basis]
            look, meaning = head if mark == "->" else f"circle and {head}", f"{meaning}; {source}"
        signs.append(Sign(look, meaning, _style(mark, basis)))
    chances = (found.confidence(a, b) for a, _, b in graph.edges)
    if any(chance is not None and chance < 0.9 for chance in chances):
        signs.append(Sign("thinner line", "lower confidence", {"dir": "none", "penwidth": "0.5"}))
    if _shows_strengths(found):
        meaning = "its strength, like a partial correlation"
        signs.append(
            Sign("number by a line", meaning, _STRENGTH | {"dir": "none", "label": "+0.50"})
        )
    if found.lags:
        signs.append(Sign("lag 2", "the cause acts two steps later", {"label": "lag 2"}))
    if found.determined:
        signs.append(Sign("double border", "determined by other variables", _DETERMINED))
    if found.factors:
        meaning = "a hidden factor; thin arrows go to the variables that it moves most"
        signs.append(Sign("dashed ellipse", meaning, _FACTOR))
    if any(_functions(found)):
        signs.append(Sign("thin dashed arrow", "from a variable that determines it", _FUNCTION))
    if swaps := [swap for one in found.equivalences for swap in _swaps(one)]:
        given = any(shared for *_, shared in swaps)
        look = "thin dashed line 'for Z" + " given W" * given + "'"
        meaning = "the two tell the same about Z" + ", once W is known" * given
        signs.append(Sign(look, meaning, _EQUIVALENCE))
    return signs


def sample(sign: Sign) -> str:
    """A sign by itself, as an `<svg>` element for a page's key."""
    with _DRAWING:
        canvas = _canvas(Graph(), "svg")
        canvas.graph_attr.update(rankdir="LR", pad="0.06", ranksep="0.7", bgcolor="transparent")
        if sign.style in (_DETERMINED, _FACTOR):
            canvas.add_node("a", label=" ", **sign.style)
        else:
            canvas.node_attr.update(shape="point", style="invis", width="0.01", height="0.01")
            canvas.add_edge("a", "b", **{"penwidth": "1.4", **sign.style, "fontsize": "22"})
        svg = _without_remarks(canvas.draw(format="svg", prog="dot")).decode()
    svg = re.sub(r' (id|class)="\w*"', "", svg[svg.index("<svg") :])
    return svg.replace("<svg", '<svg aria-hidden="true"', 1)


def _caption(found: Discovery) -> list[str]:
    """The key in words, and the equivalences of larger sets, which no line between two can show."""
    sets = [
        cell_text(str(one))
        for one in found.equivalences
        if len(list(_swaps(one))) < len(one.sets) - 1
    ]
    if (more := len(sets) - _MOST_EQUIVALENCES_LISTED) > 1:
        sets[_MOST_EQUIVALENCES_LISTED:] = [f"and {more:,} more equivalences"]
    return [*(str(sign) for sign in key(found) if sign.style), *sets]


def _drawn(found: Discovery, form: str, lines: list[str]) -> bytes:
    graph, canvas = found.graph, _canvas(found.graph, form)
    determined = {function.variable for function in found.determined}
    for node, name in enumerate(graph.nodes):
        border = _DETERMINED if name in determined else {}
        if not drawn_as(found, name)[1]:
            canvas.add_node(f"n{node}", label=_label(name), id=f"node-{node}", **border)
    for a, b, style in (*_edges(found), *_functions(found), *_equivalences(found)):
        (a, _), (b, _) = drawn_as(found, a), drawn_as(found, b)
        canvas.add_edge(f"n{graph.index[a]}", f"n{graph.index[b]}", **style)
    for number, factor in enumerate(found.factors):
        drawn = [name for name in factor.columns if name in graph.index][:_MOST_LOADINGS_DRAWN]
        label = f"{_label(factor.name)}\\n({counted(len(factor.columns), 'variable')})"
        canvas.add_node(f"f{number}", label=label, **_FACTOR)
        for name in drawn:
            canvas.add_edge(f"f{number}", f"n{graph.index[name]}", **_LOADING)
    if lines:
        caption = "".join(f"{_escaped(line)}\\l" for line in [" ", *lines])  # "" crashes
        canvas.graph_attr.update(label=caption, labeljust="l", fontname=_FONT, fontsize="10")
    if len(graph.edges) <= _MOST_EDGES_IN_LAYERS:
        content: bytes = canvas.draw(format=form, prog="dot")
    else:
        canvas.graph_attr.update(overlap="scale", outputorder="edgesfirst")
        canvas.layout("sfdp")  # apart from drawing, which would print a warning about the size
        content = canvas.draw(format=form)
    return content


def drawn_as(found: Discovery, name: str) -> tuple[str, int]:
    """The variable whose node stands for this one, and the lag that its edges then carry."""
    variable, lag = split_lag(name) if found.lags else (name, 0)
    return (variable, lag) if variable in found.graph.index else (name, 0)


def lines_of(found: Discovery) -> list[int]:
    """For each edge, the one whose line stands for it. All lags of one pair share a line."""
    first: dict[object, int] = {}
    ends = ((*drawn_as(found, a), mark, b) for a, mark, b in found.graph.edges)
    return [
        first.setdefault((a, mark, b), number) if lag else number
        for number, (a, lag, mark, b) in enumerate(ends)
    ]


def _canvas(graph: Graph, form: str) -> Any:
    canvas = _graphviz().AGraph(directed=True, strict=False)
    canvas.graph_attr.update(pad="0.15", nodesep="0.3", ranksep="0.45")
    if len(graph.nodes) > _MOST_NODES_DOWNWARDS:
        canvas.graph_attr.update(rankdir="LR", nodesep="0.14", ranksep="1.1")
    elif any(mark[0] in "o<" for _, mark, _ in graph.edges):  # marks at both ends need room
        canvas.graph_attr.update(nodesep="0.5", ranksep="0.7")
    if len(graph.edges) > _MOST_EDGES_UNTANGLED:
        canvas.graph_attr.update(mclimit="0.25", nslimit="2")
    if form != "svg":  # at most 7,200 pixels or 200 inches a side, which readers of PDF allow
        canvas.graph_attr.update({"dpi": "144", "size": "50"} if form == "png" else {"size": "199"})
    canvas.node_attr.update(shape="box", style="rounded,filled", fillcolor="white", fontname=_FONT)
    canvas.node_attr.update(height="0.35", width="0.4", fontsize="13")
    canvas.edge_attr.update(arrowsize="0.8", fontname=_FONT, fontsize="11")
    return canvas


@cache
def _graphviz() -> Any:
    """PyGraphviz, after it has made two harmless complaints that go straight to descriptor 2.

    Its Fontconfig doesn't know a newer system's settings, and sfdp lacks a part that we don't use.
    """
    import pygraphviz

    first = pygraphviz.AGraph()
    first.add_edge("a", "b")
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        errors = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            first.layout("sfdp")
        finally:
            os.dup2(errors, 2)
            os.close(errors)
    return pygraphviz


def _edges(found: Discovery) -> Iterator[tuple[str, str, dict[str, Any]]]:
    graph = found.graph
    edges, shared = graph.edges, dict[int, list[Edge]]()
    for edge, number in zip(edges, lines_of(found), strict=True):
        shared.setdefault(number, []).append(edge)
    for number, own in shared.items():
        a, mark, b = edges[number]
        chances = [one for x, _, y in own if (one := found.confidence(x, y)) is not None]
        weight = 0.4 + 1.6 * max(chances) ** 2 if chances else 1.2
        style = _style(mark, _basis(found, (a, mark, b)))
        if _shows_strengths(found) and (strength := strength_cell(found, a, b)) is not None:
            style |= _STRENGTH | {"label": f" {strength:.2f}"}
        if drawn_as(found, a)[1]:
            lags = ", ".join(map(str, sorted(drawn_as(found, x)[1] for x, _, _ in own)))
            alone = len(own) == 1 and "label" in style and drawn_as(found, a)[0] != b
            style["label"] = f" lag {lags}" + (f":{style['label']}" if alone else "")
        if mark in CONFOUNDING:  # Graphviz keeps a pair's edges side by side if they run one way
            a, _, b = graph.edges_between(a, b)[0]
        yield a, b, {**style, "id": f"edge-{number}", "penwidth": f"{weight:.2f}"}


def _shows_strengths(found: Discovery) -> bool:
    return len(found.graph.edges) <= _MOST_STRENGTHS_DRAWN and bool(found.strengths)


def _basis(found: Discovery, edge: Edge) -> str | None:
    a, mark, b = edge
    return found.basis(a, b) if mark in ("->", "o->") else None


def _style(mark: Mark, basis: str | None) -> dict[str, str]:
    return _STYLES[mark] | ({"arrowhead": _BASES[basis][2]} if basis else {})


def _functions(found: Discovery) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """A dashed arrow from each determiner that has no edge to what it determines."""
    for function in found.determined:
        for source in function.by:
            if not found.graph.edges_between(source, function.variable):
                yield source, function.variable, {**_FUNCTION, "constraint": "false"}


def _equivalences(found: Discovery) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """A dashed line between equivalent variables, labelled with what they are equivalent for."""
    targets: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for equivalence in found.equivalences:
        for swap in _swaps(equivalence):
            targets.setdefault(swap, []).append(equivalence.target)
    for (a, b, shared), names in targets.items():
        given = f" given {', '.join(shared)}" * bool(shared)
        yield (
            a,
            b,
            {**_EQUIVALENCE, "label": _label(f" for {', '.join(dict.fromkeys(names))}{given}")},
        )


def _swaps(equivalence: Equivalence) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Where a set differs from the drawn one in one variable: the two, and those that stay."""
    chosen, *rivals = map(set, equivalence.sets)
    for rival in rivals:
        if len(chosen - rival) == len(rival - chosen) == 1:
            a, b = sorted(chosen ^ rival)
            yield a, b, tuple(sorted(chosen & rival))


def _label(name: str) -> str:
    """A name, on several lines if it is long, with nothing that Graphviz would take for markup."""
    lines = _LINE.findall(cell_text(name))
    lines[_MOST_LINES:] = ["…"] * (len(lines) > _MOST_LINES)
    lines = [line if _HAS_WIDTH.search(line) else f"{line} " for line in lines]
    return "\\n".join(map(_escaped, lines))


def _escaped(line: str) -> str:
    return html.escape(line).replace("\\", "\\\\")


def _without_remarks(svg: bytes) -> bytes:
    """Graphviz's titles would show our internal node names as tooltips."""
    return re.sub(rb"<!--.*?-->\n|<title>.*?</title>\n", b"", svg, flags=re.DOTALL)
