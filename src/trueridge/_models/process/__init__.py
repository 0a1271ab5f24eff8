"""A Gaussian process, before and after it has seen any data."""
