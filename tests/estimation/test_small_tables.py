"""Any question of any small, awkward table gets a sound answer or a message."""

import json
import random

import numpy as np
import pytest

from docause.base.errors import InputError
from docause.estimation.answering import answer
from docause.graphs.graph import Graph
from docause.models.fitting.fitting import fit
from docause.tables.table import Categorical, Continuous, Regime, Table

GRAPHS = [
    "Z -> X -> Y; Z -> Y; M -> Y; M -> X",
    "X -> M -> Y; X <-> Y; Z -> X; Z -> Y",
    "X -> M -> Y; X <-> Y; Z",
    "Z -> X -> Y; X <-> Y; M -> Z; M -> Y",
    "Z -> X -> M -> Y; Z -> Y; X -> Y",
    "Z -- X; X -- Y; Y -- M",
    "Z -> X; Z -> Y; M -> Y",
    "X -> Z -> M -> Y; Z <-> Y; X -> Y",
]


def awkward_column(name, generator, signal):
    values = signal + generator.standard_normal(len(signal)) * generator.choice([0, 1, 1, 1])
    blank = generator.random(len(signal)) < generator.choice([0, 0, 0, 0.2, 0.8])
    kind = generator.integers(8)
    if kind < 3:
        codes = np.digitize(values, [[0], [-1, 1], [2, 50]][kind])
        return Categorical(name, ("0", "1", "2"), np.where(blank, -1, codes).astype(np.int16))
    shaped = [values, values, np.round(values), np.exp(3 * values), values * 0][kind - 3]
    return Continuous(name, np.where(blank, np.nan, shaped))


def awkward_case(seed):
    chance, generator = random.Random(seed), np.random.default_rng(seed)
    signal = generator.standard_normal(chance.choice([1, 3, 12, 60, 300]))
    table = Table.of([awkward_column(name, generator, signal) for name in "MXYZ"])
    head = chance.choice(["E(Y", "E(Y", "P(Y>0", "P(Y", "P(Y=1, M"])
    given, more = chance.choice(["", "", "", ", Z=1", ", M=0", ", Z>0"]), ""
    if "M" not in head + given and chance.random() < 0.2:
        more = ", M=1"
    other = f" {chance.choice('--/')} {head} | do(X=0{more}){given})"
    query = f"{head} | do(X=1{more}){given})" + chance.choice(["", other, other])
    regimes = (Regime(("M", "X")),), (Regime(("X",)),), (Regime(), Regime(("X",)))
    if chance.random() < 0.3:
        own = chance.choice(regimes)
        table = Table(table.columns, own, np.arange(len(table), dtype=np.int32) % len(own))
    return Graph.parse(chance.choice(GRAPHS)), query + " among X=0" * (seed % 9 == 0), table


def check(seed):
    graph, query, table = awkward_case(seed)
    try:
        model = fit(graph, table) if seed % 7 == 0 else graph
        offered = "Z" if seed % 2 else None
        found = answer(model, query, table=table if model is graph else None, offered=offered)
    except InputError:
        return False
    for part in filter(None, (found, found.sensitivity, found.subpopulation)):
        json.dumps([part.to_json(), str(part)], allow_nan=False)
    assert str(found.diagnostics)
    for row in found.rows:
        low, high = row.bounds or (row.value, row.value)
        floor, ceiling = row.interval or (low, high)
        assert floor - 1e-6 <= low <= high <= ceiling + 1e-6, seed
    return found.identified


@pytest.mark.filterwarnings("error")
def test_awkward_tables_give_no_traceback_and_no_disorder():
    assert sum(map(check, range(80))) > 5
