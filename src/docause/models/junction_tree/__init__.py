"""Exact inference by the junction tree (Lauritzen and Spiegelhalter 1988)."""
