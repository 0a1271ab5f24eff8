"""Brings the document of an older file to the present version of the format."""

from math import log, ulp

import numpy as np

from trueridge._io.model_file.fields import Fields
from trueridge._uncertainty.calibration import INVERTED_ROWS, inverted_rows_after_tuning


def migrate(document: Fields) -> None:
    """Change the document in place. A field that an older version lacks may simply stay absent."""
    if document.count("version") < 3:
        estimator = document.section("estimator")
        _mark_intervals(estimator)
        fitted = estimator.section("fitted")
        if "model" in fitted:
            fitted.record["classes"] = (
                fitted.section("model").section("fitted").record.get("classes")
            )


def _mark_intervals(estimator: Fields) -> None:
    """Version 2 learnt the width of intervals in a way that could make them far too narrow.

    They are marked, and are calibrated again when they are first asked for.
    """
    fitted = estimator.section("fitted")
    if "intervals" not in fitted:
        return
    intervals = fitted.section("intervals")
    scales = intervals.section("scales")
    for target in scales.record:
        scales.section(target).record["densest"] = np.asarray(log(ulp(0.0)))  # it had no such limit
    if "model" in fitted:  # an automatic estimator, whose inner model now holds them
        estimator = fitted.section("model")
        inner = estimator.section("fitted")
        inner.record["intervals"] = fitted.record.pop("intervals")
        most_inverted = INVERTED_ROWS
        learnt_columns = inner.count("features") // 2
    else:
        alpha = fitted.section("training").non_negative("alpha", None)
        most_inverted = inverted_rows_after_tuning(alpha)
        learnt = fitted.section("search").value("scaling", str) == "learned"
        learnt_columns = fitted.count("features") if learnt else 0
    seed = estimator.section("parameters").record.get("random_state")
    intervals.record["outdated"] = {
        "most_inverted": most_inverted,
        "learnt_columns": learnt_columns,
        "seed": seed if isinstance(seed, int) else 0,
    }
