"""Which kernels and rows generated code can compute. Asking does not load the compiler."""

from scipy import sparse

from trueridge._arrays import Rows, row_width
from trueridge.kernels._base import Kernel, ProfileKernel
from trueridge.kernels._measures import Measure
from trueridge.kernels._terms import Term, terms_of

FACTORED_FEATURES = 24
"""The most features for which the error of the formulas in `fused.factored` is derived."""

LISTED_FEATURES = 2**14
"""The most features of `Measure.OVERLAP` in compiled code, where each takes 512 bytes a thread."""


def fuses(kernel: Kernel, left: Rows, right: Rows) -> bool:
    """Tell whether generated code can compute the kernel between these rows."""
    terms = terms_of(kernel)
    sides = (left,) if left is right else (left, right)
    return bool(terms) and all(_term_fuses(term, X) for term in terms for X in sides)


def prefers_sparse(kernel: Kernel) -> bool:
    """Tell whether the compiled code for every term reads only the values that are not zero."""
    return {term.kernel.measure for term in terms_of(kernel)} == {Measure.OVERLAP}


def has_factors(kernel: ProfileKernel, n_features: int) -> bool:
    """Tell whether `fused.factored` has a formula for a term."""
    return kernel.exponent == 1 and n_features <= FACTORED_FEATURES


def _term_fuses(term: Term, X: Rows) -> bool:
    if term.kernel.measure is not Measure.OVERLAP:
        return not sparse.issparse(X) and term.kernel.fuses(term.selected(X))
    # Every row is padded to the longest, which must not waste too much.
    even = not sparse.issparse(X) or X.shape[0] * row_width(X) < 16 * X.nnz + 2**20
    return even and term.width(X) <= LISTED_FEATURES
