"""Edges' sizes, against the partial correlations of the systems that made the rows."""

import numpy as np
import pytest

import docause


@pytest.fixture(scope="module")
def found():
    generator = np.random.default_rng(0)
    a, b, x, *noise = generator.normal(size=(8, 5000))
    flag, group = generator.random(5000) < 0.5, generator.integers(3, size=5000)
    columns = {
        "a": a,
        "b": b,
        "sum": a - 2 * b + noise[0],
        "x": x,
        "bowl": np.abs(x) + 0.6 * noise[1],
        "flag": np.where(flag, "yes", "no"),
        "lower": noise[2] - 2 * flag,
        "group": np.array(["p", "q", "r"])[group],
        "level": 2 * (group == 1) + noise[3],
    }
    return docause.learn(columns, jobs=1)


def test_a_line_has_its_partial_correlation(found):
    assert found.strength("a", "sum") == pytest.approx(1 / np.sqrt(2), abs=0.02)
    assert found.strength("sum", "b") == pytest.approx(-2 / np.sqrt(5), abs=0.02)
    assert found.strength("flag", "lower") == pytest.approx(-1 / np.sqrt(2), abs=0.02)
    assert found.strength("a", "b") is None


def test_a_curve_that_turns_and_a_category_have_a_size_but_no_sign(found):
    explained = 1 - 2 / np.pi
    assert found.strength("x", "bowl") == pytest.approx(
        np.sqrt(explained / (explained + 0.36)), abs=0.03
    )
    assert found.strength("group", "level") == pytest.approx(np.sqrt(8 / 17), abs=0.02)
    signed = {pair for pair, strength in found.strengths.items() if strength.signed}
    assert signed == {("a", "sum"), ("b", "sum"), ("flag", "lower")}


def test_it_is_listed_and_saved(found, tmp_path):
    assert f"+{found.strength('a', 'sum'):.2f}" in str(found)
    docause.save(found, tmp_path / "found.json")
    assert docause.load(tmp_path / "found.json").strengths == dict(found.strengths)
