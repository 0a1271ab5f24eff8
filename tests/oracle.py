"""Kernel ridge regression in ball arithmetic, written from the definitions alone."""

import numpy as np
from flint import arb, arb_mat, ctx

from trueridge import kernels
from trueridge.kernels._composed import OnColumns, OnSphere, Product, Scaled, Sum, Transformed

ctx.prec = 1000
precision = ctx.workprec


def balls(array):
    rows = np.asarray(array, dtype=float)
    return [[arb(value) for value in row] for row in rows.reshape(len(rows), -1).tolist()]


def each(value, count):
    return [arb(v) for v in value] if isinstance(value, tuple) else [arb(value)] * count


def chord(x, z):
    """Return the distance through the unit sphere, by the haversine formula."""
    east, north = (((a - b) / 360).sin_pi() for a, b in zip(x, z, strict=True))
    square = north * north + (x[1] / 180).cos_pi() * (z[1] / 180).cos_pi() * east * east
    return 2 * square.nonnegative_part().sqrt()


def rounded_product(x, matrix):
    """Return x @ matrix as the manual defines it: summed in doubles, from the first column on.

    Whatever x holds beyond its doubles passes through exactly, so that derivatives can be taken.
    """
    doubles = [float(value) * (abs(float(value)) > 1e-50) for value in x]
    totals = [0.0] * len(matrix[0])
    for value, row in zip(doubles, matrix, strict=True):
        totals = [total + value * m for total, m in zip(totals, row, strict=True)]
    beyond = (arb_mat([x]) - arb_mat([doubles])) * arb_mat(balls(matrix))
    return [total + rest for total, rest in zip(totals, beyond.entries(), strict=True)]


def entry(kernel, x, z, sphere=False):
    """Return k(x, z) for rows of balls."""
    match kernel:
        case Sum(k1, k2):
            return entry(k1, x, z, sphere) + entry(k2, x, z, sphere)
        case Product(k1, k2):
            return entry(k1, x, z, sphere) * entry(k2, x, z, sphere)
        case Scaled(inner, factor):
            return factor * entry(inner, x, z, sphere)
        case OnColumns(inner, columns):
            return entry(inner, [x[j] for j in columns], [z[j] for j in columns], sphere)
        case OnSphere(inner):
            return entry(inner, x, z, sphere=True)
        case Transformed(inner, matrix):
            return entry(inner, rounded_product(x, matrix), rounded_product(z, matrix))
        case kernels.Constant(value):
            return arb(value)
        case kernels.White():
            return arb(0)
    if sphere:
        x = [chord(x, z), arb(0)]
        z = [arb(0), arb(0)]
    gamma = getattr(kernel, "gamma", 1.0)
    if gamma is None:
        gamma = 1.0 if isinstance(kernel, kernels.Chi2) else arb(1) / len(x)
    terms = list(zip(each(gamma, len(x)), x, z, strict=True))
    match kernel:
        case kernels.RBF():
            return (-sum(g * (a - b) * (a - b) for g, a, b in terms)).exp()
        case kernels.Laplacian():
            return (-sum(g * abs(a - b) for g, a, b in terms)).exp()
        case kernels.Chi2():
            parts = (g * (a - b) * (a - b) / (a + b) for g, a, b in terms if a + b > 0)
            return (-sum(parts, arb(0))).exp()
        case kernels.Matern(nu=nu):
            t = sum(g * (a - b) * (a - b) for g, a, b in terms)
            r = (2 * nu * t).nonnegative_part().sqrt()
            return {0.5: 1, 1.5: 1 + r, 2.5: 1 + r + r * r / 3}[nu] * (-r).exp()
        case kernels.RationalQuadratic(shape=shape):
            return (1 + sum(g * (a - b) * (a - b) for g, a, b in terms) / shape) ** -arb(shape)
        case kernels.Linear():
            return sum(a * b for _, a, b in terms)
        case kernels.Polynomial(degree=degree, coef0=coef0):
            return (sum(g * a * b for g, a, b in terms) + coef0) ** int(degree)
        case kernels.Cosine():
            lengths = (sum(a * a for a in x) * sum(b * b for b in z)).sqrt()
            return arb(0) if lengths == 0 else sum(a * b for _, a, b in terms) / lengths
        case kernels.Periodic(period):
            periods = zip(terms, each(period, len(x)), strict=True)
            sines = [(g, ((a - b) / p).sin_pi()) for (g, a, b), p in periods]
            return (-sum(g * sine * sine for g, sine in sines)).exp()
        case kernels.Tanimoto():
            shared = sum(a * b for _, a, b in terms)
            sizes = sum(a * a + b * b for _, a, b in terms)
            return arb(1) if sizes == 0 else shared / (sizes - shared)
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
        right = [*right, [0]]
        cross = [[*row, 1] for row in cross]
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
