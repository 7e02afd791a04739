"""The base of every problem."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._indexes import in_member_order
from evoens._types import Array
from evoens.measures.constraints import Constraints
from evoens.measures.objectives import Objective, Objectives, check_objectives
from evoens.operators import Box, Product, Space, Subset
from evoens.pool import Pool

Mutation: TypeAlias = Callable[[Array, np.random.Generator], Array]
Crossover: TypeAlias = Callable[[Array, Array, np.random.Generator], tuple[Array, Array] | Array]


class Problem(ABC):
    """A space of genomes, and how to score them. Genomes are arrays, stacked along the first axis.

    Set `objectives` and `space`, and write `evaluate`. A problem without a space writes `sample`
    and `mutate` itself, and any problem may replace an operator. No method may change the arrays
    that it is given.

    Attributes
    ----------
    objectives : sequence of str, Objective or Metric
        The name and direction of each of the first columns of `evaluate`.
    constraints : sequence of Constraint
        The limits on each further column; by default there is none.
    space : Space or None
        Supplies the operators and the bounds.
    lookahead : int
        How many children `OnePlusOne` may score at once. Raise it from 1 only if a call of
        `evaluate` costs more than an evaluation.

    Examples
    --------
    >>> from evoens import Objective, search
    >>> from evoens.operators import Subset
    >>> from evoens.problems import Problem
    >>> class Ones(Problem):
    ...     objectives = (Objective(name="ones", direction="max"),)
    ...     space = Subset(8)
    ...
    ...     def evaluate(self, genomes):
    ...         return genomes.sum(axis=1, keepdims=True)
    >>> search(Ones(), "one_plus_one", 500, random_state=0).values
    array([[8.]])
    """

    objectives: Objectives
    constraints: Constraints = ()
    space: Space | None = None
    lookahead: int = 1
    _violation_unit = 1.0  # what `violation` is divided by when constraints are added to it

    @abstractmethod
    def evaluate(self, genomes: Array) -> Array:
        """Score a batch of genomes. A genome's values must depend on it alone.

        Parameters
        ----------
        genomes : ndarray
            The genomes.

        Returns
        -------
        ndarray of shape (n, objectives + constraints)
            A column for each objective, in its own sign, and then the value that each constraint
            limits.
        """

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Draw random genomes, by default from the space.

        Parameters
        ----------
        n : int
            How many.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        ndarray
            The genomes.
        """
        return self._space_for("sample").sample(n, rng)

    def mutate(self, genomes: Array, rng: np.random.Generator) -> Array:
        """Make one child of each genome, by default as the space does.

        Parameters
        ----------
        genomes : ndarray
            The parents.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        ndarray
            The children.
        """
        return self._space_for("mutate").mutate(genomes, rng)

    def crossover(
        self, a: Array, b: Array, rng: np.random.Generator
    ) -> tuple[Array, Array] | Array:
        """Cross pairs of parents, by default as the space does. Without a space, copy them.

        Parameters
        ----------
        a, b : ndarray
            The first and the second parent of each pair.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        ndarray or tuple of two ndarrays
            One child of each pair, or two.
        """
        space = space_of(self)
        return (a.copy(), b.copy()) if space is None else space.crossover(a, b, rng)

    def violation(self, genomes: Array) -> Array:
        """Measure what makes genomes infeasible without scoring them, such as a wrong size.

        By default that is how far they lie outside the space. `constraints` count on top of it.

        Parameters
        ----------
        genomes : ndarray
            The genomes.

        Returns
        -------
        ndarray of shape (n,)
            0 where nothing is wrong.
        """
        space = space_of(self)
        return np.zeros(len(genomes)) if space is None else space.violation(genomes)

    def decode(self, genome: Array) -> object:
        """Say what a genome stands for.

        Parameters
        ----------
        genome : ndarray
            One genome.

        Returns
        -------
        object
            By default the genome itself.
        """
        return genome

    def encode(self, weights: ArrayLike) -> Array:
        """Turn member weights into genomes, so that a search can start from a pruner's answers.

        Parameters
        ----------
        weights : array-like of shape (n, members)
            Weights for the members of the problem's `pool`, with 0 for the dropped.

        Returns
        -------
        ndarray
            A genome for each row. By default the space must have a gene for each member, or be a
            `Product` of such spaces. A `Subset` then holds the members with weight, and a `Box`
            the weights, scaled so that the largest meets its upper bound.
        """
        names = getattr(getattr(self, "pool", None), "names", None)
        ordered = in_member_order("weights", weights, names)
        return self._encode_in(space_of(self), np.asarray(ordered))

    def _encode_in(self, space: Space | None, weights: Array) -> Array:
        if isinstance(space, Product):
            parts = {name: self._encode_in(part, weights) for name, part in space.parts.items()}
            return space.join(**parts)
        if space is not None and space.shape == weights.shape[-1:]:
            if isinstance(space, Subset):
                return weights > 0
            if isinstance(space, Box) and (space.lower >= 0).all():
                scaled = space.upper * weights / weights.max(axis=-1, keepdims=True)
                return np.asarray(np.maximum(scaled, space.lower))
        raise ValueError(
            f"{type(self).__name__} cannot turn member weights into genomes; "
            "give it a method encode(weights)"
        )

    def _space_for(self, method: str) -> Space:
        space = space_of(self)
        if space is None:
            raise TypeError(f"problem {type(self).__name__} must set a space, or write {method}")
        return space

    def _has_violation(self) -> bool:
        """Whether `violation` can be above 0 once the space has clipped a genome."""
        space = space_of(self)
        return replaces_violation(self, Problem) or (space is not None and space.fixes_counts)

    def _pruning_settings(self) -> dict[str, Any]:
        """What a pruner needs to know for its answers to suit this problem."""
        size = getattr(space_of(self), "size", None)
        return {"size": size, "loss": getattr(self, "loss", None), "objectives": self.objectives}

    def _data(self) -> list[object]:
        """What a checkpoint must find unchanged, beyond the values of a few genomes."""
        pools = [value for value in vars(self).values() if isinstance(value, Pool)]
        return [(pool.stored, pool.y, pool.sample_weight, pool.costs) for pool in pools]

    def _measure(self, genomes: Array, objectives: tuple[Objective, ...]) -> Array:
        """Further objectives' values, if `evaluate` scores whatever `objectives` lists."""
        own, wider = check_objectives(self.objectives), copy.copy(self)
        vars(wider)["objectives"] = own + objectives
        columns = np.asarray(wider.evaluate(genomes))
        if columns.shape[1] != np.shape(self.evaluate(genomes[:1]))[1] + len(objectives):
            raise ValueError(
                f"{type(self).__name__} cannot measure {objectives[0].name!r}, as its evaluate "
                "does not follow self.objectives; choose by a function of the genome"
            )
        return columns[:, len(own) : len(own) + len(objectives)]


def space_of(problem: Problem) -> Space | None:
    """A problem that writes its own operators may use the name `space` for something else."""
    return problem.space if isinstance(problem.space, Space) else None


def replaces_violation(problem: Problem, base: Any) -> bool:
    """Whether the problem has another `violation` than the class `base`."""
    return getattr(problem.violation, "__func__", None) is not base.violation


def __getattr__(name: str) -> Any:
    """The name under which older pickles hold a `CheckedProblem`."""
    if name != "Checked":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from evoens.problems.checked import CheckedProblem

    return CheckedProblem
