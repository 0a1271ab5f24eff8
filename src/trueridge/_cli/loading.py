"""Opens a saved model of any kind as a table model."""

from trueridge._cli.options.compute import ComputeOptions
from trueridge._encoding.encoders import Plain
from trueridge._encoding.preprocessing import Preprocessing
from trueridge._estimators.automatic.base import AutomaticEstimator
from trueridge._io.model_file.document import load
from trueridge._models.table import TableModel


def open_model(path: str, compute: ComputeOptions | None = None) -> TableModel:
    """An estimator that was fitted on a matrix reads numbers: by name, or else in order."""
    saved = load(path)
    if isinstance(saved, TableModel):
        model = saved
    elif isinstance(saved, AutomaticEstimator):
        model = saved._table
    else:
        names = getattr(saved, "feature_names_in_", range(saved.n_features_in_))
        preprocessing = Preprocessing(tuple(Plain(str(name)) for name in names), (), "")
        model = TableModel(saved, preprocessing, by_position=isinstance(names, range))
    if compute is not None:
        compute.configure(model.estimator)
    return model
