"""Counterfactuals and shifts, against models that keep each unit's noise or response type."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import docause
from docause import Graph, InputError, ask
from docause.estimation.counterfactuals.couplings import least_joint_mean
from docause.models.mechanisms import LinearGaussian
from docause.models.network import Network
from tests.oracles.effects import random_admg
from tests.oracles.response_types import Units
from tests.oracles.structural import CurvedSystem

NECESSITY = "P(Y=0 | do(X=0)) among X=1, Y=1"


def ends(answer):
    return answer.bounds or (answer.value, answer.value)


def values(answer):
    return np.array([row.value for row in answer.rows], float)


def random_counterfactual(generator, order):
    cause, outcome = order[generator.integers(2)], order[-1]
    facts = [
        f"{name}={generator.integers(2)}" if generator.random() < 0.85 else f"{name}>0"
        for name in generator.choice(order, generator.integers(1, 4), replace=False)
    ]
    given = f", {order[2]}=1" if generator.random() < 0.25 else ""
    first, second = (f"({outcome} | do({cause}={state}){given})" for state in (0, 1))
    asked = f"E{first} - E{second}" if generator.random() < 0.4 else f"P{first}"
    return asked.replace(f"P({outcome}", f"P({outcome}=1") + f" among {', '.join(facts)}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning:tests.oracles", "ignore:invalid value.*scalar")
def test_values_and_bounds_agree_with_response_types():
    kinds = []
    for seed in range(45):
        generator = np.random.default_rng(seed)
        graph = random_admg(generator, 4, 0.6, 0.2 * (seed % 3 == 0))
        units = Units(graph, seed, {name: int(generator.choice([2, 2, 3])) for name in graph.nodes})
        query, table = random_counterfactual(generator, units.order), units.table()
        if np.isnan(truth := units.truth(query)):
            continue
        found, network = ask(graph, query, data=table), docause.fit(graph, table)
        network = network if graph.has_hidden_causes or seed % 2 else network.filled()
        for low, high in (ends(found), ends(ask(network, query))):
            assert low - 1e-7 <= truth <= high + 1e-7, (seed, query)
        assert found.identified or not ask(graph, query).identified, (seed, query)
        kinds.append(found.identified)
    assert 10 < sum(kinds) < len(kinds) - 10


@pytest.mark.parametrize("seed", range(3))
def test_necessity_has_the_bounds_of_tian_and_pearl_within_each_stratum(seed):
    units = Units(graph := Graph.parse("Z -> X; Z -> Y; X -> Y"), seed)
    frame, low, high = pd.DataFrame(units.world()), 0.0, 0.0
    for _, stratum in frame.groupby("Z"):
        (untreated, treated), size = stratum.groupby("X").Y.mean(), stratum.X.sum()
        low, high = (
            low + size * max(treated - untreated, 0),
            high + size * min(treated, 1 - untreated),
        )
    expected = np.array([low, high]) / (frame.X & frame.Y).sum()
    assert ends(ask(graph, NECESSITY, data=units.table())) == pytest.approx(expected)


def test_an_experiment_and_observation_together_bound_necessity():
    """The drug of Tian and Pearl (2000): those who chose it and died would all have lived."""
    counts = {("", 1, 1): 2, ("", 1, 0): 998, ("", 0, 1): 28, ("", 0, 0): 972}
    counts |= {("X", 1, 1): 16, ("X", 1, 0): 984, ("X", 0, 1): 14, ("X", 0, 0): 986}
    rows = pd.DataFrame([key for key, n in counts.items() for _ in range(n)], columns=[*"IXY"])
    found = ask("X -> Y; X <-> Y", NECESSITY, data=rows, intervened="I")
    assert ends(found) == pytest.approx((1, 1))
    assert found.interval[0] < 0.5  # two deaths can't show it


def test_a_mediator_narrows_the_bounds():
    units = Units(graph := Graph.parse("X -> M; M -> Y"), 1)
    table = units.table()
    inner, outer = (ends(ask(own, NECESSITY, data=table)) for own in (graph, "X -> Y"))
    assert inner[0] == pytest.approx(outer[0])
    assert inner[1] < outer[1] - 0.05


@pytest.mark.parametrize("states", [2, 3])
def test_the_least_over_couplings_is_that_of_the_linear_programme(states):
    generator, eye = np.random.default_rng(0), np.eye(states)
    margins = np.vstack([eye.repeat(states, axis=1), np.tile(eye, states)])
    for _ in range(10):
        costs, shares = generator.normal(size=eye.shape), generator.dirichlet([1] * states, 2)
        best = linprog(costs.ravel(), A_eq=margins, b_eq=shares.ravel()).fun
        found = least_joint_mean(costs, *shares)
        assert found == pytest.approx(best) if states == 2 else found <= best + 1e-9


def test_a_graph_alone_gives_the_formula_or_the_obstacle():
    graph = Graph.parse("X -> W; X -> Y; Z -> X; Z -> Y")
    assert "P(W=1 | X')" in ask(graph, "P(Y=1 | do(X=0)) among W=1").formula
    assert "X=X'+0.5" in ask(graph, "E(Y | do(X+=0.5))").formula
    assert "each unit's Y" in ask(graph, NECESSITY).notes[0]
    assert not ask("X -> Y; X <-> Y", "E(Y | do(X*=2))").identified


def line(name, weights, variance=1.0):
    arrays = np.array(0.0), np.array([*weights.values()], float), np.array(variance)
    return LinearGaussian(name, (), tuple(weights), *arrays)


def test_a_linear_network_gives_the_textbook_answers():
    network = Network([line("X", {}), line("H", {"X": 0.5}), line("Y", {"X": 0.7, "H": 0.4})])
    whole = ask(network, "E(Y | do(H=2)) among X=0.5, H=1, Y=1.5")
    assert (whole.value, whole.interval) == (pytest.approx(1.9), None)
    shifted = ask(network, "E(Y | do(X+=1, H*=2)) - E(Y)")
    assert shifted.value == pytest.approx(0.7 + 0.4 * 2 * 0.5)
    partial = ask(network, "E(Y | do(X=0)) among Y=2")
    assert partial.interval[0] < 2 - 0.9 * 0.9 * 2 / (0.81 + 0.16 + 1) < partial.interval[1]
    assert np.ptp(partial.interval) < 0.03


@pytest.mark.parametrize(("kind", "share"), [("additive", 0.15), ("neural", 0.5), ("spread", 0.2)])
def test_each_unit_gets_its_own_counterfactual(kind, share):
    system = CurvedSystem(kind, 5, 1500, seed=1)
    truth = system.world(v00=1.0)["v04"][system.rows :]
    found = ask(system.graph, "E(v04 | do(v00=1))", data=system.table, each=system.units)
    assert np.std(values(found) - truth) < share * np.std(system.units["v04"].values - truth)
    low, high = np.transpose([row.interval for row in found.rows])
    assert np.mean((low < truth) & (truth < high)) > 0.8
    assert any("rank" in text for text in found.assumptions)


def confounded(seed, rows=1500):
    """Rows, and each unit's outcome as a function of its dose."""
    z, u, v, w = np.random.default_rng(seed).normal(size=(4, rows))
    x = z + u

    def outcome(dose):
        return 2 * np.tanh(dose) + v / 2 + dose**2 / 4 + z + w

    frame = pd.DataFrame({"Z": z, "X": x, "M": 2 * np.tanh(x) + v / 2, "Y": outcome(x)})
    return frame, outcome


