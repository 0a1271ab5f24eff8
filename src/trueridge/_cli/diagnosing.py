"""`trueridge diagnose`"""

from dataclasses import asdict

from trueridge._cli.forecast import LONG
from trueridge._cli.selection import Selection
from trueridge._cli.summary import column_lines
from trueridge._cli.terminal import duration, show, show_json, tell
from trueridge._io.options import ReadOptions
from trueridge.theory._diagnose import diagnose

_PAIRS_A_SECOND = 5e6
_DERIVED = ("degree", "delta", "conditions_hold", "bound", "eigenvalue_floor")


def run_diagnose(
    selection: Selection,
    options: ReadOptions,
    activation: str,
    degree: int | None,
    *,
    as_json: bool,
) -> None:
    training = selection.read(options)
    n, d = training.X.shape
    if (seconds := n**2 / 2 * (1 + d / 250) / _PAIRS_A_SECOND) > LONG / 2:
        tell(f"This will take roughly {duration(seconds)}. To shorten it: --max-rows 10000.")
    diagnosis = diagnose(training.X, activation, degree=degree)
    if as_json:
        record = asdict(diagnosis) | {name: getattr(diagnosis, name) for name in _DERIVED}
        show_json({name: value for name, value in record.items() if name != "new_points"})
    else:
        show(*column_lines(training.preprocessing.describe()), "", *str(diagnosis).splitlines())
