"""Loops over rows in single precision, written so that they compile to vector instructions.

Sums are kept in double precision, but their order is the compiler's. A result so depends on the
order of the rows in its last bits, and callers fix that order first.
"""

import math
from typing import Any, TypeVar

import numpy as np
from numba import types
from numpy.typing import NDArray

from docause.base.arrays import Integers
from docause.native.dialect import ahead, primitive, recast
from docause.native.kernel import routine

Singles = NDArray[np.float32]
Total = TypeVar("Total", float, np.float32)

ZERO, ONE = np.float32(0), np.float32(1)
BLOCK = 1024
"""The rows that are summed in single precision."""
_LOG2_E, _BIAS, _HALF = np.float32(1.442695041), np.float32(127), np.float32(0.5)
_LOWEST, _HIGHEST = np.float32(-40), np.float32(40)
_C0, _C1, _C2, _C3, _C4, _C5 = map(
    np.float32, (1, 0.69314718, 0.2402212, 0.0555071, 0.0096755, 0.0013276)
)


@primitive(types.CPointer(types.float32), recast)
def as_singles(array: Integers) -> Singles:
    """The same memory, as singles."""
    return array.view(np.float32)


@primitive(
    lambda total, _: total(total, total),
    lambda _, builder, __, values: builder.fadd(*values, flags=["reassoc", "nsz"]),
)
def plus(total: Total, term: Any) -> Total:
    """Their sum, as precise as the total, in a sum whose terms may be taken in any order."""
    return type(total)(total + term)


@routine
def dot(rows: int, one: Singles, other: Singles) -> float:
    """The sum of two vectors' products."""
    total = 0.0
    for start in range(0, rows, BLOCK):
        first, second, part = ahead(one, start), ahead(other, start), ZERO
        for row in range(min(BLOCK, rows - start)):
            part = plus(part, first[row] * second[row])
        total += float(part)
    return total


@routine
def add_scaled(rows: int, out: Singles, weight: float, values: Singles) -> None:
    """`out += weight * values`."""
    single = np.float32(weight)
    for row in range(rows):
        out[row] += single * values[row]


@routine
def sum_of(rows: int, values: Singles) -> float:
    """The sum of a vector."""
    total = 0.0
    for start in range(0, rows, BLOCK):
        block, part = ahead(values, start), ZERO
        for row in range(min(BLOCK, rows - start)):
            part = plus(part, block[row])
        total += float(part)
    return total


@routine
def sum_of_logs(rows: int, values: Singles) -> float:
    """For values from 1 to 200, of which sixteen can be multiplied before a log is needed."""
    total, part = 0.0, rows // 16
    for row in range(part):
        product = np.float32(1)
        for step in range(16):
            product *= values[step * part + row]
        total += math.log(product)
    for row in range(16 * part, rows):
        total += math.log(values[row])
    return total


@routine
def take_out(rows: int, out: Singles, unit: Singles) -> None:
    """Subtract what a vector whose squares add up to 1 explains."""
    add_scaled(rows, out, -dot(rows, out, unit), unit)


@routine
def append_unit(rows: int, units: Singles, count: int) -> int:
    """Make the vector after `count` orthonormal ones so too, and count it if any of it is left."""
    own = ahead(units, count * rows)
    for earlier in range(count):
        take_out(rows, own, ahead(units, earlier * rows))
    squares = dot(rows, own, own)
    scale = np.float32(1 / math.sqrt(squares + 1e-30))
    for row in range(rows):
        own[row] *= scale
    return count + (squares > 1e-7 * rows)


@routine
def exp(power: np.float32) -> np.float32:
    """To six digits, for powers within 40 of 0. The library's can't be put into vectors."""
    power = power if power > _LOWEST else _LOWEST
    twos = (power if power < _HIGHEST else _HIGHEST) * _LOG2_E
    whole = np.int32(twos + _BIAS + _HALF)
    x = twos - np.float32(np.int32(whole - 127))
    rest = _C0 + x * (_C1 + x * (_C2 + x * (_C3 + x * (_C4 + x * _C5))))
    result: np.float32 = rest * np.int32(whole << 23).view(np.float32)
    return result
