"""A query resolved against the states of its variables, and the numbers that answer it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.estimation.answer import Reason, Row
from docause.estimation.numeric_states import first_word
from docause.estimation.subpopulation import Subpopulation
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, first, members
from docause.identification.estimand import Estimand, estimands_of
from docause.identification.identify import values_of
from docause.identification.query import Mention, Query, Term, as_number, state_index, state_number
from docause.models.unseen import NEGLIGIBLE, outweighs
from docause.stats.intervals import CONFIDENCE

States = Mapping[int, Sequence[str]]
"""The states of each categorical node."""

MAX_ROWS = 100_000
MAX_MODELLED_ROWS = 500
"""With continuous variables, each row of an answer needs regressions or draws of its own."""

_ANYWHERE = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class QueryPart:
    """One term. Node `len(graph.nodes) + i` is the value that cause i would have had by itself."""

    estimand: Estimand
    fixed: dict[int, int]
    """The state of each categorical variable that has a value."""
    doses: dict[int, float]
    """The value of each continuous one."""
    mean: bool
    scores: Floats | None
    """For the mean of a categorical outcome, the number that each state stands for."""
    threshold: Mention | None
    """If there is one, the mean is that of 1 where the outcome passes it and 0 elsewhere."""

    @property
    def unbounded(self) -> bool:
        """Whether the term is the mean of a continuous outcome, which could be any number."""
        return self.mean and self.scores is None and self.threshold is None

    @property
    def outcome(self) -> int:
        """The outcome, where there is only one."""
        return first(self.estimand.outcomes)

    def limits(self, extremes: tuple[float, float] = _ANYWHERE) -> tuple[float, float]:
        """The least and most that the term can be, if a continuous outcome has these extremes."""
        if self.scores is not None:
            return float(self.scores.min()), float(self.scores.max())
        return extremes if self.unbounded else (0.0, 1.0)


class Provenance(NamedTuple):
    """How an estimate came about."""

    method: str = ""
    standard_errors: Floats | None = None
    rows_used: int | None = None
    compliers: bool = False
    """Whether the values are those of an instrument's compliers, and not everyone's."""
    subpopulation: Subpopulation | None = None
    treated: Mention | None = None
    """If the values are those of the treated rows, what these have."""
    diagnostics: object = None
    estimator: str = ""
    """Its name in the table of estimators."""
    covariates: Sequence[str] = ()
    """If every term is a mean by adjustment, the columns that were held fixed."""


@dataclass(frozen=True, eq=False)
class EffectEstimate:
    """Arrays with one entry for each row of the answer."""

    value: Floats
    """NaN where the row is open."""
    low: Floats
    """NaN where the row's conditions are known to be impossible. Such a row is not shown."""
    high: Floats
    floor: Floats
    """With `ceiling`, the confidence interval. NaN where there is no sampling error."""
    ceiling: Floats
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    if_in_range: Floats | None = None
    """For each row whose bounds are infinite, those from the range of outcomes seen; else NaN."""
    reason: Reason | None = None
    """Why some row is open, where the rows are to blame and not the graph."""
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def judged(
        cls, value: Floats, low: Floats, high: Floats, floor: Floats, ceiling: Floats
    ) -> "EffectEstimate":
        """Keep each value unless what no row shows weighs more than the sampling error."""
        with np.errstate(invalid="ignore"):  # a ratio's bounds may be infinite
            margin = np.nan_to_num(np.maximum(low - floor, ceiling - high))
        is_open = np.isnan(value) | outweighs(high - low, margin)
        value = np.where(is_open, np.nan, np.clip(value, low, high))
        low, high = np.where(is_open, low, value), np.where(is_open, high, value)
        return cls(value, low, high, floor, ceiling)

    @classmethod
    def spanning(cls, estimates: Sequence["EffectEstimate"]) -> "EffectEstimate":
        """Bounds that hold whichever of these is right."""
        low, floor = np.min([(one.low, one.floor) for one in estimates], axis=0)
        high, ceiling = np.max([(one.high, one.ceiling) for one in estimates], axis=0)
        assumptions = tuple(text for one in estimates for text in one.assumptions)
        notes = next((one.notes for one in estimates if one.notes), ())
        return cls(np.full_like(low, np.nan), low, high, floor, ceiling, assumptions, notes)

    @property
    def settled(self) -> bool:
        """Whether every row has a value."""
        return bool(np.all(~np.isnan(self.value) | np.isnan(self.low)))

    def improved(self, other: "EffectEstimate") -> "EffectEstimate":
        """Each open row replaced by the other's, if that has a value or narrower bounds."""
        narrower = other.high - other.low < self.high - self.low - NEGLIGIBLE
        better = np.isnan(self.value) & (narrower | ~np.isnan(other.value))
        part = self.provenance.subpopulation or other.provenance.subpopulation
        if not better.any():
            excuse = np.array_equal(other.floor, other.low)  # its notes say why it knows nothing
            kept = self.remarked(notes=other.notes * excuse)
            return kept.because(other.reason).traced(subpopulation=part)
        result = replace(self.where(~better, other), provenance=other.provenance)
        if better.all() and result.settled:
            return other
        return result.traced(subpopulation=None if result.settled else part)

    def traced(self, **fields: Any) -> "EffectEstimate":
        """The same, with these fields of its provenance."""
        return replace(self, provenance=self.provenance._replace(**fields))

    @property
    def numbers(self) -> Floats:
        """The five arrays, stacked."""
        return np.array([self.value, self.low, self.high, self.floor, self.ceiling])

    def where(self, kept: NDArray[np.bool_], other: "EffectEstimate") -> "EffectEstimate":
        """These rows of this estimate and the rest of the other, with the remarks of both."""
        both = self._renumbered(np.where(kept, self.numbers, other.numbers))
        return both.remarked(other.assumptions, other.notes).because(other.reason)

    def because(self, reason: Reason | None) -> "EffectEstimate":
        """The same, with this reason for its open rows unless it has one."""
        return replace(self, reason=self.reason or reason)

    def remarked(
        self, assumptions: Sequence[str] = (), notes: Sequence[str] = ()
    ) -> "EffectEstimate":
        """The same numbers with these added."""
        return replace(
            self, assumptions=(*self.assumptions, *assumptions), notes=(*self.notes, *notes)
        )

    def clipped(self, least: float, most: float) -> "EffectEstimate":
        """The estimate held within what the quantity can be."""
        return self._renumbered(np.clip(self.numbers, least, most))

    def rows(self, labels: Sequence[dict[str, str]]) -> list[Row]:
        """The numbers as users see them, given what each row is about."""
        numbers, extra = (self.numbers.T + 0.0).tolist(), self.if_in_range
        return [
            Row(
                at,
                None if math.isnan(value) else value,
                None if math.isnan(floor) else (floor, ceiling),
                (low, high) if math.isnan(value) else None,
                tuple(extra[row].tolist()) if extra is not None and math.isinf(low) else None,
            )
            for row, (at, (value, low, high, floor, ceiling)) in enumerate(
                zip(labels, numbers, strict=True)
            )
            if not math.isnan(low)
        ]

    def _renumbered(self, numbers: Floats) -> "EffectEstimate":
        value, low, high, floor, ceiling = numbers
        return replace(self, value=value, low=low, high=high, floor=floor, ceiling=ceiling)


