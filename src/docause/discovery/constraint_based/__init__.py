"""The learners that use an independence test: PC, UnCaDo and FCI."""
