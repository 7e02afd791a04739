"""A sum of trees that reads a user's own columns and answers with the user's own labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evoens._types import Array, Table
from evoens.models.categories import codes_of
from evoens.models.tree_sum import FLOATS, TreeSum

_MOST_COPIED_CELLS = 2**20  # of a DataFrame, beyond which only the tested columns are copied


@dataclass(frozen=True, eq=False)
class TableModel:
    """A `TreeSum` with the names of its columns, categories and classes: all that a file holds.

    Parameters
    ----------
    trees : TreeSum
        The trees, whose features are positions in the user's table.
    names : tuple of str, optional
        The names of the columns.
    categories : dict of int to tuple
        For each text or category column, its values in the order of their codes, with None in
        the place of one that was too rare to learn from. A column that the model ignores may list
        none. In any other column, a category split lists the numbers themselves.
    classes : ndarray, optional
        The labels; None for regression.
    threshold : float
        Of two classes, the second is predicted where its probability is above this.
    had_gaps : tuple of int
        The category columns in which the fit met missing values.
    category_types : dict of int to str
        The NumPy dtype of each column's number categories, such as "int32"; int64 if absent.
    scales : dict of int to (float, float)
        If the model is rounded for a device, the offset and factor of each column of numbers.
    step : float
        If it is, the score of which each leaf and bias is a multiple; otherwise 0.
    """

    trees: TreeSum
    names: tuple[str, ...] | None = None
    categories: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    classes: Array | None = None
    threshold: float = 0.5
    had_gaps: tuple[int, ...] = ()
    category_types: Mapping[int, str] = field(default_factory=dict)
    scales: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    step: float = 0.0

    def predict(self, X: Table) -> Array:
        """Predict probabilities or values, reading only the columns that the trees test.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (rows, columns)
            The user's rows.

        Returns
        -------
        ndarray of shape (rows, classes) or (rows,)
            The probability of each class, or the values of a regression.
        """
        trees = self.trees
        if not self.categories and (numbers := as_floats(X)) is not None:
            return trees.predict(numbers)
        tested = trees._tested.tolist()
        return trees._predict(encode(X, tested, self.categories), np.arange(len(tested)))


def as_floats(X: Table) -> Array | None:
    """All columns at once, if they are plain numbers and that is cheaper than taking some."""
    if type(X) is np.ndarray:
        return X if X.dtype in FLOATS else None
    if not isinstance(X, pd.DataFrame) or X.size > _MOST_COPIED_CELLS:
        return None
    dtypes = set(X.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return None
    return np.asarray(X.to_numpy(dtype=float))


def encode(X: Table, columns: Sequence[int], categories: Mapping[int, tuple[Any, ...]]) -> Array:
    """Some columns as float64, with NaN for a gap, and categories as codes or `UNSEEN`."""
    if sparse.issparse(X):
        X, categories = X[:, columns].toarray(), _by_place(columns, categories)
        columns = range(len(columns))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and not categories:
        return X[:, columns].astype(float)
    matrix = np.empty((len(X), len(columns)), order="F")
    for place, column in enumerate(columns):
        values = column_of(X, column)
        known = categories.get(column)
        matrix[:, place] = numbers_of(values) if known is None else codes_of(values, known)
    return matrix


def column_of(X: Table, column: int) -> pd.Series:
    """One column of a DataFrame or a dense array."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, column]
    return pd.Series(X[:, column], name=column, dtype=object if X.dtype.kind in "OUS" else None)


def numbers_of(values: pd.Series) -> Array:
    """A column as float64, with NaN for each kind of missing value."""
    try:
        if values.dtype.kind in "cmM":
            raise TypeError(f"it has dtype {values.dtype}")
        return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise type(error)(f"column {values.name!r} must hold numbers: {error}") from None


def _by_place(
    columns: Sequence[int], categories: Mapping[int, tuple[Any, ...]]
) -> dict[int, tuple[Any, ...]]:
    return {place: categories[c] for place, c in enumerate(columns) if c in categories}
