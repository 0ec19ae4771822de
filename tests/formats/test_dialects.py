"""Files as other tools and people write them, each with the meaning that its format gives it."""

import json

import numpy as np
import pytest

from docause.formats.files import load, load_evidence
from docause.graphs.graph import Graph

TABLE = [[[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]], [[0.4, 0.6], [0.5, 0.5], [0.6, 0.4]]]
FLAT = "0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.5 0.5 0.6 0.4"
BIF = """/* made "by hand" */ network n { property url = http://example.org/a; }
variable A { type discrete[2] {no, yes}; property fast = A{no|yes}; } // the first
VARIABLE "B" { type discrete [ 3 ] { very low, mid, high }; }
variable C { type discrete[2] { "no" "yes" }; }
probability (A) { default 0.5 0.5; }
probability ("B") { table 0.33, 0.33, 0.33; }
"""
XDSL = """<smile id="n"><nodes>
<cpt id="A"><state id="n"/><state id="y"/><probabilities>.5 .5</probabilities></cpt>
<deterministic id="B"><state id="l"/><state id="m"/><state id="h"/><parents>A</parents>
<resultingstates>h l</resultingstates></deterministic>
<cpt id="C"><state id="n"/><state id="y"/><parents>{}</parents>
<probabilities>{}</probabilities></cpt>
</nodes><extensions><genie app="{}"/></extensions></smile>"""


def loaded(folder, ending, text):
    (path := folder / f"file{ending}").write_bytes(
        text if isinstance(text, bytes) else text.encode()
    )
    return load(path)


@pytest.mark.parametrize(
    ("ending", "text"),
    [
        (".bif", BIF + "probability (C | A, B) { table .1 .2 .3 .4 .5 .6 .9 .8 .7 .6 .5 .4; }"),
        (".bif", BIF + 'probability ("C" "A" "B") { table .1 .2 .3 .4 .5 .6 .9 .8 .7 .6 .5 .4; }'),
        (
            ".bif",
            BIF
            + """probability (C|A,B) { (yes,high) .6 .4; default .5, .5; ( no , very low ) .1 .9;
            (no mid) 2e-1 .8; ("no", "high") .3 .7; (yes, very low) .4 .6; }""",
        ),
        (
            ".dsc",
            """belief network "n" properties { type MS_x = real; }
            node A { name: "a; b"; type: discrete[2] = {"n", "y"}; position: (1, 2); }
            node B { type: discrete[3] = {"l", "m", "h"}; }
            node C { type: discrete[2] = {"n","y"}; }
            probability (A) { .5, .5; } probability (B) { .2, .3, .5; }
            probability (C | A, B) { (0, 0): .1, .9; (1, 0): .4, .6; (0, 1): .2, .8; (1, 1): .5, .5;
            (0, 2): .3, .7; (1, 2): .6, .4; }""",
        ),
        (
            ".net",
            f"""class n {{ node_size = (1 2);
            node A {{ label = "5% \\"x\\";"; states = ("n" "y"); }}
            discrete node B {{ states = ("" "" ""); state_values = (0 1 2 inf); }} % remark
            node C {{ states = ("" ""); }} potential (A) {{ data = (.5 .5); }}
            potential (B |) {{ data = (.2 .3 .5); }}
            potential (C | A B) {{ data = ({FLAT}); }} }}""",
        ),
        (".xdsl", XDSL.format("A B", FLAT, "GeNIe 4")),
        (".xdsl", XDSL.format("B A", FLAT, "aGrUM 3.3.1")),
        (".uai", f"BAYES 3 2 3 2 3 1 0 1 1 3 0 1 2 2 .5 .5 3 .2 .3 .5 12 {FLAT}"),
        (
            ".uai",
            f"BAYES\n3\n2 3 2\n3\n1 0   # A\n1 1   # B\n3 1 0 2   # C\n2 .5 .5 3 1 0 0 12 {FLAT}",
        ),
        (
            ".xmlbif",
            f"""<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE BIF [<!ELEMENT BIF ANY>]>
            <BIF><NETWORK><VARIABLE><NAME>é</NAME><OUTCOME>n</OUTCOME><OUTCOME>y</OUTCOME>
            </VARIABLE>
            <VARIABLE><NAME>B</NAME><OUTCOME>l</OUTCOME><OUTCOME>m</OUTCOME><OUTCOME>h</OUTCOME>
            </VARIABLE><VARIABLE><NAME> C </NAME><OUTCOME>n</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>
            <DEFINITION><FOR>C</FOR><GIVEN>é</GIVEN><GIVEN>B</GIVEN>
            <TABLE>{FLAT}</TABLE></DEFINITION>
            <DEFINITION><FOR>é</FOR><TABLE>.5 .5</TABLE></DEFINITION>
            <DEFINITION><FOR>B</FOR><TABLE>.2 .3 .5</TABLE></DEFINITION></NETWORK></BIF>""".encode(
                "latin-1"
            ),
        ),
    ],
)
def test_each_number_lands_in_its_cell(tmp_path, ending, text):
    first, second, child = loaded(tmp_path, ending, text).tables.values()
    assert child.parents == (first.variable, second.variable)
    assert child.probabilities.tolist() == TABLE
    assert second.probabilities.sum(axis=-1) == pytest.approx(1, abs=1e-12)


