"""What a graph alone says of a query: its formula, or what blocks it and what would help."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from docause.base.errors import InputError, unknown_name
from docause.graphs.graph import Graph
from docause.graphs.marks import ANCESTRAL
from docause.graphs.nodesets import NodeSet, components, members, step
from docause.graphs.text import quoted
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import Estimand, cut, estimands_of
from docause.identification.expressions import leaves
from docause.identification.id_algorithm import (
    OBSERVED,
    Hedge,
    Source,
    district_factor,
    identify_effect,
    needed_nodes,
    with_conditions_set,
)
from docause.identification.ida import (
    Member,
    deciding_member,
    distinct_members,
    envelope,
    open_edge,
    vague_member,
)
from docause.identification.query import Mention, Query, Term
from docause.identification.query_parser import parse_query
from docause.identification.rendering import Formula, Written
from docause.identification.simplifying import simple_effect

Targets = Iterable[str | Iterable[str]]

MAX_TARGET_SETS = 5_000
"""The cheapest experiment is NP-hard to find; past this many tries a plain one is proposed."""


@dataclass(frozen=True)
class Identification:
    """The formula and the member that it was read from, or else the reason that there is none."""

    formula: Formula | None = None
    member: Member | None = None
    obstacle: str = ""
    reason: Literal["graph", "hidden cause"] | None = None


class Help(NamedTuple):
    """An experiment that would give a part of an effect that can't be had otherwise."""

    targets: list[str]
    measure: list[str]


def is_identified(graph: Graph, query: Query | str, *, experiments: Targets = ()) -> bool:
    """Whether observed rows, with rows from these experiments, give the query one value."""
    estimands = estimands_of(graph, _plain(graph, query))
    sources = _sources(graph, experiments)
    return any(
        not any(
            isinstance(identify_effect(m.arrows, m.order, estimand, usable(m, sources)), Hedge)
            for estimand in estimands
        )
        for m in _deciding_members(graph, estimands, sources)
    )


def identify(graph: Graph, query: Query, sources: Sequence[Source] = OBSERVED) -> Identification:
    """The query's simplified formula in terms of these sources, or what blocks it."""
    estimands, obstacle = estimands_of(graph, query), ""
    for member in _deciding_members(graph, estimands, sources):
        own, terms = usable(member, sources), []
        for estimand, term in zip(estimands, query.terms, strict=True):
            effect = simple_effect(member.arrows, member.order, estimand, own)
            if isinstance(effect, Hedge):
                obstacle = obstacle or _hedge_text(graph, member, effect)
                break
            mean_of = estimand.outcomes if term.kind == "E" else 0
            terms.append(Written(effect, values_of(graph, term), mean_of))
        else:
            return Identification(Formula(graph.nodes, tuple(terms), query), member)
    hidden = obstacle or graph.kind in ANCESTRAL
    text = obstacle or _open_text(graph, estimands)
    return Identification(obstacle=text, reason="hidden cause" if hidden else "graph")


def usable(member: Member, sources: Sequence[Source]) -> list[Source]:
    """The sources whose experiments the member describes rightly."""
    return [
        source
        for source in sources
        if not source.setting & ~member.settable
        and not (member.loose and step(source.setting, member.loose) & ~source.setting)
    ]


def values_of(graph: Graph, term: Term) -> dict[int, Mention]:
    """A term's variables by index. A cause's own value comes after all the graph's nodes."""
    values = {graph.place(m.variable): m for m in term.outcomes + term.do + term.given}
    return values | {len(graph.nodes) + graph.place(m.variable): m for m in term.among}


def adjustment_sets(
    graph: Graph,
    query: Query | str,
    *,
    which: Literal["efficient", "minimal", "all"] = "minimal",
    unmeasured: Iterable[str] = (),
) -> Iterator[list[str]]:
    """The sets that adjustment works with in every member: the most efficient, minimal, or all."""
    if which not in ("efficient", "minimal", "all"):
        raise unknown_name("kind of adjustment set", which, ("efficient", "minimal", "all"))
    estimand, barred = estimands_of(graph, _plain(graph, query))[0], graph.node_set(unmeasured)
    if not estimand.causes:
        raise InputError("adjustment needs a query with do()")
    doors = back_doors(graph, estimand, barred)
    if not doors:
        return iter(())
    if which == "efficient":
        best = doors[0].most_efficient()
        found: Iterable[NodeSet] = [] if best is None else [best]
    else:
        found = doors[0].minimal_sets() if which == "minimal" else doors[0].all_sets()
    return (graph.names(one) for one in found if all(other.blocks(one) for other in doors[1:]))


