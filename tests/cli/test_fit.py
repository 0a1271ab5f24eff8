import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import trueridge as tr
from trueridge._cli.options.compute import ComputeOptions
from trueridge._cli.options.model import ModelOptions
from trueridge._cli.training import time_estimate
from trueridge._cli.training.splits import Dataset, TrialSplit


def test_one_command_tunes_scores_and_certifies(run, houses):
    result = run("fit houses.csv --target Price --output m")
    assert result.status == 0
    assert re.search(r"town +category +3 +3 levels", result.out)
    for words in ("for always the mean", "16 held-out rows", "Certified.", "Time", "Peak memory"):
        assert words in result.out
        assert words not in result.err
    assert "trueridge learn" in result.err
    model = tr.load("m")
    [score] = model.validation.scores
    assert 2000 < score.error < 8000
    assert score.baseline > 50_000

    chosen = re.search(r"--alpha \S+ --gamma \S+", result.err)[0]
    run(f"fit houses.csv -t price -o again {chosen}")
    np.testing.assert_array_equal(tr.load("again").predict(houses), model.predict(houses))


def test_the_model_is_the_exact_one_of_all_the_rows(fit, houses):
    houses.assign(w=np.arange(80) % 3 + 1).to_csv("houses.csv", index=False)
    fit("-t price --weight w --drop size,town")
    model = tr.load("m")
    w = np.arange(80) % 3 + 1
    K = rbf_kernel(
        ((houses.area - houses.area.mean()) / houses.area.std(ddof=0)).to_frame(), gamma=0.1
    )
    system = np.block([[K + np.diag(0.01 / w), np.ones((80, 1))], [np.ones(80), 0]])
    *a, b = np.linalg.solve(system, [*houses.price, 0])
    assert np.all(np.abs(model.predict(houses) - K @ a - b) <= model.error_bound(houses) + 1e-5)


def test_the_score_is_of_rows_that_the_trial_did_not_see(run, houses):
    houses.assign(price=np.random.default_rng(1).normal(size=80)).to_csv("noise.csv", index=False)
    run("fit noise.csv -t price -o m --alpha 1e-6 --gamma 1000")
    assert tr.load("m").validation.scores[0].error > 0.5


def test_json_is_all_that_is_printed_and_show_repeats_it(fit, run):
    record = json.loads(fit("-t price -t area --json --max-rows 50").out)
    assert (record["rows"], record["targets"]) == (50, ["price", "area"])
    assert record["model"] == {"method": "exact", "kernel": "rbf", "gamma": 0.1, "alpha": 0.01}
    assert record["certificate"]["status"] == "certified"
    assert [score["target"] for score in record["validation"]["scores"]] == record["targets"]
    assert record.pop("notes") == ["Using a random 50 of the 80 rows."]
    assert min(record.pop("seconds"), record.pop("peak_memory")) >= 0
    assert json.loads(run("show m --json").out) == record


def test_show_prints_what_fit_printed(fit, run):
    assert fit().out.startswith(run("show m").out)


def test_targets_have_an_equal_say_whatever_their_units(run, houses):
    houses.assign(area=houses.area * 2**30).to_csv("other.csv", index=False)
    first, second = (
        json.loads(run(f"fit {name}.csv -t price,area -o m --json").out)["model"]
        for name in ("houses", "other")
    )
    assert first == second


@pytest.mark.parametrize(
    "flags",
    [
        "--kernel laplacian --gamma 0.1",
        "--kernel matern --nu 2.5 --alpha 0.1",
        "--kernel polynomial --degree 2",
        "--kernel linear",
        "--kernel ntk --activation erf",
        "--method nystrom --components 20",
        "--method random-features --components 40",
        "--method hermite --degree 3",
    ],
)
@pytest.mark.parametrize("target", ["price", "size"])
def test_each_kernel_and_method_beats_the_baseline(flags, target, run):
    record = json.loads(run(f"fit houses.csv -t {target} -o m --json {flags}").out)
    [score] = record["validation"]["scores"]
    assert score["error"] < score["baseline"] / 2
    assert (record["certificate"] is None) == ("--method" in flags)


@pytest.mark.parametrize(
    ("flags", "status"), [("--tol 1e-18", "precision_floor"), ("--alpha 0", "uncertifiable")]
)
def test_a_missed_tolerance_keeps_the_model_and_has_its_own_status(flags, status, run):
    result = run(f"fit houses.csv -t price -o m --alpha 1 --gamma 1 --json {flags} --report r")
    assert result.status == 3
    assert json.loads(result.out, parse_constant=pytest.fail)["certificate"]["status"] == status
    assert "missed its tolerance" in run("predict m houses.csv").err


def test_a_european_spreadsheet_on_standard_input_gives_the_same_model(
    fit, run, houses, monkeypatch
):
    fit()
    text = "Houses sold\r\n\r\n" + houses.to_csv(index=False, sep=";", decimal=",")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    run("fit - -t price -o other --alpha 0.01 --gamma 0.1")
    np.testing.assert_array_equal(tr.load("other").predict(houses), tr.load("m").predict(houses))


