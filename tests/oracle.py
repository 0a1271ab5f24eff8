"""Kernel ridge regression in ball arithmetic, written from the definitions alone."""

import numpy as np
from flint import arb, arb_mat, ctx

from trueridge import kernels

ctx.prec = 1000
precision = ctx.workprec


def balls(array):
    rows = np.asarray(array, dtype=float)
    return [[arb(value) for value in row] for row in rows.reshape(len(rows), -1).tolist()]


def entry(kernel, x, z):
    """Return k(x, z) for rows of balls."""
    gamma = getattr(kernel, "gamma", 1.0)
    if gamma is None:
        gamma = 1.0 if isinstance(kernel, kernels.Chi2) else arb(1) / len(x)
    gammas = map(arb, gamma) if isinstance(gamma, tuple) else [arb(gamma)] * len(x)
    terms = list(zip(gammas, x, z, strict=True))
    match kernel:
        case kernels.RBF():
            return (-sum(g * (a - b) * (a - b) for g, a, b in terms)).exp()
        case kernels.Laplacian():
            return (-sum(g * abs(a - b) for g, a, b in terms)).exp()
        case kernels.Chi2():
            parts = (g * (a - b) * (a - b) / (a + b) for g, a, b in terms if a + b > 0)
            return (-sum(parts, arb(0))).exp()
        case kernels.Matern(nu=nu):
            r = (2 * nu * sum(g * (a - b) * (a - b) for g, a, b in terms)).sqrt()
            return {0.5: 1, 1.5: 1 + r, 2.5: 1 + r + r * r / 3}[nu] * (-r).exp()
        case kernels.Linear():
            return sum(a * b for _, a, b in terms)
        case kernels.Polynomial(degree=degree, coef0=coef0):
            return (sum(g * a * b for g, a, b in terms) + coef0) ** int(degree)
        case kernels.Cosine():
            lengths = (sum(a * a for a in x) * sum(b * b for b in z)).sqrt()
            return arb(0) if lengths == 0 else sum(a * b for _, a, b in terms) / lengths
    raise TypeError(kernel)


def gram(kernel, X, Z):
    """Return k(X, Z). With "precomputed", X holds it already."""
    if kernel == "precomputed":
        return arb_mat(balls(X))
    others = balls(Z)
    return arb_mat([[entry(kernel, x, z) for z in others] for x in balls(X)])


def predictions(kernel, X, y, Z, alpha, weights=None, intercept=False):
    """Return the exact model's predictions for one target, as a column of balls."""
    n = len(X)
    w = (
        [1] * n
        if weights is None
        else [w if isinstance(w, arb) else arb(float(w)) for w in weights]
    )
    # Each equation is multiplied by its weight, so that a weight may be zero.
    rows = gram(kernel, X, X).tolist()
    A = [[w[i] * k + (alpha if i == j else 0) for j, k in enumerate(rows[i])] for i in range(n)]
    right = [[w[i] * value] for i, (value,) in enumerate(balls(y))]
    cross = gram(kernel, Z, X).tolist()
    if intercept:
        A = [[*row, w[i]] for i, row in enumerate(A)] + [[1] * n + [0]]
        right, cross = [*right, [0]], [[*row, 1] for row in cross]
    return arb_mat(cross) * arb_mat(A).solve(arb_mat(right))


def distance(exact, *parts):
    """Return |exact - Σparts| as floats, after checking that the balls are narrow enough."""
    gap = exact
    for part in parts:
        gap = gap - arb_mat(balls(part))
    middle = np.array([abs(float(ball.mid())) for ball in gap.entries()])
    radius = np.array([float(ball.rad()) for ball in gap.entries()])
    size = max(abs(float(ball.mid())) for ball in exact.entries())
    assert np.all(radius <= 1e-6 * middle + 1e-35 * size), "the oracle needs more precision"
    return middle.reshape(np.shape(parts[0]))


def dense_predictions(K, cross, y, alpha, weights=None, intercept=False):
    """The same model by a plain double-precision solve, for sizes beyond ball arithmetic."""
    n = len(K)
    A = K + np.diag(alpha / (np.ones(n) if weights is None else weights))
    if not intercept:
        return cross @ np.linalg.solve(A, y)
    A = np.block([[A, np.ones((n, 1))], [np.ones((1, n)), 0]])
    solution = np.linalg.solve(A, np.concatenate([y, 0 * y[:1]]))
    return cross @ solution[:-1] + solution[-1]
