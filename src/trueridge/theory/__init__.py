"""The quantities of random feature regression and of Nyström sketches.

They serve to understand an approximation. None is a certificate of a model's predictions.
"""

from trueridge.theory._matrices import concentration, nystrom, training_bounds
from trueridge.theory._risk import hermite_coefficients, polynomial_barrier, teacher_risk

__all__ = [
    "concentration",
    "hermite_coefficients",
    "nystrom",
    "polynomial_barrier",
    "teacher_risk",
    "training_bounds",
]
