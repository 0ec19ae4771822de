"""What would have happened to units with given facts, and shifts of their own values."""
