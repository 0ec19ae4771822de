"""Curves, counts and categories with numeric parents, against the simulator that made the rows."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import docause
from docause import fit
from docause.base.errors import InputError
from docause.graphs.graph import Graph
from docause.models.mechanisms import CategoricalMechanism, ConditionalTable, values_of
from docause.models.network import Network
from docause.models.results import Estimate, Unknown
from docause.tables.table import Categorical, Continuous, Table
from tests.models.test_fitting import MIXED, blanked

DAG = Graph.parse("G -> X -> Y -> C -> L; X -> N; G -> N; X -> Z; Y -> P")


def simulated(rows, seed=0, x=None):
    generator = np.random.default_rng(seed)
    g = generator.integers(2, size=rows)
    x = generator.normal(g, 1) if x is None else np.full(rows, x)
    y = 2 * np.sin(1.5 * x) + generator.exponential(size=rows) - 1
    c = generator.random(rows) < expit(y * y / 2 - 1.5)
    mean = np.exp(0.4 * x + 0.5 * g)
    numbers = {
        "X": x,
        "Y": y,
        "L": generator.normal(2.0 * c, 1),
        "N": generator.poisson(mean * generator.gamma(2, 0.5, rows)),
        "Z": np.maximum(x + generator.normal(size=rows), 0),
        "P": np.exp(y / 2 + generator.normal(0, 0.4, rows)),
    }
    coded = [Categorical(v, ("0", "1"), own.astype(np.int16)) for v, own in (("G", g), ("C", c))]
    return Table.of([*coded, *(Continuous(v, own.astype(float)) for v, own in numbers.items())])


@pytest.fixture(scope="module")
def network():
    return fit(DAG, simulated(12_000))


def test_each_variable_gets_the_kind_that_made_it(network):
    kinds = {name: type(own).__name__ for name, own in network.mechanisms.items()}
    assert kinds == {
        "G": "ConditionalTable",
        "C": "Logistic",
        "N": "Count",
        **dict.fromkeys("XL", "LinearGaussian"),
        **dict.fromkeys("YZP", "AdditiveNoise"),
    }
    assert list(fit(DAG, simulated(500), linear=True).regressions) == ["C"]


def test_linear_gaussian_rows_and_pure_noise_stay_linear():
    for seed in range(15):
        assert not fit(MIXED.graph, MIXED.sample(40 * 2 ** (seed % 8), seed=seed)).regressions
        noise = np.random.default_rng(seed).normal(size=(4, 300)).round(seed % 3 + 1)
        table = Table.of([Continuous(v, own) for v, own in zip("ABCD", noise, strict=True)])
        assert not fit(Graph.parse("A -> B -> C -> D; A -> C; A -> D"), table).regressions


@pytest.mark.parametrize("x", [None, -1.0, 2.0])
def test_samples_are_like_the_simulators(network, x):
    ours, truth = network.sample(20_000, do=x and {"X": x}), simulated(20_000, 1, x)
    for name, values in values_of(truth.columns).items():
        drawn = values_of(ours.columns)[name]
        assert abs(drawn.mean() - values.mean()) <= 0.12 * values.std(), name
        assert name == "Z" or stats.ks_2samp(drawn, values).statistic < 0.08, name
    assert ours["Z"].values.min() == 0
    assert (ours["N"].values % 1 == 0).all()


def test_noise_is_recovered_and_has_its_own_law(network):
    generator, values = np.random.default_rng(0), values_of(network.sample(5000).columns)
    for name, own in network.mechanisms.items():
        noise = own.noise(values, generator)
        assert own.outcome(values, noise) == pytest.approx(values[name], abs=1e-5), name
        law = "uniform" if isinstance(own, CategoricalMechanism) else "norm"
        assert stats.kstest(noise, law).pvalue > 1e-3, name


def test_densities_add_up_and_agree_with_the_moments(network):
    for name, grid in {"Y": np.arange(-8, 16, 0.001), "N": np.arange(200.0)}.items():
        own = network.mechanisms[name]
        values = {"X": np.full(len(grid), 0.7), "G": np.ones(len(grid), np.int16), name: grid}
        masses, (means, variances) = np.exp(own.log_density(values)), own.moments(values)
        masses *= grid[1] - grid[0]
        assert masses.sum() == pytest.approx(1, abs=2e-3)
        assert masses @ grid == pytest.approx(means[0], abs=0.01)
        assert masses @ (grid - means[0]) ** 2 == pytest.approx(np.ravel(variances)[0], rel=0.02)


def test_answers_are_exact_where_possible_and_else_state_their_error(network):
    found = network.marginals()
    assert not isinstance(found["X"].mean, Estimate)
    assert isinstance(found["Y"].mean, Estimate)
    high = network.mechanisms["L"].intercepts[1]
    assert network.marginal("L", do={"C": 1}).means.tolist() == [high]

    grid, own = np.arange(-5, 6, 0.005), network.mechanisms
    values = {"X": grid, "Y": np.full(len(grid), 1.5)}
    joint = np.exp(
        [own["X"].log_density(values | {"G": np.array([g])}) for g in (0, 1)]
        + own["Y"].log_density(values)
    ) * (0.005 * own["G"].probabilities[:, None])
    share, mean = network.marginal("G", {"Y": 1.5})["1"], network.marginal("X", {"Y": 1.5}).mean
    density = network.probability({"Y": 1.5})
    assert abs(share - joint[1].sum() / joint.sum()) < 4 * share.error < 0.02
    assert abs(mean - joint.sum(axis=0) @ grid / joint.sum()) < 4 * mean.error < 0.03
    assert abs(density - joint.sum()) < 4 * density.error < 0.01
    pairs = network.joint(["G", "C"], {"Y": 1.5})
    assert pairs["1", "0"] + pairs["1", "1"] == pytest.approx(share, abs=0.02)
    with pytest.raises(InputError, match="most_probable can't take the AdditiveNoise mechanism"):
        network.most_probable()


def test_rows_are_answered_as_single_questions_are(network):
    rows = [{"G": 1, "X": 0.5, "Y": 1.0}, {"X": 0.5}, {"Y": 1.0, "L": 2.0}]
    found, logs = network.marginals_by_row(rows, ["C"]), network.log_probability_by_row(rows)
    for row, chances, log in zip(rows, found["C"], logs, strict=True):
        assert chances[1] == pytest.approx(network.marginal("C", row)["1"], abs=0.04)
        assert log == pytest.approx(network.log_probability(row), abs=0.1)


def test_a_curve_is_unknown_far_past_the_rows(network):
    assert isinstance(network.marginal("Y", do={"X": 9}), Unknown)
    assert network.sample(50, do={"X": 9})["Y"].missing.all()
    assert not docause.ask(network, "E(Y | do(X=9))").identified
    assert np.isfinite(network.filled().sample(50, do={"X": 9})["Y"].values).all()


def test_ask_gives_intervals_around_the_truth(network):
    high, low = simulated(200_000, 1, 1.0), simulated(200_000, 1, -1.0)
    truths = {
        "E(Y | do(X=1)) - E(Y | do(X=-1))": 4 * np.sin(1.5),
        "P(C=1 | do(X=-1))": low["C"].codes.mean(),
        "P(N>2 | do(X=1))": (high["N"].values > 2).mean(),
    }
    for query, truth in truths.items():
        least, most = docause.ask(network, query).interval
        assert least - 0.01 < truth < most + 0.01 < least + 0.4, query


def test_cells_missing_at_random_leave_no_bias():
    data, chances = simulated(4000), np.random.default_rng(1).random((2, 4000))
    masks = {"Y": chances[0] < 0.1 + 0.6 * (data["P"].values > 1.5), "C": chances[1] < 0.2}
    whole, found = data["Y"].values.mean(), fit(DAG, blanked(data, masks))
    assert data["Y"].values[~masks["Y"]].mean() < whole - 0.3
    assert found.marginal("Y").mean == pytest.approx(whole, abs=0.06)
    assert found.mechanisms["Y"].fitted_rows == (~masks["Y"]).sum()


def test_a_family_that_no_row_shows_is_unknown():
    data, first = simulated(400), np.arange(400) < 200
    found = fit(Graph.parse("X -> C"), blanked(data, {"X": first, "C": ~first}))
    assert isinstance(found.marginal("C", do={"X": 0})["1"], Unknown)


def test_parents_that_moved_together_leave_their_separate_effects_unknown():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    found = fit("X -> Z -> Y; X -> Y", {"X": x, "Z": 2 * x, "Y": x * x + noise})
    assert found.marginal("Y", do={"X": 1}).mean == pytest.approx(1, abs=0.3)
    assert isinstance(found.marginal("Y", do={"Z": 1}), Unknown)


@pytest.mark.parametrize(("unit", "origin"), [(1e-80, 0), (1e80, 0), (1, 1e9)])
def test_an_exact_curve_is_found_in_any_unit(unit, origin):
    x = np.random.default_rng(0).normal(size=500)
    found = fit("X -> Y", {"X": x * unit, "Y": x * x * unit + origin})
    drawn = found.sample(100, do={"X": 1.5 * unit})["Y"].values
    assert (drawn - origin) / unit == pytest.approx(2.25, abs=1e-4)
    with pytest.raises(InputError, match="change the column's unit"):
        fit("X -> Y", {"X": x * 1e-300, "Y": x})


def test_json_holds_them_and_other_formats_say_that_they_cannot(network, tmp_path):
    docause.save(network, path := tmp_path / "network.json")
    back = docause.load(path)
    for ours, theirs in zip(network.sample(99).columns, back.sample(99).columns, strict=True):
        assert list(ours) == list(theirs)
    for suffix in ("net", "bif"):
        with pytest.raises(InputError, match="Logistic mechanism of 'C'; save it as"):
            docause.save(network, tmp_path / f"network.{suffix}")
    record = json.loads(path.read_text())
    record["mechanisms"][1]["predictor"]["terms"][0][1] = 7
    path.write_text(json.dumps(record))
    with pytest.raises(InputError, match="terms of 'C' don't fit"):
        docause.load(path)


def test_a_soft_intervention_may_use_one(network):
    coin = ConditionalTable("C", ("0", "1"), (), [0.5, 0.5])
    plain = Network((network.mechanisms | {"C": coin}).values())
    rows = plain.sample(5000, do={"C": network.mechanisms["C"]})
    assert rows["C"].codes.mean() == pytest.approx(network.marginal("C")["1"], abs=0.03)


@pytest.mark.skipif("DOCAUSE_DATA" not in os.environ, reason="needs the shared tables")
def test_a_real_table_is_drawn_closer_to_itself_than_lines_draw_it():
    table = docause.read_table(Path(os.environ["DOCAUSE_DATA"], "tables", "abalone.tsv"))
    dag = Graph.parse("Rings -> Sex; Rings -> Length -> Whole -> Shell; Sex -> Length")
    curved, straight = (fit(dag, table, linear=own).sample(10_000) for own in (False, True))
    for name in ("Rings", "Length", "Whole", "Shell"):
        ours, theirs = (
            stats.ks_2samp(r[name].values, table[name].values)[0] for r in (curved, straight)
        )
        assert ours < min(theirs, 0.05), name


def test_an_inference_plan_is_given_only_where_the_answer_is_exact(network):
    assert network.inference_plan(["G"]).work < 10
    with pytest.raises(InputError, match="an inference plan"):
        network.inference_plan(["C"])


def test_a_count_stands_for_a_range_of_noise_so_its_counterfactual_is_drawn(network):
    cells = values_of(simulated(50).columns)
    assert [network.mechanisms[name].inverts(cells) for name in "NZY"] == [False, False, True]


def test_a_class_of_networks_sets_and_predicts_past_an_open_edge():
    a, b, c, y = np.random.default_rng(0).normal(size=(4, 4000))
    rows = {"A": a, "B": a + b, "C": c, "Y": a + b + 2 * c + y}
    model = fit(Graph.parse("A -- B; B -> Y; C -> Y"), rows)
    assert model.marginals({"A": 1}, do={"C": 1})["Y"].mean == pytest.approx(3, abs=0.15)
    assert model.predict({"A": [-1.0, 2.0]}, "Y", do={"C": 1}) == pytest.approx([1, 4], abs=0.2)
    with pytest.raises(InputError, match="whether it comes before"):
        model.predict({"C": [0.0]}, "Y", do={"B": 1})
    with pytest.raises(InputError, match="whether it comes before"):
        model.marginals(do={"A": 1})
