"""Checks of arguments, with errors that name the argument."""

import pickle
import random
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from evoens._memory import available_memory
from evoens._types import Array, Model, Seed

T = TypeVar("T")

_TRIVIAL_BYTES = 2**24  # less than this is not worth asking the system about


def check_name(argument: str, name: object, names: Iterable[str]) -> None:
    names = list(names)
    if not isinstance(name, str) or name not in names:
        raise ValueError(f"unknown {argument} {name!r:.60}; choose from {', '.join(names)}")


def check_switch(argument: str, value: object) -> None:
    if value not in (None, True, False):
        raise ValueError(f"{argument} must be True, False or None, got {value!r}")


def look_up(argument: str, name: str, table: Mapping[str, T]) -> T:
    check_name(argument, name, table)
    return table[name]


def check_count(argument: str, value: object, most: int | None = None, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{argument} must be a whole number, got {value!r}")
    count = int(value)
    if count < least or (most is not None and count > most):
        limits = f"at least {least}" if most is None else f"from {least} to {most}"
        raise ValueError(f"{argument} must be {limits}, got {count}")
    return count


def check_positive(argument: str, value: object, most: float = np.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number, got {value!r}")
    if not 0 < float(value) <= most:
        limit = "" if most == np.inf else f" and at most {most:g}"
        raise ValueError(f"{argument} must be above 0{limit}, got {value}")
    return float(value)


def check_amounts(argument: str, values: ArrayLike, length: int) -> Array:
    """Weights or costs: `length` finite numbers, none negative and not all zero."""
    amounts = np.array(values, dtype=float)
    if amounts.shape != (length,):
        raise ValueError(f"{argument} must have shape ({length},), got {amounts.shape}")
    if not np.isfinite(amounts).all() or (amounts < 0).any():
        raise ValueError(f"{argument} must be finite and not negative")
    if not amounts.any():
        raise ValueError(f"{argument} must not be all zero")
    return amounts


def check_shares(argument: str, values: ArrayLike | None, length: int) -> Array:
    """The amounts scaled to sum to 1; equal shares for None."""
    amounts = np.ones(length) if values is None else check_amounts(argument, values, length)
    shares: Array = amounts / amounts.sum()
    return shares


def check_memory(what: str, n_bytes: int) -> None:
    if n_bytes > _TRIVIAL_BYTES and n_bytes > (available := available_memory()):
        raise ValueError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and the limit is the "
            f"{available / 1e9:,.1f} GB of memory available; use fewer rows or members"
        )


def make_rng(random_state: Seed) -> np.random.Generator:
    """A generator that never touches the global ones, even for None."""
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_count("random_state", random_state, least=0)
    return np.random.default_rng(random_state)


def global_random_state() -> bytes:
    """The state of Python's and NumPy's global generators, to compare with a later one."""
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


def unseeded(model: Model) -> list[str]:
    """The `random_state` parameters, nested ones too, that the user has left open."""
    settings = model.get_params().items()
    return [key for key, value in settings if key.endswith("random_state") and value is None]


def draw_seed(rng: np.random.Generator) -> int:
    """A seed for scikit-learn, which takes no Generator."""
    return int(rng.integers(2**31))
