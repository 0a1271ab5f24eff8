"""What the rest of the library asks of a kernel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from enum import Enum, auto
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from trueridge._arrays import UNIT, Array, Rows, check_magnitude, unmasked
from trueridge.kernels._arithmetic import NUMPY, Arithmetic, Number
from trueridge.kernels._measures import Measure, squared_norms

FLOOR = 1e-180
"""The least squared magnitude. Underflow is far below one rounding of this."""


class Definiteness(Enum):
    """What is known of a kernel's being positive semidefinite."""

    PROVEN = auto()
    ASSUMED = auto()
    INDEFINITE = auto()


@dataclass(frozen=True)
class Rounding:
    """How a back end computes a kernel's entries."""

    unit: float
    """The unit roundoff of its arithmetic."""
    measure: float
    """The relative error of the measure that it hands to the profile."""
    features: int


class Kernel(ABC):
    """A frozen value that gives blocks of a kernel matrix.

    Only construction, calling, `get_params` and the methods of `Composable` are public. The other
    methods serve the layers above.
    """

    __array_ufunc__ = None  # so that NumPy leaves `np.float64(2) * kernel` to the kernel

    scope = "wherever k(z, z) is no larger than in the training set"
    """Where the one bound in a certificate holds, in words for the user."""

    thread_safe = True
    """Whether `block` may be called from several threads at once."""

    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Array:
        """Return k(x, z), of shape (len(X), len(Z)), in float64.

        Z defaults to X, and only then is the noise of a `White` term on the diagonal.
        """
        left = self._checked(X, "X")
        if Z is None:
            K = self.block(left, left)
            K.flat[:: len(K) + 1] += self.white_noise(left)
            return K
        right = self._checked(Z, "Z")
        if left.shape[1] != right.shape[1]:
            raise ValueError(f"X has {left.shape[1]} features, but Z has {right.shape[1]}.")
        return self.block(left, right)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments. With `deep`, add theirs too, as `outer__inner`."""
        kernel: Any = self
        params = {field.name: getattr(self, field.name) for field in fields(kernel) if field.init}
        for outer, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params |= {f"{outer}__{inner}": value for inner, value in part.get_params().items()}
        return params

    def _with_params(self, **params: Any) -> Self:
        """Return a new kernel with some parameters changed, named as `get_params` names them."""
        own = self.get_params(deep=False)
        changes = {name: value for name, value in params.items() if name in own}
        nested: dict[str, dict[str, Any]] = {}
        for name in params.keys() - own.keys():
            outer, _, inner = name.partition("__")
            if not isinstance((own | changes).get(outer), Kernel):
                raise ValueError(
                    f"Invalid parameter {name!r} for the kernel {self!r}. "
                    f"Valid parameters are: {list(self.get_params())}."
                )
            nested.setdefault(outer, {})[inner] = params[name]
        for outer, inner_params in nested.items():
            changes[outer] = (own | changes)[outer]._with_params(**inner_params)
        return replace(self, **changes)  # type: ignore[type-var]

    def __sklearn_clone__(self) -> Self:
        return self

    def _checked(self, X: ArrayLike, name: str) -> Rows:
        X = unmasked(X, name)
        rows = as_rows(check_array(X, accept_sparse="csr", dtype=np.float64, input_name=name))
        self.check(rows, name)
        return rows

    def check(self, X: Rows, name: str = "X") -> None:
        """Raise a ValueError if the rows lie outside the kernel's domain."""
        check_magnitude(X, name)

    @property
    def definiteness(self) -> Definiteness:
        return Definiteness.PROVEN

    @property
    def repeatable(self) -> bool:
        """False if the kernel has been seen to give two values for one pair of rows."""
        return True

    @property
    def assumptions(self) -> tuple[str, ...]:
        """Whatever a bound takes on trust for this kernel, as sentences for the user."""
        return ()

    def white_noise(self, X: Rows, weights: Array | float = 1.0) -> Array:
        """Return what `White` terms add to the variance of rows that have these weights."""
        return np.zeros(X.shape[0])

    @abstractmethod
    def block(self, X: Rows, Z: Rows) -> Array:
        """Return k between checked rows, computed with NumPy."""

    @abstractmethod
    def diagonal(self, X: Rows) -> Array:
        """Return k(x, x) for each row."""

    @abstractmethod
    def magnitude(self, X: Rows) -> Array:
        """Return s(x) for each row, such that |k(x, z)| <= s(x)s(z).

        It is right to a relative 1e-9, and is the yardstick of the entries' errors.
        """

    @abstractmethod
    def block_error(self, X: Rows, terms: int) -> float:
        """Return e such that `block` is within e·s(x)s(z) of the true k(x, z).

        It holds for all rows of X's width and format that store at most `terms` values.
        """


