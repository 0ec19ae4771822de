"""Its names have moved."""

from docause.base.arrays import Floats as Reals
from docause.base.arrays import Integers
from docause.native.junction_tree.triangulation import FIRST, ROWS, START

__all__ = ["FIRST", "ROWS", "START", "Integers", "Reals"]
