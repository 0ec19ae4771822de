"""Graphs and answers from series, clusters and panels, against their simulators' truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import docause
from docause import InputError

EFFECT = "E(y | do(x=1)) - E(y | do(x=0))"


def feedback(seed, rows=1500):
    """y pushes x down within a step, and x raises y two steps later through m."""
    x, m, y = np.random.default_rng(seed).normal(size=(3, rows))
    for t in range(2, rows):
        m[t] += 0.8 * x[t - 1]
        y[t] += 0.6 * y[t - 1] + 0.5 * m[t - 1]
        x[t] += 0.3 * x[t - 1] - 0.5 * y[t]
    return pd.DataFrame({"t": range(rows), "x": x, "m": m, "y": y})


TRUTH = "x:1 -> m; y:1 -> y; m:1 -> y; x:1 -> x; y -> x"
GRAPH = docause.Graph([edge.split() for edge in TRUTH.split("; ")])
HELD = [0, 0, 0.4, 0.64, 0.784]


def edges(found):
    return {" ".join(edge) for edge in found.graph.edges}


def covers(answer, truth):
    return answer.interval[0] <= truth <= answer.interval[1]


@pytest.mark.parametrize("options", [{}, {"method": "pc"}, {"lags": 3}, {"bootstrap": 3}])
def test_every_learner_finds_the_lags_and_the_feedback(options):
    assert edges(docause.learn(feedback(0), **options)) == set(TRUTH.split("; "))


def test_gaps_and_the_order_of_rows_and_columns_change_nothing():
    rows = feedback(0).sample(frac=0.9, random_state=0).reset_index(drop=True)
    assert edges(docause.learn(rows[["y", "t", "m", "x"]])) == set(TRUTH.split("; "))


def test_units_are_pooled_each_at_its_own_level():
    parts = [feedback(seed, 100) for seed in range(15)]
    rows = pd.concat(p.assign(x=p.x + 3 * n, y=p.y - n, store_id=n) for n, p in enumerate(parts))
    found = docause.learn(rows.reset_index(drop=True))
    assert edges(found) == set(TRUTH.split("; "))
    assert covers(docause.ask(found, "E(y | do(x=11)) - E(y | do(x=10))"), 1)


def test_a_forbidden_edge_is_forbidden_at_every_lag_and_a_lag_can_be_required():
    known = docause.Knowledge.of(forbidden=[("x", "m")], required=[("m:2", "x")])
    found = edges(docause.learn(feedback(0), knowledge=known))
    assert "m:2 -> x" in found
    assert not any(edge.startswith("x") and edge.endswith("m") for edge in found)


def test_a_curved_link_at_a_long_lag_is_found():
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    y[6:] += x[:-6] ** 2
    assert edges(docause.learn({"step": range(1000), "x": x, "y": y})) == {"x:6 -> y"}


def unrelated(kind, rng):
    noise, steps = rng.normal(size=(500, 5)), np.arange(500)[:, None]
    stores = steps[:, 0] // 20
    values = {
        "walks": noise.cumsum(axis=0),
        "trends": noise + (steps / 100) * rng.uniform(1, 2, 5),
        "seasons": noise + 2 * np.sin(steps * 2 * np.pi / 7 + rng.normal(size=5)) + steps % 30 / 9,
        "clusters": noise * [1, 1, 1, 0, 0] + rng.normal(size=(25, 5))[stores],
    }[kind]
    frame = pd.DataFrame(values, columns=list("abcde"))
    if kind == "clusters":
        return frame.assign(store_id=stores, c=frame.c > 0)
    return frame.assign(date=pd.date_range("2020-01-01", periods=500))


@pytest.mark.parametrize("kind", ["walks", "trends", "seasons", "clusters"])
def test_unrelated_columns_get_no_edges(kind):
    tables = 0
    for seed in range(6):
        found = docause.learn(unrelated(kind, np.random.default_rng(seed)))
        pairs = [(a, b) for a, _, b in found.graph.edges if a[0] != b[0] and a != "date"]
        tables += any(found.confidence(a, b) >= 0.9 for a, b in pairs)
    assert tables <= 1


@pytest.mark.parametrize("shape", [lambda x: x.clip(0.5) ** 2, lambda x: x > 0])
@pytest.mark.parametrize("shared", ["season", "unit"])
def test_zeros_and_categories_are_not_joined_by_what_they_share(shape, shared):
    rng, steps = np.random.default_rng(0), np.arange(1500)
    level = np.sin(steps * np.pi / 15) if shared == "season" else rng.normal(size=30)[steps // 50]
    values = rng.normal(size=(4, 1500))
    values[3] += values[2]
    when = {"t": steps} if shared == "season" else {"store_id": steps // 50}
    found = docause.learn(when | dict(zip("abcd", shape(values + level), strict=True)))
    assert {a[0] + b for a, _, b in found.graph.edges if a[0] != b} in ({"cd"}, {"dc"})


def test_edges_within_and_between_clusters_are_kept():
    rng = np.random.default_rng(0)
    rows = unrelated("clusters", rng)
    found = docause.learn(rows.assign(f=rows.a + 3 * rows.d + rng.normal(size=500)))
    assert {frozenset(edge[::2]) for edge in found.graph.edges} == {
        frozenset("af"),
        frozenset("df"),
    }


def test_lags_made_by_hand_are_left_as_they_are():
    rows = feedback(0)
    found = docause.learn(rows.assign(x_1=rows.x.shift(), y_1=rows.y.shift()).dropna())
    assert found.lags == 0


@pytest.mark.parametrize("source", [None, GRAPH])
def test_a_held_setting_cuts_the_feedback(source):
    rows = feedback(1)
    given = (
        {"source": source, "data": rows} if source else {"source": rows, "knowledge": "y before x"}
    )
    settled = docause.ask(query=EFFECT, **given)
    assert covers(settled, 1)
    assert settled.interval[1] - settled.interval[0] < 0.6
    for steps, truth in list(enumerate(HELD))[2:]:
        assert docause.ask(query=EFFECT, horizon=steps, **given).value == pytest.approx(truth, 0.15)
    assert settled.diagnostics.pulse(3).value == pytest.approx(0.24, 0.2)
    assert "held there" in str(settled.plot("response"))


def test_intervals_over_time_cover():
    answers = [docause.ask(GRAPH, EFFECT, data=feedback(seed, 300)) for seed in range(40)]
    assert sum(covers(answer, 1) for answer in answers) >= 35
    spread = np.std([answer.value for answer in answers])
    assert np.mean([answer.standard_error for answer in answers]) == pytest.approx(spread, 0.3)


def test_a_level_is_the_mean_under_the_setting():
    assert covers(docause.ask(GRAPH, "E(y | do(x=2))", data=feedback(0).eval("y = y + 10")), 12)


def test_a_saved_graph_answers_from_new_rows(tmp_path):
    docause.save(docause.learn(feedback(0)), tmp_path / "found.json")
    assert covers(docause.ask(tmp_path / "found.json", EFFECT, data=feedback(1)), 1)


@pytest.mark.parametrize("graph", ["date -> x -> y; date -> y", None])
def test_a_date_confounds_through_any_number_of_cycles(graph):
    rng, days = np.random.default_rng(0), np.arange(1400)
    season = np.sin(days * 2 * np.pi / 60) + (days % 7 > 4) + days / 700
    x = season + 0.5 * rng.normal(size=1400)
    y = 3 * season - x + 0.5 * rng.normal(size=1400)
    rows = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=1400), "x": x, "y": y})
    given = {"data": rows} if graph else {"knowledge": "date before x before y"}
    assert docause.ask(graph or rows, EFFECT, **given).value == pytest.approx(-1, 0.1)


def test_bad_input_names_the_cause():
    shuffled = feedback(0, 60).drop(columns="t").sample(frac=1, random_state=0, ignore_index=True)
    with pytest.raises(InputError, match="a lag of 70 is too long for this series"):
        docause.learn(feedback(0, 60), lags=70)
    with pytest.raises(InputError, match="lags need a time"):
        docause.learn(shuffled, lags=1)
    with pytest.raises(InputError, match="a horizon needs rows with a time"):
        docause.ask(shuffled, EFFECT, horizon=3)
    with pytest.raises(InputError, match="horizon must be a whole number"):
        docause.ask(feedback(0, 60), EFFECT, horizon=-1)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_a_hidden_factor_on_top_of_the_series_makes_no_lagged_edges(memory):
    rng = np.random.default_rng(0)
    *own, factor = rng.normal(size=(19, 1200))
    own = np.array(own)
    for t in range(1, 1200):
        own[:, t] += 0.5 * own[:, t - 1]
        own[1, t] += 0.5 * own[0, t - 1]
        factor[t] += memory * factor[t - 1]
    rows = own + rng.uniform(1, 2, (18, 1)) * factor / factor.std()
    found = docause.learn({"t": range(1200), **{f"x{n}": row for n, row in enumerate(rows)}})
    assert len(edges(found) ^ {"x0:1 -> x1", *(f"x{n}:1 -> x{n}" for n in range(18))}) <= 2
    assert abs(np.corrcoef(found.factors[0].scores, factor[-len(found.table) :])[0, 1]) > 0.8


def test_a_formula_is_found_though_each_unit_has_its_own_levels():
    rng, clinic = np.random.default_rng(0), np.arange(900) % 30
    height, weight = rng.normal(size=(2, 900)) + rng.normal(size=(2, 30))[:, clinic]
    height, weight = 1.7 + height / 15, 75 + 8 * weight + 4 * height
    rows = {"clinic": clinic, "height": height, "weight": weight, "bmi": weight / height**2}
    (formula,) = docause.learn(rows).determined
    assert {formula.variable, *formula.by} == {"bmi", "height", "weight"}


def sure_links(found):
    across = [(a, b) for a, _, b in found.graph.edges if a[0] != b[0] and a != "t"]
    return {a[0] + b[0] for a, b in across if found.presence(a, b) >= 0.9}


def test_short_random_walks_keep_their_own_past():
    """A trend's curves can follow 40 steps of a walk, which then seemed to have no memory."""
    walks = np.random.default_rng(0).normal(size=(12, 6, 40)).cumsum(axis=2)
    tables = ({"t": range(40), **dict(zip("abcdef", own, strict=True))} for own in walks)
    assert sum(bool(sure_links(docause.learn(one))) for one in tables) <= 2


