"""How strong a hidden cause would have to be to erase an adjusted effect.

The robustness value and the benchmarks are Cinelli and Hazlett's (2020), from the least-squares fit
of the outcome on the treatment and the covariates. The E-value is VanderWeele and Ding's (2017).
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.diagnostics import Comparison
from docause.estimation.positivity import Mask
from docause.stats.regression.least_squares import WeightedLeastSquares, gram_inverse, solve_gram

_LOG_RISK_RATIO_FOR_EACH_DEVIATION = 0.91
"""VanderWeele and Ding's conversion of a standardised difference."""

_MOST_INFLATION = 5.0
"""The variance inflation factor from which a covariate is a benchmark only with its proxies."""


class Benchmark(NamedTuple):
    """A measured covariate, as a yardstick for a hidden one."""

    covariate: str
    with_treatment: float
    """Its partial R² with the treatment, given the other covariates."""
    with_outcome: float
    """Its partial R² with the outcome, given those and the treatment."""
    times_to_erase: float
    """How many times as strong a hidden cause must be. Infinite if none of its kind can."""
    proxies: tuple[str, ...] = ()
    """The covariates that nearly determine it. The numbers are those of the whole group."""


class Sensitivity:
    """Worked out when it is first read."""

    def __init__(
        self,
        comparison: Callable[[], Comparison],
        value: float,
        interval: tuple[float, float],
        *,
        chances: bool,
        ratio: bool,
    ) -> None:
        self._comparison, self._chances = comparison, chances
        self._value, self._interval, self._ratio = value, interval, ratio

    @cached_property
    def robustness_value(self) -> float:
        """The share of what is left of treatment and outcome that a hidden cause must explain."""
        squared = self._cohens_f**2
        return (math.sqrt(squared**2 + 4 * squared) - squared) / 2

    @cached_property
    def e_value(self) -> float:
        """The risk ratio that a hidden cause must have with both treatment and outcome."""
        rows = self._comparison()
        if self._chances and self._ratio:
            ratio = self._value
        elif self._chances:
            masses = rows.adjustment.layout.masses
            base = self._baseline if rows.arms else np.average(rows.outcome, weights=masses)
            ratio = (base + self._value) / base if base > 0 else math.inf
        else:
            deviations = self._effect / (float(rows.outcome.std()) or 1)
            ratio = math.exp(min(_LOG_RISK_RATIO_FOR_EACH_DEVIATION * abs(deviations), 700))
        ratio = max(ratio, 1 / ratio) if ratio > 0 else math.inf
        return float(ratio + math.sqrt(ratio) * math.sqrt(ratio - 1))

    @cached_property
    def benchmarks(self) -> list[Benchmark]:
        """One for each covariate or group of proxies, the strongest first."""
        line, names = self._fit
        columns = np.column_stack([line.matrix, line.target])
        gram, owners = columns.T @ columns, np.array([None, None, *names, None])
        found: dict[frozenset[str], Benchmark] = {}
        for name in dict.fromkeys(names):
            proxies = _proxies(gram[2:-1, 2:-1], owners[2:-1], name)
            group = np.array([one == name or one in proxies for one in owners])
            parts = _partial_r2(gram[:-1, :-1], 1, group[:-1]), _partial_r2(gram, -1, group)
            own = Benchmark(name, *parts, _times_to_erase(*parts, self._cohens_f), proxies)
            found.setdefault(frozenset([name, *proxies]), own)
        return sorted(found.values(), key=lambda one: one.times_to_erase)

    def adjusted(self, with_treatment: Any, with_outcome: Any) -> Any:
        """The difference that is left, if a hidden cause has these partial R². Arrays work."""
        bias = np.sqrt(with_treatment * with_outcome / (1 - with_treatment)) * self._scale
        return self._effect - math.copysign(1, self._effect) * bias

    def to_json(self) -> dict[str, Any]:
        """The three results. An infinite number is null."""

        def finite(record: dict[str, Any]) -> dict[str, Any]:
            return {name: None if own == math.inf else own for name, own in record.items()}

        benchmarks = [finite(one._asdict()) for one in self.benchmarks]
        record = {"robustness_value": self.robustness_value, "e_value": self.e_value}
        return finite(record) | {"benchmarks": benchmarks}

    def __repr__(self) -> str:
        figures = f"robustness value {self.robustness_value:.1%}, E-value {self.e_value:.3g}"
        strongest = next(iter(self.benchmarks), None)
        if strongest is None or math.isinf(strongest.times_to_erase):
            return (
                f"a hidden cause that explains {self.robustness_value:.1%} of what is left of both "
                f"treatment and outcome would erase this (E-value {self.e_value:.3g})"
            )
        times = strongest.times_to_erase
        multiple = f"{times:,.0f} times " if times >= 10 else f"{times:.2g} times "
        group = f" (with {', '.join(strongest.proxies)})" * bool(strongest.proxies)
        return (
            f"a hidden cause {multiple * (multiple != '1 times ')}as strong as "
            f"{strongest.covariate}{group} would erase this ({figures})"
        )

    @cached_property
    def _fit(self) -> tuple[WeightedLeastSquares, list[str]]:
        """The regression on ones, the treatment and the covariates, with each input's column."""
        rows = self._comparison()
        kept, inputs = ~np.isnan(rows.treatment), list(rows.adjustment.layout.named_inputs())
        inputs = [one for one in inputs if rows.net(one[2]).any()]  # not what intercepts absorb
        columns = [
            np.ones(len(kept)),
            *map(rows.net, (rows.treatment, *(one[2] for one in inputs))),
        ]
        matrix = np.transpose([column[kept] for column in columns])
        matrix[:, 2:] -= matrix[:, 2:].mean(axis=0)
        roots = np.sqrt(rows.adjustment.layout.masses[kept])
        line = WeightedLeastSquares(matrix * roots[:, None], rows.net(rows.outcome)[kept] * roots)
        return line, [name for name, _, _ in inputs]

    @cached_property
    def _scale(self) -> float:
        """The spread of what is left of the outcome, over that of what is left of the treatment."""
        line = self._fit[0]
        return math.sqrt(line.residuals @ line.residuals * line.inverse[1, 1])

    @cached_property
    def _baseline(self) -> float:
        rows = self._comparison()
        return float(rows.adjustment.weights([*rows.arms.values()][1], rows.target) @ rows.outcome)

    @cached_property
    def _effect(self) -> float:
        """The regression's coefficient if a line fits and stands for the answer, or else that."""
        coefficient, rows = float(self._fit[0].coefficients[1]), self._comparison()
        if self._ratio and not rows.arms:
            return coefficient
        numbers = np.array([self._value, *self._interval])
        value, low, high = (numbers - 1) * self._baseline if self._ratio else numbers
        linear = rows.target.all() and rows.adjustment.is_linear(rows.outcome)
        return coefficient if linear and low <= coefficient <= high else float(value)

    @cached_property
    def _cohens_f(self) -> float:
        return (
            min(abs(self._effect) / self._scale, 1e6) if self._scale else 1e6 * bool(self._effect)
        )


