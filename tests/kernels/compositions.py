"""Random composed kernels, and hard rows for them."""

from trueridge.kernels import (
    RBF,
    Constant,
    Cosine,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    RationalQuadratic,
    Tanimoto,
)


def random_rows(rng, count):
    """Return longitude, latitude, a Unix time and three features, with close twins among them."""
    X = rng.normal(size=(count, 6)) * [100, 1, 1e5, 1, 1, 1] + [0, 0, 1.7e9, 0, 0, 0]
    X[:, 1] = rng.uniform(-89, 89, count)
    X[:, 3:] *= rng.random((count, 3)) < 0.7
    twins = X[1::3]
    twins[:] = X[::3][: len(twins)] * (1 + 10 ** rng.uniform(-16, -4, twins.shape))
    twins[::2, [0, 2]] += [360, 86400]
    return X


def random_kernel(rng, depth=3):
    if depth and rng.random() < 0.4 + 0.2 * depth:
        first = random_kernel(rng, depth - 1)
        second = random_kernel(rng, depth - 1)
        factor = 10 ** rng.uniform(-3, 3)
        choices = [first + second, first * second, first + factor * second, factor * first]
        return choices[rng.integers(4)]
    gamma = None if rng.random() < 0.3 else 10 ** rng.uniform(-2, 1)
    radial = [RBF(gamma), Laplacian(gamma), Matern(gamma, 0.5), Matern(gamma, 2.5)]
    radial.append(RationalQuadratic(gamma, float(rng.choice([0.01, 1.3, 1e4]))))
    plain = [*radial, Linear(), Cosine(), Polynomial(gamma, 2), Tanimoto()]
    choices = [
        *(kernel.on([5, 3, 4]) for kernel in plain),
        *(kernel.on_sphere().on([0, 1]) for kernel in radial[:2] + radial[-1:]),
        *(kernel.transformed(rng.normal(size=(3, 2))).on([3, 4, 5]) for kernel in plain[2::2]),
        Periodic(0.7, gamma).on([1]).transformed(rng.normal(size=(3, 2))).on([3, 4, 5]),
        Matern(10 ** rng.uniform(0, 10), 0.5).on_sphere().on([0, 1]),
        Periodic((86400, 0.3), gamma).on([2, 3]),
        Constant(10 ** rng.uniform(-2, 2)),
    ]
    return choices[rng.integers(len(choices))]
