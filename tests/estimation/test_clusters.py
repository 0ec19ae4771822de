"""Rows that belong together: intervals that count clusters, absorbed units and roll-outs."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from docause import Graph, InputError, read_table
from docause.estimation.answering import answer
from docause.estimation.clusters import held_out
from docause.estimation.cross_fitting import CrossFit
from docause.estimation.randomised import randomised_answer
from docause.estimation.settings import AskSettings
from docause.stats.regression.least_squares import WeightedLeastSquares

EFFECT = "E(y | do(x=1)) - E(y | do(x=0))"
ONE_WAY = "unit -> x -> y; unit -> y"
TWO_WAY = ONE_WAY + "; year -> x; year -> y"


def table(units, times=None, do=None, **columns):
    """The unit is no column, as when it has very many levels."""
    columns |= {} if times is None else {"year": times}
    rows = read_table(columns, **({"do": do} if do else {}), independent_rows=True)
    rows = rows if times is None else replace(rows, time="year", times=times)
    return rows if units is None else replace(rows, unit="unit", units=units.astype(np.int32))


def ask(graph, rows, query=EFFECT, **keywords):
    return answer(Graph.parse(graph), query, table=rows, **keywords)


def indicators(codes):
    return np.equal.outer(codes, np.unique(codes)).astype(float)


def trial(random):
    units = np.repeat(np.arange(15), random.integers(5, 40, 15))
    x = random.permutation(np.arange(15) % 3 == 0)[units] * 1
    y = x + random.normal(size=15)[units] + random.normal(size=len(x))
    return randomised_answer(table(units, x=x, y=y, do="x"), EFFECT), 1


def cluster_covariate(random):
    units, z = np.repeat(np.arange(15), 30), random.normal(size=15)
    x = (np.argsort(np.argsort(z / 2 + random.logistic(size=15))) > 7)[units] * 1
    y = x + (z + random.normal(size=15))[units] + random.normal(size=len(x))
    return ask("z -> x -> y; z -> y", table(units, x=x, y=y, z=z[units])), 1


def binary_outcome(random):
    units = np.repeat(np.arange(15), 30)
    x = units % 2
    y = random.random(len(x)) < random.uniform(0.1, 0.6, 15)[units] + 0.2 * x
    return ask("x -> y", table(units, x=x, y=y * 1)), 0.2


def counted_front_door(random):
    units = np.repeat(np.arange(15), 100)
    hidden = random.random(len(units)) < 0.5
    x = random.random(len(units)) < 0.3 + 0.4 * hidden
    m = random.random(len(units)) < 0.2 + 0.6 * x
    y = random.random(len(units)) < 0.1 + 0.2 * hidden + random.uniform(0, 0.6, 15)[units] * m
    rows, settings = table(units, x=x * 1, m=m * 1, y=y * 1), AskSettings(estimator="plug-in")
    return ask("x -> m -> y; x <-> y", rows, settings=settings), 0.18


def instrument(random):
    units = np.repeat(np.arange(15), 30)
    z, hidden = random.normal(size=15)[units], random.normal(size=15)[units]
    x = 3 * z + hidden / 2 + random.normal(size=len(z))
    y = x + hidden + random.normal(size=len(z))
    return ask("z -> x -> y; x <-> y", table(units, x=x, y=y, z=z)), 1


def drifting_panel(random):
    units, times = np.divmod(np.arange(180), 12)
    x, noise = random.normal(size=(2, 15, 12)).cumsum(axis=2).reshape(2, -1) / 2
    level = random.normal(size=15)[units] + random.normal(size=12)[times]
    rows = table(units, times, x=x + level, y=x + 3 * level + noise)
    return ask(TWO_WAY, rows), 1


def one_series(random):
    x, noise = (np.convolve(own, np.ones(10), "valid") for own in random.normal(size=(2, 609)))
    return ask("x -> y", table(None, np.arange(600), x=x / 3, y=x / 3 + noise)), 1


def roll_out(random, count=15, drift=0.0, noise=1.0):
    """Early adopters gain most, and gains grow, which misleads two-way fixed effects."""
    units, times = np.divmod(np.arange(count * 12), 12)
    starts = np.array([3, 6, 9, 99])[units % 4]
    x = times >= starts
    effects = x * (times - starts + 1) * 3 / starts
    errors = random.normal(size=(count, 12)).cumsum(axis=1).ravel() * noise / 2
    y = random.normal(size=count)[units] - starts / 9 + np.sin(times) + effects + errors
    return table(units, times, x=x * 1, y=y + drift * times * (starts < 99)), effects[x].mean()


def staggered(random):
    rows, truth = roll_out(random)
    return ask(TWO_WAY, rows), truth


SYSTEMS = [
    *(trial, cluster_covariate, binary_outcome, counted_front_door),
    *(instrument, drifting_panel, one_series, staggered),
]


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


def test_a_single_cluster_gives_no_interval():
    x, y = np.arange(100) % 2, np.random.default_rng(0).normal(size=100)
    with pytest.raises(InputError, match="every row has the same unit"):
        ask("x -> y", table(np.zeros(100), x=x, y=y))
    units = np.arange(100) // 10
    found = ask("x -> y", table(units, x=(units == 0) * 1, y=y))
    assert (found.value, found.reason) == (None, "few rows")
