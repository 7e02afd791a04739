"""Scoring many weightings of a pool on objectives and constraints."""

import copy
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_shares, look_up
from evoens._indexes import in_member_order
from evoens._types import Array
from evoens.measures.constraints import Constraints, check_constraints
from evoens.measures.diversities import check_measure
from evoens.measures.foreign import as_number
from evoens.measures.losses import LossLike, ambiguity, check_ambiguity, check_loss, make_scorer
from evoens.measures.means import distance_to
from evoens.measures.metrics import Metric, bind_to_pool
from evoens.measures.objectives import (
    OBJECTIVES,
    Candidate,
    Objective,
    Objectives,
    check_objectives,
)
from evoens.measures.scorers import Scorer, speed_up
from evoens.pool import Pool, check_pool, read_only

T = TypeVar("T")
_MOST_PREPARED = 16  # scorers that a pool keeps between calls of `score`


def score(
    pool: Pool,
    objectives: Objectives,
    weights: ArrayLike | None = None,
    loss: LossLike = None,
    *,
    constraints: Constraints = (),
) -> Array:
    """Score a pool's ensemble under one set of weights, or a batch of them.

    What is prepared for a batch stays with the pool, so calling this in a problem's `evaluate`
    is as quick as a built-in problem. To score other predictions, make a new pool; do not edit one.

    Parameters
    ----------
    pool : Pool
        The members' predictions and the true values.
    objectives : str, Metric, Objective, callable, or a sequence of them
        What to measure: names in `OBJECTIVES`, metrics, or functions of a `Candidate`.
    weights : array of shape (members,) or (n, members), optional
        The members' weights, in any scale; by default the pool's own.
    loss : str or Metric, optional
        The loss behind "error", "member_error" and "ambiguity"; by default "cross_entropy", or
        "squared" for regression.
    constraints : sequence of Constraint, optional
        The value that each of these limits is measured too, after the objectives.

    Returns
    -------
    ndarray of shape (columns,) or (n, columns)
        A column for each objective, in its own sign, and then one for each constraint.

    Examples
    --------
    >>> from evoens import Pool
    >>> from evoens.measures import score
    >>> pool = Pool([[0.0, 2.0], [4.0, 2.0]], [1.0, 2.0], task="regression")
    >>> score(pool, ["mae", "size"], [[1, 0], [3, 1]])
    array([[0.5, 1. ],
           [0. , 2. ]])
    """
    check_pool(pool)
    weights = in_member_order("weights", weights, pool.names)
    given = np.asarray(pool.weights if weights is None else weights)
    rows, is_batch = np.atleast_2d(given), given.ndim == 2
    evaluator = ObjectiveEvaluator(pool, objectives, loss, reused=is_batch, constraints=constraints)
    if is_batch:
        if len(pool._prepared) > _MOST_PREPARED:
            pool._prepared.clear()
        evaluator._prepared = pool._prepared
    values = evaluator.values(_check_rows(rows, len(pool)), rows)
    return values if is_batch else values[0]


def _check_rows(weights: Array, n_members: int) -> Array:
    """Each row of weights, scaled to sum to 1."""
    amounts = np.ascontiguousarray(weights, dtype=float)
    totals = amounts.sum(axis=-1, keepdims=True)
    proper = ((totals > 0) & (totals < np.inf)).all() and (amounts >= 0).all()
    if not proper or amounts.shape[1:] != (n_members,):
        for row in amounts:  # to name the fault
            check_shares("weights", row, n_members)
    shares: Array = amounts / totals
    return shares


