"""Drawing rows from a network, one variable at a time with parents first."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, LimitError
from docause.base.kernel import kernel
from docause.base.names import in_order
from docause.models.junction_tree.triangulation import Integers, Reals
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.model import Model, normal
from docause.models.unseen import sampling_error
from docause.tables.table import MISSING, Categorical, Column, Continuous, Regime, Table

MAX_CELLS = 2 * 10**9
_PILOT_ROWS = 4000
_FEW_STATES = 16


def sample(model: Model, rows: int, regime: Regime, seed: int) -> Table:
    """Rows under one regime. Cells that would be made up are blank, unless they are negligible."""
    check_whole(rows, seed)
    columns = draw(model, rows, _own_seed(model, regime, seed))
    notes = tuple(_blank_unseen(model, columns))
    table = Table.of([columns[variable] for variable in model.variables], regime)
    return replace(table, source=f"the sample of {model.name or 'the network'}", notes=notes)


def _own_seed(model: Model, regime: Regime, seed: int) -> int:
    """A stream for each intervention. A shared one would repeat the noise of the observed rows."""
    for name in regime.cut + regime.shifted:
        own = model.mechanisms[name]
        setting = own.probabilities if isinstance(own, ConditionalTable) else own.intercepts
        seed = int(seed) << 32 | zlib.crc32(ascii((name, setting.round(6).tolist())).encode())
    return seed


def regime_of(do: Mapping[str, object]) -> Regime:
    """A new mechanism is a soft intervention; anything else cuts the variable off."""
    soft = [name for name in do if isinstance(do[name], ConditionalTable | LinearGaussian)]
    return Regime(in_order(do.keys() - soft), in_order(soft))


def randomised(model: Model, variable: str) -> LinearGaussian:
    """A continuous variable set at random, with about the mean and spread that it has unaided."""
    column = draw(model, _PILOT_ROWS, 0)[variable]
    assert isinstance(column, Continuous)
    return normal(variable, float(column.values.mean()), float(column.values.var()))


def draw(model: Model, rows: int, seed: int) -> dict[str, Column]:
    """A column for each variable. The order of declaration changes nothing."""
    check_whole(rows, seed)
    if rows * (len(model.tables) + 4 * len(model.lines) + 10) > MAX_CELLS:
        raise LimitError(
            f"{rows:,} rows of {len(model.variables):,} variables need more than the limit of "
            f"{2 * MAX_CELLS // 10**9} GB; draw them in parts, each with its own seed"
        )
    generator = np.random.Generator(np.random.SFC64(seed))
    columns: dict[str, Column] = {}
    uniform, lines = np.empty(rows), np.empty(rows, np.int64)
    codes = iter(np.empty((len(model.tables), rows), np.int16))
    for node in model.graph.order:
        own = model.mechanisms[model.graph.nodes[node]]
        find_lines(own, columns, lines)
        if isinstance(own, ConditionalTable):
            sums = own.probabilities.reshape(-1, len(own.states)).cumsum(axis=1)
            drawn = next(codes)
            _draw_states(
                (sums / sums[:, -1:]).ravel(),
                len(own.states),
                lines,
                generator.random(out=uniform),
                drawn,
            )
            columns[own.variable] = Categorical(own.variable, own.states, drawn)
        else:
            noise = generator.standard_normal(rows) * np.sqrt(own.variances).ravel()[lines]
            columns[own.variable] = Continuous(own.variable, heights(own, columns, lines) + noise)
    return columns


def check_whole(rows: object, seed: object) -> None:
    """Refuse a number of rows or a seed that can't be one."""
    for what, value in (("the number of rows", rows), ("the seed", seed)):
        if not isinstance(value, Integral) or value < 0:
            raise InputError(f"{what} must be a whole number, 0 or more, not {value!r}")


def find_lines(own: Mechanism, columns: Mapping[str, Column], lines: Integers) -> Integers:
    """Write each row's combination of the categorical parents into `lines`, as a flat index."""
    lines.fill(0)
    for parent in own.parents:
        if isinstance(column := columns[parent], Categorical):
            _append_axis(lines, column.codes, len(column.states))
    return lines


def heights(own: LinearGaussian, columns: Mapping[str, Column], lines: Integers) -> Reals:
    """The mean of a continuous variable in each row, given its parents."""
    result = own.intercepts.ravel()[lines]
    for place, parent in enumerate(own.inputs):
        column, weights = columns[parent], own.weights[..., place].ravel()
        assert isinstance(column, Continuous)
        result += (weights[lines] if own.switches else weights) * column.values
    return result


def _blank_unseen(model: Model, columns: dict[str, Column]) -> Iterator[str]:
    """Blank the cells drawn from fillers, where those are more than the fit's sampling error."""
    drawn, blank = dict(columns), dict[str, NDArray[np.bool_]]()
    for node in model.graph.order:
        own = model.mechanisms[model.graph.nodes[node]]
        column = drawn[own.variable]
        masks = [blank[parent] for parent in own.parents if parent in blank]
        if own.counts is not None and own.unseen.any() and len(column):
            made_up = own.unseen.ravel()[find_lines(own, drawn, np.empty(len(column), np.int64))]
            if made_up.mean() > sampling_error(own.counts.sum()):
                masks.append(made_up)
                yield (
                    f"{own.variable} and its effects are blank in {made_up.sum():,} rows: no "
                    "fitted row showed its parents in those states"
                )
        if masks:
            mask = blank[own.variable] = np.logical_or.reduce(masks)
            columns[own.variable] = (
                replace(column, codes=np.where(mask, np.int16(MISSING), column.codes))
                if isinstance(column, Categorical)
                else replace(column, values=np.where(mask, np.nan, column.values))
            )


@kernel
def _append_axis(lines: Integers, codes: NDArray[np.int16], size: int) -> None:
    for row in range(len(lines)):
        lines[row] = lines[row] * size + codes[row]


@kernel
def _draw_states(
    cells: Reals, states: int, lines: Integers, uniform: Reals, drawn: NDArray[np.int16]
) -> None:
    """The first state whose running sum passes the uniform number."""
    for row in range(len(drawn)):
        drawn[row] = 0
    for state in range(states - 1 if states <= _FEW_STATES else 0):  # no branch to mispredict
        for row in range(len(drawn)):
            drawn[row] += cells[np.uint64(lines[row] * states + state)] <= uniform[row]
    for row in range(len(drawn) if states > _FEW_STATES else 0):
        low, span = 0, states
        while span > 1:
            half = span >> 1
            low += half * (cells[np.uint64(lines[row] * states + low + half - 1)] <= uniform[row])
            span -= half
        drawn[row] = low
