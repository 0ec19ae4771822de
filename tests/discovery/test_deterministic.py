"""Learning, planning and asking on tables that hold exact functions."""

import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

import docause
from docause.discovery.relations import Determined, Equivalence
from docause.discovery.settings import METHODS
from docause.tables.combining import concat
from docause.tables.table import Regime
from tests.oracles.clinic import clinic
from tests.oracles.deterministic import System, published, quicksort, small_case, table_of


def functions(found):
    return {(one.variable, *one.by) for one in found.determined}


def equivalences(found):
    return {("~".join(map("".join, one.sets)), one.target, one.tied) for one in found.equivalences}


def linear(kind, rows=1500, seed=0):
    """W -> A and B make a third column, which Z listens to unless it is a copy."""
    w, a, b, z = np.random.default_rng(seed).normal(size=(4, rows))
    a += w
    if kind == "copy":
        return System({"W": w, "A": a, "T": 2 * a + 1, "Z": a + z}, {"A": "W", "T": "A", "Z": "A"})
    columns = {"W": w, "A": a, "B": b, "T": a + b, "Z": a + b + z}
    return System(columns, {"A": "W", "T": "AB", "Z": "T"})


@pytest.mark.parametrize("method", ["order", "pc"])
@pytest.mark.parametrize(
    ("case", "determined", "equivalent"),
    [
        ("copy", {("Y", "X")}, {("X~Y", "W", True), ("X~Y", "Z", True)}),
        ("coarse", {("Y", "X")}, {("Y~X", "Z", False)}),
        ("fine", {("Y", "X")}, set()),
        ("xor", {("Y", "A", "B")}, {("Y~AB", "Z", False)}),
        ("biased", {("Y", "A", "B")}, {("Y~AB", "Z", False)}),
        ("partition", set(), {("Y~X", "Z", False)}),
    ],
)
def test_small_cases(case, determined, equivalent, method):
    system = small_case(case)
    found = docause.learn(system.table, method=method)
    assert system.wrong(found.graph) == []
    assert (functions(found), equivalences(found)) == (determined, equivalent)


@pytest.mark.parametrize("method", ["order", "pc"])
def test_the_decoder_gets_the_simpler_graph_and_a_tie(method):
    found = docause.learn(small_case("coder").table, method=method)
    assert found.graph.edges == [("R", "->", "Y"), ("X", "->", "Y"), ("X", "--", "Z")]
    assert ("X~Z", "Y", True) in equivalences(found)


@pytest.mark.parametrize(
    "options", [*({"method": name} for name in METHODS), {"hidden_causes": True}]
)
def test_no_method_loses_an_edge(options):
    for system in (linear("copy"), linear("sum"), small_case("copy"), small_case("xor")):
        assert system.wrong(docause.learn(system.table, **options).graph) == []


@pytest.mark.parametrize("kind", ["copy", "sum"])
def test_missing_cells(kind):
    system, generator = linear(kind), np.random.default_rng(1)
    for name, values in system.columns.items():
        values[generator.random(len(values)) < (0.15 if name == "T" else 0.1)] = np.nan
    found = docause.learn(system.table)
    assert (system.wrong(found.graph), found.determined[0].variable) == ([], "T")


def test_gaps_break_no_tie():
    columns, generator = small_case("xor").columns, np.random.default_rng(0)
    columns["A"] = [None if generator.random() < 0.1 else one for one in columns["A"].tolist()]
    assert docause.learn(columns).determined[0].rivals == ("A", "B")


@pytest.mark.parametrize("method", ["order", "pc"])
def test_ratings_and_quantities_are_inputs_although_categorical(method):
    generator = np.random.default_rng(0)
    items = dict(zip("abcdef", generator.integers(1, 6, (6, 500)), strict=True))
    score, noise = sum(items.values()), generator.normal(size=500)
    found = docause.learn(items | {"score": score, "z": score + 3 * noise}, method=method)
    assert functions(found) == {("score", *items)}
    assert [a for a, _, b in found.graph.edges if b == "z"] == ["score"]
    price = generator.uniform(1, 20, 500).round(2)
    found = docause.learn(
        {"n": items["a"], "price": price, "paid": items["a"] * price}, method=method
    )
    assert [one.formula for one in found.determined] == ["paid = n * price"]
    close = {"a": items["a"], "price": price, "z": 100 * items["a"] + price + noise}
    assert docause.learn(close, method=method).determined == ()


