"""The base of every problem."""

import copy
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._indexes import in_member_order
from evoens._types import Array
from evoens.measures.constraints import Constraints
from evoens.measures.evaluator import ObjectiveEvaluator
from evoens.measures.losses import LossLike
from evoens.measures.objectives import Objective, Objectives, check_objectives
from evoens.migrations.moved_modules import names_that_left
from evoens.operators import Box, Product, Space, Subset
from evoens.pool import Pool
from evoens.problems.combining import score_combinations

__getattr__ = names_that_left(__name__)

_LOOKAHEAD_OF_COMBINE = 16  # scoring a batch costs about as much as one call of a quick `combine`

Mutation: TypeAlias = Callable[[Array, np.random.Generator], Array]
Crossover: TypeAlias = Callable[[Array, Array, np.random.Generator], tuple[Array, Array] | Array]


class Problem:
    """A space of genomes, and how to score them. Genomes are arrays, stacked along the first axis.

    Set `space`. Then either set `pool` and write `combine`, or set `objectives` and write
    `evaluate`. A problem without a space writes `sample` and `mutate` itself, and any problem may
    replace an operator. No method may change the arrays that it is given.

    Attributes
    ----------
    objectives : sequence of str, Objective or Metric
        The name and direction of each of the first columns of `evaluate`. With `combine` they are
        anything that `evoens.measures.score` takes, and by default "error".
    constraints : sequence of Constraint
        The limits on each further column; by default there is none.
    space : Space or None
        Supplies the operators and the bounds.
    pool : Pool
        With `combine`, the members' predictions on the rows to search on.
    loss : str or Metric
        With `combine`, the loss behind "error"; by default "cross_entropy", or "squared".
    lookahead : int
        How many children "one_plus_one" and "gsemo" may score at once. Those after the first to
        survive are discarded uncounted, so the algorithm stays the same. Raise it from 1 only if a
        call of `evaluate` costs more than an evaluation. With `combine` it is 16.

    Notes
    -----
    Write both `combine` and `evaluate` if your own scoring is quicker. With `combine`, "size"
    counts the members that any row calls, and "member_error" and the diversity measures weight
    members by their calls.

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
    _learns_from_labels = False  # if so, a genome stands for its model only with the same pool
    _violation_unit = 1.0  # what `violation` is divided by when constraints are added to it
    _last_evaluator: tuple[object, ObjectiveEvaluator | None] = None, None  # and what it is for

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if combines(cls) and not hasattr(cls, "objectives"):
            cls.objectives = ("error",)
        if "combine" in vars(cls) and "evaluate" not in vars(cls):
            # What it inherits would score its parent's way of combining.
            for name in "evaluate", "_measure":
                setattr(cls, name, getattr(Problem, name))
            if cls.lookahead == 1 and "lookahead" not in vars(cls):
                cls.lookahead = _LOOKAHEAD_OF_COMBINE

    def combine(self, genome: Array, predictions: Array) -> Array | tuple[Array, Array]:
        """Make one prediction from the members'. With this, `evaluate` need not be written.

        It is called on the pool's rows in a search, and on any other rows later. So it must
        predict each row from that row's predictions alone, and read only those that it calls.

        Parameters
        ----------
        genome : ndarray
            One genome.
        predictions : ndarray of shape (members, rows, classes), or (members, rows) in regression
            What every member predicts.

        Returns
        -------
        prediction : ndarray of shape (rows, classes), or (rows,)
            Probabilities, which may be those of the second of two classes; or values.
        called : ndarray of bool, shape (members,) or (members, rows), optional
            The members that are needed, on all rows or on each. They make up the "size" and the
            "cost". Return the prediction alone if all are called.

        Examples
        --------
        >>> import numpy as np
        >>> from evoens import Pool, search
        >>> from evoens.operators import Subset
        >>> from evoens.problems import Problem
        >>> class Median(Problem):
        ...     def __init__(self, pool):
        ...         self.pool, self.space = pool, Subset(len(pool), 3)
        ...
        ...     def combine(self, kept, predictions):
        ...         return np.median(predictions[kept], axis=0), kept
        >>> pool = Pool([[1.0], [2.0], [9.0], [9.0]], [2.0], task="regression")
        >>> search(Median(pool), "one_plus_one", 50, random_state=0).values
        array([[0.]])
        """
        raise TypeError(f"problem {type(self).__name__} must write combine or evaluate")

    def evaluate(self, genomes: Array) -> Array:
        """Score a batch of genomes, by default through `combine`.

        A genome's values must depend on it alone.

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
        return self._score_combinations(genomes, self.objectives, self.constraints)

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
        return (a.copy(), b.copy()) if self.space is None else self.space.crossover(a, b, rng)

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
        return np.zeros(len(genomes)) if self.space is None else self.space.violation(genomes)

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
        return self._encode_in(self.space, np.asarray(ordered))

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
        if self.space is None:
            raise TypeError(f"problem {type(self).__name__} must set a space, or write {method}")
        return self.space

    def _loss(self) -> LossLike:
        return getattr(self, "loss", None)

    def _score_combinations(
        self, genomes: Array, objectives: Objectives, constraints: Constraints = ()
    ) -> Array:
        pool, loss = getattr(self, "pool", None), self._loss()
        settings = pool, loss, copy.copy(objectives), copy.copy(constraints)
        made_for, evaluator = self._last_evaluator
        if evaluator is None or made_for != settings:
            if not combines(self):
                raise TypeError(f"problem {type(self).__name__} must write combine or evaluate")
            if not isinstance(pool, Pool):
                raise TypeError(f"{type(self).__name__} writes combine, so must set self.pool")
            evaluator = ObjectiveEvaluator(pool, objectives, loss, constraints=constraints)
            self._last_evaluator = settings, evaluator
        return score_combinations(self.combine, np.asarray(genomes), evaluator)

    def _order_of_calls(self, genome: Array, usual_calls: Array) -> Array:
        """A priority for each member: 1 if every row calls it, and lower the later it is asked."""
        return usual_calls

    def _has_violation(self) -> bool:
        """Whether `violation` can be above 0 once the space has clipped a genome."""
        return replaces_violation(self, Problem) or bool(self.space and self.space.fixes_counts)

    def _pruning_settings(self) -> dict[str, Any]:
        """What a pruner needs to know for its answers to suit this problem."""
        size = getattr(self.space, "size", None)
        return {"size": size, "loss": self._loss(), "objectives": self.objectives}

    def _data(self) -> list[object]:
        """What a checkpoint must find unchanged, beyond the values of a few genomes."""
        pools = [value for value in vars(self).values() if isinstance(value, Pool)]
        return [(pool.stored, pool.y, pool.sample_weight, pool.costs) for pool in pools]

    def _measure(self, genomes: Array, objectives: tuple[Objective, ...]) -> Array:
        """Further objectives' values: by `combine`, or if `evaluate` follows `objectives`."""
        if combines(self):
            return self._score_combinations(genomes, objectives)
        own, wider = check_objectives(self.objectives), copy.copy(self)
        vars(wider)["objectives"] = own + objectives
        columns = np.asarray(wider.evaluate(genomes))
        if columns.shape[1] != np.shape(self.evaluate(genomes[:1]))[1] + len(objectives):
            raise ValueError(
                f"{type(self).__name__} cannot measure {objectives[0].name!r}, as its evaluate "
                "does not follow self.objectives; choose by a function of the genome"
            )
        return columns[:, len(own) : len(own) + len(objectives)]


def combines(problem: object) -> bool:
    """Whether a problem, or a class of problems, writes `combine`."""
    kind = problem if isinstance(problem, type) else type(problem)
    return issubclass(kind, Problem) and kind.combine is not Problem.combine


def replaces_violation(problem: Problem, base: Any) -> bool:
    """Whether the problem has another `violation` than the class `base`."""
    return getattr(problem.violation, "__func__", None) is not base.violation
