"""What the user knows beforehand: required arrows, forbidden arrows and what comes first."""
