"""Simulated outcomes on any covariates, for which each unit's effect is known.

Each maker takes standardised covariates [row, column] and returns the mean outcome of every row
without and with treatment. `simulated` adds a confounded treatment and the noise.
"""

import numpy as np


def _standard(values):
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-12)


def _curve(column, generator):
    """A line, polynomial, step, hinge or wave."""
    knot, kind = np.quantile(column, generator.uniform(0.2, 0.8)), generator.integers(6)
    held = np.clip(column, -3, 3)
    curves = held, held + held**2 / 2, held**3, column > knot, np.maximum(held - knot, 0)
    return 1.0 * (*curves, np.sin(2 * held))[kind]


def _sum_of_products(x, generator, count, columns):
    terms = [
        np.prod([_curve(x[:, i], generator) for i in generator.choice(columns, degree)], axis=0)
        for degree in generator.choice([1, 1, 1, 2, 2, 3], count)
    ]
    return _standard(np.transpose(terms)) @ generator.standard_normal(count) / np.sqrt(count)


def _some(x, generator, count):
    varied = np.flatnonzero(np.abs(x).max(axis=0) < 8)
    return generator.choice(varied, min(count, len(varied)), replace=False)


def products(x, generator):
    """Sums of products of curves, in the outcome and in the effect."""
    columns = _some(x, generator, 12)
    base = 4 * _sum_of_products(x, generator, 16, columns)
    base += np.exp(np.clip(_sum_of_products(x, generator, 2, columns), -2, 2))
    return base, base + 3 + 3 * _sum_of_products(x, generator, 6, columns)


def constant(x, generator):
    """The same outcome, with one effect for all."""
    base = products(x, generator)[0]
    return base, base + 3


def trees(x, generator):
    """Sums of many small random trees."""

    def forest(count, columns):
        leaves = [
            np.prod([x[:, i] > generator.choice(x[:, i]) for i in generator.choice(columns, 2)], 0)
            for _ in range(count)
        ]
        return _standard(np.transpose(leaves) @ generator.standard_normal(count))

    base = 3 * forest(40, columns := _some(x, generator, 12))
    return base, base + 1 + 1.5 * forest(8, columns)


def smooth(x, generator):
    """Draws from Gaussian processes on a few columns."""

    def process(columns):
        angles = x[:, columns] @ generator.standard_normal((len(columns), 200)) / 2
        return _standard(np.cos(angles + generator.uniform(0, 7, 200)).sum(axis=1))

    base = 2 * process(columns := _some(x, generator, 5))
    return base, base + 1 + process(columns[:2])


def linear(x, generator):
    """Many small slopes, in the outcome and in the effect."""
    base, effect = (_standard(x @ generator.standard_normal(x.shape[1])) for _ in range(2))
    return 2 * base, 2 * base + 1 + effect / 2


def multiplied(x, generator):
    """A log-linear outcome that treatment raises by half."""
    slopes = generator.standard_normal(x.shape[1]) * (generator.random(x.shape[1]) < 0.4)
    base = 3 * np.exp(np.clip(_standard(x @ slopes), -4, 4) / 2)
    return base, 1.5 * base


SURFACES = {one.__name__: one for one in (constant, products, trees, smooth, linear, multiplied)}


def simulated(surface, covariates, seed):
    """The treatment, the outcome and each unit's effect. Those who fare better are treated more."""
    generator, x = np.random.default_rng(seed), _standard(np.asarray(covariates, float))
    without, treated = SURFACES[surface](x, generator)
    pull = _standard(without) / 2 + _sum_of_products(x, generator, 4, _some(x, generator, 6)) / 2
    treatment = np.clip(pull, -2, 2) - 0.8 + generator.logistic(size=len(x)) > 0
    outcome = np.where(treatment, treated, without) + generator.standard_normal(len(x))
    return treatment.astype(int), outcome, treated - without
