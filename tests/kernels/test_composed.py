"""Composed kernels as values, their rounding errors, and their use in every estimator."""

import copy
import pickle

import numpy as np
import pytest
from flint import arb_mat
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from tests import oracle
from tests.kernels.compositions import random_kernel, random_rows
from trueridge import KernelRidge, KernelRidgeCV, NystromRidge, kernels, load, save
from trueridge._arrays import UNIT
from trueridge._io.model_file.fields import Fields
from trueridge._io.model_file.values import read_kernel, read_value
from trueridge._products.devices import open_cpu
from trueridge._products.fused.patches import Skipping
from trueridge._products.lowrank.neighbours import Neighbours
from trueridge._products.precision import Precision
from trueridge._solve.costs import CostModel
from trueridge._system.resources import Resources
from trueridge.kernels import RBF, Constant, Laplacian, Linear, Matern, Periodic, Sigmoid, Tanimoto
from trueridge.kernels._charts import CHART_ERROR, PAIRED_ERROR, Circles, paired_points, points
from trueridge.kernels._composed import DEEPEST
from trueridge.kernels._gram import Gram

RNG = np.random.default_rng(0)
X = random_rows(RNG, 40)
y = np.sin(X[:, 3]) + X[:, 4]
MIXED = (
    0.6 * Laplacian((1.0, 0.5)).on([3, 4])
    + Matern(2.0).on_sphere().on([0, 1]) * Periodic(86400).on(2)
    + Tanimoto().on([3, 4, 5])
    + Constant(0.5)
)


@pytest.fixture
def cpu():
    with open_cpu(Resources(1, 10**9)) as opened:
        yield opened


@pytest.mark.parametrize("seed", range(30))
def test_entries_are_within_their_stated_error(seed):
    rng = np.random.default_rng(seed)
    kernel = random_kernel(rng)
    rows = random_rows(rng, 9)
    exact = oracle.gram(kernel, rows, rows)
    sizes = np.outer(*[kernel.magnitude(rows)] * 2)
    for form in (rows, sparse.csr_array(rows)):
        assert np.all(oracle.distance(exact, kernel(form)) <= kernel.block_error(form, 6) * sizes)
    assert np.all(np.abs(kernel(rows)) <= sizes * (1 + 1e-9))
    assert_allclose(kernel.diagonal(rows), kernel(rows).diagonal(), 1e-12)
    assert eval(repr(kernel), vars(kernels).copy())(rows) == pytest.approx(kernel(rows))


def test_points_on_a_circle_are_within_their_stated_errors():
    times = np.concatenate([RNG.uniform(-1, 1, 300), 1e18 * RNG.random(30), [0.35, 0.7]])[:, None]
    turns = [2 * t / 0.7 for (t,) in oracle.balls(times)]
    radius = oracle.arb(0.5).sqrt()
    exact = arb_mat([[radius * t.cos_pi(), radius * t.sin_pi()] for t in turns])
    assert oracle.distance(exact, points(Circles(0.7), times)).max() < CHART_ERROR / 2
    assert oracle.distance(exact, *paired_points(Circles(0.7), times)).max() < PAIRED_ERROR / 100


def test_sines_are_as_accurate_as_the_charts_assume():
    radians = np.concatenate([RNG.uniform(-np.pi, np.pi, 2000), np.arange(-4, 5) * np.pi / 4])
    exact = arb_mat([list(t.sin_cos()) for (t,) in oracle.balls(radians)])
    found = np.column_stack([np.sin(radians), np.cos(radians)])
    assert oracle.distance(exact, found).max() <= 3 * UNIT


def test_a_short_scale_on_the_sphere_is_certified_by_the_extended_pass():
    rng = np.random.default_rng(0)
    places = np.array([-122.3, 47.6]) + 0.01 * rng.normal(size=(300, 2))
    kernel = Matern((6371 / 0.1) ** 2, 0.5).on_sphere()
    targets = rng.normal(size=300)
    assert kernel.block_error(places, 2) > 1e-10
    model = KernelRidge(1e-4, kernel=kernel, tol=1e-6).fit(places, targets)
    assert model.certificate_.status == "certified"


@pytest.mark.parametrize("factor", [1e-100, 1e90])
def test_extreme_factors_keep_their_relative_error(factor):
    rows = X[:6, 3:] * 1e-70
    kernel = factor * (factor * (Linear() * Linear() * Linear() + 1e-100 * RBF()))
    error = oracle.distance(oracle.gram(kernel, rows, rows), kernel(rows))
    assert np.all(error <= kernel.block_error(rows, 3) * np.outer(*[kernel.magnitude(rows)] * 2))


