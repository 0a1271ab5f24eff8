"""The compiled routines: their exponential, their rounding, and their code on other processors."""

import re
from dataclasses import dataclass
from fractions import Fraction

import llvmlite.binding as llvm
import numpy as np
import pytest
from flint import arb, arb_mat
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import oracle
from trueridge import kernels
from trueridge._arrays import UNIT
from trueridge._products import fusable
from trueridge._products.cpu import Cpu
from trueridge._products.enclosure import KernelEncloser, Method
from trueridge._products.fused import FusedMatrix, compiler, factored, fill, sweep
from trueridge._products.fused.layout import formula_for
from trueridge._products.fused.patches import Skipping
from trueridge._products.fused.vectors import CUTOFF, near_exp2
from trueridge._products.order import spatial_order
from trueridge._products.precision import Precision, Storage
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._arithmetic import DECAY_ERROR
from trueridge.kernels._gram import Gram
from trueridge.kernels._terms import Term

SINGLE, DOUBLE, EXTENDED = Precision
CPU = Cpu(Resources(1, 10**9), WorkerPool(1))


def fused(kernel, X, storage=None):
    stored = storage and fused(kernel, X).stored(storage)
    return FusedMatrix(Gram(kernel, X, stored=stored), CPU.pool, CPU.resources, None)


def enclosures(kernel, X, V, storage=None):
    """Return what each compiled method gives, from the quickest to the finest."""
    methods = fused(kernel, X, storage).methods()
    return [KernelEncloser(kernel.magnitude(X), [method]).enclose(V, 0.0) for method in methods]


def plain(kernel, X, V):
    error = kernel.block_error(X, X.shape[1]) + 24 * UNIT
    method = Method(error, CPU.tiling(Gram(kernel, X)).sums)
    return KernelEncloser(kernel.magnitude(X), [method]).enclose(V, 0.0)


def arguments(precision):
    """Cover the whole range, with the ends of every interval of the range reduction."""
    rng = np.random.default_rng(0)
    ends = (np.arange(200) + 0.5) * np.log(2)
    t = [[0, 5e-324, 1e-300], 10 ** rng.uniform(-20, 0, 300), rng.uniform(0, 3, 1500)]
    t += [rng.uniform(0, 150, 1000), ends, np.nextafter(ends, 0), [700, 800, 1e9, 1e30]]
    return np.concatenate(t).astype(precision.dtype).astype(float)


@pytest.mark.parametrize("precision", Precision)
def test_exponential_is_within_the_limit_that_the_certificate_uses(precision, monkeypatch):
    monkeypatch.setattr(fusable, "FACTORED_FEATURES", 0)
    monkeypatch.setattr("trueridge._products.fused.patches.is_spatial", lambda *_: False)
    t = arguments(precision)
    origins = np.zeros(len(t) + 1)  # so that single precision centres the points on 0
    X = np.concatenate([origins, t])[:, None]
    matrix = fused(kernels.Laplacian(1.0), X)
    first = np.eye(len(X), 1)
    if precision is SINGLE:
        found = matrix.product(SINGLE).apply(first)[None, len(origins) :, 0]
    else:
        found = matrix.methods()[precision is EXTENDED].multiply(first)[:, len(origins) :, 0]
    exact = arb_mat([[(-arb(value)).exp()] for value in t.tolist()])
    value = np.exp(-t)
    floor = np.exp(-CUTOFF[SINGLE if precision is SINGLE else DOUBLE])
    share = (oracle.distance(exact, *found) - 1.001 * floor) / precision.value
    assert np.all(share <= value * (DECAY_ERROR + 2 * t))
    assert np.max(share[t < 0.1]) > 0  # the test can see the rounding
    assert np.exp(-CUTOFF[DOUBLE]) < 2.0**-200


@pytest.mark.parametrize("shape", [1e-12, 1e-3, 0.7, 3.0, 1e5, 1e12])
def test_rational_quadratic_entries_are_within_their_stated_error(shape):
    """The arguments cover both sides of every step in the logarithm's range reduction."""
    rng = np.random.default_rng(0)
    steps = np.outer(2.0 ** np.arange(30) * 2**0.5 - 1, [1 - 1e-9, 1 + 1e-9]).ravel() * shape
    t = np.concatenate([[0, 1e-300, 1e190], 10 ** rng.uniform(-20, 20, 300), steps])
    X = np.sqrt(np.concatenate([t, rng.uniform(0, 4, 300)]))[:, None]
    kernel = kernels.RationalQuadratic(1.0, shape)
    first = np.eye(len(X), 1)
    exact = oracle.gram(kernel, X, X[:1])
    limit = kernel.block_error(X, 1)
    assert oracle.distance(exact, *fused(kernel, X).methods()[0].multiply(first)).max() < limit / 2
    assert oracle.distance(exact, kernel(X, X[:1])).max() < limit / 2


