"""The planner for rows, which weighs experiments over many plausible graphs."""
