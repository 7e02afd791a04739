"""Real vectors, unbounded and of about unit scale."""

import numpy as np

from evoens._checks import check_count, check_positive
from evoens._types import Array

__all__ = ["crossover", "mutate", "sample"]


def sample(n: int, length: int, rng: np.random.Generator) -> Array:
    """Draw standard normal vectors.

    Parameters
    ----------
    n : int
        How many.
    length : int
        The number of genes.
    rng : numpy.random.Generator
        The source of all randomness.

    Returns
    -------
    ndarray of shape (n, length)
        The vectors.
    """
    return rng.standard_normal((n, check_count("length", length)))


def mutate(genomes: Array, rng: np.random.Generator, scale: float = 3.0) -> Array:
    """Add normal noise to one gene, and to each other with probability 2 / length.

    Each child draws its own step, log-uniformly from scale / 100 to scale, so that the same
    operator both explores and refines.

    Parameters
    ----------
    genomes : ndarray of shape (n, length)
        The parents.
    rng : numpy.random.Generator
        The source of all randomness.
    scale : float, default=3.0
        The largest standard deviation of the noise.

    Returns
    -------
    ndarray
        One child of each genome.
    """
    n, length = genomes.shape
    changed = rng.random((n, length)) < 2 / length
    changed[np.arange(n), rng.integers(length, size=n)] = True
    steps = check_positive("scale", scale) * 100.0 ** -rng.random(n)
    children = genomes.astype(float)
    children[changed] += steps.repeat(changed.sum(axis=1)) * rng.standard_normal(changed.sum())
    return children


def crossover(a: Array, b: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Blend each gene: the children lie between the parents, or up to half their gap outside.

    Parameters
    ----------
    a, b : ndarray
        The first and the second parent of each pair.
    rng : numpy.random.Generator
        The source of all randomness.

    Returns
    -------
    tuple of two ndarrays
        The first and the second child of each pair.
    """
    shift = rng.uniform(-0.5, 1.5, a.shape) * (b - a)
    return a + shift, b - shift
