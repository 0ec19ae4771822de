"""What experiments show of the direction of the edges at their targets.

An experiment is a switch with arrows into its targets alone (Mooij, Magliacane and Claassen 2020).
Along `switch -> x *-* y`, x causes y if y moves with the switch until x is given, and x doesn't
if y stays still until x is given. Either way something must be seen to move, so an experiment
with too few rows leaves the edge open instead of reversing it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.discovery.constraint_based.sepset_candidates import Indices, SepsetCandidates
from docause.discovery.constraint_based.skeleton import Skeleton
from docause.graphs.nodesets import members
from docause.stats.protocols import Contrast

_SETS = 64
"""The sets of one size among y's other neighbours that are tried."""


class Direction(NamedTuple):
    """That `target` is a cause of its neighbour `other`, or that it is not."""

    log_p: float
    target: int
    other: int
    causes: bool
    experiment: str


def find_directions(skeleton: Skeleton) -> list[Direction]:
    """What each experiment decides, the clearest first."""
    adjacent, found = skeleton.adjacent, []
    for contrast in skeleton.test.contrasts():
        for x in members(contrast.targets & (1 << len(adjacent)) - 1):
            for y in members(adjacent[x] & ~contrast.targets):
                others = skeleton.ranked(y, members(adjacent[y] & ~(1 << x)))
                forward, backward = _evidence(contrast, SepsetCandidates.listed([(x, y)], [others]))
                level = math.log(skeleton.test.level)
                if (forward < level) != (backward < level):
                    log_p = min(forward, backward)
                    found.append(Direction(log_p, x, y, forward < level, contrast.label))
    return sorted(found)


def _evidence(contrast: Contrast, pools: SepsetCandidates) -> tuple[float, float]:
    """Log p-values against "x is no cause of y" and against "x is one", over the sets tried."""
    level = math.log(contrast.within.level)
    batches = [pools.first(size, _SETS) for size in range(pools.sizes[0] + 1)]
    response, shift, shift_given_x = np.hstack([_log_p(contrast, batch) for batch in batches])
    moved = np.fmin(response, shift) + math.log(2)
    alone = contrast.targets.bit_count() == 1
    always = np.fmax.reduce(moved if alone else response, initial=-np.inf, where=~np.isnan(moved))
    if np.isnan((moved if alone else response)[0]):
        always = 0.0
    searched = math.log(len(moved))
    forward = np.fmin.reduce(moved[shift_given_x >= level], initial=0.0) + searched
    backward = np.fmin.reduce(shift_given_x[moved >= level], initial=0.0) + searched
    return float(min(always, forward)), float(backward)


def _log_p(contrast: Contrast, questions: Indices) -> NDArray[np.float64]:
    """For each (x, y, given): y against x in the experiment, and against the switch twice."""
    log_p = np.full((3, len(questions)), np.nan)
    if contrast.cut >> int(questions[0, 0]) & 1:
        log_p[0] = contrast.within.findings(questions).log_p
    if contrast.against is not None:
        switched = np.hstack([questions, questions[:, :1]])
        switched[:, 0] = len(contrast.against.names) - 1
        log_p[1] = contrast.against.findings(switched[:, :-1]).log_p
        log_p[2] = contrast.against.findings(switched).log_p
    return log_p
