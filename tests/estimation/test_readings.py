"""Answers from learned graphs, against the simulators' true effects."""

import json

import numpy as np
import pytest

import docause
from docause.cli.main import run

EFFECT = "E(y | do(x=1)) - E(y | do(x=0))"


def triangle(rows=3000, seed=0):
    """z confounds x and y. The effect is 0.5, and the plain slope is -0.5."""
    z, x, y, other = np.random.default_rng(seed).normal(size=(4, rows))
    return {"z": z, "x": x + z, "y": 0.5 * (x + z) - 2 * z + y, "other": other}


def holds(span, truth):
    return span[0] <= truth <= span[1]


def test_an_open_order_gives_each_reading_its_number():
    answer = docause.ask(triangle(), EFFECT)
    assert (answer.value, answer.reason) == (None, "graph")
    assert sum(reading.weight for reading in answer.readings) == pytest.approx(1)
    values = {reading.knowledge: reading.value for reading in answer.readings}
    assert values == pytest.approx(
        {"y before x": 0, "x before y; z before x": 0.5, "x before y; x before z": -0.5}, abs=0.15
    )
    assert answer.bounds == pytest.approx((-0.5, 0.5), abs=0.15)
    assert [set(pair) for pair in answer.questions] == [{"x", "y"}, {"x", "z"}]
    assert str(answer).splitlines()[3:5] == [
        "Which comes first, x or y? Add the answer to the knowledge:",
        "  x before y",
    ]


def test_each_readings_line_of_knowledge_gives_its_value():
    for reading in docause.ask(triangle(), EFFECT).readings:
        again = docause.ask(triangle(), EFFECT, knowledge=reading.knowledge)
        assert again.value == pytest.approx(reading.value, abs=0.05)
        assert (again.reason, again.questions) == (None, [])


def test_only_knowledge_makes_an_effect_exactly_zero():
    y, other, x = np.random.default_rng(1).normal(size=(3, 3000))
    rows = {"y": y, "other": other, "x": x + y + other}
    learned = docause.ask(rows, EFFECT)
    assert learned.value == 0
    assert learned.interval[0] < -0.01
    assert learned.interval[1] > 0.01
    assert docause.ask(rows, EFFECT, knowledge="y before x").interval == (0, 0)


def test_an_effect_too_weak_for_an_edge_is_still_estimated():
    x, y, other = np.random.default_rng(3).normal(size=(3, 1000))
    rows = {"x": (x > 0).astype(int), "y": y + 0.15 * (x > 0), "other": other}
    found = docause.learn(rows, knowledge="x before y")
    assert found.graph.edges == []
    difference = rows["y"][x > 0].mean() - rows["y"][x <= 0].mean()
    assert docause.ask(found, EFFECT).value == pytest.approx(difference, abs=0.01)


def test_modest_confounders_leave_no_bias():
    values = []
    for seed in range(12):
        generator = np.random.default_rng(seed)
        earlier = generator.normal(size=(15, 1000))
        x = (generator.logistic(size=1000) < 0.15 * earlier.sum(axis=0)).astype(int)
        y = 0.5 * x + 0.3 * earlier.sum(axis=0) + generator.normal(size=1000)
        rows = {f"c{at}": own for at, own in enumerate(earlier)} | {"x": x, "y": y}
        values.append(docause.ask(rows, EFFECT, knowledge="c* before x before y").value)
    assert np.mean(values) == pytest.approx(0.5, abs=0.06)


def test_the_parts_of_a_total_are_not_adjusted_for():
    x, one, other = np.random.default_rng(0).normal(size=(3, 2000)).round(2)
    one, other = one + x, other + x
    rows = {"x": x, "one": one, "other": other, "y": one + other}
    assert holds(docause.ask(rows, EFFECT, knowledge="x before y").interval, 2)


def test_the_order_of_the_columns_and_a_saved_result_change_nothing(tmp_path):
    rows = triangle()
    answer = docause.ask(rows, EFFECT).to_json()
    assert docause.ask(dict(reversed(rows.items())), EFFECT).to_json() == answer
    docause.save(docause.learn(rows), tmp_path / "found.json")
    assert docause.ask(tmp_path / "found.json", EFFECT, data=rows).to_json() == answer
    stored = json.loads((tmp_path / "found.json").read_text())
    del stored["support"]
    (tmp_path / "old.json").write_text(json.dumps(stored | {"format": 1}))
    assert docause.ask(tmp_path / "old.json", EFFECT, data=rows).to_json() == answer


