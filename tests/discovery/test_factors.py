"""Hidden factors: found where they are, and nowhere else."""

import numpy as np
import polars as pl
import pytest

import docause
from docause.discovery.factors.adjusting import factors_in
from docause.discovery.factors.model import FactorModel
from tests.oracles.measurements import factor_table, graded

ROWS, SIZE = 1000, 40
CHAINS = {frozenset((f"v{n}", f"v{n + 1}")) for n in range(0, SIZE, 4)}
SHAPES = {
    "gaussian": lambda x: x,
    "skewed": np.exp,
    "likert": lambda x: np.digitize(x, [-1.2, -0.4, 0.4, 1.2]),
    "counts": lambda x: np.random.default_rng(1).poisson(np.exp(2 + x)),
    "missing": lambda x: np.where(np.random.default_rng(1).random(x.shape) < 0.1, np.nan, x),
}


def system(causes, seed=0, do=None):
    """Every column follows `causes`, and every fourth causes the next."""
    noise = np.random.default_rng(seed).normal(size=(len(causes), SIZE))
    weights = np.random.default_rng(0).normal(size=(causes.shape[1], SIZE))
    x = causes @ weights / np.sqrt(causes.shape[1]) + noise
    if do is not None:
        x[:, do] = 2 * noise[:, do]
    x[:, 1::4] += 0.8 * x[:, ::4]
    return x / 1.5


def named(x):
    return {f"v{n}": column for n, column in enumerate(x.T)}


def hidden(count, seed=5, rows=ROWS):
    return np.random.default_rng(seed).normal(size=(rows, count))


def pairs(found):
    return {frozenset((a, b)) for a, _, b in found.graph.edges}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_edges_given_two_factors_are_the_true_ones(shape):
    found = docause.learn(named(SHAPES[shape](system(truth := hidden(2)))), jobs=1)
    assert len(found.factors) == 2
    assert len(pairs(found) ^ CHAINS) <= 2
    scores = np.column_stack([np.ones(ROWS), *(factor.scores for factor in found.factors)])
    assert (np.linalg.lstsq(scores, truth)[1] / ROWS < 0.25).all()


def test_without_looking_the_factors_become_edges():
    found = docause.learn(named(system(hidden(2))), factors=0, effort=0)
    assert not found.factors
    assert len(pairs(found) - CHAINS) > 40


@pytest.mark.parametrize("options", [{"hidden_causes": True}, {"method": "pc"}, {"bootstrap": 2}])
def test_other_methods_learn_given_them(options):
    found = docause.learn(named(system(hidden(2))), jobs=1, **options)
    assert len(found.factors) == 2
    assert pairs(found) >= CHAINS
    assert len(pairs(found) - CHAINS) <= 7  # PC tests 770 absent edges at the level 0.01


@pytest.mark.parametrize("kind", ["line", "curve", "names"])
def test_a_measured_hub_stays_a_hub(kind):
    hub = hidden(1)
    codes = np.digitize(hub, [-0.7, 0, 0.7])
    effect = {"line": hub, "curve": hub**2, "names": np.array([1.0, -1, 2, -2])[codes]}[kind]
    column = np.array(list("abcd"))[codes] if kind == "names" else hub
    found = docause.learn(named(system(effect)) | {"hub": column[:, 0]}, effort=0)
    assert not found.factors
    assert sum("hub" in pair for pair in pairs(found)) > SIZE / 2


def test_noise_has_no_factors():
    assert not any(docause.learn(named(hidden(SIZE, s, 60)), effort=0).factors for s in range(10))


def test_an_experiment_orients_its_edge_and_shows_no_further_hidden_cause():
    x = np.vstack([system(hidden(2)), system(hidden(2, 6, 400), seed=1, do=0)])
    found = docause.learn(named(x) | {"intervened": [""] * ROWS + ["v0"] * 400}, jobs=1)
    assert found.graph.edges_between("v0", "v1") == [("v0", "->", "v1")]
    assert len(pairs(found) ^ CHAINS) <= 1


