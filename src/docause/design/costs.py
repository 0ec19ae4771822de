"""What it costs to set and to measure each variable, and what it may be set to."""

import math
import re
import reprlib
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from docause.base.errors import InputError, LimitError, located, suggestion, unknown_name
from docause.base.names import matching
from docause.graphs.nodesets import NodeSet, members, node_set

if TYPE_CHECKING:
    from docause.tables.raw import Cells

DEFAULTS = {"intervene": 1.0, "measure": 1.0, "per_row": 0.0}
"""The columns of prices, and the price of a variable that isn't listed."""

MAX_PRICE = 1e18
_INFINITIES = ("inf", "infinity", "infinite", "impossible", "\u221e")
_DECIMAL_COMMA = re.compile(r"(?<![^; ])(-?\d+),(\d{1,2})(?![^; ])")
_NEARLY_FREE = 1e-3
"""For its utility, a free experiment is taken to cost this share of the least price."""

Entry = tuple[str, str, Mapping[str, object]]
"""One variable's place in the source, its name, and its prices by column."""


class SettingRange(NamedTuple):
    """What a variable may be set to. Whatever isn't stated is as the rows show it."""

    low: float | None = None
    high: float | None = None
    levels: tuple[str, ...] = ()


_COLUMNS = (*DEFAULTS, *SettingRange._fields)


@dataclass(frozen=True)
class Costs:
    """Prices by variable index. Infinity means impossible."""

    variables: tuple[str, ...]
    intervene: tuple[float, ...]
    measure: tuple[float, ...]
    per_row: tuple[float, ...]
    """What each row adds to an experiment that sets the variable."""
    weights: tuple[float, float] = (1.0, 1.0)
    """How much setting and measuring count when experiments are compared."""
    least: float = 1.0
    """The least price above zero."""
    priced: frozenset[str] = field(default=frozenset(), compare=False)
    """The variables whose price of setting was stated. Any other is only assumed to be settable."""
    ranges: Mapping[str, SettingRange] = field(default_factory=dict, hash=False)
    per_run: float = 0.0
    """What each row adds to an experiment, however many variables it sets."""
    shared: float = 0.0
    """The part of each price of setting that an experiment pays only once."""

    @cached_property
    def settable(self) -> NodeSet:
        """The variables that can be set."""
        return node_set(node for node, price in enumerate(self.intervene) if price < math.inf)

    @cached_property
    def measurable(self) -> NodeSet:
        """The variables that an experiment can record."""
        return node_set(node for node, price in enumerate(self.measure) if price < math.inf)

    def examines(self, a: int, b: int) -> bool:
        """Whether one of the two can be set while the other is measured."""
        one_way = self.settable >> a & self.measurable >> b
        return bool((one_way | self.settable >> b & self.measurable >> a) & 1)

    def prices(self, node: int) -> tuple[float, float]:
        """The prices of setting and of measuring one variable."""
        return self.intervene[node], self.measure[node]

    def of(self, targets: NodeSet, measured: NodeSet, rows: int = 0) -> float:
        """What it costs to set `targets` and to record the other variables in `measured`."""
        return sum(self._bills(targets, measured)) + rows * self.of_run(targets)

    def of_run(self, targets: NodeSet) -> float:
        """What each row adds to an experiment that sets these variables."""
        return _total(self.per_row, targets) + self.per_run * bool(targets)

    def weighted(self, targets: NodeSet, measured: NodeSet) -> float:
        """The cost by which a possible experiment is compared with others."""
        setting, measuring = self._bills(targets, measured)
        return self.weights[0] * setting + self.weights[1] * measuring

    def utility(self, gain: float, cost: float) -> float:
        """Gain for each unit of cost. It is finite even if the cost is zero."""
        return gain / (cost or self.least * _NEARLY_FREE * min(filter(None, self.weights)))

    def select(self, nodes: Sequence[int]) -> "Costs":
        """The costs of these variables, renumbered from 0."""
        columns: dict[str, Any] = {
            name: tuple(getattr(self, name)[node] for node in nodes)
            for name in ("variables", *DEFAULTS)
        }
        return replace(self, **columns)

    def for_rows(self, rows: int) -> "Costs":
        """The costs with this many rows paid for in the price of setting."""
        both = zip(self.intervene, self.per_row, strict=True)
        setting = tuple(fixed + rows * (each + self.per_run) for fixed, each in both)
        shared, free = self.shared + rows * self.per_run, (0.0,) * len(setting)
        return replace(self, intervene=setting, per_row=free, per_run=0.0, shared=shared)

    def with_run_cost(self, run_cost: float | None) -> "Costs":
        """The costs with this price of one run, if it is given."""
        if run_cost is None:
            return self
        if checked_amount("the cost of a run", run_cost) > MAX_PRICE:
            raise LimitError("the cost of a run is past the limit of 1e18")
        return replace(self, per_run=float(run_cost))

    def with_weights(self, weights: tuple[float, float] | None) -> "Costs":
        """The costs with these weights of setting and of measuring, if any are given."""
        if weights is None:
            return self
        if not isinstance(weights, tuple | list) or len(weights) != 2:
            raise InputError(f"weights are two numbers, of setting and of measuring: {weights!r}")
        intervene, measure = weights
        for name, weight in (("setting", intervene), ("measuring", measure)):
            if not isinstance(weight, Real) or not (weight == 0 or 1e-18 <= weight <= MAX_PRICE):
                raise InputError(f"the weight of {name} must be a number from 0 up, not {weight!r}")
        if not intervene and not measure:
            raise InputError("the weights of setting and of measuring can't both be 0")
        return replace(self, weights=(float(intervene), float(measure)))

    def _bills(self, targets: NodeSet, measured: NodeSet) -> tuple[float, float]:
        setting = _total(self.intervene, targets) - self.shared * max(targets.bit_count() - 1, 0)
        return setting, _total(self.measure, measured & ~targets)


