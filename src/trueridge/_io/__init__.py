"""Model files, and the model of a table that the command line saves in them."""
