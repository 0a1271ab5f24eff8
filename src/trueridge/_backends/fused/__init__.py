"""Kernel products that never leave the cache, compiled for this processor at run time."""
