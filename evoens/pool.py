"""What each member predicted on some rows, and the targets."""

import copy
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoens._checks import check_amounts, check_memory, check_name, check_shares
from evoens._compiled import kernel, summing_kernel
from evoens._types import Array, Model, Table, Task
from evoens.models import Ensemble

__all__ = ["Pool"]

_SUM_TOLERANCE = 1e-3  # admits probabilities that were saved with four decimals


class Pool:
    """The predictions of an ensemble's members on a set of rows.

    Parameters
    ----------
    predictions : array of shape (members, rows, classes), or (members, rows) for regression
        Classes are in sorted label order. A float32 or float64 array is used without a copy.
    y : array of shape (rows,), optional
        The true labels or values. Without them only what needs no labels works.
    task : "classification" or "regression"
    classes : array, optional
        The label of each column; needed when `y` lacks a class.
    sample_weight : array of shape (rows,), optional
    costs : array of shape (members,), optional
        What keeping each member costs, for `max_cost` and the "cost" objective.
    weights : array of shape (members,), optional
        The ensemble's own member weights; equal by default.
    """

    def __init__(
        self,
        predictions: ArrayLike,
        y: ArrayLike | None = None,
        *,
        task: Task = "classification",
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        check_name("task", task, ("classification", "regression"))
        self.task = task
        self.predictions = _check_predictions(predictions, task)
        n_members, n_rows = self.predictions.shape[:2]
        self.y = None if y is None else check_y(y, n_rows, task)
        self.classes: Array | None = None
        self._targets = self.y
        if task == "classification":
            self.classes = _check_classes(classes, self.y, self.predictions.shape[2])
            remedy = "; if it is a further class, list them all in classes="
            self._targets = None if self.y is None else encode(self.y, self.classes, "y", remedy)
        self.sample_weight = (
            None if sample_weight is None else check_amounts("sample_weight", sample_weight, n_rows)
        )
        self.costs = None if costs is None else check_amounts("costs", costs, n_members)
        self.weights = check_shares("weights", weights, n_members)

    @classmethod
    def from_estimator(
        cls,
        estimator: Model,
        X: Table,
        y: ArrayLike | None = None,
        *,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        costs: ArrayLike | None = None,
    ) -> Self:
        """The pool of a fitted forest, bagging, voting or AdaBoost model, or a list of models.

        `costs` defaults to the members' tree nodes. Pass `classes` when `y` holds a label that no
        member has seen.
        """
        ensemble = Ensemble.from_estimator(estimator)
        predictions = ensemble.predictions(X)
        if classes is not None and ensemble.classes is not None:
            classes = np.unique(np.asarray(classes))
            if not np.array_equal(classes, ensemble.classes):
                wide = np.zeros((*predictions.shape[:2], len(classes)))
                wide[..., encode(ensemble.classes, classes, "estimator")] = predictions
                predictions = wide
        return cls(
            predictions,
            y,
            task=ensemble.task,
            classes=ensemble.classes if classes is None else classes,
            sample_weight=sample_weight,
            costs=ensemble.costs if costs is None else costs,
            weights=ensemble.weights,
        )

    def __len__(self) -> int:
        return len(self.predictions)

    def __repr__(self) -> str:
        kind = "regression" if self.classes is None else f"{len(self.classes)} classes"
        return f"Pool({len(self)} members, {self.n_rows} rows, {kind})"

    @property
    def n_rows(self) -> int:
        return int(self.predictions.shape[1])

    @property
    def targets(self) -> Array:
        """`y` as column indices, or as floats for regression."""
        if self._targets is None:
            raise ValueError("this needs the true labels, and the pool was made without y")
        return self._targets

    @cached_property
    def labels(self) -> Array:
        """Each member's most probable class, as column indices of shape (members, rows)."""
        if self.classes is None:
            raise ValueError("this needs predicted classes, and a regression pool has none")
        dtype = np.uint8 if len(self.classes) <= 256 else np.int32
        labels = np.empty(self.predictions.shape[:2], dtype=dtype)
        _most_probable(self.predictions, labels)
        return labels

    @cached_property
    def row_shares(self) -> Array:
        """`sample_weight` scaled to sum to 1; equal shares without it."""
        return check_shares("sample_weight", self.sample_weight, self.n_rows)

    def predict(self, weights: ArrayLike | None = None) -> Array:
        """The weighted mean of the members' predictions, by default with the pool's own weights."""
        shares = self.weights if weights is None else check_shares("weights", weights, len(self))
        total = np.zeros(self.predictions.shape[1:])
        for i in np.flatnonzero(shares):
            total += shares[i] * self.predictions[i]
        return total

    def subset(self, members: ArrayLike) -> Self:
        """The pool of some members, given as indices or a boolean mask."""
        kept = np.arange(len(self))[np.asarray(members) if np.size(members) else slice(0)]
        if kept.ndim != 1 or not kept.size:
            raise ValueError("members must select at least one member, as a list or a mask")
        pool = self._with_predictions(self.predictions[kept])
        pool.costs = None if self.costs is None else self.costs[kept]
        if self.weights[kept].any():
            pool.weights = self.weights[kept] / self.weights[kept].sum()
        return pool

    def _with_predictions(self, predictions: Array) -> Self:
        """Other members on the same rows, unchecked."""
        pool = copy.copy(self)
        vars(pool).pop("labels", None)
        pool.predictions, pool.costs = predictions, None
        pool.weights = np.full(len(predictions), 1 / len(predictions))
        return pool


def check_pool(pool: object) -> None:
    if not isinstance(pool, Pool):
        raise TypeError(
            f"pool must be a Pool, got {type(pool).__name__}; make one with "
            "Pool.from_estimator(model, X, y) or Pool(predictions, y)"
        )


def check_y(y: ArrayLike, n_rows: int, task: Task) -> Array:
    values = np.array(y)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y must have shape ({n_rows},), one per row, got {values.shape}")
    values = values.ravel()
    if task == "regression":
        try:
            values = values.astype(float)
        except (TypeError, ValueError):
            raise ValueError("y must be numbers for regression") from None
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if missing.any():
        raise ValueError(f"y has a missing or infinite value, in row {missing.argmax()}")
    return values


def check_several_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError("y has a single class; with only one class there is nothing to learn")


def encode(labels: Array, classes: Array, argument: str = "y", remedy: str = "") -> Array:
    """The position of each label in `classes`."""
    position = {label: i for i, label in enumerate(classes.tolist())}
    try:
        return np.array([position[label] for label in labels.tolist()], dtype=np.intp)
    except KeyError as error:
        raise ValueError(
            f"{argument} has the label {error.args[0]!r}, which is not among the classes "
            f"{classes.tolist()}{remedy}"
        ) from None


def _check_predictions(predictions: ArrayLike, task: Task) -> Array:
    try:
        values = np.asarray(predictions)
    except ValueError:
        raise ValueError("predictions must have the same shape for every member") from None
    if values.dtype.kind not in "biuf":
        raise TypeError(
            f"predictions must be an array of numbers, got {type(predictions).__name__} of "
            f"{values.dtype}; for fitted models use Pool.from_estimator"
        )
    if values.ndim != (2 if task == "regression" else 3) or not values.size:
        raise ValueError(
            "predictions must have shape (members, rows, classes), or (members, rows) with "
            f"task='regression', got {values.shape} for {task}"
        )
    dtype = np.dtype(np.float32 if values.dtype == np.float32 else float)
    if values.dtype != dtype or not values.flags.c_contiguous:
        check_memory(f"a pool of shape {values.shape}", values.size * dtype.itemsize)
        values = np.ascontiguousarray(values, dtype=dtype)
    if task == "classification" and values.shape[2] < 2:
        raise ValueError("predictions has a single class; a pool needs at least two")
    check_members(values)
    return values


def check_members(predictions: Array) -> None:
    if predictions.ndim == 3:
        bad = _first_improper(predictions)
    else:
        bad = next((i for i, p in enumerate(predictions) if not np.isfinite(p).all()), -1)
    if bad >= 0:
        finite = np.isfinite(predictions[bad]).all()
        fault = "are not probabilities that sum to 1" if finite else "hold NaN or infinity"
        raise ValueError(f"the predictions of member {bad} {fault}")


def _check_classes(classes: ArrayLike | None, y: Array | None, n_classes: int) -> Array:
    if classes is not None:
        labels = np.array(classes)
        if labels.shape != (n_classes,) or len(set(labels.tolist())) != n_classes:
            raise ValueError(f"classes must be {n_classes} distinct labels, got {labels.tolist()}")
        return labels
    labels = np.arange(n_classes) if y is None else np.unique(y)
    if len(labels) != n_classes:
        found = "a single class" if len(labels) == 1 else f"{len(labels)} classes"
        raise ValueError(
            f"y has {found} and predictions has {n_classes}; "
            "if y lacks a class, name them all with classes="
        )
    return labels


@summing_kernel
def _first_improper(predictions: Array) -> int:
    """The first member with a row that is no probability distribution, or -1."""
    for member in range(len(predictions)):
        proper = True
        for row in range(predictions.shape[1]):
            total = 0.0
            for c in range(predictions.shape[2]):
                total += predictions[member, row, c]
                proper &= predictions[member, row, c] >= -1e-9
            proper &= abs(total - 1) <= _SUM_TOLERANCE
        if not proper:
            return member
    return -1


@kernel
def _most_probable(predictions: Array, labels: Array) -> None:
    for member in range(len(predictions)):
        for row in range(predictions.shape[1]):
            best, highest = 0, predictions[member, row, 0]
            for c in range(1, predictions.shape[2]):
                p = predictions[member, row, c]
                best, highest = best + (c - best) * (p > highest), max(p, highest)
            labels[member, row] = best
