"""A Dask cluster as an executor. Dask is imported only when one is used."""

import ctypes
import os
import platform
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from docause.base.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

PATIENCE = 10
"""Seconds to wait for the scheduler, and then for a first worker."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED = 32 << 20
"""The bytes up to which glibc's own threshold for mapping an array grows."""


class Cluster(Executor):
    """The workers of the scheduler at an address. If one dies, the others redo its tasks."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._client = _connected(address)
        self._executor = self._client.get_executor(pure=False)
        self._close = weakref.finalize(self, self._client.close)
        try:
            self._client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            self._close()
            raise InputError(f"the cluster at {address} has no workers") from None

    def submit(self, work: Callable[..., Result], /, *given: Any, **named: Any) -> Future[Result]:
        """Run one task on any worker."""
        with self._while_connected():
            future: Future[Result] = self._executor.submit(_reusing, work, *given, **named)
        return future

    def map(self, fn: Callable[..., Result], *tasks: Iterable[Any], **how: Any) -> Iterator[Result]:
        """The results in order, as from any executor."""
        return self._results(super().map(fn, *tasks, **how))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Disconnect. The cluster itself goes on."""
        self._executor.shutdown(wait and not cancel_futures)
        self._close()

    def places(self) -> list[str]:
        """Each worker's address, once for each of its threads."""
        with self._while_connected():
            threads = sorted(self._client.nthreads().items())
        return [worker for worker, count in threads for _ in range(count)]

    def map_at(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], places: Sequence[str]
    ) -> Iterator[Result]:
        """The results in order. Each task runs at its place, unless that worker is gone or slow."""
        submit = partial(self._client.submit, _reusing, work, pure=False, allow_other_workers=True)
        with self._while_connected():
            futures = [submit(task, workers=[at]) for task, at in zip(tasks, places, strict=True)]
            futures.reverse()
            while futures:
                yield futures.pop().result()

    def on_each_worker(self, work: Callable[[], None]) -> None:
        """Call `work` on every worker that still answers."""
        with suppress(ConnectionError), self._while_connected():
            self._client.run(work, on_error="ignore")

    def _results(self, results: Iterator[Result]) -> Iterator[Result]:
        with self._while_connected():
            yield from results

    @contextmanager
    def _while_connected(self) -> Iterator[None]:
        """One error for the many ways in which Dask fails once its scheduler is gone."""
        lost = ConnectionError(f"the Dask scheduler at {self.address} no longer answers")
        if self._client.status != "running":
            raise lost
        try:
            yield
        except Exception:
            if self._client.status == "running":
                raise
            raise lost from None


def _reusing(work: Callable[..., Result], /, *given: Any, **named: Any) -> Result:
    """Run a task on a worker that keeps freed memory until the task ends.

    Dask tells glibc to give it back at once. Every temporary array is then mapped afresh, and
    page faults take longer than the arithmetic.
    """
    usual = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not usual.isdecimal() or platform.libc_ver()[0] != "glibc":
        return work(*given, **named)
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)
    try:
        return work(*given, **named)
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, int(usual))
        libc.malloc_trim(0)


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "a cluster needs Dask; in docause's folder, run: pip install '.[cluster]'"
        ) from None
    if not isinstance(address, str) or not address.strip():  # Dask would start one of its own
        raise InputError(f"a cluster's address looks like tcp://host:8786, not {address!r}")
    try:
        return Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from None
