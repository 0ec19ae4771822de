"""The default learner: a search over orders of the variables."""
