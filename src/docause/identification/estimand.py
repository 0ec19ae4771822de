"""A query's terms as sets of nodes, and the graph operations that identification is built from."""

from dataclasses import replace
from typing import NamedTuple

from docause.base.errors import InputError
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, reach, step
from docause.graphs.separation import Adjacency, connected
from docause.identification.query import Mention, Query, Term


class Estimand(NamedTuple):
    """P(outcomes | do(causes), given), among those with stated values of the `natural` causes."""

    outcomes: NodeSet
    causes: NodeSet = 0
    given: NodeSet = 0
    natural: NodeSet = 0

    @property
    def seen(self) -> NodeSet:
        """The variables whose joint distribution under the intervention gives the answer."""
        return self.outcomes | self.given | self.natural

    @property
    def variables(self) -> NodeSet:
        """Every variable that the term names."""
        return self.outcomes | self.given | self.causes

    def watching(self, causes: NodeSet) -> "Estimand":
        """The estimand with these causes seen and not set."""
        return self._replace(causes=self.causes & ~causes, given=self.given | causes)


def estimands_of(graph: Graph, query: Query) -> list[Estimand]:
    """The estimand of each term. A name that the graph lacks is an error."""
    estimands = []
    for term in query.terms:
        parts = (term.outcomes, term.do, term.given, term.among)
        estimand = Estimand(
            *[graph.node_set([m.variable for m in part]) if part else 0 for part in parts]
        )
        estimands.append(
            estimand.watching(estimand.causes)._replace(natural=0)
            if term.changes_nothing
            else estimand
        )
    return estimands


def ranges_of(term: Term) -> dict[str, list[Mention]]:
    """The term's ranges on each variable, by the name of the node that says if they are met."""
    ranges: dict[str, list[Mention]] = {}
    for mention in term.given:
        if mention.sign != "=":
            ranges.setdefault(mention.variable, []).append(mention)
    return {" and ".join(map(str, own)): own for own in ranges.values()}


def with_ranges_as_nodes(graph: Graph, query: Query) -> tuple[Graph, Query]:
    """Each range becomes a child of its variable, so that it is a condition like any other."""
    if not query.ranges:
        return graph, query
    estimands_of(graph, query)
    ranges = {name: own for term in query.terms for name, own in ranges_of(term).items()}
    if taken := [name for name in ranges if name in graph.index]:
        raise InputError(f"{taken[0]} is also the name of a variable, which goes in double quotes")
    edges = [*graph.edges, *((own[0].variable, "->", name) for name, own in ranges.items())]
    terms = tuple(
        replace(term, given=(*plain, *(Mention(name, "yes") for name in ranges_of(term))))
        for term in query.terms
        for plain in [[mention for mention in term.given if mention.sign == "="]]
    )
    nodes = [*graph.nodes, *ranges]
    return Graph(edges, nodes=nodes, kind=graph.kind), replace(query, terms=terms)


def cut(arrows: Adjacency, *, into: NodeSet = 0, out_of: NodeSet = 0) -> Adjacency:
    """The graph without the arrowheads at `into` and without the arrows that leave `out_of`."""
    if not into | out_of:
        return arrows
    parents, children, spouses = map(list, arrows)
    for node in members(step(into, arrows.parents)):
        children[node] &= ~into
    for node in members(step(into, arrows.spouses)):
        spouses[node] &= ~into
    for node in members(step(out_of, arrows.children)):
        parents[node] &= ~out_of
    for node in members(into):
        parents[node] = spouses[node] = 0
    for node in members(out_of):
        children[node] = 0
    return Adjacency(parents, children, spouses)


def seeing_is_setting(arrows: Adjacency, estimand: Estimand, node: int) -> bool:
    """Rule 2 of the do-calculus: whether it is all one if a cause or condition is seen or set."""
    others = estimand.causes & ~(1 << node)
    graph = cut(arrows, into=others, out_of=1 << node)
    known = (others | estimand.given) & ~(1 << node)
    return not connected(graph, 1 << node, known) & estimand.outcomes


def with_causes_watched(arrows: Adjacency, estimand: Estimand) -> Estimand:
    """The same quantity, with as many causes as possible turned into conditions."""
    while not estimand.natural:
        node = next(
            (n for n in members(estimand.causes) if seeing_is_setting(arrows, estimand, n)), None
        )
        if node is None:
            break
        estimand = estimand.watching(1 << node)
    return estimand


def with_effective_causes(arrows: Adjacency, estimand: Estimand) -> Estimand:
    """The estimand without the causes that have no path of their own to anything in it."""
    needed = reach(estimand.seen & ~estimand.natural, arrows.parents, ~estimand.causes)
    effective = sum(
        1 << node for node in members(estimand.causes) if arrows.children[node] & needed
    )
    idle = estimand.natural & ~effective
    return Estimand(
        estimand.outcomes, effective, estimand.given | idle, estimand.natural & effective
    )
