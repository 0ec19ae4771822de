"""The few DAGs of a Markov equivalence class that matter to a query.

This is IDA (Maathuis, Kalisch and Bühlmann 2009), with Guo and Perković's (2021) enumeration.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from docause.graphs.graph import Graph
from docause.graphs.marks import ANCESTRAL
from docause.graphs.nodesets import (
    NodeSet,
    Relation,
    first,
    members,
    reach,
    reverse,
    step,
    topological_order,
)
from docause.graphs.partial import widened
from docause.graphs.pdag import Pdag
from docause.graphs.separation import Adjacency, connected, representative
from docause.identification.estimand import Estimand, cut, seeing_is_setting, with_effective_causes
from docause.identification.id_algorithm import Hedge, identify_effect
from docause.identification.idp import identified_in_pag, pag_envelope

MAX_MEMBERS = 512
"""Past this many different effects, bounds come from what holds in any graph."""


class Member(NamedTuple):
    """A semi-Markovian model that gives the same answer as some of a class's graphs."""

    arrows: Adjacency
    order: Sequence[int]
    envelope: Adjacency
    """Every arrow that may be there. It decides which experiments' rows can be pooled."""
    loose: Relation = ()
    """Edges given an arbitrary direction, which the rows of an experiment might contradict."""
    settable: NodeSet = -1
    """The nodes for which `arrows` say what an experiment does."""
    nodes: NodeSet = -1
    """The nodes that `arrows` speak of at all."""


def deciding_member(graph: Graph, estimands: Sequence[Estimand]) -> Member | None:
    """One member whose answer every member shares, or None if they may differ."""
    graph = widened(graph)
    if graph.kind in ANCESTRAL:
        if not all(identified_in_pag(graph, estimand) for estimand in estimands):
            return None
        return _member(representative(graph))._replace(envelope=pag_envelope(graph), settable=0)
    if graph.kind != "cpdag":
        arrows = Adjacency(graph.links.parents, graph.links.children, _spouses(graph))
        return Member(arrows, graph.order, arrows)
    pdag, spouses = _closed(graph), _spouses(graph)
    if not _fragile(graph, estimands):
        same = all(_same_throughout(pdag, spouses, estimand) for estimand in estimands)
        return next(_extended([pdag], spouses)) if same else None
    found = distinct_members(graph, estimands)
    effects = {
        tuple(identify_effect(m.arrows, m.order, estimand) for estimand in estimands) for m in found
    }
    if len(found) == 1:
        return found[0]
    if len(effects) > 1 or any(isinstance(effect, Hedge) for effect in effects.pop()):
        return None
    # They agree on what observation gives, but may still differ in what an experiment does.
    return found[0]._replace(envelope=envelope(graph), settable=0)


def distinct_members(graph: Graph, estimands: Sequence[Estimand]) -> list[Member]:
    """Members that between them give every answer that the graph allows."""
    graph = widened(graph)
    if graph.kind != "cpdag":
        return [deciding_member(graph, estimands) or vague_member(graph, estimands)]
    if _fragile(graph, estimands):
        cases = _fragile_members(graph, estimands)
    else:
        cases = _extended(_split(_closed(graph), estimands), _spouses(graph))
    found = list(islice(cases, MAX_MEMBERS + 1))
    return found if 0 < len(found) <= MAX_MEMBERS else [vague_member(graph, estimands)]


def vague_member(graph: Graph, estimands: Sequence[Estimand]) -> Member:
    """A model of the query's own variables that says only which come before the causes."""
    outer, whole = envelope(graph), _variables(estimands)
    causes, idle = _causes(outer, estimands)
    seen = causes & (estimands[0].seen | estimands[-1].seen)
    after = reach(causes, outer.children) & whole & ~causes & ~idle
    tiers = [whole & ~causes & ~after & ~idle, causes & ~seen, seen, after, idle]
    spouses = [whole & ~(1 << n) if whole >> n & 1 else 0 for n in range(len(graph.nodes))]
    member = _member(_complete(len(graph.nodes), tiers)._replace(spouses=spouses))
    return member._replace(envelope=outer, settable=causes | idle, nodes=whole)


