"""Fitting a DAG's mechanisms to rows, with EM where cells are missing."""
