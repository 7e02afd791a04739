"""What each member predicted on some rows, and the targets."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoens._checks import check_amounts, check_memory, check_name, check_shares
from evoens._indexes import bare_index, check_same_index, in_member_order
from evoens._options import advice
from evoens._predictions import most_probable_classes, read_predictions, widen
from evoens._targets import check_classes, check_y, encode
from evoens._types import Array, Model, Table, Task
from evoens.models import Ensemble
from evoens.models.foreign.members import spread_over_classes, voter_names

__all__ = ["Pool"]

_DERIVED = ("predictions", "positive", "labels")  # whichever of them is not stored


class Pool:
    """The predictions of an ensemble's members on a set of rows.

    Parameters
    ----------
    predictions : array, DataFrame or dict
        An array has shape (members, rows, classes), or (members, rows) for regression and for the
        probabilities of the second of two classes. A pandas or polars table has a row for each
        row and a column for each model; with several classes, a column for each model and class,
        named ``model_class`` or by two levels. A dict maps each model's name to what it
        predicted. Classes are in sorted label order. Probabilities may be rounded to two decimals.
        Contiguous float32 or float64 numbers are used without a copy, so do not change them.
    y : array of shape (rows,), optional
        The true labels or values. Without them only what needs no labels works.
    task : {"classification", "regression"}, default="classification"
        Whether the members predict probabilities or values.
    classes : array, optional
        The label of each column; needed when `y` lacks a class.
    sample_weight : array of shape (rows,), optional
        The weight of each row in every score.
    costs : array of shape (members,), dict or Series, optional
        What keeping each member costs, for `max_cost` and the "cost" objective; in order or by
        name.
    weights : array of shape (members,), dict or Series, optional
        The ensemble's own member weights; equal by default. For members without names, a Series
        here or in `costs` goes by their numbers, or by position if it has other labels.
    names : sequence, optional
        The members' names; by default those of the table or dict.

    Examples
    --------
    >>> from evoens import Pool
    >>> predictions = {"forest": [0.25, 0.75, 1.0], "linear": [0.25, 0.25, 0.5]}
    >>> pool = Pool(predictions, ["no", "yes", "yes"], costs={"linear": 1, "forest": 40})
    >>> pool
    Pool(2 members, 3 rows, 2 classes)
    >>> pool.names, pool.costs
    (['forest', 'linear'], array([40.,  1.]))
    >>> pool.predict()[:, 1]
    array([0.25, 0.5 , 0.75])
    """

    names: list[Any] | None = None
    positive_only = False  # whether only the second of two classes' probabilities are stored
    _index: Table = None  # of the pandas arguments, to which later ones are held

    def __init__(
        self,
        predictions: ArrayLike | Table | Mapping[Any, ArrayLike],
        y: ArrayLike | None = None,
        *,
        task: Task = "classification",
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        costs: ArrayLike | Mapping[Any, float] | None = None,
        weights: ArrayLike | Mapping[Any, float] | None = None,
        names: Sequence[Any] | None = None,
    ) -> None:
        check_name("task", task, ("classification", "regression"))
        self.task = task
        check_same_index(predictions=predictions, y=y, sample_weight=sample_weight)
        self._index = bare_index(y, predictions, sample_weight)
        stored, self.names = read_predictions(predictions, y, task, classes, names)
        self._store(stored)
        n_members, n_rows = stored.shape[:2]
        self.y = None if y is None else check_y(y, n_rows, task)
        self.classes: Array | None = None
        self._targets = self.y
        if task == "classification":
            self.classes = check_classes(classes, self.y, self.n_classes)
            remedy = advice("; if it is a further class, list them all in", "classes")
            self._targets = None if self.y is None else encode(self.y, self.classes, "y", remedy)
        self.sample_weight = (
            None if sample_weight is None else check_amounts("sample_weight", sample_weight, n_rows)
        )
        costs = in_member_order("costs", costs, self.names, allow_others=True)
        self.costs = None if costs is None else check_amounts("costs", costs, n_members)
        weights = in_member_order("weights", weights, self.names)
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
        """Make the pool of a fitted ensemble, by predicting with each member.

        Parameters
        ----------
        estimator : fitted model, or a list of them
            A forest, or a bagging, voting or AdaBoost model.
        X : array or DataFrame of shape (rows, features)
            The rows to predict.
        y : array of shape (rows,), optional
            Their true labels or values.
        classes : array, optional
            All the labels; needed when `y` holds one that no member has seen.
        sample_weight : array of shape (rows,), optional
            The weight of each row in every score.
        costs : array of shape (members,), optional
            What keeping each member costs; by default its tree nodes. For a voting model it may
            be a dict or a Series by name.

        Returns
        -------
        Pool
            With the ensemble's own member weights.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.ensemble import RandomForestClassifier
        >>> from evoens import Pool
        >>> X, y = load_iris(return_X_y=True)
        >>> forest = RandomForestClassifier(5).fit(X[::2], y[::2])
        >>> Pool.from_estimator(forest, X[1::2], y[1::2])
        Pool(5 members, 75 rows, 3 classes)
        """
        check_same_index(X=X, y=y, sample_weight=sample_weight)
        ensemble = Ensemble.from_estimator(estimator)
        predictions = ensemble.predictions(X)
        if classes is not None and ensemble.classes is not None:
            classes = np.unique(np.asarray(classes))
            columns = encode(ensemble.classes, classes, "estimator")
            predictions = spread_over_classes(predictions, columns, len(classes))
        costs = in_member_order("costs", costs, voter_names(estimator), allow_others=True)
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
        return len(self.stored)

    def __repr__(self) -> str:
        kind = "regression" if self.classes is None else f"{len(self.classes)} classes"
        return f"Pool({len(self)} members, {self.n_rows} rows, {kind})"

    def __getstate__(self) -> dict[str, object]:
        state: dict[str, object] = vars(self) | {"_prepared": {}}
        state.pop("_index", None)  # it would tie a pickle to one version of pandas
        return state

    def __copy__(self) -> Self:
        pool = object.__new__(type(self))
        vars(pool).update(vars(self), _prepared={})
        return pool

    @property
    def stored(self) -> Array:
        """The predictions as they are held: `positive` if only that was given."""
        return self.positive if self.positive_only else self.predictions

    @cached_property
    def predictions(self) -> Array:
        """All predictions, of shape (members, rows, classes), or (members, rows) in regression."""
        check_memory(f"both classes' probabilities for {self}", 2 * self.positive.nbytes)
        return widen(self.positive)

    @cached_property
    def positive(self) -> Array:
        """The probabilities of the second of two classes, of shape (members, rows)."""
        if self.n_classes != 2:
            raise ValueError(f"this needs a pool with two classes, got {self}")
        return np.ascontiguousarray(self.predictions[..., 1])

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return int(self.stored.shape[1])

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 in regression."""
        if self.task == "regression":
            return 0
        return 2 if self.positive_only else int(self.predictions.shape[2])

    @property
    def targets(self) -> Array:
        """The true labels as column indices, or the true values in regression."""
        if self._targets is None:
            raise ValueError("this needs the true labels, and the pool was made without y")
        return self._targets

    @cached_property
    def labels(self) -> Array:
        """Each member's most probable class, as column indices of shape (members, rows)."""
        if self.classes is None:
            raise ValueError("this needs predicted classes, and a regression pool has none")
        if self.positive_only:
            return (self.positive > 0.5).view(np.uint8)
        return most_probable_classes(self.predictions)

    @cached_property
    def row_shares(self) -> Array:
        """The rows' weights, scaled to sum to 1."""
        return check_shares("sample_weight", self.sample_weight, self.n_rows)

    @cached_property
    def _prepared(self) -> dict[Hashable, Any]:
        """The scorers that `score` keeps from one batch to the next."""
        return {}

    def predict(self, weights: ArrayLike | None = None) -> Array:
        """Take the weighted mean of the members' predictions.

        Parameters
        ----------
        weights : array of shape (members,), optional
            The members' weights, in any scale; by default the pool's own.

        Returns
        -------
        ndarray of shape (rows, classes), or (rows,) in regression
            The ensemble's prediction.
        """
        shares = self.weights if weights is None else member_shares(self, weights)
        stored = self.stored
        total = np.zeros(stored.shape[1:])
        for i in np.flatnonzero(shares):
            total += shares[i] * stored[i]
        return widen(total.clip(max=1)) if self.positive_only else total

    def subset(self, members: ArrayLike) -> Self:
        """Keep some of the members.

        Parameters
        ----------
        members : array
            Their indices, or a boolean mask.

        Returns
        -------
        Pool
            Those members, with their names, costs and weights, on the same rows.
        """
        if np.asarray(members).dtype == bool:
            members = in_member_order("members", members, self.names)
        kept = np.arange(len(self))[np.asarray(members) if np.size(members) else slice(0)]
        if kept.ndim != 1 or not kept.size:
            raise ValueError("members must select at least one member, as a list or a mask")
        pool = self._with_predictions(self.stored[kept])
        pool.costs = None if self.costs is None else self.costs[kept]
        pool.names = None if self.names is None else [self.names[i] for i in kept]
        if self.weights[kept].any():
            pool.weights = self.weights[kept] / self.weights[kept].sum()
        return pool

    def take_rows(self, rows: ArrayLike) -> Self:
        """Keep some of the rows.

        Parameters
        ----------
        rows : array
            Their indices, which may repeat, or a boolean mask.

        Returns
        -------
        Pool
            The same members and classes on those rows.
        """
        if np.asarray(rows).dtype == bool:
            check_same_index(pool=self._index, rows=rows)
        kept = np.arange(self.n_rows)[np.asarray(rows) if np.size(rows) else slice(0)]
        if kept.ndim != 1 or not kept.size:
            raise ValueError("rows must select at least one row, as a list or a mask")
        pool = copy.copy(self)
        pool._store(self.stored.take(kept, axis=1))
        pool._index = None if self._index is None else self._index.iloc[kept]
        vars(pool).pop("row_shares", None)
        for name in "y", "_targets", "sample_weight":
            values = getattr(self, name)
            setattr(pool, name, None if values is None else values[kept])
        return pool

    def out_of_bag(self, unseen: ArrayLike) -> Self:
        """Make a pool in which no prediction comes from a member that was fitted on the row.

        Where a member has seen a row, its prediction is replaced by the mean of those that have
        not. So the whole pool gives the usual out-of-bag prediction, a member is told from the
        others only by rows that it has not seen, and every objective and pruner applies. Small
        ensembles score better here than on new rows, since they borrow from the whole.

        Parameters
        ----------
        unseen : array of bool, shape (members, rows)
            Whether each row was left out when each member was fitted.

        Returns
        -------
        Pool
            On the rows that some member has not seen, ``unseen.any(axis=0)``.
        """
        if isinstance(unseen, pd.DataFrame):
            check_same_index(pool=self._index, unseen=unseen.T)
            unseen = in_member_order("unseen", unseen.T, self.names).T
        mask = np.asarray(unseen)
        if mask.dtype != bool or mask.shape != self.stored.shape[:2]:
            raise ValueError(f"unseen must be booleans of shape {self.stored.shape[:2]}")
        if not mask.any():
            raise ValueError("there are no out-of-bag rows, as every member has seen every row")
        pool, mask = self.take_rows(mask.any(axis=0)), mask[:, mask.any(axis=0)]
        mask = mask[..., None] if pool.stored.ndim == 3 else mask
        np.copyto(pool.stored, pool.stored.mean(axis=0, where=mask, dtype=float), where=~mask)
        return pool

    def read_only(self) -> Self:
        """Make a view of the pool through which it cannot be changed.

        This is what your own pruners, objectives and measures are given. Nothing is copied.

        Returns
        -------
        Pool
            The same pool, with read-only arrays.
        """
        pool = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(pool, name, read_only(value))
        pool.names = copy.copy(self.names)
        return pool

    def _with_predictions(self, predictions: Array) -> Self:
        """Other members on the same rows, unchecked."""
        pool = copy.copy(self)
        pool._store(predictions)
        pool.costs = pool.names = None
        pool.weights = np.full(len(predictions), 1 / len(predictions))
        return pool

    def _store(self, predictions: Array) -> None:
        for name in _DERIVED:
            vars(self).pop(name, None)
        self.positive_only = self.task == "classification" and predictions.ndim == 2
        vars(self)["positive" if self.positive_only else "predictions"] = predictions


def check_pool(pool: object) -> None:
    if not isinstance(pool, Pool):
        raise TypeError(
            f"pool must be a Pool, got {type(pool).__name__}; make one with "
            "Pool.from_estimator(model, X, y) or Pool(predictions, y)"
        )


def effective_rows(pool: Pool) -> float:
    """Kish's effective number of rows, which uneven weights make smaller."""
    return float(1 / (pool.row_shares @ pool.row_shares))


def member_shares(pool: Pool, weights: ArrayLike | None) -> Array:
    """Weights for a pool's members, in order or by name, scaled to sum to 1; equal for None."""
    return check_shares("weights", in_member_order("weights", weights, pool.names), len(pool))


def read_only(array: Array) -> Array:
    """A view that cannot be written to. The array itself stays as it is."""
    view = array.view()
    view.flags.writeable = False
    return view
