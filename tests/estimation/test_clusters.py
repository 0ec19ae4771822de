"""Rows that belong together: intervals that count clusters, absorbed units and roll-outs."""

from xml.etree import ElementTree

import numpy as np
import pytest

import docause
from docause import InputError, learn
from docause import ask as ask_any
from docause.estimation.absorbing import FixedEffects
from docause.estimation.clusters import held_out
from docause.estimation.cross_fitting import CrossFit
from docause.estimation.settings import AskSettings
from docause.stats.regression.least_squares import WeightedLeastSquares
from tests.oracles.clustered import (
    EFFECT,
    ONE_WAY,
    SYSTEMS,
    TWO_WAY,
    ask,
    counted_front_door,
    roll_out,
    table,
)


def indicators(codes):
    return np.equal.outer(codes, np.unique(codes)).astype(float)


@pytest.mark.parametrize("system", SYSTEMS)
def test_intervals_hold_with_fifteen_clusters(system):
    """Intervals that count rows hold in about half of these."""
    repeats = 12 if system is counted_front_door else 30
    runs = [system(np.random.default_rng(seed)) for seed in range(repeats)]
    held = [one.interval[0] <= truth <= one.interval[1] for one, truth in runs if one.identified]
    assert sum(held) >= 0.8 * repeats
    errors = [one.value - truth for one, truth in runs if one.identified]
    margins = [np.ptp(one.interval) / 2 for one, _ in runs if one.identified]
    assert np.median(margins) < 6 * np.sqrt(np.mean(np.square(errors)))


def test_held_out_residuals_are_those_of_a_fit_to_the_other_clusters():
    random = np.random.default_rng(0)
    matrix, target = random.normal(size=(60, 3)), random.normal(size=60)
    clusters, weights = random.integers(6, size=60), random.uniform(1, 3, 60)
    found = held_out(WeightedLeastSquares(matrix, target, weights), weights, clusters)
    for cluster in range(6):
        own, roots = clusters == cluster, np.sqrt(weights) * (clusters != cluster)
        slopes = np.linalg.lstsq(matrix * roots[:, None], target * roots)[0]
        assert found[own] == pytest.approx((target - matrix @ slopes)[own], abs=1e-6)


def test_folds_keep_clusters_whole():
    from sklearn.linear_model import LinearRegression

    random = np.random.default_rng(0)
    values, clusters = random.normal(size=(200, 2)), np.arange(200) % 15
    folds = CrossFit(LinearRegression(), values, values[:, 0], np.ones(200), 0, clusters).folds
    assert len(set(zip(clusters, folds, strict=True))) == 15
    assert set(folds) == set(range(5))


@pytest.mark.parametrize("graph", [ONE_WAY, TWO_WAY])
def test_absorbing_equals_a_regression_on_indicators_in_an_unbalanced_panel(graph):
    random = np.random.default_rng(1)
    units, times = np.divmod(np.sort(random.permutation(1200)[:700]), 8)
    x, z, noise = random.normal(size=(3, 700))
    x += z + np.sin(units)
    y = 2 * x + z + 3 * np.sin(units) + noise
    absorbed = [indicators(units), *[indicators(times)] * (graph == TWO_WAY)]
    matrix = np.column_stack([x, z, *absorbed])
    slope = np.linalg.lstsq(matrix, y)[0][0]
    found = ask(graph + "; z -> x; z -> y", table(units, times, x=x, y=y, z=z))
    assert found.value == pytest.approx(slope)
    left = (y - matrix @ np.linalg.lstsq(matrix, y)[0], np.linalg.pinv(matrix)[0])
    squared = (slope / np.prod(np.linalg.norm(left, axis=1))) ** 2
    robustness = (np.sqrt(squared**2 + 4 * squared) - squared) / 2
    assert found.sensitivity.robustness_value == pytest.approx(robustness)


