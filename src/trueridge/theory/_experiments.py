"""The experiments of Wang and Zhu's paper on random features and nearly orthogonal data."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from trueridge._approximate.features import features
from trueridge._approximate.truncation import Orthogonality
from trueridge._arrays import Array
from trueridge.kernels._activations import resolve
from trueridge.kernels._measures import unit_rows
from trueridge.theory._risk import polynomial_barrier
from trueridge.theory._students import Student, Teacher

ACTIVATION = (1, 6**-0.5, 1 / 3, 1 / 6, 2 / 3, 1 / 2)
"""The paper's polynomial."""
ALPHAS = (0.01, 0.1, 1.0)
QUANTITIES = ("Training error", "Leave-one-out error", "GCV", "Test error")
BARRIER_DEGREES = (0, 1, 2)

_TARGETS = 32
"""Draws of the teacher in each trial. They share its decompositions, so they cost little."""
_CIFAR_PIXELS = 3072

_Result = TypeVar("_Result")

Source: TypeAlias = Callable[[Generator, int, int], Array]
"""Draws so many unit rows of so many features."""


@dataclass(frozen=True)
class Setting:
    """One experiment's data. There is a test row for every four training rows."""

    source: Source
    rows: int
    features: int
    teacher: str
    noise: float
    trials: int

    def repeat(self, trial: Callable[[int], _Result]) -> list[_Result]:
        """Run the trials side by side, each with its seed."""
        with threadpool_limits(1), ThreadPoolExecutor() as pool:
            return list(pool.map(trial, range(self.trials)))


@dataclass(frozen=True)
class _Draw:
    X: Array
    Z: Array
    y: Array
    teacher: Teacher

    @classmethod
    def draw(cls, setting: Setting, seed: int) -> "_Draw":
        rng = np.random.default_rng(seed)
        n = setting.rows
        X, Z = np.split(setting.source(rng, n + n // 4, setting.features), [n])
        y = features(X, rng.normal(size=(_TARGETS, X.shape[1])), resolve(setting.teacher))
        y += rng.normal(scale=setting.noise, size=y.shape)
        return cls(X, Z, y, Teacher.of(X, Z, setting.teacher, setting.noise))

    def errors(self, student: Student) -> Array:
        """Return each quantity, for each alpha and target."""
        scores = student.spectrum.scores(self.y, ALPHAS)
        risks = np.array([[self.teacher.risk(student, alpha)] for alpha in ALPHAS])
        return np.stack(np.broadcast_arrays(scores.train, scores.loo, scores.gcv, risks))

    def limits(self) -> Array:
        """Return the errors of K and of K₂."""
        kernel = Student.infinite(self.X, self.Z, ACTIVATION)
        truncation = Student.truncated(self.X, self.Z, ACTIVATION, 2)
        return np.stack([self.errors(kernel), self.errors(truncation)])


def width_gaps(setting: Setting, widths: tuple[int, ...]) -> Array:
    """Return the gaps to random features by trial, width, limit (K, K₂), quantity and alpha."""

    def gaps(seed: int) -> list[Array]:
        trial = _Draw.draw(setting, seed)
        limits = trial.limits()
        students = Student.widening(trial.X, trial.Z, ACTIVATION, widths, seed)
        return [np.abs(trial.errors(student) - limits).mean(axis=-1) for student in students]

    return np.array(setting.repeat(gaps))


def truncation_gaps(setting: Setting) -> tuple[float, Array]:
    """Return the mean Δ₂, and the gaps between K and K₂ by trial, quantity and alpha."""

    def measure(seed: int) -> tuple[float, Array]:
        trial = _Draw.draw(setting, seed)
        kernel, truncation = trial.limits()
        delta = Orthogonality.of(trial.X, trial.X).deltas[2]
        return delta, np.abs(kernel - truncation).mean(axis=-1)

    deltas, gaps = zip(*setting.repeat(measure), strict=True)
    return float(np.mean(deltas)), np.array(gaps)


@dataclass(frozen=True)
class BarrierRun:
    """One trial of a network with the teacher's activation, against each of `BARRIER_DEGREES`."""

    kernel_risk: float
    feature_risk: float
    barriers: tuple[float, ...]
    deltas: tuple[float, ...]


def barrier_run(setting: Setting, seed: int, alpha: float, width: int) -> BarrierRun:
    """Measure the risk of the kernel and of random features, and the barriers."""
    trial = _Draw.draw(setting, seed)
    name = setting.teacher
    X = trial.X
    Z = trial.Z
    (network,) = Student.widening(X, Z, name, [width], seed)
    barriers = [
        polynomial_barrier(
            X, Z, activation=name, teacher=name, alpha=alpha, noise=setting.noise, degree=degree
        )
        for degree in BARRIER_DEGREES
    ]
    return BarrierRun(
        trial.teacher.risk(Student.infinite(X, Z, name), alpha),
        trial.teacher.risk(network, alpha),
        tuple(barrier.total for barrier in barriers),
        tuple(barrier.delta for barrier in barriers),
    )


def sphere(rng: Generator, rows: int, dimension: int) -> Array:
    """Draw uniform unit rows, written in a basis of their span if that is shorter."""
    if dimension <= rows:
        return np.asarray(unit_rows(rng.normal(size=(rows, dimension))))
    # Bartlett's decomposition. Every model here sees only the angles, which it preserves.
    lengths = np.sqrt(rng.chisquare(dimension - np.arange(rows)))
    return np.asarray(unit_rows(np.tril(rng.normal(size=(rows, rows)), -1) + np.diag(lengths)))


def cifar10(path: Path, least: int) -> Source:
    """Read at least so many images, to be drawn on random pixels, centred and scaled."""
    images = _read_images(path)
    if images.shape[1] != _CIFAR_PIXELS or len(images) < least:
        raise ValueError(
            f"{path} must hold at least {least:,} images of {_CIFAR_PIXELS:,} values; "
            f"it holds {len(images):,} of {images.shape[1]:,}."
        )

    def draw(rng: Generator, rows: int, pixels: int) -> Array:
        chosen = images[rng.choice(len(images), rows, replace=False)]
        chosen = chosen[:, rng.choice(_CIFAR_PIXELS, pixels, replace=False)].astype(np.float64)
        return np.asarray(unit_rows(chosen - chosen.mean(axis=0)))

    return draw


def _read_images(path: Path) -> Array:
    if path.suffix == ".npz":
        with np.load(path) as archive:
            if "X" not in archive:
                raise ValueError(f"{path} must hold the images as 'X'; it has {archive.files}.")
            images: Array = archive["X"]
        return images.reshape(len(images), -1)
    batches = sorted(path.glob("data_batch_*.bin")) if path.is_dir() else [path]
    record = 1 + _CIFAR_PIXELS  # a label, then the image
    if not batches or any(batch.stat().st_size % record for batch in batches):
        raise ValueError(
            f"{path} is not CIFAR-10. Give the unpacked folder of its binary version, one of the "
            "data_batch_*.bin files in it, or an .npz file with the images as 'X'."
        )
    return np.concatenate([np.fromfile(b, np.uint8) for b in batches]).reshape(-1, record)[:, 1:]
