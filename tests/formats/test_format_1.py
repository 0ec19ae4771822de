"""Files that an earlier docause wrote open whole. Never write them again; add new ones."""

import json
from pathlib import Path

import pytest

from docause.formats.files import load
from docause.formats.json.document import to_json

FOLDER = Path(__file__).with_name("format_1")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("graph", "Graph"),
        ("result", "Discovery"),
        ("network", "Network"),
        ("confounded", "ConfoundedNetwork"),
    ],
)
def test_every_stored_field_is_kept(name, kind):
    model = load(file := FOLDER / f"{name}.json")
    stored, kept = json.loads(file.read_text("utf-8")), to_json(model)
    assert type(model).__name__ == kind
    assert (stored.pop("format"), kept["format"]) == (1, 2)
    for key in ("edges", "absent", "mechanisms"):  # their items may have gained fields
        pairs = zip(stored.get(key, []), kept.get(key, []), strict=True)
        kept[key] = [{field: new[field] for field in old} for old, new in pairs]
    assert {key: kept[key] for key in stored} == stored


def test_stored_numbers_keep_their_meaning():
    found, network = load(FOLDER / "result.json"), load(FOLDER / "network.json")
    assert (found.confidence("B", "A"), found.plausible) == (0.97, ((0b110, 0, 0),))
    assert network.tables["T"].counts.tolist() == [[3, 1], [1, 3]]
    assert network.lines["Y"].weights.ravel() == pytest.approx([1.5, -0.5])
