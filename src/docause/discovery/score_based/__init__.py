"""The other learners that use a score: GES, greedy searches over DAGs, and the exact method."""
