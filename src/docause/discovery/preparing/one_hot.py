"""One-hot columns, taken as the one categorical variable that they encode."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from docause.base.names import in_order
from docause.tables.states import ordered_states
from docause.tables.table import MISSING, Categorical, Table

_TWO_STATES = (("0", "1"), ("false", "true"))
_SEPARATORS = "_ .:=-[/"
_STEM_END = re.compile(rf"(?<=.)[{re.escape(_SEPARATORS)}]|(?<=[a-z])(?=[A-Z])")
_EXPECTED_CLASHES = 10
"""The rows in which independent columns would hold two ones. None then has a chance of e^-10."""
_FIRST_ROWS = 256


class OneHot(NamedTuple):
    """A variable, and the state that each of its indicator columns stands for."""

    column: Categorical
    states: dict[str, str]


def find_one_hot(table: Table) -> list[OneHot]:
    """The groups of 0/1 columns of which no row has two ones, and whose names share a stem or of
    which every row has one. An experiment's target is left as it is."""
    targets = {name for regime in table.regimes for name in regime.cut + regime.shifted}
    free = {
        name: column
        for name in in_order(table.names)
        if isinstance(column := table[name], Categorical)
        and tuple(state.lower() for state in column.states) in _TWO_STATES
        and name not in targets
    }
    stems, found = defaultdict(list), list[OneHot]()
    for name, column in free.items():
        for end in _STEM_END.finditer(name):
            stems[name[: end.start()]].append(column)

    def take(group: Sequence[Categorical]) -> None:
        if len(group) > 1 and all(c.name in free for c in group) and _are_exclusive(group):
            one = _joined(group)
            if one.column.name not in (*table.names, *(other.column.name for other in found)):
                found.append(one)
            for column in group:
                del free[column.name]

    for stem in sorted(stems, key=len):
        take(stems[stem])
    for group in list(_partitions(list(free.values()))):
        take(group)
    return found


def with_one_hot(table: Table, groups: Sequence[OneHot]) -> Table:
    """The table with these variables in place of their indicator columns."""
    parts = {name: one for one in groups for name in one.states}
    kept = [column for column in table.columns if column.name not in parts]
    set_aside = {
        name: f"the state {one.states[name]!r} of the variable {one.column.name!r}"
        for name, one in parts.items()
    }
    notes = [
        f"took the {len(one.states):,} one-hot columns {min(one.states)!r} to {max(one.states)!r} "
        f"as one variable, {one.column.name!r}"
        for one in groups
    ]
    return replace(
        table,
        columns=(*kept, *(one.column for one in groups)),
        set_aside={**table.set_aside, **set_aside},
        notes=(*table.notes, *notes),
    )


def _are_exclusive(group: Sequence[Categorical]) -> bool:
    for rows in (slice(_FIRST_ROWS), slice(None)):
        if (ones := np.array([column.codes[rows] == 1 for column in group])).sum(axis=0).max() > 1:
            return False
    sizes = ones.sum(axis=1, dtype=float)
    return bool((sizes.sum() ** 2 - sizes @ sizes) / 2 / len(group[0]) >= _EXPECTED_CLASHES)


def _partitions(columns: Sequence[Categorical]) -> Iterator[list[Categorical]]:
    """Three or more columns with exactly one 1 in each row. Two would only be copies.

    The largest column that fits is taken first, since a rare one may fit by chance.
    """
    if len(columns) < 3:
        return
    ones = [int.from_bytes(np.packbits(column.codes == 1).tobytes()) for column in columns]
    ranked = sorted(range(len(columns)), key=lambda place: -ones[place].bit_count())
    for start, first in enumerate(ranked):
        group, covered = [columns[first]], ones[first]
        for place in ranked[start + 1 :]:
            if not covered & ones[place]:
                group.append(columns[place])
                covered |= ones[place]
        if len(group) > 2 and covered.bit_count() == (~columns[first].missing).sum():
            yield sorted(group, key=lambda column: column.name)


def _joined(group: Sequence[Categorical]) -> OneHot:
    """Rows without a 1 get the state that the encoding dropped, or none if a cell is missing."""
    names = [column.name for column in group]
    shared = len(commonprefix(names))  # noqa: RUF071
    ends = [end for end in _STEM_END.finditer(names[0]) if end.end() <= shared]
    ends = [end for end in ends if all(len(name) > end.end() for name in names)]
    if ends:
        name = names[0][: ends[-1].start()].rstrip(_SEPARATORS) or names[0][: ends[-1].end()]
        labels = [own[ends[-1].end() :] for own in names]
        labels = [own.removesuffix("]") for own in labels] if ends[-1][0] == "[" else labels
    else:
        rest = names[1:] if len(names) <= 3 else [f"{len(names) - 1}_others"]
        name, labels = "_or_".join([names[0], *rest]), names
    codes = np.array([column.codes for column in group])
    has_one, known = (codes == 1).any(axis=0), (codes != MISSING).all(axis=0)
    dropped = next(own for own in ("other", "+".join(["none of", *labels])) if own not in labels)
    states = ordered_states([*labels, *[dropped] * bool((known & ~has_one).any())])
    places = np.array([states.index(label) for label in labels])[codes.argmax(axis=0)]
    without = np.where(known, states.index(dropped) if dropped in states else 0, MISSING)
    column = Categorical(name, states, np.where(has_one, places, without).astype(np.int16))
    return OneHot(column, dict(zip(names, labels, strict=True)))
