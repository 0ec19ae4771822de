"""What a cohort study asks: risk ratios, subgroups, a strong mediator, and derived columns."""

import numpy as np
import pytest
from scipy.special import expit

import docause

EFFECT = "E(y | do(x=1)) - E(y | do(x=0))"
RATIO = "P(y=1 | do(x=1)) / P(y=1 | do(x=0))"
CONFOUNDED = "z -> x -> y; z -> y"
ORDERED = "z before x before y"


def arms(treated, untreated, size=100):
    outcomes = [np.arange(size) < events for events in (treated, untreated)]
    return {"x": np.repeat([1, 0], size), "y": 1 * np.concatenate(outcomes)}


def ask(*given, **named):
    return docause.ask(*given, independent_rows=True, **named)


def test_a_risk_ratio_has_the_usual_interval_on_the_log_scale():
    katz = 2 * np.exp(np.array([-1.96, 1.96]) * np.sqrt(1 / 400 + 1 / 200 - 2 / 1000))
    found = ask("x -> y", RATIO, data=arms(400, 200, 1000))
    assert found.interval == pytest.approx(katz, rel=0.005)


def test_a_risk_ratio_needs_few_events():
    found = ask("x -> y", RATIO, data=arms(10, 3))
    assert found.value == pytest.approx(10 / 3)
    assert 0.7 < found.interval[0] < 1 < 11 < found.interval[1] < 20
    assert ask("x -> y", RATIO, data=arms(0, 5)).value == 0


def test_a_subgroup_without_events_leaves_the_others_their_ratios():
    one, other = arms(40, 20), arms(3, 0)
    rows = {name: np.r_[one[name], other[name]] for name in one} | {"z": np.repeat(["a", "b"], 200)}
    found = ask(CONFOUNDED, RATIO.replace("))", "), z)"), data=rows)
    assert [row.value for row in found.rows] == [pytest.approx(2), None]


def test_a_strong_mediator_has_an_effect_until_the_arms_share_no_values():
    z, a, b, c = np.random.default_rng(0).normal(size=(4, 3000))
    x = 1 * (z / 2 + a > 0)

    def through(step):
        rows = {"z": z, "x": x, "m": (m := step * x + b), "y": m / 2 + x + z + c}
        return ask(f"{CONFOUNDED}; x -> m -> y", f"{EFFECT} through m", data=rows)

    low, high = through(2.6).interval
    assert 0.5 < low < 1.3 < high < 2.2
    assert through(8).reason == "overlap"


def test_a_column_known_to_follow_the_cause_is_not_adjusted_for():
    z, a, b, c = np.random.default_rng(0).normal(size=(4, 3000))
    x = 1 * (z + a > 0)
    late = z + 0.02 * x + b
    rows = {"z": z, "x": x, "late": late, "y": x + 5 * late + c}
    found = docause.learn(rows, knowledge="z before x before late before y")
    assert "x" not in found.graph.parents("late")
    answer = docause.ask(found, EFFECT)
    assert "late" not in str(answer)
    assert answer.interval[0] < 1.1 < answer.interval[1]


def test_a_copy_of_a_confounder_does_not_hide_its_strength():
    z, a, b, c = np.random.default_rng(0).normal(size=(4, 3000))
    x = 1 * (z + a > 0)
    rows = {"z": z, "copy": z + c / 20, "x": x, "y": x / 2 + z + b}
    alone, both = (
        ask({name: rows[name] for name in names}, EFFECT, knowledge="* before y; x before y" + more)
        for names, more in ((["z", "x", "y"], "; z before x"), (rows, "; z, copy before x"))
    )
    first, second = alone.sensitivity.benchmarks[0], both.sensitivity.benchmarks[0]
    assert {second.covariate, *second.proxies} == {"z", "copy"}
    assert second[1:4] == pytest.approx(first[1:4], rel=0.02)


def test_a_subgroup_of_each_is_not_shrunk_to_the_average():
    generator, covered = np.random.default_rng(0), 0
    graph = "; ".join(f"{name} -> x; {name} -> y" for name in "zabcdefg") + "; x -> y"
    for _ in range(8):
        rows = {name: generator.normal(size=1000) for name in "abcdefg"}
        z, x = generator.random(1000) < 0.1, generator.random(1000) < expit(rows["a"])
        y = 0.45 * x * z + rows["a"] + generator.normal(size=1000)
        found = ask(graph, EFFECT, data=rows | {"z": 1 * z, "x": 1 * x, "y": y}, each={"z": [1]})
        covered += found.interval[0] < 0.45 < found.interval[1]
    assert covered >= 7


def test_the_rows_of_each_may_hold_dates():
    generator = np.random.default_rng(0)
    day, x = generator.integers(0, 300, 600), generator.integers(0, 2, 600)
    dates = (np.datetime64("2020-01-01") + day).astype(str)
    rows = {"z": dates, "x": x, "y": x * day / 100 + generator.normal(size=600) / 10}
    found = ask(CONFOUNDED, EFFECT, data=rows, each={"z": ["2020-04-10", "2020-07-19"]})
    assert [row.value for row in found.rows] == pytest.approx([1, 2], abs=0.1)


