"""Plans for one question, plans fixed in advance, and the options that pick them."""

import math
import random
from itertools import combinations

import networkx as nx
import pytest

from docause.base.errors import InputError
from docause.design.planning import plan_graph
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag
from docause.identification.identify import is_identified
from tests.design.test_adaptive import TOY, clique, loop, random_case
from tests.oracles import experiments as oracle
from tests.oracles.graphs import arrows, random_dag


def subsets(items):
    return (chosen for size in range(len(items) + 1) for chosen in combinations(items, size))


def same_effect(dags, cause, effect):
    """Whether no DAG has a causal path to the effect that starts with an open edge."""

    def mediators(dag):
        rest = nx.DiGraph([pair for pair in dag if cause not in pair])
        rest.add_node(effect)
        return frozenset(b for a, b in dag if a == cause) & {effect, *nx.ancestors(rest, effect)}

    varying = {b if a == cause else a for a, b in oracle.open_pairs(dags) if cause in (a, b)}
    return not any(mediators(dag) & varying for dag in dags)


def test_a_question_costs_what_the_best_policy_for_it_does():
    generator = random.Random(0)
    for _ in range(60):
        graph, dags, costs = random_case(generator, (3, 6), generator.choice([(1,), (1, 5, 100)]))
        x, y = generator.sample(graph.nodes, 2)
        best = oracle.best_policy(dags, costs, lambda dags, x=x, y=y: same_effect(dags, x, y))
        plan = plan_graph(graph, costs=costs, question=f"P({y} | do({x}))")
        assert plan.expected_cost == pytest.approx(min(best.values(), default=0))
        assert all(one.expected_total == pytest.approx(best[one.targets[0]]) for one in plan)


@pytest.mark.parametrize("form", ["P({} | do({}))", "P({} | do({}, {}))", "P({} | do({}), {})"])
def test_the_loop_for_a_question_stops_just_when_it_is_identified(form):
    generator = random.Random(1)
    for case in range(120):
        dag = random_dag(generator, 6, generator.uniform(0.2, 0.7))
        question = form.format(*generator.sample(dag.nodes, 3))
        graph, criterion = cpdag(dag), ("optimal", "expected")[case % 2]
        while plan := plan_graph(graph, question=question, criterion=criterion):
            assert not is_identified(graph, question)
            [outcome] = [o for o in plan[0].outcomes if set(o.settles) <= arrows(dag)]
            graph = oracle.run(graph, arrows(dag), plan[0])
            assert outcome.finishes == is_identified(graph, question)
        assert is_identified(graph, question)
        batch = plan_graph(graph := cpdag(dag), question=question, batch=True)
        for experiment in batch:
            graph = oracle.run(graph, arrows(dag), experiment)
        assert is_identified(graph, question)


def test_a_question_that_no_outcome_can_identify_gets_no_experiment():
    graph = Graph.parse("X -- Y; X -- Z; Y -- Z; Z -- W; W -- V")
    plan = plan_graph(graph, costs=dict.fromkeys("XYZ", math.inf), question="P(Y | do(X))")
    assert plan == []
    assert "stays unidentified" in plan.notes[-1]


def test_a_budget_buys_the_best_set():
    generator = random.Random(2)
    for _ in range(40):
        graph, _ = oracle.random_chordal(generator, generator.randint(3, 5), generator.random())
        dags, costs = (
            oracle.class_of(graph),
            oracle.random_prices(generator, graph.nodes, (1, 2, 5)),
        )

        def left_open(experiments, dags=dags):
            return sum(len(oracle.open_pairs(oracle.agreeing(dags, d, experiments))) for d in dags)

        budget, singles = generator.randint(2, 20), list(plan_graph(graph, costs=costs))
        plan = plan_graph(graph, costs=costs, budget=budget)
        sets = [(left_open(s), sum(one.cost for one in s)) for s in subsets(singles)]
        best = min(offer for offer in sets if offer[1] <= budget)
        assert (left_open(plan), plan.expected_cost) == best


def test_a_budget_for_a_question_buys_the_likeliest_set():
    generator, partly = random.Random(5), 0
    for _ in range(40):
        graph, _ = oracle.random_chordal(generator, 6, 0.4)
        costs = oracle.random_prices(generator, graph.nodes, (1, 2, 5))
        (cause, effect), budget = generator.sample(graph.nodes, 2), generator.randint(3, 12)
        dags, prices = oracle.class_of(graph), {}
        for target, cost, _ in oracle.experiments_on(dags, costs):
            prices[target] = cost

        def worth(targets, dags=dags, prices=prices, cause=cause, effect=effect):
            groups = {}
            for dag in dags:
                groups.setdefault(frozenset(a for a in dag if {*a} & {*targets}), []).append(dag)
            sure = sum(len(own) for own in groups.values() if same_effect(own, cause, effect))
            return sure / len(dags), -sum(map(prices.get, targets))

        best = max(own for own in map(worth, subsets(prices)) if -own[1] <= budget)
        plan = plan_graph(graph, costs=costs, budget=budget, question=f"P({effect} | do({cause}))")
        assert worth([one.targets[0] for one in plan]) == best
        assert not plan or f"chance of {100 * best[0]:.3g}%" in plan.notes[0]
        partly += 0 < best[0] < 1
    assert partly >= 5


