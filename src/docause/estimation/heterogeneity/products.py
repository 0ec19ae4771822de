"""The terms of Bayesian MARS: products of steps, hinges and powers, their prior, and proposals.

An input that other terms use is likelier (Linero 2018), and so is a product that extends a term.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from docause.base.arrays import Floats, Integers
from docause.estimation.heterogeneity.training import Training
from docause.stats.regression.bases import BasisTerm

Product = tuple[int, ...]
"""The numbers of a term's factors, sorted."""

_MOST_FACTORS, _KNOTS = 4, 16
_FACTORIALS = np.cumprod([1, *range(1, _MOST_FACTORS + 2)])
_PARENTS, _EXTENSIONS, _VARIANTS = 30, 60, 100
"""In one round."""

_SHAPES = {"line": 0.35, "power": 0.15, "step": 0.3, "hinge": 0.2}
_CONCENTRATION = 10
"""The prior's even spread over the inputs weighs as much as so many factors in use."""

_CELLS_KEPT = 10_000_000


class SplineFactors:
    """Those on offer, numbered input by input, and then any whose knot was moved. All folds share
    them, since they turn on the inputs alone."""

    def __init__(self, rows: Training) -> None:
        self.terms, self.inputs, self.shares = list[BasisTerm](), list[int](), list[float]()
        self._numbers, self._sorted = dict[BasisTerm, int](), np.sort(rows.values, axis=0)
        self.by_input, tables, bins, rare = list[range](), [], [], []
        for place, column in enumerate(rows.values.T):
            knots = _knots(self._sorted[:, place])
            bins.append(own := np.searchsorted(knots, column))
            counts, factors = np.bincount(own), _factors(place, knots.tolist())
            means, shapes = np.bincount(own, column) / counts, Counter(map(_shape, factors))
            total = sum(_SHAPES[shape] for shape in shapes)
            self.by_input.append(range(len(self.terms), len(self.terms) + len(factors)))
            for factor in factors:
                self._add(factor, _SHAPES[shape := _shape(factor)] / shapes[shape] / total)
            table = np.array([factor.alone(means) for factor in factors])
            tables.append(table - table[:, [counts.argmax()]])
            rare.append(own != counts.argmax())
        self.starts, self.log_shares = [own.start for own in self.by_input], np.log(self.shares)
        self.setting = [factor for place in rows.causes for factor in self.by_input[place]]
        places = np.transpose(bins) + np.cumsum([0, *(one.shape[1] for one in tables[:-1])])
        self.table = sparse.csr_array(sparse.block_diag(tables), dtype=np.float32)
        """[factor, bin]: its value at the bin's mean, less that in its input's commonest bin."""
        self.squares, kept = self.table.power(2), np.transpose(rare)
        cells = np.ones(kept.sum(), np.float32), places[kept], np.append(0, kept.sum(1).cumsum())
        self.bins = sparse.csr_array(cells, (len(places), self.table.shape[1]))
        """[row, bin], but for the commonest bins."""

    def moved(self, number: int, reach: float) -> int:
        """With its knot some rows further: from one to an eighth of all, as `reach` nears 1."""
        factor = self.terms[number]
        column = self._sorted[:, factor.input]
        rows = int((len(column) / 8) ** abs(reach))
        if reach > 0:
            at = int(column.searchsorted(factor.number, "right")) + rows - 1
        else:
            at = int(column.searchsorted(factor.number - 1e-9)) - rows
        knot = float(column[min(max(at, 0), len(column) - 1)])
        factor = factor._replace(number=knot + 1e-12 * (factor.shape == "below"))
        if factor not in self._numbers:
            self._add(factor, self.shares[number])
        return self._numbers[factor]

    def term(self, product: Product) -> BasisTerm:
        """The product as one term."""
        factors = sorted(self.terms[number] for number in product)
        return reduce(lambda rest, factor: factor._replace(times=rest), factors)

    def _add(self, factor: BasisTerm, share: float) -> None:
        self._numbers[factor] = len(self.terms)
        self.terms.append(factor)
        self.inputs.append(factor.input)
        self.shares.append(share)


