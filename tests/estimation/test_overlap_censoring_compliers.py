"""Thin overlap, censoring, treatments in turn, compliers and gross errors."""

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.tables.reading import read_table
from tests.oracles.continuous import CONTRAST, assert_covers, near, noises, table_of

BACK_DOOR = Graph.parse("Z -> X -> Y; Z -> Y")
INSTRUMENT = Graph.parse("Z -> X -> Y; X <-> Y; C -> Z; C -> Y")
IN_TURN = Graph.parse("A -> L -> B -> Y; A -> B; A -> Y; L <-> Y")


def test_a_few_units_without_overlap_widen_the_interval():
    z, a, b, *_ = noises(0)
    whole, thin = (
        answer(BACK_DOOR, CONTRAST, table=table_of(Z=z, X=x, Y=x + 2 * z + b))
        for x in (a > 0, (a > 0) & (z < 1.6))
    )
    assert near(thin, 1, 0.4)
    assert np.ptp(thin.interval) > 1.3 * np.ptp(whole.interval)
    assert any("without overlap" in text for text in thin.assumptions)


def test_with_many_the_effect_is_given_where_there_is_overlap():
    z, a, b, *_ = noises(1)
    x = (a > 0) & (z < 0)
    found = answer(BACK_DOOR, CONTRAST, table=table_of(Z=z, X=x, Y=x * (1 - z) + z + b))
    part = found.subpopulation
    assert (found.value, found.reason) == (None, "overlap")
    assert part.share == pytest.approx(0.5, abs=0.03)
    assert part.interval[0] < 1 - z[z < 0].mean() < part.interval[1] < part.interval[0] + 0.3
    assert "Z -0.7" in part.description or "Z -0.8" in part.description


@pytest.mark.parametrize("some_overlap", [True, False])
def test_units_set_apart_by_what_hardly_predicts_the_outcome_widen_the_interval(some_overlap):
    z, w, a, b, _ = noises(1)
    x = ((a > 0) | (not some_overlap)) & (z < 0)
    y = x + z / 10 + 2 * w + b
    graph = Graph.parse("Z -> X -> Y; Z -> Y; W -> X; W -> Y")
    found = answer(graph, CONTRAST, table=table_of(Z=z, W=w, X=x, Y=y))
    if some_overlap:
        assert found.value == pytest.approx(1, abs=0.2)
        assert found.interval[0] < 1 - y.std() / 3
        assert found.subpopulation.share == pytest.approx(0.5, abs=0.03)
    else:
        assert found.reason == "overlap"


def test_sparse_strata_are_modelled():
    generator = np.random.default_rng(0)
    grades = generator.integers(5, size=(6, 1500))
    pull = (grades.sum(axis=0) - 12) / 30
    x = generator.random(1500) < 0.4 + pull
    columns = {"X": x, "Y": generator.random(1500) < 0.4 + 0.2 * x + pull}
    table = read_table(columns | {f"Z{i}": own for i, own in enumerate(grades)})
    graph = Graph([("X", "->", "Y"), *((f"Z{i}", "->", end) for i in range(6) for end in "XY")])
    assert near(answer(graph, CONTRAST, table=table), 0.2, 0.13)


def test_censoring_is_weighted_for_unless_the_outcome_causes_it():
    z, a, b, c, _ = noises(2, 8000)
    x = z + 2 * a > 0
    lost = z * x + c > 1.2
    table = table_of(Z=z, X=x, C=lost, Y=np.where(lost, np.nan, x * (1 + z) + z + b))
    drawn, uncensored = "Z -> X -> Y; Z -> Y; Z -> C; X -> C", CONTRAST.replace("))", ", C=0))")
    for more, query in [("", CONTRAST), ("; C -> Y", CONTRAST), ("; C -> Y", uncensored)]:
        assert near(answer(Graph.parse(drawn + more), query, table=table), 1, 0.3)
    for more in ("; Y -> C", "; C <-> Y"):
        assert answer(Graph.parse(drawn + more), CONTRAST, table=table).reason == "missing values"


