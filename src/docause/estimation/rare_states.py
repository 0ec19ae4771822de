"""States that a query is about and no row shows. Such an event is rare, not impossible."""

from dataclasses import replace

from docause.identification.query import Mention, Query, state_number
from docause.tables.table import Categorical, Column, Table

_PAIRS = (("0", "1"), ("False", "True"), ("false", "true"), ("no", "yes"), ("No", "Yes"))
_OPPOSITES = dict(_PAIRS) | {other: one for one, other in _PAIRS}


def with_unseen_states(table: Table, query: Query) -> Table:
    """Add a state to a column that shows only one, or only one side of a threshold."""
    plain = [term for term in query.terms if term.threshold is None]
    outcomes = {mention.variable: term.kind for term in plain for mention in term.outcomes}
    named = {mention for term in query.terms for mention in term.mentions}

    def widened(column: Column) -> Column:
        if not isinstance(column, Categorical):
            return column
        passed = [t.threshold for t in query.terms if t.threshold]
        across = (_unseen_side(column, one) for one in passed if one.variable == column.name)
        if other := next(filter(None, across), None):
            return Categorical(column.name, (*column.states, other), column.codes)
        if len(column.states) != 1:
            return column
        other = _OPPOSITES.get(column.states[0])
        if other is None and outcomes.get(column.name) == "P":
            other = f"not {column.states[0]}"
        if other and (column.name in outcomes or Mention(column.name, other) in named):
            return Categorical(column.name, (*column.states, other), column.codes)
        return column

    return replace(table, columns=tuple(map(widened, table.columns)))


def _unseen_side(column: Categorical, threshold: Mention) -> str | None:
    """A state on the side of the threshold that has none, if the states are numbers."""
    numbers, edge = [state_number(state) for state in column.states], float(threshold.value or "")
    if None in numbers:
        return None
    sides = set(map(threshold.passes, numbers))
    return next((repr(n) for n in (edge - 1, edge + 1) if threshold.passes(n) not in sides), None)
