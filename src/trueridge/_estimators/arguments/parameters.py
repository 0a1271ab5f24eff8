"""Checks an estimator's parameters, and translates them for the layers below."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from trueridge import kernels
from trueridge._arrays import LARGEST, Array, unmasked, whole_number
from trueridge._solve.settings import Observer, Settings
from trueridge._warnings import warn
from trueridge.kernels._base import Kernel
from trueridge.kernels._callables import owned
from trueridge.kernels._composed import leaves_of
from trueridge.kernels._custom import Function, Precomputed

_NAMED: dict[str, tuple[Callable[..., Kernel], tuple[str, ...]]] = {
    "rbf": (kernels.RBF, ("gamma",)),
    "laplacian": (kernels.Laplacian, ("gamma",)),
    "chi2": (kernels.Chi2, ("gamma",)),
    "matern": (lambda gamma, more: kernels.Matern(gamma, **more), ("gamma", "kernel_params")),
    "poly": (kernels.Polynomial, ("gamma", "degree", "coef0")),
    "polynomial": (kernels.Polynomial, ("gamma", "degree", "coef0")),
    "sigmoid": (kernels.Sigmoid, ("gamma", "coef0")),
    "linear": (kernels.Linear, ()),
    "cosine": (kernels.Cosine, ()),
    "additive_chi2": (kernels.AdditiveChi2, ()),
    "precomputed": (Precomputed, ()),
}
"""How to build each named kernel, and the estimator's parameters that it takes."""

_DEFAULTS: dict[str, Any] = {"gamma": None, "degree": 3, "coef0": 1}


def make_kernel(kernel: Any, gamma: Any, degree: Any, coef0: Any, kernel_params: Any) -> Kernel:
    """Build the kernel that scikit-learn's parameters describe.

    A parameter that could change this kernel, but would not reach it, is refused. One that means
    nothing to this kernel only gets a warning, since a grid over several kernels has such.
    """
    if not (kernel_params is None or isinstance(kernel_params, dict)):
        raise ValueError(f"kernel_params must be a dict or None; got {kernel_params!r}.")
    more = kernel_params or {}
    given = {"gamma": gamma, "degree": degree, "coef0": coef0, "kernel_params": more}
    used: tuple[str, ...] = ()
    if isinstance(kernel, Kernel):
        if gamma is not None:
            raise ValueError("gamma cannot be given beside a kernel object: set it in the object.")
        built = kernel
        advice = "A kernel object holds its own parameters."
        for name in ("degree", "coef0"):
            own = [getattr(leaf, name) for leaf in leaves_of(kernel) if hasattr(leaf, name)]
            if _is_given(name, given[name]) and any(given[name] != value for value in own):
                raise ValueError(f"{name} cannot be given beside a kernel object: set it there.")
    elif isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise ValueError(f"kernel must be an instance, such as {kernel.__name__}(), not a class.")
    elif callable(kernel):
        built = Function(owned(kernel), {name: owned(value) for name, value in more.items()})
        used = ("kernel_params",)
        advice = "A callable is given only kernel_params."
    elif isinstance(kernel, str) and kernel in _NAMED:
        build, used = _NAMED[kernel]
        if "gamma" not in used and isinstance(kernels.RBF(gamma).gamma, tuple):
            raise ValueError(f"The {kernel} kernel has no gamma, but one per feature was given.")
        if kernel == "matern" and (unknown := set(more) - {"nu"}):
            raise ValueError(f'The matern kernel takes only "nu" in kernel_params; got {unknown}.')
        built = build(*(given[name] for name in used))
        advice = f"That kernel takes {', '.join(used) or 'no parameters'}."
    else:
        raise ValueError(
            f"kernel must be one of {', '.join(map(repr, _NAMED))}, an object from "
            f"trueridge.kernels or a callable; got {kernel!r}."
        )
    if more and "kernel_params" not in used:
        raise ValueError(f"kernel_params={more!r} would not reach kernel={kernel!r}. {advice}")
    for name in ("gamma", "degree", "coef0"):
        if name not in used and _is_given(name, given[name]):
            warn(f"{name}={given[name]!r} is ignored beside kernel={kernel!r}. {advice}")
    return built


def _is_given(name: str, value: object) -> bool:
    return not (value is None or np.all(value == _DEFAULTS[name]))


def kernel_of(estimator: Any) -> Kernel:
    """Build the kernel from an estimator's parameters."""
    e = estimator
    return make_kernel(e.kernel, e.gamma, e.degree, e.coef0, e.kernel_params)


def settings_of(estimator: Any, observer: Observer) -> Settings:
    """Check the parameters that steer the solver."""
    tol = estimator.tol
    solver = estimator.solver
    max_iter = estimator.max_iter
    check_tol(tol)
    if not (isinstance(solver, str) and solver in ("auto", "direct", "iterative")):
        raise ValueError(f'solver must be "auto", "direct" or "iterative"; got {solver!r}.')
    if max_iter is not None:
        max_iter = whole_number(max_iter, "max_iter", least=1)
    return Settings(float(tol), solver, max_iter, seed_of(estimator.random_state), observer)


def check_tol(tol: object) -> None:
    if isinstance(tol, bool) or not (isinstance(tol, Real) and 0 < float(tol) < np.inf):
        raise ValueError(f"tol must be a positive number; got {tol!r}.")


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def seed_of(random_state: object) -> int:
    """Return an integer as it is, and draw one from a generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return whole_number(random_state, "random_state", least=0)


def alphas_of(alpha: object, name: str = "alpha") -> Array:
    """Return one or several ridges as a vector."""
    values = np.atleast_1d(np.asarray(unmasked(alpha, name)))
    numeric = values.dtype.kind in "iuf" and values.ndim == 1 and values.size > 0
    if not (numeric and np.all((values >= 0) & (values.astype(float) <= LARGEST))):
        raise ValueError(
            f"{name} must be a number from 0 to {LARGEST:g}, or a list of them; got {alpha!r}."
        )
    return values.astype(np.float64)