def test_gaps_in_a_dose_add_no_noise_to_its_shift():
    z, a, b, c = np.random.default_rng(0).normal(size=(4, 3000))
    rows = {"z": z, "x": np.where(c > 1, np.nan, z + a), "y": z + a + 10 * z + b}
    low, high = ask(CONFOUNDED, "E(y | do(x+=0.2)) - E(y)", data=rows).interval
    assert 0.18 < low < 0.2 < high < 0.22


def test_a_recoding_of_the_mediator_is_no_recanting_witness():
    a, b, c = np.random.default_rng(0).normal(size=(3, 2000))
    m = np.digitize((x := 1 * (a > 0)) + b, [0, 1])
    rows = {"x": x, "m": m, "label": np.array(["low", "mid", "high"])[m], "y": x + m + c}
    found = ask(rows, f"{EFFECT} through m", knowledge="x before m, label before y")
    assert found.value == pytest.approx(m[x == 1].mean() - m[x == 0].mean(), abs=0.1)


def test_the_order_among_joint_mediators_makes_no_readings():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 1000))
    x = 1 * (a > 0)
    rows = {"x": x, "m": x + b, "n": x + b + c, "y": 3 * x + 2 * b + c + d}
    found = ask(rows, f"{EFFECT} through m, n", knowledge="x before m, n before y")
    assert found.interval[0] < 2 < found.interval[1]
    assert not found.readings


def test_a_regressor_alone_has_the_interval_of_least_squares():
    from sklearn.linear_model import LinearRegression

    z, a, b = np.random.default_rng(0).normal(size=(3, 1600))
    rows, query = {"z": z, "x": z + a, "y": 2 * z + a + b}, "E(y | do(x=1)) - E(y | do(x=-1))"
    found = ask(CONFOUNDED, query, data=rows, regressor=LinearRegression(), estimator="regression")
    assert found.standard_error == pytest.approx(2 / 1600**0.5, rel=0.1)


def test_a_risk_ratio_without_positivity_is_given_where_there_is_overlap():
    generator = np.random.default_rng(0)
    z = generator.normal(size=6000)
    x = 1 * ((z > 0) & (generator.random(6000) < 0.5))
    rows = {"z": z, "x": x, "y": 1 * (generator.random(6000) < expit(z) * (1 - x / 2))}
    found = ask(CONFOUNDED, RATIO, data=rows)
    assert found.reason == "overlap"
    assert found.subpopulation.value == pytest.approx(0.5, abs=0.05)


def test_a_ratio_among_the_treated_is_as_robust_as_its_difference():
    generator = np.random.default_rng(0)
    z = generator.normal(size=6000)
    x = 1 * (generator.random(6000) < expit(z - 1))
    rows = {"z": z, "x": x, "y": 1 * (generator.random(6000) < 0.4 + x * np.tanh(z) / 3)}
    ratio, difference = (ask(CONFOUNDED, f"{one} among x=1", data=rows) for one in (RATIO, EFFECT))
    robust = difference.sensitivity.robustness_value
    assert ratio.sensitivity.robustness_value == pytest.approx(robust, rel=0.03)


@pytest.mark.parametrize("others", [0, 12])
def test_bounds_fill_a_censored_outcome_from_the_rows_that_record_it(others):
    generator = np.random.default_rng(0)
    z, u = generator.normal(size=(2, 4000))
    x, old = 1 * (z + u > 0), 1 * (generator.random(4000) < 0.5)
    y = 1 * (generator.random(4000) < 0.05 + 0.3 * old)
    lost = generator.random(4000) < 0.1 + 0.6 * old
    more = {f"c{i}": generator.integers(0, 3, 4000) for i in range(others)}
    rows = {"z": z, "x": x, "old": old, "lost": 1 * lost, "y": np.where(lost, np.nan, y)} | more
    graph = f"{CONFOUNDED}; x <-> y; old -> y; old -> lost; z -> lost"
    graph += "".join(f"; {name} -> y" for name in more)
    found = ask(graph, "P(y=1 | do(x=1))", data=rows)
    assert found.bounds == pytest.approx(np.mean(x * y) + np.array([0, 1 - x.mean()]), abs=0.015)


def test_a_subgroup_may_be_a_range_of_dates():
    day, x = np.arange(400), np.arange(400) % 2
    rows = {"z": (np.datetime64("2020-01-01") + day).astype(str), "x": x, "y": x * (day >= 182)}
    found = ask(CONFOUNDED, EFFECT.replace("))", "), z>=2020-07-01)"), data=rows)
    assert found.value == pytest.approx(1)


