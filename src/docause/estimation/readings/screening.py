"""A query's value under each of many adjustment sets, roughly, from one Gram matrix.

This only says which sets differ enough to be estimated properly, and how much the others vary.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.numeric_states import cell_numbers
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members
from docause.identification.query import Mention, Query, as_number, state_index
from docause.stats.regression.columns import column_basis
from docause.stats.subsampling import sampled
from docause.tables.table import Categorical, Column, Table

_MOST_ROWS = 50_000
_MOST_STATES = 32
_KNOTS = (1 / 3, 2 / 3)


class Screen(NamedTuple):
    """The values [ordering, row of the answer], and one row's typical standard error."""

    values: Floats
    error: float


def screened(
    table: Table,
    graph: Graph,
    query: Query,
    causes: Sequence[int],
    covariates: NodeSet,
    befores: Sequence[tuple[NodeSet, ...]],
    always: Sequence[Column] = (),
) -> Screen:
    """By additive regression of the outcome on each cause and the `covariates` before it."""
    names, outcome = graph.nodes, query.terms[0].outcomes[0]
    own = [table[names[node]] for node in (*causes, *members(covariates))]
    rows = Table((table[outcome.variable], *own, *always), table.regimes, table.regime_codes)
    usable = ~np.logical_or.reduce([c.missing for c in rows.columns[: len(causes) + 1]])
    rows = rows.take(usable & ~rows.rows_where_cut(outcome.variable))
    if len(rows) < 2:
        return Screen(np.zeros((len(befores), 1)), 1.0)
    y, *columns = sampled(rows, _MOST_ROWS).columns  # in an order that their values fix
    response = _response(y, outcome, query.terms[0].kind)
    unit = np.abs(response).max() or 1.0
    level = (response / unit).mean(axis=1)
    response = response / unit - level[:, None]
    nodes = [*causes, *members(covariates), *[-1] * len(always)]
    bases = [column_basis(column, _KNOTS)[:_MOST_STATES] for column in columns]
    owners = np.repeat(nodes, list(map(len, bases)))
    design = np.concatenate(bases)
    design -= design.mean(axis=1, keepdims=True)
    gram, moments = design @ design.T, design @ response.T
    gram[np.diag_indices_from(gram)] += 1e-6 * len(y)
    distinct = list(dict.fromkeys(befores))
    settings = [
        [_set_to(column, design[owners == cause], term.do) for term in query.terms]
        for cause, column in zip(causes, columns, strict=False)
    ]
    solvers, error = [], 0.0
    for place, (cause, ways) in enumerate(zip(causes, settings, strict=True)):
        sets = [before[place] | 1 << cause for before in distinct]
        kept = np.array([[node < 0 or own >> node & 1 for node in nodes] for own in sets], bool)
        kept = np.repeat(kept, list(map(len, bases)), axis=1)
        matrices = np.where(kept[:, :, None] & kept[:, None, :], gram, np.eye(len(gram)))
        sides = np.hstack([moments[:, :1], np.eye(len(gram))[:, owners == cause]])
        solved = np.linalg.solve(matrices, sides * kept[:, :, None])
        left = np.square(response[0]).sum() - solved[:, :, 0] @ moments[:, 0]
        contrast = ways[0][0] - (len(ways) > 1) * ways[-1][0]
        variances = left * (solved[:, owners == cause, 1:] @ contrast @ contrast)
        error += float(np.median(np.abs(variances))) / len(y)
        solved[[bool(own >> graph.index[outcome.variable] & 1) for own in sets]] = 0
        solvers.append(solved[:, :, 1:].transpose(0, 2, 1))
    slopes = _held_apart(solvers, [gram[:, owners == cause] for cause in causes], moments)
    # The model is additive, so causes that range may do so side by side.
    steps = np.arange(max(len(way) for ways in settings for way in ways))
    terms = level + sum(
        np.array([way[steps % len(way)] @ own for way in ways])
        for ways, own in zip(settings, slopes, strict=True)
    )
    error = np.sqrt(error + (len(query.terms) == 1) * response[0].var() / len(y))
    if query.ratio:
        unit = 1 / (float(np.abs(terms[1]).mean()) or 1.0)
        values = terms[0] / np.where(terms[1] == 0, np.inf, terms[1])
    else:
        values = np.tensordot(query.signs, terms, 1) * unit
    where = {before: place for place, before in enumerate(distinct)}
    values = values.reshape(len(distinct), -1)[[where[before] for before in befores]]
    return Screen(values, float(error * unit))


def _held_apart(
    solvers: Sequence[Floats], crossed: Sequence[Floats], moments: Floats
) -> list[Floats]:
    """Each cause's slopes [ordering, term, response] while the others are set too.

    The later causes' effects are first taken off the outcome, as in sequential g-estimation
    (Vansteelandt 2009). An earlier one is in the regression, so taking it off changes nothing.
    """
    slopes = [solver @ moments for solver in solvers]
    for _ in solvers[1:]:
        effects = [own @ slope for own, slope in zip(crossed, slopes, strict=True)]
        rest = moments - sum(effects)
        slopes = [solver @ (rest + own) for solver, own in zip(solvers, effects, strict=True)]
    return slopes


def _response(column: Column, outcome: Mention, kind: str) -> Floats:
    """[row of the answer, row]: that of which the query asks the mean."""
    if isinstance(column, Categorical) and kind == "P" and outcome.sign == "=":
        return np.asarray(column.codes == _states(column, outcome.value)[:, None], np.float64)
    numbers = np.nan_to_num(cell_numbers(column))
    return np.asarray(numbers if outcome.sign == "=" else outcome.passes(numbers), np.float64)[None]


def _set_to(column: Column, basis: Floats, do: Sequence[Mention]) -> Floats:
    """[row of the answer, term]: a cause's centred basis at the value that it is set to."""
    if (named := next((one for one in do if one.variable == column.name), None)) is None:
        return np.zeros((1, len(basis)))
    if isinstance(column, Categorical) and not named.is_shift:
        rows = [column.codes == state for state in _states(column, named.value)]
        return np.array([basis[:, own].sum(axis=1) / max(own.sum(), 1) for own in rows])
    order = np.argsort(numbers := np.nan_to_num(cell_numbers(column)))
    doses = named.applied(numbers) if named.is_shift else as_number(named.value or "") or 0.0
    return np.array([[np.mean(np.interp(doses, numbers[order], term[order])) for term in basis]])


def _states(column: Categorical, value: str | None) -> NDArray[np.intp]:
    """The state that is named, or all. One that no row shows is left to the estimator to judge."""
    try:
        return np.array([state_index(column.name, value or "", column.states)])
    except ValueError:
        return np.arange(min(len(column.states), _MOST_STATES))
