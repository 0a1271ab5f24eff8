"""Write and restore the fitted state of the estimators that hold a certified model."""

from typing import Any

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows
from trueridge._estimators.kernel_ridge_cv import KernelRidgeCV
from trueridge._estimators.labels import OneVersusRest
from trueridge._estimators.tuned import TunedEstimator
from trueridge._io.model_file import values
from trueridge._io.model_file.calibration import intervals_record, read_intervals
from trueridge._io.model_file.fields import Fields, Record, matrix_record
from trueridge._proof.certificate import STATUSES, Certificate
from trueridge._proof.models import Bound, DualModel, PrimalModel
from trueridge._proof.problem import Problem
from trueridge.kernels._custom import Precomputed

_RESULT_COLUMNS: dict[str, type] = {
    "scaling": str,
    "gamma": np.float64,
    "alpha": np.float64,
    "n_samples": np.int64,
    "mse": np.float64,
    "mse_lower": np.float64,
    "mse_upper": np.float64,
    "kind": str,
    "chosen": np.bool_,
}


def exact_record(model: Any) -> Record:
    problem, certificate = model._problem, model.certificate_
    record = {
        "training": {
            "X": matrix_record(model.X_fit_),
            "y": problem.y,
            "weights": problem.weights,
            "alpha": problem.alpha,
            "fit_intercept": problem.intercept,
        },
        "dual_coef": model.dual_coef_.reshape(problem.y.shape),
        "method": model._method,
        "iterations": int(model.n_iter_),
        "predictor": _predictor_record(model._model, model.X_fit_),
        "certificate": {
            "status": certificate.status,
            "bound": certificate.bound,
            "tolerance": certificate.tolerance,
            "scope": certificate.scope,
            "assumptions": list(certificate.assumptions),
            "reason": certificate.reason,
        },
    }
    if isinstance(model, OneVersusRest):
        record["classes"] = values.value_record(model.classes_, "classes_")
    if isinstance(model, TunedEstimator):
        record["search"] = _search_record(model)
    if isinstance(model, KernelRidgeCV):
        record["intervals"] = intervals_record(model._intervals)
    return record


def restore_exact(model: Any, fields: Fields, targets: int) -> None:
    training, certificate = fields.section("training"), fields.section("certificate")
    model.X_fit_ = training.matrix("X", None, model.n_features_in_)
    rows = model.X_fit_.shape[0]
    model._problem = Problem(
        training.numbers("y", rows, targets),
        training.non_negative("weights", rows),
        training.non_negative("alpha", targets),
        training.value("fit_intercept", bool),
    )
    # With a tiny alpha these may overflow. The predictor has coefficients of its own.
    model.dual_coef_ = model._shaped(fields.array("dual_coef", (rows, targets), np.float64))
    model._method = fields.choice("method", ("primal", "direct", "iterative"))
    model.n_iter_, model._history = fields.count("iterations"), []
    model._model = _read_predictor(fields.section("predictor"), model.X_fit_, targets)
    model.certificate_ = Certificate(
        certificate.choice("status", STATUSES),
        certificate.non_negative("bound", targets),
        certificate.non_negative("tolerance", targets),
        certificate.value("scope", str),
        certificate.value("assumptions", tuple[str, ...]),
        certificate.value("reason", str),
    )
    if isinstance(model, OneVersusRest):
        classes = values.read_value(fields.record.get("classes"), f"{fields.where}.classes")
        count = 2 if model._flat else targets
        if not (isinstance(classes, np.ndarray) and classes.shape == (count,)):
            raise fields.error("classes", f"{count} labels")
        model.classes_ = classes
    if isinstance(model, TunedEstimator):
        _restore_search(model, fields.section("search"), targets)
    if isinstance(model, KernelRidgeCV):
        model._intervals = read_intervals(fields, model)


