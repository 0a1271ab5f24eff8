"""What the interpreter cannot show: that the compiler accepts the programs, and what it makes."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from benchmarks.harness import in_fresh_process
from tests.gpu import h100
from tests.gpu.devices import DEVICE
from trueridge import kernels
from trueridge._arrays import UNIT
from trueridge._products.cuda import launch
from trueridge._products.cuda.tiles import Tiles
from trueridge._products.precision import SUM_ROUNDINGS

CASES = [
    (kernels.RBF(), "float32", 8, 1),
    (kernels.Laplacian(), "float32", 1, 3),
    (kernels.Matern(nu=2.5), "float64", 100, 8),
]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return in_fresh_process(h100.compiled, CASES, str(tmp_path_factory.mktemp("triton"))).value


@pytest.mark.parametrize("case", range(len(CASES)))
def test_programs_compile_for_an_h100_in_the_precision_asked_for(compiled, case):
    for code in compiled[case]:
        assert code["cubin"]
        assert ".target sm_90" in code["ptx"]
        assert not re.search(r"mma|tf32|\batom\.|\bred\.", re.sub(r"//.*|\".*\"", "", code["ptx"]))
        if CASES[case][1] == "float64":
            assert not re.search(r"\bf32\b|xf32", code["ttir"])
            assert not re.search(r"\.approx|div\.full|cvt\.\S*f32", code["ptx"])


@dataclass(frozen=True)
class EveryOperation(kernels.RBF):
    """Its constants are not exact in single precision."""

    def profile(self, t, xp):
        low = xp.maximum(0.1 - t / 0.7, -0.3) * 0.9 + 0.1 / (1.1 + t)
        high = 0.3 * xp.decay(xp.sqrt(xp.minimum(t, 2.3))) - -t
        return xp.where(t < 0.9, low, high) + xp.where(t > 1.7, 0.1, 0.7)


@pytest.mark.parametrize("kind", [Tiles, launch.TritonTiles])
def test_profiles_run_in_true_double_precision(kind):
    X = np.random.default_rng(0).normal(size=(40, 1))
    kernel = EveryOperation(1.0)
    points = torch.tensor(X.T, device=DEVICE)
    block = kind(kernel, None, 2**20).block(points[:, :7], points)
    np.testing.assert_allclose(block.cpu(), kernel(X[:7], X), rtol=0, atol=1e-14)


@pytest.mark.parametrize("kind", [Tiles, launch.TritonTiles])
@pytest.mark.parametrize("stretch", [64, launch.LONGEST_STRETCH])
def test_long_sums_lose_nothing_to_a_large_term(kind, stretch, monkeypatch):
    monkeypatch.setattr(launch, "LONGEST_STRETCH", stretch)
    monkeypatch.setattr(launch, "PROGRAMS", 1)
    # Summed plainly, by terms or by runs, every small term would be lost.
    V = torch.full((2500, 1), UNIT / 17, dtype=torch.float64, device=DEVICE)
    V[0] = 1.0
    points = V.new_zeros((1, len(V)))
    high, low = kind(kernels.RBF(), None, 2**20).sums(points[:, :1], points, V).ravel().tolist()
    assert abs(high - 1 + low - 2499 * UNIT / 17) <= SUM_ROUNDINGS * UNIT


def test_many_vectors_and_little_memory():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(37, 10))
    V = rng.normal(size=(37, 11))
    kernel = kernels.Laplacian(1.0)
    points, vectors = (torch.tensor(x, device=DEVICE) for x in (X.T.copy(), V))
    sums = launch.TritonTiles(kernel, None, 400).sums(points, points, vectors)
    np.testing.assert_allclose(sums[0].cpu(), kernel(X) @ V, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.float64, 1e-13)])
@pytest.mark.parametrize("vectors", [1, 2, 3])
def test_a_symmetric_product_uses_each_entry_for_both_its_rows(dtype, error, vectors, monkeypatch):
    monkeypatch.setattr(launch, "FEWEST_MIRRORED", 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(601, 2))
    V = rng.normal(size=(601, vectors))
    kernel = kernels.Laplacian(1.0)
    points, columns = (torch.tensor(x, dtype=dtype, device=DEVICE) for x in (X.T.copy(), V))
    sums = launch.SymmetricTiles(kernel, None, 2**20).sums(points, points, columns)
    np.testing.assert_allclose(sums[0].cpu(), kernel(X) @ V, rtol=0, atol=error)
