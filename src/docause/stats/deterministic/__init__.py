"""Finding the columns that are exact functions of others, and weighing how simple a relation is."""
