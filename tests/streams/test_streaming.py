"""A streamed data set against the same rows in memory."""

import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import docause
from docause.cli.main import run
from docause.discovery.confidence import calibration
from docause.graphs.markov_equivalence import cpdag
from docause.streams import blocks, dataset, learning, ledger, samples, spool
from docause.streams.passes import Passes
from docause.streams.regressions import Regressions
from docause.streams.schema import describe
from docause.tables.combining import concat
from docause.tables.options import TableOptions
from tests.oracles.parts import EDGES, mixed, rows, saved, with_gaps

TRUTH = cpdag(docause.Graph.parse(EDGES))


def both(folder, **options):
    streamed = docause.learn(folder, **options)
    assert streamed.table is None
    assert streamed.notes[-1].startswith("streamed all")
    return streamed, docause.learn(pl.read_parquet(folder), **options)


def reasons(found):
    pairs = combinations(found.graph.nodes, 2)
    return [(found.why(*pair), found.confidence(*pair)) for pair in pairs]


def test_all_rows_find_the_edge_that_the_sample_misses(tmp_path):
    frame = rows(12_000)
    assert not docause.learn(frame.head(200)).graph.edges_between("F", "G")
    found, _ = both(saved(tmp_path, frame[:7000], frame[7000:]))
    assert found.graph == TRUTH
    assert found.presence("F", "G") > 0.9
    assert "collider" in found.why("F", "G")
    assert "too many parents" not in str(reasons(found))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ges"},
        {"method": "hill-climbing", "score": "bic"},
        {"method": "tabu", "score": "bdeu", "sample_size": 1, "edge_penalty": 0},
        {"method": "k2", "knowledge": "A -> I"},
        {"method": "exact", "max_parents": 2, "score": "qnml"},
        {"method": "pc"},
        {"method": "uncado", "test": "chi2"},
        {"method": "fci"},
    ],
    ids=lambda options: options["method"],
)
def test_other_methods_give_exactly_what_they_give_in_memory(tmp_path, monkeypatch, options):
    """But for the trust, which a stream judges on its sample."""
    monkeypatch.setattr(calibration, "faithfulness", lambda *_: calibration.Faithfulness(1.0, 0.0))
    streamed, whole = both(saved(tmp_path, rows(6000), rows(3000, seed=1)), **options)
    assert streamed.graph == whole.graph
    assert reasons(streamed) == reasons(whole)


@pytest.mark.parametrize("options", [{}, {"method": "pc"}, {"hidden_causes": True}])
def test_moments_hold_whatever_the_units(tmp_path, options):
    frame = rows(8000, numbers=True).with_columns(pl.col("A") + 1e8, pl.col("C") * 1e200)
    streamed, whole = both(saved(tmp_path, frame.sort("D")), **options)
    assert streamed.graph == whole.graph
    assert streamed.score == pytest.approx(whole.score)


def test_hidden_causes_start_from_the_order_search(tmp_path):
    streamed, whole = both(saved(tmp_path, rows(9000).drop("A")), hidden_causes=True)
    assert streamed.graph == whole.graph
    assert streamed.graph.kind == "pag"


@pytest.mark.parametrize("numbers", [False, True])
@pytest.mark.parametrize(("count", "mark"), [(3000, "->"), (3, "--")])
def test_an_experiment_orients_an_edge_if_it_has_the_rows(tmp_path, numbers, count, mark):
    observed = rows(8000, numbers=numbers).with_columns(knocked=pl.lit(None, pl.String))
    tried = rows(count, seed=1, numbers=numbers, do="H").with_columns(knocked=pl.lit("h"))
    streamed, whole = both(saved(tmp_path, observed, tried), intervened="Knocked")
    assert ("H", mark, "I") in streamed.graph.edges
    assert streamed.graph == whole.graph


