"""Write and read a certified model."""

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows
from trueridge._equal_rows import first_copies
from trueridge._io.model_file import values
from trueridge._io.model_file.calibration import intervals_record, read_intervals
from trueridge._io.model_file.fields import Fields, Outline, Record, matrix_record
from trueridge._models.exact import ExactModel
from trueridge._models.rows import TrainingRows
from trueridge._proof.basis import Covariates
from trueridge._proof.certificate import STATUSES, Certificate
from trueridge._proof.design import InverseRoot
from trueridge._proof.models import Bound, DualModel, PrimalModel
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import Bounds
from trueridge._proof.trend import Trend
from trueridge._solve.solver import Solution
from trueridge._tuning.results import Tuning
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


def exact_record(model: ExactModel) -> Record:
    X = model.rows.unchanged()
    problem = model.problem
    solution = model.solution
    certificate = solution.certificate
    return {
        "flat": model.flat,
        "intercept": solution.intercept,
        "training": {
            "X": matrix_record(X),
            "y": problem.y,
            "weights": problem.weights,
            "alpha": problem.alpha,
            "fit_intercept": problem.trend.constant,
            "trend_columns": list(problem.trend.columns) or None,
        },
        "dual_coef": solution.dual_coefficients,
        "method": solution.method,
        "iterations": int(solution.iterations),
        "energy": None if solution.energy is None else np.stack(solution.energy),
        "predictor": _predictor_record(model.predictor, X),
        "certificate": vars(certificate) | {"assumptions": list(certificate.assumptions)},
        "classes": values.value_record(model.classes, "classes_"),
        "search": model.tuning and _search_record(model.tuning),
        "intervals": model.intervals and intervals_record(model.intervals),
    }


def read_exact(fields: Fields, *, labels: bool = False, tuned: bool = False) -> ExactModel:
    outline = Outline.read(fields)
    targets = outline.targets
    training = fields.section("training")
    X = training.matrix("X", None, outline.features)
    problem = Problem(
        training.numbers("y", X.shape[0], targets),
        training.non_negative("weights", X.shape[0]),
        training.non_negative("alpha", targets),
        _read_trend(training, outline.features),
    )
    solution = Solution(
        _read_predictor(fields.section("predictor"), X, problem.trend, targets),
        # With a tiny alpha these may overflow. The predictor has coefficients of its own.
        fields.array("dual_coef", problem.y.shape, np.float64),
        outline.intercept,
        _read_certificate(fields.section("certificate"), targets),
        fields.count("iterations"),
        fields.choice("method", ("primal", "direct", "iterative")),
        Bounds(*fields.non_negative("energy", 2, targets)) if "energy" in fields else None,
    )
    intervals = None
    if "intervals" in fields:
        kernel = solution.model.kernel
        intervals = read_intervals(fields.section("intervals"), kernel, outline.features, targets)
    return ExactModel(
        TrainingRows(X),
        problem,
        solution,
        outline.flat,
        read_classes(fields, outline.flat, targets) if labels else None,
        _read_search(fields.section("search"), targets) if tuned else None,
        intervals,
    )


def read_classes(fields: Fields, flat: bool, targets: int) -> Array:
    classes = values.read_value(fields.record.get("classes"), f"{fields.where}.classes")
    count = 2 if flat else targets
    if not (isinstance(classes, np.ndarray) and classes.shape == (count,)):
        raise fields.error("classes", f"{count} labels")
    return classes


def _read_trend(fields: Fields, features: int) -> Trend:
    columns = fields.value("trend_columns", tuple[int, ...] | None) or ()
    if not all(0 <= column < features for column in columns):
        raise fields.error("trend_columns", f"from 0 to {features - 1}")
    return Trend(fields.value("fit_intercept", bool), columns)


def _read_certificate(fields: Fields, targets: int) -> Certificate:
    return Certificate(
        fields.choice("status", STATUSES),
        fields.non_negative("bound", targets),
        fields.non_negative("tolerance", targets),
        fields.value("scope", str),
        fields.value("assumptions", tuple[str, ...]),
        fields.value("reason", str),
    )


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
    centres: Record = (
        {"centres": matrix_record(model.centres)} if rows is None else {"centre_rows": rows}
    )
    if np.any(model.allowance):
        shared["allowance"] = np.asarray(model.allowance)
    if model.covariates:
        centres["covariates"] = _covariates_record(model.covariates)
    return {"form": "dual", "kernel": kernel, **centres, "weights": model.weights, **shared}


def _covariates_record(covariates: Covariates) -> Record:
    root = covariates.root
    return {
        "coefficients": covariates.coefficients,
        "centre": root.centre,
        "whitening": root.T,
        "diagonal": root.diagonal,
        "limits": np.array([root.least, root.most, root.drift, covariates.largest]),
    }


def _read_covariates(fields: Fields, trend: Trend, targets: int) -> Covariates:
    p = len(trend.columns)
    if not np.all((limits := fields.numbers("limits", 4)) > 0):
        raise fields.error("limits", "positive")
    least, most, drift, largest = limits.tolist()
    T = fields.numbers("whitening", p + 1, p + 1)
    diagonal = fields.non_negative("diagonal", p + 1)
    root = InverseRoot(T, fields.numbers("centre", p), 0.0, least, most, drift, diagonal)
    return Covariates(trend, fields.numbers("coefficients", p, targets), root, largest)


def _find_rows(centres: Rows, X: Rows) -> Array | None:
    """Return the centres' row numbers in a dense X, so that they need not be stored twice."""
    if sparse.issparse(X):
        return None
    rows = first_copies(np.vstack([X, centres]))[len(X) :].astype(np.int64)
    return rows if rows.max() < len(X) else None


def _read_predictor(fields: Fields, X: Rows, trend: Trend, targets: int) -> DualModel | PrimalModel:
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
    covariates = None
    if trend.columns:
        covariates = _read_covariates(fields.section("covariates"), trend, targets)
    return DualModel(
        kernel, centres, weights, coefficients, intercept, bound, allowance, covariates
    )


def _search_record(tuning: Tuning) -> Record:
    columns = tuning.results
    return {
        "alpha": np.asarray(tuning.alpha),
        "gamma": None if tuning.gamma is None else np.asarray(tuning.gamma),
        "scaling": tuning.scaling,
        "criterion": tuning.criterion,
        "mse": tuning.mse,
        "results": {
            name: columns[name].tolist() if kind is str else columns[name].astype(kind)
            for name, kind in _RESULT_COLUMNS.items()
        },
    }


def _read_search(fields: Fields, targets: int) -> Tuning:
    def one_or_each(name: str, length: int | None) -> float | Array:
        if getattr(fields.record.get(name), "ndim", 0) == 0:
            return float(fields.non_negative(name))
        return fields.non_negative(name, length)

    table = fields.section("results")
    results = {
        name: values.read_strings(table, name) if kind is str else table.array(name, (None,), kind)
        for name, kind in _RESULT_COLUMNS.items()
    }
    if len(set(map(len, results.values()))) > 1:
        raise fields.error("results", "columns of one length")
    return Tuning(
        one_or_each("alpha", targets),
        one_or_each("gamma", None) if "gamma" in fields else None,
        fields.choice("scaling", ("none", "standard", "learned")),
        fields.choice("criterion", ("loo", "gcv", "held-out")),
        fields.array("mse", (targets,), np.float64),
        results,
    )
