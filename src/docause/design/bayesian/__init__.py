"""The planner for rows, which weighs experiments over the posterior of graphs."""
