"""The report's plots, as data URLs of SVG images. They never contain a user's text."""

import io
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from trueridge._arrays import Array
from trueridge._cli.terminal import format_number
from trueridge._estimators.exact.display import SearchDisplay
from trueridge._models.validation import Effect

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "svg.hashsalt": "trueridge",  # Equal plots then give equal bytes.
}
_BLUE = "#1f5f99"
_ORANGE = "#c2410c"


def styled() -> Any:
    """Return a context in which plots use our style instead of the user's Matplotlib settings."""
    return matplotlib.style.context(["default", _STYLE])


def _panels(count: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.4 * count, 3.6), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{b64encode(buffer.getvalue()).decode()}"


def accuracy(actual: Array, predicted: Array) -> tuple[str, str]:
    """Draw predicted against actual, and the residuals, apart so that a narrow page stacks them."""
    left, (agreement,) = _panels(1)
    right, (residuals,) = _panels(1)
    opacity = float(np.clip(15 / len(actual) ** 0.5, 0.2, 0.8))
    dots = {"s": 12, "alpha": opacity, "color": _BLUE, "linewidths": 0, "rasterized": True}
    agreement.scatter(actual, predicted, **dots)
    agreement.plot(*[[actual.min(), actual.max()]] * 2, color=_ORANGE, linewidth=1)
    agreement.set(xlabel="actual", ylabel="predicted", title="Predicted against actual")
    agreement.locator_params(nbins=5)
    residuals.locator_params(nbins=5)
    residuals.scatter(predicted, actual - predicted, **dots)
    residuals.axhline(0, color=_ORANGE, linewidth=1)
    residuals.set(xlabel="predicted", ylabel="actual − predicted", title="Residuals")
    return _data_url(left), _data_url(right)


def effect(found: Effect, *, shares: bool) -> str:
    """Draw the mean prediction along a column of numbers or dates."""
    figure, (panel,) = _panels(1)
    figure.set_figheight(2.6)
    panel.plot(found.positions, found.predictions, ".-", color=_BLUE)
    # The values as text also serve for dates. Mark both ends, and the value nearest the middle.
    x = np.array(found.positions)
    marked = np.unique([0, np.abs(x - (x[0] + x[-1]) / 2).argmin(), len(x) - 1])
    panel.set_xticks(x[marked], [found.values[i] for i in marked])
    panel.set_ylabel("share of predictions" if shares else "mean prediction")
    panel.yaxis.set_major_formatter(lambda y, _: f"{y:.0%}" if shares else format_number(y))
    return _data_url(figure)


def tuning(searches: Sequence[dict[str, Array]]) -> str:
    """Draw the cross-validated errors of each search in a panel of its own."""
    figure, panels = _panels(len(searches))
    figure.set_size_inches(8.8, 5)
    for results, panel in zip(searches, panels, strict=True):
        SearchDisplay(results).plot(panel, subsamples=True)
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3)
    return _data_url(figure)


def convergence(history: Sequence[float], proven: float) -> str:
    """Draw the bound over the tolerance: estimated at each iteration, and proven at the end."""
    figure, (panel,) = _panels(1)
    figure.set_figwidth(6.5)
    steps = np.arange(1, len(history) + 1)
    panel.plot(steps, history, ".-", color=_BLUE, label="estimated")
    panel.plot(steps[-1], proven, "D", color=_ORANGE, label="proven")
    panel.axhline(1, color="black", linestyle=":", linewidth=1, label="tolerance")
    panel.set(xlabel="iteration", ylabel="bound ÷ tolerance", yscale="log")
    panel.xaxis.get_major_locator().set_params(integer=True)
    panel.legend()
    return _data_url(figure)
