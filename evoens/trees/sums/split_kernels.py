"""Compiled steps that route binned rows through small trees and look for better splits.

`bins` has shape (columns, rows). A split sends left the bins whose bits are set in its mask, and
bin 0 holds the missing values. A tree's nodes are in preorder: the subtree of `node` is
`node:end[node]`, its left child is `node + 1`, and its right child is `end[node + 1]`.

An array with an entry for each *cut* has shape (columns, 2, N_BINS): by whether missing values go
with the higher numbers, and by the last bin below the cut. A category column's entries are alike.
"""

import numpy as np

from evoens._compiled import kernel
from evoens._types import Array

N_BINS = 63  # so that a mask is a positive int64

# What a scan keeps for each node and cut: the totals below the cut; what the old leaves explain
# below and above it; and what all would explain if the new leaf lay below or above it.
_WEIGHT, _TARGET, _BELOW, _ABOVE, _NEW_BELOW, _NEW_ABOVE = range(6)


@kernel
def subtree_ends(feature: Array) -> Array:
    """Where each node's subtree ends. A leaf has a negative feature."""
    end = np.empty(len(feature), dtype=np.int64)
    for node in range(len(feature) - 1, -1, -1):
        end[node] = node + 1 if feature[node] < 0 else end[end[node + 1]]
    return end


@kernel
def descend(bins: Array, feature: Array, mask: Array, end: Array, top: int, at: Array) -> None:
    """Move each row that is `at` a node in the subtree of `top` down to its leaf.

    One pass over all rows for each split has no branches, and beats following each row's path.
    """
    for node in range(top, end[top]):
        if feature[node] >= 0:
            column, left_bins = bins[feature[node]], np.uint64(mask[node])
            here, left, right = np.uint8(node), np.uint8(node + 1), np.uint8(end[node + 1])
            for row in range(len(at)):
                child = left if (left_bins >> np.uint64(column[row])) & np.uint64(1) else right
                at[row] = child if at[row] == here else at[row]


@kernel
def add_leaf_values(score: Array, leaf: Array, value: Array) -> None:
    """`score += value[leaf]`."""
    for row in range(len(leaf)):
        score[row] += value[leaf[row]]


@kernel
def add_by_pair(sums: Array, first: Array, second: Array, a: Array, b: Array) -> None:
    """Add each row's `a` and `b` to the two numbers at `sums[first[row], second[row]]`."""
    for row in range(len(first)):
        sums[first[row], second[row], 0] += a[row]
        sums[first[row], second[row], 1] += b[row]


@kernel
def add_by_leaf(sums: Array, leaf: Array, a: Array, b: Array) -> None:
    """Add each row's `a` and `b` to the two numbers at `sums[leaf[row]]`."""
    for row in range(len(leaf)):
        sums[leaf[row], 0] += a[row]
        sums[leaf[row], 1] += b[row]


@kernel
def leaf_totals(leaves: Array, places: Array, per_row: Array, n: int) -> Array:
    """The sum of `per_row` in each of the `n` leaves of several trees; see `leaf_overlaps`."""
    totals = np.zeros(n)
    for row in range(len(per_row)):
        for tree in range(len(leaves)):
            totals[places[tree, leaves[tree, row]]] += per_row[row]
    return totals


@kernel
def leaf_overlaps(leaves: Array, places: Array, hessian: Array, n: int) -> Array:
    """The Hessian of the loss in the `n` leaf values of several trees.

    `leaves[tree, row]` is a node, and `places[tree, node]` is its place among the `n`.
    """
    overlaps = np.zeros((n, n))
    place = np.empty(len(leaves), dtype=np.uint32)
    for row in range(len(hessian)):
        for tree in range(len(leaves)):
            place[tree] = places[tree, leaves[tree, row]]
            for earlier in range(tree + 1):
                overlaps[place[tree], place[earlier]] += hessian[row]
    for i in range(n):
        for j in range(i):
            overlaps[j, i] = overlaps[i, j]
    return overlaps


@kernel
def order_bins(keys: Array, order: Array) -> None:
    """Fill `order` with the bins by rising key. It compiles far faster than `np.argsort`."""
    for new in range(len(order)):
        place = new
        while place and keys[order[place - 1]] > keys[new]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = new


