import math
import random
from collections import Counter
from itertools import combinations, permutations

import pytest
from scipy.stats import chisquare

from docause.base.errors import InputError, LimitError
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import closed, count_dags, cpdag, list_dags, sample_dags
from docause.graphs.partial import widened
from docause.graphs.separation import separated
from tests.oracles.experiments import class_of, random_chordal
from tests.oracles.graphs import arrows, equivalent_dags, random_dag, shared_graph

TOY = Graph.parse("1 -- 2; 1 -- 3; 2 -- 3; 2 -- 4; 3 -- 4; 4 -- 5")


def small_dags(count):
    generator = random.Random(count)
    while count:
        dag = random_dag(generator, generator.randint(2, 6), generator.uniform(0.3, 0.9))
        if len(dag.edges) <= 10:
            count -= 1
            yield dag, generator


def with_some_arrows(dag, generator):
    """The DAG's class with a few of its arrows given, and the members that keep them."""
    known = {pair for pair in sorted(arrows(dag)) if generator.random() < 0.25}
    fixed = known | arrows(cpdag(dag))
    typed = [(a, "->" if (a, b) in fixed else "--", b) for a, b in arrows(dag)]
    members = [member for member in equivalent_dags(dag) if known <= member]
    return Graph(typed, nodes=dag.nodes), members


def test_the_class_after_experiments_is_what_all_agreeing_dags_share():
    for dag, generator in small_dags(300):
        experiments = [
            set(generator.sample(dag.nodes, generator.randint(1, 2)))
            for _ in range(generator.randint(0, 2))
        ]
        shown = {(a, b) for a, b in arrows(dag) for cut in experiments if (a in cut) != (b in cut)}
        members = [member for member in equivalent_dags(dag) if shown <= member]
        assert cpdag(dag, experiments) == shared_graph(dag.nodes, members)


def test_closing_counting_and_listing_agree_with_enumeration_when_arrows_are_given():
    for dag, generator in small_dags(301):
        typed, members = with_some_arrows(dag, generator)
        assert Graph.from_pdag(dag.nodes, closed(typed)) == shared_graph(dag.nodes, members)
        assert count_dags(typed) == len(members)
        assert Counter(map(arrows, list_dags(typed))) == Counter(members)


def test_the_choices_of_parents_are_those_of_the_members_and_settle_to_what_they_share():
    for dag, generator in small_dags(200):
        typed, members = with_some_arrows(dag, generator)
        pdag = closed(typed)
        for node, name in enumerate(dag.nodes):
            groups = {}
            for member in members:
                parents = dag.node_set([a for a, b in member if b == name])
                groups.setdefault(parents & pdag.neighbours[node], []).append(member)
            assert sorted(pdag.parent_choices(node)) == sorted(groups)
            for parents, group in groups.items():
                after = pdag.copy()
                after.settle(node, parents)
                assert Graph.from_pdag(dag.nodes, after) == shared_graph(dag.nodes, group)


@pytest.mark.parametrize(
    "text",
    [
        "C -> A; A -- B",
        "A -> C; C -> B; A -- B",
        "A -- B; A -- C; A -- D; C -> B; D -> B",
        "A -- B; A -- C; A -- D; C -> D; D -> B",
    ],
)
def test_each_meek_rule_orients_its_edge(text):
    graph = Graph.parse(text)
    assert ("A", "->", "B") in Graph.from_pdag(graph.nodes, closed(graph)).edges


def test_the_toy_example_has_twelve_dags():
    assert count_dags(TOY) == 12


def test_a_large_clique_is_counted_and_sampled_without_listing():
    clique = Graph((f"V{a}", "--", f"V{b}") for a, b in combinations(range(30), 2))
    assert count_dags(clique) == math.factorial(30)
    assert cpdag(sample_dags(clique)[0]) == clique


@pytest.mark.parametrize("graph", [TOY, Graph.parse("A -- B -- C -- D -- A -- C; B -- D; A -- E")])
def test_draws_are_uniform_and_repeatable(graph):
    draws = Counter(sample_dags(graph, 3000, seed=1))
    assert set(draws) == set(list_dags(graph))
    assert chisquare(list(draws.values())).pvalue > 0.001
    assert sample_dags(graph, 5, seed=2) == sample_dags(graph, 5, seed=2)


def test_draws_are_uniform_when_an_arrow_lies_inside_a_component():
    graph = Graph.parse("A -> B; A -- C -- B; A -- D -- B; C -- D")
    draws = Counter(sample_dags(graph, 2000))
    assert len(draws) == 12
    assert chisquare(list(draws.values())).pvalue > 0.001


def test_a_graph_with_hidden_causes_is_not_a_class_of_dags():
    with pytest.raises(InputError, match="stands for a class of DAGs"):
        count_dags(Graph.parse("A <-> B"))


def test_clique_picking_counts_and_draws_what_enumeration_lists():
    generator = random.Random(0)
    for _ in range(150):
        graph, _ = random_chordal(generator, generator.randint(2, 9), generator.uniform(0, 0.85))
        members = set(class_of(graph))
        assert count_dags(graph) == len(members)
        assert set(map(arrows, sample_dags(graph, 5))) <= members
        if len(members) <= 20:
            draws = Counter(map(arrows, sample_dags(graph, 15 * len(members))))
            assert chisquare([draws[member] for member in members]).pvalue > 1e-5


def small_pdags(count):
    """Each with the arrow sets that the orders of its nodes give."""
    for dag, generator in small_dags(count):
        known = {pair for pair in sorted(arrows(dag)) if generator.random() < 0.3}
        typed = [(a, "->" if (a, b) in known else "--", b) for a, b in arrows(dag)]
        turned = {
            frozenset(tuple(sorted(pair, key=order.index)) for pair in arrows(dag))
            for order in permutations(dag.nodes)
        }
        yield Graph(typed, nodes=dag.nodes, kind="pdag"), [one for one in turned if known <= one]


def test_a_pdag_stands_for_its_acyclic_orientations():
    for graph, members in small_pdags(80):
        assert count_dags(graph) == len(members)
        assert Counter(map(arrows, list_dags(graph))) == Counter(members)
        assert set(map(arrows, sample_dags(graph, 3))) <= set(members)
        pdag = closed(graph)
        for node, name in enumerate(graph.nodes):
            families = {graph.node_set([a for a, b in one if b == name]) for one in members}
            expected = sorted(own & pdag.neighbours[node] for own in families)
            assert sorted(pdag.parent_choices(node)) == expected


def test_a_pdag_separates_only_what_all_of_its_dags_do():
    for graph, _ in small_pdags(40):
        dags = list(list_dags(graph))
        for a, b, *given in [*permutations(graph.nodes, 2), *permutations(graph.nodes, 3)]:
            if separated(graph, a, b, given) or separated(widened(graph), a, b, given):
                assert all(separated(dag, a, b, given) for dag in dags)


def test_draws_from_a_pdag_are_close_to_uniform():
    graph = Graph.parse("kind: pdag; A -- B -- C -- D -- A; A -- E; B -> F; D -- F")
    draws = Counter(sample_dags(graph, 1500))
    assert len(draws) == count_dags(graph)
    assert chisquare(list(draws.values())).pvalue > 0.001


def test_a_large_dense_pdag_is_sampled_but_not_counted():
    dag = random_dag(random.Random(1), 40, 0.5)
    graph = Graph([(a, "--", b) for a, b in arrows(dag)], kind="pdag")
    assert len(sample_dags(graph)[0].edges) == len(dag.edges)
    with pytest.raises(LimitError, match="too entangled to count"):
        count_dags(graph)
