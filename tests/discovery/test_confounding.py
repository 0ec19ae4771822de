"""What the rows of experiments show of hidden causes, with and without `hidden_causes`."""

import random
from dataclasses import replace

import numpy as np
import pytest

import docause
from docause.base.errors import InputError
from docause.demo.greenhouse import greenhouse, records
from docause.discovery.hidden_causes.computed import add_functions
from docause.discovery.hidden_causes.do_see_tests import with_disagreements
from docause.discovery.hidden_causes.establishing import Judge, LinkFindings, establish
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.relations import Determined
from docause.discovery.result import Discovery
from docause.graphs.checks import known_from
from docause.graphs.graph import Graph
from docause.models.network import Network
from docause.stats.independence.comparisons import Comparisons
from docause.tables.combining import concat
from tests.oracles.clinic import KNOWLEDGE, clinic
from tests.oracles.graphs import random_dag
from tests.oracles.hidden import claims_hold, rows_of, system
from tests.oracles.labs import binary, drifted, linear
from tests.oracles.networks import network_on
from tests.oracles.systems import in_regimes

BOW = "X -> Y; X <-> Y"
INSTRUMENT = f"Z -> {BOW}"
FRONT_DOOR = "X -> M -> Y; X <-> Y"


def learned(rows, **options):
    return docause.learn(rows, hidden_causes=True, jobs=1, **options)


def confounded(found):
    return [edge for edge in found.graph.edges if edge[1] in ("<->", "<?>")]


@pytest.mark.parametrize("kind", ["binary", "linear"])
@pytest.mark.parametrize(
    ("text", "experiments"),
    [
        (BOW, ["X"]),
        ("X -> Y", ["X"]),
        ("X <-> Y", ["X", "Y"]),
        (INSTRUMENT, ["X", "Z:X"]),
        (FRONT_DOOR, ["X", "M"]),
        ("A -> Y; B -> Y; A <-> Y", ["AB", "B"]),
    ],
)
def test_experiments_establish_the_model(text, experiments, kind):
    assert learned(rows_of(text, *experiments, kind=kind)).graph == system(text)[1]


@pytest.mark.parametrize("confounding", [0, 1])
@pytest.mark.parametrize("categorical", ["X", "Y"])
def test_mixed_columns(categorical, confounding):
    generator = np.random.default_rng(0)

    def rows(*, setting):
        hidden, x, y = generator.normal(size=(3, 8000))
        x = 1.4 * x if setting else x + hidden
        x = (x > 0).astype(int) if categorical == "X" else x
        y = y + x + confounding * hidden
        return {"X": x, "Y": (y > 0).astype(int) if categorical == "Y" else y}

    table = in_regimes(((), rows(setting=False)), ("X", rows(setting=True)))
    assert learned(table).graph == system(BOW if confounding else "X -> Y")[1]
    assert len(confounded(docause.learn(table))) == confounding


def test_a_halfway_result_says_what_is_open_and_why():
    found = learned(rows_of(INSTRUMENT, "X", kind="linear"))
    assert found.graph == Graph.parse(f"kind: partial; {BOW}; Z o-> X; Z <?> X")
    assert "seeing X and setting it disagree" in found.why("X", "Y")
    assert "Z -> X is neither shown nor ruled out" in found.why("X", "Z")
    assert "ruled out: in do(X)" in found.why("Y", "Z")
    assert found.confidence("X", "Y") > 0.98
    assert found.confidence("Y", "Z") < 0.05


@pytest.mark.parametrize("extension", ["json", "graph", "dot"])
def test_a_halfway_result_survives_a_file(extension, tmp_path):
    found = learned(rows_of(INSTRUMENT, "X", kind="linear"))
    docause.save(found, path := tmp_path / f"halfway.{extension}")
    assert docause.learn(path).graph == found.graph
    assert [one.targets for one in docause.plan(path)] == [["Z"]]
    assert not docause.ask(path, "P(Y | do(X))").identified
    assert not docause.ask(path, "P(X | do(Z))").identified
    assert docause.ask(path, "P(Z | do(X))").identified


@pytest.mark.parametrize("extension", ["dagitty", "txt"])
def test_no_file_turns_open_arrows_into_a_pag(extension, tmp_path):
    graph = Graph.parse("kind: partial; A o-> B; B -> C")
    docause.save(graph, path := tmp_path / f"halfway.{extension}")
    assert docause.load(path) == graph


def test_the_kind_is_never_guessed():
    with pytest.raises(InputError, match="a pag can't have"):
        Graph.parse("A o-> B; A <?> B")


def test_an_answer_that_the_pag_gave_is_not_lost():
    text = "A -> C; B -> C; C -> D; X -> Y; X <-> Y"
    found = learned(rows_of(text, "X"))
    assert found.graph.kind == "partial"
    assert docause.ask(found, "P(D | do(C))").identified