def _predictor_record(model: DualModel | PrimalModel, X: Rows) -> Record:
    shared = {
        "coefficients": model.coefficients,
        "intercept": model.intercept,
        "slope": model.bound.slope,
        "offset": model.bound.offset,
    }
    if isinstance(model, PrimalModel):
        return {"form": "primal", "centre": model.centre, "whitening": model.whitening, **shared}
    kernel = values.kernel_record(model.kernel)
    rows = model.centres if isinstance(model.kernel, Precomputed) else _find_rows(model.centres, X)
    centres = {"centres": matrix_record(model.centres)} if rows is None else {"centre_rows": rows}
    if np.any(model.allowance):
        shared["allowance"] = np.asarray(model.allowance)
    return {"form": "dual", "kernel": kernel, **centres, "weights": model.weights, **shared}


def _find_rows(centres: Rows, X: Rows) -> Array | None:
    """Return the centres' row numbers in a dense X, so that they need not be stored twice."""
    if sparse.issparse(X):
        return None
    places = {hash(row.tobytes()): i for i, row in enumerate(X)}
    rows = np.array([places.get(hash(row.tobytes()), 0) for row in centres], dtype=np.int64)
    return rows if np.array_equal(X[rows], centres) else None


def _read_predictor(fields: Fields, X: Rows, targets: int) -> DualModel | PrimalModel:
    n, d = X.shape
    intercept = fields.numbers("intercept", targets)
    bound = Bound(fields.non_negative("slope", targets), fields.non_negative("offset", targets))
    if fields.choice("form", ("dual", "primal")) == "primal":
        theta = fields.numbers("coefficients", d, targets)
        T = fields.numbers("whitening", None, None) if "whitening" in fields else None
        if T is not None and T.shape not in ((d, d), (d + 1, d + 1)):
            raise fields.error("whitening", f"a square matrix of {d} or {d + 1} rows")
        return PrimalModel(fields.numbers("centre", d), theta, intercept, bound, T)
    kernel = values.read_kernel(fields.section("kernel"))
    coefficients = fields.numbers("coefficients", None, targets)
    if not 1 <= (count := len(coefficients)) <= n:
        raise fields.error("coefficients", f"of 1 to {n} rows")
    if isinstance(kernel, Precomputed):
        centres = fields.indices("centre_rows", count, d)
    else:
        if "centre_rows" in fields:
            centres = X[fields.indices("centre_rows", count, n)]
        else:
            centres = fields.matrix("centres", count, d)
        centres = centres.astype(np.float64, copy=False)
        kernel.check(centres)
    weights = fields.non_negative("weights", count)
    allowance = fields.non_negative("allowance", targets) if "allowance" in fields else 0.0
    if np.any(allowance > bound.offset):
        raise fields.error("allowance", "at most the offset, of which it is a part")
    return DualModel(kernel, centres, weights, coefficients, intercept, bound, allowance)


def _search_record(model: Any) -> Record:
    columns = {name: model.cv_results_[name] for name in _RESULT_COLUMNS}
    return {
        "alpha": np.asarray(model.alpha_),
        "gamma": None if model.gamma_ is None else np.asarray(model.gamma_),
        "scaling": model.scaling_,
        "criterion": model.cv_,
        "mse": np.atleast_1d(model.cv_mse_),
        "results": {
            name: columns[name].tolist() if kind is str else columns[name].astype(kind)
            for name, kind in _RESULT_COLUMNS.items()
        },
    }


def _restore_search(model: Any, fields: Fields, targets: int) -> None:
    def one_or_each(name: str, length: int | None) -> float | Array:
        if getattr(fields.record.get(name), "ndim", 0) == 0:
            return float(fields.non_negative(name))
        return fields.non_negative(name, length)

    model.alpha_ = one_or_each("alpha", targets)
    model.gamma_ = one_or_each("gamma", None) if "gamma" in fields else None
    model.scaling_ = fields.choice("scaling", ("none", "standard", "learned"))
    model.cv_ = fields.choice("criterion", ("loo", "gcv", "held-out"))
    mse = fields.array("mse", (targets,), np.float64)
    model.cv_mse_ = float(mse[0]) if model._flat else mse
    results = fields.section("results")
    model.cv_results_ = {
        name: values.read_strings(results, name)
        if kind is str
        else results.array(name, (None,), kind)
        for name, kind in _RESULT_COLUMNS.items()
    }
    if len(set(map(len, model.cv_results_.values()))) > 1:
        raise fields.error("results", "columns of one length")
