"""The numba decorator and the random numbers that the compiled kernels share."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from evoens._types import Array

F = TypeVar("F", bound=Callable[..., object])


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, except that a fault in it costs a compilation and not the run."""

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            self._warn("is damaged, so kernels are being compiled again")
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # saving first reads the index, which may be damaged too
            self._warn("cannot be written, so every process will compile its kernels")

    def _warn(self, fault: str) -> None:
        message = (
            f"numba's cache in {self.cache_path} {fault}; NUMBA_CACHE_DIR names another folder"
        )
        if message not in _warned:  # numba resets Python's own record of what has been shown
            _warned.add(message)
            warnings.warn(message, stacklevel=2)


_warned: set[str] = set()


def kernel(function: F, **options: object) -> F:
    """Compile on first call; keep the machine code on disk if any cache folder is writable."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # there is no such folder
        compiled._cache = _ForgivingCache(function)
    return cast(F, compiled)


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
    return rng.bit_generator.random_raw(1)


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
