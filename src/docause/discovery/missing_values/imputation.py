"""Names that have moved to `models.imputation`."""

from docause.models.imputation import Imputer, measuring_regimes

__all__ = ["Imputer", "measuring_regimes"]
