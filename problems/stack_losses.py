"""The convex losses under which a stack is fitted, with their derivatives."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from evoens._types import Array


class Derivatives(NamedTuple):
    """A loss, with its derivatives by the members' weights and then by the offsets."""

    value: float
    gradient: Array
    hessian: Array


class StackLoss(Protocol):
    def __call__(
        self, inputs: Array, parameters: Array, targets: Array, row_weights: Array
    ) -> Derivatives:
        """The weighted sum over some rows. `inputs` has the members along its first axis."""


def logistic(inputs: Array, parameters: Array, targets: Array, row_weights: Array) -> Derivatives:
    """The log loss of two classes, from log odds."""
    scores = parameters[:-1] @ inputs + parameters[-1]
    probabilities = expit(scores)
    losses = np.logaddexp(0, scores) - targets * scores
    curvatures = probabilities * (1 - probabilities)
    return _sum_over_rows(inputs, row_weights, losses, probabilities - targets, curvatures)


def multinomial(
    inputs: Array, parameters: Array, targets: Array, row_weights: Array
) -> Derivatives:
    """The log loss of several classes, from log-probabilities."""
    n_members, rows = len(inputs), np.arange(len(targets))
    scores = np.tensordot(parameters[:n_members], inputs, axes=1) + parameters[n_members:]
    scores -= scores.max(axis=1, keepdims=True)
    probabilities = np.exp(scores)
    totals = probabilities.sum(axis=1)
    probabilities /= totals[:, None]
    value = row_weights @ (np.log(totals) - scores[rows, targets])

    # The Hessian is the covariance of the inputs under each row's predicted classes.
    masses = row_weights[:, None] * probabilities
    predicted, actual = masses.sum(axis=0), np.bincount(targets, row_weights, scores.shape[1])
    deviations = inputs - np.einsum("mrc,rc->mr", inputs, probabilities)[..., None]
    gradient = np.append(-deviations[:, rows, targets] @ row_weights, predicted - actual)
    across = np.einsum("mrc,rc->mc", deviations, masses)
    deviations *= np.sqrt(masses)
    flat = deviations.reshape(n_members, -1)
    among_offsets = np.diag(predicted) - masses.T @ probabilities
    hessian = np.block([[flat @ flat.T, across], [across.T, among_offsets]])
    return Derivatives(value, gradient, hessian)


class ResidualLoss(NamedTuple):
    """A loss that is quadratic for residuals well within `width`, and linear beyond.

    Its slopes run from ``tilt - steepest`` to ``tilt + steepest``. So a narrow one is the pinball
    loss with its corner rounded, and a wide one a squared loss that outliers cannot rule.
    """

    width: float
    steepest: float
    tilt: float = 0.0

    def __call__(
        self, inputs: Array, parameters: Array, targets: Array, row_weights: Array
    ) -> Derivatives:
        residuals = parameters[:-1] @ inputs + parameters[-1] - targets
        losses, slopes, curvatures = self.at(residuals)
        return _sum_over_rows(inputs, row_weights, losses, slopes, curvatures)

    def at(self, residuals: Array) -> tuple[Array, Array, Array]:
        """The loss of each residual, its slope and its curvature."""
        scaled = residuals / self.width
        log_cosh, tanh = np.logaddexp(scaled, -scaled) - np.log(2), np.tanh(scaled)
        return (
            self.steepest * self.width * log_cosh + self.tilt * residuals,
            self.steepest * tanh + self.tilt,
            self.steepest / self.width * (1 - tanh**2),
        )


def squared(inputs: Array, parameters: Array, targets: Array, row_weights: Array) -> Derivatives:
    """Half the squared residual."""
    residuals = parameters[:-1] @ inputs + parameters[-1] - targets
    return _sum_over_rows(inputs, row_weights, residuals**2 / 2, residuals, np.ones(len(targets)))


def _sum_over_rows(
    inputs: Array, row_weights: Array, losses: Array, slopes: Array, curvatures: Array
) -> Derivatives:
    """For a loss of one score a row, given its derivatives by that score."""
    slopes, roots = row_weights * slopes, np.sqrt(row_weights * curvatures)
    scaled = np.empty((len(inputs) + 1, len(roots)))
    np.multiply(inputs, roots, out=scaled[:-1])
    scaled[-1] = roots  # the offset's input is 1
    gradient = np.append(inputs @ slopes, slopes.sum())
    return Derivatives(float(row_weights @ losses), gradient, scaled @ scaled.T)
