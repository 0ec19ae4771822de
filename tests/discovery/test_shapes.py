"""The default notices by itself when numbers are not linear and Gaussian."""

import numpy as np
import pytest

import docause
from docause.stats import shapes
from docause.tables.table import Table
from tests.oracles import curved
from tests.oracles.simulated import blanked
from tests.oracles.systems import table_of

CLASS = [("a", "->", "c"), ("b", "->", "c"), ("c", "->", "d"), ("d", "->", "e")]


def system(curve=lambda x: x, rows=1500, noise="normal"):
    a, b, *rest = getattr(np.random.default_rng(0), noise)(size=(5, rows))
    c = curve(a) + b + rest[0]
    d = curve(c / 2) + rest[1] / 2
    return {"a": a, "b": b, "c": c, "d": d, "e": d + rest[2]}


def with_outliers(columns):
    for place, values in enumerate(columns.values()):
        values[place] = 9999.0
    return columns


TABLES = {
    "curves": lambda: system(np.square),
    "skewed noise": lambda: system(noise="exponential"),
    "multiplied effects": lambda: {name: np.exp(own) for name, own in system().items()},
    "outliers": lambda: with_outliers(system()),
}


@pytest.mark.parametrize("method", ["order", "exact", "pc"])
@pytest.mark.parametrize("kind", TABLES)
def test_the_true_class_is_found_without_an_option(kind, method):
    found = docause.learn(TABLES[kind](), method=method)
    assert found.graph.edges == CLASS
    name = "copula" if kind in ("multiplied effects", "outliers") else "nonlinear"
    assert any(f"{name} was used" in note for note in found.notes)


@pytest.mark.parametrize("rows", [100, 1500, 30_000])
def test_gaussian_rows_keep_the_quick_score(rows):
    assert not docause.learn(system(rows=rows), effort=0).notes


def test_a_named_score_is_kept():
    found = docause.learn(system(np.square), score="gaussian")
    assert not found.notes
    assert not found.graph.edges_between("a", "c")


def test_units_and_the_order_of_rows_change_nothing():
    columns = system(np.square, rows=300)
    scaled = zip(columns.items(), (1e-9, 1e9, 1, 1e3, 1e-3), strict=True)
    changed = {name: (own[::-1] + 1000) * unit for (name, own), unit in scaled}
    one, other = docause.learn(columns, jobs=1), docause.learn(changed, jobs=2)
    assert (one.graph, dict(one.confidences)) == (other.graph, dict(other.confidences))


@pytest.mark.parametrize("method", ["order", "pc"])
@pytest.mark.parametrize(("slope", "spread"), [(-0.4, 1), (1, 2.5)])
def test_a_change_of_slope_or_spread_alone_shows_its_target(slope, spread, method):
    a, noise, more = np.random.default_rng(1).normal(size=(3, 2000))
    changed = np.arange(2000) >= 1000
    b = np.where(changed, slope * a + spread * noise, a + noise)
    rows = {"a": a, "b": b, "c": b + more, "plot": np.where(changed, "new", "old")}
    found = docause.learn(rows, condition="plot", baseline="old", method=method)
    assert found.targets == {"new": ("b",)}
    assert found.graph.edges == [("a", "->", "b"), ("b", "->", "c")]


@pytest.mark.parametrize("method", ["order", "ges"])
def test_noise_in_more_columns_than_rows_gets_few_edges(method):
    noise = np.random.default_rng(2).normal(size=(18, 12))
    found = docause.learn({f"x{n}": own for n, own in enumerate(noise)}, method=method)
    assert len(found.graph.edges) <= 2


def adjacent(graph):
    return {frozenset((a, b)) for a, _, b in graph.edges}


@pytest.mark.parametrize("kind", ["saturating", "outliers", "coarse", "mixed-curves", "states"])
def test_awkward_columns_add_no_edge(kind):
    table, truth = curved.system(kind, 2000, 7, seed=2)
    assert adjacent(docause.learn(table, jobs=1).graph) == adjacent(truth)


def test_a_long_curved_table_shows_an_edge_too_weak_for_its_sample():
    columns = system(np.square, rows=30_000)
    columns["f"] = 0.07 * columns["b"]  # no other column is so like b that it could stand in
    columns["f"] += np.random.default_rng(1).normal(size=30_000)
    assert {*docause.learn(columns, jobs=1).graph.edges} == {*CLASS, ("b", "--", "f")}


def test_a_wide_curved_table():
    table, truth = curved.system("curves", 1000, 40)
    assert len(adjacent(docause.learn(table, effort=1, jobs=1).graph) ^ adjacent(truth)) <= 4


def test_beyond_the_limit_a_sample_is_scored_whatever_the_order_of_rows(monkeypatch):
    monkeypatch.setattr(shapes, "CURVED_WORK", 12_000)
    columns = system(np.square, rows=5000)
    one, other = (docause.learn({n: v[::step] for n, v in columns.items()}) for step in (1, -1))
    assert one.graph.edges == CLASS
    assert "on a sample of 2,400 rows" in one.notes[0]
    assert one.score == other.score


