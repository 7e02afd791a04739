"""A sum of binned trees as one array of fixed shape, and as a `TreeSum` for raw rows.

A genome has a row for each output's bias, then one for each node, tree after tree in preorder,
then unused rows. Its columns are named below. A mask is held in two halves, which floats hold
exactly. The first row also holds a checksum of the bins, to which the masks refer.
"""

import numpy as np

from evoens._types import Array
from evoens.models.tree_sum import LEAF, TreeSum
from evoens.trees.sums import monotone
from evoens.trees.sums.binned_rows import BinnedRows
from evoens.trees.sums.binned_tree import MAX_TREE_LEAVES, BinnedTree, make_tree
from evoens.trees.sums.binning import MISSING_BIN, CategoryBins
from evoens.trees.sums.sum_fit import SumFit

OUTPUT, FEATURE, HIGH_BINS, LOW_BINS, VALUE = range(5)
UNUSED = -2  # the feature of a row that is no node
_HALF = 2**32


def shape(rows: BinnedRows, max_leaves: int) -> tuple[int, int]:
    return len(rows.targets) + 2 * max_leaves - 1, 5


def encode(fit: SumFit, max_leaves: int) -> Array:
    genome, first = np.zeros(shape(fit.rows, max_leaves)), len(fit.bias)
    genome[:, FEATURE] = UNUSED
    genome[:first, OUTPUT], genome[:first, VALUE] = fit.outputs, fit.bias
    genome[0, LOW_BINS] = fit.rows.binning.checksum
    if trees := list(fit.trees.values()):
        sizes = [len(tree.feature) for tree in trees]
        nodes = genome[first : first + sum(sizes)]
        nodes[:, OUTPUT] = np.repeat([tree.output for tree in trees], sizes)
        nodes[:, FEATURE] = np.concatenate([tree.feature for tree in trees])
        masks = np.concatenate([tree.mask for tree in trees])
        nodes[:, HIGH_BINS], nodes[:, LOW_BINS] = np.divmod(masks, _HALF)
        nodes[:, VALUE] = np.concatenate([tree.value for tree in trees])
    return genome


def decode(genome: Array, rows: BinnedRows) -> SumFit:
    """The model that a genome holds. Kernels check no index, so this checks them all."""
    n_outputs = len(rows.targets)
    if genome[0, LOW_BINS] != rows.binning.checksum:
        raise ValueError(
            "genome comes from a problem with other bins; to score it on other rows, "
            "use that problem's with_rows(X, y)"
        )
    nodes = genome[genome[:, FEATURE] != UNUSED]
    # A tree ends where its leaves first outnumber its splits.
    surplus = np.cumsum(np.where(nodes[:, FEATURE] == LEAF, 1, -1))
    ends = 1 + np.flatnonzero(np.diff(np.maximum.accumulate(np.append(0, surplus))))
    if not (
        np.isfinite(genome).all()
        and np.isin(nodes[:, FEATURE], np.arange(LEAF, len(rows.bins))).all()
        and np.isin(nodes[:, OUTPUT], np.arange(n_outputs)).all()
        and ((nodes[:, HIGH_BINS:VALUE] >= 0) & (nodes[:, HIGH_BINS:VALUE] < _HALF)).all()
        and ends.max(initial=0) == len(nodes)
        and np.diff(ends, prepend=0).max(initial=0) < 2 * MAX_TREE_LEAVES
    ):
        raise ValueError("genome is no sum of trees on these columns")
    trees = []
    for tree in np.split(nodes, ends)[:-1]:
        output, feature, high, low = tree[:, :VALUE].T.astype(np.int64, order="C")
        mask, value = high * _HALF + low, tree[:, VALUE].copy()
        trees.append(make_tree(rows.bins, int(output[0]), feature, mask, value))
    return SumFit(rows, genome[:n_outputs, VALUE], trees)


def to_tree_sum(fit: SumFit, counted: Array | None = None) -> TreeSum:
    """The same model on raw rows, in the units of the target.

    `counted` is what each row adds to the nodes' counts, if that is not its weight.
    """
    rows = fit.rows
    counted = rows.weights if counted is None else counted
    offset, factor = rows.family.score_units(rows.centre, rows.scale)
    nodes: list[tuple[int, float, bool, int, int, float]] = []
    categories: dict[int, tuple[int, ...]] = {}
    roots: list[int] = []
    counts: list[int] = []
    for tree in fit.trees.values():
        root = len(nodes)
        roots.append(root)
        weight_under = tree.totals_under(np.bincount(tree.leaf, rows.weights, len(tree.end)))
        at_leaves = np.bincount(tree.leaf, counted, len(tree.end)).round().clip(min=1)
        counts += tree.totals_under(at_leaves * (tree.feature == LEAF)).tolist()
        values = monotone.exactly_in_order(tree.value, monotone.ordered_leaves(tree, rows))
        for node, feature in enumerate(tree.feature):
            if feature == LEAF:
                nodes.append((LEAF, 0.0, False, LEAF, LEAF, values[node] * factor))
                continue
            bins = rows.binning.columns[feature]
            mask, left, right = _oriented(tree, node, rows, weight_under)
            if isinstance(bins, CategoryBins):
                categories[root + node], threshold = bins.left_codes(mask), 0.0
            else:
                threshold = bins.threshold(mask)
            missing_left = bool(mask >> MISSING_BIN & 1)
            nodes.append((bins.column, threshold, missing_left, root + left, root + right, 0.0))
    feature, thresholds, missing, lefts, rights, value = np.reshape(nodes, (-1, 6)).T
    return TreeSum(
        rows.family.name,
        rows.binning.n_features,
        fit.bias * factor + offset,
        np.array(roots),
        np.array([tree.output for tree in fit.trees.values()]),
        feature,
        thresholds,
        missing,
        lefts,
        rights,
        value,
        categories,
        counts=np.array(counts),
    )


def _oriented(
    tree: BinnedTree, node: int, rows: BinnedRows, weight_under: Array
) -> tuple[int, int, int]:
    """A split's mask and children, with low numbers on the left or missing categories on the right.

    Where no row had a missing value, missing values follow most of the rows, unless that could
    break a monotone constraint.
    """
    binning, feature = rows.binning, tree.feature[node]
    mask, left, right = int(tree.mask[node]), node + 1, int(tree.end[node + 1])
    missing, lowest = 1 << MISSING_BIN, 1 << (MISSING_BIN + 1)
    if not binning.has_missing[feature] and rows.directions is None:
        mask = mask | missing if weight_under[left] > weight_under[right] else mask & ~missing
    swap = mask & missing if binning.is_category[feature] else not mask & lowest
    if swap:
        return mask ^ ((1 << int(binning.n_bins[feature])) - 1), right, left
    return mask, left, right