@pytest.mark.parametrize("kind", ["shifts", "bursts"])
def test_one_shared_event_makes_no_sure_edge(kind):
    rng, steps = np.random.default_rng(0), np.arange(600)
    for _ in range(4):
        noise = rng.normal(size=(5, 600))
        noise[3] += 0.5 * noise[2]
        if kind == "shifts":
            noise[:2] += 3 * (steps > [[300], [305]])
        else:
            noise[:2] *= np.where(abs(steps - 300) < 12, 15, 1)
        found = docause.learn({"t": steps, **dict(zip("abcde", noise, strict=True))})
        assert {*map(frozenset, sure_links(found))} == {frozenset("cd")}


def test_an_edge_that_only_cancels_a_path_is_not_sure():
    """Each of two chains passes on its columns' shocks, and not their values."""
    shocks = np.random.default_rng(0).normal(size=(6, 2000))
    values = shocks + np.roll(shocks, (1, 1), (0, 1)) * np.array([0, 1, 1, 0, 1, 1])[:, None]
    found = docause.learn({"t": range(2000), **dict(zip("abcdef", values, strict=True))})
    assert "a:2 -> c" in edges(found)
    assert sure_links(found) == {"ab", "bc", "de", "ef"}


def test_categories_are_not_joined_by_their_units_levels():
    """In a chain of three, the ends are related within units too, but not given the middle."""
    rng, clinic = np.random.default_rng(0), np.arange(6000) % 40
    level, a = rng.normal(size=40)[clinic], np.zeros(6000)
    rows = {"clinic": clinic}
    for name in "abd":
        rows[name] = a = 1 * (1.5 * level + 2 * a + rng.logistic(size=6000) > 1)
    assert {*map(frozenset, sure_links(docause.learn(rows)))} == {frozenset("ab"), frozenset("bd")}


