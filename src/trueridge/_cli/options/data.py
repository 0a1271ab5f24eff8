"""Read the training data that the flags select."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._cli.terminal import print_message
from trueridge._encoding.preprocessing import TrainingSet, prepare
from trueridge._estimators.automatic.examples import without_wild_targets
from trueridge._system.resources import Resources
from trueridge._tables.options import LetterCase, ReadOptions
from trueridge._tables.reading import read_table
from trueridge._tables.table import Table


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """The flags that choose the file, and its rows and columns."""

    data: str
    target: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    case: LetterCase | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    max_rows: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.group is not None and self.time is not None:
            raise ValueError("--group and --time each choose the held-out rows. Give only one.")

    def read(
        self, options: ReadOptions, resources: Resources | None = None, *, learnt: bool = False
    ) -> tuple[TrainingSet, Table]:
        """Read and encode the table, and tell the user of anything that was skipped.

        The table that is returned has only the rows of the training set.
        """
        table = read_table(self.data, options, max_rows=self.max_rows, seed=self.seed)
        whole = {name.strip().casefold() for name in table.names}

        def split(names: tuple[str, ...]) -> list[str]:
            """Read "a,b" as two columns, unless it is the name of one."""
            lists = ([x] if x.strip().casefold() in whole else x.split(",") for x in names)
            return [name for parts in lists for name in parts]

        training = prepare(
            table,
            split(self.target),
            drop=split(self.drop) + ([] if self.group is None else [self.group]),
            categories=split(self.category),
            keep=split(self.keep) + ([] if self.time is None else [self.time]),
            weight=self.weight,
            case=self.case,
            learnt=learnt,
            resources=resources,
        )
        if learnt and training.y is not None and not training.preprocessing.labels:
            weights = np.ones(len(training.X)) if training.weights is None else training.weights
            weights, notes = without_wild_targets(training.y, weights, training.rows)
            training = replace(training, weights=weights, notes=training.notes + notes)
        for note in training.notes:
            print_message(note.for_command_line)
        return training, table.take(np.searchsorted(table.rows, training.rows))
