import random

import pytest

from docause.base.errors import InputError
from docause.graphs.graph import Graph


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("A -> B", "dag"),
        ("A -> B; A <-> B", "admg"),
        ("A -> B; A <?> B", "admg"),
        ("A -- B; B ?? C", "cpdag"),
        ("A o-> B; B o-o C", "pag"),
        ("kind: mag\nA -> B", "mag"),
        ("# a remark\r\n\r\nKind: PAG; A -> B", "pag"),
    ],
)
def test_the_kind_follows_from_the_marks_and_survives_the_text(text, kind):
    graph = Graph.parse(text)
    assert graph.kind == kind
    assert Graph.parse(str(graph)) == graph


def test_spacing_direction_and_order_change_nothing():
    graph = Graph.parse("X10<-X2->zoo--oak; lone")
    assert graph == Graph.parse("lone\noak -- zoo\nX2 -> zoo\nX2 -> X10  # why not")
    assert graph.nodes == ("lone", "oak", "X2", "X10", "zoo")
    assert graph.edges == [("oak", "--", "zoo"), ("X2", "->", "X10"), ("X2", "->", "zoo")]


def test_relatives():
    graph = Graph.parse("A -> B -> C; D -> C; A <-> B")
    assert (graph.parents("C"), graph.children("A")) == (["B", "D"], ["B"])
    assert (graph.ancestors("C"), graph.descendants("A")) == (["A", "B", "D"], ["B", "C"])
    assert graph.edges_between("B", "A") == [("A", "->", "B"), ("A", "<->", "B")]


def test_any_name_survives_the_text():
    generator = random.Random(0)
    for _ in range(500):
        a, b = ("".join(generator.choices('o-><?;#:" \\\né.', k=size)) for size in (1, 3))
        graph = Graph([(a, generator.choice(["->", "o->", "o-o", "??"]), b)], nodes=["kind"])
        assert Graph.parse(str(graph)) == graph


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A -> B; B -> C; C -> A; C -> D", "cycle: A -> B -> C -> A"),
        ("A -> A", "cycle: A -> A"),
        ("A -- B -- C -- D -- A", "stands for no DAG"),
        ("A -> B; A -- B", "can't have both A -> B and A -- B"),
        ("kind: dag\nA -- B", "a dag can't have the edge A -- B"),
        ("kind: mag\nA -> B -> C; A <-> C", "A is an ancestor of C"),
        ("kind: dga\nA", "did you mean 'dag'"),
        ("A -> B\nblood pressure -> B", "line 2: expected a mark"),
        ("A ->", "line 1: a name is missing after 'A ->'"),
    ],
)
def test_a_bad_graph_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError) as caught:
        Graph.parse(text)
    assert message in str(caught.value)


def test_whole_numbers_name_the_variables_that_spell_them():
    graph = Graph([(0, "->", 1), ("1", "->", 2)], nodes=range(4))
    assert graph == Graph.parse("0 -> 1 -> 2; 3")
    assert (graph.parents(1), graph.node_set(2), graph.node_set([0, "1"])) == (["0"], 4, 3)
