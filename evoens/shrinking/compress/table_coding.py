"""Between a user's table and the matrix of numbers on which splits are searched."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_hashable, is_object_dtype
from scipy import sparse

from evoens._checks import check_memory
from evoens._types import Array, Table
from evoens.models.export.lightgbm_text import NEARLY_ZERO
from evoens.models.table_model import TableModel, column_of, encode
from evoens.models.tree_sum import LEAF, WHOLE_IN_FLOAT32, TreeSum, in_float32
from evoens.shrinking.compress.column_coding import CategoryColumn, NumberColumn, Split, is_blurred

_NUMBER_KINDS = ("boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float")


class TableCoding:
    """Turns tables like `X` into matrices, and synthetic matrices back into such tables.

    The matrix has the columns `read`, each at its *place*. `categories` lists the values of the
    text and category columns. `encoded` are the columns that a model takes as categories, with the
    order in which it numbers them if that matters. In the columns `negative_is_gap`, it takes any
    negative number for a missing category.
    """

    def __init__(
        self,
        X: Table,
        read: list[int],
        categories: Mapping[int, tuple[Any, ...]],
        encoded: Mapping[int, tuple[Any, ...]],
        negative_is_gap: Collection[int] = (),
    ) -> None:
        check_memory("the rows, as dense numbers,", 12 * X.shape[0] * len(read))
        self.table, self.read, self.categories = X, read, categories
        self.columns: list[NumberColumn | CategoryColumn] = []
        for column, numbers in zip(read, encode(X, read, categories).T, strict=True):
            raw = pd.Series(numbers) if sparse.issparse(X) else column_of(X, column)
            if column in negative_is_gap and column not in categories:
                numbers = np.where(numbers < 0, np.nan, numbers)
            if column in categories:
                order = _order_of(categories[column], encoded.get(column, ()))
                self.columns.append(CategoryColumn(raw, numbers, order))
            elif column in encoded and _are_codes(numbers):
                order = np.unique(numbers[~np.isnan(numbers)]).astype(int).tolist()
                self.columns.append(CategoryColumn(raw, numbers, order))
            else:
                self.columns.append(NumberColumn(raw, numbers, ranked=is_blurred(numbers)))

    @property
    def matrix(self) -> Array:
        """The rows of `X`."""
        return _side_by_side([column.values for column in self.columns], self.table.shape[0])

    def code_of(self, place: int, cell: Any) -> float:
        """What one raw value is in the matrix; NaN if it does not belong in that column."""
        listed = self.categories.get(self.read[place])
        if listed is not None:
            cell = listed.index(cell) if cell in listed else np.nan
        number = np.nan if isinstance(cell, str) or pd.isna(cell) else float(cell)
        return float(self.columns[place].code(np.array([number]))[0])

    def with_stand_ins(self, matrix: Array) -> Array:
        """A copy in which gaps and unseen categories have the values that stand in for them."""
        pairs = zip(self.columns, matrix.T, strict=True)
        return _side_by_side([column.with_stand_ins(own) for column, own in pairs], len(matrix))

    def to_table(self, matrix: Array, vary: bool = False) -> Table:
        """Rows in the form of the table that the large model knows.

        A column that is not read repeats its first value. With `vary`, a rare category is any of
        the real ones in turn, and otherwise always the same.
        """
        X, first_row = self.table, np.zeros(len(matrix), dtype=int)
        if sparse.issparse(X):
            return self._to_sparse(matrix, vary)
        made = {
            position: column.to_raw(values, vary)
            for position, column, values in zip(self.read, self.columns, matrix.T, strict=True)
        }
        if isinstance(X, np.ndarray):
            arrays = {position: np.asarray(cells) for position, cells in made.items()}
            table = X[first_row].astype(np.result_type(X, *{a.dtype for a in arrays.values()}))
            for position, values in arrays.items():
                table[:, position] = values
            return table
        columns = {}
        for position, dtype in enumerate(X.dtypes):
            cells = made[position] if position in made else X.iloc[first_row, position].array
            # Without being told, pandas would turn objects into its dtype for text.
            columns[position] = pd.Series(cells, dtype=object) if is_object_dtype(dtype) else cells
        return pd.DataFrame(columns).set_axis(X.columns, axis=1)

    def _to_sparse(self, matrix: Array, vary: bool) -> Table:
        X, numbers = self.table, matrix.astype(float)
        for place, column in enumerate(self.columns):
            if isinstance(column, CategoryColumn) or column.is_ranked:
                numbers[:, place] = column.to_raw(matrix[:, place], vary)
        found = sparse.coo_array(numbers)
        places = found.row, np.array(self.read, dtype=np.int32)[found.col]
        dtype = X.dtype if (found.data % 1 == 0).all() else np.result_type(X.dtype, np.float32)
        return type(X)((found.data.astype(dtype), places), shape=(len(matrix), X.shape[1]))

    def fold(self, trees: TreeSum, usable: Collection[int]) -> TableModel:
        """A model that gives for the user's own columns what these trees give for the matrix.

        It lists only the categories that could be learnt, of the columns at the `usable` places.
        """
        splits = {
            node: self._raw_split(trees, node)
            for node in np.flatnonzero(trees.feature != LEAF).tolist()
        }
        threshold, missing_left = trees.threshold.copy(), trees.missing_left.copy()
        left, right = trees.left.copy(), trees.right.copy()
        for node, split in splits.items():
            threshold[node], missing_left[node] = split.threshold, split.missing_left
            if split.swap:
                left[node], right[node] = right[node], left[node]
        raw_trees = replace(
            trees,
            n_features=self.table.shape[1],
            feature=np.take([*self.read, LEAF], trees.feature),
            threshold=threshold,
            missing_left=missing_left,
            left=left,
            right=right,
            value=_rounded(trees.value),
            categories={node: s.codes for node, s in splits.items() if s.codes is not None},
            exact=tuple(node for node, split in splits.items() if split.exact),
        )
        categories: dict[int, tuple[Any, ...]] = dict.fromkeys(self.categories, ())
        had_gaps = []
        for place in usable:
            position, column = self.read[place], self.columns[place]
            if isinstance(column, CategoryColumn):
                had_gaps += [position] * column.has_gaps
                if position in categories:
                    categories[position] = _only(self.categories[position], column.listed)
        names = names_of(self.table)
        return TableModel(
            raw_trees,
            names,
            categories,
            had_gaps=tuple(had_gaps),
            category_types=self._category_types,
        )

    @cached_property
    def _category_types(self) -> dict[int, str]:
        """The NumPy dtype of each pandas category column's values, if they are numbers."""
        dtypes = {column: column_of(self.table, column).dtype for column in self.categories}
        listed = {c: d.categories.dtype for c, d in dtypes.items() if hasattr(d, "categories")}
        return {c: np.dtype(dtype.type).name for c, dtype in listed.items() if dtype.kind in "biuf"}

    def _raw_split(self, trees: TreeSum, node: int) -> Split:
        column, missing_left = (
            self.columns[int(trees.feature[node])],
            bool(trees.missing_left[node]),
        )
        if isinstance(column, NumberColumn):
            return column.to_split(trees.threshold[node], missing_left)
        values = np.arange(column.novel + 1)
        if node in trees.categories:
            return column.to_split(np.isin(values, trees.categories[node]), missing_left)
        return column.to_split(values <= trees.threshold[node], missing_left)  # a monotone one


