"""The estimators on the PyTorch back end."""

import logging
import pickle
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode

from tests import oracle
from tests.gpu.devices import DEVICE, gpu
from trueridge import KernelRidge, KernelRidgeClassifier, kernels
from trueridge._products import devices
from trueridge._products.cuda import device as cuda
from trueridge._products.cuda import launch
from trueridge._products.cuda.gpu import Gpu
from trueridge._products.dask.device import open_cluster
from trueridge._products.interfaces import UnavailableError
from trueridge._products.precision import Precision, Storage
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve.costs import CostModel
from trueridge._solve.fit import fit
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources
from trueridge.kernels._gram import Gram

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 4))
y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=500)


@pytest.fixture
def device(monkeypatch):
    """Let "cuda" name the tests' device."""
    found = SimpleNamespace(memory=10**9)
    monkeypatch.setattr(devices, "_cuda", lambda name, cpu: gpu(cpu, memory=found.memory))
    return found


def assert_exact(model, X, y, slack=1e-12):
    kernel = model._fitted.predictor.kernel
    K = X if model.kernel == "precomputed" else kernel(X)
    assert model.certificate_.status == "certified"
    gap = np.abs(model.predict(X) - oracle.dense_predictions(K, K, y, model.alpha))
    assert np.all(gap <= model.error_bound(X) + slack)


@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        (kernels.NTK(), X),
        (kernels.Conjugate("tanh", depth=3), X),
        ("poly", X),
        ("precomputed", kernels.RBF()(X)),
        ("rbf", sparse.random_array((500, 5000), density=0.002, rng=0, format="csr")),
    ],
    ids=["tangent", "conjugate", "polynomial", "precomputed", "sparse"],
)
def test_other_kernels_and_rows(device, kernel, rows, solver):
    model = KernelRidge(0.1, kernel=kernel, solver=solver, backend="cuda")
    assert_exact(model.fit(rows, y), rows, y)


def test_a_tiny_alpha_is_certified_in_the_hosts_extended_precision(device):
    model = KernelRidge(3e-8, kernel="rbf", gamma=0.02, backend="cuda").fit(X[:250], y[:250])
    exact = oracle.predictions(kernels.RBF(0.02), X[:250], y[:250], X[:9], 3e-8)
    assert np.all(oracle.distance(exact, model.predict(X[:9])) <= model.error_bound(X[:9]))


def test_the_card_tells_whether_a_matrix_is_definite():
    with devices.open_cpu(Resources(1, 10**9)) as cpu:
        roomy = gpu(cpu)
        tight = gpu(cpu, memory=2000)
    A = np.array([[4.0, np.nan], [2.0, 5.0]])
    assert roomy.cholesky(A)
    np.testing.assert_array_equal(np.tril(A), [[2, 0], [1, 2]])
    assert roomy.cholesky(-np.eye(2)) is False
    assert tight.cholesky(np.eye(9)) is None


class Peak(TorchDispatchMode):
    """The most bytes in live results of PyTorch's operations."""

    def __init__(self):
        super().__init__()
        self.live = {}
        self.most = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, torch.Tensor):
                storage = tensor.untyped_storage()
                if id(storage) not in self.live:
                    self.live[id(storage)] = storage.nbytes()
                    weakref.finalize(storage, self.live.pop, id(storage))
        self.most = max(self.most, sum(self.live.values()))
        return result


def test_a_fit_keeps_within_the_gpus_budget(device):
    rows = rng.normal(size=(900, 2))
    device.memory = 5 * 10**6
    model = KernelRidge(0.01, kernel="rbf", gamma=1.0, solver="iterative", backend="cuda")
    with Peak() as peak:
        model.fit(rows, np.sin(rows[:, 0]))
    assert model.certificate_.status == "certified"
    assert device.memory / 10 < peak.most <= device.memory
    device.memory = 5 * 10**4
    with pytest.raises(MemoryError, match="on the GPU"):
        model.fit(rows, rows[:, 0])


def test_the_users_reduced_precision_is_set_aside_and_restored(device, request):
    model = KernelRidge(0.01, kernel="rbf", solver="iterative", backend="cuda")
    plain = model.fit(X, y).dual_coef_
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    with torch.autocast(DEVICE.type):
        np.testing.assert_array_equal(model.fit(X, y).dual_coef_, plain)
    with Gpu(DEVICE, 10**9, 1).working():
        assert matmul.fp32_precision == "ieee"
    assert matmul.fp32_precision == "tf32"


def test_an_inherited_precision_is_still_inherited_afterwards(request):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, torch.backends, "fp32_precision", "none"))
    torch.backends.fp32_precision = "tf32"
    with Gpu(DEVICE, 10**9, 1).working():
        assert matmul.fp32_precision == "ieee"
    assert matmul.fp32_precision == "tf32"
    torch.backends.fp32_precision = "ieee"
    assert matmul.fp32_precision == "ieee"


def test_without_a_c_compiler_triton_gives_way_with_a_warning(monkeypatch, request):
    launches = []
    found = Gpu(DEVICE, 10**9, 1)
    assert cuda.triton_works(found)

    def fail(*_):
        launches.append(None)
        raise RuntimeError("Failed to find C compiler.")

    cuda._triton_failure.cache_clear()
    request.addfinalizer(cuda._triton_failure.cache_clear)
    monkeypatch.setattr(launch.TritonTiles, "block", fail)
    monkeypatch.setattr(Gpu, "named", lambda *_: found)
    for _ in range(2):
        with pytest.warns(UserWarning, match="Failed to find C compiler"):
            assert_exact(KernelRidge(kernel="rbf", backend="cuda").fit(X, y), X, y)
    assert len(launches) == 1


