import errno
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import docause
from docause.base.errors import InputError
from docause.cli.study import study as commands
from docause.design.studies.study import Study
from docause.tables.export import write_table
from docause.tables.table import Continuous
from tests.oracles.labs import chain, linear


@pytest.fixture
def files(tmp_path):
    """Observed rows of A -> B -> C, and an experiment on each variable."""
    system = chain("ABC")
    write_table(system.sample(1500, seed=1), tmp_path / "observed.csv")
    for seed, name in enumerate("ABC", start=2):
        rows = system.sample(300, do={name: None}, seed=seed).to_polars().drop("intervened")
        rows.write_csv(tmp_path / f"{name}.csv")
    return tmp_path


@pytest.fixture
def study(files):
    return Study.init(files / "study", files / "observed.csv", costs={"A": (5, 2)}, budget=20)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def state(folder):
    study = Study(folder)
    return (
        [entry.name for entry in study.status().entries],
        study.status().spent,
        len(study.table()),
    )


def test_it_keeps_the_rows_the_spending_and_who_decided_what(study, files):
    assert study.learn().graph.edges == [("A", "--", "B"), ("B", "--", "C")]
    study.add(files / "C.csv", do="C")
    study.add(files / "A.csv", do="a")
    record = Study(study.folder).status()
    assert record.decided == {("B", "->", "C"): 1, ("A", "->", "B"): 2}
    assert ([entry.cost for entry in record.entries], record.remaining) == ([0, 4, 7], 9)
    kept = [(study.folder / "tables" / entry.file).read_bytes() for entry in record.entries]
    assert kept == [(files / f"{name}.csv").read_bytes() for name in ("observed", "C", "A")]


def test_it_learns_again_only_when_the_rows_or_the_settings_change(files):
    study = Study.init(files / "study", files / "observed.csv", seed=np.int64(3))
    first = study.learn()
    study.amend(budget=3)
    assert study.learn(jobs=1) is docause.learn(study) is first
    assert study.learn(seed=4) is not first
    assert type(study.status().settings.seed) is int


def test_the_folder_stands_alone(files, tmp_path_factory):
    text = (files / "observed.csv").read_text().replace("A,", "Ä,", 1)
    (files / "old.csv.gz").write_bytes(gzip.compress(text.encode("latin-1")))
    (files / "known.txt").write_text("Ä -> B\n", encoding="utf-8")
    options = {"encoding": "latin-1", "knowledge": files / "known.txt", "method": "ges"}
    Study.init(files / "study", files / "old.csv.gz", costs={"B": (np.inf, 1)}, **options)
    moved = shutil.move(files / "study", tmp_path_factory.mktemp("elsewhere") / "moved")
    shutil.rmtree(files)
    assert set(Study(moved).learn().graph.edges) == {("Ä", "->", "B"), ("B", "->", "C")}
    record = Study(moved).status()
    assert (record.settings.method, record.costs.intervene[0]) == ("ges", np.inf)


def test_the_same_rows_count_once_however_they_are_saved(study, files):
    assert study.add(files / "A.csv", do="A").counted
    before = contents(study.folder)
    header, *lines = (files / "A.csv").read_text().splitlines()
    resaved = "\ufeff" + "\r\n".join([header.lower(), *reversed(lines)]).replace(",", ";")
    (files / "copy.csv").write_text(resaved, encoding="utf-8")
    assert not study.add(files / "A.csv", do="A").counted
    assert not study.add(files / "copy.csv", do="A").counted
    assert not study.add(files / "observed.csv").counted
    with pytest.raises(InputError, match=r"has this file already.*experiment on A"):
        study.add(files / "A.csv", do="B")
    assert contents(study.folder) == before
    assert study.add(files / "A.csv", do="A", again=True).counted
    assert len(study.table()) == 2100


def test_undo_takes_back_the_cost_and_keeps_the_file(study, files):
    before = state(study.folder)
    study.add(files / "A.csv", do="A")
    after = state(study.folder)[1:]
    (files / "A.csv").unlink()
    entry = study.undo()
    assert (state(study.folder), study.status().decided) == (before, {})
    assert study.learn().graph.edges[0] == ("A", "--", "B")
    with pytest.raises(InputError, match="nothing to undo"):
        study.undo()
    study.add(study.folder / "tables" / entry.file, do="A")
    assert state(study.folder)[1:] == after
    assert study.status().undone == ()