@pytest.mark.parametrize("blank", [blanked, curved.blanked_by_others])
@pytest.mark.parametrize("kind", ["curves", "multiplied effects"])
def test_missing_values_in_curved_relations_add_no_edge(kind, blank):
    table = blank(table_of(**TABLES[kind]()), 0.15)
    assert docause.learn(table, jobs=1).graph.edges == CLASS


def test_far_values_that_a_rare_state_explains_are_kept():
    noise = np.random.default_rng(4).normal(size=(2, 2000))
    rare = np.arange(2000) % 100 == 0
    table = table_of(rare=rare, x=noise[0] + 30 * rare, y=noise[1] + 30 * np.roll(rare, 1))
    assert [c.missing.sum() for c in shapes.straightened(table).columns] == [0, 0, 20]


def test_outliers_among_the_usual_values_turn_no_edge():
    table, truth = curved.system("outliers", 2000, 15, seed=201)
    assert docause.learn(table, jobs=1).graph.edges == docause.cpdag(truth).edges


def test_the_logistic_score_orients_the_numbers_that_cause_categories():
    table, truth = curved.system("mixed", 1000, 15, seed=226)
    assert docause.learn(table, score="logistic", jobs=1).graph.edges == docause.cpdag(truth).edges


SHAPES = list(curved.SHAPES.values())[:7]


def sure_edges(found):
    return [{a, b} for a, _, b in found.graph.edges if found.confidence(a, b) >= 0.9]


@pytest.mark.parametrize("options", [{}, {"score": "nonlinear"}, {"method": "pc"}])
@pytest.mark.parametrize("rows", [30, 1500])
def test_independent_columns_of_any_shape_seldom_get_a_sure_edge(rows, options):
    wrong = 0
    for seed in range(35):
        generator = np.random.default_rng(seed)
        columns = {name: SHAPES[seed % len(SHAPES)](generator, rows) for name in "ab"}
        wrong += bool(sure_edges(docause.learn(columns, jobs=1, **options)))
    assert wrong <= 1


def test_a_true_curve_brings_no_edge_to_the_awkward_columns_beside_it():
    generator = np.random.default_rng(0)
    columns = {f"x{n}": draw(generator, 1500) for n, draw in enumerate(SHAPES)}
    found = docause.learn(system(np.square) | columns, jobs=1)
    assert "nonlinear" in found.notes[0]
    assert found.graph.edges == CLASS


def test_a_spread_alone_is_an_edge():
    a, b, noise, other = np.random.default_rng(0).normal(size=(4, 1500))
    found = docause.learn({"a": a, "b": b, "c": b + np.exp(a / 2) * noise, "d": other}, jobs=1)
    assert found.graph.edges == [("a", "->", "c"), ("b", "->", "c")]


def test_a_rising_change_of_scale_changes_nothing_in_the_copula():
    columns = system()
    one = docause.learn({name: np.exp(own) for name, own in columns.items()}, jobs=1)
    other = docause.learn({name: own**3 for name, own in columns.items()}, jobs=1)
    assert one.graph.edges == other.graph.edges == CLASS
    assert one.score == pytest.approx(other.score)


@pytest.mark.parametrize("seed", range(3))
def test_a_knock_down_orients_log_counts(seed):
    generator, rows = np.random.default_rng(seed), 1100
    lowered = np.arange(rows) >= 1000
    level = 0.4 * generator.normal(size=rows) - 1.2 * lowered
    library = generator.lognormal(0, 0.5, rows)

    def counted(logs):
        return np.log1p(generator.poisson(library * np.exp(logs)) / library)

    columns = {f"t{n}": counted(1 + 0.8 * level + generator.normal(0, 0.4, rows)) for n in range(4)}
    columns |= {"r": counted(2 + level), "target": np.where(lowered, "r", "").tolist()}
    found = docause.learn(columns, shifted="target", jobs=1)
    assert {("r", "->", f"t{n}") for n in range(4)} <= {*found.graph.edges}


@pytest.mark.parametrize("name", ["abalone.tsv", "airfoil.tsv", "auto_mpg.tsv", "titanic.csv"])
def test_a_real_table_with_its_columns_shuffled_apart_has_no_sure_edge(name, data):
    table, generator = docause.read_table(data / "tables" / name), np.random.default_rng(0)
    apart = [table.select([own]).take(generator.permutation(len(table))) for own in table.names]
    assert not sure_edges(docause.learn(Table.of([own.columns[0] for own in apart]), jobs=1))


def test_among_many_unrelated_columns_a_chance_correlation_is_no_sure_edge():
    sure = 0
    for seed in range(2, 22):
        found = docause.learn(np.random.default_rng(seed).normal(size=(100, 50)).T, jobs=1)
        sure += any(found.confidence(a, b) >= 0.9 for a, _, b in found.graph.edges)
    assert sure <= 1
    rows = np.random.default_rng(0).normal(size=(50, 100))
    rows[:, 1] += 1.5 * rows[:, 0]
    assert docause.learn(rows, jobs=1).presence("0", "1") > 0.9
