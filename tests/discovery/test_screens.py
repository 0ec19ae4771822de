"""Perturbation screens: imperfect knock-downs of genes that are measured as noisy counts."""

import numpy as np
import polars as pl
import pytest

import docause
from docause.discovery.measurement_error.model import ErrorModel, Measurements, started
from docause.discovery.measurement_error.reversals import reversal_gains
from docause.discovery.preparing.problems import _counts_as_numbers
from docause.tables.table import Categorical, Regime
from tests.oracles.measurements import graded, screen


def test_what_moves_decides_against_the_scores_collider():
    """The others only disturb the measurement of x, so the rows show y colliding with them."""
    level, e, *others = np.random.default_rng(0).normal(size=(10, 4040))
    knocked = np.arange(4040) >= 4000
    level -= 1.2 * knocked
    rows = {"x": level + 0.4 * sum(others), "y": level + e}
    rows["x"] += np.random.default_rng(1).normal(size=4040)
    rows |= {f"other{n}": own for n, own in enumerate(others)}
    assert ("y", "->", "x") in docause.learn(rows).graph.edges
    found = docause.learn(rows | {"shifted": np.where(knocked, "x", "").tolist()})
    assert ("x", "->", "y") in found.graph.edges
    assert "y moves in the experiments on x" in found.why("x", "y")


def test_a_batch_that_differs_in_every_column_turns_no_arrow():
    noise = np.random.default_rng(1).normal(size=(12, 4000))
    knocked = np.arange(4000) >= 2000
    noise += 0.25 * knocked * np.resize([1, -1, -1], 12)[:, None]
    noise[2] += noise[0] + noise[1] - 2 * knocked
    rows = {f"g{n}": own for n, own in enumerate(noise)}
    found = docause.learn(rows | {"shifted": np.where(knocked, "g2", "").tolist()})
    assert {"g0", "g1"} <= set(found.graph.parents("g2"))


