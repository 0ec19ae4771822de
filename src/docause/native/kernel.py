"""The decorator for compiled loops. Importing this loads Numba, which takes a quarter of a second.

Kernels release the interpreter lock and are spread over threads by `base.threads`: Numba's own
`parallel=True` would kill a forked child.
"""

import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from docause.base.forks import free_after_fork
from docause.base.threads import compiling
from docause.native.cache import CachedFiles

Function = TypeVar("Function", bound=Callable[..., object])

COMPILER = threading.RLock()
"""Held while Numba compiles or loads, so that no process is forked in the middle of that."""


class _Listener(event.Listener):  # type: ignore[misc]
    """Does one thing as each of Numba's steps starts, and another as it ends."""

    def __init__(self, start: Callable[[], object], end: Callable[[], object]) -> None:
        self._start, self._end = start, end

    def on_start(self, _: object) -> None:
        self._start()

    def on_end(self, _: object) -> None:
        self._end()


free_after_fork(COMPILER)
event.register("numba:compiler_lock", _Listener(COMPILER.acquire, COMPILER.release))
event.register("numba:run_pass", _Listener(compiling.set, compiling.clear))


class _Kernel:
    def __init__(self, function: Callable[..., object]) -> None:
        self._function, self._compiled, self._sealed = function, cast(Any, None), 0

    def __call__(self, *arguments: object) -> object:
        if self._compiled is None:
            self._prepare()
        try:
            result = self._compiled(*arguments)
        except OSError:  # it was compiled, but the disk is full
            result = self._compiled(*arguments)
        if len(self._compiled.signatures) > self._sealed:
            self._sealed = len(self._compiled.signatures)
            self._files.seal()
        return result

    def _prepare(self) -> None:
        with COMPILER:
            if self._compiled is None:
                self._files = CachedFiles(self._function)
                with self._files.checked():
                    options = {"nogil": True, "error_model": "numpy", "cache": self._files.usable}
                    self._compiled = numba.njit(**options)(self._function)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk. Only Python calls a kernel."""
    return cast(Function, update_wrapper(_Kernel(function), function))


def routine(function: Function) -> Function:
    """A step that compiled code calls. Called from Python, it runs as Python."""
    return cast(Function, register_jitable(error_model="numpy")(function))
