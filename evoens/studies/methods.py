"""The protocol that every method of a study meets: propose points, and rebuild any of them."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from evoens._types import Array
from evoens.datasets import Dataset
from evoens.measures import Constraint, Metric, Objective
from evoens.strategies import Result
from evoens.studies.outcomes import Answer
from evoens.studies.packing import Points
from evoens.studies.store import Cell, Json
from evoens.studies.trials import Trial

READ_THE_LOSS = frozenset({"error", "ambiguity", "member_error"})  # these objectives do
ERROR = (Objective(name="error"),)


class Choice(NamedTuple):
    """Which point a cell's scores describe; by default the best in the first objective."""

    on: str | None = None  # the rows, if not the selection rows
    by: str | Objective | None = None  # a string is "knee", or one of the front's objectives
    within: tuple[Constraint, ...] = ()


class Proposal(NamedTuple):
    """What a method found. The study scores, filters and stores it."""

    points: Points
    objectives: tuple[Objective, ...]
    values: Array | None = None  # if the points are the method's final front already
    chosen: int | None = None  # if the method chooses for itself
    evaluations: int = 0
    result: Result | None = None
    stages: tuple[tuple[int, Points], ...] = ()  # earlier fronts, after so many evaluations


@dataclass
class Job:
    """A method at work on one cell."""

    trial: Trial
    cell: Cell
    made: dict[Any, Any] = field(default_factory=dict)  # problems and models, so each is made once

    @property
    def method(self) -> "StudyMethod":
        return self.trial.methods[self.cell.method]

    @property
    def size(self) -> int | None:
        return self.cell.size or None

    def rng(self, size: int | None = None) -> np.random.Generator:
        """The cell's generator, afresh. Each size along a front has one of its own."""
        label, own_size, run = self.cell
        # Run 0 adds no label, so that it has the seed of a study that has no runs.
        return self.trial.rng(label, size or own_size, *[run] * (run > 0))

    def global_generators(self, *step: object) -> AbstractContextManager[None]:
        """Each step has its own seed, so that it can be repeated without the others."""
        return self.trial.global_generators(*self.cell, *step)


@dataclass(frozen=True, kw_only=True)
class StudyMethod(ABC):
    """A checked method, with objects in place of names.

    A subclass writes `propose`. If its points are not weights over the shared pool, it also
    writes `answer`.
    """

    label: str
    role: Literal["strategy", "baseline", "yardstick"]
    select_on: str
    loss: Metric  # what the objective "error" means
    search_loss: Metric  # what the method optimises, if it is free to
    sized: bool = True  # whether it has a cell for each of the study's sizes
    makes_front: bool = False  # whether this is a study of fronts
    objectives: tuple[Objective, ...] = ERROR
    constraints: tuple[Constraint, ...] = ()
    choice: Choice = Choice()  # noqa: RUF009
    sizes: tuple[int, ...] | None = None  # along its front, if the study names them
    options: dict[str, Any] = field(default_factory=dict)
    uses_pool: bool = True
    needs_features: bool = False

    @abstractmethod
    def propose(self, job: Job) -> Proposal:
        """Do the work. Nothing here may read the test rows."""

    def answer(self, job: Job, points: Points, index: int) -> Answer | None:
        """The model behind a point, without a search; None if the method cannot give one."""
        assert points.weights is not None
        genome = None if points.genomes is None else points.genomes[index]
        return Answer(job.trial, points.weights[index], genome=genome)

    def values(
        self, job: Job, points: Points, part: str, objectives: tuple[Objective, ...]
    ) -> Array:
        """The (points, objectives) values on one part of the rows."""
        return score_points(job, points, part, objectives, self.loss)

    def violations(self, job: Job, points: Points) -> Array:
        """How far each point is from meeting the constraints on the selection rows."""
        limited = tuple(constraint.objective for constraint in self.constraints)
        columns = score_points(job, points, self.select_on, limited, self.loss).T
        if np.isnan(columns).any():
            raise ValueError("constraints need a problem that takes them, or decodes to a model")
        amounts = (c.violation(column) for c, column in zip(self.constraints, columns, strict=True))
        return sum(amounts, np.zeros(points.n_points))

    def objectives_of_front(self, job: Job) -> tuple[Objective, ...]:
        return self.objectives

    def problem(self, job: Job) -> Any:
        """The problem that the method searches, if it has one."""
        return None

    @property
    def resolved(self) -> Json:
        """The defaults that it was given, for the store to notice if they change."""
        return {"sizes_on_front": self.sizes} if self.sizes else {}

    @property
    def selects_members(self) -> bool:
        """Whether a size above the pool's is a mistake."""
        return False

    @property
    def selects(self) -> bool:
        """Whether it is shown the selection rows, to choose members or the points of a front."""
        return True

    @property
    def fitted_on(self) -> list[str]:
        """The rows on which it fits models of its own, for the report."""
        return []

    def applies_to(self, dataset: Dataset) -> bool:
        return dataset.predictions is None or not self.needs_features

    def sizes_to_try(self, job: Job, n_steps: int) -> list[int]:
        """The cell's size; for a front, about `n_steps` sizes from 1 to the pool's. 0 is none."""
        if not self.makes_front:
            return [job.cell.size]
        given = job.trial.dataset.predictions
        most = job.trial.settings.size if given is None else len(given)
        ladder = np.arange(1, most + 1) if most <= n_steps else np.geomspace(1, most, n_steps)
        return list(self.sizes or np.unique(ladder.round()).astype(int).tolist())


def describe_loss(loss: Metric) -> str:
    settings = {key: getattr(loss, key) for key in ("eps", "quantile", "threshold", "positive")}
    changed = [f"{key}={value}" for key, value in settings.items() if value != getattr(Metric, key)]
    return " ".join([loss.name, *changed])


def describe_basis(objectives: tuple[Objective, ...], loss: Metric) -> str:
    """What test values mean. Only fronts with the same basis are scaled together."""
    names = [objective.name for objective in objectives]
    reads_loss = not READ_THE_LOSS.isdisjoint(names)
    return ", ".join(names) + f"; {describe_loss(loss)}" * reads_loss


def score_points(
    job: Job, points: Points, part: str, objectives: tuple[Objective, ...], loss: Metric
) -> Array:
    """The (points, objectives) values of the models behind the points; NaN without a model."""
    values = np.full((points.n_points, len(objectives)), np.nan)
    if not values.size:
        return values
    if points.weights is not None and points.thresholds is None:
        genomes = points.weights if points.genomes is None else points.genomes
        return job.trial.evaluator(part, objectives, loss).values(points.weights, genomes)
    for index in range(points.n_points):
        if answer := job.method.answer(job, points, index):
            values[index] = answer.score(part, objectives, loss)
    return values
