"""A graph in JSON, and what a learned result holds besides."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType, field

from docause.base.errors import InputError, located
from docause.discovery.confidence.support import Basis, EdgeSupport, Strength, Support
from docause.discovery.relations import Determined, Equivalence, HiddenFactor
from docause.graphs.graph import Graph
from docause.graphs.nodesets import Relation, members, node_set

if TYPE_CHECKING:
    from docause.discovery.result import Discovery

Entry = TypeVar("Entry")
Chance = Annotated[float, Meta(ge=-1e-9, le=1 + 1e-9)]
Names = Annotated[list[str], Meta(min_length=1)]

_ENDS = {"a": "from", "b": "to"}


class _Edge(Struct, rename=_ENDS, omit_defaults=True):
    a: str
    mark: str
    b: str
    confidence: Chance | UnsetType | None = UNSET
    """Always written, as in format 1."""
    presence: Chance | None = None
    direction: Chance | None = None
    """The chance that it leads from a to b, if it is there."""
    basis: Basis | None = None
    strength: Annotated[float, Meta(ge=-1, le=1)] | None = None
    signed: bool | None = None


class _Support(Struct, omit_defaults=True):
    trust: Chance
    missed: Chance = 0.0
    best: str | None = None
    """The graph with every learned arrow, if that is not the one drawn."""
    known: list[list[int]] = []
    certain: list[list[int]] = []
    noise: list[tuple[str, str, Chance]] = []
    """Each cause and effect that the noise shows, with that chance."""
    spurious: Chance = 0.0
    causeless: list[str] = []


class _Arrow(Struct, rename=_ENDS):
    a: str
    b: str
    confidence: Chance | None = None


class _Absent(Struct):
    between: Annotated[list[str], Meta(min_length=2, max_length=2)]
    confidence: Chance | None = None


class _Function(Struct):
    variable: str
    by: Names
    formula: str = ""
    rivals: list[str] = []


class _Sets(Struct):
    sets: Annotated[list[Names], Meta(min_length=2)]
    target: str = field(name="for")
    lead: float | None = None
    """None for a tie."""


class StoredResult(Struct, kw_only=True, omit_defaults=True):
    """The fields in the order of the file. One that came after format 1 needs a default."""

    kind: str | None = None
    nodes: list[str]
    edges: list[_Edge]
    determined: list[_Function] = []
    equivalences: list[_Sets] = []
    factors: dict[str, dict[str, float]] = {}
    """For each hidden factor, its loadings."""
    notes: list[str] = []
    score: float | None = None
    absent: list[_Absent] = []
    targets: dict[str, list[str]] = {}
    set_aside: dict[str, str] = {}
    arrows: list[_Arrow] = []
    pag: str | None = None
    tolerance: float | None = None
    lags: Annotated[int, Meta(ge=0)] = 0
    true_levels: bool = False
    plausible: list[list[list[int]]] = []
    support: _Support | None = None
    caveats: list[str] = []
    """For a reader of the file. They follow from the support."""


def stored_result(found: "Graph | Discovery") -> StoredResult:
    """A graph or a learned result, as it is stored."""
    if isinstance(found, Graph):
        edges = [_Edge(*edge, None) for edge in found.edges]
        return StoredResult(kind=found.kind, nodes=list(found.nodes), edges=edges)
    graph, chances = found.graph, found.confidences
    joined = {_pair(graph, a, b) for a, _, b in graph.edges}
    absent = sorted(chances.keys() - joined, key=lambda pair: [*map(graph.place, pair)])
    return StoredResult(
        kind=graph.kind,
        nodes=list(graph.nodes),
        edges=[_stored_edge(found, *edge) for edge in graph.edges],
        determined=[
            _Function(one.variable, [*one.by], one.formula, [*one.rivals])
            for one in found.determined
        ],
        equivalences=[
            _Sets([*map(list, one.sets)], one.target, one.lead) for one in found.equivalences
        ],
        factors={one.name: dict(one.loadings) for one in found.factors},
        notes=list(found.notes),
        score=found.score,
        absent=[_Absent([*pair], chances[pair]) for pair in absent],
        targets={condition: list(names) for condition, names in found.targets.items()},
        set_aside=dict(found.set_aside),
        arrows=[_Arrow(a, b, chance) for (a, b), chance in found.arrows.items()],
        pag=None if found.pag is None else str(found.pag),
        tolerance=found.tolerance,
        lags=found.lags,
        true_levels=found.true_levels,
        plausible=list(map(_listed, found.plausible)),
        support=None if found.support is None else _stored_support(found.support, graph),
        caveats=list(found.caveats),
    )


def _stored_edge(found: "Discovery", a: str, mark: str, b: str) -> _Edge:
    edge = _Edge(a, mark, b, found.confidences.get(_pair(found.graph, a, b)))
    if found.support is not None:
        edge.presence, edge.direction = found.presence(a, b), found.direction(a, b)
        edge.basis = found.basis(a, b)
    if (strength := found.strengths.get(_pair(found.graph, a, b))) is not None:
        edge.strength, edge.signed = strength
    return edge


def _stored_support(support: Support, drawn: Graph) -> _Support:
    best = None if support.best == drawn else str(support.best)
    known, certain = (_listed(own) if any(own) else [] for own in (support.known, support.certain))
    noise = [(drawn.nodes[a], drawn.nodes[b], chance) for (a, b), chance in support.noise.items()]
    more = noise, support.spurious, list(drawn.names(support.causeless))
    return _Support(support.trust, support.missed, best, known, certain, *more)


def _listed(relation: Relation) -> list[list[int]]:
    return [list(members(own)) for own in relation]


def read_graph(stored: StoredResult) -> Graph:
    """The graph alone."""
    bare = Graph(nodes=stored.nodes)
    for place, edge in _numbered("edges", stored.edges):
        with located(place):
            bare.node_set([edge.a, edge.b])
    edges = [(edge.a, edge.mark, edge.b) for edge in stored.edges]
    return Graph(edges, nodes=bare.nodes, kind=stored.kind)


def read_result(stored: StoredResult) -> "Graph | Discovery":
    """The learned result, or the graph alone if the file says no more."""
    graph = read_graph(stored)
    absent = [_Arrow(one.between[0], one.between[1], one.confidence) for one in stored.absent]
    pairs = _chances(graph, "edges", stored.edges) | _chances(graph, "absent", absent)
    fields: dict[str, Any] = {
        "confidences": {_pair(graph, *pair): chance for pair, chance in pairs.items()},
        "notes": tuple(stored.notes),
        "determined": tuple(_determined(graph, stored.determined)),
        "equivalences": tuple(_equivalences(graph, stored.equivalences)),
        "factors": tuple(_factors(graph, stored.factors)),
        "targets": {condition: tuple(names) for condition, names in stored.targets.items()},
        "set_aside": stored.set_aside,
        "arrows": _chances(graph, "arrows", stored.arrows),
        "pag": None if stored.pag is None else _pag(graph, stored.pag),
        "tolerance": stored.tolerance,
        "lags": stored.lags,
        "true_levels": stored.true_levels or any(map(_is_former_mark, stored.notes)),
        "strengths": {
            _pair(graph, edge.a, edge.b): Strength(edge.strength, bool(edge.signed))
            for edge in stored.edges
            if edge.strength is not None
        },
        "plausible": tuple(_dag(graph, own, 'an item of "plausible"') for own in stored.plausible),
    }
    if stored.support is not None:
        fields["support"] = _support(graph, stored.support, stored.edges, fields["plausible"])
    if stored.score is None and not any(fields.values()):
        return graph
    from docause.discovery.result import Discovery

    return Discovery(graph, score=stored.score, **fields)


def _is_former_mark(note: str) -> bool:
    """Files from before the field `true_levels` have this note in its place."""
    return note.startswith("the causes are measured with error (typically ")


def _pair(graph: Graph, a: str, b: str) -> tuple[str, str]:
    """Two names in the order of the graph's nodes, which is how confidences are keyed."""
    return (a, b) if graph.place(a) < graph.place(b) else (b, a)


