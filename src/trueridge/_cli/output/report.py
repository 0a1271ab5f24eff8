"""The report of a fit: one HTML page that needs no other file and runs no script."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from trueridge._atomic import atomic_write
from trueridge._cli.options.model import LearnOptions
from trueridge._cli.output import plots
from trueridge._cli.output.summary import Summary
from trueridge._cli.terminal import format_number, printable
from trueridge._cli.training.trial import Trial
from trueridge._models.exact import ExactModel
from trueridge._models.table import TableModel

_MAX_TARGETS = 8


def write_report(
    path: str,
    data: str,
    summary: Summary,
    trial: Trial[Any],
    model: TableModel,
    notes: Sequence[str],
    leaks: Sequence[str],
) -> None:
    """Write the page for a model that has just been fitted to the file `data`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trueridge._cli.output", ""),
        autoescape=True,
        finalize=_format_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    source = "standard input" if data == "-" else Path(data).name
    with plots.styled():
        page = environment.get_template("report.html.jinja").render(
            title=f"Predicting {', '.join(summary.targets)} from {source}",
            summary=summary,
            notes=notes,
            leaks=leaks,
            learnt=isinstance(trial.options, LearnOptions),
            curves={
                e.column: plots.effect(e, shares=bool(summary.labels))
                for e in summary.effects
                if e.positions
            },
            format_number=format_number,
            zip=zip,
            max_targets=_MAX_TARGETS,
            confusion=_confusion_counts(trial) if summary.labels else {},
            accuracy={} if summary.labels else _accuracy_plots(trial, summary.targets),
            convergence=_convergence_plot(model),
            tuning=plots.tuning(trial.searches) if trial.searches else None,
        )
    with atomic_write(path) as file:
        file.write(page.encode())


def _format_value(value: object) -> object:
    """Group the digits of a count, and spell out the control characters in a user's text."""
    if isinstance(value, int):
        return f"{value:,}"
    return printable(value) if type(value) is str else value


def _accuracy_plots(trial: Trial[Any], targets: Sequence[str]) -> dict[str, tuple[str, str]]:
    if trial.actual is None or trial.predicted is None:
        return {}
    actual, predicted = (y.reshape(len(y), -1).T for y in (trial.actual, trial.predicted))
    return dict(zip(targets[:_MAX_TARGETS], map(plots.accuracy, actual, predicted), strict=False))


def _confusion_counts(trial: Trial[Any]) -> dict[str, Counter[str]]:
    """Count the predicted labels for each actual label, starting with the most common."""
    if trial.actual is None or trial.predicted is None:
        return {}
    labels = Counter(np.sort(np.concatenate([trial.actual, trial.predicted])).tolist())
    return {x: Counter(trial.predicted[trial.actual == x]) for x, _ in labels.most_common()}


def _convergence_plot(model: TableModel) -> str | None:
    exact = model.model.innermost
    if not isinstance(exact, ExactModel) or exact.solution.method != "iterative":
        return None
    certificate = exact.certificate
    history = exact.history
    positive = certificate.tolerance > 0
    ratios = certificate.bound[positive] / certificate.tolerance[positive]
    return plots.convergence(history, float(ratios.max())) if history and ratios.size else None
