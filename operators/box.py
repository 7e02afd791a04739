"""The space whose genes are real numbers."""

import numpy as np
from numpy.typing import ArrayLike

from evoens._types import Array
from evoens.operators import vectors
from evoens.operators.space import Space, check_shape, flatten

_LARGEST_STEP = 0.5  # of a gene's range


class Box(Space):
    """Real numbers, each between a lower and an upper bound.

    Mutation adds normal noise to a few genes, in proportion to their ranges. Crossover blends the
    parents. A gene that either would push past a bound is reflected back.

    Parameters
    ----------
    lower, upper : float or array-like
        The bounds, for all genes or for each. They must be finite, and `lower` below `upper`.
    shape : int or tuple of int, optional
        The number of genes, or their shape. By default that of the bounds.

    Examples
    --------
    >>> from evoens.operators import Box
    >>> Box(0, 1, 3).upper
    array([1., 1., 1.])
    >>> Box([0, -5], [1, 5]).shape
    (2,)
    """

    continuous = True

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, shape: int | tuple[int, ...] | None = None
    ) -> None:
        if shape is None:
            shape = max(np.shape(lower), np.shape(upper), key=len) or 1
        self.shape, self.dtype = check_shape("shape", shape), np.dtype(float)
        self.lower = _check_bound("lower", lower, self.shape)
        self.upper = _check_bound("upper", upper, self.shape)
        if (self.lower >= self.upper).any():
            raise ValueError("lower must be below upper for every gene")

    def __repr__(self) -> str:
        shape = self.shape[0] if len(self.shape) == 1 else self.shape
        return f"{type(self).__name__}({_show(self.lower)}, {_show(self.upper)}, {shape})"

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.lower, self.upper, (n, *self.shape))

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        genomes = self._check(genomes)
        steps = vectors.mutate(np.zeros_like(flatten(genomes)), rng, _LARGEST_STEP)
        return self._reflect(genomes + steps.reshape(genomes.shape) * (self.upper - self.lower))

    def crossover(self, a: Array, b: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        first, second = vectors.crossover(self._check(a), self._check(b), rng)
        return self._reflect(first), self._reflect(second)

    def violation(self, genomes: Array) -> Array:
        outside = np.abs(genomes - self.clip(genomes)) / (self.upper - self.lower)
        amounts: Array = flatten(outside).sum(axis=1)
        return amounts

    def clip(self, genomes: Array) -> Array:
        clipped: Array = np.clip(self._check(genomes), self.lower, self.upper)
        return clipped

    def _reflect(self, genomes: Array) -> Array:
        """Clipping alone would pile genes up on the bounds."""
        return self.clip(2 * self.clip(genomes) - genomes)


def _check_bound(argument: str, bound: ArrayLike, shape: tuple[int, ...]) -> Array:
    try:
        bounds = np.broadcast_to(np.asarray(bound, dtype=float), shape).copy()
    except (TypeError, ValueError):
        raise ValueError(f"{argument} must be a number, or numbers of shape {shape}") from None
    if not np.isfinite(bounds).all():
        raise ValueError(f"{argument} must be finite")
    return bounds


def _show(bounds: Array) -> str:
    if bounds.min() == bounds.max():
        return f"{bounds.min():g}"
    return np.array2string(bounds.ravel(), separator=", ", threshold=6)
