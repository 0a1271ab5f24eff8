from datetime import datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from trueridge._tables.cells.dates import holds_dates, read_dates
from trueridge._tables.cells.numbers import holds_numbers, read_numbers
from trueridge._tables.options import TableError

NUMBERS = {
    "1,234.5": 1234.5,
    "1.234,5": 1234.5,
    "1\u202f234,5": 1234.5,
    "1’234.5": 1234.5,
    "12,34,567": 1234567,
    "1.234.567": 1234567,
    "0,125": 0.125,
    "1,5E-3": 0.0015,
    "+.5": 0.5,
    "−7": -7,
    "7-": -7,
    "($7.50)": -7.5,
    "$(7.50)": -7.5,
    "-£7": -7,
    "7,5 €": 7.5,
    "USD 7": 7,
    "12.5%": 12.5,
    "12 kg": 12,
    "１２．５": 12.5,
    "HK$1,200.50": 1200.5,
    "$.50": 0.5,
    "Rs.100": 100,
    "kr -7,5": -7.5,
    "Rp10.000.000": 1e7,
    "100,-": 100,
    "120 zł": 120,
    "250円": 250,
    "80 sq. ft.": 80,
    "80 sq-ft": 80,
    "CHF 80.-": 80,
    "80m2": 80,
    "7.5 kg/m³": 7.5,
    "'-10 m2": -10,
    "40.5 dB(A)": 40.5,
    "(2.5 W/(m2·K))": -2.5,
    "6.5 l/100km": 6.5,
}


@pytest.mark.parametrize("text", NUMBERS)
def test_a_number_is_read_in_any_notation(column, text):
    cells = column(text, "n/a", "-")
    assert holds_numbers(cells)
    assert_array_equal(read_numbers(cells).values, [NUMBERS[text], np.nan, np.nan])


@pytest.mark.parametrize(
    "text",
    ["about 5", "5 apples", "5k", "10²", "1-2", "(5", "--5", "1,2,3", "0x10", "#DIV/0!", "inf"],
)
def test_a_stray_cell_is_reported_with_its_row(column, text):
    cells = column("1", "2", text, "4")
    assert holds_numbers(cells)
    with pytest.raises(TableError, match=r"column 'v': .* in row 4 .*--na"):
        read_numbers(cells)
    assert_array_equal(read_numbers(column("1", text, na=(text,))).values, [1, np.nan])


@pytest.mark.parametrize(
    ("text", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_a_doubtful_number_needs_evidence_or_a_flag(column, text, point, comma):
    with pytest.raises(TableError, match=f"'{text}' in row 3 could be .*--decimal"):
        read_numbers(column("7", text))
    for mark, proof, value in [("point", "0.5", point), ("comma", "0,5", comma)]:
        assert read_numbers(column(text, decimal=mark)).values[0] == value
        assert read_numbers(column(text, proof)).values[0] == value


def test_other_columns_are_evidence_only_if_they_agree(read):
    assert read_numbers(read("a;b\n1.234;0,5\n").column("a")).values[0] == 1234
    with pytest.raises(TableError, match="--decimal"):
        read_numbers(read("a;b;c\n1.234;0,5;0.5\n").column("a"))


def test_commas_between_cells_imply_a_decimal_point_but_not_thousands(read):
    table = read('a,b\n1.234,"1,234"\n')
    assert read_numbers(table.column("a")).values[0] == 1.234
    with pytest.raises(TableError, match="--decimal"):
        read_numbers(table.column("b"))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (("1.5", "2,5"), {}, "row 2 and .* row 3 have different decimal marks"),
        (("1.5",), {"decimal": "comma"}, "not a number with a decimal comma"),
        (("$1", "€2"), {}, "different units"),
        (("1 kg", "2 kg", "3 lb", "4", "5", "6"), {}, "different units"),
        (("50%", "0.5"), {}, "row 3 do not both have a unit"),
        (("1e200",), {}, "beyond 1e"),
    ],
)
def test_numbers_that_disagree_are_refused(column, cells, options, message):
    with pytest.raises(TableError, match=message):
        read_numbers(column(*cells, **options))


def test_a_numeric_code_for_a_gap_matches_by_value(column):
    assert_array_equal(read_numbers(column("-999.0", "2", na=("-999",))).values, [np.nan, 2])
    assert_array_equal(read_numbers(column("-9,90", "2", na=("-9,9",))).values, [np.nan, 2])


@pytest.mark.parametrize(
    "cells",
    [
        ("Q1", "Q2"),
        ("z98178", "z98125"),
        ("Cluster 7", "Cluster 9"),
        ("A-12", "A-15"),
        ("<=50K", ">50K"),
        ("1 bed", "2 beds"),
        ("A40", "A410"),
        ("rs1234", "rs98"),
        ("E11.9", "E10.1"),
        ("Lot 250", "Lot 7"),
        ("2011WON", "2012LOST"),
        ("1.5 mW", "2.5 MW"),
    ],
)
def test_names_that_hold_digits_are_not_numbers(column, cells):
    assert not holds_numbers(column(*cells))


def test_one_other_unit_among_many_amounts_is_reported(column):
    cells = column(*(f"{n} kg" for n in range(30)), "3 lb")
    assert holds_numbers(cells)
    with pytest.raises(TableError, match="'3 lb' in row 32 have different units"):
        read_numbers(cells)


