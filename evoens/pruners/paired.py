"""Pruners that choose pairs of members."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.measures import member_errors, pairwise
from evoens.measures.scorers import VoteScorer, check_pairs
from evoens.pool import Pool
from evoens.pruners.paths import Path, equal_weights, in_order, own_weights

_DECIMALS = 11  # values that agree this far are ties


def kappa(pool: Pool, rng: np.random.Generator) -> Path:
    return in_order(pool, np.concatenate(_newcomers(pool, "kappa")))


def adp(pool: Pool, rng: np.random.Generator) -> Path:
    """Add pairs in ascending Q for as long as each makes the vote more accurate."""
    scorer, error = VoteScorer(pool), np.inf
    members: list[int] = []
    for pair in _newcomers(pool, "q_statistic"):
        weights = equal_weights(pool, [*members, *pair])
        previous, error = error, scorer.errors(weights[None] / weights.sum())[0]
        if error >= previous - ROUNDING:
            return
        for member in pair:
            members.append(member)
            yield equal_weights(pool, members)


def kappa_hull(pool: Pool, size: int | None, rng: np.random.Generator) -> Array:
    """The members of the pairs on the convex hull of the kappa-error diagram, whatever `size`."""
    if len(pool) == 1:
        return pool.weights
    check_pairs(len(pool), matrices=10)
    pairs = np.column_stack(np.triu_indices(len(pool), 1))
    errors = member_errors(pool, "zero_one")[pairs].mean(axis=1)
    points = np.column_stack([pairwise(pool, "kappa")[*pairs.T], errors])
    _, firsts = np.unique(points.round(_DECIMALS), axis=0, return_index=True)
    try:
        corners = firsts[ConvexHull(points[firsts]).vertices]
    except QhullError:  # the points are in a line, whose ends are its hull
        corners = firsts[[0, -1]]
    return own_weights(pool, pairs[corners].ravel())


def _newcomers(pool: Pool, measure: str) -> list[Array]:
    """The members that each pair adds, in ascending order of a measure, more accurate first."""
    check_pairs(len(pool), matrices=10)
    values = pairwise(pool, measure).round(_DECIMALS)
    if len(pool) == 1:
        return [np.array([0])]
    pairs = np.column_stack(np.triu_indices(len(pool), 1))
    pairs = pairs[np.argsort(values[*pairs.T], kind="stable")]
    errors = member_errors(pool, "zero_one").round(_DECIMALS)[pairs]
    sequence = np.where(errors[:, [1]] < errors[:, [0]], pairs[:, ::-1], pairs).ravel()
    firsts = np.sort(np.unique(sequence, return_index=True)[1])
    return np.split(sequence[firsts], np.flatnonzero(np.diff(firsts // 2)) + 1)
