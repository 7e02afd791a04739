"""The (1+1) strategy, on DEAP."""

import copy
from typing import Self

import numpy as np
from deap import tools

from evoens._checks import make_rng
from evoens._ties import ROUNDING, tied
from evoens._types import Array, Seed
from evoens.problems.base import Checked, Problem
from evoens.strategies.deap_adapter import Individual, individuals
from evoens.strategies.driver import Budget


class OnePlusOne:
    """One parent, which a mutated child replaces if it is better (Ivascu 2023, Algorithms 2, 3).

    Objectives are read in order, the later ones breaking ties. It is a DEAP generate/update
    strategy: after `start(problem)`, register both methods and run `eaGenerateUpdate`. `logbook`
    records each new parent of the latest run.
    """

    def __init__(self) -> None:
        self.parent: Individual | None = None
        self.logbook = tools.Logbook()

    def __repr__(self) -> str:
        return "OnePlusOne()"

    def start(self, problem: Problem, random_state: Seed = None) -> Self:
        """Forget any parent, and take up a problem."""
        self._problem, self._rng, self._seen = Checked(problem), make_rng(random_state), 0
        self.parent, self.logbook = None, tools.Logbook()
        return self

    def generate(self) -> list[Individual]:
        """One child of the parent, or a random individual while there is none."""
        if not hasattr(self, "_problem"):
            raise ValueError("OnePlusOne has no problem yet; call start(problem) first")
        genomes = self._problem.sample(1, self._rng) if self.parent is None else self._children(1)
        return individuals(self._problem, genomes)

    def update(self, population: list[Individual]) -> None:
        """Offer evaluated individuals in turn."""
        for child in population:
            self._seen += 1
            if self.parent is None or _beats(child, self.parent):
                self.parent = child
                self.logbook.record(
                    evaluations=self._seen,
                    values=child.fitness.values,
                    violation=child.fitness.violation,
                )

    def run(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        state = copy.copy(self).start(problem, rng)  # so that threads can share one strategy
        state._climb(budget)
        self.parent, self.logbook = state.parent, state.logbook

    def _climb(self, budget: Budget) -> None:
        genomes = budget.first_genomes(1, self._rng)
        self._offer(genomes, budget.evaluate(genomes))
        self._report(budget)
        # Children are independent draws from the parent until one wins, so a batch may be scored
        # at once if those after the winner are discarded uncounted. It grows while wins are rare.
        usual_wait, waited = 1.0, 0
        while budget.remaining:
            n = min(int(max(usual_wait, waited)), self._problem.problem.lookahead, budget.remaining)
            used, won = self._try(self._children(n))
            budget.spend(used)
            waited += used
            if won:
                usual_wait, waited = 0.75 * usual_wait + 0.25 * waited, 0
                self._report(budget)
            else:
                budget.report()

    def _try(self, children: Array) -> tuple[int, bool]:
        """How many children were offered, and whether the last of them won."""
        assert self.parent is not None
        parent, before, values = self.parent, self._seen, self._problem.evaluate(children)
        hopeful = np.ones(len(children), dtype=bool)
        if not parent.fitness.violation:
            signed, bar = values * self._problem.signs, -np.array(parent.fitness.wvalues)
            slack = ROUNDING * np.abs(bar)
            hopeful = (signed[:, 0] <= bar[0] + slack[0]) & (signed < bar - slack).any(axis=1)
        for i in np.flatnonzero(hopeful).tolist():
            self._seen = before + i
            self._offer(children[[i]], values[[i]])
            if self.parent is not parent:
                return i + 1, True
        self._seen = before + len(children)
        return len(children), False

    def _offer(self, genomes: Array, values: Array) -> None:
        population = individuals(self._problem, genomes)
        for child, own in zip(population, values.tolist(), strict=True):
            child.fitness.values = own
        self.update(population)

    def _children(self, n: int) -> Array:
        assert self.parent is not None
        return self._problem.mutate(self.parent.genome[None].repeat(n, axis=0), self._rng)

    def _report(self, budget: Budget) -> None:
        assert self.parent is not None
        budget.report(self.parent.genome[None], np.array([self.parent.fitness.values]))


def _beats(child: Individual, parent: Individual) -> bool:
    """DEAP's lexicographic comparison, with values that differ only by rounding made equal."""
    rounded, theirs = copy.copy(child.fitness), parent.fitness.wvalues
    pairs = zip(rounded.wvalues, theirs, strict=True)
    rounded.wvalues = tuple(other if tied(own, other) else own for own, other in pairs)
    return bool(rounded > parent.fitness)
