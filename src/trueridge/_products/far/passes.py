"""Moments up the tree, and polynomials down it, with a running bound on their rounding.

Both are arrays of shape (boxes, columns, terms), with terms as in `chebyshev.exponents`. Equations
are those of docs/derivations/far-field.md.
"""

from collections.abc import Callable, Iterator

import numpy as np

from trueridge._arrays import UNIT, Array, spans
from trueridge._products.far import chebyshev
from trueridge._products.far.near import Panels
from trueridge._products.far.tree import Tree
from trueridge._products.fused.routine import SIDE
from trueridge._system.threads import WorkerPool


class Passes:
    """The passes over one tree at one total degree, from the leaves to the level `top` and back."""

    def __init__(
        self, tree: Tree, panels: Panels, local: Array, degree: int, top: int, chunk: int
    ) -> None:
        """`local` has shape (dimensions, panels, SIDE), and places each point in its leaf."""
        self._tree = tree
        self._panels = panels
        self._local = local
        self._degree = degree
        self._levels = tree.levels[top:-1]
        d = len(local)
        self._exponents = exponents = chebyshev.exponents(d, degree)
        self._first = exponents[:, 0]
        self._rest = chebyshev.places(exponents[:, 1:])
        self._chunk = min(chunk, 2**18)
        self._halving = np.ones((len(exponents),) * 2)
        for axis in exponents.T:
            self._halving *= chebyshev.halving_table()[axis].take(axis, axis=1)
        self._basis_error = (9 * np.sum(exponents**2, axis=1) + d) * UNIT
        self._shift_error = (len(exponents) + 2**d + d) * UNIT

    def _factors(self, panels: slice) -> tuple[Array, Array]:
        """Return the polynomials of the first axis, and the products over the other axes.

        Each has shape (panels, polynomials, SIDE).
        """
        first, *others = (chebyshev.values(s[panels], self._degree) for s in self._local)
        rest = others[0] if others else first[:1]
        if others[1:]:
            m, n = chebyshev.exponents(2, self._degree).T
            rest = others[0][m] * others[1][n]
        return first.swapaxes(0, 1), rest.swapaxes(0, 1)

    def _pieces(self, columns: int) -> list[slice]:
        each = SIDE * (self._rest.max() + 1 + columns * (self._degree + 1))
        return list(spans(len(self._panels.leaf), self._chunk // each + 1))

    def _families(self, level: slice, columns: int) -> Iterator[tuple[Array, Array, Array]]:
        """Yield parents, their children in one corner, and the signs that mirror each term."""
        height = max(self._chunk // (columns * len(self._exponents)), 64)
        for corner, children in enumerate(self._tree.children[level].T):
            (parents,) = np.nonzero(children >= 0)
            lower = ~corner >> np.arange(len(self._local)) & 1
            signs = 1.0 - 2 * (self._exponents @ lower % 2)
            for some in spans(len(parents), height):
                yield level.start + parents[some], children[parents[some]], signs

    def _upwards(
        self, total: Array, shift: Callable[[Array, Array], Array], pool: WorkerPool
    ) -> None:
        """Add to each parent what `shift` makes of its children and their signs."""
        for level in reversed(self._levels):
            families = self._families(level, total.shape[1])
            for parents, part in pool.map(lambda f: (f[0], shift(*f[1:])), families):
                total[parents] += part

    def moments(self, vectors: Array, pool: WorkerPool) -> Array:
        """Return Σ Tₘ(t)·v over the points of each box, for packed vectors."""
        columns = vectors.shape[1]

        def of_leaves(panels: slice) -> tuple[Array, Array]:
            first, rest = self._factors(panels)
            weighted = (vectors[panels, :, None] * first[:, None]).reshape(len(first), -1, SIDE)
            sums = (weighted @ rest.swapaxes(1, 2)).reshape(len(first), columns, first.shape[1], -1)
            leaf = self._panels.leaf[panels]
            starts = np.flatnonzero(np.diff(leaf, prepend=-1))
            return leaf[starts], np.add.reduceat(sums[:, :, self._first, self._rest], starts)

        M = np.zeros((len(self._tree.leaf), columns, len(self._exponents)))
        for leaves, sums in pool.map(of_leaves, self._pieces(columns)):
            M[leaves] += sums
        self._upwards(
            M, lambda boxes, signs: stacked_product(M[boxes] * signs, self._halving.T) * signs, pool
        )
        return M

    def moment_errors(self, M: Array, masses: Array, pool: WorkerPool) -> Array:
        """Equations (7) and (8). `masses` holds Σ|v| for each box and column."""
        panels = self._panels
        leaf = self._tree.leaf
        additions = (SIDE + panels.stop - panels.start)[:, None, None] * UNIT
        error = (masses * leaf[:, None])[:, :, None] * (self._basis_error + additions)
        sizes = np.abs(self._halving.T)

        def shift(boxes: Array, _: Array) -> Array:
            return stacked_product(error[boxes] + self._shift_error * np.abs(M[boxes]), sizes)

        self._upwards(error, shift, pool)
        return np.asarray(error)

    def values(self, L: Array, pool: WorkerPool) -> Array:
        """Add each box's polynomial to its children's, in place. Return the packed values."""
        columns = L.shape[1]

        def shift(family: tuple[Array, Array, Array]) -> None:
            parents, children, signs = family
            L[children] += stacked_product(L[parents] * signs, self._halving) * signs

        for level in self._levels:
            pool.run(shift, self._families(level, columns))
        result = np.empty((len(self._panels.leaf), columns, SIDE))

        def evaluate(panels: slice) -> None:
            first, rest = self._factors(panels)
            table = np.zeros((len(first), columns, first.shape[1], rest.shape[1]))
            table[:, :, self._first, self._rest] = L[self._panels.leaf[panels]]
            sums = table.reshape(len(first), -1, rest.shape[1]) @ rest
            result[panels] = np.einsum("pcms,pms->pcs", sums.reshape(*table.shape[:3], SIDE), first)

        pool.run(evaluate, self._pieces(columns))
        return result

    def value_errors(self, L: Array) -> Array:
        """Equation (10): what each box adds to the error of its points, given L after `values`."""
        of_leaves = self._basis_error + (self._rest.max() + self._degree + 3) * UNIT
        of_parents = self._shift_error * np.abs(self._halving).sum(axis=1)
        sizes = np.abs(L)
        return np.where(self._tree.leaf[:, None], sizes @ of_leaves, sizes @ of_parents)


def stacked_product(stack: Array, matrix: Array) -> Array:
    """Return stack @ matrix, in one call of BLAS."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], matrix.shape[1])
