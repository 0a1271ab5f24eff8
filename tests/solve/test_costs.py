import numpy as np
import pytest

from trueridge import kernels
from trueridge._products.devices import open_cpu
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve import plan
from trueridge._system.resources import Resources
from trueridge.kernels._gram import Gram


@pytest.mark.parametrize(
    ("features", "free", "explicit", "stores"),
    [
        (60, 10**12, False, True),
        (60, 10**9, False, False),
        (60, 10**9, True, True),
        (2000, 10**9, False, True),
        (2000, 10**8, False, False),
    ],
    ids=["small", "large", "allowed", "large but saves much", "more than is free"],
)
def test_k_is_stored_only_if_it_is_small_or_saves_much(
    features, free, explicit, stores, monkeypatch
):
    monkeypatch.setattr(plan, "free_memory", lambda: free)
    resources = Resources(1, 10**10, explicit)
    gram = Gram.of(kernels.Matern(), np.zeros((10_000, features)))
    problem = Problem(np.zeros((10_000, 1)), np.ones(10_000), np.ones(1), Trend(constant=False))
    with open_cpu(resources) as cpu:
        chosen = plan.Planner(gram, cpu.capabilities(gram), resources).iterative(problem)
    assert (chosen.storage is not None) == stores
