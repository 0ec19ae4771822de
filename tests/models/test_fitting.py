from dataclasses import replace

import numpy as np
import pytest

from docause.base.errors import InputError, LimitError
from docause.graphs.graph import Graph
from docause.models.fitting.fitting import fit
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network
from docause.tables.table import Categorical, Continuous, Regime, Table
from tests.oracles.networks import joint_table, random_network


def table_of(regimes=(), regime_codes=None, **columns):
    table = Table.of([Categorical(n, ("0", "1"), np.int16(codes)) for n, codes in columns.items()])
    return (
        replace(table, regimes=regimes, regime_codes=np.int32(regime_codes)) if regimes else table
    )


def blanked(table, masks):
    return replace(
        table,
        columns=tuple(
            replace(c, codes=np.where(masks.get(c.name, False), np.int16(-1), c.codes))
            if isinstance(c, Categorical)
            else replace(c, values=np.where(masks.get(c.name, False), np.nan, c.values))
            for c in table.columns
        ),
    )


def test_maximum_likelihood_and_prior_by_hand():
    data, dag = table_of(A=[0, 0, 0, 0], B=[0, 1, 1, 1]), Graph.parse("A -> B")
    plain = fit(dag, data).tables["B"]
    assert plain.probabilities[0].tolist() == [0.25, 0.75]
    assert plain.counts.tolist() == [[1, 3], [0, 0]]
    smoothed = fit(dag, data, prior=4).tables["B"]
    np.testing.assert_allclose(smoothed.probabilities[0], [2 / 6, 4 / 6])
    assert plain.unseen.tolist() == smoothed.unseen.tolist() == [False, True]


@pytest.mark.parametrize("regime", [Regime(cut=("A",)), Regime(shifted=("A",))])
def test_rows_in_which_a_variable_was_set_inform_only_the_others(regime):
    data = table_of((Regime(), regime), [0, 0, 1, 1], A=[0, 1, 1, 1], B=[0, 0, 1, 1])
    network = fit(Graph.parse("A -> B"), data)
    assert network.tables["A"].counts.tolist() == [1, 1]
    assert network.tables["B"].counts.tolist() == [[1, 0], [1, 2]]


def em_round(network, data):
    """One round of EM on the full joint table."""
    counts = {name: np.zeros_like(t.probabilities) for name, t in network.tables.items()}
    joints = [joint_table(network, dict.fromkeys(regime.cut)) for regime in data.regimes]
    for row, regime in enumerate(data.regime_codes):
        codes = [data[name].codes[row] for name in network.variables]
        seen = tuple(slice(None) if code < 0 else code for code in codes)
        posterior = np.zeros_like(joints[regime])
        posterior[seen] = joints[regime][seen] / joints[regime][seen].sum()
        for name, own in network.tables.items():
            if name not in data.regimes[regime].cut:
                axes = [network.variables.index(v) for v in (*own.parents, name)]
                counts[name] += np.einsum(posterior, range(posterior.ndim), axes)
    return counts


def test_em_ends_at_a_fixed_point_of_em_on_the_joint_table():
    for seed in range(6):
        truth, rng = random_network(seed, 5, most_parents=2), np.random.default_rng(seed)
        data = blanked(truth.sample(300), {v: rng.random(300) < 0.25 for v in truth.variables})
        regimes, codes = (Regime(), Regime(("V1",))), np.int32(rng.random(300) < 0.3)
        data = replace(data, regimes=regimes, regime_codes=codes)
        network = fit(truth.graph, data)
        for name, counts in em_round(network, data).items():
            expected = network.tables[name].probabilities * counts.sum(axis=-1, keepdims=True)
            np.testing.assert_allclose(counts, expected, atol=0.02)


def test_em_removes_the_bias_of_cells_missing_at_random():
    truth = Network(
        [
            ConditionalTable("A", ("0", "1"), (), [0.5, 0.5]),
            ConditionalTable("B", ("0", "1"), ("A",), [[0.9, 0.1], [0.2, 0.8]]),
        ]
    )
    data = truth.sample(40_000)
    data = blanked(data, {"A": (data["B"].codes == 1) & (np.arange(40_000) % 5 > 0)})
    assert data["A"].codes[data["A"].codes >= 0].mean() < 0.3
    network = fit(truth.graph, data)
    np.testing.assert_allclose(joint_table(network), joint_table(truth), atol=0.01)
    assert network.tables["B"].counts.sum() == pytest.approx((data["A"].codes >= 0).sum())


def test_columns_that_were_never_recorded_together():
    truth = Network(
        [
            ConditionalTable("A", ("0", "1"), (), [0.3, 0.7]),
            ConditionalTable("B", ("0", "1"), ("A",), [[0.9, 0.1], [0.2, 0.8]]),
            ConditionalTable("C", ("0", "1"), ("B",), [[0.6, 0.4], [0.1, 0.9]]),
        ]
    )
    first = np.arange(40_000) < 20_000
    data = blanked(truth.sample(40_000), {"A": first, "C": ~first})
    np.testing.assert_allclose(joint_table(fit(truth.graph, data)), joint_table(truth), atol=0.01)
    assert fit(Graph.parse("A -> C"), data).tables["C"].unseen.all()


