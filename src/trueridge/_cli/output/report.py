"""The report of a fit: one HTML page that needs no other file and runs no script."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from trueridge._atomic import atomic_write
from trueridge._cli.options.model import LearnOptions
from trueridge._cli.output import plots
from trueridge._cli.output.summary import Summary
from trueridge._cli.predicting import explained
from trueridge._cli.terminal import format_number, printable
from trueridge._cli.training.trial import Trial
from trueridge._models.exact import ExactModel
from trueridge._models.table import TableModel
from trueridge._tables.table import Table

_MAX_TARGETS = 8
_SIZES = 5
_EXPLAINED_ROWS = 3
_EXPLAINED_COLUMNS = 5


def write_report(
    path: str,
    data: str,
    summary: Summary,
    trial: Trial[Any],
    model: TableModel,
    notes: Sequence[str],
    leaks: Sequence[str],
    table: Table,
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
            sizes=_by_size(trial),
            explanations=_explanations(model, table),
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
    shown = zip(targets[:_MAX_TARGETS], actual, predicted, ~np.isnan(actual), strict=False)
    return {name: plots.accuracy(y[own], found[own]) for name, y, found, own in shown if own.any()}


def _by_size(trial: Trial[Any]) -> list[tuple[str, ...]]:
    """Tabulate the first target's errors and coverage, for each fifth of its predictions."""
    if trial.actual is None or trial.predicted is None or trial.bounds is None:
        return []
    columns = (x.reshape(len(x), -1)[:, 0] for x in (trial.actual, trial.predicted, *trial.bounds))
    rows = np.column_stack(list(columns))
    rows = rows[~np.isnan(rows[:, 0])]
    table: list[tuple[str, ...]] = []
    for part in np.array_split(rows[np.argsort(rows[:, 1])], _SIZES) if len(rows) >= _SIZES else ():
        y, found, lower, upper = part.T
        table.append(
            (
                f"{format_number(found[0])} to {format_number(found[-1])}",
                format_number(np.abs(found - y).mean()),
                f"{np.median(np.abs(found / y - 1)):.1%}" if y.min() > 0 else "",
                f"{np.mean((lower <= y) & (y <= upper)):.0%}",
            )
        )
    return table


def _explanations(model: TableModel, table: Table) -> list[dict[str, Any]]:
    """Explain a few rows from all over the table, for the first target."""
    if model.model.background is None:
        return []
    rows = np.unique(np.linspace(0, len(table) - 1, _EXPLAINED_ROWS).astype(int))
    found = []
    for row in rows:
        [batch] = model.batches(table.take(np.array([row])), defaultdict(Counter))
        parts = {name: float(x.flat[0]) for name, x in explained(model, batch).items()}
        baseline = parts.pop("baseline")
        del parts["sampling_error"]
        largest = sorted(parts, key=lambda name: -abs(parts[name]))[:_EXPLAINED_COLUMNS]
        names = [name.removeprefix("from_") for name in largest]
        cells = [
            column.text[0].as_py()[:60] for column in model.preprocessing.find(batch.table, names)
        ]
        label = model.predict_encoded(batch.X)[0] if model.model.classes is not None else None
        found.append(
            {
                "row": int(table.rows[row]),
                "subject": model.targets[0] if label is None else f"the probability of {label}",
                "baseline": baseline,
                "total": baseline + sum(parts.values()),
                "columns": list(zip(names, cells, map(parts.get, largest), strict=True)),
            }
        )
    return found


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
