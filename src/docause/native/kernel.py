"""The decorator for compiled loops. Importing this loads Numba, which takes a quarter of a second.

Kernels release the interpreter lock and are spread over threads by `base.threads`: Numba's own
`parallel=True` would kill a forked child.
"""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from docause.base.forks import free_after_fork
from docause.base.threads import compiling

Function = TypeVar("Function", bound=Callable[..., object])

_IMPORT = re.compile(rb"\nfrom (docause[\w.]*) import (.*)")
_FOLDER = "docause.native."


class _Compiling(event.Listener):  # type: ignore[misc]
    """Keeps `compiling` set while one of the compiler's passes runs, and they may nest."""

    depth = 0

    def on_start(self, _: object) -> None:
        self.depth += 1
        compiling.set()

    def on_end(self, _: object) -> None:
        self.depth -= 1
        if not self.depth:
            compiling.clear()


event.register("numba:run_pass", _Compiling())
free_after_fork(global_compiler_lock)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    keep_on_disk(compiled, function)
    return cast(Function, compiled)


def keep_on_disk(compiled: Any, function: Callable[..., object]) -> None:
    """Give a Numba function a cache, where a folder is writable."""
    with suppress(RuntimeError, OSError):
        compiled._cache = _Cache(function)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, but quick to load, and no cause of failure on a full disk or after a crash."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _CheckedFiles(stem, _stamp(function.__module__))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, which takes longer than most commands.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            self._save_overload(signature, result)


class _CheckedFiles:
    """One file for each signature and processor, which starts with a digest of code and source.

    Damaged machine code would crash every later run. Here a damaged file, like a stale one, counts
    as missing, and is written again.
    """

    def __init__(self, stem: Path, stamp: bytes) -> None:
        self._stem, self._stamp = stem, stamp + numba.__version__.encode()

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            if stored[:32] == self._digest(stored[32:]):
                return pickle.loads(stored[32:])  # what `save` wrote, and never a user's file
        return None

    def save(self, key: Any, compiled: Any) -> None:
        code, path = dumps(compiled), self._path(key)
        draft = path.with_suffix(f".{os.getpid()}")
        try:
            draft.write_bytes(self._digest(code) + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).digest()

    def _path(self, key: Any) -> Path:
        signature, processor, _ = key
        name = hashlib.sha256(f"{signature} {processor}".encode()).hexdigest()[:16]
        return Path(f"{self._stem}.{name}.nbc")


@cache
def _stamp(module: str) -> bytes:
    """A digest of the code that a module's kernels can hold: its own, and what it imports.

    Numba watches only the kernel's file, and would run stale machine code after an upgrade.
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
