"""What a table model has measured of itself: its held-out errors, and its columns' effects."""

from dataclasses import dataclass, field
from typing import Literal

from trueridge._encoding.encoders import Finite


@dataclass(frozen=True)
class Score:
    """One target's weighted error on the held-out rows, beside a trivial model's.

    `measure` is "rmse", whose baseline predicts the mean, or "error_rate", whose baseline
    predicts the commonest label. `coverage` is the share of rows within their 90% interval.
    `relative_error` is the median size of the error over the true value, if those are all positive.
    `linear` is the `error` of a linear model. A figure that does not apply is None.
    """

    target: str
    measure: Literal["rmse", "error_rate"]
    error: Finite
    baseline: Finite
    mae: Finite | None = None
    r2: Finite | None = None
    coverage: Finite | None = None
    relative_error: Finite | None = None
    log_loss: Finite | None = None
    auc: Finite | None = None
    linear: Finite | None = None


@dataclass(frozen=True)
class Validation:
    """The scores of a trial model that was tuned and fitted without the held-out rows.

    `split` says how those were chosen. `errors` has each target's absolute errors on them, in
    increasing order, if the estimator has no intervals of its own.
    """

    held_out_rows: int
    trial_rows: int
    scores: tuple[Score, ...]
    split: Literal["random", "group", "time", "file"] = "random"
    errors: tuple[tuple[Finite, ...], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Effect:
    """How much the predictions depend on one column, and for the main columns, in what way.

    `predictions` has the mean prediction when every row is given each of `values`. It is of the
    target that `of` names, or is the share of rows that get the label `of`. `positions` places
    the values on an axis, and is empty for categories.
    """

    column: str
    importance: Finite
    of: str = ""
    values: tuple[str, ...] = ()
    positions: tuple[Finite, ...] = ()
    predictions: tuple[Finite, ...] = ()

    def __post_init__(self) -> None:
        if len(self.values) != len(self.predictions):
            raise ValueError("An effect needs one prediction for each value.")
