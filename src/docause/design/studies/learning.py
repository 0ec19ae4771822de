"""Learning from a first table and the experiments that were added to it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from docause.base.threads import Progress, silent
from docause.discovery.pipeline import learn_encoded, learn_table
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.tables.options import TableOptions
from docause.tables.structure import dependence, with_structure
from docause.tables.table import Categorical, Table

_THOROUGH = 3
_MOST_COLUMNS = 100


def learn_stacked(
    table: Table,
    sizes: Sequence[int],
    reading: TableOptions,
    settings: Settings,
    progress: Progress = silent,
) -> Discovery:
    """From tables of these sizes, one below the other. A series or clusters are learned as such."""
    files = np.repeat(np.arange(len(sizes)), sizes)
    options = TableOptions(independent_rows=reading.independent_rows)
    if dependence(structured := with_structure(table, options, {}, files)):
        return learn_encoded(structured, settings, progress=progress)
    if _seeks_weak_parents(table) and settings.method == "order" and settings.effort is None:
        settings = replace(settings, effort=_THOROUGH)
    return learn_table(table, settings, progress=progress)


def _seeks_weak_parents(table: Table) -> bool:
    """Runs that set several targets look for weak parents, which among states mostly show in the
    additive families that only a thorough search tries."""
    is_small = len(table.columns) <= _MOST_COLUMNS
    has_states = all(isinstance(column, Categorical) for column in table.columns)
    return is_small and has_states and any(len(own.cut) > 1 for own in table.regimes)
