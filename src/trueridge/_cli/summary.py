"""The summary of a model that `learn`, `fit`, `show` and the report share."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from trueridge._cli.scores import COVERAGE
from trueridge._cli.terminal import (
    align_columns,
    format_number,
    print_json,
    print_lines,
    with_flags,
)
from trueridge._encoding.preprocessing import ColumnSummary
from trueridge._estimators.exact import ExactEstimator
from trueridge._estimators.hermite_ridge import HermiteRidge
from trueridge._estimators.nystrom_ridge import NystromRidge
from trueridge._estimators.pipeline import AutomaticEstimator
from trueridge._io.model_file.document import load
from trueridge._io.model_file.values import kernel_record
from trueridge._io.table_model import Effect, Score, TableModel, Validation
from trueridge._proof.certificate import Certificate
from trueridge._tables.options import pluralize

NO_CERTIFICATE = "None: nothing is proven of an approximation's distance from the exact model."
_MAX_LINES = 60
_HELD_OUT = {"random": "{}", "group": "{} of other groups", "time": "the latest {}", "file": "{}"}


@dataclass(frozen=True)
class Summary:
    """The facts about a model. A model saved from Python has no facts about a table."""

    settings: dict[str, Any]
    features: int
    certificate: Certificate | None
    targets: tuple[str, ...] = ()
    labels: tuple[Any, ...] = ()
    columns: tuple[ColumnSummary, ...] = ()
    rows: int | None = None
    validation: Validation | None = None
    effects: tuple[Effect, ...] = ()

    @classmethod
    def of(cls, model: Any) -> "Summary":
        estimator = model.estimator if isinstance(model, TableModel) else model
        final = getattr(estimator, "model_", estimator)
        table = getattr(model, "_preprocessing", None)
        features = final.n_features_in_ if table is None else table.n_features
        own = _settings(estimator), features, getattr(model, "certificate_", None)
        if isinstance(model, TableModel):
            about = model.targets, model._preprocessing.labels, model._preprocessing.describe()
            return cls(*own, *about, model.n_rows, model.validation, model.effects)
        labels = tuple(map(str, getattr(model, "classes_", ())))
        rows = final.X_fit_.shape[0] if isinstance(final, ExactEstimator) else None
        return cls(*own, labels=labels, rows=rows)

    def record(self) -> dict[str, Any]:
        """Return what --json prints."""
        return {
            "targets": self.targets,
            "labels": self.labels,
            "rows": self.rows,
            "features": self.features,
            "columns": [asdict(column) for column in self.columns],
            "model": self.settings,
            "validation": self.validation and validation_record(self.validation),
            "effects": [asdict(effect) for effect in self.effects],
            "certificate": self.certificate and asdict(self.certificate),
        }

    def lines(self, *more: tuple[str, str]) -> list[str]:
        sections = [("Model", self.model_lines()), ("Validation", self.score_lines())]
        sections.append(("Main columns", self.effect_lines()))
        sections.append(("Certificate", self.certificate_lines()))
        sections += [(name, [text]) for name, text in more]
        return align_columns(
            [("" if i else name, line) for name, lines in sections for i, line in enumerate(lines)]
        )

    def model_lines(self) -> list[str]:
        settings = ", ".join(f"{name} {_value(value)}" for name, value in self.settings.items())
        rows = "" if self.rows is None else f"all {pluralize(self.rows, 'row')}, with "
        return [settings, f"Fitted on {rows}{pluralize(self.features, 'feature')}."]

    def score_lines(self) -> list[str]:
        if self.validation is None:
            return ["None: there are too few rows to hold any out."] if self.columns else []
        held_out = _HELD_OUT[self.validation.split].format(
            pluralize(self.validation.held_out_rows, "held-out row")
        )
        return [
            *score_lines(self.validation.scores),
            f"Scored on {held_out}, by a trial fit on {self.validation.trial_rows:,} others.",
        ]

    def effect_lines(self) -> list[str]:
        main = [effect for effect in self.effects if effect.values]
        return align_columns([(e.column, f"{e.importance:4.0%}", self.shape(e)) for e in main])

    def shape(self, effect: Effect) -> str:
        """Say in words how the prediction follows a column."""
        y = np.array(effect.predictions)

        def at(i: int) -> str:
            amount = f"{y[i]:.0%}" if self.labels else format_number(y[i])
            return f"{amount} {'at' if effect.positions else 'for'} {effect.values[i]}"

        subject = f"the share of {effect.of}" if self.labels else effect.of
        if not np.ptp(y):
            return f"{subject} changes only together with other columns"
        lowest, highest = int(y.argmin()), int(y.argmax())
        if not effect.positions:
            return f"{subject} goes from {at(lowest)} to {at(highest)}"
        # A turn of less than a tenth of the whole effect is not worth telling.
        ends, slight = y[[0, -1]], np.ptp(y) / 10
        turns = [highest] if y.max() > ends.max() + slight else []
        turns += [lowest] if y.min() < ends.min() - slight else []
        steps = list(pairwise([0, *sorted(turns), len(y) - 1]))
        start, *_ = verbs = ["rises" if y[j] > y[i] else "falls" for i, j in steps]
        later = [f"{verb} to {at(j)}" for verb, (_, j) in zip(verbs[1:], steps[1:], strict=True)]
        return ", then ".join([f"{subject} {start} from {at(0)} to {at(steps[0][1])}", *later])

    def certificate_lines(self) -> list[str]:
        """Return the certificate, in the terms of tables and flags."""
        if self.certificate is None:
            return [NO_CERTIFICATE]
        text = with_flags(str(self.certificate)).replace(", or standardise X", "")
        if self.settings["kernel"] == "learnt":  # `learn` has no --max-iter or --alpha.
            text = text.replace("--max-iter, --max-memory,", "--max-memory or")
            text = text.replace(" or alpha.", ".")
        units = self.targets[0] if len(self.targets) == 1 else "each target"
        if self.labels:
            text, units = text.replace("Predictions", "Class scores"), "scores that aim at ±1"
        return [line.replace("units of y", f"units of {units}") for line in text.splitlines()]


def column_lines(columns: Sequence[ColumnSummary]) -> list[str]:
    """Tabulate the columns. In a very wide table, the later numeric ones are only counted."""
    listed = [c for i, c in enumerate(columns) if i < _MAX_LINES or c.kind != "number"]
    rows = [(c.name, c.kind, str(c.n_features or ""), c.detail) for c in listed]
    lines = align_columns([("Column", "Read as", "Features", "Detail"), *rows])
    if rest := len(columns) - len(listed):
        lines.append(f"... and {pluralize(rest, 'more column')} of numbers")
    return lines


def run_show(path: str, *, as_json: bool) -> None:
    summary = Summary.of(load(path))
    if as_json:
        print_json(summary.record())
    else:
        table = [*column_lines(summary.columns), ""] if summary.columns else []
        print_lines(*table, *summary.lines())


def _settings(estimator: Any) -> dict[str, Any]:
    """Return the method, the kernel and the numbers that define the model, by their flags."""
    if isinstance(estimator, AutomaticEstimator):
        return {"method": "exact", "kernel": "learnt", "alpha": estimator.model_.alpha}
    if isinstance(estimator, ExactEstimator):
        method, kernel, more = "exact", estimator._model.kernel, {}
    elif isinstance(estimator, NystromRidge):
        method, kernel = "nystrom", estimator._kernel
        more = {"components": len(estimator.component_indices_)}
    elif isinstance(estimator, HermiteRidge):
        method, kernel, more = "hermite", estimator._kernel, {"degree": estimator.degree_}
    else:
        method, kernel = "random-features", estimator._kernel
        more = {"components": len(estimator.coef_)}
    fields = kernel_record(kernel)
    if any(isinstance(value, dict) for value in fields.values()):  # It is made of other kernels.
        fields = {"name": repr(kernel)}
    alpha = estimator.alpha_ if hasattr(estimator, "alpha_") else estimator.alpha
    return {"method": method, "kernel": fields.pop("name"), **fields, **more, "alpha": alpha}


def _value(value: object) -> str:
    if value is None:
        return "default"
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
        return f"({pluralize(len(value), 'value')})"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def validation_record(validation: Validation) -> dict[str, Any]:
    return {name: value for name, value in asdict(validation).items() if name != "errors"}


def score_lines(scores: Sequence[Score]) -> Iterator[str]:
    for score in scores:
        if score.measure == "error_rate":
            yield (
                f"{score.target}: {score.error:.1%} of labels wrong, against {score.baseline:.1%} "
                "for always the commonest."
            )
        else:
            yield (
                f"{score.target}: root mean square error {format_number(score.error)}, against "
                f"{format_number(score.baseline)} for always the mean."
            )
        if score.mae is not None:
            r2 = "" if score.r2 is None else f"; R² {score.r2:.3f}"
            yield f"Mean absolute error {format_number(score.mae)}{r2}."
        if score.coverage is not None:
            yield f"The {COVERAGE:.0%} intervals hold {score.coverage:.1%} of the true values."
