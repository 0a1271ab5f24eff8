import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trueridge as tr


def table(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.BytesIO(result.out.encode()), engine="pyarrow")  # it rounds correctly


def test_each_row_gets_what_python_gives_whatever_the_order_of_columns(fit, run, houses):
    fit()
    new = houses[["size", "town", "area"]].assign(note="x").rename(columns=str.upper)[::-1]
    new.to_csv("new.csv", index=False)
    found = table(run("predict m new.csv"))
    model = tr.load("m")
    assert list(found) == ["SIZE", "TOWN", "AREA", "NOTE", "prediction", "error_bound"]
    np.testing.assert_array_equal(found.AREA, new.AREA)
    np.testing.assert_array_equal(found.prediction, model.predict(new))
    np.testing.assert_array_equal(found.error_bound, model.error_bound(new))


@pytest.mark.parametrize(
    ("flags", "added"),
    [
        ("-t size", ["prediction", "certain"]),
        ("-t size --method nystrom", ["prediction"]),
        ("-t price --method nystrom", ["prediction"]),
        (
            "-t price -t area",
            ["prediction_price", "error_bound_price", "prediction_area", "error_bound_area"],
        ),
    ],
)
def test_the_added_columns_suit_the_model(flags, added, fit, run, houses):
    fit(flags)
    found = table(run("predict m houses.csv"))
    assert list(found) == [*houses, *added]
    if "size" in flags:
        assert (found.prediction == houses["size"]).mean() > 0.9
        assert found.prediction.tolist() == tr.load("m").predict(houses).tolist()


def test_intervals_from_fit_have_the_width_of_a_held_out_error(fit, run, houses):
    fit()
    assert "not to the true value. For that, use --interval" in run("predict m houses.csv").err
    [errors] = tr.load("m").validation.errors
    found = table(run("predict m houses.csv --interval 0.8"))
    np.testing.assert_allclose(found.upper - found.prediction, errors[13])  # 0.8 × 17 is 13.6
    np.testing.assert_allclose(found.prediction - found.lower, errors[13])
    with pytest.warns(UserWarning, match="16 unseen rows can vouch"):
        assert np.isinf(tr.load("m").predict_interval(houses, 0.95)).all()
    assert "between 0 and 1" in run("predict m houses.csv --interval 90").err
    fit("-t size")
    assert "no intervals" in run("predict m houses.csv --interval 0.9").err


def test_many_classes_keep_to_the_memory_allowed(run):
    x = np.arange(200) % 100
    pd.DataFrame({"x": x, "y": x}).to_csv("classes.csv", index=False)
    run("fit classes.csv -t y --category y -o m --alpha 1 --gamma 1")
    pd.DataFrame({"x": np.arange(10_000) % 100}).to_csv("new.csv", index=False)
    run("predict m classes.csv")
    tracemalloc.start()
    result = run("predict m new.csv -o out.csv --max-memory 8MB --jobs 1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.status == 0
    assert peak < 8e6


def test_predict_reads_its_own_output(run):
    Path("a.csv").write_text(
        "t,s,y\n" + "".join(f"{i - 5} m2,{'-a+b'[i % 2 * 2 :]},{i}\n" for i in range(9))
    )
    run("fit a.csv -t y -o m --alpha 1 --gamma 1")
    run("predict m a.csv -o b.csv")
    again = table(run("predict m b.csv"))
    assert (again.t[0], again.s[0]) == ("'-5 m2", "'-a+b")
    assert again.prediction.tolist() == again["prediction (input)"].tolist()


def test_unseen_categories_are_counted(fit, run, houses):
    fit()
    houses.loc[:2, "town"] = "Hull"
    houses.to_csv("new.csv", index=False)
    result = run("predict m new.csv -o out.csv")
    assert "'town': 3 rows with a category that the fit did not see" in result.err
    assert (result.out, len(pd.read_csv("out.csv"))) == ("", 80)
    with pytest.warns(UserWarning, match="3 rows with a category"):
        tr.load("m").predict(houses)


def test_the_model_remembers_what_meant_a_gap(fit, run, houses):
    houses.loc[:1, "area"] = -999
    houses.to_csv("houses.csv", index=False)
    fit("-t price --na -999")
    model = tr.load("m")
    wanted = model.predict(houses.replace(-999, np.nan))
    np.testing.assert_array_equal(model.predict(houses), wanted)
    np.testing.assert_array_equal(table(run("predict m houses.csv")).prediction, wanted)


def test_a_label_never_becomes_a_formula(fit, run, houses):
    houses.replace("large", "=1+1").to_csv("houses.csv", index=False)
    fit("-t size")
    assert set(table(run("predict m houses.csv")).prediction) == {"'=1+1", "small"}


def test_ten_times_the_rows_take_no_more_memory(fit, run, houses, monkeypatch):
    fit("-t price --method nystrom --components 10")
    monkeypatch.setattr("trueridge._tables.formats.typed.block_rows", lambda width: 800)
    peaks = []
    for copies in (20, 20, 200):
        pd.concat([houses] * copies).to_parquet("new.parquet", index=False)
        tracemalloc.start()
        result = run("predict m new.parquet -o out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert f"Wrote {80 * copies:,} rows" in result.err
    assert peaks[2] < 1.3 * peaks[1]


def test_a_bad_row_leaves_the_old_output_whole(fit, run):
    fit()
    Path("out.csv").write_text("old")
    Path("new.csv").write_text("area,town,size\n50,Ely,small\n60,Ely,small\nsixty,Ely,small\n")
    result = run("predict m new.csv -o out.csv")
    assert (result.status, Path("out.csv").read_text()) == (1, "old")
    assert "'sixty' in row 4" in result.err


def test_a_model_saved_from_python_takes_its_columns_by_name_or_in_order(run, houses):
    X = houses[["price", "area"]]
    model = tr.KernelRidge(kernel="rbf", gamma=[1e-10, 1e-3]).fit(X, houses.area)
    tr.save(model, "named")
    np.testing.assert_allclose(table(run("predict named houses.csv")).prediction, model.predict(X))
    assert "gamma (2 values)" in run("show named").out

    tr.save(model.fit(X.to_numpy(), houses.area), "bare")
    np.save("new.npy", X)
    found = table(run("predict bare new.npy"))
    np.testing.assert_allclose(found.prediction, model.predict(X.to_numpy()))
    assert "needs exactly 2, in order" in run("predict bare houses.csv").err


def test_a_table_model_wants_a_data_frame(fit):
    fit()
    with pytest.raises(TypeError, match="takes a pandas DataFrame"):
        tr.load("m").predict([[1, 2, 3]])


def test_a_row_of_gaps_gets_a_prediction(fit, run):
    assert "holds training rows" in fit().err
    Path("new.csv").write_text("area,town,size\n50,Ely,small\n,,\n60,Ely,small\n")
    lines = run("predict m new.csv").out.splitlines()
    assert [line.split(",")[0] for line in lines] == ["area", "50", "", "60"]