def test_a_budget_is_shared_between_components_and_spread_over_a_large_one():
    graph = Graph.parse("A -- B; C -- D -- E; F -- G")
    assert [one.targets for one in plan_graph(graph, budget=5, costs={"A": 9, "B": 9})] == [
        ["D"],
        ["F"],
    ]
    path = Graph([(f"V{i}", "--", f"V{i + 1}") for i in range(199)])
    places = sorted(int(one.targets[0][1:]) for one in plan_graph(path, budget=21))
    assert max(b - a for a, b in zip([0, *places], [*places, 200], strict=True)) <= 60


@pytest.mark.parametrize(
    "options", [{"batch": True}, {"max_targets": 2}, {"max_targets": 9}, {"soft": True}]
)
def test_a_batch_examines_every_edge_that_can_be_examined(options):
    generator = random.Random(3)
    for case in range(60):
        graph, dags, costs = random_case(generator, (3, 6), (1, 5, 100, math.inf)[: 3 + case % 2])
        plan = plan_graph(graph, costs=costs, **options)
        most = options.get("max_targets", 9 if "soft" in options else 1)
        assert all(len(one.targets) <= most and one.cost < math.inf for one in plan)
        for truth in sorted(dags, key=sorted)[:6]:
            left = oracle.open_pairs(oracle.agreeing(dags, truth, plan))
            assert set(plan.unorientable) <= left <= {*plan.unorientable, *plan.at_risk}
        assert case % 2 or not plan.unorientable + plan.at_risk


def test_a_batch_of_single_targets_is_the_cheapest_that_there_is():
    generator = random.Random(4)
    for _ in range(60):
        graph, pairs = oracle.random_chordal(generator, generator.randint(2, 7), generator.random())
        costs = oracle.random_prices(generator, graph.nodes, (0, 1, 2, 5, 100))

        def bill(targets, pairs=pairs, costs=costs):
            ways = [[costs[b][1] for a, b in (p, p[::-1]) if a in targets] for p in pairs]
            return sum(costs[t][0] for t in targets) + sum(min(w, default=math.inf) for w in ways)

        plan = plan_graph(graph, costs=costs, batch=True)
        assert plan.expected_cost == min(map(bill, subsets(graph.nodes)))


@pytest.mark.parametrize("size", [2, 3, 5, 8, 16, 17, 24, 32])
def test_batches_meet_eberhardts_bounds(size):
    graph = clique(size)
    assert len(plan_graph(graph, batch=True)) == size - 1
    assert len(plan_graph(graph, max_targets=size)) == math.ceil(math.log2(size))
    assert len(plan_graph(graph, soft=True)) == 1
    for cap in (cap for cap in (2, 4, 8) if cap < size / 2 and not size % (2 * cap)):
        bound = size / cap - 1 + size / (2 * cap) * math.log2(cap)
        assert len(plan_graph(graph, max_targets=cap)) <= bound


def test_sets_need_only_as_many_experiments_as_the_largest_clique_does():
    generator = random.Random(5)
    for _ in range(20):
        graph, pairs = oracle.random_chordal(generator, 40, generator.random())
        largest = max(map(len, nx.find_cliques(nx.Graph(list(pairs)))))
        assert len(plan_graph(graph, max_targets=40)) == math.ceil(math.log2(largest))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "maximun"}, "did you mean 'maximin'"),
        ({"criterion": "entropy", "budget": 5}, "doesn't go with criterion"),
        ({"criterion": "entropy", "max_targets": 2}, "doesn't go with max_targets"),
        ({"budget": 5, "max_targets": 2}, "doesn't go with max_targets"),
        ({"budget": 5, "weights": (1, 2)}, "unequal weights"),
        ({"budget": -1}, "from 0 up"),
        ({"budget": math.nan}, "from 0 up"),
        ({"max_targets": 0}, "from 1 up"),
        ({"weights": (0, 0)}, "both be 0"),
        ({"question": "P(X9 | do(X1))"}, "unknown variable 'X9'"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan_graph(TOY, **options)


def test_random_choice_follows_its_seed():
    firsts = [plan_graph(TOY, criterion="random", seed=seed)[0].targets[0] for seed in range(30)]
    assert set(firsts) == set(TOY.nodes)
    assert plan_graph(TOY, criterion="random", seed=3)[0].targets == [firsts[3]]
    truth = min(oracle.class_of(TOY), key=sorted)
    assert arrows(loop(TOY, truth, criterion="random")[0]) == truth
