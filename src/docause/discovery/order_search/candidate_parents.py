"""The few variables that are worth trying as each one's parents, as in the sparse candidate
algorithm (Friedman, Nachman and Pe'er 1999).

A list only grows: by whatever would most improve a family of the best DAG so far, so that no
single parent that pays is ever overlooked, and by what turning one of its edges round would need.
"""

import numpy as np

from docause.base.arrays import Integers
from docause.discovery.order_search.crossover import Addition
from docause.discovery.order_search.sweeps import Sweeper
from docause.graphs.nodesets import NodeSet, Relation
from docause.native.entries import Record
from docause.native.order_search.candidates import Lists, admit, rank_additions

_BATCH = 20


class CandidateParents:
    """Keeps a Sweeper's eligible parents up with the DAGs that it finds."""

    def __init__(self, sweeper: Sweeper, allowed: Relation) -> None:
        self._sweeper, length = sweeper, sweeper.work.candidates
        self.best = np.empty((sweeper.size, length), np.int64)
        self.gains = np.empty((sweeper.size, length))
        self._ranked: set[tuple[int, NodeSet]] = set()
        shared, score = sweeper.shared, sweeper.compiled
        fields = Lists(
            *(shared.variables, shared.words, length, score.address, score.context, shared.stop),
            *(sweeper.packed(allowed), shared.eligible, shared.versions, sweeper.around),
            *(self.best, self.gains),
        )
        self._record = Record(fields)

    def extend(self, parents: Relation) -> None:
        """Admit the candidates for this DAG. Not while a sweep is running."""
        fresh = np.array([f[0] for f in enumerate(parents) if f not in self._ranked], np.int64)
        self._ranked.update(enumerate(parents))
        size, score, dag = len(parents), self._sweeper.compiled, self._sweeper.packed(parents)

        def rank(children: Integers) -> None:
            space = np.empty(2 * size + 1, np.int64), np.empty(size + 1), score.scratch()
            rank_additions(self._record.address, dag, children, len(children), *space)
            score.raise_failure()

        list(self._sweeper.map(rank, [fresh[a : a + _BATCH] for a in range(0, len(fresh), _BATCH)]))
        admit(self._record.address, dag, fresh, len(fresh), np.empty(2 * size, np.int64))

    def paying(self) -> list[Addition]:
        """For each family that was ranked last, the one more parent that would gain most."""
        firsts = zip(self.gains[:, 0].round(3).tolist(), self.best[:, 0].tolist(), strict=True)
        return [(gain, child, 1 << other) for child, (gain, other) in enumerate(firsts) if gain > 0]
