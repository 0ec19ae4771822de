import re
from contextlib import suppress

import pytest

from docause.base.errors import InputError
from docause.formats import files
from docause.formats.files import load, save
from docause.formats.json.document import to_json
from docause.graphs.graph import Graph
from tests.formats.samples import (
    GRAPH_FORMATS,
    NETWORK_FORMATS,
    contents,
    mixed_network,
    random_network,
)
from tests.fuzzing import mutations

BIF = """variable Rain { type discrete [2] {no, yes}; }
variable Wet { type discrete [2] {no, yes}; }
probability (Rain) { table 0.8, 0.2; }
probability (Wet | Rain) {
  (no) 0.9, 0.1;
  (yes) 0.3, 0.7;
}
"""


@pytest.fixture
def read(monkeypatch):
    """Loads text as if from a file, without the cost of one."""

    def load_text(ending, text):
        monkeypatch.setattr(files, "read_text", lambda _: text)
        monkeypatch.setattr(files, "read_bytes", lambda _: text.encode())
        return load(f"bad{ending}")

    return load_text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.3, 0.7", "0.3, 0.6", "line 6, variable 'Wet': the row for Rain=yes sums to 0.9, not 1"),
        (
            "0.3, 0.7",
            "0.3001, 0.695",
            "line 6, variable 'Wet': the row for Rain=yes sums to 0.9951",
        ),
        ("0.3, 0.7", "-0.3, 1.3", "line 6, variable 'Wet': the row for Rain=yes holds -0.3"),
        ("0.3, 0.7", "NaN, 1", "line 6, variable 'Wet': the row for Rain=yes holds nan"),
        ("0.3, 0.7", "0.3, O.7", "line 6, variable 'Wet': 'O.7' is not a number"),
        (
            "0.1;\n  (yes) 0.3,",
            "0.1, 0.3;\n  (yes)",
            "line 5, variable 'Wet': the row for Rain=no has 3 numbers",
        ),
        ("0.8, 0.2", "1", "line 3, variable 'Rain': the row has 1 numbers, but"),
        ("(yes) 0.3, 0.7;", "", "line 4, variable 'Wet': the row for Rain=yes is missing"),
        ("(yes)", "(no)", "line 6, variable 'Wet': the row for Rain=no is given twice"),
        ("(yes)", "(Yes)", "line 6, variable 'Wet': unknown state 'Yes' of 'Rain'; did you mean"),
        ("| Rain", "| Rian", "line 4, variable 'Wet': unknown parent 'Rian'; did you mean 'Rain'"),
        (
            "(Rain) { table",
            "(Rain|Wet) { default",
            "line 4, variable 'Wet': its parents close a cycle",
        ),
        ("[2]", "[999999999999]", "line 1, variable 'Rain': 999,999,999,999 states are declared"),
        ("{no, yes}", "{no, no}", "line 1, variable 'Rain': the state 'no' is listed twice"),
        (
            "variable Wet",
            "variable Rain",
            "line 2, variable 'Rain': declared twice, first on line 1",
        ),
        (
            "7;\n}\n",
            "7;\n}\nprobability (Rain) {table 1 0;}",
            "line 8, variable 'Rain': two tables",
        ),
        ("7;\n}\n", "7;", "line 6, variable 'Wet': the file ends where"),
    ],
)
def test_faults_name_the_file_the_line_and_the_variable(read, old, new, message):
    with pytest.raises(InputError, match=re.escape(f"bad.bif, {message}")):
        read(".bif", BIF.replace(old, new))


@pytest.mark.parametrize("ending", NETWORK_FORMATS)
def test_a_wrong_number_is_located_in_every_format(tmp_path, read, ending):
    network = random_network(0)
    save(network, path := tmp_path / f"good{ending}")
    text, number = path.read_text(), repr(float(network.tables["C"].probabilities.flat[0]))
    line = text.count("\n", 0, text.index(number)) + 1
    with pytest.raises(InputError, match=rf"line ({line}|{line - 1}), variable 'C': .*sums to"):
        read(ending, text.replace(number, "0.999"))


