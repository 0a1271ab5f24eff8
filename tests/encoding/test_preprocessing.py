import json

import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from trueridge._encoding.preprocessing import Preprocessing, prepare
from trueridge._io.model_file.fields import Fields
from trueridge._tables.options import TableError
from trueridge._tables.reading import from_frame


@pytest.fixture
def houses():
    return pd.DataFrame(
        {
            "id": range(6),
            "owner": list("abcdef"),
            "area": [50, 70, np.nan, 90, 60, 80],
            "town": ["Ely", "Rye", "ely ", None, "Ely", "Rye"],
            "garden": [True, False, True, True, False, False],
            "sold": pd.date_range("2020-01-01", periods=6, freq="200D", tz="Europe/Paris"),
            "country": "UK",
            "remarks": None,
            "price": [1.0, 2, 3, 4, 5, 6],
        }
    )


def test_each_column_is_described(houses):
    summaries = prepare(from_frame(houses), ["price"]).preprocessing.describe()
    assert [(s.name, s.kind, s.n_features) for s in summaries] == [
        ("id", "left out", 0),
        ("owner", "left out", 0),
        ("area", "number", 2),
        ("town", "category", 3),
        ("garden", "category", 2),
        ("sold", "date", 3),
        ("country", "left out", 0),
        ("remarks", "left out", 0),
        ("price", "target", 0),
    ]
    assert summaries[2].detail == "50 to 90; 1 gap filled with 70"


def test_a_frame_and_its_file_give_the_same_matrix(houses, read):
    fitted = prepare(from_frame(houses), ["price"])
    assert_array_equal(fitted.preprocessing.transform(read(houses.to_csv())).X, fitted.X)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.period_range("2020-01", periods=3, freq="M"), "date"),
        (pd.period_range("2020-01", periods=3, freq="W"), "date"),
        (pd.to_timedelta([1, 2, None], unit="h"), "number"),
        (pd.arrays.SparseArray([0.0, 1, 2]), "number"),
        ([1.5, "2", None], "number"),
        ([b"\xff", b"a", b"a"], "category"),
    ],
)
def test_unusual_frame_columns_are_understood(values, kind):
    assert prepare(from_frame(pd.DataFrame({"a": values}))).preprocessing.describe()[0].kind == kind


def test_numbers_are_standardised_at_any_magnitude():
    values = np.array([1.0, 2, 4, 8])
    X = prepare(
        from_frame(pd.DataFrame({"a": values, "b": values * 1e-200, "c": values * 1e140}))
    ).X
    assert_allclose(X.T, [(values - values.mean()) / values.std()] * 3)


@pytest.mark.parametrize(("common", "rare"), [("no", "yes"), (0, 1), (False, True)])
def test_a_rare_value_is_no_further_off_than_any_other_category(common, rare):
    X = prepare(from_frame(pd.DataFrame({"a": [common] * 99 + [rare]}))).X
    assert_allclose(pdist(X[-2:], "sqeuclidean"), 2)


@pytest.mark.parametrize(
    ("step", "n", "cycles"),
    [("h", 100, ("day",)), ("D", 800, ("year", "week")), ("MS", 36, ("year",)), ("YS", 9, ())],
)
def test_dates_get_the_cycles_that_their_rows_can_show(step, n, cycles):
    frame = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=n, freq=step)})
    assert prepare(from_frame(frame)).preprocessing.encoders[0].cycles == cycles


def test_dates_written_as_eight_digits_are_dates():
    days = pd.date_range("2020-01-01", periods=60)
    fitted = prepare(from_frame(pd.DataFrame({"t": days.strftime("%Y%m%d").astype(float)})))
    assert_array_equal(fitted.X, prepare(from_frame(pd.DataFrame({"t": days}))).X)
    assert_allclose(fitted.X[0, 1:], fitted.X[7, 1:], atol=1e-9)


def test_rare_levels_are_grouped_and_unseen_ones_join_them():
    shops = [f"shop-{i}" for i in range(300)]
    fitted = prepare(from_frame(pd.DataFrame({"shop": shops * 2 + shops[-50:]}))).preprocessing
    assert set(fitted.encoders[0].levels) == set(shops[-50:])
    features = fitted.transform(from_frame(pd.DataFrame({"shop": ["shop-0", "new", "SHOP-299"]})))
    assert features.X[:, -1].tolist() == [1, 1, 0]
    assert features.X.sum(axis=1).tolist() == [1, 1, 1]
    assert features.anomalies == {"shop": {"unseen": 1}}


