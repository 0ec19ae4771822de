import copy
import json
import math
import random
import subprocess
import sys
from itertools import chain, combinations, pairwise

import networkx as nx
import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.identification.estimand import estimands_of
from docause.identification.id_algorithm import Hedge, Source, identify_effect
from docause.identification.identify import (
    adjustment_sets,
    helpful_experiments,
    identify,
    is_identified,
)
from docause.identification.query_parser import parse_query
from tests.oracles.effects import World, random_admg, random_query

NAPKIN = Graph.parse("W -> Z -> X -> Y; W <-> X; W <-> Y")


def subsets(items):
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def has_hedge(graph, query):
    """By trying every pair of nested forests (Shpitser and Pearl 2006)."""
    directed = nx.DiGraph([(a, b) for a, mark, b in graph.edges if mark == "->"])
    hidden = nx.Graph([(a, b) for a, mark, b in graph.edges if mark == "<->"])
    directed.add_nodes_from(graph.nodes)
    hidden.add_nodes_from(graph.nodes)
    (term,) = query.terms
    outcomes, causes = ({m.variable for m in part} for part in (term.outcomes, term.do))
    rest = directed.subgraph(set(graph.nodes) - causes)
    needed = outcomes.union(*(nx.ancestors(rest, name) for name in outcomes))
    for inner in nx.connected_components(hidden.subgraph(needed)):
        for extra in filter(None, subsets(sorted(set(graph.nodes) - inner))):
            outer = inner | set(extra)
            leads = all(nx.descendants(directed.subgraph(outer), name) & inner for name in extra)
            if leads and nx.is_connected(hidden.subgraph(outer)):
                return True
    return False


@pytest.mark.parametrize("name", ["identification", "identification_with_experiments"])
def test_published_cases(data, name):
    for case in json.loads((data / "answers" / f"{name}.json").read_text())["cases"]:
        edges = [(a, "->", b) for a, b in case["edges"]]
        graph = Graph(edges + [(a, "<->", b) for a, b in case["bidirected"]])
        conditions = ", ".join([f"do({', '.join(case['x'])})", *case.get("given", [])])
        query = parse_query(f"P({', '.join(case['y'])} | {conditions})")
        sources = [Source(graph.node_set(names)) for names in case.get("available", [[]])]
        formula = identify(graph, query, sources).formula
        assert (formula is not None) == case["identifiable"], case["name"]
        if formula and len(graph.nodes) + len(case["bidirected"]) <= 14:
            world = World(graph, 0)
            assert np.allclose(world.value(formula.terms[0].expression, query), world.truth(query))


def test_an_effect_is_identified_just_when_there_is_no_hedge():
    generator, verdicts = random.Random(0), []
    for _ in range(300):
        graph = random_admg(generator, 5, confounding=0.35)
        query = random_query(generator, graph.nodes, given=(0,))
        verdicts.append(is_identified(graph, query))
        assert verdicts[-1] != has_hedge(graph, query), (graph, query)
    assert 50 < sum(verdicts) < 250


@pytest.mark.parametrize("experiments", [0, 2])
def test_both_formulas_equal_the_exact_do_table(experiments):
    rounds = 300
    generator, confounded = random.Random(experiments), 0
    for seed in range(rounds):
        graph = random_admg(generator, generator.choice([4, 5, 6]), confounding=0.3)
        query = random_query(generator, graph.nodes)
        sources = [Source()] * (seed % 3 > 0 or not experiments)
        sources += [
            Source(graph.node_set(generator.sample(graph.nodes, k + 1))) for k in range(experiments)
        ]
        found = identify(graph, query, sources)
        if found.member is None or len(graph.edges) > 14:
            continue
        world, member = World(graph, seed), found.member
        plain = identify_effect(member.arrows, member.order, estimands_of(graph, query)[0], sources)
        assert not isinstance(plain, Hedge), (graph, query, sources)
        for expression in (plain, found.formula.terms[0].expression):
            assert np.allclose(world.value(expression, query), world.truth(query)), (graph, query)
        confounded += "'" in found.formula or "do(" in found.formula
    assert confounded > 5


@pytest.mark.parametrize(
    ("graph", "query", "formula"),
    [
        ("X -> Y", "P(X | do(Y))", "P(X)"),
        ("X -> M -> Y", "P(Y=1 | do(X=0))", "P(Y=1 | X=0)"),
        ("Z -> X -> Y; Z -> Y", "P(Y | do(X))", "sum_{Z} P(Y | X, Z) P(Z)"),
        ("Z -> X -> Y; Z -> Y", "E(Y | do(X=0)) among X=1", "sum_{Z} E(Y | X=0, Z) P(Z | X=1)"),
        ("X -> M -> Y; X <-> Y", "P(Y | do(X))", "sum_{M} P(M | X) sum_{X'} P(X') P(Y | M, X')"),
        ("X -> M -> Y; X <-> Y", "P(Y | do(X=0)) among X=1", "sum_{M} P(M | X=0) P(Y | M, X=1)"),
        ("X -> Y; X <-> Y", "P(Y | do(X=1)) among X=1.0", "P(Y | X=1)"),
        ("X -> Y; X <?> Y", "P(Y | do(X))", None),
        ("X -> Z -> Y; X <-> Z", "P(Y | do(X), Z)", "P(Y | X, Z)"),
    ],
)
def test_textbook_formulas(graph, query, formula):
    found = answer(Graph.parse(graph), query)
    assert (found.formula, found.identified, found.rows) == (formula, formula is not None, [])