def test_with_hidden_causes_an_effect_that_one_cancels_is_not_called_zero():
    hidden, x, y, z = np.random.default_rng(0).normal(size=(4, 3000))
    rows = {"x": x + hidden, "y": 0.5 * (x + hidden) - hidden + y + z, "z": z}
    answer = docause.ask(rows, EFFECT, hidden_causes=True)
    assert (answer.value, answer.reason) == (None, "hidden cause")
    assert holds(answer.bounds, 0.5)


def test_with_hidden_causes_a_visible_edge_has_a_value():
    a, b, x, y = np.random.default_rng(0).normal(size=(4, 5000))
    rows = {"a": a, "b": b, "x": x + a + b, "y": y + 0.5 * (x + a + b)}
    assert docause.ask(rows, EFFECT, hidden_causes=True).value == pytest.approx(0.5, abs=0.06)


def test_a_plan_ranks_first_the_question_that_orients_most():
    noises = np.random.default_rng(1).normal(size=(9, 3000))
    chain = {f"c{at}": own for at, own in enumerate(noises[:7].cumsum(axis=0))}
    questions = docause.plan({**chain, "u": noises[7], "v": noises[7] + noises[8]}).questions
    assert {*questions[0]} < {"c2", "c3", "c4"}
    assert {"u", "v"} in map(set, questions[:3])
    assert len(questions) == 7
    assert set(docause.plan(triangle(), question=EFFECT).questions[0]) == {"x", "y"}


def review(tmp_path, monkeypatch, replies, *options):
    import io

    docause.write_table(docause.read_table(triangle()), tmp_path / "rows.csv")
    monkeypatch.setattr("sys.stdin", io.StringIO(replies))
    paths = [str(tmp_path / name) for name in ("rows.csv", "known.txt")]
    return run(["review", paths[0], "-o", paths[1], *options]), tmp_path / "known.txt"


def test_a_review_for_a_query_ends_with_its_value(tmp_path, monkeypatch, capsys):
    status, known = review(tmp_path, monkeypatch, "what\n1\n1\n", "--for", EFFECT)
    lines = known.read_text().splitlines()
    assert (status, lines[0], len(lines)) == (0, "x before y", 2)
    assert "Type one of" in capsys.readouterr().out
    assert docause.ask(triangle(), EFFECT, knowledge=known).identified


def test_a_review_asks_for_a_group_at_once_and_goes_on_from_its_file(tmp_path, monkeypatch, capsys):
    (tmp_path / "known.txt").write_text("# mine\nforbid other -> x\n")
    _, known = review(tmp_path, monkeypatch, "1\n?\n")
    assert " or all of " in capsys.readouterr().out
    *kept, answered = known.read_text().splitlines()
    assert kept == ["# mine", "forbid other -> x"]
    assert answered.count(",") == 1
    review(tmp_path, monkeypatch, "2\n")
    found = docause.learn(triangle(), knowledge=known)
    assert [mark for _, mark, _ in found.graph.edges] == ["->"] * 3


def test_a_review_never_writes_over_a_file_that_is_no_knowledge(tmp_path, monkeypatch):
    (tmp_path / "known.txt").write_text("my notes, of a whole year\n")
    status, known = review(tmp_path, monkeypatch, "1\n")
    assert (status, known.read_text()) == (2, "my notes, of a whole year\n")


def test_a_cars_weight_lowers_its_mileage(data):
    query = "E(mpg | do(weight=3500)) - E(mpg | do(weight=2500))"
    answer = docause.ask(data / "tables/auto_mpg.tsv", query)
    assert set(answer.questions[0]) == {"weight", "mpg"}
    assert holds(answer.bounds, -5)
    assert answer.to_polars()["caveats"][0].startswith(answer.caveats[0])
    assert (
        -7.5
        < docause.ask(data / "tables/auto_mpg.tsv", query, knowledge="weight before mpg").value
        < -3
    )


def arms(rows=3000, seed=0):
    """Two causes with three and two states. The outcome is a + 2b, and noise."""
    generator = np.random.default_rng(seed)
    a, (z, noise, other) = generator.integers(3, size=rows), generator.normal(size=(3, rows))
    b = (generator.logistic(size=rows) < a + z - 1).astype(int)
    return {"a": a, "b": b, "z": z, "y": a + 2 * b + z + noise, "other": other}


def test_causes_with_different_numbers_of_states_range_together():
    query = "E(y | do(a, b)) - E(y | do(a=0, b=0))"
    answer = docause.ask(arms(), query, knowledge="z before b; a, b before y")
    assert answer.identified
    truth = [int(row.at["a"]) + 2 * int(row.at["b"]) for row in answer.rows]
    assert [row.value for row in answer.rows] == pytest.approx(truth, abs=0.25)
    assert answer.rows[0].interval == (0, 0)


