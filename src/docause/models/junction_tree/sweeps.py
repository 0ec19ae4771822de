"""Its names have moved."""

from docause.native.junction_tree.sweeps import PRODUCT, SUM

__all__ = ["PRODUCT", "SUM"]
