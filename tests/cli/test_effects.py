import json
import re

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def rows(houses):
    rng = np.random.default_rng(0)
    a, b, noise = rng.uniform(-1, 1, (3, 300))
    return pd.DataFrame({"a": a, "b": b, "noise": noise, "c": rng.choice(["p", "q"], 300)})


def fitted(run, rows, y, flags=""):
    rows.assign(y=y).to_csv("t.csv", index=False)
    return run(f"fit t.csv -t y -o m --alpha 0.001 --gamma 0.1 {flags}")


def test_importances_and_shapes_are_those_of_the_function(run, rows):
    parts = {"a": 3 * rows.a, "b": -4 * rows.b**2, "c": 1.0 * (rows.c == "q")}
    result = fitted(run, rows, sum(parts.values()))
    assert re.search(r"a +\d+% +y rises from \S+ at \S+ to \S+ at \S+\n", result.out)
    assert re.search(r"b +\d+% +y rises from .*, then falls to", result.out)
    assert re.search(r"c +\d+% +y goes from \S+ for p to \S+ for q", result.out)
    assert "Warning" not in result.err
    a, b, c, noise = effects = json.loads(run("show m --json").out)["effects"]
    variances = np.array([*map(np.var, parts.values()), 0])
    shares = [effect["importance"] for effect in effects]
    np.testing.assert_allclose(shares, variances / variances.sum(), atol=0.05)
    np.testing.assert_allclose(np.diff(a["predictions"]), 3 * np.diff(a["positions"]), atol=0.05)
    np.testing.assert_allclose(np.diff(c["predictions"]), 1, atol=0.05)
    assert (b["column"], noise["values"]) == ("b", [])


def test_a_column_that_gives_the_target_away_is_named(run, rows):
    assert "of 'y' is explained by 'a' alone" in fitted(run, rows, np.exp(rows.a)).err
    assert "by 'a' and 'b' alone" in fitted(run, rows, 2 * rows.a + rows.b).err
    result = fitted(run, rows, rows.c.str.upper(), "--json")
    assert "explained by 'c' alone" in json.loads(result.out)["notes"][0]
