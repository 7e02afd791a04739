"""Hill climbing with replacement (Caruana et al. 2004), within limits on the models kept."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evoens._ties import ROUNDING, first_highest
from evoens._types import Array


@dataclass(frozen=True)
class ModelLimits:
    """Each model's cost, and the most that a blend may cost and hold."""

    costs: Array  # ones, if the user gave none
    max_cost: float | None = None
    max_models: int | None = None

    @property
    def any_set(self) -> bool:
        return self.max_cost is not None or self.max_models is not None

    def allows(self, kept: Array) -> bool:
        is_cheap = self.max_cost is None or self.costs @ kept <= self.max_cost * (1 + ROUNDING)
        return bool(is_cheap and kept.sum() <= (self.max_models or np.inf))

    def cost_with_each(self, kept: Array) -> Array:
        """What the kept models would cost with each model; infinity where that breaks a limit."""
        costs = self.costs @ kept + self.costs * ~kept
        if self.max_models is not None and kept.sum() >= self.max_models:
            costs[~kept] = np.inf
        if self.max_cost is not None:
            costs[costs > self.max_cost * (1 + ROUNDING)] = np.inf
        return np.asarray(costs)


def climb(
    with_each: Callable[[Array], Array], limits: ModelLimits, picks: int, price: float = 0.0
) -> tuple[Array, Array]:
    """How often each model has been picked after each step, and the value at each step.

    `with_each(counts)` gives the value, to be minimised, if each model were picked once more.
    A `price` is the gain in value that must repay a doubling of the cost.
    """
    counts = np.zeros(len(limits.costs))
    path, values = np.empty((picks, len(counts))), np.empty(picks)
    cheapest = limits.costs[limits.costs > 0].min()  # stands in for a cost of nothing
    for step in range(picks):
        offers = with_each(counts)
        priced = offers
        if price or limits.any_set:
            costs = limits.cost_with_each(counts > 0)
            is_allowed = np.isfinite(costs)
            doublings = np.log2(np.maximum(costs[is_allowed] / cheapest, 1))
            priced = np.full(len(counts), np.inf)
            priced[is_allowed] = offers[is_allowed] + price * doublings
        chosen = first_highest(-priced)
        counts[chosen] += 1
        path[step], values[step] = counts, offers[chosen]
    return path, values