def test_a_formula_is_frozen_text_with_latex():
    formula = answer(Graph.parse('"a_1 & b" -> Y'), 'P(Y | do("a_1 & b"=50%))').formula
    assert formula.latex == r"P(Y \mid \text{a\_1 \& b}=\text{50\%})"
    assert r"\frac{\sum_{W}" in answer(NAPKIN, "P(Y | do(X))").formula.latex
    assert copy.deepcopy(formula).latex == formula.latex
    with pytest.raises(AttributeError):
        formula.terms = ()


def test_a_refusal_names_the_hedge_and_a_wrong_name_its_nearest():
    (note,) = answer(Graph.parse("Dose -> M -> Y; Dose <-> M"), "P(Y | do(Dose))").notes
    assert "link Dose to M" in note
    with pytest.raises(InputError, match="did you mean 'Dose'"):
        answer(Graph.parse("Dose -> Y"), "P(Y | do(dos))")


def test_adjustment_sets_are_those_that_give_the_effect():
    generator, several = random.Random(1), 0
    for seed in range(120):
        graph = random_admg(generator, 6, confounding=0.1)
        query = random_query(generator, graph.nodes, outcomes=(1,), given=(0,))
        (outcome,), causes = query.ranging[:1], query.ranging[1:]
        world, right = World(graph, seed), []
        for covariates in subsets([name for name in graph.nodes if name not in query.ranging]):
            within = world.law([outcome], (), [*causes, *covariates])
            adjusted = np.tensordot(within, world.law(covariates), len(covariates))
            if np.allclose(adjusted.ravel(), world.truth(query), rtol=0, atol=1e-11):
                right.append(list(covariates))
        minimal = [one for one in right if not any(set(other) < set(one) for other in right)]
        assert sorted(adjustment_sets(graph, query, which="all")) == sorted(right), (graph, query)
        assert sorted(adjustment_sets(graph, query)) == sorted(minimal), (graph, query)
        efficient = list(adjustment_sets(graph, query, which="efficient"))
        assert len(efficient) == bool(right)
        assert all(one in right for one in efficient)
        several += len(minimal) > 1
    assert several > 2


def test_the_efficient_set_takes_the_outcomes_causes_and_leaves_instruments():
    graph = Graph.parse("I -> X -> M -> Y; A -> X; A -> B -> Y; C -> M")
    assert list(adjustment_sets(graph, "P(Y | do(X))", which="efficient")) == [["B", "C"]]
    assert list(adjustment_sets(graph, "P(Y | do(X))", unmeasured=["B"])) == [["A"]]


def test_helpful_experiments_identify_the_effect_at_the_least_cost():
    generator, helped = random.Random(2), 0
    for _ in range(200):
        graph = random_admg(generator, 5, density=0.6, confounding=0.45)
        query = random_query(generator, graph.nodes, outcomes=(1,), given=(0,))
        prices = {name: generator.choice([1, 5, 100, math.inf]) for name in graph.nodes}
        proposed = helpful_experiments(graph, query, cost=prices.get)
        possible = [s for s in subsets(graph.nodes) if sum(map(prices.get, s)) < math.inf]
        assert (proposed is not None) == is_identified(graph, query, experiments=possible)
        if proposed:
            assert is_identified(graph, query, experiments=[one.targets for one in proposed])
            enough = [s for s in possible if is_identified(graph, query, experiments=[s])]
            if len(proposed) == 1:
                least = min(sum(map(prices.get, s)) for s in enough)
                assert sum(map(prices.get, proposed[0].targets)) == least
                helped += 1
    assert helped > 20


def test_a_chain_of_thousands_overflows_nothing():
    names = [f"V{i}" for i in range(3000)]
    edges = [(a, "->", b) for a, b in pairwise(names)]
    found = answer(Graph([*edges, ("V0", "<->", "V2999")]), "P(V2999 | do(V0))")
    assert found.identified
    assert "V0'" in found.formula


def test_a_graph_alone_needs_no_numpy():
    code = (
        "import sys; from docause.estimation.answering import answer, Graph;"
        "answer(Graph.parse('X -- Y'), 'P(Y | do(X))').to_json();"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
