import json
import random
from collections import Counter

import numpy as np
import pytest

import docause
from docause import Graph, InputError, SiteError, join_graphs, split_graph
from docause.demo import sites as demo
from docause.identification.identify import is_identified
from docause.sites.inside.local_data import LocalData
from tests.oracles.effects import World, column, random_admg, random_query
from tests.oracles.graphs import random_dag
from tests.oracles.networks import exact
from tests.oracles.sites import group, leaked


def random_parts(generator, graph, count):
    """The districts' families, dealt out to at most `count` sites."""
    families = split_graph(graph)
    generator.shuffle(families)
    dealt = [[n for part in families[at::count] for n in part.nodes] for at in range(count)]
    return split_graph(graph, filter(None, dealt))


def nameable(parts, generator, query=None):
    held = Counter(name for part in parts for name in part.nodes)
    asked = [generator.choice(part.nodes) for part in parts if max(map(held.get, part.nodes)) < 2]
    asked += query.variables if query else []
    return asked, [name for name in held if held[name] == 1 and name not in asked]


@pytest.fixture
def exactly(monkeypatch):
    """Gives each site the exact margin of a world in place of its counts."""

    def use(world):
        def counts(holding, names):
            assert set(names) <= set(holding.table.names)
            return np.rint(exact(world.network, list(names)) * 2.0**50).astype(np.int64)

        monkeypatch.setattr(LocalData, "counts", counts)
        rows = world.rows(12)
        for own in rows.columns:
            own.codes[:] = np.arange(12) % len(own.states)
        return rows

    return use


def test_verdict_and_number_are_the_central_ones_and_no_private_name_leaves(exactly):
    generator, verdicts, sizes = random.Random(1), Counter(), set()
    for seed in range(45):
        large = seed % 10 == 0
        shape = (13, 0.2, 0.015) if large else (generator.randint(5, 8), 0.5, 0.2)
        graph = random_admg(generator, *shape)
        parts = random_parts(generator, graph, 10 if large else generator.randint(2, 5))
        query, world = random_query(generator, list(graph.nodes)), World(graph, seed)
        askable, private = nameable(parts, generator, query)
        sites, each = group(exactly(world), parts, askable)
        answer = docause.ask(sites, str(query))
        identified = is_identified(graph, query)
        assert answer.verdict == ("answered" if identified else "not identifiable"), (graph, query)
        if identified:
            assert column(answer) == pytest.approx(world.truth(query), abs=1e-9), (graph, query)
        else:
            for row, truth in zip(answer.rows, world.truth(query), strict=True):
                assert row.bounds[0] - 1e-9 <= truth <= row.bounds[1] + 1e-9
        assert leaked(each, private) == []
        assert not [name for name in private if f'"{name}"' in json.dumps(answer.to_json())]
        verdicts[answer.verdict] += 1
        sizes.add(len(parts))
    assert min(verdicts.values()) > 3
    assert len(verdicts) == 2
    assert min(sizes) <= 2 < 9 <= max(sizes)


@pytest.mark.parametrize(
    ("edges", "groups"),
    [
        ("K -> X; X -> L; L -> Y; K -> Y", ["KXL", "KLY"]),
        ("X -> K; K -> R; R -> L; L -> P; P -> M; M -> Y", ["XKLPM", "KRLMY"]),
        ("X -> Z; Z -> W; W -> B; B -> Y; X <-> Y", ["XBY", "XZWB"]),
    ],
    ids=["a district in the overlap", "ancestors to and fro", "one order"],
)
def test_the_cases_that_the_published_algorithm_gets_wrong(exactly, edges, groups):
    world = World(Graph.parse(edges), 3)
    sites, _ = group(exactly(world), split_graph(world.graph, map(list, groups)), "XY")
    found = column(docause.ask(sites, "P(Y | do(X))"))
    assert found == pytest.approx(world.law("Y", "X").ravel(), abs=1e-9)


def test_any_split_gives_the_truth_or_says_that_it_cannot(exactly):
    generator, verdicts = random.Random(2), Counter()
    for seed in range(40):
        graph = random_admg(generator, 7, 0.45, 0.12)
        groups = [[name] for name in generator.sample(graph.nodes, 5)]
        for ends in [(a, b) for a, _, b in graph.edges]:
            generator.choice(groups).extend(ends)
        groups[0] += [name for name in graph.nodes if not any(name in own for own in groups)]
        parts, world = split_graph(graph, groups), World(graph, seed)
        query = random_query(generator, list(graph.nodes))
        sites, _ = group(exactly(world), parts, nameable(parts, generator, query)[0])
        answer = docause.ask(sites, str(query))
        assert (answer.verdict != "not identifiable") == is_identified(graph, query)
        if answer.verdict == "answered":
            assert column(answer) == pytest.approx(world.truth(query), abs=1e-9)
        verdicts[answer.verdict] += 1
    assert verdicts["answered"] > 10
    assert verdicts["not computable from this split"] >= 3


