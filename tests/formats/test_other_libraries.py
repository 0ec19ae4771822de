import networkx
import numpy as np
import pyagrum
import pytest

from docause.base.errors import InputError
from docause.formats.files import load, save
from docause.formats.objects import as_model, is_model, to_networkx, to_pgmpy, to_pyagrum
from docause.graphs.graph import Graph
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from tests.formats.samples import contents, graphs, mixed_network, random_network


def joint(network):
    """The full joint table, with axes in the order of the names."""
    names = sorted(network.variables)
    operands = []
    for own in network.tables.values():
        operands += [own.probabilities, [names.index(v) for v in (*own.parents, own.variable)]]
    return np.einsum(*operands, range(len(names)))


def with_a_filler(network):
    own = next(table for table in network.tables.values() if table.parents)
    counts = own.probabilities * 10
    counts[0] = 0
    fitted = ConditionalTable.estimated(own.variable, own.states, own.parents, counts)
    return Network((network.mechanisms | {own.variable: fitted}).values())


def test_networkx_keeps_kind_and_marks():
    for graph in graphs():
        assert as_model(to_networkx(graph)) == graph


def test_plain_networkx_graphs():
    assert as_model(networkx.DiGraph([(1, 2)])) == Graph.parse("1 -> 2")
    assert as_model(networkx.Graph([("A", "B")])) == Graph.parse("A -- B")
    confounded = networkx.DiGraph([("U", "A"), ("U", "B")])
    confounded.nodes["U"]["observed"] = "no"
    assert as_model(confounded) == Graph.parse("A <-> B")
    with pytest.raises(InputError, match="same name"):
        as_model(networkx.DiGraph([(1, "1")]))


def test_other_things_are_no_models():
    assert is_model(Graph())
    assert not is_model({"A": [1]})
    with pytest.raises(InputError, match="not a list"):
        as_model([])


def test_pyagrum_objects():
    network = random_network(3)
    theirs = to_pyagrum(network)
    for axis, name in enumerate(network.variables):
        marginal = np.einsum(joint(network), range(5), [axis])
        assert pyagrum.getPosterior(theirs, target=name).toarray() == pytest.approx(marginal)
    assert joint(as_model(theirs)) == pytest.approx(joint(network))
    chain = pyagrum.fastBN("A->B->C<-D")
    assert as_model(pyagrum.EssentialGraph(chain)) == Graph.parse("A -- B; B -> C; D -> C")


@pytest.mark.parametrize("ending", [".bif", ".bifxml", ".net", ".xdsl", ".uai"])
def test_files_to_and_from_pyagrum(tmp_path, ending):
    network, path = with_a_filler(random_network(4)), tmp_path / f"file{ending}"
    save(network, path)
    theirs = as_model(pyagrum.loadBN(str(path)))
    if ending not in (".xdsl", ".uai"):  # in these pyAgrum takes the parents in reverse
        assert joint(theirs) == pytest.approx(joint(network), abs=1e-6)
    pyagrum.saveBN(to_pyagrum(network), str(path))
    assert joint(load(path)) == pytest.approx(joint(network), abs=1e-6)


def test_pgmpy_objects():
    network = random_network(3)
    theirs = to_pgmpy(network)
    first = dict.fromkeys(network.variables, "s1") | {"B": "s2", "C": "s0"}
    assert theirs.get_state_probability(first) == pytest.approx(joint(network)[1, 2, 0, 1, 1])
    assert joint(as_model(theirs)) == pytest.approx(joint(network))
    lines = Network([mixed_network().lines[name] for name in ("X 1", "Y")])
    back = contents(as_model(to_pgmpy(lines)))["Y"]
    assert (back["weights"], back["variances"]) == ([-1e-9], pytest.approx(2))
    for graph in graphs():
        marks = {mark for _, mark, _ in graph.edges}
        if "?" in str(graph) or {"--", "<->"} <= marks or graph.kind == "pdag":
            with pytest.raises(InputError, match="pgmpy has no"):
                to_pgmpy(graph)
        else:
            assert as_model(to_pgmpy(graph)) == graph


@pytest.mark.parametrize(
    ("ending", "tool"), [(".bif", "BIF"), (".xmlbif", "XMLBIF"), (".net", "NET"), (".xdsl", "XDSL")]
)
def test_files_to_and_from_pgmpy(tmp_path, ending, tool):
    from pgmpy import readwrite

    network, path = with_a_filler(random_network(4)), tmp_path / f"file{ending}"
    save(network, path)
    theirs = getattr(readwrite, f"{tool}Reader")(str(path)).get_model()
    assert joint(as_model(theirs)) == pytest.approx(joint(network), abs=1e-6)
    getattr(readwrite, f"{tool}Writer")(to_pgmpy(network)).write(str(path))
    assert joint(load(path)) == pytest.approx(joint(network), abs=1e-4)
