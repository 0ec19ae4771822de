"""The one graph type. DAG, CPDAG, semi-Markovian model, MAG and PAG are kinds of it."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

from docause.base.errors import InputError, LimitError, unknown_name
from docause.base.names import as_names, in_order
from docause.base.shown import Shown
from docause.graphs import text
from docause.graphs.marks import (
    ALLOWED,
    ANCESTRAL,
    CONFOUNDING,
    MARKS,
    MIRRORED,
    SYMMETRIC,
    Edge,
    Kind,
    Mark,
)
from docause.graphs.nodesets import (
    NodeSet,
    Relation,
    first,
    members,
    node_set,
    reach,
    reverse,
    topological_order,
)
from docause.graphs.pdag import Pdag
from docause.graphs.text import check_edge_count

MAX_NODES = 20_000

_MOST_NAMES_IN_CYCLE = 20
_PLACES = {mark: place for place, mark in enumerate(MARKS)}


class Links(NamedTuple):
    """A graph's edges for algorithms: for each node's index, the set at the other end."""

    parents: Relation  # other -> node
    children: Relation  # node -> other
    neighbours: Relation  # node -- other
    spouses: Relation  # node <-> other
    possible_spouses: Relation  # node <?> other
    unsure: Relation  # node ?? other
    circle_parents: Relation  # other o-> node
    circle_children: Relation  # node o-> other
    circle_neighbours: Relation  # node o-o other


_ENDS: dict[Mark, tuple[str, str]] = {
    "->": ("children", "parents"),
    "--": ("neighbours", "neighbours"),
    "<->": ("spouses", "spouses"),
    "<?>": ("possible_spouses", "possible_spouses"),
    "??": ("unsure", "unsure"),
    "o->": ("circle_children", "circle_parents"),
    "o-o": ("circle_neighbours", "circle_neighbours"),
}
"""The field of `Links` that holds an edge at its first end, and the one at its second."""


class Graph(Shown):
    """An immutable graph, checked against its kind when it is made.

    Nodes are kept sorted by name, so a node's index doesn't depend on the order of the input.
    """

    __slots__ = ("_edges", "index", "kind", "links", "nodes", "order")

    def __init__(
        self,
        edges: Iterable[tuple[str, str, str]] = (),
        *,
        nodes: Iterable[str] = (),
        kind: str | None = None,
    ) -> None:
        if isinstance(edges, str):
            raise InputError(f"Graph takes a list of edges; for text, use Graph.parse({edges!r})")
        check_edge_count(len(given := list(edges)))
        try:
            ends = [*[a for a, _, _ in given], *[b for _, _, b in given]]
        except (TypeError, ValueError):
            raise InputError("an edge has a mark between two names: ('A', '->', 'B')") from None
        self.nodes = _checked_names([*nodes, *ends])
        self.index = {name: place for place, name in enumerate(self.nodes)}
        names, index = self.nodes, self.index
        given = [(str(a), mark, str(b)) for a, mark, b in given]
        numbered = sorted(
            {
                (index[a], index[b], 0) if mark == "->" and a != b else self._numbered(a, mark, b)
                for a, mark, b in given
            }
        )
        self._edges = tuple([(names[a], MARKS[m], names[b]) for a, b, m in numbered])
        self.kind = _checked_kind(kind, self._edges)
        self.links = _links(len(self.nodes), numbered)
        self.order = tuple(topological_order(self.links.parents, self.links.children))
        """Node indices with the tail of every `->` before its head."""
        self._check()

    @classmethod
    def parse(cls, source: str) -> "Graph":
        """Read our text, such as `"X -> M; M -> Y; X <-> Y"`, or dagitty's, DOT or Tetrad's."""
        if not isinstance(source, str):
            raise InputError(f"Graph.parse takes text such as 'A -> B', not {source!r}")
        graph: Graph = text.read_any(source)
        return graph

    @classmethod
    def from_parents(cls, names: Sequence[str], parents: Relation) -> "Graph":
        """The DAG in which `names[i]` has the parents `parents[i]`."""
        return cls(_edges_of(names, reverse(parents), "->"), nodes=names, kind="dag")

    @classmethod
    def from_pdag(cls, names: Sequence[str], pdag: Pdag) -> "Graph":
        """The class that `pdag` draws, with `??` on the pairs that are only possibly adjacent."""
        sides = zip(pdag.adjacent, pdag.parents, pdag.children, pdag.neighbours, strict=True)
        unsure = [adjacent & ~(up | down | loose) for adjacent, up, down, loose in sides]
        edges = _edges_of(names, pdag.children, "->") + _edges_of(names, pdag.neighbours, "--")
        kind = "cpdag" if pdag.colliders_known else "pdag"
        return cls(edges + _edges_of(names, unsure, "??"), nodes=names, kind=kind)

    def to_pdag(self) -> Pdag:
        """The `->`, `--` and `??` edges in a form that algorithms can change."""
        links = self.links
        sides = zip(links.parents, links.children, links.neighbours, links.unsure, strict=True)
        adjacent = [up | down | loose | unsure for up, down, loose, unsure in sides]
        parents, children, neighbours = map(list, links[:3])
        return Pdag(parents, children, neighbours, adjacent, colliders_known=self.kind != "pdag")

    @property
    def has_hidden_causes(self) -> bool:
        """Whether hidden common causes are drawn, or the graph is of a kind that allows any."""
        drawn = any(self.links.spouses) or any(self.links.possible_spouses)
        return drawn or self.kind in (*ANCESTRAL, "partial")

    @property
    def edges(self) -> list[Edge]:
        """Every edge as (name, mark, name), sorted by the names."""
        return list(self._edges)

    def edges_between(self, a: str, b: str) -> list[Edge]:
        """The edges on one pair: none, one, or confounding beside another edge."""
        ends = dict.fromkeys([(self.place(a), self.place(b)), (self.place(b), self.place(a))])
        return [
            (self.nodes[i], mark, self.nodes[j])
            for mark in MARKS
            for i, j in ends
            if getattr(self.links, _ENDS[mark][0])[i] >> j & 1 and (i < j or mark not in SYMMETRIC)
        ]

    def place(self, name: str) -> int:
        """The index of a node, or an error that suggests the nearest name."""
        if (name := str(name)) not in self.index:
            raise unknown_name("variable", name, self.nodes)
        return self.index[name]

    def node_set(self, names: str | Iterable[str]) -> NodeSet:
        """One name or several as a set of indices."""
        return node_set(map(self.place, as_names(names)))

    def names(self, nodes: NodeSet) -> list[str]:
        """The names in a set of indices, sorted."""
        return [self.nodes[node] for node in members(nodes)]

    def parents(self, name: str) -> list[str]:
        """The nodes with an arrow `->` into this one."""
        return self.names(self.links.parents[self.place(name)])

    def children(self, name: str) -> list[str]:
        """The nodes that this one has an arrow `->` into."""
        return self.names(self.links.children[self.place(name)])

    def ancestors(self, name: str) -> list[str]:
        """The nodes from which arrows `->` lead to this one."""
        return self.names(reach(self.links.parents[self.place(name)], self.links.parents))

    def descendants(self, name: str) -> list[str]:
        """The nodes to which arrows `->` lead from this one."""
        return self.names(reach(self.links.children[self.place(name)], self.links.children))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __str__(self) -> str:
        return text.format_graph(self.kind, self.nodes, self._edges)

    def __repr__(self) -> str:
        return f"Graph.parse({'; '.join(str(self).split(chr(10)))!r})"

    def _identity(self) -> tuple[object, ...]:
        return self.kind, self.nodes, self._edges

    def _numbered(self, a: str, mark: str, b: str) -> tuple[int, int, int]:
        """An edge in its one spelling, as two node indices and the mark's place in MARKS."""
        if mark in MIRRORED:
            a, mark, b = b, MIRRORED[mark], a
        if mark not in MARKS:
            raise unknown_name("edge mark", mark, MARKS)
        if a == b:
            raise InputError(f"the graph has a cycle: {a} {mark} {b} joins a variable to itself")
        i, j = self.index[a], self.index[b]
        if mark in SYMMETRIC and i > j:
            i, j = j, i
        return i, j, _PLACES[mark]

    def _check(self) -> None:
        if len(self.order) < len(self.nodes):
            raise InputError(f"the graph has a cycle: {cycle_text(self._cycle())}")
        if self.kind != "dag":
            self._check_pairs()
        if self.kind == "cpdag" and self.to_pdag().extension() is None:
            raise InputError(
                "the graph stands for no DAG: every way to orient its `--` edges "
                "makes a cycle or a new v-structure"
            )
        if self.kind in ANCESTRAL:
            self._check_ancestral()

    def _cycle(self) -> list[str]:
        stuck = (1 << len(self.nodes)) - 1 & ~node_set(self.order)
        path, node = {}, first(stuck)
        while node not in path:
            path[node] = self.nodes[node]
            node = first(self.links.parents[node] & stuck)
        upwards = list(path.values())[list(path).index(node) :]
        return [upwards[0], *reversed(upwards)]

    def _check_pairs(self) -> None:
        seen: dict[tuple[str, str, bool], Edge] = {}
        for edge in self._edges:
            a, mark, b = edge
            beside = mark in CONFOUNDING and self.kind not in ANCESTRAL
            if (earlier := seen.setdefault((min(a, b), max(a, b), beside), edge)) is not edge:
                raise InputError(
                    f"a {self.kind} can't have both {' '.join(earlier)} and {' '.join(edge)}"
                )

    def _check_ancestral(self) -> None:
        links = self.links
        for node, name in enumerate(self.nodes):
            into = links.spouses[node] | links.circle_parents[node]
            if into and (below := into & reach(links.children[node], links.children)):
                other = self.nodes[first(below)]
                raise InputError(
                    f"in a {self.kind}, the edge from {other} can't have an arrowhead at {name}, "
                    f"since {name} is an ancestor of {other}"
                )


