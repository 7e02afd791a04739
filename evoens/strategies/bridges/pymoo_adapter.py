"""A problem as a pymoo problem, with its operators."""

import numpy as np
from pymoo.core.crossover import Crossover
from pymoo.core.duplicate import DuplicateElimination
from pymoo.core.mutation import Mutation
from pymoo.core.population import Population
from pymoo.core.problem import Problem as BaseProblem
from pymoo.core.sampling import Sampling

from evoens._types import Array
from evoens.operators.space import flatten
from evoens.problems.base import Problem
from evoens.problems.checked import CheckedProblem
from evoens.strategies.nsga2 import CROSSOVER_RATE
from evoens.strategies.population import keys, unseen


class PymooProblem(BaseProblem):
    """pymoo minimises flat vectors: `genomes(X)` and `values(F)` convert its results back.

    `operators` holds the keyword arguments that a genetic algorithm of pymoo needs.
    """

    def __init__(self, problem: Problem) -> None:
        self.checked = CheckedProblem(problem)
        self._example, space = self.checked.example()[0], self.checked.space
        super().__init__(
            n_var=self._example.size,
            n_obj=len(self.checked.signs),
            n_ieq_constr=problem._has_violation() + len(self.checked.constraints),
            xl=None if space is None else space.lower.flatten(),
            xu=None if space is None else space.upper.flatten(),
        )

    @property
    def operators(self) -> dict[str, object]:
        return {
            "sampling": _Sampling(),
            "crossover": _Crossover(2, 2, prob=CROSSOVER_RATE),
            "mutation": _Mutation(),
            "eliminate_duplicates": _Duplicates(),
        }

    def genomes(self, X: Array) -> Array:
        return self.checked.clip(self._typed(X))

    def values(self, F: Array) -> Array:
        values: Array = np.reshape(F, (-1, self.n_obj)) * self.checked.signs
        return values

    def _typed(self, X: Array) -> Array:
        X = np.asarray(X)
        if X.dtype.kind == "f" and self._example.dtype.kind != "f":
            X = X.round()
        return X.astype(self._example.dtype, copy=False).reshape(-1, *self._example.shape)

    def _evaluate(self, X: Array, out: dict[str, Array], *_: object, **__: object) -> None:
        genomes = self.genomes(X)
        columns = self.checked.evaluate_columns(genomes)
        out["F"] = columns[:, : self.n_obj] * self.checked.signs
        if self.n_ieq_constr:
            each = np.column_stack([self.checked.violation(genomes), self.checked.excess(columns)])
            out["G"] = each[:, -self.n_ieq_constr :]


def to_pymoo(problem: Problem) -> PymooProblem:
    """Convert a problem to a pymoo problem.

    It has the bounds of the problem's space. Its inequality constraints are the problem's
    `violation`, if it can have any, and then each of its `constraints`.

    Parameters
    ----------
    problem : Problem
        What to convert.

    Returns
    -------
    pymoo.core.problem.Problem
        Its `operators` are the keyword arguments for a genetic algorithm. `genomes(X)` and
        `values(F)` turn pymoo's flat, minimised results back.

    Notes
    -----
    On a `Box`, pymoo's own operators work too. Unlike `search`, pymoo overshoots an `n_eval` budget
    up to the end of a generation, and its `MOEAD` refuses a problem with constraints, which a fixed
    size or a `max_cost` also gives.

    Examples
    --------
    >>> from pymoo.algorithms.moo.sms import SMSEMOA
    >>> from pymoo.optimize import minimize
    >>> from evoens import Pool, to_pymoo
    >>> from evoens.problems import TreeSelection
    >>> pool = Pool([[1, 2], [3, 4], [9, 9]], [2, 3], task="regression")
    >>> converted = to_pymoo(TreeSelection(pool, size=2))
    >>> found = minimize(converted, SMSEMOA(10, **converted.operators), ("n_gen", 2), seed=0)
    >>> converted.values(found.F).min(axis=0)
    array([0., 1.])
    """
    return PymooProblem(problem)


class _Sampling(Sampling):
    def _do(
        self, problem: PymooProblem, n: int, random_state: np.random.Generator, **_: object
    ) -> Array:
        return flatten(problem.checked.sample(n, random_state))


class _Mutation(Mutation):
    def _do(
        self, problem: PymooProblem, X: Array, random_state: np.random.Generator, **_: object
    ) -> Array:
        return flatten(problem.checked.mutate(problem._typed(X), random_state))


class _Crossover(Crossover):
    def _do(
        self, problem: PymooProblem, X: Array, random_state: np.random.Generator, **_: object
    ) -> Array:
        a, b = map(problem._typed, X)
        return np.reshape(problem.checked.crossover(a, b, random_state), X.shape)


class _Duplicates(DuplicateElimination):
    def _do(self, pop: Population, other: Population | None, _: Array) -> Array:
        repeated = np.ones(len(pop), dtype=bool)
        repeated[unseen(pop.get("X"), set() if other is None else set(keys(other.get("X"))))] = (
            False
        )
        return repeated