@pytest.mark.parametrize(
    ("ending", "text", "message"),
    [
        (".graph", "A -> B\nB -> C\nC -> A\nC -> D", "line 3: the graph has a cycle"),
        (".dot", "digraph {\na -> b\nb -> a\n}", "line 3: the graph has a cycle"),
        (".dot", "digraph " + "{" * 5000, "nested more than"),
        (".dagitty", "pag { a --@ b }", "selection bias"),
        (".dagitty", "dag { S [selected] a -> S }", "'S' is marked as a selection variable"),
        (".tetrad", "Graph Nodes:\nA;[S]\nGraph Edges:", "'S' is marked as a selection variable"),
        (
            ".tetrad",
            "Graph Nodes:\nA;B;C\nGraph Edges:\nA o-o B\nB o-o C\nAmbiguous triples:\n<A, B, C>",
            "line 7: ambiguous triples are not supported",
        ),
        (
            ".tetrad",
            "Graph Nodes:\nRaf;B\nGraph Edges:\n1. Rf --> B",
            "line 4, .* did you mean 'Raf'",
        ),
        (".json", '{"format": 3}', "bad.json: the file is in format 3, .* upgrade"),
        (".json", '{"format": 2, "edges": []}', '"nodes" is missing'),
        (".json", '{"format": "2"}', '"format": expected a whole number, got text'),
        (
            ".json",
            '{"format": 1, "nodes": ["a"], "edges": [{"from": "a", "mark": "->", "to": 3}]}',
            'item 1 of "edges": "to": expected text, got a whole number',
        ),
        (
            ".json",
            '{"format": 1, "nodes": [], "edges": [], "mechanisms": [{"type": "tree"}]}',
            'item 1 of "mechanisms": "type": invalid value \'tree\'',
        ),
        (".json", "[" * 100_000, "nested too deeply"),
        (".net", "net {}\ndecision D {}", "line 2, variable 'D': decision nodes"),
        (".xdsl", '<smile><nodes><noisyadder id="N"/></nodes></smile>', "'N': noisy-adder"),
        (".xmlbif", '<!DOCTYPE BIF [<!ENTITY a "b">]><BIF>&a;</BIF>', "XML entities"),
        (".uai", "MARKOV 1 2 1 1 0 2 1 1", "Markov networks"),
        (".uai", "BAYES 1 99999999999", "too short"),
        (".bif", " \n", "empty"),
        (".biff", BIF, "ends in one of"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_give_their_cause(read, ending, text, message):
    with pytest.raises(InputError, match=message):
        read(ending, text)


def _samples():
    graph = Graph.parse('A o-> "B/1"; C o-> "B/1"; A o-o D')
    yield from ((ending, random_network(0, "ABC")) for ending in NETWORK_FORMATS)
    yield from ((ending, mixed_network()) for ending in (".net", ".json"))
    yield from ((ending, graph) for ending in GRAPH_FORMATS)


@pytest.mark.parametrize(("ending", "model"), list(_samples()))
def test_a_cut_file_is_never_taken_for_another_model(tmp_path, read, ending, model):
    save(model, path := tmp_path / f"whole{ending}")
    text = path.read_text()
    for length in range(len(text)):
        with suppress(InputError):
            cut = read(ending, text[:length])
            if ending == ".uai":  # these three have no closing sign
                for own, whole in zip(cut.tables.values(), model.tables.values(), strict=True):
                    assert own.probabilities == pytest.approx(whole.probabilities, abs=1e-11)
            elif ending not in (".graph", ".tetrad"):
                assert length >= len(text.rstrip())


@pytest.mark.parametrize(("ending", "model"), list(_samples()))
def test_a_damaged_file_is_refused_by_name_or_survives_a_save(tmp_path, read, ending, model):
    save(model, path := tmp_path / f"whole{ending}")
    messages, loaded = [], []
    for text in mutations([path.read_text()], 200, words=["default", "table", "latent", "&#10;"]):
        try:
            loaded.append(read(ending, text))
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all(re.match(rf"bad{ending}(: |, line \d)", message) for message in messages)
    for one in loaded[:25]:
        whole = contents if hasattr(one, "mechanisms") else to_json
        try:
            save(one, path)
        except InputError:
            continue
        assert whole(read(ending, path.read_text())) == whole(one)
