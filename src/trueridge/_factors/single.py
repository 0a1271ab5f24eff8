"""K in single precision, whose factor takes half the time, for work that is checked afterwards."""

from trueridge._arrays import Array
from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Device
from trueridge._products.precision import Precision
from trueridge._system.blas import LARGEST_CALL
from trueridge.kernels._gram import Gram

ROWS = range(1500, LARGEST_CALL)
"""On fewer rows there is little to gain."""


def suits_single(gram: Gram, size: float) -> bool:
    """Tell whether a matrix of these rows, with a diagonal of about this size, is worth trying."""
    return gram.size in ROWS and 1e-6 < size < 1e6


def single_matrix(gram: Gram, device: Device) -> Array:
    """Return the lower triangle of K, in the host's memory."""
    K = Cpu(device.resources, device.pool).matrix(gram, Precision.SINGLE)
    K += 1e-10 * K.diagonal().mean()  # this keeps slow subnormal numbers out of the factor
    return K