class Products:
    """One chain's terms, on the rows in some `places`."""

    def __init__(
        self,
        factors: SplineFactors,
        rows: Training,
        places: Integers,
        generator: np.random.Generator,
    ) -> None:
        self.factors, self.rows, self.generator = factors, rows, generator
        self._bins = factors.bins[places].T
        self._column = lru_cache(_CELLS_KEPT // len(rows.target))(
            lambda factor: factors.terms[factor].of(rows.values).astype(np.float32)
        )

    def matrix(self, products: Sequence[Product]) -> NDArray[np.float32]:
        """A column of ones, and one for each product. Single precision is enough to choose by."""
        matrix = np.empty((len(products) + 1, len(self.rows.target)), np.float32)
        matrix[0] = 1
        for column, (first, *others) in zip(matrix[1:], products, strict=True):
            own = self._column(first)
            for factor in others:
                own = np.multiply(own, self._column(factor), column)
            if not others:
                column[:] = own
        return matrix.T

    def log_prior(self, pool: Sequence[Product], active: Sequence[Product]) -> Floats:
        """For each product, how many like it to expect beside the active ones."""
        known, width = set(active), len(self.factors.by_input)
        padded = np.array(
            [product + (-1,) * (_MOST_FACTORS + 1 - len(product)) for product in pool]
        )
        own, inputs = (
            np.array([product in known for product in pool]),
            np.take(self.factors.inputs, padded),
        )
        setting = (padded >= 0) & np.isin(inputs, self.rows.causes)
        plain = (padded >= 0) & ~setting
        uses = np.bincount(inputs[own][plain[own]], minlength=width) + _CONCENTRATION / width
        chances = np.where(
            setting, 1 / len(self.rows.causes), (uses[inputs] - own[:, None]) / uses.sum()
        )
        chances = np.where(padded < 0, 1, chances * np.take(self.factors.shares, padded))
        degrees = plain.sum(axis=1)
        chance = chances.prod(axis=1) * _FACTORIALS[degrees]
        extending = np.zeros(len(pool))
        for place, product in enumerate(pool):
            for at, rest in enumerate(combinations(product, len(product) - 1), 1):
                if rest in known:
                    extending[place] += chances[place, len(product) - at] / len(known)
        chance = np.where(padded[:, 1] < 0, chance, (chance + extending) / 2)
        kinds = 2 * degrees + setting.any(axis=1)
        alike = np.bincount(kinds, own)[kinds] - own
        return np.asarray(np.log(chance * (alike + 0.5 ** np.maximum(degrees - 1, 0))))

    def extensions(
        self, active: Sequence[Product], left: Floats, noise: float
    ) -> Iterator[Product]:
        """The products of some parents with any factor that explain most of what is `left`.

        Sums over the bins of each input score all factors at once.
        """
        parents, factors = self._parents(active), self.factors
        masses, pulls = np.array([self.rows.masses, self.rows.masses * left], np.float32)[..., None]
        matrix, count = self.matrix(parents[1:]), len(parents)
        both = np.hstack([matrix * pulls, matrix**2 * masses])
        sums, totals = self._bins @ both, both.sum(axis=0) + np.float32(1e-12)
        shared, crossed = np.split(factors.table @ sums, 2, axis=1)
        means, sizes = crossed / totals[count:], factors.squares @ sums[:, count:]
        spreads = np.abs(sizes - means * crossed) + 1e-3 * sizes + 1e-9
        gains = (shared - means * totals[:count]) ** 2 / spreads / (2 * noise)
        gains += gumbel(self.generator, gains.shape)
        gains += factors.log_shares[:, None] - [2.0 * len(self._bare(own)) for own in parents]
        best = np.argsort(-np.maximum.reduceat(gains, factors.starts), axis=None)
        for rank, at in enumerate(best[:_EXTENSIONS].tolist()):
            place, parent = divmod(at, count)
            numbers = factors.by_input[place]
            own = gains[numbers.start : numbers.stop, parent]
            for factor in own.argsort()[:-5:-1] if rank < _EXTENSIONS // 6 else [own.argmax()]:
                yield _times(parents[parent], numbers[factor])

    def variants(self, active: Sequence[Product]) -> Iterator[Product]:
        """Active products with a cause added or dropped, or with one factor changed."""
        count, factors = min(_VARIANTS, 8 * len(active)), self.factors
        for which, where, how, draw in self.generator.random((count, 4)).tolist():
            product = active[int(which * len(active))]
            factor = product[at := int(where * len(product))]
            rest, others = _without(product, at), factors.by_input[factors.inputs[factor]]
            if how < 0.25 and 0 < len(bare := self._bare(product)) < _MOST_FACTORS:
                setting = factors.setting[int(draw * len(factors.setting))]
                yield _times(bare, setting) if bare == product or how < 0.12 else bare
            elif how < 0.3 and rest:
                yield rest
            elif how < 0.6 or factors.terms[factor].shape == "power":
                yield _times(rest, others[int(draw * len(others))])
            else:
                yield _times(rest, factors.moved(factor, 2 * draw - 1))

    def _parents(self, active: Sequence[Product]) -> list[Product]:
        """The empty product, some causes, and some active products or parts of them."""
        generator, setting, starts = self.generator, self.factors.setting, self.factors.starts
        parents = [product for product in active if len(product) < _MOST_FACTORS]
        parents += [_without(product, at) for product in active for at in range(len(product))]
        parents += [(starts[i],) for i in generator.integers(len(starts), size=6)]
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

    def _bare(self, product: Product) -> Product:
        """Without its causes."""
        inputs, causes = self.factors.inputs, self.rows.causes
        return tuple([factor for factor in product if inputs[factor] not in causes])


def gumbel(generator: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Noise that makes the greatest of some log odds a draw from them."""
    return np.asarray(-np.log(generator.standard_exponential(shape, np.float32) + 1e-30))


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


def _times(product: Product, factor: int) -> Product:
    return tuple(sorted({*product, factor}))


def _without(product: Product, at: int) -> Product:
    return product[:at] + product[at + 1 :]
