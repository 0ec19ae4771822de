import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.formats.files import is_model_file, load, save
from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from tests.formats.samples import (
    GRAPH_FORMATS,
    GRAPHS,
    NETWORK_FORMATS,
    contents,
    mixed_network,
    random_network,
)

EVERYDAY = ["Asy/Patch", "1st", "Genève", "血压", "</script>", "a-b", "<5", "it's", "50%", "x.y?"]
EVERYDAY += ["node", "table", "graph", "o", "#1", "a&b", "a|b", "f(x)", "a//b", "/*a*/", "{a}"]
AWKWARD = ["two words", "a, b", "a;b", 'say "no"', "back\\", "a\\b", " pad ", "a\nb", "a\rb"]
AWKWARD += ["a\tb", "(a)", "-->", "a\0", "\ud800", "a\u2028b", "a\xa0", "Graph Edges:", "a=b"]


def saved(thing, folder, ending):
    save(thing, path := folder / f"saved{ending}")
    return load(path)


@pytest.mark.parametrize("ending", [*NETWORK_FORMATS, ".bifxml", ".BIF.gz"])
def test_networks_keep_every_bit(tmp_path, ending):
    for seed in range(5):
        network = random_network(seed)
        assert contents(saved(network, tmp_path, ending)) == contents(network)


@pytest.mark.parametrize("ending", NETWORK_FORMATS)
def test_names_and_states_survive_or_the_save_is_refused(tmp_path, ending):
    for name in EVERYDAY + AWKWARD:
        for names, states in [([name, "B", "two_words"], None), ("AB", [name, "other"])]:
            network = random_network(1, names, states)
            try:
                save(network, path := tmp_path / f"saved{ending}")
            except InputError:
                assert name in AWKWARD[3:]
                continue
            assert contents(load(path)) == contents(network), name


@pytest.mark.parametrize("ending", GRAPH_FORMATS)
def test_nodes_survive_or_the_save_is_refused(tmp_path, ending):
    for name in EVERYDAY + AWKWARD:
        for graph in (Graph([(name, "->", "B"), ("A", "->", name)]), Graph(nodes=[name])):
            try:
                save(graph, path := tmp_path / f"saved{ending}")
            except InputError:
                assert name in AWKWARD or (ending == ".dagitty" and name in ("graph", "node"))
                continue
            assert load(path) == graph, name


@pytest.mark.parametrize("ending", [*GRAPH_FORMATS, ".txt", ".dagitty.txt"])
@pytest.mark.parametrize("text", GRAPHS)
def test_kind_and_marks_survive(tmp_path, ending, text):
    graph = Graph.parse(text)
    if "?" in text and ending not in (".graph", ".json", ".dot"):
        with pytest.raises(InputError, match="has no mark for the edge A"):
            saved(graph, tmp_path, ending)
        assert not list(tmp_path.iterdir())
    else:
        assert saved(graph, tmp_path, ending) == graph


def test_a_network_gives_its_graph_and_a_graph_is_no_network(tmp_path):
    network = random_network(0)
    assert saved(network, tmp_path, ".dot") == network.graph
    with pytest.raises(InputError, match="a graph has none"):
        saved(network.graph, tmp_path, ".bif")


@pytest.mark.parametrize("ending", NETWORK_FORMATS)
def test_continuous_variables_survive_or_are_refused(tmp_path, ending):
    if ending in (".json", ".net"):
        assert contents(saved(mixed_network(), tmp_path, ending)) == contents(mixed_network())
    else:
        with pytest.raises(InputError, match="continuous variable 'X 1'"):
            saved(mixed_network(), tmp_path, ending)


@pytest.mark.parametrize("ending", NETWORK_FORMATS)
def test_a_row_that_no_data_showed_stays_unknown(tmp_path, ending):
    child = ConditionalTable.estimated("A", ("x", "y"), ("B",), np.array([[3, 1], [0, 0]]))
    parent = ConditionalTable("B", ("u", "v"), (), np.array([0.5, 0.5]))
    network = Network([child, parent])
    assert contents(saved(network, tmp_path, ending)) == contents(network)


def test_json_keeps_a_fitted_line_and_rounded_rows(tmp_path):
    line = replace(mixed_network().lines["X 1"], counts=9, centres=[], scatter=np.zeros((0, 0)))
    sloped = replace(mixed_network().lines["Y"], counts=9, centres=[2.0], scatter=[[4.0]])
    thirds = ConditionalTable("T", ("a", "b", "c"), (), np.full(3, 0.33))
    network = Network([line, sloped, thirds], name='a "name"')
    loaded = saved(network, tmp_path, ".json")
    assert (loaded.name, contents(loaded)) == (network.name, contents(network))


def test_text_files_are_told_from_tables(tmp_path):
    for text, expected in [("A -> B", True), ("dag { A }", True), ("A B\n1 2", False)]:
        (tmp_path / "some.txt").write_text(text)
        assert is_model_file(tmp_path / "some.txt") is expected


def test_graph_files_load_no_numeric_library(tmp_path):
    program = f"""
import sys
from docause.formats.files import load, save
from docause.graphs.graph import Graph
for ending in {GRAPH_FORMATS}:
    save(Graph.parse("A -> B"), "g" + ending)
    load("g" + ending)
print(sorted({{"numpy", "numba", "scipy", "polars"}} & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert run.stdout.strip() == b"[]", run.stderr


@pytest.mark.parametrize("ending", [".bif", ".dsc", ".net"])
def test_what_bnlearn_cannot_read_stands_only_in_a_remark_or_is_refused(tmp_path, ending):
    network = random_network(0, ["f(x) 50%", "B"], ["[0;40)", "{40}"])
    save(network, path := tmp_path / f"saved{ending}")
    remark, rest = path.read_text().split("\n", 1)
    assert all(name in remark and name not in rest for name in ("f(x) 50%", "[0;40)", "{40}"))
    with pytest.raises(InputError, match="bnlearn can't read a parent with one state"):
        save(random_network(0, "AB", ["only"]), path)
