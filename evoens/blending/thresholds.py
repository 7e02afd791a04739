"""The thresholds that a metric of labels needs beside a combined prediction."""

from typing import TypeAlias

import numpy as np

from evoens._predictions import widen
from evoens._ties import ROUNDING, first_highest
from evoens._types import Array
from evoens.measures import Metric
from evoens.measures.catalogue import DEFINITIONS
from evoens.measures.labels import most_probable
from evoens.measures.metrics import bind_to_pool
from evoens.pool import Pool

Thresholds: TypeAlias = float | Array | None  # one for two classes, or one for each of more

_ACCURACY = DEFINITIONS["accuracy"]  # for which the most probable class is best
_POWERS = (0, 0.25, 0.5, 0.75, 1)


def has_free_threshold(metric: Metric, pool: Pool) -> bool:
    """Whether the metric reads the labels of two classes, at a threshold that is not fixed."""
    return metric.reads_labels and pool.n_classes == 2 and metric.threshold in (None, "best")


def choose_threshold(metric: Metric, pool: Pool, prediction: Array) -> Thresholds:
    """What suits a prediction on the pool's rows, or the threshold that the metric fixes."""
    if metric.reads_labels and pool.n_classes > 2 and metric._definition is not _ACCURACY:
        return _class_thresholds(metric, pool, prediction)
    if not has_free_threshold(metric, pool):
        return None if isinstance(metric.threshold, str) else metric.threshold
    assert pool.y is not None
    return metric.best_threshold(pool.y, prediction, pool.sample_weight, pool.classes)


def _class_thresholds(metric: Metric, pool: Pool, prediction: Array) -> Array:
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
        prediction = np.eye(pool.n_classes)[decide(prediction, threshold)]
    else:
        metric = Metric(metric, threshold=threshold)
    return float(bind_to_pool(metric, pool._with_predictions(prediction[None])).member_errors[0])
