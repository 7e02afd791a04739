"""The weights that a choice of members stands for."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._types import Array
from evoens.pool import Pool

Path: TypeAlias = Iterator[Array]  # weights at one size after another, in any scale


def equal_weights(pool: Pool, members: ArrayLike) -> Array:
    weights = np.zeros(len(pool))
    weights[np.asarray(members)] = 1
    return weights


def own_weights(pool: Pool, members: ArrayLike) -> Array:
    """The members with the weights that their ensemble gave them, as AdaBoost does."""
    kept = equal_weights(pool, members)
    return kept * pool.weights if pool.weights[kept > 0].all() else kept


def in_order(pool: Pool, order: Iterable[int]) -> Path:
    """Ever longer beginnings of an order, with the members' own weights."""
    kept = np.zeros(len(pool), dtype=bool)
    for member in order:
        kept[member] = True
        yield own_weights(pool, kept)
