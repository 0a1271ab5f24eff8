"""A few rows are encoded cell by cell, which must give what reading them as a table gives."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trueridge import AutoKernelRidge

CELLS = {
    "size": [0.5, 2, np.nan, -40.0, "1.5", None, True, np.inf],
    "gappy": [1.0, np.nan, 3],
    "town": ["Leeds", "York", "york", "Hull", "", None, 3],
    "shop": ["s1", "s39", "s99", None],
    "code": [10, 20, 20.0, "10", 30, True],
}


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.uniform(0, 3, 200),
            "gappy": rng.choice([1, 2, 3, np.nan], 200),
            "town": rng.choice(["Leeds", "York"], 200),
            "shop": [f"s{i % 40}" for i in range(200)],
            "code": pd.Categorical(rng.choice([10, 20], 200)),
        }
    )
    return AutoKernelRidge().fit(frame, frame["size"] + rng.normal(size=200))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_cells_get_the_features_that_a_table_gets(model, data):
    odd = data.draw(st.sampled_from(list(CELLS)))
    rows = data.draw(st.integers(1, 2))
    frame = pd.DataFrame(
        {
            name: [data.draw(st.sampled_from(x if name == odd else x[:2])) for _ in range(rows)]
            for name, x in reversed(CELLS.items())
        }
    )
    quick = model._preprocessing.of_ordinary(frame)
    if all(cell in x[:2] and type(cell) is not bool for n, x in CELLS.items() for cell in frame[n]):
        assert quick is not None or odd == "code"
    if quick is not None:
        with warnings.catch_warnings(action="error"):
            np.testing.assert_array_equal(quick, model._table.transform(frame))


def test_one_row_needs_no_reader(model, monkeypatch):
    frame = pd.DataFrame({name: cells[:1] for name, cells in CELLS.items()})
    expected = model.predict(pd.concat([frame] * 30))[0]
    monkeypatch.delattr("trueridge._models.table.from_frame")
    assert model.predict(frame) == pytest.approx(expected, rel=1e-9)