def test_a_checkpoint_moves_between_back_ends(device, tmp_path):
    model = KernelRidge(0.01, kernel="laplacian", solver="iterative", checkpoint=tmp_path / "fit")
    assert model.fit(X, y).n_iter_ > 1
    assert model.set_params(backend="cuda").fit(X, y).n_iter_ == 1


@pytest.mark.parametrize(
    "convert",
    [torch.Tensor.requires_grad_, torch.Tensor.bfloat16, torch.Tensor.to_sparse],
    ids=["gradient", "short", "sparse"],
)
def test_tensors_are_accepted(convert):
    rows = np.round(X[:50] * 8) / 8
    tensor = convert(torch.tensor(rows, device=DEVICE))
    target = torch.tensor(y[:50], device=DEVICE)
    model = KernelRidge(kernel="rbf").fit(tensor, target, target.abs().requires_grad_())
    expected = KernelRidge(kernel="rbf").fit(rows, y[:50], np.abs(y[:50])).predict(rows)
    np.testing.assert_allclose(model.predict(tensor), expected, atol=1e-12)
    assert KernelRidgeClassifier().fit(tensor, target > 0).classes_.tolist() == [False, True]


def test_a_missing_card_stops_a_fit_but_not_a_fitted_model(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(devices, "_cuda", lambda name, cpu: gpu(cpu))
        model = KernelRidge(kernel="rbf", backend="cuda").fit(X, y)
        expected = model.predict(X)
        pickled = pickle.dumps(model)
    assert b"torch" not in pickled
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UnavailableError, match="a CUDA build of PyTorch"):
        model.fit(X, y)
    with pytest.warns(UserWarning, match="Predicting on the CPU"):
        np.testing.assert_allclose(pickle.loads(pickled).predict(X), expected, atol=1e-12)


def test_cards_are_found_by_name_and_given_a_budget(monkeypatch):
    answers = {
        "is_available": True,
        "current_device": 0,
        "device_count": 2,
        "memory_reserved": 3 * 10**9,
        "memory_allocated": 10**9,
        "mem_get_info": (68 * 10**9, 80 * 10**9),
        "get_device_properties": SimpleNamespace(multi_processor_count=132, major=9, minor=0),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    card = Gpu.named("cuda", Resources.of())
    assert card == Gpu(torch.device("cuda:0"), 56 * 10**9, 792, 2.0, 10**9)
    assert card.free == card.memory - card.scratch  # the user's gigabyte is not counted again
    answers["get_device_properties"].major = 12
    second = Gpu.named("cuda:1", Resources.of(1, "2GB"))
    assert second == Gpu(torch.device("cuda:1"), 2e9, 792, 64.0, 10**9)
    with pytest.raises(UnavailableError, match="no GPU 'cuda:2'"):
        Gpu.named("cuda:2", Resources.of())


def test_the_plan_prices_each_step_where_it_runs():
    def costs(kernel, cores, double_cost=2.0):
        gram = Gram.of(kernel, np.abs(X))
        with devices.open_cpu(Resources(1, 10**9)) as cpu:
            card = cuda.CudaDevice(cpu, Gpu(DEVICE, 10**9, cores, double_cost), triton=True)
            return CostModel(gram, card.capabilities(gram))

    slow = costs(kernels.Matern(), 1)
    fast = costs(kernels.Matern(), 100)
    assert fast.product(Precision.SINGLE, 1) == slow.product(Precision.SINGLE, 1)
    assert fast.neighbours(256) == pytest.approx(100 * slow.neighbours(256))
    on_host = [costs(kernels.Chi2(), cores).product(Precision.DOUBLE, 1) for cores in (1, 100)]
    assert on_host[1] == pytest.approx(100 * on_host[0])
    gaming = costs(kernels.Matern(), 100, double_cost=64.0)
    assert gaming.product(Precision.SINGLE, 1) == fast.product(Precision.SINGLE, 1)
    assert gaming.product(Precision.DOUBLE, 1) == 32 * fast.product(Precision.DOUBLE, 1)


def test_a_full_card_gives_a_memory_error(device, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(Gpu, "put", full)
    with pytest.raises(MemoryError, match="The GPU ran out of memory"):
        KernelRidge(kernel="rbf", backend="cuda").fit(X, y)


def test_dask_workers_each_use_a_card():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    problem = Problem(y[:, None], np.ones(len(y)), np.array([0.01]), Trend(constant=False))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster),
        devices.open_cpu(Resources(1, 10**9)) as cpu,
        open_cluster(cpu, gpu) as backend,
    ):
        for kernel in kernels.RBF(), kernels.Chi2():
            gram = Gram.of(kernel, X**2)
            K = kernel(X**2)
            for matrix in gram, backend.store(gram, Storage.DOUBLE):
                found = backend.product(matrix, Precision.DOUBLE).apply(X)
                np.testing.assert_allclose(found, K @ X, atol=1e-12)
            solution = fit(kernel, X**2, problem, Settings(solver="iterative"), backend)
            exact = K @ np.linalg.solve(K + 0.01 * np.eye(len(K)), problem.y)
            assert solution.certificate.status == "certified"
            gap = np.abs(solution.model.predict(X**2, backend) - exact)
            assert np.all(gap <= solution.certificate.bound)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("peer", ["Cholesky, double", "Cholesky, single", "GPyTorch"])
def test_the_benchmarks_peers_solve_the_same_problem(peer):
    from benchmarks.gpu import CONTENDERS, generated

    if peer == "GPyTorch":
        pytest.importorskip("gpytorch")
    work = generated(300)
    expected = CONTENDERS["trueridge"](work, DEVICE.type)
    np.testing.assert_allclose(CONTENDERS[peer](work, DEVICE.type), expected, atol=2e-3)
