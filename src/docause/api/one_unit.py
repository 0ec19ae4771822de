"""A query about one clinic, store or patient, when the learned graph leaves the unit out."""

from dataclasses import replace

import numpy as np

from docause.base.errors import InputError
from docause.discovery.result import Discovery
from docause.identification.query import Mention, Query, state_number
from docause.tables.table import Table


def in_one_unit(found: Discovery, query: Query, table: Table) -> tuple[Discovery, Query] | None:
    """The result with that unit's rows, and the query without it, if all terms are about one unit.

    The graph holds within each unit, so it serves for those rows as it is.
    """

    def others(mentions: tuple[Mention, ...]) -> tuple[Mention, ...]:
        return tuple(one for one in mentions if one.variable != table.unit)

    named = {
        tuple(one for one in term.given + term.among if one.variable == table.unit)
        for term in query.terms
    }
    terms = (replace(t, given=others(t.given), among=others(t.among)) for t in query.terms)
    rest, (own, *more) = replace(query, terms=tuple(terms)), named
    if more or len(own) != 1 or own[0].sign != "=" or own[0].value is None:
        return None
    if table.unit_names is None or table.units is None or table.unit in rest.variables:
        return None
    value, number = own[0].value, state_number(own[0].value)
    chosen = [
        name == value or (number is not None and state_number(name) == number)
        for name in map(str, table.unit_names)
    ]
    if not (rows := np.array(chosen)[table.units]).any():
        raise InputError(f"{table.source}: no row has {own[0]}")
    note = f"the answer rests on the {rows.sum():,} rows with {own[0]}"
    table = replace(table.take(rows), unit=None, units=None, notes=(note,))
    factors = (f if f.scores is None else replace(f, scores=f.scores[rows]) for f in found.factors)
    return replace(found, table=table, factors=tuple(factors)), rest
