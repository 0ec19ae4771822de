"""Confidences against simulators' truth, with and without faithfulness, and on real tables."""

import json
from collections import Counter

import numpy as np
import pytest

import docause
from docause.discovery.confidence.faithfulness import faithfulness
from docause.discovery.confidence.posterior import drawn_dags, orderings
from docause.discovery.confidence.residual_dependence import Dependences
from docause.graphs.nodesets import members


def collider(rows=2000, seed=0):
    a, b, c, d = np.random.default_rng(seed).normal(size=(4, rows))
    return {"a": a, "b": b, "c": a + b + c, "d": a + b + c + d}


def all_related(seed, size=10, rows=1500):
    """A complete DAG in the order of the names, whose weights run from large down to nothing."""
    generator = np.random.default_rng(seed)
    weights = generator.lognormal(-2.4, 1.1, (size, size)) * generator.choice([-1, 1], (size, size))
    values = generator.normal(size=(size, rows))
    for node in range(1, size):
        values[node] += weights[node, :node] @ values[:node]
        values[node] /= values[node].std()
    return {f"x{node}": own for node, own in enumerate(values)}


@pytest.mark.parametrize("method", ["order", "ges", "exact", "pc"])
def test_a_clear_collider_stays_sure(method):
    found = docause.learn(collider(), method=method)
    assert found.graph.edges == [("a", "->", "c"), ("b", "->", "c"), ("c", "->", "d")]
    assert found.caveats == ()
    assert found.basis("c", "a") == "observation"
    assert found.direction("a", "c") == pytest.approx(1 - found.direction("c", "a"))
    assert found.direction("a", "c") > 0.85
    assert found.presence("a", "c") >= found.confidence("a", "c") > 0.8


@pytest.mark.parametrize("options", [{}, {"method": "pc"}, {"hidden_causes": True}])
def test_where_all_pairs_are_related_no_learned_arrow_is_sure(options):
    reversed_before = 0
    for seed in range(5):
        found = docause.learn(all_related(seed), factors=0, **options)
        reversed_before += sum(a > b for a, m, b in found.support.best.edges if m[-1] == ">")
        arrows = [edge for edge in found.graph.edges if edge[1] in ("->", "o->")]
        assert all(found.confidence(a, b) < 0.9 for a, _, b in arrows)
        assert "rest on absent edges" in found.caveats[0]
    assert reversed_before >= 5


def test_known_and_tried_arrows_stay_where_learned_ones_go():
    observed = all_related(1)
    found = docause.learn(observed, knowledge="x0, x1, x2 before x7, x8, x9", factors=0)
    early = [(a, b) for a, _, b in found.graph.edges if a <= "x2" and b >= "x7"]
    assert early
    for a, b in early:
        assert a in found.graph.parents(b)
        assert (found.basis(a, b), found.direction(a, b)) == ("knowledge", 1)
    randomised = docause.learn(observed, do="x0", factors=0)
    children = randomised.graph.children("x0")
    assert children
    assert {randomised.basis("x0", child) for child in children} == {"experiment"}


def test_the_support_is_stored_whole(tmp_path):
    found = docause.learn(all_related(2), knowledge="x0 before x9", factors=0)
    docause.save(found, tmp_path / "found.json")
    again = docause.load(tmp_path / "found.json")
    assert (again.graph, again.support.best) == (found.graph, found.support.best)
    assert again.caveats == found.caveats
    assert drawn_dags(again.support, 20) == drawn_dags(found.support, 20)
    for a, _, b in found.graph.edges:
        assert again.direction(a, b) == pytest.approx(found.direction(a, b))
        assert (again.basis(a, b), again.presence(a, b)) == (
            found.basis(a, b),
            found.presence(a, b),
        )


def test_draws_keep_the_knowledge_and_turn_arrows_as_often_as_stated():
    found = docause.learn(all_related(3), knowledge="x1 before x5 before x8", factors=0)
    graph, dags = found.graph, drawn_dags(found.support, 400)
    for dag in dags:
        member = docause.Graph.from_parents(graph.nodes, dag)
        assert not {"x5", "x8"} & {*member.ancestors("x1")}
    gaps = []
    for a, _, b in graph.edges:
        i, j = graph.index[a], graph.index[b]
        along, against = (sum(dag[y] >> x & 1 for dag in dags) for x, y in ((i, j), (j, i)))
        gaps.append(abs(along / (along + against) - found.direction(a, b)))
    assert np.mean(gaps) < 0.1


def test_what_comes_before_a_cause_is_what_some_member_of_the_class_allows():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 3000))
    found = docause.learn({"a": a, "b": a + b, "c": a + b + c, "d": a + b + c + d})
    weights = Counter()
    for one in orderings(found.support, [1], 1 << 3):
        weights[tuple(node for node in members(one.before[0]) if node != 3)] += one.weight
    assert {before for before, weight in weights.items() if weight > 0.1} == {(), (0,), (2,)}


