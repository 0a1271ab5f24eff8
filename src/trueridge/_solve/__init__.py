"""Solvers. They propose coefficients; only the certifier vouches for them."""
