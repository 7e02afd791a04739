"""Objectives: what a search minimises or maximises."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_name, check_shares, look_up
from evoens._types import Array
from evoens.measures.diversities import MEASURES, Direction, OfWeights, check_measure
from evoens.measures.losses import (
    LossLike,
    ambiguity,
    check_loss,
    distance_to,
    make_scorer,
    speed_up,
)
from evoens.measures.scorers import Scorer
from evoens.pool import Pool, check_pool


@dataclass(frozen=True, eq=False)
class Candidate:
    """What an objective's function is given: a genome and the ensemble that it stands for."""

    genome: Array
    pool: Pool
    weights: Array

    @cached_property
    def prediction(self) -> Array:
        return self.pool.predict(self.weights)


@dataclass(frozen=True)
class Objective:
    """A function of a `Candidate`, and whether to minimise or maximise it.

    `function` is None for a built-in objective, and where a problem computes the value itself.
    """

    function: Callable[[Candidate], float] | None = None
    direction: Direction = "min"
    name: str = ""

    def __post_init__(self) -> None:
        check_name("direction", self.direction, ("min", "max"))
        if self.function is not None and not callable(self.function):
            raise TypeError(f"function must be callable or None, got {self.function!r}")
        if not self.name:
            object.__setattr__(self, "name", getattr(self.function, "__name__", "objective"))


ObjectiveLike: TypeAlias = Objective | str | Callable[[Candidate], float]
Objectives: TypeAlias = ObjectiveLike | Iterable[ObjectiveLike]


def check_objectives(objectives: Objectives) -> tuple[Objective, ...]:
    if isinstance(objectives, Mapping):
        raise TypeError("objectives must be a sequence; write Objective(name=..., direction=...)")
    several = isinstance(objectives, Iterable) and not isinstance(objectives, str)
    checked = tuple(map(_check_objective, objectives if several else [objectives]))  # type: ignore[arg-type]
    if not checked:
        raise ValueError("objectives must hold at least one objective")
    return checked


def _check_objective(objective: ObjectiveLike) -> Objective:
    if isinstance(objective, Objective):
        return objective
    if isinstance(objective, str):
        return Objective(None, look_up("objective", objective, OBJECTIVES).direction, objective)
    if callable(objective):
        return Objective(objective)
    raise TypeError(f"objectives must be names, functions or Objectives, got {objective!r}")


def score(
    pool: Pool, objectives: Objectives, weights: ArrayLike | None = None, loss: LossLike = None
) -> Array:
    """The objectives' values for the pool under `weights`, by default its own.

    One row of weights gives shape (objectives,), and n rows give (n, objectives).
    """
    check_pool(pool)
    given = np.asarray(pool.weights if weights is None else weights)
    shares = np.array([check_shares("weights", row, len(pool)) for row in np.atleast_2d(given)])
    judge = Judge(pool, check_objectives(objectives), loss, reused=len(shares) > len(pool))
    values = judge.values(shares, np.atleast_2d(given))
    return values if given.ndim == 2 else values[0]


class Judge:
    """Objectives bound to a pool, with whatever they can prepare once."""

    def __init__(
        self,
        pool: Pool,
        objectives: tuple[Objective, ...],
        loss: LossLike,
        reference: Array | None = None,
        reused: bool = True,
    ) -> None:
        check_pool(pool)
        self.pool, self.objectives, self.loss = pool, objectives, check_loss(loss, pool.task)
        self._reference, self._reused = reference, reused
        self._measures: dict[str, OfWeights] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_measures": {}}  # closures, which are soon made again

    @cached_property
    def scorer(self) -> Scorer:
        return make_scorer(self.pool, self.loss, self._reused)

    @cached_property
    def fidelity(self) -> Scorer:
        reference = self.pool.predict() if self._reference is None else self._reference
        scorer = distance_to(self.pool, reference)
        return speed_up(scorer) if self._reused else scorer

    def measure(self, name: str) -> OfWeights:
        if name not in self._measures:
            self._measures[name] = check_measure(self.pool, name).bind(self.pool)
        return self._measures[name]

    def checked(self) -> Self:
        """Raise now, rather than in a search, if an objective does not apply to the pool."""
        nothing = np.empty((0, len(self.pool)))
        self.values(nothing, nothing)
        return self

    def values(self, weights: Array, genomes: Array) -> Array:
        """The (n, objectives) values of n rows of weights that each sum to 1."""
        batch = _Batch(self, weights, genomes)
        values = np.empty((len(weights), len(self.objectives)))
        for column, objective in zip(values.T, self.objectives, strict=True):
            if objective.function is None:
                column[:] = look_up("objective", objective.name, OBJECTIVES).compute(batch)
            else:
                column[:] = [_call(objective, candidate) for candidate in batch.candidates]
        return values


def _call(objective: Objective, candidate: Candidate) -> float:
    assert objective.function is not None
    value = np.asarray(objective.function(candidate))
    if value.size != 1 or value.dtype.kind not in "biuf" or not np.isfinite(value):
        shown = "NaN" if value.size == 1 and value != value else repr(value.tolist())[:60]
        raise ValueError(f"objective {objective.name!r} must return a finite number, got {shown}")
    return float(value.item())


@dataclass
class _Batch:
    """Weights to score, with the values that several objectives share."""

    judge: Judge
    weights: Array
    genomes: Array

    @cached_property
    def error(self) -> Array:
        return self.judge.scorer.errors(self.weights)

    @cached_property
    def member_error(self) -> Array:
        errors: Array = self.weights @ self.judge.scorer.member_errors
        return errors

    @cached_property
    def candidates(self) -> list[Candidate]:
        pairs = zip(self.genomes, self.weights, strict=True)
        return [Candidate(genome, self.judge.pool, weights) for genome, weights in pairs]


def check_costs(pool: Pool) -> Array:
    if pool.costs is None:
        raise ValueError("the pool has no costs, as its members are not all trees; pass costs=")
    return pool.costs


def _hamming(batch: _Batch) -> Array:
    if batch.genomes.ndim != 3 or batch.genomes.dtype != bool:
        raise ValueError(
            "objective 'hamming' needs a bit string per member, as PatternSelection has"
        )
    size, ones = batch.genomes.shape[1], batch.genomes.sum(axis=1)
    differing: Array = (ones * (size - ones)).mean(axis=1)
    return differing / max(1, size * (size - 1) / 2)


class _Entry(NamedTuple):
    summary: str
    direction: Direction
    compute: Callable[[_Batch], Array]


def _of_measure(name: str) -> _Entry:
    summary, direction, *_ = MEASURES[name]
    return _Entry(summary, direction, lambda b: b.judge.measure(name)(b.weights))


OBJECTIVES = {
    "error": _Entry("The loss of the combined prediction", "min", lambda b: b.error),
    "ambiguity": _Entry(
        "Member error minus error", "max", lambda b: ambiguity(b.member_error, b.error)
    ),
    "member_error": _Entry("The members' weighted mean loss", "min", lambda b: b.member_error),
    "size": _Entry("The number of members kept", "min", lambda b: (b.weights > 0).sum(axis=1)),
    "cost": _Entry(
        "The summed cost of the members kept",
        "min",
        lambda b: (b.weights > 0) @ check_costs(b.judge.pool),
    ),
    "fidelity": _Entry(
        "Squared distance to the whole pool's output; needs no labels",
        "min",
        lambda b: b.judge.fidelity.errors(b.weights),
    ),
    "hamming": _Entry("Share of bits in which two members' strings differ", "max", _hamming),
    **{name: _of_measure(name) for name in MEASURES},
}
