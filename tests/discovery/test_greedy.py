"""GES, hill climbing, tabu search, K2 and the exact method, against enumeration and oracles."""

import math
import random
from functools import cache
from itertools import permutations, product

import networkx as nx
import numpy as np
import pytest

from docause.base.errors import LimitError
from docause.discovery.evidence import GivenEvidence
from docause.discovery.knowledge.rules import Knowledge
from docause.discovery.pipeline import learn_from
from docause.discovery.score_based.exact import search_exactly
from docause.discovery.score_based.ges import search_classes
from docause.discovery.score_based.ges_operators import DagClass
from docause.discovery.score_based.hill_climbing import climb, grow_in_order
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import essential, extensions
from docause.graphs.nodesets import members
from tests.oracles.graphs import random_dag
from tests.oracles.population import PopulationScore


class RandomScore:
    """An arbitrary number for each family, so equivalent DAGs differ."""

    def __init__(self, size, seed):
        self.names = tuple(f"V{i}" for i in range(size))
        self._values = np.random.default_rng(seed).normal(0, 2, (size, 1 << size))

    def family(self, child, parents):
        return self._values[child, sum(1 << parent for parent in parents)]

    def toggled(self, child, parents, candidates):
        return np.array([self.family(child, set(parents) ^ {other}) for other in candidates])


def total(score, parents):
    return sum(score.family(child, list(members(own))) for child, own in enumerate(parents))


def is_acyclic(parents):
    arrows = [(parent, child) for child, own in enumerate(parents) for parent in members(own)]
    return nx.is_directed_acyclic_graph(nx.DiGraph(arrows))


def obeys(parents, constraints):
    sides = zip(parents, constraints.allowed, constraints.required, strict=True)
    return all(not own & ~may and not must & ~own for own, may, must in sides)


def neighbours(parents):
    """Every DAG that is one added, removed or turned arrow away."""
    for a, b in permutations(range(len(parents)), 2):
        toggled = list(parents)
        toggled[b] ^= 1 << a
        turned = [*toggled[:a], toggled[a] | 1 << b, *toggled[a + 1 :]]
        yield from filter(is_acyclic, [toggled, turned] if parents[b] >> a & 1 else [toggled])


def random_knowledge(generator, dag):
    """Some statements that the DAG obeys."""
    arrows = [(a, b) for a, _, b in dag.edges]
    others = [pair for pair in permutations(dag.nodes, 2) if pair not in arrows]
    return Knowledge.of(
        required=[pair for pair in arrows if generator.random() < 0.15],
        forbidden=[pair for pair in others if generator.random() < 0.15],
    ).constraints(dag.nodes)


@cache
def all_dags(size):
    choices = [[own for own in range(1 << size) if not own >> node & 1] for node in range(size)]
    return [parents for parents in product(*choices) if is_acyclic(parents)]


def test_ges_finds_the_true_class_from_a_perfect_score():
    generator = random.Random(0)
    for _ in range(200):
        dag = random_dag(generator, generator.randint(2, 8), generator.uniform(0.2, 0.6))
        score = PopulationScore(dag, generator)
        found = search_classes(score, Knowledge().constraints(dag.nodes))
        assert essential(found) == essential(dag.links.parents)


def test_gies_stops_only_where_no_member_has_a_better_neighbour():
    generator, right = random.Random(1), 0
    for _ in range(60):
        dag = random_dag(generator, 6, 0.45)
        targets = [generator.getrandbits(6) & generator.getrandbits(6) for _ in range(2)]
        score, constraints = (
            PopulationScore(dag, generator, targets),
            random_knowledge(generator, dag),
        )
        found = search_classes(score, constraints, targets)
        pdag = essential(found, targets, constraints.known)
        assert obeys(found, constraints)
        rivals = [n for one in extensions(pdag) for n in neighbours(one) if obeys(n, constraints)]
        assert max(total(score, rival) for rival in rivals) < total(score, found) + 0.01
        right += pdag == essential(dag.links.parents, targets, constraints.known)
    assert right >= 50


def test_ges_goes_on_to_the_true_class_where_its_own_moves_stop_short():
    generator, short = random.Random(1), 0
    for _ in range(200):
        size = generator.randint(4, 7)
        dag = random_dag(generator, size, generator.uniform(0.3, 0.7))
        targets = [generator.getrandbits(size) & generator.getrandbits(size) for _ in range(2)]
        score, free = PopulationScore(dag, generator, targets), Knowledge().constraints(dag.nodes)
        truth = essential(dag.links.parents, targets)
        if essential(search_classes(score, free, targets), targets) != truth:
            found = learn_from(GivenEvidence(score=score, targets=targets), Settings(method="gies"))
            assert found.support.best == Graph.from_pdag(dag.nodes, truth)
            short += 1
    assert short >= 3


