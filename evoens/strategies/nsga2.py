"""NSGA-II, as a loop over arrays. pymoo's spends most of its time on its individuals."""

from dataclasses import dataclass

import numpy as np

from evoens._checks import check_count
from evoens._types import Array
from evoens.problems.base import Problem
from evoens.problems.checked import CheckedProblem
from evoens.strategies.budget import Budget
from evoens.strategies.options import MOST_GENOMES, check_rate
from evoens.strategies.population import Population, keys, unseen

CROSSOVER_RATE = 0.9
_ATTEMPTS = 100  # at breeding new genomes, before the search space counts as exhausted
_SPARE = 1.3  # children bred for each one needed, since some will be repeats


@dataclass(frozen=True)
class NSGA2:
    """NSGA-II, which reads the objectives as a trade-off.

    The result is the non-dominated set of the last population. No child repeats a member of the
    population, and the search ends early if no other child can be bred.

    Parameters
    ----------
    population : int, default=100
        How many genomes survive a generation, and how many children it has.
    crossover_rate : float, default=0.9
        The chance that a pair of parents is crossed. Every child is then mutated.

    References
    ----------
    Deb, Pratap, Agarwal and Meyarivan (2002). A fast and elitist multiobjective genetic
    algorithm: NSGA-II. IEEE Transactions on Evolutionary Computation 6(2).
    """

    population: int = 100
    crossover_rate: float = CROSSOVER_RATE

    def __post_init__(self) -> None:
        check_count("population", self.population, MOST_GENOMES, least=2)
        check_rate("crossover_rate", self.crossover_rate)

    def run(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        """Search the problem until the budget is spent; `search` calls this.

        Parameters
        ----------
        problem : Problem
            Supplies the operators.
        budget : Budget
            Evaluates genomes, and takes the report of each generation.
        rng : numpy.random.Generator
            The source of all randomness.
        """
        checked, first = CheckedProblem(problem), budget.first_genomes(self.population, rng)
        parents = budget.score(first[unseen(first, set())]).fittest(self.population)
        budget._report(parents)
        while budget.remaining and len(children := self._breed(checked, parents, rng)):
            scored = budget.score(children[: budget.remaining])
            parents = (parents + scored).fittest(self.population)
            budget._report(parents)

    def _breed(
        self, problem: CheckedProblem, parents: Population, rng: np.random.Generator
    ) -> Array:
        """A generation of distinct children, none of which repeats a parent."""
        seen, batches, missing = set(keys(parents.genomes)), [], self.population
        pairs = int(_SPARE * self.population / 2) + 1
        for _ in range(_ATTEMPTS):
            children = parents.genomes.take(tournament(parents, 2 * pairs, rng), axis=0)
            if crossed := rng.binomial(pairs, self.crossover_rate):
                a, b = children[:crossed], children[pairs : pairs + crossed]
                a[:], b[:] = map(np.copy, problem.crossover(a, b, rng))
            # Shuffled, so that those left over are not always the uncrossed ones.
            children = problem.mutate(children.take(rng.permutation(2 * pairs), axis=0), rng)
            batches.append(children.take(unseen(children, seen)[:missing], axis=0))
            missing -= len(batches[-1])
            if not missing:
                break
        return np.concatenate(batches)


def tournament(parents: Population, n: int, rng: np.random.Generator) -> Array:
    """The winners of n binary tournaments: by violation, then dominance, then crowding distance.

    `parents` come from `fittest`, so the later of two entrants can win only by crowding distance.
    """
    assert parents.crowding is not None
    rounds = -(-2 * n // len(parents))
    entrants = rng.permutation(rounds * len(parents))[: 2 * n] % len(parents)
    earlier, later = np.minimum(entrants[:n], entrants[n:]), np.maximum(entrants[:n], entrants[n:])
    undominated = np.zeros(n, dtype=bool)
    for costs in parents.costs.T:
        undominated |= costs[later] < costs[earlier]
    less_crowded = parents.crowding[later] > parents.crowding[earlier]  # never, if infeasible
    return np.where(undominated & less_crowded, later, earlier)