@dataclass(frozen=True, eq=False)
class Question:
    """A query whose names and values have been found in a graph and its states."""

    graph: Graph
    query: Query
    states: States
    parts: tuple[QueryPart, ...]
    ranging: tuple[int, ...]
    confidence: float = CONFIDENCE

    @classmethod
    def resolved(
        cls, graph: Graph, query: Query, states: States, confidence: float = CONFIDENCE
    ) -> "Question":
        """Check each value. A continuous variable needs a number, unless its mean is asked."""
        if query.ranges:
            raise InputError(f"a condition such as {query.ranges[0]} needs a table of rows")
        pairs = zip(estimands_of(graph, query), query.terms, strict=True)
        parts = tuple(_part(graph, estimand, term, states) for estimand, term in pairs)
        question = cls(
            graph, query, states, parts, tuple(map(graph.place, query.ranging)), confidence
        )
        question.check_size(MAX_ROWS)
        return question

    def check_size(self, limit: int) -> None:
        """Refuse an answer with more rows than this."""
        if self.size > limit:
            raise LimitError(
                f"the answer would have more than the limit of {limit:,} rows; "
                "give some of the variables a value"
            )

    @property
    def estimands(self) -> list[Estimand]:
        """The estimand of each term."""
        return [part.estimand for part in self.parts]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of states of each ranging variable."""
        return tuple(len(self.states[node]) for node in self.ranging)

    @property
    def size(self) -> int:
        """The number of rows in the answer."""
        return math.prod(self.shape)

    def cells(self, nodes: NodeSet) -> int:
        """The number of combinations of these nodes' states."""
        return math.prod(len(self.states[node % len(self.graph.nodes)]) for node in members(nodes))

    def combinations(self) -> Iterator[dict[int, int]]:
        """For each row, the state of each ranging variable."""
        for states in product(*map(range, self.shape)):
            yield dict(zip(self.ranging, states, strict=True))

    def limits(self, extremes: tuple[float, float] = _ANYWHERE) -> tuple[float, float]:
        """The least and most that the answer can be, if a continuous outcome has these extremes."""
        least, most = combined(self.query, [np.array(part.limits(extremes)) for part in self.parts])
        return float(least), float(most)

    def zero_denominator(self) -> InputError:
        """The error for a ratio that has no finite interval."""
        return InputError(
            f"the denominator {self.query.terms[1]} can't be told from zero, so the ratio could "
            "be of any size; ask for the difference"
        )

    def unknown(self, extremes: tuple[float, float] = _ANYWHERE) -> EffectEstimate:
        """The estimate that knows nothing."""
        low, high = (np.full(self.size, limit) for limit in self.limits(extremes))
        return EffectEstimate(np.full(self.size, np.nan), low, high, low, high)

    def described(self, states: Mapping[int, int]) -> dict[str, str]:
        """Names for these nodes and states."""
        return {self.graph.nodes[node]: self.states[node][at] for node, at in states.items()}

    @property
    def labels(self) -> list[dict[str, str]]:
        """What each row of the answer is about."""
        return list(map(self.described, self.combinations()))


