"""What the automatic estimators have in common: encode, embed, and make a certified model."""

from abc import abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from trueridge._arrays import Array
from trueridge._encoding.preprocessing import Preprocessing, TrainingSet
from trueridge._equal_rows import first_copies
from trueridge._estimators.arguments.data import group_codes, weights_of
from trueridge._estimators.arguments.foreign import in_memory
from trueridge._estimators.arguments.parameters import seed_of, settings_of
from trueridge._estimators.automatic import frames
from trueridge._estimators.automatic.local import (
    ALWAYS_EXACT,
    SOMETIMES_EXACT,
    LocalKernelRidge,
    fit_local,
)
from trueridge._estimators.base import Estimator
from trueridge._estimators.exact.base import warn_unless_certified
from trueridge._estimators.progress import watching
from trueridge._learn.importance import importances
from trueridge._learn.objective import Targets
from trueridge._learn.warped import Embedding, SideBySide, learn_embedding
from trueridge._local.growth import local_bytes
from trueridge._models.embedded import EmbeddedModel
from trueridge._models.table import TableModel
from trueridge._products.cpu import Cpu
from trueridge._proof.certificate import Certificate
from trueridge._proof.trend import Trend
from trueridge._solve.settings import ignore
from trueridge._tables.notes import Note, TableWarning
from trueridge._tables.options import without_flags
from trueridge._tables.reading import from_frame
from trueridge._uncertainty.calibration import INVERTED_ROWS, Calibration
from trueridge._warnings import warn

METHODS = "auto", "exact", "local"

COPIES_OF_ROWS = 6
"""A fit holds the encoded rows, and then twice their embedding, which is twice as wide."""


class AutomaticEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[EmbeddedModel]
):
    """Subclasses say what the targets are, and which estimator makes the final fit."""

    final_estimator: type[Any]

    def __init__(
        self,
        *,
        method: str = "auto",
        tol: float = 1e-3,
        max_memory: int | str | None = None,
        backend: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.method = method
        self.tol = tol
        self.max_memory = max_memory
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those that say where to predict also reach a fitted `model_`."""
        super().set_params(**params)
        if hasattr(self, "model_"):
            where = params.keys() & {"backend", "max_memory", "n_jobs"} & vars(self.model_).keys()
            self.model_.set_params(**{name: params[name] for name in where})
        return self

    @abstractmethod
    def _targets(self, y: ArrayLike) -> tuple[Array, Array]:
        """Check y. Return it for the final fit, and as the numbers that the kernel must explain."""

    @abstractmethod
    def _calibrated(
        self, model: EmbeddedModel, final: Any, calibration: Calibration
    ) -> EmbeddedModel:
        """Learn from rows that the final fit does not see how sure its predictions are."""

    def _classes(self, y: Array) -> Array | None:
        return None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the kernel, then fit and certify.

        Parameters
        ----------
        X : DataFrame or array of shape (n_samples, n_columns)
            It may hold numbers, text, categories, dates and gaps. A masked value is a gap.
        y : array of shape (n_samples,)
            The regressor also takes (n_samples, n_targets). The targets then share one kernel.
        sample_weight : float, array of shape (n_samples,) or None
        groups : array of shape (n_samples,) or None
            Give it if new rows will come from new groups, such as other patients. The kernel is
            then chosen to predict each group from the others.
        """
        if not (isinstance(self.method, str) and self.method in METHODS):
            raise ValueError(f'method must be "auto", "exact" or "local"; got {self.method!r}.')
        with self._all_or_nothing():
            X, y, sample_weight, groups = in_memory(
                X, y=y, sample_weight=sample_weight, groups=groups
            )
            frame = frames.as_frame(X)
            y, numbers = self._targets(y)
            check_consistent_length(frame, y)
            weights = weights_of(sample_weight, len(y))
            if np.count_nonzero(weights) < 2:
                raise ValueError("Learning needs at least 2 rows of positive weight; got 1 sample.")

            if hasattr(self, "feature_names_in_"):
                del self.feature_names_in_
            self.n_features_in_ = frame.shape[1]
            if frames.is_named(frame):
                self.feature_names_in_ = np.array(frame.columns, dtype=object)
            training = frames.encode(frame, weights > 0, self._machine.resources)
            features = training.X
            if not weights.all():
                with without_flags():
                    features = training.preprocessing.transform(from_frame(frame, name="X")).X
            targets = Targets(
                numbers.reshape(len(y), -1),
                weights,
                group_codes(groups, len(y)),
                Trend(constant=True),
            )
            self._learn(training, features, y, targets)
        for note in self.notes_:
            warn(TableWarning(note))
        return self

    def _fit_encoded(
        self, training: TrainingSet, X: Array, y: Array, weights: Array, groups: Array | None
    ) -> Self:
        """Fit some of the rows that the command line has read and encoded."""
        encoders = training.preprocessing.encoders
        y, numbers = self._targets(y)
        self.n_features_in_ = len(encoders)
        self.feature_names_in_ = np.array([e.name for e in encoders], dtype=object)
        targets = Targets(
            numbers.reshape(len(y), -1), weights, group_codes(groups, len(y)), Trend(constant=True)
        )
        self._learn(training, X, y, targets)
        return self

    def _learn(self, training: TrainingSet, X: Array, y: Array, targets: Targets) -> None:
        columns = training.preprocessing.source_columns
        seed = seed_of(self.random_state)
        machine = self._machine
        final, embedding, calibration = self._fit_inner(X, columns, y, targets, seed)
        model = EmbeddedModel(embedding, final._fitted, np.zeros(self.n_features_in_))
        model.importances[np.unique(columns)] = importances(
            lambda rows: model.outputs(rows, machine),
            X,
            targets.weights,
            columns,
            seed,
            machine.resources,
        )
        model = self._calibrated(model, final, calibration)
        self._hold(model, final, training.preprocessing, training.notes)

    def _fit_inner(
        self, X: Array, columns: Array, y: Array, targets: Targets, seed: int
    ) -> tuple[Any, Embedding | SideBySide, Calibration]:
        """Learn a kernel. Return a fitted estimator, its embedding, and the means to calibrate."""
        machine = self._machine
        method = self._method_for(X, targets)
        parameters = self.get_params() | {"random_state": seed}
        del parameters["method"]
        exact = self.final_estimator(fit_intercept=True, **parameters)
        with watching(self.verbose) as show, machine.device() as device:
            settings = settings_of(exact, show)
            cpu = Cpu(device.resources, device.pool)
            most = np.inf if method == "exact" else SOMETIMES_EXACT
            learnt = learn_embedding(X, columns, targets, settings, cpu, most_fitted=most)
            classes = self._classes(y)
            flat = y.ndim == 1 if classes is None else len(classes) == 2
            given = X, columns, targets, learnt, settings, device
            local = method != "exact" and fit_local(
                *given, flat=flat, may_be_exact=method == "auto"
            )
        if local:
            model, calibration = local
            final = LocalKernelRidge(
                max_memory=self.max_memory, backend=self.backend, n_jobs=self.n_jobs
            )
            final._adopt(replace(model, classes=classes))
            warn_unless_certified(model.certificate)
            return final, model.embedding, calibration
        exact.set_params(kernel=learnt.kernel, alpha=learnt.alpha)
        exact.fit(learnt.embedding(X), y, targets.weights)
        settings = settings_of(exact, ignore)
        calibration = exact._fitted.calibration(targets.groups, INVERTED_ROWS, settings)
        return exact, learnt.embedding, calibration

    def _method_for(self, X: Array, targets: Targets) -> str:
        """Settle the method if the size does, and refuse at once a table that is too large."""
        resources = self._machine.resources
        purpose = f"Learning from {len(X):,} rows of {X.shape[1]:,} features"
        resources.require(COPIES_OF_ROWS * X.nbytes, purpose)
        method = self.method
        if method == "auto":
            rows = np.flatnonzero(targets.weights)
            distinct = np.count_nonzero(first_copies(X, rows)[rows] == rows)
            if not ALWAYS_EXACT < distinct <= SOMETIMES_EXACT:
                method = "exact" if distinct <= ALWAYS_EXACT else "local"
        if method != "exact":
            resources.require(local_bytes(X, targets.y.shape[1], resources.threads), purpose)
        return method

    def _hold(
        self,
        fitted: EmbeddedModel,
        final: Any,
        preprocessing: Preprocessing,
        notes: tuple[Note, ...],
    ) -> None:
        """Hold a model, the estimator of its inner model, and the encoding in front of it."""
        self._adopt(fitted)
        self._preprocessing = preprocessing
        self.model_ = final
        self.method_ = "local" if isinstance(final, LocalKernelRidge) else "exact"
        self.notes_ = notes
        self.feature_importances_ = fitted.importances
        if fitted.classes is not None:
            self.classes_ = fitted.classes

    def _around(self, final: Any) -> Self:
        """Return an estimator like this one, with another model behind its embedding."""
        other = copy(self)
        fitted = replace(self._fitted, inner=final._fitted)
        other._hold(fitted, final, self._preprocessing, self.notes_)
        return other

    @property
    def _table(self) -> TableModel:
        """This estimator as a table model, which takes what `_frame` gives."""
        check_is_fitted(self)
        unnamed = not (hasattr(self, "feature_names_in_") or self._preprocessing.labelled)
        return TableModel(self, self._preprocessing, notes=self.notes_, by_position=unnamed)

    def _frame(self, X: ArrayLike) -> pd.DataFrame:
        """Check the argument of `predict`."""
        return frames.matched(self, frames.as_frame(*in_memory(X)), self._table)

    @property
    def _n_features_out(self) -> int:
        return int(self.model_.n_features_in_)

    def _embedded(self, X: ArrayLike) -> Array:
        """Do what `transform` does, whatever `set_output` has asked for."""
        table = self._table
        return table.map_batches(self._frame(X), lambda batch: self._fitted.embedding(batch.X))

    def transform(self, X: ArrayLike) -> Array:
        """Return the rows that `model_` takes.

        A value beyond the training range counts as the nearest end of it. If it is far beyond, or
        is a category that the fit did not see, a warning names the column.

        Parameters
        ----------
        X : DataFrame or array of shape (n_queries, n_columns)
            If both it and the training table label their columns, they are found by label, and
            any others are ignored. Otherwise they are taken in order.

        Returns
        -------
        ndarray of shape (n_queries, model_.n_features_in_)
        """
        return self._embedded(X)

    @property
    def certificate_(self) -> Certificate:
        """The certificate of `model_`."""
        check_is_fitted(self)
        if (certificate := self._fitted.certificate) is None:
            raise AttributeError("A model that `compress` made has distance_bound_ instead.")
        return certificate

    @property
    def distance_bound_(self) -> float | Array:
        """Only on a model that `compress` made: what it proved, in the units of y."""
        check_is_fitted(self)
        bound: float | Array = self.model_.distance_bound_
        return bound

    def error_bound(self, X: ArrayLike) -> Array:
        """Bound the distance to the exact model with the learnt kernel, in the units of y.

        This is the error of the computation. It says nothing of the distance to the truth.
        If `method_` is "local", the exact model is the same sum of small fits, each solved exactly,
        and not the one fit to all the rows.
        """
        return self._table.error_bound(self._frame(X))

    def predict_gradient(self, X: ArrayLike) -> Array:
        """Return the derivative of each prediction by each column. It carries no bound.

        For a date it is the change in a day. It is 0 for a category, a gap, a column that was left
        out, and a value beyond the training range. For the classifier, it is the gradient of
        `decision_function`.

        Parameters
        ----------
        X : DataFrame or array of shape (n_queries, n_columns)

        Returns
        -------
        ndarray of shape (n_queries, n_columns) or (n_queries, n_columns, n_targets)
            The columns are in the order of the training table.
        """
        return self._table.predict_gradient(self._frame(X))
