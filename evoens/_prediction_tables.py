"""Predictions by model name: pandas and polars tables, and dicts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from evoens._checks import check_memory
from evoens._options import advice, option
from evoens._targets import check_y, distinct_labels
from evoens._types import Array, Table, Task


def is_table(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_numpy")  # pandas or polars


def known_classes(y: ArrayLike | None, task: Task, classes: ArrayLike | None) -> list[Any]:
    if task == "regression" or (y is None and classes is None):
        return []
    if classes is None:
        assert y is not None
        classes = distinct_labels(check_y(y, len(np.atleast_1d(y)), task))
    return list(np.ravel(classes).tolist())


def read_models(predictions: Any, classes: list[Any]) -> tuple[Array, list[Any]]:
    if isinstance(predictions, Mapping):
        models = columns_of_models(predictions, classes)
        return _stack(models), list(models)
    groups = _columns_by_model(predictions, classes)
    one_each = isinstance(predictions, pd.DataFrame) and len(groups) == predictions.shape[1]
    if one_each and set(map(str, predictions.dtypes)) in ({"float32"}, {"float64"}):
        return predictions.to_numpy().T, list(groups)  # often a view
    return _stack(_read_groups(predictions, groups)), list(groups)


def columns_of_models(predictions: Any, classes: list[Any]) -> dict[Any, list[Array]]:
    """Each model's one column, or its column for each class."""
    if isinstance(predictions, Mapping):
        return {name: _read_model(name, own, classes) for name, own in predictions.items()}
    return _read_groups(predictions, _columns_by_model(predictions, classes))


def _read_groups(table: Table, groups: dict[Any, list[Any]]) -> dict[Any, list[Array]]:
    return {
        name: [_numbers(column, table[column]) for column in own] for name, own in groups.items()
    }


def _read_model(name: object, own: Any, classes: list[Any]) -> list[Array]:
    """One model's predictions, as a list of columns."""
    if is_table(own):
        labels = list(own.columns)
        # Columns that are not named after the classes are taken in their order.
        if set(map(label_text, labels)) == set(map(label_text, classes)):
            labels = _order(name, labels, classes)
        return [_numbers(name, own[label]) for label in labels]
    values = _numbers(name, own)
    if values.ndim not in (1, 2):
        raise ValueError(
            f"the predictions of model {name!r} must have shape (rows,) or (rows, classes), "
            f"got {values.shape}"
        )
    return [values] if values.ndim == 1 else list(values.T)


def _columns_by_model(table: Table, classes: list[Any]) -> dict[Any, list[Any]]:
    """Each model's columns, in the order of the classes."""
    columns = list(table.columns)
    check_distinct(columns)
    if columns and all(isinstance(column, tuple) and len(column) == 2 for column in columns):
        levels = [set(map(label_text, level)) for level in zip(*columns, strict=True)]
        classes_first = levels[0] == set(map(label_text, classes)) != levels[1]
        pairs = [column[::-1] if classes_first else column for column in columns]
    elif len(classes) == 2:
        return _columns_for_two_classes(table, classes)
    elif len(classes) > 2:
        pairs = [_split_name(str(column), classes) for column in columns]
        _check_every_class(pairs, classes)
    else:
        return {column: [column] for column in columns}
    groups: dict[Any, dict[Any, Any]] = {}
    for column, (model, label) in zip(columns, pairs, strict=True):
        groups.setdefault(model, {})[label] = column
    return {
        model: [own[label] for label in _order(model, own, classes)]
        for model, own in groups.items()
    }


def _columns_for_two_classes(table: Table, classes: list[Any]) -> dict[Any, list[Any]]:
    """Columns "m_0" and "m_1" are one model's classes if they go together, else two models."""
    columns, groups = list(table.columns), {}
    for column in columns:
        model, _ = _split_name(str(column), classes)
        pair = [f"{model}_{label_text(label)}" for label in classes]
        if column in pair and set(pair) <= set(columns):
            if _sum_to_one(table, pair) or _are_opposed_logits(table, pair):
                groups[model] = pair
                continue
            family = [other for other in columns if str(other).startswith(f"{model}_")]
            if column == pair[0] and _sum_to_one(table, family):
                raise ValueError(
                    f"columns {family} are one model's classes, and y has only {classes}"
                    + advice("; name them all with", "classes")
                )
        groups[column] = [column]
    return groups


