"""`a before b`, and variables that were set in every row."""

import random
from itertools import permutations

import numpy as np
import pytest

import docause
from docause import Knowledge
from docause.base.errors import InputError
from docause.discovery.knowledge.order import class_of, honours
from docause.discovery.knowledge.text import parse_knowledge, quoted
from docause.graphs.markov_equivalence import essential, extensions
from docause.graphs.nodesets import members

SCORED = ["order", "ges", "hill-climbing", "tabu", "k2", "exact"]
OPTIONS = [{"method": name} for name in (*SCORED, "pc", "uncado", "fci", "rfci")]
OPTIONS.append({"hidden_causes": True})


def ordered(knowledge, names="abcd", set_aside=None):
    known = parse_knowledge(knowledge) if isinstance(knowledge, str) else knowledge
    earlier = known.constraints(list(names), set_aside).earlier
    return {f"{names[a]}<{names[b]}" for b, own in enumerate(earlier) for a in members(own)}


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("a, b before c", "a<c b<c"),
        ("a BEFORE b before c", "a<b b<c a<c"),
        ("b before c; a -> b; tier c; tier d", "a<b a<c a<d b<c b<d c<d"),
        ("a -> b -> c", "a<b b<c a<c"),
        ("* before b", "a<b c<b d<b"),
        ('"b" before *', "b<a b<c b<d"),
        ("a before b before *", "a<b a<c a<d b<c b<d"),
        ("* before a before b", "c<a d<a c<b d<b a<b"),
        ("a before * before b", "a<b a<c a<d c<b d<b"),
    ],
)
def test_what_a_statement_puts_first(text, pairs):
    assert ordered(text) == set(pairs.split())


def test_wildcards_values_and_a_column_named_before():
    assert ordered("x* before *", ["x1", "x2", "y"]) == {"x1<y", "x2<y"}
    assert ordered("x1 before x*", ["x1", "x2", "y"]) == {"x1<x2"}
    assert ordered(Knowledge.of(before=[(["a", "b"], "c")])) == {"a<c", "b<c"}
    assert ordered(Knowledge.of(before=[(0, [1])], required=[(1, 2)]), "012") == {
        "0<1",
        "1<2",
        "0<2",
    }
    assert ordered("a before m before b", "ab", {"m": "excluded"}) == {"a<b"}
    names = ["a", "before", "c"]
    assert ordered("before before c", names) == {"before<c"}
    assert ordered("a, before before c", names) == {"a<c", "before<c"}
    assert ordered("a before before, c", names) == {"a<before", "a<c"}
    assert ordered("tier a before; tier c", names) == {"a<c", "before<c"}
    assert ordered("a -> before", names) == {"a<before"}


@pytest.mark.parametrize("name", ["tier", "Before", "a b", 'a"\\;#', "x*", "a->b", "é\n", "//"])
def test_any_name_can_be_quoted(name):
    names, own = [name, "x1", "z"], quoted(name)
    assert ordered(f"{own} before z", names) == {f"{name}<z"}
    assert ordered(f"z before {own}", names) == {f"z<{name}"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a before a", "line 1: 'a' can't be before itself"),
        ("a before b\nb before c\nc before a", "line 3: 'c' can't be .*line 1 and .*line 2"),
        ("a -> b -> c\nc before a", "line 2: 'c' can't be before 'a', .*line 1"),
        ("a before b\nb -> a", r"line 2: b -> a is required, .* stated order \(.*line 1"),
        ("a before e", "line 1: .*'e'"),
        ("a before", "line 1: .*`A before B`"),
    ],
)
def test_a_contradiction_names_its_lines(text, message):
    with pytest.raises(InputError, match=message):
        ordered(text)


def test_arrows_that_the_order_adds_are_in_every_member_that_honours_it():
    chance, added = random.Random(0), 0
    for _ in range(300):
        dag = [sum(1 << p for p in range(c) if chance.random() < 0.35) for c in range(6)]
        pairs = [sorted(chance.sample("abcdef", 2)) for _ in range(2)]
        known = Knowledge.of(before=pairs).constraints(list("abcdef"))
        plain = essential(dag, (), known.known)
        fitting = [own for own in extensions(plain) if honours(own, known.order)]
        drawn = class_of(dag, (), known.known, known.order).parents
        assert all(not a & ~b for own in fitting for a, b in zip(drawn, own, strict=True))
        added += drawn != plain.parents
    assert added > 10


def path_of_colliders(rows=2000):
    """The rows insist on c -> m -> a."""
    c, u, v, e, f = np.random.default_rng(0).normal(size=(5, rows))
    m = c + u + e
    return {"c": c, "u": u, "v": v, "m": m, "a": m + v + f}


def test_without_knowledge_the_path_is_drawn():
    assert "c" in docause.learn(path_of_colliders()).graph.ancestors("a")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("text", ["a before c", "tier a; tier c"])
def test_no_path_leads_back_through_a_third_variable(options, text):
    rows = path_of_colliders()
    found = docause.learn(rows, knowledge=text, **options)
    graph = found.graph
    assert "c" not in graph.ancestors("a")
    assert all(honours(dag, found.constraints.order) for dag in found.plausible)
    assert found.constraints.earlier[graph.index["c"]] == graph.node_set("a")
    if graph.kind == "pag":
        assert not {("c", "o->", "m"), ("m", "->", "a")} <= set(graph.edges)
    else:
        assert all("c" not in dag.ancestors("a") for dag in docause.list_dags(graph))


@pytest.mark.parametrize("method", [*SCORED, "pc"])
def test_the_order_of_a_chains_ends_orients_its_last_edge(method):
    a, e, f = np.random.default_rng(1).normal(size=(3, 2000))
    rows = {"a": a, "m": a + e, "z": a + e + f}
    found = docause.learn(rows, knowledge="a before z", method=method)
    assert found.graph.edges == [("a", "--", "m"), ("m", "->", "z")]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_nothing_points_into_what_was_set_in_every_row(options):
    x, noise, age, e, f = np.random.default_rng(2).normal(size=(5, 1500))
    w = x + noise  # set in step with x
    y = x + w + age + e
    rows = {"x": x, "w": w, "age": age, "y": y, "z": y + f}
    found = docause.learn(rows, do=["x", "w"], knowledge="age before x", **options)
    touching = [edge for edge in found.graph.edges if {"x", "w"} & {edge[0], edge[2]}]
    assert touching == [("w", "->", "y"), ("x", "->", "y")]
    index, earlier = found.graph.index, found.constraints.earlier
    pairs = {(a, b) for a, b in permutations(rows, 2) if earlier[index[b]] >> index[a] & 1}
    assert pairs == {(a, b) for a in "xw" for b in rows if a != b} | {("age", "x")}
    assert "set in every row" in found.why("x", "y")


@pytest.mark.parametrize("options", [OPTIONS[0], OPTIONS[1], *OPTIONS[6:]], ids=str)
def test_any_stated_order_is_honoured_however_the_rows_contradict_it(options):
    for seed in range(8):
        chance = np.random.default_rng(seed)
        weights = np.triu(chance.normal(size=(7, 7)) * (chance.random((7, 7)) < 0.4), 1)
        cells = chance.normal(size=(300, 7)) @ np.linalg.inv(np.eye(7) - weights)
        a, b, c, d, e = chance.permutation(7)[:5].tolist()
        known = Knowledge.of(before=[(a, b, c), (d, e)])
        found = docause.learn(cells, knowledge=known, jobs=1, **options)
        for graph in (found.graph, found.support.best):
            assert honours(graph.links.parents, found.constraints.order), seed
