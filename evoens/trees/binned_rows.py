"""The rows on which a sum of trees is fitted, and its loss in one output at a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evoens._types import Array
from evoens.models.tree_sum import Link
from evoens.trees.binning import Binning

MAX_LOG_ODDS = 30.0  # float32 would overflow some way past this
_CURVATURE_FLOOR = 0.1  # of the mean curvature


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """Binned rows with the targets to imitate.

    `bins` is (columns, rows). `targets` is float32 (outputs, rows): probabilities, or values less
    `centre` and divided by `scale`. `ridge` is the penalty on squared leaf values, in the units of
    the float32 `weights`.
    """

    binning: Binning
    bins: Array
    targets: Array
    weights: Array
    link: Link
    ridge: float
    centre: float = 0.0
    scale: float = 1.0

    def __len__(self) -> int:
        return len(self.weights)

    def as_targets(self, prediction: Array) -> Array:
        """(rows, classes) probabilities or (rows,) values, in the form of `targets`."""
        outputs = (prediction.reshape(len(prediction), -1).T - self.centre) / self.scale
        return np.ascontiguousarray(outputs[-len(self.targets) :], dtype=np.float32)

    def take(self, rows: Array, weights: Array) -> Self:
        """Some of the rows, with new weights."""
        return replace(
            self,
            bins=self.bins.take(rows, axis=1),
            targets=self.targets.take(rows, axis=1),
            weights=weights.astype(np.float32),
        )


@dataclass(frozen=True, eq=False)
class SquaredLoss:
    """Half the squared error of a score."""

    target: Array
    weight: Array

    def of_rows(self, score: Array, rows: Array | slice = slice(None)) -> Array:
        losses: Array = 0.5 * self.weight[rows] * np.square(score - self.target[rows])
        return losses

    def derivatives(self, score: Array) -> tuple[Array, Array]:
        return self.weight * (score - self.target), self.weight

    def cautious_curvature(self, gradient: Array, hessian: Array) -> Array:
        return hessian


@dataclass(frozen=True, eq=False)
class LogLoss:
    """The log loss in one class's score, less a constant, while the other classes' are fixed.

    `others` is the sum of their exponentials, which is 1 under the logistic link.
    """

    target: Array
    weight: Array
    others: Array

    def of_rows(self, score: Array, rows: Array | slice = slice(None)) -> Array:
        score = bounded(score)
        losses: Array = np.log(np.exp(score) + self.others[rows]) - self.target[rows] * score
        losses *= self.weight[rows]
        return losses

    def derivatives(self, score: Array) -> tuple[Array, Array]:
        own = np.exp(bounded(score))
        probability = own / (own + self.others)
        weighted = self.weight * probability
        return weighted - self.weight * self.target, weighted * (1 - probability)

    def cautious_curvature(self, gradient: Array, hessian: Array) -> Array:
        """A curvature that also holds for long steps, such as moving a row to another leaf.

        The true one vanishes on confident rows, which would then seem free to move anywhere.
        """
        floor = np.float32(_CURVATURE_FLOOR * hessian.sum() / self.weight.sum())
        curvature: Array = np.maximum(hessian, np.abs(gradient) / 4) + floor * self.weight
        return curvature


def bounded(score: Array) -> Array:
    limited: Array = score.clip(np.float32(-MAX_LOG_ODDS), np.float32(MAX_LOG_ODDS))
    return limited
