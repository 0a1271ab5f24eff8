"""The compiled routines: their exponential, their rounding, and their code on other processors."""

import re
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
from trueridge._backends.fused import machine, tiles
from trueridge._backends.fused.operator import FusedOperator
from trueridge._backends.fused.vectors import CUTOFF, EXP2
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge._backends.space import spatial_order
from trueridge._backends.threads import Workers
from trueridge._backends.tiled import TiledOperator
from trueridge.kernels._arithmetic import DECAY_ERROR

SINGLE, DOUBLE, EXTENDED = Precision
RESOURCES = Resources(1, 10**9)


def fused(kernel, X):
    return FusedOperator(kernel, X, Workers(1), RESOURCES)


def plain(kernel, X):
    return TiledOperator(kernel, X, np.arange(len(X)), Workers(1), RESOURCES)


def arguments(precision):
    """Cover the whole range, with the ends of every interval of the range reduction."""
    rng = np.random.default_rng(0)
    ends = (np.arange(200) + 0.5) * np.log(2)
    t = [[0, 5e-324, 1e-300], 10 ** rng.uniform(-20, 0, 300), rng.uniform(0, 3, 1500)]
    t += [rng.uniform(0, 150, 1000), ends, np.nextafter(ends, 0), [700, 800, 1e9, 1e30]]
    return np.concatenate(t).astype(precision.dtype).astype(float)


@pytest.mark.parametrize("precision", Precision)
def test_exponential_is_within_the_limit_that_the_certificate_uses(precision):
    t = arguments(precision)
    origins = np.zeros(len(t) + 1)  # so that single precision centres the points on 0
    operator = fused(kernels.Laplacian(1.0), np.concatenate([origins, t])[:, None])
    first = np.eye(operator.size, 1)
    operator._reaches[precision] = np.inf, 1.0  # skip no tile
    found = operator.sums(first, precision)[:, len(origins) :, 0]
    exact = arb_mat([[(-arb(value)).exp()] for value in t.tolist()])
    value, floor = np.exp(-t), np.exp(-CUTOFF[SINGLE if precision is SINGLE else DOUBLE])
    share = (oracle.distance(exact, *found) - 1.001 * floor) / precision.value
    assert np.all(share <= value * (DECAY_ERROR + 2 * t))
    assert np.max(share[t < 0.1]) > 0  # the test can see the rounding
    assert np.exp(-CUTOFF[DOUBLE]) < 2.0**-200


def test_polynomial_and_its_evaluation_are_provably_within_the_limit():
    """Horner's rule, fused or not, by a running error bound; the polynomial, on a fine grid."""
    coefficients, worst = EXP2[DOUBLE], 0.0
    for f in np.linspace(-0.5001, 0.5001, 2001).tolist():
        value, rounding = Fraction(coefficients[-1]), 0.0
        for coefficient in coefficients[-2::-1]:
            product = value * Fraction(f)
            value = product + Fraction(coefficient)
            rounding = rounding * abs(f) + float(abs(product) + abs(value))
        off = abs(float(arb(value.numerator) / value.denominator - arb(2) ** arb(f))) / UNIT
        worst = max(worst, (rounding + off) / 2**f)
    assert worst < DECAY_ERROR / 1.5


def test_numpy_exponential_is_within_the_same_limit():
    t = arguments(DOUBLE)
    t = t[t < 700]
    exact = arb_mat([[(-arb(value)).exp()] for value in t.tolist()])
    assert np.all(oracle.distance(exact, np.exp(-t)) <= DECAY_ERROR * UNIT * np.exp(-t))


@settings(max_examples=40)
@given(
    kind=st.sampled_from(["RBF", "Laplacian", "Matern", "Polynomial"]),
    rows=st.sampled_from([1, 2, 63, 64, 65, 200]),
    features=st.sampled_from([1, 5, 32, 33, 100]),
    columns=st.sampled_from([1, 3, 70]),
    per_feature=st.booleans(),
    seed=st.integers(0, 99),
)
def test_each_product_matches_the_plain_one(kind, rows, features, columns, per_feature, seed):
    rng = np.random.default_rng(seed)
    X, V = rng.normal(size=(rows, features)), rng.normal(size=(rows, columns))
    kernel = getattr(kernels, kind)(rng.random(features if per_feature else None) / features)
    fast, expected = fused(kernel, X), plain(kernel, X).enclose(V, DOUBLE)
    for precision in (DOUBLE, EXTENDED):
        found = fast.enclose(V, precision)
        gap = np.abs((found.high - expected.high) + (found.low - expected.low))
        assert np.all(gap <= found.error + expected.error)
    assert np.all(np.abs(fast.product(V, SINGLE) - expected.high) <= 2**29 * expected.error)


