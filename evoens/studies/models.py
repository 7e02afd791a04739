"""Any stored point of a study as a working model."""

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evoens._checks import check_count, check_name
from evoens._types import Array, Table
from evoens.blending.tables import select_models
from evoens.datasets.cells import Cells, frame_of
from evoens.migrations import pickles_0_2
from evoens.migrations.versioned_state import VersionedState
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.store.database import Cell, Group, reading
from evoens.store.tables import CELL, load_fronts, select_cells
from evoens.studies.methods.base import Job
from evoens.studies.methods.predictors import CombinedModel, Predictor, predicted_labels
from evoens.studies.run.cells import (
    NO_MODEL,
    check_unchanged,
    chosen_predictor,
    recover_front,
    reproducibly,
)
from evoens.studies.run.inputs import load_repeat
from evoens.studies.run.runner import StudyLike, open_plan
from evoens.studies.sources.encoding import default_sklearn_config
from evoens.studies.sources.splits import class_order


class StudyModel(VersionedState):
    """A model from a study, which takes rows as the data set has them and gives its labels.

    Under a problem's `combine`, it asks each member only about the rows that call it; a member that
    every selection row called is asked about all.

    Parameters
    ----------
    predictor : object
        The study's record of the model. Get a `StudyModel` from `load_model`.

    Attributes
    ----------
    model : estimator, Ensemble or None
        The fitted model inside, which takes encoded rows and numbers the classes. None if the
        data set is a table of predictions.
    weights : ndarray of shape (members,)
        The weight of each member of the pool; 0 means dropped. Under a problem's `combine`, its
        share of the calls on the selection rows.
    member_names : list or None
        The name of each of those members, if they have names.
    threshold : float or None
        The threshold on the positive class's probability, if the method found one.
    classes_ : ndarray or None
        The sorted labels, one for each column of `predict_proba`; None for regression.
    rows : dict of ndarray
        The numbers of the data set's "training", "validation" and "test" rows in this repeat.
    """

    _upgrades = (pickles_0_2.study_model,)

    def __init__(self, predictor: Predictor) -> None:
        source, data, fitted = predictor.source, predictor.source.dataset, predictor.fitted
        self.model, self.weights = predictor.model, predictor.weights
        self.threshold, self._positive = predictor.threshold, predictor.positive
        self.rows, self.member_names = source.rows, predictor.pool("test").names
        self._drawn: Array | None = None  # which of a table's members were in the pool
        self._combined: CombinedModel | None = None  # which reads a table, and so is no `model`
        if fitted is None:
            self._drawn, self._combined, self.model = source.drawn, self.model, None
        self.classes_ = None if source.classes is None else np.unique(data.y)
        self._order = None if source.classes is None else class_order(data)
        self._columns, self._member_names = list(data.X), data.member_names
        self._categories = {
            name: column.dropna().unique()
            for name, column in data.X.items()
            if column.dtype == object
        }
        self._encoder = None if fitted is None else fitted.encoder

    def __repr__(self) -> str:
        return f"StudyModel({np.count_nonzero(self.weights)} members)"

    def predict(self, X: Table) -> Array:
        """Predict labels, or values in regression.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, features)
            Rows with the data set's features. For a data set of predictions, the members'
            predictions, as `Blend.predict` takes them; a lone column is the positive class's.

        Returns
        -------
        ndarray of shape (rows,)
            The predictions.
        """
        output = self._output(X)
        if self.classes_ is None:
            return output
        numbers = predicted_labels(output.round(12), self.threshold, self._positive)
        labels: Array = self.classes_[self._order][numbers]
        return labels

    def predict_proba(self, X: Table) -> Array:
        """Predict each class's probability.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, features)
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.
        """
        if self.classes_ is None:
            raise TypeError("a regression model has no probabilities; use predict")
        return self._output(X)[:, self._order]  # the order is its own inverse

    def _output(self, X: Table) -> Array:
        """Values, or probabilities in the study's numbering of the classes."""
        if self.model is None:
            return self._blend(X, self.weights) if self._combined is None else self._combine(X)
        with default_sklearn_config():
            rows = np.zeros((len(X), 1)) if self._encoder is None else self._encoder(self._table(X))
            members = self.model if isinstance(self.model, Ensemble) else [self.model]
            classes = None if self._order is None else np.sort(self._order)
            return Pool.from_estimator(members, rows, classes=classes).predict()

    def _combine(self, given: Any) -> Array:
        assert self._combined is not None
        alone = np.eye(len(self.weights))
        first = self._blend(given, alone[self.weights.argmax()])  # to count the rows
        return self._combined.output(lambda i, rows: self._blend(given, alone[i], rows), len(first))

    def _blend(self, given: Any, weights: Array, rows: Array | None = None) -> Array:
        """The weighted mean of a table's members. Only those with weight are read."""
        drawn = np.ones(len(weights), dtype=bool) if self._drawn is None else self._drawn
        by_name = pd.Series(0.0, self._member_names or range(len(drawn)))
        by_name[drawn] = weights
        selected = select_models(given, by_name, self.classes_)
        if rows is not None:
            selected = {name: np.asarray(own)[rows] for name, own in selected.items()}
        if self.classes_ is None:
            return Pool(selected, task="regression").predict(weights[weights > 0])
        pool = Pool(selected, classes=self.classes_)
        # A lone column is the positive class's, which the study numbers 1 whatever its label.
        columns = slice(None) if pool.positive_only else self._order
        return pool.predict(weights[weights > 0])[:, columns]

    def _table(self, X: Table) -> Table:
        """The data set's columns of X, each read as a number or as text as it was in the study."""
        names, table = self._columns, pd.DataFrame(X).rename(columns=str)
        if isinstance(X, pd.DataFrame) and not isinstance(X.columns, pd.RangeIndex):
            if missing := [name for name in names if name not in table]:
                raise ValueError(f"X lacks the column {missing[0]!r}")
            table = table[names]
        if table.shape[1] != len(names):
            raise ValueError(f"X must have {len(names)} columns, got {table.shape[1]}")
        cells = Cells.from_frame(table.set_axis(names, axis="columns"))
        cells.declared.update(self._categories)
        columns = {name: cells.feature(name) for name in names}
        for name, categories in self._categories.items():
            columns[name] = _spelt_as(categories, columns[name])
        return frame_of(columns, len(table))


