"""Plans where runs have a price: several targets, batches, direct checks and sharper trials."""

import math

import numpy as np
import pytest
from scipy.signal import lfilter

import docause
from docause.base.errors import InputError
from docause.estimation.randomised import randomised_answer
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from docause.tables.combining import concat
from docause.tables.table import Continuous, Regime, Table
from tests.oracles.labs import binary

EFFECT = "E(y | do(x=1)) - E(y | do(x=-1))"
BEST = "max E(y | do(x, w))"
KNOBS = {name: {"intervene": 5, "measure": 0, "low": -3, "high": 3} for name in "xw"}
COSTS = KNOBS | {"y": (math.inf, 0)}


class Oven:
    """y is 3w + x, less a hidden cause that operators offset with x."""

    def __init__(self, seed=0, hidden=2.0):
        self.generator, self.hidden = np.random.default_rng(seed), hidden

    def rows(self, count, kept=0.0, **runs):
        white = self.generator.normal(size=(4, count))
        u, x, w, noise = lfilter([math.sqrt(1 - kept**2)], [1, -kept], white)
        x, w = np.array(runs.get("x", 0.7 * (x + u))), np.array(runs.get("w", w))
        return {"x": x, "w": w, "y": x + 3 * w - self.hidden * u + noise}

    def run(self, experiment):
        return self.rows(experiment.rows, **experiment.runs)


def table_of(*parts):
    return concat(
        [Table.of([Continuous(*own) for own in rows.items()], Regime(cut)) for rows, cut in parts]
    )


def test_runs_that_set_several_targets_orient_separate_parts_at_once():
    system = binary("A -> B; P -> Q; X -> Y")
    lab, costs = docause.SimulatedLab(system), dict.fromkeys(system.variables, (1, 0))
    done = docause.run_campaign(lab.observe(2000), lab, costs=costs, run_cost=1, rows=150, jobs=1)
    assert len(done.steps[0].experiment.targets) == 3
    assert done.found.graph.edges == system.graph.edges
    assert done.spent < 3 * 150
    for options in ({}, {"run_cost": 1, "budget": 500}, {"batch": True}, {"criterion": "maximin"}):
        plan = docause.plan(done.found, **options)
        assert plan == []
        assert "Settled: 3 of 3 edges, 3 by experiment." in plan.explanation


def test_a_rare_state_is_made_common_to_find_the_edge_that_acts_only_there():
    states, alarm = ("no", "yes"), np.array([[0.005, 0.005], [0.35, 0.65]])
    system = Network(
        [
            ConditionalTable("fault", states, (), np.array([0.98, 0.02])),
            ConditionalTable("load", states, ("fault",), np.array([[0.7, 0.3], [0.3, 0.7]])),
            ConditionalTable("trip", states, ("fault", "load"), np.stack([1 - alarm, alarm], -1)),
        ]
    )
    lab, options = docause.SimulatedLab(system, 1), {"knowledge": "fault before load, trip"}
    table = lab.observe(1500)
    assert not docause.learn(table, jobs=1, **options).graph.edges_between("load", "trip")
    costs = {"fault": (1, 0), "load": (1, 0), "trip": (math.inf, 0)}
    done = docause.run_campaign(table, lab, costs=costs, run_cost=1, budget=600, jobs=1, **options)
    assert done.found.graph.edges_between("load", "trip")
    runs = done.steps[0].experiment.runs["fault"]
    assert runs.count("yes") > 0.7 * len(runs)


@pytest.mark.parametrize("soft", [False, True])
def test_a_count_buys_the_hubs_from_rows_and_from_a_graph(soft):
    system = binary("; ".join(f"{hub} -> {hub}{k}" for hub in "AB" for k in range(4)) + "; P -> Q")
    found = docause.learn(system.sample(2000, seed=1), jobs=1)
    for source in (found, found.graph):
        plan = docause.plan(
            source, count=2, soft=soft, costs=dict.fromkeys(system.variables, (2, 0))
        )
        assert sorted((one.targets, one.soft, one.cost) for one in plan) == [
            (["A"], soft, 2),
            (["B"], soft, 2),
        ]
        assert plan.batch
        assert plan.explanation


def test_a_batch_is_filled_and_examines_most_edges_of_a_noisy_screen():
    own = np.random.default_rng(0)
    hubs = own.normal(size=(4, 400))
    genes = {f"h{k}": hub for k, hub in enumerate(hubs)}
    genes |= {f"g{k}": 0.7 * hubs[k % 4] + own.normal(size=400) for k in range(20)}
    plan = docause.plan(
        genes, costs=dict.fromkeys(genes, (1, 0)), soft=True, count=8, rows=60, jobs=1
    )
    assert len(plan) == 8
    assert sorted(one.targets[0] for one in plan[:4]) == ["h0", "h1", "h2", "h3"]


