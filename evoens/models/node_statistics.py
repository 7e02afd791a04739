"""What the counts and the leaves of a sum of trees say about its splits and columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evoens._types import Array
from evoens.models.tree_sum import LEAF, TreeSum


class Statistics(NamedTuple):
    """The rows at a node, the mean of their leaves, and the squared deviation that it removes."""

    rows: float
    mean: float
    gain: float = 0.0


def of_split(left: Statistics, right: Statistics) -> Statistics:
    rows, step = left.rows + right.rows, right.mean - left.mean
    share = right.rows / rows
    return Statistics(rows, left.mean + share * step, left.rows * share * step * step)


def node_statistics(trees: TreeSum) -> list[Statistics]:
    """Those of each node. Trees without counts are taken to have one row in each leaf."""
    trees._check_indices()
    counts = np.ones(len(trees.feature)) if trees.counts is None else trees.counts
    nodes = list(map(Statistics, counts.astype(float).tolist(), trees.value.tolist()))
    for node in np.flatnonzero(trees.feature != LEAF)[::-1]:
        nodes[node] = of_split(nodes[trees.left[node]], nodes[trees.right[node]])
    return nodes


def importances(trees: TreeSum) -> Array:
    """Each column's share of all the gain; zeros if there is none."""
    largest = np.abs(trees.value).max(initial=0) or 1.0  # squares may overflow or vanish
    nodes = node_statistics(replace(trees, value=trees.value / largest))
    totals = np.zeros(trees.n_features)
    for column, node in zip(trees.feature, nodes, strict=True):
        if column != LEAF:
            totals[column] += node.gain
    return totals / (totals.sum() or 1.0)
