import json
import math
import random
from dataclasses import replace
from itertools import combinations

import pytest

import docause
from docause.design.costs import read_costs
from docause.design.planning import plan_for_answer
from docause.discovery.confidence.support import EdgeSupport, Support
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.identification.query_parser import parse_query
from docause.tables.combining import concat
from tests.oracles.labs import linear

SQUARE = Graph.parse("kind: pdag; A -- B -- C -- D -- A; A -- E")


def dense_pdag(size, seed):
    generator = random.Random(seed)
    pairs = [pair for pair in combinations(range(size), 2) if generator.random() < 0.4]
    marks = generator.choices(["->", "--"], [1, 9], k=len(pairs))
    edges = [(f"V{a}", mark, f"V{b}") for (a, b), mark in zip(pairs, marks, strict=True)]
    return Graph(edges, kind="pdag")


def test_a_plan_names_the_targets_that_it_only_assumes_to_be_settable():
    assert "assumes that A, B can be set" in docause.plan("A -- B").notes[-1]
    assert "assumes that B can be set" in docause.plan("A -- B", costs={"A": 1}).notes[-1]
    assert not docause.plan("A -- B", costs={"A": 1, "B": math.inf}).notes


def test_a_study_tells_stated_prices_from_usual_ones(tmp_path):
    docause.Study.init(tmp_path, linear("A -> B").sample(500), costs={"A": 3}, jobs=1)
    assert "assumes that B can be set" in docause.plan(tmp_path).notes[-1]


def test_questions_are_in_the_json():
    plan = docause.Plan(questions=(("A", "B"),))
    assert json.loads(json.dumps(plan.to_json()))["questions"] == [["A", "B"]]


@pytest.mark.parametrize("options", [{"batch": True}, {"max_targets": 4}, {"soft": True}])
def test_a_batch_examines_every_edge_that_a_pdag_leaves_open(options):
    for seed in range(10):
        graph = dense_pdag(7, seed)
        examined = {frozenset(p) for one in docause.plan(graph, **options) for p in one.settles}
        first, *others = (set(dag.edges) for dag in docause.list_dags(graph))
        assert examined == {frozenset(edge[::2]) for own in others for edge in first - own}


def test_following_the_plans_for_a_dense_pdag_finds_the_truth():
    graph = dense_pdag(25, 1)
    (truth,) = docause.sample_dags(graph)
    pdag = graph.to_pdag()
    while plan := docause.plan(Graph.from_pdag(graph.nodes, pdag)):
        for a, b in plan[0].settles:
            pdag.orient(*map(graph.place, (a, b) if a in truth.parents(b) else (b, a)))
        pdag.apply_meek_rules()
    assert pdag.parents == list(truth.links.parents)


@pytest.mark.parametrize(
    ("graph", "reason", "expected"),
    [
        (Graph.parse("A -- B -- C"), "graph", (["A"], ["B"])),
        (Graph.parse("A -> B -> C"), "overlap", (["A"], ["C"])),
        (Graph.parse("A -> C; A <-> C"), "hidden cause", (["A"], ["C"])),
        (SQUARE, "graph", (["A"], ["C"])),
    ],
)
def test_an_open_answer_gets_the_experiment_that_settles_it(graph, reason, expected):
    query, costs = parse_query("P(C | do(A))"), read_costs(None, graph.nodes)
    best = plan_for_answer(Discovery(graph), query, costs, reason=reason)[0]
    assert (best.targets, best.measure) == expected


def test_where_no_arrow_is_trusted_a_question_gets_its_own_trial_and_then_nothing():
    system = linear("A -> C; B -> C; C -> D")
    best = docause.cpdag(system.graph)
    opened = Graph([(a, "--", b) for a, _, b in best.edges], kind="pdag")
    edges = {(a, b): EdgeSupport(1.0, 0.65, None) for a, _, b in best.edges}
    support = Support(best, 0.3, edges, [0] * 4, [0] * 4, [system.graph.links.parents])
    found = Discovery(opened, table=system.sample(1000, seed=1), support=support)
    assert {one.targets[0] for one in docause.plan(found)} == set("ABCD")
    question = "E(D | do(A=1)) - E(D | do(A=0))"
    trial = docause.plan(found, question=question)[0]
    assert (trial.targets, trial.measure) == (["A"], ["D"])
    assert docause.plan(found).questions
    assert ("A", "D") in docause.plan(found, question=question).questions
    assert docause.plan(found, question="P(D | do(A))").questions
    after = replace(found, table=concat([found.table, docause.SimulatedLab(system).run(trial)]))
    assert docause.plan(after, question=question) == []
    assert docause.plan(found, question=question, costs={"A": 1000})[0].targets != ["A"]
