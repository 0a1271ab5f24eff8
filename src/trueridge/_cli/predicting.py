"""The work of `trueridge predict`."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array
from trueridge._cli.loading import open_model
from trueridge._cli.options.compute import ComputeOptions
from trueridge._cli.terminal import print_message
from trueridge._encoding.encoders import Anomalies
from trueridge._encoding.preprocessing import anomaly_notes
from trueridge._models.table import Batch, TableModel
from trueridge._tables.options import ReadOptions, pluralize
from trueridge._tables.reading import stream_table
from trueridge._tables.writing import write_table


@dataclass(frozen=True)
class Additions:
    """The flags that ask for more columns."""

    interval: float | None = None
    explain: bool = False
    probabilities: bool = False


def run_predict(
    path: str,
    data: str,
    output: str | None,
    additions: Additions,
    options: ReadOptions,
    compute: ComputeOptions,
) -> None:
    """Predict one chunk of rows at a time."""
    anomalies: dict[str, Anomalies] = defaultdict(Counter)
    with write_table(output, [path, data]) as writer:
        model = open_model(path, compute)
        with compute.connected(), stream_table(data, reading_for(model, options)) as reader:
            for note in reader.notes:
                print_message(note)
            for chunk in reader:
                for batch in model.batches(chunk, anomalies):
                    writer.write(batch.table, _new_columns(model, batch, additions))
    print_cautions(model, anomalies)
    if model.model.certificate and model.model.classes is not None:
        print_message(
            "certain is about the computation: the exact model gives the same label. It does not "
            "say that the label is right."
        )
    if additions.interval is None and model.model.certificate and model.model.classes is None:
        how = "--interval 0.9" if model.has_intervals else "`trueridge learn` and --interval 0.9"
        print_message(
            "error_bound is the distance to the exact model, not to the true value. "
            f"For that, use {how}."
        )
    if output not in (None, "-"):
        print_message(f"Wrote {pluralize(reader.n_rows, 'row')} to {output}")


def reading_for(model: TableModel, options: ReadOptions) -> ReadOptions:
    """Add the spellings of a gap that the fit was given."""
    return replace(options, na=options.na + model.missing)


def print_cautions(model: TableModel, anomalies: dict[str, Anomalies]) -> None:
    """Tell the user what was unusual in the rows, and of a missed tolerance."""
    for note in anomaly_notes(anomalies, include_missing=True):
        print_message(note.for_command_line)
    certificate = model.model.certificate
    if certificate is not None and certificate.status != "certified":
        print_message(
            "Warning: this model missed its tolerance, so its bounds are larger than was asked."
        )


def _new_columns(table_model: TableModel, batch: Batch, additions: Additions) -> dict[str, Array]:
    """Return what is added to some rows. With several targets, each name ends in its target's."""
    model = table_model.model
    machine = table_model.machine
    rows = model.checked(batch.X)
    results = {"prediction": model.predict(rows, machine)}
    if additions.interval is not None:
        results["lower"], results["upper"] = table_model.interval(batch, additions.interval)
    if additions.probabilities and model.slopes is None:
        raise ValueError("--probabilities needs a model of labels from `trueridge learn`.")
    if model.slopes is not None and model.classes is not None:
        chances = model.probabilities(rows, machine)
        results["probability"] = chances.max(axis=1)
        if additions.probabilities:
            results |= {f"probability_{x}": chances[:, i] for i, x in enumerate(model.classes)}
    if model.certificate and model.classes is not None:
        results["certain"] = model.certain(rows, machine)
    elif model.certificate:
        results["error_bound"] = model.error_bound(rows, machine)
    if additions.explain:
        results |= explained(table_model, batch)
    if results["prediction"].ndim == 1:
        return results
    names = table_model.targets or range(1, model.targets + 1)
    return {
        f"{kind}_{name}": values[:, i]
        for i, name in enumerate(names)
        for kind, values in results.items()
    }


def explained(model: TableModel, batch: Batch) -> dict[str, Array]:
    """Return the baseline and each column's contribution: for a label, to its probability."""
    values, errors = model.contributions(batch)
    baseline = np.broadcast_to(model.baseline, values[:, 0].shape)
    if model.model.classes is not None:
        rows = np.arange(len(values))
        label = model.model.probabilities(batch.X, model.machine).argmax(axis=1)
        values, errors, baseline = (each[rows, ..., label] for each in (values, errors, baseline))
    encoders = enumerate(model.preprocessing.encoders)
    columns = {f"from_{encoder.name}": values[:, i] for i, encoder in encoders if encoder.width}
    return {"baseline": baseline, **columns, "sampling_error": errors.max(axis=1)}
