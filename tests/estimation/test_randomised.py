"""Trials, factorials and sweeps, answered without a graph."""

from itertools import product

import numpy as np
import pytest

from docause.estimation.answering import answer
from docause.estimation.randomised import combined, randomised_answer
from docause.graphs.graph import Graph
from docause.tables.combining import concat
from docause.tables.reading import read_table
from docause.tables.table import Regime
from tests.oracles.continuous import CONTRAST, assert_covers, near, noises, table_of

SET_X = Regime(("X",))
INTERACTION = (
    "(E(Y | do(A=1, B=1)) - E(Y | do(A=0, B=1))) - (E(Y | do(A=1, B=0)) - E(Y | do(A=0, B=0)))"
)


def factorial(repeats, seed, runs=None):
    a, b, c = np.array((runs or list(product([0, 1], repeat=3))) * repeats).T
    y = 2 * a + 3 * b + c / 2 + 2 * a * b + noises(seed, len(a))[0]
    return table_of(Regime(("A", "B", "C")), A=a > 0, B=b > 0, C=c > 0, Y=y)


def test_a_trial_gives_its_difference_in_means_and_only_earlier_columns_sharpen_it():
    z, a, b, *_ = noises(0, 600)
    x = a > 0
    y = x + 3 * z + b
    table = table_of(SET_X, X=x, Z=z, After=y + b, Y=y)
    plain, sharp = (randomised_answer(table, CONTRAST, earlier) for earlier in ((), "Z"))
    assert plain.value == pytest.approx(y[x].mean() - y[~x].mean())
    assert near(sharp, 1, 0.4)
    assert np.ptp(sharp.interval) < np.ptp(plain.interval) / 2
    assert (plain.assumptions, plain.formula) == (["X was set at random"], CONTRAST)
    assert randomised_answer(table, "E(Y | do(Z=1))") is None


def test_lalondes_trial(data):
    table = read_table(data / "tables/lalonde_experiment.csv", do="treat")
    found = randomised_answer(table, "E(re78 | do(treat=1)) - E(re78 | do(treat=0))")
    assert found.value == pytest.approx(1794.34, abs=0.01)
    assert found.standard_error == pytest.approx(671, rel=0.01)


def test_a_factorial_gives_the_textbooks_main_effects_and_interaction():
    table = factorial(5, 0)
    a, b, y = table["A"].codes == 1, table["B"].codes == 1, table["Y"].values
    main = randomised_answer(table, CONTRAST.replace("X", "A"))
    assert main.value == pytest.approx(y[a].mean() - y[~a].mean())
    assert "averaged over the design's settings of B, C" in main.assumptions
    both = randomised_answer(table, INTERACTION)
    assert both.value == pytest.approx(2 * (y[a == b].mean() - y[a != b].mean()))
    within = randomised_answer(table, "E(Y | do(A=1), B=1) - E(Y | do(A=0), B=1)")
    assert within.value == pytest.approx(y[a & b].mean() - y[~a & b].mean())


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_small_factorials_intervals_cover(repeats):
    answers = (randomised_answer(factorial(repeats, seed), INTERACTION) for seed in range(400))
    assert_covers(answers, 2)


def test_an_aliased_interaction_has_no_value():
    half = factorial(4, 0, [(0, 0, 1), (1, 0, 0), (0, 1, 0), (1, 1, 1)])
    assert randomised_answer(half, INTERACTION) is None
    assert near(randomised_answer(half, CONTRAST.replace("X", "A")), 3, 3)


def test_a_sweep_gives_values_between_its_levels_and_none_beyond():
    heat, speed = np.array(list(product([10, 20, 30, 40, 50], [1, 2, 3])) * 4).T
    y = np.sin(heat / 15) * speed + noises(0, len(heat))[0] / 20
    table = read_table({"heat": heat, "speed": speed, "y": y}, do=["heat", "speed"])
    assert near(randomised_answer(table, "E(y | do(heat=25))"), 2 * np.sin(25 / 15), 0.3)
    found = randomised_answer(table, "E(y | do(heat=25, speed=2.5))")
    assert near(found, 2.5 * np.sin(25 / 15), 0.4)
    assert randomised_answer(table, "E(y | do(heat=60))") is None


def test_an_experiment_takes_no_value_away_and_overrules_what_it_contradicts():
    u, a, b, c, d = noises(1, 3000)
    graph, trial = Graph.parse("X -> Y"), table_of(SET_X, X=c > 0, Y=(c > 0) + d)
    right, biased = (table_of(X=x, Y=x + u + b) for x in (a > 0, u + a > 0))
    pilot = randomised_answer(trial.take(slice(100)), CONTRAST)
    observed = answer(graph, CONTRAST, table=right)
    assert combined(observed, pilot).rows == observed.rows
    whole = randomised_answer(trial, CONTRAST)
    assert combined(observed, whole).rows == whole.rows
    overruled = answer(graph, CONTRAST, table=concat([biased, trial]))
    assert (overruled.value, "contradicts" in overruled.notes[0]) == (whole.value, True)
    one_arm = randomised_answer(trial.take(c > 0), "E(Y | do(X))")
    rows = combined(answer(graph, "E(Y | do(X))", table=right.take(slice(200))), one_arm).rows
    assert (rows[0].value is not None, rows[1]) == (True, one_arm.rows[1])


def _log_and_trial(seed):
    """In the log a hidden cause makes Z seem to act on Y, so the prognostic score is wrong."""
    z, u, a, b, *_ = noises(seed, 3000)
    grade, tried = np.round(z), np.arange(3000) >= 2000
    x = np.where(tried, 1.5 * a, grade + u + a)
    rows = {"Z": grade + b / 100, "X": x, "Y": x + 3 * u + 3 * np.cos(2 * grade) + b}
    log, trial = ({name: own[kept] for name, own in rows.items()} for kept in (~tried, tried))
    return table_of(**log), table_of(SET_X, **trial)


def test_observed_rows_and_a_curved_covariate_leave_a_trial_of_a_dose_as_precise():
    errors = []
    for seed in range(12):
        log, trial = _log_and_trial(seed)
        found = randomised_answer(concat([log, trial]), CONTRAST, ["Z"])
        assert found.notes[0].endswith("the observed rows (Z), Z")
        errors.append(found.value - 1)
    assert np.sqrt(np.mean(np.square(errors))) < 0.12
