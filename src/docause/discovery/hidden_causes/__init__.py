"""What experiments show of hidden common causes."""
