"""The summary of a model that `fit`, `show` and the report share."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from trueridge._cli.terminal import align_columns, print_json, print_lines, with_flags
from trueridge._encoding.preprocessing import ColumnSummary
from trueridge._estimators.exact import ExactEstimator
from trueridge._estimators.hermite_ridge import HermiteRidge
from trueridge._estimators.nystrom_ridge import NystromRidge
from trueridge._io.model_file.document import load
from trueridge._io.model_file.values import kernel_record
from trueridge._io.table_model import Score, TableModel, Validation
from trueridge._proof.certificate import Certificate
from trueridge._tables.options import pluralize

NO_CERTIFICATE = "None: nothing is proven of an approximation's distance from the exact model."
_MAX_LINES = 60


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

    @classmethod
    def of(cls, model: Any) -> "Summary":
        estimator = model.estimator if isinstance(model, TableModel) else model
        own = _settings(estimator), estimator.n_features_in_, getattr(model, "certificate_", None)
        if isinstance(model, TableModel):
            table = model._preprocessing
            return cls(
                *own, model.targets, table.labels, table.describe(), model.n_rows, model.validation
            )
        labels = tuple(map(str, getattr(model, "classes_", ())))
        rows = model.X_fit_.shape[0] if isinstance(model, ExactEstimator) else None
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
            "validation": self.validation and asdict(self.validation),
            "certificate": self.certificate and asdict(self.certificate),
        }

    def lines(self, *more: tuple[str, str]) -> list[str]:
        sections = [("Model", self.model_lines()), ("Validation", self.score_lines())]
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
        return [
            *map(_score, self.validation.scores),
            f"Scored on {pluralize(self.validation.held_out_rows, 'held-out row')}, by a trial fit "
            f"on {self.validation.trial_rows:,} others.",
        ]

    def certificate_lines(self) -> list[str]:
        """Return the certificate, in the terms of tables and flags."""
        if self.certificate is None:
            return [NO_CERTIFICATE]
        text = with_flags(str(self.certificate)).replace(", or standardise X", "")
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
    alpha = estimator.alpha_ if hasattr(estimator, "alpha_") else estimator.alpha
    return {"method": method, "kernel": fields.pop("name"), **fields, **more, "alpha": alpha}


def _value(value: object) -> str:
    if value is None:
        return "default"
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
        return f"({pluralize(len(value), 'value')})"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _score(score: Score) -> str:
    if score.measure == "error_rate":
        return (
            f"{score.target}: {score.error:.1%} of labels wrong, against {score.baseline:.1%} "
            "for always the commonest."
        )
    return (
        f"{score.target}: root mean square error {_format_error(score.error)}, against "
        f"{_format_error(score.baseline)} for always the mean."
    )


def _format_error(value: float) -> str:
    """Format a value to four digits, or as a whole number if it is from 1,000 to 1e12."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
