"""Learning the edges among true levels, where the columns are measured with error."""
