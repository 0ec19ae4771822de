"""With a learned graph, every earlier column is a candidate covariate."""

import numpy as np
import pytest

from docause.api.asking import ask
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.tables.reading import read_table
from tests.oracles.continuous import CONTRAST, assert_covers, near, noises, table_of

BARE = Graph.parse("X -> Y")


def confounded(seed, rows, count, strong=None):
    generator = np.random.default_rng(seed)
    z = generator.standard_normal((count, rows))
    pull = z[:strong].sum(axis=0) / np.sqrt(strong or count)
    x = generator.logistic(size=rows) < 0.6 * pull
    columns = {f"Z{i}": own for i, own in enumerate(z)}
    return columns | {"X": x, "Y": x + pull + generator.standard_normal(rows)}


def asked(columns, graph=BARE, query=CONTRAST):
    offered = [name for name in columns if name not in "XY"]
    return answer(graph, query, table=table_of(**columns), offered=offered)


def test_many_weak_confounders_leave_no_bias():
    answers = [asked(confounded(seed, 200, 6)) for seed in range(400)]
    assert np.mean([found.value for found in answers]) == pytest.approx(1, abs=0.025)
    assert_covers(answers, 1)


def test_of_more_columns_than_rows_those_that_matter_are_selected():
    found = asked(confounded(0, 400, 500, strong=3))
    assert near(found, 1, 0.6)
    assert {"Z0", "Z1", "Z2"} <= set(found.notes[0].replace(",", " ").split())


def test_categorical_confounders_that_the_graph_lacks_are_adjusted_for():
    generator = np.random.default_rng(0)
    z = generator.random((10, 6000)) < 0.5
    pull = (z.sum(axis=0) - 5) / 15
    x = generator.random(6000) < 0.5 + pull
    columns = {f"Z{i}": own for i, own in enumerate(z)}
    assert near(
        asked(columns | {"X": x, "Y": generator.random(6000) < 0.4 + x / 10 + pull}), 0.1, 0.06
    )


def test_offered_columns_take_no_value_away():
    z, a, b, c, d = noises(0, 1500)
    x = z + a
    columns = {"Z": z, "X": x, "Y": x + z + b, "Pounds": 2.2 * x, "High": x > 1}
    columns |= {"Seldom": np.where(c > 1.5, d, np.nan), "Never": np.full(1500, np.nan)}
    for graph in (BARE, Graph.parse("Pounds -> X -> Y; Pounds -> Y; Seldom -> X; Seldom -> Y")):
        assert near(asked(columns, graph), 1, 0.6)
    x = (a > 0) & (c > 0)
    assert near(asked({"A": a > 0, "C": c, "X": x, "Y": x + b}), 1, 1.2)


def test_a_column_that_would_open_a_path_is_left_alone():
    u, v, a, b, c = noises(1, 5000)
    columns = {"M": u + v + c / 4, "X": u + a / 2, "Y": u + a / 2 + 2 * v + b}
    assert near(asked(columns, Graph.parse("X -> Y; X <-> M; M <-> Y")), 1, 0.6)


def test_a_weight_that_the_engine_predicts_well_still_has_an_effect(data):
    table = read_table(data / "tables/auto_mpg.tsv")
    offered = ["cylinders", "displacement", "horsepower", "modelyear", "origin"]
    query = "E(mpg | do(weight=4000)) - E(mpg | do(weight=2000))"
    found = answer(Graph.parse("weight -> mpg"), query, table=table, offered=offered)
    assert -13 < found.value < -7
    assert found.interval[1] < -3


@pytest.mark.parametrize(
    ("graph", "change", "reason"),
    [
        ("X -- Y", {}, "graph"),
        ("X -> Y; X <-> Y", {}, "hidden cause"),
        ("Z -> X -> Y; Z -> Y", {"X": noises(0)[0] > 0}, "overlap"),
        (
            "Z -> X -> Y; Z -> Y",
            {"Y": np.where(noises(0)[0] > 0, np.nan, noises(0)[2])},
            "missing values",
        ),
        ("X -> Y", {}, None),
    ],
)
def test_an_open_answer_names_its_reason(graph, change, reason):
    z, a, b, *_ = noises(0)
    table = table_of(**{"Z": z, "X": a > 0, "Y": a + b} | change)
    assert answer(Graph.parse(graph), CONTRAST, table=table).reason == reason


def test_a_duplicate_of_the_cause_changes_nothing():
    z, w, a, b, _ = noises(0, 500)
    rows = {"Z": z, "W": w, "X": z + w + a, "Y": 2 * z + w + a + b}
    known = "Z, W before X; X before Y"
    plain, doubled = (
        ask(rows | more, CONTRAST, knowledge=known) for more in ({}, {"A": rows["X"]})
    )
    assert plain.identified
    assert doubled.rows == plain.rows
    assert "A was left out: it is the same as X in every row" in doubled.notes


@pytest.mark.parametrize(("slope", "reason"), [(0, None), (0.5, "overlap")])
def test_an_offered_column_without_overlap_counts_if_it_predicts_the_outcome(slope, reason):
    z, a, b, *_ = noises(1)
    x = (a > 0) & (z < 0)
    table = table_of(Z=z, X=x, Y=x + slope * z + b)
    assert answer(Graph.parse("Z; X -> Y"), CONTRAST, table=table, offered=["Z"]).reason == reason
