"""The set of experiments within a budget that orients most edges, or likeliest gives an answer.

What several experiments orient is the union of what each does (Ghassami et al. 2018), so the
choice is one of covering. Each component offers its best sets by price, and a knapsack joins them.
"""

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from operator import or_
from typing import NamedTuple

from docause.design.orientation.chain_component import ChainComponent, OutOfWorkError, World
from docause.design.orientation.query_component import QueryComponent
from docause.design.plan import rounded
from docause.graphs.markov_equivalence import extensions
from docause.graphs.nodesets import NodeSet, Relation, members, node_set

_MOST_WORLDS = 256
_LEAST_WORLDS = 8
_WORK = 400_000
_MOST_TRIED_IN_FULL = 12
_MOST_CANDIDATES = 48
_MOST_OFFERS = 400
_QUESTION_WORK = 500_000
_MOST_EDGES_CLOSED = 200
"""On a larger tangled board, only the edges that an experiment examines itself are counted."""


class Offer(NamedTuple):
    """Single-target experiments on some nodes of the graph, and what is expected of them."""

    cost: float = 0.0
    gain: float = 0.0
    targets: NodeSet = 0
    exact: bool = True


def best_within(boards: Sequence[ChainComponent], budget: float, *, seed: int = 0) -> Offer:
    """The affordable set that is expected to orient most edges, the cheapest of equals."""
    generator, offers, exact = random.Random(seed), [Offer()], True
    for board in boards:
        own = _offers(board, budget, generator)
        offers = _undominated(
            Offer(rounded(a.cost + b.cost), a.gain + b.gain, a.targets | b.targets)
            for a in offers
            for b in own
            if a.cost + b.cost <= budget * (1 + 1e-12)
        )
        exact = exact and own[0].exact and len(offers) <= _MOST_OFFERS
        offers = [*offers[: -1 : 1 + len(offers) // (_MOST_OFFERS + 1)], offers[-1]]
    return offers[-1]._replace(exact=exact)


def likeliest_within(
    board: QueryComponent, wanted: Relation, budget: float, *, seed: int = 0
) -> Offer:
    """The affordable set that is likeliest to identify a query, the cheapest of equals.

    Sets grow by one target at a time. Where there are too many, only those go on that orient most
    `wanted` edges for their cost, since a half-made set may have no chance at all yet.
    """
    generator, size = random.Random(seed), len(board.places)
    nodes = _candidates(board, budget, generator, wanted)
    worlds, exact = _worlds(board, nodes, generator) if nodes else ([], True)
    prices = {node: board.cost(board.start, node) for node in nodes}
    shown = {node: _arrows_shown(board, node, worlds) for node in nodes}
    places = list(enumerate(board.places))
    needed = node_set(size * a + b for a, x in places for b, y in places if wanted[x] >> y & 1)
    width = max(_WORK // (max(len(nodes), 4) * max(len(worlds), 1) * 2), 2)

    @cache
    def identifies(arrows: int) -> bool:
        return board.identifies([arrows >> size * node & (1 << size) - 1 for node in range(size)])

    def promise(chosen: NodeSet) -> float:
        cost, arrows = stage[chosen]
        return board.costs.utility(sum((own & needed).bit_count() for own in arrows), cost)

    best, stage = Offer(), {0: (0.0, [0] * len(worlds))}
    board.allowance = _QUESTION_WORK
    with suppress(OutOfWorkError):
        while stage:
            exact, growing = exact and len(stage) <= width, {}
            for chosen in sorted(stage, key=promise, reverse=True)[:width]:
                cost, arrows = stage[chosen]
                chance = sum(map(identifies, arrows)) / max(len(worlds), 1)
                if (chance, -cost) > (best.gain, -best.cost):
                    best = Offer(cost, chance, node_set(board.places[n] for n in members(chosen)))
                for node, price in prices.items() if chance < 1 else ():
                    more, total = chosen | 1 << node, rounded(cost + price)
                    within = total <= (budget if best.gain < 1 else best.cost) * (1 + 1e-12)
                    if within and more != chosen and more not in growing:
                        board.spend(len(worlds) // 8)
                        growing[more] = total, list(map(or_, arrows, shown[node]))
            stage = growing
    return best._replace(exact=exact and not stage)


def _arrows_shown(board: ChainComponent, node: int, worlds: Sequence[World]) -> list[int]:
    """For each world, one bit for each (effect, cause) that an experiment brings to light."""
    start, size = board.start, len(board.places)

    @cache
    def arrows(parents: NodeSet) -> int:
        if board.tangled:  # what these force is worked out for a whole set at once
            children = members(board.measured(start, node) & ~parents)
            found = dict.fromkeys(children, 1 << node) | {node: parents}
        else:
            found = board.revealed(start, node, parents)
        return sum(causes << size * effect for effect, causes in found.items())

    return [arrows(world[node] & board.measured(start, node)) for world in worlds]


def _undominated(offers: Iterable[Offer]) -> list[Offer]:
    """The offers that gain more than every cheaper one, cheapest first."""
    kept: list[Offer] = []
    for offer in sorted(offers, key=lambda offer: (offer.cost, -offer.gain, offer.targets)):
        if not kept or offer.gain > kept[-1].gain + 1e-9:
            kept.append(offer)
    return kept


def _offers(board: ChainComponent, budget: float, generator: random.Random) -> list[Offer]:
    start = board.start
    nodes = _candidates(board, budget, generator)
    worlds, listed = _worlds(board, nodes, generator) if nodes else ([], True)
    prices = {node: board.cost(start, node) for node in nodes}
    covers = {node: _covered(board, node, worlds) for node in nodes}
    in_full = len(nodes) <= _MOST_TRIED_IN_FULL
    sets = _every_set(prices, covers, budget) if in_full else _greedy_sets(prices, covers, budget)
    exact = in_full and listed and not board.tangled
    return _undominated(
        Offer(
            cost,
            covered.bit_count() / max(len(worlds), 1),
            node_set(board.places[node] for node in members(chosen)),
            exact,
        )
        for cost, covered, chosen in sets
    )


def _candidates(
    board: ChainComponent, budget: float, generator: random.Random, wanted: Relation = ()
) -> list[int]:
    """The affordable nodes. On a large board, the ends of wanted edges and a spread of others."""
    start = board.start
    affordable = [node for node in board.promising(start) if board.cost(start, node) <= budget]
    most = max(_MOST_CANDIDATES, _WORK // (_LEAST_WORLDS * 8 * board.size(start)))
    if len(affordable) <= most:
        return affordable
    ends = [node for node in affordable if wanted and wanted[board.places[node]]]
    if 0 < len(ends) <= most:
        return list(dict.fromkeys(ends + affordable))[:most]
    chosen, usable = dict.fromkeys(affordable[:4]), set(affordable)
    parts, world = [start], board.draw(generator)
    while parts and len(chosen) < most:
        part = max(parts, key=board.size)
        parts.remove(part)
        if (node := next((n for n in board.promising(part) if n in usable), None)) is not None:
            chosen[node] = None
            parts += board.after(part, node, world).parts
        if not parts and (usable := usable - set(chosen)):
            parts, world = [start], board.draw(generator)
    return list(chosen)


def _worlds(
    board: ChainComponent, nodes: list[int], generator: random.Random
) -> tuple[list[World], bool]:
    """Every DAG of the board if there are few, and whether that is so; else a sample."""
    edges = board.size(board.start)
    if edges <= 40 and not board.start.arrows and board.count(board.start) <= _MOST_WORLDS:
        return list(extensions(board.pdag)), True
    outcomes = [2 ** board.measured(board.start, node).bit_count() for node in nodes]
    size = _MOST_WORLDS
    while size > _LEAST_WORLDS and (3 * size + sum(min(size, n) for n in outcomes)) * edges > _WORK:
        size //= 2
    return [board.draw(generator) for _ in range(size)], False


def _covered(board: ChainComponent, node: int, worlds: Sequence[World]) -> int:
    """One bit for each edge in each world: whether the experiment orients it there."""
    start = board.start
    edges = board.edges(start)
    measured, shown, covered = board.measured(start, node), {}, 0
    if board.tangled and board.size(start) > _MOST_EDGES_CLOSED:
        own = (
            at
            for at, (a, b) in enumerate(edges)
            if node in (a, b) and measured >> (a + b - node) & 1
        )
        shown = dict.fromkeys((world[node] & measured for world in worlds), node_set(own))
    for world in worlds:
        if (parents := world[node] & measured) not in shown:
            found = board.revealed(start, node, parents)
            hits = (at for at, (a, b) in enumerate(edges) if (found[a] >> b | found[b] >> a) & 1)
            shown[parents] = node_set(hits)
        covered = covered << len(edges) | shown[parents]
    return covered


Choice = tuple[float, int, NodeSet]
"""A set's cost, the bits that it covers, and its nodes."""


def _every_set(prices: dict[int, float], covers: dict[int, int], budget: float) -> list[Choice]:
    sets: list[Choice] = [(0.0, 0, 0)]
    for node, price in prices.items():
        sets += [
            (cost + price, covered | covers[node], chosen | 1 << node)
            for cost, covered, chosen in sets
            if cost + price <= budget * (1 + 1e-12) and covers[node] & ~covered
        ]
    return sets


def _greedy_sets(prices: dict[int, float], covers: dict[int, int], budget: float) -> list[Choice]:
    """Each single node, and each stage of adding the node that covers most for its price."""
    sets: list[Choice] = [(price, covers[node], 1 << node) for node, price in prices.items()]
    cost, covered, chosen = 0.0, 0, 0
    while True:
        sets.append((cost, covered, chosen))
        worth = {
            node: more.bit_count() / (price or 1e-30)
            for node, price in prices.items()
            if cost + price <= budget and (more := covers[node] & ~covered)
        }
        if not worth:
            return sets
        node = max(worth, key=worth.__getitem__)
        cost, covered, chosen = cost + prices[node], covered | covers[node], chosen | 1 << node
