"""What entries are written in. Only this folder imports it.

An array is a bare pointer, with no length and no bounds check, which compiles and runs several
times faster than Numba's arrays. Nothing here allocates: the caller brings the scratch space.
"""

from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar, cast, get_type_hints

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.native.entries import TYPES

Function = TypeVar("Function", bound=Callable[..., object])
Fields = TypeVar("Fields", bound=tuple[Any, ...])

LANES = 8


class _Unbuilt(JITCodeLibrary):  # type: ignore[misc]
    """Code that is optimised and built only inside the entries that use it, and not on its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def routine(function: Function) -> Function:
    """A step that entries and other routines of the same file call. Python can't call it."""

    @cache
    def compiled(taken: tuple[Any, ...]) -> Any:
        target, flags = cpu_target.target_context, Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.error_model = "numpy"
        library = _Unbuilt(target.codegen(), function.__name__)
        return compile_extra(
            target.typing_context, target, function, taken, None, flags, {}, library
        )

    def typed(typing: Any, *taken: Any) -> Any:
        # Without `unliteral`, each constant among the arguments would compile one more copy.
        own = compiled(tuple(map(types.unliteral, taken)))

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            context.active_code_library.add_linking_library(own.library)
            return context.call_internal(builder, own.fndesc, own.signature, values)

        return own.signature, emit

    names = ["typing", *signature(function).parameters]
    cast(Any, typed).__signature__ = Signature(
        [Parameter(n, Parameter.POSITIONAL_ONLY) for n in names]
    )
    return cast(Function, intrinsic(typed))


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


def _ahead(typing: Any, array: Any, places: Any) -> Any:
    return array(array, types.int64), lambda _, builder, __, v: builder.gep(v[0], [v[1]])


def _as_floats(typing: Any, array: Any) -> Any:
    target = ir.DoubleType().as_pointer()
    return TYPES[Floats](array), lambda _, builder, __, v: builder.bitcast(v[0], target)


def _popcount(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, v: builder.ctpop(v[0])


def _add_lanes(typing: Any, sums: Any, terms: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES).as_pointer()
        ours, theirs = (builder.bitcast(value, vector) for value in values)
        total = builder.fadd(builder.load(ours, align=8), builder.load(theirs, align=8))
        builder.store(total, ours, align=8)
        return context.get_dummy_value()

    return types.none(sums, terms), emit


call: Callable[[int, tuple[Any, ...]], float] = intrinsic(_call)
"""Call the entry at an address with a tuple of arguments."""

ahead: Callable[[NDArray[Any], int], NDArray[Any]] = intrinsic(_ahead)
"""`array[places:]`."""

as_floats: Callable[[Integers], Floats] = intrinsic(_as_floats)
"""`array.view(float)`."""

popcount: Callable[[int], int] = intrinsic(_popcount)
"""The number of bits that are set."""

add_lanes: Callable[[Floats, Floats], None] = intrinsic(_add_lanes)
"""`sums[:LANES] += terms[:LANES]`, in vector instructions."""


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
