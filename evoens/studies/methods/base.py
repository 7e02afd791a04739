"""The protocol that every method of a study meets: propose points, and rebuild any of them."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from evoens._types import Array
from evoens.measures import Constraint, Metric, Objective
from evoens.store.database import Cell, Json
from evoens.store.fronts import Points
from evoens.strategies import Result
from evoens.studies.methods.predictors import Predictor, WeightedMean
from evoens.studies.sources.source import Source
from evoens.studies.spec.description import MethodSettings

READ_THE_LOSS = frozenset({"error", "ambiguity", "member_error"})  # these objectives do
ERROR = (Objective(name="error"),)


class Choice(NamedTuple):
    """Which point a cell's scores describe; by default the best in the first objective."""

    on: str | None = None  # the rows, if not the selection rows
    by: str | Objective | None = None  # a string is "knee", or one of the front's objectives
    within: tuple[Constraint, ...] = ()


class Goal(NamedTuple):
    """What a method is asked for: the best model of its cell's size, or a front over all sizes."""

    objectives: tuple[Objective, ...]  # none means those of the method's problem
    wants_front: bool
    loss: Metric  # what the objective "error" means
    search_loss: Metric  # what the method optimises, if it is free to
    select_on: str
    constraints: tuple[Constraint, ...]
    sizes: tuple[int, ...] | None  # along the front, if the study names them
    choice: Choice = Choice()


class Proposal(NamedTuple):
    """What a method found. The study scores, filters and stores it."""

    points: Points
    objectives: tuple[Objective, ...]
    evaluations: int | None = 0  # None if the method does not say
    result: Result | None = None
    values: Array | None = None  # if the points are the method's final front already
    chosen: int | None = None  # if the method chooses for itself
    stages: tuple[tuple[int, Points], ...] = ()  # earlier fronts, after so many evaluations


@dataclass
class Job:
    """One cell at work: its source and seeds, and what its method has made so far."""

    source: Source
    cell: Cell
    made: dict[Any, Any] = field(default_factory=dict)  # problems and models, so each is made once

    @property
    def size(self) -> int | None:
        return self.cell.size or None

    def rng(self, size: float | None = None) -> np.random.Generator:
        """The cell's generator, afresh. Each size along a front has one of its own."""
        label, own_size, run = self.cell
        # Run 0 adds no label, so that it has the seed of a study that has no runs.
        return self.source.rng(label, size or own_size, *[run] * (run > 0))

    def global_generators(self, *step: object) -> AbstractContextManager[None]:
        """Each step has its own seed, so that it can be repeated without the others."""
        return self.source.global_generators(*self.cell, *step)


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """A checked method, with objects in place of names.

    A subclass writes `propose`. If its points are not weights over the source's members, it also
    writes `predictor`.
    """

    settings: MethodSettings
    goal: Goal
    role: Literal["strategy", "baseline", "yardstick"] = "baseline"
    summary: str = ""  # what a built-in method is, for the report
    needs: frozenset[str] = frozenset({"pool"})  # of what `Scope.provides`
    takes_size: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @abstractmethod
    def propose(self, job: Job) -> Proposal:
        """Do the work. Nothing here may read the test rows."""

    def predictor(self, job: Job, points: Points, index: int) -> Predictor | None:
        """What a point stands for, without a search; None if the method cannot say."""
        assert points.weights is not None
        return WeightedMean(
            source=job.source,
            shares=points.weights[index],
            genome=None if points.genomes is None else points.genomes[index],
            threshold=None if points.thresholds is None else float(points.thresholds[index]),
            positive=1 if points.thresholds is None else self.options.get("positive", 1),
        )

    def score(
        self,
        job: Job,
        points: Points,
        part: str,
        objectives: tuple[Objective, ...],
        loss: Metric | None = None,
    ) -> Array:
        """The evaluator's (points, objectives) values on some rows; NaN without a predictor."""
        values, loss = np.full((points.n_points, len(objectives)), np.nan), loss or self.goal.loss
        if not values.size:
            return values
        if points.weights is not None and points.thresholds is None:  # all at once
            genomes = points.weights if points.genomes is None else points.genomes
            return job.source.evaluator(part, objectives, loss).values(points.weights, genomes)
        for index in range(points.n_points):
            if predictor := self.predictor(job, points, index):
                values[index] = predictor.score(part, objectives, loss)
        return values

    def front_values(
        self, job: Job, points: Points, part: str, objectives: tuple[Objective, ...]
    ) -> Array:
        """`score` for the objectives of its front, some of which may be its problem's own."""
        return self.score(job, points, part, objectives)

    def violations(self, job: Job, points: Points) -> Array:
        """How far each point is from meeting the constraints on the selection rows."""
        constraints = self.goal.constraints
        limited = tuple(constraint.objective for constraint in constraints)
        columns = self.score(job, points, self.goal.select_on, limited).T
        if np.isnan(columns).any():
            raise ValueError("constraints need a problem that takes them, or decodes to a model")
        amounts = (c.violation(column) for c, column in zip(constraints, columns, strict=True))
        return sum(amounts, np.zeros(points.n_points))

    def objectives_of_front(self, job: Job) -> tuple[Objective, ...]:
        return self.goal.objectives

    def problem(self, job: Job) -> Any:
        """The problem that the method searches, if it has one."""
        return None

    def sizes_to_try(self, job: Job, n_steps: int, most: int | None = None) -> list[int]:
        """The cell's size; if it has none, about `n_steps` from 1 to the pool's or to `most`.

        0 is no size.
        """
        if job.size or not self.takes_size:
            return [job.cell.size]
        most = min(job.source.n_members, most or job.source.n_members)
        ladder = np.arange(1, most + 1) if most <= n_steps else np.geomspace(1, most, n_steps)
        return list(self.goal.sizes or np.unique(ladder.round()).astype(int).tolist())

    @property
    def label(self) -> str:
        return str(self.settings.label)

    @property
    def has_cell_per_size(self) -> bool:
        return self.settings.sized and not self.goal.wants_front

    @property
    def resolved(self) -> Json:
        """The defaults that it was given, for the store to notice if they change."""
        budget = {key: value for key, value in self.options.items() if key == "evaluations"}
        return ({"sizes_on_front": self.goal.sizes} if self.goal.sizes else {}) | budget

    @property
    def code(self) -> list[Any]:
        """The functions, classes and objects that it runs, which may be a user's."""
        return [self.settings.name]

    @property
    def built_in_settings(self) -> dict[str, Any] | None:
        """Settings that rebuild its stored points and name none of a user's code, if any do."""
        return {"name": "full"} if isinstance(self.settings.name, str) else None  # weights suffice

    @property
    def selects_members(self) -> bool:
        """Whether a size above the pool's is a mistake."""
        return self.takes_size

    @property
    def selects(self) -> bool:
        """Whether it is shown the selection rows, to choose members or the points of a front."""
        return True

    @property
    def fitted_on(self) -> list[str]:
        """The rows on which it fits models of its own, for the report."""
        return []


def describe_loss(loss: Metric) -> str:
    settings = {key: getattr(loss, key) for key in ("eps", "quantile", "threshold", "positive")}
    changed = [f"{key}={value}" for key, value in settings.items() if value != getattr(Metric, key)]
    return " ".join([loss.name, *changed])
