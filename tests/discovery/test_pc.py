import random

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.discovery.constraint_based.pc import learn_pc
from docause.discovery.constraint_based.sepset_candidates import MOST_SETS
from docause.discovery.constraint_based.skeleton import find_skeleton
from docause.discovery.knowledge.rules import Knowledge
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag, essential, list_dags
from docause.stats.independence.independence import ChiSquaredTest, make_test
from docause.stats.independence.oracle import oracle_test
from docause.tables.table import Regime
from tests.oracles.graphs import random_dag
from tests.oracles.systems import coin_test, in_regimes, linear_rows, noisy_copy, table_of


@pytest.mark.parametrize("rule", ["majority", "conservative"])
def test_with_an_oracle_it_returns_the_true_class(rule):
    generator = random.Random(0)
    for _ in range(60):
        dag = random_dag(generator, generator.randint(1, 9), generator.uniform(0.1, 0.6))
        assert learn_pc(oracle_test(dag), colliders=rule).graph == cpdag(dag)


def test_with_an_oracle_it_draws_all_that_experiments_show():
    generator = random.Random(1)
    for _ in range(60):
        dag = random_dag(generator, 7, 0.45)
        targets = [generator.sample(dag.nodes, generator.randint(1, 3)) for _ in range(2)]
        assert learn_pc(oracle_test(dag, experiments=targets)).graph == cpdag(dag, targets)


def test_with_an_oracle_it_draws_all_that_tiers_show():
    generator = random.Random(2)
    for _ in range(40):
        dag = random_dag(generator, 7)
        order = [dag.nodes[node] for node in dag.order]
        rules = Knowledge.of(tiers=[order[:3], order[3:]], required=[e[::2] for e in dag.edges[:1]])
        known = rules.constraints(dag.nodes)
        found = learn_pc(oracle_test(dag), known)
        early = dag.node_set(order[:3])
        shown = [own | early * (not early >> n & 1) for n, own in enumerate(known.required)]
        wanted = essential(dag.links.parents, known=shown)
        assert found.graph == Graph.from_pdag(dag.nodes, wanted)


def test_whatever_the_tests_say_the_result_is_a_class_that_obeys_the_knowledge():
    generator = random.Random(3)
    for seed in range(150):
        test = coin_test(7, seed)
        a, b, *rest = generator.sample(test.names, 5)
        forbidden = [*zip(rest, rest[1:] + rest[:1], strict=True), (a, rest[0]), (rest[0], a)]
        known = Knowledge.of(required=[(a, b)], forbidden=forbidden).constraints(test.names)
        graph = learn_pc(test, known).graph
        member = next(list_dags(graph))
        assert (a, "->", b) in graph.edges
        assert not any(graph.edges_between(*pair) for pair in forbidden[3:])
        assert not {(x, mark, y) for x, y in forbidden for mark in ("->", "--")} & {*graph.edges}
        assert {edge for edge in cpdag(member).edges if edge[1] == "->"} <= {*graph.edges}


def test_it_gives_confidence_and_reasons_from_rows():
    dag = Graph.parse("A -> C; B -> C; C -> D; E -> F")
    found = learn_pc(make_test(table_of(**linear_rows(dag, 2000, 0))))
    assert found.graph == cpdag(dag)
    assert all(0.7 < found.confidence(a, b) <= 1 for a, _, b in dag.edges)
    assert "independent given C (p = 0." in found.why("D", "A")
    assert "independent given nothing else" in found.why("A", "B")
    assert "A and B collide at C" in found.why("C", "A")
    assert "goes on along this edge" in found.why("C", "D")
    assert "Nothing decides" in found.why("E", "F")


