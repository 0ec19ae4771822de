"""From text to cells and numbers, against the rows that were written and Python's `float`."""

import csv
import io
import random

import numpy as np
import pytest

from docause import read_table
from docause.base.errors import InputError
from docause.tables.files.delimited import text_cells
from docause.tables.numbers import parse_numbers
from docause.tables.raw import as_text


def cells_of(text, separator=","):
    return text_cells(f"sep={separator}\n{text}", "t", spaces_may_separate=False)


@pytest.mark.parametrize("absent", [[], ["NA"]])
@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("form", ["{!r}", "{:.2f}", "{:.18e}", "{:.25f}"])
def test_numbers_are_rounded_as_python_rounds_them(form, mark, absent):
    chance = np.random.default_rng(0)
    values = chance.normal(size=2000) * 10.0 ** chance.integers(-6, 5, 2000)
    cells = [form.format(value) for value in values.tolist()]
    cells += ["0.5", "-0.0", "450359962737049.65", "0.9999999999999999999"]
    (column,) = cells_of("\n".join(["x", *cells, *absent]).replace(".", mark), ";").columns
    assert (column.mark, column.others) == (mark, absent)
    assert column.values.tolist()[: len(cells)] == list(map(float, cells))


def test_a_cell_is_a_plain_number_only_if_its_text_is_that_number():
    chance, checked = random.Random(0), 0
    odd = [
        "".join(chance.choices("0019..--+e,_", k=chance.choice([1, 2, 3, 5, 17])))
        for _ in range(400)
    ]
    for cell in [*odd, "null", "true", "[1]", "1]", "1e999", "1" * 16, "1" * 400]:
        lines = ["x", *(str(place + 0.25) for place in range(30)), cell]
        (column,) = cells_of("\n".join(lines), ";").columns
        if np.isnan(column.values[-1]):
            assert cell in column.others
        else:
            assert column.values[-1] == parse_numbers([cell], column.mark)[0], cell
            checked += 1
    assert checked > 30


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_each_row_keeps_its_cells_and_its_line(quoting):
    chance = random.Random(0)
    pieces = ["a", "é", "1", ",", '" ,', "x\ny", "two words"]
    rows = [
        ["".join(chance.choices(pieces, k=chance.randrange(4))) for _ in "abc"] for _ in range(900)
    ]
    writer = csv.writer(saved := io.StringIO(), quoting=quoting, lineterminator="\n")
    writer.writerows([["p", "q", "r"], *rows])
    cells = cells_of(saved.getvalue())
    assert [row for _, row in cells.rows()] == list(filter(any, rows))
    lines = np.cumsum([3, *(1 + "".join(row).count("\n") for row in rows)]).tolist()
    assert cells.lines.tolist() == [
        line for line, row in zip(lines, rows, strict=False) if any(row)
    ]


@pytest.mark.parametrize("rows", [5, 198, 199, 200, 399, 400, 450])
def test_the_end_of_a_table_is_read_alike_wherever_it_falls(rows):
    text = "a,b\n" + "x,1\n" * rows
    assert len(as_text(cells_of(f"{text}\nSource: our lab\nDo not share\n").columns[0])) == rows
    with pytest.raises(InputError, match=f"t, line {rows + 3}: the row has 3 cells"):
        cells_of(f"{text}y,2,3\n")
    with pytest.raises(InputError, match=f"t, line {rows + 3}: a quoted cell doesn't end"):
        cells_of(f'{text}y,"2\nz,3\n')


@pytest.mark.parametrize(
    ("usual", "odd", "value"),
    [
        ("{} ms", "1.25 s", 1250),
        ("{}ms", "2 mins", 120_000),
        ("{} MiB", "1.5 GiB", 1536),
        ("{} req/s", "1.2K req/s", 1200),
        ("{} °C", "-3 °C", -3),
        ("{} kg", "500 g", 0.5),
    ],
)
def test_numbers_may_carry_a_unit_and_its_multiples(usual, odd, value):
    column = read_table({"x": [*map(usual.format, range(20)), odd, ""]})["x"]
    assert column.values == pytest.approx([*range(20), value])


def test_only_zero_may_lack_its_unit():
    molar = read_table({"x": ["0.0", *map("{} M".format, range(1, 20))]})["x"]
    assert molar.values.tolist() == list(range(20))
    assert "306 K" in read_table({"x": ["290", *map("{} K".format, range(300, 320))]})["x"].states


def test_a_word_among_amounts_is_a_state_unless_it_is_rare():
    doses = [*map("{} mg".format, range(1, 20))]
    assert "placebo" in read_table({"x": [*doses, "placebo"]})["x"].states
    with pytest.raises(InputError, match="'lost' is not a number"):
        read_table({"x": [*doses * 10, "lost"]})


@pytest.mark.parametrize("spelling", ["{}A", "{}th", "{} Main Street"])
def test_codes_that_start_with_a_number_are_no_amounts(spelling):
    assert len(read_table({"x": [*map(spelling.format, range(4, 20))]})["x"].states) == 16


def test_negatives_as_accounts_write_them():
    values = parse_numbers(["(1,200.5)", "0.25-", "(1)", "65-"], ".")
    assert np.array_equal(values, [-1200.5, -0.25, np.nan, np.nan], equal_nan=True)
