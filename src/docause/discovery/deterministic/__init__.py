"""Learning where some columns are functions of others, or tell the same about a third."""
