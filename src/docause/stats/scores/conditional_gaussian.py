"""The conditional-Gaussian model of a mixed table, as a score and as regressions for the test.

A set of variables is modelled as a multinomial over the cells of its categorical members, and in
each cell a Gaussian over the continuous ones, with its own mean and a shared covariance (Lauritzen
and Wermuth 1989; Andrews, Ramsey and Cooper 2018). A family's score is the fit of parents and
child less that of the parents, so all DAGs of a class score alike, missing cells or not.
"""

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.entries import Record
from docause.native.scores.conditional_gaussian import (
    MAX_FAMILY,
    MEMORY,
    MixedRows,
    regress,
    toggled,
)
from docause.stats.moments import Moments
from docause.stats.scores.compiled import CompiledScore
from docause.tables.table import Categorical, Continuous, Table

_GRAIN = 2.0**16
"""Values are rounded to this share of a standard deviation: sums are then exact in any order."""


class MixedScore(CompiledScore):
    """The conditional-Gaussian score. Cells cost as in BDeu, means and covariances as in BIC."""

    def __init__(self, table: Table, *, edge_penalty: float = 0.0) -> None:
        data = _rows_of(table, edge_penalty)
        space = 6 * (MAX_FAMILY + 1) + MAX_FAMILY**2 + data.rows + data.room
        super().__init__(table.names, toggled, Record(data), scratch_size=space, worth_caching=True)

    def regressions(self, questions: Integers) -> tuple[Floats, Floats, Floats]:
        """Regress each continuous a on those given, without and with b, on their complete rows.

        Returns the rows, the mean squared residuals and the numbers of parameters.
        """
        out = np.zeros((len(questions), 5))
        if questions.shape[1] <= MAX_FAMILY:
            ordered = np.ascontiguousarray(questions[:, ::-1], np.int64)
            regress(self.context, ordered, *ordered.shape, out, self.scratch())
        return out[:, 0], out[:, 1:3], out[:, 3:]


def _rows_of(table: Table, edge_penalty: float) -> MixedRows:
    columns, rows = table.columns, len(table)
    numbers = [column.name for column in columns if isinstance(column, Continuous)]
    values = np.rint(np.nan_to_num(Moments(table.select(numbers)).values) * _GRAIN) / _GRAIN
    sizes = np.array([max(len(c.states), 1) if isinstance(c, Categorical) else 0 for c in columns])
    codes = np.array(
        [c.codes if isinstance(c, Categorical) else -1 * c.missing for c in columns], np.int16
    ).reshape(len(columns), rows)
    targets = [name for name in table.names if any(name in r.cut for r in table.regimes)]
    return MixedRows(
        rows,
        len(numbers),
        8 * rows + (1 << 16),
        sizes.astype(np.int64),
        np.cumsum(sizes == 0, dtype=np.int64) - 1,
        missing := (codes < 0).sum(axis=1, dtype=np.int64),
        np.argsort(np.argsort(missing, kind="stable")),
        np.array([targets.index(n) if n in targets else -1 for n in table.names], np.int64),
        codes,
        np.array([table.rows_where_cut(name) for name in targets], np.int16),
        values,
        values @ values.T,
        np.random.default_rng(0).integers(1 << 63, size=(len(columns), 3)),
        np.zeros(2 * MEMORY, np.int64),
        float(edge_penalty),
    )
