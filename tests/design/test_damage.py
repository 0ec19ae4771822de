"""A study folder of format 1 opens whole, and damage to it or to costs gets a message."""

import json
import math
import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import docause
from docause.base.errors import InputError
from docause.cli.study import study as commands
from docause.design.costs import read_costs
from docause.design.studies.study import Study
from tests.design.test_study import contents
from tests.fuzzing import mutations

FROZEN = Path(__file__).with_name("format_1")
"""Never write it again: it stands for the folders that users have."""
ODD_VALUES = [None, True, -1, 0, 2.5, 1e308, 10**400, "", "x", "dose", "\0", "\ud800", [], {}]
ODD_VALUES += [["x"], [["dose"]], [1], {"x": 1}]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FROZEN, tmp_path / "study")


def test_a_folder_of_format_1_opens_whole(folder):
    study = Study(folder)
    record, table = study.status(), study.table()
    assert (record.question, record.budget, record.spent) == ("P(rash | do(dose))", 30, 9)
    assert (record.costs.intervene, record.costs.per_row) == ((5, 1, math.inf), (0.1, 0, 0))
    assert (record.settings.seed, record.settings.effort, record.ignored) == (3, 1, ("id",))
    (rule,) = record.settings.known.rules
    assert (rule.kind, rule.causes, rule.effects) == ("forbidden", ("rash",), ("dose",))
    assert record.decided == {("dose", "->", "level"): 1, ("level", "->", "rash"): 1}
    assert (table.names, len(table)) == (("dose", "level", "rash"), 90)
    assert (table["level"].missing.sum(), table.rows_where_cut("dose").sum()) == (1, 30)
    assert study.learn().graph.edges == list(record.decided)
    header, *lines = (folder / "tables" / record.entries[1].file).read_text().splitlines()
    (again := folder.parent / "again.csv").write_text("\n".join([header, *reversed(lines)]))
    assert not study.add(again, do="dose").counted
    assert study.add(folder / "tables" / record.undone[0].file, do="level").counted


def edited(record, generator):
    """The record with one value, at any depth, replaced or removed."""
    holder = record = json.loads(record)
    while True:
        key = generator.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not holder[key] or not isinstance(holder[key], dict | list) or generator.random() < 0.1:
            break
        holder = holder[key]
    holder[key] = generator.choice(ODD_VALUES)
    if generator.random() < 0.1:
        del holder[key]
    return json.dumps(record)


def test_a_damaged_record_works_or_gets_a_message_and_loses_nothing(folder):
    file, generator, refused = folder / "study.json", random.Random(0), 0
    good, tables = file.read_text(), contents(folder / "tables")
    more = {"level": [0.5, 2.5], "rash": ["no", "yes"]}
    steps = (
        lambda: commands(["status", str(folder)], result_action="return_none"),
        lambda: docause.plan(folder, jobs=1),
        lambda: Study(folder).add(more, do="level"),
        lambda: Study(folder).undo(),
    )
    for text in [*mutations([good], 30), *(edited(good, generator) for _ in range(40))]:
        for step in steps:
            file.write_text(text, encoding="utf-8")
            try:
                step()
            except InputError:
                refused += 1
                assert file.read_bytes().decode().split() == text.split()
        assert tables.items() <= contents(folder / "tables").items()
    assert refused > 100


def test_a_missing_table_is_named_and_can_be_taken_back(folder):
    (folder / "tables" / Study(folder).status().entries[1].file).unlink()
    with pytest.raises(InputError, match=r"dose\.csv"):
        Study(folder).learn()
    Study(folder).undo()
    assert len(Study(folder).table()) == 60


def test_damaged_costs_are_prices_or_get_a_message(tmp_path):
    texts = [
        "variable,intervene,measure,per_row,remark\nA,5.5,1,0.01,dear\nB,inf,0,,\n",
        'Variable;Measure;Intervene\r\n"A";1,5;1.000,5\r\nB;;1e3\r\n',
    ]
    sources = [{"A": value} for value in ODD_VALUES] + [{"variable": ["A"], "measure": [10**400]}]
    for number, text in enumerate(mutations(texts, 300, words=["A", "measure", "-inf"])):
        sources.append(tmp_path / f"{number}.csv")
        sources[-1].write_text(text, encoding="utf-8")
    read = []
    for source in [*sources, *ODD_VALUES]:
        with suppress(InputError):
            read.append(read_costs(source, "AB"))
    assert 30 < len(read) < len(sources)
    assert all(price >= 0 for own in read for price in own.intervene + own.measure + own.per_row)
