"""Results go to standard output; progress and notes go to standard error."""

import io
import json
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TextIO

from docause.base.threads import Progress, compiling
from docause.report.text import printable

HEARTBEAT_SECONDS = 30.0
"""How often a run whose standard error is no terminal says what it is doing."""


def prepare_streams() -> None:
    """Make pipes and files UTF-8, and let a closed stream discard what it is given.

    A closed descriptor must be taken at once, or the next file to be opened would stand in for it.
    """
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            mode = "r" if name == "stdin" else "w"
            stream = open(os.open(os.devnull, os.O_RDWR), mode, closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)
        if name != "stdin" and isinstance(stream, io.TextIOWrapper):
            piped = name == "stdout" and not stream.isatty()
            stream.reconfigure(encoding="utf-8" if piped else None, errors="backslashreplace")


def show(text: str) -> None:
    """Print a result."""
    with _given_up_on_failure(sys.stdout):
        print(printable(text), flush=True)


def show_data(text: str) -> None:
    """Print a file's content as UTF-8. Only a terminal has control characters spelled out."""
    with _given_up_on_failure(sys.stdout):
        sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())
        sys.stdout.flush()


def show_json(record: dict[str, Any]) -> None:
    """Print a result as one JSON object."""
    show(json.dumps(record, allow_nan=False))


def tell(notes: Iterable[str], label: str = "note") -> None:
    """Print notes where they don't mix with the result. If nobody reads them, the work goes on."""
    for note in notes:
        try:
            print(f"{label}: {printable(note)}", file=sys.stderr, flush=True)
        except OSError:
            _discard(sys.stderr)


@contextmanager
def _given_up_on_failure(stream: TextIO) -> Iterator[None]:
    try:
        yield
    except OSError:
        _discard(stream)
        raise


def _discard(stream: TextIO) -> None:
    """Send a failed stream nowhere, or Python would try its buffer again at exit, and complain."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


@dataclass(frozen=True)
class _Step:
    """One call of the progress callback."""

    stage: str
    done: int
    total: int
    time: float


class _Meter:
    """A progress callback that remembers the present stage's first step and its latest."""

    def __init__(self) -> None:
        self._start = _Step("working", 0, 0, time.monotonic())
        self._steps = self._start, self._start

    def __call__(self, stage: str, done: int, total: int) -> None:
        step, (first, last) = _Step(stage, done, total, time.monotonic()), self._steps
        if 0 < total <= done:  # whatever follows is not this stage
            step = replace(self._start, time=step.time)
        self._steps = (first if step.stage == last.stage and done >= last.done else step), step

    def read(self) -> tuple[str, float | None, str]:
        """The stage, the share of it that is done if that is known, and the time in words."""
        (first, last), now = self._steps, time.monotonic()
        stage = printable(last.stage) + " (compiling, on the first run only)" * compiling.is_set()
        words = f"{_duration(now - self._start.time)} so far"
        if last.total and last.done > first.done:
            each = (last.time - first.time) / (last.done - first.done)
            left = each * (last.total - last.done) - min(now - last.time, each)
            words += f", about {_duration(max(left, 1))} left in this stage"
        return stage, last.done / last.total if last.total else None, words


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A callback that moves a bar on a terminal, and elsewhere prints a line now and then."""
    meter = _Meter()
    with _bar(meter) if sys.stderr.isatty() else _heartbeat(meter):
        yield meter


def _bar(meter: _Meter) -> AbstractContextManager[object]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def line() -> Table:
        stage, share, words = meter.read()
        bar = ProgressBar(total=None if share is None else 1, completed=share or 0, width=16)
        grid = Table.grid(padding=(0, 1))
        grid.add_row(Text(stage), bar, Text(words))
        return grid

    console = Console(stderr=True)
    return Live(get_renderable=line, console=console, transient=True, redirect_stdout=False)


@contextmanager
def _heartbeat(meter: _Meter) -> Iterator[None]:
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            stage, share, words = meter.read()
            tell([f"{stage}{'' if share is None else f', {share:.0%}'}; {words}"], "progress")

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
