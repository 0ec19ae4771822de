"""A query that names one-hot columns, put in terms of the variable that they were taken as."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from docause.base.errors import InputError
from docause.discovery.preparing.one_hot import indicators
from docause.identification.query import Mention, Query, Term
from docause.tables.table import Categorical, Table

_BITS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}

Parts = Mapping[str, tuple[Categorical, str]]


def in_states(query: Query, set_aside: Mapping[str, str], table: Table) -> Query:
    """`kind_b=1` becomes `kind=b`, and `do(kind_b=0)` sets the level that the encoding dropped."""
    parts = indicators(set_aside, table)

    def reworded(term: Term) -> Term:
        if term.kind == "E" and (name := term.outcomes[0].variable) in parts:
            term = replace(term, kind="P", outcomes=(Mention(name, "1"),))
        sides = (term.outcomes, term.do, term.given, term.among)
        return Term(term.kind, *(tuple(_joined(own, parts, own is term.do)) for own in sides))

    return replace(query, terms=tuple(map(reworded, query.terms)))


def _joined(mentions: tuple[Mention, ...], parts: Parts, sets: bool) -> Iterator[Mention]:
    yield from (mention for mention in mentions if mention.variable not in parts)
    named = [mention for mention in mentions if mention.variable in parts]
    for column in {parts[m.variable][0].name: parts[m.variable][0] for m in named}.values():
        own = [mention for mention in named if parts[mention.variable][0] is column]
        if all(mention.value is None for mention in own):
            yield Mention(column.name)
            continue
        bits = {parts[m.variable][1]: _BITS.get(str(m.value).lower()) for m in own}
        left = [s for s in column.states if all(bit is (s == t) for t, bit in bits.items())]
        if sets and len(left) > 1:
            encoded = {state for whole, state in parts.values() if whole is column}
            left = [state for state in left if state not in encoded]
        if len(left) != 1 or any(mention.sign != "=" for mention in own):
            raise InputError(
                f"{', '.join(map(str, own))} is no one state of {column.name!r}, which the one-hot "
                f"columns make up; name a state, as in {Mention(column.name, column.states[0])}"
            )
        yield Mention(column.name, left[0])
