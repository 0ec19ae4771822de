"""How one variable depends on its parents: a function of them and of noise (Pearl 2009, 1.4).

Mechanisms are checked when made, and never change. Here are the two kinds that allow exact
inference, which make up a conditional-Gaussian network (Lauritzen and Wermuth 1989).
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError, suggestion
from docause.tables.table import Column

MAX_STATES = 32_767

Values = Mapping[str, NDArray[Any]]
"""Rows without missing cells: each variable's numbers, or the codes of its states."""


def rounding_allowance(states: int) -> float:
    """How far from 1 a row's sum may be: what rounding each entry to two decimals can do."""
    return min(0.005 * states, 0.03) + 1e-9


class Mechanism(ABC):
    """One variable given its parents. A result that is the same in all rows may have length 1."""

    variable: str
    parents: tuple[str, ...]
    counts: Floats | None
    """If it was fitted, they add up to the rows that showed the variable and all its parents."""

    @property
    def fitted_rows(self) -> float:
        """The sum of its counts, or 0 if it has none."""
        return 0.0 if self.counts is None else float(self.counts.sum())

    @abstractmethod
    def new_noise(self, generator: np.random.Generator, rows: int) -> Floats:
        """Independent noise for so many rows."""

    @abstractmethod
    def outcome(self, values: Values, noise: Floats) -> NDArray[Any]:
        """The variable in each row, given its parents and its noise."""

    @abstractmethod
    def noise(self, values: Values, generator: np.random.Generator) -> Floats:
        """Noise that gives each row's own outcome; where a range does, a draw from that range."""

    @abstractmethod
    def log_density(self, values: Values) -> Floats:
        """Of each row's own outcome, given its parents."""

    @abstractmethod
    def extrapolates(self, values: Values) -> NDArray[np.bool_]:
        """Which rows have parents of which the fitted rows say nothing."""

    def pulled_in(self, values: Values, deviations: float) -> Values:
        """The parents, moved by up to so many standard deviations towards the fitted range."""
        return values

    @abstractmethod
    def filled(self) -> "Mechanism":
        """The same mechanism, taken as known everywhere."""


class CategoricalMechanism(Mechanism):
    """Its noise is uniform, and picks the first state whose running probability passes it."""

    states: tuple[str, ...]

    @abstractmethod
    def chances(self, values: Values) -> Floats:
        """[state, row]: the probabilities given the parents."""

    def new_noise(self, generator: np.random.Generator, rows: int) -> Floats:
        """Uniform from 0 to 1."""
        return generator.random(rows)

    def noise(self, values: Values, generator: np.random.Generator) -> Floats:
        """Uniform within the stretch that belongs to each row's state."""
        chances, codes = self.chances(values), values[self.variable][None]
        own, ends = (np.take_along_axis(a, codes, 0)[0] for a in (chances, chances.cumsum(axis=0)))
        return np.asarray(ends - own * (1 - generator.random(len(own))))

    def index(self, state: object) -> int:
        """The place of a state."""
        return state_place(self.variable, self.states, state)


class NumericMechanism(Mechanism):
    """Its noise is standard normal, and the outcome rises with it."""

    @abstractmethod
    def moments(self, values: Values) -> tuple[Floats, Floats]:
        """Each row's mean and variance, given the parents."""

    def new_noise(self, generator: np.random.Generator, rows: int) -> Floats:
        """Standard normal."""
        return generator.standard_normal(rows)

    def inverts(self, values: Values) -> bool:
        """Whether each row's own number stands for one value of the noise, and not for a range."""
        return False

    def carried(self, values: Values, changed: Values, generator: np.random.Generator) -> Floats:
        """Each row's number if it kept its noise, and its parents had the `changed` values."""
        return self.outcome(changed, self.noise(values, generator))


