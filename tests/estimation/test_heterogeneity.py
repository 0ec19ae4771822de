"""Each unit's effect, against the simulators' truths."""

import json

import numpy as np
import pytest

import docause
from docause import InputError

EFFECT = "E(Y | do(X=1)) - E(Y | do(X=0))"
GRAPH = "A -> X -> Y; A -> Y; B -> Y; S -> Y"


def simulated(effect, seed=0, size=1000):
    """The rows, and each one's true effect."""
    generator = np.random.default_rng(seed)
    a, b, noise = generator.normal(size=(3, size))
    data = {"A": a, "B": b, "S": generator.choice(["p", "q", "r"], size)}
    data["X"] = (a / 2 + generator.logistic(size=size) > 0) * 1
    truth = effect(data) + np.zeros(size)
    return data | {"Y": data["X"] * truth + a + np.sin(2 * b) + noise}, truth


def only(data, names="ABS"):
    return {name: data[name] for name in names}


def judged(answer, truth):
    """The root mean squared error, and the share of intervals that hold the truth."""
    values, (low, high) = (
        [r.value for r in answer.rows],
        np.transpose([r.interval for r in answer.rows]),
    )
    return np.sqrt(np.mean((values - truth) ** 2)), np.mean((low <= truth) & (truth <= high))


def test_a_product_of_long_tailed_covariates_does_not_explode():
    generator = np.random.default_rng(11)
    z, x = np.exp(1.5 * generator.normal(size=(4, 600))), 1 * (generator.random(600) < 0.3)
    truth, units = np.tanh(z[0]) * (z[1] < 1), dict(zip("ABCD", z, strict=True))
    y = np.tanh(z[2] * z[3]) + x * truth + generator.normal(0, 0.1, 600)
    rows = docause.ask("A, B, C, D, X -> Y", EFFECT, data=units | {"X": x, "Y": y}, each=units).rows
    values = [row.if_extrapolated if row.value is None else row.value for row in rows]
    assert np.abs(values - truth).max() < 1


def stepped(data):
    return 1 + 2 * (data["B"] > 0.5) + 1.5 * (data["S"] == "q")


@pytest.fixture(scope="module")
def steps():
    data, _ = simulated(stepped, size=2000)
    new, truth = simulated(stepped, seed=1, size=300)
    return data, new, truth, docause.ask(GRAPH, EFFECT, data=data, each=only(new))


def test_new_rows_get_their_effects(steps):
    *_, truth, answer = steps
    error, covered = judged(answer, truth)
    assert error < 0.25
    assert covered > 0.85
    assert answer.to_polars()["value"].to_list() == [row.value for row in answer.rows]


def test_it_names_the_modifiers_and_the_subgroups(steps):
    *_, answer = steps
    found = answer.heterogeneity
    assert found.differs
    assert list(found.columns) == ["B", "S"]
    assert sum(one.share for one in found.subgroups) == pytest.approx(1)
    least = found.subgroups[0]
    assert least.condition == "B<=0.5, S!=q"
    assert least.interval[0] < 1 < least.interval[1]
    assert json.loads(json.dumps(answer.to_json()))["heterogeneity"]["differs"] is True
    assert "The effect differs by B" in str(answer)


def test_the_order_of_rows_and_columns_changes_nothing(steps):
    data, new, _, answer = steps
    turned = {name: data[name][::-1] for name in reversed(data)}
    again = docause.ask(GRAPH, EFFECT, data=turned, each=only(new, "SBA"))
    assert (again.rows, again.heterogeneity) == (answer.rows, answer.heterogeneity)


def test_one_effect_for_all_is_not_taken_for_many():
    data, truth = simulated(lambda _: 2)
    answer = docause.ask(GRAPH, EFFECT, data=data, each=only(data))
    assert judged(answer, truth)[0] < 0.15
    assert (answer.heterogeneity.differs, answer.heterogeneity.subgroups) == (False, [])


def test_what_a_row_leaves_out_is_averaged_over_and_a_strange_row_is_open(steps):
    cells = {"B": [-1, 2, 2, 2, 500], "S": ["q", "p", None, "new", "p"]}
    rows = docause.ask(GRAPH, EFFECT, data=steps[0], each=cells).rows
    assert [row.value for row in rows[:3]] == pytest.approx([2.5, 3, 3.5], abs=0.35)
    assert [row.value for row in rows[3:]] == [None, None]


