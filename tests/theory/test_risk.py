import numpy as np
import pytest

from trueridge._approximate.features import first_layer
from trueridge.kernels import Conjugate
from trueridge.kernels._measures import unit_rows
from trueridge.theory import hermite_coefficients, polynomial_barrier, teacher_risk

RELU = {"activation": "relu", "teacher": "relu", "alpha": 0.1, "noise": 0.3}


def sphere(rows, dimension):
    return unit_rows(np.random.default_rng(0).normal(size=(rows, dimension)))


@pytest.mark.parametrize("model", [{}, {"degree": 1}, {"n_components": 1500, "random_state": 5}])
def test_the_closed_form_matches_monte_carlo(model):
    rows = sphere(20, 4)
    rng = np.random.default_rng(1)
    draws = 100_000
    K = Conjugate("relu")(rows)
    ridge = 0.1
    if "degree" in model:
        zeta = hermite_coefficients("relu", 1)
        K = zeta[0] ** 2 + zeta[1] ** 2 * rows @ rows.T
        ridge = ridge + 0.5 - zeta @ zeta
    if "n_components" in model:
        values = np.maximum(rows @ first_layer(5, slice(0, 1500), 4).T, 0)
        K = values @ values.T / 1500
    truth = np.logaddexp(rows @ rng.normal(size=(4, draws)), 0)
    y = truth[:15] + 0.3 * rng.normal(size=(15, draws))
    predictions = K[15:, :15] @ np.linalg.solve(K[:15, :15] + ridge * np.eye(15), y)
    errors = np.mean((predictions - truth[15:]) ** 2, axis=0)
    risk = teacher_risk(3 * rows[:15], rows[15:], **RELU | {"teacher": "softplus"}, **model)
    assert abs(risk - errors.mean()) < 4 * errors.std() / draws**0.5


def test_the_barrier_is_nearly_attained_on_orthogonal_rows():
    X, Z = np.split(np.eye(110), [100])
    barrier = polynomial_barrier(X, Z, **RELU)
    constant = 1 / (2 * np.pi)
    assert (barrier.degree, barrier.delta, barrier.teacher_covers) == (0, 0, True)
    assert barrier.bias == pytest.approx(0.5 - constant)
    weight = constant / (100 * constant + barrier.bias + 0.1)
    assert barrier.variance == pytest.approx(0.3**2 * 100 * weight**2)
    assert barrier.total < teacher_risk(X, Z, **RELU) < 1.02 * barrier.total


def test_the_barrier_says_when_its_assumptions_fail():
    X, Z = np.split(sphere(60, 3), [50])
    with pytest.raises(ValueError, match="not nearly orthogonal"):
        polynomial_barrier(X, Z, **RELU)
    barrier = polynomial_barrier(X, Z, **RELU | {"teacher": np.abs}, degree=1)
    assert barrier.delta > 10
    assert not barrier.teacher_covers
    assert "does not have" in str(barrier)
    assert teacher_risk(X, Z, **RELU | {"teacher": np.abs}) < barrier.total


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Z": [[1, 1], [0, 0]]}, "Row 1 of Z is zero"),
        ({"Z": [[1, 1, 1]]}, "Z has 3"),
        ({"alpha": -1}, "alpha must be"),
        ({"noise": np.nan}, "noise must be"),
        ({"degree": -1}, "degree must be"),
        ({"n_components": 0}, "n_components must be"),
        ({"degree": 1, "n_components": 5}, "not both"),
    ],
)
def test_bad_arguments_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        teacher_risk(**{"X": np.eye(2), "Z": np.eye(2)} | RELU | changes)