@pytest.mark.parametrize("method", ["order", "pc"])
def test_a_total_of_small_parts_with_two_decimals(method):
    generator = np.random.default_rng(3)
    parts, noise = generator.uniform(0, 0.3, (3, 600)), generator.normal(0, 0.1, 600)
    total = parts.sum(axis=0)
    columns = dict(zip("abc", parts.round(2), strict=True)) | {"T": total.round(2)}
    system = System(columns | {"Z": total + noise}, {"T": "abc", "Z": "T"})
    found = docause.learn(system.table, method=method)
    assert (system.wrong(found.graph), functions(found)) == ([], {("T", *"abc")})
    noisy = columns | {"T": (total + noise / 12).round(2)}
    assert docause.learn(noisy, method=method).determined == ()


def test_formulas_read_as_they_were_written():
    parts = np.random.default_rng(5).gamma(4, 0.5, (4, 300))
    columns = dict(zip("abcd", parts.round(2), strict=True)) | {"t": parts.sum(axis=0).round(2)}
    assert docause.learn(columns).determined[0].formula == "t = a + b + c + d"
    age = np.random.default_rng(0).integers(18, 80, 600)
    (band,) = docause.learn({"age": age, "band": np.digitize(age, [30, 65])}).determined
    assert band.formula == "steps where age reaches 30, 65"


@pytest.mark.parametrize("method", ["order", "pc"])
@pytest.mark.parametrize("heeded", ["A", "T"])
def test_setting_the_copy_settles_the_tie(heeded, method):
    columns = linear("copy", seed=1).columns
    columns["T"] = np.random.default_rng(2).normal(1, 3, 1500)
    columns["Z"] += (columns["T"] - 1) / 2 - columns["A"] if heeded == "T" else 0
    experiment = replace(table_of(columns), regimes=(Regime(cut=("T",)),))
    found = docause.learn(concat([linear("copy").table, experiment]), method=method)
    assert [(one.variable, one.rivals) for one in found.determined] == [("T", ())]
    assert (found.graph.parents("T"), found.equivalences) == (["A"], ())
    assert [name for name in "AT" if found.graph.edges_between(name, "Z")] == [heeded]


def test_the_coarser_of_two_copies_is_the_computed_one():
    celsius = np.random.default_rng(0).uniform(-30, 50, 400)
    found = docause.learn({"a": celsius.round(), "b": 1.8 * celsius + 32})
    assert functions(found) == {("a", "b")}


def test_a_total_is_no_rival_for_an_edge_of_its_parts_cause():
    found = docause.learn(clinic(1000), hidden_causes=True)
    assert (functions(found), found.equivalences) == ({("total", "pulse", "score")}, ())


def test_knowledge_picks_the_original():
    found = docause.learn(linear("copy").table, knowledge="T -> A")
    assert [(one.variable, one.rivals) for one in found.determined] == [("A", ())]
    assert found.graph.edges_between("T", "Z")


def test_the_published_system_in_any_units_and_order():
    system = published(0, 150)
    found = docause.learn(system.table)
    assert len(system.wrong(found.graph)) <= 2
    assert {one.variable for one in found.determined} == set("GHIJMNO")
    assert "H = 4 * C^2" in found.why("C", "H")
    assert "simpler by" in found.why("K", "R")
    units = 10 ** np.random.default_rng(0).uniform(-6, 6, 18)
    scaled = {
        name: v[::-1] * unit for (name, v), unit in zip(system.columns.items(), units, strict=True)
    }
    assert docause.learn(table_of(dict(reversed(scaled.items())))).graph == found.graph


def test_quicksort_lacks_only_the_edge_that_no_rows_can_show():
    system = quicksort(0, 150)
    assert system.wrong(docause.learn(system.table).graph) == ["Cop-instr"]


@pytest.mark.parametrize("bootstrap", [0, 12])
def test_tied_edges_share_their_confidence_and_say_so(bootstrap):
    found = docause.learn(small_case("copy").table, bootstrap=bootstrap)
    assert found.confidence("X", "Z") == found.confidence("Y", "Z") == pytest.approx(0.5, abs=0.05)
    assert "a tie" in found.why("Y", "Z")