@dataclass(frozen=True, eq=False)
class ConditionalTable(CategoricalMechanism):
    """A categorical variable with categorical parents."""

    variable: str
    states: tuple[str, ...]
    parents: tuple[str, ...]
    probabilities: Floats
    """One axis for each parent, in order, and a last axis for the variable's own states. A row
    may miss a sum of 1 by rounding; questions use `normalised`."""
    counts: Floats | None = None
    """The rows behind each cell, in the same layout, if the table was fitted."""

    def __post_init__(self) -> None:
        freeze_names(self, "states", "parents")
        if len(self.states) > MAX_STATES:
            raise LimitError(f"{self.variable!r} has more than the limit of {MAX_STATES:,} states")
        if not self.states:
            raise InputError(f"{self.variable!r} has no states")
        parents = freeze(self, "probabilities", least=0).shape[:-1]
        if len(parents) != len(self.parents):
            raise InputError(
                f"the table of {self.variable!r} needs one axis for each of its "
                f"{len(self.parents)} parents and one for itself, not {self.probabilities.ndim}"
            )
        check_shape(self, "probabilities", (*parents, len(self.states)))
        if self.counts is not None:
            freeze(self, "counts", least=0)
            check_shape(self, "counts", self.probabilities.shape)
        errors = np.abs(self._sums - 1)
        if errors.max(initial=0) > rounding_allowance(len(self.states)):
            row = int(errors.argmax())
            raise InputError(
                f"row {row + 1} of the table of {self.variable!r} sums to "
                f"{self._sums.flat[row]:.6g}, not 1"
            )

    @classmethod
    def unchecked(
        cls,
        variable: str,
        states: tuple[str, ...],
        parents: tuple[str, ...],
        probabilities: Floats,
        counts: Floats | None = None,
    ) -> "ConditionalTable":
        """From parts that the caller has checked already. The arrays are taken over, not copied."""
        for array in (probabilities, counts):
            if array is not None:
                array.flags.writeable = False
        table = object.__new__(cls)
        vars(table).update(
            variable=variable,
            states=states,
            parents=parents,
            probabilities=probabilities,
            counts=counts,
        )
        return table

    @classmethod
    def estimated(
        cls,
        variable: str,
        states: tuple[str, ...],
        parents: tuple[str, ...],
        counts: Floats | NDArray[np.int64],
        prior: float = 0.0,
    ) -> "ConditionalTable":
        """The shares of `counts` and of `prior` rows spread evenly. Unseen rows are uniform."""
        cells = counts + prior / counts.size
        sums = cells.sum(axis=-1, keepdims=True)
        shares = np.divide(cells, sums, out=np.full(cells.shape, 1 / len(states)), where=sums > 0)
        return cls.unchecked(variable, states, parents, shares, counts.astype(np.float64))

    @property
    def _sums(self) -> Floats:
        return np.asarray(self.probabilities @ np.ones(len(self.states)))

    @property
    def normalised(self) -> Floats:
        """The probabilities with the rounding taken out of each row."""
        return self.probabilities / self._sums[..., None]

    @property
    def support(self) -> Floats | None:
        """The rows that showed each combination of the parents, if the table was fitted."""
        return None if self.counts is None else np.asarray(self.counts.sum(axis=-1))

    @cached_property
    def unseen(self) -> NDArray[np.bool_]:
        """For each combination of the parents, whether its probabilities are only a filler."""
        support = self.support
        return np.zeros(self.probabilities.shape[:-1], bool) if support is None else support == 0

    def chances(self, values: Values) -> Floats:
        """[state, row]: the probabilities given the parents."""
        return self._lines.T.take(self.cells(values), axis=1)

    def outcome(self, values: Values, noise: Floats) -> NDArray[np.int16]:
        """The state in each row."""
        from docause.models.inverse_transform import states_at

        return states_at(self._lines, self.cells(values), noise)

    def log_density(self, values: Values) -> Floats:
        """The log probability of each row's own state."""
        return self._logs.take(self.cells(values) * len(self.states) + values[self.variable])

    def extrapolates(self, values: Values) -> NDArray[np.bool_]:
        """Which rows have a combination of the parents that no fitted row showed."""
        return self.unseen.take(self.cells(values)) if self.unseen.any() else np.zeros(1, bool)

    def filled(self) -> "ConditionalTable":
        """The table without its counts."""
        return replace(self, counts=None)

    def cells(self, values: Values) -> NDArray[np.int32]:
        """Each row's combination of the parents."""
        return flat_index([values[name] for name in self.parents], self.probabilities.shape)

    @cached_property
    def _lines(self) -> Floats:
        return self.normalised.reshape(-1, len(self.states))

    @cached_property
    def _logs(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self._lines)


