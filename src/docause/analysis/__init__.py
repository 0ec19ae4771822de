"""What is said about a graph and its answers: tests against the rows, and comparisons."""
