"""Wide tables whose columns' names hold years."""

import numpy as np
import pytest

import docause
from docause.discovery.knowledge.rules import Knowledge
from docause.discovery.knowledge.waves import with_waves

NAMES = ["year_1999", "year_2004", "year_2010"]


def walk():
    steps = np.random.default_rng(0).normal(size=(3, 800))
    return dict(zip(NAMES, steps.cumsum(axis=0), strict=True))


def test_a_later_wave_causes_no_earlier_one():
    found = docause.learn(walk())
    assert found.graph.edges == [(NAMES[0], "->", NAMES[1]), (NAMES[1], "->", NAMES[2])]
    assert "the years in their names" in found.why(*NAMES[:2])
    effect = docause.ask(found, "E(year_2010 | do(year_2004=1)) - E(year_2010 | do(year_2004=0))")
    assert effect.interval[0] < 1 < effect.interval[1]
    assert effect.value == pytest.approx(1, abs=0.15)


def test_stated_knowledge_overrules_the_names():
    found = docause.learn(walk(), knowledge="year_2010 before year_2004")
    assert (NAMES[2], "->", NAMES[1]) in found.graph.edges


@pytest.mark.parametrize(
    "names",
    [["sensor_2001", "sensor_2002"], ["X1999", "X2000", "X7"], ["1800m", "2000m"], ["x1", "x2"]],
)
def test_other_numbers_give_no_order(names):
    assert with_waves(Knowledge(), names) == Knowledge()