@pytest.mark.parametrize("kept", [0.0, 0.8])
@pytest.mark.parametrize("question", [EFFECT, None])
def test_a_knob_is_checked_and_the_runs_correct_the_log(kept, question):
    oven, options = Oven(), {"knowledge": "x, w before y", "jobs": 1}
    log = oven.rows(800, kept)
    assert docause.ask(log, EFFECT, **options).interval[1] < 1
    done = docause.run_campaign(
        log, oven, costs=COSTS, run_cost=10, budget=700, question=question, **options
    )
    assert bool(done.found.lags) == bool(kept)
    assert not any(
        ":" in n for s in done.steps for n in s.experiment.targets + s.experiment.measure
    )
    low, high = docause.ask(done.found, EFFECT).interval
    assert -0.8 < low < 2 < high  # the log has -0.9


def test_a_budget_lasts_to_check_every_knob_where_each_has_its_price_by_the_run():
    oven, costs = Oven(), {name: {"intervene": 5, "measure": 0, "per_row": 10} for name in "xw"}
    options = {"costs": costs | {"y": (math.inf, 0)}, "knowledge": "x, w before y", "jobs": 1}
    done = docause.run_campaign(log := oven.rows(800), oven, budget=330, **options)
    assert sorted(name for step in done.steps for name in step.experiment.targets) == ["w", "x"]
    low, high = docause.ask(done.found, EFFECT).interval
    assert low < 2 < high  # the log has -0.9
    assert docause.plan(log, **options)[0].rows <= 24


def test_runs_over_a_narrow_range_dont_hide_a_factorial_over_a_wide_one():
    oven = Oven()
    wide = oven.rows(27, x=np.resize([-3.0, 0, 3], 27), w=np.resize(np.repeat([-3.0, 0, 3], 3), 27))
    narrow = oven.rows(12, x=np.resize([-0.2, 0, 0.2], 12))
    parts = zip((oven.rows(800), wide, narrow), ((), ("w", "x"), ("x",)), strict=True)
    answer = docause.ask(table_of(*parts), EFFECT, jobs=1)
    assert answer.value == pytest.approx(2, abs=0.7)
    low, high = answer.interval
    assert 0 < low < 2 < high < 5  # the log has -0.9


@pytest.mark.parametrize("question", [EFFECT, BEST])
def test_undated_runs_count_beside_a_log_with_timestamps(question):
    oven = Oven()
    log = oven.rows(800, 0.8) | {"at": np.arange("2026-01-01", 800, dtype="datetime64[D]")}
    done = docause.run_campaign(
        log, oven, costs=COSTS, run_cost=10, budget=500, question=question, lags=2, jobs=1
    )
    assert len(done.found.table) == 798 + sum(step.experiment.rows for step in done.steps)
    assert done.found.graph.children("y") == []
    alone = docause.learn(log, lags=2, jobs=1).graph
    assert {edge for edge in alone.edges if edge[0] == edge[2] + ":1"} <= {*done.found.graph.edges}
    low, high = docause.ask(done.found, EFFECT).interval
    assert -0.8 < low < 2 < high  # the log has -0.9


@pytest.mark.parametrize("knowledge", [None, "x before y"])
def test_an_arrow_that_runs_give_a_lagged_graph_rests_on_the_experiment(knowledge):
    oven = Oven(hidden=0)
    log = oven.rows(600, 0.8) | {"at": np.arange("2026-01-01", 600, dtype="datetime64[D]")}
    options = {"lags": 1, "knowledge": knowledge, "jobs": 1}
    found = docause.run_campaign(
        log, oven, costs=COSTS, run_cost=1, rows=100, question=BEST, most_experiments=1, **options
    ).found
    assert found.basis("w", "y") == "experiment"
    assert found.basis("x", "y") == ("knowledge" if knowledge else "experiment")
    assert found.basis("x:1", "x") == "knowledge"


@pytest.mark.parametrize("hidden", [0, 2])
def test_a_factorial_beside_a_log_is_about_as_precise_as_a_regression_on_its_runs(hidden):
    x, w, held, ratios = np.resize([-3.0, 0, 3], 27), np.repeat([-3.0, 0, 3], 9), 0, []
    for oven in (Oven(seed, hidden) for seed in range(100, 112)):
        runs = oven.rows(27, x=x, w=w)
        table = table_of((oven.rows(800), ()), (runs, ("w", "x")))
        low, high = docause.ask(table, EFFECT, knowledge="x, w before y", jobs=1).rows[0].interval
        (squares,) = np.linalg.lstsq(np.c_[np.ones(27), x, w], runs["y"])[1]
        ratios.append((high - low) / (4 * 2.064 * math.sqrt(squares / 24 / (x @ x))))
        held += low < 2 < high
    assert held >= 10
    assert np.median(ratios) < 1.35


