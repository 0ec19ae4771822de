import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import docause
from benchmarks.jobs.check import SHAPES, random_system, with_weak_edge
from docause.analysis.covariance_measure import CovarianceMeasure, LocalRegression
from docause.analysis.implications import Implications
from docause.api.checking import check
from docause.api.learning import learn
from docause.base.errors import InputError
from docause.cli.main import run
from docause.graphs.ancestral import inducing_path, latent_projection, to_pag
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag, list_dags
from docause.graphs.nodesets import members
from docause.graphs.separation import representative, separated
from docause.stats.independence.designs import DesignMatrix
from docause.tables.table import Categorical, Continuous, Regime, Table


def noise(count, rows=2_000, seed=0):
    return np.random.default_rng(seed).standard_normal((count, rows))


def table_of(**columns):
    return Table.of(
        [
            Categorical(name, ("no", "yes"), own.astype(np.int16))
            if own.dtype == bool
            else Continuous(name, own)
            for name, own in columns.items()
        ]
    )


def implied(graph, hidden=()):
    implications = Implications(representative(graph), graph.node_set(hidden))
    return [
        (name, graph.nodes[other], graph.names(given))
        for node, name in enumerate(graph.nodes)
        if name not in hidden
        for given, others in implications.sepsets(node).items()
        for other in members(others)
    ]


@pytest.mark.parametrize("seed", range(30))
def test_just_the_pairs_that_can_be_separated_are_tested(seed):
    dag, hidden = random_system("linear", 9, 5, seed)[0], ["V0", "V1", "V2"]
    seen = latent_projection(dag, hidden)
    apart = {frozenset(p) for p in combinations(seen.nodes, 2) if not inducing_path(seen, *p)}
    for claims in (implied(dag, hidden), implied(seen), implied(to_pag(dag, hidden))):
        assert {frozenset(claim[:2]) for claim in claims} == apart
        assert all(separated(dag, *claim) for claim in claims)


@pytest.mark.parametrize("seed", range(10))
def test_a_pdag_is_held_to_what_all_its_members_imply(seed):
    dag = random_system("linear", 7, 5, seed)[0]
    edges = [(a, "--" if at % 4 == 0 else mark, b) for at, (a, mark, b) in enumerate(dag.edges)]
    pdag = Graph(edges, nodes=dag.nodes, kind="pdag")
    assert all(separated(one, *claim) for one in list_dags(pdag) for claim in implied(pdag))


@pytest.mark.parametrize("shape", SHAPES)
def test_true_graphs_are_seldom_refuted(shape):
    found = [check(*random_system(shape, 8, 600, seed)) for seed in range(20)]
    assert sum(one.refuted for one in found) <= 2
    assert sum(one.tests for one in found) > 300


def test_a_weak_dropped_edge_comes_first():
    cases = [with_weak_edge(6, 1_000, seed) for seed in range(30)]
    firsts = [(check(graph, table).violations[:1], pair) for graph, table, pair in cases]
    sizes = [one.size for first, pair in firsts for one in first if {one.a, one.b} == pair]
    assert len(sizes) >= 26
    assert np.mean(sizes) == pytest.approx(0.15, abs=0.02)


def test_the_repairs_are_the_dropped_edges():
    graph, table = random_system("linear", 12, 3_000, 1)
    dropped = [(a, m, b) for a, m, b in graph.edges if graph.children(b)][:2]
    found = check(Graph(set(graph.edges) - set(dropped), nodes=graph.nodes), table)
    assert {frozenset(one.add) for one in found.repairs} == set(map(frozenset, dropped))
    assert len(found.violations) > 2


def test_a_collider_drawn_as_a_chain_is_repaired_by_a_reversal():
    a, b, c = noise(3)
    found = check("A -> C; C -> B", table_of(A=a, B=b, C=a + b + c))
    (one,) = found.violations
    assert (one.a, one.b, one.given, str(one.repair)) == ("A", "B", ["C"], "reverse C -> B")
    assert one.size == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("kind", ["curve", "interaction", "exclusive or"])
