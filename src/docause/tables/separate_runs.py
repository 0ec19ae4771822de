"""Runs that stand beside a series and are no part of it, such as those of a run sheet."""

import numpy as np
from numpy.typing import NDArray

from docause.base.names import split_lag
from docause.tables.lags import earlier_rows, undated_runs
from docause.tables.structure import dependence
from docause.tables.table import Table


def separate_runs(table: Table) -> NDArray[np.bool_]:
    """All the undated runs. Where the order of the rows is the time, that holds only if none follow
    on from observed rows or from each other."""
    runs = undated_runs(table)
    if table.times is None or not runs.any():
        return np.zeros(len(table), np.bool_)
    if table.time is not None:
        return runs
    last, own = earlier_rows(table, [1])[0], table.take(runs)
    own = own.select(name for name in own.names if not split_lag(name)[1])
    return runs & bool(runs[last[runs & (last >= 0)]].all() and not dependence(own))
