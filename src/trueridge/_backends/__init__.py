"""Products with the kernel matrix: tiling, memory, threads and devices."""
