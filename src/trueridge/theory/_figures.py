"""The figures that reproduce the paper."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trueridge._approximate.truncation import THRESHOLD
from trueridge._arrays import Array
from trueridge.theory import _experiments
from trueridge.theory._experiments import ALPHAS, BARRIER_DEGREES, QUANTITIES, Setting, sphere

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WIDTHS = (2000, 4000, 8000, 16_000, 32_000, 64_000)


def reproduce(
    output: Path,
    cifar10: Path | None = None,
    *,
    report: Callable[[str], object] = print,
    shrink: int = 1,
) -> list[Path]:
    """Draw figure-1.png to figure-5.png in the output folder, and return the files written.

    Figure 2 needs `cifar10`: the folder of its binary version, one batch from it, or an npz file
    with the images as "X". `report` gets a line for each figure, drawn or skipped. `shrink`
    divides the numbers of rows and neurons, for a quick look.
    """
    small = 500 // shrink
    large = 1000 // shrink
    widths = tuple(width // shrink for width in _WIDTHS)
    images = None if cifar10 is None else _experiments.cifar10(cifar10, large + large // 4)
    output.mkdir(parents=True, exist_ok=True)
    written = []

    def save(number: int, figure: "Figure") -> None:
        written.append(output / f"figure-{number}.png")
        figure.savefig(written[-1], dpi=90)
        report(f"Wrote {written[-1]}")

    save(1, _against_width("Sphere", Setting(sphere, small, small, "softplus", 0.6, 7), widths))
    if images is None:
        report("Skipped figure 2, which needs the path of CIFAR-10.")
    else:
        setting = Setting(images, large, 800 // shrink, "relu", 0, 5)
        save(2, _against_width("CIFAR-10, centred", setting, widths))
    save(3, _against_width("Sphere", Setting(sphere, large, small, "softplus", 0.3, 5), widths))
    save(4, _against_barrier(Setting(sphere, 200 // shrink, 0, "relu", 0.1, 3), widths[2]))
    save(5, _against_delta(Setting(sphere, small, 0, "softplus", 0.3, 5)))
    return written


def _against_width(data: str, setting: Setting, widths: tuple[int, ...]) -> "Figure":
    gaps = _experiments.width_gaps(setting, widths)
    x = np.array(widths)
    title = f"Gap between random features and their limits. {data}, d = {setting.features}, "
    figure, panels = _panels(title + _describe(setting), "width N")
    for quantity, panel in enumerate(panels):
        for limit, (name, style) in enumerate([("K", "o-"), ("K₂", "x--")]):
            _curves(panel, x, gaps[:, :, limit, quantity], f"{name}, ", style)
        _guide(panel, x, gaps[:, 0, 0, quantity].mean(axis=0).max(), -0.5, "1/√N")
        panel.set_xticks(x, [f"{width / 1000:g}k" for width in widths])
        panel.set_xticks([], minor=True)
    return figure


def _against_delta(setting: Setting) -> "Figure":
    dimensions = [64 * 2**k for k in range(8)]
    runs = [_experiments.truncation_gaps(replace(setting, features=d)) for d in dimensions]
    deltas = np.array([run[0] for run in runs])
    gaps = np.stack([run[1] for run in runs], axis=1)
    title = f"Gap between K and K₂. Sphere, d = {dimensions[0]} to {dimensions[-1]}, "
    figure, panels = _panels(title + _describe(setting), "Δ₂")
    for quantity, panel in enumerate(panels):
        _curves(panel, deltas, gaps[:, :, quantity], "", "o-")
        _guide(panel, deltas, gaps[:, 0, quantity].mean(axis=0).max(), 1, "Δ₂")
    return figure


def _against_barrier(setting: Setting, width: int) -> "Figure":
    dimensions = [4 * 3**k for k in range(13)]
    alpha = 0.1
    runs = setting.repeat(
        lambda seed: [
            _experiments.barrier_run(replace(setting, features=d), seed, alpha, width)
            for d in dimensions
        ]
    )
    kernel, network, barriers, deltas = (
        np.mean([[getattr(run, name) for run in trial] for trial in runs], axis=0)
        for name in ("kernel_risk", "feature_risk", "barriers", "deltas")
    )
    title = f"Risk of a ReLU network against the barrier. Sphere, α = {alpha}, "
    figure = _figure(title + _describe(setting), height=4.4)
    risks, angles = figure.subplots(1, 2, subplot_kw={"xscale": "log", "yscale": "log"})
    for degree in BARRIER_DEGREES:
        colour = f"C{degree}"
        applies = deltas[:, degree] <= THRESHOLD
        risks.plot(dimensions, barriers[:, degree], ":", color=colour)
        label = f"barrier, ℓ = {degree}"
        risks.plot(
            dimensions, np.where(applies, barriers[:, degree], np.nan), color=colour, label=label
        )
        angles.plot(dimensions, deltas[:, degree], color=colour, label=f"ℓ = {degree}")
    risks.plot(dimensions, kernel, "k.-", label="kernel")
    risks.plot(dimensions, network, "kx", label=f"{width:,} features")
    angles.axhline(THRESHOLD, color="grey", linestyle=":", label="threshold")
    risks.set(xlabel="dimension d", title=f"Risk. A barrier is solid where its Δ ≤ {THRESHOLD}")
    angles.set(xlabel="dimension d", title="Δ by degree", ylim=(1e-3, 2 * deltas.max()))
    for panel in (risks, angles):
        panel.legend(fontsize=8)
    return figure


def _describe(setting: Setting) -> str:
    return (
        f"n = {setting.rows}, teacher {setting.teacher}, noise {setting.noise}, "
        f"{setting.trials} trials"
    )


def _figure(title: str, height: float) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, height), layout="constrained")
    figure.suptitle(title, fontsize=10)
    return figure


def _panels(title: str, label: str) -> tuple["Figure", list["Axes"]]:
    figure = _figure(title, height=6.6)
    panels = list(figure.subplots(2, 2).flat)
    for panel, quantity in zip(panels, QUANTITIES, strict=True):
        panel.set(title=quantity, xlabel=label, xscale="log", yscale="log")
    return figure, panels


def _curves(panel: "Axes", x: Array, gaps: Array, prefix: str, style: str) -> None:
    """Draw gaps, given by trial, x and alpha, with their spread over trials and their slopes."""
    means = gaps.mean(axis=0)
    errors = gaps.std(axis=0, ddof=1)
    for index, alpha in enumerate(ALPHAS):
        mean = means[:, index]
        error = errors[:, index]
        slope = np.polyfit(np.log(x), np.log(mean), 1)[0]
        label = f"{prefix}α = {alpha:g}: {slope:.2f}"
        panel.errorbar(x, mean, error, fmt=style, label=label, color=f"C{index}", ms=3, capsize=3)


def _guide(panel: "Axes", x: Array, start: float, slope: float, label: str) -> None:
    """Draw a line of the given slope just above the curves, and the legend of all the slopes."""
    panel.plot(x, 2 * start * (x / x[0]) ** slope, "k:", label=label)
    panel.legend(title="slope", fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
