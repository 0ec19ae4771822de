"""Learning from rows that belong together: series, clusters and panels."""