@pytest.mark.parametrize("seed", range(5))
def test_few_rows_rule_nothing_out(seed):
    rows = concat([rows_of(BOW, seed=9), rows_of(BOW, "X", "Y", size=25, seed=seed)])
    graph = learned(rows).graph
    assert graph.kind == "pag" or claims_hold(graph, system(BOW)[1])
    assert ("Y", "o->", "X") not in graph.edges
    assert not docause.ask(graph, "P(Y | do(X))").identified


def test_a_target_held_at_its_mean_rules_out_no_hidden_cause():
    network, model = system(BOW, "linear")
    held = network.sample(8000, do={"X": 0.0}, seed=5).select(model.nodes)
    graph = learned(concat([rows_of(BOW, kind="linear"), held])).graph
    assert not docause.ask(graph, "P(Y | do(X))").identified


def test_targets_that_were_set_in_step_invent_no_arrow():
    network, model = system("A -> Y; B <-> Y; A <-> B")
    arms = [network.sample(4000, do={"A": v, "B": v}, seed=len(v)) for v in ("no", "yes")]
    graph = learned(
        concat([rows_of(str(model).split("\n", 1)[1]), *(a.select("ABY") for a in arms)])
    )
    assert ("B", "->", "Y") not in graph.graph.edges


def test_without_observed_rows_a_target_has_no_causes():
    network, model = system(INSTRUMENT)
    graph = learned(network.sample(8000, do={"X": None}).select(model.nodes)).graph
    assert graph.edges == [("X", "->", "Y")]


def test_effects_that_cancel_on_the_margin_keep_their_arrow():
    generator = np.random.default_rng(0)

    def rows(*, setting):
        z = generator.integers(3, size=20_000)
        x = generator.random(len(z)) < (0.5 if setting else np.array([0.2, 0.5, 0.8])[z])
        y = generator.random(len(z)) < np.array([[0.2, 0.7, 0.5], [0.4, 0.3, 0.7]])[x * 1, z]
        return {"X": x * 1, "Y": y * 1, "Z": z}

    graph = learned(in_regimes(((), rows(setting=False)), ("X", rows(setting=True)))).graph
    assert {("X", "->", "Y"), ("X", "o-o", "Y")} & set(graph.edges)


@pytest.mark.parametrize("direct", [False, True])
def test_only_two_targets_at_once_tell_the_xor_models_apart(direct):
    generator = np.random.default_rng(0)

    def rows(targets):
        x, u, w, set_a, set_b = generator.integers(2, size=(5, 4000))
        a, b = set_a if "A" in targets else x ^ u, set_b if "B" in targets else x ^ w
        return {"A": a, "B": b, "X": x, "Y": (a ^ u) & (b ^ w) & (x if direct else 1)}

    def edges(*experiments):
        comparisons = Comparisons(in_regimes(*((own, rows(own)) for own in ("", *experiments))))
        known = "X -> A -> Y; X -> B -> Y; A <-> Y; B <-> Y"
        state = known_from(graph := Graph.parse(f"kind: partial; {known}; X o-> Y"))
        establish(state, Judge(comparisons, comparisons.trials), LinkFindings())
        return state.to_graph(graph.nodes).edges_between("X", "Y")

    assert edges("X", "A", "B") == [("X", "o->", "Y")]
    assert edges("X", "A", "B", "AB") == [("X", "->", "Y")] * direct


@pytest.mark.parametrize(("strength", "mark"), [(0.25, "o->"), (0.6, "->")])
def test_a_dependence_below_the_tolerance_shows_no_link(strength, mark):
    """A hidden cause that was ruled out could be that strong."""
    hidden, x, y = np.random.default_rng(0).normal(size=(3, 20_000))
    rows = {"X": x + strength * hidden, "Y": y + strength * hidden}
    comparisons = Comparisons(in_regimes(((), rows)))
    state = known_from(graph := Graph.parse("kind: partial; X o-> Y"))
    establish(state, Judge(comparisons, comparisons.trials), LinkFindings())
    assert state.to_graph(graph.nodes).edges == [("X", mark, "Y")]


def test_knowledge_decides_arrows():
    rows = rows_of(INSTRUMENT, "X", kind="linear")
    assert ("Z", "->", "X") in learned(rows, knowledge="Z -> X").graph.edges


@pytest.mark.parametrize("kind", ["binary", "linear"])
@pytest.mark.parametrize(
    ("text", "experiments"), [(INSTRUMENT, "X"), (FRONT_DOOR, "XM"), ("X <-> Y", "XY")]
)
def test_the_default_shows_a_pair_on_which_seeing_and_setting_disagree(text, experiments, kind):
    found = docause.learn(rows_of(text, *experiments, kind=kind))
    assert found.graph == system(text)[1]
    assert "disagree" in found.why("X", "Y")


