"""The two fits of `trueridge learn`: a trial that is scored, and then one to all the rows."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._cli.options.compute import ComputeOptions
from trueridge._cli.options.model import LearnOptions
from trueridge._cli.training.scores import Predictions, scores, with_linear_errors
from trueridge._cli.training.splits import Dataset, TrialSplit
from trueridge._cli.training.trial import Trial
from trueridge._encoding.preprocessing import TrainingSet
from trueridge._models.table import TableModel
from trueridge._models.validation import Validation
from trueridge._tables.table import Table


@dataclass(frozen=True, eq=False)
class Learning:
    """`time` names the column along which new rows will be later."""

    training: TrainingSet
    table: Table
    sample: Dataset
    time: str | None
    options: LearnOptions
    compute: ComputeOptions

    def fit(self, rows: Array | None = None) -> Any:
        """Fit all the rows, or some of them as a trial."""
        sample = self.sample if rows is None else self.sample.take(rows)
        table = self.table if rows is None else self.table.take(np.sort(rows))
        training = replace(self.training, X=sample.X, y=sample.y, weights=sample.weights)
        labels = sample.labels and tuple(np.unique(sample.y))
        estimator = self.options.estimator(labels=sample.labels, trial=rows is not None)
        if isinstance(getattr(estimator, "class_weight", None), dict):
            estimator.class_weight = {label: estimator.class_weight[label] for label in labels}
        groups = sample.keys if sample.split == "group" else None
        return self.compute.configure(estimator)._fit_table(training, table, groups, self._time())

    def trial(self, split: TrialSplit) -> Trial[LearnOptions]:
        estimator = self.fit(split.trial)
        model = TableModel(estimator, estimator._preprocessing)
        table = self.table.take(np.sort(split.held_out))
        predicted = Predictions.of(model, model.batches(table, defaultdict(Counter)))
        known = self.sample.take(split.trial)
        held_out = self.sample.take(split.held_out)
        found = scores(model.targets, held_out, predicted, known)
        found = with_linear_errors(found, model.targets, known, held_out)
        validation = Validation(len(table), len(split.trial), found, self.sample.split)
        return Trial(self.options, (), validation, held_out.y, predicted.values, predicted.bounds)

    def _time(self) -> int | None:
        if self.time is None:
            return None
        names = [encoder.name for encoder in self.training.preprocessing.encoders]
        if (name := self.table.column(self.time).label) not in names:
            raise ValueError("--time must name a column that is neither a target nor the weight.")
        return names.index(name)
