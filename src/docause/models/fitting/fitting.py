"""The parameters of a DAG, from observed and experimental rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from docause.base.errors import InputError, LimitError
from docause.base.names import in_order
from docause.graphs.graph import Graph
from docause.models.fitting.categorical_em import IncompleteTables
from docause.models.fitting.em import fit_by_em
from docause.models.fitting.linear_gaussian import IncompleteGaussians, fit_linear_gaussian
from docause.models.fitting.regressions import fit_logistic, fit_numeric
from docause.models.fitting.switching import IncompleteSwitches
from docause.models.imputation import Imputer
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.models.network import Network
from docause.models.regressions import Regression
from docause.stats.counts import Counts
from docause.tables.table import Categorical, Column, Continuous, Regime, Table

MAX_PARAMETERS = 30_000_000
MAX_MAGNITUDE = 1e90
_SWEEPS = 30
_ROWS_FOR_EACH_PARAMETER = 20


def fit(dag: Graph, table: Table, *, prior: float = 0.0, linear: bool = True) -> Network:
    """Maximum likelihood, or the posterior mean with `prior` rows spread evenly over each table.

    A row in which a variable was set or shifted says nothing of that variable's own mechanism.
    Numbers are linear Gaussian if they are to be `linear`, or else unless the rows refute it.
    """
    if not isinstance(prior, Real) or not 0 <= prior < math.inf:
        raise InputError(f"the prior is a number of rows, 0 or more, not {prior!r}")
    _check_dag(dag)
    regimes = tuple(Regime(in_order(regime.cut + regime.shifted)) for regime in table.regimes)
    data = replace(table.select(dag.nodes), regimes=regimes)
    _check_columns(dag, data, linear)
    fitted = _from_complete_families(dag, data, prior, linear)
    if any(map(_has_missing, data.columns)):
        fitted = _completed(dag, data, fitted, prior, linear)
    place = {name: column for column, name in enumerate(table.names)}
    return Network(sorted(fitted, key=lambda own: place[own.variable]))


def fit_family(dag: Graph, table: Table, name: str) -> Mechanism:
    """One mechanism, from the rows that show its family and in which it was left alone.

    Where categorical parents have too many combinations for the rows, they enter a regression.
    """
    family = [table[own] for own in (*dag.parents(name), name)]
    touched = np.array([name in one.cut + one.shifted for one in table.regimes])
    rows = ~(touched[table.regime_codes] | np.any([own.missing for own in family], axis=0))
    if not rows.any():
        raise InputError(f"{table.source}: no row shows {name} left alone, with all its causes")
    *parents, child = family = [own.take(rows) for own in family]
    sizes = [len(own.states) for own in parents if isinstance(own, Categorical)]
    each = _ROWS_FOR_EACH_PARAMETER * (1 + len(parents) - len(sizes))
    sparse = len(sizes) > 1 and math.prod(sizes) * each > len(child)
    data = Table.of(family)
    if isinstance(child, Continuous):
        lines = None if sparse else fit_linear_gaussian(dag, data, name)
        return fit_numeric(child, parents, None if lines and lines.unseen.any() else lines)
    if sparse or len(sizes) < len(parents):
        return fit_logistic(child, parents)
    counts = Counts(data).table(range(len(family)))
    return ConditionalTable.estimated(name, child.states, data.names[:-1], counts)


def _from_complete_families(dag: Graph, data: Table, prior: float, linear: bool) -> list[Mechanism]:
    """Each mechanism from the rows that show the variable and all its parents."""
    coded = data.select(c.name for c in data.columns if isinstance(c, Categorical))
    counter, index = Counts(coded), {name: place for place, name in enumerate(coded.names)}
    fitted: list[Mechanism] = []
    for column in data.columns:
        name, parents = column.name, tuple(dag.parents(column.name))
        if isinstance(column, Categorical) and all(parent in index for parent in parents):
            counts = counter.table([index[v] for v in (*parents, name)], without_cut=[index[name]])
            fitted.append(ConditionalTable.estimated(name, column.states, parents, counts, prior))
        else:
            fitted.append(_regressed(dag, data, name, linear))
    return fitted


def _regressed(dag: Graph, data: Table, name: str, linear: bool) -> Mechanism:
    lines, most = None, MAX_PARAMETERS if linear else MAX_PARAMETERS / len(data.columns)
    if isinstance(data[name], Continuous) and _parameters(dag, data, name) <= most:
        lines = fit_linear_gaussian(dag, data, name)
        if linear:
            return lines
    family = [data[own] for own in (name, *dag.parents(name))]
    rows = ~(data.rows_where_cut(name) | np.any([own.missing for own in family], axis=0))
    if not rows.any():
        return lines or _filler(dag, data, name)
    child, *parents = family if rows.all() else (own.take(rows) for own in family)
    if isinstance(child, Categorical):
        return fit_logistic(child, parents)
    return fit_numeric(child, parents, lines)


def _filler(dag: Graph, data: Table, name: str) -> Mechanism:
    """For a family that no row shows: a fit to one made-up row, marked as resting on none."""
    columns = [own.take(np.flatnonzero(~own.missing)[:1]) for own in data.columns]
    found = _regressed(dag, Table.of(columns), name, linear=False)
    assert isinstance(found, Regression)
    return found.resting_on(0)


def _completed(
    dag: Graph, data: Table, first: Sequence[Mechanism], prior: float, linear: bool
) -> list[Mechanism]:
    """The fit to all cells: by EM for a conditional-Gaussian network, or else to imputed rows.

    Which cells are missing can make the complete rows of a linear variable look curved, so that is
    judged again on rows that lines filled in. Imputed cells add no certainty.
    """

    def imputed(curved: bool) -> list[Mechanism]:
        imputer = Imputer(data, np.random.default_rng(0), curved=curved)
        imputer.run(dag.links.parents, _SWEEPS)
        return _from_complete_families(dag, imputer.filled(), prior, linear)

    kinds = [own for own in first if isinstance(own, Regression)]
    if any(isinstance(data[own.variable], Categorical) for own in kinds) or (
        kinds and any(isinstance(own, Regression) for own in imputed(curved=False))
    ):
        found = zip(imputed(curved=not linear), first, strict=True)
        return [_with_counts(dag, data, new, old) for new, old in found]
    tables = [own for own in first if isinstance(own, ConditionalTable)]
    lines = [
        fit_linear_gaussian(dag, data, c.name) for c in data.columns if isinstance(c, Continuous)
    ]
    if any(data[name].missing.any() for own in lines for name in own.switches):
        return [*fit_by_em(IncompleteSwitches(dag, tables, lines, data, prior))]
    parts: list[Sequence[Mechanism]] = [tables, lines]
    if any(data[own.variable].missing.any() for own in tables):
        parts[0] = fit_by_em(
            IncompleteTables(tables, data.select(t.variable for t in tables), prior)
        )
    if any(data[own.variable].missing.any() for own in lines):
        parts[1] = fit_by_em(IncompleteGaussians(dag, data, lines))
    return [*parts[0], *parts[1]]


def _with_counts(dag: Graph, data: Table, new: Mechanism, old: Mechanism) -> Mechanism:
    """A fit to imputed rows, with the certainty of the fit to the complete ones."""
    if isinstance(new, Regression):
        return new.resting_on(old.fitted_rows)
    if isinstance(new, LinearGaussian):
        whole = fit_linear_gaussian(dag, data, new.variable)
        return replace(new, counts=whole.counts, centres=whole.centres, scatter=whole.scatter)
    assert isinstance(new, ConditionalTable)
    assert old.counts is not None
    return replace(new, counts=new.probabilities * np.sum(old.counts, axis=-1, keepdims=True))


def _has_missing(column: Column) -> bool:
    return bool(column.codes.min() < 0 if isinstance(column, Categorical) else column.missing.any())


def _check_dag(dag: Graph) -> None:
    if dag.kind in ("mag", "pag"):
        raise InputError(f"only a DAG can be fitted; a {dag.kind} allows hidden common causes")
    reasons = {"--": "has no direction", "??": "may or may not be an edge"}
    for edge in dag.edges:
        if edge[1] != "->":
            raise InputError(
                f"only one DAG can be fitted, but {' '.join(edge)} "
                f"{reasons.get(edge[1], 'stands for a hidden common cause')}; "
                "edit the graph, or use `ask`, which allows for that"
            )


def _check_columns(dag: Graph, data: Table, linear: bool) -> None:
    if not len(data):
        raise InputError(f"{data.source} has no rows to fit")
    parameters = {}
    for column in data.columns:
        if column.take(slice(1)).missing[0] and column.missing.all():
            raise InputError(f"{data.source}: column {column.name!r} is missing in every row")
        if isinstance(column, Continuous):
            size = max(np.fmax.reduce(column.values), -np.fmin.reduce(column.values))
            if size and not 1 / MAX_MAGNITUDE < size < MAX_MAGNITUDE:
                raise LimitError(
                    f"{data.source}: the numbers in {column.name!r} are about {size:.0e}, so their "
                    "variance can't be stored; change the column's unit"
                )
        coded = [isinstance(data[v], Categorical) for v in (*dag.parents(column.name), column.name)]
        if all(coded) or (linear and not coded[-1]):
            parameters[column.name] = _parameters(dag, data, column.name)
    if (total := sum(parameters.values())) > MAX_PARAMETERS:
        largest = max(parameters, key=parameters.__getitem__)
        raise LimitError(
            f"the network would hold {total:,} numbers, {parameters[largest]:,} of them for "
            f"{largest!r}; the limit is {MAX_PARAMETERS:,}"
        )


def _parameters(dag: Graph, data: Table, name: str) -> int:
    """Of a table, or of a line for each combination of the categorical parents."""
    family = [data[own] for own in (*dag.parents(name), name)]
    sizes = [len(own.states) for own in family if isinstance(own, Categorical)]
    return math.prod(sizes) * (len(family) - len(sizes) + 1) ** 2
