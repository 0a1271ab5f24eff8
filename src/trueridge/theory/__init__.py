"""The quantities of random feature regression and of Nyström sketches."""
