"""From a user's estimator and rows to a fitted ensemble, and the rows that can judge it."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from evoens._checks import draw_seed, unseeded
from evoens._types import Model, Table, Task
from evoens.estimators.base import check_sample_weight, hold_out
from evoens.estimators.validation import Validation
from evoens.models import Ensemble
from evoens.models.bags import out_of_bag
from evoens.models.members import check_poolable, class_weights, take_rows
from evoens.pool import check_several_classes, check_y, encode


def is_fitted(estimator: Model) -> bool:
    return isinstance(estimator, FrozenEstimator | Ensemble | list | tuple)


def prepare(
    model: Model,
    task: Task,
    X: Table,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    held_out: bool,
    scores_decide: bool,
    rng: np.random.Generator,
) -> Validation:
    """Fit the model if need be. If `scores_decide` and it has no bags, rows are set aside first."""
    column = column_or_1d(y, warn=True)
    check_consistent_length(X, column)
    y = check_y(column, len(column), task)
    weight = check_sample_weight(sample_weight, len(y))
    if task == "classification":
        check_classification_targets(y)
    held = hold_out(y if task == "classification" else np.zeros(len(y)), rng)
    set_aside = np.full(len(y), held_out)
    if not is_fitted(model):
        if held_out:
            raise ValueError("rows='held_out' needs a fitted estimator: wrap it in FrozenEstimator")
        check_poolable(model)
        model = clone(model).set_params(**{key: draw_seed(rng) for key in unseeded(model)})
        if scores_decide and not getattr(model, "bootstrap", False):
            set_aside = held
        rows = np.flatnonzero(~set_aside)
        extra = {} if weight is None else {"sample_weight": weight[rows]}
        model.fit(take_rows(X, rows) if set_aside.any() else X, y[rows], **extra)

    whole = Ensemble.from_estimator(model)
    if whole.task != task:
        raise ValueError(f"estimator is for {whole.task}, not {task}")
    X, targets, weight = whole.prepare(X), y, np.ones(len(y)) if weight is None else weight
    if whole.classes is not None:
        check_several_classes(whole.classes)
        targets = encode(y, whole.classes)
        weight = weight * class_weights(model, y, targets)  # or a refit would undo them
    unseen = (
        np.tile(set_aside, (len(whole), 1)) if set_aside.any() else out_of_bag(model, X, targets)
    )
    if (unseen[:, held] @ weight[held]).any() and weight[~held].any():
        return Validation(whole, X, targets, weight, unseen, held)
    return Validation(whole, X, targets, weight, None, np.zeros_like(held))