@pytest.mark.parametrize("kind", ["walks", "trends", "seasons"])
def test_a_given_graph_without_lags_gets_no_spurious_regression(kind):
    held = 0
    for seed in range(10):
        rows = unrelated(kind, np.random.default_rng(seed))
        rows = rows.assign(x=rows.a - rows.a.median(), y=rows.b + 2 * rows.a)[["date", "x", "y"]]
        found = docause.ask("x -> y", EFFECT, data=rows)
        held += covers(found, 2) and np.ptp(found.interval) < 1
    assert held >= 8


def test_feedback_over_time_is_not_assumed_away():
    found = docause.ask(feedback(0), EFFECT)
    assert "no feedback loops within one step" in found.assumptions
    assert "own causes" not in str(found.notes)


@pytest.mark.parametrize("steps", [5, 8])
def test_a_short_panel_does_not_bias_the_response(steps):
    rng = np.random.default_rng(0)
    level, (x, y) = rng.normal(size=3000), rng.normal(size=(2, steps + 20, 3000))
    for t in range(1, len(x)):
        x[t] += 0.5 * x[t - 1] - 0.2 * y[t - 1] + level
        y[t] += 0.5 * y[t - 1] + 0.5 * x[t - 1] + 2 * level
    t, firm = np.divmod(np.arange(3000 * steps), 3000)
    rows = {"firm": firm, "t": t, "x": x[20:].ravel(), "y": y[20:].ravel()}
    found = docause.ask('"x:1" -> x; "x:1" -> y; "y:1" -> y; "y:1" -> x', EFFECT, data=rows)
    assert found.value == pytest.approx(1, abs=0.15)
    assert covers(found, 1)


