"""A run sheet goes out, is filled in as people do, and comes back."""

import csv
import json
from collections import Counter

import numpy as np
import pytest

import docause
from docause.base.errors import InputError
from docause.cli.main import run
from docause.design.costs import read_costs
from docause.design.levels import design_factor
from docause.design.studies.study import Study
from docause.tables.cells import read_cells
from tests.design.test_study import contents
from tests.oracles.labs import chain

COSTS = """variable,intervene,measure,low,high,levels
temp,20,0,70,92,
press,10,0,2,4,
=mode,5,0,,,=A1;slow;new
yield,inf,0,,,
"""


def log(seed=0, rows=150):
    """`temp` has three set-points, and `press` never moved."""
    own = np.random.default_rng(seed)
    temp = own.choice([78, 80, 82], rows)
    mode, noise = own.choice(["=A1", "slow"], rows).tolist(), own.normal(size=rows)
    return {"temp": temp, "press": np.full(rows, 3), "=mode": mode, "yield": temp / 2 + noise}


@pytest.fixture
def study(tmp_path):
    (tmp_path / "costs.csv").write_text(COSTS)
    return Study.init(
        tmp_path / "s", log(), costs=tmp_path / "costs.csv", run_cost=3, question="yield", jobs=1
    )


@pytest.fixture
def sheet(study, tmp_path):
    """The header and the rows of a sheet of 8 runs, with results."""
    assert run(["plan", str(study.folder), "--rows", "8", "-o", str(tmp_path / "runs.csv")]) == 0
    with (tmp_path / "runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["yield"] for row in rows] == [""] * 8
    return [row | {"yield": f"{float(row['temp']) / 2 + k / 7:.2f}"} for k, row in enumerate(rows)]


def saved(rows, path, delimiter=","):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_a_sheet_comes_back_with_no_options(study, sheet, tmp_path):
    assert {row["temp"] for row in sheet} <= {"70", "80", "81", "92"}
    assert len({row["press"] for row in sheet}) > 1
    assert [row["remarks"] for row in sheet].count("control run") == 1
    added = study.add(saved(sheet, tmp_path / "done.csv"))
    assert (added.entry.targets, added.entry.cost) == (("=mode", "press", "temp"), 35 + 8 * 3)
    table = Study(study.folder).table()
    assert list(table["temp"])[-8:] == [float(row["temp"]) for row in sheet]
    assert list(table["=mode"])[-8:] == [row["'=mode"].lstrip("'") for row in sheet]
    assert study.status().blocks == (150, 8)
    assert json.loads((study.folder / "study.json").read_text())["format"] == 2


def test_skipped_runs_other_settings_remarks_and_decimal_commas(study, sheet, tmp_path):
    rows = [row | {"temp (actual)": "", "operator": "Ann"} for row in sheet]
    rows[1]["yield"], rows[2]["yield"] = "", "skipped"
    rows[3] |= {"temp (actual)": "85.5", "remarks": "heater slow; 2 min late"}
    rows.append(dict.fromkeys(rows[0], "") | {"temp": "75", "press": "3", "yield": "37.25"})
    rows = [{name: cell.replace(".", ",") for name, cell in row.items()} for row in rows]
    added = study.add(saved(rows, tmp_path / "done.csv", ";"))
    table = Study(study.folder).table().take(slice(150, None))
    assert (len(table), table["temp"].values[1], table["yield"].values[-1]) == (7, 85.5, 37.25)
    assert table.rows_where_cut("temp").all()
    for words in ("without a result: 2, 3", "heater slow", "'operator'"):
        assert words in " ".join(added.notes)


def test_a_workbook_keeps_text_as_text_and_comes_back(study, tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    docause.plan(study, rows=9).write_run_sheet(path := tmp_path / "runs.xlsx")
    book = openpyxl.load_workbook(path)
    kinds = {cell.value: cell.data_type for row in book.active for cell in row}
    assert (kinds["=mode"], kinds["=A1"]) == ("s", "s")
    place = read_cells(path).header.index("yield") + 1
    for row in range(2, 11):
        book.active.cell(row, place, 40 + row / 8)
    book.save(path)
    assert study.add(path).entry.rows == 9


def test_bad_sheets_leave_the_study_untouched(study, sheet, tmp_path):
    study.add(saved(sheet[:4], tmp_path / "half.csv"))
    before = contents(study.folder)
    for rows, message in (
        ([row | {"study": "study-0"} for row in sheet[4:]], "planned for another study"),
        ([row | {"yield": ""} for row in sheet], "no run of this sheet has a result"),
        ([*sheet[4:7], sheet[7] | {"yield": "4o.1"}], "4o.1"),
        (sheet, "4 of its runs are in the study already"),
    ):
        with pytest.raises(InputError, match=message):
            study.add(saved(rows, tmp_path / "bad.csv"))
    with pytest.raises(InputError, match="the low of temp, 9, is above its high, 1"):
        study.amend(costs={"temp": {"low": 9, "high": 1}})
    with pytest.raises(InputError, match="has states such as"):
        study.amend(costs={"=mode": {"low": 0, "high": 1}})
    assert contents(study.folder) == before


def test_slips_of_the_hand_are_named(study, sheet, tmp_path):
    before = contents(study.folder)
    mean = dict.fromkeys(sheet[0], "") | {"run": "mean", "yield": "40.2"}
    with pytest.raises(InputError, match="line 10: has results but no setting"):
        study.add(saved([*sheet, mean], tmp_path / "done.csv"))
    with pytest.raises(InputError, match="below one run"):
        study.amend(budget=2)
    with pytest.raises(InputError, match="yield can't be set"):
        study.amend(question="max E(temp | do(yield))")
    assert contents(study.folder) == before
    assert "far from" not in " ".join(study.add(saved(sheet, tmp_path / "done.csv")).notes)
    study.undo()
    sheet[0]["yield"], sheet[1]["temp"], sheet[2]["press"] = "402", "8.1", ""
    notes = " ".join(study.add(saved(sheet, tmp_path / "done.csv")).notes)
    assert "line 2, column 'yield': 402 is far from" in notes
    assert "line 3, column 'temp': 8.1 is far from" in notes
    assert "line 4, column 'press': the setting is blank" in notes


def test_a_word_among_a_runs_numbers_loses_only_that_number(tmp_path):
    x, y, z = np.random.default_rng(0).normal(size=(3, 50))
    study = Study.init(tmp_path / "s", {"x": x, "y": y, "z": z}, jobs=1)
    (tmp_path / "runs.csv").write_text("run,x,y,z,intervened\n1,1,0.5,1,x\n2,-1,burnt,2,x\n")
    assert "run 2 counts without y, which is 'burnt'" in study.add(tmp_path / "runs.csv").notes
    assert Study(study.folder).table()["y"].missing[-2:].tolist() == [False, True]


def test_a_sheet_never_replaces_an_input(study, tmp_path, capsys):
    costs = str(tmp_path / "costs.csv")
    for output in (costs, str(study.folder / "runs.csv"), str(tmp_path / "runs.pdf")):
        assert run(["plan", str(study.folder), "--costs", costs, "-o", output]) != 0
        assert output in capsys.readouterr().err
    assert (tmp_path / "costs.csv").read_text() == COSTS


def test_any_sized_experiment_has_balanced_runs_in_a_seeded_order():
    found = docause.learn(chain("ABC").sample(500, seed=1), jobs=1)
    first, again, other = (docause.plan(found, rows=48, seed=seed)[0] for seed in (0, 0, 1))
    (levels,) = first.runs.values()
    assert set(Counter(zip(first.blocks, levels, strict=True)).values()) == {12}
    assert first.runs == again.runs != other.runs
    rows = docause.SimulatedLab(chain("ABC")).run(first)
    assert list(rows[first.targets[0]]) == levels


def test_a_run_is_paid_for_once_however_many_it_sets():
    costs = read_costs({"A": (5, 1, 2), "B": (7, 1, 0)}, "ABC").with_run_cost(10)
    assert costs.of(0b011, 0b100, 4) == costs.for_rows(4).of(0b011, 0b100) == 13 + 4 * 12


def test_levels_are_round_and_within_the_range():
    costs = read_costs({"A": {"low": 1.23, "high": 3}, "B": {"levels": [10, 2]}}, "AB")
    levels = design_factor("A", costs, None).levels
    assert (levels[:3], levels[-1]) == ((1.23, 1.25, 1.3), 3)
    assert design_factor("B", costs, None).levels == (2, 10)
