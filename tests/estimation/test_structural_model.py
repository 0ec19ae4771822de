"""Any identified formula on fitted mechanisms, against the simulators' true effects."""

import numpy as np
import pytest

from docause.estimation.answering import answer
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from tests.oracles.continuous import CONTRAST, near, noises, table_of

NAPKIN = "W -> Z -> X -> Y; W <-> X; W <-> Y"
NAMED = AskSettings(estimator="structural-model")


def test_the_napkin_with_continuous_covariates_is_everyones_effect():
    u, v, a, b, c = noises(0, 1500)
    w = u + v + a / 2
    z = w / 2 + b
    x = z + u + 1.5 * c > 0
    y = x * (1 + v) + v + noises(1, 1500)[0]
    found = answer(Graph.parse(NAPKIN), CONTRAST, table=table_of(W=w, Z=z, X=x, Y=y))
    assert near(found, 1, 0.6)
    assert "compliers" not in found.query
    assert y[x].mean() - y[~x].mean() > found.interval[1]


@pytest.mark.parametrize(
    "text",
    [
        NAPKIN,
        "A -> X -> B -> Y; A -> B; X <-> Y; A <-> Y",
        "X -> A -> B -> Y; A -> Y; X <-> B",
    ],
)
def test_a_linear_system_gives_the_sum_over_its_paths(text):
    graph, generator = Graph.parse(text), np.random.default_rng(0)
    weights, noise = np.zeros((len(graph.nodes),) * 2), generator.normal(size=(4, 800))
    for a, mark, b in graph.edges:
        if mark == "->":
            weights[graph.index[b], graph.index[a]] = 0.7
        else:
            noise[[graph.index[a], graph.index[b]]] += generator.normal(size=800)
    total = np.linalg.inv(np.eye(4) - weights)
    table = table_of(**dict(zip(graph.nodes, total @ noise, strict=True)))
    found = answer(graph, CONTRAST, table=table, settings=NAMED)
    assert near(found, total[graph.index["Y"], graph.index["X"]], 0.4)


def test_a_line_does_not_speak_for_a_state_that_a_number_rules_out():
    z, a, *_ = noises(2, 500)
    table = table_of(Z=z, X=z > 0, Y=z + (z > 0) + a)
    found = answer(Graph.parse("Z -> X -> Y; Z -> Y"), CONTRAST, table=table, settings=NAMED)
    assert (found.value, found.reason) == (None, "overlap")
