"""Files as other programs write them."""

import gzip
import io
import pickle
import random
import sys
import zipfile
from datetime import date, datetime, timedelta

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from scipy import sparse

from docause.base.errors import InputError
from docause.tables.reading import read_table

AGES = [20.5 + row for row in range(30)]


@pytest.fixture
def read(tmp_path):
    def reader(saved, name="t.csv", **options):
        (tmp_path / name).write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        return read_table(tmp_path / name, **options)

    return reader


def days(*when):
    return (datetime(*when) - datetime(1970, 1, 1)) / timedelta(days=1)


@pytest.mark.parametrize(
    "header",
    [
        'Q1,Q2\n"Smoke?\nEver?",Age\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n',
        "Q1,Q2,ResponseId\nSmoke?,Age,Response ID\n",
    ],
)
def test_qualtrics_further_header_rows_are_skipped(read, header):
    rows = "".join(
        f"{'yn'[row % 2]},{age}{',R' * ('Resp' in header)}\n" for row, age in enumerate(AGES)
    )
    table = read(header + rows)
    assert (table["Q1"].states, table["Q2"].values.tolist()) == (("n", "y"), AGES)


@pytest.mark.parametrize("mark", [".", ".a", ".Z", "._", "\\N", "#NV", "#N/D", "#SAKNAS!", "NA"])
def test_a_programs_missing_mark_is_missing_in_every_kind_of_column(read, mark):
    rows = [
        f"{['yes', 'no'][i % 2]},{age},{i % 3},{i % 28 + 1:02}mar2020" for i, age in enumerate(AGES)
    ]
    table = read(
        "\n".join(["text,age,score,day,n", *(f"{row},1" for row in rows), f"{mark}," * 4 + "1"])
    )
    assert [column.missing.tolist() for column in table.columns[:4]] == [[False] * 30 + [True]] * 4
    assert (table["text"].states, table["score"].states) == (("no", "yes"), ("0", "1", "2"))


@pytest.mark.parametrize("states", [[".c", ".h", ".py"], ["EU", "NA"], ["+", "-", "."]])
def test_a_state_that_resembles_its_fellows_stays(read, states):
    rows = [f"{states[row % len(states)]},{age}" for row, age in enumerate(["NA", *AGES])]
    assert set(read("\n".join(["state,age", *rows]))["state"].states) == set(states)


@pytest.mark.parametrize("separator", ",; ")
def test_in_rs_files_only_na_without_quotes_is_missing(read, separator):
    rows = ['"region"|"note"|"n"', '"NA"|NA|1', 'NA|"a|NA|b"|NA', '"EU"|"say ""NA"""|2']
    table = read("\n".join(rows).replace("|", separator), "t.txt")
    assert list(table["region"]) == ["NA", None, "EU"]
    assert list(table["note"]) == [None, f"a{separator}NA{separator}b", 'say "NA"']


@pytest.mark.parametrize("error", ["#WERT!", "#¡DIV/0!", "#NOM?", "#ДЕЛ/0!", "Err:502", "#####"])
def test_a_failed_formula_is_reported_in_any_language(read, error):
    with pytest.raises(InputError, match="line 3, column 'a': a spreadsheet's formula failed"):
        read(f"a;b\nyes;1\n{error};2\n#tag!;3\n")


@pytest.mark.parametrize(
    ("form", "first"),
    [
        ("{:02}mar2022", days(2022, 3, 1)),
        ("{:02}MAR22", days(2022, 3, 1)),
        ("{:02}mar2022 18:00:00", days(2022, 3, 1, 18)),
        ("{:02}MAR2022:06:00:00.000", days(2022, 3, 1, 6)),
        ("20{:02}m3", days(2001, 3, 1)),
        ("MAR20{:02}", days(2001, 3, 1)),
        ("20{:02}q2", days(2001, 4, 1)),
        ("Q4 20{:02}", days(2001, 10, 1)),
        ("2021w{}", days(2021, 1, 1)),
        ("2021-W{:02}", days(2021, 1, 4)),
        ("{}:30", 1.5 / 24),
        ("3{}:00:36", 31.01 / 24),
        ("1:{:02}:00 PM", (13 + 1 / 60) / 24),
        ("-1 days {:02}:00:00", -23 / 24),
    ],
)
def test_dates_periods_and_durations_are_days(form, first):
    values = read_table({"x": [form.format(number) for number in range(1, 16)]})["x"].values
    assert values[0] == pytest.approx(first)
    assert (np.diff(values) > 0).all()


