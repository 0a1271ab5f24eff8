"""The columns that a model learns to predict, and the weights of the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from trueridge._arrays import LARGEST, Array
from trueridge._encoding.encoders import Finite
from trueridge._encoding.schema import LevelSchema, NumberSchema, later_codes, later_numbers
from trueridge._encoding.suspects import missing_code_note
from trueridge._tables.cells.categories import MISSING, UNSEEN, count_levels
from trueridge._tables.cells.dates import holds_dates
from trueridge._tables.cells.numbers import holds_numbers, read_numbers
from trueridge._tables.cells.patterns import Mask, normalize
from trueridge._tables.notes import Note
from trueridge._tables.options import LetterCase
from trueridge._tables.table import Column

MAX_CLASSES = 1_000
MAX_TARGETS = 10_000


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    """A column to predict: numbers in `unit`, or one of `labels` if there are any."""

    name: str
    unit: str
    labels: tuple[str, ...]
    span: tuple[Finite, Finite] | None = None
    number_schema: NumberSchema | None = None
    level_schema: LevelSchema | None = None

    def describe(self) -> str:
        if self.labels:
            return f"{len(self.labels):,} classes"
        span = f"{self.span[0]:,.7g} to {self.span[1]:,.7g}" if self.span else "numbers"
        return f"{span} {self.unit}".rstrip()


def fit_target(
    column: Column, *, categorical: bool, case: LetterCase | None
) -> tuple[Target, Note | None]:
    """Return the target, and any note on it."""
    name = column.name.strip()
    if not categorical and column.declared != "category":
        if holds_numbers(column):
            numbers = read_numbers(column, limit=LARGEST)
            known = numbers.values[~np.isnan(numbers.values)]
            span = (float(known.min()), float(known.max())) if len(known) else None
            schema = NumberSchema.of(column, known)
            return Target(name, numbers.unit, (), span, schema), missing_code_note(name, known)
        if holds_dates(column):
            raise column.error("a date cannot be a target. Turn it into a number, such as days.")
    found = count_levels(column, case)
    if len(found.levels) < 2:
        flags = found.note.for_command_line if found.note else ""
        raise column.error("the target has fewer than two different labels.", flags)
    if (count := len(found.levels)) > MAX_CLASSES:
        raise column.error(f"the target has {count:,} labels; the limit is {MAX_CLASSES:,}.")
    if found.is_identifier:
        raise column.error(
            "the target is text, and nearly every row has a label of its own, such as "
            f"{column.locate(column.filled)}. Choose a column of numbers or of classes."
        )
    labels = tuple(sorted(found.levels, key=normalize))
    return Target(name, "", labels, level_schema=LevelSchema.of(column, labels)), found.note


def read_targets(
    targets: Sequence[Target], columns: Sequence[Column], *, partly: bool = False
) -> tuple[NDArray[Any], Mask]:
    """Return y, of shape (n,) or (n, n_targets), and a mask of the rows with every target.

    With `partly`, one target is enough, and the others are NaN.
    A label that the fit did not see is given as "", which no prediction equals.
    """
    if len(targets) == 1 and targets[0].labels:
        codes = later_codes(columns[0], targets[0].labels, targets[0].level_schema)
        # As objects, the rows share their labels. NumPy's strings would each be the longest.
        labels = np.array(targets[0].labels, dtype=object)
        return np.where(codes == UNSEEN, "", labels[codes]), codes != MISSING
    values = []
    for target, column in zip(targets, columns, strict=True):
        if target.labels:
            raise column.error("a target of labels must be the only target. Fit it on its own.")
        span = target.span or (0, 0)
        values.append(later_numbers(column, target.unit, target.number_schema, span))
    y = np.column_stack(values)
    known = ~np.isnan(y)
    return y[:, 0] if len(targets) == 1 else y, known.any(axis=1) if partly else known.all(axis=1)


def read_weights(column: Column) -> Array:
    weights = read_numbers(column).values
    column.refuse(~(weights >= 0), "is not a weight: a number, zero or more.")
    if not weights.any():
        raise column.error("every weight is zero.")
    return weights
