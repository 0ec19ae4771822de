"""Causes that show only together, which no single step finds.

Those of an exclusive or show nothing alone, so pairs are tried blindly. Those of a rare conjunction
each show a little, so the likeliest few sets are grown at a loss.
"""

import math

import numpy as np

from docause.discovery.order_search.crossover import Addition
from docause.discovery.order_search.sweeps import Sweeper
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, reverse
from docause.native.order_search.candidates import best_pair
from docause.stats.protocols import Score

MOST_PAIRS = 300_000
"""In a wide table, only pairs among the variables with the fewest edges are tried."""
_MOST_CAUSES = 4
_WORST_LOSS = 5.0
_WIDEST_BEAM = 10
_CANDIDATES_PER_SET = 6
_VARIABLES_PER_SET = 20
"""The more variables there are, the more of them outshine a weak cause by chance."""


def joint_causes(
    score: Score, sweeper: Sweeper, allowed: Relation, parents: Relation
) -> list[Addition]:
    """The sets that would pay as further parents of the variables that have at most one.

    Pairs are sought with the sweeper's own score, which is quicker.
    """
    quick, below = sweeper.compiled, reverse(parents)
    degrees = np.array([(up | down).bit_count() for up, down in zip(parents, below, strict=True)])
    children = [child for child, own in enumerate(parents) if own.bit_count() <= 1]
    width = math.isqrt(2 * MOST_PAIRS // max(len(children), 1))
    beam = min(len(parents) // _VARIABLES_PER_SET, _WIDEST_BEAM)

    def best_set(child: int) -> Addition:
        own = list(members(parents[child]))
        free = allowed[child] & ~parents[child] & ~reach(1 << child, below)
        others = np.fromiter(members(free), np.int64)
        base, scores = score.family(child, own), score.toggled(child, own, others.tolist())
        top = (-scores).argsort(kind="stable")[: beam * _CANDIDATES_PER_SET]
        singles = dict(zip(others[top].tolist(), scores[top].tolist(), strict=True))
        found = _beam_search(score, child, own, singles, beam, base - _WORST_LOSS)
        others = others[degrees[others].argsort(kind="stable")[:width]]
        if len(others) > 1:
            pair = np.zeros(2, np.int64)
            question = child, others, len(others), pair, scores, quick.scratch()
            best_pair(quick.address, quick.context, sweeper.shared.stop, *question)
            if pair.any():
                found = max(found, (score.family(child, own + pair.tolist()), node_set(pair)))
        return round(found[0] - base, 3), child, found[1]

    return [addition for addition in sweeper.map(best_set, children) if addition[0] > 0]


def _beam_search(
    score: Score, child: int, parents: list[int], singles: dict[int, float], beam: int, floor: float
) -> tuple[float, NodeSet]:
    """The best further parents that grow from sets above `floor`, starting from `singles`."""
    best, level = (-math.inf, 0), {1 << other: value for other, value in singles.items()}
    for _ in range(_MOST_CAUSES - 1):
        ranked = sorted(((value, added) for added, value in level.items() if value > floor))
        level = {}
        for _, added in ranked[: -beam - 1 : -1]:
            rest = [other for other in singles if not added >> other & 1]
            larger = score.toggled(child, [*parents, *members(added)], rest).tolist()
            level.update(zip((added | 1 << other for other in rest), larger, strict=True))
        best = max([best, *zip(level.values(), level, strict=True)])
    return best
