"""Running independent tasks on threads, with progress."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from docause.base.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Told the stage's name, the steps done and the steps in all, which are 0 if unknown."""

compiling = threading.Event()
"""Set while Numba compiles, so that a display can say why a stage stands still."""


def silent(stage: str, done: int, total: int) -> None:
    """The progress callback that shows nothing."""


@dataclass
class _Running:
    """A stage, and the share of it that the innermost tracked step covers."""

    progress: Progress
    name: str
    start: float = 0.0
    width: float = 1.0
    done: int = 0


_running = ContextVar[_Running | None]("running", default=None)
_PARTS = 1000


@contextmanager
def in_stage(progress: Progress, name: str) -> Iterator[None]:
    """Name the stage that the `tracked` loops inside, on this thread, report on."""
    progress(name, 0, 0)
    token = _running.set(_Running(progress, name))
    try:
        yield
    finally:
        _running.reset(token)


def tracked(steps: Collection[Task]) -> Iterator[Task]:
    """The steps, each an equal share of the stage, or of the tracked step that holds this loop."""
    if (stage := _running.get()) is None or len(steps) < 2:
        yield from steps
        return
    start, width = stage.start, stage.width
    stage.done *= width < 1
    try:
        for number, step in enumerate(steps):
            stage.start, stage.width = start + width * number / len(steps), width / len(steps)
            stage.done = max(stage.done, int(_PARTS * stage.start))
            stage.progress(stage.name, stage.done, _PARTS)
            yield step
    finally:
        stage.start, stage.width = start, width
    if width == 1:
        stage.progress(stage.name, 0, 0)


def thread_count(jobs: int | None) -> int:
    """`jobs`, or every core that this process may use."""
    if jobs is None:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    return jobs


def map_in_threads(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    jobs: int | None,
    progress: Progress = silent,
    stage: str = "",
) -> list[Result]:
    """The results in the order of `tasks`. A task that needs random numbers carries its seed."""
    threads = min(thread_count(jobs), len(tasks))
    pool = ThreadPoolExecutor(threads) if threads > 1 else None
    results: list[Result] = []
    try:
        progress(stage, 0, len(tasks))
        for result in pool.map(work, tasks) if pool else map(work, tasks):
            results.append(result)
            progress(stage, len(results), len(tasks))
    finally:
        if pool:
            pool.shutdown(wait=False, cancel_futures=True)
    return results
