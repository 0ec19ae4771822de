"""From the PAG to the full model by experiment, with exact distributions and with rows."""

import math
import random
import subprocess
import sys

import numpy as np
import pytest

import docause
from docause.base.errors import InputError
from docause.design.costs import read_costs
from docause.design.labs import SimulatedLab
from docause.graphs.ancestral import to_pag
from docause.graphs.graph import Graph
from docause.identification.id_algorithm import Source
from docause.identification.identify import identify
from docause.identification.query_parser import parse_query
from docause.tables.combining import concat
from tests.oracles.effects import World, column, random_query
from tests.oracles.hidden import (
    claims_hold,
    every_model,
    fixed_procedure,
    rows_of,
    run_exactly,
    system,
)
from tests.oracles.mixed_graphs import random_model

FRONT_DOOR = "X -> M -> Y; X <-> Y"
INSTRUMENT = "Z -> X -> Y; X <-> Y"
TWO_BOWS = "X -> A -> Y; X -> B -> Y; A <-> Y; B <-> Y; X -> Y"
COUNTEREXAMPLES = {
    "the thesis's own example": "A -> B -> C -> D -> E; B -> D -> F; B <-> F; E <-> F",
    "a collider that is given makes a response": "X -> M; Y -> M",
    "so does one on the way": "X -> M -> Y; W -> M; W -> Y",
    "a bow": "X -> Y; X <-> Y",
    "an instrument has no arrow to the outcome": INSTRUMENT,
    "nor has the front door": FRONT_DOOR,
    "an arrow of the PAG is no direct cause": f"{FRONT_DOOR}; M <-> W",
}


def model_of(text):
    return Graph.parse(f"kind: admg; {text}")


def recovers(model, **options):
    graphs, _ = run_exactly(model, **options)
    return graphs[-1] == model and all(claims_hold(graph, model) for graph in graphs)


def targets(experiments):
    return ["".join(experiment.targets) for experiment in experiments]


@pytest.mark.parametrize("text", COUNTEREXAMPLES.values(), ids=COUNTEREXAMPLES)
def test_what_misleads_the_thesis_is_recovered_with_single_targets(text):
    graphs, designs = run_exactly(model := model_of(text))
    assert graphs[-1] == model
    assert all(claims_hold(graph, model) for graph in graphs)
    assert all(design.targets.bit_count() == 1 for design in designs)


def test_a_set_of_targets_comes_only_when_single_ones_are_spent():
    graphs, designs = run_exactly(model := model_of(TWO_BOWS))
    sizes = [design.targets.bit_count() for design in designs]
    first_set = next(place for place, size in enumerate(sizes) if size > 1)
    assert ("X", "o->", "Y") in graphs[first_set].edges
    assert graphs[-1] == model
    assert targets(docause.plan(graphs[first_set], max_targets=2))
    assert all(len(e.targets) == 1 for e in docause.plan(graphs[first_set], max_targets=1))


def test_samples_of_the_small_models_and_larger_ones_are_recovered():
    generator = random.Random(0)
    models = generator.sample(list(every_model(3)), 50)
    models += [random_model(generator, 4, 0.5, 0.5) for _ in range(30)]
    models += [random_model(generator, 7, 0.3, 0.15) for _ in range(6)]
    for seed, model in enumerate(models):
        prices = {name: generator.choices((1, 5, 100), k=2) for name in model.nodes}
        assert recovers(model, seed=seed, costs=prices if seed % 2 else None), model


def test_it_costs_under_half_of_the_fixed_procedure_on_six_variables():
    generator, ours, fixed = random.Random(1), 0, 0
    for model in (random_model(generator, 6) for _ in range(10)):
        prices = read_costs(None, model.nodes)
        ours += sum(prices.of(one.targets, one.measured) for one in run_exactly(model)[1])
        fixed += sum(prices.of(*need) for need in fixed_procedure(model))
    assert ours <= fixed / 2


def test_what_cannot_be_set_or_measured_never_is_and_leaves_true_claims():
    generator = random.Random(2)
    for model in (random_model(generator, 5, 0.4, 0.3) for _ in range(20)):
        fixed, unseen = generator.sample(model.nodes, 2)
        graphs, designs = run_exactly(model, costs={fixed: math.inf, unseen: (1, math.inf)})
        assert claims_hold(graphs[-1], model)
        assert not any(design.targets & model.node_set(fixed) for design in designs)
        assert not any(design.measured & model.node_set(unseen) for design in designs)


def test_halfway_graphs_answer_rightly_or_not_at_all():
    generator, identified = random.Random(3), 0
    for seed in range(25):
        model = random_model(generator, 4, 0.5, 0.3)
        world, (graphs, designs) = World(model, seed), run_exactly(model, seed=seed)
        for place, graph in enumerate(graphs):
            query = random_query(generator, model.nodes)
            sources = [Source(0), *(Source(design.targets) for design in designs[:place])]
            for own in (sources[:1], sources):
                if formula := identify(graph, query, own).formula:
                    identified += graph.kind == "partial"
                    value = world.value(formula.terms[0].expression, query)
                    assert np.allclose(value, world.truth(query)), (graph, query, own)
    assert identified > 20


def test_one_way_round_of_the_open_arrows_does_not_speak_for_an_experiment():
    pairs = ["A o-o B", "A o-o C", "A o-> Y", "B o-> Y", "C o-o D", "D o-> Y"]
    hidden = [f"{pair[0]} <?> {pair[-1]}" for pair in pairs]
    graph = Graph.parse("; ".join(["kind: partial", *pairs, *hidden]))
    query, sources = parse_query("P(C, Y | do(A, B))"), [Source(0), Source(graph.node_set([*"AB"]))]
    world = World(model_of("A -> B -> Y; A -> C -> D -> Y; A <-> Y"), 0)
    expression = identify(graph, query, sources).formula.terms[0].expression
    assert np.allclose(world.value(expression, query), world.truth(query))


