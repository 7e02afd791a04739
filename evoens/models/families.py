"""A link together with its loss: how scores become a prediction, and how they are fitted.

A sum of trees is fitted one output at a time, so a loss is given one output's `score`, `target`
and `weight` for each row. Under a softmax, `others` is the sum of the other scores' exponentials.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from scipy.special import expit, softmax

from evoens._types import Array

Link: TypeAlias = Literal["identity", "log", "logistic", "softmax"]

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_MAX_SCORE = 30.0  # the exponential would overflow float32 some way past this
_CURVATURE_FLOOR = 0.1  # of the mean curvature
_LEAST_MEAN = 1e-7


@dataclass(frozen=True)
class Family:
    """The identity link with half the squared error. The other families override its parts."""

    name: ClassVar[Link] = "identity"
    classifies: ClassVar[bool] = False
    couples_outputs: ClassVar[bool] = False  # whether one output's loss depends on the others
    ridge: ClassVar[float] = 3.0  # the penalty on squared leaf values, in rows of weight 1
    is_identity: ClassVar[bool] = True  # whether the prediction is the score itself
    formula: ClassVar[str] = "{}"  # a score's prediction, as a message writes it
    # The lowest and the highest score whose prediction float32 can hold.
    float32_scores: ClassVar[tuple[float, float]] = -LARGEST_FLOAT32, LARGEST_FLOAT32

    def link(self, means: Array) -> Array:
        """The scores that predict these targets."""
        return means

    def mean(self, scores: Array) -> Array:
        """The targets that (outputs, rows) scores predict."""
        return scores

    def loss(self, score: Array, target: Array, weight: Array, others: Array) -> Array:
        """Each row's weighted loss, less any term that does not depend on the score."""
        losses: Array = 0.5 * weight * np.square(score - target)
        return losses

    def derivatives(
        self, score: Array, target: Array, weight: Array, others: Array
    ) -> tuple[Array, Array]:
        """Each row's gradient, and the curvature that a Newton step divides it by."""
        return weight * (score - target), weight

    def cautious_curvature(self, gradient: Array, hessian: Array, weight: Array) -> Array:
        """A curvature that also holds for long steps, such as moving a row to another leaf."""
        return hessian

    def units(self, prediction: Array, weight: Array) -> tuple[float, float]:
        """The centre to subtract and the scale to divide by, so that one ridge suits any target."""
        centre = float(np.average(prediction, weights=weight))
        largest = np.abs(prediction - centre).max() or 1.0  # squares may overflow or vanish
        variance = np.average(np.square((prediction - centre) / largest), weights=weight)
        return centre, float(largest * np.sqrt(variance)) or 1.0

    def score_units(self, centre: float, scale: float) -> tuple[float, float]:
        """The offset and factor that undo `units` in the scores."""
        return centre, scale


@dataclass(frozen=True)
class LogLink(Family):
    """The log link with Tweedie's deviance: squared at `power` 0, Poisson at 1, gamma at 2."""

    power: float = 1.0
    name: ClassVar[Link] = "log"
    ridge: ClassVar[float] = 1.0
    is_identity: ClassVar[bool] = False
    formula: ClassVar[str] = "exp({})"
    float32_scores: ClassVar[tuple[float, float]] = -87.3, 88.7

    def allowing_zeros(self) -> "LogLink":
        """At a power of 2, the deviance of a zero is infinite."""
        return LogLink(min(self.power, 1.5))

    def link(self, means: Array) -> Array:
        return np.asarray(np.log(means.clip(min=_LEAST_MEAN)))

    def mean(self, scores: Array) -> Array:
        return np.asarray(np.exp(scores))

    def loss(self, score: Array, target: Array, weight: Array, others: Array) -> Array:
        score = bounded(score)

        def integral(exponent: float) -> Array:
            """Of exp(exponent * s), from 0 to the score."""
            return np.expm1(exponent * score) / exponent if exponent else score

        losses: Array = weight * (integral(2 - self.power) - target * integral(1 - self.power))
        return losses

    def derivatives(
        self, score: Array, target: Array, weight: Array, others: Array
    ) -> tuple[Array, Array]:
        score = bounded(score)
        mean, factor = np.exp(score), weight * np.exp((1 - self.power) * score)
        # The true curvature where the mean is right. Elsewhere it keeps a step below 2.
        return factor * (mean - target), factor * (mean + target) / 2

    def units(self, prediction: Array, weight: Array) -> tuple[float, float]:
        return 0.0, float(np.average(prediction, weights=weight)) or 1.0

    def score_units(self, centre: float, scale: float) -> tuple[float, float]:
        return float(np.log(scale)), 1.0


@dataclass(frozen=True)
class Softmax(Family):
    """A score for each class, with the log loss."""

    name: ClassVar[Link] = "softmax"
    classifies: ClassVar[bool] = True
    couples_outputs: ClassVar[bool] = True
    ridge: ClassVar[float] = 0.2
    is_identity: ClassVar[bool] = False
    formula: ClassVar[str] = "softmax({})"

    def link(self, means: Array) -> Array:
        return np.asarray(np.log(means.clip(_LEAST_MEAN, 1 - _LEAST_MEAN)))

    def mean(self, scores: Array) -> Array:
        return np.asarray(softmax(scores, axis=0))

    def loss(self, score: Array, target: Array, weight: Array, others: Array) -> Array:
        score = bounded(score)
        losses: Array = np.log(np.exp(score) + others) - target * score
        losses *= weight
        return losses

    def derivatives(
        self, score: Array, target: Array, weight: Array, others: Array
    ) -> tuple[Array, Array]:
        own = np.exp(bounded(score))
        probability = own / (own + others)
        weighted = weight * probability
        return weighted - weight * target, weighted * (1 - probability)

    def cautious_curvature(self, gradient: Array, hessian: Array, weight: Array) -> Array:
        # The true one vanishes on confident rows, which would then seem free to move anywhere.
        floor = np.float32(_CURVATURE_FLOOR * hessian.sum() / weight.sum())
        curvature: Array = np.maximum(hessian, np.abs(gradient) / 4) + floor * weight
        return curvature

    def units(self, prediction: Array, weight: Array) -> tuple[float, float]:
        return 0.0, 1.0


@dataclass(frozen=True)
class Logistic(Softmax):
    """One score, the log odds of the second class: a softmax in which `others` is 1."""

    name: ClassVar[Link] = "logistic"
    couples_outputs: ClassVar[bool] = False
    ridge: ClassVar[float] = 0.7
    formula: ClassVar[str] = "expit({})"

    def link(self, means: Array) -> Array:
        means = means.clip(_LEAST_MEAN, 1 - _LEAST_MEAN)
        return np.asarray(np.log(means / (1 - means)))

    def mean(self, scores: Array) -> Array:
        return np.asarray(expit(scores))


FAMILIES: dict[str, Family] = {
    family.name: family for family in (Family(), LogLink(), Logistic(), Softmax())
}


def usual_family(prediction: Array) -> Family:
    """The family for (rows,) values or (rows, classes) probabilities."""
    if prediction.ndim == 1:
        return Family()
    return Logistic() if prediction.shape[1] == 2 else Softmax()


def bounded(score: Array) -> Array:
    limited: Array = score.clip(np.float32(-_MAX_SCORE), np.float32(_MAX_SCORE))
    return limited
