"""How wrong is my approximation?"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from trueridge._estimators.arguments.foreign import in_memory
from trueridge._estimators.base import Estimator
from trueridge._proof.audit import Audit


def audit(approximate: Any, exact: Any, Z: ArrayLike) -> Audit:
    """Prove how far a model from any library is from the exact ridge solution, at the points Z.

    The two bounds differ by at most twice `exact.error_bound(Z)`, and rounding. To narrow them,
    fit `exact` with a smaller `tol`.

    Parameters
    ----------
    approximate : fitted model, or array of shape (n_queries,) or (n_queries, n_targets)
        Anything with a `predict` method, or its predictions at Z.
    exact : a fitted estimator with a certificate
        For a classifier, what is compared is `decision_function`.
    Z : as for `exact.predict`

    Returns
    -------
    Audit
        `lower` and `upper`, shaped like `exact.predict(Z)`, and `rms_lower` and `rms_upper` for
        each target; all in the units of y. It prints as a few plain lines.

    Examples
    --------
    >>> from trueridge import NystromRidge
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> small = NystromRidge(0.01, sketch=[0, 50, 100, 150, 199]).fit(X, y)
    >>> audit(small, small.exact_model().fit(X, y), [[1.0], [7.0]])
    Distance from the exact model at 2 points, in the units of y:
      largest: 0.229 to 0.23
      root mean square: 0.162 to 0.163
    This is the error of the approximation, not the distance to the truth.
    """
    check_exact(exact)
    method = "decision_function" if is_classifier(exact) else "predict"
    Z, given = in_memory(Z, approximate=None if hasattr(approximate, "predict") else approximate)
    if given is None:
        given = getattr(approximate, method, approximate.predict)(Z)
        _, given = in_memory(None, approximate=given)
    certified = getattr(exact, method)(Z)
    predictions = check_array(given, ensure_2d=False, dtype=np.float64, input_name="approximate")
    if len(predictions) != len(certified) or predictions.size != certified.size:
        raise ValueError(
            f"The predictions to audit have shape {predictions.shape}, but the exact model's "
            f"have shape {certified.shape}."
        )
    return Audit.of(predictions.reshape(certified.shape), certified, exact.error_bound(Z))


def check_exact(exact: object) -> None:
    """Refuse all but a fitted estimator with a certificate."""
    if isinstance(exact, Estimator) and hasattr(exact, "error_bound"):
        check_is_fitted(exact)
        if exact._fitted.certificate is not None:
            return
    raise TypeError(
        "exact must be a fitted estimator of trueridge's that has a certificate, such as "
        f"KernelRidge or AutoKernelRidge; got {exact!r}."
    )
