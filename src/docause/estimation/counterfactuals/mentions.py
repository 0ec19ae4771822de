"""What a query's mentions say of rows: which meet a fact, and the number whose mean is asked."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.estimation.numeric_states import state_numbers
from docause.estimation.question import MAX_MODELLED_ROWS, combined
from docause.identification.query import (
    Mention,
    Query,
    Term,
    as_number,
    state_index,
)
from docause.models.mechanisms import Values

NamedStates = Mapping[str, Sequence[str]]
"""The states of each categorical variable."""


def value_of(mention: Mention, states: NamedStates) -> float:
    """The number, or the state's place."""
    name, value, _ = mention
    if name in states:
        return state_index(name, value or "", states[name])
    if (number := as_number(value or "")) is None:
        raise InputError(f"{name} is continuous, so it needs a number, as in {name}=1.5")
    return number


def met(mentions: Sequence[Mention], values: Values, states: NamedStates) -> NDArray[Any]:
    """The rows that meet all of these. A missing cell meets none."""
    found = np.ones(1, bool)
    for mention in mentions:
        name, own = mention.variable, values[mention.variable]
        if mention.sign == "=":
            found = found & (own == value_of(mention, states))
        elif name in states:
            passing = mention.passes(state_numbers(name, states[name], mention))
            found = found & np.append(passing, False)[own]
        else:
            found = found & mention.passes(own)
    return found


def response(term: Term, values: Values, states: NamedStates) -> Floats:
    """For each row, the number whose mean the term is."""
    name = term.outcomes[0].variable
    if term.kind == "P":
        if numeric := [v for v, _, sign in term.outcomes if sign == "=" and v not in states]:
            raise InputError(
                f"{numeric[0]} is continuous; ask for its mean with E({numeric[0]} | ...), or "
                f"for P({numeric[0]}>1.5 | ...)"
            )
        return np.asarray(met(term.outcomes, values, states), np.float64)
    own = values[name]
    return state_numbers(name, states[name], "E")[own] if name in states else own


def limits_of(term: Term, states: NamedStates) -> tuple[float, float]:
    """The least and the most that a term can be."""
    if term.kind == "P":
        return 0.0, 1.0
    if (name := term.outcomes[0].variable) not in states:
        return -math.inf, math.inf
    numbers = state_numbers(name, states[name], "E")
    return float(numbers.min()), float(numbers.max())


def known_limits(query: Query, states: NamedStates) -> Floats:
    """The five numbers of an estimate that knows nothing."""
    spans = [np.array(limits_of(term, states)) for term in query.terms]
    low, high = combined(query, spans)
    return np.array([np.nan, low, high, low, high])


def with_values(query: Query, states: NamedStates) -> Iterator[tuple[dict[str, str], Query]]:
    """For each row of the answer, the states of the ranging variables and the query with those."""
    names = query.ranging
    if numeric := [name for name in names if name not in states]:
        raise InputError(
            f"{numeric[0]} is continuous; give it a number, or ask for its mean with E"
        )
    if math.prod(len(states[name]) for name in names) > MAX_MODELLED_ROWS:
        raise LimitError(
            f"the answer would have more than the limit of {MAX_MODELLED_ROWS:,} rows; "
            "give some of the variables a value"
        )

    def filled(mentions: tuple[Mention, ...], at: Mapping[str, str]) -> tuple[Mention, ...]:
        return tuple(m if m.value is not None else m._replace(value=at[m[0]]) for m in mentions)

    for chosen in product(*(states[name] for name in names)):
        at = dict(zip(names, chosen, strict=True))
        terms = (
            replace(
                term,
                outcomes=term.outcomes if term.kind == "E" else filled(term.outcomes, at),
                do=filled(term.do, at),
                given=filled(term.given, at),
            )
            for term in query.terms
        )
        yield at, replace(query, terms=tuple(terms))


def impossible(facts: Sequence[Mention]) -> InputError:
    """The error for facts that no unit has."""
    listed = ", ".join(map(str, facts))
    return InputError(f"the facts {listed} have probability zero, so they describe no unit")
