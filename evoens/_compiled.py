"""The numba decorator and the random numbers that the compiled kernels share."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from evoens._types import Array

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F, **options: object) -> F:
    """Compile on first call; keep the machine code on disk if any cache folder is writable."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(function, cache=True, **options))
    except RuntimeError:
        return cast(F, numba.njit(function, **options))


def summing_kernel(function: F) -> F:
    """A kernel that may reorder its sums and products, so that they vectorise.

    No kernel may call it. Each caller would hold a copy with an order of its own, and which copy
    runs depends on what a process compiled and what it loaded.
    """
    return kernel(function, fastmath={"reassoc", "nsz"})


def inlined_kernel(function: F) -> F:
    """A kernel for an inner loop, where passing it arrays would cost more than its work."""
    return kernel(function, inline="always")


def stream_from(rng: np.random.Generator) -> Array:
    """A kernel's random state. Handing numba the Generator itself costs more than a mutation."""
    return rng.integers(2**64, size=1, dtype=np.uint64)


@kernel
def uniform(stream: Array) -> float:
    """The next number in [0, 1) of a SplitMix64 stream (Steele, Lea and Flood, 2014)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    z = stream[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def below(stream: Array, n: int) -> int:
    return int(uniform(stream) * n)


@kernel
def draw_next(stream: Array, items: Array, start: int, stop: int) -> int:
    """Move a random one of items[start:stop] to `start` and return it: one step of a shuffle."""
    pick = start + below(stream, stop - start)
    items[start], items[pick] = items[pick], items[start]
    item: int = items[start]
    return item
