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
from tests.kernels.compositions import random_kernel, random_rows
from trueridge import KernelRidge, kernels
from trueridge._products import cpu
from trueridge._products.devices import open_cpu
from trueridge._products.precision import Precision
from trueridge._proof.dual import DualChecker
from trueridge._proof.models import PrimalModel
from trueridge._proof.primal import PrimalChecker
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._proof.whitening import whitening
from trueridge._solve.fit import fit
from trueridge._solve.grouping import propose_groups
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._gram import Gram

FIRST = np.arange(1)
MANY = settings(max_examples=3 * settings().max_examples)


def powers(low, high):
    return st.integers(low, high).map(lambda k: 10.0**k)


@st.composite
def cases(draw):
    """Return a kernel, rows with repeats and twins, queries near and far, targets and weights."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n = draw(st.sampled_from([1, 2, 5, 12, 30]))
    d = draw(st.sampled_from([1, 2, 4, 35]))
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
        mock.patch("trueridge._solve.plan.dense", lambda rows: rows),
    ):
        model = fitted(form(X), y, weights, kernel=kernel, **options)
        predictions = model.predict(form(Z))
        bounds = model.error_bound(form(Z))
    exact = oracle.predictions(kernel, X, y, Z, options["alpha"], weights, options["fit_intercept"])
    assert np.isfinite(predictions).all()
    assert np.all(oracle.distance(exact, predictions) <= bounds)
    assert np.all(bounds[4:][weights[:3] > 0] <= model.certificate_.bound * (1 + 1e-12))


@settings(max_examples=settings().max_examples // 2)
@given(
    seed=st.integers(0, 2**16), options=options, path=st.sampled_from(["fused", "tiled", "sparse"])
)
def test_the_true_error_is_within_the_bound_for_a_composed_kernel(seed, options, path):
    rng = np.random.default_rng(seed)
    kernel = random_kernel(rng)
    rows = random_rows(rng, 16)
    y = rng.normal(size=12)
    form = sparse.csr_array if path == "sparse" else np.asarray
    with (
        mock.patch.object(cpu, "WORTH_COMPILING", 0 if path == "fused" else np.inf),
        mock.patch("trueridge._solve.plan.dense", lambda rows: rows),
    ):
        model = fitted(form(rows[:12]), y, None, kernel=kernel, **options)
        predictions = model.predict(form(rows))
        bounds = model.error_bound(form(rows))
    alpha = options["alpha"]
    intercept = options["fit_intercept"]
    exact = oracle.predictions(kernel, rows[:12], y, rows, alpha, None, intercept)
    assert np.all(oracle.distance(exact, predictions) <= bounds)
    covered = bounds if model.certificate_.scope == "everywhere" else bounds[:12]
    assert np.all(covered <= model.certificate_.bound * (1 + 1e-12))


@MANY
@given(case=cases(), options=options, dtype=st.sampled_from([np.float64, np.float32]))
def test_the_true_error_is_within_the_bound_for_a_precomputed_kernel(case, options, dtype):
    kernel, X, Z, y, weights = case
    size = max(np.abs(kernel(X)).max(), 1e-300)
    K = (kernel(X) / size).astype(dtype)
    cross = (kernel(Z, X) / size).astype(dtype)
    cross[4:] = K[:3]
    model = fitted(K, y, weights, kernel="precomputed", **options)
    if model.certificate_.status == "uncertifiable":
        assert np.isinf(model.error_bound(cross)).all()
        # Only an alpha near the rounding of K, or a K that rounding has spoilt, is an excuse.
        A = K.astype(float) * np.sqrt(np.outer(weights, weights))
        rounding = np.finfo(dtype).eps * A.trace()
        spoilt = max(-np.linalg.eigvalsh(A)[0], np.abs(A - A.T).max()) > rounding / 2
        assert options["alpha"] <= 128 * rounding * (1 + 1e-6) or spoilt
        return
    exact = oracle.predictions(
        "precomputed", K, y, cross, options["alpha"], weights, options["fit_intercept"]
    )
    assert np.all(oracle.distance(exact, model.predict(cross)) <= model.error_bound(cross))
    assert np.all(model.error_bound(K)[weights > 0] <= model.certificate_.bound * (1 + 1e-6))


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
    problem = Problem(y[:, None], weights, np.array([alpha]), Trend(intercept))
    rng = np.random.default_rng(0)
    with mock.patch.object(cpu, "WORTH_COMPILING", 0), open_cpu(Resources(1, 10**9)) as device:
        best = fit(kernel, X, problem, Settings(), device).model
        if form == "primal":
            checker = PrimalChecker(X, problem, 10**5)
            if sharp:
                T = whitening(checker.design, checker.design.hessian(0.0), alpha, 0.01)
                checker = PrimalChecker(X, problem, 10**5, T)
            a = rng.normal(size=checker.coefficients.shape) * damage * np.abs(y).max()
            if isinstance(best, PrimalModel):
                b = best.intercept - checker.reduction.level
                a += np.vstack([best.coefficients, b])[: len(a)]
        else:
            gram = Gram.of(kernel, X)
            checker = DualChecker(gram, problem, propose_groups(gram, weights), device)
            a = rng.normal(size=checker.coefficients.shape) * damage
            a = (
                a * np.abs(y).max()
                if isinstance(best, PrimalModel)
                else best.coefficients * (1 + a)
            )
        checker.check(a, FIRST, None if sharp else np.inf)
        model, _ = checker.certify(damage)
        predictions = model.predict(Z, device)
        bounds = model.error_bound(Z, device)
    name = "precomputed" if form == "matrix" else kernel
    exact = oracle.predictions(name, X, y, Z, alpha, weights, intercept)
    assert np.all(oracle.distance(exact, predictions) <= bounds)


def test_the_bound_is_attained_when_the_error_lies_at_the_eigenvalue_alpha():
    """One row with k(x, x) = alpha makes every inequality in the proof an equality."""
    kernel = kernels.Polynomial(1.0, degree=1, coef0=0)
    X = np.array([[0.5]])
    problem = Problem(np.array([[3.0]]), np.ones(1), np.array([0.25]), Trend(constant=False))
    with open_cpu(Resources(1, 10**9)) as device:
        checker = DualChecker(Gram.of(kernel, X), problem, FIRST, device)
        bound = checker.check([[6.1]], FIRST).bound.at(2.0).item()
    error = 0.1 * kernel([[2.0]], X).item()  # the exact coefficient is 3/(0.25 + 0.25)
    assert error <= bound <= 1.001 * error


def test_the_primal_bound_is_attained_with_a_whitening():
    X = np.array([[1.0], [2.0], [2.0]])
    y = np.array([[1.0], [3.0], [1.5]])
    checker = PrimalChecker(
        X, Problem(y, np.ones(3), np.ones(1), Trend(constant=False)), 1000, [[0.1**0.5]]
    )
    checker.check([[1.1]], FIRST)
    model, _ = checker.certify(1e-3)
    with open_cpu(Resources(1, 10**9)) as device:
        assert 0.1 <= model.error_bound(X[:1], device) <= 0.1001  # the exact weight is 10/(9 + 1)


@settings(max_examples=settings().max_examples // 4)
@given(
    kind=st.sampled_from([kernels.RBF, kernels.Laplacian, kernels.Matern]),
    seed=st.integers(0, 2**16),
    features=st.sampled_from([1, 3]),
    offset=st.sampled_from([0.0, 1.7e9]),
    options=options,
)
def test_the_bound_holds_across_tiles_with_reordering_and_skipping(
    kind, seed, features, offset, options
):
    """Distant clusters make K block diagonal to 1e-200, so the oracle can solve one at a time."""
    rng = np.random.default_rng(seed)
    kernel = kind(1.0)
    size = 75
    count = 30
    clusters = rng.normal(size=(count, size, features)) + offset
    clusters[..., 0] += 500 * np.arange(count)[:, None]
    clusters[:, 1] = clusters[:, 0]
    y = rng.normal(size=(count, size))
    weights = rng.integers(0, 30, (count, size)) / 7
    X = clusters.reshape(-1, features)
    order = rng.permutation(count * size)
    options |= {
        "fit_intercept": False,
        "solver": "iterative",
        "max_iter": options["max_iter"] or 30,
    }
    model = fitted(X[order], y.ravel()[order], weights.ravel()[order], kernel=kernel, **options)
    with open_cpu(Resources(1, 10**9)) as device:
        gram = Gram.of(kernel, model._fitted.predictor.centres)
        assert device.capabilities(gram).density[Precision.DOUBLE] < 0.5
    one = rng.integers(count)
    Z = clusters[one, :8] + rng.normal(size=(8, features)) * rng.choice([0, 1], (8, 1))
    exact = oracle.predictions(kernel, clusters[one], y[one], Z, options["alpha"], weights[one])
    assert np.all(oracle.distance(exact, model.predict(Z)) <= model.error_bound(Z))


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_extended_precision_certifies_past_the_floor_of_doubles(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250, 2))
    y = rng.normal(size=250)
    alpha = {"rbf": 2e-7}.get(kernel, 3e-5)
    rows, name = (X, kernels.RBF(0.5)) if kernel == "rbf" else (kernels.RBF(0.5)(X), kernel)
    with mock.patch("trueridge._solve.refine.needs_finer_product", return_value=False):
        assert fitted(rows, y, None, kernel=kernel, alpha=alpha).certificate_.status == (
            "precision_floor"
        )
    model = fitted(rows, y, None, kernel=kernel, alpha=alpha)
    assert model.certificate_.status == "certified"
    exact = oracle.predictions(name, rows, y, rows[:9], alpha)
    assert np.all(oracle.distance(exact, model.predict(rows[:9])) <= model.error_bound(rows[:9]))
