"""How much of the target a blend explains, whatever the scale of its predictions."""

import numpy as np

from evoens._types import Array
from evoens.measures.scorers import products
from evoens.pool import Pool

LEAST_UNEXPLAINED = 1e-9  # below this is rounding


def truth(pool: Pool) -> Array:
    """What a perfect model would predict, in the shape that the pool stores."""
    if pool.stored.ndim == 2:
        return pool.targets.astype(float)
    return np.asarray(pool.targets[:, None] == np.arange(pool.n_classes), dtype=float)


class Correlations:
    """The correlations among the models and with the target.

    One minus a blend's squared correlation with the target is the share of the variance that it
    leaves unexplained: its Brier score or squared error after the best linear recalibration.
    Methods take weights on the standardised predictions, which are `weights * spread`.
    """

    def __init__(self, pool: Pool) -> None:
        shares, target = pool.row_shares, truth(pool)
        means = np.array([shares @ values for values in (*pool.stored, target)])[:, None]
        roots = np.sqrt(shares) if target.ndim == 1 else np.sqrt(shares)[:, None]

        def deviations(rows: slice) -> Array:
            block = np.concatenate([pool.stored[:, rows], target[None, rows]])
            return np.asarray((block - means) * roots[rows]).reshape(len(block), -1)

        covariance = products(deviations, (len(pool) + 1, pool.n_rows))
        spread = np.sqrt(covariance.diagonal())
        spread[spread <= 1e-9 * spread.max()] = spread.max() or 1  # a constant counts as noise
        matrix = covariance / np.outer(spread, spread)
        np.fill_diagonal(matrix, 1)
        self.spread, self.among_models = spread[:-1], matrix[:-1, :-1]
        self.with_target = matrix[-1, :-1]
        self.unexplained = self._loss(self.with_target, 1.0, 0.0)

    def losses(self, weights: Array, ridge: float) -> Array:
        """For each row of weights, the unexplained share plus a ridge penalty."""
        variance = ((weights @ self.among_models) * weights).sum(axis=1)
        return self._loss(weights @ self.with_target, variance, ridge * (weights**2).sum(axis=1))

    def with_each(self, counts: Array, ridge: float) -> Array:
        """The same when each model's count is raised by one."""
        cross = self.among_models @ counts
        covariance = counts @ self.with_target + self.with_target
        squares = counts @ counts + 2 * counts + 1
        return self._loss(covariance, counts @ cross + 2 * cross + 1, ridge * squares)

    @staticmethod
    def _loss(covariance: Array, variance: Array | float, penalty: Array | float) -> Array:
        explained = np.maximum(covariance, 0) ** 2 / np.maximum(variance + penalty, 1e-300)
        return np.asarray(np.maximum(1 - explained, LEAST_UNEXPLAINED))
