"""Knowledge in both text forms, and the settings that carry it."""

import subprocess
import sys

import pytest

from docause import learn
from docause.base.errors import InputError, LimitError
from docause.discovery.knowledge.rules import Knowledge
from docause.discovery.knowledge.text import parse_knowledge, read_knowledge
from docause.discovery.settings import Settings
from docause.graphs.nodesets import members
from tests.capped import run_capped
from tests.fuzzing import mutations

NAMES = ("A", "B", "C", "D")


def arrows(knowledge, names=NAMES):
    """The required arrows and the forbidden ones, each as two names run together."""
    found = knowledge.constraints(names)
    everything = (1 << len(names)) - 1

    def listed(relation):
        return {
            names[p] + names[c] for c, own in enumerate(relation) for p in members(own) if p != c
        }

    return listed(found.required), listed([everything & ~own for own in found.allowed])


@pytest.mark.parametrize(
    ("text", "required", "forbidden"),
    [
        ("require A -> B -> C", "AB BC", ""),
        ("kind: dag\nA -> B  # as in a graph\nC <- b", "AB BC", ""),
        ("forbid A, B -> C; Forbid: C -- D", "", "AC BC CD DC"),
        ("forbid * -> A", "", "BA CA DA"),
        ("tier A B\n\ntier: C", "", "CA CB"),
        ("tier A; tier B; tier C", "", "BA CA CB"),
        ("/knowledge\naddtemporal\n2 C\n1* A B\n3", "", "CA CB AB BA"),
        ("/knowledge\nforbiddirect\nD A\nrequiredirect\nA C", "AC", "DA"),
        ("/knowledge\n// a remark\naddtemporal\n0- A\n1 B\n2 C", "", "BA CA CB AC"),
        ("/knowledge\nforbiddengroup\nA B\nC\nrequiredgroup\nD\nA B", "DA DB", "AC BC"),
        ("kind: dag\nA -> B\nC\nD", "AB", ""),
        ("", "", ""),
    ],
)
def test_what_each_statement_means(text, required, forbidden):
    assert arrows(parse_knowledge(text)) == (set(required.split()), set(forbidden.split()))


def test_names_with_spaces_signs_and_stars():
    names = ("blood pressure", "cap-gain", "tier", "x1", "x2")
    own = parse_knowledge('"blood pressure" -> cap-gain; tier -> x1; forbid x* -> "tier"')
    assert arrows(own, names) == ({"blood pressurecap-gain", "tierx1"}, {"x1tier", "x2tier"})
    for text in (
        "/knowledge\nrequiredirect\nblood.pressure x1",
        "/knowledge comma\nrequiredirect\nblood pressure, x1",
    ):
        assert arrows(parse_knowledge(text), names)[0] == {"blood pressurex1"}


def test_knowledge_from_python_values():
    knowledge = Knowledge.of(required=[("A", "B")], forbidden=[("C", "D")], tiers=["A", ["B", "C"]])
    assert arrows(knowledge) == ({"AB"}, {"CD", "BA", "CA"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A -> B\nforbid A -> B", r"line 1: A -> B is required, but it is forbidden \(.*line 2\)"),
        ("tier A\ntier B\nB -> A", r"line 3: B -> A is required, but it goes against the tiers"),
        ("tier A\ntier B\nB -> C -> A", "line 2: 'A' can't be before 'B', .*line 3"),
        ("A -> B\nB -> C\nC -> A\nC -> D", "line 3: .*cycle: A -> B -> C -> A"),
        ("tier A, B\ntier B", "line 2: 'B' is already in an earlier tier"),
        ("\nA -> A", "line 2: 'A' can't be required to cause itself"),
        ("tier A\ntier Bb", "line 2: unknown variable 'Bb'; did you mean 'B'"),
        ("forbid Z* -> A", "line 1: unknown variable 'Z"),
        ("forbit A -> B", "line 1: .*did you mean 'forbid'"),
        ("require A -- B", "line 1: a required edge needs a direction"),
        ("require A <-> B", "line 1: expected a name at '<->'"),
        ("forbid A ->", "line 1: a name is missing"),
        ("forbid A B", "line 1: expected an arrow"),
        ("tier 1: A", "line 1: tiers take no number"),
        ("/knowledge\naddtemporl", "line 2: .*did you mean 'addtemporal'"),
        ("/knowledge\naddtemporal\nA B", "line 3: expected a tier's number"),
        ("/knowledge\nrequiredirect\nA B C", "line 3: expected two names"),
    ],
)
def test_bad_knowledge_is_refused_with_its_file_and_line(tmp_path, text, message):
    (tmp_path / "known.txt").write_text(text)
    with pytest.raises(InputError, match=rf"known\.txt, {message}"):
        read_knowledge(tmp_path / "known.txt").constraints(NAMES)


