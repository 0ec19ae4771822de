import random
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest

import docause
from docause import Graph, InputError, Site, SiteError, Sites, split_graph
from docause.demo.greenhouse import greenhouse
from docause.discovery.constraint_based.fci import learn_fci
from docause.graphs.separation import representative
from docause.sites.caller import summed
from docause.sites.caller.summed import SummedScore
from docause.sites.inside import local_graph, synthetic_rows
from docause.stats.independence.oracle import OracleTest
from docause.stats.scores.scores import make_score
from docause.tables.combining import concat
from docause.tables.table import Categorical, Table
from tests.oracles.effects import World, column
from tests.oracles.graphs import random_dag
from tests.oracles.sites import Watched, group, keyed, leaked


def with_oracle(monkeypatch, dag):
    """Rows in which a column's sum says which variable it is, and a learner that asks the graph."""

    def learn(table, settings):
        table = table.sorted()
        places = [int(own.codes.sum()) - 10 for own in table.columns]
        return learn_fci(OracleTest(table.names, representative(dag), places))

    monkeypatch.setattr(local_graph, "learn_table", learn)
    for module in (local_graph, synthetic_rows):
        monkeypatch.setattr(module, "learned_rows", lambda table, _: table)
    ones = [(np.arange(60) < 10 + place).astype(np.int16) for place in range(len(dag.nodes))]
    return Table.of(
        [Categorical(n, ("no", "yes"), own) for n, own in zip(dag.nodes, ones, strict=True)]
    )


def check_class(monkeypatch, dag, parts, neutral):
    held = Counter(name for part in parts for name in part.nodes)
    askable = [part.nodes[0] for part in parts]
    private = [name for name in held if held[name] == 1 and name not in askable]
    sites, each = group(
        with_oracle(monkeypatch, dag), parts, askable, given=False, release=range(9)
    )
    if neutral:
        sites = Sites(each | {"neutral": (hub := Watched())})
    found, whole = docause.learn(sites), docause.cpdag(dag)
    for part, site in zip(parts, each.values(), strict=True):
        assert site.graph.edges == [e for e in whole.edges if {e[0], e[2]} <= set(part.nodes)], dag
    assert found.graph.edges == [e for e in whole.edges if not {e[0], e[2]} & set(private)]
    assert leaked(each | ({"neutral": hub} if neutral else {}), private) == []
    if neutral:
        assert not any(site.deposits for site in each.values())


def test_an_oracle_gives_every_site_its_part_of_the_central_class(monkeypatch):
    generator = random.Random(0)
    for case in range(36):
        dag = random_dag(generator, generator.randint(6, 11), 0.25)
        home = {name: generator.randrange(2 + case % 3) for name in dag.nodes}
        groups = [[name for name in home if home[name] == site] for site in range(4)]
        for a, _, b in dag.edges:
            if not any(a in own and b in own for own in groups):
                groups[home[generator.choice([a, b])]] += [a, b]
        check_class(monkeypatch, dag, split_graph(dag, filter(None, groups)), neutral=case % 2)


@pytest.mark.parametrize(
    ("edges", "groups"),
    [
        ("A -> B -> D -> F -> E; A -> C -> E", ["ABCDE", "DEF"]),
        ("A -> K; B -> K; K -> C -> D", ["AK", "BKCD"]),
        ("K -> A -> L; K -> B -> L", ["KAL", "KBL"]),
    ],
    ids=["the thesis's false edge", "a collider across sites", "two private paths"],
)
def test_the_published_examples(monkeypatch, edges, groups):
    dag = Graph.parse(edges)
    check_class(monkeypatch, dag, split_graph(dag, map(list, groups)), neutral=False)


ROWS = greenhouse().sample(8000, seed=1)
PARTS = split_graph(
    greenhouse().graph, [["Compost", "Roots", "Fungus", "Yield"], ["Yield", "Price", "Income"]]
)


def test_sites_without_a_graph_learn_from_linked_rows_and_then_answer_and_plan():
    sites, each = group(ROWS, PARTS, ["Fungus", "Income"], given=False, release=[1])
    answer = docause.ask(sites, "P(Income | do(Yield))")
    assert column(answer) == pytest.approx(
        column(docause.ask(greenhouse(), answer.query)), abs=0.03
    )
    assert each["s1"].graph.edges == [("Price", "->", "Income"), ("Yield", "->", "Income")]
    sent = len(each["s0"].deposits)
    plan = docause.plan(sites)
    assert {experiment.site for experiment in plan} == {"s0"}
    assert plan.to_json()["experiments"][0]["site"] == "s0"
    assert any("proposal 1: set" in line for line in each["s0"].log)
    assert docause.ask(sites, "P(Income | do(Fungus))").settled_by[0].site == "s0"
    assert len(each["s0"].deposits) == sent
    assert leaked(each, ["Compost", "Roots", "Price", "id"]) == []


