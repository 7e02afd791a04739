"""The convex fit of a stack's weights and offsets, by Newton's method."""

from collections.abc import Callable
from functools import lru_cache, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from evoens._types import Array
from evoens.measures.losses import pinball_level
from evoens.measures.metrics import Metric
from evoens.measures.scorers import blocks, check_pairs
from evoens.models.stack import Stack, stack_inputs
from evoens.pool import Pool, effective_rows
from evoens.problems import stack_losses
from evoens.problems.stack_losses import Derivatives, ResidualLoss, StackLoss
from evoens.problems.stack_quadratic import Quadratic, penalty

# These were chosen with the penalties on the weights, and act on the same summed loss.
SUM_PENALTY = ResidualLoss(width=0.2, steepest=3.0)  # on the weights' sum, less 1
OFFSET_PENALTY = ResidualLoss(width=0.1, steepest=3.0)
FLOOR = 0.002  # added to each probability
FLOOR_OF_RARE_CLASS = 0.05  # as a share of that class's frequency, if that is less
OUTLIER = 0.1  # times the root of the number of rows: the typical residuals that make one
PINBALL_WIDTH = 0.2  # of the rounded corner, in typical residuals

_TOLERANCE = 1e-3  # of the summed loss; a step that promises less is the last
_MOST_STEPS = 50
_CACHED_BLOCKS = 4  # the inputs of a larger pool are worked out again in each step


class StackFit(NamedTuple):
    """A fitted stack, with a weight for each member of the pool, and the loss near it."""

    stack: Stack
    quadratic: Quadratic


def fit_stack(pool: Pool, metric: Metric, members: Array) -> StackFit:
    """Fit a stack of some members, given by index.

    Classes are fitted under the log loss. Values are fitted under the pinball loss if the metric is
    one, and otherwise under a squared loss.
    """
    check_pairs(2 * len(members) + pool.n_classes, matrices=4)
    if pool.classes is None:
        weights, offsets, quadratic = _fit_values(pool, metric, members)
        floors = None
    else:
        floors = _floors(pool)
        weights, offsets, quadratic = _fit_classes(pool, members, floors)
    all_weights = np.zeros(len(pool))
    all_weights[members] = weights
    if not weights.any():  # even a constant needs a member, to tell how many rows there are
        all_weights[members[0]] = np.finfo(float).tiny
    return StackFit(Stack(all_weights, offsets, floors), quadratic)


def _row_weights(pool: Pool) -> Array:
    return np.asarray(pool.row_shares * effective_rows(pool))


def _floors(pool: Pool) -> Array:
    counts = np.bincount(pool.targets, _row_weights(pool), pool.n_classes) + 1
    return np.asarray(np.minimum(FLOOR, FLOOR_OF_RARE_CLASS * counts / counts.sum()))


def _fit_classes(pool: Pool, members: Array, floors: Array) -> tuple[Array, Array, Quadratic]:
    is_binary = pool.n_classes == 2
    stored = pool.stored[..., 1] if is_binary and not pool.positive_only else pool.stored

    def inputs(rows: slice) -> Array:
        return np.array([stack_inputs(stored[member, rows], floors) for member in members])

    # Of two classes, the first keeps an offset of 0.
    weights = np.full(len(members), 1 / len(members))
    offsets = np.zeros(1 if is_binary else pool.n_classes)
    loss = stack_losses.logistic if is_binary else stack_losses.multinomial
    objective = _summed(loss, inputs, pool.targets, pool, len(members) * stored[0, 0].size)
    weights, offsets, quadratic = _newton(objective, weights, offsets)
    return weights, np.append(0.0, offsets) if is_binary else offsets, quadratic


