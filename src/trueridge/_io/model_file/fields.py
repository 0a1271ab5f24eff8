"""Read the fields of a document, checking every type, shape and index."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows
from trueridge.kernels._base import as_rows

Record: TypeAlias = dict[str, Any]
"""A JSON object, among whose values there may be arrays."""

Shape: TypeAlias = tuple[int | None, ...]
"""None stands for any length."""


@dataclass(frozen=True)
class Fields:
    """A record and its path in the document. A bad field raises a ValueError that names it."""

    record: Record
    where: str

    def __contains__(self, name: str) -> bool:
        return self.record.get(name) is not None

    def error(self, name: str, wanted: str) -> ValueError:
        return ValueError(f"{self.where}.{name} must be {wanted}.")

    def section(self, name: str) -> "Fields":
        if not isinstance(record := self.record.get(name), dict):
            raise self.error(name, "an object")
        return Fields(record, f"{self.where}.{name}")

    def sections(self, name: str, most: int = 2**31) -> list["Fields"]:
        items = self.record.get(name)
        if not (isinstance(items, list) and 1 <= len(items) <= most):
            raise self.error(name, f"a list of 1 to {most} objects")
        numbered = Fields({str(i): item for i, item in enumerate(items)}, f"{self.where}.{name}")
        return list(map(numbered.section, numbered.record))

    def value(self, name: str, expected: Any) -> Any:
        """Return the field as the `expected` type, which may be any that msgspec supports."""
        try:
            return msgspec.convert(self.record.get(name), expected)
        except (IndexError, UnicodeError):
            # msgspec raises these for an array in place of an object, and for invalid text.
            raise ValueError(f"{self.where}.{name} is malformed.") from None
        except msgspec.ValidationError as error:
            reason, _, path = str(error).partition(" - at `$")
            place = f"{self.where}.{name}{path.removesuffix('`')}"
            raise ValueError(f"{place} is malformed: {reason.rstrip('.')}.") from None

    def count(self, name: str, least: int = 0) -> int:
        return self.value(name, Annotated[int, msgspec.Meta(ge=least)])

    def choice(self, name: str, options: Any) -> Any:
        if (value := self.value(name, str)) not in options:
            raise self.error(name, f"one of {', '.join(options)}")
        return value

    def array(self, name: str, shape: Shape, *types: type) -> Array:
        array = self.record.get(name)
        if (
            isinstance(array, np.ndarray)
            and array.dtype in types
            and array.ndim == len(shape)
            and all(wanted in (None, got) for wanted, got in zip(shape, array.shape, strict=True))
        ):
            return array
        lengths = ", ".join("any" if length is None else str(length) for length in shape)
        raise self.error(name, f"an array of {np.dtype(types[0])} with shape ({lengths})")

    def numbers(self, name: str, *shape: int | None, single: bool = False) -> Array:
        """Return a finite array of float64, or also of float32 if `single` is set."""
        array = self.array(name, shape, np.float64, np.float32 if single else np.float64)
        if not np.isfinite(array).all():
            raise self.error(name, "finite")
        return array

    def non_negative(self, name: str, *shape: int | None) -> Array:
        """Return an array of float64 from 0 to infinity, such as weights or bounds."""
        if not np.all((array := self.array(name, shape, np.float64)) >= 0):
            raise self.error(name, "0 or more")
        return array

    def indices(self, name: str, length: int | None, below: int) -> Array:
        array = self.array(name, (length,), np.int64, np.int32)
        if array.size and not 0 <= int(array.min()) <= int(array.max()) < below:
            raise self.error(name, f"from 0 to {below - 1}")
        return array

    def matrix(self, name: str, rows: int | None, columns: int | None) -> Rows:
        """Undo `matrix_record`. Indices are checked here, since SciPy would read out of bounds."""
        if not isinstance(self.record.get(name), dict):
            return self.numbers(name, rows, columns, single=True)
        parts = self.section(name)
        height = parts.count("rows")
        width = parts.count("columns", 1)
        if rows not in (None, height) or columns not in (None, width) or width >= 2**62:
            raise self.error(name, f"a matrix with shape ({rows}, {columns})")
        values = parts.numbers("values", None, single=True)
        indices = parts.indices("indices", len(values), width)
        starts = parts.indices("starts", height + 1, len(values) + 1)
        if starts[0] or starts[-1] != len(values) or np.any(np.diff(starts) < 0):
            raise parts.error("starts", "rising from 0 to the number of values")
        return as_rows(sparse.csr_array((values, indices, starts), shape=(height, width)))


@dataclass(frozen=True)
class Outline:
    """What the record of every model on rows of numbers begins with."""

    features: int
    flat: bool
    intercept: Array

    @property
    def targets(self) -> int:
        return len(self.intercept)

    @staticmethod
    def read(fitted: Fields) -> "Outline":
        flat = fitted.value("flat", bool)
        intercept = fitted.numbers("intercept", 1 if flat else None)
        if not len(intercept):
            raise fitted.error("intercept", "one for each target")
        return Outline(fitted.count("features", 1), flat, intercept)


def matrix_record(X: Rows) -> Array | Record:
    """Return an array as it is, and a sparse matrix as compressed rows."""
    if not sparse.issparse(X):
        return np.asarray(X)
    X = sparse.csr_array(X)
    rows, columns = map(int, X.shape)
    parts = {"values": X.data[: X.nnz], "indices": X.indices[: X.nnz], "starts": X.indptr}
    return {"rows": rows, "columns": columns, **parts}
