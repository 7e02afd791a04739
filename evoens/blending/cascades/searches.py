"""Finding the cascades that are best for their cost: by evolution, or in one of three simple ways.

Each way is judged by the loss to expect if a *guide* is right. A few labels would reward luck, so
the guide is mostly the stack of all the members, which says something of every row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from evoens._types import Array
from evoens.measures import Objective
from evoens.models import Stages
from evoens.pool import Pool
from evoens.problems import CascadeSelection, Problem
from evoens.problems.cascade_kernels import ALWAYS, MARGIN, MEMBER, expected_losses
from evoens.problems.stack_selection import COST_POWERS
from evoens.strategies import search
from evoens.strategies.budget import Budget
from evoens.strategies.dominance import is_non_dominated

EVALUATIONS = 10_000
MARGINS = (*np.linspace(0.2, 2.6, 19) ** 2, ALWAYS)  # that simple cascades try; most are narrow
GREEDY_PRICES = np.geomspace(0.003, 0.5, 8)  # shares of the loss that must repay an e-fold cost
_FRONT_STEP = 1.03  # the factor in cost from one point of a front to the next
_GENERATION = 50
_BY_LOSS, _AT_THE_BUDGET = 0.4, 1 / 3  # shares of the parents
_TOP_OF_THE_FRONT = 8  # the factor in cost that it spans


class GuidedCascades(CascadeSelection):
    """The cascade problem with the expected loss and the cost as its objectives.

    The loss is that of the labels if `of_labels`, and otherwise the Brier score. `guide` replaces
    the usual one, with probabilities of shape (rows, classes).
    """

    _precision = np.float32  # reading them is most of the work, and estimates need no more

    def __init__(
        self, pool: Pool, of_labels: bool, guide: Array | None = None, **settings: Any
    ) -> None:
        super().__init__(pool, objectives="size", **settings)
        self.objectives = (Objective(name="expected_loss"), Objective(name="cost"))
        self._of_labels, self.n_evaluated = of_labels, 0
        if guide is not None:
            self._guide = np.ascontiguousarray(guide.T)

    def cheapest_alone(self) -> Stages:
        return self.decode(self._chains([[int(self._prices.argmin())]], [ALWAYS])[0])

    def evaluate(self, genomes: Array) -> Array:
        tables = self._tables(genomes)
        losses, calls = expected_losses(self._evidence, tables, self._guide, self._of_labels)
        self.n_evaluated += len(tables)
        return np.column_stack([losses, calls @ self._prices])


class Found(NamedTuple):
    """Cascades from the cheapest, each with a lower expected loss than the one before."""

    genomes: Array
    losses: Array
    costs: Array

    @classmethod
    def among(cls, genomes: Array, values: Array) -> "Found":
        kept = np.flatnonzero(is_non_dominated(values))
        kept = kept[np.unique(values[kept, 1], return_index=True)[1]]
        return cls(genomes[kept], *values[kept].T)

    def thinned(self) -> Array:
        """The genomes of the cheapest, and of the best in each small step of the cost."""
        steps = np.floor(np.log(self.costs) / np.log(_FRONT_STEP))
        lasts = np.flatnonzero(np.diff(steps, append=np.inf))
        return np.asarray(self.genomes[np.union1d([0], lasts)])


def every_pair(problem: GuidedCascades) -> Found:
    """Each member alone, and in front of each that costs no less, with each margin."""
    prices = problem._prices
    pairs = permutations(range(len(prices)), 2) if problem.size > 1 else ()
    return _best_chains(problem, [pair for pair in pairs if prices[pair[0]] <= prices[pair[1]]])


def one_threshold(problem: GuidedCascades) -> Found:
    """Small stacks by forward selection, cheapest member first, with one margin for all stages."""
    orders = set()
    for power in COST_POWERS:
        chosen = problem._whole.quadratic.forward_order(problem._prices, np.inf, power)
        sizes = range(2, min(problem.size, len(chosen)) + 1)
        orders |= {tuple(problem._cheapest_first(chosen[:size])) for size in sizes}
    return _best_chains(problem, sorted(orders))


def greedy_stages(problem: GuidedCascades) -> Found:
    """For each price of cost, the best member, and then the best further stage while one pays."""
    singles = _singles(problem)
    genomes, values = [singles], [problem.evaluate(singles)]
    for price in GREEDY_PRICES * values[0][:, 0].min():
        offers, offered, worth = singles, values[0], np.inf
        for stage in range(1, problem.size + 1):
            priced = offered[:, 0] + price * np.log(offered[:, 1])
            if priced[best := priced.argmin()] >= worth:
                break
            genomes.append(offers[[best]])
            values.append(offered[[best]])
            if stage < problem.size:
                offers, worth = _extensions(problem, offers[best], stage), priced[best]
                offered = problem.evaluate(offers)
    return Found.among(np.concatenate(genomes), np.concatenate(values))


SIMPLE_WAYS: dict[str, Callable[[GuidedCascades], Found]] = {
    "pairs": every_pair,
    "one_threshold": one_threshold,
    "greedy": greedy_stages,
}


def evolve(
    problem: GuidedCascades,
    evaluations: int,
    rng: np.random.Generator,
    max_cost: float | None = None,
    wants_front: bool = True,
) -> Found:
    """Start from the one-threshold cascades. Those above `max_cost` stay, as stepping stones.

    Unless it `wants_front`, it works only on the best cascades that it may keep.
    """
    start = one_threshold(problem)
    total = len(start.genomes) + evaluations
    found = search(
        problem,
        _AlongTheFront(max_cost, wants_front),
        total,
        initial=start.genomes,
        random_state=rng,
    )
    return Found.among(found.genomes, found.values)


@dataclass(frozen=True)
class _AlongTheFront:
    """Keeps every non-dominated cascade, and mutates some from all along that front.

    Costs span orders of magnitude, and most of the points crowd where the front is flat. So parents
    are drawn evenly over the logarithm of the cost, or over the loss, and not over the points.
    """

    max_cost: float | None
    wants_front: bool

    def run(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        genomes = budget.first_genomes(1, rng)
        front = Found.among(genomes, budget.evaluate(genomes))
        while budget.remaining:
            parents = self._draw(front, min(_GENERATION, budget.remaining), rng)
            children = problem.mutate(front.genomes[parents], rng)
            values = np.vstack([np.column_stack(front[1:]), budget.evaluate(children)])
            front = Found.among(np.vstack([front.genomes, children]), values)
        budget.report(front.genomes, np.column_stack(front[1:]))

    def _draw(self, front: Found, n: int, rng: np.random.Generator) -> Array:
        _, losses, costs = front
        dearest = min(1.2 * costs[-1], 2 * (self.max_cost or np.inf))
        cheapest = costs[0] if self.wants_front else max(costs[0], dearest / _TOP_OF_THE_FRONT)
        worst, best = np.interp([cheapest, dearest], costs, losses)
        by_loss = np.interp(-rng.uniform(best, worst, n), -losses, costs)
        by_cost = cheapest * (dearest / cheapest) ** rng.random(n)
        wanted = np.where(rng.random(n) < _BY_LOSS, by_loss, by_cost)
        if self.max_cost is not None:
            near_budget = self.max_cost * rng.lognormal(0, 0.1, n)
            wanted = np.where(rng.random(n) < _AT_THE_BUDGET, near_budget, wanted)
        return np.asarray((costs.searchsorted(wanted, side="right") - 1).clip(min=0))


def _singles(problem: GuidedCascades) -> Array:
    return problem._chains([[member] for member in range(len(problem.pool))], [ALWAYS])


def _best_chains(problem: GuidedCascades, orders: list[tuple[int, ...]]) -> Found:
    genomes = np.vstack([_singles(problem), problem._chains(orders, MARGINS)])
    return Found.among(genomes, problem.evaluate(genomes))


def _extensions(problem: GuidedCascades, genome: Array, stage: int) -> Array:
    """The cascade with one more stage, of each other member and each margin."""
    table = problem._tables(genome[None])
    others = np.setdiff1d(np.arange(len(problem.pool)), table[0, :, MEMBER])
    tables = table.repeat(len(others) * len(MARGINS), axis=0)
    tables[:, stage, MEMBER] = others.repeat(len(MARGINS))
    tables[:, stage, MARGIN] = np.tile(MARGINS, len(others))
    return problem._fitted(tables, first_fitted=stage)