def combined(query: Query, spans: Sequence[Floats]) -> Floats:
    """The least and the most of the answer, along the first axis, from those of each term."""
    if not query.ratio:
        signed = zip(query.signs, spans, strict=True)
        return np.asarray(sum(span if sign > 0 else -span[::-1] for sign, span in signed))
    above, below = np.broadcast_arrays(*spans)
    with np.errstate(divide="ignore", invalid="ignore"):
        corners = np.array([one / other for one in above for other in below])
    free = (below[0] <= 0) & (below[1] >= 0) | np.isinf(below).any(axis=0)
    lowest = np.where((above[0] >= 0) & (below[0] >= 0), 0, -np.inf)
    ends = corners.min(axis=0), corners.max(axis=0)
    return np.array([np.where(free, lowest, ends[0]), np.where(free, np.inf, ends[1])])


def _part(graph: Graph, estimand: Estimand, term: Term, states: States) -> QueryPart:
    fixed, doses, scores = {}, {}, None
    mean = term.kind == "E" or term.threshold is not None
    for index, (_, value, _) in values_of(graph, term).items():
        node = index % len(graph.nodes)
        name, is_outcome = graph.nodes[node], estimand.outcomes >> index & 1
        if mean and is_outcome:
            scores = _scores(name, states[node], term.threshold) if node in states else None
        elif node in states:
            if value is not None:
                fixed[index] = state_index(name, value, states[node])
        elif is_outcome or index != node:
            asked = f"ask for its mean with E({name} | ...), or for P({name}>1.5 | ...)"
            hint = asked if is_outcome else "'among' needs a state"
            raise InputError(f"{name} is continuous; {hint}")
        elif value is None or (number := as_number(value)) is None:
            raise InputError(f"{name} is continuous, so it needs a number, as in {name}=1.5")
        else:
            doses[node] = number
    return QueryPart(estimand, fixed, doses, mean, scores, term.threshold)


def _scores(name: str, states: Sequence[str], threshold: Mention | None) -> Floats:
    if (word := first_word(states)) is not None:
        if threshold and (spelled := f"{threshold.sign}{threshold.value}") in states:
            word = spelled
        raise InputError(
            f"{threshold or 'E'} needs states that are numbers, but {name} has the state "
            f"{word!r}; ask for P({name}={word} | ...)"
        )
    scores = np.array(list(map(state_number, states)), np.float64)
    return scores if threshold is None else np.asarray(threshold.passes(scores), np.float64)
