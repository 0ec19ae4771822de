"""Drivers, best settings and precision, against systems whose truth is known."""

import itertools
import math

import numpy as np
import pytest

import docause
from docause.base.errors import InputError
from docause.design.goals.goal import parse_goal
from tests.oracles.labs import chain

BEST = "max E(y | do(a, b))"
COSTS = {
    "a": {"low": -2, "high": 2, "measure": 0},
    "b": {"low": -2, "high": 2, "measure": 0},
    "z": (math.inf, 0),
    "y": (math.inf, 0),
}


class Reactor:
    """The mean of y is 5 - (a - 1)^2 + b, and that of z is a + b. The log has b's sign wrong."""

    def __init__(self, seed=0):
        self.generator = np.random.default_rng(seed)

    def rows(self, a, b, hidden):
        y, z = 0.3 * self.generator.normal(size=(2, len(a)))
        return {"a": a, "b": b, "z": a + b + z, "y": 5 - (a - 1) ** 2 + b + 1.5 * hidden + y}

    def log(self, confounding=0.8):
        a, b, hidden = self.generator.normal(size=(3, 400))
        return self.rows(0.8 * a, 0.4 * b - confounding * hidden, hidden)

    def run(self, experiment):
        a, b = (np.array(experiment.runs[name]) for name in "ab")
        return self.rows(a, b, self.generator.normal(size=len(a)))


def setting(answer):
    return {name: float(level) for name, level in answer.rows[0].at.items()}


def test_runs_overrule_a_confounded_log_and_find_the_best_setting():
    lab = Reactor()
    log = lab.log()
    assert setting(docause.ask(log, BEST, costs=COSTS, jobs=1))["b"] < 0
    done = docause.run_campaign(log, lab, costs=COSTS, question=BEST, run_cost=1, budget=30, jobs=1)
    assert 10 <= done.spent <= 30
    answer = docause.ask(done.found, BEST, costs=COSTS)
    at = setting(answer)
    truth = 5 - (at["a"] - 1) ** 2 + at["b"]
    assert truth > 6.6
    assert answer.interval[0] < truth < answer.interval[1]
    assert "contradict the observed rows on b" in " ".join(answer.notes)


@pytest.mark.parametrize(
    ("query", "a", "b"),
    [
        (BEST, 1, 2),
        ("min E(y | do(a, b))", -2, -2),
        ("max E(y | do(a, b=0.5))", 1, 0.5),
        (f"{BEST} - 2*b - 2*a", 0, -2),
        (f"{BEST} subject to z<1", 0.5, 0.5),
    ],
)
def test_prices_limits_and_held_factors_move_the_setting_as_calculus_says(query, a, b):
    own = np.random.default_rng(1)
    rows = Reactor().rows(*own.uniform(-2, 2, (2, 600)), 0)
    answer = docause.ask("a -> y; b -> y; a -> z; b -> z", query, data=rows, costs=COSTS)
    assert setting(answer) == pytest.approx({"a": a, "b": b}, abs=0.31)


def test_a_measured_confounder_of_a_given_graph_is_adjusted_for():
    w, x, y = np.random.default_rng(0).normal(size=(3, 1000))
    rows = {"w": w, "x": x + w, "y": y + (x + w) - 4 * w}
    costs = {"x": {"low": -1, "high": 1}}
    answer = docause.ask("w -> x -> y; w -> y", "max E(y | do(x))", data=rows, costs=costs)
    assert answer.rows[0].at == {"x": "1"}
    assert answer.value == pytest.approx(1, abs=0.25)


def test_intervals_hold_on_pure_noise():
    covered = 0
    for seed in range(20):
        a, b, y = np.random.default_rng(seed).uniform(-2, 2, (3, 30))
        rows = docause.read_table({"a": a, "b": b, "y": y}, do=["a", "b"])
        low, high = docause.ask("a -> y; b -> y", BEST, data=rows).interval
        covered += low < 0 < high
    assert covered >= 17


