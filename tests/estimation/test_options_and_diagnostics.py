"""Ratios, ranges, levels, weights, learners, diagnostics and sensitivity."""

import json

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from docause.identification.query_parser import parse_query
from docause.tables.table import Table
from tests.oracles.continuous import CONTRAST, assert_covers, near, noises, table_of
from tests.oracles.effects import World

BACK_DOOR = Graph.parse("Z -> X -> Y; Z -> Y")
TWO = Graph.parse("Z -> X -> Y; Z -> Y; W -> X; W -> Y")
RATIO = "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))"


def confounded(seed, rows=2000, **more):
    z, w, a, b, _ = noises(seed, rows)
    x = z + w / 2 + 2 * a > 0
    return table_of(**{"Z": z, "W": w, "X": x, "Y": x + z + w / 2 + b} | more)


def asked(table, query=CONTRAST, graph=TWO, **settings):
    return answer(graph, query, table=table, settings=AskSettings(**settings))


def test_a_risk_ratio_is_covered():
    def table(seed):
        z, a, b = np.random.default_rng(seed).random((3, 600))
        x = a < 0.25 + z / 2
        return table_of(Z=z > 0.5, X=x, Y=b < (0.1 + 0.2 * (z > 0.5)) * (1 + x))

    assert_covers((answer(BACK_DOOR, RATIO, table=table(seed)) for seed in range(400)), 2)


def test_a_ratio_from_a_network_from_a_formula_and_as_bounds():
    world = World(Graph.parse("W -> Z -> X -> Y; W <-> X; W <-> Y"), 0)
    law = world.law("Y", "X")[1]
    assert answer(world.network, RATIO).value == pytest.approx(law[1] / law[0])
    table = world.rows(50_000)
    assert near(answer(world.graph, RATIO, table=table), law[1] / law[0], 0.5)
    low, high = answer(Graph.parse("X -> Y; X <-> Y"), RATIO, table=table).bounds
    assert 0 < low < law[1] / law[0] < high < np.inf
    assert answer(Graph.parse("X -> Y"), RATIO).formula == "(P(Y=1 | X=1)) / (P(Y=1 | X=0))"


def test_a_range_and_a_difference_between_subgroups():
    z, a, b, *_ = noises(0, 8000)
    x = z + 2 * a > 0
    table = table_of(Z=z, X=x, Y=x * z + z + b)
    high, low = (
        f"E(Y | do(X=1), {part}) - E(Y | do(X=0), {part})" for part in ("Z>0", "Z>-1, Z<=0")
    )
    truths = z[z > 0].mean(), z[(z > -1) & (z <= 0)].mean()
    assert near(answer(BACK_DOOR, high, table=table), truths[0], 0.2)
    found = answer(BACK_DOOR, f"({high}) - ({low})", table=table)
    assert near(found, truths[0] - truths[1], 0.3)
    assert parse_query(found.query) == parse_query(f"({high}) - ({low})")


@pytest.mark.parametrize("outcome", [lambda y: y, lambda y: y > 0])
def test_the_level_sets_the_width(outcome):
    z, a, b, *_ = noises(0)
    table = table_of(Z=z > 0, X=a + z > 0, Y=outcome(z + b))
    found = asked(table, graph=BACK_DOOR, confidence=0.8)
    assert np.ptp(found.interval) == pytest.approx(2 * 1.2816 * found.standard_error, rel=0.06)
    assert (found.confidence, found.rows_used, bool(found.method)) == (0.8, 4000, True)


def test_row_weights_undo_a_surveys_design():
    def table(seed):
        z, a, b, c, d = noises(seed, 900)
        x, chance = z + 2 * a > 0, np.where(c > 0, 0.7, 0.2)
        whole = table_of(Z=z, X=x, Y=x * (1 + c) + z + b, Weight=1 / chance)
        return whole.take(np.abs(d * 1e4) % 1 < chance)

    answers = (asked(table(seed), graph=BACK_DOOR, row_weights="Weight") for seed in range(400))
    assert_covers(answers, 1)


def test_each_named_estimator_and_any_learner_gives_the_effect():
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.linear_model import LogisticRegression

    table = confounded(0)
    assert len({asked(table, estimator=name).value for name in ("aipw", "ipw", "regression")}) == 3
    for name in ("ipw", "regression"):
        assert near(asked(table, estimator=name), 1, 0.35)
    learners = {"regressor": RandomForestRegressor(10), "classifier": LogisticRegression()}
    found = asked(table, **learners)
    assert near(found, 1, 0.3)
    assert "RandomForestRegressor and LogisticRegression" in " ".join(found.notes)
    shuffled = table.take(np.random.default_rng(0).permutation(2000))
    assert asked(shuffled, **learners).value == pytest.approx(found.value)