def awkward(count, seed):
    generator = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "word": generator.choice(["high", "High ", "low"], count, p=[0.6, 0.1, 0.3]),
            "kind": pl.Series([f"k{seed}", "k"] * (count // 2), dtype=pl.Enum([f"k{seed}", "k"])),
            "few": generator.integers(seed, seed + 3, count).astype(["i1", "f4"][seed]),
            "spread": generator.integers(6 * seed, 6 * seed + 6, count),
            "named": generator.integers(0, 15, count) * 1000,
            "flag": generator.random(count) < 0.5,
            "tenths": (generator.integers(0, 3, count) / 10).astype("f4"),
            "text": generator.integers(0, 50, count).astype(str),
            "noise": generator.normal(size=count),
            "unwanted": [None, 1] * (count // 2),
            "empty": [None] * count,
        }
    )


def test_parts_that_differ_are_typed_as_in_memory(tmp_path):
    folder = saved(tmp_path, awkward(3000, 0), awkward(1000, 1)[:, ::-1])
    options = {"categorical": ["named"], "exclude": ["unwanted"]}
    data = dataset.open_dataset([folder], TableOptions(**options))
    schema, stand_in = describe(data, Passes(data.pieces))
    streamed = concat([schema.table(p) for p in sorted(data.pieces, key=lambda p: p.part.path)])
    whole = docause.read_table(folder, **options).sorted()
    assert streamed.names == whole.names
    assert stand_in.notes == whole.notes
    assert whole["kind"].states == ("k", "k0", "k1")
    for ours, theirs in zip(streamed.columns, whole.columns, strict=True):
        assert type(ours) is type(theirs)
        assert getattr(ours, "states", None) == getattr(theirs, "states", None)
        assert list(ours) == list(theirs)


def test_identifiers_and_constants_are_set_aside(tmp_path):
    frame = rows(12_000).with_row_index("n").with_columns(one=1, tag=pl.format("r{}", "n"))
    frame = frame.with_columns(user_id=pl.col("n") * 7).sample(fraction=1, shuffle=True, seed=0)
    streamed, whole = both(saved(tmp_path, frame))
    assert streamed.set_aside == whole.set_aside
    assert set(streamed.set_aside) == {"n", "tag", "one", "user_id"}
    assert streamed.graph == TRUTH


def test_folder_names_give_a_column_and_hidden_files_are_skipped(tmp_path):
    frame = rows(9000)
    frame.write_parquet(tmp_path / "data", partition_by="C")
    for part in (tmp_path / "data").rglob("*.parquet"):
        pl.read_parquet(part, hive_partitioning=False).drop("C", strict=False).write_parquet(part)
    saved(tmp_path / "data" / "_temporary", frame.select("A"))
    assert docause.learn(tmp_path / "data").graph == TRUTH


def test_the_result_ignores_threads_kept_pieces_and_the_size_of_a_pass(tmp_path, monkeypatch):
    folder = saved(tmp_path, rows(6000))
    found = docause.learn(folder, jobs=1)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1)
    monkeypatch.setattr(ledger, "CELLS_IN_A_PASS", 1000)
    with ThreadPoolExecutor(2) as executor:
        assert reasons(docause.learn(folder, executor=executor)) == reasons(found)


@pytest.mark.parametrize("kind", ["categories", "numbers", "gaps"])
def test_the_result_ignores_the_order_of_parts_and_columns(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(samples, "SAMPLE_CELLS", 2000)
    parts = [rows(700, seed=seed, numbers=kind == "numbers")[:, :5] for seed in range(3)]
    if kind == "gaps":
        parts[1][0, "A"] = None
    turned = [part.select(part.columns[::-1]) for part in parts[::-1]]
    one = docause.learn(saved(tmp_path / "one", *parts), jobs=1)
    other = docause.learn(saved(tmp_path / "other", *turned), jobs=2)
    assert (one.score, one.notes, reasons(one)) == (other.score, other.notes, reasons(other))


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda f: f, {"missing": ["-1"], "method": "pc"}, "leave out missing cells"),
        (lambda f: f.with_columns(B=pl.int_range(100) / 7), {"method": "pc"}, "both kinds"),
        (lambda f: f, {"condition": "A"}, "'A' names soft interventions or conditions"),
        (lambda f: f, {"do": ["A"], "method": "pc"}, "tests compare experiments"),
        (lambda f: f, {"bootstrap": 2}, "bootstrap"),
    ],
)
def test_what_needs_single_rows_is_learned_from_a_sample(tmp_path, change, options, cause):
    """Here the sample has room for every row."""
    folder = saved(tmp_path, rows(100)[:, :4], change(rows(100, seed=1)[:, :4]))
    frame = pl.concat(map(pl.read_parquet, sorted(folder.iterdir())), how="diagonal_relaxed")
    found = docause.learn(folder, **options)
    assert found.graph == docause.learn(frame, **options).graph
    assert cause in found.notes[0]
    assert any("drawn at random" in note for note in found.notes)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f, {"score": "gaussian"}, "categorical, which gaussian can't take"),
        (lambda f: f, {"intervened": "Z"}, "unknown column 'Z'"),
        (lambda f: f.with_columns(B=1 / pl.int_range(100)), {}, "column 'B'.*finite"),
    ],
)
def test_slips_are_refused_by_name(tmp_path, change, options, message):
    folder = saved(tmp_path, rows(100), change(rows(100, seed=1)))
    with pytest.raises(docause.InputError, match=message):
        docause.learn(folder, **options)