def test_a_sum_of_columns_is_still_a_function_and_the_rows_order_changes_nothing():
    x = system(hidden(2))
    rows = pl.DataFrame(named(x) | {"total": x[:, 2] + x[:, 3]})
    found, again = docause.learn(rows), docause.learn(rows.reverse())
    assert [one.variable for one in found.determined] == ["total"]
    assert (found.graph, found.factors) == (again.graph, again.factors)
    assert found.factors[0].scores == pytest.approx(again.factors[0].scores[::-1])


def test_the_posterior_is_that_of_the_joint_gaussian():
    chance = np.random.default_rng(0)
    unmixing = np.eye(5) - np.tril(chance.normal(size=(5, 5)), -1)
    model = FactorModel([0] * 5, unmixing, chance.normal(size=(5, 2)), chance.uniform(1, 2, 5))
    mixing = np.linalg.inv(unmixing)
    across = mixing @ model.loadings
    columns = across @ across.T + mixing * model.noise @ mixing.T
    weights, covariance = model.posterior()
    assert weights == pytest.approx(np.linalg.solve(columns, across))
    assert covariance == pytest.approx(np.eye(2) - across.T @ weights)
    assert model.precision() == pytest.approx(np.linalg.inv(columns))


def test_measured_hubs_stay_hubs_beside_a_factor():
    causes = hidden(3)
    causes[:, 1] += 0.6 * causes[:, 0]
    found = docause.learn(named(system(causes)) | {"a": causes[:, 0], "b": causes[:, 1]}, effort=0)
    assert len(found.factors) == 1
    assert all(sum(hub in pair for pair in pairs(found)) > SIZE / 2 for hub in "ab")


def test_a_column_with_its_effects_is_no_further_factor():
    rows, true = factor_table(200, "gaussian", 3, 0)
    found = docause.learn(rows, effort=0)
    assert len(found.factors) == 3
    assert graded(found, true).false <= 3


def test_answers_in_words_show_the_factors_that_their_codes_show():
    codes = SHAPES["likert"](system(hidden(2)))
    words = np.array(["never", "rarely", "sometimes", "often", "always"])
    found = docause.learn(named(words[codes]), jobs=1)
    assert len(found.factors) == 2
    assert found.graph == docause.learn(named(codes), jobs=1).graph


def test_a_few_new_rows_get_the_same_factors():
    found = docause.learn(named(system(truth := hidden(2))), effort=0)
    blend = np.linalg.lstsq(truth, np.array([one.scores for one in found.factors]).T)[0]
    table = docause.read_table(named(system(new := hidden(2, 9, 100), seed=3)))
    for one, expected in zip(factors_in(found, table), (new @ blend).T, strict=True):
        assert np.corrcoef(one.scores, expected)[0, 1] > 0.85
    assert factors_in(found, table.select(["v0", "v1"]))[0].scores is None


@pytest.mark.parametrize("options", [{}, {"method": "pc", "level": 1e-4}, {"hidden_causes": True}])
def test_rare_diagnoses_that_share_only_a_factor_get_no_edges(options):
    chance = np.random.default_rng(3)
    frailty = chance.normal(size=6000)
    rows = {f"lab{n}": np.exp(0.4 * frailty + 0.4 * chance.normal(size=6000)) for n in range(14)}
    rows |= {f"hx{n}": 1 * (chance.logistic(size=6000) < 0.5 * frailty - 2.5) for n in range(12)}
    rows["drug"] = 1 * (chance.logistic(size=6000) < 2.5 * rows["hx0"] - 2.5)
    found = docause.learn(rows, **options)
    pairs = {frozenset(edge[::2]) for edge in found.graph.edges}
    assert len(found.factors) == 1
    assert pairs == {frozenset(("hx0", "drug"))}


@pytest.mark.parametrize(("rows", "count"), [(1000, 5), (300, 3)])
def test_no_column_stands_in_for_the_last_of_several_factors(rows, count):
    chance = np.random.default_rng(0)
    shared = chance.normal(size=(rows, count)) @ chance.normal(size=(count, 50)) / count**0.5
    found = docause.learn(named(shared + chance.normal(size=(rows, 50))), effort=0)
    assert len(found.factors) == count
    assert len(found.graph.edges) <= 1