def test_sites_that_link_no_rows_learn_the_central_class_or_fail(monkeypatch):
    generator, outcomes = random.Random(1), Counter()
    for _ in range(60):
        groups = [list("ABCK"), list("KDEL"), list("LFG" + "K" * (generator.random() < 0.2))]
        order = generator.sample("ABCDEFGKL", 9)
        pairs = [(a, b) for at, a in enumerate(order) for b in order[at + 1 :]]
        inside = [(a, "->", b) for a, b in pairs if any(a in own and b in own for own in groups)]
        dag = Graph([edge for edge in inside if generator.random() < 0.45], nodes=order)
        parts = [Graph([e for e in dag.edges if {e[0], e[2]} <= set(g)], nodes=g) for g in groups]
        sites, each = group(with_oracle(monkeypatch, dag), parts, given=False)
        with suppress(SiteError):
            outcomes["tried"] += 1
            docause.learn(sites)
            outcomes["learned"] += 1
            found = {edge for site in each.values() for edge in site.graph.edges}
            assert found == set(docause.cpdag(dag).edges), dag
        assert not any('"cells"' in own for site in each.values() for own in site.deposits)
    assert 5 < outcomes["learned"] < outcomes["tried"]


def test_a_question_needs_no_key_where_each_sites_own_rows_settle_its_part():
    sites = {
        str(at): Site(ROWS.select(part.nodes), shared="Yield", askable=["Fungus", "Income"][at])
        for at, part in enumerate(PARTS)
    }
    answer = docause.ask(Sites(sites), "P(Income=high | do(Yield=high))")
    assert answer.value == pytest.approx(docause.ask(greenhouse(), answer.query).value, abs=0.03)


def test_a_refusal_is_a_clear_failure_and_nothing_is_sent():
    parts = [PARTS[0], Graph.parse("Yield -> Income")]
    sites, each = group(ROWS, parts, given=False, askable=["Fungus"])
    with pytest.raises(SiteError, match="site s1 refuses to send to s0"):
        docause.learn(sites)
    assert not any(site.deposits or site.graph for site in each.values())
    assert any("add --release Income" in line for line in each["s1"].log)


def test_one_message_names_all_that_a_meeting_needs():
    rows = ROWS.select(["Fungus", "Yield", "Income"])
    sites = {n: Site(rows.select([n, "Yield"]), shared="Yield") for n in ("Fungus", "Income")}
    with pytest.raises(
        SiteError, match=r"--graph.*Fungus has no key.*Income has no key.*--release"
    ):
        docause.learn(Sites(sites))


def test_a_continuous_variable_is_refused_before_any_learning():
    sites, each = by_rows(keyed(ROWS))
    with pytest.raises(InputError, match=r"id is continuous: .* cut it into bands"):
        docause.ask(sites, "E(id | do(Yield=high))")
    assert all(len(site.replies) == 1 for site in each.values())


def test_keys_that_do_not_match_are_a_failure():
    halves = [keyed(ROWS).take(slice(0, 4000)), keyed(ROWS).take(slice(4000, None))]
    sites = {
        str(at): Site(
            rows.select([*part.nodes, "id"]), shared="Yield", key="id", release=part.nodes
        )
        for at, (rows, part) in enumerate(zip(halves, PARTS, strict=True))
    }
    with pytest.raises(SiteError, match="fewer than 50 rows have the same key"):
        docause.learn(Sites(sites))


def by_rows(rows=ROWS, counting=(), **options):
    names = rows.names
    each = {
        f"s{at}": Watched(
            rows.take(slice(at, None, 3)), shared=names, counts=names * (at in counting)
        )
        for at in range(3)
    }
    return Sites(each), each


def test_the_summed_score_is_the_sum_with_one_prior():
    own = [make_score(ROWS.sorted().take(slice(at, None, 3)), edge_penalty=0) for at in range(3)]
    with by_rows(counting=range(3))[0].visit() as visit:
        found = SummedScore(visit, ROWS.sorted().names, None, 2.0).toggled(0, [1, 2], [1, 4])
    expected = sum(score.toggled(0, [1, 2], [1, 4]) for score in own) - [2.0, 6.0]
    assert found == pytest.approx(expected, abs=3 / 128)


