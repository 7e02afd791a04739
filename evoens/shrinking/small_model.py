"""Growing small models that read the same rows as a large one."""

import copy
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import check_consistent_length

from evoens._checks import check_amounts
from evoens._types import Array, Model, Table, Task
from evoens.models.export_formats import DEFAULT_NAME, serialise
from evoens.models.members import take_rows
from evoens.models.table_model import TableModel
from evoens.shrinking.column_choice import (
    Predict,
    blurred_columns,
    may_drop_columns,
    telling_columns,
    without_ignored,
)
from evoens.shrinking.column_steps import ColumnUse, OpaqueStepError, trace_columns
from evoens.shrinking.compression import compress
from evoens.shrinking.holding_out import check_groups
from evoens.shrinking.labels import check_target
from evoens.shrinking.large_model import LargeModel
from evoens.shrinking.table_coding import TableCoding, as_table
from evoens.shrinking.warning import warn


class Rows(NamedTuple):
    """Labelled rows as the user gave them."""

    X: Table
    y: Array
    sample_weight: Array | None
    groups: Array | None

    @classmethod
    def checked(
        cls,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        task: Task,
    ) -> Self:
        targets = check_target(y, task)
        X = X if hasattr(X, "shape") else as_table(X)
        check_consistent_length(X, targets)
        if sample_weight is not None:
            sample_weight = check_amounts("sample_weight", sample_weight, len(targets))
        return cls(X, targets, sample_weight, check_groups(groups, len(targets)))

    def take(self, rows: Array) -> Self:
        columns = (None if column is None else column[rows] for column in self[2:])
        return type(self)(take_rows(self.X, rows), self.y[rows], *columns)


@dataclass(frozen=True, eq=False)
class SmallModel:
    """Trees, and any preprocessing that could not be folded into them, with the reason why."""

    model: TableModel
    preprocessing: Model = None
    obstacle: str = ""
    needs_finite: bool = False  # as the large model does, which so taught nothing of gaps

    @property
    def n_leaves(self) -> int:
        return self.model.trees.n_leaves

    def check(self, X: Table) -> Table:
        """Refuse rows that the large model would refuse for their shape or their gaps."""
        if self.preprocessing is None:
            finite = {"ensure_all_finite": self.needs_finite, "accept_sparse": "csr"}
            if self.needs_finite or not isinstance(X, pd.DataFrame):
                check_array(as_table(X), dtype=None, input_name="X", **finite)
        return X

    def predict(self, X: Table) -> Array:
        rows = X if self.preprocessing is None else self.preprocessing.transform(X)
        return self.model.predict(as_table(rows))

    def serialise(self, format: str, name: str = DEFAULT_NAME) -> bytes:
        if self.preprocessing is not None:
            raise ValueError(
                f"no file can hold this pipeline's preprocessing, as {self.obstacle}. Fit with "
                f"format={format!r} to imitate the whole pipeline from the raw columns, or "
                "compress its last step on preprocessed rows"
            )
        return serialise(self.model, format, name)


