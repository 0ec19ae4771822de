from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from docause.base.errors import InputError, LimitError
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network
from docause.tables.table import Regime
from tests.oracles.networks import joint_table, random_network


@pytest.mark.parametrize("do", [{}, {"V1": "1"}, {"V2": None, "V0": "0"}])
def test_rows_follow_the_joint_table(do):
    for seed in range(10):
        network = random_network(seed, 4, states=(2, 3, 5, 19), zeros=0.3)
        table, joint = network.sample(50_000, do=do, seed=seed), joint_table(network, do)
        assert table.regimes == (Regime(tuple(sorted(do))),)
        cells = np.ravel_multi_index([column.codes for column in table.columns], joint.shape)
        counts, expected = np.bincount(cells, minlength=joint.size), 50_000 * joint.ravel()
        assert not counts[expected == 0].any()
        large = expected > 10
        assert chisquare(counts[large], expected[large], sum_check=False).pvalue > 1e-4


def test_the_seed_decides_and_the_order_of_declaration_does_not():
    network = random_network(0)
    mirrored = Network(reversed(network.mechanisms.values()))
    first, same, other = network.sample(99), mirrored.sample(99), network.sample(99, seed=1)
    assert all((first[name].codes == same[name].codes).all() for name in network.variables)
    assert any((first[name].codes != other[name].codes).any() for name in network.variables)


def test_soft_and_continuous_interventions():
    cause, effect = (
        LinearGaussian("X", (), (), 50, [], 4),
        LinearGaussian("Y", (), ("X",), 0, [2], 1),
    )
    network = Network([cause, effect])
    shifted = network.sample(5000, do={"Y": replace(effect, intercepts=10)})
    assert shifted.regimes == (Regime(shifted=("Y",)),)
    assert (shifted["Y"].values - 2 * shifted["X"].values).mean() == pytest.approx(10, abs=0.1)
    random = network.sample(5000, do={"Y": None})
    assert abs(np.corrcoef(random["X"].values, random["Y"].values)[0, 1]) < 0.05
    assert random["Y"].values.var() == pytest.approx(17, rel=0.15)
    assert (network.sample(5, do={"X": "2.5"})["X"].values == 2.5).all()


def test_bad_requests():
    network = random_network(0)
    assert len(network.sample(0)) == 0
    with pytest.raises(InputError, match="number of rows must be a whole number"):
        network.sample(-1)
    with pytest.raises(LimitError, match="draw them in parts"):
        network.sample(10**12)
    with pytest.raises(InputError, match="unknown variable 'v1'"):
        network.sample(5, do={"v1": None})
    with pytest.raises(InputError, match="must keep its name and states"):
        network.sample(5, do={"V1": ConditionalTable("V1", ("x",), (), [1])})
