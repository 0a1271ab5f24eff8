"""Nyström sketches, random features and polynomial truncation."""
