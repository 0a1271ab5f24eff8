from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from trueridge._cli.main import main


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def houses(tmp_path, monkeypatch):
    """Work in an empty folder, but for houses.csv, whose rows are returned."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    area = rng.uniform(40, 200, 80).round(1)
    town = rng.choice(["Bath", "Ely", "York"], 80)
    price = 2000 * area + 60_000 * (town == "Bath") + rng.normal(0, 5000, 80)
    size = np.where(area > 120, "large", "small")
    frame = pd.DataFrame({"area": area, "town": town, "size": size, "price": price.round()})
    frame.to_csv("houses.csv", index=False)
    return frame


@pytest.fixture
def run(houses, capsys):
    """Run a command line, given as words with spaces between them, and then any others."""

    def run(line, *more):
        status = main([*line.split(), *more])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def fit(run):
    """Fit houses.csv to `m`, with no tuning."""

    def fit(line="-t price", *more):
        result = run(f"fit houses.csv -o m --alpha 0.01 --gamma 0.1 {line}", *more)
        assert result.status == 0, result.err
        return result

    return fit
