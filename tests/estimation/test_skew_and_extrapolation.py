"""Intervals and refusals where rows are skewed, gappy, weak or far from what is asked."""

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answer import Answer, Row, numbers_text
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.tables.reading import read_table
from docause.tables.table import Categorical, Regime, Table
from tests.oracles.continuous import CONTRAST, assert_covers, near, noises, table_of

BACK_DOOR = Graph.parse("Z -> X -> Y; Z -> Y")
TRIAL = Graph.parse("X -> Y")
INSTRUMENT = Graph.parse("Z -> X -> Y; X <-> Y")
MEDIATED = Graph.parse("Z -> X -> M -> Y; Z -> M; Z -> Y; X -> Y")


def test_a_dose_s_interval_allows_for_a_bend_too_slight_to_find():
    doses = ((np.exp(a), b) for a, b, *_ in (noises(seed, 300) for seed in range(400)))
    tables = (table_of(X=x, Y=2 * x / (1 + x) + b) for x, b in doses)
    query = "E(Y | do(X=2)) - E(Y | do(X=0.2))"
    assert_covers((answer(TRIAL, query, table=table) for table in tables), 1)


def test_a_dose_s_value_keeps_the_precision_of_a_line_that_fits():
    tables = (table_of(X=a, Y=a + b) for a, b, *_ in (noises(seed, 400) for seed in range(40)))
    errors = [answer(TRIAL, CONTRAST, table=table).value - 1 for table in tables]
    assert np.median(np.abs(errors)) < 0.06


def test_an_interval_reaches_further_on_the_side_of_a_long_tail():
    a, b, *_ = noises(0, 80)
    for sign in (1, -1):
        found = answer(TRIAL, "E(Y | do(X=1))", table=table_of(X=a > 0, Y=sign * np.exp(b)))
        assert sign * (np.mean(found.interval) - found.value) > 0.01 * np.ptp(found.interval)


def test_an_arm_in_which_a_rare_cost_never_arose_is_not_known_to_have_none():
    a, b, c, *_ = noises(0, 300)
    table = table_of(X=a > 1.3, Y=(a <= 1.3) * (b > 1.5) * np.exp(c / 4))
    assert answer(TRIAL, "E(Y | do(X=1))", table=table).interval[1] > 0.067 * np.exp(1 / 32)


def test_an_instrument_that_is_barely_strong_enough_widens_the_interval():
    def table(seed):
        z, u, a, b, _ = noises(seed, 300)
        x = z / 5 + u + a / 3
        return table_of(Z=z, X=x, Y=x + u + b / 3)

    answers = (answer(INSTRUMENT, CONTRAST, table=table(seed)) for seed in range(800))
    assert_covers((found for found in answers if found.identified), 1)


def test_a_column_with_a_few_blanks_still_predicts_the_blanks_of_another():
    z, a, b, c, d = noises(1, 20_000)
    x = z + 2 * a > 0
    y = x + z + b
    table = table_of(Z=np.where(y + 2 * c > 2, np.nan, z), X=x, Y=np.where(d > 2, np.nan, y))
    found = answer(BACK_DOOR, "E(Y | do(X=1))", table=table)
    assert near(found, 1, 0.1)
    assert "missing values in Z depend only on X, Y" in found.assumptions
    m = y + a
    table = table_of(X=z > 0, Y=np.where(m + 3 * c > 2, np.nan, y), M=np.where(d > 2, np.nan, m))
    assert near(answer(Graph.parse("X -> Y -> M"), "E(Y)", table=table), 0.5, 0.1)


def test_a_state_that_the_cause_affects_can_be_a_condition():
    def columns(seed, rows, setting=None):
        z, a, b, c, _ = noises(seed, rows)
        x = z + 2 * a > 0 if setting is None else np.full(rows, setting)
        m = x + z + b > 1
        return {"Z": z, "X": x, "M": m, "Y": x + m * z + z**2 + c}

    world, table = columns(0, 400_000, True), table_of(**columns(1, 6000))
    outcomes = world["Y"][world["M"]]
    assert near(answer(MEDIATED, "E(Y | do(X=1), M=1)", table=table), outcomes.mean(), 0.3)
    assert near(answer(MEDIATED, "P(Y>2 | do(X=1), M=1)", table=table), np.mean(outcomes > 2), 0.08)


