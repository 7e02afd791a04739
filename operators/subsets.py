"""Subsets. A genome is booleans with `size` ones, or with any number but none if `size` is None.

The subset lies along the last axis, so a genome may also hold one subset per member.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_count, check_positive
from evoens._compiled import below, kernel, stream_from, uniform
from evoens._types import Array

__all__ = ["crossover", "mutate", "sample"]


def sample(
    n: int | tuple[int, ...], length: int, rng: np.random.Generator, size: int | None = None
) -> Array:
    """Draw random subsets. A free size is drawn uniformly.

    Parameters
    ----------
    n : int or tuple of int
        How many, or the shape of the batch.
    length : int
        The number of items.
    rng : numpy.random.Generator
        The source of all randomness.
    size : int, optional
        How many items a subset keeps. By default any number but none.

    Returns
    -------
    ndarray of shape (..., length)
        Booleans that mark the items kept.
    """
    shape = (n,) if isinstance(n, int | np.integer) else n
    length = check_count("length", length)
    free = rng.integers(1, length + 1, (*shape, 1))
    sizes = free if size is None else check_count("size", size, most=length)
    chosen: Array = (
        rng.permuted(np.broadcast_to(np.arange(length), (*shape, length)), axis=-1) < sizes
    )
    return chosen


def mutate(
    genomes: ArrayLike, rng: np.random.Generator, size: int | None = None, rate: float | None = None
) -> Array:
    """Flip bits at random, then add or drop random items to restore the size.

    Parameters
    ----------
    genomes : array-like of bool
        The parents.
    rng : numpy.random.Generator
        The source of all randomness.
    size : int, optional
        How many items a subset keeps. By default any number but none.
    rate : float, optional
        The chance of each flip. By default 2 / length, but at most 1/2.

    Returns
    -------
    ndarray
        One child of each genome.
    """
    children = np.array(genomes, dtype=bool, order="C")
    rate = min(0.5, 2 / children.shape[-1]) if rate is None else check_positive("rate", rate, 1)
    return _vary(children, rng, size, rate)


def crossover(
    a: Array, b: Array, rng: np.random.Generator, size: int | None = None
) -> tuple[Array, Array]:
    """Keep the items that the parents share, and deal the others out between two children.

    Parameters
    ----------
    a, b : ndarray
        The first and the second parent of each pair.
    rng : numpy.random.Generator
        The source of all randomness.
    size : int, optional
        How many items a subset keeps. By default any number but none.

    Returns
    -------
    tuple of two ndarrays
        The first and the second child of each pair.
    """
    a, b = np.asarray(a, dtype=bool), np.asarray(b, dtype=bool)
    lots = rng.random(a.shape, dtype=np.float32)
    if size is None:
        from_first = (a & b) | ((a ^ b) & (lots < 0.5))
    else:
        lots -= a.view(np.int8) + b.view(np.int8)  # shared items come first, then one parent's
        from_first = lots <= np.sort(lots)[..., check_count("size", size, a.shape[-1]) - 1, None]
    first, second = _vary(np.array([from_first, from_first ^ a ^ b]), rng, size, 0.0)
    return first, second


def _vary(genomes: Array, rng: np.random.Generator, size: int | None, rate: float) -> Array:
    length = check_count("a subset's length", genomes.shape[-1])
    least, most = (1, length) if size is None else (check_count("size", size, most=length),) * 2
    _flip_and_restore(genomes.reshape(-1, length), rate, least, most, stream_from(rng))
    return genomes


@kernel
def _flip_and_restore(subsets: Array, rate: float, least: int, most: int, stream: Array) -> None:
    length, log_stay = subsets.shape[1], math.log1p(-rate)
    for s in range(len(subsets)):
        position, count = -1.0, np.int32(0)
        for i in range(length):
            count = np.int32(count + subsets[s, i])  # narrow, so that more are added at once
        while rate > 0:  # jump from flip to flip, by geometric steps
            position += 1 + np.floor(math.log(1 - uniform(stream)) / log_stay)
            if position >= length:
                break
            subsets[s, int(position)] ^= True
            count += 1 if subsets[s, int(position)] else -1
        while not least <= count <= most:
            i = below(stream, length)
            if subsets[s, i] == (count > most):
                subsets[s, i] ^= True
                count += 1 if subsets[s, i] else -1
