"""Moved to `problem` and `planning`."""

from docause.design.planning import plan_model
from docause.design.problem import Request

__all__ = ["Request", "plan_model"]
