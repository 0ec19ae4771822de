"""Cross-sections that are listed group by group: household by household, or town by town.

Their neighbours are alike too, and less so the further apart, since groups differ in size. But many
of their columns are attributes, and where one of those changes, much else jumps with it. A log
whose readings are refreshed together does that too, but then nearly all its columns follow on.
"""

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.tables.serial import (
    are_held,
    are_original,
    carried,
    looked_at,
    one_leads,
    standardised,
)
from docause.tables.states import are_numbers
from docause.tables.table import Categorical, Table
from docause.tables.units import demeaned

_ATTRIBUTES, _TEXT = 1 / 3, 0.2
"""Shares of the columns: the least that are categories or held, and the most text in a log."""
_MEMORY, _FAR_MEMORY, _LONG_MEMORY = 0.25, 0.1, 0.9
"""Autocorrelations: at one step and two; and of readings that are held until they are refreshed."""
_JUMPING, _FEWEST_JUMPING, _NEARLY_ALL = 0.4, 3, 0.8
_LONG_GROUP = 30
"""Rows. Taking out the means of shorter groups would take out a series' memory too."""
_CLEAR = 2.5
"""In standard errors."""


def is_listing(table: Table, order: NDArray[np.intp], runs: NDArray[np.integer]) -> bool:
    """Whether the rows, in this order, come in groups. Those of different `runs` are apart."""
    names, values, joined = looked_at(table, order, runs)
    kept = are_original(values) & (np.fmax.reduce(values, 1) > np.fmin.reduce(values, 1))
    columns, values = [table[name] for name in np.compress(kept, names)], values[kept]
    coded = np.array([isinstance(own, Categorical) for own in columns], bool)
    held = are_held(values) & ~coded
    if len(columns) <= _FEWEST_JUMPING or (coded | held).mean() < _ATTRIBUTES:
        return False
    scores = standardised(values)
    near, far = (np.vecdot(scores[:, lag:], scores[:, :-lag]) / len(joined) for lag in (1, 2))
    text = np.array([isinstance(c, Categorical) and not are_numbers(c.states) for c in columns])
    lasting = ((near > _MEMORY) & (far > _FAR_MEMORY)).mean()
    logged = held.mean() < _JUMPING or np.median(near) > _LONG_MEMORY
    if text.mean() < _TEXT and lasting >= _NEARLY_ALL and logged:
        return False
    measured = scores[~coded & ~held]
    if (near[~coded & ~held] > _MEMORY).sum() > 1 and any(
        _explains_likeness(codes, measured, joined) for codes in values[text]
    ):
        return True
    sizes = np.sqrt(np.abs(np.diff(carried(values))[:, joined]))
    moved = (sizes > 0) - (sizes > 0).mean(axis=1, keepdims=True)
    jumps = moved @ standardised(sizes).T > _CLEAR * np.linalg.norm(moved, axis=1)[:, None] + 1e-9
    np.fill_diagonal(jumps, False)
    most = jumps[(coded | held) & (near > _MEMORY)].sum(axis=1).max(initial=0)
    return bool(most >= max(_JUMPING * (len(columns) - 1), _FEWEST_JUMPING))


def _explains_likeness(codes: Floats, measured: Floats, joined: NDArray[np.bool_]) -> bool:
    """Whether the rows are sorted by these states, within which no number follows on or leads."""
    groups = np.append(0, np.cumsum(np.diff(codes) != 0))
    if groups[-1] >= min(len(np.unique(codes)), len(codes) / _LONG_GROUP):
        return False
    within = standardised(demeaned(measured, groups))
    memories = np.vecdot(within[:, 1:], within[:, :-1]) / len(joined)
    return bool(memories.max() < _FAR_MEMORY) and not one_leads(within, joined)
