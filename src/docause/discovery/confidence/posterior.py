"""Draws from a result's support: whole DAGs, or only what comes before a query's causes."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from docause.discovery.amending import pair_of
from docause.discovery.confidence.support import Arrow, Support
from docause.discovery.knowledge.order import class_of, joined, orient_by_order
from docause.graphs.markov_equivalence import draw
from docause.graphs.nodesets import NodeSet, Relation, members, reach, reverse, step
from docause.graphs.pdag import Pdag

_DRAWS = 64
"""From the plausible classes. Three times as many are drawn where any order may hold."""

_LEVELS = 8
_GOLDEN = (math.sqrt(5) - 1) / 2
"""Its multiples fill the unit interval evenly."""


class Ordering(NamedTuple):
    """One way in which the variables may stand to the causes."""

    before: tuple[NodeSet, ...]
    """For each cause, all that comes before it."""
    weight: float
    graph: Pdag
    """The graph that it was drawn from."""


def drawn_dags(support: Support, count: int, seed: int = 0) -> list[Relation]:
    """Equally weighted DAGs, as the parents of each node."""
    generator, dags = random.Random(seed), list[Relation]()
    graphs, weights = zip(*_partial_graphs(support), strict=True)
    total, start = 0.0, generator.random()
    for graph, weight in zip(graphs, weights, strict=True):
        total += weight * count
        while len(dags) + start < total and len(dags) < count:
            if graph.colliders_known:
                dags.append(draw(graph, generator))
            else:
                steps = joined(graph.parents, support.known)
                dags.append(oriented(graph, sequence(steps, generator.random)))
    generator.shuffle(dags)
    return dags


def orderings(
    support: Support, causes: Sequence[int], outcomes: NodeSet, seed: int = 0
) -> list[Ordering]:
    """Weighted draws of what comes before each cause.

    Within a class, each open edge at a cause is turned by a fair coin, those toward an outcome
    first. So a direction that no rows can show keeps its weight however few members have it.
    """
    generator, drawn = random.Random(seed), list[Ordering]()
    for graph, weight in _partial_graphs(support):
        count = math.ceil(weight * _DRAWS * (1 if graph.colliders_known else 3))
        branches = _Branches(graph, causes, outcomes, support.known)
        count = max(count, 4) if branches.open else count
        for number in range(count):
            own, up, down = branches.leaf(generator, number)
            before = _cuts(causes, up, down, generator)
            drawn.append(Ordering(before, weight / count, own))
    return drawn


def sequence(steps: Relation, priority: Callable[[], float]) -> list[int]:
    """The nodes by their priorities, each waiting for its `steps`, unless those form a cycle."""
    keys = [(priority(), node) for node in range(len(steps))]
    below, placed, result = reverse(steps), 0, list[int]()
    ready = sorted(key for key in keys if not steps[key[1]])
    while len(result) < len(steps):
        _, node = heapq.heappop(ready) if ready else min(k for k in keys if not placed >> k[1] & 1)
        result.append(node)
        placed |= 1 << node
        for child in members(below[node] & ~placed):
            if not steps[child] & ~placed:
                heapq.heappush(ready, keys[child])
    return result


def oriented(graph: Pdag, order: Sequence[int]) -> list[NodeSet]:
    """The parents of each node if every edge follows this order."""
    parents, placed = [0] * len(order), 0
    for node in order:
        parents[node] = placed & (
            graph.parents[node] | graph.children[node] | graph.neighbours[node]
        )
        placed |= 1 << node
    return parents


def add_arrow(graph: Pdag, arrow: Arrow, known: Relation) -> bool:
    """Orient an open edge and all that follows from it. False if the graph rules that way out."""
    a, b = arrow
    if graph.neighbours[a] >> b & 1:
        if reach(1 << a, joined(graph.parents, known)) >> b & 1:
            return False
        graph.orient(a, b)
        graph.apply_meek_rules(1 << a | 1 << b)
        if graph.colliders_known and any(known):
            orient_by_order(graph, known)
    return not graph.parents[a] >> b & 1


def _partial_graphs(support: Support) -> Iterator[tuple[Pdag, float]]:
    """The parts of the mixture, each with the arrows that it fixes, and their weights.

    An arrow from the noise with the chance p is fixed in a share 2p - 1 of each part, and is left
    to a coin in the rest. The weakest fail first.
    """
    arrows = sorted(support.noise, key=support.noise.__getitem__, reverse=True)
    margins, turn = [2 * support.noise[arrow] - 1 for arrow in arrows], 0
    for graph, weight in _without_noise(support):
        slices = math.ceil(weight * _DRAWS)
        levels, turn = [(0.5 + (turn + at) * _GOLDEN) % 1 for at in range(slices)], turn + slices
        held = Counter(sum(margin > level for margin in margins) for level in levels)
        done = 0
        for count, times in sorted(held.items()):
            graph = graph.copy() if count else graph
            for arrow in arrows[done:count]:
                add_arrow(graph, arrow, support.known)
            done = count
            yield graph, weight * (times / slices)


def _without_noise(support: Support) -> Iterator[tuple[Pdag, float]]:
    best, known = support.best, support.known if any(support.known) else ()
    if best.kind == "cpdag" and support.plausible:
        shown, classes = joined(support.certain, known), dict[tuple[NodeSet, ...], Pdag]()
        times = Counter[tuple[NodeSet, ...]]()
        for dag, count in Counter(map(tuple, support.plausible)).items():
            own = class_of(dag, (), shown, known)
            classes.setdefault(key := (*own.parents, *own.neighbours), own)
            times[key] += count
        for key, count in times.items():
            yield classes[key], support.trust * count / len(support.plausible)
        if support.trust < 1:
            yield _keeping(support, math.inf), 1 - support.trust
        return
    # Without plausible DAGs, each arrow has its own chance, and the weakest fail first.
    levels = Counter(
        min((own for own in _margins(support) if own > (level + 0.5) / _LEVELS), default=math.inf)
        for level in range(_LEVELS)
    )
    for level, count in levels.items():
        yield _keeping(support, level), count / _LEVELS


def _margins(support: Support) -> list[float]:
    arrows = [edge for edge in support.edges.values() if edge.basis == "observation"]
    return [support.trust, *(abs(2 * edge.forward - 1) for edge in arrows)]


def _keeping(support: Support, level: float) -> Pdag:
    """The best graph with the arrows that are certain, and those that lead by this margin."""
    best = support.best
    pdag, whole = Pdag.undirected([0] * len(best.nodes)), best.kind == "cpdag"
    for first, mark, second in best.edges:
        a, b = best.index[first], best.index[second]
        if mark in ("??", "<?>") or (mark == "<->" and best.kind != "pag"):
            continue
        for one, other in ((a, b), (b, a)):
            pdag.neighbours[one] |= 1 << other
            pdag.adjacent[one] |= 1 << other
        if mark in ("->", "o->"):
            edge = support.edges[pair_of(best.nodes, a, b)]
            margin = 0 if edge.basis == "noise" else abs(2 * edge.forward - 1)
            if support.certain[b] >> a & 1 or margin >= level:
                pdag.orient(a, b)
            else:
                whole = False
    if whole and level <= support.trust and not any(best.links.unsure):
        pdag.apply_meek_rules()
    else:
        pdag.colliders_known = False
    return pdag


class _Branches:
    """A graph's ways of orienting the causes' edges, each worked out once."""

    def __init__(self, graph: Pdag, causes: Sequence[int], outcomes: NodeSet, known: Relation):
        self._known = known if any(known) else ()
        self._graphs: dict[tuple[tuple[int, int], ...], Pdag] = {(): graph}
        self._steps: dict[int, tuple[Relation, Relation]] = {}
        edges = [(cause, other) for cause in causes for other in members(graph.neighbours[cause])]
        self.open = edges if graph.colliders_known else []
        self._distance = dict.fromkeys(range(len(graph.parents)), len(graph.parents))
        near = frontier = outcomes if self.open else 0
        for distance in range(len(graph.parents)):
            self._distance |= dict.fromkeys(members(frontier), distance)
            frontier = step(frontier, graph.adjacent) & ~near & ~sum(1 << n for n in causes)
            near |= frontier
            if not frontier:
                break

    def leaf(self, generator: random.Random, number: int) -> tuple[Pdag, Relation, Relation]:
        """One way, with the steps up and down from each node. `number` turns the first coins."""
        path: tuple[tuple[int, int], ...] = ()
        for a, b in sorted(self.open, key=lambda e: (self._distance[e[1]], generator.random())):
            if self._graphs[path].neighbours[a] >> b & 1:
                heads = number >> len(path) & 1 if len(path) < 2 else generator.getrandbits(1)
                path = self._turned(path, *((a, b) if heads else (b, a)))
        graph = self._graphs[path]
        if id(graph) not in self._steps:
            up = joined(graph.parents, self._known)
            self._steps[id(graph)] = up, reverse(up) if self._known else graph.children
        return graph, *self._steps[id(graph)]

    def _turned(
        self, path: tuple[tuple[int, int], ...], a: int, b: int
    ) -> tuple[tuple[int, int], ...]:
        if (longer := (*path, (a, b))) not in self._graphs:
            graph = self._graphs[longer] = self._graphs[path].copy()
            graph.orient(a, b)
            graph.apply_meek_rules(1 << a | 1 << b)
            orient_by_order(graph, self._known)
        return longer


def _cuts(
    causes: Sequence[int], up: Relation, down: Relation, generator: random.Random
) -> tuple[NodeSet, ...]:
    """Each cause takes a random place among the nodes that the steps leave free."""
    blocks, size, before = [(1 << len(up)) - 1], len(up), {}
    for cause in generator.sample(causes, len(causes)):
        place = next(at for at, block in enumerate(blocks) if block >> cause & 1)
        block = blocks[place] & ~(1 << cause)
        later = reach(1 << cause, down) & block
        earlier = reach(1 << cause, up) & block & ~later
        free, share = block & ~earlier & ~later, generator.randrange(17)
        chosen = -1 if share == 16 else 0
        for bit in range(4 * (share < 16)):  # each node is chosen with the chance share / 16
            coins = generator.getrandbits(size)
            chosen = chosen | coins if share >> bit & 1 else chosen & coins
        if generator.getrandbits(1):
            earlier |= reach(chosen & free, up) & free
        else:
            earlier |= free & ~reach(free & ~chosen, down)
        blocks[place : place + 1] = [earlier, 1 << cause, block & ~earlier]
        before[cause] = sum(blocks[: place + 1])
    return tuple(before[cause] for cause in causes)