def graph_of_member(graph: Graph, member: Member) -> Graph:
    """The member as a DAG or a semi-Markovian model."""
    names, (parents, _, spouses) = graph.nodes, member.arrows
    edges = [
        (names[a], mark, names[b])
        for b in range(len(names))
        for mark, ends in (("->", parents[b]), ("<->", spouses[b] & (1 << b) - 1))
        for a in members(ends)
    ]
    return Graph(edges, nodes=names)


def envelope(graph: Graph) -> Adjacency:
    """Every arrow that some member may have. It has cycles, and separates only what all do."""
    graph = widened(graph)
    if graph.kind in ANCESTRAL:
        return pag_envelope(graph)
    return _envelope(_closed(graph), _spouses(graph))


def open_edge(pdag: Pdag, estimand: Estimand) -> tuple[int, int] | None:
    """An undirected edge at a cause that starts a possibly causal path to something seen.

    The joint effect is the same in all members just when there is none (Perković 2020). The search
    follows unshielded paths, shortest first, which keeps the cases few (Guo and Perković 2021).
    """
    for cause in members(estimand.causes):
        starts = pdag.neighbours[cause] & ~estimand.causes
        within = ~(estimand.causes | pdag.parents[cause] | starts)
        walks = [(start, start, 0) for start in members(starts)]
        taken: dict[int, NodeSet] = {}
        for start, node, shielded in walks:
            if estimand.seen >> node & 1:
                return cause, start
            ahead = (pdag.children[node] | pdag.neighbours[node]) & within & ~shielded
            ahead &= ~taken.get(node, 0)
            taken[node] = taken.get(node, 0) | ahead
            walks += [(start, to, pdag.adjacent[node] | 1 << node) for to in members(ahead)]
    return None


def _same_throughout(pdag: Pdag, spouses: Relation, estimand: Estimand) -> bool:
    """With conditions, a cause with an open edge may still be one that could as well be seen.

    That is the only way out (LaPlante and Perković 2025).
    """
    while edge := open_edge(pdag, estimand):
        if estimand.natural or not estimand.given:
            return False
        if not seeing_is_setting(_envelope(pdag, spouses), estimand, edge[0]):
            for count, member in enumerate(_extended(_split(pdag, [estimand]), spouses)):
                if count > MAX_MEMBERS or not seeing_is_setting(member.arrows, estimand, edge[0]):
                    return False
        estimand = estimand.watching(1 << edge[0])
    return True


def _split(pdag: Pdag, estimands: Sequence[Estimand], fragile: NodeSet = 0) -> Iterator[Pdag]:
    """Subclasses with no open edge for any estimand, and no undirected edge at a `fragile` node."""
    stack = [pdag]
    while stack:
        graph = stack.pop()
        loose = ((n, first(graph.neighbours[n])) for n in members(fragile) if graph.neighbours[n])
        edge = next(
            filter(None, (open_edge(graph, estimand) for estimand in estimands)), next(loose, None)
        )
        if edge is None:
            yield graph
            continue
        for cause, effect in (edge[::-1], edge):
            branch = graph.copy()
            branch.orient(cause, effect)
            branch.apply_meek_rules(1 << cause | 1 << effect)
            stack.append(branch)


def _extended(cases: Iterable[Pdag], spouses: Relation) -> Iterator[Member]:
    for case in cases:
        if (parents := case.extension()) is not None:
            member = _member(Adjacency(parents, reverse(parents), spouses))
            yield member._replace(loose=case.neighbours)


def _fragile(graph: Graph, estimands: Sequence[Estimand]) -> NodeSet:
    """The possible ancestors of the query at which members may differ in their independences."""
    links, spouses = graph.links, _spouses(graph)
    if not any(links.unsure) and not any(spouses):
        return 0
    above = reach(_variables(estimands), envelope(graph).parents)
    nodes = members(above)
    return sum(1 << n for n in nodes if links.unsure[n] or (spouses[n] and links.neighbours[n]))


