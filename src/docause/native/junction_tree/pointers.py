"""From a kernel's arrays to the bare pointers that routines work on."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray


def _pointer(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


def _hold(typing: Any, array: Any) -> Any:
    return types.int64(array), lambda context, *_: context.get_constant(types.int64, 0)


def _recorded(typing: Any, fields: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = cgutils.alloca_once_value(builder, values[0])
        return builder.ptrtoint(place, context.get_value_type(types.int64))

    return types.int64(fields), emit


recorded: Callable[[tuple[Any, ...]], int] = intrinsic(_recorded)
"""The address of a copy of a tuple, for a `reader`. It lasts until the kernel returns."""

pointer: Callable[[NDArray[Any]], NDArray[Any]] = intrinsic(_pointer)
"""The start of a contiguous array."""

hold: Callable[[NDArray[Any]], int] = intrinsic(_hold)
"""Gives 0. Numba frees an array at its last mention, so this follows its pointers' last use."""
