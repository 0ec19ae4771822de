"""What a command does when a compiled library panics or aborts, as Polars can on a damaged file."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from docause.base.files import last_opened

_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)
_handlers: list[object] = []


def report_crashes(tell: Callable[[str], None]) -> None:
    """Make an abort end with a message, and keep `sys.stderr` apart from what may be muted.

    The handler is set through C, since one of Python's own would run only after the abort.
    """

    def aborted(_: int) -> None:
        place = "".join(f"; the last file opened was {file}" for file in last_opened)
        tell(f"a library gave up, since a file is damaged or memory ran out{place}")
        os._exit(1)

    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    _handlers.append(handler := _Handler(aborted))
    if sys.platform != "win32":
        ctypes.CDLL(None).signal(signal.SIGABRT, handler)


@contextmanager
def libraries_muted() -> Iterator[None]:
    """Drop the reports that compiled code prints before it raises what we say in a line."""
    if not _handlers:
        yield
        return
    with open(os.dup(2), "wb") as real, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(real.fileno(), 2)
