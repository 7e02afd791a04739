"""The copy of a pool that a search works on: some of its rows, with the models in a set order."""

import math

import numpy as np

from evoens._types import Array
from evoens.pool import Pool, effective_rows

ROWS_OF_A_FOLD = 20_000  # more hardly move a summary
ENOUGH_OF_A_CLASS = 1_000
_LARGE = 2**23  # entries of a copy that is worth halving


def canonical_order(pool: Pool) -> Array:
    """An order of the models that depends on what they predict, and not on how they were listed.

    Ties, rounding and random draws all follow the order. It reads no label.
    """
    entries = pool.stored[..., 1] if pool.n_classes == 2 and not pool.positive_only else pool.stored
    irregular = np.sqrt(np.arange(2, entries[0].size + 2)).reshape(entries[0].shape) % 1
    irregular *= pool.row_shares.reshape(-1, *[1] * (irregular.ndim - 1))
    fingerprints = [(irregular * own).sum() for own in entries]
    costs = np.zeros(len(pool)) if pool.costs is None else pool.costs
    names = [str(name) for name in pool.names or [""] * len(pool)]
    return np.lexsort([np.array(names), costs, np.array(fingerprints)])


def take(pool: Pool, rows: Array, models: Array) -> Pool:
    """These rows of these models, in one copy. A large one is float32 if that is precise enough."""
    shape = len(models), len(rows), *pool.stored.shape[2:]
    is_precise = pool.classes is not None or abs(pool.targets).max() < 1e3 * pool.targets.std()
    stored = np.empty(shape, np.float32 if math.prod(shape) > _LARGE and is_precise else float)
    for own, model in zip(stored, models, strict=True):
        own[:] = pool.stored[model].take(rows, axis=0)
    taken = pool._with_predictions(pool.stored[:1]).take_rows(rows)._with_predictions(stored)
    taken.costs = None if pool.costs is None else pool.costs[models]
    return taken


def sample_rows(
    pool: Pool,
    rows: Array,
    enough: int,
    rng: np.random.Generator,
    of_a_class: int = ENOUGH_OF_A_CLASS,
) -> Array:
    """About `enough` of the rows; more if a class is rare or the rows' weights are uneven."""
    share = enough / len(rows)
    if pool.classes is not None:
        counts = np.bincount(pool.targets[rows])
        share = max(share, of_a_class / counts[counts > 0].min())
    if pool.sample_weight is not None:
        share *= pool.n_rows / effective_rows(pool)
    return rows if share >= 1 else rows[rng.random(len(rows)) < share]