class ObjectiveEvaluator:
    """Objectives and constraints bound to a pool, with whatever they can prepare once.

    `reference` is the prediction that "fidelity" measures the distance to, by default the whole
    pool's. `reused` says that enough will be scored to repay a costly preparation. Threads can
    share an evaluator.
    """

    def __init__(
        self,
        pool: Pool,
        objectives: Objectives,
        loss: LossLike = None,
        reference: Array | None = None,
        reused: bool = True,
        *,
        constraints: Constraints = (),
    ) -> None:
        check_pool(pool)
        self.pool, self.loss = pool, check_loss(loss, pool.task)
        self.objectives = check_objectives(objectives)
        self.constraints = check_constraints(constraints or None)
        self._reference, self._reused = reference, reused
        self._columns = self.objectives + tuple(limit.objective for limit in self.constraints)
        self._prepared: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_prepared": {}}  # soon made again

    def __setstate__(self, state: dict[str, Any]) -> None:
        from_before_constraints = {
            "constraints": (),
            "_columns": state["objectives"],
            "_prepared": {},
        }
        vars(self).update(from_before_constraints | state)

    def checked(self) -> Self:
        """Raise now, rather than in a search, if an objective does not apply to the pool."""
        nothing = np.empty((0, len(self.pool)))
        self.values(nothing, nothing)
        return self

    def values(self, weights: Array, genomes: Array) -> Array:
        """For n rows of weights that each sum to 1, a column per objective, then per constraint."""
        batch = Batch(self, weights, genomes)
        values = np.empty((len(weights), len(self._columns)))
        for column, objective in zip(values.T, self._columns, strict=True):
            if objective.function is None:
                column[:] = look_up("objective", objective.name, OBJECTIVES).compute(batch)
            elif isinstance(objective.function, Metric):
                column[:] = batch.metric(objective.function)
            else:
                column[:] = [_call(objective, candidate) for candidate in batch.candidates]
        return values

    def prepared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returns, made only once."""
        found: T | None = self._prepared.get(key)
        if found is None:
            found = self._prepared[key] = make()
        return found


def _call(objective: Objective, candidate: Candidate) -> float:
    assert objective.function is not None
    try:
        value = objective.function(candidate)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # from inside the function
            raise
        raise TypeError(
            f"objective {objective.name!r} is called with one Candidate ({error}); wrap a function "
            "of y_true and a prediction in Metric(...)"
        ) from error
    return as_number(value, f"objective {objective.name!r}")


class Batch:
    """Weights to score, with the values that several objectives share."""

    pool: Pool
    weights: Array

    def __init__(self, evaluator: ObjectiveEvaluator, weights: Array, genomes: Array) -> None:
        self.evaluator, self.pool, self._loss = evaluator, evaluator.pool, evaluator.loss
        self.weights, self.genomes = weights, genomes

    @cached_property
    def error(self) -> Array:
        return self._loss_scorer().errors(self.weights)

    @property
    def member_error(self) -> Array:
        errors: Array = self.weights @ self._loss_scorer().member_errors
        return errors

    @property
    def ambiguity(self) -> Array:
        check_ambiguity(self._loss)
        return ambiguity(self.member_error, self.error)

    @property
    def fidelity(self) -> Array:
        def make() -> Scorer:
            given = self.evaluator._reference
            scorer = distance_to(self.pool, self.pool.predict() if given is None else given)
            return speed_up(scorer) if self.evaluator._reused else scorer

        return self.evaluator.prepared("fidelity", make).errors(self.weights)

    def metric(self, metric: Metric) -> Array:
        make = partial(bind_to_pool, metric, self.pool, self.evaluator._reused)
        return self.evaluator.prepared(metric, make).errors(self.weights)

    def diversity(self, name: str) -> Array:
        # Bound to a copy, since a pool that held a function that holds the pool would linger.
        bind = check_measure(self.pool, name).bind
        return self.evaluator.prepared(name, lambda: bind(copy.copy(self.pool)))(self.weights)

    @cached_property
    def candidates(self) -> list[Candidate]:
        pool = self.pool.read_only()
        pairs = zip(read_only(self.genomes), read_only(self.weights), strict=True)
        return [Candidate(genome, pool, weights) for genome, weights in pairs]

    def _loss_scorer(self) -> Scorer:
        make = partial(make_scorer, self.pool, self._loss, self.evaluator._reused)
        return self.evaluator.prepared(("error", self._loss), make)
