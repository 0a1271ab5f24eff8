"""The work of `trueridge score`."""

from collections import Counter, defaultdict

import numpy as np

from trueridge._cli.loading import open_model
from trueridge._cli.options.compute import ComputeOptions
from trueridge._cli.output.summary import score_lines, validation_record
from trueridge._cli.predicting import print_cautions, reading_for
from trueridge._cli.terminal import print_json, print_lines, print_message
from trueridge._cli.training.scores import Predictions, scores
from trueridge._cli.training.splits import Dataset
from trueridge._encoding.encoders import Anomalies
from trueridge._encoding.targets import read_targets, read_weights
from trueridge._models.validation import Validation
from trueridge._tables.options import ReadOptions, TableError, pluralize
from trueridge._tables.reading import read_table


def run_score(
    path: str, data: str, options: ReadOptions, compute: ComputeOptions, *, as_json: bool
) -> None:
    model = open_model(path, compute)
    if model.n_rows is None:
        raise ValueError(f"{path!r} was saved from Python, so it does not know its target's name.")
    fitted = model.preprocessing
    table = read_table(data, reading_for(model, options))
    for note in table.notes:
        print_message(note)

    y, complete = read_targets(fitted.targets, fitted.find(table, model.targets), partly=True)
    if not complete.any():
        raise TableError(f"{table.source}: no row has a value for a target.")
    if not complete.all():
        print_message(f"Left out {pluralize(int((~complete).sum()), 'row')} with no target.")
    table = table.take(np.flatnonzero(complete))
    weights = np.ones(len(table))
    if fitted.weight:
        weights = read_weights(*fitted.find(table, [fitted.weight]))

    anomalies: dict[str, Anomalies] = defaultdict(Counter)
    with compute.connected():
        predicted = Predictions.of(model, model.batches(table, anomalies))
    print_cautions(model, anomalies)

    rows = Dataset(np.empty((len(table), 0)), y[complete], weights, fitted.labels)
    found = scores(model.targets, rows, predicted, known=rows)
    if as_json:
        print_json(validation_record(Validation(len(table), model.n_rows, found, "file")))
    else:
        print_lines(*score_lines(found), f"Scored on {pluralize(len(table), 'row')}.")
