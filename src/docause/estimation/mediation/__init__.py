"""Direct and indirect effects."""
