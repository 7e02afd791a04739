"""The thresholds that a metric of labels needs beside a combined prediction."""

from typing import TypeAlias

import numpy as np

from evoens._predictions import widen
from evoens._ties import ROUNDING, first_highest
from evoens._types import Array
from evoens.measures import Metric
from evoens.measures.catalogue import DEFINITIONS
from evoens.measures.labels import LabelMeasure, most_probable
from evoens.measures.metrics import BoundMetric, bind_to_pool
from evoens.pool import Pool

Thresholds: TypeAlias = float | Array | None  # one for two classes, or one for each of more

_POWERS = (0, 0.25, 0.5, 0.75, 1)


def has_free_threshold(metric: Metric, pool: Pool) -> bool:
    """Whether the metric reads the labels of two classes, at a threshold that is not fixed."""
    return metric.reads_labels and pool.n_classes == 2 and metric.threshold in (None, "best")


def is_best_without_threshold(metric: Metric) -> bool:
    """Whether the most probable class suits it, if the probabilities are right."""
    return metric._definition is DEFINITIONS["accuracy"]


def column_of_threshold(positive: object, classes: Array | None) -> int:
    """The class that a lone threshold is for."""
    return 1 if positive is None else np.asarray(classes).tolist().index(positive)


def class_thresholds(threshold: float | Array, positive: int) -> Array:
    """A threshold for each class, which decide as this one does."""
    if isinstance(threshold, np.ndarray):
        return threshold
    return np.asarray(np.where(np.arange(2) == positive, threshold, 1 - threshold).clip(min=1e-9))


def choose_threshold(metric: Metric, pool: Pool, prediction: Array) -> Thresholds:
    """What suits a prediction on the pool's rows, or the threshold that the metric fixes."""
    if metric.reads_labels and pool.n_classes > 2 and not is_best_without_threshold(metric):
        return _best_class_thresholds(metric, pool, prediction)
    if not has_free_threshold(metric, pool):
        return None if isinstance(metric.threshold, str) else metric.threshold
    assert pool.y is not None
    return metric.best_threshold(pool.y, prediction, pool.sample_weight, pool.classes)


def _best_class_thresholds(metric: Metric, pool: Pool, prediction: Array) -> Array:
    """The best of a few powers of the classes' shares.

    A power of 1 suits balanced accuracy if the probabilities are right, and F1 wants less. To
    move each class's threshold by itself fits the noise, and scores worse on new rows.
    """
    shares = np.bincount(pool.targets, pool.row_shares, pool.n_classes) + 1 / pool.n_rows
    candidates = [shares**power / (shares**power).sum() for power in _POWERS]
    errors = [metric.sign * score_prediction(metric, pool, prediction, c) for c in candidates]
    return np.asarray(candidates[first_highest(-np.array(errors))])


def decide(prediction: Array, threshold: Thresholds, positive: int = 1) -> Array:
    """Each row's class, as a column. `positive` is the class that a lone threshold is for."""
    probabilities = widen(prediction) if prediction.ndim == 1 else prediction
    if threshold is None:
        return most_probable(probabilities)
    if np.ndim(threshold):
        return most_probable(probabilities / threshold)
    return np.where(probabilities[:, positive] > threshold + ROUNDING, positive, 1 - positive)


def score_prediction(metric: Metric, pool: Pool, prediction: Array, threshold: Thresholds) -> float:
    """The metric's value for a prediction on the pool's rows."""
    if isinstance(threshold, np.ndarray):
        return score_labels(metric, pool, decide(prediction, threshold))
    metric = Metric(metric, threshold=threshold)
    return float(bind_to_pool(metric, pool._with_predictions(prediction[None])).member_errors[0])


def score_labels(metric: Metric, pool: Pool, labels: Array) -> float:
    """The value of a metric of labels, for each row's class as a column."""
    measure = BoundMetric(metric, pool)._measure
    assert isinstance(measure, LabelMeasure)
    return measure.of_labels(labels)
