"""Factorisations of a positive definite matrix, and a trend on top of any of them."""
