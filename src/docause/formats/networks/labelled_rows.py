"""Tables whose rows are labelled by their parents' states, as in BIF and DSC."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat

from docause.base.errors import suggestion
from docause.formats.networks.draft import Draft
from docause.formats.networks.probabilities import words_of

PLAIN_STRING = r'"[^"\n]*+"'
BIN = r"[(\[](?:[-+0-9.e ]|[Ii]nf)++[,_](?:[-+0-9.e_ ]|[Ii]nf)++[)\]]"
"""A state such as `(0,40]`, as R's and pandas' `cut` name them."""
PHRASE = re.compile(rf'{PLAIN_STRING}|{BIN}(?![^\s,])|[^\s,|"][^,|"\n]*+')
IN_BRACKETS = rf'(?:[^()\[";]++|{PLAIN_STRING}|{BIN}|\([^()";]*+\)|\[)*+'
ROW = re.compile(rf"\(({IN_BRACKETS})\)\s*+[:=]?([^;]*+);")
_WORD = re.compile(rf'{PLAIN_STRING}|{BIN}(?![^\s,])|[^\s,|"]++')

_States = tuple[tuple[str, ...], ...]


@dataclass(slots=True)
class TableBlock:
    """A `probability` block as text."""

    at: int
    variable: str
    parents: tuple[str, ...]
    labels: list[str] = field(default_factory=list)
    """For each row, what stands in its brackets."""
    rows: list[str] = field(default_factory=list)
    runs: list[tuple[int, str]] = field(default_factory=list)
    """Where each unbroken run of rows starts, and its text."""
    wholes: dict[str, tuple[int, str, str]] = field(default_factory=dict)
    """For `table` and `default`: the position, the keyword if any, and the numbers."""

    def position(self, row: int) -> int:
        """Where a row starts, for a message."""
        return [at + found.start() for at, text in self.runs for found in ROW.finditer(text)][row]


def unquoted(word: str) -> str:
    """A name without the space and the quotes around it."""
    word = word.strip()
    return word[1:-1] if word.startswith('"') else word


def listed_names(text: str, count: int | None) -> list[str]:
    """A list of names. Spaces part them, unless that gives the wrong count and commas don't."""
    words = _WORD.findall(text)
    if count is not None and len(words) != count:
        words = phrases if len(phrases := PHRASE.findall(text)) == count else words
    elif '"' not in text:
        return words
    return [unquoted(word) for word in words]


def add_tables(draft: Draft, blocks: Sequence[TableBlock], *, numbered_rows: bool) -> None:
    """Give a draft, in which every variable is declared, the tables of these blocks."""
    names = draft.states
    if numbered_rows:
        names = {name: tuple(map(str, range(len(states)))) for name, states in names.items()}
    orders: dict[tuple[object, ...], list[int]] = {}  # many tables label their rows alike
    for block in blocks:
        shape = draft.shape(block.variable, block.parents, block.at)
        if "table" in block.wholes:
            _add_whole(draft, block, shape)
            continue
        states = tuple(map(names.__getitem__, block.parents))
        if (order := orders.get(key := (states, *block.labels))) is None:
            order = orders[key] = _order(draft, block, states)
        _add_rows(draft, block, shape, order)


def _add_whole(draft: Draft, block: TableBlock, shape: tuple[int, ...]) -> None:
    at, keyword, numbers = block.wholes["table"]
    if block.rows:
        raise draft.error(at, block.variable, "it has both a whole table and single rows")
    pieces = [numbers]
    if keyword and block.parents:  # after the word `table`, the variable's own states run slowest
        draft.table(block.variable, shape, words := words_of(numbers), at)
        size = len(words) // shape[-1]
        pieces = [" ".join(words[row::size]) for row in range(size)]
    draft.define(block.variable, block.parents, shape, pieces, block.at, lambda _: at)


def _add_rows(draft: Draft, block: TableBlock, shape: tuple[int, ...], order: list[int]) -> None:
    rows, default = block.rows, block.wholes.get("default")
    if default:
        rows = [*rows, default[2]]
    elif -1 in order:
        cause = f"{draft.row_name(block.parents, order.index(-1))} is missing"
        raise draft.error(block.at, block.variable, cause)

    def position(place: int) -> int:
        return default[0] if default and order[place] < 0 else block.position(order[place])

    pieces = list(map(rows.__getitem__, order))
    draft.define(block.variable, block.parents, shape, pieces, block.at, position)


def _order(draft: Draft, block: TableBlock, states: _States) -> list[int]:
    """For each place in the table, the number of the row that fills it, or -1."""
    size = math.prod(map(len, states))
    given: dict[int, int] = {}
    known = [{state: place for place, state in enumerate(own)} for own in states]
    for row in range(len(block.labels)):
        if given.setdefault(place := _place(draft, block, row, known), row) != row:
            cause = f"{draft.row_name(block.parents, place)} is given twice"
            raise draft.error(block.position(row), block.variable, cause)
    if "default" not in block.wholes:  # the first gap is enough to refuse the table
        size = min(size, len(given) + 1)
    return list(map(given.get, range(size), repeat(-1)))


def _place(draft: Draft, block: TableBlock, row: int, numbers: list[dict[str, int]]) -> int:
    states, place = listed_names(label := block.labels[row], len(numbers)), 0
    if len(states) != len(numbers):
        cause = f"the row ({label[:60]}) should name a state for each of {len(numbers)} parents"
        raise draft.error(block.position(row), block.variable, cause)
    for parent, state, known in zip(block.parents, states, numbers, strict=True):
        if state not in known:
            cause = f"unknown state {state!r} of {parent!r}{suggestion(state, known)}"
            raise draft.error(block.position(row), block.variable, cause)
        place = place * len(known) + known[state]
    return place
