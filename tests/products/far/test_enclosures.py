"""Whole products through deep trees of tiny leaves, against ball arithmetic."""

import numpy as np
import pytest
from flint import arb, arb_mat

from tests import oracle
from tests.products.far import layouts
from trueridge._arrays import UNIT
from trueridge._products.devices import open_cpu
from trueridge._products.enclosure import KernelEncloser
from trueridge._products.far.matrix import FarMatrix
from trueridge._products.far.near import Panels
from trueridge._products.far.passes import Passes
from trueridge._products.far.repeats import MANY, Repeats
from trueridge._products.far.scope import Shape, Summands
from trueridge._products.far.tree import Grid, Tree
from trueridge._products.precision import Precision
from trueridge._system.resources import Resources
from trueridge.kernels import RBF, Constant, Laplacian, Linear, Matern, Periodic
from trueridge.kernels._gram import Gram

SHAPES = {1: Shape(4, 1, 40, 0), 2: Shape(6, 1, 26, 0), 3: Shape(8, 1, 7, 0)}
N = 256

CASES = {
    "line": (Matern(30.0, 0.5), layouts.uniform(N, 1)),
    "Unix times": (RBF(1e-3), layouts.uniform(N, 1) * 300 + 1.7e9),
    "lattice": (Matern(1.0, 0.5), layouts.lattice(N, 2)),
    "clusters": (Matern(1e3, 0.5), layouts.clusters(N, 1)),
    "lines": (RBF([40.0, 7.0]), layouts.lines(N, 2)),
    "repeats": (Matern(20.0), layouts.repeats(N, 2)),
    "a gamma of 0": (Matern([3.0, 0.0, 50.0]), layouts.uniform(N, 3)),
    "narrow": (RBF(3e3), layouts.uniform(N, 2)),
    "default gamma": (RBF(), layouts.uniform(N, 3) * 3),
    "lattice in space": (Matern(9.0, 0.5), layouts.lattice(N, 3)),
    "sphere": (Laplacian(3.0).on_sphere(), layouts.globe(N)),
    "circle": (Periodic(0.3, 5.0), layouts.uniform(N, 1)),
    "sum": (
        0.1 * (RBF(50.0).on([0]) + Constant(3.0)) + Matern(9.0, 0.5).on([1]) * Constant(7.0),
        layouts.repeats(N, 2),
    ),
}


@pytest.fixture
def cpu():
    with open_cpu(Resources(1, 10**9)) as opened:
        yield opened


def far(kernel, X, cpu):
    return FarMatrix(Summands.of(kernel, X), X, SHAPES, cpu.pool, cpu.resources)


def enclose(matrix, V, allowance):
    return matrix.enclose(V, np.broadcast_to(allowance, V.shape[1]), np.inf)


@pytest.mark.parametrize("name", CASES)
def test_products_are_within_their_bounds(name, cpu):
    """A lone 1 picks out single entries, whose errors cannot cancel."""
    kernel, X = CASES[name]
    rng = np.random.default_rng(0)
    picked = rng.choice(len(X), 3, replace=False)
    V = np.column_stack([np.eye(len(X))[:, picked], np.ones(len(X)), rng.normal(size=len(X))])
    with oracle.precision(200):
        entries = oracle.gram(kernel, X[picked], X)
    matrix = far(kernel, X, cpu)
    sums = entries * arb_mat(oracle.balls(V[:, 3:]))
    for allowance in (1e-3, 0.0):
        found = enclose(matrix, V, allowance * np.abs(V).sum(axis=0))
        error = oracle.distance(entries.transpose(), found.high[:, :3])
        assert np.all(error <= found.error[:, :3])
        assert np.all(oracle.distance(sums, found.high[picked, 3:]) <= found.error[picked, 3:])
        if allowance:
            assert np.max(error / found.error[:, :3]) > 0.005
        elif matrix.parts.dimensions < 3:
            assert found.error[:, :3].max() < 2e-10


@pytest.mark.parametrize(
    ("kernel", "X"),
    [
        (Periodic(24.0, 5.0), 12 * layouts.uniform(N, 1)),
        (Matern(1e6, 0.5).on_sphere(), [100, 30] + 0.1 * layouts.uniform(N, 2)),
    ],
    ids=["circle", "sphere"],
)
def test_rows_that_a_chart_rounds_to_one_point_keep_their_own_errors(kernel, X, cpu):
    [summand] = Summands.of(kernel, X).summands
    beside = X.copy()
    beside[:, 0] = np.nextafter(X[:, 0], np.inf)
    twin = np.flatnonzero(np.all(summand.points(X) == summand.points(beside), axis=1))[0]
    rows = np.vstack([X[twin], beside[twin], X, np.tile(X[-1], (MANY, 1))])
    V = np.zeros((len(rows), 1))
    V[:2, 0] = 1, -1
    found = enclose(far(kernel, rows, cpu), V, 0.0)
    with oracle.precision(200):
        exact = oracle.gram(kernel, rows, rows[:2]) * arb_mat(oracle.balls(V[:2]))
    assert 1e-3 < np.max(oracle.distance(exact, found.high) / found.error) <= 1


