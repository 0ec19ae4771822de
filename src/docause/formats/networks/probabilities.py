"""Turning text into rows of probabilities: all of a file's at once, since most tables are tiny."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from docause.models.mechanisms import rounding_allowance

EXACT = 1e-12
"""Rows this near to a sum of 1 are kept as written, so that saving and loading changes no bit."""
_ALWAYS_ROUNDING = 1.001e-3

Numbers = NDArray[np.float64]
Sizes = NDArray[np.intp]


def words_of(text: str) -> list[str]:
    """The words between spaces, commas and brackets."""
    return text.replace(",", " ").replace("(", " ").replace(")", " ").split()


def converted(pieces: Sequence[str], sizes: Sizes) -> Numbers | None:
    """All numbers in some pieces of text, or None unless each holds just its size in numbers.

    Equal rows abound, so each distinct piece is converted once.
    """
    places = dict(zip(dict.fromkeys(pieces), count()))
    words = words_of(" inf ".join(places) + " inf")  # an infinity ends each piece
    try:
        numbers = np.fromiter(map(float, words), np.float64, len(words))
    except ValueError:
        return None
    if len(ends := np.isinf(numbers).nonzero()[0]) != len(places):
        return None
    picks = np.fromiter(map(places.__getitem__, pieces), np.intp, len(pieces))
    starts = np.concatenate([[0], ends + 1])[picks]
    if (ends[picks] - starts != sizes).any():
        return None
    shifts = (starts + sizes - sizes.cumsum()).repeat(sizes)
    return np.asarray(numbers.take(shifts + np.arange(len(shifts))))


def rescale(cells: Numbers, widths: Sizes) -> tuple[int, str] | None:
    """Make rounded rows sum to 1, in place, or return the first faulty row and its fault."""
    starts = widths.cumsum() - widths
    if not (cells.min() >= 0 and cells.max() < 1e300):
        cell = ((cells >= 0) & (cells < 1e300)).argmin()
        row = int(starts.searchsorted(cell, "right")) - 1
        return row, f"holds {cells[cell]:g}, which is not a probability"
    sums = np.add.reduceat(cells, starts)
    gaps = abs(sums - 1)
    if (widest := gaps.max()) > _ALWAYS_ROUNDING:
        for row in np.flatnonzero(gaps > _ALWAYS_ROUNDING).tolist():
            if gaps[row] >= _rounding_error(cells[starts[row] :][: widths[row]]):
                return row, _wrong_sum(sums[row])
    if widest > EXACT:
        cells /= np.where(gaps > EXACT, sums, 1.0).repeat(widths)
    return None


def _rounding_error(row: Numbers) -> float:
    """How far rounding can have moved a row's sum: half a unit of the last decimal, each."""
    if row.max() > 1:
        return 0.0
    decimals = next((d for d in range(2, 7) if (abs(row.round(d) - row) < EXACT).all()), 7)
    return (
        min(int(np.count_nonzero(row)) * 0.5 * 10.0**-decimals, rounding_allowance(len(row)))
        - EXACT
    )


def _wrong_sum(total: float) -> str:
    if total == 0:
        return "sums to 0, not 1; tables with evidence or constraints folded in are not supported"
    weights = "; unnormalised weights are not supported" if total > 1.5 else ""
    return f"sums to {total:.6g}, not 1{weights}"
