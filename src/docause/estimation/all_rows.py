"""An estimate from more rows than memory holds, as the average over random blocks of them.

To first order an estimate is the mean of its rows' influence values, so the blocks' average is as
precise as one fit to all rows (Zhang, Duchi and Wainwright 2013). Every estimator serves as it is.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from docause.base.errors import InputError
from docause.estimation.answer import Answer, Row
from docause.models.unseen import outweighs
from docause.stats.intervals import critical_value
from docause.tables.table import Table

Answering = TypeVar("Answering", bound=Callable[..., Answer | None])

_USUAL_EXCESS = 1.1
"""How far skew and the luck of draws take a margin past the normal one."""


def over_all_rows(function: Answering) -> Answering:
    """Marks a module's function that answers from its argument `table`, which may be a sample."""
    signature = inspect.signature(function)

    @wraps(function)
    def answering(*given: Any, **named: Any) -> Answer | None:
        others = dict(signature.bind(*given, **named).arguments)
        table: Table = others.pop("table")
        if table.blocks is None:
            return function(*given, **named)
        found = function(table=replace(table, blocks=None), **others)
        # Every block would hold the same units, so their average would be no surer than one.
        if found is None or table.units is not None or not any(row.interval for row in found.rows):
            return found
        return _pooled(found, table.blocks.map(partial(_in_block, answering, others), table))

    return cast(Answering, answering)


def _in_block(answering: Callable[..., Any], others: dict[str, Any], table: Table) -> Answer | None:
    """The numbers alone, since the rest holds rows."""
    try:
        found: Answer | None = answering(table=table, **others)
    except InputError:
        return None
    return found and Answer(
        found.query,
        found.identified,
        rows=found.rows,
        standard_error=found.standard_error,
        rows_used=found.rows_used,
    )


def _pooled(sampled: Answer, found: Sequence[Answer | None]) -> Answer:
    """The sample's answer stands if the blocks lack what it rests on, such as a small trial."""
    cases = [row.at for row in sampled.rows]
    blocks = [one for one in found if one and [row.at for row in one.rows] == cases]
    if not blocks or len(blocks) < len(found):
        return sampled
    error = float(np.sqrt(np.mean(np.array([one.standard_error for one in blocks], float) ** 2)))
    normal = critical_value(sampled.confidence) * error
    rows = [_averaged(own, normal) for own in zip(*(one.rows for one in blocks), strict=True)]
    pairs = list(zip(sampled.rows, rows, strict=True))
    if any(new is None or (new.value is None) != (old.value is None) for old, new in pairs):
        return sampled
    used = sum(one.rows_used or 0 for one in blocks) or None
    note = (
        f"the numbers rest on all rows, in {len(blocks):,} random blocks; other notes, "
        "diagnostics and sensitivity are those of the sample"
    )
    return replace(
        sampled,
        rows=[row for row in rows if row],
        standard_error=None if np.isnan(error) else error / len(blocks) ** 0.5,
        rows_used=used,
        notes=[*sampled.notes, note],
    )


def _averaged(rows: Sequence[Row], normal: float) -> Row | None:
    """Only sampling error shrinks: not an interval's lean, nor what it has beyond `normal`."""
    numbers = np.array(
        [[*(row.bounds or [row.value] * 2), *(row.interval or [None] * 2)] for row in rows], float
    )
    if not np.isfinite(numbers).all():
        return None
    low, high, floor, ceiling = numbers.mean(axis=0).tolist()
    down, up = low - floor, ceiling - high
    if all(row.value is None for row in rows):
        ends = low - down / len(rows) ** 0.5, high + up / len(rows) ** 0.5
        return Row(rows[0].at, None, ends, (low, high))
    margin, lean = (down + up) / 2, (up - down) / 2
    beyond = np.fmax(margin**2 - (_USUAL_EXCESS * normal) ** 2, 0)
    margin = float(np.sqrt(beyond + (margin**2 - beyond) / len(rows)))
    ends = max(low - margin + min(lean, 0), floor), min(high + margin + max(lean, 0), ceiling)
    return None if outweighs(high - low, margin) else Row(rows[0].at, (low + high) / 2, ends)