def test_a_narrow_confounded_log_moves_the_setting_only_as_far_as_it_can_vouch():
    def mean(a, b):
        return 8 * np.exp(-((a - 0.6) ** 2 + (b + 0.4) ** 2) / 2)

    costs, covered, reached, idle = {name: {"low": -2, "high": 2} for name in "abc"}, 0, [], []
    for seed in range(8):
        a, b, c, hidden, y = np.random.default_rng(seed).normal(size=(5, 500))
        a, b = 0.2 * (a + hidden), 0.3 * b
        log = {"a": a, "b": b, "c": 0.3 * c, "y": mean(a, b) + hidden + y}
        answer = docause.ask(log, "max E(y | do(a, b, c))", costs=costs, jobs=1)
        at = setting(answer)
        reached.append(mean(at["a"], at["b"]))
        covered += answer.interval[0] < reached[-1] < answer.interval[1]
        idle.append(abs(at["c"]))
    assert covered >= 7
    assert np.mean(idle) < 0.7  # it does nothing, and its range ends at 2
    assert np.mean(reached) > 5  # the best corner gives 0.8


def test_a_setting_beyond_the_rows_says_so_and_its_interval_allows_for_a_turn():
    def mean(a):
        return 2 * a - 2.5 * np.logaddexp(0, 2 * (a - 3))

    costs = {"a": {"low": -4, "high": 4}, "b": {"low": -4, "high": 4}}
    for seed in range(5):
        a, b, y = np.random.default_rng(seed).normal(size=(3, 100))
        rows = {"a": a, "b": b, "y": mean(a) + mean(b) / 2 + y}
        answer = docause.ask("a -> y; b -> y", BEST, data=rows, costs=costs)
        at = setting(answer)
        assert answer.interval[0] < mean(at["a"]) + mean(at["b"]) / 2 < answer.interval[1]
        for name in "ab":
            is_beyond = at[name] > rows[name].max() + 0.2  # one step of the range
            assert (f"{name} above {rows[name].max():.4g}" in " ".join(answer.notes)) == is_beyond


def test_without_runs_nothing_contradicts_the_log_and_plan_and_ask_agree():
    a, b, y = np.random.default_rng(0).normal(size=(3, 3000))
    log = {"a": 0.05 * a, "b": b, "y": a + y}
    costs = {"a": {"low": -0.1, "high": 0.1}, "b": {"low": -2, "high": 2}}
    said = " ".join(docause.plan(log, question=BEST, costs=costs, jobs=1).explanation)
    assert "contradict" not in said
    assert f"gives {docause.ask(log, BEST, costs=costs, jobs=1).value:.4g} " in said


def test_a_campaigns_result_keeps_its_days_apart():
    class Drifting(Reactor):
        def run(self, experiment):
            rows = super().run(experiment)
            return rows | {"y": rows["y"] + next(days)}

    days, lab = iter([12, -12, 0]), Drifting()
    done = docause.run_campaign(
        lab.log(0), lab, costs=COSTS, question="y", rows=8, precision=0.1, most_experiments=3
    )
    assert done.found.blocks == (400, 8, 8, 8)
    assert setting(docause.ask(done.found, BEST, costs=COSTS)) == pytest.approx(
        {"a": 1, "b": 2}, abs=0.5
    )


def test_a_network_gives_the_best_of_all_its_settings():
    network = chain("ABC")
    states, wanted = network.states["A"], network.states["C"][0]
    chances = {
        (a, b): network.marginal("C", do={"A": a, "B": b})[wanted]
        for a, b in itertools.product(states, network.states["B"])
    }
    answer = docause.ask(network, f"max P(C={wanted} | do(A, B))")
    at = answer.rows[0].at
    assert answer.value == pytest.approx(max(chances.values())) == chances[at["A"], at["B"]]


def test_screening_varies_all_factors_and_stops_with_their_effects():
    lab = Reactor(2)
    done = docause.run_campaign(lab.log(), lab, costs=COSTS, question="y", rows=24, jobs=1)
    assert done.stopped == "the goal is met"
    assert done.steps[0].experiment.targets == ["a", "b"]
    plan = docause.plan(done.found, costs=COSTS, question="y")
    effect = next(line for line in plan.explanation if line.startswith("b from -2 to 2"))
    assert float(effect.split(" by ")[1].split()[0]) == pytest.approx(4, abs=1.5)


