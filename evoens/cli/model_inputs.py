"""Reading a data file into the columns, dtypes and labels that a saved model was fitted on."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from evoens._types import Array, Model, Table, Task
from evoens.datasets.cells import Cells, find, frame_of
from evoens.datasets.dialect import Dialect, looks_numeric, some
from evoens.datasets.loading import read_cells
from evoens.models.boosters import as_booster, column_names, is_bare_booster, match_columns
from evoens.shrinking.column_steps import ColumnUse, OpaqueStepError, trace_columns
from evoens.shrinking.small_model import Rows
from evoens.shrinking.wrappers import split_pipeline

_TRUTH = {"true": True, "false": False}


def read_rows(
    model: Model,
    source: str,
    *,
    task: Task,
    target: str | None = None,
    has_target: bool = True,
    groups: str | None = None,
    weights: str | None = None,
    drop: Sequence[str] = (),
    **options: Any,
) -> Rows:
    """The rows of a file. Columns are chosen by name, or by position if the model has no names.

    A file whose columns are all named as the model's own has no target.
    """
    preprocessing, final = split_pipeline(model)
    first = final if preprocessing is None else preprocessing
    try:
        cells = read_cells(source, Dialect(**options))
        given = {"target": target, "groups": groups, "weights": weights}
        roles = {role: find(role, name, cells.columns) for role, name in given.items() if name}
        dropped = {find("drop", name, cells.columns) for name in drop}
        kept = [name for name in cells.columns if name not in dropped]
        unnamed = [name for name in kept if name not in (*roles.values(), *cells.row_names)]
        target = roles.get("target") or cells.target or [*kept, *unnamed][-1]
        inputs = match_columns(column_names(first) or [], unnamed)
        if "target" not in roles and (not has_target or set(inputs) >= set(range(len(unnamed)))):
            target = None
        features = _choose_columns(first, kept, [n for n in unnamed if n != target], target)
        X = _read_features(cells, features, preprocessing, final)
        return Rows(
            X,
            _read_targets(cells, target, task, final) if target else None,
            cells.targets(roles["weights"], "regression") if weights else None,
            cells.groups(roles["groups"]) if groups else None,
        )
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _choose_columns(
    first: Model, kept: list[str], free: list[str], target: str | None
) -> list[str]:
    """The file's names of the model's columns. `free` are those that have no other use."""
    wanted = column_names(first)
    if wanted is None:
        count = getattr(as_booster(first) or first, "n_features_in_", 0) or len(free)
        if count != len(free):
            raise ValueError(
                f"the model takes {count} columns without names, and there are {len(free)} "
                "besides the target; leave the others out with --drop, or say --no-target"
            )
        return free
    places = match_columns([name.strip() for name in wanted], kept)
    if None in places:
        folded = match_columns([n.strip().casefold() for n in wanted], [n.casefold() for n in kept])
        places = [
            loose if exact is None else exact for exact, loose in zip(places, folded, strict=True)
        ]
    if absent := [name for name, place in zip(wanted, places, strict=True) if place is None]:
        raise ValueError(f"the model needs the columns {some(absent)}; there are {some(kept)}")
    chosen = [kept[place] for place in places if place is not None]
    if target in chosen:
        raise ValueError(f"{target!r} is one of the model's inputs; name the target with --target")
    return chosen


def _read_features(cells: Cells, names: list[str], preprocessing: Model, final: Model) -> Table:
    columns = {name: _as_pandas_reads(cells, name) for name in names}
    is_text = [values.dtype == object for values in columns.values()]
    booster = as_booster(final) if preprocessing is None else None
    use = _trace_as_far_as_known(preprocessing, len(names))
    for column in use.read:
        if is_text[column] and column not in use.encoded and booster is None:
            _refuse_stray_text(cells, names[column])
    known = booster.categories(is_text) if booster else use.encoded
    for column, categories in known.items():
        if categories:
            columns[names[column]] = _as_known(cells, names[column], categories)
    X = frame_of(columns, cells.n_rows)
    if booster:
        if words := [name for i, name in enumerate(names) if is_text[i] and i not in known]:
            _refuse_stray_text(cells, words[0])
            raise ValueError(f"column {words[0]!r} holds text, but the model takes it as numbers")
        for column, categories in known.items():
            name = names[column]
            X[name] = X[name].astype("category")
            X[name] = X[name].cat.set_categories(categories or X[name].cat.categories)
    wanted = column_names(final if preprocessing is None else preprocessing)
    if wanted is None:
        return X if booster and known else X.to_numpy()
    return X if booster else X.set_axis(wanted, axis=1)


def _trace_as_far_as_known(preprocessing: Model, n_columns: int) -> ColumnUse:
    steps = [] if preprocessing is None else [step for _, step in preprocessing.steps]
    for end in range(len(steps), 0, -1):
        with suppress(OpaqueStepError):
            return trace_columns(steps[:end], n_columns)
    return trace_columns([], n_columns)


def _refuse_stray_text(cells: Cells, name: str) -> None:
    """Have the reader name the line of a text in a column that is mostly numbers."""
    if pd.Series(cells.as_read(name), dtype=object).dropna().map(looks_numeric).mean() >= 0.5:
        cells.interpret(name)


def _as_pandas_reads(cells: Cells, name: str) -> Array:
    """A column as the model most likely met it, where 007 is 7 and True is no text."""
    values = cells.as_read(name)
    if values.dtype != object or name in cells.declared:
        return values
    texts = pd.Series(values, dtype=object)
    if texts.notna().all() and set(texts.str.lower()) <= set(_TRUTH):
        return np.asarray(texts.str.lower().map(_TRUTH), dtype=bool)
    with suppress(ValueError):
        return np.asarray(pd.to_numeric(texts))
    return values


def _as_known(cells: Cells, name: str, categories: Iterable[Any]) -> Array:
    """A column in the model's own spelling of its categories, such as "07", 7, " a" or "NA"."""
    texts = replace(cells, declared={name}, has_nulls=True).as_read(name)
    known = [category for category in categories if not pd.isna(category)]
    has_text = any(isinstance(category, str) for category in known)
    spelt = {normalize("NFC", str(category).strip()): category for category in known}
    numbers = {} if has_text else {float(category): category for category in known}

    def convert(text: str) -> Any:
        if text in spelt or cells.dialect.is_missing(text):
            return spelt.get(text, np.nan)
        number = None if has_text else _TRUTH.get(text.lower(), cells.dialect.number(text))
        return text if number is None else numbers.get(number, number)

    places, distinct = pd.factorize(texts)
    values = pd.Series(
        np.array([*map(convert, distinct), np.nan], dtype=object)[places], dtype=object
    )
    unknown = values[values.notna() & ~values.isin(known)]
    if len(unknown) > values.count() / 2:
        warnings.warn(
            f"Most of column {name!r} is unknown to the model, which has {some(known)} where the "
            f"file has {some(unknown.unique())}.",
            stacklevel=2,
        )
    return np.asarray(values if has_text else values.infer_objects())


def _read_targets(cells: Cells, name: str, task: Task, final: Model) -> Array:
    y = cells.targets(name, task)
    classes = None if is_bare_booster(final) else getattr(final, "classes_", None)
    if task == "regression" or classes is None:
        return y
    with warnings.catch_warnings(action="ignore"):  # the fit says what is wrong with a label
        labels = _as_known(cells, name, classes)
    return labels if pd.Series(labels).isin(classes).all() else y
