"""Tables simulated from formulas, whose effects are known."""

import numpy as np

from docause.tables.table import Categorical, Continuous, Table

CONTRAST = "E(Y | do(X=1)) - E(Y | do(X=0))"


def table_of(regime=None, **columns):
    return Table.of(
        [
            Categorical(name, ("0", "1"), values.astype(np.int16))
            if values.dtype == bool
            else Continuous(name, values)
            for name, values in columns.items()
        ],
        regime,
    )


def noises(seed, rows=4000):
    return np.random.default_rng(seed).standard_normal((5, rows))


def near(found, truth, width):
    low, high = found.interval
    return found.identified and high - low < width and abs(found.value - truth) < high - low


def assert_covers(answers, truth, confidence=0.95):
    """Over 400 repeats, a true coverage of 90% fails this nine times in ten."""
    inside = [
        found.identified and found.interval[0] <= truth <= found.interval[1] for found in answers
    ]
    assert len(inside) >= 400
    assert confidence - 0.03 <= np.mean(inside) < 1, np.mean(inside)