def test_parts_with_open_edges_answer_what_the_class_identifies(exactly):
    generator, verdicts = random.Random(3), Counter()
    for seed in range(40):
        dag = random_dag(generator, 7, 0.35)
        whole, world = docause.cpdag(dag), World(dag, seed)
        parts = [
            Graph([e for e in whole.edges if {e[0], e[2]} <= set(part.nodes)], nodes=part.nodes)
            for part in random_parts(generator, dag, 3)
        ]
        query = random_query(generator, list(dag.nodes), given=(0,))
        askable, private = nameable(parts, generator, query)
        sites, each = group(exactly(world), parts, askable)
        answer = docause.ask(sites, str(query))
        assert answer.identified == is_identified(whole, query), (whole, query)
        if answer.identified:
            assert column(answer) == pytest.approx(world.truth(query), abs=1e-9)
        else:
            assert answer.settled_by[0].site in each
        assert leaked(each, private) == []
        verdicts[answer.identified] += 1
    assert min(verdicts[True], verdicts[False]) > 5


def test_the_product_decision_and_all_named_variables_at_once(exactly):
    world = World(Graph.parse("A"), 0)
    world.network, world.graph = demo.company(), join_graphs(demo.parts().values())
    sites, _ = group(exactly(world), list(demo.parts().values()), ["Price", "Launch"])
    named = ["Launch", "Sales", "Capacity", "Funding", "Prototype"]
    answer = docause.ask(sites, f"P({', '.join(named)} | do(Price))")
    assert column(answer) == pytest.approx(world.law(named, ["Price"]).ravel(), abs=1e-9)
    assert docause.ask(sites, demo.QUESTION).value < -0.05
    assert docause.ask(sites, "P(Launch=high | Price=high) - P(Launch=high | Price=low)").value > 0
    assert sites.validate() == []


def test_the_interval_is_as_wide_as_the_spread_and_holds_the_truth():
    world = World(Graph.parse("A -> X; A -> K; X -> K; K -> B; B -> Y; K -> Y"), 5)
    parts = split_graph(world.graph, [list("AXK"), list("KBY")])
    states = world.network.states
    query = f"P(Y={states['Y'][0]} | do(X={states['X'][0]}))"
    truth = docause.ask(world.network, query).value
    answers = [
        docause.ask(group(world.rows(3000, seed=s), parts, "XY", least_rows=1)[0], query)
        for s in range(400)
    ]
    assert sum(one.interval[0] < truth < one.interval[1] for one in answers) >= 368
    width = np.mean([one.interval[1] - one.interval[0] for one in answers])
    assert width == pytest.approx(3.92 * np.std([one.value for one in answers]), rel=0.3)


def test_a_case_that_no_row_shows_gives_bounds():
    rows = World(graph := Graph.parse("A -> X; A -> K; X -> K; K -> Y"), 1).rows(4000)
    rows = rows.take((rows["A"].codes == 0) | (rows["X"].codes == 0))
    sites, _ = group(rows, split_graph(graph), "XY")
    answer = docause.ask(sites, "P(Y | do(X))")
    assert not answer.identified
    assert [row.bounds is None for row in answer.rows] == [True, False, True, False]


class TestNegotiation:
    graph = Graph.parse("X -> K; B -> K; K -> Y; B -> Y; C -> K; D -> K; C -> X")
    parts = split_graph(graph, [list("XKCD"), list("KBY")])

    def ask(self, release):
        self.rows = World(self.graph, 2).rows(20_000)
        sites, self.each = group(self.rows, self.parts, "XY", release=release)
        return docause.ask(sites, "P(Y | do(X))")

    def test_refusal_leaves_the_least_disclosure_and_each_operator_reads_their_own(self):
        answer = self.ask(release=())
        assert answer.verdict == "not computable from this split"
        assert answer.disclosures == ("site s1 lends 1 private column to site s0",)
        assert all(row.value is None for row in answer.rows)
        first, second = (" ".join(site.log) for site in self.each.values())
        assert "columns B to the site s0: refused" in second
        assert "columns X, C, D to the site s1: refused" in first
        assert " B" not in first
        assert not any(site.deposits for site in self.each.values())

    @pytest.mark.parametrize(("release", "lender"), [((0, 1), "s1"), ((0,), "s0")])
    def test_consent_gives_the_central_number(self, release, lender):
        answer = self.ask(release)
        assert [text.split()[1] for text in answer.disclosures] == [lender]
        counts = np.zeros([2] * 6)
        np.add.at(counts, tuple(self.rows[name].codes for name in "BCDXKY"), 1)
        share = [counts.sum(tuple({*range(6)} - {axis})) / counts.sum() for axis in range(3)]
        k, y = counts.sum(5), counts.sum((1, 2, 3))
        k, y = k / k.sum(-1, keepdims=True), y / y.sum(-1, keepdims=True)
        central = np.einsum("b,c,d,bcdxk,bky->yx", *share, k, y)
        assert column(answer) == pytest.approx(central.ravel(), abs=1e-9)
        assert leaked(self.each, "BCD") == []

    def test_equal_loans_are_spread_over_the_sites(self):
        graph = Graph.parse("A -> K; B -> K; C -> L; D -> L; K -> Y; L -> Y; B -> Y; D -> Y")
        parts = split_graph(graph, [list("AKCL"), list("BKDLY")])
        sites, _ = group(World(graph, 0).rows(2000), parts, "AY")
        loans = docause.ask(sites, "P(Y | do(A))").disclosures
        assert sorted(text.split()[1] for text in loans) == ["s0", "s1"]


