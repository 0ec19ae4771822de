"""Hidden factors: the few unmeasured causes that each move many columns."""
