"""Its names have moved."""

from docause.native.kernel import kernel

__all__ = ["kernel"]