def test_codes_can_be_declared_categories(read):
    fitted = prepare(read("zone,y\n1,0\n2,1\n3,0\n"), ["y"], categories=["zone", "y"])
    assert fitted.y.tolist() == ["0", "1", "0"]
    assert fitted.preprocessing.transform(read("zone\n3.0\n")).X.tolist() == [[0, 0, 1]]


def test_columns_are_matched_by_name_and_surprises_counted(houses):
    fitted = prepare(from_frame(houses), ["price"], drop=["sold", "garden"]).preprocessing
    new = pd.DataFrame({"extra": 0, " TOWN": ["RYE", "Bath", "Ely"], "Area": [70, None, 7000]})
    features = fitted.transform(from_frame(new))
    assert features.X[:2].tolist() == [[0, 0, 0, 1, 0], [0, 1, 0, 0, 0]]
    assert features.anomalies == {
        "area": {"missing": 1, "out_of_range": 1},
        "town": {"unseen": 1},
    }
    with pytest.raises(TableError, match=r"no column 'area'\. Did you mean 'aera'"):
        fitted.transform(from_frame(new.rename(columns={"Area": "aera"})))


def test_names_that_differ_only_in_case_are_not_confused(read):
    fitted = prepare(read("t,T,y\n1,5,0\n2,3,1\n"), ["y"])
    assert_array_equal(fitted.preprocessing.transform(read("T,t\n5,1\n3,2\n")).X, fitted.X)
    with pytest.raises(TableError, match="no column 't'"):
        fitted.preprocessing.transform(read("T\n5\n"))


def test_another_unit_at_prediction_is_refused(read):
    fitted = prepare(read("cost,n\n$1,1\n$2,2\n")).preprocessing
    with pytest.raises(TableError, match=r"numbers in '\$', unlike '€1' in row 2"):
        fitted.transform(read("cost,n\n€1,1\n"))
    with pytest.raises(TableError, match="bare numbers, unlike '5 dozen'"):
        fitted.transform(read("cost,n\n1,5 dozen\n"))


def test_rows_without_every_target_are_left_out(read):
    table = read("x,a,b,w\n1,1,2,1\n100,,3,\n3,4,5,0.5\n")
    fitted = prepare(table, ["a", "b"], weight="w")
    assert fitted.y.tolist() == [[1, 2], [4, 5]]
    assert (fitted.weights.tolist(), fitted.rows.tolist()) == ([1, 0.5], [2, 4])
    assert list(map(str, fitted.notes)) == ["Left out 1 row with no target."]
    assert fitted.preprocessing.encoders[0].scale.high == 3


def test_labels_take_their_commonest_spelling(read):
    fitted = prepare(read("x,y\n1,MILD\n2,Mild\n3,Mild \n4,none\n5,NA\n6,Mild\n"), ["y"])
    assert fitted.y.tolist() == ["Mild", "Mild", "Mild", "none", "Mild"]
    assert fitted.preprocessing.labels == ("Mild", "none")


def test_common_spellings_that_differ_in_case_are_kept_apart(read):
    table = read("g,y\n" + "AA,AA\nAa,Aa\n" * 5 + "aa,aa\n")
    fitted = prepare(table, ["y"])
    assert fitted.y.tolist() == ["AA", "Aa"] * 5 + ["aa"]
    assert fitted.X.sum(axis=0).tolist() == [5, 5, 1]
    assert all("kept apart. --case ignore" in note.for_command_line for note in fitted.notes)
    assert fitted.preprocessing.transform(read("g\naA\n")).anomalies == {"g": {"unseen": 1}}
    with pytest.raises(TableError, match="fewer than two"):
        prepare(table, ["y"], case="ignore")


def test_a_stray_spelling_is_merged_with_a_note(read):
    table = read("sex\n" + "Male\nFemale\n" * 9 + "male\n")
    [note] = prepare(table).notes
    assert "'Male' and 'male' were merged. --case match" in note.for_command_line
    assert (prepare(table).X.shape[1], prepare(table, case="match").X.shape[1]) == (2, 3)


