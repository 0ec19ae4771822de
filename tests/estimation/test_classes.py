import random
from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.graphs.ancestral import to_mag, to_pag
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import count_dags, cpdag, essential, list_dags
from docause.graphs.separation import representative
from docause.identification.estimand import estimands_of
from docause.identification.id_algorithm import Hedge, identify_effect
from docause.identification.ida import distinct_members
from docause.identification.identify import adjustment_sets, identify, is_identified
from docause.identification.query_parser import parse_query
from tests.oracles.effects import World, column, random_admg, random_query
from tests.oracles.graphs import random_dag


def effect_in(world, arrows, order, query):
    effect = identify_effect(arrows, order, estimands_of(world.graph, query)[0])
    return None if isinstance(effect, Hedge) else world.value(effect, query)


def distinct(values):
    return {tuple(np.round(value, 8)) for value in values}


def class_of(generator, dag):
    """The CPDAG, with some arrows known beforehand."""
    known = [own & generator.getrandbits(9) & generator.getrandbits(9) for own in dag.links.parents]
    pdag = essential(dag.links.parents, known=known if generator.random() < 0.5 else ())
    return Graph.from_pdag(dag.nodes, pdag)


def test_an_effect_is_identified_just_when_all_members_agree():
    rounds = 250
    generator, open_but_identified = random.Random(0), 0
    for seed in range(rounds):
        dag = random_dag(generator, 5, generator.choice([0.4, 0.7]))
        graph, query = class_of(generator, dag), random_query(generator, dag.nodes)
        if count_dags(graph) > 30:
            continue
        world, goals = World(dag, seed), estimands_of(graph, query)
        every = [effect_in(world, representative(d), d.order, query) for d in list_dags(graph)]
        few = [effect_in(world, m.arrows, m.order, query) for m in distinct_members(graph, goals)]
        assert distinct(few) == distinct(every), (graph, query)
        assert is_identified(graph, query) == (len(distinct(every)) == 1), (graph, query)
        open_but_identified += len(every) > 1 == len(distinct(every))
    assert open_but_identified > 20


def test_an_open_effect_has_the_span_of_the_members_estimates():
    graph = Graph.parse("A -- B; B -- C; A -- C; C -- D")
    table = World(next(list_dags(graph)), 1).rows(3000)
    found = answer(graph, "P(D=1 | do(A=1)) - P(D=1 | do(A=0))", table=table)
    each = [answer(dag, found.query, table=table) for dag in list_dags(graph)]
    assert (found.identified, found.value, found.formula) == (False, None, None)
    assert found.bounds == pytest.approx((min(a.value for a in each), max(a.value for a in each)))
    assert found.interval[0] <= found.bounds[0] < found.bounds[1] < found.interval[1]


def test_a_vast_class_answers():
    groups = [[f"G{group}_{i}" for i in range(4)] for group in range(20)]
    edges = [(a, "->", b) for names in groups for a, b in combinations(names, 2)]
    dag = Graph([*edges, ("G0_0", "->", "Y"), ("G1_0", "->", "Y")])
    graph, world = cpdag(dag), World(dag, 0)
    assert count_dags(graph) > 10**20
    found = answer(graph, "P(Y=1 | do(G0_1=1))", table=world.rows(4000))
    truth = world.network.marginal("Y", do={"G0_1": "1"})["1"]
    assert not found.identified
    assert found.interval[0] < truth < found.interval[1]


def test_too_many_different_effects_give_bounds_that_hold_in_any_graph():
    names = [f"V{i}" for i in range(12)]
    graph = Graph([(a, "--", b) for a, b in combinations(names, 2)])
    table = World(Graph([], nodes=names), 0).rows(500)
    found = answer(graph, "P(V1=1 | do(V0=1))", table=table)
    taken, outcome = table["V0"].codes == 1, table["V1"].codes == 1
    low = np.mean(taken & outcome)
    assert found.bounds == pytest.approx((low, low + 1 - taken.mean()))


