"""Between a user's table and the matrix of numbers on which splits are searched."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from evoens._checks import check_memory
from evoens._types import Array, Table
from evoens.models.export_lightgbm import NEARLY_ZERO
from evoens.models.table_model import column_of, encode
from evoens.models.tree_sum import LEAF, TreeSum
from evoens.shrinking.column_steps import ColumnUse

_LARGEST_PLAIN_CODE = 1023  # whole numbers up to this can be a file's category codes as they are
_FEW_VALUES = 64
_NUMBER_KINDS = ("boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float")


class TableCoding:
    """Turns tables like `X` into matrices, and synthetic matrices back into such tables.

    The matrix has the columns that the large model reads, with gaps filled as its pipeline fills
    them, and the categories that occur numbered from 0.
    """

    def __init__(self, X: Table, use: ColumnUse) -> None:
        self._table, self._columns = X, use.read
        self.categories = _find_categories(X)
        for column in set(self.categories) - set(use.read):
            self.categories[column] = ()  # such as names, which need no place in a file
        check_memory("the rows, as dense numbers,", 4 * X.shape[0] * len(use.read))
        self._fills: dict[int, float] = {}  # these two go by place in the matrix
        self._codes: dict[int, Array] = {}
        self.matrix = encode(X, use.read, self.categories).astype(np.float32)
        for place, column in enumerate(use.read):
            values = self.matrix[:, place]
            if column in use.fills:
                self._fills[place] = _as_number(use.fills[column], self.categories.get(column))
            if column in self.categories or (column in use.encoded and _are_codes(values)):
                seen = np.unique(np.append(values, self._fills.get(place, np.nan)))
                self._codes[place] = seen[~np.isnan(seen)]
        self._finish(self.matrix)
        self._examples = {} if sparse.issparse(X) else self._find_examples(use)

    @property
    def categorical(self) -> list[int]:
        """The places of the matrix's category columns."""
        return list(self._codes)

    def to_matrix(self, X: Table) -> Array:
        return self._finish(encode(X, self._columns, self.categories))

    def to_table(self, matrix: Array) -> Table:
        """Rows in the form, and with the dtypes, of the table that the large model knows."""
        X, first_row = self._table, np.zeros(len(matrix), dtype=int)
        if sparse.issparse(X):
            found = sparse.coo_array(matrix if X.dtype.kind == "f" else matrix.round())
            places = found.row, np.array(self._columns, dtype=np.int32)[found.col]
            return type(X)((found.data.astype(X.dtype), places), shape=(len(matrix), X.shape[1]))
        if isinstance(X, np.ndarray):
            table = X[first_row]
            for place, column in enumerate(self._columns):
                rows = self._like(place, matrix[:, place])
                table[:, column] = matrix[:, place] if rows is None else X[rows, column]
            return table
        drawn = dict(zip(self._columns, enumerate(matrix.T), strict=True))
        columns = []
        for column, (_, real) in enumerate(X.items()):
            rows = self._like(*drawn[column]) if column in drawn else first_row
            made = (
                pd.Series(drawn[column][1], dtype=real.dtype) if rows is None else real.iloc[rows]
            )
            columns.append(made.reset_index(drop=True))
        return pd.concat(columns, axis=1).set_axis(X.columns, axis=1)

    def fold(self, trees: TreeSum) -> TreeSum:
        """Trees that give for the user's own columns what these give for the matrix."""
        missing_left, left, right = trees.missing_left.copy(), trees.left.copy(), trees.right.copy()
        sets = {}
        for node in np.flatnonzero(trees.feature != LEAF).tolist():
            place = int(trees.feature[node])
            fill = self._fills.get(place, np.nan)
            if node in trees.categories:
                codes = self._codes[place]
                goes_left = np.isin(np.arange(len(codes)), trees.categories[node])
                if fill in codes[goes_left] and not goes_left.all():  # gaps can only go right
                    goes_left, left[node], right[node] = ~goes_left, right[node], left[node]
                sets[node] = tuple(codes[goes_left].astype(int).tolist())
            elif not np.isnan(fill):
                missing_left[node] = fill <= trees.threshold[node]
        return replace(
            trees,
            n_features=self._table.shape[1],
            feature=np.take([*self._columns, LEAF], trees.feature),
            threshold=_away_from_zero(trees.threshold),
            missing_left=missing_left,
            left=left,
            right=right,
            value=_rounded(trees.value),
            categories=sets,
        )

    def _finish(self, matrix: Array) -> Array:
        """Fill the gaps and renumber the categories, in place."""
        for place, fill in self._fills.items():
            matrix[np.isnan(matrix[:, place]), place] = fill
        for place, codes in self._codes.items():
            values = matrix[:, place]
            values[:] = np.where(np.isin(values, codes), np.searchsorted(codes, values), np.nan)
        return matrix

    def _find_examples(self, use: ColumnUse) -> dict[int, tuple[Array, Array]]:
        """For each column that cannot take just any number: its values, and a row with each."""
        examples = {}
        for place, column in enumerate(self._columns):
            values = self.matrix[:, place]
            continuous = (
                column_of(self._table, column).dtype.kind == "f"
                and column not in use.encoded
                and len(np.unique(values[: 100 * _FEW_VALUES])) > _FEW_VALUES
                and (np.isfinite(values) & (values != values.round())).any()
            )
            if not continuous:
                examples[place] = np.unique(values, return_index=True)
        return examples

    def _like(self, place: int, values: Array) -> Array | None:
        """The real rows with the nearest values in one column; None if any number will do."""
        if place not in self._examples:
            return None
        seen, rows = self._examples[place]
        known = seen[~np.isnan(seen)]
        nearest = np.searchsorted(known[:-1] / 2 + known[1:] / 2, values)
        return np.asarray(rows[np.where(np.isnan(values), -1, nearest)])  # NaN is sorted last


