import json
from dataclasses import fields

from docause.discovery.confidence.support import Strength
from docause.discovery.relations import Determined, Equivalence, HiddenFactor
from docause.discovery.result import Discovery
from docause.formats.files import load, save
from docause.formats.json.document import to_json
from docause.graphs.graph import Graph


def test_json_keeps_all_of_a_learned_result(tmp_path):
    kept = {
        "graph": Graph.parse("B -> A; C -> A"),
        "confidences": {("A", "B"): 0.97, ("B", "C"): 0.01},
        "notes": ("a note",),
        "targets": {"drug": ("A",)},
        "set_aside": {"id": "different in every row"},
        "score": -12.5,
        "determined": (Determined("A", ("B", "C"), "A = B + C", ("B",)),),
        "equivalences": (
            Equivalence((("B",), ("C",)), "A"),
            Equivalence((("A",), ("B",)), "C", 9.5),
        ),
        "plausible": ((0b110, 0, 0), (0, 0b001, 0)),
        "arrows": {("B", "A"): 0.9},
        "pag": Graph.parse("B o-> A; C o-> A"),
        "tolerance": 0.05,
        "lags": 2,
        "true_levels": True,
        "strengths": {("A", "C"): Strength(-0.4, signed=True)},
        "factors": (HiddenFactor("factor 1", {"A": 0.5, "C": -0.25}),),
    }
    save(Discovery(**kept), tmp_path / "saved.json")
    loaded = load(tmp_path / "saved.json")
    assert {field: getattr(loaded, field) for field in kept} == kept
    assert {field.name for field in fields(Discovery)} - kept.keys() == {
        "blocks",  # of the table's rows
        "constraints",
        "explain",
        "presences",
        "support",  # tests/discovery/test_calibration.py stores one
        "table",
    }
    record = json.loads((tmp_path / "saved.json").read_text())
    assert record == to_json(loaded)
    assert record["edges"][0] == {"from": "B", "mark": "->", "to": "A", "confidence": 0.97}
    assert (record["format"], record["determined"][0]["by"]) == (2, ["B", "C"])
    assert record["equivalences"][0] == {"sets": [["B"], ["C"]], "for": "A", "lead": None}
