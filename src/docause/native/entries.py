"""Compiled functions that have an address, and the records that they read.

A search that calls its score by address is compiled once, whatever the score, and its cached
machine code can't go stale when the score's file changes.
"""

import ctypes
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, get_type_hints

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from docause.base.arrays import Codes, Floats, Integers
from docause.native.cache import CachedFiles
from docause.native.kernel import COMPILER

TYPES = {
    int: types.int64,
    float: types.float64,
    Integers: types.CPointer(types.int64),
    Floats: types.CPointer(types.float64),
    Codes: types.CPointer(types.int16),
}


class Entry:
    """A decorator for a function with an address. It takes integers and arrays, returns a float,
    runs without the interpreter lock, and is compiled on first use."""

    def __init__(self, function: Callable[..., float]) -> None:
        self._function = function
        self._compiled: Any = None
        self._call: Any = None

    @property
    def address(self) -> int:
        """What `call` takes."""
        if self._call is None:
            with COMPILER:
                if self._call is None:
                    self._compile()
        return int(self._compiled.address)

    def __call__(self, *arguments: int | NDArray[Any]) -> float:
        if self._call is None:
            _ = self.address
        return float(self._call(*map(_word, arguments)))

    def _compile(self) -> None:
        hints = get_type_hints(self._function)
        taken = [TYPES[hint] for name, hint in hints.items() if name != "return"]
        compiler = partial(numba.cfunc, types.float64(*taken), error_model="numpy")
        files = CachedFiles(self._function)
        with files.checked():
            try:
                self._compiled = compiler(cache=files.usable)(self._function)
            except OSError:  # the disk is full
                self._compiled = compiler()(self._function)
            files.seal()
        self._call = prototype(len(taken))(self._compiled.address)


def prototype(arguments: int) -> Any:
    """The ctypes type of an entry. Applied to a Python function, it gives that an address."""
    return ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * arguments)


class Record:
    """A NamedTuple of numbers and contiguous arrays, laid out in memory and kept alive.

    So is `needs`: whatever owns the addresses among its numbers.
    """

    def __init__(self, fields: Iterable[Any], needs: object = None) -> None:
        self._kept_alive = fields, needs
        self._words = np.array([_word(field) for field in fields], np.int64)
        self.address = _word(self._words)


def _word(value: Any) -> int:
    if type(value) is int:
        return value
    if isinstance(value, np.ndarray):
        if value.size and value.flags.carray:  # three times as quick as the general way
            return ctypes.addressof(ctypes.c_char.from_buffer(value.data))
        return int(value.ctypes.data)
    return int(np.float64(value).view(np.int64)) if isinstance(value, float) else int(value)
