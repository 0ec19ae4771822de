import gzip
import struct
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from docause.base.errors import InputError
from docause.tables.export import write_table
from docause.tables.reading import read_table
from docause.tables.table import Categorical, Continuous, Regime
from tests.capped import run_capped
from tests.fuzzing import mutations

HEADER = ["dose", "colour", "grade", "day", "knockout"]
ROWS = [
    [f"{1000 + 37.25 * i}", ["red", "green", "Genève"][i % 3], str(i % 4), f"2024-02-{i + 5:02}", t]
    for i, t in enumerate(["", "", "dose", "colour;grade"] * 5)
]


def text(rows=ROWS, header=HEADER, separator=",", end="\n"):
    def cell(value):
        return f'"{value}"' if separator in value or (separator == " " and not value) else value

    return "".join(separator.join(map(cell, row)) + end for row in [header, *rows])


def changed(column, change):
    return [[change(c) if at == column else c for at, c in enumerate(row)] for row in ROWS]


def with_cell(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = value
    return rows


def content(table):
    columns = {c.name: (type(c), [str(cell) for cell in c]) for c in table.columns}
    return columns, [table.regimes[code] for code in table.regime_codes]


@pytest.fixture
def read(tmp_path):
    def reader(saved, name="t.csv", **options):
        (tmp_path / name).write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        return read_table(tmp_path / name, **options)

    return reader


@pytest.fixture
def clean(read):
    return content(read(text(), intervened="knockout"))


def test_columns_get_their_types_and_rows_their_regimes(read):
    table = read(text(), intervened="knockout")
    assert table.names == ("dose", "colour", "grade", "day")
    assert table["dose"].values[:2].tolist() == [1000, 1037.25]
    assert table["colour"].states == ("Genève", "green", "red")
    assert table["grade"].states == ("0", "1", "2", "3")
    assert table["day"].values[0] == (date(2024, 2, 5) - date(1970, 1, 1)).days
    assert table.regimes == (Regime(), Regime(("colour", "grade")), Regime(("dose",)))
    assert table.rows_where_cut("grade").tolist() == [False, False, False, True] * 5


def european(number):
    return f"{float(number):,.2f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "tabs": text(separator="\t"),
    "spaces": text(separator=" "),
    "decimal commas": text(changed(0, lambda c: c.replace(".", ",")), separator=";"),
    "thousands commas": text(changed(0, lambda c: f"{float(c):,.2f}")),
    "thousands points": text(changed(0, european), separator=";"),
    "byte-order mark": "\ufeff" + text(end="\r\n"),
    "old Mac line ends": text(end="\r"),
    "title": "Trial 4, spring\n\n" + text(),
    "padded title": "Trial 4,,,,\n" + text(),
    "details": "Exported by,Ann\nVersion,2\n\n" + text(),
    "separator line": "sep=;\n" + text(separator=";"),
    "empty rows": text(end="\n,,,,\n  \n"),
    "empty column": text(end=",\n"),
    "index": text([[str(i), *row] for i, row in enumerate(ROWS)], ["", *HEADER]),
    "row names": text([[f"r{i}", *row] for i, row in enumerate(ROWS)]),
    "stray spaces": text(separator=" , "),
    "letter case": text(with_cell(3, 1, "RED")),
    "full stop": text(with_cell(3, 1, "red.")),
    "row of dashes": text([["-", "", "-", "", ""], *ROWS]),
    "target's letter case": text(changed(4, str.upper)),
    "decomposed accents": text().replace("è", "e\u0300"),
    "whole numbers with a point": text(changed(2, lambda c: c + ".0")),
    "day first": text(changed(3, lambda c: f"{c[8:]}.02.2024")),
    "month first": text(changed(3, lambda c: f"2/{int(c[8:])}/2024")),
    "month's name": text(changed(3, lambda c: f"{int(c[8:])} Feb 2024")),
    "month's name first": text(changed(3, lambda c: f"February {int(c[8:])}, 2024")),
    "midnight": text(changed(3, lambda c: c + "T00:00:00")),
    "totals": text([*ROWS, ["Total", "", "30", "", ""]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(read, clean, form):
    assert content(read(SAVED[form], intervened="knockout")) == clean


def test_packed_and_otherwise_encoded_files_give_the_clean_result(read, clean):
    packed = read(gzip.compress(text().encode()), "t.CSV.gz", intervened="knockout")
    latin = read(text().encode("cp1252"), encoding="cp1252", intervened="knockout")
    assert content(packed) == content(latin) == clean


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_give_the_clean_result(tmp_path, clean, library):
    frame = library.read_csv(tmp_path / "t.csv")
    assert content(read_table(frame, intervened="knockout")) == clean


def test_a_sheet_keeps_every_digit_and_reports_a_stray_cell(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for name, last in (("good", 2e-12), ("bad", "<LOD"), ("broken", None)):
            sheet = book.add_worksheet(name)
            sheet.write_row(2, 1, ["level", "code"])
            sheet.write_column(3, 1, [*np.linspace(1, 2, 1500), last])
            sheet.write_column(3, 2, ["007", "7"] * 750 + ["7"])
        sheet.write_formula(1503, 1, "=1/0", None, "#DIV/0!")
    table = read_table(tmp_path / "t.xlsx", sheet="good")
    assert table["level"].values == pytest.approx([*np.linspace(1, 2, 1500), 2e-12], 1e-14, 0)
    assert set(table["code"].states) == {"007", "7"}
    with pytest.raises(InputError, match="row 1504, column 'level': '<LOD' is not a number"):
        read_table(tmp_path / "t.xlsx", sheet="bad")
    with pytest.raises(InputError, match=r"row 1504, column 'level': .* failed with #DIV/0!"):
        read_table(tmp_path / "t.xlsx", sheet="broken")
    accepted = read_table(tmp_path / "t.xlsx", sheet="broken", missing="#DIV/0!")
    assert accepted["level"].missing.sum() == 1
    with pytest.raises(InputError, match="several sheets"):
        read_table(tmp_path / "t.xlsx")


def test_a_failed_formula_in_an_open_document_sheet_is_reported(tmp_path):
    cells = [
        'office:value-type="string"><text:p>x</text:p>',
        'office:value-type="float" office:value="1.5">',
        'office:value-type="string" office:string-value=""><text:p>#DIV/0!</text:p>',
    ]
    rows = "".join(
        f"<table:table-row><table:table-cell {cell}</table:table-cell></table:table-row>"
        for cell in cells
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
    with pytest.raises(InputError, match=r"row 3, column 'x': .* failed with #DIV/0!"):
        read_table(tmp_path / "t.ods")


def test_huge_amounts_are_numbers_and_long_codes_are_not(tmp_path):
    columns = {
        "molecules": [6.02e23 * i for i in range(1, 21)],
        "rupiah": [3**i for i in range(14, 34)],
        "code": [str(10**17 + 1000 * i) for i in range(20)],
    }
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for place, (name, cells) in enumerate(columns.items()):
            sheet.write_column(0, place, [name, *cells])
    pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
    for file in (tmp_path / "t.xlsx", tmp_path / "t.csv"):
        table = read_table(file)
        assert table["molecules"].values == pytest.approx(columns["molecules"], 1e-14)
        assert table["rupiah"].values.tolist() == columns["rupiah"]
        assert list(table["code"]) == columns["code"]
        assert read_table(file, continuous="code")["code"].values[0] == 1e17


def binary_workbook(path, rows):
    """An .xlsb file of texts, in which None stands for #DIV/0!."""

    def record(kind, content=b""):
        return bytes([kind, *[1] * (kind > 127), len(content)]) + content

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = record(0x94, bytes(16)) + record(0x91)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", number))
        for place, cell in enumerate(row):
            kind, content = (3, b"\7") if cell is None else (6, wide(cell))
            sheet += record(kind, struct.pack("<I4x", place) + content)
    with zipfile.ZipFile(path, "w") as book:
        listed = record(0x9C, bytes(8) + wide("r") + wide("s"))
        book.writestr("xl/workbook.bin", listed + record(0x90) + record(0x84))
        book.writestr("xl/_rels/workbook.bin.rels", '<Relationship Id="r" Target="worksheets/s"/>')
        book.writestr("xl/worksheets/s", sheet + record(0x92))
    return path


def test_a_failed_formula_in_a_binary_workbook_is_not_taken_for_a_blank(tmp_path):
    whole = binary_workbook(tmp_path / "t.xlsb", ["ab", "12", "34"])
    assert list(read_table(whole)["b"]) == ["2", "4"]
    with pytest.raises(InputError, match=r"row 3, column 'b': .* failed formula; save .* \.xlsx"):
        read_table(binary_workbook(tmp_path / "t.xlsb", ["ab", "12", ["3", None]]))


def test_a_sheet_of_notes_is_passed_over(tmp_path, caplog):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Read me").write_column(0, 0, ["About", "Our data"])
        sheet = book.add_worksheet("Data")
        for row, cells in enumerate([["A title"], ["a", "b"], [1, 2], [3, 4]]):
            sheet.write_row(row, 0, cells)
    assert read_table(tmp_path / "t.xlsx").names == ("a", "b")
    assert not caplog.records


def test_a_name_finds_its_column_however_its_accents_are_stored():
    assert read_table({"caf\u00e9": [1], "x": [2]}, exclude="Cafe\u0301").names == ("x",)


def test_several_files_are_one_table_whatever_their_columns(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z\n" + "".join(f"{i},yes,a\n" for i in range(8)))
    (tmp_path / "b.csv").write_text("Y;X;set\n" + "".join(f"YES;{i};x\n" for i in range(8, 12)))
    table = read_table([tmp_path / "a.csv", tmp_path / "b.csv"], intervened="set")
    assert table["x"].values.tolist() == list(range(12))
    assert table["y"].states == ("yes",)
    assert list(table["z"]) == ["a"] * 8 + [None] * 4
    assert table.rows_where_cut("x").tolist() == [False] * 8 + [True] * 4


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        (["AA", "Aa", "aa"], {"AA", "Aa", "aa"}),
        (["AaBb", "AABB", "aabb"], {"AaBb", "AABB", "aabb"}),
        (["007", "7", "8"], {"007", "7", "8"}),
        (["NA", "EU", "None"], {"NA", "EU", "None"}),
        (["1", "NA", "2.0"], {"1", "2"}),
        (["0", "1", "3+"], {"0", "1", "3+"}),
        (["no", "No", "no", "yes"], {"no", "yes"}),
        (["a", "", "b"], {"a", "b"}),
    ],
)
def test_which_cells_are_states(cells, states):
    assert set(read_table({"x": cells * 3})["x"].states) == states


def test_options_override_the_types():
    columns = {"few": np.arange(40) % 3, "many": np.arange(40) % 20, "id": np.arange(40)}
    assert [type(c) for c in read_table(columns).columns] == [Categorical, Continuous, Continuous]
    table = read_table(columns, categorical=["many"], continuous=["FEW"], exclude=["id"])
    assert [type(c) for c in table.columns] == [Continuous, Categorical]
    assert table["many"].states == tuple(map(str, range(20)))


def test_a_column_of_targets_is_never_taken_for_a_variable(read):
    assert len(read(text(header=[*HEADER[:4], "intervened"])).regimes) == 3
    with pytest.raises(InputError, match=r"'knockout' holds the names of other columns"):
        read(text())
    with pytest.raises(InputError, match="holds 'dosis'; did you mean 'dose'"):
        read_table({"dose": [1, 2], "intervened": ["", "dosis"]})


BAD = {
    "": "t.csv: the file is empty",
    "a,b\n": "t.csv: the table has no rows",
    "a,b,a\n1,2,3\n": "the column name 'a' is repeated",
    "a,b\n1,2\na,b\n3,4\n": "line 3: the header is repeated",
    "a,,c\n1,2,3\n4,5,6\n": "column 2 has no name",
    "a,b,c\n1,2,3\n\n4,5\n7,8,9\n": "line 4: the row has 2 cells, but the header has 3",
    "a,b\n1,2\n3,4,5\n6,7\n": "line 3: the row has 3 cells, but the header has 2",
    'a,b\n1,"x\ny"\n2,"z\n3,4\n': "line 4: a quoted cell doesn't end",
    "a;b\n1,234;x\n2,500;y\n": "line 2, column 'a': '1,234' may have a decimal mark",
    "a,b\n01/02/2024,x\n03/02/2024,y\n": "line 2, column 'a': in the date '01/02/2024'",
    "a,b\n" + "A,1\nB,2\n" * 30 + "a,1\n": "line 62, column 'a': 'a' is rare",
    "a,b\n" + "1,x\n2,y\n" * 30 + "l,x\n": "line 62, column 'a': 'l' is not a number",
    text(with_cell(6, 0, "<LOD")): "line 8, column 'dose': '<LOD' is not a number",
    text(with_cell(6, 3, "soon")): "line 8, column 'day': 'soon' is not a date",
    text(with_cell(6, 4, "dosis")): "line 8, column 'knockout': unknown target 'dosis'; did you",
    "a,b\n1,\0\n": "line 2: holds a NUL character",
    text().encode("cp1252"): "line 4: not UTF-8 text",
}


@pytest.mark.parametrize("saved", BAD, ids=BAD.values())
def test_bad_input_names_the_place_and_the_cause(read, saved):
    with pytest.raises(InputError) as caught:
        read(saved, intervened="knockout" if "knockout" in str(saved) else None)
    assert BAD[saved] in str(caught.value)


def test_unknown_files_and_columns_get_the_nearest_name(read, tmp_path):
    with pytest.raises(InputError, match="unknown column 'knockot'; did you mean 'knockout'"):
        read(text(), intervened="knockot")
    with pytest.raises(InputError, match=r"no such file; did you mean 't\.csv'"):
        read_table(tmp_path / "tt.csv")


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet"])
def test_a_written_table_reads_back_the_same(tmp_path, name):
    states = ["=SUM(A1)", "</script>", '"q"', "-x", "a,b", "'=x", ""]
    table = read_table({"=p<0.05": states * 2, "y": np.linspace(-1, 1, 14)}, do=["y"])
    write_table(table, tmp_path / name)
    back = read_table(tmp_path / name)
    assert content(back)[0]["y"] == content(table)[0]["y"]
    assert back.regimes == table.regimes
    assert list(back["=p<0.05"]) == list(table["=p<0.05"])
    if name == "t.csv":
        assert not any(line[0] == "=" for line in (tmp_path / name).read_text().splitlines())


def test_damaged_files_are_read_or_refused_with_a_message(read):
    outcomes = set()
    for saved in mutations(SAVED.values(), 400, words=["Total", "T24:00", "%", "\x1c"]):
        try:
            outcomes.add(len(read(saved, intervened="knockout")) <= len(ROWS) + 10)
        except InputError as error:
            outcomes.add(type(error) if "t.csv" in str(error) else str(error))
    assert outcomes == {True, InputError}


def test_every_public_table_is_read_whole(data):
    for path in sorted(data.glob("**/*.?sv")):
        table = read_table(path, categorical=["intervened"] * (path.name == "conditions.csv"))
        assert len(table) == len(path.read_text().strip().splitlines()) - 1
    coded = read_table(data / "sachs/sachs.interventional.txt", intervened="INT")
    assert content(coded) == content(read_table(data / "sachs/sachs_discrete.csv"))


def lines(row, count=20):
    return "".join(f"{row(i)}\n" for i in range(1, count + 1))


PAIRS = lines(lambda i: f"{'xy'[i % 2]},{i * 1.5}")


@pytest.mark.parametrize(
    "saved",
    [
        "My study, spring 2024\n\na,b\n" + PAIRS,
        "My study, spring 2024, second run\na,b\n" + PAIRS,
        "a,b\n\n" + PAIRS,
        "a,b\n" + PAIRS + ",\nSource: our lab,\nDo not share,\n",
        "a,b\n" + PAIRS.replace("x", "x\u200b", 1),
        "a,b\n" + PAIRS.replace("\n", " %\n"),
        "a,b\n" + PAIRS.replace(",", ",$"),
        "# a b\n" + PAIRS.replace(",", " "),
    ],
)
def test_titles_remarks_and_units_are_not_data(read, saved):
    assert content(read(saved, "t.txt")) == content(read("a,b\n" + PAIRS))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (lines(lambda i: f"{i * 1.5},{i * 0.25}"), "line 1: holds numbers where"),
        ("a,b\n" + lines(lambda i: f"{i * 1.5 if i > 12 else '<LOD'},x"), "line 2, .*'<LOD'"),
        ("a,b\n05,x\n" + lines(lambda i: f"{i * 1.5},x"), "line 2, .*'05' is not a number"),
        ("a,b\nsoon,x\n" + lines(lambda i: f"2020-01-{i},x"), "line 2, .*'soon' is not a date"),
        ("a\tb\n" + lines(lambda i: f"{i},250\tx"), "line 2, .*may have a decimal mark"),
        ('a,b\n1.234,"1,2"\n2.345,"1,3"\n', "line 2, .*may have a decimal mark"),
    ],
)
def test_what_would_change_a_columns_meaning_is_refused(read, saved, message):
    with pytest.raises(InputError, match=message):
        read(saved)


def test_dates_in_any_mixture_of_spellings_and_zones_are_days():
    spelled = ["1970-01-14", "15/01/70", "16 Jan 1970", "1970-01-17T07:00:00+01:00", "NA"]
    values = read_table({"day": spelled, "x": [1] * 5}, continuous="day")["day"].values
    assert values == pytest.approx([13, 14, 15, 16.25, np.nan], nan_ok=True)


def test_a_frames_numbers_stay_the_numbers_that_they_are():
    frame = pd.DataFrame(
        {
            "Unnamed: 0": [0, 1, 2],
            "short": pd.array([0.1, None, 0.2], "Float32"),
            "boxed": pd.Series([1.234, pd.NA, -999], dtype=object),
            "lists": ["1,5", "2,5", "3"],
            "span": pd.to_timedelta([1, 36, None], "h"),
            7: [1, 2, 3],
        }
    )
    for source in (frame, frame.to_dict("list"), frame.to_dict("records")):
        table = read_table(source, exclude=7, missing=[-999], continuous="span")
        assert table.names == ("short", "boxed", "lists", "span")
        assert list(table["boxed"]) == ["1.234", None, None]
        assert table["span"].values == pytest.approx([1 / 24, 1.5, np.nan], nan_ok=True)
    assert read_table(frame)["short"].states == ("0.1", "0.2")
    assert read_table({"x": np.ma.array([1, 2], mask=[0, 1])})["x"].states == ("1",)
    assert read_table({"x": ["1.5", "-999.0"]}, missing=-999)["x"].states == ("1.5",)


@pytest.mark.parametrize("option", ["exclude", "categorical"])
def test_a_column_called_intervened_obeys_the_options(option):
    table = read_table({"a": [1, 2], "intervened": ["", "a"]}, **{option: ["intervened"]})
    assert table.regimes == (Regime(),)
    assert ("intervened" in table) == (option == "categorical")


def test_several_tables_are_typed_as_one_would_be():
    days = [f"1970-01-{day:02}" for day in range(1, 17)]
    for cut in (8, 15):
        table = read_table([{"day": days[:cut]}, {"day": days[cut:]}])
        assert table["day"].values.tolist() == list(range(16))
    with pytest.raises(InputError, match="row 31, column 'x': '<LOD' is not a number"):
        read_table([{"x": [1, 2, 3] * 10}, {"x": ["<LOD"]}])


@pytest.mark.parametrize("form", ["%Y-%m", "%m/%Y", "%b %Y", "%B %Y"])
def test_many_months_are_days_and_a_few_stay_states(form):
    months = [date(2023 + number // 12, 1 + number % 12, 1) for number in range(15)]
    cells = [month.strftime(form) for month in months]
    days = [(month - date(1970, 1, 1)).days for month in months]
    assert read_table({"month": cells})["month"].values.tolist() == days
    assert set(read_table({"month": cells[:5]})["month"].states) == set(cells[:5])


def test_spans_of_years_are_not_months():
    seasons = [f"20{year:02}-{year + 1:02}" for year in range(20)]
    assert read_table({"season": seasons})["season"].states == tuple(seasons)


def test_a_column_of_many_numbers_still_obeys_the_options(read):
    saved = "a;b\n" + lines(lambda i: f"{i},50;{-999 if i == 3 else 'NA' if i == 4 else i}", 30)
    table = read(saved, missing=[-999])
    assert (table["a"].values[0], table["b"].missing.sum()) == (1.5, 2)
    assert table.notes == ("read 'NA' as missing in 'b'",)
    assert read(saved, categorical="a")["a"].states[0] == "1.5"


@pytest.mark.parametrize(
    ("saved", "options", "first"),
    [
        ("a,b\n" + lines(lambda i: f"   {i}.250,x"), {}, 1.25),
        ("a;b\n" + lines(lambda i: f"{i}.250;{i},5"), {}, 1250),
        ("a;b\n" + lines(lambda i: f"{i},250;{i},5"), {}, 1.25),
        ("a;b\n" + lines(lambda i: f"{i},250;{i}.5"), {}, 1250),
        ("a;b\n" + lines(lambda i: f"{i}.250;x"), {"decimal": ","}, 1250),
    ],
    ids=range(5),
)
def test_the_table_or_an_option_settles_three_digits_after_a_mark(read, saved, options, first):
    assert read(saved, **options)["a"].values[0] == first


def test_a_categorical_column_keeps_spellings_of_one_number_apart():
    table = read_table({"version": ["1.1", "1.10", "1.2"]}, categorical="version")
    assert list(table["version"]) == ["1.1", "1.10", "1.2"]


def test_files_are_read_without_loading_polars_or_pandas(tmp_path):
    (tmp_path / "t.csv").write_text("Title\n\n" + text(header=[*HEADER[:4], "intervened"]))
    write_table(tmp_path / "t.csv", tmp_path / "t.parquet")
    program = (
        "import docause, sys; docause.read_table(['t.csv', 't.parquet']);"
        "print({'polars', 'pandas'} & set(sys.modules))"
    )
    assert run_capped(program, cwd=tmp_path).stdout == "set()\n"


def test_a_date_beyond_the_calendar_is_refused(tmp_path):
    days = pl.Series("day", [0, 2**31 - 1], pl.Int32).cast(pl.Date)
    days.to_frame().write_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="column 'day': holds a value that can't be spelled"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize("encoding", ["utf-9", "\0", [1], "hex"])
def test_an_unknown_encoding_is_refused(read, encoding):
    with pytest.raises(InputError, match="unknown text encoding"):
        read(text(), encoding=encoding)


def test_a_table_remembers_the_columns_that_were_left_out():
    first = {"A": [1, 2], "Id": ["p", "q"], "B": ["", ""], "C": ["", ""]}
    table = read_table([first, {"A": [2, 1], "C": [0, 1]}], exclude="id")
    assert table.set_aside == {"B": "empty", "Id": "excluded"}
    assert table.select(["A"]).take(slice(1)).set_aside == table.set_aside


def test_an_unknown_target_under_intervened_does_not_make_it_a_variable():
    cells = {"A": [1, 2, 3], "intervened": ["", "", "Temperature"]}
    with pytest.raises(InputError, match="'Temperature', which names no column"):
        read_table(cells)
    assert "intervened" in read_table(cells, categorical="intervened")
