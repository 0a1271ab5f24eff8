"""The estimators that learn everything from a raw table."""
