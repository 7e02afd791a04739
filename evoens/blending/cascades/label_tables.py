"""Reading users' tables of labels and of confidences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evoens._prediction_tables import check_distinct, is_table, label_text
from evoens._types import Array
from evoens.blending.cascades.confidence import Answers


def by_model(table: Any, n_rows: int, argument: str) -> dict[Any, Any]:
    """Each model's column. Those of an array are numbered."""
    if isinstance(table, Mapping):
        return dict(table)
    if is_table(table):
        check_distinct(list(table.columns))
        return {name: table[name] for name in table.columns}
    array = np.asarray(table)
    if array.ndim != 2 or n_rows not in array.shape:
        raise ValueError(
            f"{argument} must have a value for each model and each of the {n_rows:,} rows, got "
            f"shape {array.shape}"
        )
    return dict(enumerate(array if array.shape[1] == n_rows else array.T))


def one_column(name: Any, values: Any, what: str) -> Array:
    column = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if column.ndim == 0 or column.shape[1:] not in ((), (1,)):
        raise ValueError(f"model {name!r} must have one {what} for each row, got {column.shape}")
    return column.ravel()


def label_positions(labels: Array, classes: Array) -> Array:
    """Each label's position among the classes: -1 if it is missing, and -2 if it is none of them.

    They are matched as text, since a column with gaps turns 1 into 1.0, and a file into "1".
    """
    codes, distinct = pd.factorize(labels)
    position = {label_text(label): place for place, label in enumerate(classes.tolist())}
    position = dict(zip(classes.tolist(), range(len(classes)), strict=True)) | position
    found = [position.get(own, position.get(label_text(own), -2)) for own in distinct.tolist()]
    return np.asarray(np.array([*found, -1])[codes])


def read_answers(name: Any, labels: Array, confidence: Array, classes: Array) -> Answers:
    """One model's two columns. A row that lacks either has the label -1."""
    if len(labels) != len(confidence):
        raise ValueError(
            f"model {name!r} has {len(labels):,} labels and {len(confidence):,} confidences"
        )
    positions = label_positions(labels, classes)
    if (is_foreign := positions == -2).any():
        raise ValueError(
            f"model {name!r} gives the label {labels[is_foreign].tolist()[0]!r:.60}, which is not "
            f"among the classes {classes.tolist()!r:.200}"
        )
    try:
        numbers = np.where(pd.isna(confidence), np.nan, confidence).astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"the confidence of model {name!r} must be numbers: {error}") from None
    return Answers(np.where(np.isfinite(numbers), positions, -1), numbers)
