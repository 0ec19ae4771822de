"""What the experiments in a table have examined already."""

import numpy as np

from docause.discovery.missing_values.imputation import measuring_regimes
from docause.tables.table import Table


def tried_pairs(table: Table, rows: int) -> list[tuple[str, str]]:
    """Each target with each variable that it left free and measured, in at least so many rows."""
    if not any(regime.cut for regime in table.regimes):
        return []
    sizes = np.bincount(table.regime_codes, minlength=len(table.regimes))
    cut = np.array([[name in own.cut for own in table.regimes] for name in table.names])
    targets = np.flatnonzero(cut.any(axis=1))
    together = (cut[targets] * sizes) @ (measuring_regimes(table) & ~cut).T
    return [(table.names[targets[a]], table.names[b]) for a, b in np.argwhere(together >= rows)]
