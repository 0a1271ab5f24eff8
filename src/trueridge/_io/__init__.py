"""Tables in, predictions out, and model files."""
