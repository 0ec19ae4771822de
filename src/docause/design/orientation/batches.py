"""Plans fixed in advance that orient every wanted edge, whichever DAG is the true one.

An experiment shows an edge's direction if it sets one end and only records the other (Eberhardt,
Glymour and Scheines 2005). A soft one also does where it nudges both (Eberhardt and Scheines 2006).
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from docause.design.costs import Costs
from docause.graphs.chordal import heaviest_independent_set, search_tree
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reverse, step


class BatchExperiment(NamedTuple):
    """One experiment of a batch: for each target, the other ends of the edges that it examines."""

    examined: dict[int, NodeSet]

    @property
    def targets(self) -> NodeSet:
        """The nodes that are set."""
        return node_set(self.examined)

    @property
    def measured(self) -> NodeSet:
        """The other nodes that are recorded."""
        return step(self.targets, self.examined) & ~self.targets


def design_batch(
    wanted: Relation, skeleton: Relation, costs: Costs, *, most: int, soft: bool = False
) -> list[BatchExperiment]:
    """Few and cheap experiments of at most `most` targets that examine the `wanted` edges.

    Single targets are the cheapest such set. Edges that nothing can examine are passed over.
    """
    shows = [
        around & costs.measurable if costs.settable >> node & 1 else 0
        for node, around in enumerate(wanted)
    ]
    cover = _cheapest_cover(shows, costs, soft=soft)
    if most == 1 or soft:
        return _trials(_chunks(cover, most), shows, costs, soft=soft)
    starts = [[], _chunks(cover, most)]
    for untouched in (0, ~cover):
        coded = _coded(skeleton, node_set(n for n, own in enumerate(shows) if own) & ~untouched)
        starts.append([chunk for targets in coded for chunk in _chunks(targets, most)])
    designs = [_trials(_completed(start, shows, costs, most), shows, costs) for start in starts]

    def effort(trials: Sequence[BatchExperiment]) -> tuple[int, float]:
        return len(trials), sum(costs.weighted(trial.targets, trial.measured) for trial in trials)

    return min(designs, key=effort)


def _cheapest_cover(shows: Relation, costs: Costs, *, soft: bool) -> NodeSet:
    """The targets of least cost with one at every edge: all but a heaviest independent set."""
    shown_by = reverse(shows)
    forced = node_set(node for node, own in enumerate(shows) if own & ~shown_by[node])
    setting, measuring = costs.weights

    def saving(node: int) -> float:
        own = costs.measure[node]
        others = (costs.measure[other] for other in members(shows[node]))
        extra = own if soft else sum(max(own - other, 0.0) for other in others)
        return setting * costs.intervene[node] - measuring * extra

    free = {node: saving(node) for node, own in enumerate(shows) if own and not forced >> node & 1}
    return (forced | node_set(free)) & ~heaviest_independent_set(shows, free)


def _coded(skeleton: Relation, nodes: NodeSet) -> list[NodeSet]:
    """Colour the nodes, and let experiment i set those whose colour has bit i.

    Colour 0 is never set, so a node beside one that is left out can't have it. A chordal graph
    needs only as many colours as its largest clique has nodes (Hauser and Bühlmann 2014).
    """
    colours: dict[int, int] = {}
    for node in search_tree(skeleton, nodes):
        outside = members(skeleton[node] & ~nodes)
        taken = {colours[other] for other in members(skeleton[node] & nodes) if other in colours}
        taken.update(0 for _ in outside)
        colours[node] = next(colour for colour in range(len(taken) + 1) if colour not in taken)
    bits = range(max(colours.values(), default=0).bit_length())
    return [node_set(node for node, colour in colours.items() if colour >> bit & 1) for bit in bits]


def _chunks(nodes: NodeSet, most: int) -> list[NodeSet]:
    listed = list(members(nodes))
    return [node_set(listed[at : at + most]) for at in range(0, len(listed), most)]


def _completed(start: Sequence[NodeSet], shows: Relation, costs: Costs, most: int) -> list[NodeSet]:
    """`start`, and then greedy experiments until no edge is left."""
    left, design = list(shows), list(start)
    for targets in start:
        _strike(left, targets)
    while any(left):
        design.append(_widest_cut(left, costs, most))
        _strike(left, design[-1])
    return design


def _strike(left: list[NodeSet], targets: NodeSet) -> None:
    for target in members(targets):
        for other in members(left[target] & ~targets):
            left[other] &= ~(1 << target)
        left[target] &= targets


def _widest_cut(left: Relation, costs: Costs, most: int) -> NodeSet:
    """Add the target that examines most further edges, the cheapest of equals, while any does."""
    gains = {node: own.bit_count() for node, own in enumerate(left) if own}
    candidates = sorted(gains, key=costs.intervene.__getitem__)
    shown_by, targets = reverse(left), 0
    while targets.bit_count() < most:
        best = max(candidates, key=gains.__getitem__)
        if gains[best] <= 0:
            break
        targets |= 1 << best
        gains[best] = 0
        for other in (*members(left[best]), *members(shown_by[best])):
            gains[other] = gains.get(other, 0) - 1
    return targets


def _trials(
    design: Iterable[NodeSet], shows: Relation, costs: Costs, *, soft: bool = False
) -> list[BatchExperiment]:
    """Give each edge to the one experiment in which it costs least, and drop what is then idle."""
    sets = list(design)
    cheapest: dict[NodeSet, tuple[float, int, int, int]] = {}
    for turn, targets in enumerate(sets):
        for target in members(targets):
            for other in members(shows[target] & (-1 if soft else ~targets)):
                edge, price = 1 << target | 1 << other, costs.measure[other]
                choice = (0.0 if targets >> other & 1 else price, turn, target, other)
                cheapest[edge] = min(choice, cheapest.get(edge, (math.inf, 0, 0, 0)))
    examined: list[dict[int, NodeSet]] = [{} for _ in sets]
    for _, turn, target, other in sorted(cheapest.values(), key=lambda choice: choice[1:]):
        examined[turn][target] = examined[turn].get(target, 0) | 1 << other
    return [BatchExperiment(own) for own in examined if own]
