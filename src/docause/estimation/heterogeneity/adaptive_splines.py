"""Bayesian MARS (Denison, Mallick and Smith 1998): draws of the terms that a regression needs.

In each round the active terms and some proposals form a pool, and a Gibbs sampler on its Gram
matrix swaps them in and out. Proposals favour terms that fit, so the posterior is approximate.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dger

from docause.base.arrays import Floats
from docause.estimation.heterogeneity.products import Product, Products, gumbel
from docause.estimation.heterogeneity.training import FLAT, Ridges, Training
from docause.stats.regression.bases import BasisTerm, design
from docause.stats.regression.least_squares import WeightedLeastSquares

_MOST_ROUNDS, _SWEEPS = 30, 4
_SETTLED = 20.0
"""A chain ends once the kept rounds have gained less than this in log-likelihood."""

_PRECISE = 3e-3
"""With less of the variance left than this, a Gram matrix needs double precision."""

_ROUNDING = 30
"""In units of the last digit: a ridge that keeps collinear terms' Gram matrix positive."""

_REACH = 3
"""How far a term may go past its fitted values, in multiples of their range."""

_MOST_TERMS = 150
_FEWEST_ROWS = 8
"""In which a term isn't zero."""


def adaptive_splines(products: Products, lines: Sequence[int]) -> Ridges:
    """One chain's draws. Each has the causes and the inputs `lines` as linear terms."""
    rows, factors = products.rows, products.factors
    fixed: list[Product] = [(factors.starts[place],) for place in (*rows.causes, *lines)]
    active, slab, drawn = list[Product](), 0.05, list[dict[Product, float]]()
    noises: list[float] = []
    while len(noises) < _MOST_ROUNDS and not _has_settled(noises, len(rows.target)):
        fit = WeightedLeastSquares(
            products.matrix(fixed + active).astype(float), rows.target, rows.masses, ridge=1e-4
        )
        noise = max(float(np.average(fit.loo_residuals**2, weights=rows.masses)), 1e-8)
        noises.append(noise)
        proposed = *products.extensions(active, fit.residuals, noise), *products.variants(active)
        pool = list(dict.fromkeys([*fixed, *active, *proposed]))
        sampler = _Pool(products.matrix(pool), rows, fit.loo_residuals, noise)
        prior = products.log_prior(pool, active)
        for places in sampler.draws(len(fixed), len(active), prior, slab, products.generator):
            active = [pool[place - 1] for place in places]
            ridges = (noise / slab * (sampler.variances * sampler.inflation)[places]).tolist()
            drawn.append(dict.fromkeys(fixed, FLAT) | dict(zip(active, ridges, strict=True)))
        slab = (0.02 + sampler.second_moments(places).sum()) / (1 + len(places))
    drawn = drawn[-_kept(len(noises)) * _SWEEPS :]
    used = list(dict.fromkeys(product for one in drawn for product in one))
    penalties = np.array([[FLAT, *(one.get(own, math.inf) for own in used)] for one in drawn])
    seen = products.matrix(used)
    reach = _REACH * np.ptp(seen, axis=0)
    limits = seen.min(axis=0) - reach, seen.max(axis=0) + reach
    return Ridges(partial(_design, [*map(factors.term, used)], limits), penalties)


def _design(terms: list[BasisTerm], limits: tuple[Floats, Floats], values: Floats) -> Floats:
    """A product that was slight in every fitted row can be huge in a new one, so it has limits."""
    matrix = design(values, terms)
    return matrix.clip(*limits, out=matrix)


def _has_settled(noises: Sequence[float], rows: int) -> bool:
    earlier = noises[: -_kept(len(noises))]
    return len(earlier) > 1 and rows / 2 * math.log(min(earlier) / min(noises)) < _SETTLED


