"""Which of a table's columns the small model's trees should read, and whether they can."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer

from evoens._types import Array, Model, Table
from evoens.models.members import take_rows, unwrap_frozen
from evoens.models.table_model import column_of, numbers_of
from evoens.shrinking.column_steps import ColumnUse

Predict: TypeAlias = Callable[[Table], Array]

MOST_SPARSE_COLUMNS = 1000  # that are made dense for the search
_PROBED_ROWS = 1000
_ENOUGH_VALUES = 64  # a column is cut into no more bins than this


def may_drop_columns(model: Model) -> bool:
    """Whether a `ColumnTransformer` lies anywhere within a model, such as a stack of pipelines."""
    model = unwrap_frozen(model)
    parts = [model, *(model.get_params().values() if hasattr(model, "get_params") else ())]
    frozen = (part for part in parts if unwrap_frozen(part) is not part)
    return any(isinstance(part, ColumnTransformer) for part in parts) or any(
        map(may_drop_columns, frozen)
    )


def without_ignored(X: Table, use: ColumnUse, predict: Predict) -> ColumnUse:
    """Leave out the columns that can be shuffled with no effect: they may give the target away."""
    if sparse.issparse(X):
        return use
    rng = np.random.default_rng(0)
    sample = take_rows(X, rng.permutation(len(X))[:_PROBED_ROWS])
    prediction, others = predict(sample), rng.permutation(len(sample))
    rounding = 1e-9 * np.ptp(prediction)

    def matters(column: int) -> bool:
        shuffled = sample.copy()
        if isinstance(sample, pd.DataFrame):
            shuffled.isetitem(column, sample.iloc[others, column].set_axis(sample.index))
        else:
            shuffled[:, column] = sample[others, column]
        return bool(np.abs(predict(shuffled) - prediction).max() > rounding)

    return replace(use, read=list(filter(matters, use.read)) or use.read)


def telling_columns(X: Table, use: ColumnUse, predict: Predict) -> ColumnUse:
    """Of a wide sparse matrix's columns, those that vary most with the large model's prediction."""
    if not sparse.issparse(X) or len(use.read) <= MOST_SPARSE_COLUMNS:
        return use
    columns, prediction = sparse.csr_array(X[:, use.read], dtype=float), predict(X)
    centred = (prediction - prediction.mean(axis=0)).reshape(len(prediction), -1)
    spread = np.maximum(columns.power(2).sum(axis=0), np.finfo(float).tiny)
    explained = np.square(columns.T @ centred).sum(axis=1) / spread
    best = np.argsort(-explained, kind="stable")[:MOST_SPARSE_COLUMNS]
    return replace(use, read=[use.read[place] for place in np.sort(best)])


def blurred_columns(X: Table, columns: list[int]) -> list[int]:
    """The columns, such as times within one day, in which float32 merges most of the values."""
    if sparse.issparse(X):
        return []
    blurred = []
    for column in columns:
        sample = column_of(X, column).iloc[:: 1 + len(X) // 2000]
        if sample.dtype.kind in "iuf":
            exact = np.unique(numbers_of(sample))
            with np.errstate(over="ignore"):
                kept = len(np.unique(exact.astype(np.float32)))
            if kept < min(len(exact) / 2, _ENOUGH_VALUES):
                blurred.append(column)
    return blurred
