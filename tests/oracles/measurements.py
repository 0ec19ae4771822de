"""Simulators of knock-down screens and of tables with hidden factors, with their true arrows."""

from typing import NamedTuple

import numpy as np

SHAPES = {
    "gaussian": lambda x, _: x,
    "skewed": lambda x, _: np.exp(x),
    "likert": lambda x, _: np.digitize(x, [-1.2, -0.4, 0.4, 1.2]),
    "counts": lambda x, chance: chance.poisson(np.exp(2 + 0.7 * x)),
}


class Grade(NamedTuple):
    right: int
    turned: int
    open: int
    false: int


def graded(found, true):
    edges = [edge for edge in found.graph.edges if not {"library", "batch"} & {*edge}]
    right = sum(mark == "->" and (a, b) in true for a, mark, b in edges)
    turned = sum(mark == "->" and (b, a) in true for a, mark, b in edges)
    false = sum((a, b) not in true and (b, a) not in true for a, _, b in edges)
    return Grade(right, turned, len(edges) - right - turned - false, false)


def arrows(weights):
    return {(f"v{a}", f"v{b}") for a, b in np.argwhere(weights).tolist()}


def screen(genes, seed, *, raw=False, exact=False, depth=1.2, batches=1):
    """A third of the genes regulate the rest, and ten of those are knocked down in 60 cells each,
    three in four of which respond. Counts are negative binomial, or else levels are `exact`."""
    chance, weights, cells = np.random.default_rng(seed), np.zeros((genes, genes)), 1600
    for gene in range(4, genes):
        causes = chance.permutation(min(gene, genes // 3))[: 1 + chance.integers(2)]
        signs = chance.choice([-1, 1], len(causes), p=[0.3, 0.7])
        weights[causes, gene] = signs * chance.uniform(0.5, 0.9, len(causes))
    targets = np.r_[
        np.full(1000, -1), chance.permutation(genes // 3)[np.arange(600) // 60 % (genes // 3)]
    ]
    knocked = (targets[:, None] == np.arange(genes)) & (chance.random((cells, 1)) < 0.75)
    levels = chance.normal(0, 0.45, (cells, genes)) - 1.3 * knocked
    levels = levels @ np.linalg.inv(np.eye(genes) - weights)
    library = chance.lognormal(0, 0.4, (cells, 1))
    means = library * np.exp(levels + chance.normal(depth, 0.9, genes))
    if batches > 1:
        batch = chance.integers(batches, size=cells)
        means *= chance.lognormal(0, 0.3, (batches, genes))[batch]
    counts = chance.negative_binomial(10, 10 / (10 + means))
    values = levels if exact else counts if raw else np.log1p(counts / library)
    rows = {f"v{gene}": own for gene, own in enumerate(values.T)}
    rows |= {"library": (5000 * library[:, 0]).round()} if raw else {}
    rows |= {"batch": [f"lane {own}" for own in batch]} if batches > 1 else {}
    return rows | {"shifted": [f"v{n}" if n >= 0 else "" for n in targets]}, arrows(weights)


def factor_table(size, shape, factors, seed, rows=1000):
    """Half of the columns have a measured cause, and the factors move all."""
    chance, weights = np.random.default_rng(seed), np.zeros((size, size))
    for column in range(1, size, 2):
        weights[chance.integers(column), column] = chance.choice([-1, 1]) * chance.uniform(0.5, 0.9)
    x = chance.normal(size=(rows, size))
    x += chance.normal(size=(rows, factors)) @ chance.normal(0, 0.6, (factors, size))
    x = x @ np.linalg.inv(np.eye(size) - weights)
    x = SHAPES[shape](x / x.std(axis=0), chance)
    return {f"v{n}": own for n, own in enumerate(x.T)}, arrows(weights)
