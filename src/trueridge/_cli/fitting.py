"""The work of `trueridge fit`."""

import time
import warnings
from dataclasses import dataclass
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from trueridge._atomic import check_output
from trueridge._cli import time_estimate
from trueridge._cli.compute_options import ComputeOptions, peak_memory
from trueridge._cli.data_options import DataOptions
from trueridge._cli.model_options import ModelOptions
from trueridge._cli.summary import Summary, column_lines
from trueridge._cli.terminal import print_json, print_lines, print_message
from trueridge._cli.trial import Dataset, Split, Trial, run_trial
from trueridge._encoding.preprocessing import TrainingSet
from trueridge._io.model_file.document import save
from trueridge._io.table_model import TableModel
from trueridge._system.resources import describe
from trueridge._tables.options import ReadOptions, pluralize

NOT_CERTIFIED = 3
"""The exit status of a model that was saved, but missed the tolerance."""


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
    options: ModelOptions,
    compute: ComputeOptions,
    outputs: OutputOptions,
    started: float,
) -> int:
    """Fit, save and report. Return the exit status."""
    outputs.check(data_options.data)
    compute.configure(options.estimator())  # Refuse an unsuitable back end early.
    with compute.connected(), warnings.catch_warnings():
        # The certificate is printed, and sets the exit status.
        warnings.filterwarnings("ignore", "Not certified|Uncertifiable", ConvergenceWarning)
        training = data_options.read(read_options)
        if not outputs.json:
            print_lines(*column_lines(training.preprocessing.describe()), "")
        model, trial = _train(training, read_options, options, compute)
    save(model, outputs.output)
    print_message(f"Saved the model to {outputs.output}")

    summary = Summary.of(model)
    if outputs.report is not None:
        from trueridge._cli.report import write_report

        write_report(outputs.report, data_options.data, summary, trial, model, training.notes)
        print_message(f"Wrote the report to {outputs.report}")
    seconds, memory = time.monotonic() - started, peak_memory()
    if outputs.json:
        usage = {"notes": training.notes, "seconds": round(seconds, 2), "peak_memory": memory}
        print_json(summary.record() | usage)
    else:
        usage_lines = ("Time", f"{seconds:,.1f} s"), ("Peak memory", describe(memory))
        print_lines(*summary.lines(*usage_lines))
    if summary.certificate is None or summary.certificate.status == "certified":
        return 0
    print_message("Warning: the model missed the tolerance. Its certificate says what to try.")
    return NOT_CERTIFIED


def _train(
    training: TrainingSet, read_options: ReadOptions, options: ModelOptions, compute: ComputeOptions
) -> tuple[TableModel, Trial]:
    sample, names = Dataset.of(training), tuple(t.name for t in training.preprocessing.targets)
    split, rows = Split.of(sample, options.seed), len(sample.X)
    outputs = len(sample.labels) if len(sample.labels) > 2 else len(names)
    seconds = time_estimate.estimate_seconds(sample.X, outputs, len(split.trial), options, compute)
    if seconds > time_estimate.LONG_WAIT:
        print_message(time_estimate.describe_wait(seconds, rows, options, compute))

    if options.tunes or len(split.held_out):
        work = "Tuning" if options.tunes else "Making a trial fit"
        print_message(
            f"{work} on {pluralize(len(split.trial), 'row')}, with {len(split.held_out):,} held out"
        )
    trial = run_trial(sample, split, options, compute, names)

    chosen = trial.options
    gamma = "" if chosen.gamma is None else f" --gamma {chosen.gamma}"
    print_message(f"Fitting all {pluralize(rows, 'row')} with --alpha {chosen.alpha}{gamma}")
    estimator = compute.configure(chosen.estimator(labels=bool(sample.labels)))
    estimator.fit(sample.X, sample.targets(options), training.weights)
    model = TableModel(estimator, rows, trial.validation, training.preprocessing, read_options.na)
    return model, trial
