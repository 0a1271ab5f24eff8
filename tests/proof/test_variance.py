"""The bounds on a variance hold against ball arithmetic, whatever vectors they are given."""

import numpy as np
import pytest
from flint import arb, arb_mat
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import oracle
from trueridge import kernels
from trueridge._products.cpu import Cpu
from trueridge._products.devices import open_cpu
from trueridge._products.enclosure import KernelEncloser, Method
from trueridge._proof import factorised
from trueridge._proof.amplitude import in_units_of_y
from trueridge._proof.problem import ProofError
from trueridge._proof.rounding import Bounds
from trueridge._proof.trend import Trend
from trueridge._proof.variance import Process, VarianceChecker
from trueridge._system.resources import Resources
from trueridge.kernels._gram import Gram

KERNELS = [
    kernels.RBF(),
    kernels.RBF(1e-3),
    kernels.Laplacian(0.3),
    kernels.Matern(2.0, nu=0.5),
    kernels.Linear(),
    kernels.Polynomial(degree=3),
    kernels.Tanimoto(),
    1e-100 * kernels.Cosine(),
    1e9 * kernels.Periodic(2.0).on([0]) * kernels.Matern() + kernels.Linear().on([1]),
]


@pytest.fixture(scope="module")
def cpu():
    with open_cpu(Resources.of(1)) as device:
        yield device


def exact(process, Z):
    """Return the variances as balls, and the best vectors rounded to doubles."""
    kernel = process.gram.kernel
    X = process.gram.centres
    n = process.gram.size
    A = oracle.gram(kernel, X, X).tolist()
    B = oracle.gram(kernel, X, Z).tolist()
    for i, weight in enumerate(process.weights):
        A[i][i] += arb(process.alpha) / arb(weight)
    if process.trend.constant:
        A = [[*row, 1] for row in A] + [[1] * n + [0]]
        B = [*B, [1] * len(Z)]
    V = arb_mat(A).solve(arb_mat(B))
    left = oracle.gram(kernel, Z, Z) - arb_mat(B).transpose() * V
    return [left[j, j] for j in range(len(Z))], np.array(V.tolist()[:n], dtype=float)


def assert_encloses(checker, variances, amplitude=1.0):
    scaled = in_units_of_y(checker.deviations(), Bounds(amplitude, amplitude))
    for low, high, variance in zip(*scaled, variances, strict=True):
        assert low == 0 or arb(low) ** 2 <= variance * arb(amplitude) ** 2
        assert high == np.inf or arb(high) ** 2 >= variance * arb(amplitude) ** 2


def small_problem(seed, kernel, alpha, intercept, rows=9):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    weights = 10 ** rng.uniform(-2, 2, rows)
    Z = np.vstack([X[:1], X[-1:] + 1e-9, rng.normal(size=(2, 3)) * [[1], [30]]])
    return Process(Gram.of(kernel, X), weights, alpha, Trend(intercept), 0.0), Z


FAULTS = {
    "none": lambda V, rng: V,
    "last digits": lambda V, rng: V * (1 + 1e-15 * rng.normal(size=V.shape)),
    "slightly off": lambda V, rng: V + 1e-7 * rng.normal(size=V.shape),
    "shrunk": lambda V, rng: V * (1 - 1e-4),
    "grown": lambda V, rng: V * (1 + 1e-4),
    "another point's": lambda V, rng: V[:, ::-1],
    "zero": lambda V, rng: 0 * V,
    "tiny": lambda V, rng: 1e-310 * V,
    "huge": lambda V, rng: 10 ** rng.uniform(5, 300) * rng.normal(size=V.shape),
    "NaN": lambda V, rng: np.where(rng.random(V.shape) < 0.1, np.nan, V),
    "infinite": lambda V, rng: np.where(rng.random(V.shape) < 0.1, np.inf, V),
}


