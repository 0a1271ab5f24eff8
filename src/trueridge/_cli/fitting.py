"""`trueridge fit`"""

import time
import warnings
from dataclasses import dataclass
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from trueridge._atomic import check_output
from trueridge._backends.resources import describe
from trueridge._cli import forecast
from trueridge._cli.machine import Machine, peak_memory
from trueridge._cli.recipe import Recipe
from trueridge._cli.selection import Selection
from trueridge._cli.summary import Summary, column_lines
from trueridge._cli.terminal import counted, show, show_json, tell
from trueridge._cli.trial import Sample, Split, Trial, run_trial
from trueridge._io.model_file.document import save
from trueridge._io.options import ReadOptions
from trueridge._io.preprocessing import TrainingSet
from trueridge._io.table_model import TableModel

NOT_CERTIFIED = 3
"""The exit status of a model that was saved, but missed the tolerance."""


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Each field is the flag of that name."""

    output: str
    report: str | None = None
    checkpoint: str | None = None
    json: bool = False

    def check(self, data: str) -> None:
        """Refuse now what could not be written at the end."""
        paths = [path for path in (self.output, self.report, self.checkpoint) if path is not None]
        for path in paths:
            if path == "-":
                raise ValueError("Standard output carries the results. Name a file in place of -.")
            check_output(path, [data])
        if len({Path(path).resolve() for path in paths}) < len(paths):
            raise ValueError("--output, --report and --checkpoint must be different files.")


def run_fit(
    selection: Selection,
    options: ReadOptions,
    recipe: Recipe,
    machine: Machine,
    outputs: Outputs,
    started: float,
) -> int:
    """Fit, save and report. Return the exit status."""
    outputs.check(selection.data)
    machine.assign(recipe.estimator())  # a method that cannot run there is refused at once
    with machine.connected(), warnings.catch_warnings():
        # The certificate is printed, and sets the exit status.
        warnings.filterwarnings("ignore", "Not certified|Uncertifiable", ConvergenceWarning)
        training = selection.read(options)
        if not outputs.json:
            show(*column_lines(training.preprocessing.describe()), "")
        model, trial = _train(training, options, recipe, machine)
    save(model, outputs.output)
    tell(f"Saved the model to {outputs.output}")

    summary = Summary.of(model)
    if outputs.report is not None:
        from trueridge._cli.report import write_report

        write_report(outputs.report, selection.data, summary, trial, model, training.notes)
        tell(f"Wrote the report to {outputs.report}")
    seconds, memory = time.monotonic() - started, peak_memory()
    if outputs.json:
        usage = {"notes": training.notes, "seconds": round(seconds, 2), "peak_memory": memory}
        show_json(summary.record() | usage)
    else:
        show(*summary.lines(("Time", f"{seconds:,.1f} s"), ("Peak memory", describe(memory))))
    if summary.certificate is None or summary.certificate.status == "certified":
        return 0
    tell("Warning: the model missed the tolerance. Its certificate says what to try.")
    return NOT_CERTIFIED


def _train(
    training: TrainingSet, options: ReadOptions, recipe: Recipe, machine: Machine
) -> tuple[TableModel, Trial]:
    sample, names = Sample.of(training), tuple(t.name for t in training.preprocessing.targets)
    split, rows = Split.of(sample, recipe.seed), len(sample.X)
    outputs = len(sample.labels) if len(sample.labels) > 2 else len(names)
    seconds = forecast.forecast(sample.X, outputs, len(split.trial), recipe, machine)
    if seconds > forecast.LONG:
        tell(forecast.announcement(seconds, rows, recipe, machine))

    if recipe.tunes or len(split.held_out):
        work = "Tuning" if recipe.tunes else "Making a trial fit"
        tell(f"{work} on {counted(len(split.trial), 'row')}, with {len(split.held_out):,} held out")
    trial = run_trial(sample, split, recipe, machine, names)

    chosen = trial.recipe
    flags = f"--alpha {chosen.alpha}" + f" --gamma {chosen.gamma}" * (chosen.gamma is not None)
    tell(f"Fitting all {counted(rows, 'row')} with {flags}")
    estimator = machine.assign(chosen.estimator(labels=bool(sample.labels)))
    estimator.fit(sample.X, sample.targets(recipe), training.weights)
    return TableModel(estimator, rows, trial.validation, training.preprocessing, options.na), trial