def test_unsure_edges_and_hidden_causes_in_a_class_are_allowed_for():
    rounds = 120
    generator, verdicts = random.Random(1), []
    for seed in range(rounds):
        truth = random_admg(generator, 5, confounding=0.08)
        dag = Graph([edge for edge in truth.edges if edge[1] == "->"], nodes=truth.nodes)
        edges = {frozenset((a, b)): (a, mark, b) for a, mark, b in cpdag(dag).edges}
        for pair in generator.sample(list(combinations(dag.nodes, 2)), generator.randrange(3)):
            edges[frozenset(pair)] = (pair[0], "??", pair[1])
        doubts = [(a, "<?>", b) for a, mark, b in truth.edges if mark == "<->"]
        graph = Graph([*edges.values(), *doubts], nodes=dag.nodes, kind="cpdag")
        query, world = random_query(generator, dag.nodes), World(truth, seed)
        found = distinct_members(graph, estimands_of(graph, query))
        values = [effect_in(world, member.arrows, member.order, query) for member in found]
        assert any(v is None or np.allclose(v, world.truth(query)) for v in values), (
            truth,
            graph,
            query,
        )
        if formula := identify(graph, query).formula:
            value = world.value(formula.terms[0].expression, query)
            assert np.allclose(value, world.truth(query)), (truth, graph, query)
        verdicts.append(formula is not None)
    assert 20 < sum(verdicts) < rounds - 20


@pytest.mark.parametrize(
    ("graph", "identified"),
    [
        ("X ?? Y", False),
        ("kind: partial; X o-> Y", True),
        ("kind: partial; X o-> Y; X <?> Y", False),
        ("X -> Y; Z -> Y; Z ?? X", False),
        ("X -> Y; Z ?? X", True),
        ("Z -> X -> A; A ?? Y; Z -> Y; A ?? B; B ?? Y", True),
        ("A ?? B; B ?? Y; X", True),
    ],
)
def test_only_unsure_edges_that_matter_leave_an_effect_open(graph, identified):
    assert is_identified(Graph.parse(graph), "P(Y | do(X))") == identified


def every_model(size):
    pairs = list(combinations("ABCD"[:size], 2))
    for marks in product(["", "->", "<-"], repeat=len(pairs)):
        edges = [(a, mark, b) for (a, b), mark in zip(pairs, marks, strict=True) if mark]
        for hidden in product([False, True], repeat=len(pairs)):
            more = [(a, "<->", b) for (a, b), there in zip(pairs, hidden, strict=True) if there]
            try:
                yield Graph(edges + more, nodes="ABCD"[:size])
            except InputError:
                break


@pytest.mark.parametrize("view", [to_pag, to_mag])
def test_an_ancestral_graph_identifies_what_all_its_models_agree_on(view):
    classes = defaultdict(list)
    for model in every_model(3):
        classes[view(model)].append(model)
    texts = ["P(A | do(B))", "P(A | do(B, C))", "P(A, C | do(B))", "P(A | do(B), C)"]
    for (graph, models), text in product(classes.items(), texts):
        query, world = parse_query(text), World(to_mag(models[0]), 0)
        values = (effect_in(world, representative(m), m.order, query) for m in models)
        agreed = all(is_identified(m, query) for m in models) and len(distinct(values)) == 1
        assert is_identified(graph, query) == agreed, (graph, text)


def test_a_pags_formula_and_adjustment_sets_are_right_in_the_true_model():
    rounds = 150
    generator, affected = random.Random(2), 0
    for seed in range(rounds):
        truth = random_admg(generator, 6, density=0.4, confounding=0.12)
        pag, query = to_pag(truth), random_query(generator, truth.nodes)
        if formula := identify(pag, query).formula:
            world = World(truth, seed)
            value = world.value(formula.terms[0].expression, query)
            assert np.allclose(value, world.truth(query)), (truth, query)
            affected += query.terms[0].do[0].variable in formula
        right = list(adjustment_sets(truth, query, which="all"))
        assert all(one in right for one in adjustment_sets(pag, query, which="all")), (truth, query)
    assert affected > 5


def test_a_mags_arrow_does_not_rule_out_confounding():
    table = World(Graph.parse("Z -> X -> Y"), 0).rows(2000)
    hidden = answer(Graph.parse("kind: mag; X -> Y"), "P(Y | do(X))", table=table)
    visible = answer(Graph.parse("kind: mag; Z -> X -> Y"), "P(Y | do(X))", table=table)
    low, high = column(hidden, "bounds").T
    assert (hidden.identified, visible.identified) == (False, True)
    assert np.all((low <= column(visible)) & (column(visible) <= high))