def _numbered(key: str, entries: Iterable[Entry]) -> Iterator[tuple[str, Entry]]:
    return ((f'item {number} of "{key}"', entry) for number, entry in enumerate(entries, start=1))


def _chances(
    graph: Graph, key: str, entries: Iterable[_Edge | _Arrow]
) -> dict[tuple[str, str], float]:
    chances = {}
    for place, entry in _numbered(key, entries):
        if entry.confidence is not None and entry.confidence is not UNSET:
            with located(place):
                graph.node_set([entry.a, entry.b])
            chances[entry.a, entry.b] = entry.confidence
    return chances


def _determined(graph: Graph, entries: list[_Function]) -> Iterator[Determined]:
    for place, one in _numbered("determined", entries):
        with located(place):
            if graph.node_set(one.by) & graph.node_set(one.variable):
                raise InputError(f'"by" should name variables other than {one.variable!r}')
            if not set(one.rivals) <= set(one.by):
                raise InputError('"rivals" should be among the names in "by"')
        yield Determined(one.variable, tuple(one.by), one.formula, tuple(one.rivals))


def _equivalences(graph: Graph, entries: list[_Sets]) -> Iterator[Equivalence]:
    for place, one in _numbered("equivalences", entries):
        with located(place):
            if any(graph.node_set(own) & graph.node_set(one.target) for own in one.sets):
                raise InputError(f'"sets" should hold variables other than {one.target!r}')
        yield Equivalence(tuple(map(tuple, one.sets)), one.target, one.lead)


