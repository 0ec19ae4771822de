"""The compiled steps of the order search."""
