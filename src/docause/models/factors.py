"""Arrays with named axes, and sums of their products in a planned order."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from docause.models.model import MEMORY_LIMIT

if TYPE_CHECKING:
    from docause.models.junction_tree.plans import InferencePlan

_MOST_LIGHT_WORK = 1e7
"""NumPy visits this many cells in less time than the kernels take to load."""

_MOST_LIGHT_FACTORS = 100


@dataclass(frozen=True, eq=False)
class Factor:
    """An array with one axis for each variable. A variable is any hashable name."""

    variables: tuple[Hashable, ...]
    values: NDArray[np.float64]

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", tuple(self.variables))
        object.__setattr__(self, "values", np.asarray(self.values, np.float64))
        if not len(set(self.variables)) == len(self.variables) == self.values.ndim:
            raise ValueError(f"{self.variables} don't name the axes of shape {self.values.shape}")

    def at(self, states: Mapping[Hashable, int]) -> Factor:
        """The slice at these states' indices. Variables that the factor lacks are ignored."""
        index = tuple(states.get(variable, slice(None)) for variable in self.variables)
        return Factor(tuple(v for v in self.variables if v not in states), self.values[index])

    def aligned(self, variables: Sequence[Hashable]) -> NDArray[np.float64]:
        """The values with their axes in this order, and of length 1 where the factor has none."""
        axes = {variable: axis for axis, variable in enumerate(self.variables)}
        moved = self.values.transpose([axes[v] for v in variables if v in axes])
        return moved.reshape([self.values.shape[axes[v]] if v in axes else 1 for v in variables])


def contract(factors: Iterable[Factor], keep: Iterable[Hashable] = ()) -> Factor:
    """The product of the factors, summed over every variable but `keep`, in that order."""
    return Contraction(factors, keep).result()


class Contraction:
    """A sum of products, whose cost is known before it is worked out.

    NumPy does small ones, so that an answer from a few tables never waits for Numba to load.
    """

    def __init__(self, factors: Iterable[Factor], keep: Iterable[Hashable] = ()) -> None:
        self._factors, self._keep = list(factors), tuple(keep)
        self._sizes = _sizes(self._factors, self._keep)
        self._plan: InferencePlan | None = None
        self._steps, work = _light_steps(self._factors, self._sizes, self._keep)
        self.work = self.cells = work
        """The cells that it visits, and the most that it holds."""
        if work > _MOST_LIGHT_WORK:
            self._plan = self._planned()
            self.work, self.cells = self._plan.work, self._plan.cells

    def result(self) -> Factor:
        """The factor over the variables kept."""
        if self._plan is not None:
            return self._propagated(self._plan)
        factors, keep = self._factors, self._keep
        for gone, *rest in self._steps:
            touched = sorted(
                (f for f in factors if gone in f.variables), key=lambda f: f.values.size
            )
            *others, last = (factor.aligned([gone, *rest]) for factor in touched)
            whole = math.prod(others, start=np.ones(1)) if len(others) != 1 else others[0]
            summed = np.einsum("i...,i...->...", whole, last) if others else last.sum(axis=0)
            factors = [
                *(f for f in factors if gone not in f.variables),
                Factor(tuple(rest), summed),
            ]
        return Factor(keep, math.prod((f.aligned(keep) for f in factors), start=np.ones(())))

    def _planned(self) -> InferencePlan:
        from docause.models.junction_tree.plans import Scopes, make_plan

        index = {variable: place for place, variable in enumerate(self._sizes)}
        sizes = np.fromiter(self._sizes.values(), np.int64)
        scopes = Scopes.of([[index[v] for v in factor.variables] for factor in self._factors])
        kept = np.array([index[variable] for variable in self._keep], np.int64)
        cells = sum(factor.values.size for factor in self._factors)
        used = np.ones(len(self._factors), np.int64)
        return make_plan(sizes, scopes, used, kept, table_cells=cells)

    def _propagated(self, plan: InferencePlan) -> Factor:
        from docause.models.junction_tree.propagation import Tables, propagate
        from docause.native.junction_tree.propagation import MULTIPLY
        from docause.native.junction_tree.sweeps import PRODUCT

        plan.check(MEMORY_LIMIT)
        arrays = [factor.values.ravel() for factor in self._factors]
        offsets = np.cumsum([0, *map(len, arrays)], dtype=np.int64)
        sizes, roles = np.fromiter(self._sizes.values(), np.int64), np.full(len(arrays), MULTIPLY)
        tables = Tables(np.concatenate(arrays), offsets, roles, sizes)
        out = np.zeros([self._sizes[variable] for variable in self._keep])
        free = np.full((1, len(sizes)), -1, np.int64)
        propagate(tables, plan, free, np.ones(1), PRODUCT, out.reshape(1, -1))
        return Factor(self._keep, out)


def _sizes(factors: Sequence[Factor], keep: Sequence[Hashable]) -> dict[Hashable, int]:
    sizes: dict[Hashable, int] = {}
    for factor in factors:
        for variable, size in zip(factor.variables, factor.values.shape, strict=True):
            if sizes.setdefault(variable, size) != size or not size:
                raise ValueError(f"{variable!r} has axes of length {sizes[variable]} and {size}")
    if len(sizes.keys() & set(keep)) < len(keep):
        raise ValueError(f"each of {keep} must be named once and be an axis of some factor")
    return sizes


def _light_steps(
    factors: Sequence[Factor], sizes: Mapping[Hashable, int], keep: Sequence[Hashable]
) -> tuple[list[list[Hashable]], float]:
    """The axes of each product, the smallest first, led by the one to sum over; and the work."""
    if len(factors) > _MOST_LIGHT_FACTORS:
        return [], math.inf
    around = {variable: {variable: sizes[variable]} for variable in sizes if variable not in keep}
    for factor in factors:
        for variable in filter(around.__contains__, factor.variables):
            around[variable] |= {other: sizes[other] for other in factor.variables}
    steps, work = [], math.prod(sizes[variable] for variable in keep)
    while around and work <= _MOST_LIGHT_WORK:
        gone = min(around, key=lambda variable: math.prod(around[variable].values()))
        axes = around.pop(gone)
        steps.append(sorted(axes, key=lambda variable: (variable != gone, sizes[variable])))
        work += math.prod(axes.values())
        for variable in filter(around.__contains__, axes):
            around[variable] |= axes
            del around[variable][gone]
    return steps, work
