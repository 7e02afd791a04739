"""Where a cascade gets each model's output for new rows: from tables, or from the model itself."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evoens._indexes import check_same_index
from evoens._predictions import read_each_model
from evoens._types import Array, Model, Table
from evoens.blending.cascades.confidence import MISSING, Answers
from evoens.blending.cascades.label_tables import confidence_column, one_column, read_answers
from evoens.blending.scores import Reading, as_probabilities
from evoens.blending.tables import find_models
from evoens.models.foreign.outputs import model_output
from evoens.pool import Pool
from evoens.rows import Rows
from evoens.rows.tables import take_rows


class NewRows(NamedTuple):
    """`ask(name, rows)` gives a model's numbers or `Answers` for those rows, if it has any."""

    index: pd.Index  # by which users know the rows
    ask: Callable[[Any, Array], Array | Answers | None]


def from_tables(
    predictions: Any,
    confidence: Any,
    every_name: list[Any],
    used: list[Any],
    giving_labels: Collection[Any],
    classes: Array,
) -> NewRows:
    """Only the first of the `used` models must be in the tables."""
    check_same_index(predictions=predictions, confidence=confidence)
    if giving_labels and confidence is None:
        name = next(iter(giving_labels))
        raise ValueError(f"model {name!r} gives labels, so the cascade needs confidence= too")
    found = find_models(predictions, every_name, used, classes)
    sure = find_models(confidence, every_name, list(giving_labels), None) if giving_labels else {}
    if used[0] not in found:
        raise ValueError(f"every row needs the prediction of {used[0]!r}, and none was given")
    columns = {
        name: one_column(name, own, "label") if name in giving_labels else own
        for name, own in found.items()
    }
    n_rows = len(columns[used[0]])
    confidences = {name: confidence_column(name, own, n_rows) for name, own in sure.items()}
    for name, own in [*columns.items(), *confidences.items()]:
        if len(own) != n_rows:
            raise ValueError(
                f"model {name!r} has {len(own):,} rows, but model {used[0]!r} has {n_rows:,}; give "
                "NaN for the rows that it was not called for"
            )

    def ask(name: Any, rows: Array) -> Array | Answers | None:
        if name not in columns or (name in giving_labels and name not in confidences):
            return None
        if name in giving_labels:
            return read_answers(name, columns[name][rows], confidences[name][rows], classes)
        own = columns[name]
        reaching = [own[row] for row in rows] if isinstance(own, list) else take_rows(own, rows)
        return read_each_model({name: reaching}, None, classes)[name]

    return NewRows(_index_of(predictions, n_rows), ask)


def from_models(
    models: Mapping[Any, Model],
    X: Table,
    giving_scores: Collection[Any],
    giving_labels: Collection[Any],
    classes: Array,
) -> NewRows:
    n_rows = Rows(X).n_rows

    def ask(name: Any, rows: Array) -> Array | Answers:
        own_rows = X if len(rows) == n_rows else take_rows(X, rows)
        output: Array | Answers
        if name in giving_labels:
            output = _ask_for_labels(name, models[name], own_rows, classes)
        else:
            output = model_output(name, models[name], own_rows, classes, name in giving_scores)
        if (n_answers := len(output.labels if isinstance(output, Answers) else output)) != len(
            rows
        ):
            raise ValueError(f"model {name!r} gave {n_answers:,} answers for {len(rows):,} rows")
        return output

    return NewRows(_index_of(X, n_rows), ask)


def _index_of(table: Any, n_rows: int) -> pd.Index:
    return table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(n_rows)


def check_gives_labels(name: Any, model: Model) -> None:
    if hasattr(model, "predict") or not callable(model):
        raise TypeError(
            f"the cascade was fitted on the labels and confidences of {name!r}; give a function of "
            "X that returns those two"
        )


def _ask_for_labels(name: Any, model: Model, X: Table, classes: Array) -> Answers:
    answer = model(X)
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise TypeError(f"model {name!r} must return a tuple of its labels and its confidences")
    labels, confidence = answer
    columns = one_column(name, labels, "label"), confidence_column(name, confidence, Rows(X).n_rows)
    return read_answers(name, *columns, classes)


def checked_probabilities(
    name: Any, output: Array, reading: Reading | None, classes: Array
) -> Array:
    """One model's numbers as those of shape (rows, classes). Scores need their `reading`."""
    if reading is not None:
        output = as_probabilities(name, output, reading)
    return np.asarray(Pool(output[None], classes=classes, names=[name]).predictions[0])


def is_answered(output: Array | Answers | None, n_rows: int) -> Array:
    """Whether each row has what a stage needs."""
    if output is None:
        return np.zeros(n_rows, dtype=bool)
    if isinstance(output, Answers):
        return np.asarray(output.labels != MISSING)
    return np.asarray(~np.isnan(output if output.ndim == 1 else output @ np.ones(output.shape[1])))
