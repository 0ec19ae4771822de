import json
import random

import numpy as np
import pytest

import docause
from docause.discovery.constraint_based.fci import learn_fci, learn_fci_from, learn_rfci
from docause.discovery.constraint_based.skeleton import find_skeleton
from docause.discovery.knowledge.rules import Knowledge
from docause.graphs.ancestral import to_mag, to_pag
from docause.graphs.graph import Graph
from docause.graphs.nodesets import node_set
from docause.stats.independence.independence import make_test
from docause.stats.independence.oracle import oracle_test
from tests.oracles.graphs import random_dag
from tests.oracles.mixed_graphs import ends, random_model
from tests.oracles.simulated import simulate
from tests.oracles.systems import coin_test, in_regimes, linear_rows, table_of

DISTANT = "C -> H -> D -> A; C -> F -> B -> E; A <-> B; D <-> E"
"""Only a set that holds a neighbour of neither separates A from E."""
TIGHT = "C -> B -> E; C -> D -> A; A <-> B; D <-> E"


def sparse_dag(test, seed=0):
    """What the order search aims at: a DAG with no independence too many, and few edges."""

    def parents_in(order):
        parents = [0] * len(order)
        for place, node in enumerate(order):
            earlier = set(order[:place])
            parents[node] = node_set(
                e for e in earlier if not test.test(node, e, earlier - {e}).p_value
            )
        return parents

    def edges(order):
        return sum(own.bit_count() for own in parents_in(order))

    order = list(range(len(test.names)))
    random.Random(seed).shuffle(order)
    for node in order * 2:
        rest = [other for other in order if other != node]
        order = min(([*rest[:i], node, *rest[i:]] for i in range(len(order))), key=edges)
    return parents_in(order)


def from_orders(test, **options):
    return learn_fci_from(sparse_dag(test), test, **options)


def assert_sound(pag, model):
    for (node, other), mark in ends(pag).items():
        assert mark in ("o", "-" if node in model.ancestors(other) else ">"), (pag, model)


def test_with_an_oracle_fci_returns_the_true_pag_and_rfci_only_true_marks():
    generator = random.Random(0)
    for _ in range(120):
        model = random_model(generator, 8, 0.25, generator.uniform(0.05, 0.2))
        assert learn_fci(oracle_test(model)).graph == to_pag(model)
        quick = learn_rfci(oracle_test(model)).graph
        assert ends(quick).keys() >= ends(to_pag(model)).keys()
        assert_sound(quick, model)


def test_with_an_oracle_fci_from_a_dag_returns_the_true_pag():
    generator = random.Random(1)
    for _ in range(40):
        model = random_model(generator, 6, 0.3, 0.15)
        assert from_orders(oracle_test(model)).graph == to_pag(model)


@pytest.mark.parametrize("learn", [learn_fci, from_orders])
@pytest.mark.parametrize("text", [DISTANT, TIGHT])
def test_it_finds_separating_sets_beyond_the_neighbours(learn, text):
    model = Graph.parse(text)
    assert find_skeleton(oracle_test(model)).separator(model.place("A"), model.place("E")) is None
    found = learn(oracle_test(model))
    assert found.graph == to_pag(model)
    assert "No edge" in found.why("A", "E")


@pytest.mark.parametrize("learn", [learn_fci, from_orders])
def test_published_pags(data, learn):
    for case in json.loads((data / "answers" / "pags.json").read_text())["cases"]:
        test = oracle_test(Graph([(a, "->", b) for a, b in case["edges"]]), case["hidden"])
        edges = [(a, mark.replace("-->", "->"), b) for a, mark, b in case["pag"]]
        assert learn(test).graph == Graph(edges, kind="pag"), case["name"]


def test_experiments_and_tiers_add_only_true_marks():
    generator = random.Random(2)
    for _ in range(60):
        model = random_model(generator, 7, 0.3, 0.12)
        order = [model.nodes[node] for node in model.order]
        single, *several = generator.sample(model.nodes, 3)
        known = Knowledge.of(tiers=[order[:2], order[2:]]).constraints(model.nodes)
        test = oracle_test(model, experiments=[single, several])
        found = learn_fci(test, known)
        marks = ends(found.graph)
        assert_sound(found.graph, model)
        assert all(marks[end] != "o" for end, mark in ends(to_pag(model)).items() if mark != "o")
        assert all(mark != "o" for (node, _), mark in marks.items() if node == single)
        assert all(
            found.why(a, b).startswith(f"{a} {mark} {b}: ") for a, mark, b in found.graph.edges
        )


@pytest.mark.parametrize("learn", [learn_fci, learn_rfci, learn_fci_from])
def test_whatever_the_tests_say_the_result_is_a_pag_that_obeys_the_knowledge(learn):
    generator = random.Random(3)
    for seed in range(80):
        test = coin_test(8, seed)
        a, b, c, d = generator.sample(test.names, 4)
        known = Knowledge.of(required=[(a, b)], forbidden=[(c, d)]).constraints(test.names)
        start = [random_dag(generator, 8).links.parents] if learn is learn_fci_from else []
        found = learn(*start, test, known)
        marks, member = ends(found.graph), ends(to_mag(found.graph))
        assert (a, "->", b) in found.graph.edges
        assert marks.get((c, d), ">") == ">"
        assert all(mark in ("o", member[end]) for end, mark in marks.items())
        assert all(0 <= found.confidence(x, y) <= 1 and found.why(x, y) for x, y in marks)


@pytest.mark.parametrize("learn", [learn_fci, learn_rfci])
def test_a_hidden_cause_shows_in_mixed_rows_with_gaps(learn):
    dag = Graph.parse("A -> B; H -> B; H -> C; D -> C; C -> E")
    columns = linear_rows(dag, 3000, 0, hidden="H")
    columns["E"] = (columns["E"] > 0).astype(int)
    columns["B"][::10] = np.nan
    found = learn(make_test(table_of(**columns)))
    assert found.graph == Graph.parse("A o-> B; B <-> C; D o-> C; C -> E")
    assert "A and C collide at B" in found.why("B", "C")


def test_experiments_tell_a_cause_from_a_hidden_one():
    dag = Graph.parse("H -> A; H -> B; C -> D")
    parts = [("", linear_rows(dag, 1500, 0, "H"))]
    for seed, target in enumerate("ABC", start=1):
        do = {target: lambda generator, rows: generator.normal(size=rows)}
        parts.append((target, linear_rows(dag, 800, seed, "H", do)))
    found = learn_fci(make_test(in_regimes(*parts)))
    assert found.graph == Graph.parse("kind: pag; A <-> B; C -> D")


def test_the_default_learners_confidence_is_about_the_share_that_is_right():
    generator, judged = random.Random(0), []
    for seed in range(25):
        dag = random_dag(generator, 10, 0.25)
        found = docause.learn(simulate(dag, 1000, seed=seed), hidden_causes=True, jobs=1)
        true = to_pag(dag).edges
        arrows = [edge for edge in found.graph.edges if edge[1] in ("->", "o->")]
        judged += [(found.confidence(*edge[::2]), edge in true) for edge in arrows]
    confidence, right = np.mean(judged, axis=0)
    assert len(judged) > 80
    assert abs(confidence - right) < 0.1
