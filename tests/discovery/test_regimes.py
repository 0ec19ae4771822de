"""Soft interventions, conditions with unknown targets, missing cells and missing columns."""

from itertools import combinations

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import METHODS, Settings
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag
from docause.models.imputation import Imputer
from docause.tables.combining import concat
from docause.tables.reading import read_table
from docause.tables.table import Regime
from tests.oracles.simulated import KINDS, blanked, simulate

CHAIN = Graph.parse("A -> B -> C -> D")
TREE = Graph.parse("A -> B -> C -> D; B -> E -> F")
COLLIDER = Graph.parse("A -> B -> D -> E; C -> D")


def learn(table, **options):
    return learn_table(table, Settings(jobs=1, **options))


def conditions(kind, names, rows=2000):
    """A table from TREE in which each named condition secretly shifts some variables."""
    return concat(
        [
            simulate(TREE, rows, kind, Regime(condition=name), seed=seed, secretly=targets)
            for seed, (name, targets) in enumerate(names.items())
        ]
    )


@pytest.mark.parametrize("method", ["order", "ges", "exact", "pc"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_soft_intervention_orients_its_edges_and_makes_up_none(method, kind):
    shifted = simulate(TREE, 3000, kind, Regime(shifted=("C", "F")), seed=3)
    found = learn(concat([simulate(TREE, 3000, kind, seed=2), shifted]), method=method)
    assert found.graph == cpdag(TREE, [["C", "F"]])
    assert all(found.why(a, b).isprintable() for a, b in combinations(TREE.nodes, 2))
    assert {name for pair in found.confidences for name in pair} == set(TREE.nodes)


def test_shifting_both_ends_alike_leaves_their_edge_open():
    pair = Graph.parse("A -> B")
    shifted = simulate(pair, 2000, regime=Regime(shifted=("A", "B")), seed=1)
    assert learn(concat([simulate(pair, 2000), shifted])).graph == cpdag(pair)


def test_a_shift_of_three_rows_orients_nothing():
    shifted = simulate(CHAIN, 3, regime=Regime(shifted=("A",)), seed=1)
    found = learn(concat([simulate(CHAIN, 2000), shifted]))
    assert found.graph == cpdag(CHAIN)
    assert "left open" in found.why("A", "B")


def test_a_shift_with_nothing_to_compare_it_with_orients_nothing():
    assert learn(simulate(CHAIN, 2000, regime=Regime(shifted=("B",)))).graph == cpdag(CHAIN)


@pytest.mark.parametrize("kind", KINDS)
def test_the_targets_of_conditions_are_inferred(kind):
    found = learn(conditions(kind, {"": "", "drug": "C", "heat": "AF", "placebo": ""}))
    assert found.targets == {"drug": ("C",), "heat": ("A", "F"), "placebo": ()}
    assert found.graph == cpdag(TREE, ["C", ["A", "F"]])
    assert "the condition 'drug' was found to act on C" in found.notes
    assert "the condition drug changed C" in found.why("B", "C")
    assert {len(dag) for dag in found.plausible} == {6}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_infers_targets(method):
    found = learn(conditions("continuous", {"": "", "drug": "D"}), method=method)
    assert "D" in found.targets["drug"]
    assert found.graph.nodes == TREE.nodes


def test_the_baseline_is_the_untouched_condition_unless_one_is_named():
    table = conditions("continuous", {"a": "C", "b": "", "c": "F", "d": "A"})
    found = learn(table, score="gaussian")
    assert found.targets == {"a": ("C",), "c": ("F",), "d": ("A",)}
    assert any("with 'b'" in note for note in found.notes)
    assert learn(table, baseline="a").targets["b"] == ("C",)
    with pytest.raises(InputError, match="unknown condition 'aa'; did you mean 'a'"):
        learn(table, baseline="aa")
    with pytest.raises(InputError, match="the table has none"):
        learn(simulate(CHAIN, 50), baseline="a")


@pytest.mark.parametrize("kind", KINDS)
def test_filled_cells_have_the_joint_distribution_of_the_real_ones(kind):
    table = simulate(COLLIDER, 6000, kind)
    imputer = Imputer(blanked(table, 0.4), np.random.default_rng(0))
    imputer.run(COLLIDER.links.parents, 20)

    def correlations(rows):
        return np.corrcoef([getattr(c, "codes", getattr(c, "values", None)) for c in rows.columns])

    assert correlations(imputer.filled()) == pytest.approx(correlations(table), abs=0.05)


@pytest.mark.parametrize("method", ["order", "ges", "pc"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_fifth_of_the_cells_missing(method, kind):
    assert learn(blanked(simulate(COLLIDER, 4000, kind), 0.2), method=method).graph == cpdag(
        COLLIDER
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_mostly_missing_mediator_is_not_bypassed(kind):
    found = learn(blanked(simulate(CHAIN, 4000, kind), 0.8, "B"))
    assert found.graph == cpdag(CHAIN)
    assert "counts filled cells" in found.why("A", "B")


def test_gaps_that_depend_on_a_measured_effect_make_up_no_edge():
    dag = Graph.parse("A -> C <- B; C -> D")
    table = simulate(dag, 5000, "continuous")
    assert learn(blanked(table, 0.9 * (table["C"].values > 0), "A")).graph == cpdag(dag)


@pytest.mark.parametrize(
    ("method", "kind"), [*(("order", kind) for kind in KINDS), ("ges", "mixed"), ("pc", "mixed")]
)
@pytest.mark.parametrize(
    ("target", "measured", "arrows"),
    [
        ("B", "BC", "A -- B -> C -> D; B -- E -- F"),
        ("B", "AB", "A -> B -> C -> D; B -> E -> F"),
        ("C", "BC", "A -- B -> C -> D; B -- E -- F"),
        ("F", "AF", "A -- B -- C -- D; B -- E -- F"),
    ],
)
def test_an_experiment_orients_only_the_edges_that_it_measured(
    method, kind, target, measured, arrows
):
    experiment = simulate(TREE, 3000, kind, Regime((target,)), seed=1).select(measured)
    found = learn(concat([simulate(TREE, 1500, kind), experiment]), method=method)
    assert found.graph == Graph.parse(f"kind: cpdag; {arrows}")


def test_columns_that_share_no_row_are_left_unsure():
    table = concat([simulate(CHAIN, 2000).select("AB"), simulate(CHAIN, 2000, seed=1).select("BC")])
    found = learn(table)
    assert found.graph.edges_between("A", "C") == [("A", "??", "C")]
    assert found.confidence("A", "C") is None
    assert "No row holds both" in found.why("A", "C")


def test_a_slight_change_is_told_from_a_conditions_main_target():
    a, b, c = np.random.default_rng(0).normal(size=(3, 4000))
    treated = np.arange(4000) % 2
    rows = {"A": a + 0.3 * treated, "B": b + 3 * treated, "C": c, "arm": treated.astype(str)}
    found = learn(read_table(rows, condition="arm"), baseline="0")
    assert found.targets == {"1": ("A", "B")}
    assert "the condition '1' was found to act on B, and far less on A" in found.notes
