"""Where a fit starts from: the estimator's last coefficients, or those in a checkpoint.

A start is only a guess. The checker judges it like any other coefficients, so no
file can make a bound wrong.
"""

import hashlib
import os
import re
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows, spans
from trueridge._atomic import atomic_write, check_output
from trueridge._proof.certificate import Certificate
from trueridge._proof.problem import Problem
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Precomputed

FORMAT = "trueridge checkpoint 1"

WRITING_SHARE = 0.05
"""The most of a fit's time that goes into writing checkpoints."""


def resumable(certificate: Certificate) -> bool:
    """Tell whether a later fit may start at this one's answer.

    If not, it starts at zero, and so repeats the iterations that showed a kernel to be indefinite.
    """
    return certificate.status != "uncertifiable"


def carried_over(last: Array, shape: tuple[int, ...]) -> Array:
    """Give each row the coefficients that its position had in the last fit; new rows get 0."""
    last = last.reshape(len(last), -1)
    if last.shape[1] != shape[1]:
        raise ValueError(
            f"warm_start needs as many targets as the last fit had, {last.shape[1]}; "
            f"got {shape[1]}. Set warm_start=False to start afresh."
        )
    start = np.zeros(shape)
    start[: len(last)] = last[: len(start)]
    return start


def writable(path: object) -> Path:
    """Check an estimator's `checkpoint`."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"checkpoint must be a path or None; got {path!r}.")
    check_output(path)
    return Path(path)


class Checkpoint:
    """A NumPy archive of coefficients, with digests of all that defines the exact model."""

    def __init__(self, path: object, kernel: Kernel, X: Rows, problem: Problem) -> None:
        self._path = writable(path)
        self._shape = problem.y.shape
        self._identity = {
            "X": _digest(X),
            "y": _digest(problem.y),
            "sample_weight": _digest(problem.weights),
            "kernel": re.sub(r" at 0x\w+", "", repr(kernel)),
            "alpha": _digest(problem.alpha),
            "fit_intercept": str(problem.trend.constant),
        }
        # Two callables may have one name, so a few of the kernel's values are kept too.
        rows = np.arange(0, X.shape[0], X.shape[0] // 8 + 1)
        self._values = kernel.block(X[rows], rows if isinstance(kernel, Precomputed) else X[rows])
        self._due = -np.inf

    def read(self) -> Array | None:
        """Return the coefficients, or None if nothing has been written yet."""
        if not (self._path.is_file() and self._path.stat().st_size):
            return None
        saved = self._arrays()
        differing = [name for name, own in self._identity.items() if str(saved[name]) != own]
        if not differing and not _close(saved["values"], self._values):
            differing = ["kernel"]
        if differing:
            raise ValueError(
                f"The checkpoint {str(self._path)!r} is of a fit that differs in "
                f"{', '.join(differing)}. Delete it, or name another file."
            )
        if saved["coefficients"].shape != self._shape:
            raise self._unreadable()
        return saved["coefficients"]

    def _arrays(self) -> dict[str, Array]:
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                if str(archive["format"]) != FORMAT:
                    raise KeyError("format")
                numbers = {name: archive[name].astype(float) for name in ("coefficients", "values")}
                return numbers | {name: archive[name] for name in self._identity}
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError, OSError) as error:
            raise self._unreadable() from error

    def _unreadable(self) -> ValueError:
        return ValueError(
            f"{str(self._path)!r} is damaged, or is not a checkpoint of this version of "
            "trueridge. It was left as it is. Delete it, or name another file."
        )

    def write(self, coefficients: Array) -> None:
        arrays = {"format": FORMAT, "coefficients": coefficients, "values": self._values}
        with atomic_write(self._path) as file:
            np.savez(file, **arrays, **self._identity)  # type: ignore[arg-type]

    def offer(self, coefficients: Callable[[], Array]) -> None:
        """Write the coefficients, unless the last write was too recent to be worth repeating."""
        if (began := time.monotonic()) >= self._due:
            self.write(coefficients())
            self._due = began + (time.monotonic() - began) / WRITING_SHARE


def _digest(values: Rows) -> str:
    digest = hashlib.sha256(repr(tuple(map(int, values.shape))).encode())
    parts = (values.indptr, values.indices, values.data) if sparse.issparse(values) else (values,)
    for part in parts:
        for rows in spans(len(part), 2**16 // max(part[:1].size, 1) + 1):
            digest.update(np.ascontiguousarray(part[rows], "<f8").data)
    return digest.hexdigest()


def _close(saved: Array, own: Array) -> bool:
    """Allow for another machine's rounding."""
    return saved.shape == own.shape and np.abs(saved - own).max() <= 1e-9 * np.abs(own).max()
