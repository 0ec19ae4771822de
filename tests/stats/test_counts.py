"""Count tables in batches, against NumPy's own counting."""

import numpy as np
import pytest

from docause.native.scores.toggling import UNCHANGED
from docause.stats.counts import Counts
from docause.stats.scores.scores import make_formula, make_score
from docause.tables.table import Categorical, Regime, Table

SIZES = (2, 3, 2, 5, 40, 300)


def gappy_table(rows):
    generator, columns = np.random.default_rng(rows), []
    for place, size in enumerate(SIZES):
        codes = generator.integers(-(place % 2), size, rows).astype("i2")
        columns.append(Categorical(f"V{place}", tuple(map(str, range(size))), codes))
    regimes = Regime(), Regime(cut=("V0",))
    return Table(tuple(columns), regimes, generator.integers(0, 2, rows).astype("i4"))


def counted(table, variables, kept):
    codes = np.array([table.columns[variable].codes for variable in variables])
    counts = np.zeros([SIZES[variable] for variable in variables], int)
    np.add.at(counts, tuple(codes[:, kept & (codes >= 0).all(axis=0)]), 1)
    return counts


@pytest.mark.parametrize("rows", [50, 3000])
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_small_and_large_tables_may_alternate_in_a_batch(rows, width):
    table, generator = gappy_table(rows), np.random.default_rng(width)
    questions = np.array(sorted(generator.permutation(6)[:width].tolist() for _ in range(80)))
    counts, starts = Counts(table).tables(questions, without_cut=[0])
    for question, own in zip(questions, np.split(counts, starts[1:-1]), strict=True):
        assert np.array_equal(own, counted(table, question, table.regime_codes == 0).ravel())


@pytest.mark.parametrize("parents", [[], [2], [1, 3], [4], [5], [3, 4, 1]])
@pytest.mark.parametrize("rows", [3, 64, 65, 3000])
def test_each_candidate_is_scored_on_its_own_count_table(parents, rows):
    table = gappy_table(rows)
    formula = make_formula("bdeu", Counts(table).margins())
    others = [UNCHANGED, *range(1, 6)]
    families = [sorted({*parents} ^ {other} - {UNCHANGED}) for other in others]
    expected = [
        formula.score(0, own, counted(table, [*own, 0], table.regime_codes == 0))
        for own in families
    ]
    assert make_score(table, "bdeu").toggled(0, parents, others) == pytest.approx(expected)