@dataclass
class Running:
    """An exact value, and the unit roundoffs by which computing it may be off, fused or not."""

    value: Fraction
    error: float = 0.0

    def __add__(self, other):
        other = other if isinstance(other, Running) else Running(Fraction(other))
        total = self.value + other.value
        return Running(total, self.error + other.error + abs(total))

    def __mul__(self, other):
        other = other if isinstance(other, Running) else Running(Fraction(other))
        product = self.value * other.value
        carried = self.error * abs(other.value) + other.error * abs(self.value)
        return Running(product, carried + abs(product))


@pytest.mark.parametrize(("degree", "limit"), [(11, DECAY_ERROR / 1.5), (9, 256 / 1.3)])
def test_polynomial_and_its_evaluation_are_provably_within_the_limit(degree, limit):
    """The evaluation, by a running error bound; the polynomial, on a fine grid."""
    worst = 0.0
    for f in np.linspace(-0.5001, 0.5001, 2001).tolist():
        found = near_exp2(Running(Fraction(f)), degree)
        value = arb(found.value.numerator) / found.value.denominator
        worst = max(worst, (found.error + abs(float(value - arb(2) ** arb(f))) / UNIT) / 2**f)
    assert limit / 2 < worst < limit


def test_numpy_exponential_is_within_the_same_limit():
    t = arguments(DOUBLE)
    t = t[t < 700]
    exact = arb_mat([[(-arb(value)).exp()] for value in t.tolist()])
    assert np.all(oracle.distance(exact, np.exp(-t)) <= DECAY_ERROR * UNIT * np.exp(-t))


@settings(max_examples=40)
@given(
    kind=st.sampled_from(["RBF", "Laplacian", "Matern", "Polynomial"]),
    rows=st.sampled_from([1, 2, 63, 64, 65, 200]),
    features=st.sampled_from([1, 5, 19, 32, 33, 100]),
    columns=st.sampled_from([1, 3, 4, 70]),
    per_feature=st.booleans(),
    seed=st.integers(0, 99),
)
def test_each_product_matches_the_plain_one(kind, rows, features, columns, per_feature, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    V = rng.normal(size=(rows, columns))
    kernel = getattr(kernels, kind)(rng.random(features if per_feature else None) / features)
    fast = fused(kernel, X)
    expected = plain(kernel, X, V)
    for found in enclosures(kernel, X, V):
        gap = np.abs((found.high - expected.high) + (found.low - expected.low))
        assert np.all(gap <= found.error + expected.error)
    assert np.all(np.abs(fast.product(SINGLE).apply(V) - expected.high) <= 2**29 * expected.error)


@pytest.mark.parametrize("features", [1, 8, fusable.FACTORED_FEATURES])
@pytest.mark.parametrize("kind", [kernels.RBF, kernels.Laplacian])
def test_a_factored_formula_is_within_its_allowance_at_the_edge_of_its_range(kind, features):
    """Close pairs as far from the centre as it allows, then farther, on a large offset."""
    rng = np.random.default_rng(0)
    order = 2 if kind is kernels.RBF else 1
    gamma = rng.uniform(0.3, 3, features)
    edge = factored.WITHIN[kind.measure] / 2
    way = rng.random(features)
    way /= np.linalg.norm(way, order)
    radii = np.repeat([0, 0, 0, 0, 0.995, -0.995, 1.1, 50], 64)[:, None] * edge
    X = 1e6 + (radii * way + 1e-4 * rng.normal(size=(512, features))) / gamma ** (1 / order)
    kernel = kind(gamma)
    columns = np.arange(200, 512, 32)
    V = np.eye(512)[:, columns]
    found, double, _ = enclosures(kernel, X, V)
    exact = oracle.gram(kernel, X[192:], X[columns])
    error = oracle.distance(exact, found.high[192:], found.low[192:])
    assert (
        error.max() < (57 * (2 * features + 13) + 256) * UNIT < factored.ERROR < found.error.min()
    )
    same = found.high == double.high
    assert not same[256:320, 2].all()  # the factored formula was taken here
    assert same[384:, 6:].all()  # and not there
    np.testing.assert_allclose(fused(kernel, X).product(SINGLE).apply(V), found.high, atol=2e-4)


@pytest.mark.parametrize("kernel", [kernels.RBF(0.5), kernels.Polynomial(1.0, 1, 1e-5)])
def test_split_storage_serves_both_precisions_within_the_enclosure(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(450, 40)) * 10.0 ** rng.choice([0, -0.7, -25], (450, 1))
    matrix = fused(kernel, X, Storage.SPLIT)
    columns = np.arange(0, 450, 75)
    found, whole, _ = enclosures(kernel, X, V := np.eye(450)[:, columns], Storage.SPLIT)
    error = oracle.distance(oracle.gram(kernel, X, X[columns]), found.high, found.low)
    assert np.all(error <= found.error)
    assert np.any(found.high != whole.high)
    assert np.all(np.abs(found.high - whole.high) <= found.error - whole.error)
    np.testing.assert_allclose(matrix.product(SINGLE).apply(V), whole.high, rtol=1e-7, atol=1e-17)
    assert Storage.SPLIT in matrix.capabilities().storage
    assert Storage.SPLIT not in fused(kernels.Linear(), X).capabilities().storage


@pytest.mark.parametrize("nu", [0.5, 2.5])
def test_distances_from_norms_keep_their_digits_between_twins(nu):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(41, 100))
    X = np.vstack([X, X + 10.0 ** rng.uniform(-12, 0, (41, 1)) * rng.normal(size=X.shape)])
    kernel = kernels.Matern(0.01, nu)
    V = np.eye(82)[:, :40:5]
    assert formula_for(Term(kernel), X, DOUBLE).from_norms
    found, _ = enclosures(kernel, X, V)
    error = oracle.distance(oracle.gram(kernel, X, X[:40:5]), found.high, found.low)
    assert np.all(error <= found.error)
    assert found.error.max() <= kernel.block_error(X, 100) + 25 * UNIT < 1e-13


