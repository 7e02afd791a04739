"""Fitting a large model, and scoring small ones against it on rows that neither has seen.

A trial repeats the whole procedure without some rows, and is scored on those. The models that the
user gets are made from all the rows, so the trial's scores are, if anything, a little too poor.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from evoens._checks import draw_seed, unseeded
from evoens._types import Array, Model, Task
from evoens.measures import Metric
from evoens.models.boosters import knows_labels_by_position
from evoens.models.members import unwrap_frozen
from evoens.shrinking.holding_out import hold_out
from evoens.shrinking.large_model import LargeModel
from evoens.shrinking.related_rows import find_related_rows
from evoens.shrinking.small_model import Rows, SmallModel
from evoens.shrinking.tolerance import Gap, GapEstimator
from evoens.shrinking.wrappers import innermost

_HELD_SHARE = 0.25
_STANDARD_ERRORS = 2.5  # more than usual, as the rival is the best of many
_FEWEST_HELD = 10
_MOST_SCORED = 50_000


class NoTrialError(ValueError):
    """Raised with the reason why no rows can give an honest score."""


class Scorer:
    """Scores small models, and the large one that they imitate, on some rows."""

    def __init__(self, large: LargeModel, rows: Rows, metric: Metric) -> None:
        self._X, self._metric, self._threshold = rows.X, metric, large.threshold
        self._truth = large.encode(rows.y), large.classes, rows.sample_weight, rows.groups
        self._gaps = GapEstimator(metric, self._as_decided(large.predict(rows.X)), *self._truth)
        self.before = self._gaps.before

    def gap(self, small: SmallModel, tolerance: float | None = None) -> Gap:
        return self._gaps.gap(self._as_decided(small.predict(self._X)), tolerance)

    def is_clearly_worse(self, small: SmallModel, rival: SmallModel) -> bool:
        """Whether one small model scores worse than another by more than noise explains."""
        own, other = (self._as_decided(model.predict(self._X)) for model in (small, rival))
        gap = GapEstimator(self._metric, other, *self._truth).gap(own, tolerance=np.inf)
        return gap.measured > _STANDARD_ERRORS * gap.error

    def _as_decided(self, prediction: Array) -> Array:
        """For a metric of labels, probabilities whose largest is the class that is predicted."""
        if self._threshold == 0.5 or not self._metric.reads_labels:
            return prediction
        shifted = prediction * [self._threshold, 1 - self._threshold]
        return np.asarray(shifted / shifted.sum(axis=1, keepdims=True))


class Trial(NamedTuple):
    """The large model and rows from which a trial learns, and its judge."""

    large: LargeModel
    rows: Rows
    scorer: Scorer


def set_up_trial(
    model_for: Callable[[Rows], Model],
    task: Task,
    rows: Rows,
    metric: Metric,
    rng: np.random.Generator,
) -> Trial:
    """Hold rows out. `model_for` gives a fitted model that has seen at most the rows it gets."""
    n_rows = len(rows.y)
    if rows.groups is None:
        rows = rows._replace(groups=find_related_rows(rows.X, rows.y, task))
    share = min(_HELD_SHARE, _MOST_SCORED / n_rows)
    held = hold_out(_strata(rows.y, task), rng, rows.groups, share)
    counts = np.ones(n_rows, dtype=bool) if rows.sample_weight is None else rows.sample_weight > 0
    if min(np.sum(counts & held), np.sum(counts & ~held)) < _FEWEST_HELD:
        what = "rows" if rows.groups is None else "rows or groups"
        raise NoTrialError(f"There are too few {what} to hold any out.")
    kept = rows.take(np.flatnonzero(~held))
    try:
        large = LargeModel(model_for(kept), task, kept.X, kept.y)
        scorer = Scorer(large, rows.take(np.flatnonzero(held)), metric)
    except Exception as error:  # such as an encoder that refuses a category of the held rows
        raise NoTrialError(f"A trial without some rows failed: {error}") from error
    if np.isnan(scorer.before):
        raise NoTrialError(f"On the rows held out, {metric.name} is undefined.")
    return Trial(large, kept, scorer)


def rows_to_score(rows: Rows, task: Task, rng: np.random.Generator) -> Rows:
    """All the rows, or of very many a sample with each class's share."""
    if len(rows.y) <= 2 * _MOST_SCORED:
        return rows
    drawn = hold_out(_strata(rows.y, task), rng, share=_MOST_SCORED / len(rows.y))
    return rows.take(np.flatnonzero(drawn))


def _strata(y: Array, task: Task) -> Array:
    return np.unique(y, return_inverse=True)[1] if task == "classification" else np.zeros(len(y))


def has_been_fitted(model: Model) -> bool:
    """Whether a model is frozen, fitted, or of a kind that cannot be fitted at all."""
    if isinstance(model, FrozenEstimator) or not hasattr(model, "fit"):
        return True
    if isinstance(model, Pipeline):
        return has_been_fitted(model.steps[-1][1])
    if isinstance(model, FixedThresholdClassifier) and has_been_fitted(model.estimator):
        return True  # it needs no fit of its own
    if callable(getattr(model, "is_fitted", None)):  # CatBoost
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__"):
        return not hasattr(model, "get_params") or any(name.endswith("_") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def can_start_afresh(model: Model) -> bool:
    """Whether a clone of the model can be fitted, and would hold no frozen model."""
    model = unwrap_frozen(model)
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        return False
    parts = model.get_params().values()
    return not any(isinstance(part, FrozenEstimator) and hasattr(part, "predict") for part in parts)


def fit_copy(model: Model, rows: Rows, seed: int) -> Model:
    """A clone of the model, fitted on the rows. A seed that its user left open is set."""
    rng, model = np.random.default_rng(seed), unwrap_frozen(model)
    try:
        copy = clone(model)
    except RuntimeError:  # CatBoost with cat_features breaks a rule on which clone insists
        copy = deepcopy(model)
    if seeds := {key: draw_seed(rng) for key in unseeded(copy)}:
        copy.set_params(**seeds)
    is_search = hasattr(copy, "refit") and hasattr(copy, "estimator")
    final, prefix = innermost(copy.estimator if is_search else copy)
    extra = {}
    if rows.sample_weight is not None:
        extra[f"{prefix}sample_weight"] = rows.sample_weight
    if rows.groups is not None and _splits_by_group(copy):
        extra["groups"] = rows.groups
    y = rows.y
    if knows_labels_by_position(final):
        y = np.unique(y, return_inverse=True)[1]
    with config_context(enable_metadata_routing=False):
        copy.fit(rows.X, y, **extra)
    return copy


def _splits_by_group(model: Model) -> bool:
    splitter = getattr(model, "cv", None)
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))
