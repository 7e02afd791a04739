"""The three-class waveforms of Breiman, Friedman, Olshen and Stone (1984, section 2.6.2)."""

import numpy as np

from evoens._types import Array

POSITIONS = np.arange(1, 22)
HEIGHT = 6
PEAKS_OF_CLASS = np.array([(7, 15), (7, 11), (11, 15)])


def make_waveform(n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row mixes its class's two triangular waves in a random ratio, and adds unit noise."""
    y = rng.integers(len(PEAKS_OF_CLASS), size=n)
    distances = np.abs(POSITIONS - PEAKS_OF_CLASS[y, :, None])
    first, second = np.maximum(HEIGHT - distances, 0).transpose(1, 0, 2)
    share = rng.random((n, 1))
    return share * first + (1 - share) * second + rng.normal(size=first.shape), y
