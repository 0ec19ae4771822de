"""Experiments for a goal: what drives an outcome, and the setting at which it is best."""
