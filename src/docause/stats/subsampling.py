"""Rows in an order that their values fix, and samples of them that keep every experiment."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.stats.curves import standardised
from docause.tables.table import Categorical, Table

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def in_canonical_order(table: Table) -> Table:
    """The rows in an order that their values fix, so that seeded draws ignore the given order."""
    regimes = sorted(table.regimes)
    codes = np.array([regimes.index(regime) for regime in table.regimes], np.int32)
    table = replace(table, regimes=tuple(regimes), regime_codes=codes[table.regime_codes])
    keys = [c.cells for c in table.columns]
    return table.take(np.lexsort([*keys, table.regime_codes]))


def commonest_regime(table: Table) -> Table:
    """The rows of the regime that has the most."""
    if len(table.regimes) == 1:
        return table
    sizes = np.bincount(table.regime_codes, minlength=len(table.regimes))
    commonest = min(range(len(sizes)), key=lambda code: (-sizes[code], table.regimes[code]))
    return table.take(table.regime_codes == commonest)


def at_most(table: Table, most: int) -> Table:
    """The table as it is if it has no more rows, or else `sampled`."""
    return sampled(table, most) if len(table) > most else table


def sampled(table: Table, most: int) -> Table:
    """The table of `sampled_rows`."""
    return table.take(sampled_rows(table, most))


def sampled_rows(table: Table, most: int) -> NDArray[np.intp]:
    """Up to `most` rows, whatever their order and units. Large regimes give up rows first."""
    keys = np.zeros(len(table), np.uint64)
    for column in table.columns:
        if isinstance(column, Categorical):
            levels = column.codes.astype(np.int64)
        else:
            scaled = standardised(column.values)
            scaled[np.isnan(scaled)] = 1e9
            levels = np.rint(scaled * 2**16, out=scaled).astype(np.int64)
        keys ^= keys >> np.uint64(29)
        keys ^= levels.view(np.uint64)
        keys *= _MIXER
    order, sizes = np.argsort(keys), np.sort(np.bincount(table.regime_codes))
    share = ((most - sizes.cumsum() + sizes) // np.arange(len(sizes), 0, -1)).max(initial=1)
    parts, codes = [], table.regime_codes[order]
    for code in sorted(range(len(table.regimes)), key=table.regimes.__getitem__):
        own = order[codes == code]
        parts.append(own[np.arange(share) * len(own) // share] if len(own) > share else own)
    return np.concatenate(parts)
