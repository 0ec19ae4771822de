import copy
import math
from dataclasses import replace

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.models.fitting.fitting import fit
from docause.models.mechanisms import ConditionalTable
from docause.models.network import Network
from docause.models.results import Unknown
from tests.oracles.networks import exact, random_network, weighed_table

BINARY = ("0", "1")


def treated(rare):
    """X=1 was never seen where Z=1, which holds in `rare` of 10,000 rows."""
    common = (10_000 - rare) / 4
    return Network(
        [
            ConditionalTable.estimated("Z", BINARY, (), np.array([4 * common, rare])),
            ConditionalTable.estimated(
                "X", BINARY, ("Z",), np.array([[2 * common] * 2, [rare, 0]])
            ),
            ConditionalTable.estimated(
                "Y", BINARY, ("Z", "X"), np.array([[[common] * 2] * 2, [[rare, 0], [0, 0]]])
            ),
            ConditionalTable.estimated("W", BINARY, ("Y",), np.array([[900, 100], [100, 900]])),
        ]
    )


def test_a_heavy_unseen_combination_gives_bounds():
    network, do = treated(4000), {"X": 1}
    for found in (
        network.marginals(do=do)["Y"]["1"],
        network.marginal("Y", do=do)["1"],
        network.joint(["Y", "X"], do=do)["1", "1"],
        copy.deepcopy(network.probability({"Y": 1}, do=do)),
    ):
        assert math.isnan(found)
        assert found.bounds == pytest.approx((0.3, 0.7))
    sampled = network.approximate_marginals(do=do)["Y"]["1"]
    assert sampled.bounds == pytest.approx((0.3, 0.7), abs=0.01)
    assert network.joint(["Y", "X"], do=do)["1", "0"] == 0
    by_row = network.marginals_by_row({"Z": ["0", "1"]}, do=do)["Y"]
    np.testing.assert_allclose(by_row, [[0.5, 0.5], [np.nan, np.nan]])
    with pytest.raises(InputError, match="Y given Z=1, X=1, which no fitted row showed"):
        network.most_probable(do=do)
    rows = network.sample(1000, do=do)
    assert (rows["W"].missing == (rows["Z"].codes == 1)).all()
    assert "Y and its effects are missing" in rows.notes[0]


def test_what_does_not_lean_on_it_stays_a_number():
    network = treated(4000)
    assert network.marginal("Y")["1"] == pytest.approx(0.3)
    assert network.marginals(do={"X": 1})["Z"]["1"] == pytest.approx(0.4)
    assert network.marginals({"Z": 1, "Y": 1}, do={"X": 1})["W"]["1"] == pytest.approx(0.9)
    assert network.most_probable().states == {"Z": "1", "X": "0", "Y": "0", "W": "0"}
    assert network.filled().marginal("Y", do={"X": 1})["1"] == pytest.approx(0.5)
    assert treated(20).marginal("Y", do={"X": 1})["1"] == pytest.approx(0.5)


def test_bounds_hold_and_numbers_barely_move_whatever_the_unseen_rows_are():
    unknowns = 0
    for seed in range(60):
        rng, truth = np.random.default_rng(seed), random_network(seed, 6, zeros=0.4)
        network = fit(truth.graph, truth.sample(400))
        evidence, do = {"V0": "0"}, {"V1": "1", "V2": "0"}
        if not weighed_table(network, evidence, do).any():
            continue
        marginals = network.marginals(evidence, do=do)
        for _ in range(4):
            rival = Network(refilled(table, rng) for table in network.tables.values())
            for name in network.variables if weighed_table(rival, evidence, do).any() else ():
                alone = network.marginal(name, evidence, do=do)
                for state, value in zip(alone, exact(rival, [name], evidence, do), strict=True):
                    found = marginals[name][state]
                    assert isinstance(found, Unknown) == isinstance(alone[state], Unknown)
                    low, high = getattr(found, "bounds", (found - 0.1, found + 0.1))
                    assert low - 1e-9 <= value <= high + 1e-9
                    unknowns += isinstance(found, Unknown)
    assert unknowns > 100


def refilled(table, rng):
    rows = rng.dirichlet(np.full(len(table.states), 0.2), table.unseen.shape)
    return replace(
        table, probabilities=np.where(table.unseen[..., None], rows, table.probabilities)
    )
