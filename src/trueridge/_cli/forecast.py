"""How long a fit will take, roughly, so that nobody waits an hour unawares.

Costs are in the planner's unit, one single-precision multiply-add.
"""

import numpy as np

from trueridge._arrays import Array
from trueridge._backends.precision import Precision
from trueridge._backends.registry import open_cpu
from trueridge._cli.machine import Machine
from trueridge._cli.recipe import Recipe
from trueridge._cli.terminal import counted, duration
from trueridge._solve.plan import ALWAYS_DIRECT

LONG = 120
"""The seconds from which a wait is announced."""

_THREAD_SPEED = 3.5e10
_PASSES = 90
"""A certified fit, with its sketch and proofs, costs about so many products with K."""
_FITS_IN_A_SEARCH = 4
_PATHS_AND_FITS = 3


def forecast(X: Array, outputs: int, trial_rows: int, recipe: Recipe, machine: Machine) -> float:
    """Return the seconds that this machine's cores would need."""
    n, d = X.shape
    if recipe.method != "exact":
        # Past as many monomials as rows, HermiteRidge uses their kernel.
        width = min(recipe.width(d), n) if recipe.method == "hermite" else recipe.width(d)
        rows = n + trial_rows * (_PATHS_AND_FITS if recipe.tunes else 1)
        cost = rows * width * (8.0 * min(width, n) + 4 * d)
    elif recipe.kernel_name == "linear" and d < n:
        cost = 10.0 * n * d**2
    else:
        squares = n**2 + trial_rows**2 * (_FITS_IN_A_SEARCH if recipe.tunes else 1)
        cost = _PASSES * squares * _entry_cost(X, outputs, recipe, machine)
    return cost / (_THREAD_SPEED * machine.resources.threads)


def _entry_cost(X: Array, outputs: int, recipe: Recipe, machine: Machine) -> float:
    """Ask an operator on a few rows what a product costs, for each entry of K."""
    few = X[:ALWAYS_DIRECT]
    with open_cpu(machine.resources) as cpu:
        operator = cpu.operator(recipe.exact_kernel(), few, np.arange(len(few)))
        return operator.cost(Precision.SINGLE, outputs) / len(few) ** 2


def announcement(seconds: float, rows: int, recipe: Recipe, machine: Machine) -> str:
    """Say how long, and name the flags that would bring it down to a minute or so."""
    exact = recipe.method == "exact"
    fewer = float(f"{rows * (60 / seconds) ** (0.5 if exact else 1):.1g}")
    ways = [f"--max-rows {fewer:.0f}"]
    if exact:
        ways += ["--alpha and --gamma, which skip the tuning"] * recipe.tunes
        ways += ["a larger --tol", "--method nystrom, which is not certified"]
    else:
        ways.append("a lower --degree" if recipe.method == "hermite" else "fewer --components")
    cores = counted(machine.resources.threads, "core")
    verb = "will" if machine.name == "cpu" else "would"
    return (
        f"This {verb} take roughly {duration(seconds)} on {cores} here. To shorten it: "
        f"{'; '.join(ways)}."
    )
