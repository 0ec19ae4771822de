import numpy as np
import pytest

from docause.base.errors import LimitError
from docause.models import factors as module
from docause.models.factors import Factor, contract


def random_factors(rng):
    sizes = rng.integers(1, 5, rng.integers(1, 9))
    if rng.random() < 0.2:
        sizes[0] = 130
    factors = []
    for _ in range(rng.integers(1, 9)):
        scope = rng.permutation(len(sizes))[: rng.integers(0, 5)].tolist()
        values = rng.normal(size=sizes[scope]) * (rng.random(sizes[scope]) < 0.8)
        factors.append(Factor(scope, values))
    return factors


@pytest.mark.parametrize("light_work", [0, 1e7])
def test_contraction_equals_einsum(light_work, monkeypatch):
    monkeypatch.setattr(module, "_MOST_LIGHT_WORK", light_work)
    for seed in range(400):
        rng = np.random.default_rng(seed)
        factors = random_factors(rng)
        present = sorted({v for factor in factors for v in factor.variables})
        keep = rng.permutation(present)[: rng.integers(0, 4)].tolist()
        operands = [part for f in factors for part in (f.values, list(f.variables))]
        result = contract(factors, keep)
        assert result.variables == tuple(keep)
        np.testing.assert_allclose(result.values, np.einsum(*operands, keep), atol=1e-10)


def test_a_problem_may_have_thousands_of_axes():
    step = np.array([[0.999, 0.001], [0.002, 0.998]])
    chain = [Factor((i, i + 1), step) for i in range(2000)]
    expected = np.linalg.matrix_power(step, 2000)
    np.testing.assert_allclose(contract(chain, [0, 2000]).values, expected)


def test_slicing_and_aligning():
    factor = Factor("abc", np.arange(24).reshape(2, 3, 4))
    part = factor.at({"b": 1, "z": 0})
    assert part.variables == ("a", "c")
    assert part.aligned("cza").tolist() == factor.values[:, 1].T[:, None].tolist()
    assert contract([]).values == 1


def test_a_hopeless_contraction_is_refused_with_its_need():
    pairs = [Factor((a, b), np.ones((2, 2))) for a in range(80) for b in range(a)]
    with pytest.raises(LimitError, match=r"would need more than .* the limit is 2 GB"):
        contract(pairs)


def test_mismatched_axes_are_refused():
    with pytest.raises(ValueError, match="length 2 and 3"):
        contract([Factor("a", [1, 2]), Factor("a", [1, 2, 3])])
    with pytest.raises(ValueError, match="axis of some factor"):
        contract([Factor("a", [1, 2])], "b")
