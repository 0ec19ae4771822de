"""Direct and indirect effects, against enumeration over response types and simulators' truths."""

import json
import random
from itertools import combinations

import numpy as np
import pytest

import docause
from docause import Graph, InputError
from tests.oracles.response_types import Units

TOTAL = "E(Y | do(X=1)) - E(Y | do(X=0))"
PLAIN = "C -> X -> M -> Y; C -> M; C -> Y; X -> Y"
WITNESS = f"{PLAIN}; X -> L -> M; L -> Y"


def counted(units, mediators):
    """The natural direct and indirect effects, unit by unit."""
    treated, untreated = units.world({"X": 1}), units.world({"X": 0})
    crossed = units.world({"X": 1} | {name: untreated[name] for name in mediators})["Y"].mean()
    return crossed - untreated["Y"].mean(), treated["Y"].mean() - crossed


def random_graph(seed, hidden):
    generator, order = random.Random(seed), ["C", "X", "A", "M", "B", "Y"]
    edges = {(a, "->", b) for a, b in combinations(order, 2) if generator.random() < 0.5}
    edges |= {(a, "<->", b) for a, b in generator.sample([*combinations(order, 2)], hidden)}
    return Graph(sorted(edges | {("X", "->", "M"), ("M", "->", "Y")}), nodes=order)


def rows(seed=0, size=3000, *, moved=0.0):
    """The direct effect is 1 and the indirect 2.5, unless X moves L."""
    c, u, v, w, e = np.random.default_rng(seed).normal(size=(5, size))
    x = (c + 1.7 * u > 0) * 1
    late = moved * (x + w)
    m = x + c / 2 + late / 2 + v
    data = {"C": c, "X": x, "M": m, "Y": x + (2 + x / 2) * m + late + c + e}
    return data | {"L": late} if moved else data


def holds(span, truth):
    return span[0] - 1e-9 <= truth <= span[1] + 1e-9


def test_networks_agree_with_enumeration_and_bounds_hold_the_truth():
    verdicts = []
    for seed in range(24):
        graph = random_graph(seed, 0)
        between = set(graph.descendants("X")) & set(graph.ancestors("Y"))
        mediators = sorted({"M", *[name for name in "AB"[seed % 3 :] if name in between][:1]})
        units = Units(graph, seed, types=4)
        network, named = docause.fit(graph, units.table(), prior=0), ", ".join(mediators)
        for truth, words in zip(counted(units, mediators), ("not through", "through"), strict=True):
            answer = docause.ask(network, f"{TOTAL} {words} {named}")
            assert holds(answer.bounds or (answer.value,) * 2, truth), (graph, named)
            assert answer.identified == docause.ask(graph, f"{TOTAL} {words} {named}").identified
            verdicts.append(answer.identified)
    assert 0.5 < np.mean(verdicts) < 1


def test_rows_with_hidden_causes_give_the_truth_or_bounds_around_it():
    errors = []
    for seed in range(16):
        units = Units(graph := random_graph(seed, 1), seed, types=4)
        answer = docause.ask(graph, f"{TOTAL} not through M", data=units.table())
        truth = counted(units, ["M"])[0]
        assert holds(answer.interval, truth), graph
        errors += [abs(answer.value - truth)] if answer.identified else []
    assert 4 <= len(errors) < 16
    assert max(errors) < 0.01


def test_the_parts_have_the_interaction_and_add_up_to_the_total():
    data = rows()
    direct, indirect, total = (
        docause.ask(PLAIN, f"{TOTAL} {ending}", data=data)
        for ending in ("not through M", "through M", "")
    )
    assert holds(direct.interval, 1)
    assert holds(indirect.interval, 2.5)
    assert direct.value + indirect.value == pytest.approx(total.value)
    assert holds(indirect.mediation.proportion.interval, 2.5 / 3.5)
    assert (
        json.loads(json.dumps(direct.to_json()))["mediation"]["indirect"]["value"] == indirect.value
    )
    assert "proportion mediated" in str(direct)