@dataclass(frozen=True, eq=False)
class LinearGaussian(NumericMechanism):
    """A continuous variable: a linear function of `inputs` plus normal noise.

    Each combination of the categorical `switches` has its own line. The arrays have one axis for
    each switch, in order, and `weights` has a last axis for the inputs.

    A fitted line keeps what its sampling error needs: the weights' covariance is the variance
    times the inverse of `scatter`, and the line's height at `centres` has variance / `counts`.
    """

    variable: str
    switches: tuple[str, ...]
    inputs: tuple[str, ...]
    intercepts: Floats
    weights: Floats
    variances: Floats
    counts: Floats | None = None
    """The rows behind each line, in the layout of `intercepts`."""
    centres: Floats | None = None
    """The inputs' means in those rows, in the layout of `weights`."""
    scatter: Floats | None = None
    """The inputs' sums of products about the centres, with two last axes for the inputs."""

    def __post_init__(self) -> None:
        freeze_names(self, "switches", "inputs")
        object.__setattr__(self, "parents", self.switches + self.inputs)
        freeze_names(self, "parents")
        lines, inputs = freeze(self, "intercepts").shape, len(self.inputs)
        if len(lines) != len(self.switches):
            raise InputError(
                f"the intercepts of {self.variable!r} need one axis for each of its "
                f"{len(self.switches)} switches, not {len(lines)}"
            )
        fitted = {"counts": 0, "centres": 1, "scatter": 2}
        if not (given := [getattr(self, field) is not None for field in fitted]).count(True):
            fitted = {}
        elif not all(given):
            raise InputError(f"{self.variable!r} needs all of counts, centres and scatter, or none")
        for field, axes in {"weights": 1, "variances": 0, **fitted}.items():
            freeze(self, field, least=-np.inf if axes else 0)
            check_shape(self, field, lines + (inputs,) * axes)

    @cached_property
    def unseen(self) -> NDArray[np.bool_]:
        """For each combination of the switches, whether the rows leave its line or noise open.

        They do if there are too few, or if in them an input is constant or follows from others.
        """
        if self.counts is None or self.scatter is None:
            return np.zeros(self.intercepts.shape, bool)
        scales = np.sqrt(np.abs(np.diagonal(self.scatter, axis1=-2, axis2=-1))) + 1e-100
        correlations = self.scatter / scales[..., None] / scales[..., None, :]
        flat = np.linalg.eigvalsh(correlations).min(axis=-1, initial=1) < 1e-11
        return np.asarray(flat | (self.counts <= len(self.inputs) + 1))

    def moments(self, values: Values) -> tuple[Floats, Floats]:
        """Each row's mean and variance, given the parents."""
        cells = self.cells(values)
        means = self.intercepts.take(cells)
        for place, name in enumerate(self.inputs):
            means = means + self.weights[..., place].take(cells) * values[name]
        return means, self.variances.take(cells)

    def outcome(self, values: Values, noise: Floats) -> Floats:
        """The number in each row."""
        means, variances = self.moments(values)
        return means + noise * np.sqrt(variances)

    def noise(self, values: Values, generator: np.random.Generator) -> Floats:
        """The standardised residuals. Where a line has no noise, any would do."""
        (means, variances), own = self.moments(values), values[self.variable]
        anything = self.new_noise(generator, len(own))
        return np.asarray(np.divide(own - means, np.sqrt(variances), anything, where=variances > 0))

    def inverts(self, values: Values) -> bool:
        """Unless only some lines have noise."""
        return bool(self.variances.all() or not self.variances.any())

    def log_density(self, values: Values) -> Floats:
        """Of each row's own number."""
        means, variances = self.moments(values)
        if not variances.all():
            raise InputError(f"{self.variable!r} has no noise here, so a value has no density")
        return normal_log_density(values[self.variable], means, variances)

    def extrapolates(self, values: Values) -> NDArray[np.bool_]:
        """Which rows have a line that the fitted rows left open."""
        return self.unseen.take(self.cells(values)) if self.unseen.any() else np.zeros(1, bool)

    def filled(self) -> "LinearGaussian":
        """The lines without what their sampling error needs."""
        return replace(self, counts=None, centres=None, scatter=None)

    def cells(self, values: Values) -> NDArray[np.int32]:
        """Each row's combination of the switches."""
        return flat_index([values[name] for name in self.switches], self.intercepts.shape)


