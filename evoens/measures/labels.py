"""Metrics of predicted labels, and the threshold that turns probabilities into labels."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from evoens._compiled import kernel
from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.measures.ranking import OneAgainstRest
from evoens.pool import Pool

Threshold: TypeAlias = float | Literal["best"] | None
_THRESHOLDS_TRIED = 200  # by a function that must be called once for each


class Counts(NamedTuple):
    """Weights of rows by class, along the first axis. A second axis runs over thresholds."""

    correct: Array
    predicted: Array
    actual: Array
    occurs: Array  # whether a class is among the true or the predicted labels
    positive: int | None  # the class that recall, precision and F1 are of; None for their mean


def accuracy(counts: Counts) -> Array:
    return _divide(counts.correct.sum(axis=0), counts.actual.sum(axis=0))


def balanced_accuracy(counts: Counts) -> Array:
    return _mean(_divide(counts.correct, counts.actual), counts.actual > 0)


def recall(counts: Counts) -> Array:
    return _of_positive(_divide(counts.correct, counts.actual), counts)


def precision(counts: Counts) -> Array:
    return _of_positive(_divide(counts.correct, counts.predicted), counts)


def f1(counts: Counts) -> Array:
    return _of_positive(_divide(2 * counts.correct, counts.actual + counts.predicted), counts)


def f1_macro(counts: Counts) -> Array:
    return f1(counts._replace(positive=None))


def mcc(counts: Counts) -> Array:
    actual, predicted = (c / c.sum(axis=0) for c in (counts.actual, counts.predicted))
    covariance = accuracy(counts) - (actual * predicted).sum(axis=0)
    variances = (1 - (actual**2).sum(axis=0)) * (1 - (predicted**2).sum(axis=0))
    return _divide(covariance, np.sqrt(variances))


def _divide(numerator: Array, denominator: Array) -> Array:
    """0 where the denominator is, as in scikit-learn."""
    quotient: Array = numerator / np.where(denominator > 0, denominator, np.inf)
    return quotient


def _mean(by_class: Array, included: Array) -> Array:
    mean: Array = (by_class * included).sum(axis=0) / included.sum(axis=0)
    return mean


def _of_positive(by_class: Array, counts: Counts) -> Array:
    return _mean(by_class, counts.occurs) if counts.positive is None else by_class[counts.positive]


def most_probable(probabilities: Array) -> Array:
    """Each row's most probable class; the first of those that differ only by rounding."""
    highest = probabilities.max(axis=1, keepdims=True)
    columns: Array = (probabilities >= highest - ROUNDING).argmax(axis=1)
    return columns


def are_probabilities(values: Array) -> bool:
    return not ((values < -1e-6) | (values > 1 + 1e-6)).any()


def as_probabilities(prediction: Array, classes: Array) -> Array:
    """One value a row, which is a predicted label or the probability of the second of two classes.

    Where it could be either, floats are probabilities, and whole numbers are labels.
    """
    kind = prediction.dtype.kind
    could_be_probabilities = len(classes) == 2 and kind in "fbiu" and are_probabilities(prediction)
    if could_be_probabilities and kind in "fb":
        return prediction
    is_class: Array = prediction.astype(object)[:, None] == classes.astype(object)
    if (is_label := is_class.any(axis=1)).all():
        return is_class
    if could_be_probabilities:
        return prediction
    raise ValueError(
        "prediction must hold probabilities of each class, or labels among "
        f"{classes.tolist()!r:.200}, got {prediction[~is_label].tolist()[0]!r}; if y_true lacks a "
        "class, name them all with classes="
    )


