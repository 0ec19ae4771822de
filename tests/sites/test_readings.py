"""A graph that sites learned is evidence: answers allow for edges missed and arrows in doubt."""

import numpy as np
import pytest

import docause
from docause import Graph, Site, Sites
from docause.sites.inside.local_graph import LocalGraph
from docause.sites.results import rated_graph

EFFECT = "E(Y | do(X=1)) - E(Y | do(X=0))"


def system(seed, first, second, rows=4000):
    """A and B cause X, X causes K by `first`, and K causes Y by `second`."""
    lots = np.random.default_rng(seed).random((5, rows))
    a, b = lots[:2] < 0.5
    x = lots[2] < 0.15 + 0.35 * a + 0.35 * b
    k = lots[3] < 0.3 + first * x
    y = lots[4] < 0.3 + second * k
    return {n: own.astype(int) for n, own in zip("ABXKY", (a, b, x, k, y), strict=True)}


def saved(text, **chances):
    graph = Graph.parse(text)
    return rated_graph(graph, [(edge, chances.get(edge[0] + edge[2], 1.0)) for edge in graph.edges])


def split(rows, first, second):
    one = Site({n: rows[n] for n in "ABXK"}, shared="K", askable="X", graph=first)
    other = Site({n: rows[n] for n in "KY"}, shared="K", askable="Y", graph=second)
    return Sites({"one": one, "other": other})


@pytest.mark.parametrize(
    ("first", "second"),
    [("A -> X; B -> X; K", "K -> Y"), ("A -> X -> K; B -> X", "K; Y"), ("A -> X; B -> X", "K; Y")],
)
def test_an_edge_that_was_missed_does_not_make_the_effect_zero(first, second):
    rows = system(0, 0.4, 0.5)
    answer = docause.ask(split(rows, saved(first), saved(second)), EFFECT)
    affects, unaffected = answer.readings
    assert affects.interval[0] < 0.2 < affects.interval[1]
    assert (unaffected.value, answer.bounds, answer.reason) == (0, (0, affects.value), "graph")
    assert answer.settled_by[0].targets == ["X"]
    assert docause.ask(split(rows, *map(Graph.parse, (first, second))), EFFECT).interval == (0, 0)


def test_sites_that_find_no_edge_give_a_value_with_its_sampling_error():
    rows = system(1, 0, 0.5)
    answer = docause.ask(split(rows, None, None), EFFECT)
    assert -0.04 < answer.interval[0] < 0 < answer.interval[1] < 0.04
    assert abs(answer.value) < 0.02
    assert any("independent" in assumption for assumption in answer.assumptions)


def test_sure_arrows_give_a_value_and_doubtful_ones_readings():
    rows, text = system(2, 0.4, 0.5), "A -> X -> K; B -> X"
    sure = docause.ask(split(rows, saved(text), saved("K -> Y")), EFFECT)
    assert sure.interval[0] < 0.2 < sure.interval[1] < 0.25
    doubted = docause.ask(split(rows, saved(text, AX=0.7, BX=0.7, XK=0.7), saved("K -> Y")), EFFECT)
    assert doubted.value is None
    assert doubted.bounds == pytest.approx((0, sure.value), abs=0.01)


def test_an_outcome_that_was_learned_to_come_first_has_the_margin_of_the_association():
    sites = split(system(3, 0.4, 0.5), saved("A -> X -> K; B -> X"), saved("K -> Y"))
    answer = docause.ask(sites, "E(X | do(Y=1)) - E(X | do(Y=0))")
    seen = docause.ask(sites, "E(X | Y=1) - E(X | Y=0)")
    margin = (seen.interval[1] - seen.interval[0]) / 2
    assert (answer.value, answer.interval) == (0, pytest.approx((-margin, margin)))


def test_an_arrow_is_as_sure_as_those_that_it_follows_from():
    edges = [("A", "->", "C"), ("B", "->", "C"), ("C", "--", "D")]
    local = LocalGraph(tuple("ABCD"), edges, {("A", "C"): 0.82, ("B", "C"): 0.72})
    assert local.sureness(local.graph()) == {("A", "C"): 0.8, ("B", "C"): 0.7, ("C", "D"): 0.8}


def test_a_part_that_a_site_saved_stays_evidence(tmp_path):
    rows = system(1, 0, 0.5)
    one = Site({n: rows[n] for n in "ABXK"}, shared="K", askable="X")
    one.on_learned = lambda part: docause.save(part, tmp_path / "one.json")
    other = Site({n: rows[n] for n in "KY"}, shared="K", askable="Y", graph="K -> Y")
    before = docause.ask(Sites({"one": one, "other": other}), EFFECT)
    after = docause.ask(split(rows, tmp_path / "one.json", "K -> Y"), EFFECT)
    assert after.interval == before.interval != (0, 0)


def test_a_condition_that_blocks_the_learned_path_leaves_those_that_were_missed():
    rows = system(4, 0.4, 0.5)
    rows["L"] = rows["X"] ^ (np.random.default_rng(0).random(4000) < 0.3)
    rows["Y"] = rows["Y"] & rows["L"]
    one = Site({n: rows[n] for n in "XKL"}, shared="K,L", askable="X", graph=saved("X -> K"))
    other = Site({n: rows[n] for n in "KLY"}, shared="K,L", askable="Y", graph=saved("K -> Y"))
    query = "E(Y | do(X=1), K=1) - E(Y | do(X=0), K=1)"
    answer = docause.ask(Sites({"one": one, "other": other}), query)
    assert answer.bounds == pytest.approx((0, 0.4 * 0.8), abs=0.04)


def sharing(rows, **options):
    halves = [{name: own[at::2] for name, own in rows.items()} for at in (0, 1)]
    return Sites(
        {str(at): Site(own, shared=list(rows), **options) for at, own in enumerate(halves)}
    )


def test_summed_sites_give_an_effect_that_was_not_learned_its_interval():
    rows = system(5, 0, 0.5)
    assert not docause.learn(sharing(rows)).graph.edges_between("X", "K")
    answer = docause.ask(sharing(rows), EFFECT)
    assert -0.08 < answer.interval[0] < 0 < answer.interval[1] < 0.08
    assert answer.verdict == "answered"
    assert docause.ask(sharing(rows, graph="A -> X; B -> X; K -> Y"), EFFECT).interval == (0, 0)


def test_summed_sites_list_the_readings_of_an_open_edge():
    answer = docause.ask(sharing(system(5, 0, 0.5)), "E(Y | do(K=1)) - E(Y | do(K=0))")
    assert (answer.verdict, answer.reason) == ("not identifiable", "graph")
    assert sorted(one.value for one in answer.readings) == pytest.approx([0, 0.5], abs=0.04)
    assert set(answer.questions[0]) == {"K", "Y"}


def test_the_level_of_the_interval_can_be_chosen():
    sites = split(system(2, 0.4, 0.5), "A -> X -> K; B -> X", "K -> Y")
    usual, narrow = (docause.ask(sites, EFFECT, confidence=level) for level in (0.95, 0.5))
    assert np.ptp(narrow.interval) / np.ptp(usual.interval) == pytest.approx(0.674 / 1.96, rel=0.2)
    assert narrow.confidence == 0.5