@settings(max_examples=settings().max_examples // 2)
@given(
    st.integers(0, 2**32),
    st.sampled_from(KERNELS),
    st.sampled_from([1e-200, 1e-16, 1e-10, 1e-3, 1.0, 1e30]),
    st.booleans(),
    st.sampled_from([1, 2, 9]),
)
def test_bounds_hold_for_any_vectors(cpu, seed, kernel, alpha, intercept, rows):
    process, Z = small_problem(seed, kernel, alpha, intercept, rows)
    with oracle.precision(4000):
        variances, best = exact(process, Z)
        rng = np.random.default_rng(seed)
        points = np.arange(4)
        checker = VarianceChecker(process, Z)
        for fault in FAULTS.values():  # the checker keeps the tightest, so one failure would stay
            V = fault(best, rng)
            some = rng.permutation(rows)[: rows // 2 + 1]
            checker.check(points, V, 0.0, cpu)
            checker.check_above(points, V, cpu)
            checker.check_above(points, V[some], cpu, some)
        assert_encloses(checker, variances)
        assert_encloses(checker, variances, amplitude=1e-170)


@pytest.mark.parametrize(("intercept", "rows"), [(False, 9), (True, 9), (True, 260)])
def test_the_best_vectors_give_tight_bounds(cpu, intercept, rows):
    """260 rows take the compiled product, and more than one strip of the plain one."""
    process, Z = small_problem(0, kernels.Laplacian(0.3), 1e-3, intercept, rows)
    with oracle.precision(200):
        variances, best = exact(process, Z)
    both = VarianceChecker(process, Z)
    above = VarianceChecker(process, Z)
    both.check(np.arange(4), best, 0.0, cpu)
    above.check_above(np.arange(4), best, cpu)
    for checker in (both, above):
        assert_encloses(checker, variances)
    deviations = np.sqrt([float(variance) for variance in variances])
    np.testing.assert_allclose(both.deviations(), [deviations] * 2, rtol=1e-8)
    np.testing.assert_allclose(above.deviations(), [0 * deviations, deviations], rtol=1e-6)


def test_the_lower_bound_is_attained(cpu):
    """With K far below alpha, the residual's whole norm counts."""
    process = Process(
        Gram.of(kernels.RBF(1.0), np.zeros((1, 1))), np.array([4.0]), 1e6, Trend(constant=False), 0
    )
    checker = VarianceChecker(process, np.zeros((1, 1)))
    checker.check(np.arange(1), np.zeros((1, 1)), 0.0, cpu)
    assert 1 - checker.deviations()[0] ** 2 == pytest.approx(1 / (1 + 1e6 / 4), rel=1e-4)


@pytest.mark.parametrize("rows", [[0, 0], [8, -1]])
def test_a_row_cannot_be_observed_twice(cpu, rows):
    checker = VarianceChecker(*small_problem(0, kernels.RBF(), 1.0, False))
    with pytest.raises(ProofError, match="observed twice"):
        checker.check_above(np.arange(4), np.ones((2, 4)), cpu, np.array(rows))


def test_vectors_of_the_wrong_shape_are_refused(cpu):
    checker = VarianceChecker(*small_problem(0, kernels.RBF(), 1.0, False))
    with pytest.raises(ProofError, match="shape"):
        checker.check(np.arange(4), np.ones((9, 1)), 0.0, cpu)


def test_a_wrong_product_is_caught(cpu, monkeypatch):
    def encloser(self, gram):
        wrong = Method(1e-15, lambda V: 0.999 * self.tiling(gram).sums(V))
        return KernelEncloser(gram.magnitude(), [wrong])

    monkeypatch.setattr(Cpu, "encloser", encloser)
    checker = VarianceChecker(*small_problem(0, kernels.RBF(), 1.0, False))
    with pytest.raises(ProofError, match="disagrees"):
        checker.check(np.arange(4), np.ones((9, 4)), 0.0, cpu)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from(KERNELS),
    st.sampled_from([1e-7, 1e-3, 1.0, 1e9]),
    st.booleans(),
    st.sampled_from([0.0, 1.0]),
)
def test_triangular_solves_are_never_too_small(cpu, seed, kernel, alpha, intercept, allowed):
    process, Z = small_problem(seed, kernel, alpha, intercept)
    if factor := factorised.FactorisedProcess.of(process, cpu):
        checker = VarianceChecker(process, Z)
        rounding = factor.check_above(checker, np.arange(len(Z)), allowed, cpu)
        variances = exact(process, Z)[0]
        assert_encloses(checker, variances)
        excess = checker.variances().upper - np.array(variances, dtype=float)
        assert np.all(excess <= 2 * rounding)
    else:
        assert alpha < 1e-6 * np.max(process.gram.diagonal() * process.weights)


@pytest.mark.parametrize("broken", ["cholesky", "_solved"])
def test_a_wrong_factor_or_solve_is_caught(cpu, broken, monkeypatch):
    def spoilt(A, *rest):
        result = honest(A, *rest)
        (result if rest else A)[:] *= 1 + 1e-9
        return result

    honest = getattr(factorised, broken)
    monkeypatch.setattr(factorised, broken, spoilt)
    process, Z = small_problem(0, kernels.RBF(), 0.1, intercept=False)
    checker = VarianceChecker(process, Z)
    with pytest.raises(ProofError):
        factorised.FactorisedProcess.of(process, cpu).check_above(checker, np.arange(4), 1.0, cpu)


def test_a_second_solve_tightens_the_bound_and_is_checked(cpu, monkeypatch):
    def rounding(allowed):
        return factor.check_above(VarianceChecker(process, Z), np.arange(4), allowed, cpu)

    def spoilt(*arguments, trans=0, **options):
        return honest(*arguments, trans=trans, **options) * (1 + 1e-9 * bool(trans))

    process, Z = small_problem(0, kernels.RBF(), 1e-3, intercept=False)
    factor = factorised.FactorisedProcess.of(process, cpu)
    assert rounding(0.0).sum() < rounding(1.0).sum() / 10
    honest = factorised.solve_triangular
    monkeypatch.setattr(factorised, "solve_triangular", spoilt)
    with pytest.raises(ProofError):
        rounding(0.0)