def test_a_sheets_durations_are_not_dates(tmp_path):
    spans = [0.25 + 7.125 * row for row in range(12)]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["span", "shift", "day"])
        columns = [(spans, "[h]:mm"), ([0.25, 0.5] * 6, "hh:mm"), (range(44000, 44012), "d.m.yy")]
        for place, (cells, form) in enumerate(columns):
            sheet.write_column(1, place, cells, book.add_format({"num_format": form}))
    table = read_table(tmp_path / "t.xlsx")
    assert table["span"].values == pytest.approx(spans)
    assert table["shift"].states == ("6:00:00", "12:00:00")
    assert table["day"].values[0] == days(2020, 6, 18)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_utf_16(tmp_path, encoding):
    from docause.api.sources import open_table
    from docause.tables.options import TableOptions

    (tmp_path / "t.txt").write_bytes("\ufeffcity\tn\r\nŁódź\t1\r\nx -> y\t2\r\n".encode(encoding))
    assert list(open_table(tmp_path / "t.txt", TableOptions())["city"]) == ["Łódź", "x -> y"]


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "a,b\n1,2\n")
    return content.getvalue()


OTHER_KINDS = {
    "ZIP archive": zipped("t.csv"),
    "Excel workbook": zipped("xl/workbook.xml"),
    "gzip": gzip.compress(b"a,b\n1,2\n"),
    "pickle": pickle.dumps([1, 2]),
    "SQLite": b"SQLite format 3\0\x10",
    "PDF": b"%PDF-1.7\n%\xe2\xe3\n",
    "Stata": b"<stata_dta><header>\0",
    "web page": b"<!DOCTYPE html>\n<html>a,b</html>",
    "JSON": b'{"a": 1, "b": 2}\n{"a": 2, "b": 3}\n',
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_another_kind_of_file_is_named(read, kind):
    with pytest.raises(InputError, match=rf"t\.csv: is .*{kind}"):
        read(OTHER_KINDS[kind])


SURVEY = pd.DataFrame(
    {
        "smokes": [1.0, 2.0, np.nan] * 10,
        "mood": [1.0, 2.0, 3.0] * 10,
        "age": AGES,
        "town": ["Oslo", "Genève"] * 15,
        "day": [date(2020, 1, 1 + row) for row in range(30)],
    }
)
LABELS = {"smokes": {1: "yes", 2: "no"}, "mood": {1: "low", 3: "high"}}


@pytest.mark.parametrize(
    ("name", "write"), [("t.dta", pyreadstat.write_dta), ("t.sav", pyreadstat.write_sav)]
)
def test_value_labels_are_states_unless_they_only_mark_a_scale(tmp_path, name, write):
    write(SURVEY, path := tmp_path / name, variable_value_labels=LABELS)
    table = read_table(path)
    assert list(table["smokes"]) == ["yes", "no", None] * 10
    assert table["mood"].states == ("1", "2", "3")
    assert any("3 (high)" in note for note in table.notes)
    assert (table["age"].values.tolist(), table["town"].states) == (AGES, ("Genève", "Oslo"))
    assert table["day"].values[0] == days(2020, 1, 1)
    assert read_table(path, missing=2)["smokes"].states == ("yes",)
    assert read_table(path, continuous="smokes")["smokes"].values[:2].tolist() == [1, 2]


def test_declared_missing_codes_are_missing(tmp_path):
    frame = pd.DataFrame({"age": [*AGES, 999], "n": [1.0] * 31})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", missing_ranges={"age": [999]})
    coded = frame.assign(age=[*AGES, "a"])
    pyreadstat.write_dta(coded, tmp_path / "t.dta", missing_user_values={"age": ["a"]})
    pyreadstat.write_xport(frame.replace(999, np.nan), tmp_path / "t.xpt")
    for name in ("t.sav", "t.dta", "t.xpt"):
        assert read_table(tmp_path / name)["age"].values == pytest.approx(
            [*AGES, np.nan], nan_ok=True
        )


def test_statas_short_floats_keep_their_spelling(tmp_path):
    pd.DataFrame({"dose": np.float32([0.1, 0.2, np.nan])}).to_stata(tmp_path / "t.dta")
    assert list(read_table(tmp_path / "t.dta")["dose"]) == ["0.1", "0.2", None]


def test_a_missing_library_names_the_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"t\.sav: .* SPSS needs pyreadstat; .*docause\[formats\]"):
        read(b"$FL2", "t.sav")