def test_a_dependence_without_correlation_is_found(kind):
    a, c, e = noise(3)
    columns = {
        "curve": {"A": a, "C": c, "B": c + a**2 / 3 + e},
        "interaction": {"A": a, "C": c, "B": a * c / 2 + e},
        "exclusive or": {"A": a > 0, "C": c > 0, "B": (a > 0) ^ (c > 0) ^ (e > 1)},
    }[kind]
    assert [{v.a, v.b} for v in check("A; C -> B", table_of(**columns)).violations] == [{"A", "B"}]


def test_a_tiny_dependence_counts_only_without_a_tolerance():
    a, b = noise(2, 60_000)
    table = table_of(A=a, B=b + 0.03 * a)
    assert "within the tolerance: " in str(found := check(Graph.parse("A; B"), table))
    assert not found.refuted
    assert check(Graph.parse("A; B"), table, tolerance=0).refuted


def test_classes_and_unmeasured_nodes():
    u, a, b, c, d = noise(5)
    b, c = a + u + b, u + d + c
    table, dag = table_of(A=a, B=b, C=c, D=d), Graph.parse("A -> B; U -> B; U -> C; D -> C")
    for true in (dag, cpdag(dag), latent_projection(dag, "U"), to_pag(dag, "U")):
        found = check(true, table)
        assert found.tests >= 3
        assert not found.refuted
    assert "unmeasured, having no values in the table: U" in str(check(dag, table))
    assert all(check(own, table).refuted for own in ("A -- B; B -- C; C -- D", "A o-o B; C o-o D"))


def test_an_experiment_refutes_a_direction():
    a, b, chosen = noise(3)
    done = np.arange(len(a)) % 2
    table = table_of(A=a, B=np.where(done, chosen + 2, a + b))
    table = replace(table, regimes=(Regime(), Regime(cut=("B",))), regime_codes=done)
    assert not check("A -> B", table).refuted
    a = a + 2 * done
    table = replace(table_of(A=a, B=a + b), regime_codes=done)
    (one,) = check("B -> A", replace(table, regimes=(Regime(), Regime(cut=("A",))))).violations
    assert (one.a, one.b, str(one.repair)) == ("do(A)", "B", "reverse B -> A")


def test_cells_missing_by_a_common_effect_refute_nothing():
    a, b, c = noise(3)
    c = a + b + c / 2
    found = check("A -> C; B -> C", table_of(A=np.where(c > 0, np.nan, a), B=b, C=c))
    assert not found.refuted
    assert "missing values may explain" in str(found)
    at_random = np.where(noise(1, seed=1)[0] > 0, np.nan, a + b)
    assert check("A -> C; B -> C", table_of(A=at_random, B=b, C=c)).refuted


def test_the_order_of_rows_and_columns_changes_nothing():
    graph, table = random_system("mixed", 8, 1_000, 3)
    graph = Graph(graph.edges[3:], nodes=graph.nodes)
    turned = table.select(table.names[::-1]).take(slice(None, None, -1))
    assert check(graph, table).refuted
    assert str(check(graph, table)) == str(check(graph, turned))


def test_a_learned_result_is_checked_on_its_own_rows_or_on_others():
    a, b, c = noise(3)
    found = learn(table_of(A=a, B=a + b, C=a + b + c), jobs=1)
    assert "learned from these rows" in str(own := check(found))
    assert (own.refuted, own.tests) == (False, 1)
    assert check(found, table_of(A=a, B=a + b, C=b + c)).refuted


@pytest.mark.parametrize("rows", [1, 5, 2_000])
def test_rows_that_cannot_speak_say_so(rows):
    a = noise(1, rows)[0]
    found = check("A -> B; A -> C", table_of(A=a, B=2 * a, C=a * 0))
    assert (found.refuted, found.tests) == (False, 0)
    assert str(found).startswith("not tested")


def test_json_and_frames():
    a, b = noise(2)
    found = check(Graph.parse("A; B"), table_of(A=a, B=a + b))
    (record,) = json.loads(json.dumps(found.to_json()))["violations"]
    assert sorted(record["repair"]["add"]) == ["->", "A", "B"]
    assert found.to_polars()["size"].to_list() == [record["size"]] == [*found.to_pandas()["size"]]
    assert check("A -> B", table_of(A=a, B=b)).to_polars().shape == (0, 6)