def test_a_trial_answers_for_a_cause_that_it_did_not_set():
    generator = np.random.default_rng(0)
    t, (x, y) = generator.integers(2, size=2000), generator.normal(size=(2, 2000))
    rows = {"t": t, "x": x + t, "y": y + 0.5 * (x + t) + t}
    answer = docause.ask(rows, EFFECT, do="t", knowledge="x before y")
    assert answer.value == pytest.approx(0.5, abs=0.1)
    assert "averaged over the design's settings of t" in answer.assumptions
    assert docause.ask(rows, "P(t=1)", do="t").value == pytest.approx(t.mean(), abs=0.01)


def test_what_a_design_leaves_open_no_learned_graph_closes():
    generator = np.random.default_rng(0)
    x, a = generator.integers(2, size=60), generator.integers(3, size=60)
    rows = {"x": x, "a": a, "y": x + a + generator.normal(size=60)}
    answer = docause.ask(rows, "E(y | do(x=0.5, a=1))", do=["x", "a"])
    assert (answer.value, answer.reason) == (None, "overlap")
    assert "add runs at a third" in answer.notes[0]


def test_with_hidden_causes_a_cause_that_has_none_and_unrelated_columns_have_values():
    x, y, other = np.random.default_rng(0).normal(size=(3, 3000))
    rows = {"x": x, "y": y + 0.5 * x, "other": other}
    stated = docause.ask(rows, EFFECT, hidden_causes=True, knowledge="forbid * -> x")
    assert holds(stated.interval, 0.5)
    assert stated.identified
    assert "no hidden common causes" not in stated.assumptions
    assert not docause.ask(rows, EFFECT, hidden_causes=True, knowledge="x before *").identified
    unrelated = docause.ask(rows | {"y": y}, EFFECT, hidden_causes=True)
    assert unrelated.identified
    assert unrelated.interval[0] < 0 < unrelated.interval[1]


def test_an_experiment_elsewhere_makes_no_learned_marks_surer():
    generator = np.random.default_rng(0)
    hidden, a, x, y, u, v = generator.normal(size=(6, 3000))
    x = x + hidden + a
    rows = {"a": a, "x": x, "y": y + hidden, "u": u, "v": u + v}
    assert not docause.ask(rows, EFFECT, hidden_causes=True).identified
    rows["set"] = ["u"] * 1000 + [""] * 2000
    assert not docause.ask(rows, EFFECT, hidden_causes=True, intervened="set").identified


def test_a_saved_result_keeps_allowing_for_its_factors(tmp_path):
    factor, *noises = np.random.default_rng(0).normal(size=(25, 2000))
    rows = {f"q{at}": factor + own for at, own in enumerate(noises)}
    docause.save(found := docause.learn(rows), tmp_path / "found.json")
    query = "E(q3 | do(q2=1)) - E(q3 | do(q2=0))"
    saved = docause.ask(tmp_path / "found.json", query, data=rows)
    assert saved.interval == pytest.approx(docause.ask(found, query).interval, abs=0.02)
    assert saved.interval[0] < 0 < saved.interval[1] < 0.45


