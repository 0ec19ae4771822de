"""Scores of one variable given its parents, for each kind of table."""
