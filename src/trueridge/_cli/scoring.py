"""The work of `trueridge score`."""

import numpy as np

from trueridge._cli.compute_options import ComputeOptions
from trueridge._cli.predicting import Predictor
from trueridge._cli.scores import scored_intervals, scores
from trueridge._cli.splits import Dataset
from trueridge._cli.summary import score_lines, validation_record
from trueridge._cli.terminal import print_json, print_lines, print_message
from trueridge._encoding.targets import read_targets, read_weights
from trueridge._io.model_file.document import load
from trueridge._io.table_model import TableModel, Validation, predict_targets
from trueridge._tables.options import ReadOptions, TableError, pluralize
from trueridge._tables.reading import read_table


def run_score(
    path: str, data: str, options: ReadOptions, compute: ComputeOptions, *, as_json: bool
) -> None:
    if not isinstance(model := load(path), TableModel):
        raise ValueError(f"{path!r} was saved from Python, so it does not know its target's name.")
    predictor, fitted = Predictor(model, compute), model._preprocessing
    table = read_table(data, predictor.reading(options))
    for note in table.notes:
        print_message(note)

    y, complete = read_targets(fitted.targets, fitted.find(table, model.targets))
    if not complete.any():
        raise TableError(f"{table.source}: no row has a value for every target.")
    if not complete.all():
        print_message(f"Left out {pluralize(int((~complete).sum()), 'row')} with no target.")
    table = table.take(np.flatnonzero(complete))
    weights = np.ones(len(table))
    if fitted.weight:
        weights = read_weights(*fitted.find(table, [fitted.weight]))

    predicted, ends = [], []
    with compute.connected():
        for _, X in predictor.encode([table]):
            predicted.append(predict_targets(model.estimator, X, fitted.labels))
            if predictor.has_intervals:
                ends.append(scored_intervals(model.estimator, X, model.validation))
    predictor.warn()

    rows = Dataset(np.empty((len(table), 0)), y[complete], weights, fitted.labels)
    bounds = np.concatenate(ends, axis=1) if ends else None
    found = scores(model.targets, rows, np.concatenate(predicted), bounds, known=rows)
    if as_json:
        print_json(validation_record(Validation(len(table), model.n_rows, found, "file")))
    else:
        print_lines(*score_lines(found), f"Scored on {pluralize(len(table), 'row')}.")