@pytest.mark.parametrize("size", [300, 1000, 3000])
def test_the_default_never_draws_an_effect_as_a_cause_of_its_target(size):
    network, model = system(FRONT_DOOR)
    trial = network.sample(size, do={"X": None}, seed=7).select(model.nodes)
    graph = docause.learn(concat([rows_of(FRONT_DOOR), trial])).graph
    assert graph.parents("X") == []


def confounded_rows(size, targets="", value=None, *, cut=lambda column: column):
    """X adds 0.5 to Y, their hidden cause adds more, and Z stands apart."""
    hidden, x, y, z = np.random.default_rng(size).normal(size=(4, size))
    x = cut(x / 2 + hidden if not targets else x if value is None else np.full(size, value))
    return targets, {"X": x, "Y": cut(x / 2 + hidden + y / 2), "Z": cut(z)}


@pytest.mark.parametrize("cut", [lambda column: column, lambda column: (column > 0) * 1])
@pytest.mark.parametrize(("targets", "value"), [("X", 1.0), ("XZ", None)])
def test_a_response_counts_with_one_value_or_several_targets(targets, value, cut):
    parts = confounded_rows(10_000, cut=cut), confounded_rows(3000, targets, value, cut=cut)
    found = docause.learn(in_regimes(*parts), jobs=1)
    assert ("X", "->", "Y") in found.graph.edges
    low, high = docause.ask(found, "E(Y | do(X=1))").interval
    assert low < confounded_rows(200_000, "X", 1.0, cut=cut)[1]["Y"].mean() < high


def test_the_questions_own_experiment_overrules_a_graph_that_it_contradicts():
    found = docause.learn(rows_of(BOW, "X"), knowledge="Y -> X", jobs=1)
    truth = system(BOW)[0].marginal("Y", do={"X": "yes"})["yes"]
    assert docause.ask(found, "P(Y=yes | do(X=yes))").value == pytest.approx(truth, abs=0.03)


def test_a_missed_arrow_between_two_targets_is_no_hidden_cause():
    rows = rows_of("X -> Y", "X", "Y").sorted()
    comparisons = Comparisons(rows)
    missed = Discovery(Graph([], nodes=rows.names, kind="cpdag"))
    anything = Constraints(allowed=[0b10, 0b01], required=[0, 0])
    judge = Judge(comparisons, comparisons.trials)
    assert confounded(with_disagreements(missed, judge, anything)) == []


@pytest.mark.parametrize("extension", ["json", "graph"])
def test_a_saved_model_in_which_no_hidden_cause_is_left_needs_no_experiment(extension, tmp_path):
    docause.save(learned(rows_of("X -> Y", "X")), path := tmp_path / f"model.{extension}")
    assert list(docause.plan(path, hidden_causes=True)) == []
    assert docause.ask(path, "P(Y | do(X))", hidden_causes=True).identified


def test_ask_and_plan_go_on_without_the_refuted_assumption():
    network, _ = system(text := f"{INSTRUMENT}; A -> B")
    found = docause.learn(rows_of(text, "X"))
    answer = docause.ask(found, "P(Y=yes | do(X=yes))")
    assert answer.value == pytest.approx(network.marginal("Y", do={"X": "yes"})["yes"], abs=0.03)
    assert "no hidden common causes" not in answer.assumptions
    plan = docause.plan(found)
    assert (plan.criterion, plan[0].settles) == ("information", [("A", "B")])
    assert docause.plan(found, criterion="maximin")[0].targets in (["A"], ["B"])


def test_no_alarm_without_hidden_causes():
    generator = random.Random(0)
    for seed in range(8):
        network = network_on(random_dag(generator, 8), seed)
        settings = [None, *({name: None} for name in generator.sample(network.variables, 3))]
        parts = [network.sample(1500, do=do, seed=9 * seed + n) for n, do in enumerate(settings)]
        assert confounded(docause.learn(concat(parts), jobs=1)) == []


@pytest.mark.parametrize("make", [binary, linear])
@pytest.mark.parametrize("bow", [False, True])
def test_drifting_batches_raise_no_alarm_and_hide_no_strong_bow(make, bow):
    text = "X -> Y; Y -> Z; A -> B -> C -> D -> E" + "; U -> X; U -> Y" * bow
    network, generator = make(text, 0.7), np.random.default_rng(0)
    parts = [
        drifted(network, 0.08, generator).sample(12_000, do=do, seed=1).select("ABCDEXYZ")
        for do in (None, {"X": None}, {"B": None}, {"D": None})
    ]
    assert confounded(docause.learn(concat(parts), jobs=1)) == [("X", "<->", "Y")] * bow


