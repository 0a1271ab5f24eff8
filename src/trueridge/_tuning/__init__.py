"""Ridge paths and searches."""
