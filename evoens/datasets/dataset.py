"""A checked table of features with its targets."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoens._checks import check_name, check_positive
from evoens._indexes import check_same_index
from evoens._options import advice, option, options_of
from evoens._types import Array, Table, Task
from evoens.datasets.cells import MAX_CLASSES, Cells, find, frame_of
from evoens.datasets.dialect import some
from evoens.datasets.parts import masks_of, read_split


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What a study runs on. Make one with `load_dataset`, `from_arrays` or `from_predictions`.

    Parameters
    ----------
    name : str
        What tables and reports call it.
    X : DataFrame
        Columns of floats, or of text (dtype object); NaN marks a missing value in both.
    y : ndarray
        Labels, or numbers for regression.
    task : {"classification", "regression"}
        What is to be predicted.
    positive : label, optional
        The positive class of a two-class set; by default the last in sorted order.
    predictions : ndarray, optional
        Members' predictions made elsewhere, as `Pool` takes them; `X` then has no columns.
    target : str
        The name of the column that `y` came from.
    groups, time : ndarray, optional
        Each row's group, and its time as a number. Splits respect them.
    left_out : DataFrame, optional
        The file's columns that are neither features nor the target.
    notes : tuple of str
        What the reader passed over, such as a title or row names.
    split : ndarray of str, optional
        Each row's part, "training", "validation" or "test", if the user has fixed it.
    member_names : list, optional
        The names of the members behind `predictions`.
    costs : ndarray, optional
        What keeping each of those members costs.
    """

    name: str
    X: Table
    y: Array
    task: Task = "classification"
    positive: Any = None
    predictions: Array | None = None
    target: str = "y"
    groups: Array | None = None
    time: Array | None = None
    left_out: Table = None
    notes: tuple[str, ...] = ()
    split: Array | None = None
    member_names: list[Any] | None = None
    costs: Array | None = None

    def __post_init__(self) -> None:
        check_name("task", self.task, get_args(Task))
        check_same_index(X=self.X, y=self.y, groups=self.groups, time=self.time, split=self.split)
        for name, values in {"y": self.y, "groups": self.groups, "time": self.time}.items():
            if values is not None and np.shape(values) != (len(self.X),):
                raise ValueError(f"{name} must have shape ({len(self.X)},), got {np.shape(values)}")
        classes = np.unique(self.y).tolist()
        if len(classes) < 2:
            raise ValueError(
                f"the target has a single class or value ({some(classes)})"
                + advice("; name another column with", "target")
            )
        if self.task == "classification" and len(classes) > MAX_CLASSES:
            raise ValueError(
                f"the target has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}"
                + advice("; name another column with", "target")
            )
        if self.predictions is not None:
            self._check_predictions(self.predictions, len(classes))
        elif not self.X.shape[1]:
            raise ValueError("there is no column besides the target")
        if self.task == "classification" and len(classes) == 2 and self.positive is None:
            object.__setattr__(self, "positive", classes[-1])

    @classmethod
    def from_arrays(
        cls,
        X: Table,
        y: ArrayLike,
        *,
        name: str = "data",
        task: Task = "classification",
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        split: Any = None,
    ) -> Self:
        """Make a data set from values in memory, with the checks that a file gets.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame
            The features, a row for each sample.
        y : array-like
            The targets.
        name : str
            What tables and reports call it.
        task : {"classification", "regression"}
            What is to be predicted.
        groups, time : array-like, optional
            Each row's group, and its time as a number or a date.
        split : array-like of str, or dict, optional
            Each row's part, "training", "validation" or "test"; or each part's row numbers.

        Returns
        -------
        Dataset
            The checked data.
        """
        check_same_index(X=X, y=y, groups=groups, time=time, split=masks_of(split))
        X = X.toarray() if hasattr(X, "toarray") else X
        if np.ndim(X) != 2:
            raise ValueError(f"X must have two dimensions, got {np.ndim(X)}")
        with options_of(cls.from_arrays):
            cells = Cells.from_frame(pd.DataFrame(X))
            return cls(
                name,
                frame_of({column: cells.feature(column) for column in cells.columns}, len(X)),
                Cells.from_column("y", y).targets("y", task),
                task,
                **_read_groups_and_time(groups, time),
                split=None if split is None else read_split(split, len(X), has_training=True),
            )

    @classmethod
    def from_predictions(
        cls,
        predictions: Any,
        y: ArrayLike,
        *,
        name: str = "predictions",
        task: Task = "classification",
        costs: Any = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        split: Any = None,
    ) -> Self:
        """Make a data set from the predictions of models that were fitted elsewhere.

        Parameters
        ----------
        predictions : DataFrame, dict or array-like
            In any form that `Pool` takes, such as a column for each model.
        y : array-like
            The targets.
        name : str
            What tables and reports call it.
        task : {"classification", "regression"}
            What is to be predicted.
        costs : dict or array-like, optional
            What keeping each model costs, by name or in order.
        groups, time : array-like, optional
            Each row's group, and its time as a number or a date.
        split : array-like of str, or dict, optional
            Each row's part, "validation" or "test"; or each part's row numbers. Rows marked
            "training" count as validation rows.

        Returns
        -------
        Dataset
            The checked data, which is its own pool in a study.

        Examples
        --------
        >>> from evoens.datasets import Dataset
        >>> table = {"forest": [0.1, 0.8, 0.3, 0.7], "network": [0.2, 0.6, 0.1, 0.9]}
        >>> Dataset.from_predictions(table, [0, 1, 0, 1]).member_names
        ['forest', 'network']
        """
        from evoens.pool import Pool  # it imports numba, which reading a file does not need

        check_same_index(
            predictions=predictions, y=y, groups=groups, time=time, split=masks_of(split)
        )
        with options_of(cls.from_predictions):
            pool = Pool(predictions, y, task=task, costs=costs)
            return cls(
                name,
                frame_of({}, pool.n_rows),
                np.array(np.asarray(pool.y).tolist()),
                task,
                predictions=pool.predictions,
                **_read_groups_and_time(groups, time),
                split=None if split is None else read_split(split, pool.n_rows, has_training=False),
                member_names=pool.names,
                costs=pool.costs,
            )

    def column(self, name: str) -> Array:
        """Look up any column of the file: a feature, the target, or one that was left out.

        Parameters
        ----------
        name : str
            Its name, in any case.

        Returns
        -------
        ndarray
            A number or a text for each row; NaN where it is missing. In a column that was left out,
            dates and identifiers such as ``007`` keep their text.
        """
        left_out = {} if self.left_out is None else self.left_out
        columns = {self.target: self.y, **self.X, **left_out}
        return np.array(columns[find(self.name, name, columns)])

    def describe(self) -> str:
        """Say what was read.

        Returns
        -------
        str
            One line: rows, columns by kind, classes, and what the reader passed over.
        """
        if self.predictions is None:
            text = int((self.X.dtypes == "object").sum())
            columns = f"{self.X.shape[1] - text:,} numeric and {text:,} text columns"
            if missing := int(self.X.isna().to_numpy().sum()):
                columns += f", {missing:,} missing cells"
        else:
            columns = f"predictions of {len(self.predictions):,} members"
        if self.task == "regression":
            target = f"from {self.y.min():g} to {self.y.max():g}"
        else:
            classes, counts = np.unique(self.y, return_counts=True)
            shown = [
                f"{label} ({count:,}{', positive' * (label == self.positive)})"
                for label, count in zip(classes[:10].tolist(), counts[:10], strict=True)
            ]
            target = f"{len(classes)} classes: {', '.join(shown)}{', ...' * (len(classes) > 10)}"
        line = f"{self.name}: {len(self.y):,} rows, {columns}; target {self.target!r}, {target}"
        return " ".join("; ".join([line, *self.notes]).split())

    def __repr__(self) -> str:
        return f"<Dataset {self.describe()}>"

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the values, whatever file, format or column names they came with.

        Returns
        -------
        str
            SHA-256, in hexadecimal.
        """
        digest = hashlib.sha256(ascii((self.task, self.X.shape, self.positive)).encode())
        arrays = [self.y, *(column.to_numpy() for _, column in self.X.items())]
        roles = {"groups": self.groups, "time": self.time, "split": self.split, "costs": self.costs}
        for role, values in roles.items():
            arrays += [] if values is None else [np.array([role]), values]
        for values in arrays + ([] if self.predictions is None else [*self.predictions]):
            if values.dtype.kind == "f":  # one spelling each of NaN and zero
                digest.update(
                    np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes()
                )
            else:
                digest.update(ascii(values.tolist()).encode())
        return digest.hexdigest()

    def _check_predictions(self, predictions: Array, n_classes: int) -> None:
        shape = self.y.shape if self.task == "regression" else (len(self.y), n_classes)
        if predictions.shape[1:] != shape or not predictions.size:
            raise ValueError(
                f"for {self.task}, predictions must have shape (members, "
                f"{', '.join(map(str, shape))}), got {predictions.shape}; see {option('task')}"
            )
        if predictions.dtype.kind not in "biuf" or not np.isfinite(predictions).all():
            raise ValueError("predictions must be finite numbers")
        if self.task == "classification" and (
            predictions.min() < 0 or not np.allclose(predictions.sum(axis=2), 1, atol=1e-3)
        ):
            raise ValueError("predictions must be probabilities that sum to 1 over the classes")


def _read_groups_and_time(groups: ArrayLike | None, time: ArrayLike | None) -> dict[str, Any]:
    columns = {}
    if groups is not None:
        columns["groups"] = Cells.from_column("groups", groups).groups("groups")
    if time is not None:
        columns["time"] = Cells.from_column("time", time).times("time")
    return columns


def one_against_rest(dataset: Dataset, labels: Sequence[object]) -> Dataset:
    if dataset.task != "classification":
        raise ValueError(f"{option('positive')} applies to classification only")
    classes = np.unique(dataset.y)
    chosen = np.zeros(len(classes), dtype=bool)
    for label in map(str, labels):
        match = classes.astype(str) == label
        if not match.any():  # +1 or 1.0 for 1, Yes for yes
            plain = label.lower().removeprefix("+").removesuffix(".0")
            match = np.char.lower(classes.astype(str)) == plain
        if match.sum() != 1:
            raise ValueError(
                f"{option('positive')}: no class {label!r}; the classes are {some(classes, 30)}"
            )
        chosen |= match
    if chosen.all():
        raise ValueError(f"{option('positive')} must leave at least one class out")
    if len(classes) == 2:
        return replace(dataset, positive=classes[chosen][0].item())
    positive = "+".join(classes[chosen].astype(str))
    rest = f"not {positive}"
    y = np.where(np.isin(dataset.y, classes[chosen]), positive, rest)
    predictions = dataset.predictions
    if predictions is not None:
        merge = np.column_stack([chosen, ~chosen])[:, np.argsort([positive, rest])]
        predictions = predictions @ merge
    return replace(dataset, y=y, positive=positive, predictions=predictions)


def thin_positives(dataset: Dataset, share: float) -> Dataset:
    """Keep every negative row and a fixed sample of the positive ones."""
    share = check_positive(option("positive_share"), share, most=1)
    if dataset.positive is None:
        raise ValueError(
            f"{option('positive_share')} needs two classes; name one with {option('positive', ...)}"
        )
    positives = np.flatnonzero(dataset.y == dataset.positive)
    n_rows, n_negatives = len(dataset.y), len(dataset.y) - len(positives)
    count = round(share * n_negatives / (1 - share)) if share < 1 else n_rows
    if not 1 <= count <= len(positives):
        raise ValueError(
            f"{option('positive_share')} must be from {1 / (n_negatives + 1):.3g} (one row) to "
            f"{len(positives) / n_rows:.3g} (every positive row), got {share}"
        )
    dropped = np.random.default_rng(0).permutation(positives)[count:]
    keep = np.delete(np.arange(n_rows), dropped)
    return replace(
        dataset,
        X=dataset.X.iloc[keep].reset_index(drop=True),
        y=dataset.y[keep],
        predictions=None if dataset.predictions is None else dataset.predictions[:, keep],
        groups=None if dataset.groups is None else dataset.groups[keep],
        time=None if dataset.time is None else dataset.time[keep],
        split=None if dataset.split is None else dataset.split[keep],
        left_out=dataset.left_out.iloc[keep].reset_index(drop=True),
    )