def test_how_a_cause_comes_about_does_not_limit_the_structural_model():
    z, a, b, c, _ = noises(2, 2000)
    x = z**2 + a > 1
    m = x + z + b
    table = table_of(Z=z, X=x, M=m, Y=x + m + 2 * z + c)
    assert near(answer(MEDIATED, "E(Y | do(X=1), M=2)", table=table), 4, 0.4)


@pytest.mark.parametrize(
    ("graph", "query"),
    [
        (BACK_DOOR, ""),
        (INSTRUMENT, ""),
        (MEDIATED, ", M=1"),
        (Graph.parse("X -> M -> Y; X <-> Y"), ""),
    ],
)
def test_no_method_goes_beyond_the_range_of_a_dose(graph, query):
    z, a, b, c, _ = noises(3, 500)
    table = table_of(Z=z, X=z + a, M=z + a + b, Y=z + a + b + c)
    found = answer(graph, f"E(Y | do(X=50){query})", table=table)
    assert found.bounds == (-np.inf, np.inf)
    assert any(note.startswith("X=50 is outside the range") for note in found.notes)


def test_values_that_are_each_common_but_never_go_together_have_no_answer():
    z, a, b, *_ = noises(4, 1000)
    table = table_of(Z=z, X=z + a / 5, Y=z + b)
    assert near(answer(BACK_DOOR, "E(Y | X=1, Z=1)", table=table), 1, 0.6)
    assert not answer(BACK_DOOR, "E(Y | X=1, Z=-1)", table=table).identified


def test_an_experiment_with_two_levels_says_nothing_of_the_dose_between():
    a, *_ = noises(5, 400)
    x = np.repeat([-2.0, 2.0], 200)
    table, bow = table_of(Regime(("X",)), X=x, Y=x**2 + a), Graph.parse("X -> Y; X <-> Y")
    assert near(answer(bow, "E(Y | do(X=2))", table=table), 4, 0.4)
    assert not answer(bow, "E(Y | do(X=1.2))", table=table).identified


def test_a_count_with_few_values_may_exceed_them():
    rows = np.arange(200, dtype=np.int16)
    table = Table.of(
        [Categorical("X", ("0", "1"), rows % 2), Categorical("Y", tuple("012"), rows % 3)]
    )
    never = answer(TRIAL, "P(Y>2 | do(X=1))", table=table)
    assert never.value == 0
    assert 0.01 < never.interval[1] < 0.04
    assert answer(TRIAL, "P(Y<=2 | do(X=1))", table=table).interval[0] < 0.99
    bounded = answer(Graph.parse("X -> Y; X <-> Y"), "E(Y | do(X=1))", table=table)
    assert "Y can only lie between 0 and 2" in bounded.assumptions


def test_a_state_that_looks_like_a_threshold_is_suggested_as_a_state():
    table = read_table({"X": ["a", "b"], "Y": ["<140", ">140"]})
    with pytest.raises(InputError, match=r"ask for P\(Y=>140 "):
        answer(TRIAL, "P(Y>140 | do(X=a))", table=table)


def test_printed_numbers_have_the_digits_that_tell_them_apart():
    assert numbers_text([14731.2, 14580.7]) == ["14731", "14581"]
    assert numbers_text([0.83255, 0.78912]) == ["0.8326", "0.7891"]
    assert numbers_text([0.0, 3e-9, 1e300]) == ["0", "3e-09", "1e+300"]
    narrow = Answer("E(Y)", True, rows=[Row({}, 1000.01021, (1000.00924, 1000.01113))])
    assert "1,000.0102  1,000.0092 to 1,000.0111" in str(narrow)
