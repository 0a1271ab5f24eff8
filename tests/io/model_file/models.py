"""A small fitted model for each kind of file, and for each form that a kind can take."""

import numpy as np
import pandas as pd
from scipy import sparse

import trueridge as tr
from trueridge import kernels

_rng = np.random.default_rng(0)
X = _rng.uniform(size=(20, 3)).round(2)
X[-1] = X[0]  # merged, so that centres and rows differ
Y = np.column_stack([np.sin(3 * X[:, 0]) + X[:, 1], X[:, 2] ** 2])
y = Y[:, 0]
weights = _rng.integers(0, 4, len(X))
labels = np.array(["ant", "bee", "cöw"])[(3 * X[:, 0]).astype(int)]
frame = pd.DataFrame(X, columns=["a", "b", "größe"])
table = pd.DataFrame(
    {
        "sold": pd.Timestamp("2023-06-01") + pd.to_timedelta(500 * X[:, 1] // 1, "D"),
        "Town": np.where(X[:, 2] > 0.5, "Ely", "York"),
        "area": np.where(X[:, 2] > 0.1, 150 * X[:, 0], np.nan),
    }
)
thin = sparse.csr_array(X * (X > 0.4))
K = kernels.RBF(1.0)(X)

MODELS = {
    "kernel-ridge": lambda: tr.KernelRidge(0.1, kernel="rbf", gamma=[1, 2, 3]).fit(frame, y),
    "iterative": lambda: tr.KernelRidge(
        np.array([0.1, 1]), kernel=kernels.NTK("tanh", 3), fit_intercept=True, solver="iterative"
    ).fit(X, Y, weights),
    "primal": lambda: tr.KernelRidge(fit_intercept=True).fit(X, Y),
    "sparse": lambda: tr.KernelRidge(kernel="matern", kernel_params={"nu": 0.5}).fit(thin, y),
    "precomputed": lambda: tr.KernelRidge(kernel="precomputed").fit(K.astype(np.float32), y),
    "kernel-ridge-cv": lambda: tr.KernelRidgeCV([0.1], gammas=(0.5,), scaling="standard").fit(X, y),
    "classifier": lambda: tr.KernelRidgeClassifier(kernel="poly", class_weight={"ant": 2}).fit(
        X, labels
    ),
    "classifier-cv": lambda: tr.KernelRidgeClassifierCV([0.1], kernel="cosine").fit(X, y > 1),
    "nystrom": lambda: tr.NystromRidge(0.1, n_components=5, fit_intercept=True).fit(X, Y),
    "nystrom-precomputed": lambda: tr.NystromRidge(0, kernel="precomputed", sketch=[1, 4]).fit(
        K, y
    ),
    "compressed": lambda: tr.compress(tr.KernelRidge(0.1, kernel="rbf").fit(X, y), 0.05),
    "random-features": lambda: tr.RandomFeatureRidge(
        activation=[0.5, 1, 0.25], n_components=8, random_state=7
    ).fit(X, Y),
    "hermite": lambda: tr.HermiteRidge(0.1, fit_intercept=True).fit(X, y),
    "hermite-dual": lambda: tr.HermiteRidge(0.1, activation="gelu", degree=5).fit(X, Y),
    "composed": lambda: tr.KernelRidge(
        kernel=2 * kernels.Matern(3.0).on_sphere().on([0, 1]) * kernels.Periodic(0.7).on([2])
        + kernels.Tanimoto()
        + kernels.Constant(0.5)
    ).fit(X, y),
    "learned": lambda: tr.KernelRidgeCV(
        [0.1], kernel=kernels.RBF() + kernels.Linear().on([1]), scaling="learned"
    ).fit(X, y),
    "auto": lambda: tr.AutoKernelRidge().fit(table, Y),
    "auto-classifier": lambda: tr.AutoKernelRidgeClassifier().fit(X, labels),
}


def queries(model):
    """Return rows that the model takes, which depend on no random generator."""
    if hasattr(model, "targets") or "Town" in getattr(model, "feature_names_in_", ()):
        return pd.DataFrame({"sold": "2024-03-09", "Town": ["Ely", None], "area": [62.5, 140]})
    Z = np.arange(4 * model.n_features_in_).reshape(4, -1) % 7 / 8
    names = getattr(model, "feature_names_in_", None)
    return Z if names is None else pd.DataFrame(Z, columns=names)


METHODS = ("predict", "decision_function", "error_bound", "certain")
METHODS += ("predict_interval", "predict_proba")


def answer(model, method):
    if method == "std":
        return model.predict(queries(model), return_std=True)[1]
    return np.asarray(getattr(model, method)(queries(model)))


def answers(model):
    """Return all that a model says of its queries."""
    estimator = getattr(model, "estimator", model)
    offered = (name for name in METHODS if hasattr(model, name) and hasattr(estimator, name))
    return {name: answer(model, name) for name in offered}
