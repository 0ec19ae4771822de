"""Rows drawn from a data set: uniformly, but so that a small experiment keeps all of its own."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import located
from docause.streams import tasks
from docause.streams.blocks import Shuffled, block_rows, rows_of, shuffled, widened
from docause.streams.dataset import Dataset, NeedsRowsError, Partition
from docause.streams.passes import Passes
from docause.streams.schema import Schema, describe
from docause.streams.survey import labelled, names_targets, raw_columns
from docause.tables.arrow import in_one_chunk, taken
from docause.tables.combining import concat
from docause.tables.files.parquet import Arrays, joined
from docause.tables.reading import matched_options, read_sources, read_structured
from docause.tables.table import Result, Table

GUIDE_ROWS = 100_000
GUIDE_CELLS = 10_000_000
"""For the sample that shows what to count, and what to check in all rows."""
SAMPLE_CELLS = 20_000_000
"""For the sample that takes the place of rows that don't fit in memory."""
_FEWEST_IN_A_BLOCK = 1000
"""An experiment with fewer rows is left out of the blocks."""
_MOST_EXPERIMENTS = 10_000


def guide(
    schema: Schema, passes: Passes, seed: int, rows: int | None = None, *, keep: bool = False
) -> Table:
    """A small sample with the states and regimes of the whole data set, whose pieces the workers
    may `keep` for further passes."""
    rows = rows or min(GUIDE_ROWS, GUIDE_CELLS // len(schema.names))
    draw = partial(_typed_rows, schema, _shares(schema.regime_rows, rows), seed, keep)
    return concat(list(passes.each("sampling", draw)))


def sample_with_blocks(dataset: Dataset, passes: Passes, seed: int) -> Table:
    """A sample, through which an estimator reaches all rows. Failing that, `rows_in_memory`."""
    try:
        schema, outline = describe(dataset, passes)
    except NeedsRowsError:
        return rows_in_memory(dataset, passes, seed)
    sample = guide(schema, passes, seed, block_rows(schema))
    note = (
        f"a random sample of {len(sample):,} of the {dataset.rows:,} rows serves, unless a note "
        "says that all were used"
    )
    columns = widened(sample).columns
    sample = replace(
        outline, columns=columns, regime_codes=sample.regime_codes, notes=(*outline.notes, note)
    )
    return replace(sample, blocks=_AllRows(schema, passes, seed, sample))


@dataclass(frozen=True, eq=False)
class _AllRows:
    schema: Schema
    passes: Passes
    seed: int
    drawn: Table

    def map(self, work: Callable[[Table], Result], sample: Table) -> list[Result]:
        """As `Blocks.map`."""
        drawn = self.drawn
        if sample.regimes != drawn.regimes or not {*sample.columns} <= {*drawn.columns}:
            return []
        task = partial(_in_blocks, self.schema.only(sample.names), work)
        found = shuffled(self.schema, self.passes, self.seed).each("estimating", task)
        return [result for results in found for result in results]


def _in_blocks(schema: Schema, work: Callable[[Table], Result], piece: Shuffled) -> list[Result]:
    least = min(_FEWEST_IN_A_BLOCK * piece.count, max(schema.regime_rows))
    large, blocks = np.array(schema.regime_rows) >= least, piece.tables(schema)
    return [work(widened(block.take(large[block.regime_codes]))) for block in blocks]


def rows_in_memory(
    dataset: Dataset, passes: Passes, seed: int, known: Collection[str] = ()
) -> Table:
    """All rows if they fit, or else a large sample whose notes say so."""
    if dataset.fits_in_memory:
        return read_structured(list(dataset.paths), dataset.reading, known)
    with located(dataset.source):
        options = matched_options(dataset.reading, dataset.header)
    roles = [name for name in dataset.header if names_targets(name, options)]
    roles = [name for name in roles if name == options.intervened or name not in options.exclude]
    while True:
        frame = joined(_sample(dataset, passes, roles, seed), dataset.source)
        with located(f"{dataset.source}, in a sample of its rows"):
            table = read_sources(frame, options, known)
        if not any(name in table for name in roles):
            break
        roles = [name for name in roles if name not in table]  # a variable's shares must stay true
    note = (
        f"the {dataset.rows:,} rows don't fit in memory, so what needs single rows rests on "
        f"{len(table):,} of them, drawn at random"
    )
    return replace(table, source=dataset.source, notes=(*table.notes, note))


def _sample(dataset: Dataset, passes: Passes, roles: Sequence[str], seed: int) -> list[Arrays]:
    """Some of each piece's rows. The columns in `roles` tell the experiments apart."""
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


def _typed_rows(schema: Schema, shares: Floats, seed: int, keep: bool, piece: Partition) -> Table:
    (table,) = tasks.kept_tables(schema, piece) if keep else [schema.table(piece)]
    return rows_of(table, _drawn(piece, shares[table.regime_codes], seed))


def _targets(roles: Sequence[str], piece: Partition) -> tuple[list[str], NDArray[np.intp]]:
    """The texts that name the rows' targets, and each row's place among them."""
    labels, codes = [""], np.zeros(piece.rows, np.intp)
    for text in map(labelled, raw_columns(piece, roles).values()):
        pairs, codes = np.unique(codes * (size := len(text.labels)) + text.codes, False, True)
        labels = [f"{labels[pair // size]}{text.labels[pair % size]};" for pair in pairs.tolist()]
    return labels, codes


def _experiments(roles: Sequence[str], piece: Partition) -> Counter[str]:
    """The rows of each experiment. A column with too many texts doesn't name experiments."""
    labels, codes = _targets(roles, piece)
    sizes = Counter[str]()
    for label, rows in zip(labels, np.bincount(codes).tolist(), strict=False):
        sizes[label] += rows
    return sizes if len(sizes) <= _MOST_EXPERIMENTS else Counter()


def _stored_rows(
    roles: Sequence[str], shares: Mapping[str, float], usual: float, seed: int, piece: Partition
) -> Arrays:
    labels, codes = _targets(roles, piece)
    rows = _drawn(piece, np.array([shares.get(label, usual) for label in labels])[codes], seed)
    return {name: taken(in_one_chunk(cells), rows) for name, cells in piece.read().items()}
