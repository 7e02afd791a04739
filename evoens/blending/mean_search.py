"""The searches for the weights of a mean and for its front, and the baselines beside them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from evoens._ties import ROUNDING, first_highest
from evoens._types import Array
from evoens.blending.climbing import ModelLimits, climb
from evoens.blending.criterion import Criterion
from evoens.measures import Constraint, Objective
from evoens.problems import WeightOptimisation
from evoens.strategies import NSGA2, search

PICKS = 50
BASELINE_PICKS = 25
CHEAP_PICKS = 12  # in a climb that pays for each model
PRICES = (0.002, 0.006, 0.02, 0.06, 0.2)
ALLOWANCE_SHARES = (0.6, 0.4, 0.2)  # the most of `max_cost` that one model may take
POPULATION = 25
SELECTION_EFFORT = 10  # times the evaluations, for a search that must also choose the models


class RegularisedWeights(WeightOptimisation):
    """The weight problem within the limits, with a `Criterion` as its first objective.

    Either the cost is a second objective, or the metric's error is held to `most_error`.
    """

    def __init__(self, criterion: Criterion, limits: ModelLimits, most_error: float | None) -> None:
        super().__init__(
            criterion.pool, "size", size=limits.max_models, max_cost=limits.max_cost, sparse=True
        )
        self._criterion, self._costs = criterion, limits.costs
        self.objectives = (Objective(name="criterion"),)
        if most_error is None:
            self.objectives += (Objective(name="cost"),)
        else:
            self.constraints = (Constraint("error", at_most=most_error),)

    def evaluate(self, genomes: Array) -> Array:
        weights = self._weights(genomes)
        errors = self._criterion.scorer.errors(weights)
        second = errors if self.constraints else (weights > 0) @ self._costs
        return np.column_stack([errors + self._criterion.penalties(weights), second])


class WeightSearch:
    """Each way of weighting the models of one pool. They share their climbs."""

    def __init__(
        self, criterion: Criterion, limits: ModelLimits, evaluations: int, rng: np.random.Generator
    ) -> None:
        self.criterion, self._limits = criterion, limits
        self._evaluations, self._rng = evaluations, rng
        alone = np.isfinite(limits.cost_with_each(np.zeros(len(limits.costs), dtype=bool)))
        self._single_errors = np.where(alone, criterion.model_errors, np.inf)

    @cached_property
    def best_single(self) -> Array:
        return self._alone(first_highest(-self._single_errors))

    @cached_property
    def hill_climbing(self) -> Array:
        path, errors = climb(self.criterion.scorer.with_each, self._limits, BASELINE_PICKS)
        counts: Array = path[first_highest(-errors)]
        return np.asarray(counts / counts.sum())

    @cached_property
    def climbed(self) -> Array:
        """The weights that hill climbing finds by the criterion."""
        return np.asarray(self.criterion.climb(self._limits, PICKS)[-1])

    @cached_property
    def blend(self) -> Array:
        """The best weights by the criterion whose metric is no worse than the best model's."""
        shares = np.linspace(0, 1, 5)[:, None]
        seeds = [shares * self.climbed + (1 - shares) * self.hill_climbing, self.best_single[None]]
        evaluations = self._evaluations
        if self._limits.any_set:  # which models to keep is now a knapsack, where greed fails
            seeds += [self._cheap_blends, self._knapsack_seeds()]
            evaluations *= SELECTION_EFFORT
        least = self._single_errors.min()
        most_error = least + ROUNDING * max(abs(least), self.criterion.unit)
        return np.asarray(self._search(np.concatenate(seeds), most_error, evaluations)[0])

    def front(self) -> Array:
        """The weights that are best by the criterion for their cost."""
        singles = self._alone(np.flatnonzero(np.isfinite(self._single_errors)))
        seeds = np.concatenate([[self.blend], self._cheap_blends, singles])
        return self._search(seeds, None, SELECTION_EFFORT * self._evaluations)

    @cached_property
    def _cheap_blends(self) -> Array:
        paths = [self.criterion.climb(self._limits, CHEAP_PICKS, price) for price in PRICES]
        return np.unique(np.concatenate(paths), axis=0)

    def _knapsack_seeds(self) -> Array:
        """A climb with no limit, which the problem trims, and climbs among the cheaper models."""
        limits, costs = self._limits, self._limits.costs
        variants = [ModelLimits(costs)]
        if limits.max_cost is not None:
            for share in ALLOWANCE_SHARES:
                if (is_cheap := costs <= share * limits.max_cost).any():
                    variants.append(
                        replace(limits, costs=np.where(is_cheap, costs, 2 * limits.max_cost))
                    )
        return np.array([self.criterion.climb(each, BASELINE_PICKS)[-1] for each in variants])

    def _alone(self, models: int | Array) -> Array:
        """The weights that give one model everything, or a row of them for each of several."""
        return np.asarray(np.equal.outer(models, np.arange(len(self._single_errors))), dtype=float)

    def _search(self, seeds: Array, most_error: float | None, evaluations: int) -> Array:
        problem = RegularisedWeights(self.criterion, self._limits, most_error)
        found = search(
            problem,
            NSGA2(POPULATION),
            len(seeds) + evaluations,
            initial=problem.encode(seeds),
            random_state=self._rng,
        )
        return np.array([problem.decode(genome) for genome in found.archive.genomes])
