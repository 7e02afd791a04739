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
    """Subsets of `length` items, of shape (*n, length). A free size is drawn uniformly."""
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
    """Flip each bit with probability `rate`, then add or drop random items to restore the size.

    The rate defaults to 2 / length, but at most 1/2.
    """
    children = np.array(genomes, dtype=bool, order="C")
    rate = min(0.5, 2 / children.shape[-1]) if rate is None else check_positive("rate", rate, 1)
    return _vary(children, rng, size, rate)


def crossover(
    a: Array, b: Array, rng: np.random.Generator, size: int | None = None
) -> tuple[Array, Array]:
    """Keep the items that the parents share, and deal the others out between two children."""
    if size is None:
        first = np.where(rng.random(a.shape) < 0.5, a, b)
    else:
        keys = np.where(a ^ b, rng.random(a.shape), 2.0 - 3.0 * a)
        first = keys <= np.sort(keys)[..., [check_count("size", size, a.shape[-1]) - 1]]
    second = first ^ a ^ b
    return _vary(first.copy(), rng, size, 0.0), _vary(second.copy(), rng, size, 0.0)


def _vary(genomes: Array, rng: np.random.Generator, size: int | None, rate: float) -> Array:
    length = check_count("a subset's length", genomes.shape[-1])
    least, most = (1, length) if size is None else (check_count("size", size, most=length),) * 2
    _flip_and_restore(genomes.reshape(-1, length), rate, least, most, stream_from(rng))
    return genomes


@kernel
def _flip_and_restore(subsets: Array, rate: float, least: int, most: int, stream: Array) -> None:
    length = subsets.shape[1]
    for s in range(len(subsets)):
        position = -1.0
        while rate > 0:  # jump from flip to flip, by geometric steps
            position += 1 + np.floor(math.log(1 - uniform(stream)) / math.log1p(-rate))
            if position >= length:
                break
            subsets[s, int(position)] ^= True
        count = 0
        for i in range(length):
            count += subsets[s, i]
        while not least <= count <= most:
            i = below(stream, length)
            if subsets[s, i] == (count > most):
                subsets[s, i] ^= True
                count += 1 if subsets[s, i] else -1