def test_knowledge_is_given_as_the_reason():
    test = oracle_test(Graph.parse("A -> B -> C; D"))
    known = Knowledge.of(required=[("D", "C")], forbidden=[("A", "B"), ("A", "D"), ("D", "A")])
    rules = known.constraints(test.names)
    found = learn_pc(test, rules)
    assert found.why("C", "D") == "D -> C: it is required."
    assert "A -> B is ruled out" in found.why("A", "B")
    assert "both directions are ruled out" in found.why("A", "D")


@pytest.mark.parametrize("name", [None, "nonlinear"])
@pytest.mark.parametrize(
    "setting",
    [lambda g, rows: g.normal(0, 1.3, rows), lambda g, rows: np.full(rows, 2.0)],
    ids=["randomised", "fixed"],
)
def test_one_experiment_orients_both_edges_at_its_target(name, setting):
    dag = Graph.parse("A -> B -> C")
    seen, set_ = linear_rows(dag, 1500, 1), linear_rows(dag, 800, 2, do={"B": setting})
    found = learn_pc(make_test(in_regimes(("", seen), ("B", set_)), name))
    assert found.graph.edges == dag.edges
    assert "C responded to the experiment do(B)" in found.why("B", "C")
    assert "A did not respond" in found.why("A", "B")


def test_a_soft_intervention_orients_too():
    a, noise = np.random.default_rng(3).normal(size=(2, 2, 800))
    parts = [({"a": a[i], "b": a[i] + noise[i] + i}) for i in range(2)]
    table = in_regimes(("", parts[0]), (Regime(shifted=("b",)), parts[1]))
    assert learn_pc(make_test(table)).graph.edges == [("a", "->", "b")]


@pytest.mark.parametrize(("rows", "mark"), [(500, "->"), (4, "--")])
def test_a_fair_coin_for_a_fair_coin_never_reverses_the_edge(rows, mark):
    generator = np.random.default_rng(4)
    causes = [generator.integers(0, 2, size) for size in (1000, rows)]
    seen, set_ = ({"x": x, "y": noisy_copy(generator, x)} for x in causes)
    assert learn_pc(make_test(in_regimes(("", seen), ("x", set_)))).graph.edges == [
        ("x", mark, "y")
    ]


def test_with_a_tolerance_thin_rows_leave_unsure_edges():
    dag = Graph.parse("A -> B -> C")
    graphs = [
        learn_pc(make_test(table_of(**linear_rows(dag, rows, 0)), tolerance=0.1)).graph
        for rows in (80, 5000)
    ]
    assert graphs == [Graph.parse("A -- B -- C; A ?? C"), cpdag(dag)]


def test_depth_bounds_the_separating_sets():
    test = oracle_test(Graph.parse("A -> B -> D; A -> C -> D"))
    assert find_skeleton(test).separator(0, 3) == (1, 2)
    assert find_skeleton(test, depth=1).separator(0, 3) is None


def test_a_hub_with_too_many_sets_is_noted():
    star = Graph([("hub", "->", f"leaf{i}") for i in range(15)])
    found = learn_pc(make_test(table_of(**linear_rows(star, 5000, 0))))
    assert f"{MOST_SETS:,}" in found.notes[0]
    assert {(a, b) for a, _, b in star.edges} <= {tuple(sorted(e[::2])) for e in found.graph.edges}


def test_the_tests_at_a_large_hub_stay_few():
    star, asked = Graph([("hub", "->", f"leaf{i}") for i in range(30)]), []

    def statistic(questions):
        asked.append(len(questions))
        apart = [(a > 0) & (b > 0) & (0 in given) for a, b, *given in questions.tolist()]
        return np.array([(0 if own else 100, 1, 100) for own in apart], float).reshape(-1, 3)

    assert learn_pc(ChiSquaredTest(star.nodes, statistic)).graph == cpdag(star)
    assert sum(asked) < 30 * 4 * MOST_SETS


def test_an_unknown_collider_rule_is_refused():
    with pytest.raises(InputError, match="did you mean 'majority'"):
        learn_pc(oracle_test(Graph.parse("A -> B")), colliders="major")
