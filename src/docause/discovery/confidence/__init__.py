"""From the DAG that a method found to its class, with confidences and reasons."""
