"""A problem as a pymoo problem, with its operators."""

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.duplicate import DuplicateElimination
from pymoo.core.mutation import Mutation
from pymoo.core.population import Population
from pymoo.core.problem import Problem as BaseProblem
from pymoo.core.sampling import Sampling

from evoens._types import Array
from evoens.problems.base import Checked, Problem

CROSSOVER_RATE = 0.9


class PymooProblem(BaseProblem):
    """pymoo minimises flat vectors: `genomes(X)` and `values(F)` convert its results back.

    `operators` holds the keyword arguments that a genetic algorithm of pymoo needs.
    """

    def __init__(self, problem: Problem) -> None:
        self.checked = Checked(problem)
        self._example = self.checked.sample(1, np.random.default_rng(0))[0]
        super().__init__(n_var=self._example.size, n_obj=len(self.checked.signs), n_ieq_constr=1)

    @property
    def operators(self) -> dict[str, object]:
        return {
            "sampling": _Sampling(),
            "crossover": _Crossover(2, 2, prob=CROSSOVER_RATE),
            "mutation": _Mutation(),
            "eliminate_duplicates": _Duplicates(),
        }

    def genomes(self, X: Array) -> Array:
        return np.asarray(X, dtype=self._example.dtype).reshape(-1, *self._example.shape)

    def values(self, F: Array) -> Array:
        values: Array = np.reshape(F, (-1, self.n_obj)) * self.checked.signs
        return values

    def _evaluate(self, X: Array, out: dict[str, Array], *_: object, **__: object) -> None:
        genomes = self.genomes(X)
        out["F"] = self.checked.evaluate(genomes) * self.checked.signs
        out["G"] = self.checked.violation(genomes)[:, None]


def to_pymoo(problem: Problem) -> PymooProblem:
    """A pymoo problem: `minimize(converted, SMSEMOA(**converted.operators), ...)`."""
    return PymooProblem(problem)


def keys(genomes: Array) -> list[bytes]:
    """Equal for equal genomes. pymoo's own duplicate checks are slow or miss them."""
    flat = genomes.reshape(len(genomes), -1)
    return [row.tobytes() for row in (np.packbits(flat, axis=1) if flat.dtype == bool else flat)]


def unseen(genomes: Array, seen: set[bytes]) -> Array:
    """Which genomes are neither in `seen` nor repeats of an earlier one. Adds them to `seen`."""
    fresh = np.zeros(len(genomes), dtype=bool)
    for i, key in enumerate(keys(genomes)):
        fresh[i] = key not in seen
        seen.add(key)
    return fresh


class _Sampling(Sampling):
    def _do(
        self, problem: PymooProblem, n: int, random_state: np.random.Generator, **_: object
    ) -> Array:
        return problem.checked.sample(n, random_state).reshape(n, -1)


class _Mutation(Mutation):
    def _do(
        self, problem: PymooProblem, X: Array, random_state: np.random.Generator, **_: object
    ) -> Array:
        return problem.checked.mutate(problem.genomes(X), random_state).reshape(X.shape)


class _Crossover(Crossover):
    def _do(
        self, problem: PymooProblem, X: Array, random_state: np.random.Generator, **_: object
    ) -> Array:
        a, b = map(problem.genomes, X)
        return np.reshape(problem.checked.crossover(a, b, random_state), X.shape)


class _Duplicates(DuplicateElimination):
    def _do(self, pop: Population, other: Population | None, _: Array) -> Array:
        return ~unseen(pop.get("X"), set() if other is None else set(keys(other.get("X"))))