def helpful_experiments(
    graph: Graph,
    query: Query | str,
    *,
    cost: Callable[[str], float] = lambda _: 1.0,
    experiments: Targets = (),
) -> list[Help] | None:
    """The experiments with the cheapest targets that together identify a query.

    None are needed if it is identified already; the result is None if no experiments of finite cost
    will do. Where directions are open, the one proposal is to set the query's own causes.
    """
    query, done = _plain(graph, query), list(experiments)
    if is_identified(graph, query, experiments=done):
        return []
    estimands, prices = estimands_of(graph, query), [cost(name) for name in graph.nodes]
    member = deciding_member(graph, estimands) or vague_member(graph, estimands)
    sources, needs = usable(member, _sources(graph, done)), dict[NodeSet, NodeSet]()
    for estimand in estimands:
        if estimand.natural:
            return None
        estimand = (
            with_conditions_set(member.arrows, estimand) if member.settable == -1 else estimand
        )
        for district in components(needed_nodes(member.arrows, estimand), member.arrows.spouses):
            if _obstacle(member, district, [source.setting for source in sources]):
                if (targets := _cheapest_targets(member, district, prices)) is None:
                    return None
                sources.append(Source(targets))
                needs[targets] = 0
        effect = identify_effect(member.arrows, member.order, estimand, sources)
        assert not isinstance(effect, Hedge)
        for leaf in leaves(effect):
            if leaf.setting in needs:
                needs[leaf.setting] |= leaf.free & ~leaf.setting
    return [Help(graph.names(set_), graph.names(seen)) for set_, seen in needs.items() if seen]


def _plain(graph: Graph, query: Query | str) -> Query:
    return parse_query(query).with_names(graph.index).plain("use `ask` for a query with")


def _sources(graph: Graph, experiments: Targets) -> list[Source]:
    return [*OBSERVED, *(Source(graph.node_set(targets)) for targets in experiments)]


def _deciding_members(
    graph: Graph, estimands: Sequence[Estimand], sources: Sequence[Source]
) -> Iterator[Member]:
    """The members that speak for the whole class. An experiment on the causes needs no graph."""
    if member := deciding_member(graph, estimands):
        yield member
    if graph.kind not in ("dag", "admg") and any(source.setting for source in sources):
        yield vague_member(graph, estimands)


def back_doors(graph: Graph, estimand: Estimand, barred: NodeSet) -> list[BackDoors]:
    """Those of each member that matters. A set must block all; with none, no set will do."""
    if graph.kind not in ANCESTRAL:
        member = deciding_member(graph, [estimand])
        found = [member] if member else distinct_members(graph, [estimand])
        return [BackDoors(one.arrows, estimand, barred | ~one.nodes) for one in found]
    outer, member = envelope(graph), deciding_member(graph, [estimand])
    possible = BackDoors(outer, estimand, barred)
    starts = (outer.children[cause] & outer.spouses[cause] for cause in members(estimand.causes))
    if member is None or any(start & possible.mediators for start in starts):
        return []
    return [BackDoors(member.arrows, estimand, possible.forbidden)] if possible.possible else []


def _obstacle(member: Member, district: NodeSet, settings: Sequence[NodeSet]) -> NodeSet:
    """The other nodes of a hedge for the district, or none if one of the settings gives it."""
    outer = ~district
    for setting in settings:
        if not setting & district:
            arrows = cut(member.arrows, into=setting)
            factor = district_factor(arrows, member.order, district, setting)
            if not isinstance(factor, Hedge):
                return 0
            outer = factor.outer
    return outer & ~district


def _cheapest_targets(member: Member, district: NodeSet, prices: Sequence[float]) -> NodeSet | None:
    """Uniform-cost search: some node of each hedge must be set (Akbari, Etesami, Kiyavash 2022)."""
    allowed = sum(1 << node for node, price in enumerate(prices) if price < math.inf)
    allowed &= member.settable & _obstacle(member, district, [0])
    if _obstacle(member, district, [allowed]):
        return None
    parents = step(district, member.arrows.parents) & allowed
    forced = parents & step(district, member.arrows.spouses)
    queue, tried = [(0.0, forced)], {forced}
    while len(tried) < MAX_TARGET_SETS:
        spent, targets = heapq.heappop(queue)
        if not (blocking := _obstacle(member, district, [targets])):
            return targets
        for node in members(blocking & allowed):
            if (larger := targets | 1 << node) not in tried:
                tried.add(larger)
                heapq.heappush(queue, (spent + prices[node], larger))
    for node in sorted(members(allowed), key=lambda node: -prices[node]):
        if not _obstacle(member, district, [allowed & ~(1 << node)]):
            allowed &= ~(1 << node)
    return allowed


def _hedge_text(graph: Graph, member: Member, hedge: Hedge) -> str:
    if member.settable != -1:
        return ""
    inner, others = some_names(graph, hedge.inner), some_names(graph, hedge.outer & ~hedge.inner)
    if not others:
        return f"no rows show {inner} left alone, with all their causes recorded"
    return (
        f"hidden common causes link {others} to {inner}, which they also affect (a hedge), "
        "so the effect can't be told from the confounding"
    )


def _open_text(graph: Graph, estimands: Sequence[Estimand]) -> str:
    if graph.kind in ANCESTRAL:
        return f"the {graph.kind.upper()} doesn't rule out hidden causes that would bias the effect"
    pdag = graph.to_pdag()
    pdag.apply_meek_rules()
    if edge := next(filter(None, (open_edge(pdag, estimand) for estimand in estimands)), None):
        a, b = (quoted(graph.nodes[node]) for node in edge)
        return f"the answer turns on edges whose direction is open, such as {a} -- {b}"
    return "the answer turns on edges that are open"


def some_names(graph: Graph, nodes: NodeSet) -> str:
    """The first few, for a message."""
    names = graph.names(nodes)
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