def test_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "known.txt").write_bytes(
        b"\xef\xbb\xbf/knowledge\r\n\r\nRequireDirect \r\nA\tB\r\n"
    )
    assert arrows(Settings(knowledge=tmp_path / "known.txt").known) == ({"AB"}, set())


def test_tetrads_own_files(data):
    def header(name):
        return (data / "tables" / f"{name}.tsv").read_text().split("\n")[0].split("\t")

    airfoil = read_knowledge(data / "tables/airfoil.knowledge.txt")
    forbidden = arrows(airfoil, header("airfoil"))[1]
    assert len(forbidden) == 6 + 2 * 3 + 5
    assert {"ChordAttack", "PressureFrequency"} <= forbidden
    assert (
        len(arrows(read_knowledge(data / "tables/adult.knowledge.txt"), header("adult"))[1]) == 36
    )
    proteins = ["Raf", "Mek", "Plc", "PIP2", "PIP3", "Erk", "Akt", "PKA", "PKC", "P38", "Jnk"]
    assert (
        len(arrows(read_knowledge(data / "formats/tetrad/sachs.knowledge.txt"), proteins)[0]) == 20
    )
    with pytest.raises(InputError, match=r"abalone\.knowledge\.txt, line \d+: unknown variable"):
        read_knowledge(data / "tables/abalone.knowledge.txt").constraints(header("abalone"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gse"}, "unknown method 'gse'; did you mean 'ges'"),
        ({"method": "pc", "score": "bic"}, "pc has no option score"),
        ({"method": "ges", "effort": 1}, "ges has no option effort; it goes with order"),
        ({"level": 0.05}, "order has no option level"),
        ({"method": "pc", "hidden_causes": True}, "use the method fci"),
        ({"sample_size": 5}, "goes with the score bdeu"),
        ({"effort": 6}, "from 0 to 5"),
        ({"effort": "high"}, "whole number"),
        ({"bootstrap": -1}, "whole number"),
        ({"jobs": 0}, "from 1 up"),
        ({"method": "pc", "level": 5}, "between 0 and 1"),
        ({"edge_penalty": float("nan")}, "from 0 up"),
        ({"method": "pc", "colliders": "major"}, "did you mean 'majority'"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Settings(**options)


def test_settings_load_no_numerical_library():
    code = "import sys, docause.discovery.settings; print({'numpy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_damaged_knowledge_is_read_or_refused():
    texts = [
        'require A -> B -> C; forbid D, "C" -- A  # why\ntier A; tier: B C\nforbid * -> A',
        "/knowledge\naddtemporal\n1* A B\n2- C\n3 D\nforbiddirect\nD A\nrequiredgroup\nA\nB C",
    ]
    read = 0
    for text in mutations(texts, 1500, words=["->", "<-", "--", "tier", '"\\u', "requiredirect"]):
        try:
            found = parse_knowledge(text).constraints(NAMES)
        except InputError as error:
            message = str(error)
        else:
            read, message = read + 1, "line"
            assert not any(a & ~b for a, b in zip(found.required, found.allowed, strict=True))
        assert "line" in message
    assert read > 100


def test_long_knowledge_takes_little_time():
    code = """
from docause.discovery.knowledge.text import parse_knowledge
names = [f"v{i}" for i in range(3000)]
print(parse_knowledge("forbid v1 -> *\\n" * 10_000).constraints(names).allowed[0] & 7)
parse_knowledge("tier " + (chr(34) + chr(92)) * 50_000)
"""
    done = run_capped(code, seconds=10)
    assert done.stdout == "4\n"
    assert "quotes are not closed" in done.stderr
    with pytest.raises(LimitError, match="line 5001: the limit is 5,000 tiers"):
        parse_knowledge("tier A\n" * 30_000)


def test_rules_about_excluded_columns_are_dropped():
    rows = {"A": [0, 1] * 20, "B": [0, 0, 1, 1] * 10, "X": [0, 1] * 20}
    found = learn(rows, knowledge="A -> X -> B; tier B, x; tier A", exclude=["X"])
    assert (found.graph.nodes, found.set_aside) == (("A", "B"), {"X": "excluded"})


@pytest.mark.parametrize(
    "given", [{"score": 0}, {"hidden_causes": 10**400}, {"edge_penalty": 10**400}]
)
def test_a_setting_of_the_wrong_kind_is_refused(given):
    with pytest.raises(InputError, match=f"{next(iter(given))} must be"):
        Settings(**given)


@pytest.mark.parametrize("tiers", ["* A B", "A * B", "A B *"])
def test_a_tier_with_a_lone_star_holds_the_rest(tiers):
    text = "; ".join(f"tier {name}" for name in tiers.split())
    starred, spelled = (parse_knowledge(own) for own in (text, text.replace("*", "C, D")))
    assert starred.constraints("ABCD").order == spelled.constraints("ABCD").order
