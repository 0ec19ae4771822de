"""Checking a graph against rows: false alarms, power and time.

Options: `true`, `dropped`, `networks`, `times`, and a number of tables for each cell.
"""

import numpy as np

from benchmarks.harness import data_folder, print_table, timed
from docause.api.checking import check
from docause.formats.files import load
from docause.graphs.graph import Graph
from docause.tables.table import Categorical, Continuous, Table

SHAPES = ("linear", "skewed", "curved", "products", "little noise", "mixed", "missing")
CURVES = (np.tanh, np.square, np.abs, lambda x: np.sin(2 * x), lambda x: np.exp(x.clip(max=3) / 2))


def main(options):
    tables = next((int(option) for option in options if option.isdigit()), 100)
    for part in [option for option in options if not option.isdigit()] or PARTS:
        PARTS[part](tables)


def random_system(shape, variables, rows, seed):
    """A DAG with one and a half edges for each variable, and its rows."""
    generator, values, columns, edges = np.random.default_rng(seed), [], [], []
    names = [f"V{place}" for place in generator.permutation(variables)]
    for node, name in enumerate(names):
        parents = np.flatnonzero(generator.random(node) < 3 / (variables - 1))
        edges += [(names[parent], "->", name) for parent in parents]
        own = _child(shape, [values[parent] for parent in parents], rows, generator)
        if shape == "mixed" and generator.random() < 0.5:
            cuts = np.quantile(
                own, np.sort(generator.uniform(0.05, 0.95, generator.integers(1, 4)))
            )
            own = np.searchsorted(cuts, own)
            columns.append(Categorical(name, tuple("abcd"[: len(cuts) + 1]), own.astype(np.int16)))
        else:
            columns.append(Continuous(name, own.copy()))
        values.append((own - own.mean()) / (own.std() or 1))
    if shape == "missing":  # in three columns, as another one decides
        for place in generator.choice(variables - 1, 3, replace=False):
            lost = values[-1] + generator.standard_normal(rows) > 0.7
            columns[place].values[lost] = np.nan
    return Graph(edges, nodes=names), Table.of(columns)


def _child(shape, parents, rows, generator):
    noise = generator.standard_normal(rows)
    if shape in ("curved", "little noise", "mixed"):
        parents = [CURVES[generator.integers(len(CURVES))](parent) for parent in parents]
    weights = generator.uniform(0.4, 1, len(parents)) * generator.choice([-1, 1], len(parents))
    mean = sum(
        weight * own / (own.std() or 1) for weight, own in zip(weights, parents, strict=True)
    )
    if shape == "skewed":
        return mean + np.exp(noise) / 2
    if shape == "products" and parents:
        mean = np.tanh(mean) * 2 + np.tanh(parents[0]) * parents[-1]
        return mean + generator.exponential(size=rows) * (0.3 + np.abs(parents[0]) / 2)
    return mean + noise * (0.1 if shape == "little noise" and parents else 0.7)


def with_weak_edge(variables, rows, seed, size=0.15):
    """A linear DAG, rows with one more edge of this partial correlation, and its ends."""
    generator = np.random.default_rng(seed)
    names = [f"V{place}" for place in generator.permutation(variables)]
    drawn = np.tril(generator.random((variables, variables)) < 3 / (variables - 1), -1)
    weights = (
        drawn * generator.uniform(0.4, 1, drawn.shape) * generator.choice([-1, 1], drawn.shape)
    )
    child, cause = generator.choice(np.argwhere(np.tril(~drawn, -1)))
    total = np.linalg.inv(np.eye(variables) - weights)
    family = [cause, *np.flatnonzero(drawn[child])]
    precision = np.linalg.inv((total @ total.T)[np.ix_(family, family)])[0, 0]
    weights[child, cause] = size * np.sqrt(precision / (1 - size**2))
    values = np.linalg.solve(np.eye(variables) - weights, generator.normal(size=(variables, rows)))
    graph = Graph([(names[a], "->", names[b]) for b, a in np.argwhere(drawn)], nodes=names)
    return graph, Table.of(list(map(Continuous, names, values))), {names[cause], names[child]}


def _true(tables):
    sizes = {200: tables, 1_000: tables, 10_000: tables // 2, 100_000: tables // 4}

    def refuted(shape, rows, count):
        found = (check(*random_system(shape, 10, rows, seed)).refuted for seed in range(count))
        return f"{sum(found)} of {count}"

    header = ["true graphs refuted", *(f"{rows:,} rows" for rows in sizes)]
    print_table(header, ([s, *(refuted(s, *own) for own in sizes.items())] for s in SHAPES))


def _dropped(tables):
    def row(variables):
        named, first, count = 0, 0, 10 * tables if variables == 10 else tables
        for seed in range(count):
            graph, table, pair = with_weak_edge(variables, 1_000, seed)
            pairs = [{one.a, one.b} for one in check(graph, table).violations]
            named, first = named + (pair in pairs), first + (pair in pairs[:1])
        return variables, count, named, first

    print_table(["variables", "tables", "edge of 0.15 named", "first"], map(row, (6, 10, 20, 50)))


def _networks(tables):
    def row(name):
        network, count = load(data_folder() / "networks" / name), max(tables // 5, 1)
        samples = ((network.sample(n, seed=s) for s in range(count)) for n in (200, 2_000, 20_000))
        return name, count, *(sum(check(network, one).refuted for one in own) for own in samples)

    names = ("asia.bif.gz", "child.bif.gz", "insurance.bif.gz", "alarm.bif.gz", "ecoli70.json")
    print_table(["network", "tables", "refuted: 200 rows", "2,000", "20,000"], map(row, names))


def _times(_):
    def row(shape):
        graph, table = random_system(shape, 50, 10_000, 0)
        wrong = Graph(graph.edges[5:], nodes=graph.nodes)
        return shape, *(timed(lambda own=own: check(own, table), 2)[1] for own in (graph, wrong))

    header = ["50 variables, 10,000 rows", "true graph, s", "five edges dropped, s"]
    print_table(header, map(row, ("linear", "curved", "mixed", "missing")))


PARTS = {"true": _true, "dropped": _dropped, "networks": _networks, "times": _times}
