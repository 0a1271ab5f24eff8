"""Products in one to three dimensions that cost about n. docs/far-field.md has the derivation."""
