"""Sharing a first run's compiling with the other cores. Numba compiles on one thread of a process.

Each further process fills the cache with some of the slowest entries, whether or not this command
needs them, and ends when the command does.
"""

import os
import pkgutil
import subprocess
import sys
import threading
from contextlib import suppress

from docause.base.threads import compiling, thread_count

SLOWEST = (
    "order_search.boss:sweep",
    "scores.additive_noise.noise:of_number",
    "scores.additive_noise.odds:of_category",
    "scores.conditional_gaussian:toggled",
    "scores.additive_noise.terms:choose_terms",
    "scores.additive_noise.screening:idlest",
    "scores.additive:of_either",
    "counts:toggled",
    "counts:tabulate",
)
_MOST_PROCESSES = 3


def share_compiling() -> None:
    """Start the processes if and when anything has to be compiled."""
    count = min(thread_count(None) - 1, _MOST_PROCESSES)
    for first in range(count):
        threading.Thread(target=_launch, args=SLOWEST[first::count], daemon=True).start()


def _launch(*entries: str) -> None:
    compiling.wait()
    command, quiet = [sys.executable, "-P", "-m", __name__, *entries], subprocess.DEVNULL
    with (
        suppress(OSError),
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as process,
    ):
        process.wait()


def _end_with_command() -> None:
    os.read(0, 1)  # the pipe closes however the command ends
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_command, daemon=True).start()
    for name in sys.argv[1:]:
        _ = pkgutil.resolve_name(f"docause.native.{name}").address
