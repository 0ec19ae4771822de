"""Least squares from sums of products, one variable at a time (Cholesky's factorisation).

A factor is a packed lower triangle. Its line i holds variable i's coordinates on the orthonormal
basis of those before it, and then 1 / the length of what they leave, or 0 if they fix it.
"""

import math

from docause.base.arrays import Floats
from docause.native.dialect import ahead
from docause.native.kernel import routine


@routine
def line_of(factor: Floats, place: int) -> Floats:
    """Where a variable's line starts."""
    return ahead(factor, place * (place + 1) >> 1)


@routine
def project(factor: Floats, size: int, line: Floats) -> float:
    """Turn a variable's products with the first `size` into coordinates, and sum their squares."""
    squares, start = 0.0, 0
    for a in range(size):
        rest = line[a]
        for b in range(a):
            rest -= factor[start + b] * line[b]
        line[a] = rest = rest * factor[start + a]
        squares, start = squares + rest * rest, start + a + 1
    return squares


@routine
def extend(factor: Floats, size: int, floor: float) -> float:
    """Take in the next variable, whose line holds its products with those before and with itself.

    Returns the sum of squares that they leave of it. With no more than `floor`, they fix it.
    """
    line = line_of(factor, size)
    left = line[size] - project(factor, size, line)
    line[size] = 1 / math.sqrt(left) if left > floor else 0.0
    return float(left)
