import json

import numpy as np
import pytest
from sklearn import metrics

import trueridge as tr


def test_the_figures_are_those_of_scikit_learn(fit, run, houses):
    houses["w"] = np.arange(80) % 3
    houses.to_csv("houses.csv", index=False)
    fit("-t price --weight w")
    houses.assign(price=houses.price.where(houses.index > 4)).to_csv("new.csv", index=False)
    result = run("score m new.csv --json")
    model = tr.load("m")
    rows = houses[5:]
    record = json.loads(result.out)
    pair = (rows.price, model.predict(rows))
    assert "5 rows with no target" in result.err
    assert record.keys() == json.loads(run("show m --json").out)["validation"].keys()
    assert (record["held_out_rows"], record["trial_rows"]) == (75, 80)
    assert record["scores"] == [
        {
            "target": "price",
            "measure": "rmse",
            "error": pytest.approx(metrics.root_mean_squared_error(*pair, sample_weight=rows.w)),
            "baseline": pytest.approx(np.cov(rows.price, aweights=rows.w, ddof=0) ** 0.5),
            "mae": pytest.approx(metrics.mean_absolute_error(*pair, sample_weight=rows.w)),
            "r2": pytest.approx(metrics.r2_score(*pair, sample_weight=rows.w)),
            "coverage": pytest.approx(
                np.average(rows.price.between(*model.predict_interval(rows)), weights=rows.w)
            ),
            "relative_error": pytest.approx(np.median(np.abs(pair[1] / pair[0] - 1)[rows.w > 0])),
            "log_loss": None,
            "auc": None,
            "linear": None,
        }
    ]


def test_a_label_that_the_model_does_not_know_is_wrong(fit, run, houses):
    fit("-t size")
    houses["size"] = tr.load("m").predict(houses)
    houses.loc[:7, "size"] = "huge"
    houses.to_csv("new.csv", index=False)
    assert "10.0% of labels wrong" in run("score m new.csv").out


def test_the_table_must_have_the_target(fit, run, houses):
    fit()
    houses.drop(columns="price").to_csv("new.csv", index=False)
    assert "has no column 'price'" in run("score m new.csv").err
