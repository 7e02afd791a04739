"""The search for a stack's models, within limits and along its front."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from evoens._types import Array
from evoens.blending.climbing import ModelLimits
from evoens.blending.mean_search import POPULATION, SELECTION_EFFORT
from evoens.measures import Metric, Objective
from evoens.models import Stack
from evoens.pool import Pool
from evoens.problems import StackSelection
from evoens.problems.stack_fit import StackFit, fit_stack
from evoens.problems.stack_quadratic import Quadratic
from evoens.strategies import NSGA2, search

FINALISTS = 5  # under a limit, the best subsets by the estimate are each fitted
FRONT_POINTS = 24
MOST_ON_A_FRONT = 40  # models, unless a limit is set; more take long to fit and gain little


class EstimatedStacks(StackSelection):
    """The stack problem within the limits, with each loss estimated from one fit of all models."""

    def __init__(self, pool: Pool, quadratic: Quadratic, limits: ModelLimits) -> None:
        super().__init__(pool, objectives="size", max_cost=limits.max_cost)
        self.objectives = (Objective(name="estimate"), Objective(name="cost"))
        self._quadratic, self._limits = quadratic, limits
        self._most = min(self._most, limits.max_models or len(pool))

    def evaluate(self, genomes: Array) -> Array:
        estimates = [self._quadratic.minimise(np.flatnonzero(kept))[1] for kept in genomes]
        return np.column_stack([estimates, genomes @ self._limits.costs])

    def violation(self, genomes: Array) -> Array:
        too_many = genomes.sum(axis=1) - (self._limits.max_models or np.inf)
        return np.asarray(super().violation(genomes) + too_many.clip(min=0))


class StackSearch:
    """The stacks of one pool. `error` gives a stack's error in the metric on the pool's rows."""

    def __init__(
        self,
        pool: Pool,
        metric: Metric,
        error: Callable[[Stack], float],
        limits: ModelLimits,
        evaluations: int,
        rng: np.random.Generator,
    ) -> None:
        self._pool, self._metric, self._error, self._limits = pool, metric, error, limits
        self._evaluations, self._rng = evaluations, rng

    @cached_property
    def blend(self) -> Stack:
        """The stack of all models if the limits allow it, and else the best that they do."""
        if self._limits.allows(self._whole.stack.weights != 0):
            return self._whole.stack
        finalists = self._subsets[::-1][: FINALISTS if self._evaluations else 1]
        return min(map(self._fit, finalists), key=self._error)

    def front(self) -> list[Stack]:
        """Stacks of the best subsets, at about even steps in the logarithm of the cost."""
        n_subsets = len(self._subsets)
        if n_subsets <= FRONT_POINTS:
            return list(map(self._fit, self._subsets))
        costs = self._subsets @ self._limits.costs
        ladder = np.geomspace(costs[costs > 0][0], costs[-1], FRONT_POINTS)
        rungs = np.unique([0, *np.searchsorted(costs, ladder).clip(max=n_subsets - 1)])
        return list(map(self._fit, self._subsets[rungs]))

    @cached_property
    def _whole(self) -> StackFit:
        return fit_stack(self._pool, self._metric, np.arange(len(self._pool)))

    def _fit(self, kept: Array) -> Stack:
        return fit_stack(self._pool, self._metric, np.flatnonzero(kept)).stack

    @cached_property
    def _subsets(self) -> Array:
        """Those that no cheaper one matches by the estimate, from the cheapest."""
        limits = self._limits
        if not limits.any_set:
            limits = replace(limits, max_models=MOST_ON_A_FRONT)
        problem = EstimatedStacks(self._pool, self._whole.quadratic, limits)
        seeds = np.vstack(
            [problem._forward(self._whole.quadratic), np.eye(len(self._pool), dtype=bool)]
        )
        evaluations = len(seeds) + SELECTION_EFFORT * self._evaluations
        found = search(
            problem, NSGA2(POPULATION), evaluations, initial=seeds, random_state=self._rng
        ).archive
        _, cheapest_first = np.unique(found.values[:, 1], return_index=True)
        return np.asarray(found.genomes[cheapest_first])