def test_absorbing_is_the_same_where_few_units_share_each_period():
    random = np.random.default_rng(0)
    factors, y = [*random.integers(60, size=(2, 400))], random.normal(size=400)
    matrix = np.hstack([*map(indicators, factors)])
    left = y - matrix @ np.linalg.lstsq(matrix, y)[0]
    assert FixedEffects(factors, np.ones(400)).net(y) == pytest.approx(left)


def test_more_units_than_a_column_can_hold_get_the_cluster_robust_interval():
    random, units = np.random.default_rng(0), np.arange(120_000) // 3
    level = random.normal(size=40_000)[units]
    x = level + random.normal(size=len(units))
    y = -1.5 * x + 2 * level + random.normal(size=len(units))
    found = ask(ONE_WAY, table(units, x=x, y=y))
    x, y = (own - np.bincount(units, own)[units] / 3 for own in (x, y))
    slope = x @ y / (x @ x)
    error = np.linalg.norm(np.bincount(units, x * (y - slope * x))) / (x @ x)
    assert found.value == pytest.approx(slope)
    assert np.subtract(found.interval, slope) / error == pytest.approx([-1.96, 1.96], abs=0.03)


def test_a_curve_is_found_within_units_and_a_learned_graph_absorbs_them():
    random, units = np.random.default_rng(0), np.arange(3000) // 10
    level = random.normal(size=300)[units]
    x = level + random.normal(size=3000)
    rows = table(units, x=x, y=x**2 + 4 * level + random.normal(size=3000))
    found = ask("x -> y", rows, "E(y | do(x=2)) - E(y | do(x=0))", offered=[])
    assert found.value == pytest.approx(4, abs=0.15)


def test_an_effect_at_a_value_of_a_covariate_is_found_within_units():
    random, units = np.random.default_rng(0), np.arange(12_000) // 6
    level = random.normal(size=2000)[units]
    x, z, noise = random.normal(size=(3, 12_000)) + level
    rows = table(units, x=x, z=z, y=x * z + noise)
    found = ask(ONE_WAY + "; z -> y", rows, "E(y | do(x=1), z=2) - E(y | do(x=0), z=2)")
    assert found.value == pytest.approx(2, abs=0.05)


def test_units_whose_cause_varies_most_do_not_count_most():
    random, units = np.random.default_rng(0), np.arange(8000) // 40
    lively = units % 2
    x = random.random(8000) < np.where(lively, 0.5, 0.1)
    found = ask(ONE_WAY, table(units, x=x * 1, y=4 * lively * x + random.normal(size=8000)))
    assert found.interval[0] < 2 < found.interval[1] < 2.6


def test_a_cause_that_never_varies_within_a_confounding_unit_has_no_value():
    units = np.arange(400) // 10
    found = ask(ONE_WAY, table(units, x=units % 2, y=np.random.default_rng(0).normal(size=400)))
    assert (found.value, found.reason) == (None, "overlap")
    assert "x doesn't vary once unit" in found.notes[0]


@pytest.mark.parametrize("among", ["", " among x=1"])
def test_a_roll_out_is_imputed_from_the_untreated_rows(among):
    rows, truth = roll_out(np.random.default_rng(0), 40, noise=0.2)
    found = ask(TWO_WAY, rows, EFFECT + among)
    on, y = rows["x"].codes == 1, rows["y"].values
    matrix = np.hstack([indicators(rows.units), indicators(rows.times)])
    imputed = matrix[on] @ np.linalg.lstsq(matrix[~on], y[~on])[0]
    assert found.value == pytest.approx(np.mean(y[on] - imputed))
    assert found.value == pytest.approx(truth, abs=0.2)
    assert abs(np.linalg.lstsq(np.column_stack([on, matrix]), y)[0][0] - truth) > 0.5
    assert found.query == EFFECT + " among x=1"
    assert "not identified" not in str(found)
    assert ask(ONE_WAY, rows, EFFECT + among).value == pytest.approx(found.value)
    periods = {period: value for period, value, *_ in found.diagnostics.event_study.rows()}
    assert [periods[at] for at in (-2, -1, 8)] == pytest.approx([0, 0, 9], abs=0.3)


