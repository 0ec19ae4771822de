"""A mixed table's columns as the regressors of its families, and their sums over some rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.graphs.nodesets import NodeSet, members
from docause.stats.regression.glm import inverse_link
from docause.streams import tasks
from docause.streams.blocks import Piece
from docause.streams.schema import Schema
from docause.tables.table import Categorical, Table

_MOST_CELLS = 36
"""Categorical parents with more combinations than this don't interact."""
_ROWS_AT_ONCE, _FAMILIES_AT_ONCE = 8192, 32

Term = tuple[int, ...]
"""A product of lines."""
Numbers = NDArray[np.floating[Any]]


class Lines:
    """Each number standardised as in the sample, and an indicator of each state but the first."""

    def __init__(self, sample: Table) -> None:
        self.coded = [isinstance(column, Categorical) for column in sample.columns]
        sizes = [len(getattr(column, "states", "ab")) - 1 for column in sample.columns]
        ends = list(accumulate(sizes))
        self.of = [range(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        self.plain: list[Term] = [(), *((line,) for line in range(ends[-1]))]
        """The constant, and each line alone."""
        self._scales = {}
        for node, column in enumerate(sample.columns):
            if not isinstance(column, Categorical):
                unit = np.abs(column.values).max() or 1.0
                scaled = column.values / unit
                self._scales[node] = scaled.mean() * unit, (scaled.std() or 1.0) * unit

    def values(self, table: Table, rows: slice = slice(None)) -> Floats:
        """[line, row]."""
        found = np.empty((self.of[-1].stop, len(table.regime_codes[rows])))
        for node, (column, own) in enumerate(zip(table.columns, self.of, strict=True)):
            if isinstance(column, Categorical):
                found[own.start : own.stop] = (
                    column.codes[rows] == np.arange(1, len(own) + 1, dtype=np.int16)[:, None]
                )
            else:
                centre, scale = self._scales[node]
                np.divide(column.values[rows] - centre, scale, out=found[own.start])
        return found

    def groups(self, child: int, parents: NodeSet) -> list[list[Term]]:
        """The terms that the family has in any case, then groups that it has only if they pay.

        In so many rows, another column would stand in for an interaction or a bend in the odds.
        """
        nodes = list(members(parents))
        coded = [self.of[node] for node in nodes if self.coded[node]]
        groups: list[list[Term]] = [[(), *((line,) for node in nodes for line in self.of[node])]]
        if len(coded) > 1 and math.prod(len(own) + 1 for own in coded) <= _MOST_CELLS:
            sets = (
                some for size in range(len(coded) - 1) for some in combinations(coded, size + 2)
            )
            groups.append([term for some in sets for term in product(*some)])
        for node in nodes if self.coded[child] else ():
            groups += [[(*self.of[node],) * 2, (*self.of[node],) * 3]] * (not self.coded[node])
        return groups

    def terms(self, child: int, parents: NodeSet) -> list[Term]:
        """Those of all groups."""
        return [term for group in self.groups(child, parents) for term in group]


def design(lines: Numbers, terms: Sequence[Term]) -> Numbers:
    """[term, row], in the precision of the lines."""
    found = np.empty((len(terms), lines.shape[1]), lines.dtype)
    for row, term in zip(found, terms, strict=True):
        row[:] = lines[term[0]] if term else 1
        for line in term[1:]:
            row *= lines[line]
    return found


def chances(predictors: Numbers) -> tuple[Numbers, Numbers]:
    """Of each state but the first from its log odds, and each row's log normalising constant."""
    odds: Any = predictors
    if len(predictors) == 1:
        return inverse_link("logistic", odds)
    means, constants = inverse_link("multinomial", np.vstack([np.zeros_like(odds[0]), odds]))
    return means[1:], constants


@dataclass
class Gram:
    """Asks for the summed products of the terms from `first` on with all, in these regimes."""

    terms: list[Term]
    first: int
    regimes: NDArray[np.bool_]

    def summed(self, lines: Numbers) -> Numbers:
        """Over these rows."""
        values = design(lines, self.terms)
        return values[self.first :] @ values.T


@dataclass
class Odds:
    """A category's logistic regression in some regimes. `weights` is [line of the child, term]."""

    outputs: range
    terms: list[Term]
    regimes: NDArray[np.bool_]
    weights: Floats

    def summed(self, lines: Numbers) -> tuple[Numbers, list[Any]]:
        """The residuals of these rows, and their log-likelihood, gradient and information."""
        values, seen = design(lines, self.terms), lines[self.outputs.start : self.outputs.stop]
        predictors = self.weights.astype(lines.dtype) @ values
        means, constants = chances(predictors)
        fit = ((seen * predictors).sum(axis=0) - constants).sum()
        if len(seen) == 1:
            information = (values * (means * (1 - means))) @ values.T
        else:
            scaled = (means[:, None] * values).reshape(self.weights.size, -1)
            information, size = -(scaled @ scaled.T), len(values)
            for at, own in enumerate(np.split(scaled @ values.T, len(seen))):
                information[at * size : (at + 1) * size, at * size : (at + 1) * size] += own
        residuals = seen - means
        return residuals, [fit, residuals @ values.T, information]


def sum_up(
    schema: Schema, lines: Lines, grams: Sequence[Gram], odds: Sequence[Odds], piece: Piece
) -> list[Floats]:
    """A piece's sums: one for each Gram matrix, then for each logistic regression its three and
    its residuals' products with every line. Those are taken in single precision, in short runs."""
    totals: list[Any] = [np.zeros(())] * (len(grams) + 4 * len(odds))
    for table in tasks.kept_tables(schema, piece):
        for rows in (slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(table), _ROWS_AT_ONCE)):
            values, regimes = lines.values(table, rows), table.regime_codes[rows]
            found = [gram.summed(values[:, _kept(gram.regimes, regimes)]) for gram in grams]
            singles = values.astype(np.float32)
            for first in range(0, len(odds), _FAMILIES_AT_ONCE):
                found += _of_odds(odds[first : first + _FAMILIES_AT_ONCE], singles, regimes)
            totals = list(map(np.add, totals, found))
    return totals


def _of_odds(models: Sequence[Odds], lines: Numbers, regimes: NDArray[Any]) -> list[Numbers]:
    ends = list(accumulate(len(model.outputs) for model in models))
    residuals, found = np.zeros((ends[-1], len(regimes)), lines.dtype), []
    for model, own in zip(models, np.split(residuals, ends[:-1]), strict=True):
        kept = _kept(model.regimes, regimes)
        own[:, kept], sums = model.summed(lines[:, kept])
        found.append(sums)
    products = np.split(residuals @ lines.T, ends[:-1])
    return [one for sums, own in zip(found, products, strict=True) for one in (*sums, own)]


def _kept(wanted: NDArray[np.bool_], regimes: NDArray[Any]) -> slice | NDArray[np.bool_]:
    return slice(None) if wanted.all() else wanted[regimes]
