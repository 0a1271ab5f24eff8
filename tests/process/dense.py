"""A Gaussian process by plain dense algebra, written from the definitions alone."""

import numpy as np
from scipy.linalg import null_space
from scipy.stats import multivariate_normal


def basis(X, columns):
    """None stands for no trend."""
    if columns is None:
        return np.empty((len(X), 0))
    return np.column_stack([np.ones(len(X)), X[:, columns]])


def posterior(kernel, X, y, Z, alpha, columns=None):
    """Return the mean and the covariance, from the bordered system of universal kriging."""
    H = basis(X, columns)
    corner = np.zeros((H.shape[1],) * 2)
    system = np.block([[kernel(X) + alpha * np.eye(len(X)), H], [H.T, corner]])
    cross = np.vstack([kernel(X, Z), basis(Z, columns).T])
    solved = np.linalg.solve(system, cross)
    return solved[: len(X)].T @ y, kernel(Z) - cross.T @ solved


def log_likelihood(A, y, H):
    """Return the density of the contrasts of y, in Harville's normalisation."""
    C = null_space(H.T) if H.size else np.eye(len(A))
    density = multivariate_normal(cov=C.T @ A @ C).logpdf((C.T @ y).T)
    return np.sum(density - np.linalg.slogdet(H.T @ H)[1] / 2)
