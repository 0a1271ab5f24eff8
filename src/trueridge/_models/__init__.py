"""Fitted models: frozen values that estimators hold, and that model files store."""
