"""The low-rank and sparse factors of the preconditioners. No bound depends on them."""
