"""Estimate how long a fit will take, so that a long wait can be announced.

Costs are in the planner's unit, one single-precision multiply-add.
"""

from trueridge._arrays import Array
from trueridge._cli.options.compute import ComputeOptions
from trueridge._cli.options.model import ModelOptions
from trueridge._cli.terminal import format_duration
from trueridge._products.devices import open_cpu
from trueridge._products.far.scope import QUICK, worthwhile
from trueridge._products.precision import Precision
from trueridge._solve.costs import CostModel
from trueridge._solve.plan import ALWAYS_DIRECT
from trueridge._tables.options import pluralize
from trueridge.kernels._gram import Gram

LONG_WAIT = 120
"""A wait of more than this many seconds is announced."""

_THREAD_SPEED = 3.5e10
_PASSES = 90
"""A certified fit, with its sketch and proofs, costs about this many products with K."""
_FITS_IN_A_SEARCH = 4
_PATHS_AND_FITS = 3


def estimate_seconds(
    X: Array, outputs: int, trial_rows: int, options: ModelOptions, compute: ComputeOptions
) -> float:
    """Return the seconds that this machine's cores would need."""
    n, d = X.shape
    if options.method != "exact":
        # With more monomials than rows, HermiteRidge uses their kernel instead.
        width = min(options.width(d), n) if options.method == "hermite" else options.width(d)
        rows = n + trial_rows * (_PATHS_AND_FITS if options.tunes else 1)
        cost = rows * width * (8.0 * min(width, n) + 4 * d)
    elif options.kernel_name == "linear" and d < n:
        cost = 10.0 * n * d**2
    else:
        far = worthwhile(options.exact_kernel(), X, QUICK, compute.resources)
        per_row = 2 * QUICK[far.dimensions].break_even if far else n
        trials = _FITS_IN_A_SEARCH if options.tunes else 1
        entries = n * per_row + trials * trial_rows * min(trial_rows, per_row)
        cost = _PASSES * entries * _entry_cost(X, outputs, options, compute)
    return cost / (_THREAD_SPEED * compute.resources.threads)


def _entry_cost(X: Array, outputs: int, options: ModelOptions, compute: ComputeOptions) -> float:
    """Ask the cost model what a product on a few rows costs, for each entry of K."""
    few = X[:ALWAYS_DIRECT]
    with open_cpu(compute.resources) as cpu:
        gram = Gram.of(options.exact_kernel(), few)
        costs = CostModel(gram, cpu.capabilities(gram))
        return costs.product(Precision.SINGLE, outputs) / len(few) ** 2


def describe_wait(
    seconds: float, rows: int, options: ModelOptions | None, compute: ComputeOptions
) -> str:
    """Describe the wait, and name the flags that would bring it down to a minute or so.

    `learn` has no `options`.
    """
    exact = options is None or options.method == "exact"
    fewer = float(f"{rows * (60 / seconds) ** (0.5 if exact else 1):.1g}")
    ways = [f"--max-rows {fewer:.0f}"]
    if options is None:
        ways += ["a larger --tol", "--method local"]
    elif exact:
        if options.tunes:
            given = "--alpha and --gamma" if options.tunes_gamma else "--alpha"
            ways.append(f"{given}, to skip the tuning")
        ways += ["a larger --tol", "--method nystrom, which is not certified"]
    else:
        ways.append("a lower --degree" if options.method == "hermite" else "fewer --components")
    cores = pluralize(compute.resources.threads, "core")
    verb = "will" if compute.name == "cpu" else "would"
    return (
        f"This {verb} take roughly {format_duration(seconds)} on {cores} here. To shorten it: "
        f"{'; '.join(ways)}."
    )
