"""Its names have moved."""

from docause.native.junction_tree.triangulation import FIRST, ROWS, START

__all__ = ["FIRST", "ROWS", "START"]