def _sum_to_one(table: Table, columns: list[Any]) -> bool:
    """Whether they do so within rounding on every row without a hole."""
    total = sum(_numbers(column, table[column]) for column in columns)
    return not np.any(np.abs(total - 1) > 0.0051 * len(columns))


def _are_opposed_logits(table: Table, pair: list[Any]) -> bool:
    """Whether one rises as the other falls, which two models of the same class do not."""
    first, second = (_numbers(column, table[column]) for column in pair)
    return bool(max(first.min(), second.min()) < 0 and (first - first.mean()) @ second < 0)


def _check_every_class(pairs: list[tuple[str, Any]], classes: list[Any]) -> None:
    found = set(pairs)
    for model, _ in pairs:
        for label in classes:
            if (model, label) not in found:
                raise ValueError(
                    f"y has {len(classes)} classes, so each model needs a column for each, named "
                    f"model_class, and there is no '{model}_{label_text(label)}'; for values, pass "
                    + option("task", "regression")
                )


def _split_name(column: str, classes: list[Any]) -> tuple[str, Any]:
    """The model and the class in a name like "forest_yes"; the class is None if it has none."""
    endings = [(f"_{text}", label) for label in classes for text in (label_text(label), label)]
    matches = [(ending, label) for ending, label in endings if column.endswith(ending)]
    ending, label = max(matches, key=lambda match: len(match[0]), default=("", None))
    return column.removesuffix(ending), label


def label_text(label: object) -> str:
    """A class as a column's name spells it, where 1.0 is 1."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def class_columns(name: str, classes: Array | None) -> list[str]:
    """What a table calls a model's column for each class."""
    labels = [] if classes is None else classes.tolist()
    return [f"{name}_{label_text(label)}" for label in labels]


def _order(name: object, labels: Any, classes: list[Any]) -> list[Any]:
    """A model's column labels, in the order of the classes."""
    by_text = {label_text(label): label for label in labels}
    if not classes:
        return sorted(labels)
    if len(classes) == 2 and list(by_text) == [label_text(classes[1])]:
        return list(labels)
    if set(by_text) != set(map(label_text, classes)):
        raise ValueError(
            f"model {name!r} has columns for {list(labels)}, and the classes are {classes}"
            + advice("; if y lacks a class, name them all with", "classes")
        )
    return [by_text[label_text(label)] for label in classes]


def _numbers(name: object, column: Table) -> Array:
    values = np.asarray(column)
    if values.dtype.kind in "biuf":
        return values
    if values.dtype == object and not any(isinstance(value, str) for value in values.flat):
        try:
            return np.where(pd.isna(values), np.nan, values).astype(float)
        except (TypeError, ValueError):
            pass
    raise TypeError(
        f"the predictions of model {name!r} must be numbers, got {values.ravel()[:1]!r:.60}; "
        "for fitted models use Pool.from_estimator"
    )


def _stack(models: dict[Any, list[Array]]) -> Array:
    """One array of models that are each a list of columns."""
    if not models:
        raise ValueError("predictions holds no model")
    widths = {len(columns) for columns in models.values()}
    if widths == {1, 2}:  # some give both classes, and some the second alone
        models = {name: columns[-1:] for name, columns in models.items()}
    shapes = {name: (len(columns[0]), len(columns)) for name, columns in models.items()}
    first, shape = next(iter(shapes.items()))
    for name in models:
        if shapes[name] != shape:
            raise ValueError(
                f"model {name!r} has {shapes[name][0]:,} rows and {shapes[name][1]} columns, but "
                f"model {first!r} has {shape[0]:,} and {shape[1]}"
            )
    dtype = float_type(*(column.dtype for columns in models.values() for column in columns))
    size = len(models) * shape[0] * shape[1]
    check_memory(f"a pool of shape {(len(models), *shape)}", size * dtype.itemsize)
    values = np.empty((len(models), *shape), dtype)
    for own, columns in zip(values, models.values(), strict=True):
        np.stack(columns, axis=1, out=own)
    return values[..., 0] if shape[1] == 1 else values


def check_distinct(names: Sequence[Any]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} models are called {name!r}; each needs a name of its own")


def float_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if all(dtype == np.float32 for dtype in dtypes) else float)
