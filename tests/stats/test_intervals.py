import numpy as np
import pytest

from docause.stats.intervals import critical_value, lower_limit, upper_limit, upper_margin


def test_critical_values_are_those_of_the_printed_tables():
    found = [
        critical_value(),
        critical_value(0.9),
        critical_value(0.95, 1),
        critical_value(0.99, 9),
    ]
    assert found == pytest.approx([1.960, 1.645, 12.706, 3.250], abs=5e-4)


@pytest.mark.parametrize(("confidence", "least", "most"), [(0.95, 0.935, 0.975), (0.8, 0.78, 0.85)])
def test_the_mean_of_skewed_rows_is_covered(confidence, least, most):
    inside = []
    for rows in np.random.default_rng(0).exponential(size=(2000, 40)):
        parts = (rows - rows.mean()) / (len(rows) - 1)
        down, up = (upper_margin(sign * parts, confidence) for sign in (-1, 1))
        inside.append(rows.mean() - down < 1 < rows.mean() + up)
    assert least < np.mean(inside) < most


@pytest.mark.parametrize("count", [100, 20_000])
def test_limits_from_few_and_from_many_draws(count):
    draws, estimate = np.random.default_rng(0).normal(3, 2, (200, count)), np.full(200, 3.0)
    ends = [limit(estimate, draws, 0.9).mean() for limit in (lower_limit, upper_limit)]
    assert ends == pytest.approx([3 - 2 * 1.645, 3 + 2 * 1.645], abs=0.15)
