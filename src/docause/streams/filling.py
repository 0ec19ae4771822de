"""Missing cells of a data set, drawn in each random block by stochastic EM, as for a table.

Each block fits its own mechanisms. Those of one sample would put the same error into all rows, and
so many rows would take that error for edges.
"""

import math
from dataclasses import dataclass

import numpy as np

from docause.graphs.nodesets import Relation
from docause.models.imputation import Imputer
from docause.streams.dataset import NeedsRowsError
from docause.tables.table import Table

_MOST_MISSING = 0.5


@dataclass(frozen=True)
class Filling:
    """A `Schema.fill` from a DAG. The same block always gets the same cells."""

    dag: Relation
    sweeps: int
    seed: int
    curved: bool = False

    def __call__(self, block: Table, number: int) -> Table:
        imputer = Imputer(block, np.random.default_rng([self.seed, number, 2]), curved=self.curved)
        imputer.run(self.dag, self.sweeps)
        return imputer.filled()


def sweeps_for(sample: Table, rows: int) -> int:
    """Enough for the chain's start to fade below the sampling error of all rows.

    Each fit, which takes two sweeps, leaves about the share of it that a pair's rows lack.
    """
    sizes, shares = np.maximum(np.bincount(sample.regime_codes), 1), {}
    for column in sample.columns:
        shares[column.name] = (np.bincount(sample.regime_codes, column.missing) / sizes).max()
    if shares[worst := max(shares, key=shares.__getitem__)] > _MOST_MISSING:
        raise NeedsRowsError(f"the column {worst!r} is mostly missing, or is so in an experiment")
    lacking = 1 - math.prod(1 - share for share in sorted(shares.values())[-2:])
    return 2 * math.ceil(math.log(rows) / -2 / math.log(max(lacking, 0.01)))