def _proxies(gram: Floats, owners: NDArray[Any], name: str) -> tuple[str, ...]:
    """The covariates that nearly give this one away, as age bands do age, or weight does BMI.

    Beside them it adds next to nothing, however strong a confounder it is.
    """
    scales = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    ties, proxies = gram / np.outer(scales, scales), list[str]()
    while True:
        kept = np.array([one not in proxies for one in owners])
        inverse, own = gram_inverse(ties[np.ix_(kept, kept)], 1e-6), owners[kept] == name
        within = gram_inverse(ties[np.ix_(owners == name, owners == name)], 1e-6)
        inflation = inverse.diagonal()[own] / within.diagonal()
        if inflation.max() < _MOST_INFLATION:
            return tuple(sorted(proxies))
        partial = inverse[own][inflation.argmax()] ** 2 / inverse.diagonal()
        proxies.append(owners[kept][np.where(own, -1, partial).argmax()])


def _partial_r2(gram: Floats, target: int, group: Mask) -> float:
    """The share that a group of columns explains of what the others leave of the target."""

    def left(given: Mask) -> float:
        given[target] = False
        moments = gram[given, target]
        return float(gram[target, target] - moments @ solve_gram(gram[given][:, given], moments))

    before, after = left(~group), left(np.ones_like(group))
    return float(np.clip(1 - after / before, 0, 1 - 1e-12)) if before > 0 else 0.0


def _times_to_erase(with_treatment: float, with_outcome: float, cohens_f: float) -> float:
    """The least multiple at which the bound on the bias reaches the effect (their section 4.4)."""
    if min(with_treatment, with_outcome) < 1e-12:
        return math.inf
    times = np.geomspace(1e-6, 1 - 1e-9, 20_000) * (1 - with_treatment) / with_treatment
    treatment = times * with_treatment / (1 - with_treatment)
    shared = treatment * with_treatment / (1 - times * with_treatment)
    outcome = (np.sqrt(times) + np.sqrt(shared)) ** 2 / (1 - shared)
    outcome = np.minimum(outcome * with_outcome / (1 - with_outcome), 1)
    enough = treatment * outcome / (1 - treatment) >= cohens_f**2
    return float(times[enough.argmax()]) if enough.any() else math.inf
