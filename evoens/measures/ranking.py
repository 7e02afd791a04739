"""Metrics of the order in which a prediction puts the rows: ROC AUC and average precision."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evoens._compiled import kernel
from evoens._types import Array

_MOST_BUCKETS = 2**22  # float32 can still count them
_MOST_CACHED_ROWS = 50_000  # beyond this the buckets miss the cache, and sorting keys is quicker
_MOST_STEPS_PER_ROW = 4  # through crowded buckets, before sorting is the quicker way


class Curve(NamedTuple):
    """For each distinct score, from the highest down, the weight of the rows at or above it."""

    scores: Array
    true_positives: Array
    false_positives: Array


class OneAgainstRest:
    """Rows of one class, the positives, set against all the others."""

    def __init__(self, is_positive: Array, sample_weight: Array | None) -> None:
        self._weighted = sample_weight is not None
        weights = np.ones(len(is_positive)) if sample_weight is None else sample_weight
        self._positive_weights = is_positive * weights
        self._negative_weights = ~is_positive * weights
        self._n_positives = self._positive_weights.sum()
        self._n_negatives = self._negative_weights.sum()
        self._bits, self._ranks = (
            is_positive.astype(np.uint64),
            np.arange(len(weights), dtype=np.uint64),
        )

    def curve(self, scores: Array) -> Curve:
        keys = self._sorted_keys(scores)
        if keys is None:
            order = scores.argsort()[::-1]
            ordered = scores.take(order)
            ends = _ends_of_runs(ordered)
            hits = self._positive_weights.take(order).cumsum().take(ends)
            false_alarms = self._negative_weights.take(order).cumsum().take(ends)
            return Curve(ordered.take(ends), hits, false_alarms)
        ordered = (keys[::-1] >> 1).view(float)
        ends = _ends_of_runs(ordered)
        hits = (keys[::-1] & 1).cumsum().take(ends).astype(float)
        return Curve(ordered.take(ends), hits, ends + 1 - hits)

    def roc_auc(self, scores: Array) -> float:
        """The chance that a positive row outscores a negative one, a tie counting a half."""
        if not (self._n_positives and self._n_negatives):
            raise ValueError("'roc_auc' needs rows of two classes, and y has a single class")
        keys = self._sorted_keys(scores)
        if keys is None:
            _, hits, false_alarms = self.curve(scores)
            area = np.trapezoid(np.append(0, hits), np.append(0, false_alarms))
            return float(area / (hits[-1] * false_alarms[-1]))
        # Mann and Whitney's U. Among equal scores the positives come last, so ties count as wins.
        wins = float((keys & 1) @ self._ranks) - self._n_positives * (self._n_positives - 1) / 2
        first_tied = (
            np.flatnonzero(keys[:-1] ^ keys[1:] == 1) + 1
        )  # positives after an equal negative
        tied_negatives = first_tied - keys.searchsorted(keys[first_tied - 1], "left")
        tied_positives = keys.searchsorted(keys[first_tied], "right") - first_tied
        wins -= tied_negatives @ tied_positives / 2
        return float(wins / (self._n_positives * self._n_negatives))

    def compiled_roc_auc(self, probabilities: Array) -> float:
        """`roc_auc` without a sort, for when enough are scored to repay compiling it."""
        suits = self._weighted or len(probabilities) <= _MOST_CACHED_ROWS
        if suits and self._n_positives and self._n_negatives:
            negatives, positives = self._rows_and_weights
            scores = np.ascontiguousarray(probabilities)
            pairs = self._n_positives * self._n_negatives
            few_positives = len(positives[0]) < len(negatives[0])
            fewer, more = (positives, negatives) if few_positives else (negatives, positives)
            wins = _wins_by_buckets(scores, *fewer, *more)
            if wins >= 0:
                return float((pairs - wins if few_positives else wins) / pairs)
        return self.roc_auc(probabilities)

    def average_precision(self, scores: Array) -> float:
        """The mean, over positive rows, of the precision among the rows that score as high."""
        if not self._n_positives:
            return 0.0
        _, hits, false_alarms = self.curve(scores)
        precision = hits / np.maximum(hits + false_alarms, np.finfo(float).tiny)
        total = hits[0] * precision[0] + (hits[1:] - hits[:-1]) @ precision[1:]
        return float(total / hits[-1])

    @cached_property
    def _rows_and_weights(self) -> list[tuple[Array, Array]]:
        """Those of the negatives, then of the positives, without the rows of no weight."""
        classes = self._negative_weights, self._positive_weights
        return [(np.flatnonzero(w).astype(np.uint32), w[w > 0]) for w in classes]

    def _sorted_keys(self, scores: Array) -> Array | None:
        """Each row's score and class in one integer, sorted; None for weights or negative scores.

        NumPy sorts values, with vector instructions, several times faster than it finds their
        order. Floats that are not negative sort as their bits do, and have no use for the sign
        bit, so shifting them up makes room for the class in the lowest.
        """
        if self._weighted or scores.min() < 0:
            return None
        keys = scores.view(np.uint64) << 1
        keys |= self._bits
        keys.sort()
        return keys


def _ends_of_runs(values: Array) -> Array:
    return np.flatnonzero(np.append(values[1:] != values[:-1], True))


class MeanOverClasses:
    """A ranking metric of each class that has rows against the rest, averaged."""

    def __init__(
        self,
        formula: Callable[[OneAgainstRest, Array], float],
        targets: Array,
        sample_weight: Array | None,
    ) -> None:
        present = np.flatnonzero(np.bincount(targets, sample_weight))
        self._classes = {c: OneAgainstRest(targets == c, sample_weight) for c in present}
        self._formula = formula

    def __call__(self, probabilities: Array) -> float:
        values = [self._formula(rows, probabilities[:, c]) for c, rows in self._classes.items()]
        return float(np.mean(values))


@kernel
def _wins_by_buckets(
    scores: Array, rows: Array, weights: Array, rivals: Array, rival_weights: Array
) -> float:
    """The weight of the pairs in which one of `rivals` outscores one of `rows`, a tie being half.

    The rows are filed in ordered buckets, each a linked list of its distinct scores. A rival beats
    all in the buckets below its own, and is compared with the few in that one. Gives -1 if the
    buckets prove crowded.
    """
    n_buckets = min(2 * len(scores), _MOST_BUCKETS)
    bucket_of, one, middle = np.empty(len(scores), np.uint32), np.float32(1), (n_buckets - 1) / 2
    for row in range(len(scores)):  # narrower near 0 and 1, where probabilities gather
        p = min(max(scores[row], 0.0), 1.0)
        spread = np.sqrt(np.float32(p)) - np.sqrt(np.float32(1 - p))
        bucket_of[row] = np.int32((spread + one) * np.float32(middle))

    first, weight_below = np.zeros(n_buckets, np.uint32), np.zeros(n_buckets + 1)
    following = np.empty(len(rows) + 1, np.uint32)  # entries count from 1; 0 ends a list
    entry_score, entry_weight = np.empty(len(rows) + 1), np.empty(len(rows) + 1)
    steps_left = _MOST_STEPS_PER_ROW * len(scores)
    for i in range(len(rows)):
        bucket, score = bucket_of[rows[i]], scores[rows[i]]
        weight_below[bucket + 1] += weights[i]
        entry = first[bucket]
        while entry and entry_score[entry] != score:
            entry, steps_left = following[entry], steps_left - 1
        if entry:
            entry_weight[entry] += weights[i]
        else:
            entry_score[i + 1], entry_weight[i + 1] = score, weights[i]
            following[i + 1], first[bucket] = first[bucket], i + 1
        if steps_left < 0:
            return -1.0
    total = 0.0
    for b in range(n_buckets):
        total += weight_below[b]
        weight_below[b] = total

    wins = 0.0
    for i in range(len(rivals)):
        bucket, score = bucket_of[rivals[i]], scores[rivals[i]]
        entry, beaten = first[bucket], weight_below[bucket]
        while entry:
            halves = (entry_score[entry] < score) + (entry_score[entry] <= score)
            beaten += 0.5 * halves * entry_weight[entry]
            entry, steps_left = following[entry], steps_left - 1
        wins += rival_weights[i] * beaten
        if steps_left < 0:
            return -1.0
    return wins