def test_the_fit_settles_dates_and_numbers_for_later_files(read):
    fitted = prepare(read("day;cost\n25/01/2022;0,5\n03/09/2022;1.234\n"))
    for text in ("day;cost\n03/09/2022;1.234\n", "day;cost;sent\n03/09/2022;1.234;12/31/2023\n"):
        assert_array_equal(fitted.preprocessing.transform(read(text)).X, fitted.X[1:])
    with pytest.raises(TableError, match="--decimal"):
        fitted.preprocessing.transform(read("day,cost,other\n03/09/2022,1.234,0.5\n"))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("CustomerID", 7 * np.arange(20) ** 2, "left out"),
        ("Order No.", 7 * np.arange(20) ** 2, "left out"),
        ("CUSTOMERID", 5000 + np.arange(20), "left out"),
        ("序号", 1 + np.arange(20), "left out"),
        ("Unnamed: 0", np.arange(20) % 5, "left out"),
        ("year", 2000 + np.arange(20), "number"),
        ("amount paid", 7 * np.arange(20) ** 2, "number"),
        ("store_id", np.arange(20) % 5, "number"),
        ("t", np.arange(20), "number"),
    ],
)
def test_identifiers_are_told_from_measurements(name, values, kind):
    table = from_frame(pd.DataFrame({name: values, "u": np.sin(np.arange(20))}))
    assert prepare(table).preprocessing.encoders[0].kind == kind
    assert prepare(table, keep=[name]).preprocessing.encoders[0].kind == "number"


@pytest.mark.parametrize(("code", "noted"), [(-200, True), (9999, True), (0, False), (-1, False)])
def test_a_repeated_code_far_from_the_other_values_gets_a_note(code, noted):
    values = np.append(10 * np.arange(1, 60), [code] * 3)
    notes = prepare(from_frame(pd.DataFrame({"a": values, "y": values})), ["y"]).notes
    assert [f"--na {code}." in note.for_command_line for note in notes] == [True, True] * noted


def test_a_target_too_large_to_fit_is_reported_with_its_row(read):
    with pytest.raises(TableError, match="'1e120' in row 3"):
        prepare(read("x,y\n1,1\n2,1e120\n"), ["y"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": ["prise"]}, "Did you mean 'price'"),
        ({"drop": ["zzz"]}, "Its columns are 'id', 'owner'"),
        ({"targets": ["price"], "drop": ["PRICE"]}, "named twice"),
        ({"targets": ["price", "town"]}, "only target"),
        ({"targets": ["sold"]}, "date cannot be a target"),
        ({"targets": ["owner"]}, "label of its own"),
        ({"targets": ["country"]}, "fewer than two"),
        ({"targets": ["remarks"]}, "no row has a value"),
        ({"weight": "area"}, "row 3 is not a weight"),
        ({"drop": ["area", "town", "garden", "sold", "price"]}, "no column to learn from"),
    ],
)
def test_a_mistaken_request_is_refused(houses, arguments, message):
    with pytest.raises(TableError, match=message):
        prepare(from_frame(houses), **arguments)


@pytest.mark.parametrize(
    "limit", ["choice.MAX_CATEGORIES", "preprocessing.MAX_FEATURES", "targets.MAX_CLASSES"]
)
def test_limits_are_enforced(houses, monkeypatch, limit):
    monkeypatch.setattr(f"trueridge._encoding.{limit}", 1)
    with pytest.raises(TableError, match="the limit is 1"):
        prepare(from_frame(houses), ["garden"])


def test_targets_are_limited(houses, monkeypatch):
    monkeypatch.setattr("trueridge._encoding.preprocessing.MAX_TARGETS", 1)
    with pytest.raises(TableError, match="2 targets; the limit is 1"):
        prepare(from_frame(houses), ["area", "price"])


def test_rows_share_their_labels(read):
    y = prepare(read("x,y\n" + "1,a\n2,b\n" * 9 + f"3,{'z' * 999}\n"), ["y"]).y
    assert y.nbytes == 8 * len(y)


def from_json(text):
    return Fields({"preprocessing": json.loads(text)}, "table").value(
        "preprocessing", Preprocessing
    )


def test_json_restores_it_exactly(houses):
    fitted = prepare(from_frame(houses), ["garden"], weight="price").preprocessing
    text = json.dumps(msgspec.to_builtins(fitted), allow_nan=False)
    assert from_json(text) == fitted


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"kind": "date"', '"kind": "code"', r"encoders\[5\]\.kind is malformed"),
        ('"low": 50.0', '"low": NaN', r"scale\.low is malformed"),
        ('"n_gaps": 1', '"n_gaps": "1"', "n_gaps is malformed"),
        ('"weight"', '"weigh"', "preprocessing is malformed"),
        (', "labels": []', "", r"targets\[0\] is malformed.*labels"),
        ('"spread": ', '"spread": -', r"spread is malformed.* > 0"),
        ('"year"', '"era"', r"cycles\[0\] is malformed.*era"),
    ],
)
def test_altered_json_is_refused(houses, old, new, message):
    text = json.dumps(msgspec.to_builtins(prepare(from_frame(houses), ["price"]).preprocessing))
    with pytest.raises(ValueError, match=message):
        from_json(text.replace(old, new))
