"""The pipeline from a table to a class, for every method."""

import json
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

from docause.base.errors import InputError, LimitError
from docause.discovery.bootstrap import resample
from docause.discovery.evidence import GivenEvidence
from docause.discovery.pipeline import learn_from, learn_table
from docause.discovery.settings import METHODS, Settings
from docause.graphs.ancestral import to_pag
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag
from docause.stats.independence.oracle import oracle_test
from docause.tables.combining import concat
from docause.tables.reading import read_table
from docause.tables.table import Categorical, Continuous, Regime, Table
from tests.capped import refusal
from tests.oracles.graphs import random_dag
from tests.oracles.population import PopulationScore
from tests.oracles.simulated import KINDS, blanked, simulate

CHAIN = Graph.parse("A -> B -> C -> D")
COLLIDER = Graph.parse("A -> B -> D -> E; C -> D")
OF_DAGS = [method for method in METHODS if "fci" not in method]


def learn(table, **options):
    return learn_table(table, Settings(**{"jobs": 1} | options))


def marked(graph, mark="->"):
    return {a + b for a, own, b in graph.edges if own == mark}


@pytest.mark.parametrize("method", ["order", "ges", "exact", "k2", "pc"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_true_class_from_each_kind_of_table(method, kind):
    found = learn(simulate(COLLIDER, 4000, kind), method=method)
    assert found.graph == cpdag(COLLIDER)
    assert all(found.confidence(a, b) > 0.5 for a, _, b in found.graph.edges)


@pytest.mark.parametrize("method", OF_DAGS)
def test_an_experiment_orients_its_edges_and_is_given_as_the_reason(method):
    table = concat([simulate(CHAIN, 2000), simulate(CHAIN, 1000, regime=Regime(("B",)), seed=1)])
    found = learn(table, method=method)
    assert found.graph == cpdag(CHAIN, ["B"])
    assert "experiment" in found.why("C", "B")
    assert all(found.why(a, b) for a, b in combinations(CHAIN.nodes, 2))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_obeys_knowledge_that_the_rows_contradict(method):
    knowledge = "require E -> A\nforbid D -> B; forbid B -> D\ntier D\ntier C"
    found = learn(simulate(COLLIDER, 2000), method=method, knowledge=knowledge)
    assert "EA" in marked(found.graph)
    assert not {"BD", "DB", "CD"} & (marked(found.graph) | marked(found.graph, "--"))
    assert "E -> A is required (the knowledge, line 1)" in found.why("A", "E")
    assert "goes against the tiers (the knowledge, line 4)" in found.why("C", "D")


@pytest.mark.parametrize("method", OF_DAGS)
def test_knowledge_orients_what_follows_from_it(method):
    found = learn(simulate(CHAIN, 2000), method=method, knowledge="forbid C -> B")
    assert (marked(found.graph), marked(found.graph, "--")) == ({"BC", "CD"}, {"AB"})


@pytest.mark.parametrize("options", [{}, {"method": "ges"}, {"method": "fci"}, {"method": "rfci"}])
def test_hidden_causes_give_a_pag(options):
    dag = Graph.parse("A -> B <- H -> C <- D")
    table = simulate(dag, 5000, "continuous").select("ABCD")
    assert learn(table, hidden_causes=True, **options).graph == to_pag(dag, ["H"])


@pytest.mark.parametrize("method", ["order", "ges", "tabu", "k2", "exact", "pc"])
def test_the_order_of_rows_and_columns_and_the_threads_change_nothing(method):
    dag = random_dag(random.Random(1), 7)
    parts = [simulate(dag, 150, "mixed"), simulate(dag, 60, "mixed", Regime(("V2",)), seed=1)]
    table = blanked(concat(parts), 0.05)
    mixed = table.take(np.random.default_rng(0).permutation(len(table))).select(table.names[::-1])
    one, other = learn(table, method=method), learn(mixed, method=method, jobs=2)
    assert one.graph == other.graph
    assert dict(one.confidences) == pytest.approx(dict(other.confidences))


def test_constant_empty_and_identifying_columns_are_set_aside():
    table, generator = simulate(CHAIN, 500), np.random.default_rng(0)
    extra = [
        Categorical("site", ("north", "south"), np.zeros(500, np.int16)),
        Continuous("voltage", np.where(np.arange(500) % 7, 5.0, np.nan)),
        Continuous("remark", np.full(500, np.nan)),
        Continuous("row", generator.permutation(500) + 1.0),
        Continuous("patient_id", generator.choice(10**6, 500, replace=False) * 1.0),
        Categorical("name", tuple(f"p{i}" for i in range(500)), np.arange(500, dtype=np.int16)),
        Continuous("lipid", generator.choice(10**6, 500, replace=False) * 1.0),
    ]
    found = learn(Table.of([*table.columns, *extra]), knowledge="tier site, A; tier B")
    assert found.graph.nodes == found.table.names == ("A", "B", "C", "D", "lipid")
    assert found.set_aside == {"site": "constant", "voltage": "constant", "remark": "empty"} | (
        dict.fromkeys(["row", "patient_id", "name"], "a row identifier")
    )
    assert "set aside 'site', which is constant" in found.notes
    assert "set aside" in found.why("A", "row")


def test_a_counter_that_starts_afresh_in_each_experiment_is_an_identifier():
    parts = [simulate(CHAIN, 200), simulate(CHAIN, 100, regime=Regime(("A",)))]
    numbered = [
        Table.of([*part.columns, Continuous("n", np.arange(len(part)) * 1.0)], part.regimes[0])
        for part in parts
    ]
    assert learn(concat(numbered)).set_aside == {"n": "a row identifier"}


def test_a_column_that_is_constant_within_each_regime_stays():
    def arm(dose, regime):
        response = np.random.default_rng(dose).normal(dose, 1, 300)
        doses = Categorical("dose", ("0", "1", "2"), np.full(300, dose, np.int16))
        return Table.of([doses, Continuous("response", response)], regime)

    found = learn(concat([arm(0, Regime()), arm(2, Regime(("dose",)))]))
    assert found.graph.edges == [("dose", "->", "response")]


def test_tables_that_nothing_can_be_learned_from():
    with pytest.raises(InputError, match="at least two rows, not 1"):
        learn(simulate(CHAIN, 1))
    with pytest.raises(InputError, match="every column is constant"):
        learn(Table.of([Continuous("x", np.ones(5))]))
    with pytest.raises(LimitError, match="at most 22 variables"):
        learn(simulate(random_dag(random.Random(0), 40, 0.05), 50), method="exact")


@pytest.mark.parametrize("method", METHODS)
def test_a_single_column_gives_a_graph_without_edges(method):
    graph = learn(simulate(CHAIN, 50).select("A"), method=method).graph
    assert (graph.nodes, graph.edges) == (("A",), [])


@pytest.mark.parametrize("method", ["order", "ges", "exact", "pc", "fci"])
def test_learning_from_an_oracle_without_rows(method):
    generator = random.Random(5)
    for _ in range(10):
        dag, settings = random_dag(generator, 6), Settings(method=method, jobs=1)
        if settings.uses_score:
            found = learn_from(
                GivenEvidence(score=PopulationScore(dag, generator, edge_cost=10)), settings
            )
        else:
            found = learn_from(GivenEvidence(test=oracle_test(dag)), settings)
        assert found.graph == (to_pag(dag) if method == "fci" else cpdag(dag))


def test_learning_without_rows_refuses_what_needs_them():
    with pytest.raises(InputError, match="needs a score"):
        learn_from(GivenEvidence(test=oracle_test(CHAIN)), Settings())
    with pytest.raises(InputError, match="bootstrap needs rows"):
        learn_from(GivenEvidence(test=oracle_test(CHAIN)), Settings(method="pc", bootstrap=5))


def test_a_resample_takes_the_same_share_of_each_regime_and_repeats_no_row():
    parts = [
        simulate(CHAIN, 90, "continuous"),
        simulate(CHAIN, 10, "continuous", Regime(("B",)), seed=1),
    ]
    drawn = resample(concat(parts), np.random.default_rng(0))
    assert np.bincount(drawn.regime_codes).tolist() == [57, 7]
    assert len(set(drawn["A"].values)) == 64


def test_resampling_makes_up_no_edges_among_unrelated_columns():
    codes = np.random.default_rng(0).integers(0, 6, (8, 300), np.int16)
    table = Table.of([Categorical(f"V{i}", tuple("abcdef"), own) for i, own in enumerate(codes)])
    assert max(learn(table, bootstrap=10, effort=1).confidences.values()) < 0.3


def test_a_few_resamples_that_agree_give_no_certainty():
    found = learn(simulate(CHAIN, 500, "continuous"), bootstrap=3)
    assert found.confidence("A", "B") == pytest.approx(4 / 5, abs=0.05)


def test_a_resample_in_which_nothing_varies_has_no_edges():
    rare = np.arange(40, dtype=np.int16) // 39
    table = Table.of([Categorical(name, ("no", "yes"), rare) for name in "AB"])
    assert learn(table, bootstrap=20).confidence("A", "B") < 0.9


def test_the_bootstrap_separates_strong_edges_from_borderline_ones_on_any_executor():
    generator = np.random.default_rng(3)
    a, noise, other = generator.normal(size=(3, 300))
    other -= a * (a @ other) / (a @ a)
    columns = {"A": a, "B": a + noise, "C": other + 0.17 * a, "K": np.ones(300)}
    table = Table.of([Continuous(*column) for column in columns.items()])
    options = {"bootstrap": 30, "method": "pc", "knowledge": "forbid K -> A"}
    found = learn(table, **options)
    assert 0.1 < found.confidence("A", "C") < 0.9
    assert "30 of 30 resamples have an edge here" in found.why("A", "B")
    spawning = multiprocessing.get_context("spawn")
    for executor in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, spawning)):
        with executor:
            assert learn(table, **options, executor=executor).confidences == found.confidences