def test_a_triple_of_weak_edges_orients_nothing():
    """The far ends are independent either way, so a PAG can only guess at the middle."""
    rows = concat([linear("A -> M; C -> M", 0.08).sample(8000, do=do) for do in ({}, {"A": None})])
    graph = learned(rows).graph
    assert ("M", "->", "C") not in graph.edges
    assert "C" in [one.targets[0] for one in docause.plan(learned(rows))]


def test_the_trace_of_an_arrow_that_was_ruled_out_shows_no_hidden_cause():
    network = linear("Z -> X; X -> Y; Z -> Y")
    weak = replace(network.mechanisms["Y"], weights=np.array([0.8, 0.09]))
    network = Network([network.mechanisms["X"], weak, network.mechanisms["Z"]])
    rows = concat([network.sample(40_000, do=do) for do in ({}, {"X": None})])
    comparisons = Comparisons(rows.sorted())
    state = known_from(graph := Graph.parse("kind: partial; Z -> X -> Y; X <?> Y"))
    establish(state, Judge(comparisons, comparisons.trials), LinkFindings())
    assert state.to_graph(graph.nodes).edges_between("X", "Y") == [("X", "->", "Y")]


def test_a_computed_variable_shares_no_hidden_cause():
    generator = np.random.default_rng(0)

    def rows():
        a, b, noise = generator.normal(size=(3, 2000))
        return {"A": a, "B": b, "Sum": a + b, "Y": a + b + noise}

    found = learned(in_regimes(((), rows()), ("A", rows())))
    assert [one.variable for one in found.determined] == ["Sum"]
    assert not [edge for edge in confounded(found) if "Sum" in edge]


def test_a_total_that_is_drawn_keeps_its_inputs_though_it_has_a_rival():
    graph = Graph.parse("kind: pag; A -> Sum; B -> Sum")
    total = Determined("Sum", ("A", "B"), rivals=("B",))
    state = known_from(graph)
    add_functions(state, Discovery(graph, determined=(total,)))
    assert state.to_graph(graph.nodes).edges == [("A", "->", "Sum"), ("B", "->", "Sum")]


def test_copies_share_no_hidden_cause_and_their_experiment_has_a_size():
    generator = np.random.default_rng(0)

    def rows():
        a, x, noise = generator.normal(size=(3, 2000))
        return {"A": a, "Copy": a, "X": x, "Y": x + noise}

    found = learned(in_regimes(((), rows()), ("X", rows())))
    assert found.graph.edges_between("A", "Copy") == [("A", "o-o", "Copy")]
    plan = docause.plan(found)
    assert plan
    assert all(one.rows for one in plan)
    assert {one.rows for one in docause.plan(found, rows=77)} == {77}


def test_no_experiment_is_spent_on_the_inputs_of_a_total():
    found = learned(clinic(3000), knowledge=KNOWLEDGE)
    assert not any("total" in one.measure + one.targets for one in docause.plan(found))


def test_a_triple_is_shown_by_experiments_together():
    """No table alone shows that Compost bears on Yield through Fungus."""
    system = greenhouse()
    compost, roots = (system.sample(3500, do={x: None}, seed=0) for x in ("Compost", "Roots"))
    found = learned(concat([records(0), compost.select(["Compost", "Fungus", "Roots"]), roots]))
    assert found.graph.edges_between("Fungus", "Yield") == [("Fungus", "->", "Yield")]


def test_a_curve_seen_over_another_range_is_no_alarm():
    generator = np.random.default_rng(0)

    def rows(x):
        return {"X": x, "Y": np.sin(2 * x) + x + (1 + abs(x)) * generator.normal(size=len(x)) / 4}

    seen, chosen = generator.normal(size=8000), generator.normal(1.5, 0.5, 8000)
    assert confounded(docause.learn(in_regimes(((), rows(seen)), ("X", rows(chosen))))) == []


def test_sachs_keeps_its_arcs_and_answers_from_the_experiments(data):
    table = docause.read_table(data / "sachs" / "sachs_discrete.csv")
    found, truth = docause.learn(table), Graph.parse((data / "sachs" / "truth.txt").read_text())
    causal = {edge for edge in found.graph.edges if edge[1] in ("->", "--")}
    assert len(set(found.support.best.edges) & set(truth.edges)) >= 16
    assert len(causal & set(truth.edges)) >= 15  # the rest are drawn, but left open
    assert len(causal - set(truth.edges)) <= 10
    assert len(confounded(found)) <= 4
    assert not any("moves when" in found.why(a, b) for a, _, b in causal)
    assert docause.plan(found)
    own = table.take(table.rows_where_cut("Mek") & (table["Mek"].codes == 0))
    answer = docause.ask(found, "P(Erk=1 | do(Mek=1))")
    assert answer.value == pytest.approx((own["Erk"].codes == 0).mean())
