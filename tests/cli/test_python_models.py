"""Models that go from Python to the command line, and back."""

import json

import numpy as np
import pandas as pd
import pytest

import trueridge

X = np.random.default_rng(0).uniform(0, 50, size=(40, 2))


def test_show_gives_the_whole_of_a_composed_kernel(run):
    kernel = trueridge.kernels.RBF(0.25).on_sphere()
    trueridge.save(trueridge.KernelRidge(kernel=kernel).fit(X, X[:, 0]), "m")
    assert json.loads(run("show m --json").out)["model"]["kernel"] == repr(kernel)


def test_an_automatic_model_of_an_array_takes_its_columns_in_order(run):
    trueridge.save(model := trueridge.AutoKernelRidge().fit(X, X[:, 0]), "m")
    np.save("new.npy", X)
    assert run("predict m new.npy -o out.csv").status == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], model.predict(X))
    assert "exactly 2, in order" in run("predict m houses.csv").err


def test_python_callers_are_not_told_of_flags(fit, houses):
    fit()
    with pytest.raises(ValueError, match="area") as caught:
        trueridge.load("m").predict(houses.assign(area="large"))
    assert "--" not in str(caught.value)
