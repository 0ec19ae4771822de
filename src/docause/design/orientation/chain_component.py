"""A chain component: the experiments that it allows, and how each can turn out (He and Geng 2008).

An experiment sets one variable and records every neighbour that can be measured. It is taken to be
free of error, and every DAG of the class to be equally likely.
"""

import math
import random
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from docause.design.costs import Costs
from docause.graphs import chordal
from docause.graphs.clique_picking import CliquePicker
from docause.graphs.markov_equivalence import open_components, restricted
from docause.graphs.nodesets import NodeSet, components, is_clique, members, node_set
from docause.graphs.pdag import Pdag

Pair = tuple[int, int]
Dag = list[NodeSet]
"""One DAG of a component: the parents of each node."""

_CLOSING_WORK = 4
"""What Meek's rules cost for each edge, in the unit of `ChainComponent.spend`."""


class Subcomponent(NamedTuple):
    """Nodes whose edges are still to be oriented."""

    nodes: NodeSet
    arrows: tuple[tuple[int, NodeSet], ...] = ()
    """Each node that has known parents among `nodes`, with those parents."""
    history: tuple[NodeSet, ...] = ()
    """What else a goal must remember of earlier outcomes."""


class Branch(NamedTuple):
    """An outcome: its chance, the measured nodes that proved to be causes, and what is left."""

    chance: float
    parents: NodeSet
    parts: tuple[Subcomponent, ...]
    ways: int = 1
    """The number of mirrored outcomes that it stands for, whose chances it sums."""


class OutOfWorkError(Exception):
    """A component has used up its allowance. Work is counted, not timed, so that results repeat."""