def read_costs(source: Any, variables: Sequence[str], *, ignored: Collection[str] = ()) -> Costs:
    """The costs of `variables` from a file, a frame, a dictionary, other `Costs` or None.

    A dictionary holds columns, or gives a variable its price of setting, a pair (intervene,
    measure) or cells by column name. A listed variable must be in `variables` or in `ignored`.
    """
    known = dict.fromkeys([*variables, *ignored])
    listed: dict[str, dict[str, float]] = {}
    ranges = dict(source.ranges) if isinstance(source, Costs) else {}
    for place, given, cells in _entries(source):
        with located(place):
            if not given:
                raise InputError("the variable's name is blank")
            if (name := matching(given, known)) is None:
                raise unknown_name("variable", given, variables)
            if name in listed:
                raise InputError(f"{name} is listed twice")
            listed[name] = {key: _price(name, key, cells[key]) for key in DEFAULTS if key in cells}
            if (stated := _setting_range(name, cells)) != SettingRange():
                ranges[name] = stated
    intervene, measure, per_row = (
        tuple([listed[n].get(key, default) if n in listed else default for n in variables])
        for key, default in DEFAULTS.items()
    )
    least = min((price for price in {*intervene, *measure} if 0 < price < math.inf), default=1.0)
    costs = Costs(tuple(variables), intervene, measure, per_row, least=least, ranges=ranges)
    if isinstance(source, Costs):
        return replace(costs, weights=source.weights, priced=source.priced, per_run=source.per_run)
    return replace(costs, priced=frozenset(n for n, own in listed.items() if "intervene" in own))


def checked_amount(what: str, amount: Any, *, endless: bool = False) -> float:
    """A budget or a sum that was paid. If `endless`, it may be infinite."""
    is_number = isinstance(amount, Real) and not isinstance(amount, bool)
    if not is_number or not (0 <= amount <= sys.float_info.max or (endless and amount == math.inf)):
        kind = "a number" if endless else "a finite number"
        raise InputError(f"{what} must be {kind} from 0 up, not {reprlib.repr(amount)}")
    return float(amount)


def _total(prices: Sequence[float], nodes: NodeSet) -> float:
    return sum([prices[node] for node in members(nodes)], 0.0)


def _price(name: str, column: str, value: object) -> float:
    what = f"the {column!r} cost of {name}"
    if not isinstance(value, Real) or value != value:
        raise InputError(f"{what} must be a number, or inf for impossible, but is {value!r}")
    if value < 0:
        raise InputError(f"{what} is negative; a cost is 0 or more, or inf")
    if value == math.inf and column == "per_row":
        raise InputError(f"{what} can't be inf; put inf under 'intervene'")
    if value not in (0, math.inf) and (value < 1 / MAX_PRICE or not value <= MAX_PRICE):
        raise LimitError(f"{what} is past the limits of 1e-18 and 1e18; it may also be 0 or inf")
    return float(value)


