"""Comparisons in which values that differ only by rounding are equal."""

import numpy as np

from evoens._types import Array

ROUNDING = 1e-12


def tied(a: Array, b: Array) -> Array:
    close: Array = np.abs(a - b) <= ROUNDING * np.abs(b)
    return close


def first_highest(values: Array) -> int:
    """The lowest index among the highest values."""
    return int(tied(values, values.max()).argmax())


def merge_ties(values: Array) -> Array:
    """A copy of a vector in which values that are tied are identical."""
    order = np.argsort(values)
    ordered = values[order]
    starts = np.ones(len(values), dtype=bool)
    starts[1:] = ~tied(ordered[1:], ordered[:-1])
    merged = np.empty_like(values)
    merged[order] = ordered[starts][np.cumsum(starts) - 1]
    return merged