def test_earlier_trends_that_differ_leave_no_value_and_are_plotted():
    found = ask(TWO_WAY, roll_out(np.random.default_rng(0), 80, drift=0.5)[0])
    assert (found.value, found.reason) == (None, "hidden cause")
    assert any("trends are not parallel" in note for note in found.notes)
    dots = ElementTree.fromstring(found.plot("event-study")).findall("{*}circle")
    assert len(dots) == len(found.diagnostics.event_study) == 13


def test_a_roll_out_never_gets_two_way_fixed_effects_nor_an_effect_on_the_untreated():
    rows = roll_out(np.random.default_rng(0))[0]
    with pytest.raises(InputError, match="fixed-effects can't give"):
        ask(TWO_WAY, rows, settings=AskSettings(estimator="fixed-effects"))
    assert ask(TWO_WAY, rows, EFFECT + " among x=0").value is None


def test_a_roll_out_is_imputed_though_the_learned_graph_has_lags():
    rows, truth = roll_out(np.random.default_rng(0), count=60)
    frame = {"store": rows.units, "year": rows.times, "x": rows["x"].codes, "y": rows["y"].values}
    found = learn(frame)
    assert found.lags
    assert ask_any(found, EFFECT).value == pytest.approx(truth, abs=0.6)
    backwards = "E(y | do(x=0)) - E(y | do(x=1))"
    later = ask_any(found, backwards, horizon=2)
    assert later.interval[0] < -np.mean([9 / 3, 9 / 6, 9 / 9]) < later.interval[1] < 0
    with pytest.raises(InputError, match="too long for this roll-out"):
        ask_any(found, EFFECT, horizon=20)


def test_a_single_cluster_gives_no_interval():
    x, y = np.arange(100) % 2, np.random.default_rng(0).normal(size=100)
    with pytest.raises(InputError, match="every row has the same unit"):
        ask("x -> y", table(np.zeros(100), x=x, y=y))
    units = np.arange(100) // 10
    found = ask("x -> y", table(units, x=(units == 0) * 1, y=y))
    assert (found.value, found.reason) == (None, "few rows")


@pytest.mark.parametrize(("name", "count"), [("store", 4), ("store", 8), ("grp", 12)])
def test_a_trial_of_a_few_clusters_counts_them(name, count):
    """Intervals that count rows hold in a third of these."""
    held, code = 0, np.arange(60 * count) % count
    for random in map(np.random.default_rng, range(15)):
        y = random.normal(size=count)[code] + random.normal(size=len(code))
        rows = {name: code, "x": code % 2, "y": y}
        low, high = (found := ask_any("x -> y", EFFECT, data=rows)).interval
        held += low <= 0 <= high
    assert held >= 13
    assert f"the {count} clusters of {name}" in str(found.assumptions)
    alone = ask_any("x -> y", EFFECT, data=rows, independent_rows=True)
    assert "clusters" not in str(alone.assumptions)


def test_a_threshold_and_a_factorial_cell_are_no_clusters():
    random, cell = np.random.default_rng(0), np.arange(800) % 8
    y, age = random.normal(size=800), random.integers(55, 75, size=800)
    factors = {"x": cell % 2, "b": cell // 2 % 2, "c": cell // 4}
    for rows in ({"age": age, "x": 1 * (age >= 65)}, {"cell": cell, **factors}):
        assert "clusters" not in str(ask_any("x -> y", EFFECT, data={**rows, "y": y}).assumptions)


def test_a_cause_that_hardly_changes_within_units_is_compared_between_them():
    random, person = np.random.default_rng(0), np.arange(4000) // 4
    x = (random.random(1000) < 0.5)[person] ^ (np.arange(4000) % 1000 == 0)
    y = x + random.normal(size=1000)[person] + random.normal(size=4000)
    query = "E(y | do(x=1)) - E(y | do(x=0))"
    rows = {"person": person, "x": 1 * x, "y": y}
    low, high = docause.ask(rows, query, knowledge="x before y").interval
    assert 0.7 < low < 1 < high < 1.3
