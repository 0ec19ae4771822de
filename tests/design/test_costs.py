import math

import pandas as pd
import polars as pl
import pytest

from docause.base.errors import InputError
from docause.design.costs import read_costs
from docause.design.planning import plan_graph
from docause.graphs.graph import Graph

NAMES = ("Mek", "Raf", "Season")
COLUMNS = {"variable": ["Raf", "Season"], "intervene": [5.5, math.inf], "measure": [1, 0]}


def from_text(tmp_path, text):
    (tmp_path / "costs.csv").write_text(text, encoding="utf-8")
    return read_costs(tmp_path / "costs.csv", NAMES)


@pytest.mark.parametrize(
    "source",
    [
        "variable,intervene,measure\nRaf,5.5,1\nSeason,inf,0\n",
        "\ufeffMeasure;Variable;Intervene\r\n\r\n;raf;5,5\r\n0; Season ;Inf\r\n",
        COLUMNS,
        pd.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS),
        {"Raf": 5.5, "Season": (math.inf, 0)},
        {"Raf": {"intervene": 5.5}, "Season": {"measure": 0, "intervene": math.inf}},
    ],
)
def test_every_form_gives_the_same_costs(source, tmp_path):
    costs = from_text(tmp_path, source) if isinstance(source, str) else read_costs(source, NAMES)
    assert (costs.intervene, costs.measure) == ((1, 5.5, math.inf), (1, 1, 0))
    assert read_costs(costs, NAMES) == costs


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Mek,1,1\nRaf,-2,1", "costs.csv, line 3: the 'intervene' cost of Raf is negative"),
        ("Raf,1,-inf", "line 2: the 'measure' cost of Raf is negative"),
        ("Seson,1,1", "costs.csv, line 2: unknown variable 'Seson'; did you mean 'Season'"),
        ("Raf,1,1\nRaf,2,1", "line 3: Raf is listed twice"),
        ("Raf,cheap,1", "line 2: .* must be a number.*'cheap'"),
        ("Raf,nan,1", "must be a number"),
        ("Raf,1e300,1", "past the limits"),
        (",1,1", "name is blank"),
    ],
)
def test_a_bad_row_is_named(rows, message, tmp_path):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, f"variable,intervene,measure\n{rows}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variable,intervention,measure\nRaf,1,1", "did you mean 'intervene'"),
        ("intervene,measure\n1,1", "has the columns variable"),
        ("variable;intervene;measure\nRaf;1.500;1", "line 2: 1.500 may be 1.5 or 1500"),
    ],
)
def test_a_bad_table_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text)


def test_a_column_of_remarks_is_passed_over(tmp_path):
    costs = from_text(tmp_path, "variable,Remarks,intervene\nRaf,ask Ann,5\n")
    assert costs.intervene[NAMES.index("Raf")] == 5


def test_weights_change_the_choice_but_not_the_bill():
    graph, costs = Graph.parse("A -- B"), {"A": (1, 1), "B": (3, 5)}
    for weights, best, cost in [((1, 1), "B", 4), ((1, 0), "A", 6), ((3, 1), "A", 6)]:
        plan = plan_graph(graph, costs=costs, weights=weights)
        assert (plan[0].targets, plan[0].cost, plan.expected_cost) == ([best], cost, cost)


def test_a_price_for_each_row_counts_once_the_rows_are_known():
    graph, costs = Graph.parse("A -- B"), {"A": {"per_row": 0.1}, "B": 5}
    assert "for each row are left out" in plan_graph(graph, costs=costs).notes[0]
    plan = plan_graph(graph, costs=costs, rows=100)
    assert [(one.targets, one.cost, one.rows) for one in plan] == [
        (["B"], 6, 100),
        (["A"], 12, 100),
    ]
