"""Exact Shapley values of a sum of trees, as path-dependent TreeSHAP defines them.

A row whose value in some column is withheld takes both sides of each split on that column, in
the proportions of the counts. Each leaf is then a game of its own, in which a column multiplies
the leaf's value by whether the row passes its tests, or if withheld, by the share of rows that do.
"""

from collections.abc import Iterator
from functools import cache
from typing import TypeAlias

import numpy as np

from evoens._types import Array
from evoens.models.node_statistics import Statistics, node_statistics
from evoens.models.tree_sum import LEAF, TreeSum

# For the place of each column that is tested on the way to a node: the share of the fit's rows
# that its tests let through, and which of the explained rows they do.
Path: TypeAlias = dict[int, tuple[float, Array]]


def shapley_values(trees: TreeSum, cells: Array) -> Array:
    """From the (rows, tested columns) cells to values of shape (rows, outputs, tested columns + 1).

    The last is the mean score, from which the others lead to the row's own.
    """
    nodes = node_statistics(trees)
    values = np.zeros((len(trees.bias), cells.shape[1] + 1, len(cells)))
    values[:, -1] = trees.bias[:, None]
    for root, output in zip(trees.roots.tolist(), trees.outputs.tolist(), strict=True):
        values[output, -1] += nodes[root].mean
        for leaf, path in _paths(trees, nodes, root, cells):
            if path:
                shares, passes = map(np.array, zip(*path.values(), strict=True))
                values[output, list(path)] += trees.value[leaf] * _of_product(shares, passes)
    return values.transpose(2, 0, 1)


def _paths(
    trees: TreeSum, nodes: list[Statistics], root: int, cells: Array
) -> Iterator[tuple[int, Path]]:
    """Each leaf of a tree, with the way to it."""
    packed = trees._packed[2]
    pending: list[tuple[int, Path]] = [(root, {})]
    while pending:
        node, path = pending.pop()
        if trees.feature[node] == LEAF:
            yield node, path
            continue
        place = int(packed["place"][node])
        column = cells[:, place]
        if node in trees.categories:
            goes_left = np.isin(column, trees.categories[node])
        else:
            goes_left = column <= packed["limit"][node]
        goes_left |= np.isnan(column) & trees.missing_left[node]
        share, passes = path.get(place, (1.0, np.ones(len(cells), dtype=bool)))
        for child, goes in (trees.left[node], goes_left), (trees.right[node], ~goes_left):
            narrowed = share * nodes[child].rows / nodes[node].rows, passes & goes
            pending.append((int(child), path | {place: narrowed}))


def _of_product(shares: Array, passes: Array) -> Array:
    """The (columns, rows) Shapley values of a leaf whose value is 1.

    A player's value is the mean, over t from 0 to 1, of what it adds when each other player is
    present with probability t (Owen, 1972). That is a polynomial in t, so quadrature is exact.
    """
    t, weights = _quadrature((len(shares) + 1) // 2)
    # A column's expected factor at each t, for a row that fails its tests and one that passes.
    failing = np.outer(1 - t, shares)
    passing = failing + t[:, None]
    logarithms = np.log(failing).sum(axis=1, keepdims=True) + np.log(passing / failing) @ passes
    products = weights[:, None] * np.exp(logarithms)
    # Dividing by a column's own factor leaves the product of the others.
    if_passing, if_failing = ((1 - shares) / passing).T @ products, (-1 / (1 - t)) @ products
    return np.asarray(np.where(passes, if_passing, if_failing))


@cache
def _quadrature(n_points: int) -> tuple[Array, Array]:
    """Gauss and Legendre's points and weights, for the range from 0 to 1."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
