"""Compiled loops. No other folder imports Numba.

Inside, routines work on bare pointers (`dialect`). Outside, code calls the entries, hands them
records (`entries`), and writes any loop of its own as a `kernel` on ordinary arrays.
"""