def test_without_rows_each_reading_has_its_formula(tmp_path):
    docause.save(docause.learn(triangle()), tmp_path / "found.json")
    readings = docause.ask(tmp_path / "found.json", "E(y | do(x=1))").to_json()["readings"]
    assert {"E(y)", "E(y | x=1)"} < {reading["formula"] for reading in readings}


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_time_comes_before_every_cause(repeats):
    """Whether it is a variable, or was set aside since it numbers the rows."""
    day, (x, y) = np.arange(1500), np.random.default_rng(0).normal(size=(2, 1500))
    rows = {"x": x + day / 400, "y": y + 0.5 * (x + day / 400) - day / 200}
    rows |= {"day": day // repeats} | ({"shop": day % 3} if repeats > 1 else {})
    answer = docause.ask(rows, EFFECT, time="day", knowledge="x before y")
    assert answer.value == pytest.approx(0.5, abs=0.1)


def test_tied_graphs_with_the_same_numbers_are_listed_once():
    from docause.estimation.answer import Answer, Row
    from docause.estimation.readings.spanning import Case, spanned
    from docause.identification.query_parser import parse_query

    answers = [Answer(EFFECT, True, rows=[Row({}, v, (v - 0.1, v + 0.1))]) for v in (0.0, 2.0)]
    cases = [Case(f"graph {at}", 1.0, answers[at % 4 > 0]) for at in range(16)]
    listed = [(one.condition, one.weight) for one in spanned(cases, parse_query(EFFECT)).readings]
    assert listed == [("graph 1, and 11 more like it", 0.75), ("graph 0, and 3 more like it", 0.25)]


@pytest.mark.parametrize("conditional", [False, True])
def test_a_hidden_cause_too_slight_to_show_is_inside_the_interval(conditional):
    covered = []
    for seed in range(30):
        a, b, hidden, x, y = np.random.default_rng(seed).normal(size=(5, 1500))
        x = x + 0.6 * (a + b) + 0.4 * hidden
        rows = {"a": a, "b": b, "x": x, "y": y + 0.5 * x + 0.4 * hidden}
        if conditional:  # a and b are instruments only given w
            rows["w"] = 0.6 * (a + b) + np.random.default_rng([seed, 1]).normal(size=1500)
            rows["y"] += 0.5 * rows["w"]
        answer = docause.ask(rows, EFFECT, hidden_causes=True)
        covered += [holds(answer.interval, 0.5)] * answer.identified
    assert len(covered) >= 5
    assert sum(covered) >= 0.8 * len(covered)


def test_a_confounder_in_which_the_cause_is_nested_is_not_dropped():
    generator = np.random.default_rng(0)
    x = generator.integers(9, size=2000)
    region = x % 3
    rows = {"region": region, "x": x, "y": 2.0 * region + x + generator.normal(size=2000)}
    answer = docause.ask(rows, EFFECT, knowledge="region before x before y")
    assert (answer.value, answer.reason) == (None, "overlap")


@pytest.mark.parametrize("source", ["size", "log_size"])
def test_a_cause_and_its_logarithm_are_one_variable(source):
    age, logs, noise = np.random.default_rng(0).normal(size=(3, 90))
    logs = 0.3 * (logs + age)
    rows = {"age": age, "size": np.exp(logs), "log_size": logs}
    rows["y"] = 3 * rows[source] + age + 0.3 * noise
    query = "E(y | do(size=1.25)) - E(y | do(size=1))"
    answer = docause.ask(rows, query, knowledge="age before size before y")
    assert holds(answer.interval, 3 * (0.25 if source == "size" else np.log(1.25)))
    assert np.ptp(answer.interval) < 0.7


def test_a_column_that_only_one_outcome_records_is_not_adjusted_for():
    generator = np.random.default_rng(0)
    x = generator.integers(2, size=2000)
    y = (generator.random(2000) < 0.7 - 0.3 * x).astype(int)
    rows = {"x": x, "y": y, "wage": np.where(y, generator.normal(size=2000), np.nan)}
    assert docause.ask(rows, EFFECT, knowledge="x before y").value == pytest.approx(-0.3, abs=0.06)


def test_a_state_stored_in_single_precision_is_named_as_it_was_typed():
    x = np.repeat(np.float32([0.79, 1.39]), 100).astype(float)
    rows = {"x": x, "y": 10 * x + np.random.default_rng(0).normal(size=200)}
    query = "E(y | do(x=1.39)) - E(y | do(x=0.79))"
    assert docause.ask(rows, query, knowledge="x before y").value == pytest.approx(6, abs=0.5)


def wages(rows, seed=0, *, randomised=False):
    z, own, noise = np.random.default_rng(seed).normal(size=(3, rows))
    logs = 0.5 * own if randomised else 0.4 * z + 0.3 * own
    return {"z": z, "wage": np.exp(logs), "lwage": logs, "y": 2 * logs + z + noise}


LOG_EFFECT = "E(y | do(lwage=0.4)) - E(y | do(lwage=0))"


@pytest.mark.parametrize("known", ["z before lwage before y", "* before lwage before y"])
def test_every_spelling_of_a_cause_moves_with_it(known):
    rows = wages(2000)
    answer = docause.ask(rows | {"wagesq": rows["wage"] ** 2}, LOG_EFFECT, knowledge=known)
    assert answer.value == pytest.approx(0.8, abs=0.15)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_trial_of_one_spelling_is_no_evidence_against_the_other(hidden):
    answer = docause.ask(wages(1000, randomised=True), LOG_EFFECT, do="wage", hidden_causes=hidden)
    assert holds(answer.interval or answer.bounds, 0.8)
    assert answer.identified or hidden


def test_an_earlier_column_that_determines_the_cause_still_confounds_it():
    generator = np.random.default_rng(0)
    age = generator.uniform(20, 60, 1500)
    rows = {"age": age, "x": 5 * np.log(age) - 18}
    rows["y"] = rows["x"] + 0.1 * age + generator.normal(size=1500)
    assert docause.ask(rows, EFFECT, knowledge="age before x before y").reason == "overlap"


def test_a_small_trial_of_random_doses_is_not_fitted_level_by_level():
    errors = []
    for seed in range(20):
        x, noise = np.random.default_rng(seed).normal(size=(2, 80))
        errors.append(docause.ask({"x": x, "y": x + noise}, EFFECT, do="x").value - 1)
    assert np.median(np.abs(errors)) < 1.5 / np.sqrt(80)