def test_an_effect_far_from_runs_around_a_peak_allows_for_what_they_dont_cover():
    def holds(generator):
        top, (a, b) = generator.uniform(0.1, 0.5, (2, 1)), generator.uniform(0.5, 1.5, 2)
        twist = generator.uniform(-1, 1) * math.sqrt(a * b)

        def mean(x, w):
            x, w = x - top[0], w - top[1]
            return 15 * np.exp(-a * x**2 - b * w**2 - twist * x * w)

        x, w, u, noise = generator.normal(size=(4, 500))
        x, w = 0.1 * x - 0.13 * u - 0.2, 0.15 * w - 0.2
        log = {"x": x, "w": w, "y": mean(x, w) + 2.5 * u + noise}
        truth = (mean(0.33, w) - mean(-0.33, w)).mean()
        x, w = generator.normal(top, 0.2, (2, 30))
        runs = {"x": x, "w": w, "y": mean(x, w) + 2.7 * generator.normal(size=30)}
        table = table_of((log, ()), (runs, ("w", "x")))
        question = "E(y | do(x=0.33)) - E(y | do(x=-0.33))"
        low, high = docause.ask(table, question, knowledge="w before x, y", jobs=1).rows[0].interval
        return low < truth < high

    assert sum(holds(np.random.default_rng(seed)) for seed in range(20)) >= 17


def test_a_knob_that_never_moved_is_tried_and_set_points_are_numbers():
    oven = Oven()
    log = oven.rows(300, x=np.zeros(300), w=np.resize([-1.0, 0, 1], 300))
    options = {"costs": COSTS, "run_cost": 10, "jobs": 1}
    assert {*docause.plan(log, **options)[0].runs["x"]} == {-3, 0, 3}
    assert {*docause.plan(log, question=EFFECT, **options)[0].runs["x"]} == {-1, 1}
    beyond = docause.plan(log, question="E(y | do(w=2.5)) - E(y | do(w=0.5))", **options)
    assert {*beyond[0].runs["w"]} == {0.5, 2.5}
    with pytest.raises(InputError, match="below one run"):
        docause.plan(oven.rows(300), budget=9, **options)


def test_a_knob_that_never_moved_in_a_series_gets_its_edge_from_the_runs():
    oven = Oven(hidden=0)
    log = oven.rows(400, 0.8, w=np.zeros(400))
    done = docause.run_campaign(log, oven, costs=COSTS, run_cost=10, budget=250, jobs=1)
    assert done.found.graph.edges_between("w", "y") == [("w", "->", "y")]


def test_a_prognostic_score_saves_runs():
    log, options = Oven(hidden=0).rows(600), {"question": EFFECT, "precision": 1, "run_cost": 1}
    plain = docause.plan({"x": log["x"], "y": log["y"]}, jobs=1, **options)
    adjusted = docause.plan(log, jobs=1, **options)
    assert "w" in adjusted[0].measure
    assert 5 * adjusted[0].rows < plain[0].rows


def test_the_interval_holds_though_the_score_has_a_weak_mediator():
    def rows(generator, x, regime):
        w = 0.15 * x + generator.normal(size=len(x))
        y = 3 * w + 0.5 * generator.normal(size=len(x))
        return Table.of([Continuous("w", w), Continuous("x", x), Continuous("y", y)], regime)

    held = adjusted = 0
    for generator in map(np.random.default_rng, range(60)):
        log = rows(generator, generator.normal(size=100), Regime())
        runs = rows(generator, np.resize([-1.0, 1], 40), Regime(("x",)))
        answer = randomised_answer(concat([log, runs]), EFFECT)
        held += answer.interval[0] < 0.9 < answer.interval[1]
        adjusted += "prognostic score" in " ".join(answer.notes)
    assert adjusted > 40
    assert held >= 51


def test_runs_that_also_set_a_mediator_dont_give_the_total_effect():
    x, m, noise, dose = np.random.default_rng(0).normal(size=(4, 300))

    def table(x, m, regime):
        return Table.of(
            [Continuous("m", m), Continuous("x", x), Continuous("y", m + noise)], regime
        )

    runs = table(dose, m, Regime(("m", "x")))
    for graph, log, truth in (("x -> m -> y", x + m, 2), ("x; m -> y", m, 0)):
        rows = concat([table(x, log, Regime()), runs])
        (learned,) = docause.ask(rows, EFFECT, jobs=1).rows
        assert (learned.value is None) == bool(truth)  # no run shows whether x moves m
        assert learned.interval[0] <= truth <= learned.interval[1]
        assert abs(docause.ask(graph, EFFECT, data=rows).value - truth) < 0.5


def test_a_plan_for_a_graph_names_its_runner_up():
    first, second = docause.plan("A -- B -- C").explanation
    assert first.startswith("Setting B costs 3, and examines 2 edges")
    assert "instead costs 2" in second
    assert "hidden common cause" in docause.plan("A -> B; C -> B").explanation[-1]
