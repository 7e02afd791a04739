"""Stratified bit strings. A genome is (strings, rows) booleans with fixed counts per class."""

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_count, check_positive
from evoens._compiled import below, draw_next, kernel, stream_from, uniform
from evoens._types import Array

__all__ = ["Strata", "crossover"]


class Strata:
    """Strings with round(sampling_rate * rows) ones, shared among the classes.

    Parameters
    ----------
    labels : array-like of shape (rows,)
        The class of each row.
    sampling_rate : float
        The share of the rows that each string marks.

    Attributes
    ----------
    quotas : ndarray
        The ones of each class, in sorted label order.
    """

    def __init__(self, labels: ArrayLike, sampling_rate: float) -> None:
        _, self._classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if self._classes.ndim != 1:
            raise ValueError(f"labels must be one-dimensional, got shape {self._classes.shape}")
        self.quotas = _quotas(sizes, check_positive("sampling_rate", sampling_rate, most=1))
        self._rows = np.argsort(self._classes, kind="stable").astype(np.uint32)
        self._starts = np.concatenate([[0], np.cumsum(sizes)])

    def sample(self, n: int, size: int, rng: np.random.Generator) -> Array:
        """Draw random genomes.

        Parameters
        ----------
        n : int
            How many.
        size : int
            The number of strings in each.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        ndarray of shape (n, size, rows)
            The genomes.
        """
        shape = (check_count("n", n, least=0), check_count("size", size), len(self._rows))
        genomes = np.zeros(shape, dtype=bool)
        strings = genomes.reshape(-1, len(self._rows))
        _draw_all(strings, self._rows.copy(), self._starts, self.quotas, stream_from(rng))
        return genomes

    def mutate(self, genomes: ArrayLike, rng: np.random.Generator) -> Array:
        """Pick from one to all strings; redraw them, or swap bits inside each class.

        Parameters
        ----------
        genomes : array-like of shape (n, strings, rows)
            The parents.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        ndarray
            One child of each genome.
        """
        children = self._checked(genomes).copy()
        _mutate(children, self._rows.copy(), self._starts, self.quotas, stream_from(rng))
        return children

    def holds(self, genomes: ArrayLike) -> Array:
        """Check the class quotas.

        Parameters
        ----------
        genomes : array-like of shape (n, strings, rows)
            The genomes.

        Returns
        -------
        ndarray of shape (n,)
            Whether all strings of each genome have them.
        """
        grouped = self._checked(genomes)[..., self._rows]
        counts = np.add.reduceat(grouped, self._starts[:-1], axis=2, dtype=np.intp)
        return np.asarray((counts == self.quotas).all(axis=(1, 2)))

    def _checked(self, genomes: ArrayLike) -> Array:
        batch = np.asarray(genomes, dtype=bool)
        if batch.ndim != 3 or batch.shape[2] != len(self._rows) or not batch.shape[1]:
            raise ValueError(
                f"genomes must have shape (n, strings, {len(self._rows)}), got {batch.shape}"
            )
        return batch


def crossover(a: Array, b: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Exchange each whole string between the parents with probability 1/2.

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
    swap = rng.random((*a.shape[:2], 1)) < 0.5
    return np.where(swap, b, a), np.where(swap, a, b)


def _quotas(sizes: Array, rate: float) -> Array:
    """Largest-remainder shares; a tie goes to the larger class, and each class gets a row."""
    n_rows = int(sizes.sum())
    total = round(round(rate * n_rows, 9))
    if total < len(sizes):
        raise ValueError(
            f"sampling_rate {rate:g} gives {total} of {n_rows} rows, "
            f"too few for one from each of the {len(sizes)} classes"
        )
    quotas, remainders = np.divmod(total * sizes, n_rows)
    quotas[np.lexsort((-sizes, -remainders))[: total - quotas.sum()]] += 1
    for empty in np.flatnonzero(quotas == 0):
        quotas[quotas.argmax()] -= 1
        quotas[empty] = 1
    return np.asarray(quotas)


# In the kernels, rows[starts[c]:starts[c + 1]] are the rows of class c, in any order.


@kernel
def _draw(string: Array, rows: Array, starts: Array, quotas: Array, stream: Array) -> None:
    string[:] = False
    for c in range(len(quotas)):
        for i in range(starts[c], starts[c] + quotas[c]):
            string[draw_next(stream, rows, i, starts[c + 1])] = True


@kernel
def _draw_all(strings: Array, rows: Array, starts: Array, quotas: Array, stream: Array) -> None:
    for i in range(len(strings)):
        _draw(strings[i], rows, starts, quotas, stream)


@kernel
def _swap(string: Array, rows: Array, starts: Array, stream: Array) -> None:
    ends, n_ones = starts[:-1].copy(), 0  # where each class's ones end, once moved to its front
    for c in range(len(ends)):
        end = starts[c]
        for i in range(starts[c], starts[c + 1]):
            row = rows[i]
            rows[i], rows[end] = rows[end], row
            end += string[row]
        ends[c] = end
        n_ones += end - starts[c]
    most = max(1, min(n_ones, len(rows) - n_ones, len(rows) // 4))
    for _ in range(1 + below(stream, most)):
        place, c = below(stream, len(rows)), 0
        while starts[c + 1] <= place:
            c += 1
        if starts[c] < ends[c] < starts[c + 1]:
            one = starts[c] + below(stream, ends[c] - starts[c])
            zero = ends[c] + below(stream, starts[c + 1] - ends[c])
            string[rows[one]], string[rows[zero]] = False, True
            rows[one], rows[zero] = rows[zero], rows[one]


@kernel
def _mutate(genomes: Array, rows: Array, starts: Array, quotas: Array, stream: Array) -> None:
    size = genomes.shape[1]
    strings = np.arange(size).astype(np.uint32)
    for g in range(len(genomes)):
        redraw = uniform(stream) < 0.5
        for i in range(1 + below(stream, size)):
            string = genomes[g, draw_next(stream, strings, i, size)]
            if redraw:
                _draw(string, rows, starts, quotas, stream)
            else:
                _swap(string, rows, starts, stream)
