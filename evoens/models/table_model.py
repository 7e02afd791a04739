"""A sum of trees that reads a user's own columns and answers with the user's own labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evoens._types import Array, Table
from evoens.models.tree_sum import LEAF, TreeSum

UNSEEN = -1  # the code of a category that a model does not list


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
        the place of one that was too rare to learn from. In any other column, a category split
        lists the numbers themselves.
    classes : ndarray, optional
        The labels; None for regression.
    threshold : float
        Of two classes, the second is predicted where its probability is above this.
    had_gaps : tuple of int
        The category columns in which the fit met missing values.
    """

    trees: TreeSum
    names: tuple[str, ...] | None = None
    categories: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    classes: Array | None = None
    threshold: float = 0.5
    had_gaps: tuple[int, ...] = ()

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
        feature = self.trees.feature
        tested = np.unique(feature[feature != LEAF])
        position = np.where(feature == LEAF, LEAF, np.searchsorted(tested, feature))
        narrow = replace(self.trees, feature=position, n_features=len(tested))
        return narrow.predict(encode(X, tested.tolist(), self.categories))


def encode(X: Table, columns: Sequence[int], categories: Mapping[int, tuple[Any, ...]]) -> Array:
    """Some columns as float64, with NaN for a gap, and categories as codes or `UNSEEN`."""
    if sparse.issparse(X):
        X, categories = X[:, columns].toarray(), _by_place(columns, categories)
        columns = range(len(columns))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and not categories:
        return X[:, columns].astype(float)
    matrix = np.empty((len(X), len(columns)))
    for place, column in enumerate(columns):
        values = column_of(X, column)
        known = categories.get(column)
        matrix[:, place] = numbers_of(values) if known is None else _codes(values, known)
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


def is_text(categories: tuple[Any, ...]) -> bool:
    """Whether a file must take these categories as text, as float32 cannot stand for them."""
    if not categories or not all(isinstance(value, Real) for value in categories):
        return True
    with np.errstate(over="ignore"):
        return tuple(np.array(categories, dtype=np.float32).tolist()) != categories


def describe(model: TableModel) -> dict[str, list[Any]]:
    """The names of the columns and classes, as JSON holds them."""
    labels = None if model.classes is None else model.classes.tolist()
    parts = {"columns": model.names, "classes": labels}
    return {key: [_plain(name) for name in names] for key, names in parts.items() if names}


def check_even_threshold(model: TableModel, library: str) -> None:
    """Refuse a model whose decision threshold the library would replace with 0.5."""
    if model.threshold != 0.5:
        raise ValueError(
            f"{library}'s files cannot hold this model's decision threshold of "
            f"{model.threshold:.4g}. Export to ONNX or C, or compress the model without its "
            "threshold"
        )


def check_float32_output(model: TableModel, library: str) -> None:
    """Refuse a regression whose leaves would be lost beside its bias, in a sum of float32."""
    trees = model.trees
    step = np.spacing(np.float32(np.abs(trees.bias).max()))
    if trees.link == "identity" and 0 < np.abs(trees.value).max(initial=0) < 100 * step:
        raise ValueError(
            f"{library} predicts in float32, whose steps of {step:.3g} are too coarse for this "
            "target. Export to C or LightGBM, or subtract a typical value from the target"
        )


def trees_with_bias(trees: TreeSum) -> list[tuple[int, int | None, float]]:
    """Each tree's output, root and an amount to add to its leaves, for files without a bias.

    The first tree of each output takes in the bias. An output that has no tree gets a single
    leaf, whose root is None.
    """
    listed: list[tuple[int, int | None, float]] = []
    for output, bias in enumerate(trees.bias.tolist()):
        first, *others = trees.roots[trees.outputs == output].tolist() or [None]
        listed += [(output, first, bias), *((output, root, 0.0) for root in others)]
    return listed


def _codes(values: pd.Series, categories: tuple[Any, ...]) -> Array:
    code_of = {category: code for code, category in enumerate(categories) if category is not None}
    all_words = bool(code_of) and all(isinstance(value, str) for value in code_of)
    if all_words and values.dtype.kind in "biuf" and values.notna().any():
        raise ValueError(
            f"column {values.name!r} holds numbers, but was fitted as text such as "
            f"{next(iter(code_of))!r}"
        )
    places, distinct = pd.factorize(values)  # a missing value has place -1
    codes: Array = np.array([*(code_of.get(value, UNSEEN) for value in distinct), np.nan])
    return np.asarray(codes[places])


def _by_place(
    columns: Sequence[int], categories: Mapping[int, tuple[Any, ...]]
) -> dict[int, tuple[Any, ...]]:
    return {place: categories[c] for place, c in enumerate(columns) if c in categories}


def _plain(name: object) -> object:
    return name if isinstance(name, str | int | float) else str(name)
