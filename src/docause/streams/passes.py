"""Passes over a data set's pieces, on threads, on any executor or on a cluster."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from docause.base.cluster import Cluster
from docause.base.threads import Progress, silent, thread_count

Result = TypeVar("Result")

MOST_THREADS = 8
"""Each holds a piece in memory, so by default there are no more than this."""


@dataclass
class StreamPass:
    """What one round of tasks took. Bytes are those of the pickles, if there is an executor."""

    stage: str
    tasks: int
    sent: int = 0
    received: int = 0
    seconds: float = 0.0


@dataclass
class Passes:
    """Runs a function over all pieces. On a cluster, a piece goes to the same worker each time."""

    pieces: Sequence[Any]
    """Partitions, or the same rows `Shuffled`."""
    executor: Executor | None = None
    jobs: int | None = None
    progress: Progress = silent
    log: list[StreamPass] = field(default_factory=list)

    @property
    def threads(self) -> int:
        """Those that work here, if there is no executor."""
        return self.jobs or min(thread_count(None), MOST_THREADS)

    @property
    def workers(self) -> int:
        """The tasks that can run at once, as far as that is known."""
        if isinstance(self.executor, Cluster):
            return len(self.executor.places()) or 1
        return self.threads

    def each(self, stage: str, work: Callable[[Any], Result]) -> Iterator[Result]:
        """A result for each piece, in their order."""
        return self._run(stage, work, self.pieces)

    def shared(self, stage: str, work: Callable[[Sequence[Any]], Result]) -> Iterator[Result]:
        """A result for each share of the pieces, for sums that are exact in any order."""
        count = len(self.pieces)
        if isinstance(self.executor, Cluster):
            count = min(count, self.workers)
        return self._run(stage, work, [self.pieces[first::count] for first in range(count)])

    def everywhere(self, work: Callable[[], None]) -> None:
        """Call `work` in this process and on a cluster's workers."""
        work()
        if isinstance(self.executor, Cluster):
            self.executor.on_each_worker(work)

    def _run(
        self, stage: str, work: Callable[[Any], Result], tasks: Sequence[Any]
    ) -> Iterator[Result]:
        record, began = StreamPass(stage, len(tasks)), time.perf_counter()
        self.log.append(record)
        label = f"pass {len(self.log)}: {stage}"
        if self.executor is not None:
            record.sent = len(tasks) * _size(work) + sum(map(_size, tasks))
        self.progress(label, 0, len(tasks))
        for done, result in enumerate(self._results(work, tasks), start=1):
            record.received += _size(result) if self.executor is not None else 0
            record.seconds = time.perf_counter() - began
            self.progress(label, done, len(tasks))
            yield result

    def _results(self, work: Callable[[Any], Result], tasks: Sequence[Any]) -> Iterator[Result]:
        if isinstance(self.executor, Cluster) and (places := self.executor.places()):
            homes = [places[number % len(places)] for number in range(len(tasks))]
            yield from self.executor.map_at(work, tasks, homes)
        elif self.executor is not None:
            yield from self.executor.map(work, tasks)
        else:
            pool = ThreadPoolExecutor(self.threads)
            try:
                yield from pool.map(work, tasks)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)


def _size(thing: object) -> int:
    return len(pickle.dumps(thing, protocol=5))