def test_bounds_from_a_halfway_graph_hold_the_truth():
    generator = random.Random(4)
    for seed in range(6):
        model = random_model(generator, 4, 0.5, 0.3)
        world, graphs = World(model, seed), run_exactly(model, seed=seed)[0]
        query = random_query(generator, model.nodes, causes=(1,), outcomes=(1,), given=(0,))
        rows = world.rows(20_000, None, {model.nodes[0]: None})
        found = docause.ask(graphs[len(graphs) // 2], str(query), data=rows)
        low, high = column(found, "interval").T
        assert (low - 0.02 <= world.truth(query)).all()
        assert (world.truth(query) <= high + 0.02).all()


def test_what_the_pag_settles_is_skipped():
    pag = to_pag(model_of("A -> B; B <-> C; D -> C; C -> E"))
    plan = docause.plan(pag)
    assert sorted(targets(plan)) == ["A", "D"]
    assert {pair for one in plan for pair in one.settles} == {("A", "B"), ("C", "D")}


def test_costs_rank_the_experiments_and_a_budget_limits_them():
    pag = "A o-o B; C o-o D"
    costs = {"A": 9, "B": 1, "C": 2, "D": math.inf}
    assert targets(docause.plan(pag, costs=costs)) == ["B", "C", "A"]
    assert targets(docause.plan(pag, costs=costs, budget=5)) == ["B", "C"]
    assert "pays for no" in docause.plan(pag, costs=costs, budget=1).notes[0]
    stuck = docause.plan("X -> Y; X <?> Y", costs={"X": math.inf})
    assert (stuck, stuck.unorientable) == ([], (("X", "Y"),))
    assert "observed rows" in docause.plan("X <?> Y").notes[0]
    with pytest.raises(InputError, match="criterion assumes no hidden"):
        docause.plan(pag, criterion="maximin")


def test_a_question_gets_the_cheapest_experiment_until_the_rows_hold_it():
    text, query = "Z -> X -> Y; Z <-> X; Z <-> Y", "P(Y | do(X))"
    graph, costs = model_of(text), {"X": 50}
    assert targets(docause.plan(graph, question=query)) == ["X"]
    (experiment,) = docause.plan(graph, question=query, costs=costs)
    assert (experiment.targets, experiment.measure) == (["Z"], ["X", "Y"])
    assert targets(docause.ask(graph, query, data=rows_of(text), costs=costs).settled_by) == ["Z"]
    blind = docause.ask(graph, query, data=rows_of(text, "Z:X"), costs=costs)
    assert targets(blind.settled_by) == ["Z"]
    settled = docause.ask(graph, query, data=rows_of(text, "Z"), costs=costs)
    assert settled.identified
    assert settled.settled_by == []


def test_a_question_whose_cause_cannot_be_set_gets_the_experiments_around_it():
    plan = docause.plan(
        to_pag(model_of(FRONT_DOOR)), question="P(Y | do(X))", costs={"X": math.inf}
    )
    assert sorted(targets(plan)) == ["M", "Y"]
    assert "is sure to identify" in plan.notes[0]


def test_rows_without_overlap_are_settled_by_the_direct_experiment():
    z, coin, y = np.random.default_rng(0).integers(2, size=(3, 2000))
    rows = {"Z": z, "X": z * coin, "Y": y}
    found = docause.ask("Z -> X -> Y; Z -> Y", "P(Y=1 | do(X=1))", data=rows)
    assert not found.identified
    assert [(one.targets, one.measure) for one in found.settled_by] == [(["X"], ["Y"])]


@pytest.mark.parametrize(
    ("text", "kind"), [(FRONT_DOOR, "binary"), (INSTRUMENT, "binary"), (TWO_BOWS, "linear")]
)
def test_a_campaign_ends_at_the_model(text, kind):
    network, model = system(text, kind)
    rows, lab = rows_of(text, kind=kind), SimulatedLab(network, 1)
    campaign = docause.run_campaign(rows, lab, hidden_causes=True, jobs=1)
    assert campaign.found.graph == model
    assert all(
        step.graph.kind == "pag" or claims_hold(step.graph, model) for step in campaign.steps
    )


def test_a_study_keeps_planning_until_its_question_is_answered(tmp_path):
    network, _ = system(INSTRUMENT)
    question = "P(Y=yes | do(X=yes))"
    study = docause.Study.init(
        tmp_path / "study", rows_of(INSTRUMENT), hidden_causes=True, question=question
    )
    campaign = docause.run_campaign(study, SimulatedLab(network))
    assert targets(step.experiment for step in campaign.steps) == ["X"]
    assert docause.plan(study) == []
    truth = network.marginal("Y", do={"X": "yes"})["yes"]
    assert docause.ask(study, question).value == pytest.approx(truth, abs=0.08)


def test_an_experiment_that_was_too_small_is_proposed_again():
    text = "X -> Y"
    small = rows_of(text, "X", size=150)
    rows = concat([rows_of(text, seed=1), small])
    found = docause.learn(rows, hidden_causes=True)
    assert found.graph == model_of("X -> Y; X <?> Y")
    assert targets(docause.plan(found)) == ["X"]


def test_planning_on_a_graph_loads_nothing_heavy():
    code = (
        "import docause, sys; docause.plan('A o-o B; B o-o C'); "
        "docause.ask('X -> Y; X <-> Y', 'P(Y | do(X))'); "
        "assert not {'numba', 'scipy', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
