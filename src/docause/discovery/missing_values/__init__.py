"""Learning from a table with missing cells, or with columns that some experiments lack."""
