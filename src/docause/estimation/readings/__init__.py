"""Answers from a learned graph, which is evidence and no assumption: `learned.py` has the steps."""
