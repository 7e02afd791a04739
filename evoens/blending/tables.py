"""Turns users' tables of predictions into pools."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoens._prediction_tables import class_columns, label_text
from evoens._predictions import NotProbabilitiesError, read_each_model
from evoens._types import Array, Task
from evoens.blending import scores
from evoens.blending.correlation import Correlations
from evoens.blending.leaks import check_direction, counts
from evoens.blending.scores import Reading, Scale
from evoens.measures import Metric
from evoens.pool import Pool


class ReadTable(NamedTuple):
    """A pool, and what became of the models that gave scores in place of probabilities."""

    pool: Pool
    readings: Mapping[Any, Reading] = MappingProxyType({})
    counting: Collection[Any] = ()  # those whose scores are whole numbers


def read_table(
    predictions: Any, y: ArrayLike, task: Task | None, metric: Metric | None, **settings: Any
) -> ReadTable:
    """With no task, it is classification if the predictions suit the classes of y."""
    values = np.asarray(y)
    is_numeric = values.dtype.kind in "iuf"
    is_open = task is None and settings["classes"] is None
    if task == "regression" or (is_open and is_numeric and (values % 1 != 0).any()):
        return ReadTable(Pool(predictions, y, task="regression", **settings))
    may_be_values = is_open and is_numeric and len(np.unique(values)) > 2
    try:
        table = _read_classifiers(predictions, y, metric or Metric("log_loss"), settings)
    except ValueError:
        if may_be_values and (pool := _values_beyond_probabilities(predictions, y, settings)):
            return ReadTable(pool)
        raise
    if may_be_values and table.readings:
        # Columns such as "seed_0" and "seed_1" may be values, or logits. The first class's logits
        # would fall as y rises.
        pool = _values_beyond_probabilities(predictions, y, settings)
        if pool and Correlations(pool).with_target.min() >= 0:
            return ReadTable(pool)
    return table


def _values_beyond_probabilities(
    predictions: Any, y: ArrayLike, settings: dict[str, Any]
) -> Pool | None:
    with suppress(ValueError):
        pool = Pool(predictions, y, task="regression", **settings)
        if pool.stored.min() < 0 or pool.stored.max() > 1:
            return pool
    return None


def _read_classifiers(
    predictions: Any, y: ArrayLike, metric: Metric, settings: dict[str, Any]
) -> ReadTable:
    with suppress(NotProbabilitiesError):
        return ReadTable(Pool(predictions, y, **settings))
    models = read_each_model(predictions, y, settings["classes"])
    found = scores.find_scores(models)
    readings: dict[Any, Reading] = dict.fromkeys(found, Scale(0.0, 1.0, signed=True))
    pool = Pool(with_probabilities(models, readings), y, **settings)
    if scores.ignores_scale(pool, metric):
        readings = {name: scores.standardising(own, pool.row_shares) for name, own in found.items()}
        pool = Pool(with_probabilities(models, readings), y, **settings)
    else:
        scores.check_logits(found, metric)
    check_direction(pool, found)
    return ReadTable(pool, readings, [name for name, own in found.items() if counts(own)])


def with_probabilities(
    models: dict[Any, Array], readings: Mapping[Any, Reading]
) -> dict[Any, Array]:
    """The models, with probabilities in place of the scores of those that have a reading."""
    return {
        name: scores.as_probabilities(name, own, readings[name]) if name in readings else own
        for name, own in models.items()
    }


def select_models(predictions: Any, weights: pd.Series, classes: Array | None) -> dict[str, Any]:
    """The predictions of just the models that have a weight, in the order of the weights."""
    kept = [str(name) for name in weights.index[weights != 0]]
    found = find_models(predictions, list(map(str, weights.index)), kept, classes)
    if absent := [name for name in kept if name not in found]:
        given = list(getattr(predictions, "columns", predictions))
        raise ValueError(
            f"the blend needs the predictions of {', '.join(map(repr, absent))}, and was given "
            f"{given!r:.200}"
        )
    return found


def find_models(
    predictions: Any, every_name: list[Any], wanted: list[Any], classes: Array | None
) -> dict[Any, Any]:
    """What there is of the wanted models, matched as text. An array must hold every model."""
    if isinstance(predictions, Mapping):
        by_text = {str(name): own for name, own in predictions.items()}
        found = {name: by_text.get(str(name)) for name in wanted}
    elif hasattr(predictions, "columns"):
        found = {name: _model_in_table(predictions, str(name), classes) for name in wanted}
    else:
        models = _by_model(np.asarray(predictions), len(every_name))
        found = {name: models[every_name.index(name)] for name in wanted}
    return {name: own for name, own in found.items() if own is not None}


def _model_in_table(table: Any, name: str, classes: Array | None) -> Array | None:
    """A model's one column, or its column for each class; None if the table has neither."""
    columns: dict[str, Any] = {}
    for column in table.columns:
        if isinstance(column, tuple):  # the model and the class, in either order
            label = column[-1] if str(column[0]) == name else column[0]
            if name in map(str, column):
                columns[f"{name}_{label_text(label)}"] = column
        else:
            columns[str(column)] = column
            columns.setdefault(str(column).removesuffix(".0"), column)
    for wanted in [name], class_columns(name, classes):
        if wanted and all(column in columns for column in wanted):
            parts = [np.asarray(table[columns[column]]) for column in wanted]
            if any(part.ndim > 1 for part in parts):
                raise ValueError(f"several columns hold the predictions of {name!r}")
            return np.column_stack(parts)
    return None


def _by_model(array: Array, n_models: int) -> Array:
    """An array with the models along its first axis."""
    if array.shape == (n_models, n_models) and n_models > 1:
        raise ValueError(
            f"an array of shape {array.shape} may be rows by models or models by rows; pass a "
            "DataFrame or a dict"
        )
    if array.ndim == 2 and array.shape[1] == n_models:
        return array.T
    if array.ndim < 2 or len(array) != n_models:
        raise ValueError(
            f"an array must hold the predictions of all {n_models} models, got shape "
            f"{array.shape}; to give only those kept, name them in a DataFrame or a dict"
        )
    return array