def test_real_tables_get_few_impossible_sure_arrows(data):
    orders = json.loads((data / "tables/order.json").read_text())
    judged = []
    for name in ("auto_mpg.tsv", "abalone.tsv", "titanic.csv", "coronary.csv", "college_plans.tsv"):
        found = docause.learn(data / "tables" / name)
        tiers = {column: at for at, group in enumerate(orders[name]) for column in group}
        judged += [
            tiers[a] <= tiers[b]
            for a, mark, b in found.graph.edges
            if mark == "->" and {a, b} <= {*tiers} and found.confidence(a, b) >= 0.9
        ]
        assert found.caveats or name == "college_plans.tsv"
    assert judged.count(False) <= len(judged) / 10


@pytest.mark.parametrize("seed", [1, 2, 6])
def test_a_graph_that_lacks_clear_dependences_is_trusted_less(seed):
    """Paths nearly cancel given some sets, so PC drops edges that a score keeps."""
    generator = np.random.default_rng(seed)
    signs = generator.choice([-1, 0, 1], (12, 12), p=[0.14, 0.72, 0.14])
    weights = np.tril(signs * generator.uniform(0.4, 1, (12, 12)), -1)
    values = generator.normal(size=(12, 4000))
    for node in range(1, 12):
        values[node] += weights[node] @ values
        values[node] /= values[node].std()
    rows = {f"x{node:02}": own for node, own in enumerate(values)}
    tested, scored = (docause.learn(rows, method=one, factors=0) for one in ("pc", "order"))
    assert len(tested.graph.edges) < np.count_nonzero(weights)
    assert tested.support.trust < 0.95 < scored.support.trust


def test_noisy_measurement_costs_a_screen_no_trust():
    generator = np.random.default_rng(1)
    names = [f"g{at:02}" for at in range(40)]
    targets = np.array([""] * 1500 + names[:3] * 100)
    genes = generator.normal(size=(40, len(targets))) - 2 * (targets == np.c_[names])
    for gene in range(4, 40):
        genes[gene] += 0.7 * genes[generator.integers(min(gene, 12))]
    measured = dict(zip(names, genes + generator.normal(size=genes.shape), strict=True))
    found = docause.learn(measured | {"target": targets}, shifted="target", factors=0)
    assert found.support.trust > 0.95


@pytest.mark.parametrize("error", [0.0, 0.45])
def test_edges_that_errors_of_measurement_make_are_doubted(error, tmp_path):
    chance = np.random.default_rng(1)
    weights = np.triu(chance.random((25, 25)) < 0.17, 1) * chance.uniform(0.4, 1, (25, 25))
    weights *= chance.choice([-1, 1], weights.shape)
    levels = chance.normal(size=(4000, 25)) @ np.linalg.inv(np.eye(25) - weights)
    levels += error * levels.std(axis=0) * chance.normal(size=levels.shape)
    found = docause.learn(levels, factors=0, score="gaussian")  # which models no errors
    pairs = [(int(a), int(b), found.presence(a, b)) for a, _, b in found.graph.edges]
    true = np.array([bool(weights[a, b] + weights[b, a]) for a, b, _ in pairs])
    presences = np.array([presence for *_, presence in pairs])
    assert abs(presences.mean() - true.mean()) < 0.12
    assert true[presences > 0.8].mean() > 0.9
    assert (true.mean() < 0.8) == any("errors" in own for own in found.caveats) == (error > 0)
    docause.save(found, tmp_path / "found.json")
    assert docause.load(tmp_path / "found.json").caveats == found.caveats


@pytest.mark.parametrize("elsewhere", [0.0, 1.0])
def test_experiments_that_also_act_elsewhere_count_for_less(elsewhere):
    rows, chance = all_related(0, rows=3000), np.random.default_rng(1)
    batch = np.arange(3000) // 600
    rows["dose"] = chance.normal(size=3000)
    rows = {n: own + elsewhere * chance.normal(size=5)[batch] for n, own in rows.items()}
    rows["cure"] = rows["dose"] + chance.normal(size=3000)
    labels = np.array(["", "dose", "x9", "dose;x9", "dose"])[batch]
    rows["x9"] = np.where(np.isin(batch, (2, 3)), chance.normal(size=3000), rows["x9"])
    found = docause.learn(rows | {"intervened": labels})
    assert found.basis("dose", "cure") == "experiment"
    assert (found.direction("dose", "cure") > 0.93) == (not elsewhere)


def test_a_saved_result_keeps_what_has_no_causes(tmp_path):
    found = docause.learn(collider(), hidden_causes=True, knowledge="forbid * -> a; b before *")
    docause.save(found, tmp_path / "found.json")
    assert docause.load(tmp_path / "found.json").support.causeless == found.graph.node_set("a")


def test_a_clear_dependence_without_an_edge_settles_a_doubt_about_faithfulness():
    statistics, joined = np.full((6, 6), 0.8), np.eye(6, k=1, dtype=bool)
    statistics[joined] = 36
    statistics[0, 3] = 36
    found, apart = Dependences(statistics, np.ones((6, 6))), np.zeros((6, 6), bool)
    refuted = faithfulness(found, apart, joined).chance
    joined[0, 3] = True
    assert refuted < 0.6 * faithfulness(found, apart, joined).chance