@pytest.mark.parametrize("nu", [0.5, 2.5])
def test_distances_from_norms_keep_their_digits_between_twins(nu):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(41, 100))
    X = np.vstack([X, X + 10.0 ** rng.uniform(-12, 0, (41, 1)) * rng.normal(size=X.shape)])
    kernel, V = kernels.Matern(0.01, nu), np.eye(82)[:, :40:5]
    operator = fused(kernel, X)
    assert operator.points(DOUBLE).sweep.formula.from_norms
    found = operator.enclose(V, DOUBLE)
    error = oracle.distance(oracle.gram(kernel, X, X[:40:5]), found.high, found.low)
    assert np.all(error <= found.error)
    assert found.error.max() <= kernel.block_error(X, 100) + 25 * UNIT < 1e-13


@pytest.mark.parametrize("kernel", [kernels.RBF(900.0), kernels.Laplacian((300.0, 200.0))])
def test_skipped_tiles_stay_within_the_enclosure(kernel):
    rng = np.random.default_rng(0)
    X, V = rng.random((3000, 2)), rng.random((3000, 1))
    X = X[spatial_order(X, 64)]
    operator = fused(kernel, X)
    reach, share = operator._reach(DOUBLE)
    assert share < 0.6
    skipped = operator._boxes.gaps(np.s_[:], np.s_[:]) > reach
    assert kernel(X)[np.kron(skipped, np.ones((64, 64), bool))[:3000, :3000]].max() < UNIT / 32
    found, expected = operator.enclose(V, DOUBLE), plain(kernel, X).enclose(V, DOUBLE)
    np.testing.assert_allclose(found.high, expected.high, rtol=1e-13)


@pytest.mark.parametrize("features", ["+avx512f", "-fma,-avx2,-avx"])
def test_code_for_other_registers_gives_the_same_products(features, monkeypatch):
    """Runs the AVX-512 layout on this processor's registers, and the code of one with no FMA."""
    host = machine.Processor.host()
    if "x86" not in host.triple:
        features = features.replace("-fma,-avx2,-avx", "")
    narrow = features.startswith("-")
    other = machine.Processor(host.triple, "x86-64", "") if narrow else host
    monkeypatch.setattr(machine.Processor, "host", lambda: other)
    monkeypatch.setattr(machine.Processor, "register_bytes", 32 if narrow else 64)
    for name in ("_fill", "_sweep"):
        monkeypatch.setattr(machine, name, getattr(machine, name).__wrapped__)
    rng = np.random.default_rng(0)
    X, V, kernel = rng.normal(size=(150, 40)), rng.normal(size=(150, 2)), kernels.Matern(0.05)
    exact = oracle.gram(kernel, X[::30], X) * arb_mat(oracle.balls(V))
    for precision in (DOUBLE, EXTENDED):
        found = fused(kernel, X).enclose(V, precision)
        assert np.all(
            oracle.distance(exact, found.high[::30], found.low[::30]) <= found.error[::30]
        )
    np.testing.assert_allclose(fused(kernel, X).product(V, SINGLE), found.high, atol=1e-4)


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize(
    ("processor", "vector", "scalar"),
    [
        (
            machine.Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"),
            r"vf\w+p[sd].*zmm",
            r"v(fmadd\d+|mul|add|sub)s[sd]",
        ),
        (
            machine.Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
            r"fml[as]\s+v\d+\.(4s|2d)",
            r"f(madd|mul|add|sub)\s+[sd]\d",
        ),
    ],
    ids=["avx512", "arm"],
)
def test_code_is_vectorised_on_other_processors(processor, vector, scalar, precision):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    formula = tiles.Formula.of(kernels.RBF(), per_feature=False, from_norms=False)
    width = processor.register_bytes
    for module in (tiles.fill(formula, precision, width), tiles.sweep(precision, width)):
        assembly = processor.target().emit_assembly(llvm.parse_assembly(str(module)))
        assert re.search(vector, assembly)
        assert not re.search(scalar, assembly)
