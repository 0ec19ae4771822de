"""Random systems of numbers and categories with a known DAG, each awkward in one way."""

from dataclasses import replace

import numpy as np

from docause.graphs.graph import Graph
from docause.tables.table import MISSING, Categorical, Continuous, Table

KINDS = {
    "linear": "straight lines, Gaussian noise",
    "curves": "a random curve of each parent",
    "products": "curves, and a product of two parents",
    "saturating": "a sigmoid of the parents' sum",
    "neural": "a sum of four sigmoids of the parents",
    "skewed": "exponential noise",
    "uniform": "uniform noise",
    "tails": "Student's noise with 3 degrees of freedom",
    "spread": "noise that grows with a parent",
    "lognormal": "effects that multiply",
    "outliers": "1 cell in 200 is far out",
    "coarse": "curves, recorded in steps of half a deviation",
    "groups": "a third are categories, caused only by categories; a line for each of their cells",
    "mixed": "a third are categories, anywhere in the graph",
    "mixed-curves": "the same, with curves",
    "states": "the same, and a first cause with 50 states",
}
SHAPES = {
    "half zeros": lambda g, rows: np.where(g.random(rows) < 0.5, 0, g.lognormal(size=rows)),
    "mostly zeros": lambda g, rows: np.where(g.random(rows) < 0.9, 0, g.lognormal(size=rows)),
    "lognormal": lambda g, rows: g.lognormal(0, 2, rows),
    "heavy tails": lambda g, rows: g.standard_t(2, rows),
    "counts": lambda g, rows: g.negative_binomial(0.3, 0.03, rows),
    "bounded": lambda g, rows: g.beta(0.3, 0.3, rows),
    "rounded": lambda g, rows: g.exponential(size=rows).round(1),
    "ordinal": lambda g, rows: g.integers(5, size=rows),
    "Gaussian": lambda g, rows: g.normal(size=rows),
}
"""What draws one column of each shape from a generator."""
_CURVES = (
    lambda x: x,
    lambda x: np.tanh(2 * x),
    lambda x: np.sin(1.5 * x),
    lambda x: np.abs(x - 0.3),
    lambda x: np.clip(x, -3, 3) ** 2 + x,
    lambda x: np.logaddexp(0, 3 * x),
)


def system(kind, rows, size, seed=0):
    """A sorted table and its DAG, which has about three edges for every two variables."""
    plan, generator = np.random.default_rng([seed, size]), np.random.default_rng([seed, rows])
    names = [f"v{place:03}" for place in plan.permutation(size)]
    mixed = kind in ("groups", "mixed", "mixed-curves", "states")
    states = np.where(plan.random(size) < mixed / 3, plan.integers(2, 5, size), 0)
    states[0] = 50 if kind == "states" else states[0]
    states = np.sort(states)[::-1] if kind == "groups" else states
    values, edges = [], []
    for node in range(size):
        chances = np.where(states[:node] > 4, 0.3, 3 / (size - 1))
        parents = np.flatnonzero(plan.random(node) < chances)[-4:]
        edges += [(names[parent], "->", names[node]) for parent in parents]
        inputs = [(values[parent], states[parent]) for parent in parents]
        if states[node]:
            odds = [1.5 * _mean(kind, inputs, rows, plan) for _ in range(states[node])]
            values.append(np.argmax(odds + generator.gumbel(size=np.shape(odds)), axis=0))
        else:
            mean = _mean(kind, inputs, rows, plan)
            values.append(_scaled(mean + _noise(kind, inputs, rows, plan, generator)))
    columns = [
        Categorical(name, tuple(map(str, range(count))), own.astype(np.int16))
        if count
        else Continuous(name, _recorded(kind, own, generator))
        for name, own, count in zip(names, values, states, strict=True)
    ]
    return Table.of(columns).sorted(), Graph(edges, nodes=names)


def blanked_by_others(table, share, seed=0):
    """Half of the columns lose about `share` of their cells, mostly where a whole one is high."""
    generator, columns = np.random.default_rng([seed, 2]), list(table.columns)
    for place in range(1, len(columns), 2):
        reason = columns[2 * generator.integers(len(columns) // 2)]
        level = _scaled(reason.codes if isinstance(reason, Categorical) else reason.values)
        gone = generator.random(len(table)) < share * (1 + np.tanh(2 * level))
        column = columns[place]
        columns[place] = (
            replace(column, codes=np.where(gone, np.int16(MISSING), column.codes))
            if isinstance(column, Categorical)
            else replace(column, values=np.where(gone, np.nan, column.values))
        )
    return replace(table, columns=tuple(columns))


def _mean(kind, inputs, rows, plan):
    curved = kind in ("curves", "products", "coarse", "mixed-curves", "states")
    total, numbers = np.zeros(rows), [own for own, states in inputs if not states]
    for own, states in inputs:
        if states:
            effect = _scaled(plan.normal(size=states))[own]
        else:
            effect = _scaled(_CURVES[plan.integers(len(_CURVES)) * curved](own))
        total += plan.choice([-1, 1]) * plan.uniform(0.4, 1.0) * effect
    if kind == "products" and len(numbers) > 1:
        total += 0.5 * np.tanh(numbers[0]) * np.clip(numbers[1], -3, 3)
    for own, states in inputs if kind == "groups" and numbers else ():
        total += 0.3 * plan.normal(size=states)[own] * numbers[0] if states else 0
    if kind == "neural" and numbers:
        units = np.tanh(plan.normal(size=(4, len(numbers))) @ numbers + plan.normal(size=(4, 1)))
        return 1.5 * _scaled(plan.normal(size=4) @ units)
    return 2 * np.tanh(total) if kind == "saturating" else total


def _noise(kind, inputs, rows, plan, generator):
    scale = plan.uniform(0.5, 1.0)
    if kind == "skewed":
        return scale * generator.exponential(size=rows)
    if kind == "uniform":
        return scale * generator.uniform(-1.7, 1.7, rows)
    if kind == "tails":
        return 0.7 * scale * generator.standard_t(3, rows)
    if kind == "spread" and inputs:
        scale *= 0.3 + np.logaddexp(0, 1.5 * inputs[0][0]) / 1.5
    return scale * generator.normal(size=rows)


def _recorded(kind, values, generator):
    if kind == "outliers":
        far = generator.random(len(values)) < 0.005
        return np.where(far, generator.normal(0, 15, len(values)), values)
    if kind == "coarse":
        return np.rint(2 * values) / 2
    return np.exp(values) if kind == "lognormal" else values


def _scaled(values):
    return (values - values.mean()) / values.std()