class Grower:
    """One search that imitates a large model, and is taken to each size as it is asked for.

    The trees read the raw columns, unless the preprocessing gives them something that splits on
    those could not. If the result must be a file (`for_file`), they read the raw columns anyway.
    """

    def __init__(
        self,
        large: LargeModel,
        rows: Rows,
        unlabelled: Table | None,
        for_file: bool,
        seed: int,
        fitted_on_y: bool,
    ) -> None:
        self._large, self._preprocessing = large, None
        X = as_table(rows.X)
        predict: Predict = partial(_predict_as_given, large, type(rows.X))
        use, self._obstacle = _read_columns(large.preprocessing, X)
        if self._obstacle and for_file:
            _allow_raw_columns(X, self._obstacle)
        elif self._obstacle:
            self._preprocessing = copy.deepcopy(large.preprocessing)
            X, predict = as_table(large.prepare(rows.X)), large.predict_prepared
            unlabelled = None if unlabelled is None else large.prepare(unlabelled)
            use = _read_columns(None, X)[0]
        untraced = large.preprocessing if self._obstacle and for_file else large.final
        if may_drop_columns(untraced):
            use = without_ignored(X, use, predict)
        _warn_if_blurred(X, use)
        coding = TableCoding(X, telling_columns(X, use, predict))
        self._coding, self._names = coding, _names_of(X)
        self._needs_finite = (
            large.preprocessing is None
            and not coding.categories
            and _refuses_gaps(large.final)
            and bool(np.isfinite(coding.matrix).all())
        )
        self._sizes: deque[int] = deque()
        self._trees = compress(
            coding.matrix,
            # Labels would recalibrate the probabilities, and so move a tuned threshold's meaning.
            large.targets if large.threshold == 0.5 else None,
            lambda matrix: predict(coding.to_table(matrix)),
            iter(self._sizes.popleft, None),
            categorical=coding.categorical,
            sample_weight=rows.sample_weight,
            groups=rows.groups,
            unlabelled=None if unlabelled is None else coding.to_matrix(as_table(unlabelled)),
            fitted_on_y=fitted_on_y,
            random_state=seed,
        )

    def grow(self, max_leaves: int) -> SmallModel:
        self._sizes.append(max_leaves)
        trees, large = self._coding.fold(next(self._trees)), self._large
        categories = self._coding.categories
        model = TableModel(trees, self._names, categories, large.classes, large.threshold)
        return SmallModel(model, self._preprocessing, self._obstacle, self._needs_finite)


def _read_columns(preprocessing: Model, X: Table) -> tuple[ColumnUse, str]:
    """How the model uses the raw columns, and what keeps the preprocessing out of the splits."""
    if X.ndim != 2 and preprocessing is None:
        raise ValueError(
            f"X must be a table of two dimensions, got {X.ndim}. Reshape your data, or give the "
            "model as a Pipeline whose first steps make such a table"
        )
    if X.ndim != 2:
        return ColumnUse([]), "its input is not a table"
    every_column = ColumnUse(list(range(X.shape[1])))
    if preprocessing is None:
        return every_column, ""
    try:
        use = trace_columns([step for _, step in preprocessing.steps], X.shape[1])
    except OpaqueStepError as error:
        return every_column, f"{error} does more than change each column by itself"
    blurred = blurred_columns(X, use.read)
    return use, f"float32 is too coarse for raw column {blurred[0]}" if blurred else ""


def _allow_raw_columns(X: Table, obstacle: str) -> None:
    message = f"file can hold this pipeline's preprocessing, as {obstacle}."
    if X.ndim != 2:
        raise ValueError(f"no {message} Compress its last step on preprocessed rows")
    warn(
        f"No {message} The trees imitate the whole pipeline from the raw columns instead, which "
        "may take more leaves."
    )


def _warn_if_blurred(X: Table, use: ColumnUse) -> None:
    if blurred := blurred_columns(X, use.read):
        names = _names_of(X) or range(X.shape[1])
        warn(
            f"Column {names[blurred[0]]!r} varies too little around its size for the float32 in "
            "which the small model reads it. Subtract a typical value from it."
        )


def _refuses_gaps(final: Model) -> bool:
    """Whether a model says that it takes no NaN. One that holds others often says so wrongly."""
    if not isinstance(final, BaseEstimator) or get_tags(final).input_tags.allow_nan:
        return False
    return not any(hasattr(part, "fit") for part in final.get_params().values())


def _names_of(X: Table) -> tuple[str, ...] | None:
    has_names = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X)
    return tuple(X.columns) if has_names else None


def _predict_as_given(large: LargeModel, kind: type, table: Table) -> Array:
    """A model that was given a table of another library, such as polars, gets one again."""
    is_foreign = hasattr(kind, "to_pandas") and hasattr(kind, "to_numpy")
    return large.predict(kind(table) if is_foreign else table)
