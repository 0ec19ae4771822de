"""The two inner loops of a product of matrices, in vector instructions on rows of whole LANES."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from docause.base.arrays import Floats
from docause.native.dialect import LANES, primitive

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def _at(builder: Any, row: Any, place: Any) -> Any:
    return builder.gep(builder.bitcast(row, _VECTOR.as_pointer()), [place])


def _add_multiple(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    sums, factor, terms, vectors = values
    factors = ir.Constant(_VECTOR, None)
    for lane in range(LANES):
        factors = builder.insert_element(factors, factor, ir.IntType(32)(lane))
    with cgutils.for_range(builder, vectors) as loop:
        ours, theirs = (_at(builder, row, loop.index) for row in (sums, terms))
        added = builder.fmul(factors, builder.load(theirs, align=8))
        builder.store(builder.fadd(builder.load(ours, align=8), added), ours, align=8)
    return context.get_dummy_value()


def _dot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    *rows, vectors = values
    sums = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))
    with cgutils.for_range(builder, vectors) as loop:
        both = (builder.load(_at(builder, row, loop.index), align=8) for row in rows)
        builder.store(builder.fadd(builder.load(sums), builder.fmul(*both)), sums)
    total, width = builder.load(sums), LANES
    while width := width // 2:
        turned = ir.VectorType(ir.IntType(32), LANES)([lane ^ width for lane in range(LANES)])
        total = builder.fadd(total, builder.shuffle_vector(total, total, turned))
    return builder.extract_element(total, ir.IntType(32)(0))


@primitive(types.none, _add_multiple)
def add_multiple(sums: Floats, factor: float, terms: Floats, vectors: int) -> None:
    """Add a multiple of one row to another."""
    sums[: vectors * LANES] += factor * terms[: vectors * LANES]


@primitive(types.float64, _dot)
def dot(first: Floats, second: Floats, vectors: int) -> float:
    """The inner product of two rows."""
    return float(first[: vectors * LANES] @ second[: vectors * LANES])
