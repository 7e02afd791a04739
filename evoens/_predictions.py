"""The array of members' predictions: reading it from any form, checking it, and converting it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_memory
from evoens._compiled import kernel, summing_kernel
from evoens._options import advice, option
from evoens._prediction_tables import (
    check_distinct,
    columns_of_models,
    float_type,
    is_table,
    known_classes,
    read_models,
)
from evoens._types import Array, Task

_SUM_TOLERANCE = 1e-3  # admits probabilities that were saved with four decimals
_FEWEST_DECIMALS = 2  # fewer cannot be told from numbers that are no probabilities


class NotProbabilitiesError(ValueError):
    """Predictions of classes are finite numbers, but no probabilities."""


def read_predictions(
    predictions: Any,
    y: ArrayLike | None,
    task: Task,
    classes: ArrayLike | None,
    names: Sequence[Any] | None,
) -> tuple[Array, list[Any] | None]:
    """The checked predictions, with the members along the first axis, and the members' names."""
    if isinstance(predictions, Mapping) or is_table(predictions):
        values, found = read_models(predictions, known_classes(y, task, classes))
        names = found if names is None else names
    else:
        values = _read_array(predictions, y, task, classes)
    if values.ndim not in ((2,) if task == "regression" else (2, 3)) or not values.size:
        raise _wrong_shape(values, task)
    if values.shape[2:] == (1,):
        raise ValueError("predictions has a single class; a pool needs at least two")
    values, names = _as_floats(values), _check_names(names, len(values))
    check_members(values, names)
    if task == "classification" and values.ndim == 2:
        _check_positive_class(values, names)
    return values, names


def read_each_model(predictions: Any, y: ArrayLike | None, classes: Any) -> dict[Any, Array]:
    """Each classifier's numbers as they were given, unchecked. An array's models are numbered."""
    known = known_classes(y, "classification", classes)
    if not (isinstance(predictions, Mapping) or is_table(predictions)):
        return dict(enumerate(_read_array(predictions, y, "classification", classes)))
    return {
        name: np.asarray(own[0] if len(own) == 1 else np.column_stack(own), dtype=float)
        for name, own in columns_of_models(predictions, known).items()
    }


def are_probabilities_of_classes(own: Array) -> bool:
    """Whether one model's finite numbers are probabilities: of the second class, or of each."""
    if own.ndim == 1:
        return bool(own.min() >= -1e-9 and own.max() <= 1 + 1e-6)
    return not _improper(np.ascontiguousarray(own)[None])[0] or _are_rounded_probabilities(own)


def check_members(predictions: Array, names: list[Any] | None = None) -> None:
    """Raise unless all is finite and, with an axis of classes, each row is a distribution."""
    if predictions.ndim == 2:
        suspects = [m for m, own in enumerate(predictions) if not np.isfinite(own).all()]
    else:
        suspects = np.flatnonzero(_improper(predictions)).tolist()
    for member in suspects:
        own, who = predictions[member], _who(member, names)
        check_finite(own, who)
        if not _are_rounded_probabilities(own):
            raise NotProbabilitiesError(
                f"the predictions of {who} are not probabilities that sum to 1"
            )


def check_finite(own: Array, who: str) -> None:
    holes = ~np.isfinite(own).all(axis=tuple(range(1, own.ndim)))
    if holes.any():
        raise ValueError(
            f"the predictions of {who} hold NaN or infinity: {holes.sum():,} missing, "
            f"the first in row {holes.argmax()}"
        )


def _who(member: int, names: list[Any] | None) -> str:
    return f"member {member}" if names is None else f"model {names[member]!r}"


def _are_rounded_probabilities(own: Array) -> bool:
    """Whether each row is no further from summing to 1 than its few decimals explain."""
    for decimals in range(4, _FEWEST_DECIMALS - 1, -1):
        is_rounded = np.abs(own - own.round(decimals)).max() < 1e-6
        most = min(own.shape[1] * 0.5 * 10.0**-decimals, 0.25) + 1e-6
        if is_rounded and own.min() >= 0 and np.abs(own.sum(axis=1) - 1).max() <= most:
            return True
    return False


