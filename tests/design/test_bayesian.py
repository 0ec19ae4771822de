import json
from dataclasses import replace

import numpy as np
import pytest

from docause.api.planning import plan as plan_for
from docause.base.errors import InputError
from docause.base.experiment import Experiment
from docause.demo.greenhouse import COSTS, QUESTION, records
from docause.design.campaigns import run_campaign
from docause.design.labs import SimulatedLab
from docause.design.planning import plan_graph
from docause.design.studies.study import Study
from docause.discovery.pipeline import learn_table
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag
from docause.models.mechanisms import ConditionalTable
from docause.tables.combining import concat
from docause.tables.table import Categorical, Table
from tests.oracles.labs import binary, chain, linear

TWO_PARTS = "A -> B; B -> C; C -> D; D -> E; P -> Q"


def learned(*tables, **settings):
    return learn_table(concat(tables), Settings(jobs=1, **settings))


def observed(system, rows=3000):
    return learned(system.sample(rows, seed=1))


def test_on_plentiful_rows_it_agrees_with_the_error_free_plan():
    found = observed(chain("ABCDE"), 20_000)
    plan, exact = plan_for(found), plan_graph(found.graph, criterion="expected")
    ours, theirs = (next(e for e in one if e.targets == ["C"]) for one in (plan, exact))
    assert (ours.measure, ours.cost) == (["B", "D"], 3)
    outcomes = {tuple(one.responding): one for one in theirs.outcomes}
    assert len(ours.outcomes) == len(outcomes)
    for one in ours.outcomes:
        true = outcomes[tuple(one.responding)]
        assert one.probability == pytest.approx(true.probability, abs=0.1)
        assert (sorted(one.settles), one.finishes) == (sorted(true.settles), true.finishes)
    assert plan.expected_cost == plan_graph(found.graph).expected_cost
    assert [e.utility for e in plan] == sorted((e.utility for e in plan), reverse=True)
    assert json.loads(json.dumps(plan.to_json(), allow_nan=False))["experiments"][0]["rows"] >= 50


def test_costs_rank_the_experiments_and_rule_some_out():
    found = observed(binary("A -> B; P -> Q"))
    plan = plan_for(found, costs={"A": 50, "P": np.inf, "Q": np.inf})
    assert [e.targets for e in plan] == [["B"], ["A"]]
    assert plan.unorientable == (("P", "Q"),)
    assert plan_for(found, costs={"Q": (1, 0)})[0].measure[-1] == "Q"


def test_a_weak_edge_needs_more_rows_and_they_suffice():
    needs = {}
    for strength in (0.6, 0.15):
        system = chain("AB", strength)
        table = system.sample(5000, seed=1)
        experiment = plan_for(learned(table))[0]
        needs[strength] = experiment.rows
        results = [learned(table, SimulatedLab(system, seed).run(experiment)) for seed in range(10)]
        assert sum(one.graph.edges == [("A", "->", "B")] for one in results) >= 9
    assert needs[0.6] * 5 < needs[0.15] <= 5000


def test_rows_may_have_a_price():
    found = observed(chain("AB", 0.3))
    plan = plan_for(found, costs={"A": (1, 1, 0.1), "B": (4, 1, 0.001)})
    assert [e.targets for e in plan] == [["B"], ["A"]]
    assert plan[1].cost == pytest.approx(2 + 0.1 * plan[1].rows)
    tight = plan_for(found, costs={"A": (1, 1, 0.1), "B": np.inf}, budget=12)
    assert 50 <= tight[0].rows <= 100 < plan[1].rows


def test_a_budget_buys_a_set_without_repeats():
    found = observed(binary("A -> B; P -> Q; X -> Y"))
    for budget, count in ((100, 3), (5, 2), (1.5, 0)):
        plan = plan_for(found, budget=budget)
        assert len({frozenset(e.targets + e.measure) for e in plan}) == len(plan) == count
        assert sum(e.cost for e in plan) <= budget
    assert "pays for no useful experiment" in plan.notes[0]


def test_a_question_gets_only_what_it_needs():
    system = binary(TWO_PARTS)
    found = observed(system)
    plan = plan_for(found, question="P(Q | do(P))")
    assert sorted(e.targets + e.measure for e in plan) == [["P", "Q"], ["Q", "P"]]
    assert plan_for(found, question="P(Q | do(A))") == []
    after = learned(found.table, SimulatedLab(system).run(plan[0]))
    assert plan_for(after, question="P(Q | do(P))") == []
    assert plan_for(after)


def test_a_dear_experiment_records_what_the_answer_hangs_on_and_no_more():
    plan = plan_for(learned(records()), costs=COSTS, question=QUESTION)
    measured = {one.targets[0]: one.measure for one in plan}
    assert measured["Roots"] == ["Compost", "Fungus", "Yield"]
    assert not {"Income", "Price"} & set(measured["Compost"])


def test_an_arrow_that_few_members_have_is_still_examined():
    leaves = [f"L{number}" for number in range(60)]
    system = linear("; ".join(f"Hub -> {leaf}" for leaf in leaves))
    found = Discovery(cpdag(system.graph), table=system.sample(500, seed=1).sorted())
    assert len(plan_for(found)) == 61
    assert plan_for(found, question="P(L1 | do(L59))")


def test_it_tests_an_arrow_that_the_graph_may_have_wrong():
    """The graph has no open edge, but its collider is in doubt."""
    system = chain("ABC")
    collider = Graph.parse("A -> B; C -> B")
    rivals = [tuple(graph.links.parents) for graph in (collider, system.graph)]
    found = Discovery(collider, table=system.sample(1000, seed=1), plausible=rivals * 8)
    plan = plan_for(found)
    assert plan_graph(collider) == []
    assert "may be wrong" in plan.notes[0]
    assert ("B", "C") in [arrow for e in plan for one in e.outcomes for arrow in one.settles]
    assert plan_for(found, chance=0.6) == []