def test_a_deterministic_node_becomes_a_table(tmp_path):
    network = loaded(tmp_path, ".xdsl", XDSL.format("A B", FLAT, ""))
    assert network.tables["B"].probabilities.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_a_noisy_max_node_becomes_the_table_of_its_strongest_draw(tmp_path):
    by_a, by_b = [[0, 0, 1], [0.7, 0.2, 0.1]], [[0.1, 0.6, 0.3], [0, 0, 1], [0.5, 0.3, 0.2]]
    leak = [0.05, 0.15, 0.8]
    rows = np.ravel([by_a[1], by_a[0], by_b[2], by_b[0], by_b[1], leak])
    node = f"""<noisymax id="N"><state id="h"/><state id="l"/><state id="n"/><parents>A B</parents>
    <strengths>1 0 2 0 1</strengths>
    <parameters>{" ".join(map(str, rows))}</parameters></noisymax>"""
    text = XDSL.format("A B", FLAT, "").replace("</nodes>", f"{node}</nodes>")
    expected = np.zeros((2, 3, 3))
    for a, b, i, j, k in np.ndindex(2, 3, 3, 3, 3):
        expected[a, b, min(i, j, k)] += by_a[a][i] * by_b[b][j] * leak[k]
    assert loaded(tmp_path, ".xdsl", text).tables["N"].probabilities == pytest.approx(expected)


def test_gaussian_networks(tmp_path):
    hugin = """continuous node X {} continuous node Y {} potential (X) { data = normal (0, 1); }
    potential (Y | X) { data = normal ( 1.5 + -2 * X, 0.25 ); }"""
    lines = {
        "X": {"coefficients": {"(Intercept)": [0]}, "variance": [1], "parents": []},
        "Y": {
            "coefficients": {"(Intercept)": [1.5], "X": [-2]},
            "variance": [0.25],
            "parents": ["X"],
        },
    }
    bnlearn = json.dumps({"nodes": ["X", "Y"], "arcs": [["X", "Y"]], "cpds": lines})
    for network in loaded(tmp_path, ".net", hugin), loaded(tmp_path, ".json", bnlearn):
        line = network.lines["Y"]
        assert np.hstack([line.intercepts, line.weights, line.variances]).tolist() == [
            1.5,
            -2,
            0.25,
        ]


