"""Its names have moved."""

from docause.base.arrays import Codes, Floats, Integers
from docause.native.dialect import call, reader
from docause.native.entries import Entry, Record

__all__ = ["Codes", "Entry", "Floats", "Integers", "Record", "call", "reader"]
