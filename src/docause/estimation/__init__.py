"""Numbers for an effect: values, 95% intervals and bounds, from rows or from a network."""