def _kept(rounds: int) -> int:
    """The longer a chain took to find its terms, the longer it waits for more."""
    return max(3, 1 + rounds // 3)


class _Pool:
    """The Gram matrix of the target, in place 0, and of some terms, swept on those in use."""

    def __init__(self, matrix: NDArray[Any], rows: Training, errors: Floats, noise: float) -> None:
        """Takes the matrix over."""
        matrix = matrix.astype(np.float64) if noise < _PRECISE else matrix
        matrix[:, 0], roots = rows.target, np.sqrt(rows.masses).astype(matrix.dtype)
        common = (matrix != 0).view(np.int8).sum(axis=0, dtype=np.int32) >= _FEWEST_ROWS
        matrix -= roots**2 @ matrix / (roots @ roots)
        matrix *= roots[:, None]
        gram = (matrix.T @ matrix).astype(np.float64)
        gram[np.diag_indices_from(gram)] *= 1 + _ROUNDING * float(np.finfo(matrix.dtype).eps)
        sizes = gram.diagonal() + 1e-9
        self.usable, self.variances = common & (sizes > 1e-6), sizes / len(matrix)
        self.gram = gram / np.sqrt(np.outer(self.variances, self.variances)) / noise
        least = noise + rows.clustered_noise(matrix)
        self.inflation = np.maximum(_sandwich(matrix, sizes, errors * roots, rows), least) / noise

    def second_moments(self, places: list[int]) -> Floats:
        """Of the coefficients in use, with their terms standardised."""
        return np.asarray(self.gram[places, 0] ** 2 + np.abs(self.gram[places, places]))

    def draws(
        self, fixed: int, count: int, prior: Floats, slab: float, generator: np.random.Generator
    ) -> Iterator[list[int]]:
        """The places in use after each sweep. At first they are the `count` after the fixed ones.

        Each of them, and each of some empty slots, is drawn anew from all terms or none.
        """
        gram, half = self.gram, 0.5 / self.inflation
        gram[np.diag_indices_from(gram)] += np.where(np.arange(len(gram)) > fixed, 1 / slab, 1e-2)
        prior = np.append(0, prior) + np.log(self.inflation / slab) / 2
        prior[: fixed + 1] = prior[~self.usable] = -np.inf
        active = list(range(fixed + 1, fixed + 1 + count))
        for place in range(1, fixed + 1 + count):
            self._sweep(place)
        free = prior.copy()
        free[active] = -np.inf

        def log_odds(sizes: Floats, shared: Floats) -> Floats:
            sizes = np.abs(sizes)
            return np.asarray(shared * shared * half / sizes - np.log(sizes) / 2 + free)

        adding = None  # the odds for an empty slot, until a term comes or goes
        for _ in range(_SWEEPS):
            spare = min(max(len(active) // 2, 6), _MOST_TERMS - len(active))
            slots, empty = active + [0] * spare, math.log(max(spare, 1))
            noises = gumbel(generator, (len(slots), len(gram)))
            for slot, noise in zip(generator.permutation(len(slots)).tolist(), noises, strict=True):
                if old := slots[slot]:
                    ratios = gram[old] / (pivot := gram[old, old])
                    sizes = gram.diagonal() - gram[old] * ratios
                    shared = gram[0] - gram[old, 0] * ratios
                    sizes[old], shared[old], free[old] = 1 / pivot, ratios[0], prior[old]
                    odds = log_odds(sizes, shared)
                else:
                    odds = adding = log_odds(gram.diagonal(), gram[0]) if adding is None else adding
                odds[0] = empty
                slots[slot] = new = int((odds + noise).argmax())
                free[new] = -np.inf
                for place in filter(None, (old, new) if new != old else ()):
                    self._sweep(place)
                    adding = None
            yield (active := list(filter(None, slots)))

    def _sweep(self, place: int) -> None:
        """Take a term in or out: the sweep operator (Goodnight 1979)."""
        gram, row = self.gram, self.gram[place].copy()
        dger(-1 / row[place], row, row, a=gram.T, overwrite_a=True)
        gram[place] = gram[:, place] = row / abs(row[place])
        gram[place, place] = -1 / row[place]


def _sandwich(matrix: NDArray[Any], sizes: Floats, errors: Floats, rows: Training) -> Floats:
    """For each column, the noise that its slope would feel: by the jackknife over rows or clusters.

    Without it, a term would be taken for fitting a few noisy rows, or one cluster.
    """
    parts = rows.by_cluster(matrix * errors[:, None].astype(matrix.dtype))
    shares = rows.by_cluster(np.square(matrix, out=matrix))
    shares /= sizes.astype(matrix.dtype)
    parts -= shares * parts.sum(axis=0)
    parts /= np.subtract(1.001, shares, out=shares)
    return np.asarray(np.einsum("ij,ij->j", parts, parts) / sizes)
