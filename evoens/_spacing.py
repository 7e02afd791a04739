"""A few positions that stand for many, with no random draw."""

import numpy as np

from evoens._types import Array


def evenly_spaced(length: int, at_most: int) -> Array:
    """Distinct positions from the first to the last."""
    return np.unique(np.linspace(0, length - 1, at_most).astype(int))