def test_a_query_on_a_column_that_was_set_aside_says_why():
    a, b = np.random.default_rng(0).normal(size=(2, 400))
    rows = {"clinic": np.arange(400) % 20, "x": a, "y": a + b + np.arange(400) % 20}
    with pytest.raises(docause.InputError, match="clinic was set aside, since it is the unit"):
        docause.ask(rows, "E(y | do(x=1), clinic=3) - E(y | do(x=1), clinic=4)", unit="clinic")


@pytest.mark.parametrize("prefix", ["", "c"])
def test_a_learned_graph_answers_for_one_clinic(prefix):
    generator, clinic = np.random.default_rng(0), np.arange(3000) % 15
    level, (z, a, b) = generator.normal(size=15)[clinic], generator.normal(size=(3, 3000))
    x = 1 * (level / 2 + z + 2 * a > 0)
    y = x * (1 + 2 * (clinic == 3)) + z + level + b
    rows = {"clinic": [f"{prefix}{one}" for one in clinic], "z": z, "x": x, "y": y}
    learned = docause.learn(rows, knowledge="z before x before y")
    assert "sum_{clinic, z}" in str(docause.ask(learned, EFFECT).formula)
    for name, truth in ((3, 3), (12, 1)):
        found = docause.ask(learned, EFFECT.replace("))", f"), clinic={prefix}{name})"))
        assert found.value == pytest.approx(truth, abs=0.4)
        assert f"clinic={prefix}{name}" in found.query
    with pytest.raises(docause.InputError, match="no row has clinic=99"):
        docause.ask(learned, "E(y | do(x=1), clinic=99)")


def weighed(size, jump=0):
    age, a, b, c = np.random.default_rng(0).normal(size=(4, size))
    height = 1.7 + 0.08 * a
    weight = (27 + 1.5 * age + 4 * b) * height**2
    obese = 1 * ((bmi := weight / height**2) >= 30)
    y = 0.3 * bmi + 2 * age + jump * obese + c
    return {"age": age, "height": height, "weight": weight, "bmi": bmi, "x": obese, "y": y}


@pytest.mark.parametrize("jump", [0, 2])
def test_a_treatment_given_by_a_threshold_stays_confounded_by_its_number(jump):
    found = ask(weighed(2000, jump), EFFECT, knowledge="tier age; tier *; tier y")
    assert found.reason == "overlap"


def test_the_formula_holds_each_column_that_was_adjusted_for():
    z, a, b = np.random.default_rng(0).normal(size=(3, 500))
    found = ask({"z": z, "x": 1 * (a > 0), "y": (a > 0) + z + b}, EFFECT, knowledge=ORDERED)
    assert "sum_{z} E(y | x=1, z) P(z)" in str(found.formula)


@pytest.mark.parametrize(("to_m", "to_y"), [(1, 4), (8, 4)])
def test_mediation_holds_no_column_fixed_that_follows_the_cause(to_m, to_y):
    """The edge x -> w is too weak to learn, yet much of the effect passes along it."""
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 2000))
    x = 1 * (a > 0)
    b, c = (e - np.where(x, e[x == 1].mean(), e[x == 0].mean()) for e in (b, c))
    w = 0.06 * x + b
    m = 0.5 * x + to_m * w + c
    rows = {"x": x, "w": w, "m": m, "y": x + 3 * m + to_y * w + d / 4}
    learned = docause.learn(rows, knowledge="x before w before m before y; require w -> y")
    assert ("x", "->", "w") not in learned.graph.edges
    parts = docause.ask(learned, f"{EFFECT} through m").mediation
    assert parts.indirect.value == pytest.approx(3 * (0.5 + to_m * 0.06), abs=0.08)
    assert parts.direct.value == pytest.approx(1 + to_y * 0.06, abs=0.08)


def test_a_column_of_names_does_not_stop_each_units_effect():
    generator = np.random.default_rng(0)
    z, a, b = generator.normal(size=(3, 2500))
    names = [f"doctor {one}" for one in generator.integers(0, 2000, 2500)]
    x = 1 * (z + a > 0)
    rows = {"seen by": names, "z": z, "x": x, "y": x * z + b}
    found = ask(rows, EFFECT, knowledge="tier *; tier x; tier y", each={"z": [-0.5, 0.5]})
    assert [row.value for row in found.rows] == pytest.approx([-0.5, 0.5], abs=0.2)


def test_units_that_never_change_steady_the_covariates_slopes():
    generator, unit = np.random.default_rng(0), np.arange(3000) // 15
    changes, (w, a, b, c) = unit < 60, generator.normal(size=(4, 3000))
    x, z = 1 * (changes & (w + a > 0.5)), np.where(changes, c / 1000, w)
    rows = {"firm": unit, "w": w, "z": z, "x": x, "y": x + w + b}
    graph = f"{CONFOUNDED}; w -> x; w -> y; firm -> x; firm -> y"
    low, high = docause.ask(graph, EFFECT, data=rows, unit="firm").interval
    assert 0.5 < low < 1 < high < 1.5
