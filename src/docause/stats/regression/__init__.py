"""Bases, least squares, generalised linear models and forward selection, in NumPy alone."""
