"""A later column means what it meant at the fit, or is refused by name."""

import json

import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from trueridge import AutoKernelRidge, load, save
from trueridge._encoding.preprocessing import Preprocessing, prepare
from trueridge._tables.options import TableError
from trueridge._tables.reading import from_frame

NOON = pd.to_datetime(["2024-01-01 12:00", "2024-03-01 12:00"])
TOKYO = NOON.tz_localize("Asia/Tokyo")
HOURS = pd.to_timedelta([1, 2], "h")
category = pd.Categorical


@pytest.fixture
def table(read):
    """Make the column "c": from a file if the cells are one text, and otherwise from a frame."""

    def table(cells):
        if isinstance(cells, str):
            return read("c,k\n" + "".join(f"{cell},k\n" for cell in cells.split("|")))
        return from_frame(pd.DataFrame({"c": cells}))

    return table


@pytest.fixture
def fit(table):
    """Fit an encoding, and pass it through JSON as a model file would."""

    def fit(cells):
        training = prepare(table(cells))
        text = msgspec.json.encode(training.preprocessing)
        return msgspec.json.decode(text, type=Preprocessing), training.X

    return fit


CONVERTED = {
    "booleans as numbers": ([True, False], [1.0, 0.0]),
    "booleans as digits in a file": ("TRUE|FALSE", "1|0"),
    "numbers as booleans": ([1, 0], [True, False]),
    "numbers as words in a file": ([1, 0], "True|False"),
    "codes that lose their zeros": (category(["02139", "90210"]), [2139, 90210]),
    "codes that gain zeros": (category([2139, 90210]), "02139|90210"),
    "long codes as floats": (category([12345678901, 7]), [12345678901.0, 7.0]),
    "a level called NA in a file": (category(["NA", "EU", None]), "NA|EU|"),
    "NA that was a gap in a file": ("NA|EU|US", ["NA", "EU", "US"]),
    "another zone": (TOKYO, TOKYO.tz_convert("America/Lima")),
    "a zone as an offset": (TOKYO, "2024-01-01T04:00+01:00|2024-03-01T03:00Z"),
    "months": ("2021-03|2021-04", "Mar-21|Apr-21"),
    "durations in another unit": (HOURS, HOURS.as_unit("ms")),
    "money as a workbook stores it": ("$5|$7", [5, 7]),
}
REFUSED = {
    "fractions for percentages": ("50%|200%", [0.5, 2.0]),
    "percentages for numbers": ([50, 200], "50%|200%"),
    "a unit in another case": ("1 mW|2 mW", "1 MW"),
    "no unit": ("1 km|2 km", [1000]),
    "numbers for durations": (HOURS, [60.0]),
    "durations for numbers": ([60.0, 120.0], HOURS),
    "booleans for amounts": ([3, 8], [True]),
    "thousands or a fraction": ([300, 90_000], "45.000"),
    "a lost zone": (TOKYO, NOON),
    "a new zone": (NOON, "2024-01-01 12:00+09:00"),
    "another named zone": ("2024-01-01 12:00 EST|2024-01-02 12:00 EST", "2024-01-01 12:00 PST"),
    "times for dates": (NOON, "12:00"),
    "a day or a year": (pd.date_range("2021-03-01", periods=3), "Mar-02"),
    "numbers for words": (["yes", "no"], [1, 0]),
    "digits for words": ("yes|no", "1|0"),
    "words for booleans": ([True, False], ["yes"]),
    "a third boolean": ([True, False], [2]),
    "a number for two codes": (category(["07", "7"]), [7]),
    "a code that a float rounds": (category([2**60 + 1, 2**60]), [float(2**60)]),
}
NEW_LEVELS = {
    "a word": (["a", "b"], ["c"]),
    "a code": (category([1, 2]), "3"),
    "digits among texts": (["a", "b"], ["3"]),
    "another version": (category(["1.1", "1.2"]), ["1.10"]),
    "NA": (category(["EU", "US", None]), category(["NA"])),
}


@pytest.mark.parametrize(("fitted", "later"), CONVERTED.values(), ids=CONVERTED)
def test_a_column_is_converted_where_that_is_certain(fit, table, fitted, later):
    preprocessing, X = fit(fitted)
    assert_array_equal(preprocessing.transform(table(later)).X, X)


@pytest.mark.parametrize(("fitted", "later"), REFUSED.values(), ids=REFUSED)
def test_a_column_is_refused_by_name_where_it_is_not(fit, table, fitted, later):
    preprocessing, _ = fit(fitted)
    with pytest.raises(TableError, match="column 'c'"):
        preprocessing.transform(table(later))


@pytest.mark.parametrize(("fitted", "later"), NEW_LEVELS.values(), ids=NEW_LEVELS)
def test_a_new_level_of_the_same_type_is_only_counted(fit, table, fitted, later):
    assert fit(fitted)[0].transform(table(later)).anomalies == {"c": {"unseen": 1}}


def test_a_category_is_taken_at_its_word(fit):
    preprocessing, X = fit(category(["NA", "na", "a", "a.", None]))
    assert set(preprocessing.encoders[0].levels) == {"NA", "na", "a", "a."}
    assert_array_equal(X @ X.T, np.eye(5))


def test_times_with_and_without_a_zone_do_not_mix(fit):
    with pytest.raises(TableError, match="some have none"):
        fit("2024-01-01 12:00Z|2024-01-02 12:00")


@pytest.mark.parametrize(("fitted", "later"), [(TOKYO, NOON), ("1 kg|2 kg", "1 KG|2 KG")])
def test_an_encoding_without_a_schema_takes_a_column_as_it_comes(fit, table, fitted, later):
    record = json.loads(msgspec.json.encode(fit(fitted)[0]))
    del record["encoders"][0]["schema"]
    assert len(msgspec.convert(record, Preprocessing).transform(table(later)).X) == 2


def fitted_on(X):
    return AutoKernelRidge(n_jobs=1, max_memory="100MB").fit(X, np.arange(12.0))


VALUES = np.column_stack([np.linspace(0, 1, 12), np.cos(np.arange(12))])


@pytest.mark.parametrize("labels", [[0, 1], [2021, 2020], [("a", 1), ("a", 2)], ["", 1.5]])
def test_columns_are_found_by_labels_of_any_type(labels, tmp_path):
    frame = pd.DataFrame(VALUES, columns=labels)
    save(fitted_on(frame), tmp_path / "model")
    model = load(tmp_path / "model")
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(VALUES))
    with pytest.raises(ValueError, match="no column"):
        model.predict(frame.set_axis([labels[0], 15], axis=1))


def test_a_model_of_an_array_takes_columns_in_order():
    model = fitted_on(VALUES)
    assert_array_equal(model.predict(pd.DataFrame(VALUES, columns=[1, 0])), model.predict(VALUES))


def test_records_are_a_table():
    frame = pd.DataFrame(VALUES, columns=["a", "b"])
    model = fitted_on(frame.to_dict("records"))
    assert_array_equal(model.predict(frame[["b", "a"]].to_dict("records")), model.predict(frame))
