import math
from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, xlogy

from docause.base.errors import InputError
from docause.stats.counts import Counts
from docause.stats.moments import Moments
from docause.stats.scores.scores import CATEGORICAL_SCORES, make_formula, make_score
from docause.tables.table import Categorical, Continuous, Regime, Table

SIZES = (2, 3, 1, 4, 30, 2)
REGIMES = (Regime(), Regime(cut=("V1",)), Regime(cut=("V0", "V3")))


def categorical_table(rows, seed=0, gaps=0.1):
    generator = np.random.default_rng(seed)
    shared = generator.integers(0, 60, rows)
    columns = []
    for place, size in enumerate(SIZES):
        codes = np.where(generator.random(rows) < 0.6, shared, generator.integers(0, 60, rows))
        codes = np.where(generator.random(rows) < gaps * (place % 2), -1, codes % size)
        columns.append(Categorical(f"V{place}", tuple(map(str, range(size))), codes.astype("i2")))
    return Table(tuple(columns), REGIMES, generator.integers(0, 3, rows).astype("i4"))


def continuous_table(rows, gaps=0.0):
    generator = np.random.default_rng(1)
    values = generator.normal(size=(6, 6)) @ generator.normal(size=(6, rows))
    values[generator.random(values.shape) < gaps] = np.nan
    columns = tuple(Continuous(f"V{place}", own) for place, own in enumerate(values))
    return Table(columns, REGIMES, generator.integers(0, 3, rows).astype("i4"))


def counted_by_hand(table, variables, without_cut):
    counts = np.zeros([SIZES[v] for v in variables], int)
    for row in range(len(table)):
        cell = tuple(table.columns[v].codes[row] for v in variables)
        cut = table.regimes[table.regime_codes[row]].cut
        if -1 not in cell and not any(f"V{v}" in cut for v in without_cut):
            counts[cell] += 1
    return counts


def families():
    for child, size in product(range(6), range(3)):
        for parents in combinations([v for v in range(6) if v != child], size):
            yield child, parents


@pytest.mark.parametrize("rows", [0, 1, 64, 65, 700])
def test_count_tables_leave_out_missing_cells_and_set_rows(rows):
    table = categorical_table(rows)
    counts = Counts(table)
    for variables, cut in [((), ()), ((1,), (1,)), ((4, 0, 3), ()), ((5, 4, 3, 2, 1), (0, 1))]:
        expected = counted_by_hand(table, variables, cut)
        assert np.array_equal(counts.table(variables, without_cut=cut), expected)


def dirichlet(lines, weights):
    weights = np.broadcast_to(weights, lines.shape[1:])
    cells = gammaln(lines + weights) - gammaln(weights)
    return cells.sum() - (gammaln(lines.sum(1) + weights.sum()) - gammaln(weights.sum())).sum()


def likelihood(lines):
    return xlogy(lines, lines).sum() - xlogy(lines.sum(1), lines.sum(1)).sum()


def exact_regret(rows, states):
    """Kontkanen and Myllymäki's recurrence."""
    k = np.arange(rows + 1)
    ways = gammaln(rows + 1) - gammaln(k + 1) - gammaln(rows - k + 1)
    sums = [0.0, logsumexp(ways + xlogy(k, k / rows) + xlogy(rows - k, 1 - k / rows))]
    for size in range(1, states - 1):
        sums.append(np.logaddexp(sums[-1], math.log(rows / size) + sums[-2]))
    return sums[states - 1]


TEXTBOOK = {
    "bdeu": lambda t: dirichlet(t, 4 / t.size),
    "k2": lambda t: dirichlet(t, 1.0),
    "bic": lambda t: likelihood(t) - math.log(t.sum()) / 2 * (t.size - len(t)),
    "qnml": lambda t: likelihood(t) - exact_regret(t.sum(), t.size) + exact_regret(t.sum(), len(t)),
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_scores_follow_their_definitions(name):
    table = categorical_table(3000)
    score, counts = make_score(table, name, edge_penalty=1.5), Counts(table)
    for child, parents in families():
        lines = counts.table([*parents, child], without_cut=[child]).reshape(-1, SIZES[child])
        expected = TEXTBOOK[name](lines) - 1.5 * len(parents)
        tolerance = 0.2 if name == "qnml" else 1e-3
        assert score.family(child, parents) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", CATEGORICAL_SCORES)
def test_a_family_has_one_score_however_it_is_asked_for(name):
    table = categorical_table(900)
    score, counts = make_score(table, name), Counts(table)
    formula = make_formula(name, counts.margins())
    for child, parents in families():
        others = [v for v in range(6) if v != child]
        expected = [score.family(child, sorted({*parents} ^ {other})) for other in others]
        assert score.toggled(child, parents[::-1], others).tolist() == expected
        elsewhere = counts.table([*parents, child], without_cut=[child])
        assert formula.score(child, parents, elsewhere) == score.family(child, parents)


def test_a_table_too_large_to_hold_scores_minus_infinity():
    codes = np.arange(200, dtype=np.int16)
    table = Table.of([Categorical(name, tuple(map(str, codes)), codes) for name in "ABCD"])
    score = make_score(table)
    assert score.family(0, [1, 2, 3]) == -math.inf
    assert np.isfinite(score.toggled(0, [1], [1, 2])).tolist() == [True, False]


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_gaussian_score_is_the_bic_of_a_regression(gaps):
    table = continuous_table(400, gaps)
    score, values = make_score(table, "gaussian", edge_penalty=0), Moments(table).values
    for child, parents in families():
        kept = ~table.rows_where_cut(f"V{child}") & ~np.isnan(values[[child, *parents]]).any(0)
        design = np.c_[np.ones(kept.sum()), values[list(parents)].T[kept]]
        rows, squares = kept.sum(), np.linalg.lstsq(design, values[child, kept])[1][0]
        price = len(parents) / 2 * math.log(rows) * rows / (rows - len(parents) - 2)
        expected = -rows / 2 * math.log(squares / rows) - price
        assert score.family(child, parents) == pytest.approx(expected, abs=1e-6)
        others = [v for v in range(6) if v != child]
        changed = [score.family(child, sorted({*parents} ^ {other})) for other in others]
        assert score.toggled(child, parents, others) == pytest.approx(changed, abs=1e-6)


def test_gaussian_score_ignores_units_and_survives_copies():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    scores = [
        make_score(Table.of([*map(Continuous, "ABCD", [a * unit, b + a, a + 7, a * 0])]))
        for unit in (1, 1e200, 1e-200)
    ]
    for score in scores:
        assert score.family(1, [0]) == pytest.approx(scores[0].family(1, [0]))
        assert np.all(score.toggled(1, [0], [2, 3]) < score.family(1, [0]))


def test_a_wrong_score_is_named():
    with pytest.raises(InputError, match="did you mean 'bdeu'"):
        make_score(categorical_table(5), "bde")
    with pytest.raises(InputError, match="'V0' is continuous"):
        make_score(continuous_table(5), "k2")
