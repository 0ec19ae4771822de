"""What rows say about a few variables: counts, moments, scores and independence tests."""
