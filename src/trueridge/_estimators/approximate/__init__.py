"""The estimators that approximate an exact model, and the tools that measure them."""
