"""What the cells of one repeat share: a split of the rows, and a fitted pool."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from evoens._types import Array, Model, Table
from evoens.datasets import Dataset
from evoens.measures import Metric, Objective
from evoens.measures.evaluator import ObjectiveEvaluator
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.studies.description import PoolSettings, Study
from evoens.studies.ends import Ends, find_ends
from evoens.studies.evidence import combine_evidence, error_products
from evoens.studies.global_generators import seeded_from
from evoens.studies.pools import Members, fit_pool
from evoens.studies.splits import class_order, number_targets, rng_for, split_rows
from evoens.trees import synthetic

if TYPE_CHECKING:
    from evoens.studies.methods import StudyMethod

SYNTHETIC_ROWS = 4000


class StudyPool(Pool):
    """A pool that knows its rows of the data set, so that an objective can read any column."""

    _dataset: Dataset
    _rows: Array

    @property
    def rows(self) -> Array:
        """Each row's number in the data set."""
        return self._rows.copy()

    @property
    def features(self) -> Table:
        """The rows' features as they were read, in a DataFrame."""
        return self._dataset.X.iloc[self._rows].reset_index(drop=True)

    def column(self, name: str) -> Array:
        """The rows' values in any column, even one that is dropped from the features."""
        values: Array = self._dataset.column(name)[self._rows]
        return values


@dataclass
class Trial:
    """One split of one data set, and one pool. Each is made when a cell first needs it."""

    study: Study
    methods: dict[str, "StudyMethod"]
    dataset: Dataset
    settings: PoolSettings
    repeat: int
    fold: int
    runs_own_code: bool = True
    _pools: dict[str, Pool] = field(default_factory=dict)
    _evaluators: dict[Any, ObjectiveEvaluator] = field(default_factory=dict)
    _ends: dict[Any, tuple[Objective, Ends | None]] = field(default_factory=dict)

    def rng(self, *labels: object) -> np.random.Generator:
        # The data set's name is left out, so that a renamed file gives the same results.
        return rng_for(self.study.seed, self.settings.label, self.repeat, self.fold, *labels)

    def global_generators(self, *labels: object) -> AbstractContextManager[None]:
        """A context in which a user's draws from the global generators repeat. Ours make none."""
        return seeded_from(self.rng("global", *labels)) if self.runs_own_code else nullcontext()

    @cached_property
    def rows(self) -> dict[str, Array]:
        return split_rows(self.study, self.dataset, self.repeat, self.fold)

    def rows_of(self, part: str) -> Array:
        """The row numbers behind `pool(part)`."""
        if part == "out_of_bag":
            return np.compress(self.unseen.any(axis=0), self.rows["training"])
        return self.rows[part]

    @cached_property
    def non_test_rows(self) -> Array:
        return np.union1d(self.rows["training"], self.rows["validation"])

    @cached_property
    def y(self) -> Array:
        return number_targets(self.dataset)

    @cached_property
    def classes(self) -> Array | None:
        """Every class's number, as a rare class may be missing from a part."""
        return None if self.dataset.task == "regression" else np.arange(self.y.max() + 1)

    @cached_property
    def _fitting(self) -> tuple[Members, Array | None]:
        data, rows = self.dataset, self.rows["training"]
        with self.global_generators("pool"):
            return fit_pool(self.settings, data.task, data.X, self.y, rows, self.rng())

    @property
    def fitted(self) -> Members:
        return self._fitting[0]

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble.from_estimator(self.fitted.model)

    @cached_property
    def unseen(self) -> Array:
        """(members, training rows) booleans: whether a member saw no row of the row's group."""
        rows, counts = self.rows["training"], self._fitting[1]
        groups = rows if self.dataset.groups is None else self.dataset.groups[rows]
        group_of = np.unique(groups, return_inverse=True)[1]
        samples = self.fitted.model.estimators_samples_ if counts is None else counts > 0
        unseen = np.array([~np.isin(group_of, group_of[sample]) for sample in samples])
        if not unseen.any():
            raise ValueError("no row is out of bag, as every member saw every row's group")
        return unseen

    def pool(self, part: str) -> Pool:
        """The shared members' predictions on one part of the rows. Not for a user's hands."""
        if part not in self._pools:
            with self.global_generators("pool", part):
                self._pools[part] = self._make_pool(part)
        return self._pools[part]

    def combined_pool(self, select_on: str) -> Pool:
        """Synthetic and out-of-bag rows together, and the validation rows if those select."""
        key = f"combined with {select_on}"
        if key not in self._pools:
            labelled = [error_products(self.pool("training"), self.unseen)]
            if select_on == "validation":
                labelled.append(error_products(self.pool("validation")))
            self._pools[key] = combine_evidence(self.pool("synthetic"), labelled)
        return self._pools[key]

    def _make_pool(self, part: str) -> Pool:
        if part == "synthetic":
            X = self.ensemble.prepare(self.fitted.X[self.non_test_rows])
            rows, *_ = synthetic.near(self.ensemble, X, SYNTHETIC_ROWS, self.rng("synthetic"))
            return Pool.from_estimator(self.ensemble, rows, classes=self.classes)
        if part == "out_of_bag":
            return self._on_rows(self.pool("training").out_of_bag(self.unseen), part)
        data = self.dataset
        if data.predictions is None:
            return self.pool_of(self.ensemble, self.fitted.X, part)
        rows = self.rows[part]
        given = data.predictions[:, rows]
        if data.task == "classification":
            given = given[..., class_order(data)]
        pool = StudyPool(
            given,
            self.y[rows],
            task=data.task,
            classes=self.classes,
            costs=data.costs,
            names=data.member_names,
        )
        return self._on_rows(pool, part)

    def pool_of(self, model: Model, X: Array, part: str, costs: Array | None = None) -> Pool:
        """Any fitted members' predictions on one part of the rows."""
        rows = self.rows_of(part)
        pool = StudyPool.from_estimator(
            model, X[rows], self.y[rows], classes=self.classes, costs=costs
        )
        return self._on_rows(pool, part)

    def _on_rows(self, pool: Pool, part: str) -> Pool:
        vars(pool).update(_dataset=self.dataset, _rows=self.rows_of(part))
        return pool

    def evaluator(
        self, part: str, objectives: tuple[Objective, ...], loss: Metric
    ) -> ObjectiveEvaluator:
        """An evaluator on the shared pool, prepared once for all the cells that ask for it."""
        # By identity, as a user's callable may not be hashable. The evaluator keeps each alive.
        key = part, loss, *((o.name, id(o.function)) for o in objectives)
        if key not in self._evaluators:
            self._evaluators[key] = ObjectiveEvaluator(
                self.pool(part), objectives, loss, reused=False
            )
        return self._evaluators[key]

    def ends(self, part: str, objective: Objective, loss: Metric) -> Ends | None:
        """The ends of an objective's scale on one part of the rows, alike for every method."""
        key = part, loss, objective.name, objective.direction, id(objective.function)
        if key not in self._ends:
            with self.global_generators("ends"):
                found = find_ends(self.pool(part), objective, loss, self.rng("ends"))
            self._ends[key] = objective, found  # holding it keeps its id its own
        return self._ends[key][1]
