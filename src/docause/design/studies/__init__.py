"""A study: weeks of experiments kept in one folder."""
