"""The plot of a search."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from trueridge._arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SearchDisplay:
    """Score against alpha for each gamma of a search, with the choice marked by a star.

    Solid curves were scored on the most rows. Their vertical bars are the proven intervals,
    which are wide for a candidate that was beaten early, and a hollow point is only an
    estimate. Build one with `from_estimator`.

    Parameters
    ----------
    cv_results : dict of ndarrays
        The `cv_results_` of a `KernelRidgeCV` or a `KernelRidgeClassifierCV`.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    lines_ : list of matplotlib Line2D
        One for each curve.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from trueridge import KernelRidgeCV
    >>> X = np.linspace(0, 6, 80)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.2, size=80)
    >>> model = KernelRidgeCV(gammas=[0.001, 0.3, 30]).fit(X, y)
    >>> display = SearchDisplay.from_estimator(model, ax=Figure().subplots())
    >>> [line.get_label() for line in display.lines_]
    ['gamma = 0.001', 'gamma = 0.3', 'gamma = 30']
    """

    def __init__(self, cv_results: dict[str, Array]) -> None:
        self.cv_results = cv_results

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, ax: "Axes | None" = None, subsamples: bool = False
    ) -> Self:
        """Plot the search of a fitted estimator. The other parameters are those of `plot`."""
        check_is_fitted(estimator)
        if not hasattr(estimator, "cv_results_") or "mse" not in estimator.cv_results_:
            raise TypeError(
                "estimator must be a KernelRidgeCV or a KernelRidgeClassifierCV; "
                f"got {type(estimator).__name__}."
            )
        return cls(estimator.cv_results_).plot(ax, subsamples=subsamples)

    def plot(self, ax: "Axes | None" = None, *, subsamples: bool = False) -> Self:
        """Draw the curves of the scaling that was chosen.

        Parameters
        ----------
        ax : matplotlib Axes or None, default=None
            None makes a new figure.
        subsamples : bool, default=False
            Whether to add, dotted, the curves on fewer rows that narrowed gamma.
        """
        from matplotlib import colormaps

        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(layout="constrained")
        table = {key: np.asarray(column) for key, column in self.cv_results.items()}
        alpha, mse, rows, chosen = (table[key] for key in ("alpha", "mse", "n_samples", "chosen"))
        scaling = table["scaling"][chosen][0]
        most = rows.max()
        shown = (table["scaling"] == scaling) & ((rows == most) | subsamples) & np.isfinite(mse)
        gammas, shade = np.unique(table["gamma"], return_inverse=True)
        used = np.unique(shade[shown]).tolist()

        self.lines_ = []
        for size, index in sorted(set(zip(rows[shown], shade[shown], strict=True))):
            curve = shown & (rows == size) & (shade == index)
            colour = colormaps["viridis"](0.9 * used.index(index) / max(len(used) - 1, 1))
            label = "score" if np.isnan(gammas[index]) else f"gamma = {gammas[index]:.3g}"
            if size < most:
                self.lines_ += ax.plot(alpha[curve], mse[curve], ":", color=colour, linewidth=1)
                continue
            self.lines_ += ax.plot(alpha[curve], mse[curve], ".-", color=colour, label=label)
            rough = curve & (table["kind"] == "estimated")
            ax.scatter(alpha[rough], mse[rough], s=18, c="white", edgecolors=[colour], zorder=3)
            bounded = curve & (table["kind"] == "bounded")
            ends = table["mse_lower"][bounded], table["mse_upper"][bounded]
            ax.vlines(alpha[bounded], *ends, colors=[colour], alpha=0.35)
        ax.scatter(
            alpha[chosen], mse[chosen], s=200, c="crimson", marker="*", zorder=4, label="chosen"
        )

        ax.set(xlabel="alpha", ylabel="cross-validated mean squared error")
        ax.set_title(f"{most:,} training rows" + ", columns standardised" * (scaling == "standard"))
        _frame(ax, alpha[shown], mse[shown], mse[chosen])
        ax.legend(fontsize="small", ncols=1 + len(used) // 9)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def _frame(ax: "Axes", alpha: Array, mse: Array, chosen: Array) -> None:
    """Show the valley: a poor candidate can be off by orders of magnitude."""
    positive = alpha[alpha > 0]
    if len(positive) == len(alpha):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    if len(mse) and mse.min() < (top := min(mse.max(), 3 * chosen.max())):
        margin = (top - mse.min()) / 20
        ax.set_ylim(mse.min() - margin, top + margin)
