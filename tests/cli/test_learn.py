import json
from pathlib import Path

import numpy as np
import pandas as pd

import trueridge as tr


def test_numbers_get_the_model_and_the_intervals_that_python_gives(run, houses):
    result = run("learn houses.csv -t price -o m --report r.html --json")
    record = json.loads(result.out)
    [score] = record["validation"]["scores"]
    assert (result.status, record["certificate"]["status"]) == (0, "certified")
    assert score["r2"] > 0.98
    assert 0.85 < score["coverage"] <= 1
    assert record["effects"][0]["column"] == "area"

    expected = tr.AutoKernelRidge().fit(houses.drop(columns="price"), houses.price)
    run("predict m houses.csv --interval 0.8 -o out.csv")
    found = pd.read_csv("out.csv")
    np.testing.assert_allclose(found.prediction, expected.predict(houses))
    np.testing.assert_allclose([found.lower, found.upper], expected.predict_interval(houses, 0.8))
    np.testing.assert_allclose(tr.load("m").predict(houses), found.prediction)
    assert "intervals hold" in run("score m houses.csv").out

    tr.save(expected, "python")
    run("predict python houses.csv -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, found.prediction)


def test_labels_get_the_probability_of_being_right(run, houses):
    houses.assign(street=np.arange(80) // 4).to_csv("houses.csv", index=False)
    result = run("learn houses.csv -t size -o m --group street")
    assert "16 held-out rows of other groups" in result.out
    run("predict m houses.csv -o out.csv")
    found = pd.read_csv("out.csv")
    model = tr.load("m")
    assert (found.prediction == houses["size"]).mean() > 0.9
    columns = (found.prediction == "small").to_numpy(dtype=int)
    np.testing.assert_allclose(found.probability, model.predict_proba(houses)[range(80), columns])
    assert found.certain.all()


def test_a_local_model_says_what_its_exact_model_is(run, houses):
    assert run("learn houses.csv -t price -o m --method local --report r.html").status == 0
    shown = run("show m").out
    assert "method local" in shown
    assert "It is not the one exact fit" in " ".join(shown.split())
    assert "lower" in run("predict m houses.csv --interval 0.8").out


def test_labels_get_log_loss_probabilities_and_explanations(run, houses):
    flags = "-t size --drop price -o m --class-weight large=2 --report r.html --json"
    [score] = json.loads(run(f"learn houses.csv {flags}").out)["validation"]["scores"]
    assert score["auc"] > 0.95
    assert score["log_loss"] < 0.3
    result = run("predict m houses.csv --probabilities --explain -o out.csv")
    found = pd.read_csv("out.csv")
    np.testing.assert_allclose(found.probability_large + found.probability_small, 1)
    np.testing.assert_allclose(
        found.baseline + found.from_area + found.from_town, found.probability
    )
    assert "certain is about the computation" in result.err
    assert "Log loss" in run("score m houses.csv").out
    assert "--class-weight takes" in run("learn houses.csv -t size -o m --class-weight big=2").err


def test_a_log_scale_missing_targets_and_a_slip(run, houses):
    table = houses.assign(rent=(houses.price / 200).where(houses.index % 3 > 0))
    table.loc[6, "price"] *= 1000
    table.to_csv("t.csv", index=False)
    result = run("learn t.csv -t price,rent --target-scale log -o m --report r.html")
    assert result.status == 0
    assert "Left out row 8" in result.err
    assert "target_scale log" in result.out
    assert "A linear model has" in result.out
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Why these predictions" in page
    assert "Inside the 90% interval" in page
    np.testing.assert_allclose(tr.load("m").predict(houses)[:, 1], houses.price / 200, rtol=0.2)
    assert "rent: root mean square" in run("score m t.csv").out