def test_the_sample_is_bounded_and_even_and_keeps_a_small_experiment(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "SAMPLE_CELLS", 4000)
    frame = pl.DataFrame({"A": np.arange(20_000) / 3, "intervened": [""] * 19_950 + ["A"] * 50})
    data = dataset.open_dataset([saved(tmp_path, frame[:9000], frame[9000:])], TableOptions())
    table = samples.rows_in_memory(data, Passes(data.pieces), 0)
    assert 1200 < len(table) < 2000
    assert table.rows_where_cut("A").sum() == 50
    observed = table["A"].values[~table.rows_where_cut("A")]
    assert np.histogram(observed, 4)[0] == pytest.approx([len(observed) / 4] * 4, rel=0.2)


def test_a_variable_that_is_only_called_shifted_keeps_its_shares(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "SAMPLE_CELLS", 4000)
    rare = np.where(np.arange(20_000) % 20 == 0, "yes", "no")
    folder = saved(tmp_path, pl.DataFrame({"shifted": rare, "Late": rare[::-1]}))
    assert docause.ask(folder, "P(shifted=yes)").value == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize(
    ("module", "limit"), [(ledger, "MAX_KEPT_CELLS"), (learning, "MOST_COUNTED_COLUMNS")]
)
def test_too_much_to_count_is_learned_from_rows(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 5)
    found = docause.learn(saved(tmp_path, frame := rows(500)))
    assert "over 5" in found.notes[0]
    assert found.graph == docause.learn(frame).graph


MIXED_TRUTH = cpdag(docause.Graph.parse("A -> C; B -> C; C -> D; D -> E; F -> E"))


@pytest.mark.parametrize(
    "kind", ["mixed", "mixed with gaps", "states with gaps", "numbers with gaps"]
)
def test_all_rows_of_a_sorted_mixed_or_incomplete_data_set_find_the_faint_edge(
    tmp_path, monkeypatch, kind
):
    monkeypatch.setattr(samples, "GUIDE_ROWS", 600)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 8000)
    frame = mixed(16_000) if "mixed" in kind else rows(16_000, numbers="numbers" in kind)
    frame = with_gaps(frame) if "gaps" in kind else frame
    found = docause.learn(saved(tmp_path, frame.sort("C")), independent_rows=True)
    assert found.notes[-1].startswith("streamed all")
    assert found.support.best == (MIXED_TRUTH if "mixed" in kind else TRUTH)
    assert len(docause.learn(frame.head(200)).graph.edges) < len(found.graph.edges)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_curve_leaves_only_its_own_family_to_the_sample(tmp_path, monkeypatch, gaps):
    monkeypatch.setattr(samples, "GUIDE_ROWS", 800)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 8000)
    noise = np.random.default_rng(7).normal(size=(2, 16_000))
    frame = mixed(16_000).with_columns(G=pl.col("A") ** 2 + noise[0], H=pl.col("A") ** 2 + noise[1])
    found = docause.learn(saved(tmp_path, with_gaps(frame) if gaps else frame))
    assert found.notes[-2].startswith("the causes of G, H (by the score nonlinear) were judged")
    pairs = {"".join(sorted(edge[::2])) for edge in found.graph.edges}
    assert pairs == {"AC", "BC", "CD", "DE", "EF", "AG", "AH"}


@pytest.mark.parametrize("curved", [False, True])
def test_an_experiment_orients_an_edge_of_a_mixed_data_set(tmp_path, monkeypatch, curved):
    monkeypatch.setattr(samples, "GUIDE_ROWS", 1000)
    noise, tried = np.random.default_rng(7).normal(size=(3, 12_000)), np.arange(12_000) < 1500
    frame = mixed(12_000).with_columns(intervened=np.where(tried, "G", ""), H=noise[2])
    natural = frame["H"].to_numpy() ** (1 + curved) + noise[0]
    frame = frame.with_columns(G=np.where(tried, noise[1], natural))
    found = docause.learn(saved(tmp_path, frame))
    assert ("the causes of G " in " ".join(found.notes)) == curved
    assert found.graph.parents("G") == ["H"]
    assert found.basis("H", "G") == "experiment"
    assert found.graph.edges_between("F", "E")


