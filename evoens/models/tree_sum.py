"""A sum of small trees under a link: the model that compression makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_name
from evoens._types import Array
from evoens.models.families import FAMILIES, Family, Link

LEAF = -1  # the feature and the children of a leaf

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


@dataclass(frozen=True, eq=False, repr=False)
class TreeSum:
    """A bias plus a sum of trees, turned into a prediction by a link.

    Each leaf holds one number, and each tree adds to one output. The nodes of all trees lie in
    flat arrays, tree after tree, each node before its children. There may be no tree at all.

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

    def __post_init__(self) -> None:
        check_name("link", self.link, FAMILIES)
        for name, dtype in _DTYPES.items():
            object.__setattr__(self, name, np.array(getattr(self, name), dtype=dtype))
        rounded = np.isin(np.arange(len(self.threshold)), self.exact, invert=True)
        self.threshold[rounded] = self.threshold[rounded].astype(np.float32)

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
        matrix = np.asarray(X, dtype=float)
        if matrix.ndim != 2 or matrix.shape[1] != self.n_features:
            raise ValueError(f"X must have shape (rows, {self.n_features}), got {matrix.shape}")
        scores = np.tile(self.bias, (len(matrix), 1))
        for root, output in zip(self.roots, self.outputs, strict=True):
            waiting = [(int(root), np.arange(len(matrix)))]
            while waiting:
                node, rows = waiting.pop()
                if self.feature[node] == LEAF:
                    scores[rows, output] += self.value[node]
                elif len(rows):
                    goes_left = self._goes_left(node, matrix[rows, self.feature[node]])
                    waiting.append((int(self.left[node]), rows[goes_left]))
                    waiting.append((int(self.right[node]), rows[~goes_left]))
        return scores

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
        return self.family.inverse_link(self.decision_function(X))

    def _goes_left(self, node: int, values: Array) -> Array:
        if node in self.categories:
            goes_left = np.isin(values, self.categories[node])
        else:
            compared = values if node in self.exact else in_float32(values)
            goes_left = compared <= self.threshold[node]
        return goes_left | np.isnan(values) if self.missing_left[node] else goes_left


def in_float32(values: Array) -> Array:
    """Values as most splits compare them. Past float32, infinity takes the same side of any."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