@pytest.mark.parametrize("text", ["2 1 0 0 1", "1\n2 1 0 0 1\n"])
def test_evidence_with_and_without_a_count_of_cases(tmp_path, text):
    network = loaded(tmp_path, ".uai", "BAYES 2 2 2 2 1 0 1 1 2 .5 .5 2 .5 .5")
    (tmp_path / "file.evid").write_text(text)
    assert load_evidence(tmp_path / "file.evid", network) == {"1": "0", "0": "1"}


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("digraph { a -> {b; c} -> d:n; rankdir=LR }", "a -> b -> d; a -> c -> d"),
        ("# 1\nstrict DiGraph G { subgraph s { edge [dir=none] a->b } c->d }", "a -- b; c -> d"),
        ('digraph { "a" + "b" -> c [dir=back, label=<<b>#1</b>>] /* c -> d */ }', "c -> ab"),
        ("digraph { a, b -> c; a -> b [style=invis] }", "a -> c; b -> c"),
        ("graph { a -- b }", "a -- b"),
        (
            "digraph { 0 [label=X] 1 [label=Y] 0 -> 1 [dir=both arrowtail=odot arrowhead=vee] }",
            "X o-> Y",
        ),
        ('digraph { U [observed="no"] U -> X -> Y; U -> Y }', "X -> Y; X <-> Y"),
        ('dag { bb="0,0,1,1" X [exposure,pos="1,2"] Y <- X <-> Z }', "X -> Y; X <-> Z"),
        ("dag { U [latent] A -> U -> {B C} }", "A -> B; A -> C; B <-> C"),
        ("pag { A @-> B <-@ C; A @-@ D }", "A o-> B; C o-> B; A o-o D"),
        ("pdag { A -> B }", "kind: cpdag; A -> B"),
        ("Graph Nodes:\nA,B,C\n\nGraph Edges:\n1. A <-- B\n2. B --- C", "B -> A; B -- C"),
        ("Graph Nodes:\nA;B\nGraph Edges:\n1. A --> B dd nl", "kind: pag; A -> B"),
        ("Graph Nodes:\nA;B\nGraph Edges:\n1. A <-> B", "kind: pag; A <-> B"),
        ("Graph Nodes:\nA;B\nGraph Edges:\n1. A <-> B\n2. A --> B", "A -> B; A <-> B"),
        ("Graph Nodes:\nA;B;(L)\nGraph Edges:\n1. L --> A\n2. L --> B", "A <-> B"),
        ("dag -> graph", "dag -> graph"),
    ],
)
def test_graphs_in_text_files(tmp_path, text, meaning):
    assert loaded(tmp_path, ".txt", text) == Graph.parse(meaning)


def test_an_ambiguous_triple_may_be_a_collider(tmp_path):
    text = "Graph Nodes:\nA;B;C\n\nGraph Edges:\n1. A --- B\n2. B --- C\n"
    (tmp_path / "g.txt").write_text(f"{text}\nAmbiguous triples (i.e. some):\n<A, B, C>")
    assert load(tmp_path / "g.txt") == Graph.parse("A -- B -- C; A ?? C")


@pytest.mark.parametrize(
    "bins", [("(0,40]", "(40,90]"), ("[0_40)", "[40_90]"), ("(-inf, 1.5e+03]", "(1.5e+03, inf)")]
)
def test_bins_need_no_quotes(tmp_path, bins):
    young, old = bins
    (tmp_path / "t.bif").write_text(
        f"variable age {{ type discrete [2] {{ {young}, {old} }}; }}\n"
        "variable sex { type discrete [1] { any }; }\n"
        "variable ill { type discrete [2] { no, yes }; }\n"
        "probability (age) { table 0.25, 0.75; }\nprobability (sex) { table 1; }\n"
        f"probability (ill | sex, age) {{ (any, {old}) 0.7, 0.3; ( any, {young} ) 0.9, 0.1; }}\n"
    )
    (tmp_path / "t.net").write_text(
        f"net {{}} node age {{ states = ({young} {old}); }} node ill {{ states = (no yes); }}\n"
        "potential (age) { data = (0.25 0.75); }\n"
        "potential (ill | age) { data = ((0.9 0.1) (0.7 0.3)); }\n"
    )
    for network in map(load, tmp_path.iterdir()):
        assert network.states["age"] == bins
        assert network.tables["ill"].probabilities[..., 1].ravel().tolist() == [0.1, 0.3]