class LabelMeasure:
    """Scores a prediction by its labels, with a function of their column indices.

    For two classes, a prediction is the second class's probabilities alone.
    """

    def __init__(
        self,
        of_labels: Callable[[Array], float],
        positive: int | None,
        threshold: Threshold,
        sign: float,
    ) -> None:
        self.of_labels, self._positive = of_labels, positive
        self._threshold, self._sign = threshold, sign

    def __call__(self, prediction: Array) -> float:
        if prediction.ndim == 2:
            return self.of_labels(most_probable(prediction))
        if self._threshold is None:
            return self.of_labels((prediction > 0.5 + ROUNDING).view(np.uint8))
        threshold = (
            self.best_threshold(prediction) if self._threshold == "best" else self._threshold
        )
        return self._at(self._scores(prediction), threshold)

    def best_threshold(self, prediction: Array) -> float:
        """Of the thresholds that score best, the one nearest a half."""
        thresholds, values = self._sweep(self._scores(prediction))
        costs = self._sign * values
        best = thresholds[costs <= costs.min() + ROUNDING * abs(costs.min())]
        return float(best[np.abs(best - 0.5).argmin()])

    def _scores(self, prediction: Array) -> Array:
        return prediction if self._positive == 1 else 1 - prediction

    def _at(self, scores: Array, threshold: float) -> float:
        called = scores > threshold + ROUNDING
        return self.of_labels((called if self._positive == 1 else ~called).view(np.uint8))

    def _sweep(self, scores: Array) -> tuple[Array, Array]:
        """Thresholds, and the metric's value at each."""
        thresholds, _ = _cuts(np.unique(scores)[::-1])
        spread = np.linspace(0, len(thresholds) - 1, _THRESHOLDS_TRIED).round().astype(int)
        tried = np.unique([*thresholds[spread], 0.5])
        return tried, np.array([self._at(scores, threshold) for threshold in tried])


class CountMeasure(LabelMeasure):
    """For a formula of `Counts`, which can try every threshold at once."""

    def __init__(
        self,
        formula: Callable[[Counts], Array],
        rows: Pool,
        positive: int | None,
        threshold: Threshold,
    ) -> None:
        self._counter = _Counter(formula, rows, positive)
        super().__init__(self._counter, positive, threshold, sign=-1)
        self._ranking = OneAgainstRest(rows.targets == positive, rows.sample_weight)

    def _sweep(self, scores: Array) -> tuple[Array, Array]:
        curve = self._ranking.curve(scores)
        thresholds, n_above = _cuts(curve.scores)
        hits, false_alarms = (np.append(0, sums)[n_above] for sums in curve[1:])
        misses = curve.true_positives[-1] - hits
        rejections = curve.false_positives[-1] - false_alarms
        correct = np.array([rejections, hits])
        actual = correct + np.array([false_alarms, misses])
        predicted = correct + np.array([misses, false_alarms])
        counts = Counts(correct, predicted, actual, actual + predicted > 0, positive=1)
        return thresholds, self._counter.formula(counts)


class _Counter:
    """Counts predicted labels against the true ones, and applies a formula."""

    def __init__(
        self, formula: Callable[[Counts], Array], rows: Pool, positive: int | None
    ) -> None:
        self.formula, self._positive = formula, positive
        self._targets, self._n_classes = rows.targets, rows.n_classes
        self._weights = np.ones(rows.n_rows) if rows.sample_weight is None else rows.sample_weight

    def __call__(self, labels: Array) -> float:
        counts = _count(self._targets, labels, self._weights, self._n_classes)
        return float(self.formula(Counts(*counts, self._positive)))


@kernel
def _count(
    targets: Array, labels: Array, weights: Array, n_classes: int
) -> tuple[Array, Array, Array, Array]:
    """The arrays of `Counts`, from a label for each row."""
    correct, predicted, actual = np.zeros(n_classes), np.zeros(n_classes), np.zeros(n_classes)
    occurs = np.zeros(n_classes, dtype=np.bool_)
    for row in range(len(targets)):
        target, label, weight = targets[row], labels[row], weights[row]
        correct[target] += weight * (label == target)
        predicted[label] += weight
        actual[target] += weight
        occurs[target] = occurs[label] = True
    return correct, predicted, actual, occurs


def _cuts(scores: Array) -> tuple[Array, Array]:
    """A threshold in each gap of some descending scores and at both ends, and how many exceed it.

    It lies midway, or at a half if the gap holds that.
    """
    lowest = scores[-1] / 2 if scores[-1] > 4 * ROUNDING else scores[-1] - 1e-9
    above, below = np.append(np.inf, scores), np.append(scores, -np.inf)
    middles = np.concatenate([[(1 + scores[0]) / 2], (scores[:-1] + scores[1:]) / 2, [lowest]])
    thresholds = np.where((below <= 0.5) & (above > 0.5 + ROUNDING), 0.5, middles)
    n_above = np.flatnonzero(above - below > 4 * ROUNDING)
    return thresholds[n_above], n_above
