import bz2
import gzip
import io
import lzma
import sys
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from trueridge._encoding.preprocessing import prepare
from trueridge._tables.cells.dates import read_dates
from trueridge._tables.cells.numbers import read_numbers
from trueridge._tables.options import MAX_COLUMNS, ReadOptions, TableError
from trueridge._tables.reading import from_frame, read_table, stream_table

CLEAN = """town,area,sold,price
Évry,1250.5,2024-01-15,310000
Lyon,80,2024-03-04,95000
Lyon,,2024-12-25,120500
Évry,64.125,2024-07-01,88000
"""
FRAME = pd.read_csv(io.StringIO(CLEAN), parse_dates=["sold"])
HEADER, BODY = CLEAN.split("\n", 1)

SAME_TABLE = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "full stop": CLEAN.replace("Lyon", "Lyon.", 1),
    "capitals": CLEAN.upper(),
    "separate accents": CLEAN.replace("É", "E\u0301", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "blanks": FRAME.to_string(index=False),
    "blanks and row labels": FRAME.to_string(),
    "blanks and tabs": FRAME.to_string(index=False).replace(" 2024", "\t2024"),
    "write.table": FRAME.to_csv(sep=" ", na_rep="NA", quoting=2).removeprefix('"" '),
    "comments": "# by town, area, date, and price\n" * 300 + CLEAN + "# the end\n",
    "names in a comment": "# Sales\n# " + CLEAN,
    "repeated header": CLEAN.replace("\nLyon,,", f"\n{HEADER}\nLyon,,"),
    "units": CLEAN.replace("\n", "\n,m2,date,EUR\n", 1),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "group names": "Where,What,When,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": HEADER + "\n\n  \n" + BODY + ",,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "row labels": FRAME.to_csv(),
    "gap spelled out": CLEAN.replace(",,", ",N/A,"),
    "thousands": CLEAN.replace("310000", '"$310,000"').replace("95000", '"$95,000"'),
}


def assert_same_model(table):
    actual = prepare(table, ["price"])
    expected = prepare(from_frame(FRAME), ["price"])
    assert_array_equal(actual.X, expected.X)
    assert_array_equal(actual.y, expected.y)


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_each_way_of_saving_text_gives_the_same_model(read, content):
    assert_same_model(read(content))


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("kind", ["csv", "xlsx", "ods", "parquet"])
def test_each_format_gives_the_same_model_from_a_file_or_a_pipe(tmp_path, monkeypatch, kind, piped):
    path = tmp_path / f"table.{kind}"
    write = getattr(FRAME, "to_excel" if kind in ("xlsx", "ods") else f"to_{kind}")
    write(str(path), index=False)  # pandas heeds the suffix only of a string.
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert_same_model(read_table("-" if piped else path))


TOWNS = {
    "cp1252": ["München", "Köln", "Düsseldorf"],
    "cp1250": ["Łódź", "Gdańsk", "Wrocław"],
    "cp1251": ["Москва", "Казань", "Самара"],
    "cp1253": ["Αθήνα", "Πάτρα", "Λάρισα"],
    "cp1254": ["İstanbul", "Muğla", "Eskişehir"],
    "cp932": ["東京", "大阪", "さいたま", "名古屋", "札幌", "横浜"],
    "gbk": ["北京", "上海", "广州"],
}


@pytest.mark.parametrize("encoding", TOWNS)
def test_a_code_page_is_recognised_and_named(read, encoding):
    towns = TOWNS[encoding] * 5
    table = read(("town,n\n" + "".join(f"{town},1\n" for town in towns)).encode(encoding))
    assert table.column("town").cells.to_pylist() == towns
    assert "--encoding" in table.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "word", ["é", "½", "£3", "×", "°C", "ÅÄÖ", "§§§§", "\x1b[2J", "coding: cp1252 é"]
)
def test_a_very_short_file_is_decoded(read, word, encoding):
    table = read(f"{word}x,b\n1,{word}".encode(encoding))
    assert (table.names[0], table.column("b").cells.to_pylist()) == (f"{word}x", [word])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_after_megabytes(read, encoding):
    text = "a,b\n" + f"{'x' * 999},1\n" * 3000 + "Évry,2\n"
    assert read(text.encode(encoding)).column("a").cells[-1].as_py() == "Évry"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["a", "ab"])
