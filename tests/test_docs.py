"""Runs the examples of the README and of every page, in a folder with the demo's files."""

import doctest
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import docause
from docause.api.options import Keywords
from docause.cli.main import run
from docause.demo.greenhouse import save_files
from docause.tables.options import TableKeywords

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("**/*.md"))]
BLOCK = re.compile(r"^```(pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_commands(block, capsys):
    """Each `$ docause` line must succeed and print what is shown below it, if anything is."""
    for example in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, _, shown = example.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        if program == "cat":
            Path(arguments[0]).write_text(shown, encoding="utf-8")
            continue
        assert program == "docause", command
        status, (printed, errors) = run(arguments), capsys.readouterr()
        assert status == 0, f"{command}\n{errors}"
        if shown.strip():
            assert doctest.OutputChecker().check_output(shown, printed, FLAGS), printed


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_files(tmp_path)
    names = {"docause": docause}
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "console":
            run_commands(block, capsys)
            continue
        test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
        failures = []
        doctest.DocTestRunner(optionflags=FLAGS).run(test, out=failures.append, clear_globs=False)
        assert not failures, "".join(failures)
        names = test.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in docause.__all__ if f"`{name}`" not in reference] == []


COMMANDS = [
    *("demo", "learn", "plan", "ask", "report", "simulate", "convert", "describe"),
    *("review", "check", "explain"),
    *(f"study {step}" for step in ("init", "add", "status", "undo", "amend")),
    *("site serve", "site check"),
]


def test_the_reference_lists_the_options_that_the_commands_have(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    for command in COMMANDS:
        assert run([*command.split(), "--help"]) == 0
    texts = capsys.readouterr().out, (ROOT / "docs/reference.md").read_text("utf-8")
    real, listed = (set(re.findall(r"--[a-z][a-z-]*", text)) for text in texts)
    assert real - {"--output"} == listed - {"--help"}


@pytest.mark.parametrize(
    "verb", ["learn", "ask", "plan", "explain", "write_report", "check", "fit"]
)
def test_help_lists_every_option_of_each_verb(verb):
    function = getattr(docause, verb)
    keywords = TableKeywords if verb in ("check", "fit") else Keywords
    listed = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
    *own, _ = inspect.signature(function).parameters
    assert sorted(listed) == sorted([*own, *keywords.__annotations__])


def test_help_lists_the_options_for_reading_a_table():
    listed = re.findall(r"^    (\w+): ", inspect.getdoc(docause.read_table), re.MULTILINE)
    assert set(listed) >= set(TableKeywords.__annotations__)


UNITS = {"": 1, "million": 10**6, "Mi": 1 << 20, "MiB": 1 << 20, "GB": 10**9, "GiB": 1 << 30}


def test_the_stated_limits_are_those_of_the_code():
    page = (ROOT / "docs/limits.md").read_text("utf-8")
    rows = re.findall(r"\| ([\d,.e]+) ?(\w*) \|(?:.*\|)? `([\w.]+)` \|", page)
    assert len(rows) == page.count("` |\n")
    stated = {name: float(number.replace(",", "")) * UNITS[unit] for number, unit, name in rows}
    assert stated == {name: pkgutil.resolve_name(f"docause.{name}") for name in stated}
