"""The device that spreads its work over the workers of a Dask cluster."""
