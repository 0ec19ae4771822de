"""The additive-noise score (Hoyer et al. 2009), with a spread that may follow the parents.

`screening` drops idle parents and `terms` chooses the regression on the rest. `noise` then judges a
number and `odds` a category, and `family` joins them.
"""
