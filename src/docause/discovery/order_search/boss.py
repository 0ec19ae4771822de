"""Its names have moved."""

from docause.native.order_search.boss import TIE

__all__ = ["TIE"]
