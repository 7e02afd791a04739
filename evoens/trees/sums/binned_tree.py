"""One small tree on binned rows, and the edits that change its shape."""

from typing import NamedTuple

import numpy as np

from evoens._types import Array
from evoens.models.tree_sum import LEAF
from evoens.trees.sums.split_kernels import descend, subtree_ends

MAX_TREE_LEAVES = 128  # so that a node's number fits a byte


class BinnedTree(NamedTuple):
    """A tree in the layout of `split_kernels`, with the `leaf` that each row reaches.

    It is never changed, so a parent and its children share the trees that they have in common.
    """

    output: int
    feature: Array
    mask: Array
    end: Array
    value: Array
    leaf: Array

    @property
    def n_leaves(self) -> int:
        """0 for a tree with no split, which is only a starting point for growth."""
        return (len(self.feature) + 1) // 2 if len(self.feature) > 1 else 0

    @property
    def splits(self) -> Array:
        return np.flatnonzero(self.feature != LEAF)

    def on(self, bins: Array) -> "BinnedTree":
        """The same tree, with other rows routed."""
        return make_tree(bins, self.output, self.feature, self.mask, self.value)

    def parents_and_siblings(self) -> tuple[Array, Array]:
        """Each node's parent and sibling. The root is its own."""
        splits = self.splits
        left, right = splits + 1, self.end[splits + 1]
        parent, sibling = np.zeros((2, len(self.feature)), dtype=np.int64)
        parent[left] = parent[right] = splits
        sibling[left], sibling[right] = right, left
        return parent, sibling

    def totals_under(self, per_node: Array) -> Array:
        """The sum over each node's subtree."""
        before = np.append(0, per_node.cumsum())
        return np.asarray(before[self.end] - before[:-1])

    def leaves_from(self, bins: Array, starts: Array, top: int = 0) -> Array:
        """The leaf that each row would reach from `starts[its own leaf]`, a node under `top`."""
        reached: Array = starts.astype(np.uint8).take(self.leaf)
        descend(bins, self.feature, self.mask, self.end, top, reached)
        return reached


def make_tree(bins: Array, output: int, feature: Array, mask: Array, value: Array) -> BinnedTree:
    """The tree with these nodes, and its rows routed."""
    end, leaf = subtree_ends(feature), np.zeros(bins.shape[1], dtype=np.uint8)
    descend(bins, feature, mask, end, 0, leaf)
    return BinnedTree(output, feature, mask, end, value, leaf)


def single_leaf(bins: Array, output: int) -> BinnedTree:
    """A tree of one leaf that adds nothing."""
    return make_tree(bins, output, np.full(1, LEAF), np.zeros(1, np.int64), np.zeros(1))


def with_new_leaves(
    bins: Array, tree: BinnedTree, nodes: list[int], features: Array, masks: Array
) -> BinnedTree:
    """Put a split above each of `nodes`, with a new leaf on its left and the node on its right."""
    feature, mask, value = tree.feature.tolist(), tree.mask.tolist(), tree.value.tolist()
    for node in sorted(nodes, reverse=True):
        feature[node:node] = features[node], LEAF
        mask[node:node] = masks[node], 0
        value[node:node] = 0.0, 0.0
    return make_tree(bins, tree.output, np.array(feature), np.array(mask), np.array(value))


def without_leaf(bins: Array, tree: BinnedTree, leaf: int) -> BinnedTree:
    """Remove a leaf and the split above it, so that its rows follow its sibling."""
    kept = np.ones(len(tree.feature), dtype=bool)
    kept[[leaf, tree.parents_and_siblings()[0][leaf]]] = False
    return make_tree(bins, tree.output, tree.feature[kept], tree.mask[kept], tree.value[kept])


def collapsed(bins: Array, tree: BinnedTree, node: int) -> BinnedTree:
    """Turn a subtree into one leaf."""
    kept = np.ones(len(tree.feature), dtype=bool)
    kept[node + 1 : tree.end[node]] = False
    feature, mask = tree.feature[kept], tree.mask[kept]
    feature[node], mask[node] = LEAF, 0
    return make_tree(bins, tree.output, feature, mask, tree.value[kept])
