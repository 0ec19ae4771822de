"""Running compiled sweeps on threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import NamedTuple, Self, TypeVar

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.base.threads import thread_count
from docause.discovery.order_search.efforts import Work
from docause.graphs.nodesets import NodeSet, Relation
from docause.native.entries import Record
from docause.native.order_search import boss
from docause.native.order_search.families import (
    FILLED,
    FULL,
    IMPOSSIBLE,
    PARENTS,
    RUNNING,
    SCORE,
    STOPPED,
    Memo,
    Shared,
    consult,
)
from docause.stats.protocols import Score
from docause.stats.scores.compiled import CalledBack, CompiledScore

Parents = tuple[NodeSet, ...]
Task = TypeVar("Task")
Result = TypeVar("Result")


FIRST_ARENA = 8192
"""Words for each variable. A memo that fills up is dropped, and the sweep is run again."""

_LARGEST_CACHE = 1 << 23
_TOUCHED_CACHE = 1 << 19
_AMPLE_ARENA = 1 << 23
_SWEEPS_AT_ONCE = 8
"""A memo has to hold the families of this many sweeps."""


class Dag(NamedTuple):
    """A DAG, its families' scores, and positions at which every parent is before its child."""

    parents: Parents
    scores: Floats
    positions: Floats


class Sweeper:
    """One score's sweeps, on threads that stop at once when it is left as a context.

    Each sweep is a function of its arguments and of the eligible parents alone.
    """

    def __init__(
        self, score: Score, required: Relation, order: Relation, work: Work, jobs: int | None
    ) -> None:
        self.score, self.size, self.required, self.order = score, len(score.names), required, order
        self.compiled = score if isinstance(score, CompiledScore) else CalledBack(score)
        # A score in Python gets one thread: its rounding may depend on the order of the calls.
        self._pool = ThreadPoolExecutor(thread_count(jobs) if self.compiled is score else 1)
        self.work, self._local, self._words = work, threading.local(), -(-self.size // 64)
        slots = min(1 << (work.cached * self.size).bit_length(), _LARGEST_CACHE)
        slots = slots if self.compiled.worth_caching else 1
        keys = np.random.PCG64(0).random_raw(2 * self.size).view(np.int64)
        cache = np.zeros(2 * slots, np.int64)
        cache[:_TOUCHED_CACHE] = 0  # a fresh page that is read first costs two faults, not one
        self.around = self.packed([0] * self.size)
        self.shared = Shared(
            *(self.size, self._words, self.around.copy(), np.zeros(self.size, np.int64)),
            *(self.packed(required), keys, cache, slots - 1),
            stop=np.zeros(1, np.int64),
        )
        self._shared_record = Record(self.shared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shared.stop[0] = 1
        self._pool.shutdown(cancel_futures=True)

    def map(self, run: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """The results in order. Even one job runs on another thread, so that Ctrl-C is seen."""
        return self._pool.map(run, tasks)

    def sweep(self, dag: Dag, heats: Sequence[float], seed: int) -> Dag:
        """The DAG after every variable is moved once at each of these heats."""
        for first in range(0, len(heats), _SWEEPS_AT_ONCE):
            dag = self._run(dag, heats[first : first + _SWEEPS_AT_ONCE], seed + 2 * first)
        return dag

    def _run(self, dag: Dag, heats: Sequence[float], seed: int) -> Dag:
        visits, scores = np.empty(self.size, np.int64), np.empty(self.size)
        if not hasattr(self._local, "walk"):
            self._start_afresh(1 << (FIRST_ARENA * self.size).bit_length())
        while True:
            walk, fresh = self._local.walk, self._local.walk.memo_state[FILLED] == 0
            walk.positions[dag.positions.argsort(kind="stable")] = np.arange(self.size)
            walk.random[0], parents = seed | 1, self.packed(dag.parents)
            question = parents, scores, visits, np.array(heats, float), len(heats)
            status = boss.sweep(self._local.record.address, *question)
            if status != FULL:
                break
            size = len(walk.arena)
            self._start_afresh(4 * size if fresh or size < _AMPLE_ARENA else size)
        self.compiled.raise_failure()
        if status == STOPPED:
            raise CancelledError
        return Dag(self._unpacked(parents), scores, walk.positions.copy())

    def _start_afresh(self, size: int) -> None:
        memo = _empty_memo(self._shared_record, self.compiled, self.size, size)
        self._local.memo = Record(memo)
        spare = {name: np.zeros(self.size + 1, np.int64) for name in boss.WORK_ARRAYS}
        self._local.walk = boss.Walk(
            variables=self.size,
            words=self._words,
            valley=float(self.work.valley),
            dives=self.work.dives,
            gumbel=boss.GUMBEL,
            eligible=self.shared.eligible,
            versions=self.shared.versions,
            required=self.shared.required,
            ordered=int(any(self.order)),
            earlier=self.packed(self.order),
            around=self.around,
            consult=consult.address,
            memo=self._local.memo.address,
            memo_state=memo.state,
            arena=memo.arena,
            positions=memo.positions,
            **spare,
        )
        self._local.record = Record(self._local.walk)

    def packed(self, sets: Relation) -> Integers:
        """A set for each variable, in the form that compiled code takes."""
        data = bytearray().join([own.to_bytes(8 * self._words, "little") for own in sets])
        return np.frombuffer(data, "<i8")

    def _unpacked(self, words: Integers) -> Parents:
        if self._words == 1:
            return tuple(words.view(np.uint64).tolist())
        data, step = words.tobytes(), 8 * self._words
        return tuple(
            int.from_bytes(data[a : a + step], "little") for a in range(0, len(data), step)
        )


def _empty_memo(
    shared: Record, score: CompiledScore | CalledBack, variables: int, size: int
) -> Memo:
    """A memo for the calling thread with an arena of `size` words, a power of two."""
    arena = np.empty(size, np.int64)
    arena[:PARENTS] = 0
    arena.view(np.float64)[SCORE] = 1000 * IMPOSSIBLE
    state, slots = np.array([RUNNING, PARENTS, 0]), np.zeros(size // 16, np.int64)
    return Memo(
        *(shared.address, score.address, score.context, score.scratch(), state),
        *(arena, size, slots, len(slots) - 1),
        *(np.empty(variables), np.empty(2 * variables + 2, np.int64), np.empty(variables + 1)),
    )
