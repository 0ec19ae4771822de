"""The networks that benchmarks draw their tables from: the repository's, and random ones."""

import functools

import numpy as np

from benchmarks.harness import data_folder
from docause.formats.files import load
from docause.models.mechanisms import ConditionalTable, LinearGaussian
from docause.models.network import Network


def named(name, seed=0):
    """A repository network such as `alarm`, or a random one such as `dirichlet-40`."""
    kind, _, size = name.partition("-")
    if kind in GAUSSIAN_KINDS:
        return linear_gaussian(int(size), seed=seed, **GAUSSIAN_KINDS[kind])
    if kind == "functions":
        return with_functions(int(size), seed=seed)
    return random_network(kind, int(size), seed=seed) if size else repository(name)


@functools.cache
def repository(name):
    """A network of the Bayesian Network Repository."""
    return load(next((data_folder() / "networks").glob(f"{name}.*")))


def random_parents(generator, size, degree, *, most_parents=None, hubs=False):
    """For each node its parents, in an order that the numbers don't give away."""
    order = generator.permutation(size)
    parents, links = {}, np.ones(size)
    for place, node in enumerate(order):
        expected = min(degree / 2 / max(place, 1), 1) if hubs else degree / (size - 1)
        count = min(generator.binomial(place, expected), most_parents or size)
        chances = links[:place] / links[:place].sum() if hubs and place else None
        chosen = generator.choice(place, count, replace=False, p=chances)
        links[chosen] += 1
        parents[int(node)] = sorted(order[chosen].tolist())
    return parents


def random_network(kind, size, *, degree=3, seed=0):
    """Variables of two to four states and at most four parents, with tables of one of KINDS."""
    generator = np.random.default_rng([seed, size, list(KINDS).index(kind)])
    parents = random_parents(generator, size, degree, most_parents=4, hubs=kind == "hubs")
    sizes = generator.integers(2, 3 if kind == "binary" else 5, size).tolist()
    return Network(
        ConditionalTable(
            f"X{node}",
            tuple(f"s{state}" for state in range(sizes[node])),
            tuple(f"X{parent}" for parent in own),
            KINDS[kind](generator, [sizes[parent] for parent in own], sizes[node]),
        )
        for node, own in parents.items()
    )


def many_states(*, banded=False, seed=0):
    """48 variables of 2 to 67 states, each with up to four parents among the seven before it.

    In a banded table, as of a discretised formula, only the states near one value can occur.
    """
    generator, tables = np.random.default_rng([seed, 67]), []
    sizes = np.exp(generator.normal(2.1, 0.75, 48)).clip(2, 67).astype(int)
    sizes[generator.integers(len(sizes))] = 67
    for node, size in enumerate(sizes.tolist()):
        own = generator.permutation(np.arange(max(node - 7, 0), node))[: generator.integers(1, 5)]
        own = own[size * np.cumprod(sizes[own]) <= 40_000]
        lines = generator.dirichlet(np.ones(size), sizes[own])
        if banded and len(own):
            shares = np.mean(
                np.meshgrid(*(np.linspace(0, 1, n) for n in sizes[own]), indexing="ij"), 0
            )
            lines *= np.abs(np.arange(size) - (size - 1) * shares[..., None]) < 1.5
        states, parents = tuple(f"s{k}" for k in range(size)), tuple(f"X{k}" for k in own)
        lines /= lines.sum(axis=-1, keepdims=True)
        tables.append(ConditionalTable(f"X{node}", states, parents, lines))
    return Network(tables)


def with_functions(size, *, seed=0):
    """A hub of 11 states causes a third of the variables. Every eighth variable is a copy or a
    coarser form of an earlier one, half of them of the hub, and has effects of its own."""
    generator, sizes, tables = np.random.default_rng([seed, size]), [], []
    for node in range(size):
        states = int(generator.integers(3, 5)) if node else 11
        if node % 8 == 1:
            own = [0 if node % 16 == 1 else int(generator.integers(1, node))]
            states = sizes[own[0]] if generator.random() < 0.5 else min(sizes[own[0]] - 1, 5)
            lines = np.eye(states)[generator.permutation(sizes[own[0]]) % states]
        else:
            chances = np.where(np.arange(node) % 8 == 1, 4.0, 1.0)
            count = min(generator.integers(1, 3), node)
            own = generator.choice(node, count, False, chances / chances.sum()) if node else []
            own = [0] if node % 3 == 2 else sorted(own)
            lines = generator.dirichlet([0.7 if node else 20] * states, [sizes[p] for p in own])
        labels = tuple(f"s{state}" for state in range(states))
        tables.append(ConditionalTable(f"X{node}", labels, tuple(f"X{p}" for p in own), lines))
        sizes.append(states)
    return Network(tables)


def linear_gaussian(size, *, degree=4, hubs=False, seed=0):
    """Weights of 0.25 to 1 with either sign, and noise variances of 0.5 to 2."""
    generator = np.random.default_rng([seed, size])
    return Network(
        LinearGaussian(
            f"X{node}",
            (),
            tuple(f"X{parent}" for parent in own),
            np.zeros(()),
            generator.uniform(0.25, 1, len(own)) * generator.choice([-1, 1], len(own)),
            np.array(generator.uniform(0.5, 2)),
        )
        for node, own in random_parents(generator, size, degree, hubs=hubs).items()
    )


def _dirichlet(weight):
    return lambda generator, shape, states: generator.dirichlet([weight] * states, shape)


def _along(axis, shape, lines):
    """One line for each state of one parent, spread over the other parents' axes."""
    return lines.reshape([size if a == axis else 1 for a, size in enumerate(shape)] + [-1])


def _logistic(generator, shape, states):
    odds = np.zeros([*shape, states]) + generator.normal(0, 0.5, states)
    for axis, size in enumerate(shape):
        odds += _along(axis, shape, generator.normal(0, 1, (size, states)))
    return np.exp(odds) / np.exp(odds).sum(axis=-1, keepdims=True)


def _noisy_max(generator, shape, states):
    """The child is the largest of a leak and one draw for each parent that isn't in state 0."""
    below = np.ones([*shape, states]) * generator.dirichlet([4] + [1] * (states - 1)).cumsum()
    for axis, size in enumerate(shape):
        own = generator.dirichlet([1.5] * states, size).cumsum(axis=1)
        own[0] = 1
        below *= _along(axis, shape, own)
    return np.diff(below / below[..., -1:], prepend=0)


def _peaked(generator, shape, states):
    """A random function of the parents, with 5% to 30% of noise."""
    noise = generator.uniform(0.05, 0.3)
    lines = generator.permutation(np.arange(np.prod(shape, dtype=int)) % states).reshape(shape)
    return (1 - noise) * np.eye(states)[lines] + noise * generator.dirichlet([3] * states, shape)


KINDS = {
    "dirichlet": _dirichlet(1.0),
    "sharp": _dirichlet(0.3),
    "binary": _dirichlet(1.0),
    "hubs": _dirichlet(0.5),
    "logistic": _logistic,
    "noisymax": _noisy_max,
    "peaked": _peaked,
}
GAUSSIAN_KINDS = {
    "gaussian": {"degree": 4},
    "dense": {"degree": 8},
    "scalefree": {"degree": 4, "hubs": True},
}
