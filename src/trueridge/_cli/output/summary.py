"""The summary of a model that `learn`, `fit`, `show` and the report share."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from trueridge._cli.loading import open_model
from trueridge._cli.terminal import (
    align_columns,
    format_number,
    print_json,
    print_lines,
)
from trueridge._cli.training.scores import COVERAGE
from trueridge._encoding.preprocessing import ColumnSummary
from trueridge._io.model_file.values import kernel_record
from trueridge._models.approximate import HermiteModel, NetworkModel, NystromModel
from trueridge._models.exact import ExactModel
from trueridge._models.local import LocalModel
from trueridge._models.table import TableModel
from trueridge._models.validation import Effect, Score, Validation
from trueridge._proof.certificate import Certificate
from trueridge._tables.options import pluralize

NO_CERTIFICATE = "None: nothing is proven of an approximation's distance from the exact model."
_ADVICE = {
    "iteration_limit": "Raise --max-iter, --max-memory, --tol or alpha.",
    "precision_floor": "Raise --tol or alpha.",
}
_ADVICE_FOR_LEARN = {
    "iteration_limit": "Raise --max-memory or --tol.",
    "precision_floor": "Raise --tol.",
}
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
    def of(cls, model: TableModel) -> "Summary":
        encoding = model.preprocessing
        own = _settings(model), encoding.n_features, model.model.certificate
        if model.n_rows is not None:
            about = model.targets, encoding.labels, encoding.describe()
            return cls(*own, *about, model.n_rows, model.validation, model.effects)
        labels = () if model.model.classes is None else tuple(map(str, model.model.classes))
        inner = model.model.innermost
        rows = len(inner.problem.y) if isinstance(inner, ExactModel) else None
        rows = inner.n_rows if isinstance(inner, LocalModel) else rows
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
        lowest = int(y.argmin())
        highest = int(y.argmax())
        if not effect.positions:
            return f"{subject} goes from {at(lowest)} to {at(highest)}"
        # A turn of less than a tenth of the whole effect is not worth telling.
        ends = y[[0, -1]]
        slight = np.ptp(y) / 10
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
        units = self.targets[0] if len(self.targets) == 1 else "each target"
        if self.labels:
            units = "scores that aim at ±1"
        learnt = self.settings["kernel"] == "learnt"
        advice = (_ADVICE_FOR_LEARN if learnt else _ADVICE).get(self.certificate.status)
        subject = "Class scores" if self.labels else "Predictions"
        return self.certificate.lines(subject, units, advice)


def column_lines(columns: Sequence[ColumnSummary]) -> list[str]:
    """Tabulate the columns. In a very wide table, the later numeric ones are only counted."""
    listed = [c for i, c in enumerate(columns) if i < _MAX_LINES or c.kind != "number"]
    rows = [(c.name, c.kind, str(c.n_features or ""), c.detail) for c in listed]
    lines = align_columns([("Column", "Read as", "Features", "Detail"), *rows])
    if rest := len(columns) - len(listed):
        lines.append(f"... and {pluralize(rest, 'more column')} of numbers")
    return lines


def run_show(path: str, *, as_json: bool) -> None:
    summary = Summary.of(open_model(path))
    if as_json:
        print_json(summary.record())
    else:
        table = [*column_lines(summary.columns), ""] if summary.columns else []
        print_lines(*table, *summary.lines())


def _settings(model: TableModel) -> dict[str, Any]:
    """Return the method, the kernel and the numbers that define the model, by their flags."""
    inner: Any = model.model.innermost
    estimator = getattr(model.estimator, "_finals", [model.estimator])[0]
    scale = getattr(model.estimator, "target_scale_", "linear")
    more: dict[str, Any] = {} if scale == "linear" else {"target_scale": scale}
    if isinstance(inner, LocalModel):
        trees = sum(len(stage.trees) for stage in inner.stages)
        sizes = {"stages": len(inner.stages), "trees": trees, "cell_size": inner.cell_size}
        return {
            "method": "local",
            "kernel": "learnt",
            **sizes,
            **more,
            "alpha": inner.stages[0].learnt.alpha,
        }
    method = "exact"
    if isinstance(inner, NystromModel | NetworkModel):
        method = "nystrom" if isinstance(inner, NystromModel) else "random-features"
        more["components"] = len(inner.coefficients)
    elif isinstance(inner, HermiteModel):
        method = "hermite"
        more["degree"] = inner.degree
    if estimator is not model.estimator:
        return {"method": method, "kernel": "learnt", **more, "alpha": estimator.alpha}
    kernel = inner.kernel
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
        if score.linear is not None:
            error = (
                format_number(score.linear) if score.measure == "rmse" else f"{score.linear:.1%}"
            )
            yield f"A linear model has {error}."
        if score.log_loss is not None:
            auc = "" if score.auc is None else f"; AUC {score.auc:.3f}"
            yield f"Log loss {score.log_loss:.4f}{auc}."
        if score.relative_error is not None:
            yield f"Half of the errors are under {score.relative_error:.1%} of the true value."
        if score.mae is not None:
            r2 = "" if score.r2 is None else f"; R² {score.r2:.3f}"
            yield f"Mean absolute error {format_number(score.mae)}{r2}."
        if score.coverage is not None:
            yield f"The {COVERAGE:.0%} intervals hold {score.coverage:.1%} of the true values."