def test_a_character_may_straddle_the_sample_that_gives_the_encoding(read, name, encoding):
    word = "😊" * 1000
    table = read((f"\ufeff{name},c\n" + f"{word},1\n" * 300).encode(encoding))
    assert table.column(name).cells.to_pylist() == [word] * 300


def test_guesses_are_noted(read):
    notes = read(("Verkäufe für München\n" + CLEAN).encode("cp1252")).notes
    assert "Windows-1252" in notes[0]
    assert "row 2" in notes[1]


def test_rows_are_numbered_as_in_a_spreadsheet(read):
    assert read('Title\n\na,b\n1,"two\nlines"\n\n3,x\n').rows.tolist() == [4, 6]


def test_export_details_above_a_narrow_table_are_skipped(read):
    assert read("Exported,2024-01-15\nx,y\n1,2\n3,4\n").names == ("x", "y")


@pytest.mark.parametrize("header", ["town,2019,2020", "#,a,b", "#id,a,b", "% fat,a,b"])
def test_unusual_names_are_still_names(read, header):
    assert read(f"{header}\nx,5,7\ny,6,9\n").names == tuple(header.split(","))


@pytest.mark.parametrize(
    "text", ["town\nNew York 1\nLe Mans 2\n", "sold at\tn\n2024-01-01 9:00\t1\n"]
)
def test_blanks_within_cells_do_not_split_them(read, text):
    assert read(text).names[0] in ("town", "sold at")


def test_a_second_row_of_headings_is_skipped_with_a_note_and_a_flag_keeps_it(read):
    text = "drink,side\nAnswer,Answer\n" + "tea,left\nmilk,right\n" * 15
    table = read(text)
    assert (table.rows[0], "row 2" in table.notes[0]) == (3, True)
    assert read(text, skip_footer=0).rows[0] == 2
    assert read(text.replace("Answer,Answer", "cocoa,left")).rows[0] == 2


def test_the_delimiter_is_told_from_below_the_named_header(read):
    text = "Hill\nAt 51 N, 80 metres\nyear  rain\n      mm\n1990  5.5\n1991  7.5\n"
    table = read(text, header_row=3)
    assert (table.names, table.rows.tolist()) == (("year", "rain"), [5, 6])


@pytest.mark.parametrize(
    ("text", "footer", "rows"),
    [
        ("a,b\n1,2\n,\n\n3,4\n,\n\n", None, [2, 3, 5, 6]),
        ("a\n1\n\n3\n\n", None, [2, 3, 4]),
        ('a\n1\n""\n', None, [2, 3]),
        ("a,b\n1,2\n,\nSource,\n,\n", 1, [2]),
    ],
)
def test_a_row_of_gaps_is_streamed_like_any_other(save, text, footer, rows):
    with stream_table(save(text), ReadOptions(skip_footer=footer)) as reader:
        assert [row for chunk in reader for row in chunk.rows] == rows


def test_one_column_may_have_decimal_commas(read):
    assert read_numbers(read("x\n1,5\n2\n3,25\n").column("x")).values.tolist() == [1.5, 2, 3.25]


@pytest.mark.parametrize(
    ("content", "message", "options", "names", "n_rows"),
    [
        ("a,a\n1,2\n", "--rename-duplicates", {"rename_duplicates": True}, ("a", "a (2)"), 1),
        ("1,2\n3,4\n", "--header-row 0", {"header_row": 0}, ("x1", "x2"), 2),
        ("1,2\n3,4\n", "--header-row 1", {"header_row": 1}, ("1", "2"), 1),
        ("P,.5\nQ,.7\nP,.2\n", "--header-row 0", {"header_row": 0}, ("x1", "x2"), 3),
        ("Ann,.5\nBo,.7\n", "--header-row 0", {"header_row": 0}, ("x1", "x2"), 2),
        ("p,x\ne,x\np,b\n", "--header-row 0", {"header_row": 0}, ("x1", "x2"), 3),
        ('a,b\n"x,1\ny,2\nz",3\n', "3 rows.*--quotes plain", {"quotes": "plain"}, ("a", "b"), 3),
        ('a,b\n"x,1\ny,2\nz",3\n', "--quotes csv", {"quotes": "csv"}, ("a", "b"), 1),
        ("a,b\nx,1\nTotal,1\n", r"\(3\).*--skip-footer 1", {"skip_footer": 1}, ("a", "b"), 1),
        ("a,b\nx,1\nTotal,1\n", "--skip-footer 0", {"skip_footer": 0}, ("a", "b"), 2),
        ("a,b\n1,2\n3,4\nSource: us\n", "row 4.*--skip-footer", {"skip_footer": 1}, ("a", "b"), 2),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, ("a", "b"), 1),
    ],
)
def test_the_flag_in_the_message_settles_it(read, content, message, options, names, n_rows):
    with pytest.raises(TableError, match=message):
        read(content)
    table = read(content, **options)
    assert (table.names, len(table)) == (names, n_rows)


