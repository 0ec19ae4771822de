"""The set of experiments within a budget that orients most edges, or likeliest gives an answer.

What several experiments orient is the union of what each does (Ghassami et al. 2018), so the
choice is one of covering. Each component gives its best sets by price, and a knapsack joins them.
"""

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from operator import or_
from typing import NamedTuple

from docause.design.orientation.chain_component import ChainComponent, Dag, OutOfWorkError
from docause.design.orientation.query_component import QueryComponent
from docause.design.plan import rounded
from docause.graphs.markov_equivalence import extensions
from docause.graphs.nodesets import NodeSet, Relation, members, node_set

_MOST_DAGS = 256
_LEAST_DAGS = 8
_WORK = 400_000
_MOST_TRIED_IN_FULL = 12
_MOST_CANDIDATES = 48
_MOST_SETS = 400
_QUESTION_WORK = 500_000
_MOST_EDGES_CLOSED = 200
"""Past this, where Meek's rules are needed, only the edges that an experiment examines count."""


class TargetSet(NamedTuple):
    """Single-target experiments on some nodes of the graph, and what is expected of them."""

    cost: float = 0.0
    gain: float = 0.0
    targets: NodeSet = 0
    exact: bool = True


def best_within(components: Sequence[ChainComponent], budget: float, *, seed: int = 0) -> TargetSet:
    """The affordable set that is expected to orient most edges, the cheapest of equals."""
    generator, choices, exact = random.Random(seed), [TargetSet()], True
    for component in components:
        own = _best_sets(component, budget, generator)
        choices = _undominated(
            TargetSet(rounded(a.cost + b.cost), a.gain + b.gain, a.targets | b.targets)
            for a in choices
            for b in own
            if a.cost + b.cost <= budget * (1 + 1e-12)
        )
        exact = exact and own[0].exact and len(choices) <= _MOST_SETS
        choices = [*choices[: -1 : 1 + len(choices) // (_MOST_SETS + 1)], choices[-1]]
    return choices[-1]._replace(exact=exact)


def likeliest_within(
    component: QueryComponent, wanted: Relation, budget: float, *, seed: int = 0
) -> TargetSet:
    """The affordable set that is likeliest to identify a query, the cheapest of equals.

    Sets grow by one target at a time. Where there are too many, only those go on that orient most
    `wanted` edges for their cost, since a half-made set may have no chance at all yet.
    """
    generator, size = random.Random(seed), len(component.places)
    nodes = _candidates(component, budget, generator, wanted)
    dags, exact = _dags(component, nodes, generator) if nodes else ([], True)
    prices = {node: component.cost(component.start, node) for node in nodes}
    shown = {node: _arrows_shown(component, node, dags) for node in nodes}
    places = list(enumerate(component.places))
    needed = node_set(size * a + b for a, x in places for b, y in places if wanted[x] >> y & 1)
    width = max(_WORK // (max(len(nodes), 4) * max(len(dags), 1) * 2), 2)

    @cache
    def identifies(arrows: int) -> bool:
        return component.identifies(
            [arrows >> size * node & (1 << size) - 1 for node in range(size)]
        )

    def promise(chosen: NodeSet) -> float:
        cost, arrows = stage[chosen]
        return component.costs.utility(sum((own & needed).bit_count() for own in arrows), cost)

    best, stage = TargetSet(), {0: (0.0, [0] * len(dags))}
    component.allowance = _QUESTION_WORK
    with suppress(OutOfWorkError):
        while stage:
            exact, growing = exact and len(stage) <= width, {}
            for chosen in sorted(stage, key=promise, reverse=True)[:width]:
                cost, arrows = stage[chosen]
                chance = sum(map(identifies, arrows)) / max(len(dags), 1)
                if (chance, -cost) > (best.gain, -best.cost):
                    best = TargetSet(
                        cost, chance, node_set(component.places[n] for n in members(chosen))
                    )
                for node, price in prices.items() if chance < 1 else ():
                    more, total = chosen | 1 << node, rounded(cost + price)
                    within = total <= (budget if best.gain < 1 else best.cost) * (1 + 1e-12)
                    if within and more != chosen and more not in growing:
                        component.spend(len(dags) // 8)
                        growing[more] = total, list(map(or_, arrows, shown[node]))
            stage = growing
    return best._replace(exact=exact and not stage)


def _arrows_shown(component: ChainComponent, node: int, dags: Sequence[Dag]) -> list[int]:
    """For each DAG, one bit for each (effect, cause) that an experiment brings to light."""
    start, size = component.start, len(component.places)

    @cache
    def arrows(parents: NodeSet) -> int:
        if component.needs_meek_rules:  # what these force is worked out for a whole set at once
            children = members(component.measured(start, node) & ~parents)
            found = dict.fromkeys(children, 1 << node) | {node: parents}
        else:
            found = component.revealed(start, node, parents)
        return sum(causes << size * effect for effect, causes in found.items())

    return [arrows(dag[node] & component.measured(start, node)) for dag in dags]


def _undominated(choices: Iterable[TargetSet]) -> list[TargetSet]:
    """The gives that gain more than every cheaper one, cheapest first."""
    kept: list[TargetSet] = []
    for choice in sorted(choices, key=lambda choice: (choice.cost, -choice.gain, choice.targets)):
        if not kept or choice.gain > kept[-1].gain + 1e-9:
            kept.append(choice)
    return kept


def _best_sets(
    component: ChainComponent, budget: float, generator: random.Random
) -> list[TargetSet]:
    start = component.start
    nodes = _candidates(component, budget, generator)
    dags, listed = _dags(component, nodes, generator) if nodes else ([], True)
    prices = {node: component.cost(start, node) for node in nodes}
    covers = {node: _covered(component, node, dags) for node in nodes}
    in_full = len(nodes) <= _MOST_TRIED_IN_FULL
    sets = _every_set(prices, covers, budget) if in_full else _greedy_sets(prices, covers, budget)
    exact = in_full and listed and not component.needs_meek_rules
    return _undominated(
        TargetSet(
            cost,
            covered.bit_count() / max(len(dags), 1),
            node_set(component.places[node] for node in members(chosen)),
            exact,
        )
        for cost, covered, chosen in sets
    )


def _candidates(
    component: ChainComponent, budget: float, generator: random.Random, wanted: Relation = ()
) -> list[int]:
    """The affordable nodes. Of many, the ends of wanted edges and a spread of others."""
    start = component.start
    affordable = [
        node for node in component.promising(start) if component.cost(start, node) <= budget
    ]
    most = max(_MOST_CANDIDATES, _WORK // (_LEAST_DAGS * 8 * component.size(start)))
    if len(affordable) <= most:
        return affordable
    ends = [node for node in affordable if wanted and wanted[component.places[node]]]
    if 0 < len(ends) <= most:
        return list(dict.fromkeys(ends + affordable))[:most]
    chosen, usable = dict.fromkeys(affordable[:4]), set(affordable)
    parts, dag = [start], component.draw(generator)
    while parts and len(chosen) < most:
        part = max(parts, key=component.size)
        parts.remove(part)
        if (node := next((n for n in component.promising(part) if n in usable), None)) is not None:
            chosen[node] = None
            parts += component.after(part, node, dag).parts
        if not parts and (usable := usable - set(chosen)):
            parts, dag = [start], component.draw(generator)
    return list(chosen)


def _dags(
    component: ChainComponent, nodes: list[int], generator: random.Random
) -> tuple[list[Dag], bool]:
    """Every DAG of the component if there are few, and whether that is so; else a sample."""
    edges = component.size(component.start)
    if (
        edges <= 40
        and not component.start.arrows
        and component.count(component.start) <= _MOST_DAGS
    ):
        return list(extensions(component.pdag)), True
    outcomes = [2 ** component.measured(component.start, node).bit_count() for node in nodes]
    size = _MOST_DAGS
    while size > _LEAST_DAGS and (3 * size + sum(min(size, n) for n in outcomes)) * edges > _WORK:
        size //= 2
    return [component.draw(generator) for _ in range(size)], False


def _covered(component: ChainComponent, node: int, dags: Sequence[Dag]) -> int:
    """One bit for each edge in each DAG: whether the experiment orients it there."""
    start = component.start
    edges = component.edges(start)
    measured, shown, covered = component.measured(start, node), {}, 0
    if component.needs_meek_rules and component.size(start) > _MOST_EDGES_CLOSED:
        own = (
            at
            for at, (a, b) in enumerate(edges)
            if node in (a, b) and measured >> (a + b - node) & 1
        )
        shown = dict.fromkeys((dag[node] & measured for dag in dags), node_set(own))
    for dag in dags:
        if (parents := dag[node] & measured) not in shown:
            found = component.revealed(start, node, parents)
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
