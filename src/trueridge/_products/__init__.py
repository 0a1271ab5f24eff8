"""Products with the kernel matrix on each device, with and without a bound on their error."""
