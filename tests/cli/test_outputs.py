import io
import shutil
import sys
from pathlib import Path

import pytest

import docause
from docause.api import learning
from docause.base.files import read_text, write_atomically
from docause.base.outputs import writes


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refused(command, monkeypatch):
    """Runs a command that must stop before it learns, and leave every file as it was."""
    monkeypatch.setattr(learning, "learned_or_given", None)

    def run(*arguments):
        before = contents()
        status, _, message = command(*arguments)
        assert status == 2
        assert contents() == before
        return " ".join(message.split())

    return run


@pytest.mark.parametrize(
    "spelling",
    [
        "observed.csv",
        "./observed.csv",
        "{}/observed.csv",
        "nowhere/../observed.csv",
        "soft.csv",
        "hard.csv",
        "here/observed.csv",
    ],
)
def test_no_spelling_of_the_table_is_written_to(refused, tmp_path, spelling):
    Path("soft.csv").symlink_to("observed.csv")
    Path("hard.csv").hardlink_to("observed.csv")
    Path("here").symlink_to(".")
    assert "run's inputs" in refused("learn", "observed.csv", "-o", spelling.format(tmp_path))
    assert "run's inputs" in refused("learn", "soft.csv", "-o", spelling.format(tmp_path))


@pytest.mark.parametrize(
    "line",
    [
        "learn observed.csv more.csv -o more.csv",
        "learn observed.csv --knowledge known.txt -o known.txt",
        "learn greenhouse.graph -o greenhouse.graph",
        "convert greenhouse.bif greenhouse.bif",
        "simulate greenhouse.bif -n 5 -o network.csv",
        "report observed.csv --costs costs.csv -o costs.html",
        "report greenhouse.graph --data more.csv -o more.html",
    ],
)
def test_every_kind_of_input_is_guarded(refused, line):
    shutil.copy("observed.csv", "more.csv")
    Path("known.txt").write_text("Compost -> Roots\n")
    links = {"network.csv": "greenhouse.bif", "costs.html": "costs.csv", "more.html": "more.csv"}
    for link, target in links.items():
        Path(link).symlink_to(target)
    assert "run's inputs" in refused(*line.split())


def test_a_parquet_folder_loses_and_gains_no_part(refused):
    Path("rows/year=1").mkdir(parents=True)
    docause.write_table("observed.csv", "rows/year=1/a.parquet")
    docause.write_table(docause.load("greenhouse.bif").sample(5000, seed=99), "outside.parquet")
    Path("rows/year=1/b.parquet").symlink_to("../../outside.parquet")
    for output in ("rows/year=1/a.parquet", "rows/new.parquet"):
        assert "a part of the input rows" in refused("learn", "rows", "-o", output)
    assert "run's inputs" in refused("learn", "rows", "-o", "outside.parquet")
    docause.write_table("rows", "rows/all.csv")
    assert len(docause.read_table("rows/all.csv", independent_rows=True)) == 10_000


@pytest.mark.parametrize(
    "line",
    [
        "learn study -o study/study.json",
        "learn observed.csv -o study/tables/new.csv",
        "learn observed.csv -o into/new.json",
        "report study -o study/page.html",
        "convert greenhouse.bif record.json",
        "simulate greenhouse.bif -n 5 -o study/rows.csv",
        "demo --save study",
        "demo sites --save study/demo",
    ],
)
def test_nothing_lands_in_a_study(refused, line):
    shutil.copytree(Path(__file__).parents[1] / "design" / "format_1", "study")
    Path("into").symlink_to("study/tables")
    Path("record.json").symlink_to("study/study.json")
    assert "inside the study" in refused(*line.split())


def test_a_missing_folder_shows_before_the_work(refused):
    assert "does not exist" in refused("learn", "observed.csv", "-o", "nowhere/a.json")


def test_the_guard_ends_with_the_call(command):
    with pytest.raises(docause.InputError, match="run's inputs"):
        docause.write_table("observed.csv", "./observed.csv")
    docause.write_table(docause.read_table("observed.csv").take(slice(10)), "observed.csv")
    assert len(docause.read_table("observed.csv")) == 10


def test_files_that_are_yet_to_be_made_are_told_apart(tmp_path):
    @writes("log", "graph")
    def serve(token, log=None, graph=None):
        return "served"

    assert serve(tmp_path / "a", tmp_path / "b", tmp_path / "c") == "served"
    with pytest.raises(docause.InputError, match="run's inputs"):
        serve(tmp_path / "a", log=tmp_path / "a")
    with pytest.raises(docause.InputError, match="two outputs"):
        serve(tmp_path / "a", tmp_path / "b", tmp_path / "b")


def test_a_report_from_python_guards_inputs_that_are_named_by_text(refused):
    Path("page.html").symlink_to("costs.csv")
    with pytest.raises(docause.InputError, match=r"page\.html: is one of .* \(as costs\.csv\)"):
        docause.write_report("nothing.csv", "page.html", costs="costs.csv")


@pytest.mark.parametrize("option", ["--log", "--save-graph"])
@pytest.mark.parametrize("output", ["observed.csv", "site.token"])
def test_a_site_writes_over_neither_its_table_nor_its_token(refused, option, output):
    serve = ["site", "serve", "observed.csv", "--port", 0, "--token-file", "site.token"]
    assert "run's inputs" in refused(*serve, option, output)


@pytest.mark.parametrize("name", ["order.txt", "order.txt.gz"])
def test_a_review_goes_on_from_its_own_output_but_replaces_no_input(command, monkeypatch, name):
    write_atomically(name, "Fungus before Yield\n")
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    assert command("review", "observed.csv", "-o", name)[0] == 0
    assert read_text(name) == "Fungus before Yield\n"
    for output in (name, "observed.csv"):
        status, _, message = command("review", "observed.csv", "--knowledge", name, "-o", output)
        assert (status, "one of this run's inputs" in " ".join(message.split())) == (2, True)


def test_a_run_sheet_replaces_neither_the_rows_nor_the_costs(refused):
    for output in ("./observed.csv", "costs.csv"):
        assert "inputs" in refused("plan", "observed.csv", "--costs", "costs.csv", "-o", output)


def test_a_result_is_not_saved_over_a_file_that_it_was_made_from(command):
    table, before = docause.read_table("observed.csv"), contents()
    found = docause.learn(table)
    for result in (found, docause.ask(found, "P(Income | do(Yield))")):
        with pytest.raises(docause.InputError, match="one of this run's inputs"):
            docause.save(result, "./observed.csv")
    with pytest.raises(docause.InputError, match="one of this run's inputs"):
        docause.plan(found, costs="costs.csv").write_run_sheet("costs.csv")
    assert contents() == before
    docause.save(found, "costs.csv")
    docause.write_table(table.select(["Yield"]), "observed.csv")
    assert docause.read_table("observed.csv").names == ("Yield",)
