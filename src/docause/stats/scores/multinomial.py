"""The scores of a count table: BDeu (Heckerman, Geiger and Chickering 1995), K2 (Cooper and
Herskovits 1992), BIC (Schwarz 1978), qNML (Silander et al. 2018) and a mixture of Dirichlet priors.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from docause.base.arrays import Integers
from docause.native.entries import Entry, Record
from docause.native.scores.additive import Either, of_either
from docause.native.scores.multinomial import (
    FLAT_WEIGHTS,
    GRAIN,
    MAX_CELLS,
    PRIORS,
    SCRATCH_SIZE,
    TABULATED,
    Classical,
    DirichletMixture,
    Likelihood,
    dirichlet,
    mixed_dirichlet,
    penalised,
    tabulate_rising,
)

_CENTRED_WEIGHTS = (0.5, 2.5, 10.0, 40.0)
"""The same on average, for the priors that are centred on the child's margin."""


@dataclass(frozen=True)
class MultinomialScore:
    """An entry, the record that it reads, and the nats that each parent costs."""

    entry: Entry
    record: Record
    edge_penalty: float

    def score(self, child: int, parents: Sequence[int], counts: Integers) -> float:
        """The score of a table with an axis for each parent, in order, and last the child's."""
        if counts.size > MAX_CELLS:
            return -math.inf
        table = np.ascontiguousarray(counts, np.int64).reshape(-1, counts.shape[-1])
        own, lines = np.array(parents, np.int64), np.arange(len(table))
        scratch = np.empty(SCRATCH_SIZE, np.int64)
        fit = self.entry(
            self.record.address, child, own, len(own), table, len(table), lines, scratch
        )
        return fit - self.edge_penalty * len(own)


def bdeu(sizes: Sequence[int], sample_size: float, edge_penalty: float) -> MultinomialScore:
    """The marginal likelihood with `sample_size` imagined rows spread over the table."""
    fields = Classical(np.array(sizes, np.int64), float(sample_size), 0.0)
    return MultinomialScore(dirichlet, Record(fields), edge_penalty)


def k2(sizes: Sequence[int], edge_penalty: float) -> MultinomialScore:
    """The marginal likelihood with one imagined row in each cell (Cooper and Herskovits 1992)."""
    fields = Classical(np.array(sizes, np.int64), 0.0, 1.0)
    return MultinomialScore(dirichlet, Record(fields), edge_penalty)


def bic(
    sizes: Sequence[int], edge_penalty: float, *, normalised: bool = False, crowding: float = 0.0
) -> MultinomialScore:
    """The likelihood less half the log of the rows for each parameter.

    If `normalised`, less the regret of the normalised maximum likelihood instead: qNML
    (Silander, Leppä-aho, Jääsaari and Roos 2018). That hardly grows once a table has a cell for
    each row, so each parameter beyond half the rows may cost `crowding` nats more.
    """
    small = np.arange(8 * TABULATED)
    entropies = np.rint(small * np.log(np.maximum(small, 1)) * GRAIN) / GRAIN
    fields = Likelihood(np.array(sizes, np.int64), normalised, float(crowding), entropies)
    return MultinomialScore(penalised, Record(fields), edge_penalty)


def adaptive(
    margins: Sequence[Integers], edge_penalty: float, worth: float = 1.0
) -> MultinomialScore:
    """The marginal likelihood under a mixture of Dirichlet priors, from sharp tables to flat ones.

    Each family so finds its own prior: a nearly deterministic one pays little for its empty cells,
    and a weak parent pays little for lines that stay close to the child's margin. One more
    part says that all states are equally likely: a table with a row to a line says so at no cost,
    and an evenly spread variable would otherwise take any parents that make its table sparse.
    Each row counts as `worth` rows.
    """
    sizes = np.array([len(margin) for margin in margins], np.int64)
    totals = np.cumsum(sizes + 1) - 1
    seen = np.concatenate([np.zeros(0), *margins]) + 0.5
    scale = np.repeat(sizes / np.add.reduceat(seen, np.cumsum(sizes) - sizes), sizes)
    shares = np.insert(seen * scale, np.cumsum(sizes), sizes)
    flat = np.insert(np.ones(len(seen)), np.cumsum(sizes), sizes)
    weights = np.hstack([np.outer(flat, FLAT_WEIGHTS), np.outer(shares, _CENTRED_WEIGHTS)])
    rising, offsets = np.empty((len(weights), TABULATED, PRIORS)), np.zeros_like(weights)
    chances = np.full(PRIORS, np.rint(-math.log(PRIORS + 1) * GRAIN) / GRAIN)
    fields = DirichletMixture(
        sizes, totals - sizes, weights, rising, offsets, chances, float(worth)
    )
    record = Record(fields)
    tabulate_rising(record.address, len(weights))
    return MultinomialScore(mixed_dirichlet, record, edge_penalty)


def or_additive(full: MultinomialScore, sizes: Sequence[int], most_cells: int) -> MultinomialScore:
    """Even odds on `full` and on the additive model, for each family of two or more parents.

    A table of over `most_cells` cells is left to `full`, since the fit visits each many times.
    """
    fields = Either(np.array(sizes, np.int64), full.entry.address, full.record.address, most_cells)
    return MultinomialScore(of_either, Record(fields, needs=full), full.edge_penalty)
