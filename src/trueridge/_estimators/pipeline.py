"""What the automatic estimators have in common: encode, embed, and make one certified fit."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from trueridge._arrays import Array
from trueridge._encoding.preprocessing import Features, Preprocessing, describe_anomalies
from trueridge._estimators import frames
from trueridge._estimators.foreign import in_memory
from trueridge._estimators.inputs import all_or_nothing, group_codes, weights_of
from trueridge._estimators.parameters import seed_of, settings_of
from trueridge._estimators.progress import watching
from trueridge._learn.importance import importances
from trueridge._learn.objective import Targets
from trueridge._learn.warped import learn_embedding
from trueridge._products.cpu import Cpu
from trueridge._products.devices import open_device
from trueridge._proof.certificate import Certificate
from trueridge.kernels._warnings import warn


class AutomaticEstimator(TransformerMixin, BaseEstimator):
    """Subclasses say what the targets are, and which estimator makes the final fit."""

    final_estimator: type[BaseEstimator]
    feature_names_in_: Array

    def __init__(
        self,
        *,
        tol: float = 1e-3,
        max_memory: int | str | None = None,
        backend: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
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
            where = params.keys() & {"backend", "max_memory", "n_jobs"}
            self.model_.set_params(**{name: params[name] for name in where})
        return self

    @abstractmethod
    def _targets(self, y: ArrayLike) -> tuple[Array, Array]:
        """Check y. Return it for the final fit, and as the numbers that the kernel must explain."""

    @abstractmethod
    def _calibrate(self, groups: Array | None) -> None:
        """Learn from rows that `model_` does not see how sure its predictions are."""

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
            It may hold numbers, text, categories, dates and missing values.
        y : array of shape (n_samples,)
            The regressor also takes (n_samples, n_targets). The targets then share one kernel.
        sample_weight : float, array of shape (n_samples,) or None
        groups : array of shape (n_samples,) or None
            Give it if new rows will come from new groups, such as other patients. The kernel is
            then chosen to predict each group from the others.
        """
        with all_or_nothing(self):
            frame = frames.as_frame(X)
            y, sample_weight, groups = in_memory(y=y, sample_weight=sample_weight, groups=groups)
            y, numbers = self._targets(y)
            check_consistent_length(frame, y)
            weights = weights_of(sample_weight, len(y))
            if np.count_nonzero(weights) < 2:
                raise ValueError("Learning needs at least 2 rows of positive weight; got 1 sample.")
            targets = Targets(
                numbers.reshape(len(y), -1), weights, group_codes(groups, len(y)), True
            )

            if hasattr(self, "feature_names_in_"):
                del self.feature_names_in_
            self.n_features_in_ = frame.shape[1]
            if frames.is_named(frame):
                self.feature_names_in_ = np.array(frame.columns, dtype=object)
            names = frames.column_names(self)
            self._preprocessing = frames.fit_encoding(frame[weights > 0], names)
            features = frames.encode(self._preprocessing, frame.set_axis(names, axis=1)).X
            self._fit_encoded(features, y, targets)
        return self

    def _fit_table(
        self, preprocessing: Preprocessing, X: Array, y: Array, weights: Array, groups: Array | None
    ) -> Self:
        """Fit rows that the command line has encoded. `transform` takes such rows as `Features`."""
        y, numbers = self._targets(y)
        self._preprocessing, self.n_features_in_ = preprocessing, len(preprocessing.encoders)
        self.feature_names_in_ = np.array([e.name for e in preprocessing.encoders], dtype=object)
        codes = group_codes(groups, len(y))
        self._fit_encoded(X, y, Targets(numbers.reshape(len(y), -1), weights, codes, True))
        return self

    def _fit_encoded(self, X: Array, y: Array, targets: Targets) -> None:
        columns, seed = frames.source_columns(self._preprocessing), seed_of(self.random_state)
        model = self.final_estimator(fit_intercept=True, **self.get_params())
        model.set_params(random_state=seed)
        with watching(self.verbose) as show, open_device(self.backend, model._resources) as device:
            cpu = Cpu(device.resources, device.pool)
            learnt = learn_embedding(X, columns, targets, settings_of(model, show), cpu)
        self._embedding = learnt.embedding
        model.set_params(kernel=learnt.kernel, alpha=learnt.alpha)
        self.model_ = model.fit(learnt.embedding(X), y, targets.weights)
        self._calibrate(targets.groups)

        self.feature_importances_ = np.zeros(self.n_features_in_)
        self.feature_importances_[np.unique(columns)] = importances(
            lambda rows: model._evaluate(learnt.embedding(rows)), X, targets.weights, columns, seed
        )

    def transform(self, X: ArrayLike) -> Array:
        """Return the rows that `model_` takes.

        A value beyond the training range counts as the nearest end of it. If it is far beyond, or
        is a category that the fit did not see, a warning names the column.

        Parameters
        ----------
        X : DataFrame or array of shape (n_queries, n_columns)
            If both it and the training table name their columns, they are found by name, and any
            others are ignored. Otherwise they are taken in order.

        Returns
        -------
        ndarray of shape (n_queries, model_.n_features_in_)
        """
        check_is_fitted(self)
        if isinstance(X, Features):
            return self._embedding(X.X)
        frame = frames.as_frame(X)
        if not (hasattr(self, "feature_names_in_") and frames.is_named(frame)):
            validate_data(self, frame, reset=False, skip_check_array=True)
            frame = frame.set_axis(frames.column_names(self), axis=1)
        features = frames.encode(self._preprocessing, frame)
        for message in describe_anomalies(features.anomalies, include_missing=False):
            warn(message)
        return self._embedding(features.X)

    @property
    def certificate_(self) -> Certificate:
        """The certificate of `model_`."""
        check_is_fitted(self)
        return self.model_.certificate_

    def error_bound(self, X: ArrayLike) -> Array:
        """Bound the distance to the exact model with the learnt kernel, in the units of y.

        This is the error of the computation. It says nothing of the distance to the truth.
        """
        rows = self.transform(X)
        return np.asarray(self.model_.error_bound(rows))
