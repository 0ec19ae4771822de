"""The one builder behind every reader of graphs."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from docause.base.errors import InputError
from docause.graphs.ancestral import latent_projection
from docause.graphs.graph import Graph
from docause.graphs.marks import MIRRORED

BY_ENDS = {
    ("tail", "arrow"): "->",
    ("arrow", "tail"): "<-",
    ("tail", "tail"): "--",
    ("arrow", "arrow"): "<->",
    ("circle", "arrow"): "o->",
    ("arrow", "circle"): "<-o",
    ("circle", "circle"): "o-o",
}
"""The mark of an edge, from what is drawn at its first and its second end."""

SELECTION_BIAS = "edges with a tail and a circle, which stand for selection bias, are not supported"


@dataclass
class GraphDraft:
    """A graph as it is read. `line_at` makes a line of an edge's position, for messages."""

    line_at: Callable[[int], int] | None = None
    kind: str | None = None
    nodes: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """The nodes that are marked as not measured."""
    edges: dict[tuple[str, str, str], int] = field(default_factory=dict)

    def add(self, a: str, mark: str, b: str, at: int = 0) -> None:
        """Add an edge, found at a position."""
        self.edges.setdefault((b, MIRRORED[mark], a) if mark in MIRRORED else (a, mark, b), at)

    def graph(self) -> Graph:
        """The finished graph, in which `<->` and `->` edges stand in for the hidden nodes."""
        try:
            graph = Graph(self.edges, nodes=self.nodes, kind=self.kind)
        except InputError as error:
            raise self.with_line(error) from None
        return latent_projection(graph, self.hidden) if self.hidden else graph

    def with_line(self, error: InputError) -> InputError:
        """The error, led by the line of the last edge that it names."""
        words = f"{error} "
        named = [
            at
            for (a, mark, b), at in self.edges.items()
            if f" {a} {mark} {b} " in words or (mark != "->" and f" {b} {mark} {a} " in words)
        ]
        if self.line_at is None or not named:
            return error
        return type(error)(f"line {self.line_at(max(named))}: {error}")


def is_hidden(attributes: Mapping[str, object]) -> bool:
    """Whether a node's attributes call it unmeasured: `latent`, or DoWhy's `observed="no"`."""
    denials = ("no", "false", "0")
    latent = str(attributes.get("latent", "no")).lower() not in denials
    return latent or str(attributes.get("observed", "")).lower() in denials


def check_marks(graph: Graph, spelled: Collection[str], form: str) -> None:
    """Refuse to save a graph with a mark that the format doesn't have."""
    for edge in graph.edges:
        if edge[1] not in spelled:
            raise InputError(
                f"{form} has no mark for the edge {' '.join(edge)}; save it as .graph or .dot"
            )


def selection_node(name: str, sign: str) -> InputError:
    """The error for a variable by which the rows were chosen."""
    return InputError(
        f"{name!r} is marked as a selection variable, and selection bias is not supported; "
        f"to treat it as any other variable, remove {sign}"
    )


def unsavable_name(name: str, rule: str) -> InputError:
    """The error for a node's name that a graph format can't spell."""
    return InputError(f"the name {name!r} can't be saved: {rule}; save it as .graph or .json")
