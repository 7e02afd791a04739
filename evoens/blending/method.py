"""The whole way from some rows to weights and a threshold, so that every fold can repeat it."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from evoens._types import Array
from evoens.blending.climbing import Limits
from evoens.blending.criterion import Criterion, moves_in_steps
from evoens.blending.searching import WeightSearch
from evoens.measures import METRICS, Metric, score
from evoens.measures.labels import Threshold
from evoens.pool import Pool

BLEND, BEST_SINGLE = "blend", "best single model"


@dataclass(frozen=True)
class Method:
    """The settings of a call of `blend`."""

    metric: Metric
    limits: Limits
    evaluations: int
    is_stepped: bool
    finds_threshold: bool

    @classmethod
    def of(cls, pool: Pool, metric: Metric, limits: Limits, evaluations: int) -> Self:
        # Some losses combine members in their own way, by a vote or by mean log odds. A blend
        # is the mean of the predictions, so that is what must be scored.
        if metric.has_ambiguity and not _scores_the_mean(pool, metric):
            metric = Metric(partial(metric, classes=pool.classes), name=metric.name)
        is_free = metric.threshold in (None, "best")
        finds_threshold = metric.reads_labels and pool.n_classes == 2 and is_free
        return cls(metric, limits, evaluations, moves_in_steps(pool, metric), finds_threshold)

    def search(self, pool: Pool, rng: np.random.Generator) -> WeightSearch:
        metric = self.metric
        if self.finds_threshold:
            # A named metric tries every threshold in one pass. A function needs 200 calls, too
            # many for each candidate, so its search keeps the threshold that suits the mean.
            is_named = metric.function in list(METRICS)
            threshold: Threshold = "best" if is_named else self.threshold(pool, pool.weights)
            metric = Metric(metric, threshold=threshold)
        criterion = Criterion(pool, metric, self.is_stepped)
        return WeightSearch(criterion, self.limits, self.evaluations, rng)

    def threshold(self, pool: Pool, weights: Array) -> float | None:
        """The best threshold on these rows, or the one that the metric fixes."""
        if not self.finds_threshold:
            return None if isinstance(fixed := self.metric.threshold, str) else fixed
        assert pool.y is not None
        prediction = pool.predict(weights)
        return self.metric.best_threshold(pool.y, prediction, pool.sample_weight, pool.classes)

    def score(
        self, pool: Pool, weights: Array, threshold: float | None, rows: Array | slice = slice(None)
    ) -> float:
        metric = self.metric if threshold is None else Metric(self.metric, threshold=threshold)
        sample_weight = None if pool.sample_weight is None else pool.sample_weight[rows]
        assert pool.y is not None
        return metric(pool.y[rows], pool.predict(weights)[rows], sample_weight, pool.classes)


def _scores_the_mean(pool: Pool, metric: Metric) -> bool:
    """Whether a loss of two members that disagree is the loss of their mean prediction."""
    if pool.classes is None:
        return True
    probe = Pool([[0.95, 0.5], [0.4, 0.5]], [1, 0], weights=[1, 2])
    return bool(np.isclose(score(probe, [metric])[0], metric([1, 0], probe.predict())))


def rivals(found: WeightSearch) -> dict[str, Array]:
    """The weights of the blend, and of what the summary sets beside it."""
    return {
        BLEND: found.blend,
        BEST_SINGLE: found.best_single,
        "plain mean": found.criterion.pool.weights,
        "hill climbing": found.hill_climbing,
    }