GRAPH = "Z -> X; Z -> Y; X -> M; M -> Y; X -> Y"


def test_intervals_of_shifts_cover():
    whole, outcome = confounded(0, 200_000)
    truth = (outcome(whole.X * 1.2) - whole.Y)[whole.X > 0].mean()
    query = "E(Y | do(X*=1.2)) - E(Y) among X>0"
    spans = np.array([ask(GRAPH, query, data=confounded(s, 600)[0]).interval for s in range(30)])
    assert np.sum((spans[:, 0] < truth) & (truth < spans[:, 1])) >= 26
    assert np.ptp(spans, axis=1).mean() < truth


def test_ranges_as_facts_average_the_rows_that_meet_them():
    frame, outcome = confounded(1)
    found = ask(GRAPH, "E(Y | do(X=0)) among X>1, Y>3", data=frame)
    assert (
        found.interval[0] < outcome(0.0)[(frame.X > 1) & (frame.Y > 3)].mean() < found.interval[1]
    )


def test_the_front_door_keeps_the_hidden_cause_of_each_unit():
    u, a, b, c = np.random.default_rng(0).normal(size=(4, 3000))
    x = u + a
    frame = pd.DataFrame({"X": x, "M": x + b, "Y": 2 * (x + b) + 3 * u + c})
    graph, rows = "X -> M; M -> Y; X <-> Y", frame.head(5)
    found = ask(graph, "E(Y | do(X=0))", data=frame, each=rows)
    assert values(found) == pytest.approx(rows.Y - 2 * rows.X, abs=0.15)
    assert ask(graph, "E(Y | do(X+=1)) - E(Y)", data=frame).value == pytest.approx(2, abs=0.1)
    unknown = ask("X -> Y; X <-> Y", "E(Y | do(X=0))", data=frame, each=rows)
    assert (unknown.reason, unknown.rows[0].bounds) == ("hidden cause", (-np.inf, np.inf))