@pytest.mark.parametrize(
    ("text", "do", "message"),
    [
        ("A,Bb\nno,yes\n", "A", r"bad\.csv: the study has no column 'Bb'; did you mean 'B'"),
        ("A,B\nno,maybe\n", "A", r"bad\.csv: column 'B' holds 'maybe', which is not one of its"),
        ("A,B\n0.5,yes\n", "A", r"column 'A' holds '0\.5'"),
        ("A,B\nno,yes\n", "Q", r"bad\.csv: unknown target 'Q'"),
        ("A,B\nno,yes\n", "C", r"bad\.csv: the target 'C' has no column"),
        ("A,B,intervened\nno,yes,A;Z\n", (), r"unknown target 'Z'"),
        ("A,B\n", "A", r"no rows"),
    ],
)
def test_rows_that_do_not_match_leave_the_study_untouched(study, files, text, do, message):
    before = contents(study.folder)
    (files / "bad.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        study.add(files / "bad.csv", do=do)
    assert contents(study.folder) == before


def test_a_new_state_is_taken_only_when_asked_for(study, files):
    (files / "more.csv").write_text("A,B\nNO,maybe\nyes,yes\n")
    study.add(files / "more.csv", do="A", new_states=True)
    table = Study(study.folder).table()
    assert [list(table[name])[-2:] for name in "ABC"] == [
        ["no", "yes"],
        ["maybe", "yes"],
        [None, None],
    ]


def test_types_come_from_the_study_and_row_labels_are_ignored(tmp_path):
    frame = linear("A -> B").sample(200, seed=1).to_polars().to_dict(as_series=False)
    frame |= {"grade": ["0", "1", "many", "1"] * 50, "id": [f"s{row}" for row in range(200)]}
    study = Study.init(tmp_path / "study", frame)
    (tmp_path / "few.csv").write_text("id,A,B,grade\nt1,0,1.5,1\nt2,1,2.25,0\nt3,1,NA,1\n")
    study.add(tmp_path / "few.csv", do="A")
    study.add({"A": [2, 2], "B": [0.125, 7]}, do="A")
    table = Study(study.folder).table()
    assert table.names == ("A", "B", "grade")
    assert isinstance(table["A"], Continuous)
    np.testing.assert_array_equal(table["B"].values, [*frame["B"], 1.5, 2.25, np.nan, 0.125, 7])
    assert list(table["grade"])[-5:] == ["1", "0", "1", None, None]
    assert table.rows_where_cut("A").sum() == 5
    with pytest.raises(InputError, match="'B' holds 'high', but in the study it holds numbers"):
        study.add({"A": [1, 2], "B": ["high", "low"]}, do="A")


def test_a_bad_start_makes_no_folder_and_a_study_is_never_overwritten(study, files):
    bad = ({"question": "P(Z | do(A))"}, {"costs": {"Z": 1}}, {"budget": -1})
    for options in bad:
        with pytest.raises(InputError, match=r"'Z'|budget"):
            Study.init(files / "other", files / "observed.csv", **options)
    assert not (files / "other").exists()
    with pytest.raises(InputError, match="is a study already"):
        Study.init(study.folder, files / "A.csv")
    with pytest.raises(InputError, match="not a study"):
        Study(files)


def test_a_newer_or_damaged_study_gets_a_message(study):
    file = study.folder / "study.json"
    good = json.loads(file.read_text())
    elsewhere = [good["tables"][0] | {"file": "../../observed.csv"}]
    for record, message in (
        ({"format": 3}, "is in format 3.*upgrade"),
        (good | {"tables": elsewhere}, "damaged"),
        (good | {"budget": "much"}, "budget"),
        (good | {"learning": {"speed": 1}}, "damaged"),
        ([], "damaged"),
    ):
        file.write_text(json.dumps(record))
        with pytest.raises(InputError, match=rf"study\.json: .*{message}"):
            study.status()
    file.write_text(json.dumps(good))
    with next((study.folder / "tables").iterdir()).open("a") as stream:
        stream.write("no,no,no\n")
    with pytest.raises(InputError, match="has changed since"):
        study.table()


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_full_disk_leaves_the_state_before_or_after(study, files, monkeypatch, failing):
    before, real, outcomes = contents(study.folder), getattr(os, failing), set()
    for allowed in range(4):
        folder, calls = shutil.copytree(study.folder, files / f"copy{allowed}"), []

        def call(*arguments, allowed=allowed, calls=calls):
            calls.append(arguments)
            if len(calls) > allowed:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(os, failing, call)
            try:
                outcomes.add(Study(folder).add(files / "A.csv", do="A").counted)
            except OSError:
                outcomes.add(False)
                assert {k: v for k, v in contents(folder).items() if ".part" not in k} == before
        Study(folder).add(files / "A.csv", do="A")
        assert state(folder) == (["observed.csv", "A.csv"], 7, 1800)
    assert outcomes == {True, False}


_KILLED = """
import os, signal, sys
from docause.design.studies.study import Study

folder, moment = sys.argv[1:]

def die(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(moment):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
Study(folder).add("A.csv", do="A")
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.parametrize("moment", ["-A.csv", "study.json"])
def test_a_killed_writer_leaves_the_state_before_and_no_lock(study, files, moment):
    before = state(study.folder)
    ended = subprocess.run([sys.executable, "-c", _KILLED, "study", moment], cwd=files)
    assert ended.returncode == -signal.SIGKILL
    assert state(study.folder) == before
    assert study.add(files / "A.csv", do="A").counted
    assert state(study.folder) == (["observed.csv", "A.csv"], 7, 1800)
    assert len(list((study.folder / "tables").iterdir())) == 2


def test_writers_at_once_lose_no_update(study, files):
    def add(name):
        return Study(study.folder).add(files / f"{name}.csv", do=name).counted

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(add, "ABCABC")) == 3
    names, spent, rows = state(study.folder)
    assert (sorted(names), spent, rows) == (["A.csv", "B.csv", "C.csv", "observed.csv"], 15, 2400)


def test_the_commands(files, capsys, monkeypatch):
    def run(line):
        commands(line.split(), result_action="return_none", exit_on_error=False)
        return capsys.readouterr()

    monkeypatch.chdir(files)
    assert "Open: A -- B, B -- C" in run("init s observed.csv --budget 2 --for P(C|do(A))").out
    added = run("add s A.csv --do A")
    assert "A -> B, B -> C" in added.out
    assert "over the budget of 2" in added.err
    assert "Spent: 3 of 10" in run("amend s --budget 10").out
    shown = json.loads(run("status s --json").out)
    assert shown["tables"][1]["decided"] == [["A", "->", "B"], ["B", "->", "C"]]
    assert (shown["question"], shown["open"]) == ("P(C|do(A))", [])
    assert "-A.csv" in run("undo s").out


def test_every_kind_of_plan_keeps_to_what_is_left_of_the_budget(study):
    study.amend(budget=1)
    for options in ({}, {"criterion": "expected"}, {"batch": True}):
        plan = docause.plan(study, **options)
        assert plan == []
        assert "budget of 1 " in plan.notes[-1]
    with pytest.raises(InputError, match="did you mean 'information'"):
        docause.plan(study, criterion="informatio")


def test_two_processes_at_once_lose_no_update(study, files):
    command = [sys.executable, "-m", "docause", "study", "add", "study"]
    writers = [subprocess.Popen([*command, f"{n}.csv", "--do", n], cwd=files) for n in "AB"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert sorted(state(study.folder)[0]) == ["A.csv", "B.csv", "observed.csv"]


def test_a_log_that_has_grown_is_not_counted_twice(study):
    log = chain("ABC").sample(200, do={"B": None}, seed=9)
    study.add(log.take(slice(120)))
    before = contents(study.folder)
    for rows, shared in ((log, 120), (log.take(slice(50)).select("AB"), 50)):
        with pytest.raises(InputError, match=f"first {shared} rows are in the study already"):
            study.add(rows)
    assert contents(study.folder) == before
    assert study.add(log.take(slice(120, None))).counted
    assert study.add(log, again=True).counted
