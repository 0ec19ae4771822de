"""Arrows from the noise: found where one direction fits, and held no more firmly than it does."""

from dataclasses import replace

import numpy as np
import pytest

import docause
from docause.design.bayesian.posterior_dags import PosteriorDags
from docause.discovery.confidence.noise_directions import _consistent
from docause.discovery.confidence.posterior import drawn_dags
from docause.discovery.confidence.support import EdgeSupport, Support
from docause.graphs.graph import Graph

ROWS = 1500

EFFECTS = {
    "uniform": lambda g: (x := g.uniform(-1, 1, ROWS), x + g.uniform(-1, 1, ROWS)),
    "skewed": lambda g: (x := g.exponential(size=ROWS), g.exponential(size=ROWS) + 0.7 * x),
    "curve": lambda g: (x := g.normal(size=ROWS), np.sin(1.5 * x) + 0.4 * g.normal(size=ROWS)),
    "spread": lambda g: (
        x := g.normal(size=ROWS),
        np.abs(x) + (0.6 + 0.4 * np.tanh(x)) * g.normal(size=ROWS),
    ),
}


def chain(seed=0):
    generator = np.random.default_rng(seed)
    a = generator.exponential(size=ROWS)
    b = 0.8 * a + generator.exponential(size=ROWS)
    return {"a": a, "b": b, "c": 0.8 * b + generator.normal(size=ROWS)}


@pytest.mark.parametrize("kind", EFFECTS)
def test_two_columns_get_their_arrow_whatever_the_order_of_rows_and_columns(kind):
    x, y = EFFECTS[kind](np.random.default_rng(1))
    found = docause.learn({"x": x, "y": y}, jobs=1)
    turned = docause.learn({"y": y[::-1], "x": x[::-1]}, jobs=1)
    assert found.graph.edges == turned.graph.edges == [("x", "->", "y")]
    assert found.basis("x", "y") == "noise"
    assert 0.8 < found.direction("x", "y") < 1
    assert turned.direction("x", "y") == pytest.approx(found.direction("x", "y"))
    assert "noise" in found.why("x", "y")


@pytest.mark.parametrize("scale", [lambda v: v, np.exp, np.tanh, lambda v: v**3])
def test_gaussian_noise_shows_no_direction_on_any_scale(scale):
    for seed in range(4):
        x, noise = np.random.default_rng(seed).normal(size=(2, ROWS))
        found = docause.learn({"x": scale(x), "y": np.exp(0.7 * x + 0.7 * noise)}, jobs=1)
        assert found.graph.edges == [("x", "--", "y")]


def test_a_pair_that_fits_both_ways_gets_no_sure_arrow():
    """The exponential has no memory, so given this effect the cause has additive noise too."""
    for seed in range(4):
        x, noise = np.random.default_rng(seed).exponential(size=(2, ROWS))
        assert docause.learn({"x": x, "y": noise - 0.7 * x}, jobs=1).direction("y", "x") < 0.8


def test_a_column_with_a_point_mass_is_not_taken_for_a_cause():
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    found = docause.learn({"cold": x, "snow": np.maximum(x + noise, 0) ** 2}, jobs=1)
    assert found.graph.edges == [("cold", "--", "snow")]


def test_knowledge_outranks_the_noise_and_hidden_causes_silence_it():
    assert docause.learn(chain(), jobs=1).graph.edges == [("a", "->", "b"), ("b", "->", "c")]
    told = docause.learn(chain(), knowledge="b before a", jobs=1)
    assert (told.direction("b", "a"), told.basis("a", "b")) == (1, "knowledge")
    assert not docause.learn(chain(), hidden_causes=True, jobs=1).support.noise


@pytest.mark.parametrize("trust", [1.0, 0.3])
def test_draws_hold_an_arrow_with_its_chance(trust):
    best = Graph.parse("a -- b; b -- c")
    edges = dict.fromkeys([("a", "b"), ("b", "c")], EdgeSupport(1.0, 0.5))
    plain = Support(best, trust, edges, [0] * 3, [0] * 3, [(0, 1, 2)])

    def share(support):
        return np.mean([dag[1] & 1 for dag in drawn_dags(support, 2000)])

    assert share(replace(plain, noise={(0, 1): 0.8})) == pytest.approx(
        0.6 + 0.4 * share(plain), abs=0.04
    )


def test_arrows_that_would_make_an_unseen_collider_weaken_each_other():
    best = Graph.parse("a -- b; b -- c")
    support = Support(best, 1.0, {}, [0] * 3, [0] * 3)
    noise, _, sources = _consistent(best.to_pdag(), {(0, 1): 4.0, (2, 1): 3.0}, support)
    assert noise == {(0, 1): pytest.approx(1 / (1 + np.exp(-1)))}
    assert sources == {(0, 1): (0, 1), (1, 2): (0, 1)}
    assert not _consistent(best.to_pdag(), {(0, 1): 4.0, (2, 1): 3.9}, support)[0]


def test_ask_gives_a_value_by_a_sure_arrow_and_readings_by_a_doubtful_one():
    found, query = docause.learn(chain(), jobs=1), "E(b | do(a=2)) - E(b | do(a=1))"
    assert docause.ask(found, query).value == pytest.approx(0.8, abs=0.1)
    doubted = replace(found, support=replace(found.support, noise={(0, 1): 0.8}))
    answer = docause.ask(doubted, query)
    assert answer.value is None
    assert answer.interval[0] <= 0 < 0.8 <= answer.interval[1]


def test_plan_would_test_a_doubtful_arrow():
    found = docause.learn(chain(), jobs=1)
    doubted = replace(found, support=replace(found.support, noise={(0, 1): 0.7}))
    dags = PosteriorDags(doubted, found.table, seed=0).dags
    assert 0.3 < np.mean([dag[0] >> 1 & 1 for dag in dags]) < 0.55  # 0.6 of two members in three
    assert docause.plan(doubted).experiments


def test_a_saved_result_keeps_the_arrows_chances(tmp_path):
    found = docause.learn(chain(), jobs=1)
    docause.save(found, tmp_path / "found.json")
    loaded = docause.load(tmp_path / "found.json")
    assert loaded.support.noise == found.support.noise != {}
    assert loaded.basis("a", "b") == "noise"
