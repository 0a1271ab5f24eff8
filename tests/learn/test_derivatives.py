"""The objective and its derivatives, against brute force and finite differences."""

import numpy as np
import pytest
from scipy import sparse

from trueridge import kernels
from trueridge._learn.objective import BlockFit, Targets, Totals
from trueridge._learn.scales import ScaledFamily
from trueridge._learn.warped import WarpedFamily
from trueridge._products.fused import learning
from trueridge._proof.trend import Trend

N = 24
rng = np.random.default_rng(0)
X = np.column_stack([rng.uniform(0.1, 2, (N, 3)), rng.integers(0, 2, N), rng.integers(0, 3, N)])
EVERY_ROW = np.arange(N)


def objective(A, targets, likelihood):
    """Refit without each group. An intercept leaves only the contrasts of y to be explained."""
    y = targets.y
    groups = EVERY_ROW if targets.groups is None else targets.groups
    residuals = np.empty_like(y)
    for group in np.unique(groups):
        out = groups == group
        kept = groups != group
        ones = np.ones((N, int(targets.trend.constant)))
        corner = np.zeros((ones.shape[1],) * 2)
        system = np.block([[A[kept][:, kept], ones[kept]], [ones[kept].T, corner]])
        solution = np.linalg.solve(system, np.pad(y[kept], [(0, ones.shape[1]), (0, 0)]))
        residuals[out] = y[out] - np.hstack([A[out][:, kept], ones[out]]) @ solution
    C = np.diff(np.eye(N), axis=0) if targets.trend.constant else np.eye(N)
    energy = np.vdot(C @ y, np.linalg.solve(C @ A @ C.T, C @ y))
    marginal = np.log(energy) + np.linalg.slogdet(C @ A @ C.T)[1] / len(C)
    loss = np.sum(targets.weights[:, None] * residuals**2)
    return likelihood * marginal + (1 - likelihood) * np.log(loss)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("groups", [None, EVERY_ROW % 5])
@pytest.mark.parametrize("likelihood", [0, 0.3, 1])
def test_the_derivative_is_that_of_refitting_without_each_row(intercept, groups, likelihood):
    rng = np.random.default_rng(1)
    targets = Targets(rng.normal(3, size=(N, 2)), rng.uniform(0.5, 2, N), groups, Trend(intercept))
    A = kernels.RBF(0.5)(X) + np.diag(0.1 / targets.weights)
    change = rng.normal(size=(N, N))
    change = 1e-7 * (change + change.T)
    fit = BlockFit(A.copy(), targets)
    wanted = objective(A + change, targets, likelihood) - objective(A - change, targets, likelihood)
    found = np.vdot(fit.derivative(Totals.of([fit]), likelihood), 2 * change)
    assert found == pytest.approx(wanted, rel=1e-5)


FAMILIES = {
    "warped": lambda: WarpedFamily(X, np.array([0, 2, 3, 3, 7])),
    "gaussian": lambda: ScaledFamily(kernels.RBF(), X),
    "sparse": lambda: ScaledFamily(kernels.Matern(nu=1.5), sparse.csr_array(X)),
    "rough": lambda: ScaledFamily(kernels.Matern(nu=0.5) + kernels.Laplacian(), X),
    "inner": lambda: ScaledFamily(kernels.Polynomial() * kernels.Chi2().on([0, 1]), X),
    "groups": lambda: ScaledFamily(kernels.Linear().on([0]) + 2 * kernels.Linear().on([1, 2]), X),
    "charts": lambda: ScaledFamily(
        kernels.Periodic(1.3).on([2, 4]) * kernels.Laplacian().on_sphere().on([0, 1])
        + kernels.RBF().on_sphere().on([1, 2])
        + kernels.Constant(3.0),
        X,
    ),
}


def somewhere(family, size=0.3):
    rng = np.random.default_rng(2)
    return {name: size * rng.normal(size=each.shape) for name, each in family.parameters.items()}


@pytest.mark.parametrize("name", FAMILIES)
def test_derivatives_by_parameters_match_finite_differences(name):
    family = FAMILIES[name]()
    rng = np.random.default_rng(3)
    values = somewhere(family)
    W = rng.normal(size=(N, N))
    W += W.T
    found = family.block(values, EVERY_ROW)[1](W.copy())
    assert found.keys() == values.keys()
    for key, value in values.items():
        step = 1e-4 * rng.normal(size=np.shape(value))
        up, down = (family.block(values | {key: value + s}, EVERY_ROW)[0] for s in (step, -step))
        wanted = np.vdot(W, up - down)
        assert np.vdot(found[key], 2 * step) == pytest.approx(wanted, rel=1e-4, abs=1e-9), key


@pytest.mark.parametrize("name", FAMILIES)
def test_the_kernel_that_is_returned_is_the_one_that_was_learnt(name):
    family = FAMILIES[name]()
    values = somewhere(family)
    rows = family.embedding(values)(X) if name == "warped" else X
    np.testing.assert_allclose(
        family.kernel(values)(rows), family.block(values, EVERY_ROW)[0], atol=1e-7
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-3)])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (33, 5), (64, 8)])
def test_compiled_absolute_distances_equal_brute_force(rows, columns, dtype, tolerance):
    rng = np.random.default_rng(0)
    U = rng.normal(size=(rows, columns)).round(1).astype(dtype)
    S = rng.normal(size=(rows, rows))
    differences = U[:, None].astype(float) - U
    np.testing.assert_allclose(
        learning.distances(U), np.abs(differences).sum(axis=2), atol=tolerance
    )
    expected = np.einsum("ji,ijk->ik", S, np.sign(differences))
    np.testing.assert_allclose(learning.signed_sums(S, U), expected, atol=tolerance)
