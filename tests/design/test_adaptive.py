import json
import math
import random
from itertools import combinations

import pytest

from docause.design.orientation.criteria import CRITERIA
from docause.design.planning import plan_graph
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import closed, cpdag
from tests.oracles import experiments as oracle
from tests.oracles.graphs import arrows, random_dag, shared_graph

TOY = Graph.parse("X1 -- X2; X1 -- X3; X2 -- X3; X2 -- X4; X3 -- X4; X4 -- X5")


def clique(size):
    return Graph([(f"V{a}", "--", f"V{b}") for a, b in combinations(range(size), 2)])


def loop(graph, truth, **options):
    """The graph that the loop ends with, and what it spent."""
    spent = 0
    while plan := plan_graph(graph, **options):
        graph, spent = oracle.run(graph, truth, plan[0]), spent + plan[0].cost
    return Graph.from_pdag(graph.nodes, closed(graph)), spent


def random_case(generator, sizes=(3, 7), prices=(1, 5, 100)):
    """A class that is sometimes narrowed by a known arrow, its DAGs, and prices."""
    graph, truth = oracle.random_chordal(generator, generator.randint(*sizes), generator.random())
    if generator.random() < 0.3:
        known = generator.choice(sorted(truth))
        graph = Graph([(a, "->" if (a, b) == known else "--", b) for a, b in truth])
    return graph, oracle.class_of(graph), oracle.random_prices(generator, graph.nodes, prices)


@pytest.mark.parametrize(
    ("criterion", "utilities", "mean_cost"),
    [
        ("maximax", [2, 3 / 2, 3 / 2, 3 / 2, 5 / 2], 22 / 3),
        ("maximin", [2 / 3, 1, 1, 3 / 4, 1 / 2], 37 / 6),
        ("expected", [19 / 18, 7 / 6, 7 / 6, 25 / 24, 5 / 6], 37 / 6),
    ],
)
def test_the_thesis_toy_example_as_corrected(criterion, utilities, mean_cost):
    plan = plan_graph(TOY, criterion=criterion)
    by_name = sorted(plan, key=lambda experiment: experiment.targets)
    assert [experiment.utility for experiment in by_name] == pytest.approx(utilities)
    assert [experiment.cost for experiment in by_name] == [3, 4, 4, 4, 2]
    assert [experiment.utility for experiment in plan] == pytest.approx(sorted(utilities)[::-1])
    assert plan.expected_cost == pytest.approx(mean_cost)
    outcomes = [(len(one.settles), round(12 * one.probability)) for one in by_name[0].outcomes]
    assert outcomes == [(2, 8), (5, 2), (6, 1), (6, 1)]


def test_greed_is_not_optimal_on_a_path_of_five():
    path = Graph.parse("A -- B -- C -- D -- E")
    costs = dict.fromkeys(path.nodes, (1, 0))
    assert plan_graph(path, costs=costs).expected_cost == pytest.approx(8 / 5)
    assert plan_graph(path, costs=costs, criterion="expected").expected_cost == pytest.approx(9 / 5)


def test_with_a_perfect_oracle_the_loop_returns_the_true_dag():
    generator = random.Random(0)
    for case in range(2000):
        dag = random_dag(generator, generator.randint(2, 6), generator.uniform(0.2, 0.7))
        criterion = CRITERIA[case % 5] if case % 20 else "random"
        costs = oracle.random_prices(generator, dag.nodes)
        assert loop(cpdag(dag), arrows(dag), costs=costs, criterion=criterion)[0].edges == dag.edges


@pytest.mark.parametrize("prices", [(1, 5, 100), (1,), (0, 1, 5, math.inf)])
def test_optimal_totals_equal_those_of_the_best_policy(prices):
    generator = random.Random(1)
    for _ in range(60):
        graph, dags, costs = random_case(generator, (3, 6), prices)
        totals = {one.targets[0]: one.expected_total for one in plan_graph(graph, costs=costs)}
        assert totals == pytest.approx(oracle.best_policy(dags, costs))
        assert list(totals.values()) == sorted(totals.values())