def information(joint, a, b, given):
    def entropy(kept):
        chances = joint.sum(axis=tuple(set(range(joint.ndim)) - set(kept)))
        return -chances[chances > 0] @ np.log2(chances[chances > 0])

    return entropy([a, *given]) + entropy([b, *given]) - entropy([a, b, *given]) - entropy(given)


@pytest.mark.parametrize("seed", range(5))
def test_separation_is_sound_where_the_papers_rule_is_not(seed):
    """X and Y are equivalent for Z, so that rule would separate W and T given Y and C."""
    generator, joint = np.random.default_rng(seed), np.zeros((2, 2, 2, 4, 2, 2))
    shapes = (4, 2), 2, 4, 2
    c_of, t_of, w_of, z_of = (generator.dirichlet([0.5, 0.5], shape) for shape in shapes)
    for c, t, w, x, z in product(range(2), range(2), range(2), range(4), range(2)):
        joint[c, t, w, x, x // 2, z] = c_of[x, z, c] * t_of[z, t] * w_of[x, w] * z_of[x // 2, z] / 4
    found = docause.Discovery(
        docause.Graph.parse("X -> W; X -> Y; Y -> Z; Z -> T; X -> C; Z -> C"),
        determined=(Determined("Y", ("X",)),),
        equivalences=(Equivalence((("Y",), ("X",)), "Z", 20.0),),
    )
    assert information(joint, 2, 1, [4, 0]) > 1e-9
    assert not found.separated("W", "T", ["Y", "C"])
    assert found.separated("Y", "Z", "X")
    for a, b in combinations(range(6), 2):
        rest = [node for node in range(6) if node not in (a, b)]
        for given in (own for size in range(4) for own in combinations(rest, size)):
            if found.separated("CTWXYZ"[a], "CTWXYZ"[b], ["CTWXYZ"[node] for node in given]):
                assert information(joint, a, b, given) < 1e-12


@pytest.fixture
def tied(tmp_path):
    """A saved result in which Z listens to X or to its copy Y, and nothing else is open."""
    found = docause.Discovery(
        docause.Graph.parse("W -> X; X -> Y; X -> Z"),
        determined=(Determined("Y", ("X",)),),
        equivalences=(Equivalence((("X",), ("Y",)), "Z"),),
    )
    docause.save(found, tmp_path / "tied.json")
    return tmp_path / "tied.json"


def test_a_tie_is_planned_for(tied):
    (experiment,) = docause.plan(tied)
    assert (experiment.targets, experiment.measure) == (["Y"], ["X", "Z"])
    assert docause.plan(tied, question="P(Z | do(W))") == []
    blocked = docause.plan(tied, costs={"Y": (float("inf"), 1)})
    assert blocked == []
    assert "No possible experiment can settle" in blocked.notes[-1]


def test_a_tie_gives_bounds(tied):
    system = small_case("copy")
    x, z = system.columns["X"], system.columns["Z"]
    answer = docause.ask(tied, "P(Z=0 | do(Y=2))", data=system.table)
    assert not answer.identified
    assert answer.bounds == pytest.approx(((z == 0).mean(), (z[x == 0] == 0).mean()), abs=0.01)
    assert answer.settled_by[0].targets == ["Y"]
    assert any("the data can't show this intervention" in note for note in answer.notes)
    assert not docause.ask(tied, "P(Z | do(Y))").identified
    assert docause.ask(tied, "P(Z=0 | do(W=0))", data=system.table).identified


def test_an_arrow_that_rests_on_a_tied_collider_is_open():
    """If A is the computed one, nothing says that Y causes Z rather than the reverse."""
    system = small_case("xor")
    y, z = system.columns["Y"], system.columns["Z"]
    found = docause.learn(system.table)
    ends = sorted([(z == 1).mean(), (z[y == 1] == 1).mean()])
    assert docause.ask(found, "P(Z=1 | do(Y=1))").bounds == pytest.approx(ends, abs=0.01)
    assert any(note.endswith("then plan again.") for note in docause.plan(found).notes)


def test_a_learned_tie_between_numbers_gives_bounds():
    found = docause.learn(linear("copy").table)
    low, high = docause.ask(found, "E(Z | do(T=3)) - E(Z | do(T=1))").bounds
    assert (low, high) == pytest.approx((0, 1), abs=0.1)
    assert any(set(one.targets) & {"A", "T"} for one in docause.plan(found))


@pytest.mark.parametrize(
    ("field", "entry", "message"),
    [
        ("determined", {"variable": "Y", "by": ["Q"]}, "Q"),
        ("determined", {"variable": "Y", "by": ["Y"]}, "other than"),
        ("equivalences", {"sets": [["X"]], "for": "Z"}, "length >= 2"),
        ("equivalences", {"sets": ["X", "Y"], "for": "Z"}, "a list"),
    ],
)
def test_bad_relations_in_a_file_are_refused(tied, field, entry, message):
    tied.write_text(json.dumps(json.loads(tied.read_text()) | {field: [entry]}))
    with pytest.raises(docause.InputError, match=f'item 1 of "{field}".*{message}'):
        docause.load(tied)


def test_the_total_and_the_calendar_of_the_bike_rentals(data):
    table = docause.read_table(data / "tables" / "bike_hour.csv").take(slice(None, None, 17))
    found = docause.learn(table, effort=1, score="mixed")
    assert functions(found) >= {
        ("cnt", "casual", "registered"),
        ("workingday", "holiday", "weekday"),
    }


def test_titanic(data):
    found = docause.learn(data / "tables" / "titanic.csv")
    assert {frozenset(own) for own in functions(found)} >= {
        frozenset(own.split())
        for own in (
            *("class pclass", "alive survived", "embarked embark_town", "adult_male who"),
            *("alone sibsp parch", "who sex age"),
        )
    }
    assert found.graph.edges_between("class", "alive")
    assert found.graph.edges_between("class", "fare")
    assert any(found.graph.edges_between(name, "alive") for name in ("adult_male", "who"))


@pytest.mark.parametrize("held", [("other",), ("a", "b", "total")])
def test_rows_that_hold_few_columns_hide_nothing_that_shows_the_computed_one(held):
    cause, other, *noise = np.random.default_rng(0).normal(size=(4, 2400))
    a, b = cause + noise[0], noise[1] - 4 * cause
    columns = {"a": a, "b": b, "cause": cause, "other": other, "total": a + b}
    for name in columns.keys() - held:
        columns[name][1200:] = np.nan
    (total,) = docause.learn(columns, effort=1).determined
    assert (total.variable, total.rivals) == ("total", ())


def test_a_logarithm_that_is_named_as_one_is_the_computed_column():
    age, logs, noise = np.random.default_rng(0).normal(size=(3, 500))
    logs = 0.5 * (logs + age)
    found = docause.learn(
        {"age": age, "wage": np.exp(logs), "lwage": logs, "spent": logs + 0.3 * noise}
    )
    assert [(one.variable, one.by, one.rivals) for one in found.determined] == [
        ("lwage", ("wage",), ())
    ]


def test_a_formula_is_found_among_columns_that_are_mostly_zero():
    generator = np.random.default_rng(0)
    rows = {f"c{at}": own for at, own in enumerate(generator.normal(size=(8, 2000)))}
    rows["paid"] = generator.lognormal(size=2000) * (generator.random(2000) < 0.15)
    rows["owed"] = rows["paid"] * rows["c0"] + rows["c1"]
    found = docause.learn(rows)
    assert [{one.variable, *one.by} for one in found.determined] == [{"paid", "owed", "c0", "c1"}]


@pytest.mark.parametrize("digits", [2, 12])
def test_a_rate_is_computed_from_the_counts_that_it_divides(digits):
    chance = np.random.default_rng(0)
    years = chance.integers(1, 25, 400)
    rows = {"years": years} | {name: chance.poisson(60 * years) for name in ("games", "runs")}
    rows |= {f"a{name}": (rows[name] / years).round(digits) for name in ("games", "runs")}
    found = docause.learn(rows)
    assert functions(found) == {("agames", "games", "years"), ("aruns", "runs", "years")}
    assert not any(one.rivals for one in found.determined)


def test_a_counter_with_gaps_is_no_cause_of_what_the_rows_were_sorted_by():
    chance = np.random.default_rng(0)
    rows = {"pid": np.sort(chance.choice(700, 600, replace=False)), "age": chance.normal(size=600)}
    found = docause.learn(rows | {"relapsed": np.arange(600) > 250})
    assert found.set_aside == {"pid": "a row identifier"}
