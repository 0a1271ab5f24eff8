"""However a table is saved, it is read rightly or refused: never misread, never a crash."""

import csv
import gzip
import io
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trueridge._encoding.preprocessing import prepare
from trueridge._tables.cells.dates import read_dates
from trueridge._tables.cells.numbers import read_numbers
from trueridge._tables.options import TableError

seeded = settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

records = st.tuples(
    st.text('abé€,;|\t"\n ', max_size=6).map("w{}w".format),
    st.integers(-(10**8), 10**8),
    st.dates(date(1900, 1, 1), date(2099, 12, 31)),
)


@seeded
@given(
    rows=st.lists(records, min_size=1, max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], [["Sales 2024"], []], [["Sales", "", ""]]]),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")]),
    places=st.integers(0, 4),
    dress=st.sampled_from(["{}", "${}", "{} €", "{}%"]),
    calendar=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y"]),
)
def test_a_table_is_read_rightly_or_a_flag_makes_it_so(
    read, rows, delimiter, newline, encoding, title, marks, places, dress, calendar
):
    if delimiter == "," and marks[0] == ".":
        marks = ("", ",")  # among commas, 1.234 is a fraction by custom
    written = [f"{n / 10**places:,.{places}f}" for _, n, _ in rows]
    local = str.maketrans(dict(zip(",.", marks, strict=True)))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerows([*title, ["word", "amount", "day"]])
    for (word, _, day), amount in zip(rows, written, strict=True):
        writer.writerow([word, dress.format(amount.translate(local)), day.strftime(calendar)])
    content = text.getvalue().encode(encoding)
    read = partial(read, quotes="csv")  # A word may have as many delimiters as a row.

    def parse(parser, name, flag, value):
        try:
            return parser(read(content).column(name))
        except TableError as error:
            if f"--{flag.replace('_', '-')} {value}" not in str(error):
                raise
            return parser(read(content, **{flag: value}).column(name))

    amounts = parse(read_numbers, "amount", "decimal", "point" if marks[1] == "." else "comma")
    days = parse(read_dates, "day", "date_order", "mdy" if calendar[1] == "m" else "dmy")
    assert read(content).column("word").cells.to_pylist() == [word for word, _, _ in rows]
    assert amounts.values.tolist() == [float(amount.replace(",", "")) for amount in written]
    assert days.tolist() == [(day - date(1970, 1, 1)).days for _, _, day in rows]


def assert_usable_or_refused_in_one_line(read, content):
    try:
        X = prepare(read(content)).X
    except TableError as error:
        message = str(error)
    else:
        assert np.isfinite(X).all()
        return
    assert message.isprintable()


PIECES = [
    *',,;\t\n\n\r" .-%$(\0é',
    "1",
    "234",
    "a",
    "NA",
    "1e999",
    "1/2/03",
    "9:30",
    "sep=",
    "\ufeff",
]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.sampled_from(["", "a,b\n"]))
def test_any_text_is_usable_or_refused_in_one_line(read, text, header):
    assert_usable_or_refused_in_one_line(read, header + text)


@pytest.mark.parametrize("kind", ["gz", "xlsx", "ods", "parquet", "npy", "npz"])
def test_a_damaged_file_is_usable_or_refused_in_one_line(read, kind):
    frame = pd.DataFrame({"a": [1, 2, 4], "b": [8, 5, 6]})
    file = io.BytesIO()
    {
        "gz": lambda: file.write(gzip.compress(frame.to_csv().encode(), mtime=0)),
        "xlsx": lambda: frame.to_excel(file),
        "ods": lambda: frame.to_excel(file, engine="odf"),
        "parquet": lambda: frame.to_parquet(file),
        "npy": lambda: np.save(file, frame),
        "npz": lambda: np.savez_compressed(file, X=frame),
    }[kind]()
    rng = np.random.default_rng(0)
    for _ in range(25):
        content = bytearray(file.getvalue())
        position = rng.integers(len(content))
        assert_usable_or_refused_in_one_line(read, bytes(content[:position]))
        content[position] = rng.integers(256)
        assert_usable_or_refused_in_one_line(read, bytes(content))