def cycle_text(names: Sequence[str]) -> str:
    """A cycle for a message, without the middle of a long one."""
    half = _MOST_NAMES_IN_CYCLE // 2
    return " -> ".join(names if len(names) <= 2 * half else [*names[:half], "...", *names[-half:]])


def _checked_names(names: Sequence[str]) -> tuple[str, ...]:
    if odd := [name for name in names if not isinstance(name, (str, Integral)) or name == ""]:
        raise InputError(f"a variable's name must be text and not empty, but one is {odd[0]!r}")
    if len(distinct := set(map(str, names))) > MAX_NODES:
        raise LimitError(f"the graph has {len(distinct):,} nodes; the limit is {MAX_NODES:,}")
    return in_order(distinct)


def _checked_kind(kind: str | None, edges: Sequence[Edge]) -> Kind:
    marks = {mark for _, mark, _ in edges}
    if kind is None:
        fitting = (name for name, own in ALLOWED.items() if marks <= own and name != "partial")
        kind = next(fitting, "pag")
    if kind not in ALLOWED:
        raise unknown_name("kind of graph", kind, ALLOWED)
    if wrong := marks - ALLOWED[kind]:
        edge = next(edge for edge in edges if edge[1] in wrong)
        raise InputError(f"a {kind} can't have the edge {' '.join(edge)}")
    return kind


def _links(size: int, numbered: Iterable[tuple[int, int, int]]) -> Links:
    fields = {field: [0] * size for field in Links._fields}
    ends = [[fields[field] for field in _ENDS[mark]] for mark in MARKS]
    for a, b, mark in numbered:
        ends[mark][0][a] |= 1 << b
        ends[mark][1][b] |= 1 << a
    return Links(*map(tuple, fields.values()))


def _edges_of(names: Sequence[str], relation: Relation, mark: Mark) -> list[Edge]:
    return [(names[a], mark, names[b]) for a, ends in enumerate(relation) for b in members(ends)]
