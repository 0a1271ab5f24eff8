"""What a user should know about a table, although it could be used."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "reading", "no target", "identifier", "gap code", "letter case", "new values", "wild target"
]


@dataclass(frozen=True)
class Note:
    """One finding about a table. It prints as a sentence or two.

    Attributes
    ----------
    kind : {"reading", "no target", "identifier", "gap code", "letter case", "new values",
        "wild target"}
    finding : str
        It may hold text from the table, so escape it.
    column : str
        The column that it is about, or "".
    advice, flags : str
        What to do about it in Python, and on the command line.
    """

    kind: Kind
    finding: str
    column: str = ""
    advice: str = ""
    flags: str = ""

    def __str__(self) -> str:
        return f"{self.finding} {self.advice}".rstrip()

    @property
    def for_command_line(self) -> str:
        return f"{self.finding} {self.flags}".rstrip()


class TableWarning(UserWarning):
    """The warning that a Python user gets for a note, which it holds as `note`."""

    def __init__(self, note: Note) -> None:
        super().__init__(note)
        self.note = note
