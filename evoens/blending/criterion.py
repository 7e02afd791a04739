"""What a blend minimises: the metric, with a penalty that fades as the rows grow in number."""

from functools import partial

import numpy as np

from evoens._types import Array
from evoens.blending.climbing import ModelLimits, climb
from evoens.blending.correlation import Correlations, truth
from evoens.measures import Metric
from evoens.measures.losses import make_scorer
from evoens.pool import Pool, effective_rows

# Each is divided by the number of rows. They were chosen on splits that the benchmark leaves out.
RIDGE = 12  # on the weights, as a share of the best model's error
SMOOTH_RIDGE = 200  # the same, in the smooth loss
SMOOTH_SHARE = 2000  # what the smooth loss counts for beside a stepped metric
_NUDGE = 1e-10


class Criterion:
    """A metric's error on a pool, plus a penalty against fitting the weights to noise.

    The penalty on a smooth metric is a ridge, which spreads weight over models that the rows
    cannot tell apart, much as averaging over resampled rows does. A metric that moves in steps,
    such as AUC or F1, hangs on few rows, so its penalty is a smooth loss with a ridge of its own.
    """

    def __init__(self, pool: Pool, metric: Metric, is_stepped: bool) -> None:
        self.pool, self.metric, self.scorer = pool, metric, make_scorer(pool, metric)
        self.model_errors = self.scorer.member_errors
        # A user's metric has no known zero, so errors count from that of a near-perfect model.
        target = truth(pool)
        near_perfect = pool._with_predictions((0.999 * target + 0.001 * pool.stored[0])[None])
        excess = np.abs(self.model_errors - make_scorer(near_perfect, metric, False).member_errors)
        self.unit = max(excess[self.model_errors.argmin()], 1e-6 * excess.max()) or 1e-9
        n_rows = effective_rows(pool)
        self._smooth = Correlations(pool) if is_stepped else None
        if self._smooth is None:
            self._ridge = self.unit * RIDGE / n_rows
        else:
            self._least_loss = self._smooth.unexplained.min()
            self._ridge = self._least_loss * SMOOTH_RIDGE / n_rows
            self._smooth_share = SMOOTH_SHARE / (n_rows * _balance(pool) * self._least_loss)

    def penalties(self, weights: Array) -> Array:
        """The penalty on each row of weights."""
        if self._smooth is None:
            return np.asarray(self._ridge * (weights**2).sum(axis=1))
        losses = self._smooth.losses(weights * self._smooth.spread, self._ridge)
        return np.asarray(self.unit * self._smooth_share * (losses / self._least_loss))

    def climb(self, limits: ModelLimits, picks: int, price: float = 0.0) -> Array:
        """The weights at each step of a climb on the criterion's smooth part, up to the best.

        The `price` of a doubling of the cost is a share of the best model's error.
        """
        if self._smooth is None:
            path, values = climb(self._errors_with_each, limits, picks, price * self.unit)
        else:
            with_each = partial(self._smooth.with_each, ridge=self._ridge)
            path, values = climb(with_each, limits, picks, price * self._least_loss)
            path /= self._smooth.spread
        return np.asarray(path / path.sum(axis=1, keepdims=True))[: values.argmin() + 1]

    def _errors_with_each(self, counts: Array) -> Array:
        squared_weights = (counts @ counts + 2 * counts + 1) / (counts.sum() + 1) ** 2
        return np.asarray(self.scorer.with_each(counts) + self._ridge * squared_weights)


def moves_in_steps(pool: Pool, metric: Metric) -> bool:
    """Whether the metric ignores a slight rescaling of a prediction, as ranks and labels do."""
    if metric.reads_labels:
        return True
    # Irregular weights, so that no two rows differ by rounding alone.
    prediction = pool.predict(np.sqrt(np.arange(2, len(pool) + 2)))
    nudged = prediction + _NUDGE * (prediction.mean(axis=0) - prediction)
    assert pool.y is not None
    measure = metric.bind(pool.y, pool.sample_weight, pool.classes)
    return measure(prediction) == measure(nudged)


def _balance(pool: Pool) -> float:
    """How much a row is worth: 1 unless one class holds most of the rows."""
    if pool.classes is None:
        return 1.0
    largest = np.bincount(pool.targets, pool.row_shares).max()
    return float(np.clip(2 * (1 - largest), 1 / pool.n_rows, 1))
