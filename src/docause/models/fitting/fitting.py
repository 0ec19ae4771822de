"""The parameters of a DAG, from observed and experimental rows."""

import math
from dataclasses import replace
from numbers import Real

from docause.base.errors import InputError, LimitError
from docause.base.names import in_order
from docause.graphs.graph import Graph
from docause.models.fitting.categorical_em import TableFilling
from docause.models.fitting.regression import LineFilling, fit_lines
from docause.models.fitting.switching import complete_both
from docause.models.mechanisms import ConditionalTable, Mechanism
from docause.models.network import Network
from docause.stats.counts import Counts
from docause.tables.table import Categorical, Regime, Table

MAX_PARAMETERS = 30_000_000


def fit(dag: Graph, table: Table, *, prior: float = 0.0) -> Network:
    """Maximum likelihood, or the posterior mean with `prior` rows spread evenly over each table.

    A row in which a variable was set or shifted says nothing of that variable's own mechanism.
    Missing cells are handled by EM. Columns that the graph doesn't name are ignored.
    """
    if not isinstance(prior, Real) or not 0 <= prior < math.inf:
        raise InputError(f"the prior is a number of rows, 0 or more, not {prior!r}")
    _check_dag(dag)
    regimes = tuple(Regime(in_order(regime.cut + regime.shifted)) for regime in table.regimes)
    data = replace(table.select(dag.nodes), regimes=regimes)
    _check_columns(dag, data)
    categorical = data.select(c.name for c in data.columns if isinstance(c, Categorical))
    counter = Counts(categorical)
    tables, lines = _fit_tables(dag, categorical, counter, prior), fit_lines(dag, data)
    fitted: list[Mechanism]
    if any(data[name].missing.any() for own in lines for name in own.switches):
        fitted = complete_both(dag, tables, lines, data, prior)
    else:
        if counter.bitsets.gaps.any():
            tables = TableFilling(tables, categorical, prior).converged()
        if any(data[own.variable].missing.any() for own in lines):
            lines = LineFilling(dag, data, lines).converged()
        fitted = [*tables, *lines]
    place = {name: column for column, name in enumerate(table.names)}
    return Network(sorted(fitted, key=lambda own: place[own.variable]))


def _fit_tables(dag: Graph, data: Table, counter: Counts, prior: float) -> list[ConditionalTable]:
    index = {name: place for place, name in enumerate(data.names)}
    tables = []
    for column in data.columns:
        assert isinstance(column, Categorical)
        parents, own = tuple(dag.parents(column.name)), index[column.name]
        counts = counter.table([*(index[parent] for parent in parents), own], without_cut=[own])
        tables.append(
            ConditionalTable.estimated(column.name, column.states, parents, counts, prior)
        )
    return tables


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


def _check_columns(dag: Graph, data: Table) -> None:
    if not len(data):
        raise InputError(f"{data.source} has no rows to fit")
    parameters = {}
    for column in data.columns:
        if column.take(slice(1)).missing[0] and column.missing.all():
            raise InputError(f"{data.source}: column {column.name!r} is blank in every row")
        family = [data[name] for name in (*dag.parents(column.name), column.name)]
        numeric = [member.name for member in family if not isinstance(member, Categorical)]
        if numeric and isinstance(column, Categorical):
            raise InputError(
                f"the categorical {column.name!r} has the continuous parent {numeric[0]!r}, which "
                "a conditional-Gaussian network can't hold; cut the parent into categories"
            )
        lines = math.prod(len(c.states) for c in family if isinstance(c, Categorical))
        parameters[column.name] = lines * (len(numeric) + 1) ** 2
    if (total := sum(parameters.values())) > MAX_PARAMETERS:
        largest = max(parameters, key=parameters.__getitem__)
        raise LimitError(
            f"the network would hold {total:,} numbers, {parameters[largest]:,} of them for "
            f"{largest!r}; the limit is {MAX_PARAMETERS:,}"
        )
