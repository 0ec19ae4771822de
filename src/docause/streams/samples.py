"""Rows drawn from a data set: uniformly, but so that a small experiment keeps all of its own."""

import io
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, located
from docause.base.forks import uses_polars
from docause.streams import tasks
from docause.streams.dataset import Dataset, Partition
from docause.streams.passes import Passes
from docause.streams.schema import Schema
from docause.streams.survey import labelled, names_targets
from docause.tables.combining import concat
from docause.tables.options import TableOptions
from docause.tables.reading import matched_options, read_sources
from docause.tables.table import Table

GUIDE_ROWS = 100_000
GUIDE_CELLS = 10_000_000
"""For the sample that shows what to count, and what to check in all rows."""
SAMPLE_CELLS = 20_000_000
"""For the sample that takes the place of rows that don't fit in memory."""
_MOST_EXPERIMENTS = 10_000


def guide(schema: Schema, passes: Passes, seed: int) -> Table:
    """A small sample with the states and regimes of the whole data set."""
    rows = min(GUIDE_ROWS, GUIDE_CELLS // len(schema.names))
    draw = partial(_typed_rows, schema, _shares(schema.regime_rows, rows), seed)
    return concat(list(passes.each("sampling", draw)))


def rows_in_memory(
    dataset: Dataset, passes: Passes, seed: int, known: Collection[str] = ()
) -> Table:
    """All rows if they fit, or else a large sample whose notes say so."""
    if dataset.fits_in_memory:
        return read_sources(list(dataset.paths), dataset.reading, known)
    with located(dataset.source):
        options = matched_options(dataset.reading, dataset.header)
    roles = [name for name in dataset.header if names_targets(name, options)]
    roles = [name for name in roles if name == options.intervened or name not in options.exclude]
    while True:
        parts = _sample(dataset, passes, roles, seed)
        table = _read(parts, dataset.source, options, list(known))
        if not any(name in table for name in roles):
            break
        roles = [name for name in roles if name not in table]  # a variable's shares must stay true
    note = (
        f"the {dataset.rows:,} rows don't fit in memory, so what needs single rows rests on "
        f"{len(table):,} of them, drawn at random"
    )
    return replace(table, source=dataset.source, notes=(*table.notes, note))


def _sample(dataset: Dataset, passes: Passes, roles: Sequence[str], seed: int) -> list[bytes]:
    """Some of each piece's rows, as Parquet. The columns in `roles` tell the experiments apart."""
    sizes = Counter({"": dataset.rows})
    if roles:
        sizes = sum(passes.each("finding experiments", partial(_experiments, roles)), Counter())
    rows = SAMPLE_CELLS // len(dataset.header)
    shares = dict(zip(sizes, _shares(list(sizes.values()), rows).tolist(), strict=True))
    draw = partial(_stored_rows, roles, shares, rows / dataset.rows, seed)
    return list(passes.each("sampling", draw))


def _shares(sizes: Sequence[int], rows: int) -> Floats:
    """The share to draw of each group. Half of the rows go to the groups in equal parts."""
    own = np.maximum(sizes, 1)
    return np.asarray(rows / 2 / own.sum() + rows / 2 / len(own) / own)


def _drawn(piece: Partition, shares: Floats, seed: int) -> NDArray[np.intp]:
    lots = np.random.default_rng([seed, piece.number]).random(piece.rows)
    return np.flatnonzero(lots < shares)


def _typed_rows(schema: Schema, shares: Floats, seed: int, piece: Partition) -> Table:
    table = tasks.kept_table(schema, piece)
    rows = _drawn(piece, shares[table.regime_codes], seed)
    columns = tuple(column.take(rows) for column in table.columns)
    return replace(table, columns=columns, regime_codes=table.regime_codes[rows])


def _targets(
    frame: pl.DataFrame, roles: Sequence[str], source: str
) -> tuple[list[str], NDArray[np.integer]]:
    """The texts that name the rows' targets, and each row's place among them."""
    texts = [pl.col(name).cast(pl.String).fill_null("") for name in roles if name in frame]
    if not texts:
        return [""], np.zeros(len(frame), np.intp)
    try:
        text = labelled(frame.select(pl.concat_str(texts, separator=";")).to_series(), source)
    except pl.exceptions.PolarsError:
        raise InputError(f"{source}: the column {roles[0]!r} does not hold text") from None
    return list(text.labels), text.codes


@uses_polars
def _experiments(roles: Sequence[str], piece: Partition) -> Counter[str]:
    """The rows of each experiment. A column with too many texts doesn't name experiments."""
    labels, codes = _targets(piece.read(), roles, piece.part.path)
    sizes = Counter[str]()
    for label, rows in zip(labels, np.bincount(codes).tolist(), strict=False):
        sizes[label] += rows
    return sizes if len(sizes) <= _MOST_EXPERIMENTS else Counter()


@uses_polars
def _stored_rows(
    roles: Sequence[str], shares: Mapping[str, float], usual: float, seed: int, piece: Partition
) -> bytes:
    labels, codes = _targets(frame := piece.read(), roles, piece.part.path)
    rows = _drawn(piece, np.array([shares.get(label, usual) for label in labels])[codes], seed)
    drawn = frame[rows].with_columns(pl.col(pl.Enum).cast(pl.Categorical))
    drawn.write_parquet(stored := io.BytesIO(), compression="lz4")
    return stored.getvalue()


@uses_polars
def _read(parts: list[bytes], source: str, options: TableOptions, known: list[str]) -> Table:
    try:
        frame = pl.concat(map(pl.read_parquet, parts), how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{source}: the parts give a column different types ({error})") from None
    with located(f"{source}, in a sample of its rows"):
        return read_sources(frame, options, known)
