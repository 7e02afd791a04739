"""NSGA-II, on pymoo."""

from dataclasses import dataclass

import numpy as np
from pymoo.algorithms.moo import nsga2
from pymoo.core.individual import Individual
from pymoo.core.population import Population
from pymoo.core.termination import NoTermination
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding

from evoens._checks import check_count
from evoens._types import Array
from evoens.problems.base import Problem
from evoens.strategies.driver import Budget
from evoens.strategies.pymoo_adapter import CROSSOVER_RATE, PymooProblem, keys, unseen

_ATTEMPTS = 100  # at breeding new genomes, before the search space counts as exhausted


@dataclass(frozen=True)
class NSGA2:
    """pymoo's NSGA-II (Deb et al. 2002), which reads the objectives as a trade-off.

    The result is the non-dominated set of the last population. The search ends early if no genome
    outside the population can be bred.
    """

    population: int = 100

    def __post_init__(self) -> None:
        check_count("population", self.population, least=2)

    def run(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        converted, first = PymooProblem(problem), budget.first_genomes(self.population, rng)
        algorithm = nsga2.NSGA2(
            self.population,
            sampling=_population(first[unseen(first, set())]),
            mating=_Mating(budget),
            survival=RankAndCrowding(),
            eliminate_duplicates=False,
        )
        algorithm.setup(converted, termination=NoTermination(), seed=rng)
        while budget.remaining and (children := algorithm.ask()) is not None:
            genomes = converted.genomes(np.array([child.X for child in children]))
            costs = budget.evaluate(genomes) * converted.checked.signs
            violations = converted.checked.violation(genomes)[:, None]
            for child, *scores in zip(children, costs, violations, violations == 0, strict=True):
                child.F, child.CV, child.FEAS = scores
            algorithm.tell(infills=children)
            X, F = (np.array(v) for v in zip(*((i.X, i.F) for i in algorithm.opt), strict=True))
            budget.report(converted.genomes(X), converted.values(F))


class _Mating:
    """pymoo's tournament, crossover and mutation, on arrays rather than on each individual."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget

    def do(
        self,
        problem: PymooProblem,
        pop: Population,
        n: int,
        random_state: np.random.Generator,
        **_: object,
    ) -> Population:
        rng, n = random_state, min(n, self.budget.remaining)
        parents = problem.genomes(np.array([parent.X for parent in pop]))
        costs, violations = np.array([p.F for p in pop]), np.array([p.CV[0] for p in pop])
        crowding = np.array([parent.crowding for parent in pop])
        seen, children = set(keys(parents)), parents[:0]
        for _attempt in range(_ATTEMPTS):
            pairs = n // 2 + 1
            a, b = parents[tournament(costs, violations, crowding, 2 * pairs, rng).reshape(2, -1)]
            cross = rng.random(pairs) < CROSSOVER_RATE
            if cross.any():
                a[cross], b[cross] = problem.checked.crossover(a[cross], b[cross], rng)
            bred = problem.checked.mutate(np.concatenate([a, b]), rng)
            children = np.concatenate([children, bred[unseen(bred, seen)]])
            if len(children) >= n:
                break
        return _population(children[:n])


def tournament(
    costs: Array, violations: Array, crowding: Array, n: int, rng: np.random.Generator
) -> Array:
    """The winners of n binary tournaments: by violation, then dominance, then crowding distance."""
    rounds = -(-2 * n // len(costs))
    entrants = np.concatenate([rng.permutation(len(costs)) for _ in range(rounds)])
    a, b = entrants[: 2 * n].reshape(n, 2).T
    dominance = np.sign(costs[b] - costs[a])
    criteria = (
        np.sign(violations[b] - violations[a]),
        np.sign(dominance.max(axis=1) + dominance.min(axis=1)),
        1 * (crowding[a] > crowding[b]) - (crowding[a] < crowding[b]),
    )
    return np.asarray(np.where(4 * criteria[0] + 2 * criteria[1] + criteria[2] >= 0, a, b))


class _Lean(Individual):
    """An individual of plain attributes. pymoo's computed ones took half of a search's time."""

    X = F = CV = FEAS = rank = None
    crowding = 0.0
    set = object.__setattr__

    def __init__(self, X: Array) -> None:
        self.X, self.evaluated = X, ()

    def get(self, key: str) -> object:
        return getattr(self, key)


def _population(genomes: Array) -> Population:
    population = np.empty(len(genomes), dtype=object)
    population[:] = [_Lean(genome.flatten()) for genome in genomes]
    return population.view(Population)
