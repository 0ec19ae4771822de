"""Categorical columns as one bit set of rows for each state."""

import numpy as np

from docause.base.arrays import Integers
from docause.base.errors import InputError, LimitError
from docause.native.counts import Bitsets
from docause.tables.table import Categorical, Table

MAX_BITSET_BYTES = 1 << 33
_STATES_AT_ONCE = 16


def bitsets_of(table: Table) -> Bitsets:
    """The bit sets of a table whose columns are all categorical."""
    columns = [column for column in table.columns if isinstance(column, Categorical)]
    if len(columns) < len(table.columns):
        name = next(c.name for c in table.columns if not isinstance(c, Categorical))
        raise InputError(f"{table.source}: column {name!r} is continuous, so it can't be counted")
    rows, words = len(table), -(-len(table) // 64)
    sizes = np.array([max(len(column.states), 1) for column in columns], np.int64)
    if 8 * words * sizes.sum() > MAX_BITSET_BYTES:
        raise LimitError(
            f"{table.source}: {rows:,} rows with {sizes.sum():,} states in all are too many to "
            f"count in memory; rows times states may be at most {8 * MAX_BITSET_BYTES:,}"
        )
    codes, incomplete = np.empty((len(columns), rows), np.int16), np.empty(len(columns), np.int64)
    firsts, bits = np.cumsum(sizes) - sizes, np.zeros((sizes.sum(), words), np.int64)
    states = np.arange(sizes.max(initial=0), dtype=np.int16)[:, None]
    for place, (first, size) in enumerate(zip(firsts.tolist(), sizes.tolist(), strict=True)):
        codes[place] = columns[place].codes
        incomplete[place] = codes[place].min(initial=0) < 0
        for low in range(0, size, _STATES_AT_ONCE):
            high = min(low + _STATES_AT_ONCE, size)
            _pack(codes[place] == states[low:high], bits[first + low : first + high])
    uncut = np.zeros((len(columns) + 1, words), np.int64)
    _pack(np.ones((1, rows), bool), uncut)
    targets = {name for regime in table.regimes for name in regime.cut}
    for place, name in enumerate(table.names):
        if name in targets:
            _pack(~table.rows_where_cut(name)[None], uncut[place : place + 1])
    return Bitsets(rows, words, sizes, firsts, incomplete, bits, uncut, codes)


def _pack(flags: np.typing.NDArray[np.bool_], out: Integers) -> None:
    packed = np.packbits(flags, axis=1, bitorder="little")
    out.view(np.uint8)[:, : packed.shape[1]] = packed
