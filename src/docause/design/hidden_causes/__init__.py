"""Planners for graphs with hidden common causes."""