DATES = {
    "2024-01-31": (2024, 1, 31),
    "2024/1/31": (2024, 1, 31),
    "20240131": (2024, 1, 31),
    "31.01.2024": (2024, 1, 31),
    "1/31/24": (2024, 1, 31),
    "31-Jan-99": (1999, 1, 31),
    "31JAN2024": (2024, 1, 31),
    "Wednesday, January 31st, 2024": (2024, 1, 31),
    "Sept 2024": (2024, 9, 1),
    "2024-02": (2024, 2, 1),
    "1600-02-29": (1600, 2, 29),
    "2024-01-31T13:05:09Z": (2024, 1, 31, 13, 5, 9),
    "2024-01-31 13:00:00-03:30": (2024, 1, 31, 16, 30),
    "1/31/2024 12:05 AM": (2024, 1, 31, 0, 5),
    "31/01/2024 1:05:09 pm": (2024, 1, 31, 13, 5, 9),
    "Jan-99": (1999, 1, 1),
    "Jan '21": (2021, 1, 1),
    "31/01/2024 3:00:00 p. m.": (2024, 1, 31, 15),
    "mar 2 ene 2024": (2024, 1, 2),
    "5 Μαΐου 2024": (2024, 5, 5),
    "5 d’abr. 2024": (2024, 4, 5),
    "søndag den 7. januar 2024": (2024, 1, 7),
    "2024-01-01/2024-01-07": (2024, 1, 1),
    "20240131T101500Z": (2024, 1, 31, 10, 15),
    "31JAN2024:10:15:00": (2024, 1, 31, 10, 15),
    "31/01/2024 10h15": (2024, 1, 31, 10, 15),
    "2024Q3": (2024, 7, 1),
    "2024-01-31 10:00:00 EST": (2024, 1, 31, 10),
    "Wed Jan 31 10:00:00 2024": (2024, 1, 31, 10),
    "Wed, 31 Jan 2024 10:00:00 +0100": (2024, 1, 31, 9),
    "2024年1月31日": (2024, 1, 31),
    "2024. 01. 31.": (2024, 1, 31),
    "31.01.2024.": (2024, 1, 31),
    "Freitag, 15. März 2024 um 9:30 Uhr": (2024, 3, 15, 9, 30),
    "1er juil. 2024": (2024, 7, 1),
    "5 de diciembre de 2024": (2024, 12, 5),
    "5 мая 2024 г.": (2024, 5, 5),
    "18:30": (1970, 1, 1, 18, 30),
}


@pytest.mark.parametrize("text", DATES)
def test_a_date_is_read_in_any_usual_spelling(column, text):
    cells = column(text, "")
    days = (datetime(*DATES[text]) - datetime(1970, 1, 1)) / timedelta(days=1)
    assert holds_dates(cells)
    assert_array_equal(read_dates(cells), [days, np.nan])


def test_a_doubtful_date_needs_evidence_or_a_flag(column):
    with pytest.raises(TableError, match=r"'02/01/1970' in row 3 .*--date-order"):
        read_dates(column("01/01/1970", "02/01/1970"))
    for order, proof, days in [("dmy", "13/01/1970", 1), ("mdy", "01/13/1970", 31)]:
        assert read_dates(column("02/01/1970", date_order=order))[0] == days
        assert read_dates(column("02/01/1970", proof))[0] == days
    assert read_dates(column("70/01/03", date_order="ymd"))[0] == 2


@pytest.mark.parametrize(
    ("text", "order", "meant"),
    [
        ("23-04-15", "ymd", (2023, 4, 15)),
        ("23.04.15", "dmy", (2015, 4, 23)),
        ("Mar-04", "mdy", (2004, 3, 1)),
    ],
)
def test_a_short_year_that_could_be_a_day_needs_a_flag(column, text, order, meant):
    with pytest.raises(TableError, match=f"--date-order {order}"):
        read_dates(column(text))
    days = (datetime(*meant) - datetime(1970, 1, 1)).days
    assert read_dates(column(text, date_order=order)).tolist() == [days]


def test_cells_may_each_rule_out_one_order(column):
    assert read_dates(column("25/01/24", "5/01/24")).tolist() == [19747, 19727]


def test_a_year_in_either_century_is_refused(column):
    with pytest.raises(TableError, match="'01-Jan-55' in row 3 could be in either"):
        read_dates(column("01-Jan-85", "01-Jan-55"))


def test_an_unknown_word_after_a_time_is_not_dropped(column):
    with pytest.raises(TableError, match="is not a date"):
        read_dates(column("2024-01-31 3:00 em"))


@pytest.mark.parametrize("other", ["x", "0.5"])
def test_a_padded_fraction_beside_a_whole_number_may_be_thousands(read, other):
    with pytest.raises(TableError, match=r"could be 45\.3 or 45300"):
        read_numbers(read(f"a,b\n45.300,{other}\n892,y\n").column("a"))


def test_one_spelling_of_dates_does_not_settle_another(column):
    with pytest.raises(TableError, match=r"'1/2/1970' in row 3 .*--date-order"):
        read_dates(column("25.01.1970", "1/2/1970"))
    assert read_dates(column("25.01.1970", "1/2/1970", "1/13/1970")).tolist() == [24, 1, 12]


def test_every_english_month_is_known_however_it_is_shortened(column):
    firsts = [datetime(1970, month, 1) for month in range(1, 13)]
    for length in (3, 4, 9):
        days = read_dates(column(*(f"1 {f'{day:%B}'[:length]} 1970" for day in firsts)))
        assert days.tolist() == [(day - firsts[0]).days for day in firsts]


@pytest.mark.parametrize("text", ["2023-02-29", "2024-01-01 25:00", "soon", "45306", "01/13/2024"])
def test_a_cell_that_is_not_such_a_date_is_reported_with_its_row(column, text):
    with pytest.raises(TableError, match="in row 4"):
        read_dates(column("13/01/2024", "14/01/2024", text))
