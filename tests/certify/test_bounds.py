"""A bound is never wrong: against ball arithmetic, whatever the solver did."""

import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests import oracle
from trueridge import KernelRidge, kernels
from trueridge._backends import cpu
from trueridge._backends.registry import open_cpu
from trueridge._backends.resources import Resources
from trueridge._certify.primal import PrimalCertifier
from trueridge._certify.problem import Problem
from trueridge._solve.fit import DualFit, fit
from trueridge._solve.models import DualModel, PrimalModel
from trueridge._solve.settings import Settings
from trueridge.kernels._custom import Precomputed

MANY = settings(max_examples=3 * settings().max_examples)


def powers(low, high):
    return st.integers(low, high).map(lambda k: 10.0**k)


@st.composite
def cases(draw):
    """Return a kernel, rows with repeats and twins, queries near and far, targets and weights."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n, d = draw(st.sampled_from([1, 2, 5, 12, 30])), draw(st.sampled_from([1, 2, 4, 35]))
    scale = draw(st.sampled_from([1.0, 1.0, 1e-8, 1e5]))
    points = scale * (rng.normal(size=(n + 4, d)) + draw(st.sampled_from([0, 0, 3, 1.7e9])))
    if draw(st.booleans()):
        points[n // 2 : n] = points[: n - n // 2] * (1 + draw(st.sampled_from([0, 1e-15, 1e-7])))
    points[-1] *= 30
    gamma = (
        draw(powers(-4, 2)) / scale**2 / d * rng.uniform(0.5, 2, draw(st.sampled_from([None, d])))
    )
    kernel = draw(
        st.sampled_from(
            [
                kernels.RBF(gamma),
                kernels.Laplacian(gamma * scale),
                *(kernels.Matern(gamma, nu) for nu in (0.5, 1.5, 2.5)),
                kernels.Polynomial(gamma, degree=3, coef0=rng.integers(2)),
                kernels.Linear(),
                kernels.Linear(),
                kernels.Cosine(),
                kernels.Chi2(gamma * scale),
            ]
        )
    )
    if isinstance(kernel, kernels.Chi2):
        points = np.abs(points)
    y = (rng.normal(size=n) + draw(st.sampled_from([0, 0, 1e6]))) * draw(
        st.sampled_from([1.0, 1.0, 1e-200, 1e80])
    )
    weights = [np.ones(n), rng.integers(0, 4, n) + np.eye(n)[0], 10 ** rng.uniform(-6, 6, n)]
    return (
        kernel,
        points[:n],
        np.vstack([points[n:], points[: min(n, 3)]]),
        y,
        draw(st.sampled_from(weights)),
    )


options = st.fixed_dictionaries(
    {
        "alpha": powers(-14, 4),
        "fit_intercept": st.booleans(),
        "tol": powers(-15, 0),
        "solver": st.sampled_from(["auto", "iterative"]),
        "max_iter": st.sampled_from([None, 1, 3]),
    }
)


def fitted(X, y, weights, **parameters):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = KernelRidge(n_jobs=1, **parameters).fit(X, y, weights)
    proof = model.certificate_
    assert (proof.status == "certified") == (not caught) == (proof.bound <= proof.tolerance).all()
    return model


@MANY
@given(case=cases(), options=options, path=st.sampled_from(["fused", "tiled", "sparse"]))
def test_the_true_error_is_within_the_bound(case, options, path):
    kernel, X, Z, y, weights = case
    form = sparse.csr_array if path == "sparse" else np.asarray
    with (
        mock.patch.object(cpu, "WORTH_COMPILING", 0 if path == "fused" else np.inf),
        mock.patch("trueridge._solve.fit.dense", lambda rows: rows),
    ):
        model = fitted(form(X), y, weights, kernel=kernel, **options)
        predictions, bounds = model.predict(form(Z)), model.error_bound(form(Z))
    exact = oracle.predictions(kernel, X, y, Z, options["alpha"], weights, options["fit_intercept"])
    assert np.isfinite(predictions).all()
    assert np.all(oracle.distance(exact, predictions) <= bounds)
    assert np.all(bounds[4:] <= model.certificate_.bound * (1 + 1e-12))


@MANY
@given(case=cases(), options=options, dtype=st.sampled_from([np.float64, np.float32]))
def test_the_true_error_is_within_the_bound_for_a_precomputed_kernel(case, options, dtype):
    kernel, X, Z, y, weights = case
    size = max(np.abs(kernel(X)).max(), 1e-300)
    K, cross = (kernel(X) / size).astype(dtype), (kernel(Z, X) / size).astype(dtype)
    cross[4:] = K[:3]
    model = fitted(K, y, weights, kernel="precomputed", **options)
    if model.certificate_.status == "uncertifiable":
        assert np.isinf(model.error_bound(cross)).all()
        return
    exact = oracle.predictions(
        "precomputed", K, y, cross, options["alpha"], weights, options["fit_intercept"]
    )
    assert np.all(oracle.distance(exact, model.predict(cross)) <= model.error_bound(cross))
    assert np.all(model.error_bound(K) <= model.certificate_.bound * (1 + 1e-6))


@MANY
@given(
    case=cases(),
    alpha=powers(-8, 3),
    intercept=st.booleans(),
    damage=powers(-15, 1),
    sharp=st.booleans(),
    form=st.sampled_from(["dual", "matrix", "primal"]),
)
def test_corrupted_coefficients_get_a_valid_bound(case, alpha, intercept, damage, sharp, form):
    kernel, X, Z, y, weights = case
    kernel = kernels.Linear() if form == "primal" else kernel
    if form == "matrix":
        kernel, X, Z = Precomputed(), kernels.RBF()(X), kernels.RBF()(Z, X)
    problem, rng = (
        Problem(y[:, None], weights, np.array([alpha]), intercept),
        np.random.default_rng(0),
    )
    with mock.patch.object(cpu, "WORTH_COMPILING", 0), open_cpu(Resources(1, 10**9)) as backend:
        if form == "primal":
            certifier = PrimalCertifier(X, problem, 10**5)
            a = rng.normal(size=(len(certifier.gram), 1)) * damage * np.abs(y).max()
            if isinstance(best := fit(kernel, X, problem, Settings(), backend).model, PrimalModel):
                a += np.vstack([best.coefficients, best.intercept])[: len(a)]
        else:
            fitting = DualFit(kernel, X, problem, Settings(), backend)
            best, certifier, problem = fitting.solve().model, fitting.certifier, fitting.problem
            a = best.coefficients * (1 + damage * rng.normal(size=best.coefficients.shape))
        if sharp:
            certifier.sharpen()
        verdict = certifier.judge(problem, a, leeway=0.0 if sharp else np.inf)
        if form == "primal":
            model = PrimalModel(certifier.centre, a[: X.shape[1]], verdict.intercept, verdict.bound)
        else:
            parts = best.centres, best.weights, a, verdict.intercept, verdict.bound
            model = DualModel(kernel, *parts)
        predictions, bounds = model.predict(Z, backend), model.error_bound(Z, backend)
    name = "precomputed" if form == "matrix" else kernel
    exact = oracle.predictions(name, X, y, Z, alpha, weights, intercept)
    assert np.all(oracle.distance(exact, predictions) <= bounds)


def test_the_bound_is_attained_when_the_error_lies_at_the_eigenvalue_alpha():
    """One row with k(x, x) = alpha makes every inequality in the proof an equality."""
    kernel, X = kernels.Polynomial(1.0, degree=1, coef0=0), np.array([[0.5]])
    problem = Problem(np.array([[3.0]]), np.ones(1), np.array([0.25]), intercept=False)
    with open_cpu(Resources(1, 10**9)) as backend:
        certifier = DualFit(kernel, X, problem, Settings(), backend).certifier
        bound = certifier.judge(problem, np.array([[6.1]])).bound.at(2.0).item()
    error = 0.1 * kernel([[2.0]], X).item()  # the exact coefficient is 3/(0.25 + 0.25)
    assert error <= bound <= 1.001 * error


def test_the_primal_bound_is_attained_up_to_its_eigenvalue_estimate():
    X, y = np.array([[1.0], [2.0], [2.0]]), np.array([[1.0], [3.0], [1.5]])
    problem = Problem(y, np.ones(3), np.ones(1), intercept=False)
    certifier = PrimalCertifier(X, problem, 1000)
    assert certifier.sharpen()
    bound = certifier.judge(problem, np.array([[1.1]])).bound.at(1.0).item()
    assert 0.1 <= bound <= 0.201  # the exact weight is 10/(9 + 1)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_extended_precision_certifies_past_the_floor_of_doubles(kernel):
    rng = np.random.default_rng(0)
    X, y, alpha = rng.normal(size=(250, 2)), rng.normal(size=250), {"rbf": 2e-7}.get(kernel, 3e-5)
    rows, name = (X, kernels.RBF(0.5)) if kernel == "rbf" else (kernels.RBF(0.5)(X), kernel)
    with mock.patch("trueridge._certify.dual.DualCertifier.sharpen", return_value=False):
        assert fitted(rows, y, None, kernel=kernel, alpha=alpha).certificate_.status == (
            "precision_floor"
        )
    model = fitted(rows, y, None, kernel=kernel, alpha=alpha)
    assert model.certificate_.status == "certified"
    exact = oracle.predictions(name, rows, y, rows[:9], alpha)
    assert np.all(oracle.distance(exact, model.predict(rows[:9])) <= model.error_bound(rows[:9]))
