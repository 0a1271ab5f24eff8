"""The regressor that learns everything from a raw table."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from trueridge._arrays import Array
from trueridge._equal_rows import first_copies
from trueridge._estimators.arguments.data import numeric_targets
from trueridge._estimators.arguments.parameters import check_tol, flag
from trueridge._estimators.automatic.base import AutomaticEstimator
from trueridge._estimators.automatic.examples import Examples, counts_of, without_wild_targets
from trueridge._estimators.automatic.local import LocalKernelRidge
from trueridge._estimators.automatic.members import Fitter
from trueridge._estimators.automatic.numbers import fit_numbers
from trueridge._estimators.automatic.scales import is_skewed
from trueridge._estimators.base import CheckedScore
from trueridge._estimators.exact.kernel_ridge import KernelRidge
from trueridge._learn.objective import Targets
from trueridge._local.stage import INTERCEPT
from trueridge._models.automatic import AutomaticModel, ByTarget
from trueridge._models.table import Batch
from trueridge._proof.rounding import Bounds
from trueridge._tables.notes import Note
from trueridge._tables.options import pluralize

TARGET_SCALES = "auto", "linear", "log"


class AutoKernelRidge(CheckedScore, MultiOutputMixin, RegressorMixin, AutomaticEstimator):
    """Kernel ridge regression on a raw table, with nothing to set.

    It encodes the columns, learns a warp for each, a metric, a sum of two kernels and alpha, and
    then makes a certified model. Columns that are constant, or that only identify the rows, are
    left out.

    Parameters
    ----------
    method : {"auto", "exact", "local"}, default="auto"
        "exact" makes one fit to all the rows, in a time that grows with their square. "local" makes
        many small fits, in a time that grows with the rows. "auto" is exact on small tables.
    target_scale : {"auto", "linear", "log"}, default="auto"
        Whether the ridge fits y or its logarithm. "auto" compares their held-out errors in the
        units of y. Predictions are means in those units either way.
    tol, max_memory, n_jobs, verbose
        As for `KernelRidge`.
    backend : str, default="cpu"
        As for `KernelRidge`. It runs the final fit, and "dask" also a local model's cells.
        The kernel is learnt on the CPU.
    random_state : int, generator or None, default=0
        Seeds the rows that each step of learning looks at, and the final fit.

    Attributes
    ----------
    method_ : {"exact", "local"}
    target_scale_ : {"linear", "log"}
    model_ : estimator
        The certified model of what `transform` gives: a `KernelRidge` if `method_` is "exact".
        It predicts on the scale that is fitted, without any trend in time. If targets are known on
        different rows, it is a tuple with a model for each set of them.
    certificate_ : Certificate
        That of `model_`, in the units of y.
    feature_importances_ : ndarray of shape (n_columns,)
        How much the predictions change, in the mean square, when a column takes its value from
        another row. They add up to 1, unless the model is constant.
    notes_ : tuple of Note
        What was remarked of the table, such as a column that was left out. Each has a `kind`, a
        `column` and a `finding`, and also comes as a warning.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> flats = pd.DataFrame({
    ...     "area": rng.uniform(30, 150, 200),
    ...     "town": rng.choice(["Leeds", "York"], 200),
    ...     "floor": rng.choice([1, 2, 3, np.nan], 200),
    ... })
    >>> price = flats.area * np.where(flats.town == "York", 3, 2) + rng.normal(size=200)
    >>> model = AutoKernelRidge().fit(flats, price)
    >>> model.predict(pd.DataFrame({"area": [100], "town": ["York"], "floor": [2]})).round(-1)
    array([300.])
    >>> model.feature_importances_.round(1), model.certificate_.status
    (array([0.8, 0.2, 0. ]), 'certified')
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        target_scale: str = "auto",
        tol: float = 1e-3,
        max_memory: int | str | None = None,
        backend: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.method = method
        self.target_scale = target_scale
        self.tol = tol
        self.max_memory = max_memory
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _checked(self, y: ArrayLike) -> Array:
        if y is None:
            raise ValueError("AutoKernelRidge requires y to be passed, but the target y is None.")
        several = np.ndim(given := y if sparse.issparse(y) else np.asarray(y)) == 2
        if several and not sparse.issparse(y) and np.shape(given)[1] > 1:
            missing = pd.isna(given)
            return np.where(missing, np.nan, numeric_targets(np.where(missing, 0, given)))
        checks = {"ensure_2d": False, "dtype": None, "accept_sparse": True, "input_name": "y"}
        return numeric_targets(check_array(y, **checks))

    def _screened(self, y: Array, weights: Array, rows: Array) -> tuple[Array, tuple[Note, ...]]:
        empty = np.isnan(y).reshape(len(y), -1).all(axis=1) & (weights > 0)
        weights, notes = without_wild_targets(y, weights * ~empty, rows)
        finding = f"Left out {pluralize(int(empty.sum()), 'row')} with no target."
        return weights, notes + (Note("no target", finding),) * bool(empty.any())

    def _as_numbers(self, y: Array, weights: Array) -> Array:
        if not (isinstance(self.target_scale, str) and self.target_scale in TARGET_SCALES):
            raise ValueError(
                f'target_scale must be "auto", "linear" or "log"; got {self.target_scale!r}.'
            )
        y = y.reshape(len(y), -1)
        known = np.count_nonzero(~np.isnan(y[weights > 0]), axis=0)
        if known.min() < 2:
            raise ValueError(f"Target {known.argmin()} is known in fewer than 2 rows.")
        return y

    def _for_effects(self, numbers: Array, weights: Array) -> Array:
        if self.target_scale == "linear" or not is_skewed(numbers, weights):
            return numbers
        size = np.nansum(weights[:, None] / weights.sum() * numbers, axis=0)
        return np.asarray(np.log1p(np.abs(numbers) / np.where(size > 0, size / 10, 1.0)))

    def _learn(
        self, examples: Examples, fitter: Fitter, y: Array
    ) -> tuple[AutomaticModel | ByTarget, list[Any]]:
        numbers = examples.targets.y
        weights = examples.targets.weights
        _, owners = np.unique(
            first_copies(1.0 * np.isnan(numbers[weights > 0]).T), return_inverse=True
        )
        parts = []
        finals = []
        for part in range(owners.max() + 1):
            own = examples.with_targets(*_known(numbers[:, owners == part], weights))
            model, final = fit_numbers(own, fitter, self.target_scale, flat=y.ndim == 1)
            parts.append(self._described(model, own, fitter))
            finals.append(final)
        return ByTarget(tuple(parts), owners) if owners.any() else parts[0], finals

    def _extend(
        self, X: Array, y: Array, weights: Array, fitter: Fitter
    ) -> tuple[AutomaticModel | ByTarget, list[Any]]:
        y = y.reshape(len(y), -1)
        if y.shape[1] != self._fitted.targets:
            raise ValueError(f"y has {y.shape[1]} targets, but the fit had {self._fitted.targets}.")
        parts = list(self._parts)
        finals = list(self._finals)
        for i, part in enumerate(parts):
            own = y[:, self._fitted.owners == i] if isinstance(self._fitted, ByTarget) else y
            rows = ~np.isnan(own).all(axis=1) & (weights > 0)
            if rows.any():
                targets = Targets(
                    _working(part, X[rows], own[rows]), weights[rows], None, INTERCEPT
                )
                finals[i], member = fitter.extended(finals[i], part.members[0], X[rows], targets)
                parts[i] = part.with_rows([member], X[rows], own[rows], counts_of(weights[rows]))
        if isinstance(self._fitted, ByTarget):
            return ByTarget(tuple(parts), self._fitted.owners), finals
        return parts[0], finals

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows, and keep the encoding, the kernel, the scale and the intervals' calibration.

        The first call is `fit`. A local model fits only the cells that the rows fall in. After many
        rows, or rows of a new kind, `fit` on them all gives a better model.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        return self._add_rows(*self._arguments(X, y, sample_weight)[:3])

    @property
    def _parts(self) -> tuple[AutomaticModel, ...]:
        return self._fitted.parts if isinstance(self._fitted, ByTarget) else (self._fitted,)

    @property
    def target_scale_(self) -> str | tuple[str, ...]:
        """The scale that is fitted. If the targets differ in it, there is one for each."""
        check_is_fitted(self)
        names = ["log" if part.scale else "linear" for part in self._parts]
        if isinstance(self._fitted, ByTarget) and len(set(names)) > 1:
            return tuple(names[i] for i in self._fitted.owners)
        return names[0]

    def _deviations(self, X: Array, tol: float | None) -> Array:
        """Return the upper bounds, or with a tolerance both bounds, along a first axis."""
        found = []
        for part, final in zip(self._parts, self._finals, strict=True):
            if not isinstance(final, KernelRidge | LocalKernelRidge):
                raise ValueError("A model that `compress` made has no deviations.")
            rows = part.embedding(X)
            process = final._as_process
            ends = [process.deviations(rows)] if tol is None else list(process.bounds(rows, tol))
            found.append(
                part.deviations(X, np.reshape(ends, (len(ends), len(X), -1)), self._machine)
            )
        fitted = self._fitted
        return fitted.shaped(fitted.joined(found) if isinstance(fitted, ByTarget) else found[0])

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return the mean of y for each row, and with `return_std` the deviation of that mean.

        The deviation is that of `model_`, as `KernelRidge.predict` gives it, in the units of y.
        A local model's is its first stage's, given only the rows in the point's cell.
        """
        table = self._table
        frame = self._frame(X)
        if not flag(return_std, "return_std"):
            return table.predict(frame)

        def both(batch: Batch) -> tuple[Array, Array]:
            return table.predict_encoded(batch.X), self._deviations(batch.X, None)[0]

        return table.map_pairs(frame, both)

    def std_bounds(self, X: ArrayLike, tol: float = 0.01) -> Bounds:
        """Prove bounds on the deviation of `model_`, as `KernelRidge.std_bounds` does."""
        check_tol(tol)
        table = self._table
        return Bounds(
            *table.map_pairs(self._frame(X), lambda b: Bounds(*self._deviations(b.X, tol)))
        )

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> Bounds:
        """Return intervals for new observations, as `KernelRidgeCV.predict_interval` does."""
        return self._table.predict_interval(self._frame(X), coverage)


def _known(y: Array, weights: Array) -> tuple[Array, Array]:
    """Take the weight from rows that lack these targets. Such rows get another row's values."""
    weights = weights * ~np.isnan(y).any(axis=1)
    return np.where(weights[:, None] > 0, y, y[weights.argmax()]), weights


def _working(model: AutomaticModel, X: Array, y: Array) -> Array:
    """Return the targets that the model's ridge fit would have for new rows."""
    if np.isnan(y).any():
        raise ValueError("A row has only some of the targets that were fitted together. Use fit.")
    if scale := model.scale:
        if np.any(wrong := (y < 0) | (y + scale.offset <= 0)):
            raise ValueError(
                f"The model's log scale cannot take the target {y[wrong][0]:g}. Use fit, on all "
                "the rows."
            )
        y = scale.of(y)
    return y - model.forecast.line(X) if model.forecast else y
