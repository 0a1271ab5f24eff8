"""How sure a prediction is. No proven bound depends on this package being right."""
