"""The terms of Bayesian MARS: products of steps, hinges and powers, their prior, and proposals.

An input that other terms use is likelier (Linero 2018), and so is a product that extends a term.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from docause.base.arrays import Floats
from docause.estimation.heterogeneity.training import Training
from docause.stats.regression.bases import BasisTerm

Product = tuple[BasisTerm, ...]
"""The factors of a term, sorted."""

_MOST_FACTORS, _KNOTS = 4, 16
_PARENTS, _EXTENSIONS, _VARIANTS = 30, 60, 100
"""In one round."""

_SHAPES = {"line": 0.35, "power": 0.15, "step": 0.3, "hinge": 0.2}
_CONCENTRATION = 10
"""The prior's even spread over the inputs weighs as much as so many factors in use."""

_CELLS_KEPT = 10_000_000


class Products:
    """The factors on offer for some rows."""

    def __init__(self, rows: Training, generator: np.random.Generator) -> None:
        self.rows, self.generator, self.sorted = rows, generator, np.sort(rows.values, axis=0)
        self._column = lru_cache(_CELLS_KEPT // len(rows.target))(
            lambda factor: factor.of(rows.values).astype(np.float32)
        )
        self.shares: dict[tuple[int, str], float] = {}
        self.by_input, tables, bins = list[list[BasisTerm]](), [], []
        for place, column in enumerate(rows.values.T):
            knots = _knots(self.sorted[:, place])
            bins.append(own := np.searchsorted(knots, column))
            means = np.bincount(own, column) / np.bincount(own)
            self.by_input.append(factors := _factors(place, knots.tolist()))
            tables.append(np.array([factor.alone(means) for factor in factors]))
            shapes = Counter(map(_shape, factors))
            total = sum(_SHAPES[shape] for shape in shapes)
            self.shares |= {(place, s): _SHAPES[s] / count / total for s, count in shapes.items()}
        self._share, self._bare = cache(self._share_of), cache(self._without_causes)
        self.setting = [factor for place in rows.causes for factor in self.by_input[place]]
        self._starts = np.cumsum([0, *map(len, self.by_input)])
        self._log_shares = np.log([self._share(f) for own in self.by_input for f in own])
        places = np.transpose(bins) + np.cumsum([0, *(one.shape[1] for one in tables[:-1])])
        ones, starts = np.ones(places.size, np.float32), np.arange(len(places) + 1) * len(bins)
        self._bins = sparse.csr_array((ones, places.ravel(), starts)).T
        self._table = sparse.csr_array(sparse.block_diag(tables))
        """[factor, bin]: its value at the mean of each bin of its input."""
        self._squares = self._table.power(2)

    def matrix(self, products: Sequence[Product]) -> NDArray[np.float32]:
        """A column of ones, and one for each product. Single precision is enough to choose by."""
        matrix = np.ones((len(self.rows.target), len(products) + 1), np.float32, order="F")
        for column, product in zip(matrix.T[1:], products, strict=True):
            for factor in product:
                column *= self._column(factor)
        return matrix

    def log_prior(self, pool: Sequence[Product], active: Sequence[Product]) -> Floats:
        """For each product, how many like it to expect beside the active ones."""
        known, rates = set(active), []
        uses = Counter(factor.input for product in active for factor in self._bare(product))
        even, total = _CONCENTRATION / len(self.by_input), uses.total() + _CONCENTRATION
        inputs = [(uses[place] + even) / total for place in range(len(self.by_input))]
        kinds, causes = Counter(map(self._kind, active)), self.rows.causes
        for product in pool:
            own, kind = product in known, self._kind(product)
            chances = [
                self._share(factor)
                * (
                    1 / len(causes)
                    if factor.input in causes
                    else inputs[factor.input] - own / total
                )
                for factor in product
            ]
            chance = math.prod(chances) * math.factorial(kind[1])
            if len(product) > 1:
                extending = (c for at, c in enumerate(chances) if _without(product, at) in known)
                chance = (chance + sum(extending) / max(len(known), 1)) / 2
            rates.append(chance * (kinds[kind] - own + 0.5 ** max(kind[1] - 1, 0)))
        return np.log(rates)

    def extensions(
        self, active: Sequence[Product], left: Floats, noise: float
    ) -> Iterator[Product]:
        """The products of some parents with any factor that explain most of what is `left`.

        Sums over the bins of each input score all factors at once.
        """
        parents = self._parents(active)
        masses, pulls = np.array([self.rows.masses, self.rows.masses * left], np.float32)[..., None]
        matrix, count = self.matrix(parents[1:]), len(parents)
        both = np.empty((len(matrix), 2 * count), np.float32)
        both[:, :count], both[:, count:] = matrix * pulls, matrix**2 * masses
        sums, totals = (self._bins @ both).astype(float), both.sum(axis=0) + 1e-12
        shared, crossed = np.split(self._table @ sums, 2, axis=1)
        means, sizes = crossed / totals[count:], self._squares @ sums[:, count:]
        spreads = np.abs(sizes - means * crossed) + 1e-3 * sizes + 1e-9
        gains = (shared - means * totals[:count]) ** 2 / spreads / (2 * noise)
        gains += self._log_shares[:, None] + gumbel(self.generator, gains.shape)
        gains -= [2.0 * len(self._bare(parent)) for parent in parents]
        best = np.argsort(-np.maximum.reduceat(gains, self._starts[:-1]), axis=None)
        for rank, at in enumerate(best[:_EXTENSIONS].tolist()):
            place, parent = divmod(at, count)
            own = gains[self._starts[place] : self._starts[place + 1], parent]
            for factor in np.argsort(-own)[: 4 if rank < _EXTENSIONS // 6 else 1].tolist():
                yield _times(parents[parent], self.by_input[place][factor])

    def variants(self, active: Sequence[Product]) -> Iterator[Product]:
        """Active products with a cause added or dropped, or with one factor changed."""
        count = min(_VARIANTS, 8 * len(active))
        for which, where, how, draw in self.generator.random((count, 4)).tolist():
            product = active[int(which * len(active))]
            factor, bare = product[at := int(where * len(product))], self._bare(product)
            rest, others = _without(product, at), self.by_input[factor.input]
            if how < 0.25 and bare and len(bare) < _MOST_FACTORS:
                setting = self.setting[int(draw * len(self.setting))]
                yield _times(bare, setting) if bare == product or how < 0.12 else bare
            elif how < 0.3 and rest:
                yield rest
            elif how < 0.6 or factor.shape == "power":
                yield _times(rest, others[int(draw * len(others))])
            else:
                yield _times(rest, self._moved(factor, 2 * draw - 1))

    def _parents(self, active: Sequence[Product]) -> list[Product]:
        """The empty product, some causes, and some active products or parts of them."""
        generator, setting = self.generator, self.setting
        parents = [product for product in active if len(product) < _MOST_FACTORS]
        parents += [_without(product, at) for product in active for at in range(len(product))]
        parents += [(self.by_input[i][0],) for i in generator.integers(len(self.by_input), size=6)]
        plain = [one for one in parents if len(one) < 3 and one == self._bare(one)]
        drawn = generator.integers(2 * len(setting), size=len(plain)).tolist()
        parents += [
            _times(one, setting[at])
            for one, at in zip(plain, drawn, strict=True)
            if at < len(setting)
        ]
        parents = list(dict.fromkeys(parents))
        causes = [(setting[at],) for at in generator.permutation(len(setting))[:4]]
        others = [parents[at] for at in generator.permutation(len(parents))[:_PARENTS]]
        return list(dict.fromkeys([(), *causes, *others]))

    def _moved(self, factor: BasisTerm, reach: float) -> BasisTerm:
        """With its knot some rows further: from one to an eighth of all, as `reach` nears 1."""
        column = self.sorted[:, factor.input]
        rows = int((len(column) / 8) ** abs(reach))
        if reach > 0:
            at = int(np.searchsorted(column, factor.number, "right")) + rows - 1
        else:
            at = int(np.searchsorted(column, factor.number - 1e-9)) - rows
        knot = float(column[min(max(at, 0), len(column) - 1)])
        return factor._replace(number=knot + 1e-12 * (factor.shape == "below"))

    def _without_causes(self, product: Product) -> Product:
        return tuple(factor for factor in product if factor.input not in self.rows.causes)

    def _kind(self, product: Product) -> tuple[bool, int]:
        """Whether it has a cause, and how many other factors."""
        degree = len(self._bare(product))
        return degree < len(product), degree

    def _share_of(self, factor: BasisTerm) -> float:
        return self.shares[factor.input, _shape(factor)]


def gumbel(generator: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Noise that makes the greatest of some log odds a draw from them."""
    return -np.log(generator.standard_exponential(shape) + 1e-300)


def _knots(ranked: Floats) -> Floats:
    levels = np.unique(ranked)
    if len(levels) > _KNOTS:
        levels = np.unique(ranked[np.arange(1, _KNOTS) * len(ranked) // _KNOTS])
    return np.asarray(levels[levels < ranked[-1]])


def _factors(place: int, knots: list[float]) -> list[BasisTerm]:
    factors = [BasisTerm("power", place, power) for power in range(1, 4 if knots[1:] else 2)]
    factors += [BasisTerm("above", place, knot) for knot in knots]
    factors += [BasisTerm("below", place, knot + 1e-12) for knot in knots]
    return factors + [BasisTerm("hinge", place, k, side) for k in knots[1::2] for side in (1, -1)]


def _shape(factor: BasisTerm) -> str:
    if factor.shape == "power":
        return "line" if factor.number == 1 else "power"
    return "hinge" if factor.shape == "hinge" else "step"


def _times(product: Product, factor: BasisTerm) -> Product:
    return tuple(sorted({*product, factor}))


def _without(product: Product, at: int) -> Product:
    return product[:at] + product[at + 1 :]