def normal_log_density(numbers: Floats, means: Floats, variances: Floats) -> Floats:
    """Of each number under its own normal law."""
    return np.asarray(((numbers - means) ** 2 / variances + np.log(2 * math.pi * variances)) / -2)


def values_of(columns: Iterable[Column]) -> dict[str, NDArray[Any]]:
    """A table's columns as mechanisms read them."""
    return {c.name: c.cells for c in columns}


def flat_index(codes: Sequence[NDArray[np.integer]], sizes: Sequence[int]) -> NDArray[np.int32]:
    """Each row's place in a table whose first axes have these sizes; a single 0 if no codes."""
    cells = codes[0].astype(np.int32) if codes else np.zeros(1, np.int32)
    for own, size in zip(codes[1:], sizes[1:], strict=False):
        cells *= size
        cells += own
    return cells


def state_place(variable: str, states: Sequence[str], state: object) -> int:
    """The place of a state. A number or a truth value finds the state that spells it."""
    if (text := str(state)) in states:
        return states.index(text)
    matches = [place for place, name in enumerate(states) if _spells(name, state)]
    if len(matches) != 1:
        raise InputError(f"{variable!r} has no state {state!r}{suggestion(text, states)}")
    return matches[0]


def _spells(name: str, value: object) -> bool:
    if not isinstance(value, Real | np.bool_):
        return False
    try:
        return bool(float({"true": "1", "false": "0"}.get(name.casefold(), name)) == value)
    except ValueError:
        return False


def freeze_names(mechanism: Mechanism, *fields: str) -> None:
    """Names and states that aren't text, such as 0 or True, become text."""
    object.__setattr__(mechanism, "variable", str(mechanism.variable))
    for field in fields:
        names: Sequence[str] = getattr(mechanism, field)
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise InputError(f"the {field} of {mechanism.variable!r} must be a list of texts")
        names = tuple(map(str, names))
        object.__setattr__(mechanism, field, names)
        if len(set(names)) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise InputError(f"{repeated!r} is repeated in the {field} of {mechanism.variable!r}")


def freeze(mechanism: Mechanism, field: str, least: float = -np.inf) -> Floats:
    """Put a checked, read-only copy in the place of an array."""
    try:
        array = np.array(getattr(mechanism, field), np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"the {field} of {mechanism.variable!r} are no array of numbers") from None
    if not np.isfinite(array).all():
        raise InputError(f"the {field} of {mechanism.variable!r} must be finite numbers")
    if array.min(initial=least) < least:
        raise InputError(f"the {field} of {mechanism.variable!r} can't be negative")
    array.flags.writeable = False
    object.__setattr__(mechanism, field, array)
    return array


def check_shape(mechanism: Mechanism, field: str, shape: tuple[int, ...]) -> None:
    """Refuse an array of any other shape."""
    if (found := getattr(mechanism, field).shape) != shape:
        raise InputError(f"the {field} of {mechanism.variable!r} have shape {found}, not {shape}")