def as_table(X: Table) -> Table:
    """The rows as a pandas DataFrame, a CSR matrix or an array."""
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, pd.DataFrame | pd.Series):
        return X
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    array = np.asarray(X)
    # NumPy would turn the numbers beside a text into text.
    return np.array(X, dtype=object) if array.dtype.kind == "U" and isinstance(X, list) else array


def _find_categories(X: Table) -> dict[int, tuple[Any, ...]]:
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        return {}
    found = {}
    for column in range(X.shape[1]):
        values = column_of(X, column)
        if isinstance(values.dtype, pd.CategoricalDtype):
            found[column] = tuple(values.cat.categories.tolist())
        elif values.dtype.kind in "OU" and infer_dtype(values.dropna()) not in _NUMBER_KINDS:
            found[column] = tuple(sorted(values.dropna().unique().tolist(), key=str))
    return found


def _as_number(fill: Any, categories: tuple[Any, ...] | None) -> float:
    """A fill value as the matrix holds it; NaN if it is a category of its own."""
    if categories is not None:
        return categories.index(fill) if fill in categories else np.nan
    return np.nan if isinstance(fill, str) else float(np.float32(fill))


def _are_codes(values: Array) -> bool:
    return bool(np.isin(values[~np.isnan(values)], np.arange(_LARGEST_PLAIN_CODE + 1)).all())


def _away_from_zero(threshold: Array) -> Array:
    """Thresholds that every format can hold, for the same splits of all but the tiniest values."""
    below = np.nextafter(-NEARLY_ZERO, np.float32(-1))
    moved = np.where(threshold < 0, below, NEARLY_ZERO)
    return np.where(np.abs(threshold) <= NEARLY_ZERO, moved, threshold)


def _rounded(values: Array) -> Array:
    """Leaves as the files hold them, unless float32 is too narrow."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return np.where(np.isfinite(single) & (np.abs(single) > NEARLY_ZERO), single, values)