def test_noise_that_changes_its_shape_is_reported_and_widens_the_interval():
    generator = np.random.default_rng(0)
    x, noise = generator.uniform(-1, 1, 3000), generator.exponential(size=3000) - 1
    plain, turned = (
        ask("X -> Y", "E(Y | do(X=0.5)) among X=-0.5, Y=0", data=pd.DataFrame({"X": x, "Y": y}))
        for y in (x + noise, x + noise * np.sign(x))
    )
    assert "no dependence" in plain.notes[0]
    assert "changes with X" in turned.notes[0]
    assert np.ptp(turned.interval) > 3 * np.ptp(plain.interval)


def test_open_directions_give_readings():
    frame, _ = confounded(2, 500)
    found = ask("X -- Y", "E(Y | do(X=0))", data=frame, each=frame.head(20))
    unchanged = [np.allclose(values(one), frame.Y.head(20)) for one in found.readings]
    assert (found.reason, sorted(unchanged)) == ("graph", [False, True])


def test_values_past_the_rows_are_left_open():
    frame, _ = confounded(3, 500)
    for query in ("E(Y | do(X+=9)) - E(Y)", "E(Y | do(X=20)) among X=1, Y=2"):
        found = ask(GRAPH, query, data=frame)
        assert (found.reason, found.bounds) == ("overlap", (-np.inf, np.inf))


def test_a_state_never_seen_leaves_its_row_open():
    units = Units(graph := Graph.parse("X -> Y"), 0)
    rows, network = {"X": [1, "other", 0], "Y": [1, 1, 1]}, docause.fit(graph, units.table())
    found = ask(network, "P(Y=1 | do(X=0))", each=rows)
    assert [found.rows[1].bounds, found.rows[2].value] == [(0, 1), 1]
    best = pd.DataFrame(units.world()).groupby("X").Y.mean().round().astype(int).astype(str)
    assert [*network.predict(rows | {"id": [1, 2, 3]}, "Y")] == [best[1], None, best[0]]
    assert np.isnan(network.log_probability_by_row(rows)).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("P(B=1 | do(A=no)) among A=yes, B=0", {}, "probability zero"),
        ("P(B=1 | do(A+=1))", {}, "needs numbers, but A has the state"),
        ("P(B=1 | do(A=no)) among C=1", {}, "unknown variable 'C'"),
        ("P(B=1 | do(A=no))", {"each": {"C": [1]}}, "no column"),
        ("P(B | do(A=no))", {"each": {"A": ["no"]}}, "needs a value for B"),
        ("P(B=1 | do(A=no)) among B=1", {"estimator": "iv"}, "can't take"),
        ("P(B=1 | do(A=no)) among B=1", {"horizon": 2}, "over time can't take"),
        ("max E(B | do(A, C+=1))", {}, "can't take a shift"),
    ],
)
def test_bad_input_gets_one_message(query, options, message):
    rows = pd.DataFrame({"A": ["yes", "no", "no"] * 9, "B": [1, 0, 1] * 9})
    with pytest.raises(InputError, match=message):
        ask("A -> B", query, data=rows, **options)


def test_a_name_that_ends_in_a_sign_is_still_set():
    assert ask('"CD4+" -> Y', "E(Y | do(CD4+=1))").formula == "E(Y | CD4+=1)"


@pytest.mark.parametrize("steepness", [2, 1e6])
def test_a_steep_curve_is_not_taken_for_a_step_nor_a_step_for_a_curve(steepness):
    for seed in range(4, 8):
        x, noise = np.random.default_rng(seed).standard_normal((2, 2000))
        network = docause.fit("X -> Y", {"X": x, "Y": np.tanh(steepness * (x - 0.8)) + noise / 2})
        near = 0.8 + np.linspace(-0.3, 0.3, 12)
        errors = network.predict({"X": near}, "Y") - np.tanh(steepness * (near - 0.8))
        assert np.abs(errors).max() < 0.12
