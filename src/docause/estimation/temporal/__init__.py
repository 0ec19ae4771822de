"""Answers from series: responses over time, and time as a confounder."""
