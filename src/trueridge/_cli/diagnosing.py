"""The work of `trueridge diagnose`."""

from dataclasses import asdict

from trueridge._cli.options.data import DataOptions
from trueridge._cli.output.summary import column_lines
from trueridge._cli.terminal import format_duration, print_json, print_lines, print_message
from trueridge._cli.training.time_estimate import LONG_WAIT
from trueridge._tables.options import ReadOptions
from trueridge.theory._diagnose import diagnose

_PAIRS_PER_SECOND = 5e6
_DERIVED = ("degree", "delta", "conditions_hold", "bound", "eigenvalue_floor")


def run_diagnose(
    data_options: DataOptions,
    options: ReadOptions,
    activation: str,
    degree: int | None,
    *,
    as_json: bool,
) -> None:
    training, _ = data_options.read(options)
    n, d = training.X.shape
    if (seconds := n**2 / 2 * (1 + d / 250) / _PAIRS_PER_SECOND) > LONG_WAIT / 2:
        wait = format_duration(seconds)
        print_message(f"This will take roughly {wait}. To shorten it: --max-rows 10000.")
    diagnosis = diagnose(training.X, activation, degree=degree)
    if as_json:
        record = asdict(diagnosis) | {name: getattr(diagnosis, name) for name in _DERIVED}
        print_json({name: value for name, value in record.items() if name != "new_points"})
    else:
        print_lines(*column_lines(training.preprocessing.describe()), "")
        print_lines(*str(diagnosis).splitlines())
