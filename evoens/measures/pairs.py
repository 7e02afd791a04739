"""Statistics of every pair of members, as (members, members) matrices."""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import entr

from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.measures import kernels
from evoens.measures.scorers import blocks, check_pairs, products
from evoens.pool import Pool

_FEW_CLASSES = 5  # beyond this, counting pairs of labels beats a product per pair of classes


def ratio(numerator: Array, denominator: Array, undefined: float) -> Array:
    defined = np.abs(denominator) > ROUNDING
    return np.where(defined, numerator / np.where(defined, denominator, 1), undefined)


def double_fault(pool: Pool) -> Array:
    return _both(pool, lambda rows: pool.labels[:, rows] != pool.targets[rows])


def disagreement(pool: Pool) -> Array:
    _, first_only, second_only, _ = _outcomes(pool)
    return np.asarray(first_only + second_only)


def q_statistic(pool: Pool) -> Array:
    a, b, c, d = _outcomes(pool)
    q = np.ones_like(a)
    np.divide(a * d - b * c, a * d + b * c, out=q, where=a * d + b * c > 0)
    return q


def correlation(pool: Pool) -> Array:
    a, b, c, d = _outcomes(pool)
    return ratio(a * d - b * c, np.sqrt((a + b) * (c + d) * ((a + c) * (b + d))), 1)


def agreement(pool: Pool) -> Array:
    check_pairs(len(pool), matrices=6)
    total = np.zeros((len(pool), len(pool)))
    for c in range(pool.n_classes):
        total += _both(pool, _predicts(pool, c))
    return total


def label_disagreement(pool: Pool) -> Array:
    return _snapped(1 - agreement(pool))


def kappa(pool: Pool) -> Array:
    observed, class_shares = agreement(pool), _class_shares(pool)
    chance = class_shares @ class_shares.T
    return ratio(observed - chance, 1 - chance, 1)


def nvi(pool: Pool) -> Array:
    joint = _joint_entropies(pool)
    own = joint.diagonal()
    return normalised_variation(own[:, None], own, joint)


def normalised_variation(first: Array, second: Array, joint: Array) -> Array:
    """1 - I/H from the two entropies and the joint one."""
    return _snapped(1 - ratio(first + second - joint, joint, 1)).clip(max=1)


def _joint_entropies(pool: Pool) -> Array:
    n_classes = pool.n_classes
    check_pairs(len(pool), matrices=6 + (n_classes <= _FEW_CLASSES) * n_classes**2)
    if n_classes > _FEW_CLASSES:
        return kernels.joint_entropies(pool.labels, pool.row_shares, n_classes)
    # The last class follows from the margins, so two classes need a single product.
    last, margins = n_classes - 1, _class_shares(pool)
    cells = np.empty((n_classes, n_classes, len(pool), len(pool)))
    for a, b in combinations_with_replacement(range(last), 2):
        cells[a, b] = _both(pool, _predicts(pool, a), None if a == b else _predicts(pool, b))
        cells[b, a] = cells[a, b].T
    for a in range(n_classes):
        cells[a, last] = margins[:, [a]] - cells[a, :last].sum(axis=0)
        cells[last, a] = cells[a, last].T
    entropies = np.zeros((len(pool), len(pool)))
    for cell in cells.reshape(-1, len(pool), len(pool)):
        entropies += entr(_snapped(cell))
    return (entropies + entropies.T) / 2


def _outcomes(pool: Pool) -> tuple[Array, Array, Array, Array]:
    """The shares of rows with both right, only the first, only the second, and neither."""
    check_pairs(len(pool), matrices=9)
    neither = double_fault(pool)
    wrong = neither.diagonal()
    first_only = _snapped(wrong - neither)
    return _snapped(1 + neither - (wrong[:, None] + wrong)), first_only, first_only.T, neither


def _snapped(shares: Array) -> Array:
    """Differences of shares, with what is zero but for rounding made zero."""
    return np.where(shares > ROUNDING, shares, 0.0)


def _class_shares(pool: Pool) -> Array:
    n_classes = pool.n_classes
    return np.array([np.bincount(own, pool.row_shares, n_classes) for own in pool.labels])


def _predicts(pool: Pool, label: int) -> Callable[[slice], Array]:
    return lambda rows: pool.labels[:, rows] == label


def _both(
    pool: Pool, first: Callable[[slice], Array], second: Callable[[slice], Array] | None = None
) -> Array:
    """The share of rows on which `first` holds for one member and `second` for the other."""
    # Plain counts are exact in float32, which multiplies twice as fast.
    plain = pool.sample_weight is None
    root = np.ones(pool.n_rows, dtype=np.float32) if plain else np.sqrt(pool.row_shares)
    shape = pool.labels.shape
    if second is None:
        total = products(lambda rows: first(rows) * root[rows], shape)
    else:
        total = np.zeros((len(pool), len(pool)))
        for rows in blocks(shape):
            total += (first(rows) * root[rows]) @ (second(rows) * root[rows]).T
    return total / (pool.n_rows if plain else 1)