def test_a_category_of_many_states_is_a_cause_in_all_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "GUIDE_ROWS", 1500)
    generator = np.random.default_rng(7)
    shop, noise = generator.integers(20, size=16_000), generator.normal(size=16_000)
    frame = mixed(16_000).with_columns(shop=np.char.add("s", shop.astype(str)))
    frame = frame.with_columns(
        G=generator.normal(size=20)[shop] + 0.07 * frame["A"].to_numpy() + noise
    )
    found = docause.learn(saved(tmp_path, frame))
    assert found.notes[-1].startswith("streamed all")
    assert found.support.best.parents("G") == ["A", "shop"]
    with pytest.raises(docause.InputError, match="rows with the same 'shop' are alike"):
        docause.ask("A -> G", "E(G | do(A=1))", data=tmp_path)


def test_without_room_on_disk_pieces_are_read_again_and_blocks_are_refused(tmp_path, monkeypatch):
    found = docause.learn(folder := saved(tmp_path, rows(6000)))
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1)
    monkeypatch.setattr(spool.shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert reasons(docause.learn(folder)) == reasons(found)
    with pytest.raises(docause.LimitError, match="TMPDIR"):
        docause.ask(EDGES, "P(D=1 | do(C=1))", data=folder)


def test_one_newton_step_gives_the_score_of_a_fit_to_all_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "GUIDE_ROWS", 2000)
    frame = mixed(10_000)
    data = dataset.open_dataset([saved(tmp_path, frame)], TableOptions())
    schema, _ = describe(data, passes := Passes(data.pieces))
    ledger = Regressions(schema, passes, sample := samples.guide(schema, passes, 0))
    assert ledger.fit(1, 0b101, 0) is ledger.fit(2, 0b1, 0) is None
    ledger.settle()
    a, b, c = (frame[name].to_numpy() for name in "ABC")
    fitted = LogisticRegression(C=1e9, tol=1e-9).fit(inputs := np.column_stack([a, c]), b)
    likelihood = fitted.predict_log_proba(inputs)[np.arange(len(b)), b].sum()
    assert ledger.fit(1, 0b101, 0).score == pytest.approx(likelihood - 3 * np.log(len(b)), abs=1.5)
    left = np.var(c - np.polyval(np.polyfit(a, c, 1), a)) / sample["C"].values.var()
    assert ledger.fit(2, 0b1, 0).score == pytest.approx(
        -len(c) / 2 * np.log(left) - np.log(len(c)), abs=0.01
    )


@pytest.mark.parametrize(
    ("frame", "graph", "query"),
    [
        (rows(20_000), EDGES, "P(D=1 | do(C=1))"),
        (
            mixed(20_000),
            "A -> C; B -> C; C -> D -> E; C -> E",
            "E(E | do(D=True)) - E(E | do(D=False))",
        ),
        (with_gaps(mixed(20_000)), "A -> C; B -> C; C -> D -> E", "E(C | do(B=1))"),
        (rows(20_000), "C -> D; C <-> D", "P(D | do(C=1))"),
    ],
    ids=["counts", "adjustment", "gaps", "bounds"],
)
def test_an_answer_from_blocks_is_that_of_all_rows(tmp_path, monkeypatch, frame, graph, query):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 4000)
    folder = saved(tmp_path, frame.sort("D"))
    found, whole = (
        docause.ask(graph, query, data=one, independent_rows=True) for one in (folder, frame)
    )
    assert "all rows, in 5 random blocks" in " ".join(found.notes)
    assert found.rows_used == pytest.approx(whole.rows_used, rel=0.05)
    for ours, theirs in zip(found.rows, whole.rows, strict=True):
        margin = theirs.interval[1] - (theirs.value if theirs.bounds is None else theirs.bounds[1])
        assert ours.interval == pytest.approx(theirs.interval, abs=0.3 * margin)
        assert ours.bounds == pytest.approx(theirs.bounds, abs=0.3 * margin)


def test_a_series_is_not_streamed_as_independent_rows(tmp_path, monkeypatch):
    walk = np.random.default_rng(0).normal(size=(2, 2000)).cumsum(axis=1)
    folder = saved(tmp_path, pl.DataFrame({"A": walk[0], "B": walk[1]}))
    with pytest.raises(docause.InputError, match="follow on from each other"):
        docause.learn(folder)
    with pytest.raises(docause.InputError, match="a site takes independent rows only"):
        docause.Site(folder, shared="A")
    monkeypatch.setattr(dataset, "_memory", lambda: 1 << 30)
    assert docause.learn(folder).table.times is not None