def _fit_values(pool: Pool, metric: Metric, members: Array) -> tuple[Array, Array, Quadratic]:
    """Least squares first, since the loss and the penalties are in units of a typical residual."""
    shares, targets = pool.row_shares, pool.targets
    centre = shares @ targets

    def spread(values: Array) -> float:
        return float(np.sqrt(shares @ (values - shares @ values) ** 2))

    def fit(
        loss: StackLoss, unit: float, weights: Array, offsets: Array
    ) -> tuple[Array, Array, Quadratic]:
        unit = max(unit, 1e-4 * spread(targets)) or 1.0

        def inputs(rows: slice) -> Array:
            return np.asarray((pool.stored[members, rows] - centre) / unit)

        objective = _summed(loss, inputs, (targets - centre) / unit, pool, len(members))
        weights, offsets, quadratic = _newton(objective, weights, offsets / unit)
        return weights, offsets * unit, quadratic

    least_spread = min(spread(pool.stored[member] - targets) for member in members)
    weights, offsets, _ = fit(
        stack_losses.squared, least_spread, np.zeros(len(members)), np.zeros(1)
    )
    terms = (w * (pool.stored[m] - centre) for m, w in zip(members, weights, strict=True))
    residuals = sum(terms, offsets + centre - targets)
    if (level := pinball_level(metric)) is None:
        width = OUTLIER * np.sqrt(effective_rows(pool))
        loss, unit = ResidualLoss(width, steepest=width), spread(residuals)
    else:
        loss = ResidualLoss(PINBALL_WIDTH, steepest=1.0, tilt=1 - 2 * level)
        unit = shares @ np.abs(residuals)
    weights, offsets, quadratic = fit(loss, unit, weights, offsets)
    return weights, offsets + centre * (1 - weights.sum()), quadratic


def _summed(
    loss: StackLoss, inputs: Callable[[slice], Array], targets: Array, pool: Pool, row_size: int
) -> Callable[[Array], Derivatives]:
    """The loss over all rows, a block at a time, as a function of the weights and offsets."""
    row_weights, slices = _row_weights(pool), blocks((row_size, pool.n_rows))
    block = lru_cache(_CACHED_BLOCKS)(lambda index: inputs(slices[index]))

    def total(parameters: Array) -> Derivatives:
        parts = (
            loss(block(index), parameters, targets[rows], row_weights[rows])
            for index, rows in enumerate(slices)
        )
        return reduce(lambda a, b: Derivatives(*map(add, a, b)), parts)

    return total


def _newton(
    loss: Callable[[Array], Derivatives], weights: Array, offsets: Array
) -> tuple[Array, Array, Quadratic]:
    """Minimise the loss with all its penalties. A step that gains too little is halved."""
    n = len(weights)
    parameters = np.append(weights, offsets)
    here = _with_smooth_penalties(loss(parameters), parameters, n)
    for _ in range(_MOST_STEPS):
        quadratic, step = _newton_step(here, parameters, n)
        paid = penalty(parameters[:n])
        promised = paid - penalty((parameters + step)[:n]) - here.gradient @ step
        while promised > _TOLERANCE:
            trial = parameters + step
            there = _with_smooth_penalties(loss(trial), trial, n)
            if there.value + penalty(trial[:n]) <= here.value + paid - promised / 10:
                break
            step, promised = step / 2, promised / 2
        parameters = parameters + step
        if promised <= _TOLERANCE:
            break
        here = there
    return parameters[:n], parameters[n:], quadratic


def _newton_step(here: Derivatives, parameters: Array, n: int) -> tuple[Quadratic, Array]:
    """The loss as a quadratic of the first `n` parameters, and the step to its minimum."""
    _, gradient, hessian = here
    # How the best offsets move: by themselves, and in answer to each weight.
    moves = np.linalg.solve(hessian[n:, n:], np.column_stack([gradient[n:], hessian[n:, :n]]))
    reduced = hessian[:n, :n] - hessian[:n, n:] @ moves[:, 1:]
    slopes = gradient[:n] - hessian[:n, n:] @ moves[:, 0]
    quadratic = Quadratic(reduced, reduced @ parameters[:n] - slopes)
    step = quadratic.minimise(np.arange(n))[0] - parameters[:n]
    return quadratic, np.append(step, -moves @ np.append(1, step))


def _with_smooth_penalties(loss: Derivatives, parameters: Array, n: int) -> Derivatives:
    """Add those on the weights' sum and on the offsets. They yield to clear evidence."""
    value, gradient, hessian = loss
    of_sum, slope, curvature = SUM_PENALTY.at(parameters[:n].sum() - 1)
    gradient[:n] += slope
    hessian[:n, :n] += curvature
    of_offsets, slopes, curvatures = OFFSET_PENALTY.at(parameters[n:])
    gradient[n:] += slopes
    hessian[n:, n:] += np.diag(curvatures + 0.1)  # far from 0 they vanish, and no step is defined
    return Derivatives(value + float(of_sum) + of_offsets.sum(), gradient, hessian)
