"""Checks what users give to an estimator, and translates it for the layers below."""
