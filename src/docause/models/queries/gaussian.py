"""Exact answers about continuous variables: one normal law for each combination of switches.

This is inference in a conditional-Gaussian network (Lauritzen 1992), by enumerating the switches.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.base.errors import InputError, LimitError
from docause.graphs.nodesets import NodeSet, components, reach
from docause.models.junction_tree.engine import ADVICE, Engine, IndexedQuery
from docause.models.junction_tree.plans import in_bytes
from docause.models.mechanisms import LinearGaussian
from docause.models.model import Model, normal
from docause.models.results import Mixture

_ROUNDING = 1e-13


def linear_system(
    lines: Sequence[LinearGaussian],
    states: Mapping[str, NDArray[np.integer]],
    numbers: Mapping[str, float],
    size: int,
) -> tuple[Floats, Floats, Floats]:
    """For `size` combinations of states: matrix @ variables = shift + noise of these variances.

    An input that is among `numbers` goes into the shift.
    """
    place = {own.variable: index for index, own in enumerate(lines)}
    matrix = np.tile(np.eye(len(lines)), (size, 1, 1))
    shift, variances = np.zeros((2, size, len(lines)))
    for index, own in enumerate(lines):
        chosen = tuple(states[switch] for switch in own.switches)
        shift[:, index], variances[:, index] = own.intercepts[chosen], own.variances[chosen]
        for name, weight in zip(own.inputs, own.weights[chosen].T, strict=True):
            if name in numbers:
                shift[:, index] += weight * numbers[name]
            else:
                matrix[:, index, place[name]] = -weight
    return matrix, shift, variances


@dataclass(frozen=True, eq=False)
class Conditioned:
    """A group of continuous variables given the evidence, for each combination of its switches.

    The arrays' first axis is for the combinations that agree with the categorical evidence.
    """

    variables: dict[str, int]
    switches: list[int]
    combinations: Integers
    """Flat indices into a table over the switches."""
    log_densities: Floats
    means: Floats
    covariances: Floats

    def likelihood(self, engine: Engine) -> tuple[list[int], Floats]:
        """The evidence's log-density as a table over the switches."""
        table = np.full(math.prod(engine.sizes[self.switches].tolist()), -np.inf)
        table[self.combinations] = self.log_densities
        return self.switches, table

    def mixture(self, posterior: Floats, names: str | Sequence[str]) -> Mixture:
        """The law of one variable or several, given the switches' posterior."""
        weights = posterior.ravel()[self.combinations]
        some = np.flatnonzero(weights)
        if isinstance(names, str):
            own = self.variables[names]
            return Mixture(weights[some], self.means[some, own], self.covariances[some, own, own])
        places = np.array([self.variables[name] for name in names])
        covariances = self.covariances[np.ix_(some, places, places)]
        return Mixture(weights[some], self.means[np.ix_(some, places)], covariances)


def ancestry(model: Model, case: IndexedQuery, names: Iterable[str]) -> NodeSet:
    """These continuous variables and those that lead to them, less the ones that were set."""
    graph = model.graph
    within = graph.node_set(model.lines) & ~graph.node_set(case.set_numbers)
    return reach(graph.node_set(names) & within, graph.links.parents, within)


def groups(model: Model, case: IndexedQuery, targets: Iterable[str]) -> list[list[str]]:
    """The variables that bear on the targets or the evidence, in independent groups."""
    graph, links = model.graph, model.graph.links
    nodes = ancestry(model, case, [*targets, *case.numbers])
    free = nodes & ~graph.node_set(case.numbers)
    joined = [
        parents & free | (children if free >> node & 1 else 0)
        for node, (parents, children) in enumerate(zip(links.parents, links.children, strict=True))
    ]
    return [graph.names(part) for part in components(nodes, joined)]


def condition(
    model: Model, engine: Engine, case: IndexedQuery, names: Sequence[str]
) -> Conditioned:
    """Condition one group on its evidence. Variables in it that were set keep their values."""
    lines = [
        normal(name, case.numbers[name], 0) if name in case.set_numbers else model.lines[name]
        for name in names
    ]
    switches = sorted({engine.index[name] for own in lines for name in own.switches})
    sizes, fixed = engine.sizes[switches].tolist(), case.fixed[switches].tolist()
    count = math.prod(size for size, state in zip(sizes, fixed, strict=True) if state < 0)
    needed = 8 * (5 * count * len(lines) ** 2 + 4 * math.prod(sizes))
    if needed > case.memory_limit:
        raise LimitError(
            f"an exact answer would need {in_bytes(needed)} for {len(lines):,} continuous "
            f"variables and {len(switches):,} categorical parents; the limit is "
            f"{in_bytes(case.memory_limit)}{ADVICE}"
        )
    combinations, states = np.zeros(1, np.int64), {}
    for size, state in zip(sizes, fixed, strict=True):
        options = np.arange(size) if state < 0 else state
        combinations = (combinations[:, None] * size + options).ravel()
    for place, switch in enumerate(switches):
        states[engine.names[switch]] = combinations // math.prod(sizes[place + 1 :]) % sizes[place]
    means, roots = normal_laws(lines, states, case.numbers, count)
    seen = {
        place: case.numbers[name]
        for place, name in enumerate(names)
        if name in case.numbers and name not in case.set_numbers
    }
    log_densities = observe(means, roots, names, list(seen), np.array([*seen.values()]))
    places = {name: place for place, name in enumerate(names)}
    return Conditioned(places, switches, combinations, log_densities, means, roots @ roots.mT)


def normal_laws(
    lines: Sequence[LinearGaussian],
    states: Mapping[str, NDArray[np.integer]],
    numbers: Mapping[str, float],
    size: int,
) -> tuple[Floats, Floats]:
    """The means that `linear_system` implies, and roots R such that R Rᵀ is the covariance."""
    matrix, shift, variances = linear_system(lines, states, numbers, size)
    effects = np.linalg.inv(matrix)
    return np.matmul(effects, shift[..., None])[..., 0], effects * np.sqrt(variances)[:, None]


def observe(
    means: Floats, roots: Floats, names: Sequence[str], places: list[int], values: Floats
) -> Floats:
    """Update normal laws in place with the values at `places`, and return their log-densities.

    Laws that differ in their means alone may share one root. Working on roots keeps a small
    variance that subtracting covariances would round to 0.
    """
    basis, triangle = np.linalg.qr(roots[:, places].mT)
    scales = np.abs(np.diagonal(triangle, axis1=1, axis2=2))
    if (scales <= _ROUNDING * np.linalg.norm(triangle, axis=1)).any():
        raise InputError(
            f"the evidence on {', '.join(names[place] for place in places)} has no density: "
            "one of them has no noise, or follows exactly from the others"
        )
    surprise = np.linalg.inv(triangle).mT @ (values - means[:, places])[..., None]
    gains = roots @ basis
    means += (gains @ surprise)[..., 0]
    roots -= gains @ basis.mT
    means[:, places], roots[:, places] = values, 0
    widths = np.log(scales * math.sqrt(2 * math.pi)).sum(axis=1)
    return np.asarray(-0.5 * (surprise**2).sum(axis=(1, 2)) - widths)


def alike_rows(keys: NDArray[np.integer], rows: Integers) -> list[Integers]:
    """These rows, split by their column of `keys`."""
    rows = rows[np.lexsort(keys[:, rows])]
    changes = np.flatnonzero(np.diff(keys[:, rows], axis=1).any(axis=0)) + 1
    return np.split(rows, changes) if len(rows) else []