def test_a_first_design_needs_no_rows_and_is_near_orthogonal():
    costs = {name: {"levels": "-1;1"} for name in "abcde"}
    plan = docause.plan(
        "a -> y; b -> y; c -> y; d -> y; e -> y", question="y", costs=costs, rows=16
    )
    runs = np.array(list(plan[0].runs.values()))
    assert np.abs(runs @ runs.T / 16 - np.eye(5)).max() <= 0.25


def test_the_plan_ignores_the_order_of_columns():
    log = Reactor().log()
    one, other = (
        docause.plan(rows, costs=COSTS, question=BEST, jobs=1)
        for rows in (log, dict(reversed(log.items())))
    )
    assert (one[0].runs, one.explanation) == (other[0].runs, other.explanation)


def test_a_campaign_reaches_a_precision_with_about_the_textbook_runs():
    class Trial:
        generator = np.random.default_rng(3)

        def run(self, experiment):
            x = np.array(experiment.runs["x"])
            return {"x": x, "y": x + self.generator.normal(size=len(x))}

    x, y = np.random.default_rng(0).normal(size=(2, 300))
    question = "E(y | do(x=1)) - E(y | do(x=-1))"
    done = docause.run_campaign(
        {"x": x, "y": x + y}, Trial(), question=question, precision=0.8, jobs=1
    )
    assert done.stopped == "the precision is reached"
    assert 60 < sum(step.experiment.rows for step in done.steps) < 150  # 96 at a known spread
    low, high = docause.ask(done.found, question).interval
    assert low < 2 < high < low + 0.8


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"question": "y", "costs": dict.fromkeys("abz", math.inf)}, "no possible cause of y"),
        ({"question": "max E(y | do(z))"}, "z can't be set"),
        ({"question": BEST, "budget": 5, "run_cost": 10}, "below one run, which costs 12"),
        ({"question": "yy"}, "unknown variable 'yy'"),
        ({"question": BEST, "batch": True}, "takes no option batch"),
        ({"question": "max E(y | a)"}, "only do"),
        ({"question": f"{BEST} - 2*z"}, "z has a price"),
        ({"precision": 1}, "needs rows, and a question"),
        ({"question": BEST, "precision": 0}, "above 0"),
    ],
)
def test_bad_goals_get_a_message(keywords, message):
    with pytest.raises(InputError, match=message):
        docause.plan(Reactor().log(), jobs=1, **{"costs": COSTS} | keywords)


def test_quoted_names_stay_whole():
    goal = parse_goal('min E("a - 2*b" | do("subject to")) + 1.5*"subject to" subject to z>=2')
    assert (goal.outcome.variable, goal.prices) == ("a - 2*b", {"subject to": 1.5})
    assert [str(limit) for limit in goal.limits] == ["z>=2"]
    assert parse_goal("E(y | do(a))") is None
    assert parse_goal("yield (%)").outcome[:2] == ("yield (%)", None)
    assert parse_goal("grade=good").outcome[:2] == ("grade", "good")


def test_a_campaign_in_a_study_finds_the_setting_of_one_in_memory(tmp_path):
    options = {"costs": COSTS, "question": BEST, "jobs": 1}
    limits = {"run_cost": 1, "rows": 12, "most_experiments": 1}
    study = docause.Study.init(tmp_path / "s", Reactor().log(0), **options)
    kept = docause.run_campaign(study, Reactor(), **limits)
    plain = docause.run_campaign(Reactor().log(0), Reactor(), **options, **limits)
    assert kept.steps[0].experiment.runs == plain.steps[0].experiment.runs
    assert len(study.table()) == len(plain.found.table)
    assert setting(docause.ask(study, BEST)) == setting(docause.ask(plain.found, BEST, costs=COSTS))


def test_a_report_carries_the_best_setting(tmp_path):
    study = docause.Study.init(tmp_path / "s", Reactor().log(0), costs=COSTS, question=BEST, jobs=1)
    docause.write_report(study, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "The best setting is a=" in page
    assert "should narrow the margin of error" in page
