"""A score for systems with curved relations: each family is charged for the terms that it uses.

A continuous child, or its logarithm if the noise multiplies, is regressed on a few terms from a
library: powers, roots, logarithms, curves in the ranks, products, ratios and states. Columns are
standardised, so nothing depends on units. Where no curve pays, this is Gaussian BIC.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.graphs.nodesets import NodeSet, node_set
from docause.native.kernel import kernel, routine
from docause.stats.curves import centred_ranks, polynomials, standardised
from docause.stats.deterministic.function import OPERATION, Mask, as_numbers, is_numeric
from docause.stats.regression.least_squares import solve_gram
from docause.stats.scores.conditional_gaussian import MixedScore
from docause.tables.table import Categorical, Column, Table

MOST_COLUMNS = 32
MOST_CELLS = 40_000_000
"""Of the library's terms on all rows."""
CURVE = OPERATION * math.log(2)
"""What an operation costs, in nats."""

_WHOLE = 4
"""The role of a product or ratio. In a family of just its two variables, it costs one bit more."""
_MOST_STATES = 24
_MOST_LINKED = 4
_HOPELESS = 3
"""A link that starts with this many times the best sum's variance won't overtake it."""
_FLOOR = 1e-9


class _Term(NamedTuple):
    owners: NodeSet
    charge: float
    values: Floats
    role: int = 0  # bit 0: it stands for its column in a plain sum; bit 1: in a sum of logarithms


def fits_library(table: Table) -> bool:
    """Whether the table is small enough for this score."""
    count = len(table.columns)
    return count <= MOST_COLUMNS and count * (12 + 2 * count) * len(table) <= MOST_CELLS


class TermScore:
    """The score of a complete table. A categorical child is scored as in any mixed table."""

    def __init__(self, table: Table, *, edge_penalty: float) -> None:
        self.names = table.names
        self._table, self._edge_penalty = table, edge_penalty
        terms = list(_library(table))
        self._owners = np.array([term.owners for term in terms], np.int64)
        self._charges = np.array([term.charge for term in terms])
        self._roles = np.array([term.role for term in terms], np.int64)
        self._pair_charges = np.where(self._roles == _WHOLE, math.log(2), self._charges)
        self._values = standardised(np.array([term.values for term in terms]))
        self._products: dict[bytes, Floats] = {}
        self._children: dict[int, tuple[Mask, Floats, list[tuple[int, float]]]] = {}
        self._fits: dict[tuple[int, NodeSet], float] = {}

    def family(self, child: int, parents: Sequence[int]) -> float:
        """The score of one variable with these parents."""
        if isinstance(self._table.columns[child], Categorical):
            return self._mixed.family(child, parents)
        return self._fit(child, node_set(parents)) - self._edge_penalty * len(parents)

    def toggled(self, child: int, parents: Sequence[int], candidates: Sequence[int]) -> Floats:
        """For each candidate, the family's score with it added, or removed if it is a parent."""
        return np.array([self.family(child, list({*parents} ^ {other})) for other in candidates])

    @cached_property
    def _mixed(self) -> MixedScore:
        return MixedScore(self._table, edge_penalty=self._edge_penalty)

    def _fit(self, child: int, parents: NodeSet) -> float:
        if (child, parents) not in self._fits:
            self._fits[child, parents] = round(self._best_fit(child, parents), 3)
        return self._fits[child, parents]

    def _best_fit(self, child: int, parents: NodeSet) -> float:
        rows, products, scales = self._child(child)
        count, facts = int(products[0, 0]), np.zeros((len(scales), 4))
        charges = self._pair_charges if parents.bit_count() == 2 else self._charges
        library = self._owners, charges, self._roles
        for scale, (target, offset) in enumerate(scales):
            _select(products, *library, parents, target, 1 << scale, facts[scale])
            facts[scale, 0] += offset
        best = int(facts[:, 0].argmax())
        score, used, curves, left = facts[best].tolist()
        if int(used) != parents:
            return max(float(score), self._fit(child, int(used)))
        if curves and left < 0.25 and 1 < parents.bit_count() <= _MOST_LINKED and count > 50:
            target, offset = scales[best]
            links = (self._linked(target, parents, role, rows, left) for role in (1, 2))
            score = max(score, offset + max(links))
        return float(score)

    def _linked(self, target: int, parents: NodeSet, role: int, rows: Mask, rival: float) -> float:
        """One curve of a weighted sum, as when a product saturates, fitted by Gauss-Newton."""
        chosen = (self._owners & ~parents == 0) & (self._roles & role > 0)
        inputs, values = self._values[chosen], self._values[target]
        if not rows.all():
            inputs, values = inputs[:, rows], values[rows]
        count, ones = len(values), np.ones((1, len(values)))
        weights, left = _least_squares(np.vstack([inputs, ones]), values)[0][:-1], 1.0
        highest = int(np.clip(count**0.27, 3, 7))
        powers = np.ones((highest + 1, count))
        for _ in range(4):
            index = weights @ inputs
            index -= index.sum() / count
            spread = math.sqrt(index @ index / count) + _FLOOR
            weights, index = weights / spread, index / spread
            for degree in range(highest):
                np.multiply(powers[degree], index, out=powers[degree + 1])
            curve, error = _least_squares(powers, values)
            if error > min(left * (1 - 1 / count), _HOPELESS * rival):
                break
            left, slope = error, (curve[1:] * np.arange(1, len(curve))) @ powers[:-1]
            step = _least_squares(np.vstack([slope * inputs, powers]), values)[0]
            weights = weights + step[: len(weights)]
        parameters = len(inputs) + highest - 1
        return -count / 2 * math.log(max(left, _FLOOR)) - parameters * math.log(count) / 2 - CURVE

    def _child(self, child: int) -> tuple[Mask, Floats, list[tuple[int, float]]]:
        """Its rows, the terms' products on them, and each of its scales with its log Jacobian."""
        if child not in self._children:
            rows = ~self._table.rows_where_cut(self.names[child])
            if (key := rows.tobytes()) not in self._products:
                own = self._values[:, rows]
                own -= own.sum(axis=1, keepdims=True) / max(own.shape[1], 1)
                self._products[key] = own @ own.T / max(own.shape[1], 1)
                self._products[key][0, 0] = max(own.shape[1], 1)
            places = np.flatnonzero((self._owners == 1 << child) & (self._roles > 0)).tolist()
            scales, values = [(places[0], 0.0)], _quantities(self._table.columns[child])
            if len(places) > 1 and values is not None and np.log(values).std() > 0:
                stretch = np.log(values.std() / np.log(values).std() / values[rows]).sum()
                scales.append((places[1], float(stretch) - CURVE))
            self._children[child] = rows, self._products[key], scales
        return self._children[child]


