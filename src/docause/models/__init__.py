"""Graphs with parameters: factors, fitting, sampling and exact inference."""
