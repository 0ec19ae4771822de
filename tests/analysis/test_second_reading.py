import numpy as np
import pytest

from benchmarks.jobs.check import SHAPES, random_system
from docause.analysis.second_reading import repaired_graphs
from docause.api.asking import ask
from docause.graphs.graph import Graph
from docause.identification.query_parser import parse_query

EFFECT = "E(Y | do(X=1)) - E(Y | do(X=0))"


def confounded(strength=1.0):
    z, w, a, b = np.random.default_rng(0).standard_normal((4, 3_000))
    x = z + a
    return {"Z": z, "X": x, "Y": x + strength * z + w + b, "W": w}


@pytest.mark.parametrize("drawn", ["Z -> X; X -> Y", "Z -> Y; X -> Y", "Z; X -> Y"])
def test_an_undrawn_confounder_gives_bounds_that_hold_the_truth(drawn):
    found = ask(Graph.parse(drawn), EFFECT, data=confounded())
    assert (found.value, found.reason) == (None, "graph")
    assert [one.value for one in found.readings] == pytest.approx([1, 1.5], abs=0.08)
    assert found.interval[0] < 1 < found.interval[1]
    assert "Z ->" in found.readings[0].condition
    assert "refute" in found.caveats[0]


def test_readings_that_agree_give_the_repaired_value_and_a_wider_interval():
    found = ask("Z -> X; X -> Y", EFFECT, data=confounded(0.3))
    assert found.value == pytest.approx(1, abs=0.08)
    assert found.interval[0] < 1 < 1.15 < found.interval[1]


def test_an_effect_that_the_graph_denies_is_not_reported_as_zero():
    found = ask("Z -> X; Z -> Y", EFFECT, data=confounded())
    assert found.value is None
    assert found.bounds == pytest.approx((0, 1), abs=0.08)


def test_a_violation_that_the_answer_does_not_rest_on_changes_nothing():
    found = ask("Z -> X; Z -> Y; X -> Y; W", EFFECT, data=confounded())
    assert found.value == pytest.approx(1, abs=0.08)
    assert not found.readings
    assert not found.caveats


def test_an_instrument_that_shares_a_measured_cause_with_the_outcome():
    w, u, z, a, b = np.random.default_rng(1).standard_normal((5, 3_000))
    x = (z := z + w) + u + a
    rows = {"W": w, "Z": z, "X": x, "Y": x + u + 2 * w + b}
    found = ask("Z -> X; X -> Y; X <-> Y; W -> Y", EFFECT, data=rows)
    assert [one.value for one in found.readings] == pytest.approx([1, 2], abs=0.15)


def test_true_graphs_have_no_second_reading():
    fired = 0
    for shape in SHAPES:
        for seed in range(10):
            graph, table = random_system(shape, 8, 500, seed)
            cause, _, outcome = graph.edges[0]
            fired += len(repaired_graphs(graph, parse_query(f"P({outcome} | do({cause}))"), table))
    assert fired <= 1
