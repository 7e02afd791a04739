"""A sum of small trees under a link: the model that compression makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_name
from evoens._types import Array
from evoens.models.families import FAMILIES, Family, Link
from evoens.models.packed_trees import (
    IDENTITY,
    LINK_NUMBERS,
    LOGISTIC,
    NO_PLACE,
    NODE,
    SOFTMAX,
    TREE,
    largest_going_left,
    predict_rows,
)

LEAF = -1  # the feature and the children of a leaf

WHOLE_IN_FLOAT32 = 2**24  # from here on, neighbouring whole numbers merge
FLOATS = np.dtype(np.float64), np.dtype(np.float32)  # which prediction reads without a copy

_DTYPES = {
    "bias": np.float64,
    "roots": np.int32,
    "outputs": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "left": np.int32,
    "right": np.int32,
    "value": np.float64,
}


class _ReadOnlyDict(dict[int, tuple[int, ...]]):
    """Unlike a `MappingProxyType`, this can be copied, pickled and written as JSON."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("categories is read-only; dataclasses.replace makes a changed TreeSum")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True, eq=False, repr=False)
class TreeSum:
    """A bias plus a sum of trees, turned into a prediction by a link.

    Each leaf holds one number, and each tree adds to one output. The nodes of all trees lie in
    flat arrays, tree after tree, each node before its children. There may be no tree at all.

    The arrays and `categories` are read-only, as prediction keeps its own form of them.
    `dataclasses.replace` makes a changed copy.

    Parameters
    ----------
    link : {"identity", "log", "logistic", "softmax"}
        For regression, regression of positive values (the prediction is the exponential of the
        score), two classes (the one output is the log odds of the second), or more classes.
    n_features : int
        The number of columns of a row.
    bias : ndarray of shape (outputs,)
        The score before any tree.
    roots : ndarray of shape (trees,)
        The first node of each tree.
    outputs : ndarray of shape (trees,)
        The output to which each tree adds.
    feature : ndarray of shape (nodes,)
        The column that a node tests, or -1 at a leaf.
    threshold : ndarray of shape (nodes,)
        A row goes left if its value is at most this finite number. Both are rounded to float32,
        unless the node is in `exact`.
    missing_left : ndarray of shape (nodes,)
        Whether NaN goes left.
    left, right : ndarray of shape (nodes,)
        The children, as indices into the node arrays, or -1 at a leaf.
    value : ndarray of shape (nodes,)
        What a leaf adds to its tree's output; 0 at other nodes.
    categories : dict of int to tuple of int
        For each node that splits a category column, the codes that go left. Any other code goes
        right, and the node's threshold is not used.
    exact : tuple of int
        The nodes that compare in float64, as they part values that float32 cannot tell apart.
    counts : ndarray of shape (nodes,), optional
        How many of the fit's rows reach each node, by weight, as whole numbers. A leaf counts at
        least 1, and a split the sum of its children. They play no part in a prediction.

    Examples
    --------
    >>> from evoens.models import TreeSum
    >>> stump = TreeSum(
    ...     "identity", n_features=1, bias=[10], roots=[0], outputs=[0], feature=[0, -1, -1],
    ...     threshold=[0.5, 0, 0], missing_left=[False] * 3, left=[1, -1, -1], right=[2, -1, -1],
    ...     value=[0, -1, 1],
    ... )
    >>> stump.predict([[0.5], [0.6], [float("nan")]])
    array([ 9., 11., 11.])
    """

    link: Link
    n_features: int
    bias: Array
    roots: Array
    outputs: Array
    feature: Array
    threshold: Array
    missing_left: Array
    left: Array
    right: Array
    value: Array
    categories: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    exact: tuple[int, ...] = ()
    counts: Array | None = None

    def __post_init__(self) -> None:
        check_name("link", self.link, FAMILIES)
        for name, dtype in _DTYPES.items():
            object.__setattr__(self, name, np.array(getattr(self, name), dtype=dtype))
        rounded = np.isin(np.arange(len(self.threshold)), self.exact, invert=True)
        self.threshold[rounded] = self.threshold[rounded].astype(np.float32)
        for name in _DTYPES:
            getattr(self, name).flags.writeable = False
        categories = {node: tuple(codes) for node, codes in self.categories.items()}
        object.__setattr__(self, "categories", _ReadOnlyDict(categories))
        object.__setattr__(self, "exact", tuple(self.exact))
        if self.counts is not None:
            counts = np.array(self.counts, dtype=np.int64)
            counts.flags.writeable = False
            object.__setattr__(self, "counts", counts)

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone, without what prediction has made of them."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"categories": dict(self.categories)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # unpickled arrays are writable

    def __repr__(self) -> str:
        return f"TreeSum({self.n_trees} trees, {self.n_leaves} leaves, {self.link})"

    @property
    def family(self) -> Family:
        """The link, as an object."""
        return FAMILIES[self.link]

    @property
    def n_trees(self) -> int:
        """The number of trees."""
        return len(self.roots)

    @property
    def n_leaves(self) -> int:
        """The number of leaves in all trees; 1 for a bias alone, which is a tree of one leaf."""
        return max(1, int(np.sum(self.feature == LEAF)))

    @property
    def tree_nodes(self) -> list[range]:
        """The indices of each tree's nodes."""
        bounds = [*self.roots.tolist(), len(self.feature)]
        return [range(bounds[tree], bounds[tree + 1]) for tree in range(self.n_trees)]

    def decision_function(self, X: ArrayLike) -> Array:
        """Add up the bias and the trees.

        Parameters
        ----------
        X : array-like of shape (rows, n_features)
            Numbers, with categories as codes and NaN for missing values.

        Returns
        -------
        ndarray of shape (rows, outputs)
            The scores before the link.
        """
        return self._run(self._checked(X), self._tested, IDENTITY)

    def predict(self, X: ArrayLike) -> Array:
        """Predict probabilities or values.

        Parameters
        ----------
        X : array-like of shape (rows, n_features)
            Numbers, with categories as codes and NaN for missing values.

        Returns
        -------
        ndarray of shape (rows, classes) or (rows,)
            The probability of each class, or the values of a regression.
        """
        return self._predict(self._checked(X), self._tested)

    def _checked(self, X: ArrayLike) -> Array:
        is_ready = type(X) is np.ndarray and X.dtype in FLOATS
        matrix = np.asarray(X, dtype=None if is_ready else float)
        if matrix.ndim != 2 or matrix.shape[1] != self.n_features:
            raise ValueError(f"X must have shape (rows, {self.n_features}), got {matrix.shape}")
        return matrix

    def _predict(self, matrix: Array, columns: Array) -> Array:
        """Predict from a matrix of floats that has the `_tested` columns at these positions."""
        link = LINK_NUMBERS[self.link]
        predictions = self._run(matrix, columns, link)
        return predictions if link in (LOGISTIC, SOFTMAX) else predictions[:, 0]

    def _run(self, matrix: Array, columns: Array, link: int) -> Array:
        predictions = np.empty((len(matrix), 2 if link == LOGISTIC else len(self.bias)))
        predict_rows(matrix, columns, link, predictions, *self._packed)
        return predictions

    @cached_property
    def _tested(self) -> Array:
        """The columns that some node tests, in order."""
        return np.unique(self.feature[self.feature != LEAF]).astype(np.intp)

    @cached_property
    def _packed(self) -> tuple[Array, Array, Array, Array]:
        """The bias, trees, nodes and codes that `predict_rows` takes."""
        self._check_indices()
        trees, nodes = np.zeros(self.n_trees, TREE), np.zeros(len(self.feature), NODE)
        trees["root"], trees["output"] = self.roots, self.outputs
        trees["end"] = np.append(self.roots, len(nodes))[1:]
        for name in "left", "right", "missing_left", "value":
            nodes[name] = getattr(self, name)
        places = self._tested.searchsorted(self.feature)
        nodes["place"] = np.where(self.feature == LEAF, NO_PLACE, places)
        is_exact = np.isin(np.arange(len(nodes)), self.exact)
        nodes["limit"] = np.where(is_exact, self.threshold, largest_going_left(self.threshold))
        codes: list[int] = []
        for node, listed in self.categories.items():
            nodes["limit"][node], nodes["first_code"][node] = np.nan, len(codes)
            codes += listed
            nodes["end_code"][node] = len(codes)
        return self.bias.copy(), trees, nodes, np.array(codes, dtype=float)

    def _check_indices(self) -> None:
        """Refuse arrays that are not trees, as the kernel would read outside them."""
        n_nodes = self.feature.size
        lengths = {"bias": max(1, self.bias.size), "roots": self.roots.size}
        lengths = dict.fromkeys(_DTYPES, n_nodes) | lengths | {"outputs": self.roots.size}
        for name, length in lengths.items():
            if (shape := getattr(self, name).shape) != (length,):
                raise ValueError(f"{name} must have shape ({length},), got {shape}")
        bounds = np.append(self.roots, n_nodes)
        if bounds[0] != 0 or (np.diff(bounds) <= 0).any():
            raise ValueError(f"roots must rise from 0 and stay below the {n_nodes} nodes")
        if ((self.outputs < 0) | (self.outputs >= len(self.bias))).any():
            raise ValueError(f"outputs must be from 0 to {len(self.bias) - 1}")
        if ((self.feature < LEAF) | (self.feature >= self.n_features)).any():
            raise ValueError(f"feature must be from 0 to {self.n_features - 1}, or {LEAF}")
        splits = np.flatnonzero(self.feature != LEAF)
        tree_ends = bounds[bounds.searchsorted(splits, side="right")]
        for children in self.left[splits], self.right[splits]:
            if ((children <= splits) | (children >= tree_ends)).any():
                raise ValueError("left and right must be later nodes of the same tree")
        if not all(0 <= node < n_nodes for node in self.categories):
            raise ValueError(f"the keys of categories must be nodes, from 0 to {n_nodes - 1}")
        if self.counts is not None and (self.counts.shape != (n_nodes,) or (self.counts < 1).any()):
            raise ValueError(f"counts must be at least 1 for each of the {n_nodes} nodes")


def in_float32(values: Array) -> Array:
    """Values as most splits compare them. Past float32, infinity takes the same side of any."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