def _factors(graph: Graph, entries: dict[str, dict[str, float]]) -> Iterator[HiddenFactor]:
    for name, loadings in entries.items():
        with located(f'the factor "{name}"'):
            if not name or name in graph.index:
                raise InputError("it needs a name that no variable has")
            graph.node_set(loadings)
        yield HiddenFactor(name, loadings)


def _pag(graph: Graph, text: str) -> Graph:
    with located('"pag"'):
        pag = Graph.parse(text)
    if pag.kind != "pag" or pag.nodes != graph.nodes:
        raise InputError('"pag" should be a PAG of the same variables as the graph')
    return pag


def _support(
    graph: Graph, stored: _Support, edges: list[_Edge], plausible: tuple[Relation, ...]
) -> Support:
    with located('"support"'):
        best = graph if stored.best is None else Graph.parse(stored.best)
        pairs = [{_pair(own, a, b) for a, _, b in own.edges} for own in (best, graph)]
        if best.nodes != graph.nodes or pairs[0] != pairs[1]:
            raise InputError('"best" should join the same variables as the graph')
        noise = {(graph.place(a), graph.place(b)): chance for a, b, chance in stored.noise}
        more = stored.missed, noise, stored.spurious, graph.node_set(stored.causeless)
    weighed = {}
    for place, edge in _numbered("edges", edges):
        if edge.presence is None or edge.direction is None:
            raise InputError(f'{place}: with "support", it needs "presence" and "direction"')
        pair = _pair(graph, edge.a, edge.b)
        forward = edge.direction if pair[0] == edge.a else 1 - edge.direction
        weighed[pair] = EdgeSupport(edge.presence, forward, edge.basis)
    known, certain = (
        _dag(graph, own or [[]] * len(graph.nodes), f'"{key}"')
        for key, own in (("known", stored.known), ("certain", stored.certain))
    )
    return Support(best, stored.trust, weighed, known, certain, plausible, *more)


def _dag(graph: Graph, parents: list[list[int]], place: str) -> Relation:
    size = len(graph.nodes)
    if len(parents) != size or not all(0 <= node < size for own in parents for node in own):
        raise InputError(f"{place} should list every node's parents, by number")
    with located(place):
        return Graph.from_parents(graph.nodes, [node_set(own) for own in parents]).links.parents
