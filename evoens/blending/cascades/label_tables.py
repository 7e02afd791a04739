"""Reading users' tables of labels and of confidences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evoens._options import advice
from evoens._prediction_tables import check_distinct, is_table, label_text
from evoens._types import Array
from evoens._warning import warn
from evoens.blending.cascades.confidence import MISSING, STRAY, Answers

LARGEST = 1e300
_FEW_STRAYS = 10  # more, in most of the rows, mean that a model spells its labels differently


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
    """Each label's position among the classes, or `MISSING` or `STRAY`.

    A column with gaps turns 1 into 1.0, and a file may turn it into "1" or "01".
    """
    codes, distinct = pd.factorize(labels)
    position = {label: place for place, label in enumerate(classes.tolist())}
    position |= {label_text(label): place for label, place in position.items()}
    numbers = pd.to_numeric(pd.Series(distinct), errors="coerce").tolist()
    found = [
        next((position[key] for key in (own, label_text(own), number) if key in position), STRAY)
        for own, number in zip(distinct.tolist(), numbers, strict=True)
    ]
    return np.asarray(np.array([*found, MISSING])[codes])


def read_answers(name: Any, labels: Array, confidence: Array, classes: Array) -> Answers:
    """One model's two columns. A row that lacks either is `MISSING`."""
    if len(labels) != len(confidence):
        raise ValueError(
            f"model {name!r} has {len(labels):,} labels and {len(confidence):,} confidences"
        )
    positions = label_positions(labels, classes)
    if (is_stray := positions == STRAY).any():
        fault = (
            f"model {name!r} gives labels such as {pd.unique(labels[is_stray])[:3].tolist()!r:.100}"
            f", which are not among the classes {classes.tolist()!r:.200}"
        )
        remedy = advice("; if they are classes, list them all in", "classes")
        if is_stray.sum() > max(_FEW_STRAYS, len(labels) / 2):
            raise ValueError(fault + remedy)
        warn(f"{fault}, so it has no opinion on those rows{remedy}")
    try:
        numbers = np.where(pd.isna(confidence), np.nan, confidence).astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"the confidence of model {name!r} must be numbers: {error}") from None
    numbers = numbers.clip(-LARGEST, LARGEST)  # the logarithm of a probability may be infinite
    return Answers(np.where(np.isnan(numbers), MISSING, positions), numbers)


def confidence_column(name: Any, values: Any, n_rows: int) -> Array:
    """One number stands for every row."""
    return (
        np.full(n_rows, values) if np.ndim(values) == 0 else one_column(name, values, "confidence")
    )