class ChainComponent:
    """Some nodes of a closed graph, renumbered from 0, with the goal of orienting every edge."""

    def __init__(self, pdag: Pdag, nodes: NodeSet, costs: Costs) -> None:
        self.places = list(members(nodes))
        self.costs = costs.select(self.places)
        self.pdag = _without_crossings(restricted(pdag, nodes))
        self.adjacent = self.pdag.adjacent
        self.start = part_of(self.pdag, (1 << len(self.places)) - 1)
        self.allowance, self.spent = math.inf, 0
        self.blocked = ChainComponent.dead_ends(self, self.start)
        # Nodes may stand in for each other only if they have one role. Blocked edges are reported
        # by name, so then none may.
        self.roles: Sequence[Hashable] = self.places if self.blocked else [0] * len(self.places)
        self.special = self.start.nodes & ~(self.costs.settable & self.costs.measurable)
        self.needs_meek_rules = bool(self.start.arrows or self.start.nodes & ~self.costs.measurable)
        """Whether outcomes may need Meek's rules, which take far longer than `chordal.layers`."""
        self._picker = CliquePicker(self.adjacent)
        self._counts: dict[Subcomponent, int] = {}
        self._sizes: dict[Subcomponent, int] = {}

    def spend(self, work: int) -> None:
        """Count work, in units of about one visit to a node."""
        self.spent += work
        self.allowance -= work
        if self.allowance < 0:
            raise OutOfWorkError

    def neighbours(self, part: Subcomponent, node: int) -> NodeSet:
        """The nodes that an undirected edge joins to this one."""
        around = self.adjacent[node] & part.nodes
        for child, parents in part.arrows:
            around &= ~parents if child == node else ~((parents >> node & 1) << child)
        return around

    def edges(self, part: Subcomponent) -> list[Pair]:
        """The undirected edges, each with its lower end first."""
        nodes = members(part.nodes)
        return [(a, b) for a in nodes for b in members(self.neighbours(part, a) >> a << a)]

    def dead_ends(self, part: Subcomponent) -> list[Pair]:
        """The edges to blame when no experiment is worth running on a part."""
        return [pair for pair in self.edges(part) if not self.costs.examines(*pair)]

    def size(self, part: Subcomponent) -> int:
        """The number of undirected edges."""
        if part not in self._sizes:
            ends = sum((self.adjacent[n] & part.nodes).bit_count() for n in members(part.nodes))
            self._sizes[part] = ends // 2 - sum(parents.bit_count() for _, parents in part.arrows)
        return self._sizes[part]

    def measured(self, part: Subcomponent, node: int) -> NodeSet:
        """What an experiment on `node` records."""
        return self.neighbours(part, node) & self.costs.measurable

    def options(self, part: Subcomponent) -> list[int]:
        """The nodes on which an experiment is possible and would orient something."""
        settable = members(part.nodes & self.costs.settable)
        return [node for node in settable if self.measured(part, node)]

    def cost(self, part: Subcomponent, node: int) -> float:
        """What an experiment on `node` costs."""
        return self.costs.of(1 << node, self.measured(part, node))

    def weighted_cost(self, part: Subcomponent, node: int) -> float:
        """That cost with the weights of setting and measuring."""
        return self.costs.weighted(1 << node, self.measured(part, node))

    def promising(self, part: Subcomponent) -> list[int]:
        """The options, by a quick guess at the edges that each orients for its cost."""
        self.spend(part.nodes.bit_count() * 3 + self.size(part))
        beyond = chordal.centrality(self.adjacent, part.nodes)

        def worth(node: int) -> float:
            gain = self.measured(part, node).bit_count() + beyond[node]
            return self.costs.utility(gain, self.weighted_cost(part, node))

        return sorted(self.options(part), key=worth, reverse=True)

    def likeness(self, part: Subcomponent, node: int) -> Hashable:
        """Equal for two nodes that can be swapped without changing anything but prices."""
        if part.arrows:
            return node
        return self.adjacent[node] & part.nodes | 1 << node, self.roles[node]

    def branches(self, part: Subcomponent, node: int, *, merged: bool = True) -> Iterator[Branch]:
        """The outcomes of an experiment. If `merged`, one stands for all that mirror it."""
        if self.is_plain_clique(part):
            yield from self._clique_branches(part, node, merged)
            return
        total = self.count(part)
        for ways, parents in self._choices(part, node, merged):
            pieces = self._pieces(part, node, parents)
            chance = ways * math.prod(map(self.count, pieces)) / total
            yield Branch(chance, parents, self._wanted(part, node, parents, pieces), ways)

    def is_plain_clique(self, part: Subcomponent) -> bool:
        """Whether an experiment just parts the other nodes into two cliques to be oriented."""
        nodes = part.nodes.bit_count()
        return self.size(part) == nodes * (nodes - 1) // 2 and not part.nodes & self.special

    def after(self, part: Subcomponent, node: int, dag: Dag) -> Branch:
        """The outcome of an experiment if `dag` is the truth."""
        parents = dag[node] & self.measured(part, node)
        pieces = self._pieces(part, node, parents)
        return Branch(1.0, parents, self._wanted(part, node, parents, pieces))

    def revealed(self, part: Subcomponent, node: int, parents: NodeSet) -> dict[int, NodeSet]:
        """For each node of a part, the parents in it that an outcome brings to light."""
        if not self._is_plain(part, node):
            closed, before = self._closed(part, node, parents), dict(part.arrows)
            return {n: closed.parents[n] & ~before.get(n, 0) for n in members(part.nodes)}
        found, upstream = {}, 0
        for layer in self._layers(part, node, parents):
            found.update({other: self.adjacent[other] & upstream for other in members(layer)})
            upstream |= layer
        return found

    def count(self, part: Subcomponent) -> int:
        """The number of DAGs."""
        if part not in self._counts:
            self._counts[part] = self._count(part)
        return self._counts[part]

    def draw(self, generator: random.Random) -> Dag:
        """A random DAG, quickly. The draw is uniform for a tree or a clique, else only roughly."""
        nodes = self.start.nodes
        self.spend(2 * len(self.places) + self.size(self.start))
        ties = [generator.random() for _ in self.places]
        order = chordal.search_tree(self.adjacent, nodes, ties)
        dag = [0] * len(order)
        while nodes:
            node = next(node for node in reversed(order) if self._can_be_last(node, nodes))
            del order[node]
            nodes ^= 1 << node
            dag[node] = self.adjacent[node] & nodes
        return dag

    def _clique_branches(self, part: Subcomponent, node: int, merged: bool) -> Iterator[Branch]:
        others = part.nodes ^ 1 << node
        size = others.bit_count()
        orders = [(size + 1) * math.comb(size, before) for before in range(size + 1)]
        for ways, parents in self._choices(part, node, merged):
            self.spend(3)
            sides = [Subcomponent(side) for side in (parents, others ^ parents) if side & side - 1]
            yield Branch(ways / orders[parents.bit_count()], parents, tuple(sides), ways)

    def _can_be_last(self, node: int, nodes: NodeSet) -> bool:
        return not self.start.arrows or (
            not self.pdag.children[node] & nodes
            and is_clique(self.adjacent[node] & nodes, self.adjacent)
        )

    def _wanted(
        self, part: Subcomponent, node: int, parents: NodeSet, pieces: tuple[Subcomponent, ...]
    ) -> tuple[Subcomponent, ...]:
        """What the goal still needs of the pieces that an outcome leaves: here, all of them."""
        return pieces

    def _is_plain(self, part: Subcomponent, node: int) -> bool:
        """Whether outcomes leave no arrow inside a piece, so that `layers` gives them."""
        return not (part.arrows or self.adjacent[node] & part.nodes & ~self.costs.measurable)

    def _choices(
        self, part: Subcomponent, node: int, merged: bool
    ) -> Iterator[tuple[int, NodeSet]]:
        """Each set of measured nodes that can be the parents, and how many sets it stands for."""
        measured = self.measured(part, node)
        if not self._is_plain(part, node):
            seen = set()
            for parents in self._as_pdag(part).parent_choices(node):
                self.spend(1 + parents.bit_count())
                if parents & measured not in seen:
                    seen.add(parents & measured)
                    yield 1, parents & measured
            return
        alike: dict[Hashable, list[int]] = {}
        for other in members(measured):
            key = (self.likeness(part, other), self.costs.prices(other)) if merged else other
            alike.setdefault(key, []).append(other)
        twins = {group[0]: group for group in alike.values()}
        growing = [(1, 0, node_set(twins))]
        while growing:
            ways, parents, candidates = growing.pop()
            yield ways, parents
            for leader in members(candidates):
                candidates ^= 1 << leader
                more, further = parents, candidates & self.adjacent[leader]
                for taken, twin in enumerate(twins[leader], start=1):
                    more |= 1 << twin
                    growing.append((ways * math.comb(len(twins[leader]), taken), more, further))

    def _pieces(self, part: Subcomponent, node: int, parents: NodeSet) -> tuple[Subcomponent, ...]:
        if self._is_plain(part, node):
            found = self._layers(part, node, parents)
            return tuple([Subcomponent(layer) for layer in found if layer & layer - 1])
        return _open_parts(self._closed(part, node, parents))

    def _layers(self, part: Subcomponent, node: int, parents: NodeSet) -> list[NodeSet]:
        self.spend(part.nodes.bit_count() + 4)
        return chordal.layers(self.adjacent, part.nodes, node, parents)

    def _closed(self, part: Subcomponent, node: int, parents: NodeSet) -> Pdag:
        pdag, measured = self._as_pdag(part), self.measured(part, node)
        for other in members(measured):
            pdag.orient(*((other, node) if parents >> other & 1 else (node, other)))
        pdag.apply_meek_rules(measured | 1 << node)
        return pdag

    def _as_pdag(self, part: Subcomponent) -> Pdag:
        self.spend(_CLOSING_WORK * (self.size(part) + 4) + len(self.places) // 2)
        inside = [0] * len(self.places)
        for node in members(part.nodes):
            inside[node] = self.adjacent[node] & part.nodes
        pdag = Pdag.undirected(inside)
        for child, parents in part.arrows:
            for parent in members(parents):
                pdag.orient(parent, child)
        return pdag

    def _count(self, part: Subcomponent) -> int:
        nodes, edges = part.nodes.bit_count(), self.size(part)
        if part.arrows:
            return self._count_by_source(part)
        if edges == nodes * (nodes - 1) // 2:
            return math.factorial(nodes)
        pieces = list(components(part.nodes, self.adjacent))
        if edges == nodes - 1 and len(pieces) == 1:  # a tree has one DAG for each source
            return nodes
        self.spend(3 * (nodes + edges))
        return math.prod(map(self._picker.count, pieces))

    def _count_by_source(self, part: Subcomponent) -> int:
        """As `markov_equivalence.count`, but within the allowance, since this may take long."""
        pieces = _open_parts(self._as_pdag(part))
        if pieces != (Subcomponent(part.nodes, part.arrows),):
            return math.prod(map(self.count, pieces))
        total = 0
        for source in members(part.nodes & ~node_set(child for child, _ in part.arrows)):
            pdag = self._as_pdag(part)
            pdag.settle(source, 0)
            total += math.prod(map(self.count, _open_parts(pdag)))
        return total


def part_of(pdag: Pdag, nodes: NodeSet) -> Subcomponent:
    """These nodes with the arrows among them."""
    inside = ((node, pdag.parents[node] & nodes) for node in members(nodes))
    return Subcomponent(nodes, tuple((node, parents) for node, parents in inside if parents))


def _without_crossings(pdag: Pdag) -> Pdag:
    """The graph without the arrows from one component to another, which bear on neither."""
    for nodes in open_components(pdag):
        for node in members(nodes):
            for relation in (pdag.parents, pdag.children, pdag.adjacent):
                relation[node] &= nodes
    return pdag


def _open_parts(pdag: Pdag) -> tuple[Subcomponent, ...]:
    return tuple(part_of(pdag, nodes) for nodes in open_components(pdag))
