"""The estimators: validate, translate, call down, store."""
