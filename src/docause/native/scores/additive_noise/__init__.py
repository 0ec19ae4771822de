"""The score for curved relations, changes of slope or spread, and noise of any shape.

`features` prepares the rows and `terms` chooses a family's regression. `noise` then judges a number
and `odds` a category, and `score` joins them.
"""