def test_curves_add_no_false_edge(tmp_path):
    a, noise, more = np.random.default_rng(0).normal(size=(3, 3000))
    frame = pl.DataFrame({"A": a, "B": a * a + noise / 2, "C": a * a + more / 2})
    found = docause.learn(saved(tmp_path, frame))
    assert {frozenset(edge[::2]) for edge in found.graph.edges} == {
        frozenset("AB"),
        frozenset("AC"),
    }


def with_function(numbers):
    """T is a total or a copy, and a cause of U."""
    frame, noise = rows(8000, numbers=numbers), np.random.default_rng(5).normal(size=8000)
    frame = frame.with_columns(T=pl.col("D") + pl.col("I") if numbers else 5 - pl.col("D"))
    value = frame["T"].to_numpy() + noise
    return frame.with_columns(U=value if numbers else (value > 5).astype(int))


@pytest.mark.parametrize("method", ["order", "pc"])
@pytest.mark.parametrize("numbers", [False, True])
def test_a_function_is_found_as_in_memory(tmp_path, numbers, method):
    streamed, whole = both(saved(tmp_path, with_function(numbers)), method=method)
    assert streamed.determined == whole.determined != ()
    assert streamed.graph == whole.graph


@pytest.mark.parametrize("numbers", [False, True])
def test_one_row_outside_the_sample_breaks_a_function(tmp_path, numbers):
    frame = with_function(numbers)
    frame[7001, "T"] = 4 + (frame[7001, "T"] == 4)
    streamed, whole = both(saved(tmp_path, frame))
    assert streamed.determined == whole.determined == ()


def test_an_experiment_shows_a_hidden_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "GUIDE_ROWS", 4000)
    hidden, x, y, chosen = np.random.default_rng(0).normal(size=(4, 9000))
    tried = np.arange(9000) >= 8000
    x = np.where(tried, chosen, hidden + x) > 0
    frame = {"X": x, "Y": x + 2 * hidden + y > 0.5, "intervened": np.where(tried, "X", "")}
    streamed, whole = both(saved(tmp_path, pl.DataFrame(frame)))
    assert ("X", "<->", "Y") in streamed.graph.edges
    assert streamed.notes[-2].startswith("hidden causes were judged on a sample of 3,")
    assert streamed.graph == whole.graph


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_pool_reads_its_pieces(tmp_path):
    folder = saved(tmp_path, rows(2000, numbers=True))
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert docause.learn(folder, executor=pool).graph == docause.learn(folder).graph


def test_what_cannot_be_streamed_is_read_whole_if_it_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_memory", lambda: 1 << 30)
    folder = saved(tmp_path, rows(300), rows(300, seed=1).drop("B"))
    assert len(docause.learn(folder).table) == 600


def test_a_broken_part_is_named(tmp_path):
    (saved(tmp_path, rows(100)) / "part-1.parquet").write_bytes(b"PAR1")
    with pytest.raises(docause.InputError, match=r"part-1\.parquet: not a whole Parquet file"):
        docause.learn(tmp_path)


def test_the_commands_stream_and_say_how(tmp_path, capsys, monkeypatch):
    folder = str(saved(tmp_path, rows(9000)))
    assert run(["learn", folder, "--exclude", "I", "--why", "F", "G"]) == 0
    shown = capsys.readouterr()
    assert "G depends on F" in shown.out
    assert "I" not in shown.out.split()
    assert "streamed all 9,000 rows" in shown.err
    assert docause.plan(folder)[0].targets == docause.plan(TRUTH)[0].targets
    assert run(["plan", folder]) == 0
    assert "takes the learned graph as right" in capsys.readouterr().err
    query, frame = "P(D=1 | do(C=1))", pl.read_parquet(folder)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 3000)
    for given, whole in (
        ([folder, query], docause.ask(frame, query)),
        ([EDGES, query, "--data", folder], docause.ask(EDGES, query, data=frame)),
    ):
        assert run(["ask", *given, "--json"]) == 0
        answer, margin = json.loads(capsys.readouterr().out), whole.interval[1] - whole.value
        assert answer["rows"][0]["value"] == pytest.approx(whole.value, abs=0.3 * margin)
        assert "all rows, in 3 random blocks" in " ".join(answer["notes"])
