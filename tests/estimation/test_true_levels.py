"""Effects of causes that are measured with error, against a simulator's own slopes."""

import json

import numpy as np
import pytest
from scipy.special import ndtr

import docause

CONTRAST = "E({1} | do({0}=1)) - E({1} | do({0}=0))"
HUBS = "; ".join(f"{hub} before {hub}0, {hub}1, {hub}2" for hub in "xmy")


@pytest.fixture(scope="module")
def rows():
    """z -> x -> m -> y and z -> y, each with three further effects. Only z is ever shifted, and
    every column is measured with an error as large as its own noise."""
    chance, count = np.random.default_rng(0), 4000
    shifted = np.arange(count) < 600
    levels = {"z": chance.normal(size=count) - 2 * shifted}
    levels["x"] = 0.8 * levels["z"] + chance.normal(size=count)
    levels["m"] = 0.8 * levels["x"] + chance.normal(size=count)
    levels["y"] = 0.75 * levels["m"] + 0.8 * levels["z"] + chance.normal(size=count)
    for name in [f"{hub}{n}" for hub in "zxmy" for n in range(3)]:
        levels[name] = 0.8 * levels[name[0]] + chance.normal(size=count)
    measured = {name: own + chance.normal(size=count) for name, own in levels.items()}
    return measured | {"shifted": np.where(shifted, "z", "").tolist()}


@pytest.fixture(scope="module")
def found(rows):
    return docause.learn(rows, jobs=1, knowledge="z before x before m before y; " + HUBS)


@pytest.mark.parametrize(
    ("query", "truth"),
    [
        (CONTRAST.format("x", "y"), 0.6),
        (CONTRAST.format("x", "x0"), 0.8),
        (CONTRAST.format("z", "y"), 1.28),
        (CONTRAST.format("z", "y") + " through x", 0.48),
        (CONTRAST.format("z", "y") + " not through x", 0.8),
        ("E(y | do(x+=1))", 0.6),
        ("E(y | do(x=1, z=-1))", -0.2),
        ("P(m>1 | do(x=2))", ndtr(0.6 / 2**0.5)),
    ],
)
def test_the_interval_holds_the_true_levels_effect(found, query, truth):
    answer = docause.ask(found, query)
    low, high = answer.interval
    assert low < truth < high < low + 0.5
    assert "error of measurement" in str(answer)


@pytest.mark.parametrize("dropped", ["notes", "true_levels"])
def test_a_saved_result_answers_alike(found, rows, tmp_path, dropped):
    docause.save(found, path := tmp_path / "found.json")
    stored = json.loads(path.read_text())
    del stored[dropped]
    path.write_text(json.dumps(stored))
    query = CONTRAST.format("x", "y")
    assert (
        docause.ask(tmp_path / "found.json", query, data=rows).rows
        == docause.ask(found, query).rows
    )


@pytest.mark.parametrize("query", ["E(y | do(x=40))", "E(y | do(x=1), z0=1)"])
def test_what_cannot_be_corrected_gets_no_number(found, query):
    answer = docause.ask(found, query)
    assert answer.value is None
    assert "measured with error" in str(answer)
