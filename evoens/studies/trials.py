"""What the cells of one repeat share, and what a method leaves behind."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evoens._checks import check_name
from evoens._types import Array, Model
from evoens.datasets import Dataset
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.strategies import Result
from evoens.studies.description import Method, PoolSettings, Study
from evoens.studies.pools import fit_pool
from evoens.studies.splits import PARTS, class_order, number_targets, rng_for, split_rows


class Members(NamedTuple):
    """A fitted model, and all the data set's rows in the encoding that it was fitted on."""

    model: Model
    X: Array


@dataclass
class Trial:
    """One split of one data set, and one pool. Each is made when a cell first needs it."""

    study: Study
    methods: dict[str, Method]
    dataset: Dataset
    settings: PoolSettings
    repeat: int
    fold: int
    _pools: dict[str, Pool] = field(default_factory=dict)

    def rng(self, *labels: object) -> np.random.Generator:
        # The data set's name is left out, so that a renamed file gives the same results.
        return rng_for(self.study.seed, self.settings.label, self.repeat, self.fold, *labels)

    @cached_property
    def rows(self) -> dict[str, Array]:
        return split_rows(self.study, self.dataset, self.repeat, self.fold)

    @cached_property
    def y(self) -> Array:
        return number_targets(self.dataset)

    @cached_property
    def fitted(self) -> Members:
        data, rows = self.dataset, self.rows["training"]
        return Members(*fit_pool(self.settings, data.task, data.X, self.y, rows, self.rng()))

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble.from_estimator(self.fitted.model)

    def pool(self, part: str) -> Pool:
        """The shared members' predictions on one part of the rows."""
        if part not in self._pools:
            if (given := self.dataset.predictions) is None:
                self._pools[part] = self.pool_of(self.ensemble, self.fitted.X, part)
            else:
                rows, task = self.rows[part], self.dataset.task
                given = given[:, rows]
                if task == "classification":
                    given = given[..., class_order(self.dataset)]
                self._pools[part] = Pool(given, self.y[rows], task=task)
        return self._pools[part]

    def pool_of(self, model: Model, X: Array, part: str) -> Pool:
        rows = self.rows[part]
        return Pool.from_estimator(model, X[rows], self.y[rows])


@dataclass
class Outcome:
    """What a method made in one cell. A study's own measures are functions of this.

    Attributes
    ----------
    weights : the weight of each member of `pool(...)`; 0 means dropped.
    result : the `Result` of the method's search, if it made one.
    problem, genome : for `search` and `evolve_patterns`, the problem and the genome chosen.
    """

    _trial: Trial
    weights: Array
    _own: Members | None = None  # None when the method weights the shared pool
    _estimator: Model = None
    result: Result | None = None
    problem: Any = None
    genome: Array | None = None

    @property
    def dataset(self) -> Dataset:
        return self._trial.dataset

    @property
    def model(self) -> Model:
        """The fitted estimator or `Ensemble`; None for predictions from a .npz file."""
        if self._own is not None:
            return self._own.model if self._estimator is None else self._estimator
        if self.dataset.predictions is not None:
            return None
        return self._trial.ensemble.subset(self.weights)

    def rows(self, part: str) -> Array:
        """Row numbers in the data set of the "training", "validation" or "test" part."""
        check_name("part", part, PARTS)
        return self._trial.rows[part]

    def data(self, part: str) -> tuple[Array, Array]:
        """X and y of a part, encoded as `model` expects them."""
        rows = self.rows(part)
        return (self._own or self._trial.fitted).X[rows], self._trial.y[rows]

    def pool(self, part: str) -> Pool:
        """The members' predictions on a part, dropped members included."""
        check_name("part", part, PARTS)
        return self._trial.pool_of(*self._own, part) if self._own else self._trial.pool(part)

    def rng(self) -> np.random.Generator:
        """A generator for a measure's own draws, the same for every method of a repeat."""
        return self._trial.rng("measures")
