"""The low-rank factor of K that preconditioners are made from. No bound depends on it."""
