"""Growing and pruning a sum of trees, and moving its splits. Each changes the `SumFit` given."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from evoens._types import Array
from evoens.models.tree_sum import LEAF
from evoens.trees.sums import binned_tree, monotone
from evoens.trees.sums import split_kernels as kernels
from evoens.trees.sums.binned_rows import BinnedRows
from evoens.trees.sums.binned_tree import BinnedTree
from evoens.trees.sums.prices import Bill, cut_of, for_each_cut
from evoens.trees.sums.sum_fit import SumFit, fit_leaves

_LEAST_GAIN = 1e-9  # per unit of weight; anything less is rounding
_CHECKED_INSERTIONS = 6
_SHORT_GROWTH = 8  # leaves
_LARGE_TREE = 32  # leaves, at which a split must gain twice as much, as it fits fewer rows


def grow(
    fit: SumFit,
    n_leaves: int,
    keys: Iterable[int],
    columns: Array,
    rng: np.random.Generator,
    new_trees: Iterable[int] = (),
    new_tree_price: float = 2.0,
    refit: bool = True,
    extra: int = 0,
) -> list[int]:
    """Add the best splits until `extra` leaves past the budget, and return the changed trees' keys.

    Splits may go anywhere in the trees `keys`, or start trees for the outputs `new_trees`. They are
    ranked by gain over a price, which rises with a tree's size. To save time, a tree is searched
    again only when the gain last found in it is the best of all.
    """
    rows = fit.rows
    new_keys = [fit.add(binned_tree.single_leaf(rows.bins, output)) for output in new_trees]
    last_found, changed = dict.fromkeys([*keys, *new_keys], np.inf), []
    searched: dict[int, tuple[Array, ...]] = {}  # since the last change
    least_gain = _LEAST_GAIN * float(rows.weights.sum())
    bill = fit.bill()
    while last_found and (room := bill.room(n_leaves) + extra) > 0:
        key = max(last_found, key=last_found.__getitem__)
        tree = fit.trees[key]
        price = 1 + tree.n_leaves / _LARGE_TREE if tree.n_leaves else new_tree_price
        room = min(room, rows.prices.most_tree_leaves - tree.n_leaves)
        if room < (1 if tree.n_leaves else 2) or last_found[key] <= least_gain:
            del last_found[key]
        elif key not in searched:
            weight, target = fit.least_squares(key)
            worth = bill.worth(extra)
            gains, *splits = find_insertions(rows, tree, columns, weight, target, worth=worth)
            gains = gains / bill.slowness(tree, rows.weights)
            searched[key], last_found[key] = (gains, *splits, weight, target), gains.max() / price
        else:
            gains, features, masks, weight, target = searched[key]
            rival = max((gain for other, gain in last_found.items() if other != key), default=0.0)
            most = min(room, max(1, bill.surely_fitting(extra)))
            nodes = disjoint_nodes(tree, gains, max(rival * price, gains.max() / 2), most)
            grown = binned_tree.with_new_leaves(rows.bins, tree, nodes, features, masks)
            fit.reshape(key, grown, weight, target)
            if refit:
                fit.refit_around(key, rng)
            if not tree.n_leaves and new_keys:
                last_found[fit.add(binned_tree.single_leaf(rows.bins, tree.output))] = last_found[
                    key
                ]
                last_found[key] = np.inf
            bill = fit.bill()
            searched.clear()
            changed.append(key)
    return list(dict.fromkeys(changed))


def find_insertions(
    rows: BinnedRows,
    tree: BinnedTree,
    columns: Array,
    weight: Array,
    target: Array,
    penalties: Array | None = None,
    worth: Array | None = None,
) -> tuple[Array, Array, Array]:
    """The gain, column and mask of the best new split above each node.

    A gain is multiplied by the `worth` of its cut, and is net of its column's penalty.
    """
    worth = for_each_cut(rows.binning, 1.0) if worth is None else worth
    penalties = np.zeros(len(rows.bins)) if penalties is None else penalties
    directions = np.zeros(len(rows.bins), int) if rows.directions is None else rows.directions
    kinds = rows.binning.n_bins, rows.binning.is_category, rows.binning.has_missing, directions
    problem = tree.end, tree.leaf, weight, target
    gains, features, masks = kernels.best_insertions(
        rows.bins, columns, *kinds, *problem, rows.ridge, penalties, worth
    )
    if rows.directions is None:
        return gains, features, masks
    # A new leaf may be out of order with leaves elsewhere, so the best few gains are checked.
    checked, before = np.zeros(len(gains)), fit_leaves(rows, tree, weight, target)[1]
    for node in np.argsort(-gains, kind="stable")[:_CHECKED_INSERTIONS].tolist():
        if gains[node] > checked.max():
            grown = binned_tree.with_new_leaves(rows.bins, tree, [node], features, masks)
            gain = fit_leaves(rows, grown, weight, target)[1] - before
            gain *= worth[cut_of(rows.binning, int(features[node]), int(masks[node]))]
            checked[node] = gain - penalties[features[node]]
    return checked, features, masks


def disjoint_nodes(tree: BinnedTree, gains: Array, least_gain: float, most: int) -> list[int]:
    """The best node, and other good ones with no row in common, whose gains therefore add up."""
    best, *rest = np.argsort(-gains, kind="stable").tolist()
    chosen = [best]
    for node in rest:
        if gains[node] < least_gain or len(chosen) == most:
            break
        if all(tree.end[node] <= other or tree.end[other] <= node for other in chosen):
            chosen.append(node)
    return chosen


def prune(fit: SumFit, n_leaves: int, keys: Iterable[int]) -> list[int]:
    """Remove the leaves of the trees `keys` that give least for their price, down to the budget."""
    last_found, changed = dict.fromkeys(keys, -np.inf), []
    searched: dict[int, tuple[Array, ...]] = {}  # since the last change
    bill = fit.bill()
    while last_found and bill.room(n_leaves) < 0:
        key = min(last_found, key=last_found.__getitem__)
        tree = fit.trees[key]
        if not tree.n_leaves:
            del last_found[key]
        elif key not in searched:
            weight, target = fit.least_squares(key)
            costs = removal_costs(fit.rows.bins, tree, weight, target, fit.rows.ridge)
            costs /= bill.freed_without_leaves(tree, fit.rows.weights)
            searched[key], last_found[key] = (costs, weight, target), costs.min()
        else:
            costs, weight, target = searched[key]
            pruned = binned_tree.without_leaf(fit.rows.bins, tree, int(costs.argmin()))
            fit.reshape(key, pruned, weight, target)
            bill = fit.bill()
            searched.clear()
            changed.append(key)
    return list(dict.fromkeys(changed))


def removal_costs(
    bins: Array, tree: BinnedTree, weight: Array, target: Array, ridge: float
) -> Array:
    """How much less the tree would explain without each leaf; infinite at the other nodes."""
    moved = np.zeros((len(tree.feature), len(tree.feature), 2))  # from a leaf, to a leaf
    kernels.add_by_pair(
        moved, tree.leaf, tree.leaves_from(bins, tree.parents_and_siblings()[1]), weight, target
    )
    own = moved.sum(axis=1)

    def explained(sums: Array) -> Array:
        amounts: Array = sums[..., 1] ** 2 / (sums[..., 0] + ridge)
        return amounts

    costs = explained(own) - (explained(own + moved) - explained(own)).sum(axis=1)
    return np.where(tree.feature == LEAF, costs, np.inf)


def resplit(fit: SumFit, key: int, nodes: Iterable[int], columns: Array) -> None:
    """Give each of `nodes` in turn its best split, with the subtrees below it held fixed.

    This is a step of tree alternating optimisation (Carreira-Perpinan and Tavallali, 2018).
    """
    tree, bins, binning = fit.trees[key], fit.rows.bins, fit.rows.binning
    loss, value = fit.loss_in(tree.output), tree.value.astype(np.float32)
    rest = fit.scores[tree.output] - value.take(tree.leaf)
    bill = fit.bill()
    for node in nodes:
        left, right, end = node + 1, int(tree.end[node + 1]), int(tree.end[node])
        starts = np.arange(len(value))
        starts[left:right], starts[right:end] = right, left
        other_leaf = tree.leaves_from(bins, starts, node)
        rows = np.flatnonzero(other_leaf != tree.leaf)
        own, other, rest_here = tree.leaf[rows], other_leaf[rows], rest[rows]
        left_leaf, right_leaf = np.minimum(own, other), np.maximum(own, other)
        saving = loss.of_rows(rest_here + value.take(right_leaf), rows)
        saving -= loss.of_rows(rest_here + value.take(left_leaf), rows)
        candidates = np.array(sorted({*columns.tolist(), tree.feature[node]}))
        charges, own_charge = bill.charges_for_moving(tree, node)
        kinds = binning.n_bins, binning.is_category
        total, column, mask = kernels.best_split(
            bins, candidates, *kinds, rows.view(np.uint64), saving, charges
        )
        present = (saving * (own < right)).sum(dtype=float) - own_charge
        if total > present + _LEAST_GAIN * len(rows):
            feature, masks = tree.feature.copy(), tree.mask.copy()
            feature[node], masks[node] = column, mask
            tree = binned_tree.make_tree(bins, tree.output, feature, masks, tree.value)
            bill = Bill((fit.trees | {key: tree}).values(), binning, fit.rows.prices)
    if tree is not fit.trees[key]:
        fit.replace(key, tree)
        if monotone.is_out_of_order(tree.value, monotone.ordered_leaves(tree, fit.rows)).any():
            fit.reshape(key, tree, *fit.least_squares(key))


def merge_twins(fit: SumFit) -> None:
    """Add up trees that part the rows alike. Growth makes them, as they share out the ridge."""
    first_with: dict[tuple[int, bytes], tuple[int, Array]] = {}
    for key, tree in list(fit.trees.items()):
        groups, leaves = pd.factorize(tree.leaf)  # numbered as they first occur
        parting = tree.output, groups.astype(np.uint8).tobytes()
        twin, twins_leaves = first_with.setdefault(parting, (key, leaves))
        if twin != key:
            value = fit.trees[twin].value.copy()
            value[twins_leaves] += fit.trees.pop(key).value[leaves]
            fit.trees[twin] = fit.trees[twin]._replace(value=value)


def grow_greedily(fit: SumFit, n_leaves: int, rng: np.random.Generator) -> None:
    """Bring the sum to `n_leaves` by the best single steps, in any tree and on any column."""
    prune(fit, n_leaves, list(fit.trees))
    fit.settle()
    # A new tree's first split takes two leaves, which matters less the further it can then grow.
    room, columns = max(fit.bill().room(n_leaves), 1), np.arange(len(fit.rows.bins))
    price = 1 + min(1, _SHORT_GROWTH / room)
    grow(fit, n_leaves, list(fit.trees), columns, rng, fit.outputs, price)
    fit.settle()
    fit.refit_all(rng, sweeps=1)
    fit.settle()