@pytest.mark.parametrize("method", ["order", "ges", "hill-climbing", "pc"])
def test_the_ordinary_learners_run_on_sums_and_no_table_leaves(method):
    sites, each = by_rows(counting=[0, 1])
    assert docause.learn(sites, method=method).graph == docause.cpdag(greenhouse().graph)
    assert not any('"axes"' in reply for site in each.values() for reply in site.replies)


def test_reasons_can_be_asked_for_after_the_learning(monkeypatch):
    monkeypatch.setattr(summed, "_ALL_AT_ONCE", 0)
    monkeypatch.setattr(summed, "_MOST_REMEMBERED", 0)
    found = docause.learn(by_rows(ROWS.select(["Price", "Yield", "Income"]))[0], effort=0)
    assert "Income depends on Price" in found.why("Price", "Income")


def test_each_site_has_its_own_parameters():
    generator, sites = np.random.default_rng(0), {}
    for name, slope in (("up", 1), ("down", -1)):
        a, b, noise = generator.normal(size=(3, 500))
        sites[name] = Site({"A": a, "B": b, "C": slope * (a + b) + noise}, shared="A,B,C")
    assert docause.learn(Sites(sites)).graph.edges == [("A", "->", "C"), ("B", "->", "C")]


def test_a_total_is_refused_rather_than_given_false_edges():
    a, b, c = np.random.default_rng(0).normal(size=(3, 300))
    rows = {"A": a, "B": b, "C": c, "Total": a + b}
    with pytest.raises(SiteError, match="an equation ties its columns A, B, Total"):
        docause.learn(Sites({name: Site(rows, shared=list(rows)) for name in "st"}))


def test_a_copy_at_every_site_is_set_aside_and_takes_no_edges():
    rows = {name: list(ROWS[name]) for name in ROWS.names}
    rows["Yield2"] = [f"code {state}" for state in rows["Yield"]]
    sites = by_rows(docause.read_table(rows))[0]
    with pytest.raises(InputError, match="Yield2 was set aside, since it is a copy of Yield"):
        docause.ask(sites, "P(Income | do(Yield2))", effort=0)
    found = docause.learn(sites, knowledge=docause.Knowledge.of(forbidden=[("Yield2", "Roots")]))
    assert found.set_aside == {"Yield2": "a copy of Yield"}
    assert found.graph == docause.cpdag(greenhouse().graph)


def trying(edges, target, seed, **options):
    """A site of X, Y and Z that has watched them, and then perhaps set one at random."""
    generator, tables = np.random.default_rng(seed), []
    for do in [[], [target]][: 1 + bool(target)]:
        rows = {}
        for cause, name in pairwise([None, *edges]):
            chance = 0.5 if cause is None or name in do else 0.2 + 0.6 * rows[cause]
            rows[name] = generator.random(1000) < chance
        tables.append(docause.read_table(rows, do=do))
    return Site(concat(tables), shared="X,Y,Z", **options)


@pytest.mark.parametrize("options", [{}, {"counts": "X,Y,Z"}])
@pytest.mark.parametrize("method", ["order", "pc"])
def test_one_sites_experiment_orients_the_graph_of_all(method, options):
    watching = trying("XYZ", None, 0, **options)
    sites = Sites({"a": watching, "b": trying("XYZ", "X", 1, **options)})
    found = docause.learn(sites, method=method)
    assert found.graph.edges == Graph.parse("X -> Y -> Z").edges
    assert "(the experiments at site b)" in found.why("X", "Y")
    assert docause.ask(sites, "P(Z | do(X))").identified


def test_an_arrow_that_is_contradicted_is_left_out_and_its_edge_stays():
    sites = {"a": trying("XYZ", "X", 0), "b": trying("ZYX", "X", 1)}
    found = docause.learn(Sites(sites))
    assert found.graph == docause.cpdag(Graph.parse("X -> Y -> Z"))
    assert "left out X -> Y from a: it is contradicted" in found.notes
    known = docause.Knowledge.of(forbidden=[("X", "Y")])
    found = docause.learn(Sites({"a": sites["a"]}), knowledge=known)
    assert ("Y", "->", "X") in found.graph.edges


def test_with_count_tables_the_result_is_exactly_the_pooled_one():
    rows = ROWS.take(slice(900))
    found, pooled = docause.learn(by_rows(rows, range(3))[0]), docause.learn(rows)
    assert (found.graph, found.score) == (pooled.graph, pooled.score)
    assert dict(found.confidences) == dict(pooled.confidences)


