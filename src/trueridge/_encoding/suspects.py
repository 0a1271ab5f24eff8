"""Recognise numbers that are not measurements: identifiers, and codes for a missing value."""

import re

import numpy as np

from trueridge._arrays import Array
from trueridge._tables.notes import Note
from trueridge._tables.options import quote
from trueridge._tables.table import Column

_WRITTEN_INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__|\.\.\.1")
_IDENTIFIER = re.compile(r"id .*|(.* )?(id|key)|.* (no|nr)|index|row ?(id|n\w+|index)?|.*[#№]")


def is_identifier(column: Column, values: Array, *, first: bool) -> bool:
    """Tell whether numbers only name the rows. Being distinct is not enough: years are too."""
    name = column.name.strip()
    if _WRITTEN_INDEX.fullmatch(name):
        return True
    words = re.findall(r"[^\W_]+|[#№]", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    named = bool(_IDENTIFIER.fullmatch(" ".join(words)))
    numbering = name.lower().endswith(("id", "number"))
    if not (named or numbering or first):
        return False
    distinct = np.unique(values[np.floor(values) == values])
    if len(distinct) <= 0.9 * len(values):
        return False
    consecutive = len(values) >= 10 and np.ptp(distinct) < 1.1 * np.ptp(column.rows)
    variable = re.fullmatch(r"[a-z]?\d*", name)  # such as x, t or x1
    counts = first and 0 <= distinct[0] <= column.rows[0] and not variable
    return bool(named or (consecutive and (counts or numbering)))


def missing_code_note(name: str, values: Array) -> Note | None:
    """Point out an extreme value that repeats far from the others, or is the only negative one."""
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for end, others in ((0, found[1:]), (-1, found[:-1])) if len(found) > 5 else ():
        far = np.ptp(others) / (20 if found[end] < 0 <= others[0] and len(others) > 20 else 1)
        if counts[end] >= 3 and np.abs(others - found[end]).min() > far:
            code = f"{found[end]:.15g}"
            return Note(
                "gap code",
                f"Column {quote(name)}: {code} stands in {counts[end]:,} rows, far from the other "
                "values.",
                name,
                "If it means a gap, replace it by NaN.",
                f"If it means a gap, pass --na {code}.",
            )
    return None


def identifier_note(name: str, *, numbers: bool) -> Note:
    """Say that a column was left out because it seems only to name the rows."""
    reason = "seems to number the rows" if numbers else "has another value in nearly every row"
    convert = "Rename it" if numbers else 'Convert it to numbers, dates or astype("category")'
    return Note(
        "identifier",
        f"Column {quote(name)} {reason}, so it is left out.",
        name,
        f"{convert} to make it a feature.",
        "--keep makes it a feature.",
    )