REFUSED = {
    "is ARFF": "% Sales\n@RELATION sales\n@attribute a numeric\n@data\n1\n",
    "is JSON": '[{"x":1,"y":2},{"x":2,"y":3}]',
    "is libsvm": "+1 1:0.5 3:2\n-1 2:1e-3\n",
    "is binary": b"SQLite format 3\0",
    "is empty": "\n\n",
    "no rows of data": "a,b\n",
    "row 3.* cell 3, not 2": "a,b\n1,2\n3,4,5\n6,7\n",
    "row 4.* cell 2, not 3": "a,b,c\n1,2,3\n4,5,6\n7,8",
    "row 2 has a stray or unclosed quote": 'a,b\n1,"x\n2,y\n',
    "cannot be read": gzip.compress(CLEAN.encode())[:-20],
    "Name its encoding": "a,b\nÉvry,1\n".encode() * 30_000 + b"\xff,1\n",
    "limit is 20,000": "a," * MAX_COLUMNS + "a\n",
    "more than 131,072 characters": "a,b\n1," + "x" * 200_000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_broken_file_is_refused(read, message):
    with pytest.raises(TableError, match=message):
        read(REFUSED[message])


def test_a_wrong_path_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    for name, message in [
        ("no.csv", "cannot be read"),
        ("", "cannot be read"),
        ("a.zip", "Unpack"),
    ]:
        with pytest.raises(TableError, match=message):
            read_table(tmp_path / name)


@pytest.mark.parametrize(
    "options",
    [{"delimiter": ";;"}, {"encoding": "klingon"}],
)
def test_a_wrong_option_is_refused_by_its_flag(options):
    with pytest.raises(TableError, match="--" + next(iter(options)).replace("_", "-")):
        ReadOptions(**options)


def test_a_workbook_keeps_its_numbers_and_row_numbers(tmp_path):
    rows = [[], [], [None, "x", "day"], [None, 1.234, date(1970, 1, 3)], [None, "n/a", None]]
    path = save_workbook(tmp_path / "a.xlsx", data=rows)
    for decimal in (None, "comma"):
        table = read_table(path, ReadOptions(decimal=decimal))
        assert table.rows.tolist() == [4, 5]
        assert_array_equal(read_numbers(table.column("x")).values, [1.234, np.nan])
        assert_array_equal(read_dates(table.column("day")), [2, np.nan])


def test_a_merged_cell_holds_for_its_rows_and_a_bare_formula_is_noted(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], ["k", "town", "n"], [1, "Ely", "=1+1"], [2, None, 5], [3, None, 6]]:
        book.active.append([None, *row])
    book.active.merge_cells("C3:C4")
    book.save(tmp_path / "a.xlsx")
    table = read_table(tmp_path / "a.xlsx")
    assert table.column("town").cells.to_pylist() == ["Ely", "Ely", ""]
    assert "formulas, as in cell D3" in table.notes[-1]


def test_a_merged_cell_of_an_opendocument_file_is_refused_and_never_a_gap(tmp_path):
    frame = pd.DataFrame({"town": ["Ely", "Ely", "York"], "k": [1, 2, 3], "n": [4, 5, 6]})
    frame.set_index(["town", "k"]).to_excel(tmp_path / "a.ods", engine="odf")
    with pytest.raises(TableError, match="merged over several rows"):
        read_table(tmp_path / "a.ods")