def in_turn(seed, rows):
    u, a, b, c, d = noises(seed, rows)
    between = (a > 0) + u + b
    second = between + 3 * c > 0.5
    return table_of(A=a > 0, L=between, B=second, Y=(a > 0) * second + between + u + d)


def test_treatments_in_turn_with_a_covariate_that_the_first_affects():
    query = "E(Y | do(A=1, B=1)) - E(Y | do(A=0, B=0))"
    answers = [answer(IN_TURN, query, table=in_turn(seed, 300)) for seed in range(400)]
    assert np.mean([found.value for found in answers if found.value]) == pytest.approx(2, abs=0.05)
    assert_covers(answers, 2)


def complying(seed, rows):
    """The effect is 1 + u, and the compliers are those with u between -0.5 and 1."""
    u, c, a, b, _ = noises(seed, rows)
    z = c + 2 * a > 0
    x = u + 1.5 * z > 1
    return {"C": c, "Z": z, "X": x, "Y": x * (1 + u) + c + u + b}


def test_an_instrument_gives_the_compliers_effect_and_names_them():
    answers = [
        answer(INSTRUMENT, CONTRAST, table=table_of(**complying(s, 300))) for s in range(400)
    ]
    assert_covers(answers, 1.2066)
    assert answers[0].query == f"{CONTRAST} among compliers"


def test_a_chance_keeps_its_bounds_for_everyone_and_has_a_value_for_compliers():
    u, _, a, b, _ = noises(0, 20_000)
    x = u + 1.5 * (a > 0) > 1
    table, graph = table_of(Z=a > 0, X=x, Y=x + u + b > 1), Graph.parse("Z -> X -> Y; X <-> Y")
    truth = np.mean(((u + b > 0) & (u + b <= 1))[(u > -0.5) & (u <= 1)])
    everyone, named = (
        answer(graph, CONTRAST + end, table=table) for end in ("", " among compliers")
    )
    assert near(named, truth, 0.06)
    assert (everyone.value, everyone.subpopulation.value) == (None, named.value)
    assert everyone.subpopulation.share == pytest.approx(0.533, abs=0.02)
    with pytest.raises(InputError, match="an instrument in the graph"):
        answer(Graph.parse("X -> Y; Z"), named.query, table=table)


def test_an_instrument_serves_within_a_subgroup():
    columns = complying(0, 20_000)
    table = table_of(**columns | {"Y": columns["Y"] + 2 * columns["X"] * (columns["C"] > 0)})
    query = "E(Y | do(X=1), C>0) - E(Y | do(X=0), C>0)"
    assert near(answer(INSTRUMENT, query, table=table), 3.2066, 0.5)


def test_the_effect_of_a_pension_plan_on_compliers(data):
    table = read_table(data / "benchmarks/k401/data.csv.gz")
    edges = [(z, "->", end) for z in table.names[:9] for end in ("e401", "p401", "net_tfa")]
    graph = Graph([*edges, *Graph.parse("e401 -> p401 -> net_tfa; p401 <-> net_tfa").edges])
    found = answer(graph, "E(net_tfa | do(p401=1)) - E(net_tfa | do(p401=0))", table=table)
    assert found.value == pytest.approx(11_750, abs=1_600)  # published, with its standard error


def test_a_gross_error_is_left_out_and_a_long_tail_is_not():
    z, a, b, *_ = noises(3, 1000)
    y = 50 + (a > 0) + z + b
    found = answer(BACK_DOOR, CONTRAST, table=table_of(Z=z, X=a > 0, Y=np.r_[99_999, y[1:]]))
    assert near(found, 1, 0.3)
    assert any("Y is 99999" in note for note in found.notes)
    costs = np.exp(2 * b)
    mean = answer(Graph.parse("X -> Y"), "E(Y)", table=table_of(X=a > 0, Y=costs))
    assert mean.value == pytest.approx(costs.mean())


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_the_unit_of_measurement_changes_nothing(unit):
    z, a, b, *_ = noises(4, 300)
    plain, scaled = (
        answer(BACK_DOOR, CONTRAST, table=table_of(Z=z * own, X=z + a > 0, Y=(z + b) * own))
        for own in (1, unit)
    )
    assert np.divide(scaled.interval, unit) == pytest.approx(plain.interval)
