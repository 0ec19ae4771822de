"""A code and its label, such as 3 and Third, are one variable: setting either sets both."""

from dataclasses import replace

import numpy as np

from docause.design.ties import tied_graphs
from docause.discovery.knowledge.rules import Knowledge
from docause.discovery.relations import Determined
from docause.discovery.result import Discovery
from docause.estimation.readings.ties import with_tied_graph
from docause.identification.query import Query, state_number
from docause.tables.table import Categorical, Continuous, Table


def without_duplicates(table: Table, query: Query, knowledge: Knowledge) -> Table:
    """Without the columns that repeat a number of the query cell for cell, unless they are named.

    Two measured things never agree to the last digit, so such a column is the same thing again.
    """
    asked = [table[name] for name in query.variables if name in table]
    named = {name for rule in knowledge.rules for name in (*rule.causes, *rule.effects)}
    named |= {*query.variables, *(name for r in table.regimes for name in (*r.cut, *r.shifted))}
    notes = {
        one.name: f"{one.name} was left out: it is the same as {own.name} in every row"
        for one in table.columns
        if isinstance(one, Continuous) and one.name not in (*named, table.time, table.unit)
        for own in asked
        if isinstance(own, Continuous) and np.array_equal(one.values, own.values, equal_nan=True)
    }
    kept = table.select(name for name in table.names if name not in notes) if notes else table
    return replace(kept, notes=(*table.notes, *notes.values()))


def with_recodings_joined(found: Discovery, query: Query) -> Discovery:
    """The result in which a cause's other spelling follows from it, and ties with it no more."""
    causes = {mention.variable for term in query.terms for mention in term.do}
    for one in found.determined:
        pair = {one.variable, *one.by}
        if found.support is None or len(pair & causes) != 1 or not _recodes(one, found.table):
            continue
        (cause,), (other,) = pair & causes, pair - causes
        if cause == one.variable:
            alone = replace(found, graph=found.support.best, determined=(one,), equivalences=())
            found = with_tied_graph(found, tied_graphs(alone, query)[-1])
        if (support := found.support) is not None:
            certain, (a, b) = list(support.certain), map(found.graph.place, (cause, other))
            certain[a], certain[b] = certain[a] & ~(1 << b), certain[b] | 1 << a
            support = replace(support, certain=certain)
        settled = Determined(other, (cause,), one.formula)
        found = replace(
            found,
            support=support,
            determined=tuple(settled if own is one else own for own in found.determined),
            equivalences=tuple(
                own for own in found.equivalences if {*own.sets} != {(cause,), (other,)}
            ),
        )
    return found


def _recodes(formula: Determined, table: Table | None) -> bool:
    """Whether two categories are one to one, and one has words that the other lacks.

    Two columns of numbers, or of the same words, may be two things of which one follows the other.
    """
    names = (formula.variable, *formula.by)
    if table is None or len(names) > 2 or not formula.rivals or any(n not in table for n in names):
        return False
    one, other = (table[name] for name in names)
    if not isinstance(one, Categorical) or not isinstance(other, Categorical):
        return False
    return any(state_number(state) is None for state in {*one.states} ^ {*other.states})
