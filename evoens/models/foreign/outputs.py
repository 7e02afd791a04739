"""Asking a fitted model of any library, or a plain function, for one kind of prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evoens._targets import encode
from evoens._types import Array, Model, Table
from evoens.models.foreign.boosters import (
    is_bare_booster,
    knows_labels_by_position,
    probability_function,
    with_sklearn_methods,
)
from evoens.models.foreign.input_columns import check_column_order
from evoens.models.foreign.large_model import tasks_of
from evoens.models.foreign.members import spread_over_classes
from evoens.models.foreign.wrappers import split_pipeline


def model_output(
    name: Any, model: Model, X: Table, classes: Array | None, as_scores: bool
) -> Array:
    """Values if there are no `classes`; else scores or probabilities, in the order of those.

    For two classes, one column stands for the second.
    """
    check_column_order(model, X)
    output = np.asarray(_method(name, model, classes, as_scores)(X), dtype=float)
    if output.shape[1:] == (1,):
        output = output[:, 0]
    if classes is None or (columns := _columns(name, model, classes, as_scores)) is None:
        return output
    if output.ndim == 1:  # a margin, for the second of the model's own two classes
        return output if columns[1] == 1 else -output
    return spread_over_classes(output, columns, len(classes))


def check_output(name: Any, model: Model, classes: Array | None, as_scores: bool) -> None:
    """Raise now if `model_output` cannot ask this model."""
    _method(name, model, classes, as_scores)
    if classes is not None:
        _columns(name, model, classes, as_scores)


def _method(
    name: Any, model: Model, classes: Array | None, as_scores: bool
) -> Callable[[Table], Any]:
    if callable(model) and not hasattr(model, "predict"):
        return model  # type: ignore[no-any-return]
    wanted = "predict" if classes is None else "decision_function" if as_scores else "predict_proba"
    method = getattr(with_sklearn_methods(model), wanted, None)
    if wanted == "predict_proba":
        method = probability_function(model) or method
    if method is None:
        raise TypeError(
            f"model {name!r} ({type(model).__name__}) has no {wanted}; give a function of X that "
            "returns the same as in the fit"
        )
    if classes is None and "regression" not in tasks_of(split_pipeline(model)[1]):
        raise TypeError(f"model {name!r} is a classifier, and the blend is for regression")
    return method  # type: ignore[no-any-return]


def _columns(name: Any, model: Model, classes: Array, as_scores: bool) -> Array | None:
    """Where each of the model's classes stands among `classes`; None if it names none."""
    own = getattr(model, "classes_", None)
    if own is None or is_bare_booster(model):
        return None
    if knows_labels_by_position(split_pipeline(model)[1]) and len(own) == len(classes):
        own = np.sort(classes)
    columns = encode(np.asarray(own), classes, f"model {name!r}")
    if as_scores and len(columns) < len(classes):
        raise ValueError(f"model {name!r} has scores for only {len(own)} of {len(classes)} classes")
    return columns
