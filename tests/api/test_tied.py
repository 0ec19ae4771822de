import numpy as np

import docause
from docause.api import answers


def test_past_the_limit_on_tied_graphs_the_bounds_hold_in_any_graph(monkeypatch):
    chance = np.random.default_rng(0)
    cause = chance.integers(2, size=4000)
    effect = cause ^ (chance.random(4000) < 0.2)
    found = docause.learn({"cause": cause, "copy": 1 - cause, "effect": effect})
    query = "P(effect=1 | do(copy=0))"
    low, high = docause.ask(found, query).bounds
    monkeypatch.setattr(answers, "MOST_GRAPHS", 1)
    answer = docause.ask(found, query)
    seen = np.mean((cause == 1) & (effect == 1))
    manski = seen, seen + np.mean(cause == 0)
    assert np.allclose(answer.bounds, manski, atol=0.01)
    assert answer.bounds[0] < low < high < answer.bounds[1]
    assert any("any graph" in note for note in answer.notes)


def test_a_code_and_its_label_are_one_cause():
    chance = np.random.default_rng(0)
    code = chance.integers(2, size=4000)
    effect = code ^ (chance.random(4000) < 0.2)
    rows = {"code": code, "label": np.where(code, "on", "off"), "effect": effect}
    for name, state in (("code", 1), ("label", "on")):
        query = f"P(effect=1 | do({name}={state}))"
        assert abs(docause.ask(rows, query).bounds[1] - 0.8) < 0.02
        assert abs(docause.ask(rows, query, knowledge=f"{name} before effect").value - 0.8) < 0.02
