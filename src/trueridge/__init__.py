"""Exact kernel ridge regression to a tolerance, with a proof."""
