"""Scores of families, as the compiled searches call them."""
