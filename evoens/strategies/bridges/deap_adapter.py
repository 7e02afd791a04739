"""A problem as a DEAP toolbox."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from deap import base, tools

from evoens._checks import make_rng
from evoens._types import Array, Seed
from evoens.operators import Strings
from evoens.problems.base import Problem
from evoens.problems.checked import CheckedProblem


class Values(tuple[float, ...]):
    """The objective values from the toolbox's `evaluate`, which also carry the violation."""

    violation = 0.0


class Fitness(base.Fitness):
    """DEAP's fitness, with the smaller constraint violation winning before any value is read."""

    def __init__(self, weights: tuple[float, ...], violation: float = 0.0) -> None:
        self.weights, self.violation = weights, violation
        super().__init__()

    def _set_values(self, values: Sequence[float]) -> None:
        self.setValues(values)
        if isinstance(values, Values):
            self.violation = values.violation

    values = property(base.Fitness.getValues, _set_values, base.Fitness.delValues)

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
    """A genome and its fitness. Unlike a class from `deap.creator`, it pickles and copies fast.

    To DEAP's operators it is a list of genes. Reading gives copies, because they swap slices,
    which corrupts the views of an array.
    """

    gene_shape: tuple[int, ...] = ()

    def __init__(self, genome: Array, fitness: Fitness, gene_shape: tuple[int, ...] = ()) -> None:
        self.genome, self.fitness, self.gene_shape = genome, fitness, gene_shape

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Individual) and np.array_equal(self.genome, other.genome)

    def __deepcopy__(self, memo: object) -> "Individual":
        return Individual(self.genome.copy(), copy.copy(self.fitness), self.gene_shape)

    def __len__(self) -> int:
        return len(self._genes)

    def __iter__(self) -> Iterator[Any]:
        yield from self[:]

    def __getitem__(self, index: int | slice) -> Any:
        genes = self._genes[index]
        return genes.copy() if self.gene_shape else genes.tolist()

    def __setitem__(self, index: int | slice, genes: Any) -> None:
        self.genome = np.ascontiguousarray(self.genome)  # so that `_genes` is a view
        typed = np.asarray(genes).astype(self.genome.dtype)
        if typed.dtype.kind != "f" and not np.array_equal(typed, genes):
            raise TypeError(
                f"this operator does not suit the genome: genes of type {typed.dtype} cannot "
                f"hold {genes!r:.60}"
            )
        self._genes[index] = typed

    @property
    def _genes(self) -> Array:
        return self.genome.reshape(-1, *self.gene_shape)


def individual(problem: CheckedProblem, genome: Array, violation: float) -> Individual:
    # A stratified string keeps its class counts only if it moves as a whole.
    gene_shape = genome.shape[1:] if isinstance(problem.space, Strings) else ()
    return Individual(genome, Fitness(tuple((-problem.signs).tolist()), violation), gene_shape)


def individuals(problem: CheckedProblem, genomes: Array) -> list[Individual]:
    pairs = zip(genomes, problem.violation(genomes).tolist(), strict=True)
    return [individual(problem, genome, violation) for genome, violation in pairs]


def to_deap(problem: Problem, random_state: Seed = None) -> base.Toolbox:
    """Convert a problem to a DEAP toolbox.

    An individual has a `genome`, and a `fitness` whose values are in the objectives' own signs.
    It also behaves as a list of genes, so DEAP's own crossovers and mutations can be registered.
    One that leaves the problem's space makes the individual infeasible.

    Parameters
    ----------
    problem : Problem
        What to convert.
    random_state : int or Generator, optional
        What the problem's operators draw from. DEAP's own algorithms and operators draw from
        Python's global `random`.

    Returns
    -------
    deap.base.Toolbox
        It has `individual`, `population(n)`, `evaluate`, `mate`, `mutate`, and `selNSGA2` as
        `select`. It pickles if the problem does.

    Notes
    -----
    Individuals pickle, and work in a `HallOfFame` or `ParetoFront`. Fitnesses compare by violation
    first, but `selNSGA2(nd="log")` reads the values alone, so use it only without constraints. A
    gene past a bound is scored as if it lay on the bound.

    `cxOnePoint`, `cxTwoPoint` and `cxUniform` suit `Product`, `Strings` (where a gene is a whole
    string) and the first three spaces below. These operators of DEAP's suit too:

    - `Subset`: `mutFlipBit`, `mutShuffleIndexes`.
    - `Box`: `cxBlend`, `cxSimulatedBinary`, `mutGaussian`, `mutPolynomialBounded`.
    - `Integers`: `mutUniformInt`.
    - `Permutation`: `cxOrdered`, `cxPartialyMatched`, `mutShuffleIndexes`.
    - `Expression`: none, as the toolbox's `mate` and `mutate` already call those of `deap.gp`.

    Examples
    --------
    >>> from evoens import Pool, to_deap
    >>> from evoens.problems import TreeSelection
    >>> pool = Pool([[1, 2], [3, 4]], [2, 3], task="regression")
    >>> toolbox = to_deap(TreeSelection(pool, size=2), random_state=0)
    >>> toolbox.evaluate(toolbox.individual())
    (0.0, 1.0)
    """
    operators, toolbox = _Operators(problem, make_rng(random_state)), base.Toolbox()
    for name in "individual", "population", "evaluate", "mate", "mutate":
        toolbox.register(name, getattr(operators, name))
    toolbox.register("select", tools.selNSGA2)
    return toolbox


class _Operators:
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, self._rng = CheckedProblem(problem), rng

    def individual(self) -> Individual:
        return self.population(1)[0]

    def population(self, n: int) -> list[Individual]:
        return individuals(self._problem, self._problem.sample(n, self._rng))

    def evaluate(self, individual: Individual) -> Values:
        genomes = individual.genome[None]
        columns = self._problem.evaluate_columns(self._problem.clip(genomes))
        values = Values(columns[0, : len(self._problem.objectives)].tolist())
        values.violation = float(self._problem.total_violation(genomes, columns)[0])
        return values

    def mutate(self, parent: Individual) -> Sequence[Individual]:
        return self._replace([parent], self._problem.mutate(parent.genome[None], self._rng))

    def mate(self, a: Individual, b: Individual) -> Sequence[Individual]:
        children = self._problem.crossover(a.genome[None], b.genome[None], self._rng)
        return self._replace([a, b], np.concatenate(children))

    def _replace(self, parents: list[Individual], genomes: Array) -> Sequence[Individual]:
        for parent, child in zip(parents, individuals(self._problem, genomes), strict=True):
            parent.genome, parent.fitness = child.genome, child.fitness  # in place, as DEAP's are
        return tuple(parents)
