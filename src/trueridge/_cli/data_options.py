"""Read the training data that the flags select."""

from dataclasses import dataclass

from trueridge._cli.terminal import print_message
from trueridge._encoding.preprocessing import TrainingSet, prepare
from trueridge._tables.options import LetterCase, ReadOptions
from trueridge._tables.reading import read_table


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
    max_rows: int | None = None
    seed: int = 0

    def read(self, options: ReadOptions) -> TrainingSet:
        """Read and encode the table, and tell the user of anything that was skipped."""
        table = read_table(self.data, options, max_rows=self.max_rows, seed=self.seed)
        whole = {name.strip().casefold() for name in table.names}

        def split(names: tuple[str, ...]) -> list[str]:
            """Read "a,b" as two columns, unless it is the name of one."""
            lists = ([x] if x.strip().casefold() in whole else x.split(",") for x in names)
            return [name for parts in lists for name in parts]

        training = prepare(
            table,
            split(self.target),
            drop=split(self.drop),
            categories=split(self.category),
            keep=split(self.keep),
            weight=self.weight,
            case=self.case,
        )
        for note in training.notes:
            print_message(note)
        return training
