# mypy: ignore-errors
"""The Triton programs. Points and vectors are held with one feature, or one vector, a row.

A tile has a run of K's columns along its first axis and a strip of K's rows along its last,
which Triton spreads over threads. So each thread sums its own rows, and nothing is atomic.
The caller pads the columns to whole runs.
"""

import triton
import triton.language as tl

# One compiled program serves all sizes and addresses, so the code that is tested is what runs.
_program = triton.jit(
    do_not_specialize=[
        *("left", "right", "gamma", "vectors", "out", "left_vectors", "mirrored"),
        *("height", "width", "stretch"),
    ]
)


@triton.jit
def entries(
    left,
    right,
    gamma,
    i,
    run,
    height,
    width,
    FEATURES: tl.constexpr,
    SQUARED: tl.constexpr,
    WEIGHED: tl.constexpr,
    PROFILE: tl.constexpr,
):
    """Return K[i, run] transposed, counting columns from `right`. Missing rows lie at 0."""
    t = tl.full((run.shape[0], i.shape[0]), 0, left.dtype.element_ty)
    for feature in tl.range(FEATURES, loop_unroll_factor=8):
        gap = tl.load(left + i[None, :], i[None, :] < height, 0) - tl.load(right + run[:, None])
        term = gap * gap if SQUARED else tl.abs(gap)
        if WEIGHED:
            term *= tl.load(gamma + feature)
        t += term
        left += height
        right += width
    return PROFILE(t)


@_program
def fill(
    left,
    right,
    gamma,
    out,
    height,
    width,
    FEATURES: tl.constexpr,
    SQUARED: tl.constexpr,
    WEIGHED: tl.constexpr,
    PROFILE: tl.constexpr,
    STRIP: tl.constexpr,
    RUN: tl.constexpr,
):
    """Write the block of K, transposed, to `out`, of shape (width, height)."""
    strips = tl.cdiv(height, STRIP)
    i = tl.program_id(0) % strips * STRIP + tl.arange(0, STRIP)
    j = tl.program_id(0) // strips * RUN
    run = tl.arange(0, RUN)
    k = entries(left, right + j, gamma, i, run, height, width, FEATURES, SQUARED, WEIGHED, PROFILE)
    tl.store(out + (j + run[:, None]).to(tl.int64) * height + i[None, :], k, i[None, :] < height)


@_program
def multiply(
    left,
    right,
    gamma,
    vectors,
    out,
    left_vectors,
    mirrored,
    height,
    width,
    stretch,
    FEATURES: tl.constexpr,
    SQUARED: tl.constexpr,
    WEIGHED: tl.constexpr,
    PROFILE: tl.constexpr,
    STRIP: tl.constexpr,
    RUN: tl.constexpr,
    VECTORS: tl.constexpr,
    MIRROR: tl.constexpr,
):
    """Sum K·v over each stretch of columns, into `out` of shape (stretches, 2, VECTORS, height).

    A run is summed in any order, so a term meets at most RUN roundings. Runs are added with
    their rounding errors kept.

    With MIRROR, each entry also serves its mirror image. Each strip's part of Kᵀ·left_vectors
    then goes to `mirrored`, of shape (strips, VECTORS, width).
    """
    i = tl.program_id(0) * STRIP + tl.arange(0, STRIP)
    c = tl.arange(0, VECTORS).to(tl.int64)
    high = tl.full((VECTORS, STRIP), 0, left.dtype.element_ty)
    low = tl.full((VECTORS, STRIP), 0, left.dtype.element_ty)
    first = tl.program_id(1) * stretch
    run = tl.arange(0, RUN)
    for j in range(first, tl.minimum(first + stretch, width), RUN):
        z = right + j
        v = vectors + j
        k = entries(left, z, gamma, i, run, height, width, FEATURES, SQUARED, WEIGHED, PROFILE)
        # One vector at a time: Triton may turn a three-dimensional sum into a TF32 product.
        sums = tl.zeros_like(high)
        for vector in tl.static_range(VECTORS):
            own = tl.sum(k * tl.load(v + run[:, None]), axis=0)
            sums = tl.where(c[:, None] == vector, own[None, :], sums)
            v += width
            if MIRROR:
                u = tl.load(left_vectors + vector * height + i[None, :], i[None, :] < height, 0)
                row = tl.program_id(0).to(tl.int64) * VECTORS + vector
                tl.store(mirrored + row * width + j + run, tl.sum(k * u, axis=1))
        total = high + sums
        part = total - high
        low += (high - (total - part)) + (sums - part)
        high = total
    places = out + (2 * VECTORS * tl.program_id(1) + c[:, None]) * height + i[None, :]
    tl.store(places, high, i[None, :] < height)
    tl.store(places + VECTORS * height.to(tl.int64), low, i[None, :] < height)
