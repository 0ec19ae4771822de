import random
import threading
from itertools import combinations, permutations

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.discovery.confidence.model_averaging import summarise
from docause.discovery.knowledge.order import closure, joined
from docause.discovery.order_search import sweeps
from docause.discovery.order_search.crossover import changed_alike
from docause.discovery.order_search.search import Searched, search_orders
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import cpdag
from docause.graphs.nodesets import members, node_set
from docause.stats.scores.scores import make_score
from docause.tables.reading import read_table
from docause.tables.table import Categorical, Continuous, Table
from tests.oracles.graphs import random_dag
from tests.oracles.population import PopulationScore
from tests.oracles.simulated import simulate


def total(score, parents):
    return sum(score.family(child, list(members(own))) for child, own in enumerate(parents))


def optimum(score, allowed, required, before):
    """The best score over every order that keeps to `before`, and every set of parents."""
    size = len(score.names)
    families = [
        [
            (node_set(own), score.family(child, own))
            for count in range(size)
            for own in combinations(members(allowed[child]), count)
            if not required[child] & ~node_set(own)
        ]
        for child in range(size)
    ]
    return max(
        sum(
            max((s for own, s in families[child] if not own & ~node_set(order[:at])), default=-1e99)
            for at, child in enumerate(order)
        )
        for order in permutations(range(size))
        if not any(before[v] & node_set(order[at:]) for at, v in enumerate(order))
    )


def binary_table(**columns):
    return Table.of([Categorical(n, ("0", "1"), c.astype("i2")) for n, c in columns.items()])


def learned(table, **options):
    score = make_score(table.sorted())
    return summarise(score, search_orders(score, jobs=1, **options))


def test_endless_rows_give_the_true_class():
    generator = random.Random(0)
    for _ in range(25):
        dag = random_dag(generator, generator.randint(1, 7))
        cut = generator.sample(dag.nodes, generator.randint(0, 1))
        targets = [dag.node_set(name) for name in cut]
        score = PopulationScore(dag, generator, targets, edge_cost=12)
        found = summarise(score, search_orders(score), targets=targets)
        assert found.graph == cpdag(dag, cut)


@pytest.mark.parametrize(("kind", "name"), [("categorical", "bdeu"), ("continuous", "gaussian")])
def test_the_optimum_is_found_within_the_knowledge(kind, name):
    generator = random.Random(1)
    for seed in range(24):
        score = make_score(simulate(random_dag(generator, 5, 0.6), 400, kind, seed=seed), name)
        known = random_dag(generator, 5, 0.15 + 0.3 * (seed % 2)).links.parents
        required, order = ([0] * 5, closure(known)) if seed % 2 else (known, [0] * 5)
        allowed = [(generator.getrandbits(5) | generator.getrandbits(5)) for _ in range(5)]
        allowed = [own & ~(1 << v) | required[v] for v, own in enumerate(allowed)]
        found = search_orders(
            score, allowed=allowed, required=required, order=order, effort=3, samples=20
        )
        best = optimum(score, allowed, required, order)
        assert total(score, found.parents) == pytest.approx(best, abs=0.5)
        for dag in (found.parents, *found.plausible):
            assert Graph.from_parents(score.names, joined(dag, order)).kind == "dag"
            assert all(required[v] & ~dag[v] == dag[v] & ~allowed[v] == 0 for v in range(5))


@pytest.mark.parametrize("kind", ["categorical", "continuous"])
@pytest.mark.parametrize("effort", [0, 2])
def test_threads_and_the_order_of_rows_change_nothing(kind, effort):
    table = simulate(random_dag(random.Random(2), 70, 0.04), 500, kind)
    shuffled = table.take(np.random.default_rng(0).permutation(500))
    one = search_orders(make_score(table), jobs=1, effort=effort)
    other = search_orders(make_score(shuffled), jobs=3, effort=effort)
    assert (one.parents, one.plausible) == (other.parents, other.plausible)


def test_a_full_memo_changes_nothing(monkeypatch):
    score = make_score(simulate(random_dag(random.Random(3), 12, 0.3), 500))
    expected = search_orders(score, jobs=1)
    monkeypatch.setattr(sweeps, "FIRST_ARENA", 8)
    assert search_orders(score, jobs=1).plausible == expected.plausible


def test_a_variable_may_have_dozens_of_parents():
    values = np.random.default_rng(0).normal(size=(41, 4000))
    values[0] += values[1:].sum(axis=0)
    found = learned(Table.of([Continuous(f"V{i}", own) for i, own in enumerate(values)]))
    assert len(found.graph.parents("V0")) == len(found.graph.edges) == 40


def test_causes_that_show_only_together_are_found():
    generator = np.random.default_rng(0)
    columns = {f"N{i}": generator.random(3000) < 0.5 for i in range(25)}
    columns["Z"] = columns["N3"] ^ columns["N17"] ^ (generator.random(3000) < 0.1)
    found = learned(binary_table(**columns))
    assert len(found.graph.edges) == 2
    assert {end for a, _, b in found.graph.edges for end in (a, b)} == {"N3", "N17", "Z"}
    # Any of the three could be the effect of the other two.
    assert all(found.confidence(a, b) < 0.8 for a, _, b in found.graph.edges)