def _spelt_as(categories: Array, texts: Array) -> Array:
    """Undo what another reader did to a text column: pandas makes TRUE a boolean, and 007 a 7."""

    def value_of(text: str) -> float | str:
        try:
            return float({"true": "1", "false": "0"}.get(text.lower(), text))
        except ValueError:
            return text

    by_value, known = {value_of(category): category for category in categories}, set(categories)
    places, distinct = pd.factorize(texts)
    spelt = [text if text in known else by_value.get(value_of(text), text) for text in distinct]
    return np.asarray(np.array([*spelt, np.nan], dtype=object)[places])


def load_model(
    directory: str | os.PathLike[str],
    point: Any = None,
    *,
    study: StudyLike | None = None,
    trust: bool = False,
    **keys: Any,
) -> StudyModel:
    """Rebuild a stored point of a study as a working model, with no new search.

    The pool is fitted again from its seed, and checked against the stored score. Built-in
    methods on built-in pools are rebuilt without running any code from the folder. Anything else,
    and any folder from before evoens 0.3, needs `trust` or `study`.

    Parameters
    ----------
    directory : path
        The study's folder.
    point : row of a DataFrame, or int, optional
        A row of `load_fronts`, or its position in that table. With `keys`, a number is the `point`
        of that cell. Without a point, or with a row of `load_results`, it is the cell's chosen one.
    study : Study, dict or path, optional
        The study that made the folder, to use in place of the folder's copies of its inputs.
    trust : bool, default=False
        Whether to open the folder's pickles, which can run any code.
    **keys : dict
        As many of `dataset`, `pool`, `repeat`, `fold`, `method`, `size` and `run` as it takes to
        name one cell.

    Returns
    -------
    StudyModel
        The model, with `predict` and `predict_proba`. If its code came from the folder, only
        `cloudpickle` can save it.

    Notes
    -----
    The folder's ``inputs/`` holds the columns in use as plain arrays (`groups` and `time` only as
    ranks), built-in pools and methods as JSON, and other code as a pickle. Code that holds a table,
    or more than 64 items or lines in one value, is not kept, and needs `study`.

    Cells stored by evoens 0.1 kept no weights, so they run again from their seeds, here and for a
    new measure. One whose score then differs gives neither.

    Examples
    --------
    >>> import tempfile
    >>> from evoens.datasets import load_dataset
    >>> from evoens.studies import load_fronts, load_model, run_study
    >>> study = {"datasets": ["cancer"], "objectives": ["error", "cost"], "methods": ["first"]}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     results = run_study(study | {"repeats": 1}, out, report=False)
    ...     cheapest = load_fronts(out).sort_values("cost").iloc[0]
    ...     model = load_model(out, cheapest)
    >>> model, model.predict_proba(load_dataset("cancer").X).shape
    (StudyModel(1 members), (569, 2))
    """
    out = Path(directory)
    keys, index = _locate(out, point, keys)
    with ExitStack() as stack:
        with reading(out) as store:
            found = select_cells(store, CELL, keys, "error IS NULL")
            if not found and (failed := select_cells(store, [*CELL, "error"], keys)):
                raise ValueError(f"that cell has no model, as it failed: {failed[0][-1]}")
            if len(found) != 1:
                raise ValueError(f"{len(found)} finished cells match {keys}; name one by {CELL}")
            group, cell = Group(*found[0][:4]), Cell(*found[0][4:])
            record = store.record(group, cell)
            entries = {entry["label"]: entry for entry in store.notes()["study"]["datasets"]}
        if study is None:
            timings = entries[group.dataset].get("measured_costs", {}).get(group.pool)
            source, methods = load_repeat(out, group, cell.method, timings, trust)
        else:
            plan = open_plan(study, out, stack)
            check_name("data set", group.dataset, plan.datasets)
            check_name("pool", group.pool, plan.parts[group.dataset].pools)
            source, methods = plan.repeat(group)
            check_name("method", cell.method, methods)
        method, job = methods[cell.method], Job(source, cell)
        stack.enter_context(reproducibly())
        stack.enter_context(job.global_generators())
        front, _ = recover_front(method, job, record)
        predictor = chosen_predictor(method, job, front)
        check_unchanged(method, predictor, json.loads(record.scores))
        if not len(front.values) or (index is None and front.chosen is None):
            raise ValueError(f"{cell.method!r} has no point within the limits in this cell")
        if index is not None:
            index = check_count("point", index, most=len(front.values) - 1, least=0)
            predictor = method.predictor(job, front.points, index)
        if predictor is None:
            raise ValueError(f"{cell.method!r} has no model: {NO_MODEL}")
        return StudyModel(predictor)


def _locate(out: Path, point: Any, keys: dict[str, Any]) -> tuple[dict[str, Any], int | None]:
    """The keys of a cell, and the number of a point in it."""
    if point is None or (isinstance(point, Integral) and keys):
        return keys, None if point is None else int(point)
    if isinstance(point, Integral):
        table = load_fronts(out, weights=False)
        if table.empty:
            raise ValueError(f"{out} holds no point; see the column `error` of load_results")
        point = table.iloc[check_count("point", point, most=len(table) - 1, least=0)]
    elif isinstance(point, pd.DataFrame) and len(point) == 1:
        point = point.iloc[0]
    if not (isinstance(point, Mapping | pd.Series) or hasattr(point, "_asdict")):
        raise TypeError(
            f"point must be one row of load_fronts or a number, got {type(point).__name__}"
        )
    row = point._asdict() if hasattr(point, "_asdict") else dict(point)
    row |= {"size": row["cell_size"]} if "cell_size" in row else {}
    index = int(row["point"]) if "point" in row else None
    return {key: row[key] for key in CELL if key in row} | keys, index