def test_feather_gives_the_frames_table(tmp_path):
    SURVEY.iloc[[3, 1, 0, *range(4, 30)]].to_feather(tmp_path / "t.feather")
    table = read_table(tmp_path / "t.feather")
    assert table.names == tuple(SURVEY)
    assert table["age"].values[:2].tolist() == [23.5, 21.5]


@pytest.mark.parametrize("layout", ["array", "csr_matrix", "csc_matrix"])
def test_anndata_gives_its_matrix_and_its_annotations(tmp_path, layout):
    matrix = np.arange(60.0).reshape(30, 2) * (np.arange(30) % 4 > 0)[:, None]
    with h5py.File(tmp_path / "t.h5ad", "w") as file:
        if layout == "array":
            file["X"] = matrix
        else:
            for part in ("data", "indices", "indptr"):
                file[f"X/{part}"] = getattr(getattr(sparse, layout)(matrix), part)
            file["X"].attrs.update({"encoding-type": layout, "shape": matrix.shape})
        file["var/symbol"], file["obs/guide/categories"] = ["TP53", "MYC"], ["MYC"]
        file["obs/guide/codes"] = np.array([-1, 0] * 15, np.int8)
        file["obs/batch/values"], file["obs/batch/mask"] = [1, 2, 0] * 10, [False, False, True] * 10
        file["var"].attrs["_index"] = "symbol"
        file["obs"].attrs.update({"column-order": ["guide", "batch"], "encoding-version": "0.2.0"})
        file["obs/guide"].attrs["encoding-type"] = "categorical"
        file["obs/batch"].attrs["encoding-type"] = "nullable-integer"
    table = read_table(tmp_path / "t.h5ad", intervened="guide")
    assert np.array_equal(np.column_stack([table["TP53"], table["MYC"]]), matrix)
    assert list(table["batch"]) == ["1", "2", None] * 10
    assert table.rows_where_cut("MYC").tolist() == [False, True] * 15


@pytest.mark.parametrize("ending", ["dta", "sav", "sas7bdat", "xpt", "feather", "h5ad"])
def test_a_file_that_is_not_what_its_name_says_is_refused(read, ending):
    with pytest.raises(InputError, match=rf"t\.{ending}: not a whole"):
        read("a,b\n" + "1,2\n" * 500, f"t.{ending}")


def test_a_damaged_parquet_file_gives_a_message_and_no_other_text(read, capfd):
    pl.from_pandas(SURVEY).write_parquet(whole := io.BytesIO(), compression="uncompressed")
    chance, messages = random.Random(0), []
    for _ in range(400):
        damaged = bytearray(whole.getvalue())
        for _ in range(3):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        try:
            read(bytes(damaged), "t.parquet")
        except InputError as error:
            messages.append(str(error))
    assert all("t.parquet" in message for message in messages)
    assert len(messages) > 100
    assert capfd.readouterr().err == ""
