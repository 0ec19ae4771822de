"""The command explain."""

import csv
import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from docause.base.errors import InputError
from docause.base.files import extension, write_atomically
from docause.base.outputs import writes
from docause.cli.options import AS_FOUND, USUAL, Json, Learning, Reading
from docause.cli.terminal import progress_bar, show, show_json


@writes("plot")
def explain(
    source: str,
    outcome: str | None = None,
    /,
    *,
    data: list[str] | None = None,
    row: Annotated[str | None, Parameter(metavar="CELLS")] = None,
    against: Annotated[str | None, Parameter(metavar="LABEL")] = None,
    confidence: float = 0.95,
    plot: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    json: Json = False,
    learning: Learning = USUAL,
    reading: Reading = AS_FOUND,
) -> None:
    """Say what drives an outcome, why it is unusual or moved, or what changed.

    With --condition and --baseline, two periods or groups are compared.

    Args:
        source: A table, a graph, a network or a study.
        outcome: Such as Y or Y=yes. Without one, the mechanisms that changed are ranked.
        data: Rows to go with a graph. May be repeated.
        row: The row to explain: cells such as "X=1, Y=7", or a table of one row.
        against: The condition to compare with the baseline; all others by default.
        confidence: The level of the intervals, such as 0.9.
        plot: Also draw the shares, as .svg.
    """
    from docause.api.explaining import explain

    if plot is not None and extension(plot) != ".svg":
        raise InputError(f"{plot}: a plot's name ends in .svg")
    cells = row if row is None or os.path.exists(row) or "=" not in row else _cells(row)  # noqa: PTH110
    with progress_bar() as progress:
        progress("reading", 0, 0)
        found = explain(
            source,
            outcome,
            data=data or None,
            row=cells,
            against=against,
            confidence=confidence,
            progress=progress,
            **vars(reading),
            **learning.keywords(),
        )
    if plot is not None:
        write_atomically(plot, found.plot())
    show_json(found.to_json()) if json else show(str(found))


def _cells(text: str) -> dict[str, str]:
    """Commas part the cells, and one that holds a comma stands in double quotes."""
    cells = {}
    for part in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)):
        name, sign, value = (own.strip() for own in part.partition("="))
        if not (name and sign) or name in cells:
            raise InputError(f"--row takes each cell once, as in 'X=1, Y=7', and not {part!r}")
        cells[name] = value
    return cells
