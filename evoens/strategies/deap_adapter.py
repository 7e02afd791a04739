"""A problem as a DEAP toolbox."""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np
from deap import base, tools

from evoens._checks import make_rng
from evoens._types import Array, Seed
from evoens.problems.base import Checked, Problem


class Fitness(base.Fitness):
    """DEAP's fitness, with the smaller constraint violation winning before any value is read."""

    def __init__(self, weights: tuple[float, ...], violation: float = 0.0) -> None:
        self.weights, self.violation = weights, violation
        super().__init__()

    def dominates(self, other: Self, obj: slice = slice(None)) -> bool:
        if self.violation != other.violation:
            return self.violation < other.violation
        return bool(super().dominates(other, obj))

    def __le__(self, other: Self) -> bool:
        return self._key <= other._key

    def __lt__(self, other: Self) -> bool:
        return self._key < other._key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fitness) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    @property
    def _key(self) -> tuple[float, ...]:
        return (-self.violation, *self.wvalues)


class Individual:
    """A genome and its fitness. Unlike a class from `deap.creator`, it pickles and copies fast."""

    def __init__(self, genome: Array, fitness: Fitness) -> None:
        self.genome, self.fitness = genome, fitness

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Individual) and np.array_equal(self.genome, other.genome)

    def __deepcopy__(self, memo: object) -> "Individual":
        return Individual(self.genome.copy(), copy.copy(self.fitness))


def individuals(problem: Checked, genomes: Array) -> list[Individual]:
    weights, violations = tuple((-problem.signs).tolist()), problem.violation(genomes).tolist()
    return [Individual(g, Fitness(weights, v)) for g, v in zip(genomes, violations, strict=True)]


def to_deap(problem: Problem, random_state: Seed = None) -> base.Toolbox:
    """A toolbox with `individual`, `population(n)`, `evaluate`, `mate`, `mutate` and `select`.

    An individual has a `genome` and a `fitness` whose values are in the objectives' own signs.
    `select` is `selNSGA2`. The operators draw from `random_state`, but DEAP's stock algorithms also
    draw from the global `random`.
    """
    checked, rng, toolbox = Checked(problem), make_rng(random_state), base.Toolbox()

    def population(n: int) -> list[Individual]:
        return individuals(checked, checked.sample(n, rng))

    def mutate(parent: Individual) -> Sequence[Individual]:
        return _become([parent], checked.mutate(parent.genome[None], rng))

    def mate(a: Individual, b: Individual) -> Sequence[Individual]:
        return _become(
            [a, b], np.concatenate(checked.crossover(a.genome[None], b.genome[None], rng))
        )

    def _become(parents: list[Individual], genomes: Array) -> Sequence[Individual]:
        for parent, child in zip(parents, individuals(checked, genomes), strict=True):
            parent.genome, parent.fitness = child.genome, child.fitness  # in place, as DEAP's are
        return tuple(parents)

    toolbox.register("population", population)
    toolbox.register("individual", lambda: population(1)[0])
    toolbox.register("evaluate", _evaluate, checked)
    toolbox.register("mate", mate)
    toolbox.register("mutate", mutate)
    toolbox.register("select", tools.selNSGA2)
    return toolbox


def _evaluate(problem: Checked, individual: Individual) -> tuple[float, ...]:
    return tuple(problem.evaluate(individual.genome[None])[0].tolist())