def test_college_plans_has_the_published_scores(data):
    answer = json.loads((data / "tables/answers.json").read_text())["college_plans"]
    table = read_table(data / "tables/college_plans.tsv")
    options = {"method": "exact", "score": "bdeu", "sample_size": 5, "edge_penalty": 0}
    known = "forbid * -> sex, ses; forbid cp -> *"
    for more, best in zip(
        ("", "; forbid pe -> iq"), answer["two_best_by_exhaustive_search"], strict=True
    ):
        found = learn(table, knowledge=known + more, **options)
        assert found.score == pytest.approx(best["score"], abs=1e-3)
        published = {p + c for c, own in best["parents"].items() for p in own}
        assert marked(found.support.best) == published
        assert found.arrows["ses", "cp"] == found.confidence("cp", "ses") == pytest.approx(1)


@pytest.mark.parametrize(
    ("columns", "method", "limit"), [(5001, "order", "5,000"), (23, "exact", "22 variables")]
)
def test_too_many_columns_are_refused_before_memory_is_taken(columns, method, limit):
    code = f"""
import numpy as np
rows = np.random.default_rng(0).normal(size=({columns}, 200))
docause.learn({{f"V{{i}}": own for i, own in enumerate(rows)}}, method="{method}")
"""
    assert limit in refusal(code)


def test_labels_that_seldom_repeat_are_no_variable():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 400))
    names = [f"model {code}" for code in random.permutation(np.arange(400) % 300)]
    found = learn(read_table({"model": names, "x": x, "y": x + noise}))
    assert found.graph.nodes == ("x", "y")
