"""The model for large tables: stages of random trees, with a certified fit in each cell."""