def _library(table: Table) -> Iterator[_Term]:
    """The first term is one that no family uses. Its product holds the number of rows."""
    yield _Term(-1, 0.0, np.zeros(len(table)))
    numbers = {}
    for node, column in enumerate(table.columns):
        values = _quantities(column)
        positive = values is not None and values.min() > 0
        if isinstance(column, Categorical):
            counts = np.bincount(column.codes)
            common = np.argsort(-counts, kind="stable")[: min(_MOST_STATES, np.sum(counts > 0))]
            for rank, state in enumerate(common):
                role = (1 if positive else 3) * (rank > 0)
                yield _Term(1 << node, 0.0, 1.0 * (column.codes == state), role)
        if values is not None:
            numbers[node] = values
            yield from _curves(1 << node, values, plain=not isinstance(column, Categorical))
    scaled = {node: standardised(values) for node, values in numbers.items()}
    for a, b in combinations(numbers, 2):
        yield _Term(1 << a | 1 << b, CURVE, scaled[a] * scaled[b])
        if min(numbers[a].min(), numbers[b].min()) > 0:
            yield _Term(1 << a | 1 << b, CURVE, numbers[a] * numbers[b], _WHOLE)
    for a, b in permutations(numbers, 2):
        if numbers[b].min() > 0:
            yield _Term(1 << a | 1 << b, CURVE, numbers[a] / numbers[b], _WHOLE)


def _curves(owner: NodeSet, values: Floats, *, plain: bool) -> Iterator[_Term]:
    line, positive = standardised(values), bool(values.min() > 0)
    yield _Term(owner, 0.0, line, (1 if positive else 3) * plain)
    curves = [line**2, line**3]
    if positive:
        yield _Term(owner, CURVE, logs := standardised(np.log(values)), 2)
        curves += [logs**2, np.sqrt(values), 1 / values]
    if plain:
        curves += list(polynomials(centred_ranks(values), 6))
    yield from (_Term(owner, CURVE, curve) for curve in curves)


