import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

from trueridge._cli.commands import app
from trueridge._cli.terminal import with_flags
from trueridge._products.interfaces import UnavailableError

ROOT = Path(__file__).parents[2]
COMMANDS = get_command(app).commands
FIT = "fit houses.csv -t price -o m"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("fitt", 2, "Did you mean 'fit'"),
        ("fit houses.csv -o m", 2, "--target"),
        (f"{FIT} --alhpa 1", 2, "--alpha"),
        (f"{FIT} --kernel gauss", 2, "'rbf'"),
        ("fit houses.csv -t prize -o m", 1, "Did you mean 'price'"),
        ("fit absent.csv -t price -o m", 1, "No such file"),
        ("fit absent.csv -t price -o no/m", 1, "its folder does not exist"),
        ("fit houses.csv -t price -o houses.csv", 1, "also an input"),
        ("fit houses.csv -t price -o -", 1, "Name a file"),
        (f"{FIT} --report m", 1, "different files"),
        (f"{FIT} --alpha -1", 1, "--alpha must be"),
        (f"{FIT} --gamma nan", 1, "gamma must be"),
        (f"{FIT} --tol 0", 1, "--tol must be"),
        (f"{FIT} --max-iter 0", 2, "--max-iter"),
        (f"{FIT} --max-memory lots", 1, "--max-memory must be"),
        (f"{FIT} --nu 0.5", 1, "--nu does not apply to --method exact with --kernel rbf"),
        (f"{FIT} --method hermite --gamma 1", 1, "--gamma does not apply to --method hermite"),
        (f"{FIT} --method nystrom --backend cuda", 1, "runs on the CPU"),
        (f"{FIT} --backend tpu", 1, "backend must be"),
        (f"{FIT} --backend dask", 1, "needs --scheduler"),
        ("learn houses.csv -t price -o m --kernel rbf", 2, "--kernel"),
        ("learn houses.csv -t price -o m --tol 0", 1, "--tol must be"),
        (f"{FIT} --group town --time area", 1, "only one"),
        (f"{FIT} --group size", 1, "at least 3 different values"),
        (f"{FIT} --time town", 1, "dates or numbers"),
        ("predict houses.csv houses.csv", 1, "not a trueridge model file"),
        ("show absent", 1, "No such file"),
        ("diagnose houses.csv --activation rel", 1, "'relu'"),
        ("reproduce -o figures --cifar10 absent.npz", 1, "No such file"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(line, status, words, run):
    result = run(line)
    [message] = result.err.splitlines()
    assert (result.status, result.out) == (status, "")
    assert message.startswith("Error: ")
    assert words in message
    assert [file.name for file in Path().iterdir()] == ["houses.csv"]


def test_too_little_memory_names_the_flag(run):
    result = run(f"{FIT} --max-memory 10kB")
    assert result.status == 1
    assert "Raise --max-memory" in result.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "step"),
    [
        (FIT, "trueridge._cli.options.compute.open_device"),
        (FIT, "trueridge.KernelRidgeCV.fit"),
        (FIT, "trueridge.KernelRidge.fit"),
        ("diagnose houses.csv", "trueridge._cli.diagnosing.diagnose"),
    ],
)
def test_a_back_end_that_is_lost_at_any_time_gets_one_line(line, step, run, monkeypatch):
    def lost(*_, **__):
        raise UnavailableError("The cluster has no workers.\nStart one.")

    monkeypatch.setattr(step, lost)
    result = run(line)
    assert result.status == 1
    assert result.err.splitlines()[-1] == "Error: The cluster has no workers. Start one."
    assert not Path("m").exists()


def test_the_file_behind_standard_input_is_not_overwritten(houses):
    command = [sys.executable, "-m", "trueridge", "fit", "-", "-t", "price", "-o", "houses.csv"]
    with Path("houses.csv").open("rb") as table:
        result = subprocess.run(command, stdin=table, capture_output=True, text=True, check=False)
    assert "also an input" in result.stderr
    assert Path("houses.csv").read_text().startswith("area,")


def test_signals_end_the_command_and_remove_the_copy_of_standard_input(run, monkeypatch, tmp_path):
    class Pipe(io.BytesIO):
        def read(self, *_):
            signal.raise_signal(number)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Pipe()))
    number = signal.SIGINT
    result = run("fit - -t price -o m")
    assert (result.status, result.err.strip()) == (130, "Interrupted.")
    number = signal.SIGTERM
    with pytest.raises(SystemExit, match="143"):
        run("fit - -t price -o m")
    assert [file.name for file in tmp_path.iterdir()] == ["houses.csv"]


def test_a_users_words_are_not_taken_for_parameters():
    assert with_flags("Raise tol or --tol, not 'tol'.") == "Raise --tol or --tol, not 'tol'."


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(command, run):
    result = run(f"{command} --help")
    assert result.status == 0
    assert re.search(rf"Examples:\n +trueridge {command}", result.out)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "trueridge", "fit", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "trueridge._cli.commands" in imports
    assert not re.search(r"\| +(numpy|pandas|pyarrow|sklearn|matplotlib)$", imports, re.MULTILINE)


def test_version(run):
    assert re.fullmatch(r"trueridge \d\S+\n", run("--version").out)


PAGES_WITH_FLAGS = "cli.md", "tables.md", "paper.md"


def test_every_flag_is_documented():
    page = "".join((ROOT / "docs" / name).read_text("utf-8") for name in PAGES_WITH_FLAGS)
    flags = {flag for c in COMMANDS.values() for p in c.params for flag in p.opts if "--" in flag}
    assert {flag for flag in flags if not re.search(rf"{flag}(?![\w-])", page)} == set()


def test_a_users_text_cannot_steer_the_terminal(fit, run, houses):
    houses.rename(columns={"area": "\x1b[2J[bold]area"}).to_csv("houses.csv", index=False)
    for result in (fit(), run("show m"), run("fit houses.csv -t q -o m")):
        assert "\x1b" not in result.out + result.err
        assert r"\x1b[2J[bold]area" in result.out + result.err


def test_diagnose(run):
    np.save("wide.npy", np.random.default_rng(0).normal(size=(30, 200)))
    assert "are nearly orthogonal at degree" in run("diagnose wide.npy").out
    record = json.loads(run("diagnose houses.csv -t price --json").out)
    assert (record["n_rows"], record["degree"]) == (80, None)


def test_reproduce_hands_on_its_paths(run, monkeypatch):
    monkeypatch.setattr(
        "trueridge.theory._figures.reproduce",
        lambda output, cifar10, report: report(f"{output.name} {cifar10.name}"),
    )
    assert run("reproduce --output figures/ --cifar10 images.npz").out == "figures images.npz\n"


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("tests/fixtures/*/*.model")), ids=lambda f: f.stem
)
def test_show_describes_every_kind_of_file(file, run):
    method = json.loads(run("show --json", str(file)).out)["model"]["method"]
    assert f"method {method}" in run("show", str(file)).out