def test_trees_join_where_the_regression_leaves_a_pattern():
    z, w, v, a, b = noises(1, 4000)
    pattern = (np.sin(3 * z) > 0) * (w > 0.3) * 3 + 2 * (np.abs(w) < 0.6) * (np.abs(v) > 0.8)
    x = pattern + 4 * a > 1
    graph = Graph([*TWO.edges, ("V", "->", "X"), ("V", "->", "Y")])
    table = table_of(Z=z, W=w, V=v, X=x, Y=x + pattern + b / 4)
    found, plain = (answer(graph, CONTRAST, table=table, offered=own) for own in (None, ()))
    assert "with cross-fitted boosted trees" in found.notes
    assert abs(found.value - 1) < abs(plain.value - 1) / 3


def test_weights_balance_the_covariates():
    table = confounded(2)
    found, z, x = asked(table).diagnostics, table["Z"].values, table["X"].codes == 1
    before = (z[x].mean() - z[~x].mean()) / np.sqrt((z[x].var() + z[~x].var()) / 2)
    assert found.balance.row(1)[:2] == ("Z", pytest.approx(before))
    assert found.balance["after"].abs().max() < 0.08 < 0.6 < before
    weights = found.weights["weight"].to_numpy()
    kish = sum(weights[arm].sum() ** 2 / (weights[arm] ** 2).sum() for arm in (x, ~x))
    assert found.effective_rows == pytest.approx(kish)
    assert np.corrcoef(found.propensity["propensity"], z + table["W"].values / 2)[0, 1] > 0.98


def test_for_the_treated_only_the_others_are_weighted():
    found = asked(confounded(2), f"{CONTRAST} among X=1").diagnostics
    assert found.weights.filter(found.weights["arm"] == "X=1")[
        "weight"
    ].to_numpy() == pytest.approx(1)
    assert found.balance["after"].abs().max() < 0.1


def fitted(target, *columns):
    matrix = np.transpose([np.ones(len(target)), *columns])
    coefficients, (squares,), *_ = np.linalg.lstsq(matrix, target)
    return coefficients[1], squares


def test_sensitivity_gives_the_bias_of_a_column_that_is_left_out():
    table = confounded(3)
    x, y, z, w = (np.asarray(table[name], float) for name in "XYZW")
    found = asked(Table.of([table[name] for name in "XYZ"]), graph=BACK_DOOR).sensitivity
    shares = (
        1 - fitted(x, z, w)[1] / fitted(x, z)[1],
        1 - fitted(y, x, z, w)[1] / fitted(y, x, z)[1],
    )
    assert found.adjusted(*shares) == pytest.approx(fitted(y, x, z, w)[0])
    assert found.adjusted(*[found.robustness_value] * 2) == pytest.approx(0, abs=1e-9)
    both = asked(table).sensitivity
    assert both.benchmarks[1][:3] == ("W", *map(pytest.approx, shares))
    assert "times as strong as Z would erase this" in str(both)
    json.dumps(both.to_json(), allow_nan=False)


def test_the_e_value_of_a_risk_ratio_of_two():
    x, y = np.repeat([True, False], 100), np.r_[np.arange(100) < 40, np.arange(100) < 20]
    for query in (RATIO, CONTRAST):
        found = answer(Graph.parse("X -> Y"), query, table=table_of(X=x, Y=y))
        assert found.sensitivity.e_value == pytest.approx(2 + np.sqrt(2))


class Broken:
    def fit(self, *_):
        raise MemoryError("out of room")

    predict = fit


@pytest.mark.parametrize(
    ("query", "settings", "message"),
    [
        (CONTRAST, {"row_weights": "Z"}, "0 or more, but one is negative"),
        (CONTRAST, {"confidence": 95}, "between 0 and 1"),
        (CONTRAST, {"estimator": "aip"}, "did you mean 'aipw'"),
        (CONTRAST, {"estimator": "front-door"}, "front-door can't give"),
        (CONTRAST, {"regressor": Broken()}, "Broken failed on these rows: out of room"),
        (CONTRAST, {"classifier": Broken()}, "fit and predict_proba"),
        ("E(Y | do(X=1), Z>9)", {}, "no row has Z>9"),
        ("E(Y | do(X=1)) / E(Y | do(X=0))", {}, "can't be told from zero"),
    ],
)
def test_bad_input_gets_one_message(query, settings, message):
    with pytest.raises(InputError, match=message):
        asked(confounded(0, 300), query, **settings)


def test_the_compliers_effect_carries_no_checks_of_an_adjustment():
    z, coin, noise = np.random.default_rng(0).random((3, 1000))
    x = coin < 0.2 + 0.6 * (z < 0.5)
    rows, graph = table_of(z=z < 0.5, x=x, y=x + noise), Graph.parse("z -> x -> y")
    query = "E(y | do(x=1)) - E(y | do(x=0))"
    assert answer(graph, query, table=rows).sensitivity is not None
    found = answer(graph, query + " among compliers", table=rows)
    assert found.value == pytest.approx(1, abs=0.1)
    assert (found.sensitivity, found.diagnostics) == (None, None)
