"""The points of a tree in panels, and the compiled product between boxes that are near."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._products.far.tree import Tree, runs
from trueridge._products.fused.layout import Layout
from trueridge._products.fused.routine import SIDE
from trueridge._products.precision import SUM_ROUNDINGS, Precision, accumulate
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import Kernel


@dataclass(frozen=True)
class Panels:
    """Each leaf has whole panels, so every box has a run of them."""

    rows: Array
    """The point in each place, of shape (panels, SIDE). A leaf's last point fills the spare."""
    real: Array
    """Whether a place is not spare."""
    places: Array
    """The place of each point, counted through all the panels."""
    leaf: Array
    """The box of each panel."""
    start: Array
    stop: Array
    """The run of each box."""

    @staticmethod
    def of(tree: Tree) -> "Panels":
        (leaves,) = np.nonzero(tree.leaf)
        leaves = leaves[np.argsort(tree.start[leaves])]
        counts = -(-(tree.stop - tree.start)[leaves] // SIDE)
        owner, number = runs(0 * counts, counts)
        leaf = leaves[owner]
        first = tree.start[leaf] + SIDE * number
        stop = tree.stop[leaf, None]
        wanted = first[:, None] + np.arange(SIDE)
        rows = tree.order[np.minimum(wanted, stop - 1)]
        real = wanted < stop
        places = np.empty_like(tree.order)
        places[tree.order] = np.flatnonzero(real)
        return Panels(rows, real, places, leaf, *np.searchsorted(first, [tree.start, tree.stop]))

    def pack(self, V: Array) -> Array:
        """Return V as (panels, columns, SIDE), with 0 in the spare places."""
        return np.ascontiguousarray(
            (V.take(self.rows, axis=0) * self.real[:, :, None]).swapaxes(1, 2)
        )

    def unpack(self, packed: Array) -> Array:
        return packed.swapaxes(1, 2).reshape(-1, packed.shape[1]).take(self.places, axis=0)


class NearField:
    """Multiplies by the entries of some pairs of boxes. With each pair comes its mirror image."""

    def __init__(
        self, kernel: Kernel, points: Array, panels: Panels, pairs: Array, wanted: Array
    ) -> None:
        """Products are right only at the points that `wanted` marks."""
        self._wanted = np.asarray(wanted[panels.rows].any(axis=1))
        self._kernel = kernel
        self._points = points.take(panels.rows, axis=0)
        layout = Layout.of(kernel, Precision.DOUBLE, points)
        self.error = layout.error(0.0) + (SUM_ROUNDINGS + 1) * UNIT
        """Of each entry, with its part in the sum and in the rounding of that to one double."""
        # A strip is one panel against a run of panels, none of which comes before it.
        first, second = pairs[:, panels.start[pairs[0]] <= panels.start[pairs[1]]]
        pair, panel = runs(panels.start[first], panels.stop[first])
        start = np.maximum(panels.start[second[pair]], panel)
        stop = panels.stop[second[pair]]
        self._strips = np.stack([panel, start, stop])[:, np.argsort(panel, kind="stable")]

    def multiply(self, vectors: Array, precision: Precision, pool: WorkerPool, chunk: int) -> Array:
        """Take and return packed vectors."""
        layout = Layout.of(self._kernel, precision, self._points[0])
        d = self._points.shape[2]
        sweep = layout.sweep()
        vectors = vectors.astype(precision.dtype, copy=False)
        tiles = np.cumsum(self._strips[2] - self._strips[1])
        most = max(min(chunk // (SIDE * vectors.shape[1]), 4096), 64)
        pieces = np.split(self._strips, np.flatnonzero(np.diff(tiles // most)) + 1, axis=1)

        active = np.asarray(vectors.any(axis=(1, 2)))
        wanted = self._wanted

        def multiply(strips: Array) -> tuple[Array, Array, Array]:
            strip, columns = runs(strips[1], strips[2])
            rows = strips[0, strip]
            needed = wanted[rows] & active[columns] | active[rows] & wanted[columns]
            needed[0] = True  # a list of tiles is never empty
            used, (i, j) = np.unique([rows[needed], columns[needed]], return_inverse=True)
            listed = np.stack([i, j, i != j], axis=1).astype(np.int64)
            # In single precision, points are packed about their own centre, which is near them all.
            points = layout.pack(self._points[used].reshape(-1, d))
            part = vectors[used]
            down, across = sweep.multiply(listed, (points, points), (part, part))
            return used, down, across

        total = np.zeros((2, *vectors.shape))
        for used, *sums in pool.map(multiply, pieces):
            if precision is Precision.SINGLE:
                total[0, used] += sums[0][:, :, 0] + sums[1][:, :, 0]
                continue
            running = total[:, used]
            for part in sums:
                accumulate(running, part[:, :, 0], part[:, :, 1])
            total[:, used] = running
        return np.asarray(total[0])
