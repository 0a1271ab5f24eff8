"""The work of `trueridge learn` and `trueridge fit`."""

import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trueridge._atomic import check_output
from trueridge._cli.options.compute import ComputeOptions
from trueridge._cli.options.data import DataOptions
from trueridge._cli.options.model import LearnOptions, ModelOptions
from trueridge._cli.output.summary import Summary, column_lines
from trueridge._cli.terminal import print_json, print_lines, print_message
from trueridge._cli.training import time_estimate
from trueridge._cli.training.effects import find_effects
from trueridge._cli.training.leaks import leak_warnings
from trueridge._cli.training.learning import Learning
from trueridge._cli.training.splits import Dataset, TrialSplit
from trueridge._cli.training.trial import Trial, run_trial
from trueridge._encoding.preprocessing import Preprocessing
from trueridge._estimators.exact.base import NotCertifiedWarning
from trueridge._io.model_file.document import save
from trueridge._models.table import TableModel
from trueridge._system.resources import describe, peak_memory
from trueridge._tables.options import ReadOptions, pluralize

NOT_CERTIFIED = 3
"""The exit status of a model that was saved, but missed the tolerance."""
_LEARNT_KERNEL_COST = 2
"""The kernel of `learn` is a sum of two, each of which costs about as much as a Matérn."""


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The flags that say what a fit writes, and where."""

    output: str
    report: str | None = None
    checkpoint: str | None = None
    json: bool = False

    def check(self, data: str) -> None:
        """Check before the fit that every output can be written after it."""
        paths = [path for path in (self.output, self.report, self.checkpoint) if path is not None]
        for path in paths:
            if path == "-":
                raise ValueError("Standard output carries the results. Name a file in place of -.")
            check_output(path, [data])
        if len({Path(path).resolve() for path in paths}) < len(paths):
            raise ValueError("--output, --report and --checkpoint must be different files.")


def run_fit(
    data_options: DataOptions,
    read_options: ReadOptions,
    options: ModelOptions | LearnOptions,
    compute: ComputeOptions,
    outputs: OutputOptions,
    started: float,
) -> int:
    """Fit, save and report. Return the exit status."""
    outputs.check(data_options.data)
    compute.configure(options.estimator())  # Refuse an unsuitable back end early.
    learnt = isinstance(options, LearnOptions)
    # The certificate is printed, and sets the exit status.
    quiet = warnings.catch_warnings(action="ignore", category=NotCertifiedWarning)
    with compute.connected(), quiet:
        training, table = data_options.read(read_options, compute.resources, learnt=learnt)
        sample = Dataset.of(training, table, data_options.group, data_options.time)
        split = TrialSplit.of(sample, options.seed)
        if not outputs.json:
            print_lines(*column_lines(training.preprocessing.describe()), "")
        preprocessing = training.preprocessing
        if isinstance(options, LearnOptions):
            learning = Learning(training, table, sample, data_options.time, options, compute)
            estimator, trial = _learn(learning, split)
            preprocessing = estimator._preprocessing
        else:
            estimator, trial = _tune_and_fit(sample, split, preprocessing, options, compute)
        model = TableModel(
            estimator,
            preprocessing,
            len(sample.X),
            training.notes,
            trial.validation,
            missing=read_options.na,
        )
        queries = replace(sample, X=preprocessing.transform(table).X) if learnt else sample
        model = replace(model, effects=find_effects(model, queries, options.seed))
    notes = tuple(note.for_command_line for note in model.notes)
    leaks = leak_warnings(model, training.preprocessing, sample, split)
    save(model, outputs.output)
    print_message(f"Saved the model to {outputs.output}{_rows_held(model)}")

    summary = Summary.of(model)
    if outputs.report is not None:
        from trueridge._cli.output.report import write_report

        write_report(outputs.report, data_options.data, summary, trial, model, notes, leaks, table)
        print_message(f"Wrote the report to {outputs.report}")
    seconds = time.monotonic() - started
    memory = peak_memory()
    if outputs.json:
        usage = {"seconds": round(seconds, 2), "peak_memory": memory}
        print_json(summary.record() | {"notes": notes + leaks} | usage)
    else:
        usage_lines = ("Time", f"{seconds:,.1f} s"), ("Peak memory", describe(memory))
        print_lines(*summary.lines(*usage_lines))
    for warning in leaks:
        print_message(f"Warning: {warning}")
    if isinstance(options, ModelOptions) and options.tunes:
        print_message("`trueridge learn` also learns the kernel, and is usually more accurate.")
    if summary.certificate is None or summary.certificate.status == "certified":
        return 0
    print_message("Warning: the model missed the tolerance. Its certificate says what to try.")
    return NOT_CERTIFIED


def _rows_held(model: TableModel) -> str:
    if model.model.certificate is None and getattr(model.model, "centres", None) is None:
        return ""
    return ". It holds training rows, so share it only as you would share them."


def _learn(learning: Learning, split: TrialSplit) -> tuple[Any, Trial[Any]]:
    sample = learning.sample
    trial = Trial(learning.options)
    learning.options.check_against(sample.labels)
    if learning.options.method == "exact":
        # Like the learnt kernel, the Laplacian is computed entry by entry on any number of rows.
        similar = ModelOptions(kernel="laplacian")
        _announce_wait(sample, split, similar, learning.compute, learning=True)
    if len(split.held_out):
        print_message(f"Making a trial fit on {split.describe()}")
        trial = learning.trial(split)
    print_message(f"Learning from all {pluralize(len(sample.X), 'row')}")
    return learning.fit(), trial


def _tune_and_fit(
    sample: Dataset,
    split: TrialSplit,
    table: Preprocessing,
    options: ModelOptions,
    compute: ComputeOptions,
) -> tuple[Any, Trial[Any]]:
    _announce_wait(sample, split, options, compute, learning=False)
    if options.tunes or len(split.held_out):
        print_message(
            f"{'Tuning' if options.tunes else 'Making a trial fit'} on {split.describe()}"
        )
    trial = run_trial(sample, split, options, compute, table)

    chosen = trial.options
    rows = pluralize(len(sample.X), "row")
    gamma = "" if chosen.gamma is None else f" --gamma {chosen.gamma}"
    print_message(f"Fitting all {rows} with --alpha {chosen.alpha}{gamma}")
    estimator = compute.configure(chosen.estimator(labels=bool(sample.labels)))
    weights = sample.weights if table.weight else None
    return estimator.fit(sample.X, sample.targets(options), weights), trial


def _announce_wait(
    sample: Dataset,
    split: TrialSplit,
    options: ModelOptions,
    compute: ComputeOptions,
    *,
    learning: bool,
) -> None:
    rows = len(sample.X)
    outputs = len(sample.labels) if len(sample.labels) > 2 else sample.y.size // rows
    seconds = time_estimate.estimate_seconds(sample.X, outputs, len(split.trial), options, compute)
    if learning:
        seconds *= _LEARNT_KERNEL_COST
    if seconds > time_estimate.LONG_WAIT:
        print_message(
            time_estimate.describe_wait(seconds, rows, None if learning else options, compute)
        )
