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
from evoens._types import Array, Table, Task
from evoens.datasets.cells import MAX_CLASSES, Cells, option, some


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What a study runs on. Make one with `load_dataset` or `Dataset.from_arrays`.

    Attributes
    ----------
    X : DataFrame
        Columns of floats, or of text (dtype object); NaN marks a missing value in both.
    y : ndarray
        Labels, or numbers for regression.
    positive : label or None
        The positive class of a two-class set: the one named, else the last in sorted order.
    predictions : ndarray or None
        Members' predictions made elsewhere, as `Pool` takes them; `X` then has no columns.
    target : str
        The name of the column that `y` came from.
    """

    name: str
    X: Table
    y: Array
    task: Task = "classification"
    positive: Any = None
    predictions: Array | None = None
    target: str = "y"

    def __post_init__(self) -> None:
        check_name("task", self.task, get_args(Task))
        if self.y.shape != (len(self.X),):
            raise ValueError(f"y must have shape ({len(self.X)},), got {self.y.shape}")
        classes = np.unique(self.y).tolist()
        if len(classes) < 2:
            raise ValueError(
                f"the target has a single class or value ({some(classes)}); "
                f"name another column with {option('target')}"
            )
        if self.task == "classification" and len(classes) > MAX_CLASSES:
            raise ValueError(
                f"the target has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}; "
                f"name another column with {option('target')}"
            )
        if self.predictions is not None:
            self._check_predictions(self.predictions, len(classes))
        elif not self.X.shape[1]:
            raise ValueError("there is no column besides the target")
        if self.task == "classification" and len(classes) == 2 and self.positive is None:
            object.__setattr__(self, "positive", classes[-1])

    @classmethod
    def from_arrays(
        cls, X: Table, y: ArrayLike, *, name: str = "data", task: Task = "classification"
    ) -> Self:
        """From an array, sparse matrix or DataFrame, with the checks that a file gets."""
        X = X.toarray() if hasattr(X, "toarray") else X
        if np.ndim(X) != 2:
            raise ValueError(f"X must have two dimensions, got {np.ndim(X)}")
        cells = Cells.from_frame(pd.DataFrame(X))
        return cls(name, features(cells, list(cells.columns), len(X)), targets(y, task), task)

    def describe(self) -> str:
        """One line: rows, columns by kind, and classes."""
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
        return " ".join(line.split())

    def __repr__(self) -> str:
        return f"<Dataset {self.describe()}>"

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the values, whatever file, format or column names they came with."""
        digest = hashlib.sha256(ascii((self.task, self.X.shape, self.positive)).encode())
        arrays = [self.y, *(column.to_numpy() for _, column in self.X.items())]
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


def features(cells: Cells, names: Sequence[str], n_rows: int) -> Table:
    columns = {name: cells.feature(name) for name in names}
    for name, values in columns.items():
        if values.dtype == object:  # or pandas 3 would infer a dtype that pandas 2 lacks
            columns[name] = pd.Series(values, dtype=object)
    return pd.DataFrame(columns, index=pd.RangeIndex(n_rows))


def targets(y: ArrayLike, task: Task) -> Array:
    if np.ndim(y) != 1:
        raise ValueError(f"y must have one dimension, got shape {np.shape(y)}")
    column = pd.Series(y)
    cells = Cells.from_frame(column.to_frame("y"))
    if column.dtype.kind not in "biuf":
        cells.declared.add("y")  # the caller chose text
    return cells.targets("y", task)


def one_against_rest(dataset: Dataset, labels: Sequence[object]) -> Dataset:
    if dataset.task != "classification":
        raise ValueError("positive applies to classification only")
    classes = np.unique(dataset.y)
    chosen = np.zeros(len(classes), dtype=bool)
    for label in map(str, labels):
        match = classes.astype(str) == label
        if not match.any():  # +1 or 1.0 for 1, Yes for yes
            plain = label.lower().removeprefix("+").removesuffix(".0")
            match = np.char.lower(classes.astype(str)) == plain
        if match.sum() != 1:
            raise ValueError(f"positive: no class {label!r}; the classes are {some(classes, 30)}")
        chosen |= match
    if chosen.all():
        raise ValueError("positive must leave at least one class out")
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
    share = check_positive("positive_share", share, most=1)
    if dataset.positive is None:
        raise ValueError(f"positive_share needs two classes; name one with {option('positive')}")
    positives = np.flatnonzero(dataset.y == dataset.positive)
    n_rows, n_negatives = len(dataset.y), len(dataset.y) - len(positives)
    count = round(share * n_negatives / (1 - share)) if share < 1 else n_rows
    if not 1 <= count <= len(positives):
        raise ValueError(
            f"positive_share must be from {1 / (n_negatives + 1):.3g} (one row) to "
            f"{len(positives) / n_rows:.3g} (every positive row), got {share}"
        )
    dropped = np.random.default_rng(0).permutation(positives)[count:]
    keep = np.delete(np.arange(n_rows), dropped)
    return replace(
        dataset,
        X=dataset.X.iloc[keep].reset_index(drop=True),
        y=dataset.y[keep],
        predictions=None if dataset.predictions is None else dataset.predictions[:, keep],
    )
