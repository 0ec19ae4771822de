import math

import numpy as np
import pandas as pd
import pytest

import docause
from docause import ConditionalTable, InputError, LimitError, LinearGaussian, Network
from docause.models.junction_tree.engine import Engine

CODES = Network(
    [
        ConditionalTable("A", ("no", "yes"), (), [0.25, 0.75]),
        ConditionalTable("B", ("7", "8", "NA"), ("A",), [[0.2, 0.3, 0.5], [0.5, 0.4, 0.1]]),
    ]
)


def test_a_precise_reading_leaves_a_small_variance_and_not_none():
    network = Network(
        [LinearGaussian("X", (), (), 0, [], 1e8), LinearGaussian("Y", (), ("X",), 0, [1], 1e-8)]
    )
    found = network.marginal("X", {"Y": 5})
    assert isinstance(found, docause.Mixture)
    assert found.variance == pytest.approx(1e-8, rel=1e-6, abs=0)
    by_row = network.marginals_by_row([{"Y": 5}])["X"][0]
    assert by_row == pytest.approx([5, 1e-8], rel=1e-6, abs=0)


def test_a_density_too_large_for_a_float_is_infinite():
    network = Network(LinearGaussian(f"X{i}", (), (), 0, [], 1e-100) for i in range(8))
    assert network.probability(dict.fromkeys(network.variables, 0)) == math.inf


def test_a_hopeless_network_is_refused_without_a_plan_for_each_variable(monkeypatch):
    def cell(i, j):
        parents = [f"{a},{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        rows = np.full((2,) * (len(parents) + 1), 0.5)
        return ConditionalTable(f"{i},{j}", (0, 1), parents, rows)

    plans, plan = [], Engine.plan
    monkeypatch.setattr(Engine, "plan", lambda *a, **k: plans.append(a) or plan(*a, **k))
    with pytest.raises(LimitError, match="would need"):
        Network(cell(i, j) for i in range(18) for j in range(18)).marginals(memory_limit=1e5)
    assert len(plans) <= 3


def test_a_joint_is_refused_if_its_dictionary_would_not_fit():
    network = Network(ConditionalTable(i, (0, 1), (), [0.5, 0.5]) for i in range(14))
    with pytest.raises(LimitError, match=r"the joint of 14 variables would need 4\.46 MB"):
        network.joint(range(14), memory_limit=1e6)


def test_a_file_of_evidence_is_read_by_the_networks_states(tmp_path):
    (tmp_path / "seen.csv").write_text("a,B\nYes,NA\nno,7.0\n?,8\n")
    found = np.exp(CODES.log_probability_by_row(tmp_path / "seen.csv"))
    assert found == pytest.approx([0.075, 0.05, 0.375])


def test_a_frames_labels_and_rows_serve_as_names_and_evidence():
    frame = pd.DataFrame([[0, 0], [0, 1], [1, 1], [1, 1]])
    network = docause.fit("0 -> 1", frame)
    assert network.marginal(1, {0: 0}) == {"0": 0.5, "1": 0.5}
    assert network.probability(frame.iloc[2]) == pytest.approx(0.5)
    assert np.exp(network.log_probability_by_row(frame)) == pytest.approx([0.25, 0.25, 0.5, 0.5])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Network([1]), "is no mechanism"),
        (lambda: CODES.marginals(memory_limit="2GB"), "a number of bytes"),
        (lambda: CODES.marginals_by_row({"A": "no"}), "lists of one length"),
        (lambda: CODES.marginals_by_row([{"A": [0.2, 0.8]}]), "one value or None"),
    ],
)
def test_mistaken_arguments_get_a_message(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_a_network_draws_itself_in_a_notebook():
    assert "<svg" in CODES._repr_html_()


def test_an_unseen_line_is_unknown_where_continuous_evidence_points_to_it():
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1], [2000, 10])
    rows = {"kind": kind, "sign": 50 * kind + rng.normal(size=2010), "y": rng.normal(size=2010)}
    table = docause.read_table(rows | {"intervened": np.where(kind, "y", "")})
    network = docause.fit("kind -> sign; kind -> y", table)
    assert network.marginal("y", {"sign": 0}).mean == pytest.approx(0, abs=0.1)
    assert isinstance(network.marginal("y", {"sign": 50}), docause.Unknown)
    with pytest.raises(InputError, match="leave open how 'y' depends"):
        network.marginal("kind", {"sign": 50, "y": 0})
