"""The one builder behind every reader of networks. Each fault gets its line and its variable."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import NamedTuple

import numpy as np

from docause.base.errors import InputError, LimitError, suggestion
from docause.formats.networks.probabilities import Numbers, converted, rescale, words_of
from docause.formats.scanner import error_at
from docause.graphs.graph import MAX_NODES, cycle_text
from docause.models.mechanisms import MAX_STATES, ConditionalTable, Mechanism
from docause.models.network import Network

MAX_CELLS = 100_000_000
"""The most probabilities in the tables of one file."""
MAX_PARENTS = 31


class _Unread(NamedTuple):
    """A table that is still text: in one piece, or in one for each row."""

    variable: str
    parents: tuple[str, ...]
    shape: tuple[int, ...]
    pieces: Sequence[str]
    position: Callable[[int], int]
    """Where a piece starts."""


class Draft:
    """A network as it is read. Variables are declared first, then each gets its mechanism.

    `at` is a position in the file; `line_at` makes a line of it only when a message needs one.
    """

    def __init__(self, line_at: Callable[[int], int]) -> None:
        self.name = ""
        self.states: dict[str, tuple[str, ...]] = {}
        """Each declared variable's states; a continuous one has none."""
        self._line_at = line_at
        self._places: dict[str, int] = {}
        self._mechanisms: dict[str, Mechanism] = {}
        self._unread: dict[str, _Unread] = {}
        self._cells = 0

    def error(self, at: int, variable: str | None, cause: str) -> InputError:
        """The error for a fault at a position."""
        return error_at(self._line_at(at), variable, cause)

    def unsupported(self, at: int, variable: str | None, feature: str) -> InputError:
        """The error for a feature that a Bayesian network of plain tables doesn't have."""
        return self.error(at, variable, f"{feature} are not supported")

    def declare(self, variable: str, states: Sequence[str] | None, at: int) -> None:
        """Add a variable with its states, or with None if it is continuous."""
        if not variable:
            raise self.error(at, None, "a variable has no name")
        if variable in self.states:
            earlier = self._line_at(self._places[variable])
            raise self.error(at, variable, f"declared twice, first on line {earlier}")
        if states is not None and not states:
            raise self.error(at, variable, "it has no states")
        if len(self.states) == MAX_NODES:
            raise LimitError(str(self.error(at, variable, f"more than {MAX_NODES:,} variables")))
        if states and len(states) > MAX_STATES:
            raise LimitError(str(self.error(at, variable, f"more than {MAX_STATES:,} states")))
        if states and "" in states:
            raise self.error(at, variable, f"state {states.index('') + 1} has no name")
        if states and len(set(states)) < len(states):
            raise self.error(at, variable, f"the state {_repeated(states)!r} is listed twice")
        self.states[variable], self._places[variable] = tuple(states or ()), at

    def check_family(self, variable: str, parents: Sequence[str], at: int) -> None:
        """Refuse names that are unknown or repeated, and a second mechanism."""
        if variable not in self.states:
            hint = suggestion(variable, self.states)
            raise self.error(at, variable, f"it has a table but is not declared{hint}")
        if variable in self._mechanisms or variable in self._unread:
            earlier = self._line_at(self._places[variable])
            raise self.error(at, variable, f"two tables; the other is on line {earlier}")
        for parent in parents:
            if parent not in self.states:
                hint = suggestion(parent, self.states)
                raise self.error(at, variable, f"unknown parent {parent!r}{hint}")
        if len(parents) > 1 and len(set(parents)) < len(parents):
            raise self.error(at, variable, f"the parent {_repeated(parents)!r} is listed twice")

    def shape(self, variable: str, parents: Sequence[str], at: int) -> tuple[int, ...]:
        """The axes of a variable's table, its own states last, if the table is within limits."""
        self.check_family(variable, parents, at)
        shape = tuple([len(self.states[name]) for name in (*parents, variable)])
        if 0 in shape:
            raise self.unsupported(at, variable, "tables over continuous variables")
        self._reserve(variable, len(parents), math.prod(shape), at)
        return shape

    def table(
        self, variable: str, shape: tuple[int, ...], words: Sequence[str], at: int
    ) -> Numbers:
        """Words as an array of the given shape, with the last axis running fastest."""
        if len(words) != math.prod(shape):
            raise self.error(at, variable, _wrong_count(len(words), shape))
        if wrong := _not_a_number(words):
            raise self.error(at, variable, wrong)
        return np.array([*map(float, words)]).reshape(shape)

    def define(
        self,
        variable: str,
        parents: Sequence[str],
        shape: tuple[int, ...],
        pieces: Sequence[str],
        at: int,
        position: Callable[[int], int] | None = None,
    ) -> None:
        """Give a variable a table as text, in one piece or in one for each row.

        Its own states run fastest, then the last parent's. `position` says where a piece starts.
        """
        own = _Unread(variable, tuple(parents), shape, pieces, position or (lambda _: at))
        self._unread[variable], self._places[variable] = own, at

    def gaussian_shape(
        self, variable: str, switches: Sequence[str], inputs: Sequence[str], at: int
    ) -> tuple[int, ...]:
        """The axes of a continuous variable's parameters: one for each categorical parent."""
        self.check_family(variable, [*switches, *inputs], at)
        shape = tuple(len(self.states[name]) for name in switches)
        if 0 in shape or any(self.states[name] for name in inputs):
            raise self.error(at, variable, "switches must be categorical and inputs continuous")
        self._reserve(variable, len(switches), math.prod(shape) * (len(inputs) + 2), at)
        return shape

    @contextmanager
    def within(self, at: int, variable: str) -> Iterator[None]:
        """Give a line and a variable to the faults that others find, such as mechanisms."""
        try:
            yield
        except InputError as error:
            raise self.error(at, variable, str(error)) from None

    def add(self, mechanism: Mechanism, at: int) -> None:
        """Give a variable a mechanism that has been checked."""
        self._mechanisms[mechanism.variable], self._places[mechanism.variable] = mechanism, at

    def row_name(self, parents: Sequence[str], row: int) -> str:
        """A row of a table in words, such as "the row for A=yes, B=no"."""
        settings = []
        for parent in reversed(parents):
            row, state = divmod(row, len(self.states[parent]))
            settings.append(f"{parent}={self.states[parent][state]}")
        return f"the row for {', '.join(reversed(settings))}" if parents else "the row"

    def network(self) -> Network:
        """The finished network, with its variables in the order of their declarations."""
        if not self.states:
            raise self.error(0, None, "the file declares no variables")
        self._read_tables()
        for variable, at in self._places.items():
            if variable not in self._mechanisms:
                raise self.error(at, variable, "it has no table; is the file cut short?")
        try:
            return Network([self._mechanisms[name] for name in self.states], name=self.name)
        except InputError:
            self._locate_cycle()
            raise

    def _read_tables(self) -> None:
        if not (tables := list(self._unread.values())):
            return
        facts = [(math.prod(own.shape), len(own.pieces), own.shape[-1]) for own in tables]
        sizes, counts, widths = np.array(facts).T
        pieces = list(chain.from_iterable([own.pieces for own in tables]))
        cells = converted(pieces, (sizes // counts).repeat(counts))
        if cells is None or rescale(cells, widths.repeat(sizes // widths)):
            raise next(fault for own in tables for fault in self._faults(own))
        end = 0
        for (variable, parents, shape, _, _), (size, _, _) in zip(tables, facts, strict=True):
            table = cells[end : (end := end + size)].reshape(shape)
            own = ConditionalTable.unchecked(variable, self.states[variable], parents, table)
            self._mechanisms[variable] = own

    def _faults(self, table: _Unread) -> Iterator[InputError]:
        variable, parents, shape, pieces, position = table
        width, rows = shape[-1], math.prod(shape[:-1]) // len(pieces)
        for piece in dict.fromkeys(pieces):
            words = words_of(piece)
            if wrong := _not_a_number(words):
                yield self.error(position(pieces.index(piece)), variable, wrong)
            elif rows > 1 and len(words) != rows * width:
                yield self.error(position(0), variable, _wrong_count(len(words), shape))
            elif fault := _row_fault(words, rows, width):
                place = pieces.index(piece)
                cause = f"{self.row_name(parents, place + fault[0])} {fault[1]}"
                yield self.error(position(place), variable, cause)

    def _reserve(self, variable: str, parents: int, cells: int, at: int) -> None:
        self._cells += cells
        if parents > MAX_PARENTS or self._cells > MAX_CELLS:
            limits = f"{MAX_CELLS:,} numbers in a file and {MAX_PARENTS} parents in a table"
            cause = f"its table, with {parents} parents, passes the limit of {limits}"
            raise LimitError(str(self.error(at, variable, cause)))

    def _locate_cycle(self) -> None:
        try:
            TopologicalSorter({v: own.parents for v, own in self._mechanisms.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1]
            last = max(cycle, key=self._places.__getitem__)
            cause = f"its parents close a cycle: {cycle_text(cycle)}"
            raise self.error(self._places[last], last, cause) from None


def _repeated(names: Iterable[str]) -> str:
    return Counter(names).most_common(1)[0][0]


def _not_a_number(words: Iterable[str]) -> str | None:
    for word in words:
        try:
            float(word)
        except ValueError:
            return f"{word[:40]!r} is not a number"
    return None


def _wrong_count(count: int, shape: tuple[int, ...]) -> str:
    axes = f" ({' x '.join(map(str, shape))})" if len(shape) > 1 else ""
    return f"the table has {count:,} numbers but needs {math.prod(shape):,}{axes}"


def _row_fault(words: Sequence[str], rows: int, width: int) -> tuple[int, str] | None:
    if len(words) != rows * width:
        return 0, f"has {len(words)} numbers, but the variable has {width} states"
    return rescale(np.array([*map(float, words)]), np.full(rows, width))
