"""The work of `learn` and `fit`: a trial on some rows, and then the fit to all of them."""