@kernel
def scan_insertions(
    sums: Array,
    end: Array,
    top: int,
    order: Array,
    direction: int,
    ridge: float,
    worth: Array,
    work: Array,
    gain: Array,
    mask: Array,
) -> None:
    """For each node under `top`, the best cut of `order` at which to send rows to a new leaf.

    `sums[leaf, bin]` holds the rows' total weight and weighted target. A leaf with totals W and T
    explains T^2 / (W + ridge), and the gain is the rise in what all leaves explain. `mask` gets the
    bins of the new leaf, which may be either side of the cut. A cut is passed over if the step
    across it would go against `direction`. Its gain is multiplied by the `worth` of the last bin
    below it.
    """
    n = len(order)
    for node in range(end[top] - 1, top - 1, -1):
        if end[node] == node + 1:
            all_weight = all_target = 0.0
            for cut in range(n):
                all_weight += sums[node, order[cut], 0]
                all_target += sums[node, order[cut], 1]
                work[node, _WEIGHT, cut], work[node, _TARGET, cut] = all_weight, all_target
            for cut in range(n):
                weight, target = work[node, _WEIGHT, cut], work[node, _TARGET, cut]
                work[node, _BELOW, cut] = target**2 / (weight + ridge)
                work[node, _ABOVE, cut] = (all_target - target) ** 2 / (all_weight - weight + ridge)
        else:
            left, right = node + 1, end[node + 1]
            for part in range(_NEW_BELOW):
                for cut in range(n):
                    work[node, part, cut] = work[left, part, cut] + work[right, part, cut]

        # The divisions have a loop of their own, with no branch, so that they vectorise.
        all_weight, all_target = work[node, _WEIGHT, n - 1], work[node, _TARGET, n - 1]
        for cut in range(n):
            weight, target = work[node, _WEIGHT, cut], work[node, _TARGET, cut]
            upper = (all_target - target) ** 2 / (all_weight - weight + ridge)
            work[node, _NEW_BELOW, cut] = target**2 / (weight + ridge) + work[node, _ABOVE, cut]
            work[node, _NEW_ABOVE, cut] = work[node, _BELOW, cut] + upper

        before, best, best_mask, lower_bins = work[node, _BELOW, n - 1], 0.0, 0, 0
        for cut in range(n - 1):
            lower_bins |= 1 << order[cut]
            new_below, new_above = work[node, _NEW_BELOW, cut], work[node, _NEW_ABOVE, cut]
            cut_gain = (max(new_below, new_above) - before) * worth[order[cut]]
            if cut_gain <= best:
                continue
            if direction:
                weight, target = work[node, _WEIGHT, cut], work[node, _TARGET, cut]
                upper_mean = (all_target - target) / (all_weight - weight + ridge)
                if direction * (upper_mean - target / (weight + ridge)) < 0:
                    continue
            best, best_mask = cut_gain, lower_bins
            if new_above > new_below:
                best_mask = lower_bins ^ ((1 << n) - 1)
        gain[node], mask[node] = best, best_mask


@kernel
def best_insertions(
    bins: Array,
    columns: Array,
    n_bins: Array,
    is_category: Array,
    has_missing: Array,
    directions: Array,
    end: Array,
    leaf: Array,
    weight: Array,
    target: Array,
    ridge: float,
    penalties: Array,
    worth: Array,
) -> tuple[Array, Array, Array]:
    """Each node's best gain, column and mask for a split above it that leads to a new leaf.

    Above a leaf this is an ordinary split. `target` is already multiplied by `weight`. The gains
    are multiplied by the `worth` of their cut, and net of each column's penalty.
    """
    n = len(end)
    best_gain, best_column, best_mask = np.zeros(n), np.zeros(n, np.int64), np.zeros(n, np.int64)
    gain, mask = np.zeros(n), np.zeros(n, np.int64)
    sums, work, keys = np.zeros((n, N_BINS, 2)), np.empty((n, 6, N_BINS)), np.zeros(N_BINS)
    for column in columns:
        order = np.zeros(n_bins[column], np.int64)
        for node in range(n):
            if end[node] == node + 1:
                for b in range(len(order)):
                    sums[node, b, 0] = sums[node, b, 1] = 0.0
        add_by_pair(sums, leaf, bins[column], weight, target)
        # Categories are ordered afresh under each node. Numbers have one order for the whole
        # tree, or two if missing values can go first or last.
        for attempt in range(n if is_category[column] else 1 + has_missing[column]):
            top = attempt if is_category[column] else 0
            for b in range(len(order)):
                if is_category[column]:
                    bin_weight, bin_target = ridge, 0.0
                    for node in range(top, end[top]):
                        bin_weight += sums[node, b, 0]
                        bin_target += sums[node, b, 1]
                    keys[b] = bin_target / bin_weight
                else:
                    keys[b] = N_BINS * attempt if b == 0 else b
            order_bins(keys, order)
            direction, of_cuts = directions[column], worth[column, min(attempt, 1)]
            scan_insertions(sums, end, top, order, direction, ridge, of_cuts, work, gain, mask)
            for node in range(top, end[top]):
                if gain[node] - penalties[column] > best_gain[node]:
                    best_gain[node], best_column[node] = gain[node] - penalties[column], column
                    best_mask[node] = mask[node]
    return best_gain, best_column, best_mask


@kernel
def best_split(
    bins: Array,
    columns: Array,
    n_bins: Array,
    is_category: Array,
    rows: Array,
    saving: Array,
    charges: Array,
) -> tuple[float, int, int]:
    """The total, column and mask of the split whose left rows have the largest total `saving`.

    The total is net of the cut's entry in `charges`.
    """
    best, best_column, best_mask = -np.inf, 0, 0
    for column in columns:
        sums, values, n = np.zeros(N_BINS), bins[column], n_bins[column]
        for i in range(len(rows)):
            sums[values[rows[i]]] += saving[i]
        # Each category takes the side that suits it.
        free_total, free_mask, ordered_total = 0.0, 0, 0.0
        first_ordered = n if is_category[column] else 1
        for b in range(1, n):
            if b >= first_ordered:
                ordered_total += sums[b]
            elif sums[b] > 0:
                free_total, free_mask = free_total + sums[b], free_mask | 1 << b
        lower_total, lower_bins, ordered_bins = 0.0, 0, (1 << n) - (1 << first_ordered)
        for cut in range(first_ordered, n + 1):
            for lower_is_left in True, False:
                side = lower_bins if lower_is_left else ordered_bins ^ lower_bins
                side_total = lower_total if lower_is_left else ordered_total - lower_total
                for missing_is_left in False, True:
                    total = free_total + side_total + missing_is_left * sums[0]
                    total -= charges[column, int(lower_is_left != missing_is_left), cut - 1]
                    if total > best:
                        best, best_column = total, column
                        best_mask = free_mask | side | int(missing_is_left)
            if cut < n:
                lower_total, lower_bins = lower_total + sums[cut], lower_bins | 1 << cut
    return best, best_column, best_mask
