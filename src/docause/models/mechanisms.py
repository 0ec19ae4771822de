"""How one variable depends on its parents. Mechanisms are checked when made, and never change."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, LimitError, suggestion

MAX_STATES = 32_767


def rounding_allowance(states: int) -> float:
    """How far from 1 a row's sum may be: what rounding each entry to two decimals can do."""
    return min(0.005 * states, 0.03) + 1e-9


@dataclass(frozen=True, eq=False)
class ConditionalTable:
    """A categorical variable with categorical parents."""

    variable: str
    states: tuple[str, ...]
    parents: tuple[str, ...]
    probabilities: NDArray[np.float64]
    """One axis for each parent, in order, and a last axis for the variable's own states. A row
    may miss a sum of 1 by rounding; questions use `normalised`."""
    counts: NDArray[np.float64] | None = None
    """The rows behind each cell, in the same layout, if the table was fitted."""

    def __post_init__(self) -> None:
        _freeze_names(self, "states", "parents")
        if len(self.states) > MAX_STATES:
            raise LimitError(f"{self.variable!r} has more than the limit of {MAX_STATES:,} states")
        if not self.states:
            raise InputError(f"{self.variable!r} has no states")
        parents = _freeze(self, "probabilities", least=0).shape[:-1]
        if len(parents) != len(self.parents):
            raise InputError(
                f"the table of {self.variable!r} needs one axis for each of its "
                f"{len(self.parents)} parents and one for itself, not {self.probabilities.ndim}"
            )
        _check_shape(self, "probabilities", (*parents, len(self.states)))
        if self.counts is not None:
            _freeze(self, "counts", least=0)
            _check_shape(self, "counts", self.probabilities.shape)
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
        probabilities: NDArray[np.float64],
        counts: NDArray[np.float64] | None = None,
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
        counts: NDArray[np.float64] | NDArray[np.int64],
        prior: float = 0.0,
    ) -> "ConditionalTable":
        """The shares of `counts` and of `prior` rows spread evenly. Unseen rows are uniform."""
        cells = counts + prior / counts.size
        sums = cells.sum(axis=-1, keepdims=True)
        shares = np.divide(cells, sums, out=np.full(cells.shape, 1 / len(states)), where=sums > 0)
        return cls.unchecked(variable, states, parents, shares, counts.astype(np.float64))

    @property
    def _sums(self) -> NDArray[np.float64]:
        return np.asarray(self.probabilities @ np.ones(len(self.states)))

    @property
    def normalised(self) -> NDArray[np.float64]:
        """The probabilities with the rounding taken out of each row."""
        return self.probabilities / self._sums[..., None]

    @property
    def support(self) -> NDArray[np.float64] | None:
        """The rows that showed each combination of the parents, if the table was fitted."""
        return None if self.counts is None else np.asarray(self.counts.sum(axis=-1))

    @property
    def unseen(self) -> NDArray[np.bool_]:
        """For each combination of the parents, whether its probabilities are only a filler."""
        support = self.support
        return np.zeros(self.probabilities.shape[:-1], bool) if support is None else support == 0

    def index(self, state: object) -> int:
        """The place of a state. A number or a truth value finds the state that spells it."""
        if (text := str(state)) in self.states:
            return self.states.index(text)
        matches = [i for i, name in enumerate(self.states) if _spells(name, state)]
        if len(matches) != 1:
            hint = suggestion(str(state), self.states)
            raise InputError(f"{self.variable!r} has no state {state!r}{hint}")
        return matches[0]


@dataclass(frozen=True, eq=False)
class LinearGaussian:
    """A continuous variable: a linear function of `inputs` plus normal noise.

    Each combination of the categorical `switches` has its own line. The arrays have one axis for
    each switch, in order, and `weights` has a last axis for the inputs.

    A fitted line keeps what its sampling error needs: the weights' covariance is the variance
    times the inverse of `scatter`, and the line's height at `centres` has variance / `counts`.
    """

    variable: str
    switches: tuple[str, ...]
    inputs: tuple[str, ...]
    intercepts: NDArray[np.float64]
    weights: NDArray[np.float64]
    variances: NDArray[np.float64]
    counts: NDArray[np.float64] | None = None
    """The rows behind each line, in the layout of `intercepts`."""
    centres: NDArray[np.float64] | None = None
    """The inputs' means in those rows, in the layout of `weights`."""
    scatter: NDArray[np.float64] | None = None
    """The inputs' sums of products about the centres, with two last axes for the inputs."""

    def __post_init__(self) -> None:
        _freeze_names(self, "switches", "inputs", "parents")
        lines, inputs = _freeze(self, "intercepts").shape, len(self.inputs)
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
            _freeze(self, field, least=-np.inf if axes else 0)
            _check_shape(self, field, lines + (inputs,) * axes)

    @property
    def parents(self) -> tuple[str, ...]:
        """The switches, then the inputs."""
        return self.switches + self.inputs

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


Mechanism = ConditionalTable | LinearGaussian


def _spells(name: str, value: object) -> bool:
    if not isinstance(value, Real | np.bool_):
        return False
    try:
        return bool(float({"true": "1", "false": "0"}.get(name.casefold(), name)) == value)
    except ValueError:
        return False


def _freeze_names(mechanism: Mechanism, *fields: str) -> None:
    """Names and states that aren't text, such as 0 or True, become text."""
    object.__setattr__(mechanism, "variable", str(mechanism.variable))
    for field in fields:
        names: Sequence[str] = getattr(mechanism, field)
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise InputError(f"the {field} of {mechanism.variable!r} must be a list of texts")
        names = tuple(map(str, names))
        if field in vars(mechanism):
            object.__setattr__(mechanism, field, names)
        if len(set(names)) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise InputError(f"{repeated!r} is repeated in the {field} of {mechanism.variable!r}")


def _freeze(mechanism: Mechanism, field: str, least: float = -np.inf) -> NDArray[np.float64]:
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


def _check_shape(mechanism: Mechanism, field: str, shape: tuple[int, ...]) -> None:
    if (found := getattr(mechanism, field).shape) != shape:
        raise InputError(f"the {field} of {mechanism.variable!r} have shape {found}, not {shape}")
