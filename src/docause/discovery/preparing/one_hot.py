"""One-hot columns, taken as the one categorical variable that they encode."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import NamedTuple, TypeGuard

import numpy as np

from docause.base.names import in_order
from docause.discovery.knowledge.rules import Knowledge
from docause.graphs.nodesets import Relation, members
from docause.tables.states import ordered_states
from docause.tables.table import MISSING, Categorical, Column, Table

_TWO_STATES = (("0", "1"), ("false", "true"))
_SEPARATORS = "_ .:=-[/"
_STEM_END = re.compile(rf"(?<=.)[{re.escape(_SEPARATORS)}]|(?<=[a-z])(?=[A-Z])")
_FLAG_WORDS = ("is", "has", "was", "had", "in", "flag", "dummy")
"""Stems that name no variable."""
_EXPECTED_CLASHES = 10
"""The rows in which independent columns would hold two ones. None then has a chance of e^-10."""
_FIRST_ROWS = 256


class OneHot(NamedTuple):
    """A variable, and the state that each of its indicator columns stands for."""

    column: Categorical
    states: dict[str, str]


def find_one_hot(table: Table, known: Knowledge | None = None) -> list[OneHot]:
    """The groups of 0/1 columns of which every row has exactly one 1, or else at most one, if they
    are three or more and alone have their names' stem: two often exclude each other for a cause.

    Experiments' targets, and columns that the knowledge tells apart, are left as they are.
    """
    targets = {name for regime in table.regimes for name in regime.cut + regime.shifted}
    free = {
        name: column
        for name in in_order(table.names)
        if _is_indicator(column := table[name]) and name not in targets
    }
    stems, found = defaultdict(list), list[OneHot]()
    for name, column in free.items():
        for end in _STEM_END.finditer(name):
            stems[name[: end.start()]].append(column)

    def take(group: Sequence[Categorical]) -> None:
        if len(group) > 1 and all(c.name in free for c in group) and _are_exclusive(group):
            one = _joined(group)
            taken = one.column.name in (*table.names, *(other.column.name for other in found))
            if not taken and not (known and known.tells_apart(table.names, list(one.states))):
                found.append(one)
            for column in group:
                del free[column.name]

    uses = Counter(name[: end.start()] for name in table.names for end in _STEM_END.finditer(name))
    for stem in sorted(stems, key=len):
        if 2 < len(stems[stem]) == uses[stem] or _cover_all_rows(stems[stem]):
            take(stems[stem])
    for group in sorted(_partitions(list(free.values())), key=len, reverse=True):  # the finest
        take(group)
    return found


def with_one_hot(table: Table, groups: Sequence[OneHot]) -> Table:
    """The table with these variables in place of their indicator columns."""
    parts = {name: one for one in groups for name in one.states}
    kept = [column for column in table.columns if column.name not in parts]
    set_aside = {name: _described(one.column.name, one.states[name]) for name, one in parts.items()}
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


def with_variables(table: Table, names: Collection[str]) -> Table:
    """The table in which those of these variables that are one-hot columns have been joined."""
    lacking = set(names).difference(table.names)
    groups = [one for one in find_one_hot(table) if one.column.name in lacking] if lacking else []
    return with_one_hot(table, groups) if groups else table


def indicators(set_aside: Mapping[str, str], table: Table) -> dict[str, tuple[Categorical, str]]:
    """For each column that was set aside as one-hot, its variable and the state it stands for."""
    names = {reason: name for name, reason in set_aside.items()}
    return {
        names[reason]: (column, state)
        for column in table.columns
        if isinstance(column, Categorical)
        for state in column.states
        if (reason := _described(column.name, state)) in names
    }


def has_collider_of_levels(table: Table, dag: Relation, nodes: Iterable[int]) -> bool:
    """Whether one of the nodes is a collider of an indicator that excludes it and a third column.

    Two such indicators are mostly levels of one variable. A column that differs between the levels
    is then independent of one indicator only because the other levels average out.
    """

    def collides(node: int, parent: int) -> bool:
        own, other = table.columns[node], table.columns[parent]
        if not (_is_indicator(own) and _is_indicator(other)):
            return False
        apart = dag[node] & ~dag[parent] & ~(1 << parent)
        unshielded = any(not dag[third] >> parent & 1 for third in members(apart))
        return unshielded and _are_exclusive([own, other])

    return any(collides(node, parent) for node in nodes for parent in members(dag[node]))


def _is_indicator(column: Column) -> TypeGuard[Categorical]:
    return isinstance(column, Categorical) and tuple(map(str.lower, column.states)) in _TWO_STATES


def _described(variable: str, state: str) -> str:
    """What `set_aside` holds for an indicator column, in saved results too."""
    return f"the state {state!r} of the variable {variable!r}"


def _cover_all_rows(group: Sequence[Categorical]) -> bool:
    return bool(np.any([column.codes != 0 for column in group], axis=0).all())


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
    if ends and names[0][: ends[-1].start()].lower() not in _FLAG_WORDS:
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