@pytest.mark.parametrize(
    ("graph", "keywords", "message"),
    [
        ("A; Bee", {}, "none of Bee"),
        ("A; B", {"level": 5}, "level must lie"),
        ("A; B", {"tolerance": -1}, "tolerance must be"),
        ("A; B", {"data": None}, "needs rows"),
        ("A; B", {"method": "pc"}, "applies to learning"),
    ],
)
def test_bad_input(graph, keywords, message):
    a, b = noise(2)
    with pytest.raises(InputError, match=message):
        check(graph + "; A -> Z", **{"data": table_of(A=a, B=b), **keywords})


def test_the_command(tmp_path, capsys):
    a, b = noise(2)
    np.savetxt(rows := tmp_path / "rows.csv", np.c_[a, a + b], "%f", ",", header="A,B", comments="")
    (graph := tmp_path / "apart.graph").write_text("A\nB\n")
    assert run(["check", str(graph), "--data", str(rows), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["refuted"]
    assert run(["check", str(graph), "--against", "A -> B", "--for", "P(B | do(A))"]) == 0
    assert "P(B | do(A)) changes" in capsys.readouterr().out
    for wrong in ([], ["--against", "A -> B", "--level", "0.1"], ["--data", "nowhere.csv"]):
        assert run(["check", str(graph), *wrong]) == 2


def test_a_hidden_factor_that_was_learned_is_allowed_for():
    factor, *own = noise(26)
    found = learn(table_of(P=own[0], **{f"C{at}": factor + own[at] for at in range(1, 25)}), jobs=1)
    assert found.factors
    assert not check(found).refuted
    assert check(found.graph, found.table).refuted


def test_scores_from_counts_equal_those_from_the_rows():
    generator = np.random.default_rng(0)
    codes = generator.integers(3, size=(5, 600)).astype(np.int16)
    codes[3] = np.where(generator.random(600) < 0.3, codes[0], codes[3])
    codes[4, :50] = -1
    table = Table.of([Categorical(f"V{i}", tuple("abc"), own) for i, own in enumerate(codes)])
    fit = LocalRegression(CovarianceMeasure(table), 0, [1, 2], np.arange(20, 600))
    design = DesignMatrix(fit._terms, fit._cells)
    probes = design.residuals(fit._target)
    counted, direct = (way(design, [3, 4], probes) for way in (fit._counted_scores, fit._scores))
    assert counted == pytest.approx(direct)
    assert counted[:2].max() > 10


def _related_chain(kind, seed, shortcut=0.0):
    """a -> b -> c beside d, with noise that follows its past, or that each store shares."""
    random = np.random.default_rng(seed)
    noise, rows = random.normal(size=(4, 900)), np.arange(900)
    if kind == "stores":
        noise += random.normal(size=(4, 90)).repeat(10, axis=1)
    elif kind == "noisy walks":
        noise += 0.2 * random.normal(size=(4, 900)).cumsum(axis=1)
    else:
        for step in rows[1:]:
            noise[:, step] += 0.9 * noise[:, step - 1]
        noise[[0, 3]] += 4 * np.sin(rows / 8) * (kind == "seasons")
    a, b = noise[0], noise[0] + noise[1]
    columns = {"a": a, "b": b, "c": b + shortcut * a + noise[2], "d": noise[3]}
    return columns | ({"store": rows // 10} if kind == "stores" else {"step": rows})


@pytest.mark.parametrize("kind", ["stores", "noisy walks", "memory", "seasons"])
def test_rows_that_belong_together_refute_only_a_wrong_graph(kind):
    graph = "a -> b -> c; d"
    assert sum(docause.check(graph, _related_chain(kind, s)).refuted for s in range(10)) <= 2
    worst = docause.check(graph, _related_chain(kind, 0, shortcut=0.7)).violations[0]
    assert {worst.a, worst.b} == {"a", "c"}


def test_a_lagged_graph_says_nothing_of_the_causes_of_earlier_values():
    rows = _related_chain("seasons", 1)
    assert not docause.check(docause.learn(rows)).refuted
    drawn = '"a:1" -> a -> b; "a:1" -> b; "b:1" -> b; "d:1" -> d'
    assert not docause.check(drawn, rows).refuted
    lacking = docause.check('"a:1" -> a -> b; "b:1" -> b; "d:1" -> d', rows)
    assert lacking.repairs[0].add == ("a:1", "->", "b")