@pytest.mark.parametrize("kernel", [kernels.RBF(900.0), kernels.Laplacian((300.0, 200.0))])
def test_skipped_tiles_stay_within_the_enclosure(kernel):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    V = rng.random((3000, 1))
    X = X[spatial_order(X, 64)]
    skipping = Skipping(Gram(kernel, X), UNIT)
    skipped = np.triu(np.ones((47, 47), bool))
    assert skipping.density < 0.6
    skipped[*skipping.remaining((slice(0, 47),) * 2).T[:2]] = False
    assert kernel(X)[np.kron(skipped, np.ones((64, 64), bool))[:3000, :3000]].max() < UNIT / 32
    for found in enclosures(kernel, X, V):
        assert np.all(
            np.abs(found.high - (expected := plain(kernel, X, V)).high)
            <= found.error + expected.error
        )


@pytest.mark.parametrize("features", ["+avx512f", "-fma,-avx2,-avx"])
def test_code_for_other_registers_gives_the_same_products(features, monkeypatch):
    """Runs the AVX-512 layout on this processor's registers, and the code of one with no FMA."""
    host = compiler.Processor.host()
    if "x86" not in host.triple:
        features = features.replace("-fma,-avx2,-avx", "")
    narrow = features.startswith("-")
    other = compiler.Processor(host.triple, "x86-64", "") if narrow else host
    monkeypatch.setattr(compiler.Processor, "host", lambda: other)
    monkeypatch.setattr(compiler.Processor, "register_bytes", 32 if narrow else 64)
    monkeypatch.setattr(compiler, "_compiled", compiler._compiled.__wrapped__)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 40))
    V = rng.normal(size=(150, 5))
    kernel = kernels.Matern(0.05)
    exact = oracle.gram(kernel, X[::30], X) * arb_mat(oracle.balls(V))
    for found in enclosures(kernel, X, V):
        assert np.all(
            oracle.distance(exact, found.high[::30], found.low[::30]) <= found.error[::30]
        )
    np.testing.assert_allclose(fused(kernel, X).product(SINGLE).apply(V), found.high, atol=1e-4)
    for kernel in (kernels.RBF(0.1), kernels.Laplacian(0.1)):
        matrix = fused(kernel, X[:, :5])
        expected = kernel(X[:, :5]) @ V
        np.testing.assert_allclose(matrix.methods()[0].multiply(V)[0], expected, atol=1e-11)
        np.testing.assert_allclose(matrix.product(SINGLE).apply(V), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("precision", "factors"), [(SINGLE, True), (DOUBLE, True), (DOUBLE, False), (EXTENDED, False)]
)
@pytest.mark.parametrize(
    ("processor", "vector", "scalar"),
    [
        (
            compiler.Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"),
            r"vf\w+p[sd].*zmm",
            r"v(fmadd\d+|mul|add|sub)s[sd]",
        ),
        (
            compiler.Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
            r"fml[as]\s+v\d+\.(4s|2d)",
            r"f(madd|mul|add|sub)\s+[sd]\d",
        ),
    ],
    ids=["avx512", "arm"],
)
def test_code_is_vectorised_on_other_processors(processor, vector, scalar, precision, factors):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    formula = fill.Formula(kernels.RBF(), precision, 3, factored=factors)
    width = processor.register_bytes
    for module in (fill.fill(formula, width), sweep.sweep(precision, width)):
        assert "*" not in str(module)  # llvmlite is about to drop typed pointers
        assembly = processor.target().emit_assembly(llvm.parse_assembly(str(module)))
        assert re.search(vector, assembly)
        assert len(re.findall(scalar, assembly)) <= factors  # which adds two radii