MIXED = Network(
    [
        ConditionalTable("S", ("0", "1"), (), [0.4, 0.6]),
        LinearGaussian("X", (), (), 1e6, [], 4.0),
        LinearGaussian("Y", ("S",), ("X",), [-2e6, 1e6], [[2.0], [-1.0]], [1.0, 0.25]),
        LinearGaussian("Z", (), ("X", "Y"), -5e5, [0.5, 1.5], 2.0),
    ]
)


def test_lines_equal_least_squares():
    data = MIXED.sample(500)
    line, rows = fit(MIXED.graph, data).lines["Y"], data["S"].codes == 1
    x, y = data["X"].values[rows] - 1e6, data["Y"].values[rows]
    (slope, height), covariance = np.polyfit(x, y, 1, cov=True)
    assert line.weights[1, 0] == pytest.approx(slope)
    assert line.intercepts[1] + 1e6 * line.weights[1, 0] == pytest.approx(height, abs=1e-6)
    assert line.variances[1] / line.scatter[1, 0, 0] == pytest.approx(covariance[0, 0])
    assert line.counts[1] == rows.sum()


def test_em_for_continuous_cells_missing_at_random():
    data, rng = MIXED.sample(20_000), np.random.default_rng(0)
    high = data["Z"].values > 0
    masks = {"Y": high & (rng.random(20_000) < 0.8), "X": rng.random(20_000) < 0.2}
    network = fit(MIXED.graph, blanked(data, masks | {"S": rng.random(20_000) < 0.1}))
    for name, line in MIXED.lines.items():
        np.testing.assert_allclose(network.lines[name].weights, line.weights, atol=0.03)
        np.testing.assert_allclose(network.lines[name].variances, line.variances, rtol=0.06)


def test_em_fills_a_switch_from_the_numbers_that_it_explains():
    truth = Network(
        [
            ConditionalTable("A", ("0", "1"), (), [0.5, 0.5]),
            ConditionalTable("S", ("0", "1", "2"), ("A",), [[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]]),
            LinearGaussian("X", ("S",), (), [0, 1, 3], [[], [], []], [1, 0.5, 2]),
            LinearGaussian("Y", ("S",), ("X",), [0, 2, 0], [[1], [-1], [1]], [1, 0.25, 3]),
        ]
    )
    data, chances = truth.sample(12_000), np.random.default_rng(0).random((3, 12_000))
    high = data["Y"].values > 1.5
    masks = {"S": chances[0] < 0.1 + 0.7 * high, "X": chances[1] < 0.3, "A": chances[2] < 0.2}
    data = blanked(data, masks)
    assert np.mean(data["S"].codes[~masks["S"]] == 2) < 0.22
    network = fit(truth.graph, data)
    np.testing.assert_allclose(
        network.tables["S"].probabilities, truth.tables["S"].probabilities, atol=0.02
    )
    for name, line in truth.lines.items():
        np.testing.assert_allclose(network.lines[name].intercepts, line.intercepts, atol=0.12)
        np.testing.assert_allclose(network.lines[name].weights, line.weights, atol=0.05)
        np.testing.assert_allclose(network.lines[name].variances, line.variances, rtol=0.1)
    few = data.take(slice(300))
    best = fit(truth.graph, few).filled()

    def likelihood(**changes):
        moved = replace(best.lines["X"], **changes)
        return Network((best.mechanisms | {"X": moved}).values()).log_probability_by_row(few).sum()

    for nudge in (-0.03, 0.03):
        assert likelihood(intercepts=best.lines["X"].intercepts + nudge) < likelihood()


def test_a_constant_input_leaves_its_line_open():
    data = Table.of([Continuous("X", np.full(20, 0.1)), Continuous("Y", np.arange(20.0))])
    network = fit(Graph.parse("X -> Y"), data)
    assert network.lines["Y"].unseen
    assert not network.lines["X"].unseen


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("A -- B", "A -- B has no direction"),
        ("A <-> B", "hidden common cause"),
        ("kind: mag; A -> B", "a mag allows hidden"),
        ("A -> b", "unknown column 'b'; did you mean 'B'"),
        ("A -> C", "'C' is missing in every row"),
    ],
)
def test_refusals(graph, message):
    columns = table_of(A=[0, 1], B=[1, 0], C=[-1, -1]).columns
    with pytest.raises(InputError, match=message):
        fit(Graph.parse(graph), Table.of([*columns, Continuous("X", np.arange(2.0))]))


def test_a_huge_table_is_refused():
    data = table_of(**{f"P{i}": [0, 1] for i in range(41)})
    with pytest.raises(LimitError, match="of them for 'P0'"):
        fit(Graph([(f"P{i}", "->", "P0") for i in range(1, 41)]), data)