@pytest.mark.parametrize("size", [1e-300, 1e-320, 1e290, 0.0])
def test_vectors_may_have_any_size(size, cpu):
    kernel, X = CASES["line"]
    V = np.random.default_rng(0).normal(size=(N, 1)) * size
    found = enclose(far(kernel, X, cpu), V, 0.0)
    error = oracle.distance(
        oracle.gram(kernel, X[:4], X) * arb_mat(oracle.balls(V)), found.high[:4]
    )
    assert np.all(error <= found.error[:4])
    assert found.error.max() <= 1e-10 * size + 1e-321


def test_the_bound_follows_the_decay_of_the_kernel(cpu):
    def largest_error(n):
        X = np.arange(n, dtype=float)[:, None]
        return enclose(far(Matern(0.1), X, cpu), np.ones((n, 1)), 0.0).error.max()

    assert largest_error(3000) < 1.5 * largest_error(300) < 4000 * UNIT


def test_the_rounding_of_the_passes_is_within_its_running_bound(cpu):
    X = layouts.clusters(150, 1)
    degree = 24
    rng = np.random.default_rng(0)
    grid = Grid.of(X, np.ones(1), 4)
    v = rng.normal(size=(len(X), 1))
    tree = Tree(grid, 6)
    panels = Panels.of(tree)
    local = tree.local(grid, panels.rows, panels.leaf[:, None])
    passes = Passes(tree, panels, local, degree, 0, 2**16)
    corner = (arb(X.min()) / grid.side).floor() * grid.side
    places = [2 * (arb(x) - corner) / tree.sides[0] - 1 for x in X[:, 0]]
    T = arb_mat([[s.chebyshev_t(m) for m in range(degree + 1)] for s in places])

    M = passes.moments(panels.pack(v), cpu.pool)
    sums = np.r_[0, np.abs(v[tree.order]).cumsum()]
    masses = (sums[tree.stop] - sums[tree.start])[:, None]
    error = oracle.distance(T.transpose() * arb_mat(v.tolist()), M[0, 0])
    assert 1e-4 < np.max(error / passes.moment_errors(M, masses, cpu.pool)[0, 0]) <= 1

    L = np.zeros(M.shape)
    L[0, 0] = rng.normal(size=degree + 1)
    exact = T * arb_mat(oracle.balls(L[0, 0]))
    error = oracle.distance(exact, panels.unpack(passes.values(L, cpu.pool)))[tree.order, 0]
    holds = (tree.start[:, None] <= np.arange(len(X))) & (np.arange(len(X)) < tree.stop[:, None])
    assert 1e-4 < np.max(error / (passes.value_errors(L)[:, 0] @ holds)) <= 1


def test_copies_of_a_point_are_summed_with_one_rounding():
    V = np.random.default_rng(0).normal(size=(999, 1))
    V[-1] = -V[:-1].sum()
    repeats = Repeats(np.ones((len(V), 2)))
    exact = arb_mat([[sum(map(arb, V[:, 0]))]])
    merged = repeats.merged(V)
    assert oracle.distance(exact, merged) <= UNIT * np.abs(merged) + repeats.error(V) < 1e-20


@pytest.mark.parametrize(
    ("precision", "error"), [(Precision.SINGLE, 1e-5), (Precision.DOUBLE, 1e-9)]
)
def test_a_solvers_product_is_accurate(precision, error, cpu):
    kernel, X = CASES["repeats"]
    V = np.random.default_rng(0).normal(size=(N, 18))
    product = far(kernel, X, cpu).product(precision, Gram.of(kernel, X).block)
    exact = kernel(X) @ V
    np.testing.assert_allclose(product.apply(V), exact, rtol=0, atol=error * np.abs(exact).max())


def test_every_entry_is_taken_if_the_far_field_is_too_rough(cpu):
    kernel, X = CASES["line"]
    V = np.ones((N, 1))
    direct = KernelEncloser(np.ones(N), cpu.methods(Gram.of(kernel, X)))
    encloser = far(kernel, X, cpu).encloser(direct)
    assert np.ptp(encloser.enclose(V, 1e-8).error) > 0
    assert np.array_equal(encloser.enclose(V, 1e-14).error, direct.enclose(V, 1e-14).error)


class Cauchy(RBF):
    def profile(self, t, xp):
        return 1.0 / (t + 1.0)


@pytest.mark.parametrize(
    "kernel",
    [
        RBF(),
        Laplacian().on([0, 1]),
        RBF().on([0]) * RBF().on([1]),
        (RBF().on([0]) * RBF().on([1]) + Constant(1.0)) * Constant(2.0),
        RBF().on([0]) + Linear(),
        RBF(1e24).on_sphere().on([0, 1]),
        Cauchy().on([0]),
    ],
    ids=repr,
)
def test_kernels_outside_the_proof_are_refused(kernel):
    assert Summands.of(kernel, layouts.uniform(5, 4)) is None
