"""What the automatic estimators have in common: encode, embed, and make a certified model."""

from abc import abstractmethod
from collections.abc import Callable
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
from trueridge._encoding.effects import with_effects
from trueridge._encoding.encoders import Date, Number
from trueridge._encoding.preprocessing import Preprocessing, TrainingSet
from trueridge._estimators.arguments.data import group_codes, weights_of
from trueridge._estimators.arguments.foreign import in_memory
from trueridge._estimators.arguments.parameters import seed_of
from trueridge._estimators.automatic import frames
from trueridge._estimators.automatic.examples import Examples, counts_of, periods_of
from trueridge._estimators.automatic.local import LocalKernelRidge
from trueridge._estimators.automatic.members import Fitter
from trueridge._estimators.base import Estimator
from trueridge._learn.importance import importances
from trueridge._learn.objective import Targets
from trueridge._local.stage import INTERCEPT
from trueridge._models.automatic import AutomaticModel, ByTarget
from trueridge._models.explanation import Explanation, typical_rows
from trueridge._models.table import TableModel
from trueridge._proof.certificate import Certificate
from trueridge._tables.notes import Note, TableWarning
from trueridge._tables.options import quote, without_flags
from trueridge._tables.table import Table
from trueridge._warnings import warn

METHODS = "auto", "exact", "local"
_SHARED_WITH_MEMBERS = "tol", "max_memory", "backend", "n_jobs", "verbose"
_SAMPLED_ROWS = 1000


class AutomaticEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[AutomaticModel | ByTarget]
):
    """Subclasses define the parameters, say what the targets are, and fit the encoded rows."""

    method: str
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those that say where to predict also reach a fitted `model_`."""
        super().set_params(**params)
        for final in getattr(self, "_finals", ()):
            where = params.keys() & {"backend", "max_memory", "n_jobs"} & vars(final).keys()
            final.set_params(**{name: params[name] for name in where})
        return self

    @abstractmethod
    def _checked(self, y: ArrayLike) -> Array:
        """Return y as an array of numbers or of labels."""

    def _screened(self, y: Array, weights: Array, rows: Array) -> tuple[Array, tuple[Note, ...]]:
        """Take the weight from any rows that should not be fitted, and say why."""
        return weights, ()

    @abstractmethod
    def _as_numbers(self, y: Array, weights: Array) -> Array:
        """Return the columns that the kernel must explain."""

    def _for_effects(self, numbers: Array, weights: Array) -> Array:
        """Return the values on which levels and words should have about additive effects."""
        return numbers

    @abstractmethod
    def _learn(
        self, examples: Examples, fitter: Fitter, y: Array
    ) -> tuple[AutomaticModel | ByTarget, list[Any]]:
        """Return the fitted model, and the estimator of each of its members."""

    @abstractmethod
    def _extend(
        self, X: Array, y: Array, weights: Array, fitter: Fitter
    ) -> tuple[AutomaticModel | ByTarget, list[Any]]:
        """Return the same for the present model with more rows."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: Any = None,
    ) -> Self:
        """Learn the kernel, then fit and certify.

        Parameters
        ----------
        X : DataFrame or array of shape (n_samples, n_columns)
            It may hold numbers, text, categories, dates and gaps. A masked value is a gap.
        y : array of shape (n_samples,)
            The regressor also takes (n_samples, n_targets), in which NaN is a missing target.
            Targets that are known on the same rows share one kernel.
        sample_weight : float, array of shape (n_samples,) or None
        groups : array of shape (n_samples,) or None
            Give it if new rows will come from new groups, such as other patients. The kernel is
            then chosen to predict each group from the others.
        time : name or position of a column of dates or numbers, or None
            Give it if new rows will be later along this column. The regressor then continues the
            trend, and calibrates its intervals on later rows.
        """
        with self._all_or_nothing():
            frame, y, weights, groups = self._arguments(X, y, sample_weight, groups)
            self._fit_frame(frame, y, weights, group_codes(groups, len(y)), time)
        for note in self.notes_:
            warn(TableWarning(note))
        return self

    def _arguments(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> tuple[Any, ...]:
        X, y, sample_weight, groups = in_memory(X, y=y, sample_weight=sample_weight, groups=groups)
        frame = frames.as_frame(X)
        y = self._checked(y)
        check_consistent_length(frame, y)
        return frame, y, weights_of(sample_weight, len(y)), groups

    def _fit_frame(
        self, frame: pd.DataFrame, y: Array, weights: Array, groups: Array | None, time: Any
    ) -> None:
        weights, notes = self._screened(y, weights, np.arange(1, len(y) + 1))
        if np.count_nonzero(weights) < 2:
            raise ValueError("Learning needs at least 2 rows of positive weight; got 1 sample.")
        keep = [] if time is None else [frames.position_of(frame, time)]
        training, table = frames.encode(frame, weights > 0, keep, self._machine.resources)
        training = replace(training, y=y, weights=weights, notes=training.notes + notes)
        with without_flags():
            self._fit_table(training, table, groups, *keep)
        del self.feature_names_in_
        if frames.is_named(frame):
            self.feature_names_in_ = np.array(frame.columns, dtype=object)

    def _fit_table(
        self, training: TrainingSet, table: Table, groups: Array | None, time: int | None = None
    ) -> Self:
        """Fit rows that have been read and encoded. `time` is the position of an encoder."""
        if not (isinstance(self.method, str) and self.method in METHODS):
            raise ValueError(f'method must be "auto", "exact" or "local"; got {self.method!r}.')
        assert training.y is not None
        assert training.weights is not None
        encoders = training.preprocessing.encoders
        self.n_features_in_ = len(encoders)
        self.feature_names_in_ = np.array([encoder.name for encoder in encoders], dtype=object)
        weights = training.weights
        numbers = self._as_numbers(training.y, weights)
        if time is not None:
            times = _times(training, time)
            groups = periods_of(times) if groups is None else groups
        targets = Targets(numbers, weights, groups, INTERCEPT)
        fitter = self._fitter().settled(training.X, targets)
        given = training.preprocessing, table, training.X, self._for_effects(numbers, weights)
        encoded = with_effects(*given, weights, groups, fitter.settings().seed)
        columns = encoded.preprocessing.source_columns
        feature = None if time is None else int(np.searchsorted(columns, time))
        counts = counts_of(weights)
        examples = Examples(encoded.X, encoded.as_queries, columns, targets, counts, feature)
        examples = examples.without_clocks()
        self._hold(
            *self._learn(examples, fitter, training.y), encoded.preprocessing, training.notes
        )
        return self

    def _fitter(self) -> Fitter:
        parameters = {name: getattr(self, name) for name in _SHARED_WITH_MEMBERS}
        parameters["random_state"] = seed_of(self.random_state)
        return Fitter(self.method, parameters, self._machine)

    def _described(
        self, model: AutomaticModel, examples: Examples, fitter: Fitter
    ) -> AutomaticModel:
        """Add the importances, and the rows against which predictions are explained."""
        machine = fitter.machine
        seed = fitter.settings().seed
        X = examples.as_queries
        weights = examples.targets.weights

        def predict(rows: Array) -> Array:
            return model.means(model.working(rows, machine))

        shares = np.zeros(self.n_features_in_)
        found = importances(predict, X, weights, examples.columns, seed, machine.resources)
        shares[np.unique(examples.columns)] = found
        some = X[
            np.random.default_rng(seed).choice(len(X), _SAMPLED_ROWS, p=weights / weights.sum())
        ]
        background = typical_rows(some, predict(some)[:, 0])
        return replace(model, importances=shares, background=background)

    def _add_rows(self, frame: pd.DataFrame, y: Array, weights: Array) -> Self:
        """Do what `partial_fit` does for a fitted model."""
        X = self._table.transform(frames.matched(self, frame, self._table))
        self._hold(*self._extend(X, y, weights, self._fitter()), self._preprocessing, self.notes_)
        return self

    def _hold(
        self,
        fitted: AutomaticModel | ByTarget,
        finals: list[Any],
        preprocessing: Preprocessing,
        notes: tuple[Note, ...],
    ) -> None:
        """Hold a model, the estimator of each of its members, and the encoding in front of it."""
        self._adopt(fitted)
        self._finals = tuple(finals)
        self._preprocessing = preprocessing
        self.model_ = self._finals if isinstance(fitted, ByTarget) else finals[0]
        local = any(isinstance(final, LocalKernelRidge) for final in finals)
        self.method_ = "local" if local else "exact"
        self.notes_ = notes
        self.feature_importances_ = fitted.importances

    def _with_members(self, change: Callable[[Any, Array | None], Any], X: Any) -> Self:
        """Return an estimator like this one, with other models behind its embeddings.

        `change` takes a member's estimator, and its embedding of the table X if there is one.
        """
        encoded = None if X is None else self._table.transform(self._frame(X))
        finals = [
            change(final, None if encoded is None else member.embedding(encoded))
            for final, member in zip(self._finals, self._fitted.members, strict=True)
        ]
        other = copy(self)
        fitted = self._fitted.with_inner([final._fitted for final in finals])
        other._hold(fitted, finals, self._preprocessing, self.notes_)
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
        finals = self.model_ if isinstance(self.model_, tuple) else [self.model_]
        return sum(final.n_features_in_ for final in finals)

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
        return self._table.map_batches(
            self._frame(X), lambda batch: self._fitted.embedding(batch.X)
        )

    @property
    def certificate_(self) -> Certificate:
        """The certificate, in the units of y."""
        check_is_fitted(self)
        if (certificate := self._fitted.certificate) is None:
            raise AttributeError("A model that `compress` made has distance_bound_ instead.")
        return certificate

    @property
    def distance_bound_(self) -> float | Array:
        """Only on a model that `compress` made: what it proved, on the scale that is fitted."""
        check_is_fitted(self)
        bounds = [np.atleast_1d(final.distance_bound_) for final in self._finals]
        if isinstance(self._fitted, ByTarget):
            return self._fitted.joined(bounds)
        return self._fitted.per_target(np.mean(bounds, axis=0))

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

    def explain(self, X: ArrayLike) -> Explanation:
        """Return each column's contribution to each prediction: its Shapley value.

        A contribution says how the prediction moves when the column takes this row's value in
        place of a typical row's. It describes the model, and need not be cause and effect. For the
        classifier, the predictions are the probabilities.

        Parameters
        ----------
        X : DataFrame or array of shape (n_queries, n_columns)

        Returns
        -------
        Explanation
            Its `baseline` and a row's `contributions` add up to that row's prediction. They are
            estimates from a seeded sample, whose `standard_errors` it also has.
        """
        return self._table.explain(self._frame(X))


def _times(training: TrainingSet, column: int) -> Array:
    """Return the encoded times. A row of no weight gets another row's."""
    assert training.weights is not None
    encoder = training.preprocessing.encoders[column]
    if isinstance(encoder, Number | Date) and not encoder.scale.n_missing:
        times = training.X[:, np.searchsorted(training.preprocessing.source_columns, column)]
        known = times[training.weights > 0]
        if len(np.unique(known)) >= 3:
            return np.where(training.weights > 0, times, known[0])
    raise ValueError(
        f"The time column {quote(encoder.name)} needs dates or numbers, at least 3 different ones, "
        "and no gaps."
    )