def test_the_weights_mend_a_regression_of_the_outcome_that_is_wrong():
    c, u, v, e = np.random.default_rng(0).normal(size=(4, 20_000))
    m = (x := (c + 1.7 * u > 0) * 1) + v
    data = {"C": c, "X": x, "M": m, "Y": x + 2 * np.sin(9 * m * c) + m + e}
    assert holds(docause.ask(PLAIN, f"{TOTAL} not through M", data=data).interval, 1)


def test_a_dose_and_a_ratio():
    c, u, v, e = np.random.default_rng(1).normal(size=(4, 3000))
    m = 1 + (x := c + u) + v
    data = {"C": c, "X": x, "M": m, "Y": 4 + x + m + x * m / 2 + c + e}
    assert holds(docause.ask(PLAIN, f"{TOTAL} through M", data=data).interval, 1.5)
    parts = docause.ask(PLAIN, f"{TOTAL.replace('-', '/')} through M", data=data).mediation
    assert holds(parts.direct.interval, 6.5 / 5)
    assert parts.direct.value * parts.indirect.value == pytest.approx(parts.total.value, rel=0.01)


def test_a_recanting_witness_leaves_only_the_interventional_effects():
    data = rows(moved=1.0)
    answer = docause.ask(WITNESS, f"{TOTAL} through M", data=data)
    assert (answer.identified, answer.value, answer.mediation) == (False, None, None)
    assert "X moves L" in answer.notes[0]
    assert holds(answer.interventional.direct.interval, 2)
    assert holds(answer.interventional.indirect.interval, 2.5 * 1.5)
    assert "Interventional effects" in str(answer)
    assert holds(docause.ask(WITNESS, f"{TOTAL} not through L, M", data=data).interval, 1)


def test_a_graph_alone_gives_the_mediation_formula():
    formula = docause.ask(PLAIN, f"{TOTAL} not through M").formula
    assert "P(C) P(M | C, X=0) E(Y | C, M, X=1)" in formula
    assert docause.ask(f"{PLAIN}; M <-> Y", f"{TOTAL} through M").reason == "hidden cause"


def test_a_learned_graph_has_a_value_only_once_the_order_is_known():
    data, query = rows(size=1500), f"{TOTAL} through M"
    data["Y"] = data["X"] + data["M"] + data["C"] + np.random.default_rng(5).normal(size=1500)
    unsure = docause.ask(data, query)
    assert unsure.value is None
    assert unsure.mediation is None
    assert any("M" in pair for pair in unsure.questions)
    known = docause.learn(data, knowledge="C before X; X before M; M before Y")
    assert holds(docause.ask(known, query).interval, 1)
    with pytest.raises(InputError, match="C is no mediator: C comes before X"):
        docause.ask(known, f"{TOTAL} through C")


def test_weights_missing_cells_and_clusters():
    data, query = rows(size=6000), f"{TOTAL} through M"
    draws = np.random.default_rng(1).random((2, 6000))
    chances = np.where(data["M"] > 1, 0.9, 0.2)
    survey = {name: own[draws[0] < chances] for name, own in (data | {"w": 1 / chances}).items()}
    assert holds(docause.ask(PLAIN, query, data=survey, row_weights="w").interval, 2.5)
    gaps = data | {"Y": np.where(draws[1] < chances, data["Y"], np.nan)}
    assert holds(docause.ask(PLAIN, query, data=gaps).interval, 2.5)
    once = rows(size=500)
    copies = {name: own.repeat(4) for name, own in (once | {"u": np.arange(500)}).items()}
    error = docause.ask(PLAIN, query, data=copies, unit="u").standard_error
    assert error == pytest.approx(docause.ask(PLAIN, query, data=once).standard_error, rel=0.25)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("through C", "C is no mediator: no path leads from X to C"),
        ("through K", "K is no mediator: no path leads from K to Y"),
        ("through M among K=1", "can't go with the condition K=1"),
        ("through N", "unknown variable 'N'"),
    ],
)
def test_bad_input_gets_a_message(ending, message):
    with pytest.raises(InputError, match=message):
        docause.ask(f"{PLAIN}; X -> K", f"{TOTAL} {ending}")
