import html
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

import docause
from docause.discovery.confidence.support import EdgeSupport, Support
from docause.discovery.relations import Determined, Equivalence
from docause.report.drawing import draw

SVG = "{http://www.w3.org/2000/svg}"
ODD_NAMES = ["p<0.05", "</script>", '"q"', "=SUM(A1)", "a\\N &amp;", "<b>x</b>", "ends\\"]


def groups(found, role):
    root = ElementTree.fromstring(draw(found, "svg"))
    return [group for group in root.iter(f"{SVG}g") if group.get("class") == role]


def test_names_stay_text():
    nodes = groups(docause.Discovery(docause.Graph(nodes=ODD_NAMES)), "node")
    assert sorted(node.findtext(f"{SVG}text") for node in nodes) == sorted(ODD_NAMES)


@pytest.mark.parametrize(
    ("mark", "arrowheads", "circles", "broken"),
    [
        ("->", 1, 0, False),
        ("--", 0, 0, False),
        ("<->", 2, 0, True),
        ("<?>", 2, 0, True),
        ("o->", 1, 1, False),
        ("o-o", 0, 2, False),
        ("??", 0, 0, True),
    ],
)
def test_each_mark_has_its_ends(mark, arrowheads, circles, broken):
    (edge,) = groups(docause.Discovery(docause.Graph([("A", mark, "B")])), "edge")
    assert len(edge.findall(f"{SVG}polygon")) == arrowheads
    assert len(edge.findall(f"{SVG}ellipse")) == circles
    assert ("stroke-dasharray" in edge.find(f"{SVG}path").attrib) == broken
    assert ("?" in (edge.findtext(f"{SVG}text") or "")) == (mark == "??")


def test_confidence_functions_and_equivalences_show():
    found = docause.Discovery(
        docause.Graph.parse("A -> B; B -> C"),
        {("A", "B"): 0.99, ("B", "C"): 0.3},
        determined=(Determined("B", ("A",)),),
        equivalences=(Equivalence((("B",), ("A",)), "C"),),
    )
    edges = {edge.get("id"): edge for edge in groups(found, "edge")}
    sure, weak = (edges.pop(f"edge-{i}").find(f"{SVG}path").get("stroke-width") for i in (0, 1))
    assert float(sure) > 2 * float(weak)
    assert [edge.findtext(f"{SVG}text").strip() for edge in edges.values()] == ["for C"]
    borders = {
        n.findtext(f"{SVG}text"): len(n.findall(f"{SVG}path")) for n in groups(found, "node")
    }
    assert borders == {"A": 1, "B": 2, "C": 1}


def test_an_arrow_s_head_shows_its_basis_and_the_key_names_each():
    graph = docause.Graph.parse("A -> B -> C -> D")
    bases = zip(graph.edges, ("knowledge", "experiment", "observation"), strict=True)
    edges = {(a, b): EdgeSupport(1, 1, basis) for (a, _, b), basis in bases}
    found = docause.Discovery(graph, support=Support(graph, 0.3, edges, (0,) * 4, (0,) * 4))
    heads = [[p.get("fill") for p in e.findall(f"{SVG}polygon")] for e in groups(found, "edge")]
    assert heads == [["black"], ["black", "black"], ["none"]]
    key = [text.text for text in groups(found, "graph")[0].findall(f"{SVG}text")][1:]
    assert [(line.split(":")[0], line.split(" by ")[1]) for line in key] == [
        ("solid head", "knowledge"),
        ("double head", "an experiment"),
        ("hollow head", "observation alone"),
    ]
    assert html.escape(found.caveats[0]) in found._repr_html_()


def test_only_sets_that_differ_in_one_variable_are_drawn_as_a_pair():
    def drawn(*sets):
        graph = docause.Graph.parse("A -> Z; B -> Z; C; D")
        found = docause.Discovery(graph, equivalences=(Equivalence(sets, "Z"),))
        labels = [edge.findtext(f"{SVG}text") for edge in groups(found, "edge")]
        caption = groups(found, "graph")[0].findall(f"{SVG}text")[-1].text
        return [label.strip() for label in labels if label], caption

    labels, caption = drawn(("A", "B"), ("A", "C"))
    assert labels == ["for Z given A"]
    assert caption.endswith("the same about Z, once W is known")
    labels, caption = drawn(("A", "B"), ("C", "D"))
    assert labels == []
    assert caption.startswith("{A, B} and {C, D} carry the same information about Z")


def test_a_long_name_takes_several_lines_and_a_key_explains_the_marks_in_use():
    name = "systolic_blood_pressure at the first visit (mmHg)"
    found = docause.Discovery(docause.Graph([(name, "<->", " ")]))
    lines = [text.text for text in groups(found, "node")[1].iter(f"{SVG}text")]
    assert ("".join(lines), len(lines)) == (name, 2)
    key = [text.text.strip() for text in groups(found, "graph")[0].findall(f"{SVG}text")]
    assert key[1:] == ["dashed, two heads: a hidden common cause"]


def test_a_large_drawing_prints_nothing(tmp_path):
    program = """import docause
edges = [(str(n // 3), "->", str(n)) for n in range(1, 1100)]
docause.save(docause.Graph(edges), "g.svg")"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert (tmp_path / "g.svg").read_text().count('class="node"') == 1100


def test_names_without_width_are_drawn_from_several_threads(capfd):
    graphs = [docause.Graph([(name, "<->", "B")]) for name in ["\u200b", "\u2028", "\n", "A"]]
    with ThreadPoolExecutor(4) as threads:
        pictures = list(threads.map(lambda one: draw(docause.Discovery(one), "png"), graphs))
    assert pictures[-1] == draw(docause.Discovery(graphs[-1]), "png")
    assert not capfd.readouterr().err


def test_a_mean_without_bounds_is_shown_as_unknown():
    rows = {"X": [0, 1] * 20, "Y": [n / 7 for n in range(40)]}
    answer = docause.ask(docause.Graph.parse("X -> Y; X <-> Y"), "E(Y | do(X=1))", data=rows)
    assert answer._repr_html_().count("<td>unknown</td>") == 1
    assert "<td>{:.1f} to {:.1f}</td>".format(*answer.rows[0].if_in_range) in answer._repr_html_()


@pytest.mark.parametrize(("name", "start"), [("g.png", b"\x89PNG"), ("g.PDF", b"%PDF")])
def test_the_extension_picks_the_format(tmp_path, name, start):
    docause.save(docause.Graph.parse("A -> B"), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_results_show_themselves_and_become_frames(tmp_path):
    rows = {"</script>": [0, 0, 1, 1, 0] * 40, "=value": [0, 0, 1, 1, 1] * 40}
    found = docause.learn(rows)
    plan, answer = docause.plan(found.graph), docause.ask(found, 'P("=value" | "</script>"=0)')
    for result in (found, found.graph, plan, answer):
        assert "&lt;/script&gt;" in result._repr_html_()
        assert "</script>" not in result._repr_html_()
    assert found.to_pandas()["mark"].tolist() == ["--"]
    assert plan.to_polars()["cost"].to_list() == [2, 2]
    frame = answer.to_polars()
    assert frame["value"].to_list() == pytest.approx([2 / 3, 1 / 3])
    assert (frame["interval_low"] < frame["value"]).all()
    docause.save(found, tmp_path / "edges.csv")
    assert "</script>,'--,'=value" in (tmp_path / "edges.csv").read_text()
