"""Encoding the columns of a `Table` as features and targets. Nothing here reads a file."""
