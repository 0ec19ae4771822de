import itertools
import math

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from docause.base.errors import InputError, LimitError
from docause.models.fitting.fitting import fit
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network
from docause.models.results import Unknown
from tests.oracles.networks import random_network, weighed_table

NAMES = [f"X{i}" for i in range(5)]


def mixed_network(seed, categorical=3):
    rng, discrete = np.random.default_rng(seed), random_network(seed, categorical, zeros=0.2)
    lines = []
    for place, name in enumerate(NAMES):
        switches = [v for v in discrete.variables if rng.random() < 0.3]
        inputs = [v for v in NAMES[:place] if rng.random() < 0.4]
        shape = [len(discrete.states[v]) for v in switches]
        arrays = rng.normal(size=shape), rng.normal(size=[*shape, len(inputs)])
        lines.append(LinearGaussian(name, switches, inputs, *arrays, rng.uniform(0.5, 2, shape)))
    return discrete, Network([*lines, *discrete.mechanisms.values()])


def enumerated(discrete, network, states_seen, seen, do):
    """The weight, mean and covariance under every combination of all categorical variables."""
    joint, at = weighed_table(discrete, states_seen), [NAMES.index(name) for name in seen]
    for cell in itertools.product(*map(range, joint.shape)):
        mean, noise = np.zeros(5), np.zeros((5, 5))
        for i, own in enumerate(network.lines.values()):
            line = tuple(cell[discrete.variables.index(v)] for v in own.switches)
            inputs = [NAMES.index(name) for name in own.inputs]
            mean[i] = do.get(own.variable, own.intercepts[line] + own.weights[line] @ mean[inputs])
            if own.variable not in do:
                noise[i] = own.weights[line] @ noise[inputs]
                noise[i, i] = math.sqrt(own.variances[line])
        covariance, values = noise @ noise.T, list(seen.values())
        among = covariance[np.ix_(at, at)]
        density = multivariate_normal(mean[at], among).pdf(values) if at else 1
        gain = covariance[:, at] @ np.linalg.inv(among)
        yield (
            joint[cell] * density,
            mean + gain @ (values - mean[at]),
            covariance - gain @ covariance[at],
        )


@pytest.mark.parametrize("categorical", [0, 3])
def test_answers_equal_enumeration(categorical):
    for seed in range(40):
        rng, (discrete, network) = np.random.default_rng(seed), mixed_network(seed, categorical)
        do = {name: rng.normal() for name in NAMES if rng.random() < 0.15}
        seen = {name: rng.normal() for name in NAMES if rng.random() < 0.3 and name not in do}
        states = {"V0": discrete.most_probable().states["V0"]} if categorical and seed % 2 else {}
        parts = enumerated(discrete, network, states, seen, do)
        weights, means, covariances = map(np.array, zip(*parts, strict=True))
        evidence = seen | states
        assert network.probability(evidence, do=do) == pytest.approx(weights.sum())
        weights /= weights.sum()
        mean = weights @ means
        covariance = np.tensordot(weights, covariances, 1) + (means - mean).T * weights @ (
            means - mean
        )
        found = network.marginals(evidence, do=do)
        for i, name in enumerate(NAMES):
            for law in (found[name], network.marginal(name, evidence, do=do)):
                assert (law.mean, law.variance) == pytest.approx((mean[i], covariance[i, i]))
        pair = network.joint(["X4", "X1"], evidence, do=do)
        assert np.allclose(pair.variance, covariance[np.ix_([4, 1], [4, 1])])
        assert np.allclose(
            list(network.joint(discrete.variables, evidence, do=do).values()), weights
        )
        assert network.most_probable(evidence, do=do).probability == pytest.approx(weights.max())


@pytest.mark.parametrize("categorical", [0, 3])
def test_rows_equal_single_questions(categorical):
    for seed in range(6):
        rng, (_, network) = np.random.default_rng(seed), mixed_network(seed, categorical)
        do = {"X2": 0.5} if seed % 2 else {}
        table = network.sample(12, do=do).select(v for v in network.variables if v not in do)
        rows = [
            {
                c.name: c.values[row] if c.name in NAMES else c.states[c.codes[row]]
                for c in table.columns
                if rng.random() < 0.8
            }
            for row in range(12)
        ]
        found, logs = (
            network.marginals_by_row(rows, do=do),
            network.log_probability_by_row(rows, do=do),
        )
        for row, evidence in enumerate(rows):
            assert logs[row] == pytest.approx(network.log_probability(evidence, do=do))
            for name, law in network.marginals(evidence, do=do).items():
                expected = [law.mean, law.variance] if name in NAMES else list(law.values())
                assert np.allclose(found[name][row], expected)


def test_samples_and_weighted_draws_follow_the_exact_law():
    _, network = mixed_network(4)
    rows, do = network.sample(40_000, do={"X1": 2.5}), {"X1": 2.5}
    law, values = network.joint(NAMES, do=do), np.array([rows[name].values for name in NAMES])
    assert np.allclose(values.mean(axis=1), law.mean, atol=0.05)
    assert np.allclose(np.cov(values), law.variance, rtol=0.05, atol=0.05)
    estimate = network.approximate_marginals({"X4": 1.0})["X0"]["mean"]
    assert abs(estimate - network.marginal("X0", {"X4": 1.0}).mean) < 4 * estimate.error < 0.1


SWITCH = ConditionalTable("S", ("a", "b", "c"), (), [0.5, 0.5, 0.0])
SWITCHED = Network(
    [SWITCH, LinearGaussian("X", ("S",), (), [0, 1, 900], np.zeros((3, 0)), [1] * 3)]
)


def test_evidence_far_out_in_the_tails():
    assert SWITCHED.marginal("S", {"X": 900}) == {"a": 0, "b": 1, "c": 0}
    found = SWITCHED.marginals_by_row({"X": [0.5, None]})
    assert np.allclose(found["S"], [[0.5, 0.5, 0]] * 2)
    assert np.allclose(found["X"], [[0.5, 0], [0.5, 1.25]])


def test_a_line_that_no_row_showed_is_unknown():
    network = fit(SWITCHED.graph, SWITCHED.sample(2000))
    assert network.marginal("X").mean == pytest.approx(0.5, abs=0.1)
    assert isinstance(network.marginals(do={"S": "c"})["X"], Unknown)
    with pytest.raises(InputError, match="leave open how 'X' depends"):
        network.marginals({"X": 1.0}, do={"S": None})


def test_many_switches_are_pruned_or_refused():
    mechanisms = [LinearGaussian("X", (), (), 0, [], 1)]
    for i in range(40):
        mechanisms.append(ConditionalTable(f"S{i}", ("a", "b"), (), [0.5, 0.5]))
        mechanisms.append(LinearGaussian(f"Y{i}", (f"S{i}",), ("X",), [0, 2], [[1], [1]], [1, 1]))
    network = Network(mechanisms)
    assert network.marginals()["Y7"].variance == pytest.approx(3)
    with pytest.raises(LimitError, match="41 continuous variables and 40 categorical parents"):
        network.marginals({f"Y{i}": 0.0 for i in range(40)})


def test_bad_questions():
    with pytest.raises(InputError, match="needs a finite number, not 'high'"):
        SWITCHED.marginals({"X": "high"})
    with pytest.raises(InputError, match="categorical variables or of continuous ones"):
        SWITCHED.joint(["S", "X"])
    with pytest.raises(InputError, match=r"X=1 has probability zero under do\(X=2\)"):
        SWITCHED.marginal("S", {"X": 1}, do={"X": 2})
