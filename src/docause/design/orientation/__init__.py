"""Planners that take a class of DAGs as right, and orient it at the least cost."""
