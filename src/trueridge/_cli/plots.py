"""The report's plots, as SVG. They hold numbers and our own words, never a user's text."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from trueridge._arrays import Array
from trueridge._cli.trial import Curve

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "svg.hashsalt": "trueridge",  # equal plots give equal bytes
}
_INK, _ACCENT = "#1f5f99", "#c2410c"
_MOST_CURVES = 7


def styled() -> Any:
    """Set aside the user's Matplotlib settings, for a block in which plots are drawn."""
    return matplotlib.style.context(["default", _STYLE])


def _panels(count: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.4 * count, 3.6), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def accuracy(actual: Array, predicted: Array) -> bytes:
    """Draw predicted against actual, and the residuals."""
    figure, (agreement, residuals) = _panels(2)
    opacity = float(np.clip(15 / len(actual) ** 0.5, 0.2, 0.8))
    dots = {"s": 12, "alpha": opacity, "color": _INK, "linewidths": 0, "rasterized": True}
    agreement.scatter(actual, predicted, **dots)
    agreement.plot(*[[actual.min(), actual.max()]] * 2, color=_ACCENT, linewidth=1)
    agreement.set(xlabel="actual", ylabel="predicted", title="Predicted against actual")
    residuals.scatter(predicted, actual - predicted, **dots)
    residuals.axhline(0, color=_ACCENT, linewidth=1)
    residuals.set(xlabel="predicted", ylabel="actual − predicted", title="Residuals")
    return _svg(figure)


def tuning(curves: Sequence[Curve], alpha: float, gamma: float | None) -> bytes:
    """Draw the error against alpha on the most rows, and its least value against gamma."""
    sizes = sorted({curve.rows for curve in curves})
    by_gamma = len({curve.gamma for curve in curves if not np.isnan(curve.gamma)}) > 1
    figure, panels = _panels(1 + by_gamma)
    figure.set_figheight(4.2)
    last = sorted((curve for curve in curves if curve.rows == sizes[-1]), key=_least)
    for curve in sorted(last[:_MOST_CURVES], key=lambda curve: curve.gamma):
        label = "error" if np.isnan(curve.gamma) else f"gamma {curve.gamma:.3g}"
        panels[0].plot(curve.alphas, curve.errors, ".-", label=label, markersize=4, linewidth=1)
    panels[0].set(xlabel="alpha", title=f"By alpha, on {sizes[-1]:,} rows")
    if by_gamma:
        for size in sizes:
            points = sorted((c.gamma, _least(c)) for c in curves if c.rows == size)
            panels[1].plot(*zip(*points, strict=True), "o-", label=f"{size:,} rows", markersize=4)
        panels[1].set(xlabel="gamma", title="By gamma, at its best alpha")
    for panel, chosen in zip(panels, (alpha, gamma), strict=False):
        panel.axvline(chosen, color="black", linestyle=":", linewidth=1, label="chosen")
        panel.set_ylabel("squared error")
        _logarithmic(panel)
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3)
    return _svg(figure)


def _least(curve: Curve) -> float:
    return float(np.fmin.reduce(curve.errors, initial=np.inf))


def _logarithmic(panel: Any) -> None:
    """Use a log scale for each axis that has no zeros, as a perfect fit or alpha = 0 gives."""
    lows = panel.dataLim.min
    panel.set(xscale="log" if lows[0] > 0 else "linear", yscale="log" if lows[1] > 0 else "linear")


def convergence(history: Sequence[float], proven: float) -> bytes:
    """Draw the bound over the tolerance: estimated at each iteration, and proven at the end."""
    figure, (panel,) = _panels(1)
    figure.set_figwidth(6.5)
    steps = np.arange(1, len(history) + 1)
    panel.plot(steps, history, ".-", color=_INK, label="estimated")
    panel.plot(steps[-1], proven, "D", color=_ACCENT, label="proven")
    panel.axhline(1, color="black", linestyle=":", linewidth=1, label="tolerance")
    panel.set(xlabel="iteration", ylabel="bound ÷ tolerance", yscale="log")
    panel.xaxis.get_major_locator().set_params(integer=True)
    panel.legend()
    return _svg(figure)
