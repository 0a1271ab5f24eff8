"""Whatever goes wrong outside the checker ends in a valid bound or in an error."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import sparse

from tests import oracle
from trueridge import KernelRidge, kernels
from trueridge._products.cpu import Cpu
from trueridge._products.devices import open_cpu
from trueridge._products.fused.compiler import KernelSweep
from trueridge._products.precision import Storage
from trueridge._proof.dual import DualChecker
from trueridge._proof.models import CHECKED_BATCH
from trueridge._proof.primal import PrimalChecker
from trueridge._proof.problem import Problem, ProofError
from trueridge._proof.trend import Trend
from trueridge._solve import fit, grouping
from trueridge._solve.direct import DirectSolver
from trueridge._solve.iterative import IterativeSolver
from trueridge._system.resources import Resources
from trueridge.kernels._custom import Function, Precomputed
from trueridge.kernels._gram import Gram

rng = np.random.default_rng(0)
X = rng.normal(size=(1600, 3))
Z = rng.normal(size=(70, 3))
X[1::400] = X[0]
y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=1600)
KERNEL = kernels.RBF(0.5)
FIRST = np.arange(1)
EXACT = oracle.dense_predictions(KERNEL(X), KERNEL(Z, X), y, 0.1)


def fitted(**parameters):
    with warnings.catch_warnings(action="ignore"):
        return KernelRidge(0.1, kernel=KERNEL, **parameters).fit(X, y)


def assert_valid(model):
    assert np.all(np.abs(model.predict(Z) - EXACT) <= model.error_bound(Z) + 1e-12)


@pytest.fixture
def cpu():
    with open_cpu(Resources(1, 10**9)) as opened:
        yield opened


def problem_of(rows, alpha=0.1):
    return Problem(y[:rows, None], np.ones(rows), np.array([alpha]), Trend(constant=False))


@pytest.mark.parametrize(
    "spoil",
    [lambda order: order[1:], lambda order: np.r_[order, order[5]], lambda order: order // 2 * 2],
    ids=["loses a row", "repeats a row", "does both"],
)
def test_a_faulty_ordering_is_an_error(monkeypatch, spoil):
    order = grouping.spatial_order
    monkeypatch.setattr(grouping, "spatial_order", lambda *given: spoil(order(*given)))
    with pytest.raises(ProofError, match="Nothing can be proven"):
        fitted()


def test_any_true_ordering_is_certified(monkeypatch):
    monkeypatch.setattr(grouping, "spatial_order", lambda points, _: rng.permutation(len(points)))
    assert_valid(model := fitted())
    assert model.certificate_.status == "certified"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, "precomputed"])
def test_a_wrong_merge_is_an_error(cpu, form):
    rows = X[2:6].copy()
    rows[1] = np.nextafter(rows[0], 9)
    given = (Precomputed(), KERNEL(rows)) if form == "precomputed" else (KERNEL, form(rows))
    with pytest.raises(ProofError, match="rows that differ were merged"):
        DualChecker(Gram.of(*given), problem_of(4), np.array([0, 0, 1, 2]), cpu)


def test_a_missed_merge_is_harmless(monkeypatch):
    monkeypatch.setattr(fit, "propose_groups", lambda gram, weights: np.arange(gram.size))
    assert_valid(fitted())


def test_a_solver_that_alters_its_product_cannot_touch_the_proof(monkeypatch):
    prepare = IterativeSolver._prepare

    def tampering(solver, **options):
        state = prepare(solver, **options)
        product = state.product
        object.__setattr__(product, "apply", lambda V, apply=product.apply: 1.7 * apply(V))
        product.points().panels[:] = 0
        return state

    monkeypatch.setattr(IterativeSolver, "_prepare", tampering)
    assert_valid(model := fitted(solver="iterative"))
    assert model.n_iter_ > 2 * 4  # an honest solver takes about four


@pytest.mark.parametrize("storage", [None, *Storage])
def test_all_that_the_checker_lends_is_read_only(cpu, storage):
    checker = DualChecker(Gram.of(KERNEL, X[2:300]), problem_of(298), np.arange(298), cpu)
    gram = checker.store(storage)
    reduction = checker.reduction
    lent = [gram.centres, *vars(reduction.problem).values(), *vars(reduction).values()]
    if storage:
        lent += [part for _, tiles in gram.stored.patches for part in vars(tiles).values()]
    arrays = [value for value in lent if isinstance(value, np.ndarray)]
    assert len(arrays) >= 7
    assert not any(array.flags.writeable for array in arrays)


def test_changing_coefficients_or_a_verdict_afterwards_changes_no_model(cpu):
    checker = DualChecker(Gram.of(KERNEL, X[2:9]), problem_of(7), np.arange(7), cpu)
    verdict = checker.check(a := np.ones((7, 1)), FIRST)
    bound = verdict.bound.at(1.0)
    a[:] = verdict.bound.slope[:] = checker.coefficients[:] = 0
    model, certificate = checker.certify(1e-3)
    assert np.all(model.coefficients == 1)
    assert certificate.bound == bound > 1


@pytest.mark.parametrize("noise", [1e-3, 1e200, np.inf, np.nan])
@pytest.mark.parametrize(
    ("solver", "kind"), [("direct", DirectSolver), ("iterative", IterativeSolver)]
)
def test_a_solver_that_returns_noise_gets_a_valid_bound(monkeypatch, solver, kind, noise):
    monkeypatch.setattr(kind, "solve", lambda _, B, *rest: noise * rng.normal(size=B.shape))
    assert_valid(model := fitted(solver=solver))
    assert model.certificate_.status != "certified"


@pytest.mark.parametrize("factor", [1 + 1e-8, 1.05, np.nan])
def test_generated_code_that_is_wrong_throughout_is_caught(monkeypatch, factor):
    model = fitted()
    multiply = KernelSweep.multiply
    monkeypatch.setattr(
        KernelSweep, "multiply", lambda *given: [factor * sums for sums in multiply(*given)]
    )
    with pytest.raises(ProofError, match="disagrees with plain NumPy"):
        fitted(solver="direct")
    with pytest.raises(ProofError, match="disagrees with plain NumPy"):
        model.predict(X[:CHECKED_BATCH])


@dataclass(frozen=True)
class Biased(Cpu):
    """Its enclosures are off by a multiple of the error that they state."""

    multiple: float = 0.0

    def encloser(self, gram):
        self.__dict__["honest"] = super().encloser(gram)
        return self

    def enclose(self, V, allowance):
        found = self.honest.enclose(V, allowance)
        return replace(found, low=found.low + self.multiple * found.error)


@pytest.mark.parametrize("allowance", [0.0, np.inf])
def test_a_product_is_caught_once_it_is_off_by_a_few_times_its_stated_error(cpu, allowance):
    def check(multiple):
        device = Biased(cpu.resources, cpu.pool, multiple=multiple)
        checker = DualChecker(Gram.of(KERNEL, X[2:300]), problem_of(298), np.arange(298), device)
        return checker.check(np.cos(np.arange(298))[:, None], FIRST, allowance)

    assert np.isfinite(check(0.9).bound.slope)
    with pytest.raises(ProofError):
        check(2.5)


def _bent(rows):
    K = KERNEL(rows)
    K[1, 3] = K[3, 1] = K[1, 3] + 0.05
    return K


@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        (kernels.Sigmoid(1.0), X[2:302]),
        (kernels.Polynomial(1.0, 2, -1.0), X[2:302]),
        (Precomputed(), _bent(X[2:302])),
        (Function(lambda x, z: float(np.abs(x - z).sum() < 2)), X[2:42]),
    ],
    ids=["sigmoid", "polynomial", "precomputed", "callable"],
)
def test_an_indefinite_kernel_handed_straight_to_the_checker_proves_nothing(cpu, kernel, rows):
    gram = Gram.of(kernel, rows)
    n = len(rows)
    checker = DualChecker(gram, problem_of(n), np.arange(n), cpu)
    a = np.linalg.solve(gram.block(np.s_[:], np.s_[:]) + 0.1 * np.eye(n), y[:n, None])
    assert np.isinf(checker.check(a, FIRST).bound.slope)
    assert np.isinf(checker.judge(a, FIRST, np.array([0.1])).bound.slope)
    model, certificate = checker.certify(1e-3)
    assert certificate.status == "uncertifiable"
    assert np.isinf(model.error_bound(rows, cpu)).all()


@pytest.mark.parametrize("size", [0.0, 1e-9, 0.7, 1.3, 1e9, np.nan])
def test_a_wrong_whitening_gets_a_valid_bound(cpu, size):
    rows = X[2:32] * [1, 1e-3, 1e3]
    problem = problem_of(30)
    H = rows.T @ rows + 0.1 * np.eye(3)
    checker = PrimalChecker(rows, problem, 1000, size * np.linalg.inv(np.linalg.cholesky(H)).T)
    checker.check(1.01 * np.linalg.solve(H, rows.T @ problem.y), FIRST)
    model, _ = checker.certify(1e-12)
    exact = oracle.predictions(kernels.Linear(), rows, y[:30], Z, 0.1)
    assert np.all(oracle.distance(exact, model.predict(Z, cpu)) <= model.error_bound(Z, cpu))
