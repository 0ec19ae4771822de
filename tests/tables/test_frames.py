"""Python's usual inputs."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from docause.base.errors import InputError
from docause.tables.reading import read_table

ARRAY = np.random.default_rng(0).normal(size=(30, 3))


def test_an_arrays_columns_are_numbered_or_named():
    assert read_table(ARRAY).names == ("0", "1", "2")
    assert np.array_equal(read_table(ARRAY, exclude=0)[2], ARRAY[:, 2])
    assert read_table(ARRAY, do=1).rows_where_cut(1).all()
    twice = read_table([ARRAY, -ARRAY], names=["a", "b", "c"])
    assert np.array_equal(twice["b"], np.append(ARRAY[:, 1], -ARRAY[:, 1]))
    records = np.array([(1.5, "x"), (2.5, "y")], [("dose", float), ("arm", "U1")])
    assert list(read_table(records)["arm"]) == ["x", "y"]
    assert read_table(np.ma.masked_less(ARRAY, 0))[0].missing.sum() > 5


@pytest.mark.parametrize(
    ("source", "names", "message"),
    [
        (ARRAY, ["a", "b"], "needs 3 different names"),
        (ARRAY, ["a", "b", "a"], "needs 3 different names"),
        (ARRAY[0], None, r"has the shape \(3,\)"),
        ({"a": [1]}, ["b"], "names are for an array"),
    ],
)
def test_an_array_that_is_no_table_is_refused(source, names, message):
    with pytest.raises(InputError, match=message):
        read_table(source, names=names)


def test_an_index_is_a_column_only_if_it_has_a_name(tmp_path):
    frame = pd.DataFrame(ARRAY, columns=["a", "b", "c"])
    assert np.array_equal(read_table(frame.set_index(["a", "b"]))["b"], ARRAY[:, 1])
    assert read_table(frame.set_index("a", drop=False)).names == ("a", "b", "c")
    frame.index = pd.MultiIndex.from_arrays([ARRAY[:, 0], ARRAY[:, 1]])
    frame.to_parquet(path := tmp_path / "t.parquet")
    for source in (frame, path, pl.read_parquet(path)):
        assert read_table(source).names == ("a", "b", "c")


def test_long_codes_beside_a_null_stay_apart():
    codes = [2**60, 2**60 + 1, None] * 10
    for column in (
        pd.array(codes, "Int64"),
        pl.Series(codes),
        pl.Series(codes, dtype=pl.Int128),
        codes,
    ):
        frame = {"code": column, "x": ARRAY[:, 0]}
        assert list(read_table(frame)["code"]) == [code and str(code) for code in codes]


def test_columns_of_lists_and_periods_are_set_aside(tmp_path):
    frame = pd.DataFrame({"x": ARRAY[:, 0], "tags": [[1, 2]] * 30, "more": [{"a": 1}] * 30})
    frame.assign(month=pd.period_range("2020", periods=30, freq="M")).to_parquet(tmp_path / "t.pq")
    aside = {"more": "a column of records", "tags": "a column of lists"}
    for source in (frame, pl.from_pandas(frame), frame.to_dict("list")):
        assert read_table(source).set_aside == aside
    assert read_table(tmp_path / "t.pq").set_aside == aside | {"month": "a column of periods"}
    assert read_table(tmp_path / "t.pq", exclude=["tags", "more", "month"]).notes == ()


def test_very_small_and_large_magnitudes_are_kept(tmp_path):
    frame = pl.DataFrame({"small": ARRAY[:, 0] * 1e-300, "large": ARRAY[:, 1] * 1e300})
    frame.write_csv(tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv").to_polars().equals(frame)


def test_long_codes_stay_apart_however_many_they_are():
    codes = 2**60 + 7 * np.arange(1000)
    for column in (codes, pl.Series(codes), pl.Series(codes, dtype=pl.Decimal(20, 0))):
        assert read_table({"code": column})["code"].states == tuple(map(str, codes))
    nanoseconds = 2**60 + 10**9 * np.arange(1000)
    assert np.array_equal(read_table({"t": nanoseconds})["t"].values, nanoseconds.astype(float))


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_what_pandas_keeps_in_a_files_metadata_is_read_without_pandas(tmp_path, kind):
    frame = pd.DataFrame({"x": ARRAY[:, 0], "month": pd.period_range("2020", periods=30, freq="M")})
    frame.index = pd.RangeIndex(1900, 1960, 2, name="year")
    getattr(frame, f"to_{kind}")(path := tmp_path / f"t.{kind}")
    script = (
        "import sys, docause; table = docause.read_table(sys.argv[1]); "
        "print(dict(table.set_aside), table['year'].values[-1], 'pandas' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed == "{'month': 'a column of periods'} 1958.0 False\n"


def test_digits_in_full_width_are_numbers():
    wide = {ord(sign): ord(sign) + 0xFEE0 for sign in "0123456789."}
    column = read_table({"x": [f"{n}.5".translate(wide) for n in range(20)]})["x"]
    assert np.array_equal(column.values, np.arange(20) + 0.5)
