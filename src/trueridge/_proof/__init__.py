"""The only maker of bounds and certificates. Its equations are in docs/derivations/bound.md."""