@pytest.mark.parametrize("system", [chain("ABC", 0.8), linear("A -> B; B -> C")])
@pytest.mark.parametrize("columns", ["ABC", "AB"])
def test_too_few_rows_leave_the_edges_open(system, columns):
    table = system.sample(2000, seed=1)
    for seed in range(2, 5):
        thin = learned(table, system.sample(3, do={"A": None}, seed=seed).select(columns))
        assert thin.graph.edges == [("A", "--", "B"), ("B", "--", "C")]
    assert "too few" in " ".join(thin.notes)
    assert "set in 3 of the rows" in thin.why("A", "B")
    assert plan_for(thin)
    ample = learned(table, system.sample(300, do={"A": None}, seed=2).select(columns))
    assert ample.graph.edges == system.graph.edges


def test_many_rows_are_too_few_for_a_weak_edge():
    system = chain("AB", 0.05)
    found = learned(system.sample(50_000, seed=1), system.sample(40, do={"A": None}, seed=2))
    assert found.graph.edges == [("A", "--", "B")]


def test_the_order_of_rows_and_columns_changes_nothing():
    table = linear(TWO_PARTS, 0.3).sample(300, seed=1)
    shuffled = table.take(np.random.default_rng(0).permutation(300)).select(table.names[::-1])
    found = learned(table)
    first, second = (plan_for(replace(found, table=one)) for one in (table, shuffled))
    assert first
    assert first == second


def test_bad_options_get_a_message():
    found = observed(chain("AB"), 200)
    for options in ({"budget": -1}, {"rows": 0}, {"chance": 1}, {"question": "P(Z | do(A))"}):
        with pytest.raises(InputError, match=r"must be|unknown variable"):
            plan_for(found, **options)
    with pytest.raises(InputError, match="need rows"):
        plan_for(replace(found, table=None), criterion="information")


@pytest.mark.parametrize("make", [binary, linear])
def test_a_campaign_ends_with_the_true_dag(make):
    system = make(TWO_PARTS + "; B -> F; C -> F")
    lab = SimulatedLab(system, seed=3)
    campaign = run_campaign(lab.observe(10_000), lab, jobs=1)
    assert campaign.found.graph.edges == system.graph.edges
    assert campaign.spent == sum(step.experiment.cost for step in campaign.steps) <= 16
    assert "chance of changing" in campaign.stopped


class Rig:
    """A continuous dose switches an alarm, which moves a reading. It answers with plain lists."""

    def __init__(self):
        self.generator = np.random.default_rng(5)

    def run(self, experiment):
        rows, normal = experiment.rows, self.generator.normal
        cells = {"dose": normal(size=rows)}
        drive = 0 if "alarm" in experiment.targets else 2 * cells["dose"]
        cells["alarm"] = (drive + self.generator.logistic(size=rows) > 0).astype(int)
        cells["reading"] = (
            normal(size=rows) + ("reading" not in experiment.targets) * cells["alarm"]
        )
        return {name: cells[name].tolist() for name in experiment.targets + experiment.measure}


def test_any_lab_will_do_and_columns_may_be_mixed():
    rig = Rig()
    first = rig.run(Experiment([], ["dose", "alarm", "reading"], 0, 0, rows=2000))
    found = run_campaign(first, rig, jobs=1).found
    assert set(found.graph.edges) == {("dose", "->", "alarm"), ("alarm", "->", "reading")}
    assert isinstance(found.table, Table)
    assert isinstance(found.table["alarm"], Categorical)


def test_a_campaign_in_a_study_resumes_and_keeps_to_the_budget(tmp_path):
    system = binary("A -> B; P -> Q; X -> Y")
    study = Study.init(tmp_path, system.sample(2000, seed=1), budget=5, jobs=1)
    first = run_campaign(study, SimulatedLab(system), most_experiments=1)
    second = run_campaign(tmp_path, SimulatedLab(system))
    assert (len(first.steps), len(second.steps), study.status().spent) == (1, 1, 4)
    assert "budget" in second.stopped
    assert sorted(study.status().decided.values()) == [1, 2]
    assert set(study.status().decided) < set(system.graph.edges)


def test_too_few_rows_of_a_soft_intervention_leave_the_edges_open():
    system = chain("ABC", 0.8)
    table = system.sample(2000, seed=1)
    nudge = {"A": ConditionalTable("A", ("no", "yes"), (), np.array([0.1, 0.9]))}
    for seed in range(2, 5):
        thin = learned(table, system.sample(3, do=nudge, seed=seed))
        assert thin.graph.edges == [("A", "--", "B"), ("B", "--", "C")]
    assert learned(table, system.sample(300, do=nudge, seed=2)).graph.edges == system.graph.edges


@pytest.mark.parametrize("make", [binary, linear])
def test_one_seed_gives_each_intervention_its_own_noise(make):
    """Otherwise the tables share their accidents, which then add up to false edges."""
    system = make("A -> B; P -> Q")
    values = ("no", "yes") if make is binary else (0, 1)
    settings = [{}, {"A": None}, {"B": None}, *({"A": value} for value in values)]
    columns = [system.sample(2000, do=do).to_polars()["Q"] for do in settings]
    numbers = [(own == "yes" if make is binary else own).to_numpy() for own in columns]
    assert abs(np.corrcoef(numbers) - np.eye(len(settings))).max() < 0.1
