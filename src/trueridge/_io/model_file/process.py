"""Write and read a Gaussian process: an exact model, and what it was conditioned with."""

import numpy as np
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel

from trueridge._io.model_file import values
from trueridge._io.model_file.exact import exact_record, read_exact
from trueridge._io.model_file.fields import Fields, Record
from trueridge._models.process.data import ProcessData
from trueridge._models.process.posterior import ProcessModel
from trueridge._models.process.prior import Covariance
from trueridge._proof.models import DualModel
from trueridge.kernels._base import Definiteness, Kernel


def process_record(model: ProcessModel) -> Record:
    data = model.data
    columns = model.covariance.columns
    own = {
        "kernel": values.kernel_record(model.covariance.own),
        "columns": columns and list(columns),
        "learnt": values.value_record(model.learnt, "its kernel_"),
        "alpha": data.alpha,
        "weights": data.weights,
        "level": data.level,
        "scale": data.scale,
        "sparse": model.sparse,
        "likelihood": None if model.likelihood is None else np.asarray(model.likelihood),
    }
    return exact_record(model.exact) | {"process": own}


def read_process(fitted: Fields) -> ProcessModel:
    exact = read_exact(fitted)
    X = fitted.section("training").numbers("X", None, None)
    fields = fitted.section("process")
    kernel = values.read_kernel(fields.section("kernel"))
    if kernel.definiteness is not Definiteness.PROVEN:
        raise fields.error("kernel", "positive semidefinite")
    covariance = Covariance(kernel, fields.value("columns", tuple[int, ...] | None))
    if not isinstance(exact.predictor, DualModel) or covariance.signal != exact.kernel:
        raise fields.error("kernel", "that of the predictor, but for its white noise")
    learnt = values.read_value(fields.record.get("learnt"), f"{fields.where}.learnt")
    if not isinstance(learnt, Kernel | ProcessKernel):
        raise fields.error("learnt", "a kernel")
    data = ProcessData(
        X,
        exact.problem.y,
        fields.non_negative("alpha", len(X)),
        fields.non_negative("weights", len(X)),
        exact.problem.trend,
        fields.numbers("level", exact.targets),
        fields.non_negative("scale", exact.targets),
    )
    if not (data.weights.all() and data.scale.all()):
        raise fields.error("weights and scale", "positive")
    likelihood = (
        float(fields.array("likelihood", (), np.float64)) if "likelihood" in fields else None
    )
    return ProcessModel(exact, covariance, data, learnt, fields.value("sparse", bool), likelihood)
