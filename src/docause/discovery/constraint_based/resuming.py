"""The skeleton for a test that changes its mind about a few pairs between runs of a learner."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np

from docause.base.threads import Progress
from docause.discovery.constraint_based.skeleton import Skeleton, find_skeleton
from docause.graphs.nodesets import Relation
from docause.stats.protocols import IndependenceTest


@runtime_checkable
class Resumable(Protocol):
    """A test that only ever separates further pairs, and can say which."""

    skeletons: dict[object, Skeleton]

    def separations(self) -> Iterable[list[int]]:
        """Each pair that it has come to separate, followed by the set that does so."""


def skeleton_of(
    test: IndependenceTest,
    start: Relation | None,
    kept: Relation | None,
    depth: int | None,
    progress: Progress,
) -> Skeleton:
    """As `find_skeleton`, but an earlier search is brought up to date, not repeated."""
    skeletons = test.skeletons if isinstance(test, Resumable) else {}
    if (key := (tuple(start or ()), tuple(kept or ()), depth)) not in skeletons:
        skeletons[key] = find_skeleton(test, start=start, kept=kept, depth=depth, progress=progress)
    elif isinstance(test, Resumable):
        adjacent = skeletons[key].adjacent
        for question in test.separations():
            if adjacent[question[0]] >> question[1] & 1:
                skeletons[key].ask(np.array([question]))
    return skeletons[key]
