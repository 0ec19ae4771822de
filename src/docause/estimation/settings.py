"""The choices that `ask` leaves to its caller."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from docause.base.errors import InputError


@dataclass(frozen=True)
class AskSettings:
    """How to estimate. The defaults suit most questions."""

    confidence: float = 0.95
    """The share of repeats in which an interval holds the truth."""
    row_weights: str | None = None
    """The column that says how many units each row stands for, as in a survey."""
    estimator: str | None = None
    """The one estimator to use, in place of the first that gives a value."""
    regressor: Any = None
    """A scikit-learn estimator for the outcome's mean. It is cross-fitted."""
    classifier: Any = None
    """A scikit-learn estimator for the propensities. It is cross-fitted."""

    def __post_init__(self) -> None:
        if not isinstance(self.confidence, Real) or not 0 < self.confidence < 1:
            raise InputError(
                f"confidence must be between 0 and 1, such as 0.9, not {self.confidence!r}"
            )
        for name, method in (("regressor", "predict"), ("classifier", "predict_proba")):
            model = getattr(self, name)
            usable = hasattr(model, "fit") and hasattr(model, method)
            if model is not None and (isinstance(model, type) or not usable):
                raise InputError(f"{name} must be an object with fit and {method}, not {model!r}")
