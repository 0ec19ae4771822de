"""Small tables with a known structure, written as equations."""

import numpy as np

from docause.stats.independence.independence import ChiSquaredTest
from docause.tables.table import Categorical, Continuous, Regime, Table


def table_of(regime=None, **columns):
    """Integer and Boolean arrays become categorical columns, in which -1 is missing."""

    def column(name, values):
        if values.dtype.kind == "f":
            return Continuous(name, values)
        states = tuple(map(str, range(int(values.max()) + 1)))
        return Categorical(name, states, values.astype(np.int16))

    return Table.of([column(*item) for item in columns.items()], regime).sorted()


def in_regimes(*parts):
    """One table from (regime, columns) pairs."""
    names = parts[0][1]
    whole = table_of(**{name: np.concatenate([own[name] for _, own in parts]) for name in names})
    codes = np.repeat(range(len(parts)), [len(next(iter(own.values()))) for _, own in parts])
    regimes = tuple(r if isinstance(r, Regime) else Regime(cut=tuple(r)) for r, _ in parts)
    return Table(whole.columns, regimes, codes.astype(np.int32))


def linear_rows(dag, rows, seed, hidden=(), do=None):
    """Columns from a linear-Gaussian model whose weights depend on the DAG alone."""
    weights, generator, columns = np.random.default_rng(0), np.random.default_rng(seed), {}
    for name in (dag.nodes[node] for node in dag.order):
        columns[name] = generator.normal(size=rows)
        for parent in dag.parents(name):
            columns[name] += weights.uniform(0.6, 1.2) * columns[parent]
        if name in (do or {}):
            columns[name] = do[name](generator, rows)
    return {name: values for name, values in columns.items() if name not in hidden}


def noisy_copy(generator, states, flip=0.2):
    """A binary child of a binary parent."""
    return (states ^ (generator.random(len(states)) < flip)).astype(int)


def coin_test(size, seed):
    """A test whose answers are fixed by chance, so that they contradict each other."""

    def statistic(questions):
        keys = [(seed, min(a, b), max(a, b), *sorted(given)) for a, b, *given in questions.tolist()]
        values = [hash(key) % 1009 / 20 for key in keys]
        return np.array([(value, 1, 100) for value in values]).reshape(-1, 3)

    return ChiSquaredTest(tuple(f"V{i}" for i in range(size)), statistic)
