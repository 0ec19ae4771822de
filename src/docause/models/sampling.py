"""Ancestral sampling: drawing rows from a DAG's mechanisms, parents first."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from numbers import Integral
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, LimitError
from docause.base.names import in_order
from docause.models.mechanisms import (
    CategoricalMechanism,
    ConditionalTable,
    LinearGaussian,
    Mechanism,
    Values,
)
from docause.models.model import Model, normal
from docause.models.unseen import LARGEST_ERROR, sampling_error
from docause.tables.table import MISSING, Categorical, Column, Continuous, Regime, Table

MAX_CELLS = 2 * 10**9
_PILOT_ROWS = 4000


def ancestral(
    mechanisms: Iterable[Mechanism],
    values: dict[str, NDArray[Any]],
    rows: int,
    generator: np.random.Generator,
) -> dict[str, NDArray[Any]]:
    """Put new outcomes of each mechanism in turn into `values`, which may hold other parents."""
    for own in mechanisms:
        values[own.variable] = own.outcome(values, own.new_noise(generator, rows))
    return values


def sample(model: Model, rows: int, regime: Regime, seed: int) -> Table:
    """Rows under one regime. Cells that would be made up are missing, unless they are few."""
    check_whole(rows, seed)
    values = draw(model, rows, _own_seed(model, regime, seed))
    unknown = {
        name: np.broadcast_to(marked, rows)
        for name, marked in extrapolated(model, values).items()
        if marked.mean() > sampling_error(model.mechanisms[name].fitted_rows)
    }
    notes = tuple(
        f"{name} and its effects are missing in {marked.sum():,} rows: no fitted row showed its "
        "parents with such values"
        for name, marked in unknown.items()
    )
    missing = passed_down(model, unknown)
    columns = [_column(own, values[v], missing.get(v)) for v, own in model.mechanisms.items()]
    table = Table.of(columns, regime)
    return replace(table, source=f"the sample of {model.name or 'the network'}", notes=notes)


def _own_seed(model: Model, regime: Regime, seed: int) -> int:
    """A stream for each intervention. A shared one would repeat the noise of the observed rows."""
    for name in regime.cut + regime.shifted:
        own = model.mechanisms[name]
        if isinstance(own, ConditionalTable | LinearGaussian):
            setting = own.probabilities if isinstance(own, ConditionalTable) else own.intercepts
        else:
            setting = model.regressions[name].predictor.coefficients
        seed = int(seed) << 32 | zlib.crc32(ascii((name, setting.round(6).tolist())).encode())
    return seed


def regime_of(do: Mapping[str, object]) -> Regime:
    """A new mechanism is a soft intervention; anything else cuts the variable off."""
    soft = [name for name in do if isinstance(do[name], Mechanism)]
    return Regime(in_order(do.keys() - soft), in_order(soft))


def randomised(model: Model, variable: str) -> LinearGaussian:
    """A continuous variable set at random, with about the mean and spread that it has unaided."""
    values = draw(model, _PILOT_ROWS, 0)[variable]
    return normal(variable, float(values.mean()), float(values.var()))


def draw(model: Model, rows: int, seed: int) -> dict[str, NDArray[Any]]:
    """Each variable's values. The order of declaration changes nothing."""
    check_whole(rows, seed)
    if rows * (4 * len(model.variables) - 3 * len(model.states) + 10) > MAX_CELLS:
        raise LimitError(
            f"{rows:,} rows of {len(model.variables):,} variables need more than the limit of "
            f"{2 * MAX_CELLS // 10**9} GB; draw them in parts, each with its own seed"
        )
    generator = np.random.Generator(np.random.SFC64(seed))
    ordered = (model.mechanisms[model.graph.nodes[node]] for node in model.graph.order)
    return ancestral(ordered, {}, rows, generator)


def check_whole(rows: object, seed: object) -> None:
    """Refuse a number of rows or a seed that can't be one."""
    for what, value in (("the number of rows", rows), ("the seed", seed)):
        if not isinstance(value, Integral) or value < 0:
            raise InputError(f"{what} must be a whole number, 0 or more, not {value!r}")


def extrapolated(model: Model, values: Values) -> dict[str, NDArray[np.bool_]]:
    """For each variable that has any, the rows in which its own mechanism extrapolates.

    A regression still has something to go by there, so a few such rows don't count.
    """
    found = {
        v: own.extrapolates(values) for v, own in model.mechanisms.items() if own.counts is not None
    }
    return {
        name: rows
        for name, rows in found.items()
        if rows.sum() > len(rows) * LARGEST_ERROR * (name in model.regressions)
    }


def passed_down(
    model: Model, rows: Mapping[str, NDArray[np.bool_]]
) -> dict[str, NDArray[np.bool_]]:
    """Each variable's marked rows joined with those of its ancestors."""
    found = dict(rows)
    for own in model.above(model.variables) if rows else ():
        if masks := [found[name] for name in (own.variable, *own.parents) if name in found]:
            found[own.variable] = reduce(or_, masks)
    return found


def _column(own: Mechanism, values: NDArray[Any], missing: NDArray[np.bool_] | None) -> Column:
    if isinstance(own, CategoricalMechanism):
        codes = values if missing is None else np.where(missing, np.int16(MISSING), values)
        return Categorical(own.variable, own.states, codes)
    return Continuous(
        own.variable, values if missing is None else np.where(missing, np.nan, values)
    )