@pytest.mark.parametrize("steps", [4, 6])
def test_a_short_panel_gets_its_lags_and_none_from_its_levels(steps):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, steps + 1, 1000)) + 2 * rng.normal(size=1000)
    t, firm = np.divmod(np.arange(1000 * steps), 1000)
    rows = {"firm": firm, "t": t, "x": x[1:].ravel(), "y": (y[1:] + x[1:] / 2 + x[:-1]).ravel()}
    found = docause.learn(rows, knowledge=docause.Knowledge.of(forbidden=[("y", "x")]))
    assert edges(found) == {"x -> y", "x:1 -> y"}
    assert docause.ask(found, EFFECT).value == pytest.approx(1.5, abs=0.3)


def test_an_effect_that_comes_a_step_later_shows_in_three_steps():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 4, 2000)) + 2 * rng.normal(size=2000)
    t, firm = np.divmod(np.arange(6000), 2000)
    rows = {"firm": firm, "t": t, "x": x[1:].ravel(), "y": (y[1:] + x[:-1]).ravel()}
    found = docause.learn(rows, knowledge=docause.Knowledge.of(forbidden=[("y", "x")]))
    assert "x:1 -> y" in edges(found)
    assert covers(docause.ask(found, EFFECT), 1)


def test_a_lag_that_leaves_each_unit_one_row_gives_no_exact_zero():
    (x, y), (t, firm) = np.random.default_rng(0).normal(size=(2, 300)), np.divmod(range(300), 100)
    known = docause.Knowledge.of(required=[("x:1", "y")])
    found = docause.learn({"firm": firm, "year": t, "x": x, "y": y}, knowledge=known)
    with pytest.raises(InputError, match="0 rows show how 'y' follows"):
        docause.ask(found, EFFECT)