def test_units_that_are_never_treated_have_no_effect_to_show():
    data, _ = simulated(lambda _: 2)
    never = data["A"] > 0.5
    data |= {"X": data["X"] * ~never, "Y": data["Y"] - 2 * data["X"] * never}
    answer = docause.ask(
        GRAPH, EFFECT, data=data, each={"A": [-1, 1.5], "B": [0, 0], "S": ["p"] * 2}
    )
    assert answer.reason == "overlap"
    assert [row.value for row in answer.rows] == [pytest.approx(2, abs=0.4), None]
    assert answer.rows[1].if_extrapolated == pytest.approx(2, abs=1)


def test_a_dose_and_a_risk_ratio():
    generator = np.random.default_rng(2)
    a, b, u, noise = generator.normal(size=(4, 3000))
    graph, cells = "A -> X -> Y; A -> Y; B -> Y", {"A": [0, 0], "B": [-1, 1]}
    data = {"A": a, "B": b, "X": a + u, "Y": (a + u) * b + a + noise}
    assert judged(docause.ask(graph, EFFECT, data=data, each=cells), np.array([-1, 1]))[0] < 0.1
    data |= {"X": (u > 0) * 1, "Y": (generator.random(3000) < 0.3 + 0.3 * (u > 0) * (b > 0)) * 1}
    ratios = docause.ask(graph, "P(Y=1 | do(X=1)) / P(Y=1 | do(X=0))", data=data, each=cells)
    assert judged(ratios, np.array([1, 2]))[1] == 1


def test_weights_undo_a_sample_that_depends_on_the_outcome():
    data, truth = simulated(lambda data: 1 + data["B"], size=3000)
    chances = np.where(data["Y"] > 1, 0.9, 0.15)
    kept = np.random.default_rng(0).random(3000) < chances
    survey = {name: own[kept] for name, own in (data | {"w": 1 / chances}).items()}
    answer = docause.ask(GRAPH, EFFECT, data=survey, each=only(data), row_weights="w")
    assert judged(answer, truth)[0] < 0.25


def test_copies_within_clusters_narrow_no_interval():
    data, _ = simulated(lambda _: 2, size=300)
    copies = {name: own.repeat(6) for name, own in (data | {"u": np.arange(300)}).items()}
    widths = [
        np.mean([np.ptp(row.interval) for row in answer.rows])
        for answer in (
            docause.ask(GRAPH, EFFECT, data=data, each=only(data)),
            docause.ask(GRAPH, EFFECT, data=copies, each=only(data), unit="u"),
        )
    ]
    assert 0.7 < widths[1] / widths[0] < 1.6


def test_a_learned_graph_leaves_each_row_open_until_the_order_is_known():
    z, u, w, noise = np.random.default_rng(0).normal(size=(4, 1000))
    data = {"Z": z, "W": w, "X": z + u, "Y": (z + u) / 2 - 2 * z + w + noise}
    unsure = docause.ask(data, EFFECT, each={"W": [0.0]})
    assert (unsure.value, unsure.heterogeneity, unsure.reason) == (None, None, "graph")
    known = docause.ask(data, EFFECT, each={"W": [0.0]}, knowledge="Z, W before X; X before Y")
    assert known.interval[0] < 0.5 < known.interval[1]


def test_what_it_cannot_serve_is_refused_or_open(steps):
    data, new, *_ = steps
    with pytest.raises(InputError, match="leave out the option estimator"):
        docause.ask(GRAPH, EFFECT, data=data, each=only(new), estimator="ipw")
    heights = {"height": np.linspace(1.5, 2, 2000)}
    with pytest.raises(InputError, match="no column is one of the source's"):
        docause.ask(GRAPH, EFFECT, data=data, each=heights)
    with pytest.raises(InputError, match="none of its columns is in the graph: height"):
        docause.ask(GRAPH, EFFECT, data=data | heights, each=heights)
    few = docause.ask(GRAPH, EFFECT, data={n: own[:14] for n, own in data.items()}, each=only(new))
    assert (few.reason, len(few.rows)) == ("few rows", 300)
