"""Learning from a first table and the experiments that were added to it."""

from collections.abc import Sequence

import numpy as np

from docause.base.threads import Progress, silent
from docause.discovery.pipeline import learn_encoded, learn_table
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.tables.options import TableOptions
from docause.tables.structure import dependence, with_structure
from docause.tables.table import Table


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
    return learn_table(table, settings, progress=progress)
