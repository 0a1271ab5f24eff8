"""Learns a kernel and makes one certified model with it, exact or local."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._equal_rows import first_copies
from trueridge._estimators.arguments.parameters import settings_of
from trueridge._estimators.automatic.examples import Examples
from trueridge._estimators.automatic.local import (
    ALWAYS_EXACT,
    SOMETIMES_EXACT,
    LocalKernelRidge,
    fit_local,
)
from trueridge._estimators.exact.base import warn_unless_certified
from trueridge._estimators.exact.classifier import KernelRidgeClassifier
from trueridge._estimators.exact.kernel_ridge import KernelRidge
from trueridge._estimators.progress import watching
from trueridge._learn.objective import Targets
from trueridge._learn.warped import MOST_STEPS, Embedding, Learnt, learn_embedding
from trueridge._local.extension import extended
from trueridge._local.growth import local_bytes
from trueridge._local.rows import DistinctRows
from trueridge._models.embedded import EmbeddedModel
from trueridge._models.exact import ExactModel
from trueridge._models.local import LocalModel
from trueridge._products.cpu import Cpu
from trueridge._products.devices import Machine
from trueridge._proof.cells import cell_aim
from trueridge._proof.problem import Problem
from trueridge._solve.fit import fit
from trueridge._solve.settings import Observer, Settings, ignore
from trueridge._uncertainty.calibration import INVERTED_ROWS, Calibration

COPIES_OF_ROWS = 6
"""A fit holds the encoded rows, and then twice their embedding, which is twice as wide."""


@dataclass(frozen=True, eq=False)
class Member:
    """A fitted estimator behind its embedding, and its predictions for rows that it did not see."""

    estimator: Any
    learnt: Learnt
    calibration: Calibration

    @property
    def model(self) -> EmbeddedModel:
        inner = self.estimator._fitted
        local = isinstance(inner, LocalModel)
        return EmbeddedModel(inner.embedding if local else self.learnt.embedding, inner)

    @property
    def method(self) -> str:
        return "local" if isinstance(self.estimator, LocalKernelRidge) else "exact"

    @property
    def unseen_rows(self) -> Array:
        return self.calibration.predicted_rows

    @property
    def unseen_predictions(self) -> Array:
        assert self.calibration.known is not None
        return self.calibration.known.predictions


@dataclass(frozen=True)
class Fitter:
    """`parameters` are those that an automatic estimator shares with `KernelRidge`."""

    method: str
    parameters: dict[str, Any]
    machine: Machine

    def settings(self, observer: Observer = ignore) -> Settings:
        return settings_of(KernelRidge(**self.parameters), observer)

    def with_tol(self, factor: float) -> "Fitter":
        return replace(self, parameters=self.parameters | {"tol": self.settings().tol * factor})

    def settled(self, X: Array, targets: Targets) -> "Fitter":
        """Settle the method if the size does, and refuse at once a table that is too large."""
        resources = self.machine.resources
        purpose = f"Learning from {len(X):,} rows of {X.shape[1]:,} features"
        resources.require(COPIES_OF_ROWS * X.nbytes, purpose)
        method = self.method
        if method == "auto":
            rows = np.flatnonzero(targets.weights)
            distinct = np.count_nonzero(first_copies(X, rows)[rows] == rows)
            if not ALWAYS_EXACT < distinct <= SOMETIMES_EXACT:
                method = "exact" if distinct <= ALWAYS_EXACT else "local"
        if method != "exact":
            resources.require(local_bytes(X, targets.y.shape[1], resources.threads), purpose)
        return replace(self, method=method)

    def member(
        self, examples: Examples, y: Array, classes: Array | None = None, steps: int = MOST_STEPS
    ) -> Member:
        """`y` has the labels, or the examples' targets in the shape that predictions will have."""
        X = examples.X
        targets = examples.targets
        with watching(self.parameters["verbose"]) as show, self.machine.device() as device:
            settings = self.settings(show)
            cpu = Cpu(device.resources, device.pool)
            most = np.inf if self.method == "exact" else SOMETIMES_EXACT
            given = X, examples.columns, targets
            learnt = learn_embedding(*given, settings, cpu, most_steps=steps, most_fitted=most)
            flat = y.ndim == 1 if classes is None else len(classes) == 2
            local = self.method != "exact" and fit_local(
                *given, learnt, settings, device, flat=flat, may_be_exact=self.method == "auto"
            )
        if not local:
            return self._exact_member(learnt, learnt.embedding(X), targets, y, classes is not None)
        model, calibration = local
        where = {name: self.parameters[name] for name in ("max_memory", "backend", "n_jobs")}
        estimator = LocalKernelRidge(**where)
        estimator._adopt(replace(model, classes=classes))
        warn_unless_certified(model.certificate)
        with self.machine.device() as device:
            return Member(estimator, learnt, calibration.with_predictions(device))

    def _exact_member(
        self, learnt: Learnt, X: Array, targets: Targets, y: Array, labels: bool
    ) -> Member:
        """Calibrate first. If that factorises K, the fit need only prove its coefficients."""
        alpha = np.full(targets.y.shape[1], learnt.alpha)
        problem = Problem(targets.y, targets.weights, alpha, targets.trend)
        given = learnt.kernel, X, problem, targets.groups, INVERTED_ROWS, self.settings()
        with self.machine.device() as device:
            calibration = Calibration(*given).with_predictions(device)
        assert calibration.known is not None
        kind = KernelRidgeClassifier if labels else KernelRidge
        estimator = kind(learnt.alpha, kernel=learnt.kernel, fit_intercept=True, **self.parameters)
        estimator._fit_from(calibration.known.coefficients, X, y, targets.weights)
        return Member(estimator, learnt, calibration)

    def extended(
        self, estimator: Any, model: EmbeddedModel, X: Array, targets: Targets
    ) -> tuple[Any, EmbeddedModel]:
        """Return an estimator and its model with more rows, and the same kernel and intervals.

        An exact model's warps are lengthened to reach the rows. A local model's must stay as they
        are, since the rows of all its cells are made from them.
        """
        inner = model.inner
        embedding = model.embedding
        if isinstance(inner, LocalModel):
            new = DistinctRows.of(X, targets)
            aim = cell_aim(inner.tolerance)
            with watching(self.parameters["verbose"]) as show, self.machine.device() as device:
                given = inner.stages, new, inner.cell_size, aim, self.settings(show), device
                inner = replace(inner, stages=tuple(extended(*given)), n_rows=inner.n_rows + len(X))
        elif isinstance(inner, ExactModel) and isinstance(embedding, Embedding):
            embedding = embedding.covering(X[targets.weights > 0])
            inner = self._with_rows(inner, embedding(X), targets, estimator.tol)
        else:
            raise ValueError("A model that `compress` made cannot take more rows. Use fit.")
        assert inner.certificate is not None
        warn_unless_certified(inner.certificate)
        estimator = copy(estimator)
        estimator._adopt(inner)
        return estimator, EmbeddedModel(embedding, inner)

    def _with_rows(self, old: ExactModel, X: Array, targets: Targets, tol: float) -> ExactModel:
        X = np.vstack([old.rows.unchanged(), X])
        weights = np.concatenate([old.problem.weights, targets.weights])
        problem = replace(old.problem, y=np.vstack([old.problem.y, targets.y]), weights=weights)
        start = np.vstack([old.solution.dual_coefficients, np.zeros(targets.y.shape)])
        with watching(self.parameters["verbose"]) as show, self.machine.device() as device:
            settings = replace(self.settings(show), tol=tol, start=start)
            solution = fit(old.kernel, X, problem, settings, device)
        new = ExactModel.of(X, problem, solution, old.flat, self.machine)
        return replace(new, classes=old.classes, intervals=old.current_intervals(self.machine))
