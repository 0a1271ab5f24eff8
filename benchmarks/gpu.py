"""KernelRidge on a CUDA GPU, beside a dense Cholesky solve and GPyTorch on the same GPU.

python -m benchmarks.gpu DATA_FOLDER [--device cuda:0]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks import workloads
from benchmarks.harness import in_fresh_process, print_table, timed
from benchmarks.workloads import Workload
from trueridge import KernelRidge

WARM_UP_ROWS = 5000


def ours(work: Workload, device: str) -> np.ndarray:
    model = KernelRidge(**work.parameters, solver="iterative", backend=device).fit(work.X, work.y)
    assert model.certificate_.status == "certified"
    return model.predict(work.X_test)


def _tensors(work: Workload, device: str, dtype: torch.dtype) -> Iterator[torch.Tensor]:
    return (torch.tensor(x, dtype=dtype, device=device) for x in (work.X, work.y, work.X_test))


def dense(work: Workload, device: str, dtype: torch.dtype) -> np.ndarray:
    X, y, Z = _tensors(work, device, dtype)

    def gaussian(left: torch.Tensor) -> torch.Tensor:
        K = (left @ X.T).mul_(2).sub_(X.square().sum(1)).sub_(left.square().sum(1)[:, None])
        return K.mul_(work.gamma).exp_()

    K = gaussian(X)
    K.diagonal().add_(work.alpha)
    lower = torch.linalg.cholesky(K)
    del K
    half = torch.linalg.solve_triangular(lower, y[:, None], upper=False)
    coefficients = torch.linalg.solve_triangular(lower.T, half, upper=True)
    return (gaussian(Z) @ coefficients)[:, 0].cpu().numpy()


def gaussian_process(work: Workload, device: str) -> np.ndarray:
    """Preconditioned conjugate gradients on a stored K in single precision; the mean only."""
    import gpytorch
    from gpytorch import settings

    class Process(gpytorch.models.ExactGP):
        def forward(self, x: torch.Tensor) -> object:
            return gpytorch.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    X, y, Z = _tensors(work, device, torch.float32)
    model = Process(X, y, gpytorch.likelihoods.GaussianLikelihood())
    model.kernel = gpytorch.kernels.RBFKernel()
    model.kernel.lengthscale = (2 * work.gamma) ** -0.5
    model.likelihood.noise = work.alpha
    with (
        torch.no_grad(),
        settings.skip_posterior_variances(),
        settings.eval_cg_tolerance(1e-3),
        settings.max_preconditioner_size(100),
    ):
        return model.to(device).eval()(Z).mean.cpu().numpy()


CONTENDERS = {
    "trueridge": ours,
    "Cholesky, double": partial(dense, dtype=torch.float64),
    "Cholesky, single": partial(dense, dtype=torch.float32),
    "GPyTorch": gaussian_process,
}


def generated(rows: int) -> Workload:
    """Eight standard normal features, and a smooth target with noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + workloads.TEST_ROWS, 8))
    y = np.sin(X[:, 0] + X[:, 1] * X[:, 2]) + 0.3 * rng.normal(size=len(X))
    return Workload(X[:rows], y[:rows], X[rows:], y[rows:], "rbf", 1 / 8, 1.0)


def _run(folder: str, name: str, contender: str, device: str) -> tuple[np.ndarray, float, float]:
    """The time includes the test predictions, whose return to the host waits for the GPU."""
    work = generated(10**6) if name == "million" else workloads.load(folder, name)
    CONTENDERS[contender](replace(work, X=work.X[:WARM_UP_ROWS], y=work.y[:WARM_UP_ROWS]), device)
    predictions, seconds = timed(CONTENDERS[contender], work, device)
    return predictions / work.y.std(), seconds, torch.cuda.max_memory_allocated(device) / 1e9


def _rows(folder: str, device: str) -> Iterator[tuple]:
    # Only diamonds, at 50,000 rows, is small enough for the peers to hold K.
    for name, contenders in (("diamonds", CONTENDERS), ("flights", ()), ("million", ())):
        reference = None
        for contender in contenders or ["trueridge"]:
            try:
                found, seconds, peak = in_fresh_process(_run, folder, name, contender, device).value
            except (torch.OutOfMemoryError, torch.linalg.LinAlgError) as error:
                yield name, contender, type(error).__name__, "", ""
                continue
            off = "" if reference is None else f"{np.abs(found - reference).max():.1e}"
            reference = found if contender == "trueridge" else reference
            yield name, contender, f"{seconds:.2f}", f"{peak:.1f}", off


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--device", default="cuda:0")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this benchmark needs a CUDA GPU, and PyTorch finds none")
    print(torch.cuda.get_device_name(options.device), "with PyTorch", torch.__version__)
    header = "Workload", "Contender", "Seconds", "Peak GB on the GPU", "Off from trueridge"
    print_table(header, _rows(options.folder, options.device))


if __name__ == "__main__":
    main()