def _quantities(column: Column) -> Floats | None:
    """A continuous column's values, or the states if there are several and all are numbers."""
    if not isinstance(column, Categorical):
        return np.asarray(column.values / (np.abs(column.values).max() or 1))
    return as_numbers(column) if len(column.states) > 2 and is_numeric(column) else None


def _least_squares(design: Floats, values: Floats) -> tuple[Floats, float]:
    weights = solve_gram(design @ design.T, design @ values, _FLOOR * len(values))
    misses = values - weights @ design
    return weights, float(misses @ misses) / len(values)


@kernel
def _select(
    products: Floats,
    owners: Integers,
    charges: Floats,
    roles: Integers,
    parents: int,
    target: int,
    role: int,
    out: Floats,
) -> None:
    """Add and drop terms while that pays, starting from nothing and from the terms with a role.

    `out` gets the best score, the parents that it uses, its charges, and the variance left.
    """
    rows, size = products[0, 0], 0
    terms = np.empty(len(owners), np.int64)
    for term in range(len(owners)):
        terms[size] = term
        size += owners[term] & ~parents == 0
    terms[size], price = target, 0.5 * math.log(rows)
    swept, taken = np.empty((size + 1, size + 1)), np.empty(size + 1, np.int64)
    diagonal, out[0] = np.empty(size + 1), -math.inf
    for start in range(0, role + 1, role):
        for a in range(size + 1):
            taken[a], diagonal[a] = 0, products[terms[a], terms[a]]
            swept[size, a] = products[target, terms[a]]
        forced = count = 0
        for _ in range(4 * size):
            while forced < size and (roles[terms[forced]] & start) * diagonal[forced] < 1e-6:
                forced += 1
            pivot, best, left = forced, 1e-6, max(swept[size, size], _FLOOR)
            for a in range(size if forced == size else 0):
                if taken[a] or (diagonal[a] > 1e-6 and 4 * count < rows):
                    after = max(left - swept[size, a] ** 2 / diagonal[a], _FLOOR)
                    cost = (1 - 2 * taken[a]) * (price + charges[terms[a]])
                    gain = rows / 2 * math.log(left / after) - cost
                    if gain > best + 1e-7:
                        pivot, best = a, gain
            if pivot == size:
                break
            forced, count = min(forced + 1, size), count + 1 - 2 * taken[pivot]
            if not taken[pivot]:
                _fill(swept, taken, products[terms[pivot]], terms, pivot)
            _sweep(swept, diagonal, taken, pivot)
            taken[pivot] ^= 1
        used, charged, left = 0, 0.0, max(swept[size, size], _FLOOR)
        for a in range(size):
            used, charged = (
                used | owners[terms[a]] * taken[a],
                charged + charges[terms[a]] * taken[a],
            )
        score = -rows / 2 * math.log(left) - count * price - charged
        if score > out[0]:
            out[0], out[1], out[2], out[3] = score, used, charged, left


@routine
def _fill(matrix: Floats, taken: Integers, products: Floats, terms: Integers, pivot: int) -> None:
    """Work out the row of a term that is not in the regression, from its `products`."""
    row = matrix[pivot]
    for b in range(len(row)):
        row[b] = products[terms[b]]
    for a in range(len(row)):
        if taken[a]:
            share, source = products[terms[a]], matrix[a]
            for b in range(len(row)):
                row[b] -= share * source[b]
    for a in range(len(row)):
        if taken[a]:
            row[a] = matrix[a, pivot]


@routine
def _sweep(matrix: Floats, diagonal: Floats, taken: Integers, pivot: int) -> None:
    """The sweep operator, which takes a term into a regression or out of it.

    Only the diagonal is kept up, with the rows of the terms taken and the last, the target's.
    """
    own, source, way = matrix[pivot, pivot], matrix[pivot], 1 - 2 * taken[pivot]
    for a in range(len(matrix)):
        if a != pivot and (taken[a] or a == len(matrix) - 1):
            share, row = source[a] / own, matrix[a]
            for b in range(len(row)):
                row[b] -= share * source[b]
            row[pivot] = way * share
    for b in range(len(matrix)):
        diagonal[b] -= source[b] * source[b] / own
        source[b] *= way / own
    diagonal[pivot] = source[pivot] = -1 / own