def test_of_two_rival_causes_one_is_kept_and_doubted():
    generator = np.random.default_rng(0)
    a = generator.random(2000) < 0.5
    found = learned(binary_table(A=a, B=a, C=a ^ (generator.random(2000) < 0.2)))
    assert len(found.graph.edges) == 2
    assert found.confidence("A", "B") > 0.9
    assert 0.2 < found.confidence("A", "C") < 0.8
    assert 0.2 < found.confidence("B", "C") < 0.8


def test_a_distant_class_that_fits_as_well_is_plausible():
    """C and E are independent, as two paths cancel. So the class with B -> A fits as well."""
    sure = 0
    for seed in range(20):
        a, b, c, d, e = np.random.default_rng(seed).normal(size=(5, 20_000))
        b += a
        c += b + d
        e += 2 * b - c
        columns = [Continuous(*one) for one in zip("ABCDE", (a, b, c, d, e), strict=True)]
        found = learned(Table.of(columns))
        sure += ("B", "->", "A") in found.graph.edges and found.confidence("A", "B") >= 0.9
    assert sure <= 2


def test_confidence_is_borne_out():
    generator, outcomes = random.Random(4), []
    for seed in range(25):
        dag = random_dag(generator, 12, 0.25)
        found, true = learned(simulate(dag, 300, seed=seed)), cpdag(dag).edges
        outcomes += [(found.confidence(e[0], e[2]), e in true) for e in found.graph.edges]
    sure = [right for confidence, right in outcomes if confidence >= 0.9]
    unsure = [right for confidence, right in outcomes if confidence < 0.9]
    assert len(sure) > 50
    assert np.mean(sure) >= 0.9
    assert np.mean(unsure) < 0.9


def test_another_methods_dag_is_kept_and_judged():
    score = make_score(simulate(Graph.parse("A -> B; C"), 3000), "bdeu")
    near = search_orders(score, start=[0, 0, 1], effort=0).plausible
    found = summarise(score, Searched((0, 0, 1), near, final=True))
    assert found.graph.edges == [("A", "--", "C")]
    assert found.confidence("A", "C") < 0.2 < 0.7 < found.confidence("A", "B")


def test_a_start_that_breaks_the_knowledge_is_mended():
    score = make_score(simulate(Graph.parse("A -> B; B -> C"), 3000))
    found = search_orders(score, start=[2, 4, 0], required=[0, 1, 0])
    assert found.parents == (0, 1, 2)
    with pytest.raises(InputError, match="cycle"):
        search_orders(score, required=[2, 1, 0])


def test_reasons_name_what_decided():
    dag = Graph.parse("A -> C; B -> C; C -> D; E -> F; G -> H; A -> I; C -> I")
    score = PopulationScore(dag, random.Random(0), [dag.node_set("G")], edge_cost=12)
    found = summarise(score, search_orders(score), targets=[dag.node_set("G")])
    assert "A -> C <- B is a collider" in found.why("A", "C")
    assert "Meek's rule 1" in found.why("D", "C")
    assert "A -> C -> I (Meek's rule 2)" in found.why("A", "I")
    assert "sets E or F" in found.why("E", "F") or "sets F or E" in found.why("E", "F")
    assert "H still followed G in the experiment that set G" in found.why("G", "H")
    assert "They go together, but not given C" in found.why("B", "D")
    assert "no dependence" in found.why("A", "E")


def test_a_scores_exception_comes_out():
    class Failing(PopulationScore):
        calls = 0

        def toggled(self, *question):
            self.calls += 1
            if self.calls > 12:
                raise ConnectionError("the site is gone")
            return super().toggled(*question)

    with pytest.raises(ConnectionError, match="site is gone"):
        search_orders(Failing(random_dag(random.Random(0), 6), random.Random(0)))


def test_an_interrupt_leaves_no_thread_running():
    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        learned(simulate(random_dag(random.Random(0), 8), 200), progress=interrupt)
    assert threading.active_count() == before


def test_sachs(data):
    table = read_table(data / "sachs" / "sachs_discrete.csv", intervened="intervened").sorted()
    accepted, score = Graph.parse((data / "sachs" / "truth.txt").read_text()), make_score(table)
    targets = [accepted.node_set(regime.cut) for regime in table.regimes]
    edges = set(summarise(score, search_orders(score), targets=targets).graph.edges)
    assert len(edges & set(accepted.edges)) >= 16
    assert len(edges - set(accepted.edges)) <= 10


def test_causes_of_a_rare_conjunction_are_found_among_many_others():
    generator = np.random.default_rng(0)
    columns = {f"N{i}": generator.random(1000) < 0.45 for i in range(150)}
    causes = ["N3", "N17", "N90", "N141"]
    firing = np.logical_and.reduce([columns[name] for name in causes])
    columns["Z"] = generator.random(1000) < np.where(firing, 1.0, 0.2)
    score = make_score(table := binary_table(**columns).sorted())
    child, true = table.names.index("Z"), [table.names.index(name) for name in causes]
    assert max(score.toggled(child, [], true)) < score.family(child, []) < score.family(child, true)
    assert search_orders(score, jobs=1, samples=0).parents[child] == node_set(true)


def test_changes_to_one_dag_are_made_to_another_where_they_close_no_cycle():
    before, after = (0, 0b001, 0), (0, 0, 0b011)
    assert changed_alike((0, 0b001, 0), before, after) == after
    assert changed_alike((0b100, 0b001, 0), before, after) == (0b100, 0, 0b010)
