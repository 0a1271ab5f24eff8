"""Kernel products that never leave the cache, compiled for this processor at run time."""

from trueridge._products.fused.evaluate import cross_rows, evaluate
from trueridge._products.fused.product import FusedMatrix

__all__ = ["FusedMatrix", "cross_rows", "evaluate"]
