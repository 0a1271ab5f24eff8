"""The report: one page of HTML that needs no other file and runs no script."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np

from trueridge._arrays import Array
from trueridge._atomic import atomic_write
from trueridge._cli import plots
from trueridge._cli.summary import Summary
from trueridge._cli.terminal import inert
from trueridge._cli.trial import Trial
from trueridge._io.table_model import TableModel

_MOST_TARGETS, _MOST_CLASSES = 8, 15

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: white;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { margin-bottom: 0; line-height: 1.2 }
h2 { margin-top: 2.5rem; padding-bottom: .2rem; border-bottom: 1px solid #d5dae1 }
img { max-width: 100% }
table { border-collapse: collapse; display: block; overflow-x: auto; font-size: .9rem }
th, td { padding: .25rem 1.2rem .25rem 0; text-align: left; border-bottom: 1px solid #e8ebef }
aside { padding: .1rem 1rem; border-left: 4px solid #64748b; background: #f5f7f9 }
aside.certified { border-color: #15803d }
aside.missed { border-color: #c2410c }
mark { background: #dcfce7; padding: 0 .3rem }
</style>"""

_MEANING = (
    "The exact model is the one that solving the whole kernel ridge system, with no rounding, "
    "would give. The bound says how close the saved model is to that one. It is not a prediction "
    "interval: it says nothing of how far a prediction is from the true value. For that, see the "
    "held-out rows above."
)


class _Html(str):
    """Markup. Any other string is escaped when it goes into an element."""


def _element(tag: str, *children: str, style: str = "") -> _Html:
    inner = "".join(c if isinstance(c, _Html) else escape(inert(c)) for c in children)
    opening = f'{tag} class="{style}"' if style else tag
    return _Html(f"<{opening}>{inner}</{tag}>\n")


def _paragraphs(lines: Iterable[str]) -> list[_Html]:
    return [_element("p", line) for line in lines]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> _Html:
    body = (_element("tr", *(_element("td", cell) for cell in row)) for row in rows)
    return _element("table", _element("tr", *(_element("th", cell) for cell in header)), *body)


def _image(svg: bytes, description: str) -> _Html:
    source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    return _Html(f'<img alt="{escape(description)}" src="{source}">\n')


def write_report(
    path: str, data: str, summary: Summary, trial: Trial, model: TableModel, notes: Sequence[str]
) -> None:
    """Write the page for a model that has just been fitted to the file `data`."""
    source = "standard input" if data == "-" else Path(data).name
    title = f"Predicting {', '.join(summary.targets)} from {source}"
    columns = [(c.name, c.kind, str(c.n_features or ""), c.detail) for c in summary.columns]
    with plots.styled():
        parts = [
            _element("title", title),
            _element("h1", title),
            _element("p", "{1} Settings: {0}.".format(*summary.model())),
            *_accuracy(summary, trial),
            *_certificate(summary, model),
            *_tuning(summary, trial),
            _element("h2", "Columns"),
            *_paragraphs(notes),
            _table(("Column", "Read as", "Features", "Detail"), columns),
        ]
    with atomic_write(path) as file:
        file.write(f"{_HEAD}\n{''.join(parts)}</html>\n".encode())


def _accuracy(summary: Summary, trial: Trial) -> Iterator[_Html]:
    yield _element("h2", "Accuracy on held-out rows")
    yield from _paragraphs(summary.scores())
    if trial.actual is None or trial.predicted is None:
        return
    if summary.labels:
        yield from _confusion(trial.actual, trial.predicted)
        return
    actual, predicted = (y.reshape(len(y), -1) for y in (trial.actual, trial.predicted))
    for i, name in enumerate(summary.targets[:_MOST_TARGETS]):
        if len(summary.targets) > 1:
            yield _element("h3", name)
        svg = plots.accuracy(actual[:, i], predicted[:, i])
        yield _image(svg, "Predicted against actual values, and the residuals")
    if len(summary.targets) > _MOST_TARGETS:
        yield _element("p", f"Only the first {_MOST_TARGETS} targets are drawn.")


def _confusion(actual: Array, predicted: Array) -> Iterator[_Html]:
    """Count the rows by actual and predicted label. Of very many labels, take the commonest."""
    labels, counts = np.unique(np.concatenate([actual, predicted]), return_counts=True)
    shown = labels[np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])].tolist()

    def row(label: str) -> list[str]:
        guesses = predicted[actual == label]
        cells = [f"{np.sum(guesses == guess):,}" for guess in shown]
        cells[shown.index(label)] = _element("mark", cells[shown.index(label)])
        return [label, *cells, f"{np.sum(guesses != label):,} of {len(guesses):,}"]

    yield _table(("Actual ↓ Predicted →", *shown, "Wrong"), map(row, shown))
    if len(labels) > len(shown):
        yield _element("p", f"Only the {len(shown)} commonest labels are shown.")


def _certificate(summary: Summary, model: TableModel) -> Iterator[_Html]:
    yield _element("h2", "Certificate")
    headline, *details = summary.proof()
    proof = summary.certificate
    style = "" if proof is None else "certified" if proof.status == "certified" else "missed"
    lines = _element("p", _element("strong", headline)), *_paragraphs(details)
    yield _element("aside", *lines, style=style)
    if proof is None:
        yield _element("p", "Fit with --method exact for a bound on every prediction.")
        return
    yield _element("p", _MEANING)
    history = model.estimator._history
    if model.estimator._method == "iterative" and history and proof.tolerance.any():
        asked = proof.tolerance > 0
        svg = plots.convergence(history, float(np.max(proof.bound[asked] / proof.tolerance[asked])))
        yield _image(svg, "The bound falling with the iterations")
    else:
        yield _element("p", "The fit took one step, so there are no iterations to draw.")


def _tuning(summary: Summary, trial: Trial) -> Iterator[_Html]:
    yield _element("h2", "Tuning")
    if not trial.curves or trial.recipe.alpha is None:
        yield _element("p", "Nothing was tuned: the settings were given.")
        return
    scale = "of the classes' ±1 scores" if summary.labels else "as a share of the target's variance"
    yield _element("p", f"The cross-validated squared error, {scale}. Lower is better.")
    svg = plots.tuning(trial.curves, trial.recipe.alpha, trial.recipe.gamma)
    yield _image(svg, "The cross-validated error of each candidate")
