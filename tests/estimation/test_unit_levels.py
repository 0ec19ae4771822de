"""A confounding unit under every estimator. Ignoring it is off by half the effect or more."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import docause
from tests.oracles.clustered import EFFECT, TWO_WAY, roll_out

MEDIATED = "firm -> z -> x -> m -> y; x -> y; firm -> x; firm -> m; firm -> y"


def draws(units, rows=3600, seed=0):
    """Each row's firm, that firm's level, and six noises."""
    random, firm = np.random.default_rng(seed), np.arange(rows) % units
    return firm, random.normal(size=units)[firm], random.normal(size=(6, rows))


@pytest.fixture(scope="module", params=[(30, "given"), (1200, "given"), (1200, "learned")])
def asking(request):
    firm, level, noise = draws(request.param[0])
    z = level + noise[0]
    x = level + z / 2 + noise[1]
    m = x + 2 * level + noise[2]
    rows = pd.DataFrame({"firm": firm, "z": z, "x": x, "m": m, "y": x + m + 3 * level + noise[3]})
    source, data = MEDIATED, {"data": rows}
    if request.param[1] == "learned":
        source, data = docause.learn(rows, knowledge="tier z; tier x; tier m; tier y"), {}
    return rows, lambda query, **more: docause.ask(source, query, **data, **more)


@pytest.mark.parametrize(
    ("query", "truth"),
    [
        (f"{EFFECT} through m", 1),
        (f"{EFFECT} not through m", 1),
        ("E(y | do(x+=1)) - E(y)", 2),
        (f"{EFFECT} among y>0", 2),
    ],
)
def test_mediators_shifts_and_facts(asking, query, truth):
    assert asking[1](query).value == pytest.approx(truth, abs=0.2)


def test_each_row(asking):
    rows, ask = asking
    some = rows[rows.z.abs() < 0.5].head(5)
    effects = ask(EFFECT, each=some[["firm", "z"]]).rows
    assert [row.value or row.if_extrapolated for row in effects] == pytest.approx([2] * 5, abs=0.2)
    outcomes = [row.value for row in ask("E(y | do(x=1))", each=some).rows]
    assert outcomes == pytest.approx([*(some.y + 2 * (1 - some.x))], abs=0.3)


def test_an_instrument_gives_two_stages_within_units():
    firm, level, noise = draws(1200)
    z = level + noise[0]
    x = z + level + noise[1] + noise[2]
    rows = pd.DataFrame({"firm": firm, "z": z, "x": x, "y": x + 3 * level + noise[1] + noise[3]})
    inner = rows - rows.groupby("firm").transform("mean")
    found = docause.ask("firm -> z -> x -> y; x <-> y; firm -> x; firm -> y", EFFECT, data=rows)
    assert found.value == pytest.approx(inner.z @ inner.y / (inner.z @ inner.x))


def test_a_unit_that_moves_only_the_cause_is_still_an_instrument():
    firm, level, noise = draws(20)
    x = level + noise[0] + noise[1]
    rows = {"firm": firm, "x": x, "y": x + 2 * noise[0] + noise[2]}
    found = docause.ask("firm -> x -> y; x <-> y", EFFECT, data=rows)
    assert found.value == pytest.approx(1, abs=0.15)


def test_two_treatments_in_turn_in_a_learned_graph():
    firm, level, noise = draws(30)
    a = 1 * (level / 2 + noise[0] > 0)
    z = a + level + noise[1]
    b = 1 * (z / 4 + level / 4 + noise[2] > 0)
    rows = {"firm": firm, "a": a, "z": z, "b": b, "y": a + z + b + 3 * level + noise[3]}
    query = "E(y | do(a=1, b=1)) - E(y | do(a=0, b=0))"
    found = docause.ask(rows, query, knowledge="tier a; tier z; tier b; tier y")
    assert found.value == pytest.approx(3, abs=0.3)


def test_fixed_effects_do_not_favour_the_rows_whose_treatment_is_in_doubt():
    """The effect grows with many covariates, each too slightly to be selected."""
    graph = "firm -> x -> y; firm -> y; " + "; ".join(f"z{n} -> x; z{n} -> y" for n in range(8))
    errors = []
    for seed in range(12):
        (firm, level, noise), random = draws(45, seed=seed), np.random.default_rng([seed, 1])
        covariates = random.normal(size=(8, len(firm)))
        risk = covariates.sum(axis=0) / 3
        x = 1 * (random.random(len(firm)) < expit(0.9 * risk + 0.6 * level - 1.3))
        rows = {"firm": firm, "x": x, "y": risk + 2 * level + x * (1 + 0.4 * risk) + 2 * noise[0]}
        rows |= {f"z{n}": own for n, own in enumerate(covariates)}
        errors.append(docause.ask(graph, EFFECT, data=rows).value - 1)
    assert abs(np.mean(errors)) < 0.07


def test_a_roll_out_gets_no_two_way_fixed_effects_for_each_row():
    rows, _ = roll_out(np.random.default_rng(0))
    frame = pd.DataFrame(
        {"unit": rows.units, "year": rows.times, "x": rows["x"].codes, "y": np.asarray(rows["y"])}
    )
    with pytest.raises(docause.InputError, match="x is a roll-out"):
        docause.ask(TWO_WAY, EFFECT, data=frame, each=frame[["year"]])