class ProfileKernel(Kernel):
    """k(x, z) = profile(measure(embed(x), embed(z))): a kernel that gets the fast path."""

    @property
    @abstractmethod
    def measure(self) -> Measure: ...

    @abstractmethod
    def profile(self, t: Number, xp: Arithmetic) -> Number:
        """Return the kernel's value at the measure t. It must not depend on gamma."""

    @abstractmethod
    def entry_error(self, rounding: Rounding) -> float:
        """Return e such that a computed entry is within e·s(x)s(z) of the true one.

        It covers `embed`, the measure and the profile, to first order in the unit
        roundoff; the checker's margin covers the higher orders.
        """

    def embed(self, X: Rows) -> Rows:
        """Map rows to where the measure is taken."""
        return X

    def weights(self, n_features: int) -> float | Array:
        """Return gamma: the factor on each feature's term of the measure."""
        return 1.0

    def fuses(self, X: Rows) -> bool:
        """Tell whether `profile` runs on any `Arithmetic`, and is right for all these rows."""
        return True

    @property
    def exponent(self) -> float | None:
        """1 if the profile is exp(-t), 1/2 if it is exp(-√t), and otherwise None."""
        return None

    @property
    def extends(self) -> bool:
        """Whether `entry_error` holds in double-double arithmetic too."""
        return False

    def of_chord(self) -> "ProfileKernel | None":
        """Return the same function of a Euclidean distance in space, for two columns of angles."""
        return None

    def block(self, X: Rows, Z: Rows) -> Array:
        t = self.measure.between(self.embed(X), self.embed(Z), self.weights(X.shape[1]))
        return np.asarray(self.profile(t, NUMPY))

    def diagonal(self, X: Rows) -> Array:
        if self.measure is Measure.INNER:
            t = squared_norms(self.embed(X), self.weights(X.shape[1]))
        else:
            t = np.zeros(X.shape[0])
        return np.asarray(self.profile(t, NUMPY))

    def block_error(self, X: Rows, terms: int) -> float:
        roundings = self.measure.roundings_between(terms, is_sparse=sparse.issparse(X))
        return self.computed_error(roundings, X.shape[1])

    def computed_error(self, roundings: float, n_features: int, unit: float = UNIT) -> float:
        """Return `entry_error` for code whose measure is off by so many unit roundoffs."""
        measure = (roundings + self.gamma_is_rounded(n_features)) * unit
        return self.entry_error(Rounding(unit, measure, n_features))

    def gamma_is_rounded(self, n_features: int) -> bool:
        """Tell whether `weights` only approximates the gamma of the exact kernel."""
        return False


def as_rows(X: Rows) -> Rows:
    """Return an array as it is, and a sparse matrix as CSR with no entry stored twice."""
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def compressed(X: Rows) -> Rows:
    """Return rows as CSR, several times faster than SciPy does for a wide array."""
    if sparse.issparse(X):
        return X
    rows, columns = np.divmod(np.flatnonzero(X != 0), X.shape[1])
    starts = np.searchsorted(rows, np.arange(len(X) + 1))
    return sparse.csr_array((X[rows, columns], columns, starts), shape=X.shape)
