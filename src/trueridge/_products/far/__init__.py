"""Products in one to three dimensions that cost about n: see docs/derivations/far-field.md."""
