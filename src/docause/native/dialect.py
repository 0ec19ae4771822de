"""What entries are written in, built on `numba.extending`. Only this folder imports it.

An array is a bare pointer, with no length and no bounds check, which compiles and runs several
times faster than Numba's arrays. Nothing here allocates: the caller brings the scratch space.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.native.entries import TYPES
from docause.native.kernel import routine

Function = TypeVar("Function", bound=Callable[..., object])
Fields = TypeVar("Fields", bound=tuple[Any, ...])

LANES = 8


def primitive(
    typed: Callable[..., Any], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """A one-line function that compiles to the instructions that `emit` writes.

    `typed` gives its signature from its arguments' types. In Python it runs on ordinary arrays, so
    that each routine can be tested alone.
    """

    def register(function: Function) -> Function:
        type_callable(function)(lambda _: wraps(function)(lambda *taken: typed(*taken)))
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return register


def recast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emits the same pointer, to the signature's type."""
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


class _Fields(types.Type):  # type: ignore[misc]
    """A Record's address. Routines hand that on, where a tuple would be an argument a field."""

    def __init__(self, layout: type) -> None:
        self.kinds = {name: TYPES[hint] for name, hint in get_type_hints(layout).items()}
        super().__init__(f"{layout.__module__}.{layout.__name__}")


register_model(_Fields)(models.OpaqueModel)


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = _Fields

    def generic_resolve(self, fields: _Fields, name: str) -> Any:
        return fields.kinds.get(name)


@lower_getattr_generic(_Fields)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, fields: _Fields, address: Any, name: str) -> Any:
    words = builder.bitcast(address, context.get_value_type(fields.kinds[name]).as_pointer())
    value = builder.load(cgutils.gep_inbounds(builder, words, list(fields.kinds).index(name)))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def reader(layout: type[Fields]) -> Callable[[int], Fields]:
    """The compiled function from a Record's address to its fields, which are read by name."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    def read(typing: Any, address: Any) -> Any:
        return _Fields(layout)(types.int64), emit

    return cast(Callable[[int], Fields], intrinsic(read))


def _call(typing: Any, address: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in passed])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), passed)

    return types.float64(types.int64, arguments), emit


call: Callable[[int, tuple[Any, ...]], float] = intrinsic(_call)
"""Call the entry at an address with a tuple of arguments."""


@primitive(lambda array, _: array(array, types.int64), lambda _, b, __, v: b.gep(v[0], [v[1]]))
def ahead(array: NDArray[Any], places: int) -> NDArray[Any]:
    """The array from a place on."""
    return array[places:]


@primitive(TYPES[Floats], recast)
def as_floats(array: Integers) -> Floats:
    """The same memory, as floats."""
    return array.view(np.float64)


@primitive(lambda _: types.int64(types.int64), lambda _, builder, __, v: builder.ctpop(v[0]))
def popcount(word: int) -> int:
    """The number of bits that are set."""
    return (int(word) % 2**64).bit_count()


def _add_vectors(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = ir.VectorType(ir.DoubleType(), LANES).as_pointer()
    ours, theirs = (builder.bitcast(value, vector) for value in values)
    total = builder.fadd(builder.load(ours, align=8), builder.load(theirs, align=8))
    builder.store(total, ours, align=8)
    return context.get_dummy_value()


@primitive(types.none, _add_vectors)
def add_lanes(sums: Floats, terms: Floats) -> None:
    """Add LANES numbers, in vector instructions."""
    sums[:LANES] += terms[:LANES]


@routine
def list_bits(bits: Integers, words: int, out: Integers) -> int:
    """Write the places of the bits that are set to `out`, lowest first, and return their number."""
    count = 0
    for word in range(words):
        left = bits[word]
        while left:
            out[count] = 64 * word + popcount(~left & (left - 1))
            count, left = count + 1, left & (left - 1)
    return count
