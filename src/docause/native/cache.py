"""Guarding Numba's cache of machine code, which it loads unchecked.

Damaged code would crash every later run, and Numba watches only a function's own file, so it would
run stale code after an upgrade. So a function's files are sealed with a digest of their bytes and
of all the source that they can hold, and are removed if the seal doesn't match.
"""

import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import numba

from docause.base.threads import compiling

_IMPORT = re.compile(rb"\nfrom (docause[\w.]*) import (.*)")
_FOLDER = "docause.native."
_LONGEST_WAIT = 60
"""Seconds, after which another process is taken to be stuck."""


class CachedFiles:
    """Those of one function. If they are `usable`, Numba may load and write them."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._stem = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._function, self._stamp, self.usable = function, _stamp(function.__module__), False

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Remove them unless they are sealed. Other processes then wait for the block's end."""
        with ExitStack() as locks:
            with suppress(RuntimeError, OSError):  # no folder is writable
                self._folder = Path(numba.njit(cache=True)(self._function).stats.cache_path)
                self._seal = self._folder / f"{self._stem}.seal"
                if not self._is_sealed():
                    self._take_turn(locks)
                    for path in () if self._is_sealed() else self._paths():
                        path.unlink(missing_ok=True)
                self.usable = True
            yield

    def seal(self) -> None:
        """Vouch for the files, once Numba may have written one."""
        with suppress(OSError):
            if self.usable and not self._is_sealed():
                self._seal.write_bytes(self._digest())

    def _take_turn(self, locks: ExitStack) -> None:
        from filelock import FileLock

        compiling.set()
        with suppress(NotImplementedError, OSError):  # without the lock, work is only done twice
            locks.enter_context(FileLock(self._seal.with_suffix(".lock"), _LONGEST_WAIT))
        compiling.clear()

    def _is_sealed(self) -> bool:
        return self._seal.is_file() and self._seal.read_bytes() == self._digest()

    def _paths(self) -> list[Path]:
        return sorted(self._folder.glob(f"{self._stem}-*.nb[ic]"))

    def _digest(self) -> bytes:
        return hashlib.sha256(
            b"".join([self._stamp, *map(Path.read_bytes, self._paths())])
        ).digest()


@cache
def _stamp(module: str) -> bytes:
    """A digest of the code that a module's kernels can hold: its own, and what it imports.

    Files in this folder take no code from outside it.
    """
    digest, imported = _source(module)
    inner = [_stamp(name) for name in imported if name.startswith(_FOLDER)]
    outer = [] if module.startswith(_FOLDER) else [_source(name)[0] for name in imported]
    return hashlib.sha256(b"".join([digest, *inner, *outer])).digest()


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """The digest of a loaded module's file, and our modules that it imports as it loads."""
    text = Path(str(sys.modules[module].__file__)).read_bytes()
    names = []
    for package, listed in _IMPORT.findall(text):
        inner = (f"{package.decode()}.{name}" for name in listed.decode().strip().split(", "))
        names += [package.decode(), *(name for name in inner if name in sys.modules)]
    return hashlib.sha256(text).digest(), names
