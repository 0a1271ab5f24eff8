"""Chooses the encoder for a column, from what its cells hold."""

import numpy as np

from trueridge._arrays import Array
from trueridge._encoding import text
from trueridge._encoding.encoders import (
    FEW_LEVELS,
    Category,
    Date,
    Encoder,
    LeftOut,
    Number,
    Scale,
    Text,
)
from trueridge._encoding.schema import NumberSchema
from trueridge._encoding.suspects import identifier_note, is_identifier, missing_code_note
from trueridge._tables.cells import categories
from trueridge._tables.cells.dates import holds_dates, read_dates
from trueridge._tables.cells.numbers import holds_numbers, read_numbers
from trueridge._tables.notes import Note
from trueridge._tables.options import LetterCase
from trueridge._tables.table import Column

MAX_CATEGORIES = 100_000
"""For a model that is not learnt."""


def fit_encoder(
    column: Column,
    categorical: bool,
    keep: bool,
    first: bool,
    case: LetterCase | None,
    learnt: bool,
) -> tuple[Encoder, Note | None]:
    """Fit the encoder that suits most of the column's cells, and return it with any note.

    The other cells must then parse. With `keep`, the column is not taken for an identifier.
    `first` says that it is the first of several features, where a row counter would stand.
    `learnt` says that the model will learn its kernel, and the effects of levels and of words.
    """
    name = column.label
    categorical |= column.declared == "category"
    if not categorical and holds_numbers(column):
        numbers = read_numbers(column)
        if useless := _uninformative(name, values := numbers.values):
            return useless, None
        if not keep and is_identifier(column, values, first=first):
            note = identifier_note(name, numbers=True)
            return LeftOut(name, "like an identifier: it numbers the rows"), note
        compact = np.nanmin(values) > 1900_00_00 and np.nanmax(values) < 2100_00_00
        if numbers.unit or not (compact and holds_dates(column, share=1)):
            number = Number(name, Scale.fit(values), numbers.unit, NumberSchema.of(column, values))
            return number, missing_code_note(name, values)
    if not categorical and holds_dates(column):
        days = read_dates(column)
        return _uninformative(name, days) or Date.fit(column, days), None
    found = categories.count_levels(column, case)
    if len(found.levels) + (found.n_missing > 0) < 2:
        return LeftOut(name, "the same in every row" if found.levels else "empty"), found.note
    wordy = learnt and not categorical and len(found.levels) > FEW_LEVELS
    if wordy and text.is_free_text(found.levels, all_differ=found.is_identifier):
        return Text.fit(name, found.levels), None
    if found.is_identifier and not (categorical or keep):
        reason = f"like an identifier: {len(found.levels):,} different values"
        return LeftOut(name, reason), identifier_note(name, numbers=False)
    if (count := len(found.levels)) > MAX_CATEGORIES and not learnt:
        raise column.error(f"it has {count:,} categories; the limit is {MAX_CATEGORIES:,}.")
    return Category.fit(column, found, learnt=learnt), found.note


def _uninformative(name: str, values: Array) -> LeftOut | None:
    if np.isnan(values).all():
        return LeftOut(name, "empty")
    return LeftOut(name, "the same in every row") if (values == values[0]).all() else None