def test_questions_and_plans_for_sites_with_the_same_columns():
    sites, _ = by_rows()
    answer = docause.ask(sites, "P(Income=high | do(Yield=high))")
    assert answer.value == pytest.approx(docause.ask(ROWS, answer.query).value, abs=0.01)
    answer = docause.ask(sites, "P(Yield=high | do(Fungus=present))")
    assert answer.bounds == pytest.approx(docause.ask(ROWS, answer.query).bounds, abs=0.01)
    assert answer.settled_by
    assert docause.plan(sites)[0].site == "any"


def clinic(seed, treated, base, graph="X -> Y", words=("no", "yes")):
    generator = np.random.default_rng(seed)
    x = generator.random(4000) < treated
    y = generator.random(4000) < base + 0.1 * x
    rows = {"X": x.astype(int).tolist(), "Y": [words[int(one)] for one in y]}
    return Site(rows, shared="X,Y", graph=graph)


def test_the_site_is_adjusted_for_where_the_rows_differ():
    sites = Sites({"town": clinic(0, 0.8, 0.7), "village": clinic(1, 0.2, 0.1)})
    answer = docause.ask(sites, "P(Y=yes | do(X=1)) - P(Y=yes | do(X=0))")
    assert answer.interval[0] < 0.1 < answer.interval[1] < answer.interval[0] + 0.06
    assert "the sites differ in X, Y" in answer.notes[0]
    assert sites.validate() == []


def test_a_state_in_two_letter_cases_is_not_taken_for_two():
    sites = Sites({"a": clinic(0, 0.5, 0.5), "b": clinic(1, 0.5, 0.5, words=("No", "Yes"))})
    with pytest.raises(InputError, match="Y has the state 'no' at site a and 'No' at site b"):
        docause.ask(sites, "P(Y=yes | do(X=1))")


def test_a_withheld_table_leaves_bounds_and_is_never_sent():
    world = World(graph := Graph.parse("Z -> X; Z -> Y; X -> Y"), 1)
    rows = world.rows(4000)
    cell = (rows["X"].codes == 0) & (rows["Y"].codes == 0) & (rows["Z"].codes == 0)
    thin = rows.take(~cell | (np.cumsum(cell) <= 2))
    each = {n: Watched(own, shared="X,Y,Z", graph=graph) for n, own in (("a", rows), ("b", thin))}
    answer = docause.ask(Sites(each), "P(Y | do(X))")
    assert (answer.verdict, answer.identified) == ("withheld", False)
    assert "site b: it withholds its table" in answer.notes[0]
    pooled = docause.ask(graph, answer.query, data=concat([rows, thin]))
    for row, value in zip(answer.rows, column(pooled), strict=True):
        assert 0 < row.bounds[0] <= value <= row.bounds[1] < 1
    assert not any('"name":"Z"' in r and '"name":"Y"' in r for r in each["b"].replies)


def test_sites_whose_graphs_draw_a_hidden_cause_take_that_option():
    graph = Graph.parse("X -> M; M -> K; X <-> K; K -> Y")
    parts = split_graph(graph, [list("XMK"), list("KY")])
    sites, _ = group(World(graph, 1).rows(4000), parts, "XY")
    assert docause.ask(sites, "P(Y | do(X))", hidden_causes=True).identified
    assert docause.plan(sites).notes == ("Every edge is oriented, so no experiment is needed.",)


def test_a_graph_to_split_may_be_a_file_or_another_programs_text(tmp_path):
    docause.save(whole := Graph.parse("A -> B; B -> C"), path := tmp_path / "whole.dot")
    for source in (path, str(path), "dag { A -> B -> C }"):
        assert docause.join_graphs(split_graph(source)) == docause.join_graphs([source]) == whole


def test_a_sites_columns_may_be_numbered():
    site = Site(np.random.default_rng(0).normal(size=(50, 3)), shared=[0], askable=2)
    assert docause.learn(Sites({"one": site})).graph.nodes == ("0", "2")


@pytest.mark.parametrize("graph", ["A -- B", "A -> B; A <-> B"])
def test_the_sites_plan_says_which_targets_it_only_assumes_can_be_set(graph):
    rows = {"A": list("ny") * 20, "B": list("nnyy") * 10, "Own": list("nnnny") * 8}
    sites = Sites({"one": Site(rows, shared="A,B", graph=f"{graph}; Own")})

    def assumes(**costs):
        plan = docause.plan(sites, question="P(B | do(A))", **costs)
        return plan[0] and any("can be set" in note for note in plan.notes)

    assert assumes()
    assert not assumes(costs={"A": (2, 1), "B": (2, 1)})