@pytest.mark.parametrize("library_is_a_column", [True, False])
def test_raw_counts_need_no_preparing(library_is_a_column):
    """Twelve regulators have four targets each, and each is knocked down to 30% in 100 cells."""
    chance, cells = np.random.default_rng(2), 2200
    target = np.maximum(np.arange(cells) // 100 - 10, -1)
    regulators = 0.5 * chance.normal(size=(12, cells)) + np.log(0.3) * (target == np.c_[:12])
    others = 0.8 * regulators.repeat(4, axis=0) + 0.4 * chance.normal(size=(48, cells))
    library = np.exp(0.5 * chance.normal(size=cells))
    counts = chance.poisson(library * np.exp(np.vstack([regulators + 4, others + 2])))
    rows = {f"g{n}": own for n, own in enumerate(counts)}
    rows |= {"umi": (2000 * library).round()} if library_is_a_column else {}
    found = docause.learn(rows | {"shifted": [f"g{n}" if n >= 0 else "" for n in target]}, jobs=1)
    drawn = {edge for edge in found.graph.edges if "umi" not in edge}
    true = {(f"g{n // 4}", "->", f"g{n + 12}") for n in range(48)}
    assert len(found.factors) == (not library_is_a_column)
    assert len(true - drawn) <= 1
    assert len(drawn - true) <= 16


@pytest.mark.parametrize("role", ["shifted", "intervened", "condition"])
def test_control_names_the_untouched_rows(role):
    rows = {"a": [1.5, 2.5, 3.5], "b": [0.5, 0.1, 0.7], "guide": ["non-targeting", "a", "b"]}
    table = docause.read_table(rows, control="non-targeting", **{role: "guide"})
    assert table.regimes[table.regime_codes[0]] == Regime()
    assert len(table.regimes) == 3


def test_a_control_that_is_not_named_or_misspelt_says_so():
    rows = {"a": [1.5, 2.5, 3.5], "guide": ["non-targeting", "a", "a"]}
    with pytest.raises(docause.InputError, match=r"'non-targeting'.*--control"):
        docause.read_table(rows, shifted="guide")
    table = docause.read_table(rows, condition="guide", control="nontargeting")
    assert "did you mean 'non-targeting'" in table.notes[0]


@pytest.mark.parametrize("control", ["non-targeting", "NTC", "ctrl"])
def test_a_column_of_guides_that_no_option_names_gets_a_hint(control):
    rows = {"a": [1.5, 2.5, 3.5], "b": [0.5, 0.1, 0.7], "guide": [control, "a", "b"]}
    assert f"--shifted guide --control {control}" in docause.learn(rows).notes[0]
    assert not docause.read_table(rows, shifted="guide", control=control).notes
    assert not docause.read_table(rows | {"guide": ["a", "b", "c"]}).notes


def test_a_low_count_is_a_number_to_the_score_and_a_code_is_not():
    chance = np.random.default_rng(0)
    rows = {f"g{n}": chance.poisson(20, 1000) for n in range(3)}
    table = docause.read_table(
        rows | {"low": chance.poisson(0.3, 1000), "plate": chance.integers(4, size=1000)}
    )
    assert isinstance(table["low"], Categorical)
    scored = _counts_as_numbers(table, table)
    assert list(scored["low"]) == [float(state) for state in table["low"]]
    assert scored["plate"] is table["plate"]


@pytest.mark.parametrize("raw", [False, True])
def test_targets_of_a_noisy_regulator_are_not_joined(raw):
    rows, true = screen(45, 0, raw=raw)
    found, plain = (docause.learn(rows, jobs=1, score=score) for score in (None, "copula"))
    ours, theirs = graded(found, true), graded(plain, true)
    assert ours.false <= theirs.false / 2
    assert ours.right >= theirs.right
    assert any("measured with error" in note for note in found.notes)
    gone = [(a, b) for a, _, b in plain.graph.edges if not found.graph.edges_between(a, b)]
    assert any("errors of measurement" in found.why(*pair) for pair in gone)


def test_exact_levels_get_no_errors_and_knowledge_binds_the_true_levels():
    found = docause.learn(screen(30, 1, exact=True)[0], jobs=1)
    assert not any("measured with error" in note for note in found.notes)
    rows, true = screen(30, 1)
    (a, b), (c, d) = sorted(true)[:2]
    known = f"v28 -> v29; forbid {a} -> {b}; {d} before {c}"
    found = docause.learn(rows | {"plate": list("abcd") * 400}, jobs=1, knowledge=known)
    assert any("measured with error" in note for note in found.notes)
    assert ("v28", "->", "v29") in found.graph.edges
    assert not {(a, "->", b), (c, "->", d)} & set(found.graph.edges)


def test_the_error_models_gradient_is_that_of_its_score():
    chance = np.random.default_rng(0)
    rows = Measurements(np.corrcoef(chance.normal(size=(5, 30))), 30, 4, 1.0)
    arrows, values = np.array([[1, 2, 3, 3, 0], [0, 0, 1, 2, 4]]), chance.normal(-0.5, 0.3, 13)
    scores = [
        [ErrorModel(rows, arrows, values + s * h).score for s in (1, -1)] for h in np.eye(13) / 1e5
    ]
    slopes = np.subtract(*np.transpose(scores)) * 5e4
    assert ErrorModel(rows, arrows, values).quadratic(arrows)[0] == pytest.approx(slopes, abs=1e-4)


def test_a_reversals_gain_is_near_that_of_a_whole_refit():
    """The levels have the collider 0 -> 2 <- 1, and three effects each. The model turns one arm."""
    chance = np.random.default_rng(0)
    levels = chance.normal(size=(12, 3000))
    levels[2] += 0.7 * (levels[0] + levels[1])
    levels[3:] += levels[:3].repeat(3, axis=0)
    rows = Measurements(np.corrcoef(levels + chance.normal(size=levels.shape)), 3000, 12, 1.0)
    leaves = [1 << n // 3 for n in range(9)]
    right, wrong = (
        started(rows, [*own, *leaves], rows.correlations, None) for own in ([0, 0, 3], [4, 0, 2])
    )
    turned, *others = reversal_gains(wrong)
    assert turned == pytest.approx(right.score - wrong.score, rel=0.15)
    assert max(others) < turned


def test_every_drawn_edge_of_a_screen_has_support():
    found = docause.learn(screen(45, 1)[0], jobs=1)
    assert min(found.presence(a, b) for a, _, b in found.graph.edges) > 0.05


@pytest.mark.parametrize("form", ["{}_g{}", "sg{}-{}", "{}.{}"])
def test_guides_name_their_genes_and_neither_label_is_a_variable(form):
    chance = np.random.default_rng(0)
    genes = chance.choice(["NTC", "NKX2-1", "HLA-A", "NTC", "TP53"], 1500)
    rows = {name: chance.normal(size=1500) - 2 * (genes == name) for name in ("NKX2-1", "HLA-A")}
    rows["MDM2"] = rows["HLA-A"] + chance.normal(size=1500) - 2 * (genes == "TP53")
    rows["guide"] = [form.format(gene, chance.integers(1, 4)) for gene in genes]
    rows["gene"] = genes.tolist()
    for named, other in (("guide", "gene"), ("gene", "guide")):
        found = docause.learn(rows, shifted=named, control="NTC")
        assert found.graph.edges == [("HLA-A", "->", "MDM2")]
        assert found.targets == {"TP53": ("MDM2",)}
        assert other in found.set_aside


def test_a_double_knock_down_has_two_targets():
    rows = {"a": [1.0, 2, 3], "b": [2.0, 1, 4], "guide": ["ctrl", "a+ctrl", "a_1+b_2"]}
    table = docause.read_table(rows, shifted="guide", control="ctrl")
    assert [table.regimes[code].shifted for code in table.regime_codes] == [(), ("a",), ("a", "b")]


@pytest.mark.parametrize("library", ["measured", "hidden", "summed"])
def test_batches_and_library_sizes_make_few_false_edges(library):
    rows, true = screen(40, 1, raw=True, depth=2.5, batches=3)
    if library == "hidden":
        del rows["library"]
    elif library == "summed":
        rows["library"] = sum(rows[f"v{n}"] for n in range(40))
    grade = graded(docause.learn(rows, jobs=1), true)
    assert grade.false <= 10
    assert grade.right >= 0.6 * len(true)


def test_noisy_sensors_are_noticed_where_all_effects_are_positive():
    chance, true = np.random.default_rng(0), set()
    levels = chance.normal(size=(24, 3000))
    for node in range(1, 24):
        levels[node] += 0.8 * levels[(node - 1) // 3]
        true.add((f"v{(node - 1) // 3}", f"v{node}"))
    noisy = levels + 0.7 * chance.normal(size=levels.shape)
    assert not docause.learn({f"v{n}": own for n, own in enumerate(levels)}).true_levels
    found = docause.learn({f"v{n}": own for n, own in enumerate(noisy)})
    assert found.true_levels
    assert graded(found, true).false <= 2


def test_a_study_reads_a_later_plate_of_guides_as_it_did_the_first(tmp_path):
    chance = np.random.default_rng(0)

    def plate(name, *genes):
        gene = chance.choice(genes, 400)
        rows = {own: chance.normal(size=400) - 2 * (gene == own) for own in ("MYC", "JUN")}
        pl.DataFrame(rows | {"guide": [f"{own}_g1" for own in gene]}).write_csv(tmp_path / name)
        return tmp_path / name

    first = plate("1.csv", "NTC", "MYC")
    study = docause.Study.init(tmp_path / "study", first, shifted="guide", control="NTC")
    study.add(plate("2.csv", "NTC", "JUN"))
    study.add(plate("3.csv", "MYC", "JUN"))
    assert {own.shifted for own in study.table().regimes} == {(), ("JUN",), ("MYC",)}


def test_a_targets_name_is_cut_only_where_it_plainly_names_a_guide():
    labels = ["NTC", "IL-6", "IL-10", "NKX2-1_g1", "NKX2-1_g2", "sgMYC-2", "CD4+;CD8+", "CD4+"]
    rows = {"CD4+": range(8), "CD8+": [3, 1, 4, 1, 5, 9, 2, 6], "guide": labels}
    regimes = docause.read_table(rows, shifted="guide", control="NTC").regimes
    assert {own.condition for own in regimes} == {"", "IL-6", "IL-10", "NKX2-1", "MYC"}
    assert {own.shifted for own in regimes} == {(), ("CD4+",), ("CD4+", "CD8+")}
