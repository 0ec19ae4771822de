"""The shortcuts for slow tests spare questions, and leave the answer as it was."""

from dataclasses import replace

import numpy as np
import pytest

from docause.discovery.constraint_based.fci import learn_fci
from docause.discovery.constraint_based.skeleton import find_skeleton
from docause.stats.independence.designs import DesignMatrix
from docause.stats.independence.independence import make_test
from docause.stats.independence.shortcuts import additive_guide, remembered
from tests.oracles.systems import table_of


def sensors(rows):
    """Two readings of a curve of the same five causes, which only all together separate."""
    one, other, *causes = np.random.default_rng(0).normal(size=(7, rows))
    signal = np.tanh(causes).sum(axis=0)
    named = {f"x{n}": x for n, x in enumerate(causes)}
    return table_of(a=signal + one, b=signal + other, **named)


def counting(statistic, asked):
    def counted(questions):
        asked.extend(questions.tolist())
        return statistic(questions)

    return counted


def test_the_guide_finds_the_same_skeleton_with_fewer_questions():
    test, guided, plain = make_test(sensors(1900), "nonlinear"), [], []
    found = [
        find_skeleton(replace(test, statistic=counting(test.statistic, asked), guide=guide))
        for asked, guide in ((guided, test.guide), (plain, None))
    ]
    assert found[0].adjacent == found[1].adjacent
    assert found[0].separator(0, 1) == (2, 3, 4, 5, 6)
    assert len(guided) < 0.7 * len(plain)


def test_the_guide_measures_shared_information_whichever_end_is_first():
    a, noise, other = np.random.default_rng(1).normal(size=(3, 5000))
    table = table_of(a=a, b=a + noise, c=1 * (other > 0), d=np.tanh(a))
    guide = additive_guide(table)
    left = guide(np.array([[0, 1, 2], [1, 0, 2], [1, 2, 0], [2, 1, 0], [1, 3, 0]]))
    assert left == pytest.approx([np.log(2), np.log(2), 0, 0, 0], abs=0.04)


def test_a_question_is_asked_once_however_it_is_put():
    asked = []
    statistic = remembered(counting(lambda own: 1.0 * own[:, :3], asked))
    assert statistic(np.array([[1, 0, 3, 2], [0, 1, 2, 3]])).tolist() == [[0, 1, 2]] * 2
    assert statistic(np.array([[0, 2, 1, 3], [0, 1, 3, 2]])).tolist() == [[0, 2, 1], [0, 1, 2]]
    assert asked == [[0, 1, 2, 3], [0, 2, 1, 3]]


def test_a_design_leaves_the_residuals_of_least_squares():
    generator = np.random.default_rng(2)
    cells, terms = generator.choice([0, 1, 3], 60), 5 + generator.normal(size=(3, 60))
    terms, targets = np.vstack([terms, cells == 1]), generator.normal(size=(2, 60))
    full = np.vstack([terms, cells == 0, cells == 3]).T
    design = DesignMatrix(terms, cells)
    fitted = (full @ np.linalg.lstsq(full, targets.T)[0]).T
    assert design.residuals(targets) == pytest.approx(targets - fitted, abs=1e-5)
    assert design.parameters == 6


@pytest.mark.parametrize("name", ["mixed", "nonlinear"])
@pytest.mark.parametrize("rows", [2, 6, 300])
def test_a_column_that_is_empty_or_constant_gets_no_edge(name, rows):
    a, *noise = np.random.default_rng(3).normal(size=(4, rows))
    b, c, d = a + np.array(noise)
    table = table_of(a=a, b=b, c=c, d=d, e=np.full(rows, np.nan), f=np.ones(rows))
    edges = learn_fci(make_test(table, name)).graph.edges
    assert {first + second for first, _, second in edges} <= {"ab", "ac", "ad"}
    assert rows < 300 or len(edges) == 3
