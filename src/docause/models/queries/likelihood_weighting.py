"""Likelihood weighting (Fung and Chang 1989), for the questions that have no exact answer."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError
from docause.models.mechanisms import CategoricalMechanism, Values, flat_index
from docause.models.model import Assignments, Model, is_single, state_weights
from docause.models.results import Estimate, SampledMixture, Unknown
from docause.models.sampling import check_whole, draw, extrapolated, passed_down
from docause.models.unseen import sampling_error

_CELLS_AT_ONCE = 10_000_000
FEWEST_EFFECTIVE_ROWS = 50


class WeightedDraws:
    """Rows drawn with the evidence held fixed, each weighed by the evidence's likelihood.

    Rows come in batches, and only the sums that the `wanted` distributions need are kept. Each is
    one continuous variable, or several categorical ones together. Values of `kept` ones stay too.
    """

    def __init__(
        self,
        model: Model,
        evidence: Assignments,
        wanted: Sequence[tuple[str, ...]],
        kept: Sequence[str] = (),
    ) -> None:
        self._model, self._evidence, self._kept = model, evidence, kept
        self._seen = {v: model.replacement(v, own) for v, own in evidence.items() if is_single(own)}
        self._clamped = Model((model.mechanisms | self._seen).values())
        self._sums: dict[tuple[str, ...], Floats] = dict.fromkeys([(), *wanted], np.zeros((4, 1)))
        self._batches: list[Floats] = []
        self._peak, self.rows = -math.inf, 0

    def add(self, rows: int, seed: int) -> None:
        """Draw so many more."""
        check_whole(rows, seed)
        at_once, last = 1 + _CELLS_AT_ONCE // max(len(self._model.variables), 1), self.rows + rows
        while size := min(at_once, last - self.rows):
            values = draw(self._clamped, size, seed + (self.rows << 64))
            logs, self.rows = sum(self._log_weights(values), np.zeros(size)), self.rows + size
            if logs.max() > -math.inf:
                self._take_in(values, logs)

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        total, squares = self._sums[()][:2, 0]
        return float(total**2 / squares) if squares else 0.0

    def check(self, advice: str) -> None:
        """Refuse weights that are too uneven for their standard errors to hold."""
        if self.effective_rows < FEWEST_EFFECTIVE_ROWS:
            raise LimitError(
                f"the evidence is impossible or too rare to sample: {self.rows:,} draws are worth "
                f"{self.effective_rows:.0f} rows, and {FEWEST_EFFECTIVE_ROWS} are needed; {advice}"
            )

    def log_probability(self) -> float:
        """Of the evidence."""
        if self._is_unknown(()):
            return Unknown()
        error = math.sqrt(max(1 / self.effective_rows - 1 / self.rows, 0))
        return Estimate(self._peak + math.log(self._sums[()][0, 0] / self.rows), error)

    def marginal(self, name: str) -> dict[str, float]:
        """Each state's probability, or a continuous variable's mean."""
        found = self._estimates((name,))
        return dict(zip(self._model.states.get(name, ["mean"]), found, strict=True))

    def joint(self, names: Sequence[str]) -> dict[tuple[str, ...], float]:
        """Of categorical variables."""
        states = product(*(self._model.states[name] for name in names))
        return dict(zip(states, self._estimates(tuple(names)), strict=True))

    def mixture(self, names: str | Sequence[str]) -> SampledMixture | Unknown:
        """The weighted draws of a continuous variable or of several, which were wanted and kept."""
        listed = [names] if isinstance(names, str) else names
        if any(self._is_unknown((name,)) for name in listed):
            return Unknown()
        places = [1 + self._kept.index(name) for name in listed]
        logs, *values = np.hstack([batch[[0, *places]] for batch in self._batches])
        weights = np.exp(logs - self._peak) / self._sums[()][0, 0]
        means = values[0] if isinstance(names, str) else np.transpose(values)
        return SampledMixture(weights, means, np.broadcast_to(0.0, means.shape + means.shape[1:]))

    def _log_weights(self, values: Values) -> Iterator[Floats]:
        for name, given in sorted(self._evidence.items()):
            own = self._model.mechanism(name)
            if name in self._seen:
                yield own.log_density(values)
            elif isinstance(own, CategoricalMechanism):
                with np.errstate(divide="ignore"):
                    logs = np.log(state_weights(own, given))
                yield logs[values[name]]
            else:
                raise InputError(f"evidence on {name!r} must be a number")

    def _take_in(self, values: Values, logs: Floats) -> None:
        fade = math.exp(min(self._peak - logs.max(), 0)) ** np.array([[1], [2], [2], [1]])
        self._peak = max(self._peak, logs.max())
        weights = np.exp(logs - self._peak)
        marked = passed_down(self._model, extrapolated(self._model, values))
        for names, sums in self._sums.items():
            masks = [marked[name] for name in (*names, *self._evidence) if name in marked]
            made_up = weights * reduce(or_, masks) if masks else None
            self._sums[names] = sums * fade + self._batch_sums(names, values, weights, made_up)
        if self._kept:
            self._batches.append(np.array([logs, *(values[name] for name in self._kept)]))

    def _batch_sums(
        self, names: tuple[str, ...], values: Values, weights: Floats, made_up: Floats | None
    ) -> NDArray[Any]:
        """For each cell's indicator x, or the number: sums of w x, w² x, w² x² and made-up w."""
        if names and names[0] in self._model.states:
            sizes = [len(self._model.states[name]) for name in names]
            cells = flat_index([values[name] for name in names], sizes).astype(np.intp)
            once, twice = (np.bincount(cells, w, math.prod(sizes)) for w in (weights, weights**2))
            filled = 0 * once if made_up is None else np.bincount(cells, made_up, len(once))
            return np.array([once, twice, twice, filled])
        weighed = weights * values[names[0]] if names else weights
        total = 0 if made_up is None else made_up.sum()
        return np.array([[weighed.sum(), weighed @ weights, weighed @ weighed, total]]).T

    def _is_unknown(self, names: tuple[str, ...]) -> bool:
        """Whether the rows in which a mechanism extrapolates outweigh the fit's sampling error."""
        made_up = self._sums[names][3].sum() / self._sums[()][0, 0]
        if not made_up or (names and self._seen.keys() >= set(names)):
            return False
        rows = max(own.fitted_rows for own in self._model.mechanisms.values())
        return bool(made_up > sampling_error(rows))

    def _estimates(self, names: tuple[str, ...]) -> list[float]:
        sums, (total, squares) = self._sums[names], self._sums[()][:2, 0]
        means, made_up, unknown = sums[0] / total, sums[3] / total, self._is_unknown(names)
        variances = np.maximum(sums[2] - 2 * means * sums[1] + means**2 * squares, 0) / total**2
        if names[0] not in self._model.states:
            return [Unknown() if unknown else Estimate(means[0], math.sqrt(variances[0]))]
        if unknown:
            return [Unknown(low, low + made_up.sum()) for low in means - made_up]
        # A state that no draw hit is not known to be impossible: its error is one effective row.
        errors = np.sqrt(variances + self.effective_rows**-2) * (
            not self._seen.keys() >= set(names)
        )
        return list(map(Estimate, means, errors))
