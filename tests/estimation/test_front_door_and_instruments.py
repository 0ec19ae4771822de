"""The front door and instruments, with continuous variables."""

import random
from itertools import combinations

import numpy as np
import pytest

from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.graphs.separation import representative, separated
from docause.identification.adjustment import find_instruments
from docause.identification.estimand import Estimand
from docause.tables.combining import concat
from docause.tables.table import Regime
from tests.oracles.continuous import CONTRAST, near, noises, table_of
from tests.oracles.graphs import random_dag

FRONT_DOOR = Graph.parse("X -> M -> Y; X <-> Y")
INSTRUMENT = Graph.parse("Z -> X -> Y; X <-> Y")


@pytest.mark.parametrize("binary", [False, True])
def test_the_front_door(binary):
    u, a, b, c, _ = noises(5)
    x = u + a > 0 if binary else u + a
    m = 2 * x + b
    found = answer(FRONT_DOOR, CONTRAST, table=table_of(X=x, M=m, Y=1.5 * m + 2 * u + c))
    assert near(found, 3, 0.5)
    assert "by the front door, M" in found.notes


@pytest.mark.parametrize("dose", [False, True])
@pytest.mark.parametrize(
    ("outcome", "width"),
    [
        (lambda m, u, c: m * (1 + 2 * u) + m * m * u + c, 0.7),
        (lambda m, u, c: m + u + c > 0, 0.05),
    ],
)
def test_the_front_door_lets_the_mediator_act_differently_in_each_unit(dose, outcome, width):
    u, a, b, c, _ = noises(0, 20_000)
    x = (u + a) / 1.5 if dose else u + a > 0
    table = table_of(X=x, M=x + b, Y=outcome(x + b, u, c))
    u, b, c, *_ = noises(1, 300_000)
    for level in (0, 1):
        found = answer(FRONT_DOOR, f"E(Y | do(X={level}))", table=table)
        assert near(found, outcome(level + b, u, c).mean(), width)


def test_the_front_door_averages_over_the_cause_within_each_level_of_a_covariate():
    u, z, a, b, c = noises(1, 10_000)
    x = u + z + a > 0.5
    m = x * (1 + z / 2) + b
    graph = Graph.parse("X -> M -> Y; X <-> Y; Z -> X; Z -> M; Z -> Y")
    table = table_of(Z=z, X=x, M=m, Y=m * (1 + 2 * u + z) + c)
    assert near(answer(graph, CONTRAST, table=table), 1.5, 0.6)


@pytest.mark.parametrize("trial_rows", [10, 6000])
def test_an_experiment_on_the_cause_answers_unless_it_is_a_pilot(trial_rows):
    u, a, b, c, _ = noises(3, 600)
    x = u + a > 0
    seen = table_of(X=x, M=2 * x + b, Y=2 * x + b + u + c)
    u, a, b, c, _ = noises(4, trial_rows)
    trial = table_of(Regime(("X",)), X=a > 0, M=2 * (a > 0) + b, Y=2 * (a > 0) + b + u + c)
    found = answer(FRONT_DOOR, CONTRAST, table=concat([seen, trial]))
    assert near(found, 2, 0.2 if trial_rows > 100 else 1.5)
    assert ("do(X=1)" in found.formula) == (trial_rows > 100)


def test_a_mediator_that_copies_the_cause_opens_no_front_door():
    u, a, b, *_ = noises(2, 500)
    table = table_of(X=u + a, M=2 * (u + a), Y=a + 3 * u + b)
    assert not answer(FRONT_DOOR, CONTRAST, table=table).identified
    apart = answer(FRONT_DOOR, CONTRAST, table=table_of(X=u > 0, M=6 * (u > 0) + a, Y=a + u + b))
    assert apart.value is None
    assert any("overlap fails" in note for note in apart.notes)


@pytest.mark.parametrize("binary", [False, True])
def test_an_instrument_states_its_further_assumption_and_must_be_strong(binary):
    u, z, a, b, noise = noises(6)
    x = z + u + a > 0 if binary else z + u + a
    y = 2 * x + 2 * u + b
    found = answer(INSTRUMENT, CONTRAST, table=table_of(Z=z, X=x, Y=y))
    assert near(found, 2, 0.8)
    assert any("same in every unit" in text for text in found.assumptions)
    assert not answer(INSTRUMENT, CONTRAST, table=table_of(Z=noise, X=x, Y=y)).identified


def test_an_instrument_gives_no_value_if_the_rows_refute_its_assumption():
    u, z, a, b, _ = noises(6)
    x = z + u + a
    found = answer(INSTRUMENT, CONTRAST, table=table_of(Z=z, X=x, Y=x + x**2 / 2 + u + b))
    assert found.value is None
    assert any("the rows refute" in note for note in found.notes)


def test_an_instrument_that_needs_a_curved_covariate_is_seldom_refuted_and_covers():
    graph, inside = Graph.parse("Z -> X -> Y; X <-> Y; C -> Z; C -> Y"), []
    for seed in range(400):
        u, c, a, b, d = noises(seed, 1000)
        z = c**2 + a
        x = z + u + b
        table = table_of(C=c, Z=z, X=x, Y=x + c**2 + u + d * (1 + np.abs(c)))
        found = answer(graph, CONTRAST, table=table)
        inside.append(found.identified and found.interval[0] < 1 < found.interval[1])
    assert sum(inside) >= 368


def test_an_instruments_other_path_to_the_outcome_is_blocked_by_a_covariate():
    z, w, u, x, y = noises(5)
    w, x = w + z, x + z + u
    table = table_of(Z=z, W=w, X=x, Y=y + 0.5 * x + w + u)
    assert near(
        answer(Graph.parse("Z -> X -> Y; X <-> Y; Z -> W -> Y"), CONTRAST, table=table), 0.5, 0.2
    )


def test_instruments_are_found_where_some_covariates_make_one():
    generator = random.Random(0)
    for _ in range(150):
        dag = random_dag(generator, 6, 0.4)
        if not dag.edges:
            continue
        x, _, y = generator.choice(dag.edges)
        graph = Graph([*dag.edges, (x, "<->", y)], nodes=dag.nodes)
        apart = Graph([e for e in graph.edges if e[:2] != (x, "->")], nodes=dag.nodes)
        free = set(dag.nodes) - set(dag.names(reach(dag.node_set([x]), dag.links.children)))
        valid = [
            (z, set(given))
            for z, _, head in dag.edges
            for size in range(5)
            for given in combinations(free - {z}, size)
            if head == x and separated(apart, z, y, given)
        ]
        goal = Estimand(graph.node_set([y]), graph.node_set([x]))
        found = find_instruments(representative(graph), goal, 0)
        assert (found is None) == (not valid)
        for z in graph.names(found.nodes) if found else ():
            assert (z, set(graph.names(found.covariates))) in valid