def test_a_long_cycle_is_written_out():
    steps = np.arange(14_600)
    values = np.random.default_rng(0).normal(size=(2, 14_600)) + np.sin(steps * np.pi / 730)
    assert "cycles of 146" in str(docause.learn({"t": steps, "a": values[0], "b": values[1]}).notes)


def test_runs_added_to_a_log_are_all_kept_and_answer_for_themselves():
    rng = np.random.default_rng(0)
    x = rng.permutation(24) % 2.0
    noise = 0.1 * rng.normal(size=(2, 24))
    runs = pd.DataFrame({"x": x, "m": 0.8 * x + noise[0], "y": 3 * x + noise[1], "intervened": "x"})
    found = docause.learn(pd.concat([feedback(0).drop(columns="t").assign(intervened=""), runs]))
    assert found.table.rows_where_cut("x").sum() == 24
    assert covers(docause.ask(found, EFFECT), 3)


@pytest.mark.parametrize("seed", range(3))
def test_lags_of_series_measured_with_noise_give_no_sure_arrow_backwards(seed):
    rng = np.random.default_rng(seed)
    clean = rng.normal(size=(4000, 4))
    for t in range(1, len(clean)):
        clean[t] += 0.9 * clean[t - 1]
        clean[t, 1::2] += 0.4 * clean[t - 1, ::2]
    noisy = clean + rng.normal(size=clean.shape) * clean.std(axis=0) * [1, 0.3, 1, 0.3]

    def sure(values):
        found = docause.learn(pd.DataFrame(values, columns=list("abcd")).assign(t=range(4000)))
        across = ((a, b) for a, _, b in found.graph.edges if a[0] != b)
        return {a[0] + b for a, b in across if found.confidence(a, b) >= 0.9}

    assert sure(clean) == {"ab", "cd"}
    assert sure(noisy) <= {"ab", "cd"}


@pytest.mark.parametrize("hidden", [True, False])
def test_an_unlogged_load_is_not_taken_for_an_effect(hidden):
    random = np.random.default_rng(0)
    load, other = lfilter([1], [1, -0.7], random.normal(size=(2, 2000)))
    disk = 1.5 * load + random.normal(size=2000) * hidden
    cpu = (load if hidden else disk) + other + random.normal(size=2000)
    rows = {"step": range(2000), "disk": disk, "cpu": cpu, "other": other}
    query = "E(cpu | do(disk=1)) - E(cpu | do(disk=0))"
    answer = docause.ask(rows, query, hidden_causes=True)
    assert answer.value is None if hidden else answer.interval[0] < 1 < answer.interval[1]


def test_two_columns_that_are_never_recorded_together():
    random, row = np.random.default_rng(0), np.arange(600)
    weight = random.uniform(1, 4, 600)
    dose, level = weight * [[3], [2]] + random.uniform(size=(2, 600))
    rows = {"dose": np.where(row % 3, dose, np.nan), "level": np.where(row % 3, np.nan, level)}
    found = docause.learn({**rows, "weight": weight}, knowledge="dose -> level")
    assert {"weight", "dose"} in [{a, b} for a, _, b in found.graph.edges]


def test_the_drivers_of_a_random_walk_are_those_of_its_steps():
    a, b, c = np.random.default_rng(0).normal(size=(3, 500))
    rows = {"step": np.arange(500), "x": a.cumsum(), "z": c.cumsum(), "y": (2 * a + b).cumsum()}
    found = docause.explain(rows, "y", knowledge="x, z before y")
    low, high = found.intervals["x"]
    assert 0.65 < low < 4 / 5 < high < 0.95
    assert np.abs(found.intervals["z"]).max() < 0.1
    assert any("from one step to the next" in note for note in found.notes)