def test_tabu_search_ends_although_rounded_losses_drift():
    class Drifting(RandomScore):
        def toggled(self, *question):
            return super().toggled(*question) + 0.01

    score = Drifting(4, 0)
    found = climb(score, Knowledge().constraints(score.names), patience=100)
    assert is_acyclic(found)
    assert total(score, found) > total(score, [0] * 4)


def test_a_move_gives_the_class_that_drawing_it_afresh_would():
    generator = random.Random(6)
    for _ in range(40):
        targets = [generator.getrandbits(7) & generator.getrandbits(7)][: generator.randint(0, 1)]
        known = [sum(1 << p for p in range(7) if generator.random() < 0.08) for _ in range(7)]
        state = DagClass.of([0] * 7, targets, known)
        for _ in range(60):
            node, other = generator.sample(range(7), 2)
            parents = generator.choice(state.choices(node))
            changes = [(node, parents, other)]
            if state.pdag.adjacent[node] >> other & 1 and not parents >> other & 1:
                changes.insert(0, (other, generator.choice(state.choices(other)), node))
                if not changes[0][1] >> node & 1:
                    continue
            if outcome := state.moved(changes):
                state = outcome[0]
                assert is_acyclic(state.member)
                assert state.member[node] == parents ^ 1 << other
                assert state.pdag == essential(state.member, targets, known)


def test_ges_ends_with_a_dag_even_if_equivalent_dags_score_differently():
    for seed in range(30):
        score = RandomScore(5, seed)
        assert is_acyclic(search_classes(score, Knowledge().constraints(score.names)))


def test_hill_climbing_stops_at_a_local_optimum_and_tabu_search_escapes_some():
    generator, escapes = random.Random(2), 0
    for seed in range(40):
        score, constraints = (
            RandomScore(5, seed),
            random_knowledge(generator, random_dag(generator, 5)),
        )
        plain, tabu = climb(score, constraints), climb(score, constraints, patience=30)
        for found in (plain, tabu):
            assert is_acyclic(found)
            assert obeys(found, constraints)
            rivals = [total(score, n) for n in neighbours(found) if obeys(n, constraints)]
            assert max(rivals) < total(score, found) + 0.01
        assert total(score, tabu) >= total(score, plain)
        escapes += total(score, tabu) > total(score, plain)
    assert escapes >= 10


def test_k2_keeps_to_its_order_and_finds_every_true_parent():
    generator = random.Random(3)
    for _ in range(30):
        dag = random_dag(generator, 7)
        score = PopulationScore(dag, generator)
        tiers = Knowledge.of(tiers=[[dag.nodes[node]] for node in dag.order]).constraints(dag.nodes)
        order = list(dag.order)
        found = grow_in_order(score, tiers, order)
        assert obeys(found, tiers)
        assert all(not true & ~own for true, own in zip(dag.links.parents, found, strict=True))
        limited = grow_in_order(score, tiers, order, max_parents=1)
        assert max(own.bit_count() for own in limited) <= 1


@pytest.mark.parametrize("seed", range(8))
def test_the_exact_method_agrees_with_a_sum_over_all_dags(seed):
    generator, score, limit = random.Random(seed), RandomScore(4, seed), [None, 2][seed % 2]
    constraints = random_knowledge(generator, random_dag(generator, 4))
    dags = [
        dag
        for dag in all_dags(4)
        if obeys(dag, constraints) and max(own.bit_count() for own in dag) <= (limit or 3)
    ]
    arrows, weights = np.zeros((4, 4)), 0.0
    for dag in dags:
        orders = sum(
            all(order.index(p) < order.index(c) for c in range(4) for p in members(dag[c]))
            for order in permutations(range(4))
        )
        weights += (weight := orders * math.exp(total(score, dag)))
        arrows += weight * np.array([[own >> cause & 1 for own in dag] for cause in range(4)])
    found = search_exactly(score, constraints, max_parents=limit, jobs=1)
    assert tuple(found.parents) == max(dags, key=lambda dag: total(score, dag))
    assert found.arrows == pytest.approx(arrows / weights)


def test_the_exact_method_finds_the_true_class_with_experiments():
    generator = random.Random(4)
    for _ in range(40):
        dag = random_dag(generator, 6, 0.5)
        targets = [generator.getrandbits(6) & generator.getrandbits(6)]
        score = PopulationScore(dag, generator, targets)
        found = search_exactly(score, Knowledge().constraints(dag.nodes), jobs=1).parents
        assert essential(found, targets) == essential(dag.links.parents, targets)


def test_the_exact_method_refuses_too_many_variables_or_families():
    def search(size, **options):
        dag = Graph(nodes=[f"V{i}" for i in range(size)])
        score = PopulationScore(dag, random.Random(0))
        search_exactly(score, Knowledge().constraints(dag.nodes), **options)

    with pytest.raises(LimitError, match="at most 22 variables, not 23"):
        search(23)
    with pytest.raises(LimitError, match="families"):
        search(22, max_parents=20)
