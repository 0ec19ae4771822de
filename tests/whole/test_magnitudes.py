"""An answer doesn't depend on the unit in which the numbers are given."""

import numpy as np
import pytest

import docause


@pytest.mark.parametrize("unit", [1e-13, 1e-300, 1e200])
def test_an_answer_on_a_learned_graph_scales_with_the_rows(unit):
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 500))
    rows = {"a": a, "b": b, "c": a + b + c, "d": a + b + c + d}
    usual = docause.ask(rows, "E(d | do(c=1))")
    scaled = docause.ask({n: own * unit for n, own in rows.items()}, f"E(d | do(c={unit}))")
    assert np.array([scaled.value, *scaled.interval]) / unit == pytest.approx(
        [usual.value, *usual.interval]
    )
    assert scaled.notes == usual.notes