def _check_positive_class(values: Array, names: list[Any] | None) -> None:
    for member, own in enumerate(values):
        if not are_probabilities_of_classes(own):
            raise NotProbabilitiesError(
                f"the predictions of {_who(member, names)} are not probabilities, as they run from "
                f"{own.min():g} to {own.max():g}"
                + advice("; for values, pass", "task", "regression")
            )
    if len(values) > 1 and np.ptp(values[0]) and np.allclose(values.sum(axis=0), 1):
        raise ValueError(
            "predictions sums to 1 on every row, so it holds one model's probabilities of each "
            "class; pass a list or a dict with such an array for each model"
        )


def _check_names(names: Sequence[Any] | None, n_members: int) -> list[Any] | None:
    if names is None:
        return None
    if len(names) != n_members:
        raise ValueError(f"names must hold {n_members} names, one per member, got {len(names)}")
    check_distinct(names)
    return list(names)


def _wrong_shape(values: Array, task: Task) -> ValueError:
    return ValueError(
        "predictions must have shape (members, rows, classes), or (members, rows) with two classes "
        f"in y or with {option('task', 'regression')}, got {values.shape} for {task}"
    )


def _as_floats(values: Array) -> Array:
    dtype = float_type(values.dtype)
    if values.dtype != dtype or not values.flags.c_contiguous:
        check_memory(f"a pool of shape {values.shape}", values.size * dtype.itemsize)
        return np.ascontiguousarray(values, dtype=dtype)
    return values


def _read_array(predictions: Any, y: ArrayLike | None, task: Task, classes: object) -> Array:
    try:
        values = np.asarray(predictions)
    except ValueError:
        raise ValueError("predictions must have the same shape for every member") from None
    if values.dtype.kind not in "biuf":
        raise TypeError(
            f"predictions must be an array of numbers, got {type(predictions).__name__} of "
            f"{values.dtype}; for fitted models use Pool.from_estimator"
        )
    if values.ndim != 2:
        return values
    if task == "classification" and y is None and classes is None:
        raise _wrong_shape(values, task)
    if y is not None and values.shape[0] == np.size(y) != values.shape[1]:  # rows by models
        return values.T
    return values


@summing_kernel
def _improper(predictions: Array) -> Array:
    """Whether each member has a row that is no probability distribution."""
    improper = np.empty(len(predictions), dtype=np.bool_)
    for member in range(len(predictions)):
        proper = True
        for row in range(predictions.shape[1]):
            total = 0.0
            for c in range(predictions.shape[2]):
                total += predictions[member, row, c]
                proper &= predictions[member, row, c] >= -1e-9
            proper &= abs(total - 1) <= _SUM_TOLERANCE
        improper[member] = not proper
    return improper


def widen(positive: Array) -> Array:
    """Both classes' probabilities, along a new last axis, from the second's."""
    both = np.empty((*positive.shape, 2), dtype=positive.dtype)
    np.subtract(1, positive, out=both[..., 0])
    both[..., 1] = positive
    return both


def most_probable_classes(predictions: Array) -> Array:
    """Column indices of shape (members, rows), in as few bytes as they need."""
    dtype = np.uint8 if predictions.shape[2] <= 256 else np.int32
    labels = np.empty(predictions.shape[:2], dtype=dtype)
    _most_probable(predictions, labels)
    return labels


@kernel
def _most_probable(predictions: Array, labels: Array) -> None:
    for member in range(len(predictions)):
        for row in range(predictions.shape[1]):
            best, highest = 0, predictions[member, row, 0]
            for c in range(1, predictions.shape[2]):
                p = predictions[member, row, c]
                best, highest = best + (c - best) * (p > highest), max(p, highest)
            labels[member, row] = best
