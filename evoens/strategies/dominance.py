"""Ranking rows of costs, where lower is better and values that differ by rounding are ties."""

import moocore
import numpy as np

from evoens._ties import merge_ties
from evoens._types import Array

_ROUNDING_BITS = 12  # the last of a float's 52, which leaves about twelve digits


def drop_rounding(costs: Array) -> Array:
    """The costs to about twelve digits. Unlike `merge_ties`, it treats each value by itself."""
    bits = np.ascontiguousarray(costs, dtype=float).view(np.int64)
    rounded = (bits + (1 << (_ROUNDING_BITS - 1))) & -(1 << _ROUNDING_BITS)
    return rounded.view(float)


def is_non_dominated(costs: Array) -> Array:
    """Which rows no other row dominates. Equal rows do not dominate each other."""
    if len(costs) < 2:
        return np.ones(len(costs), dtype=bool)
    if costs.shape[1] == 1:
        return np.asarray(costs[:, 0] == costs.min())
    return np.asarray(moocore.is_nondominated(costs, keep_weakly=True))


def pareto_ranks(costs: Array) -> Array:
    """The number of each row's front, from 0 for the non-dominated rows."""
    if costs.shape[1] == 1 or len(costs) < 2:
        return np.unique(costs[:, 0], return_inverse=True)[1]
    ranks: Array = moocore.pareto_rank(costs)
    return np.asarray(ranks - ranks.min())  # older versions of moocore count from 1


def ranking(costs: Array) -> Array:
    """The order by the first column, then the next."""
    return np.lexsort([merge_ties(column) for column in costs.T[::-1]])


def front(costs: Array) -> Array:
    """The indices of the non-dominated rows, in the order of `ranking`."""
    if len(costs) < 2:
        return np.arange(len(costs))
    merged = np.column_stack([merge_ties(column) for column in costs.T])
    order = np.lexsort(merged.T[::-1])
    return np.compress(is_non_dominated(merged)[order], order)


def crowding_distances(costs: Array) -> Array:
    """How far apart each row's neighbours are, summed over objectives (Deb et al. 2002)."""
    distances = np.zeros(len(costs))
    for column in costs.T:
        order = column.argsort(kind="stable")
        ordered = column[order]
        if extent := ordered[-1] - ordered[0]:
            distances[order[1:-1]] += (ordered[2:] - ordered[:-2]) / extent
            distances[order[0]] = distances[order[-1]] = np.inf
    return distances