def test_split_and_join_undo_each_other_and_separations_are_the_whole_graphs():
    generator = random.Random(4)
    for seed in range(10):
        graph = random_admg(generator, 7, 0.35, 0.08)
        parts = random_parts(generator, graph, 3)
        assert join_graphs(parts) == graph
        named = generator.sample(graph.nodes, 4)
        sites, _ = group(World(graph, seed).rows(40), parts, named + nameable(parts, generator)[0])
        for size in range(3):
            a, b, *given = generator.sample(named, 2 + size)
            assert sites.separated(a, b, given) == docause.separated(graph, a, b, given)
    with pytest.raises(InputError, match="no group holds both ends of B -> C"):
        split_graph("A -> B -> C", [["A", "B"], ["C"]])
    with pytest.raises(InputError, match="part 2 lacks A -> B"):
        join_graphs(["A -> B", Graph.parse("A; B")])


@pytest.mark.parametrize(
    ("parts", "fault"),
    [
        (["A -> P -> B", "B -> Q -> A"], "cycle: A -> B -> A"),
        (["A -> B; P -> A", "A; B -> Q"], "site s0 has the edge A -> B, and site s1"),
        (["P -> A; B", "Q -> A; B"], "no site holds A together with all direct causes"),
        (["A -- P; P -- B", "B -- Q; Q -- A"], "stand for no DAG"),
    ],
)
def test_validation_names_the_fault_and_nothing_private(parts, fault):
    rows = World(Graph.parse("A; B; P; Q"), 0).rows(500)
    sites, each = group(rows, [Graph.parse(part) for part in parts])
    (problem,) = sites.validate()
    assert fault in problem
    assert leaked(each, "PQ") == []


def test_tables_that_agree_in_pairs_but_have_no_joint_law_are_found():
    bits = ["no", "yes"] * 200
    parts = {"AB": "A -> B", "BC": "B -> C", "AC": "A; C"}
    sites = {
        a + b: docause.Site({a: bits, b: bits[::-1]}, shared=[a, b], graph=Graph.parse(graph))
        for (a, b), graph in parts.items()
    }
    (problem,) = docause.Sites(sites).validate()
    assert "site AC over A, C is not what the joined model gives" in problem


def test_sites_of_different_populations_get_no_answer():
    one = {"X": ["a", "b"] * 200, "K": ["a", "a", "b", "b"] * 100}
    other = {"Y": ["a", "b"] * 200, "K": ["a"] * 360 + ["b"] * 40}
    sites = {
        "one": docause.Site(one, shared="K", askable="X", graph="X -> K"),
        "other": docause.Site(other, shared="K", askable="Y", graph="K -> Y"),
    }
    with pytest.raises(InputError, match="K have different shares at the sites one and other"):
        docause.ask(docause.Sites(sites), "P(Y | do(X))")


def test_a_small_cell_is_withheld_in_a_message_but_not_inside():
    rows = World(graph := Graph.parse("A -> X; A -> K; X -> K; K -> Y"), 1).rows(4000)

    def thinned(a, b):
        cell = (rows[a].codes == 0) & (rows[b].codes == 0)
        return group(rows.take(~cell | (np.cumsum(cell) <= 2)), split_graph(graph), "XY")[0]

    assert docause.ask(thinned("A", "X"), "P(Y | do(X))").verdict == "answered"
    with pytest.raises(SiteError, match=r"site s\d: it withholds its table over .*K"):
        docause.ask(thinned("K", "Y"), "P(Y | do(X))")


def test_a_counterfactual_that_needs_a_number_names_it():
    def site(seed):
        age, lots, chance = np.random.default_rng(seed).random((3, 3000))
        drug = lots < 0.2 + 0.6 * age
        rows = {"Age": age, "Drug": drug * 1, "Ill": (chance < 0.1 + 0.5 * age + 0.3 * drug) * 1}
        return docause.Site(rows, shared=list(rows), graph="Age -> Drug -> Ill; Age -> Ill")

    sites = docause.Sites({"a": site(0), "b": site(1)})
    with pytest.raises(InputError, match="Age is continuous"):
        docause.ask(sites, "P(Ill=1 | do(Drug=0)) among Drug=1")
