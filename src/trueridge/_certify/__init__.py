"""The trusted core: proven bounds on the distance to the exact model."""
