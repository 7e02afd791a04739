"""Searching for cascades on any rows, and choosing among them, as every fold must repeat."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from evoens._ties import ROUNDING
from evoens._types import Array
from evoens.blending.cascades.searches import EVALUATIONS, Found, GuidedCascades, evolve
from evoens.blending.cascades.tables import Part
from evoens.blending.thresholds import (
    Thresholds,
    choose_threshold,
    class_thresholds,
    column_of_threshold,
    has_free_threshold,
    is_best_without_threshold,
)
from evoens.measures import METRICS, Metric
from evoens.models import Stages
from evoens.pool import Pool
from evoens.problems.stack_fit import fit_stack
from evoens.shrinking.gaps import mean_and_error

AS_GOOD = 0.01  # with no budget, the cheapest cascade within this share of the best loss is kept
_SEARCHED_ROWS = 2_000  # for each class, up to the next
_MOST_SEARCHED_ROWS = 8_000
_SEARCHED_OF_A_CLASS = 150  # a rare one


class Candidates(NamedTuple):
    """What a search found, from the cheapest."""

    problem: GuidedCascades
    found: Found

    def rule(self, index: int) -> Stages:
        return self.problem.decode(self.found.genomes[index])

    def thinned(self) -> Iterator[Stages]:
        return map(self.problem.decode, self.found.thinned())


class ScoredRule(NamedTuple):
    """A cascade, and what it does on some rows."""

    rule: Stages
    threshold: Thresholds
    score: float
    shares: Array  # of the rows that take each stage
    cost: float
    is_affordable: bool


@dataclass(frozen=True)
class Cascader:
    """The settings of one `cascade`."""

    metric: Metric
    max_cost: float | None = None
    max_models: int | None = None
    evaluations: int = EVALUATIONS
    wants_front: bool = True  # or just the point that `choose` takes

    def for_rows(self, part: Part) -> Self:
        """With one threshold for all cascades, if the metric needs many calls to find each."""
        if not has_free_threshold(self.metric, part.truth) or self.metric.function in list(METRICS):
            return self
        threshold = float(np.asarray(self._threshold_of_stack(part.pool)))
        return replace(self, metric=Metric(self.metric, threshold=threshold))

    def search(
        self, part: Part, rng: np.random.Generator, imitated: int | None = None
    ) -> Candidates:
        """Evolve cascades on a sample of the rows: for the labels, or to imitate one member."""
        pool = part.pool
        enough = min(_SEARCHED_ROWS * pool.n_classes, _MOST_SEARCHED_ROWS)
        rows = part.sample(np.flatnonzero(pool.row_shares), enough, _SEARCHED_OF_A_CLASS, rng)
        sample = pool.take_rows(rows)
        problem = GuidedCascades(
            sample,
            of_labels=self.metric.reads_labels and imitated is None,
            guide=None if imitated is None else sample.predictions[imitated],
            size=self.max_models,
            calibrate=imitated is None and part.shortlists is None,
            thresholds=None if part.shortlists else self._class_thresholds(sample),
        )
        found = evolve(problem, self.evaluations, rng, self.max_cost, self.wants_front)
        return Candidates(problem, found)

    def choose(self, candidates: Candidates, part: Part) -> ScoredRule:
        """The best that the budget allows; with none, the cheapest that is as good as the best."""
        _, losses, costs = candidates.found
        if self.max_cost is None:
            is_as_good = losses <= losses[-1] + AS_GOOD * abs(losses[-1])
            return self.try_out(candidates.rule(int(is_as_good.argmax())), part)
        # The search's own costs are those of a sample, so a little more may be affordable.
        for index in np.flatnonzero(costs <= max(1.1 * self.max_cost, costs[0]))[::-1]:
            trial = self.try_out(candidates.rule(index), part)
            if trial.is_affordable:
                return trial
        return self.try_out(candidates.problem.cheapest_alone(), part)

    def try_out(self, rule: Stages, part: Part) -> ScoredRule:
        """Run a cascade, drop the stages that no row takes, and fit any threshold."""
        prediction, reached = part.run(rule)
        is_used = np.asarray(reached.any(axis=1))
        rule, reached = rule._select(is_used), reached[is_used]
        assert part.pool.costs is not None
        prices, shares = part.pool.costs[rule.members], reached @ part.pool.row_shares
        shares[reached.all(axis=1)] = 1  # whatever the rounding
        threshold = None if self._needs_no_threshold else part.threshold(self.metric, prediction)
        score = part.score(self.metric, prediction, threshold)
        is_affordable = self.max_cost is None or (
            _cost_on_new_rows(prices, reached, part) <= self.max_cost * (1 + ROUNDING)
        )
        return ScoredRule(rule, threshold, score, shares, float(prices @ shares), is_affordable)

    @property
    def _needs_no_threshold(self) -> bool:
        return is_best_without_threshold(self.metric) and self.metric.threshold is None

    def _class_thresholds(self, pool: Pool) -> Array | None:
        """Where the stack of all members would draw the line, so that rows near it go on."""
        if self._needs_no_threshold or not self.metric.reads_labels:
            return None
        threshold = self._threshold_of_stack(pool)
        positive = column_of_threshold(self.metric.positive, pool.classes)
        return None if threshold is None else class_thresholds(threshold, positive).clip(min=1e-4)

    def _threshold_of_stack(self, pool: Pool) -> Thresholds:
        stack = fit_stack(pool, METRICS["log_loss"], np.arange(len(pool))).stack
        return choose_threshold(self.metric, pool, stack.predict(pool.stored))


def _cost_on_new_rows(prices: Array, reached: Array, part: Part) -> float:
    """A cautious estimate: the mean with one more row that takes every stage, and a standard error.

    Sample weights may only balance the classes, so the rows must afford it unweighted too.
    """
    costs, weights = prices @ reached, part.pool.row_shares
    estimates = (mean_and_error(costs, own, part.groups) for own in (weights, 1.0 * (weights > 0)))
    n_units = len(costs) if part.groups is None else len(np.unique(part.groups))
    dearest = float(prices.sum())
    return max(mean + error + (dearest - mean) / (n_units + 1) for mean, error in estimates)