@pytest.mark.parametrize("rows", [2, 4, 5])
@pytest.mark.parametrize("flags", ["", "--method nystrom"])
def test_a_handful_of_rows(rows, flags, run):
    result = run(f"fit houses.csv -t price -o m --max-rows {rows} {flags}")
    assert result.status == 0
    assert ("too few rows" in result.out) == (rows < 5)


def test_no_class_and_no_weightless_row_is_lost_to_the_held_out_rows():
    labels = np.array([*"abcdefghi", *"z" * 11])
    sample = Dataset(np.zeros((20, 1)), labels, np.arange(20, 0, -1) // 3, tuple(np.unique(labels)))
    for seed in range(10):
        split = TrialSplit.of(sample, seed)
        assert labels[split.held_out].tolist() == ["z"] * 3
        assert sorted([*split.trial, *split.held_out]) == list(range(18))


@pytest.mark.parametrize("seed", range(5))
def test_held_out_rows_are_of_other_groups_or_later(seed):
    keys = np.random.default_rng(seed).integers(20, size=200)
    rows = np.zeros((200, 1)), np.zeros(200), np.ones(200), ()
    by_group, by_time = (
        TrialSplit.of(Dataset(*rows, kind, keys), seed) for kind in ("group", "time")
    )
    assert set(keys[by_group.trial]).isdisjoint(keys[by_group.held_out])
    assert keys[by_time.trial].max() < keys[by_time.held_out].min()
    for split in (by_group, by_time):
        assert 40 <= len(split.held_out) < 60
        assert sorted([*split.trial, *split.held_out]) == list(range(200))


@pytest.mark.parametrize("flag", ["--group", "--time"])
def test_a_score_by_group_or_time_is_not_flattered_by_neighbours(flag, run):
    rng = np.random.default_rng(0)
    site = np.arange(200) // 10
    rows = {"site": site, "x": site + rng.normal(0, 0.01, 200), "y": rng.normal(size=20)[site]}
    pd.DataFrame(rows).to_csv("sites.csv", index=False)
    line = "fit sites.csv -t y -o m --json --alpha 0.01 --gamma 100"
    random, honest = (
        json.loads(run(f"{line} {x}").out)["validation"] for x in ("", f"{flag} site")
    )
    assert honest["scores"][0]["r2"] < 0.1 < 0.9 < random["scores"][0]["r2"]
    assert honest["split"] == flag[2:]


def test_a_long_fit_is_announced_with_the_flags_that_shorten_it(run, monkeypatch):
    assert "roughly" not in run("fit houses.csv -t price -o m --kernel linear").err
    X = np.broadcast_to(np.random.default_rng(0).normal(size=20), (300_000, 20))
    exact, nystrom = (
        time_estimate.estimate_seconds(
            X, 1, 75_000, ModelOptions(method=method), ComputeOptions(jobs=2)
        )
        for method in ("exact", "nystrom")
    )
    assert nystrom < time_estimate.LONG_WAIT < exact
    monkeypatch.setattr(time_estimate, "estimate_seconds", lambda *_: 3 * 3600)
    assert re.search(
        r"roughly 3 hours .*--max-rows \d+; --alpha, to skip.*--method nystrom",
        run("fit houses.csv -t price -o m --kernel linear").err,
    )


def test_a_checkpoint_is_of_the_final_fit_and_is_refused_for_another(fit, run):
    fit("-t price --checkpoint c")
    fit("-t price --checkpoint c")
    result = run("fit houses.csv -t price -o m --alpha 5 --gamma 0.1 --checkpoint c")
    assert result.status == 1
    assert "differs in alpha" in result.err
    damaged = bytearray(Path("c").read_bytes())
    damaged[damaged.index(b"PK\x01\x02") + 10] ^= 1  # the method of compression
    Path("c").write_bytes(damaged)
    assert "is damaged" in run("fit houses.csv -t price -o m --checkpoint c").err


def test_a_cluster_gives_a_model_that_predicts_without_it(fit, run, houses):
    distributed = pytest.importorskip("distributed")
    fit()
    local = tr.load("m")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        fit("-t price --scheduler", cluster.scheduler_address)
    remote = tr.load("m")
    gap = np.abs(remote.predict(houses) - local.predict(houses))
    assert np.all(gap <= remote.error_bound(houses) + local.error_bound(houses))


def test_copies_of_a_row_are_never_on_both_sides_of_the_validation(run, houses):
    houses["price"] = np.random.default_rng(0).normal(size=len(houses))  # nothing can be learnt
    pd.concat([houses] * 3).to_csv("copies.csv", index=False)
    result = run("fit copies.csv -t price -o m --alpha 1e-4 --gamma 1e4 --json")
    (score,) = json.loads(result.out)["validation"]["scores"]
    assert score["error"] > 0.9 * score["baseline"]


def test_a_large_map_is_not_announced_as_a_long_wait():
    X = np.random.default_rng(0).random((300_000, 4))
    compute = ComputeOptions(jobs=2)
    plane, more = (
        time_estimate.estimate_seconds(X[:, :d], 1, 20_000, ModelOptions(), compute) for d in (2, 4)
    )
    assert plane < time_estimate.LONG_WAIT < more
