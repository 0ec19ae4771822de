"""From a user's evidence and interventions to the tree's numbers, exact or sampled."""
