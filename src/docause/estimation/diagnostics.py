"""Balance, propensities and weights of an adjusted answer (Austin and Stuart 2015)."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.aipw import Adjustment
from docause.estimation.answer import Row
from docause.estimation.positivity import Mask

if TYPE_CHECKING:
    import polars as pl

_DOSES = 13

Period = tuple[int, float, float, float]
"""The periods since adoption, the effect then, and its interval."""


class Comparison(NamedTuple):
    """The rows behind a contrast of two values of the causes."""

    adjustment: Adjustment
    arms: dict[str, Mask]
    """By name. With a continuous cause there are none."""
    target: Mask
    outcome: Floats
    treatment: Floats
    """1 and 0 in the two arms and NaN elsewhere, or the dose in steps of the contrast."""
    places: np.typing.NDArray[np.intp]
    """Each row's number in the table."""
    net: Callable[[Floats], Floats] = np.asarray
    """What is left of a column once the units' intercepts are taken out, if they have any."""


class Diagnostics:
    """Polars frames, worked out when they are first read."""

    def __init__(self, comparison: Callable[[], Comparison]) -> None:
        self._comparison = comparison

    @property
    def arms(self) -> list[str]:
        """The two treatments, in the query's order."""
        return list(self._comparison().arms)

    @cached_property
    def balance(self) -> "pl.DataFrame":
        """Each covariate's standardised difference between the arms, before and after weighting."""
        import polars as pl

        rows, records = self._comparison(), []
        one, other = (arm * rows.adjustment.layout.masses for arm in rows.arms.values())
        raw, weighted = one / one.sum() - other / other.sum(), np.subtract(*self._weights)
        for _, label, values in rows.adjustment.layout.named_inputs():
            spread = np.sqrt(np.mean([values[arm].var() for arm in rows.arms.values()])) or 1
            records.append((label, float(raw @ values / spread), float(weighted @ values / spread)))
        schema = {"covariate": pl.String, "before": pl.Float64, "after": pl.Float64}
        return pl.DataFrame(records, schema=schema, orient="row")

    @cached_property
    def propensity(self) -> "pl.DataFrame":
        """For each row of the two arms, its chance of being in the first."""
        rows = self._comparison()
        one, other = rows.arms.values()
        return self._by_row("propensity", rows.adjustment.chances(one, one | other))

    @cached_property
    def weights(self) -> "pl.DataFrame":
        """For each row of the two arms, its weight. Their mean in each arm is 1."""
        arms = zip(self._weights, self._comparison().arms.values(), strict=True)
        return self._by_row("weight", np.sum([own * arm.sum() for own, arm in arms], axis=0))

    @cached_property
    def effective_rows(self) -> float:
        """Kish's effective sample size of the weights, added over the two arms."""
        return float(sum(1 / (own @ own) for own in self._weights))

    def __repr__(self) -> str:
        worst = np.abs(self.balance.select("before", "after").to_numpy()).max(axis=0, initial=0)
        return (
            f"{self.effective_rows:,.0f} effective rows; the largest standardised difference is "
            f"{worst[0]:.2f} before weighting and {worst[1]:.2f} after"
        )

    @cached_property
    def _weights(self) -> list[Floats]:
        rows = self._comparison()
        return [rows.adjustment.weights(arm, rows.target) for arm in rows.arms.values()]

    def _by_row(self, name: str, values: Floats) -> "pl.DataFrame":
        import polars as pl

        rows = self._comparison()
        (first, one), (second, other) = rows.arms.items()
        columns = {"row": rows.places, "arm": np.where(one, first, second), name: values}
        return pl.DataFrame({label: own[one | other] for label, own in columns.items()})


class EventStudy:
    """What a staggered roll-out has in place of arms."""

    def __init__(self, periods: Callable[[], list[Period]]) -> None:
        self._periods = periods

    @cached_property
    def event_study(self) -> "pl.DataFrame":
        """The effect by the periods since adoption. Before it, there should be none."""
        import polars as pl

        schema = {"period": pl.Int64, **dict.fromkeys(("value", "low", "high"), pl.Float64)}
        return pl.DataFrame(self._periods(), schema=schema, orient="row")

    def __repr__(self) -> str:
        return "the effect in each period before and since adoption, in event_study"


class DoseDiagnostics:
    """What a continuous cause has in place of arms."""

    def __init__(self, doses: Floats, mean_at: Callable[[float], Row]) -> None:
        self._doses, self._mean_at = doses, mean_at

    @cached_property
    def dose_response(self) -> "pl.DataFrame":
        """The query's first term over the middle nine tenths of the doses, where it has a value."""
        import polars as pl

        low, high = np.nanquantile(self._doses, [0.05, 0.95], method="nearest")
        rows = ((dose, self._mean_at(dose)) for dose in np.linspace(low, high, _DOSES).tolist())
        records = [
            (dose, row.value, *row.interval)
            for dose, row in rows
            if row.interval and not row.bounds
        ]
        schema = dict.fromkeys(("dose", "value", "low", "high"), pl.Float64)
        return pl.DataFrame(records, schema=schema, orient="row")

    def __repr__(self) -> str:
        return f"a dose-response curve of {_DOSES} points, in dose_response"
