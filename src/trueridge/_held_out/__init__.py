"""Which rows are held out together, and what a model predicts for them without them."""
