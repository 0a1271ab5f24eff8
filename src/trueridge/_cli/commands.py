"""The commands. Each imports its work when it is called, so that --help needs no NumPy."""

import time
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import typer

from trueridge._cli import flags
from trueridge._cli.terminal import print_lines
from trueridge._tables.options import ReadOptions

T = TypeVar("T")

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


def _from_flags(kind: type[T], context: typer.Context) -> T:
    """Fill a dataclass from the flags that share the names of its fields."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    given: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in context.params.items()
        if name in names and value is not None
    }
    return kind(**given)


@app.callback()
def trueridge() -> None:
    """Exact kernel ridge regression to a tolerance, with a proof. --version shows the version.

    \b
    Examples:
      trueridge learn houses.csv --target price --output houses.model --report houses.html
      trueridge predict houses.model new.csv --interval 0.9 --output predictions.csv
      trueridge score houses.model sold.csv
      trueridge show houses.model
    """


@app.command()
@flags.add(flags.TRAIN | flags.COMPUTE | flags.READ)
def learn(
    context: typer.Context,
    data: flags.Data,
    target: flags.Target,
    output: flags.ModelOutput,
    report: flags.Report = None,
    json: flags.Json = False,
    method: flags.LearnMethod = "auto",
    target_scale: flags.TargetScale = "auto",
    class_weight: flags.ClassWeight = None,
    **_: object,
) -> int:
    """Learn a certified model of a table, with nothing to set.

    A target of text is classified. Some rows are held out for a score, and then the model is
    learnt from all of them. The exit status is 3 if it was saved but missed the tolerance.

    \b
    Examples:
      trueridge learn houses.csv --target price --output houses.model --report houses.html
      trueridge learn visits.xlsx -t diagnosis --group patient -o diagnosis.model
      trueridge learn sales.csv -t units --time date -o forecast.model
    """
    return _train(context, learning=True)


@app.command()
@flags.add(flags.TRAIN | flags.COMPUTE | flags.READ)
def fit(
    context: typer.Context,
    data: flags.Data,
    target: flags.Target,
    output: flags.ModelOutput,
    report: flags.Report = None,
    json: flags.Json = False,
    method: flags.Method = "exact",
    kernel: flags.Kernel = None,
    alpha: flags.Alpha = None,
    gamma: flags.Gamma = None,
    nu: flags.Nu = None,
    degree: flags.Degree = None,
    activation: flags.Activation = None,
    components: flags.Components = None,
    max_iter: flags.MaxIter = None,
    checkpoint: flags.Checkpoint = None,
    **_: object,
) -> int:
    """Tune, fit and certify a model with a kernel of your choice.

    A target of text is classified. Some rows are held out for a score, and then the model is
    fitted on all of them. The exit status is 3 if it was saved but missed the tolerance.

    \b
    Examples:
      trueridge fit houses.csv --target price --output houses.model --report fit.html
      trueridge fit penguins.xlsx -t species --drop island -o penguins.model
      trueridge fit flights.csv.gz -t delay --max-rows 20000 --kernel matern -o delay.model
    """
    return _train(context, learning=False)


def _train(context: typer.Context, *, learning: bool) -> int:
    started = time.monotonic()
    from trueridge._cli.options.compute import ComputeOptions
    from trueridge._cli.options.data import DataOptions
    from trueridge._cli.options.model import LearnOptions, ModelOptions
    from trueridge._cli.training.fitting import OutputOptions, run_fit

    return run_fit(
        _from_flags(DataOptions, context),
        _from_flags(ReadOptions, context),
        _from_flags(LearnOptions, context) if learning else _from_flags(ModelOptions, context),
        _from_flags(ComputeOptions, context),
        _from_flags(OutputOptions, context),
        started,
    )


@app.command()
@flags.add(flags.COMPUTE | flags.READ)
def predict(
    context: typer.Context,
    model: flags.Model,
    data: flags.Data,
    output: flags.TableOutput = None,
    interval: flags.Interval = None,
    explain: flags.Explain = False,
    probabilities: flags.Probabilities = False,
    **_: object,
) -> None:
    """Write a table's rows with a prediction for each.

    --interval adds `lower` and `upper`, between which the true value should lie. A label from
    `learn` has a `probability`. `error_bound`, or `certain` for labels, is about the distance to
    the exact model, not to the truth.

    \b
    Examples:
      trueridge predict houses.model new.csv --output predictions.csv
      cat new.csv | trueridge predict houses.model - --interval 0.9
    """
    from trueridge._cli.options.compute import ComputeOptions
    from trueridge._cli.predicting import Additions, run_predict

    options = _from_flags(ReadOptions, context)
    compute = _from_flags(ComputeOptions, context)
    run_predict(model, data, output, _from_flags(Additions, context), options, compute)


@app.command()
@flags.add(flags.COMPUTE | flags.READ)
def score(
    context: typer.Context,
    model: flags.Model,
    data: flags.Data,
    json: flags.Json = False,
    **_: object,
) -> None:
    """Score a saved model on a table that has the true values.

    Use rows that the model was not fitted on, or the score will be too good.

    \b
    Examples:
      trueridge score houses.model sold.csv
      trueridge score houses.model sold.csv --json
    """
    from trueridge._cli.options.compute import ComputeOptions
    from trueridge._cli.scoring import run_score

    options = _from_flags(ReadOptions, context)
    compute = _from_flags(ComputeOptions, context)
    run_score(model, data, options, compute, as_json=json)


@app.command("show")
def show_model(model: flags.Model, json: flags.Json = False) -> None:
    """Describe a saved model: its columns, score and certificate.

    \b
    Examples:
      trueridge show houses.model
      trueridge show houses.model --json
    """
    from trueridge._cli.output.summary import run_show

    run_show(model, as_json=json)


@app.command()
@flags.add(flags.ROWS_AND_COLUMNS | flags.READ)
def diagnose(
    context: typer.Context,
    data: flags.Data,
    json: flags.Json = False,
    target: flags.IgnoredTarget = None,
    activation: flags.Activation = None,
    degree: flags.TruncationDegree = None,
    **_: object,
) -> None:
    """Tell how orthogonal a table's rows are, and what follows.

    The rows are scaled and encoded as `fit` would. If they are nearly orthogonal, --method hermite
    is close to a wide network.

    \b
    Examples:
      trueridge diagnose genes.csv --target yield
      trueridge diagnose images.npz --target y --max-rows 2000 --activation tanh
    """
    from trueridge._cli.diagnosing import run_diagnose
    from trueridge._cli.options.data import DataOptions

    data_options = _from_flags(DataOptions, context)
    options = _from_flags(ReadOptions, context)
    run_diagnose(data_options, options, activation or "relu", degree, as_json=json)


@app.command()
def reproduce(output: flags.Folder, cifar10: flags.Cifar10 = None) -> None:
    """Draw the figures of the paper on random features.

    \b
    Examples:
      trueridge reproduce --output figures
      trueridge reproduce --output figures --cifar10 cifar-10-batches-bin
    """
    from trueridge.theory import _figures

    _figures.reproduce(Path(output), None if cifar10 is None else Path(cifar10), report=print_lines)
