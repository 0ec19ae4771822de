"""SAS's value labels. No open library writes a catalogue, so its reader is mocked."""

from types import SimpleNamespace

import pandas as pd
import pytest

import docause

pyreadstat = pytest.importorskip("pyreadstat")


@pytest.fixture
def path(tmp_path):
    frame = pd.DataFrame({"sex": [1.0, 2.0] * 10})
    pyreadstat.write_xport(frame, tmp_path / "t.xpt", variable_format={"sex": "SEX6."})
    (tmp_path / "formats.sas7bcat").write_bytes(b"damaged" * 300)
    return tmp_path / "t.xpt"


def test_a_format_with_a_width_finds_its_labels(path, monkeypatch):
    catalogue = SimpleNamespace(value_labels={"SEX": {1.0: "female", 2.0: "male"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: ({}, catalogue))
    assert docause.read_table(path)["sex"].states == ("female", "male")


def test_a_damaged_catalogue_is_named(path):
    with pytest.raises(docause.InputError, match=r"formats\.sas7bcat: not a whole"):
        docause.read_table(path)