def _setting_range(name: str, cells: Mapping[str, Any]) -> SettingRange:
    low, high, levels = (cells.get(key) for key in SettingRange._fields)
    for column, end in (("low", low), ("high", high)):
        if end is not None and not (isinstance(end, Real) and -1e150 < float(end) < 1e150):
            raise InputError(f"the {column!r} of {name} must be a finite number, but is {end!r}")
    if low is not None and high is not None and low > high:
        raise InputError(f"the low of {name}, {low:g}, is above its high, {high:g}")
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        levels = () if levels is None else str(levels).split(";")
    texts = tuple(dict.fromkeys(filter(None, (str(level).strip() for level in levels))))
    if texts and (low, high) != (None, None):
        raise InputError(f"{name} has both levels and a range; give one of them")
    low, high = (None if end is None else float(end) for end in (low, high))
    return SettingRange(low, high, texts)


def _entries(source: Any) -> Iterable[Entry]:
    if source is None:
        return []
    if isinstance(source, Costs):
        rows = zip(source.variables, source.intervene, source.measure, source.per_row, strict=True)
        source = {name: prices for name, *prices in rows}
    elif not isinstance(source, Mapping) or _holds_columns(source):
        from docause.tables.cells import read_cells

        return _table_entries(read_cells(source))
    return [("the costs", str(name), _by_column(name, given)) for name, given in source.items()]


def _holds_columns(source: Mapping[Any, Any]) -> bool:
    names = source.get("variable")
    return (
        isinstance(names, Collection)
        and not isinstance(names, Mapping)
        and any(isinstance(name, str) for name in names)
    )


def _by_column(name: object, given: object) -> Mapping[str, object]:
    with located(f"the costs of {name}"):
        if isinstance(given, Mapping):
            return {_column(str(key)): value for key, value in given.items()}
        prices = given if isinstance(given, list | tuple) else [given]
        if len(prices) > len(DEFAULTS):
            raise InputError(f"expected at most {', '.join(DEFAULTS)}, but there are {len(prices)}")
        return dict(zip(DEFAULTS, prices, strict=False))


def _plain(heading: str) -> str:
    return heading.casefold().replace(" ", "_").replace("-", "_")


def _column(heading: str, known: Collection[str] = _COLUMNS) -> str:
    if (column := _plain(heading)) not in known:
        raise InputError(f"unknown column {heading!r}{suggestion(heading, known)}")
    return column


def _table_entries(cells: "Cells") -> Iterable[Entry]:
    cells = _without_remarks(cells)
    with located(cells.source):
        header = [_column(heading, ["variable", *_COLUMNS]) for heading in cells.header]
        if "variable" not in header or len(header) < 2 or len(set(header)) < len(header):
            raise InputError("a table of costs has the columns variable, intervene and measure")
    rows = [(place, dict(zip(header, texts, strict=True))) for place, texts in cells.rows()]
    names = [row.pop("variable") for _, row in rows]
    for _, row in rows:
        row["levels"] = _DECIMAL_COMMA.sub(r"\1.\2", row.get("levels", ""))
    places = {text: place for place, row in rows for key, text in row.items() if key != "levels"}
    numbers = _numbers(places, cells)
    return [
        (place, name, {key: numbers.get(text, text) for key, text in row.items() if text})
        for name, (place, row) in zip(names, rows, strict=True)
    ]


def _without_remarks(cells: "Cells") -> "Cells":
    """Drop other columns that hold no price. One that does may be a misspelled one of ours."""
    from docause.tables.raw import as_text

    price = rf"(?i)^[+\-]?([0-9.,]|({'|'.join(_INFINITIES)})$)"
    kept = [
        (heading, column)
        for place, (heading, column) in enumerate(zip(cells.header, cells.columns, strict=True))
        if place == 0
        or _plain(heading) in ("variable", *_COLUMNS)
        or any(re.match(price, label) for label in as_text(column).labels)
    ]
    return replace(cells, header=tuple(h for h, _ in kept), columns=tuple(c for _, c in kept))


def _numbers(places: Mapping[str, str], cells: "Cells") -> dict[str, float]:
    """The value of each text that is a number, under the decimal mark that fits more of them."""
    from docause.tables.numbers import parse_numbers

    labels = list(places)
    point, comma = (
        {text: value for text, value in zip(places, values.tolist(), strict=True) if value == value}
        for values in (parse_numbers(labels, "."), parse_numbers(labels, ","))
    )
    if len(point) == len(comma) and cells.separator in (";", "\t"):
        for text, value in point.items():
            if comma.get(text, value) != value:
                raise InputError(
                    f"{places[text]}: {text} may be {value:g} or {comma[text]:g}; "
                    "write it without a thousands mark, or with fewer than three decimals"
                )
    endless = [text for text in places if text.lstrip("+-").casefold() in _INFINITIES]
    signed = {text: -math.inf if text[0] == "-" else math.inf for text in endless}
    return (comma if len(comma) > len(point) else point) | signed