def test_outcomes_and_one_step_utilities_agree_with_the_listed_dags():
    generator = random.Random(2)
    for _ in range(60):
        graph, dags, costs = random_case(generator, (3, 5), (1, 1, 5, math.inf))
        plans = {
            name: {one.targets[0]: one for one in plan_graph(graph, costs=costs, criterion=name)}
            for name in ("entropy", "maximin")
        }
        for target, cost, groups in oracle.experiments_on(dags, costs):
            before = frozenset.intersection(*dags)
            settled = {
                key: frozenset.intersection(*group) - before for key, group in groups.items()
            }
            chances = {key: len(group) / len(dags) for key, group in groups.items()}
            bits = -sum(chance * math.log2(chance) for chance in chances.values())
            assert plans["entropy"][target].utility == pytest.approx(bits / cost)
            least = min(map(len, settled.values()))
            assert plans["maximin"][target].utility == pytest.approx(least / cost)
            found = {frozenset(one.responding): one for one in plans["entropy"][target].outcomes}
            assert {key: set(one.settles) for key, one in found.items()} == settled
            assert {key: one.probability for key, one in found.items()} == pytest.approx(chances)


@pytest.mark.parametrize("criterion", ["optimal", "expected"])
def test_the_promised_totals_and_open_edges_are_those_of_the_loop(criterion):
    generator = random.Random(3)
    for _ in range(30):
        graph, dags, _ = random_case(generator, (3, 5))
        choices = [generator.random() for _ in range(20)] + [math.inf] * 10
        costs = oracle.random_prices(generator, graph.nodes, choices)
        plan = plan_graph(graph, costs=costs, criterion=criterion)
        ends = [loop(graph, truth, costs=costs, criterion=criterion) for truth in dags]
        left = [{(a, b) for a, mark, b in end.edges if mark == "--"} for end, _ in ends]
        assert plan.expected_cost == pytest.approx(sum(cost for _, cost in ends) / len(dags))
        assert plan.worst_cost == pytest.approx(max(cost for _, cost in ends))
        assert set(plan.unorientable) == set.intersection(*left)
        assert set(plan.at_risk) == set.union(*left) - set.intersection(*left)


def test_an_unmeasurable_neighbour_leaves_the_other_edges_orientable():
    graph = Graph.parse("A -- X -- B")
    costs = {"A": (math.inf, math.inf), "B": (math.inf, 1)}
    plan = plan_graph(graph, costs=costs)
    assert [(one.targets, one.measure, one.cost) for one in plan] == [(["X"], ["B"], 2)]
    assert (plan.unorientable, plan.at_risk) == ((), (("A", "X"),))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_free_experiments_come_first_and_give_finite_json(criterion):
    plan = plan_graph(TOY, costs={"X5": (0, 1), "X4": (math.inf, 0)}, criterion=criterion)
    saved = json.loads(json.dumps(plan.to_json(), allow_nan=False))
    assert saved == plan.to_json()
    assert criterion == "random" or saved["experiments"][0]["targets"] == ["X5"]
    free = plan_graph(TOY, costs=dict.fromkeys(TOY.nodes, (0, 0)), criterion=criterion)
    assert json.loads(json.dumps(free.to_json(), allow_nan=False))["expected_cost"] == 0


def test_a_graph_with_nothing_open_has_an_empty_plan():
    assert plan_graph(Graph.parse("A -> B -- C")) == []
    assert plan_graph(shared_graph("AB", [frozenset({("A", "B")})])).expected_cost == 0


def test_a_clique_of_thirty_costs_what_quicksort_does():
    cost = [0.0, 0.0]
    for size in range(2, 31):
        cost.append(size + 2 * sum(cost) / size)
    plan = plan_graph(clique(30))
    assert (plan.expected_cost, plan.worst_cost) == (pytest.approx(cost[30]), sum(range(2, 31)))


@pytest.mark.parametrize("shape", ["priced clique", "known arrow", "chordal", "tree"])
def test_components_too_large_to_search_get_a_plan_whose_outcomes_are_true(shape):
    generator = random.Random(4)
    size, density = {"chordal": (70, 0.9), "tree": (120, 0)}.get(shape, (30, 1))
    graph, truth = oracle.random_chordal(generator, size, density)
    if density == 1:
        truth = frozenset((a, b) for a, _, b in clique(size).edges)
        known = ("V3", "V7") if shape == "known arrow" else None
        graph = Graph([(a, "->" if (a, b) == known else "--", b) for a, b in truth])
    costs = oracle.random_prices(generator, graph.nodes, range(1, 50))
    plan = plan_graph(graph, costs=costs)
    assert plan.estimated
    assert plan[0].cost <= plan.expected_cost <= plan.worst_cost
    assert all(sum(one.probability for one in each.outcomes) < 1 + 1e-9 for each in plan)
    before, [target] = arrows(graph), plan[0].targets
    for outcome in plan[0].outcomes[:3]:
        shown = {(target, o) if o in outcome.responding else (o, target) for o in plan[0].measure}
        after = Graph.from_pdag(graph.nodes, closed(oracle.run(graph, shown, plan[0])))
        assert set(outcome.settles) == arrows(after) - before
