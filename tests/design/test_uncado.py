import math
import random
from itertools import product

import numpy as np
import pytest

import docause
from docause.base.errors import InputError
from docause.design.costs import read_costs
from docause.design.orientation.uncado import rank_by_edges
from docause.design.planning import plan_graph
from docause.design.problem import DesignProblem, Request
from docause.discovery.constraint_based.uncado import learn_uncado
from docause.discovery.result import Discovery
from docause.discovery.settings import UNCADO_TOLERANCE as TOLERANCE
from docause.graphs.graph import Graph
from docause.stats.independence.independence import make_test
from docause.stats.independence.oracle import oracle_test
from docause.stats.protocols import Findings
from docause.tables.combining import concat
from docause.tables.table import Categorical, Regime, Table
from tests.oracles.graphs import arrows, random_dag


class Masked:
    """The true graph as a test, except that some observational answers are `unsure`."""

    def __init__(self, dag, is_masked, experiments):
        self.oracle, self.is_masked = oracle_test(dag, experiments=experiments), is_masked
        self.names, self.level = self.oracle.names, self.oracle.level
        self.contrasts = self.oracle.contrasts

    def findings(self, questions):
        log_p, independent = self.oracle.findings(questions)
        asked = [(min(a, b), max(a, b), *sorted(given)) for a, b, *given in questions.tolist()]
        masked = np.array([self.is_masked(question) for question in asked], bool)
        return Findings(np.where(masked, math.log(0.03), log_p), independent & ~masked)


def plan_after(graph, tried, **request):
    problem = DesignProblem(Discovery(graph), read_costs(None, graph.nodes), Request(**request))
    return rank_by_edges(problem, tried)


def pair_mask(dag, a, b):
    return lambda question: set(question[:2]) == {dag.index[a], dag.index[b]}


def test_the_loop_returns_the_true_dag_under_every_mask():
    generator = random.Random(0)
    for case in range(150):
        dag, share = random_dag(generator, generator.randint(3, 5), 0.5), generator.random()

        def is_masked(question, case=case, share=share):
            return random.Random(hash((case, question))).random() < share

        tried = []
        while True:
            graph = learn_uncado(Masked(dag, is_masked, tried)).graph
            assert arrows(graph) <= arrows(dag)
            if not (plan := plan_after(graph, product(tried, dag.nodes))):
                break
            assert plan[0].targets[0] not in tried
            tried += plan[0].targets
        assert graph.edges == dag.edges


@pytest.mark.parametrize(
    "text",
    [
        "X -> M -> Y",
        "Y -> M -> X",
        "M -> X; M -> Y",
        "X -> M; W -> M; W -> Y; M -> Y",  # given M alone, do(X) still moves Y
        "X -> M -> Y; X -> C; Y -> C",  # and so it does given every node on a path
    ],
)
def test_an_absent_edge_goes_only_when_refuted_from_both_ends(text):
    dag = Graph.parse(text)
    found = [
        learn_uncado(Masked(dag, pair_mask(dag, "X", "Y"), tried)) for tried in ("", "X", "XY")
    ]
    unsure = [("X", "??", "Y")]
    assert [one.graph.edges_between("X", "Y") for one in found] == [unsure, unsure, []]
    assert arrows(found[2].graph) <= arrows(dag)
    assert "rules out X -> Y" in found[1].why("X", "Y")
    assert found[2].why("X", "Y").count("rules out") == 2


def test_the_plan_records_the_far_ends_neighbours_and_skips_what_was_tried():
    graph = Graph.parse("X ?? Y; Y -- W; X -- M; A -- B")
    assert {one.targets[0]: one.measure for one in plan_graph(graph)} == {
        "X": ["M", "W", "Y"],
        "Y": ["M", "W", "X"],
    }
    assert [one.targets for one in plan_after(graph, product("X", graph.nodes))] == [["Y"]]
    done = plan_after(graph, product("XY", graph.nodes), question="P(Y | do(X))")
    assert {one.targets[0] for one in done} == {"M", "W"}
    assert "X ?? Y" in done.notes[1]
    with pytest.raises(InputError, match="unsure edges"):
        plan_graph(graph, batch=True)


def test_unsure_edges_go_with_a_budget_and_with_a_target_that_was_set_for_something_else():
    graph = Graph.parse("X ?? Y; Y -- W; X -- M; A -- B")
    assert [one.cost for one in plan_graph(graph, budget=7)] == [4]
    assert [one.cost for one in plan_graph(graph, budget=3)] == [2]
    assert "pays for none" in plan_graph(graph, budget=1).notes[-1]
    assert ["X"] in [one.targets for one in plan_after(graph, [("X", "M")])]


def rows(size, regime=None):
    """X moves Y only from 0.4 to 0.6, in exactly these proportions."""
    x = np.arange(size, dtype=np.int16) % 2
    y = (np.arange(size) // 2 % 10 < 4 + 2 * x).astype(np.int16)
    return Table.of([Categorical("X", ("0", "1"), x), Categorical("Y", ("0", "1"), y)], regime)


def test_a_weak_edge_stays_unsure_until_an_experiment_has_enough_rows():
    def edges(*tables):
        return learn_uncado(make_test(concat(tables), tolerance=TOLERANCE)).graph.edges

    assert edges(rows(40)) == [("X", "??", "Y")]
    thin = [rows(20, Regime(cut=(name,))) for name in "XY"]
    assert edges(rows(40), *thin) == [("X", "??", "Y")]
    assert edges(rows(40), rows(1000, Regime(cut=("X",)))) == [("X", "->", "Y")]


def test_thin_experiments_on_an_unsure_edge_are_repeated():
    def targets(*cuts):
        tables = [rows(20), *(rows(20, Regime((cut,))) for cut in cuts)]
        return [one.targets for one in docause.plan(tables, method="uncado", jobs=1)]

    assert targets("X") == [["Y"]]
    graph = Graph.parse("X ?? Y")
    for size, left in ((20, 2), (2500, 0)):
        table = concat([rows(size, Regime((cut,))) for cut in "XY"])
        assert len(docause.plan(Discovery(graph, table=table))) == left
