import numpy as np
import pytest

from docause.discovery.missing_values.partial_experiments import split_off_partial
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.markov_equivalence import cpdag
from docause.tables.combining import concat
from tests.oracles.labs import binary, linear

SYSTEM = "A -> B; B -> C; C -> D; P -> R; Q -> R; R -> S"


def learned(*tables):
    return learn_table(concat(tables), Settings(jobs=1))


@pytest.mark.parametrize("make", [binary, linear])
@pytest.mark.parametrize("held", [False, True])
def test_a_few_columns_orient_their_edges_and_leave_the_rest_alone(make, held):
    system = make(SYSTEM)
    observed = system.sample(2000, seed=1)
    value = ("yes" if make is binary else 2.0) if held else None
    rows = system.sample(2000, do={"B": value}, seed=2).select("ABC")
    assert len(split_off_partial(concat([observed, rows]))[1]) == 1
    before, after = learned(observed), learned(observed, rows)
    assert before.support.best == cpdag(system.graph)
    assert after.support.best.edges == system.graph.edges
    assert after.why("P", "R").split(" Yet")[0] == before.why("P", "R").split(" Yet")[0]


@pytest.mark.parametrize("make", [binary, linear])
def test_dependence_through_a_column_that_was_left_out_makes_no_edge(make):
    system = make(SYSTEM)
    rows = system.sample(50_000, do={"A": None}, seed=2).select("ACPS")
    found = learned(system.sample(1000, seed=1), rows)
    assert {frozenset(edge[::2]) for edge in found.graph.edges} == {
        frozenset(edge[::2]) for edge in system.graph.edges
    }


def test_a_measured_family_gains_the_edge_that_the_observed_rows_miss():
    system = linear(SYSTEM, 0.15)
    observed = system.sample(100, seed=1)
    rows = system.sample(5000, do={"P": None}, seed=2).select("PQRS")
    assert not learned(observed).graph.edges_between("P", "R")
    assert ("P", "->", "R") in learned(observed, rows).graph.edges


def test_the_order_of_the_rows_changes_nothing():
    system = linear(SYSTEM, 0.3)
    rows = system.sample(60, do={"B": None}, seed=2).select("ABC")
    table = concat([system.sample(200, seed=1), rows])
    first, second = learned(table), learned(table.take(np.random.default_rng(0).permutation(260)))
    assert first.graph == second.graph
    assert dict(first.confidences) == dict(second.confidences)