def test_parquet_keeps_a_category_of_numbers(tmp_path):
    pd.DataFrame({"zone": pd.Categorical([5, 7, 9])}).to_parquet(tmp_path / "a")
    assert prepare(read_table(tmp_path / "a")).preprocessing.encoders[0].kind == "category"


def test_parquet_keeps_far_dates_and_offsets(tmp_path):
    far = pa.table({"t": [datetime(9999, 12, 31)]})
    pq.write_table(far, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_dates(read_table(tmp_path / "a").column("t")).tolist() == [2_932_896]
    pq.write_table(pa.table({"t": pa.array([0], pa.timestamp("s", "+01:00"))}), tmp_path / "a")
    assert read_table(tmp_path / "a").column("t").text[0].as_py().startswith("1970-01-01 00:00")


def test_a_far_cell_in_a_workbook_is_refused_before_the_sheet_is_loaded(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", data=[["a"], [1], *[[]] * 997, {"XFD": " "}])
    with pytest.raises(TableError, match="column XFD and row 1000"):
        read_table(path)


def test_parquet_keeps_its_periods_as_dates_and_its_index_is_no_feature(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=4, freq="M")}, [0, 1, 0, 1])
    frame.to_parquet(tmp_path / "a.parquet")
    encoders = prepare(read_table(tmp_path / "a.parquet")).preprocessing.encoders
    assert [encoder.kind for encoder in encoders] == ["date", "left out"]


def test_a_workbook_with_two_sheets_needs_a_choice(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", old=[["a"], [1]], new=[["b"], [2]])
    with pytest.raises(TableError, match="'old', 'new' with --sheet"):
        read_table(path)
    assert read_table(path, ReadOptions(sheet="NEW")).names == ("b",)


def test_arrays_become_named_columns(tmp_path):
    X = np.arange(6.0).reshape(3, 2)
    np.save(tmp_path / "a.npy", X.astype(">f8"))
    assert read_table(tmp_path / "a.npy").column("x2").cells.to_pylist() == [1, 3, 5]
    np.savez(tmp_path / "a.npz", X=X, y=X, fold=X[:, 0])
    table = read_table(tmp_path / "a.npz")
    assert (table.names, table.notes) == (("x1", "x2", "y1", "y2"), ("Arrays not read: 'fold'.",))
    np.savez(tmp_path / "a.npz", X=X, y=X[:, 0], feature_names=["x", "y"])
    assert read_table(tmp_path / "a.npz").names == ("x", "y", "target")


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.array([{}], dtype=object))
    with pytest.raises(TableError, match="cannot be read"):
        read_table(tmp_path / "a.npz")


@pytest.fixture
def long_file(save, monkeypatch):
    """Its last row alone shows that the commas are decimal marks and the days come first."""
    monkeypatch.setattr("trueridge._tables.formats.layout.block_rows", lambda width: 64)
    rows = "".join(f"{i};1,250;02/01/1970\n" for i in range(999))
    return save(f"i;x;day\n{rows}999;1,25;13/01/1970\n")


def test_chunks_cover_the_rows_in_order_and_share_the_evidence(long_file):
    with stream_table(long_file) as reader:
        assert reader.n_rows == 1000
        chunks = list(reader)
    assert max(map(len, chunks)) == 64
    numbers = [read_numbers(chunk.column("i")).values for chunk in chunks]
    assert_array_equal(np.concatenate(numbers), np.arange(1000))
    assert set(read_numbers(chunks[0].column("x")).values) == {1.25}
    assert set(read_dates(chunks[0].column("day"))) == {1}


def test_a_subsample_is_seeded_ordered_and_spread_over_the_file(long_file):
    table = read_table(long_file, max_rows=100)
    assert_array_equal(read_numbers(table.column("i")).values, table.rows - 2)
    keys = np.random.default_rng(0).random(1000)
    assert_array_equal(table.rows - 2, np.sort(np.argsort(keys)[:100]))
    assert table.notes == ("Using a random 100 of the 1,000 rows.",)
    assert set(read_table(long_file, max_rows=100, seed=1).rows) != set(table.rows)
    assert read_table(long_file, max_rows=5000).notes == ()
