"""Fitting a weighted mean and a stack, and choosing between them, as every fold must repeat."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from evoens._types import Array
from evoens.blending.climbing import ModelLimits
from evoens.blending.criterion import Criterion, moves_in_steps
from evoens.blending.mean_search import WeightSearch
from evoens.blending.sampling import sample_rows
from evoens.blending.stack_search import StackSearch
from evoens.blending.thresholds import (
    Thresholds,
    choose_threshold,
    has_free_threshold,
    score_prediction,
)
from evoens.blending.validation import BEST_SINGLE, assign_folds, score_folds
from evoens.measures import METRICS, Metric, score
from evoens.models import Stack
from evoens.pool import Pool

Form: TypeAlias = Literal["mean", "stack"]
Combiner: TypeAlias = Array | Stack  # the weights of a mean, or a stack

BLEND = "blend"
BLEND_EVALUATIONS = 100
CHOICE_FOLDS = 5
CHOICE_ROWS = 3_000  # enough to measure how much a fit flatters itself


class Searches(NamedTuple):
    """Both forms' searches on some rows. Each works only when it is asked for an answer."""

    mean: WeightSearch
    stack: StackSearch


@dataclass(frozen=True)
class Blender:
    """Fits blends on any rows of a pool, with the settings of one `blend`."""

    metric: Metric
    form: Form | Literal["auto"]
    limits: ModelLimits
    evaluations: int
    is_stepped: bool

    @classmethod
    def of(
        cls,
        pool: Pool,
        metric: Metric,
        form: Form | Literal["auto"],
        limits: ModelLimits,
        evaluations: int,
    ) -> Self:
        # Some losses combine members in their own way, by a vote or by mean log odds. A blend
        # is one prediction, so that is what must be scored.
        if metric.has_ambiguity and not _scores_the_mean(pool, metric):
            metric = Metric(partial(metric, classes=pool.classes), name=metric.name)
        if form == "auto" and pool.classes is None and not _takes_negative_values(pool, metric):
            form = "mean"  # a stack may predict one for a new row, though no model does
        return cls(metric, form, limits, evaluations, moves_in_steps(pool, metric))

    def fit(
        self, pool: Pool, groups: Array | None, rng: np.random.Generator
    ) -> tuple[dict[str, Combiner], Searches]:
        """What stands behind each row of the summary, and the searches that found it."""
        search_rng, choice_rng = rng.spawn(2)  # so that "auto" gives just what either form does
        searches = self._searches(pool, search_rng)
        mean, stack = searches
        error = partial(self._error, pool)
        found: dict[str, Combiner] = {}
        if self.form != "stack":
            # The search keeps to this too, but does not see every threshold.
            found["mean"] = min(mean.blend, mean.best_single, key=error)
        if self.form != "mean":
            found["stack"] = stack.blend
        if self.form == "auto":
            lead = error(found["mean"]) - error(found["stack"])
            is_better = lead > 0 and lead > self._lead_by_chance(pool, groups, choice_rng)
            found = {BLEND: found["stack" if is_better else "mean"]} | found
        else:
            found = {BLEND: found[self.form]}
        baselines = {
            BEST_SINGLE: mean.best_single,
            "plain mean": pool.weights,
            "hill climbing": mean.hill_climbing,
        }
        return found | baselines, searches

    def fitted(self, pool: Pool, combiner: Combiner) -> tuple[Thresholds, float]:
        """The thresholds that suit the pool's rows, and the score there with them."""
        prediction = predict(pool, combiner)
        threshold = choose_threshold(self.metric, pool, prediction)
        return threshold, score_prediction(self.metric, pool, prediction, threshold)

    def scores(self, combiner: Combiner, training: Pool, held_out: Pool) -> tuple[float, float]:
        """The score on the training rows and on the held-out, at the first's thresholds."""
        threshold, fitted = self.fitted(training, combiner)
        prediction = predict(held_out, combiner)
        return fitted, score_prediction(self.metric, held_out, prediction, threshold)

    def _error(self, pool: Pool, combiner: Combiner) -> float:
        return self.metric.sign * self.fitted(pool, combiner)[1]

    def _searches(self, pool: Pool, rng: np.random.Generator) -> Searches:
        metric = self.metric
        if has_free_threshold(metric, pool):
            # A named metric tries every threshold in one pass. A function needs 200 calls, too
            # many for each candidate, so its search keeps the threshold that suits the mean.
            is_named = metric.function in list(METRICS)
            plain = None if is_named else self.fitted(pool, pool.weights)[0]
            metric = Metric(metric, threshold="best" if plain is None else float(plain))
        mean_rng, stack_rng = rng.spawn(2)
        criterion, error = Criterion(pool, metric, self.is_stepped), partial(self._error, pool)
        return Searches(
            WeightSearch(criterion, self.limits, self.evaluations, mean_rng),
            StackSearch(pool, self.metric, error, self.limits, self.evaluations, stack_rng),
        )

    def _lead_by_chance(self, pool: Pool, groups: Array | None, rng: np.random.Generator) -> float:
        """How far a stack may lead the mean on the rows that fitted both, and yet be no better.

        That is the lead which cross-validation takes away again, plus a margin for noise. Many
        rows are measured by a sample, since the first falls as 1 / rows and the second as its root.
        """
        groups = np.arange(pool.n_rows) if groups is None else groups
        rows = sample_rows(pool, np.arange(pool.n_rows), CHOICE_ROWS, rng)
        share = len(np.unique(groups[rows])) / len(np.unique(groups))
        sample = pool if len(rows) == pool.n_rows else pool.take_rows(rows)
        without_evolution = replace(self, evaluations=0)

        def leads(training_rows: Array, held_rows: Array) -> dict[str, float]:
            training, held_out = sample.take_rows(training_rows), sample.take_rows(held_rows)
            mean, stack = without_evolution._searches(training, rng)
            of_mean = self.scores(mean.climbed, training, held_out)
            of_stack = self.scores(stack.blend, training, held_out)
            fitted, held = self.metric.sign * np.subtract(of_mean, of_stack)
            return {"fitted": fitted, "held out": held}

        folds = assign_folds(sample, groups[rows], CHOICE_FOLDS, rng)
        table, fold_shares, _ = score_folds(sample, leads, folds)
        if len(table) < 2:
            return np.inf
        flattery = fold_shares @ (table["fitted"] - table["held out"])
        # Scored as probabilities, a mean is the riskier: new rows may find it sure and wrong.
        needs_margin = pool.classes is None or self.is_stepped
        margin = table["held out"].sem() if needs_margin else 0.0
        return float(flattery * share + margin * np.sqrt(share))


def predict(pool: Pool, combiner: Combiner) -> Array:
    """Values or probabilities, shaped as the pool stores one model's."""
    if isinstance(combiner, Stack):
        return combiner.predict(pool.stored)
    blended = pool.predict(combiner)
    return blended[:, 1].copy() if pool.positive_only else blended


def _takes_negative_values(pool: Pool, metric: Metric) -> bool:
    """Whether it can score them, as a squared logarithmic error or a Poisson deviance cannot."""
    try:
        with np.errstate(all="ignore"):
            score_prediction(metric, pool, -2.0 - np.abs(pool.targets), None)
    except ValueError:
        return False
    return True


def _scores_the_mean(pool: Pool, metric: Metric) -> bool:
    """Whether a loss of two members that disagree is the loss of their mean prediction."""
    if pool.classes is None:
        return True
    probe = Pool([[0.95, 0.5], [0.4, 0.5]], [1, 0], weights=[1, 2])
    return bool(np.isclose(score(probe, [metric])[0], metric([1, 0], probe.predict())))
