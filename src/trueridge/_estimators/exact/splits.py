"""Turns the parameter `cv` into the rows on which a search trains and scores."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from trueridge._arrays import Array, whole_number
from trueridge._estimators.arguments.data import group_codes
from trueridge._held_out.copies import merge_copies
from trueridge._held_out.splitter import Splitter
from trueridge._tuning.stages import whole_stage
from trueridge._tuning.task import Stage, Task
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Precomputed


def staged(
    cv: Any, task: Task, kernel: Kernel, groups: Any, labels: Array | None
) -> tuple[Task, Stage]:
    """Return the task to search and its stage. Splits that we choose keep equal rows together."""
    named = isinstance(cv, str) and cv in ("auto", "loo", "gcv")
    if not (named or isinstance(cv, Integral)):
        if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
            raise ValueError(
                'cv must be "auto", "loo", "gcv", a number of folds, a splitter or a list of '
                f"splits; got {cv!r}."
            )
        return task, _given(cv, task, groups, labels)

    folds = 2 if named else whole_number(cv, "cv", least=2)
    if groups is not None and named and cv != "auto":
        raise ValueError(f'cv="{cv}" cannot keep groups together. Use "auto" or folds.')
    if groups is not None:
        group_codes(groups, len(task.y))  # this refuses any of the wrong length
        groups = np.ravel(groups)
    precomputed = isinstance(kernel, Precomputed)
    splitter = Splitter.of(task.X, task.y, task.weights, groups, folds, precomputed=precomputed)
    if groups is not None:
        if named and (folds := min(len(np.unique(splitter.units)), 5)) < 2:
            raise ValueError("groups must hold at least 2 groups, so that one can be held out.")
        balanced = GroupKFold(folds) if labels is None else StratifiedGroupKFold(folds)
        return task, _split(balanced, task, splitter.units, labels)

    if splitter.count < len(splitter.rows):
        y, weights, scatter = merge_copies(splitter.units, task.y, task.weights)
        task = replace(task, y=y, weights=weights, scatter=scatter)
    if named:
        return task, whole_stage(task, kernel, None if cv == "auto" else cv)
    if task.scatter is None:
        return task, _split(folds, task, None, labels)
    (rows,) = np.nonzero(task.weights)
    if labels is None:
        tests = Splitter.of_single_rows(task.weights).folds(folds, seed=None)
    else:
        by_class = rows[np.argsort(labels[rows], kind="stable")]
        tests = [np.sort(by_class[fold::folds]) for fold in range(folds)]
    return task, Stage.held_out(((np.setdiff1d(rows, test), test) for test in tests), task.weights)


def _given(cv: Any, task: Task, groups: Any, labels: Array | None) -> Stage:
    """Take the user's splits. If they have no use for the groups, they must not part any."""
    ours_to_check = not hasattr(cv, "split") or (
        type(cv).__module__.startswith("sklearn.")
        and not cv.get_metadata_routing().consumes("split", ["groups"])
    )
    stage = _split(cv, task, None if ours_to_check else groups, labels)
    if ours_to_check and (codes := group_codes(groups, len(task.y))) is not None:
        for number, split in enumerate(stage.splits):
            if len(np.intersect1d(codes[split.train], codes[split.test])):
                raise ValueError(
                    f"Split {number} of cv has rows of one group on both of its sides. Use "
                    'cv="auto", a number of folds or GroupKFold, or leave out groups.'
                )
    return stage


def _split(cv: Any, task: Task, groups: Any, labels: Array | None) -> Stage:
    y = labels if labels is not None else task.y[:, 0] if task.y.shape[1] == 1 else task.y
    splitter = check_cv(cv, y, classifier=labels is not None)
    return Stage.held_out(splitter.split(task.X, y, groups), task.weights)