def _fragile_members(graph: Graph, estimands: Sequence[Estimand]) -> Iterator[Member]:
    outer, pdag = envelope(graph), _closed(graph)
    causes, idle = _causes(outer, estimands)
    if not causes:
        yield vague_member(graph, estimands)
    elif causes.bit_count() == 1 and not idle and not step(causes, outer.spouses):
        yield from _local_members(pdag, outer, first(causes), _variables(estimands) & ~causes)
    else:
        fragile = _fragile(graph, estimands)
        pairs = [(a, b) for a in members(fragile) for b in members(graph.links.unsure[a]) if a < b]
        for member in _extended(_split(pdag, estimands, fragile), outer.spouses):
            for parents in _with_edges(member.arrows.parents, pairs):
                arrows = Adjacency(parents, reverse(parents), outer.spouses)
                yield _member(arrows)._replace(loose=member.loose)


def _local_members(pdag: Pdag, outer: Adjacency, cause: int, seen: NodeSet) -> Iterator[Member]:
    """The effect of one unconfounded cause turns on its parents alone, whatever else is open."""
    sure = pdag.parents[cause]
    apart = cut(outer, into=1 << cause, out_of=1 << cause)
    relevant = seen
    while more := connected(apart, relevant, sure & ~seen) & outer.parents[cause] & ~relevant:
        relevant |= more
    unsure = outer.parents[cause] & ~sure & ~pdag.neighbours[cause] & relevant
    pairs = [(other, cause) for other in members(unsure)]
    done = set()
    for case in _split(pdag, [], 1 << cause):
        for parents in _with_edges(case.parents, pairs):
            before = parents[cause] & (sure | relevant)
            if before not in done:
                done.add(before)
                yield _local_member(outer, before, 1 << cause, seen)


def _local_member(outer: Adjacency, parents: NodeSet, cause: NodeSet, others: NodeSet) -> Member:
    """A model that says only that these are the cause's parents."""
    arrows = _complete(len(outer.parents), [parents, cause, others & ~parents & ~cause])
    return _member(arrows)._replace(envelope=outer, settable=cause, nodes=parents | cause | others)


def _with_edges(parents: Relation, pairs: Sequence[tuple[int, int]]) -> Iterator[Relation]:
    """The DAG with an edge on each pair, in every acyclic way. No edge is a special case of one."""
    stack = [(list(parents), 0)]
    while stack:
        graph, placed = stack.pop()
        if placed == len(pairs):
            yield graph
            continue
        for cause, effect in (pairs[placed], pairs[placed][::-1]):
            if not reach(1 << cause, graph) >> effect & 1:
                branch = graph[:]
                branch[effect] |= 1 << cause
                stack.append((branch, placed + 1))


def _complete(size: int, tiers: Sequence[NodeSet]) -> Adjacency:
    parents, earlier = [0] * size, 0
    for tier in tiers:
        for node in members(tier):
            parents[node] = earlier
            earlier |= 1 << node
    return Adjacency(parents, reverse(parents), [0] * size)


def _variables(estimands: Sequence[Estimand]) -> NodeSet:
    return estimands[0].variables | estimands[-1].variables


def _causes(outer: Adjacency, estimands: Sequence[Estimand]) -> tuple[NodeSet, NodeSet]:
    """The causes that may have an effect in some term, and the others."""
    one, other = (with_effective_causes(outer, estimands[end]).causes for end in (0, -1))
    return one | other, (estimands[0].causes | estimands[-1].causes) & ~one & ~other


def _member(arrows: Adjacency) -> Member:
    return Member(arrows, topological_order(arrows.parents, arrows.children), arrows)


def _closed(graph: Graph) -> Pdag:
    pdag = graph.to_pdag()
    pdag.apply_meek_rules()
    return pdag


def _spouses(graph: Graph) -> Relation:
    links = graph.links
    if not any(links.possible_spouses):
        return links.spouses
    return [a | b for a, b in zip(links.spouses, links.possible_spouses, strict=True)]


def _envelope(pdag: Pdag, spouses: Relation) -> Adjacency:
    parents = [around & ~down for around, down in zip(pdag.adjacent, pdag.children, strict=True)]
    children = [around & ~up for around, up in zip(pdag.adjacent, pdag.parents, strict=True)]
    return Adjacency(parents, children, spouses)