def names_of(X: Table) -> tuple[str, ...] | None:
    has_names = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X)
    return tuple(X.columns) if has_names else None


def find_categories(X: Table) -> dict[int, tuple[Any, ...]]:
    """The values of each text or category column, in the order of their codes."""
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
        return {}
    found = {}
    for column in range(X.shape[1]):
        values = column_of(X, column)
        if isinstance(values.dtype, pd.CategoricalDtype):
            found[column] = tuple(values.cat.categories.tolist())
        elif values.dtype.kind not in "OU" or holds_containers(values):
            continue
        elif infer_dtype(values.dropna()) not in _NUMBER_KINDS:
            found[column] = tuple(sorted(values.dropna().unique().tolist(), key=str))
    return found


def holds_containers(cells: pd.Series) -> bool:
    """Whether a column has lists or the like, which are neither numbers nor categories."""
    is_mixed = is_object_dtype(cells) and infer_dtype(cells).startswith("mixed")
    return is_mixed and not all(map(is_hashable, cells))


def _order_of(categories: tuple[Any, ...], encoded: tuple[Any, ...]) -> list[int]:
    """The categories' codes, in an encoder's order as far as it knows them."""
    rank = {category: place for place, category in enumerate(encoded)}
    return sorted(range(len(categories)), key=lambda code: rank.get(categories[code], len(rank)))


def _only(categories: tuple[Any, ...], codes: Array) -> tuple[Any, ...]:
    """The categories with these codes, each still at its position."""
    kept = set(codes.astype(int).tolist())
    return tuple(categories[i] if i in kept else None for i in range(max(kept, default=-1) + 1))


def _side_by_side(columns: list[Array], n_rows: int) -> Array:
    return np.array(columns, dtype=np.float32).reshape(-1, n_rows).T


def _are_codes(numbers: Array) -> bool:
    known = numbers[~np.isnan(numbers)]
    return bool(((known >= 0) & (known < WHOLE_IN_FLOAT32) & (known == known.round())).all())


def _rounded(values: Array) -> Array:
    """Leaves as the files hold them, unless float32 is too narrow for the largest."""
    single = in_float32(values)
    largest = np.abs(single).max(initial=0)
    return single if NEARLY_ZERO / np.finfo(np.float32).eps < largest < np.inf else values