def test_operators_build_frozen_values():
    a = RBF(0.5)
    b = Linear()
    assert 2 * a == a * 2.0 == np.float32(2) * a
    assert sum([a, b, a]) == a + b + a
    assert a.on(slice(1, 3)) == a.on(np.array([1, 2])) == a.on(range(1, 3))
    assert len({MIXED, pickle.loads(pickle.dumps(MIXED)), copy.deepcopy(MIXED)}) == 1
    assert repr(2 * (a + b).on([1]) * b) == "2.0 * (RBF(gamma=0.5) + Linear()).on([1]) * Linear()"
    assert_allclose(a.on([1, 0]).on([5, 3, 4])(X), a(X[:, [3, 5]]))
    assert_array_equal(a.on([0, 1]).on_sphere()(X), a.on_sphere().on([0, 1])(X))
    with pytest.raises(AttributeError):
        (a + b).k1 = b


def test_a_search_reaches_into_the_parts():
    model = KernelRidge(0.01, kernel=RBF(1e4).on([3, 4]) + 1e-9 * Linear().on(5))
    search = GridSearchCV(model, {"kernel__k1__kernel__gamma": [1e4, 0.3]}, cv=2).fit(X, y)
    assert search.best_estimator_.kernel.k1.kernel == RBF(0.3)
    assert model.get_params()["kernel__k2__factor"] == 1e-9


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: -1 * RBF(), "positive"),
        (lambda: 0 * RBF(), "positive"),
        (lambda: np.nan * RBF(), "positive"),
        (lambda: Constant(0), "positive"),
        (lambda: Periodic([1, 0]), "period must be"),
        (lambda: RBF() + 1, r"Constant\(number\)"),
        (lambda: RBF() * "rbf", "Only kernels"),
        (lambda: RBF().on(["age"]), "not names"),
        (lambda: RBF().on([True, False]), "mask"),
        (lambda: RBF().on([]), "one or more"),
        (lambda: RBF().on([-1]), "from 0"),
        (lambda: RBF().on([1, 1]), "1 more than once"),
        (lambda: RBF().on([2]).on([4, 5]), "already on column 2"),
        (lambda: RBF().on([6])(X), "column 6, but X has only 6"),
        (lambda: RBF((1, 2)).on([0, 1, 2])(X), r"X\[:, \[0, 1, 2\]\] has 3"),
        (lambda: Periodic((1, 2))(X), "period has 2"),
        (lambda: Periodic(1, (1, 2))(X), "gamma has 2"),
        (lambda: Linear().on_sphere(), "Only RBF"),
        (lambda: RBF().on_sphere().on_sphere(), "Only RBF"),
        (lambda: RBF((1, 2)).on_sphere(), "one gamma"),
        (lambda: RBF().on_sphere()(X), "2 columns"),
        (lambda: RBF().on_sphere()([[47.6, -122.3]]), "latitude of -122.3"),
        (lambda: (Linear() * Linear())([[1e60]]), "overflows"),
        (lambda: (1e-100 * (Linear() * Linear() * Linear() * Linear()))([[1e99]]), "overflows"),
        (lambda: Tanimoto()([[0.0], [1e-200]]), "Row 1 of X"),
        (lambda: sum([RBF()] * (DEEPEST + 2)), "nested"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_an_indefinite_part_makes_a_fit_uncertifiable():
    with pytest.warns(ConvergenceWarning):
        model = KernelRidge(kernel=RBF() + Sigmoid()).fit(X[:, 3:], y)
    assert model.certificate_.status == "uncertifiable"


def test_tanimoto_takes_bits_counts_and_sparse_rows():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.05, (150, 200)).astype(np.uint8) * 100
    counts[:2] = 0
    targets = rng.normal(size=150)
    assert_array_equal(Tanimoto()(counts[:3]), [[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    assert np.linalg.eigvalsh(Tanimoto()(rng.normal(size=(80, 2))))[0] > -1e-12
    for rows in (counts, counts > 0, sparse.csc_array(counts), counts - 1.0):
        model = KernelRidge(0.1, kernel=Tanimoto(), solver="iterative")
        K = Tanimoto()(rows)
        queries = np.vstack([np.ones((1, 200)), counts[:40]])
        exact = oracle.dense_predictions(K, Tanimoto()(queries, rows), targets, 0.1)
        error = np.abs(model.fit(rows, targets).predict(queries) - exact)
        assert model.certificate_.status == "certified"
        assert np.all(error <= model.certificate_.bound)


@pytest.mark.parametrize("wide", [False, True])
def test_negligible_terms_are_skipped_within_the_enclosure(cpu, wide):
    rng = np.random.default_rng(0)
    rows = np.sort(rng.random((2200, 2)), axis=0)
    V = rng.random((2200, 1))
    narrow = 3.0 * RBF(4000.0).on(0) * Linear() + Laplacian(2e4).on_sphere()
    kernel = narrow + RBF() + 2.0 * Laplacian(300.0) if wide else narrow
    gram = Gram.of(kernel, rows)
    some = np.arange(0, 2200, 1001)
    skipping = Skipping(gram, UNIT)
    assert (skipping.density == 1) == wide
    assert skipping.remaining((slice(0, 35),) * 2)[:, 2].max() > 1
    exact = oracle.gram(kernel, rows[some], rows) * arb_mat(oracle.balls(V))
    for method in cpu.methods(gram):
        allowed = method.relative_error * gram.magnitude()[some, None] * (gram.magnitude() @ V)
        assert np.all(oracle.distance(exact, *method.multiply(V)[:, some]) <= allowed)


def test_the_longest_sum_compiles_copies_and_saves(tmp_path):
    rows = np.random.default_rng(0).normal(size=(250, 4))
    kernel = RBF(1.0).on(0)
    for index in range(DEEPEST - 2):
        kernel = 0.01 * RBF(1.0).on(index % 4) + kernel
    model = KernelRidge(kernel=kernel).fit(rows, rows[:, 0])
    save(copy.deepcopy(model), tmp_path / "model")
    assert load(tmp_path / "model").kernel == kernel
    assert model.certificate_.status == "certified"


def test_neighbours_follow_the_roughest_term_and_see_the_whole_kernel():
    rows = np.random.default_rng(0).random((300, 2))
    kernel = RBF(0.1).on(0) + Matern(100.0, 0.5).on(1) + 0.5 * Linear()
    near = Neighbours.of(Gram.of(kernel, rows), np.s_[:])
    sets = near.sample()
    assert np.abs(rows[sets[:, 0]] - rows[sets[:, -1]]).mean(axis=0)[1] < 0.02
    assert_allclose(near.kernel_matrices(sets[:1])[0], kernel(rows[sets[0]]), atol=1e-6)


def test_the_cost_of_a_sum_lies_between_one_part_and_both(cpu):
    def cost(kernel):
        gram = Gram.of(kernel, np.random.default_rng(0).normal(size=(500, 60)))
        return CostModel(gram, cpu.capabilities(gram)).product(Precision.SINGLE, 1)

    a = Laplacian().on(range(8))
    b = Matern().on(range(8, 60))
    assert cost(a) == cost(2 * a) < cost(b) < cost(a + b) < cost(a) + cost(b)


@pytest.mark.parametrize("kernel", [MIXED, Constant(2.0), Tanimoto()], ids=["mixed", "one", "bits"])
@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(0.1),
        KernelRidgeCV([0.1], fit_intercept=False),
        NystromRidge(0.1, sketch=np.arange(40)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators_fit_save_and_load(model, kernel, tmp_path):
    rows = np.hstack([X[:, 3:], np.zeros((40, 30))]) if kernel == Tanimoto() else X
    fitted = copy.copy(model).set_params(kernel=kernel).fit(rows, y)
    expected = oracle.dense_predictions(kernel(rows), kernel(rows), y, 0.1)
    assert_allclose(fitted.predict(rows), expected, atol=1e-4)
    save(fitted, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.kernel == kernel
    assert_array_equal(loaded.predict(rows), fitted.predict(rows))


@pytest.mark.parametrize(
    "kernel", [2.0 * RBF().on([1]), Matern().on_sphere().on([0, 1]), Periodic(60).on(1)], ids=repr
)
def test_a_free_gamma_under_a_wrapper_is_tuned(kernel):
    rows = np.random.default_rng(0).uniform(-30, 30, (100, 3)) * [0.1, 1, 1]
    model = KernelRidgeCV(kernel=kernel).fit(rows, np.sin(rows[:, 1] * np.pi / 10))
    assert len(set(model.cv_results_["gamma"])) > 1
    assert model.cv_mse_ < 0.05


def nested(depth):
    record = {"name": "linear"}
    for _ in range(depth):
        record = {"name": "scaled", "factor": 1.0, "kernel": record}
    return record


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (nested(5000), "nested more than"),
        ({"name": "sum", "k1": nested(0)}, "k2 must be an object"),
        ({"name": "sum", "k1": nested(0), "k2": {"name": "precomputed"}}, "with a formula"),
        (nested(1) | {"factor": -1.0}, "positive"),
        ({"name": "on_columns", "kernel": nested(0), "columns": [0.5]}, "columns"),
        ({"name": "on_columns", "kernel": nested(0), "columns": [2**70]}, "columns"),
        ({"name": "on_sphere", "kernel": nested(0)}, "Only RBF"),
    ],
    ids=range(7),
)
def test_malformed_records_are_refused(record, message):
    with pytest.raises(ValueError, match=message):
        read_kernel(Fields(record, "kernel"))


@pytest.mark.parametrize("record", [{"name": "Kernel"}, {"name": "Sum", "k1": 1, "k2": 2}])
def test_malformed_records_of_scikit_learn_kernels_are_refused(record):
    with pytest.raises(ValueError, match="must be"):
        read_value({"process_kernel": record}, "kernel")
