"""Writes a kernel's profile as a Triton function, by running it on numbers that keep a record."""

import hashlib
import linecache
from dataclasses import dataclass, field
from functools import lru_cache, partialmethod
from typing import Any

import triton
import triton.language as tl

from trueridge.kernels._base import ProfileKernel


@dataclass
class _Record:
    """The `Arithmetic` whose every operation appends a line of Triton."""

    lines: list[str] = field(default_factory=list)

    def emit(self, template: str, *operands: "_Value | float") -> "_Value":
        # A bare literal might be rounded to single precision, whatever it is combined with.
        names = (
            x.name if isinstance(x, _Value) else f"tl.full((1, 1), {float(x)!r}, t.dtype)"
            for x in operands
        )
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {template.format(*names)}")
        return _Value(self, name)

    def decay(self, t: Any) -> Any:
        return self.emit("tl.exp(-{})", t)

    def log1p(self, x: Any) -> Any:
        """The quotient takes out the rounding of 1 + x (Goldberg, 1991, theorem 4)."""
        whole = x + 1.0
        rounded = whole - 1.0
        ratio = x / self.where(rounded > 0.0, rounded, 1.0)
        return self.where(rounded > 0.0, self.emit("tl.log({})", whole) * ratio, x)

    def sqrt(self, x: Any) -> Any:
        return self.emit("tl.sqrt({})", x)

    def minimum(self, x: Any, limit: float) -> Any:
        return self.emit("tl.minimum({}, {})", x, limit)

    def maximum(self, x: Any, limit: float) -> Any:
        return self.emit("tl.maximum({}, {})", x, limit)

    def where(self, condition: Any, yes: Any, no: Any) -> Any:
        return self.emit("tl.where({}, {}, {})", condition, yes, no)


@dataclass(frozen=True)
class _Value:
    record: _Record
    name: str

    def _apply(self, template: str, *others: "_Value | float") -> "_Value":
        return self.record.emit(template, self, *others)

    __add__ = __radd__ = partialmethod(_apply, "{} + {}")
    __mul__ = __rmul__ = partialmethod(_apply, "{} * {}")
    __sub__ = partialmethod(_apply, "{} - {}")
    __rsub__ = partialmethod(_apply, "{1} - {0}")
    __truediv__ = partialmethod(_apply, "{} / {}")
    __rtruediv__ = partialmethod(_apply, "{1} / {0}")
    __lt__ = partialmethod(_apply, "{} < {}")
    __gt__ = partialmethod(_apply, "{} > {}")
    __neg__ = partialmethod(_apply, "-{}")


def profile_of(kernel: ProfileKernel) -> Any:
    """Return a Triton function of a two-dimensional block. Kernels of one formula share it."""
    record = _Record()
    result = kernel.profile(_Value(record, "t"), record)
    return _function((*record.lines, f"return {result.name}"))


@lru_cache(64)
def _function(body: tuple[str, ...]) -> Any:
    # The name tells formulas apart in Triton's cache, and Triton reads the source by `inspect`.
    name = "profile_" + hashlib.sha256("\n".join(body).encode()).hexdigest()[:16]
    lines = [f"def {name}(t):\n", *(f"    {line}\n" for line in body)]
    file = f"<trueridge {name}>"
    linecache.cache[file] = (0, None, lines, file)
    scope = {"__name__": __name__, "tl": tl}
    exec(compile("".join(lines), file, "exec"), scope)
    return triton.jit(scope[name])
