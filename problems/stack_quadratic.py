"""A stack's loss as a quadratic of its weights: its minimum, for any subset of the members."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from evoens._types import Array

# The penalties are added to a loss that is summed over the rows, so they fade as rows are added.
# They were chosen on splits that the benchmark leaves out.
RIDGE = 5.0  # on each weight's distance from an equal share
NEGATIVE = 10.0  # for each unit of weight below 0; it leaves many weights at exactly 0

_MOST_GUESSES = 8


class Quadratic(NamedTuple):
    """The loss near one fit, as ``w @ hessian @ w / 2 - pull @ w`` with the offsets at their best.

    It rates any subset of that fit's members without reading a row.
    """

    hessian: Array
    pull: Array

    def minimise(self, members: Array) -> tuple[Array, float]:
        """The best weights for these members, and the loss there, both with the `penalty`."""
        hessian, pull = self.hessian[np.ix_(members, members)], self.pull[members]
        # The second term stands in for the first where rounding would swallow it.
        ridge = np.diag(RIDGE + 1e-12 * hessian.diagonal())
        towards = pull + RIDGE / len(members)
        weights = _by_guessing_signs(hessian + ridge, towards)
        if weights is None:
            weights = _by_least_squares(hessian, ridge, towards)
        return weights, weights @ (hessian @ weights / 2 - pull) + penalty(weights)

    def forward_order(self, costs: Array, max_cost: float, cost_power: float) -> list[int]:
        """Members by their gain over ``cost ** cost_power``, for as long as any is affordable."""
        hessian, pull = self.hessian + RIDGE * np.eye(len(costs)), self.pull.copy()
        prices = np.maximum(costs, costs[costs > 0].min() / 2) ** cost_power
        order: list[int] = []
        is_open = costs <= max_cost
        while is_open.any():
            useful_pull = np.maximum(pull, -pull - NEGATIVE).clip(min=0)
            curvatures = hessian.diagonal().clip(min=RIDGE)
            best = int(np.where(is_open, useful_pull**2 / curvatures / prices, -1).argmax())
            order.append(best)
            is_open &= costs <= max_cost - costs[order].sum()
            is_open[best] = False
            explained = hessian[best] / curvatures[best]
            pull -= explained * pull[best]
            hessian -= np.outer(explained, hessian[best])
        return order


def penalty(weights: Array) -> float:
    """The ridge, and the price of negative weights."""
    distances = weights - 1 / len(weights)
    return float(RIDGE * distances @ distances / 2 - NEGATIVE * weights.clip(max=0).sum())


def _by_guessing_signs(hessian: Array, pull: Array) -> Array | None:
    """Given the weights' signs, the minimum is one linear solve. None if the guesses go round."""
    signs = np.ones(len(pull))
    for _ in range(_MOST_GUESSES):
        free, weights = np.flatnonzero(signs), np.zeros(len(pull))
        own_pull = pull[free] + NEGATIVE * (signs[free] < 0)
        weights[free] = np.linalg.solve(hessian[free][:, free], own_pull)
        slopes = hessian @ weights - pull
        leaving_zero = 1.0 * (slopes < 0) - (slopes > NEGATIVE)
        better = np.where(signs == 0, leaving_zero, signs * (signs * weights > 0))
        if (better == signs).all():
            return weights
        signs = better
    return None


def _by_least_squares(hessian: Array, ridge: Array, pull: Array) -> Array:
    """Slower but sure: each weight is the difference of two parts, neither of them negative."""
    both = np.block([[hessian + ridge, -hessian], [-hessian, hessian + ridge]])
    scales = np.sqrt(both.diagonal())
    root = cholesky(both / np.outer(scales, scales))
    target = solve_triangular(root, np.append(pull, -pull - NEGATIVE) / scales, trans="T")
    positive, negative = np.split(nnls(root, target, maxiter=60 * len(pull))[0] / scales, 2)
    return np.asarray(positive - negative)
