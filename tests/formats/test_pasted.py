"""Graphs as people paste them, and as matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import docause
from docause import Graph, InputError
from docause.formats.adjacency import from_adjacency, to_adjacency

CONFOUNDED = Graph.parse("z -> x -> y; z -> y")
SPELLINGS = [
    'dag {\nbb="0,0,1,1"\nx [exposure,pos="0,1"]\ny [outcome]\nz -> x\nz -> y\nx -> y\n}',
    "dag{x<-z->y x->y}",
    "\r\n  digraph G {\r\n z -> x; z -> y; x -> y; }",
    "z -> {x y} x -> y",
    "x [exposure]\ny [outcome]\nx -> y\nx <- z -> y",
    "x E @0,1\ny O @1,1\nz 1 @0.5,-1.5\n\nx y @0.5,1\nz x y",
    "x E\ny O\nz A\n\n0 1 0\n0 0 0\n1 1 0",
    "Graph Nodes:\nx;y;z\n\nGraph Edges:\n1. z --> x\n2. z --> y\n3. x --> y",
    "x, z -> y; z -> x",
    'z -> x,"y"\nx -> y',
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_every_language_is_taken_as_text_and_as_a_file(tmp_path, text):
    (path := tmp_path / "graph.txt").write_text(text, newline="")
    wanted = docause.ask(CONFOUNDED, "P(y | do(x))").formula
    for source in (text, path):
        assert docause.load(source) == CONFOUNDED
        assert docause.ask(source, "P(y | do(x))").formula == wanted
        assert docause.markov_blanket(source, "x") == ["y", "z"]
    assert docause.Graph.parse(text) == CONFOUNDED
    docause.save(text, tmp_path / "saved.json")
    assert docause.load(tmp_path / "saved.json") == CONFOUNDED


def test_a_dagitty_file_may_be_a_bare_list_of_edges(tmp_path):
    (path := tmp_path / "g.dagitty").write_text("z -> x z -> y\nx -> y")
    assert docause.load(path) == CONFOUNDED


def test_dagittys_old_form_has_escapes_hidden_nodes_and_arrows_both_ways():
    text = (
        "Warm%20up E @0,0\nInjury O @1,0\nU U @0,1\nC 1 @1,1\n\nU Warm%20up C\nC Injury\nInjury C"
    )
    assert docause.load(text) == Graph.parse('"Warm up" <-> C; C <-> Injury')
    with pytest.raises(InputError, match="line 9, variable 'Injry': not listed above; did you"):
        docause.load(f"{text}\nC Injry")


@pytest.mark.parametrize("name", ["Node", "Edge", "node", "Graph", "subgraph"])
def test_dagitty_has_none_of_dots_keywords(name):
    text = f'dag {{\n{name} [latent,pos="1,1"]\n{name} -> X\n{name} -> Y\nX -> Y\n}}'
    assert docause.load(text) == Graph.parse("X -> Y; X <-> Y")


def test_lists_of_names_in_our_own_text():
    pairs = [(a, "->", b) for a in "ab" for b in "xy"]
    assert Graph.parse("a, b -> x, y; p, q") == Graph(pairs, nodes="pq")
    assert docause.load('"a, b" -> X_{t-1} -> x[1]').nodes == ("a, b", "x[1]", "X_{t-1}")
    with pytest.raises(InputError, match="line 2: 'b, c' may be a list, or end one edge"):
        Graph.parse("p\na -> b, c -> d")
    with pytest.raises(docause.LimitError):
        Graph.parse("{0} -> {0}".format(",".join(map(str, range(2000)))))


def test_a_table_or_a_files_name_is_not_taken_for_a_graph(tmp_path):
    (path := tmp_path / "t.txt").write_text("dose, a--b, c\n1, 2, 3\n")
    with pytest.raises(InputError, match="a graph is needed"):
        docause.cpdag(path)
    for name in ("a,b\n1,2", "my--graph.txt", "a->b.graph"):
        with pytest.raises(InputError, match=r"no such file|ends in one of"):
            docause.load(name)


@pytest.mark.parametrize(
    ("convention", "text", "matrix"),
    [
        ("from-to", "a -> b; a -- c", [[0, 1, 1], [0, 0, 0], [1, 0, 0]]),
        ("to-from", "a -> b; a -- c", [[0, 0, 1], [1, 0, 0], [1, 0, 0]]),
        ("causal-learn", "a -> b; a -- c", [[0, -1, -1], [1, 0, 0], [-1, 0, 0]]),
        ("causal-learn", "a o-> b; b <-> c", [[0, 2, 0], [1, 0, 1], [0, 1, 0]]),
        ("pcalg-pag", "a o-o b; c -> b", [[0, 1, 0], [1, 0, 3], [0, 2, 0]]),
    ],
)
def test_each_convention_has_its_librarys_entries(convention, text, matrix):
    graph = Graph.parse(text)
    assert to_adjacency(graph, convention=convention).tolist() == matrix
    assert from_adjacency(matrix, ["a", "b", "c"], convention=convention) == graph
    reverse = to_adjacency(graph, ["c", "b", "a"], convention=convention)
    assert np.array_equal(reverse, np.flip(matrix))


def test_weights_frames_and_sparse_matrices_give_edges():
    weights = np.diag(np.linspace(-2, -1, 11), 1)
    chain = from_adjacency(sparse.csr_array(weights))
    assert chain.edges == [(str(at), "->", str(at + 1)) for at in range(11)]
    assert np.array_equal(to_adjacency(chain), weights != 0)
    frame = pd.DataFrame([[0, 0], [0, 1]], index=["b", "a"], columns=["a", "b"])
    assert from_adjacency(frame) == Graph.parse("a -> b")


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: from_adjacency(np.zeros((2, 3))), "is square"),
        (lambda: from_adjacency([[0, np.nan], [0, 0]]), "missing or infinite"),
        (lambda: from_adjacency(np.eye(2)), "joins a variable to itself"),
        (lambda: from_adjacency([[0, 2], [0, 0]], convention="pcalg-pag"), "are no edge"),
        (lambda: from_adjacency(np.zeros((2, 2)), ["a", "a"]), "2 different names"),
        (lambda: to_adjacency("a -> b; a <-> b", convention="pcalg-pag"), "can't hold the edge"),
        (lambda: to_adjacency("a -> b", ["a"]), "each of the graph's variables once"),
    ],
)
def test_what_a_matrix_cannot_say_is_refused(work, message):
    with pytest.raises(InputError, match=message):
        work()


def test_a_byte_order_mark_is_no_part_of_pasted_text():
    assert docause.Graph.parse("\ufeffdag { a -> b }").nodes == ("a", "b")
