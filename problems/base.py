"""The base of every problem, and the checked calls through which strategies use one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._types import Array
from evoens.measures.objectives import Objective, Objectives, check_objectives

Mutation: TypeAlias = Callable[[Array, np.random.Generator], Array]
Crossover: TypeAlias = Callable[[Array, Array, np.random.Generator], tuple[Array, Array] | Array]


class Problem(ABC):
    """A search space and its objectives. Genomes are arrays, stacked along the first axis.

    Set `objectives` to built-in names or `Objective`s, one per column of `evaluate`, and write the
    three abstract methods. No method may change the arrays that it is given.
    """

    objectives: Objectives

    lookahead: int = 1
    """How many children `OnePlusOne` may score at once; raise it only if evaluations are cheap."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """`n` random genomes."""

    @abstractmethod
    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        """One child of each genome."""

    @abstractmethod
    def evaluate(self, genomes: Array) -> Array:
        """The values, of shape (n, objectives), each in its objective's own sign."""

    def crossover(
        self, a: Array, b: Array, rng: np.random.Generator
    ) -> tuple[Array, Array] | Array:
        """Two children of each pair of parents, or just one; by default, copies."""
        return a.copy(), b.copy()

    def violation(self, genomes: Array) -> Array:
        """How far each genome is from meeting the constraints; 0 if it does."""
        return np.zeros(len(genomes))

    def decode(self, genome: Array) -> object:
        """What a genome stands for; by default, itself."""
        return genome


class Checked:
    """A problem whose answers are checked, so that a mistake is named where it is made."""

    def __init__(self, problem: Problem) -> None:
        if not isinstance(problem, Problem):
            raise TypeError(f"problem must be a Problem, got {type(problem).__name__}")
        if not hasattr(problem, "objectives"):
            raise TypeError(f"problem {type(problem).__name__} must set objectives")
        self.problem, self.objectives = problem, check_objectives(problem.objectives)
        self.signs = signs(self.objectives)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        genomes = np.asarray(self.problem.sample(n, rng))
        if genomes.ndim < 2 or len(genomes) != n:
            raise self._wrong_shape("sample", genomes, f"({n}, ...), an array for each genome")
        return genomes

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        return self._shaped("mutate", self.problem.mutate(genomes, rng), genomes.shape)

    def crossover(self, a: Array, b: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        children = self.problem.crossover(a, b, rng)
        if not isinstance(children, tuple | list):
            children = children, np.asarray(self.problem.crossover(b, a, rng))
        first, second = (self._shaped("crossover", child, a.shape) for child in children)
        return first, second

    def evaluate(self, genomes: Array) -> Array:
        shape = (len(genomes), len(self.objectives))
        values = self._shaped("evaluate", self.problem.evaluate(genomes), shape).astype(float)
        if not np.isfinite(values).all():
            name = self.objectives[np.isfinite(values).all(axis=0).argmin()].name
            raise ValueError(f"{self._name}.evaluate gave NaN or infinity for objective {name!r}")
        return values

    def violation(self, genomes: Array) -> Array:
        amounts = self._shaped("violation", self.problem.violation(genomes), (len(genomes),))
        amounts = np.maximum(amounts, 0.0)
        if np.isnan(amounts).any():
            raise ValueError(f"{self._name}.violation gave NaN")
        return amounts

    @property
    def _name(self) -> str:
        return type(self.problem).__name__

    def _shaped(self, method: str, answer: ArrayLike, shape: tuple[int, ...]) -> Array:
        array = np.asarray(answer)
        if array.shape != shape:
            raise self._wrong_shape(method, array, shape)
        return array

    def _wrong_shape(self, method: str, answer: Array, expected: object) -> ValueError:
        return ValueError(f"{self._name}.{method} must give shape {expected}, got {answer.shape}")


def signs(objectives: tuple[Objective, ...]) -> Array:
    """What to multiply values by so that lower is better."""
    return np.array([1.0 if objective.direction == "min" else -1.0 for objective in objectives])


def check_genomes(genomes: ArrayLike, shape: tuple[int, ...], dtype: type) -> Array:
    batch = np.asarray(genomes)
    if batch.shape[1:] != shape:
        raise ValueError(f"genomes must each have shape {shape}, got a batch of {batch.shape}")
    if batch.dtype != dtype and not np.array_equal(batch, batch.astype(dtype)):
        raise ValueError(f"genomes must be of type {dtype.__name__}, got {batch.dtype}")
    return np.ascontiguousarray(batch, dtype=dtype)


def cheap(objectives: tuple[Objective, ...], steps: float, most: int) -> int:
    """The lookahead that makes a batch about a millisecond's work, at `steps` an evaluation."""
    if any(objective.function is not None for objective in objectives):
        return 1  # a user's function may be costly, or count its calls
    return int(np.clip(2e6 / steps, 1, most))
