"""A source: one split of a data set, and a pool's predictions on each part of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from evoens._types import Array, Model, Table
from evoens.datasets import Dataset
from evoens.fronts.ends import Ends, find_ends
from evoens.measures import Metric, Objective
from evoens.measures.evaluator import ObjectiveEvaluator
from evoens.measures.ranking import OneAgainstRest
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.rows.tables import take_rows
from evoens.studies.sources.combined_rows import combine_evidence, error_products
from evoens.studies.sources.global_generators import seeded_from
from evoens.studies.sources.mixed_pools import fit_members, measured_cost
from evoens.studies.sources.pools import Fitted, fit_pool
from evoens.studies.sources.splits import class_order, number_targets, rng_for, split_rows
from evoens.studies.spec.description import MEASURED, PoolSettings, Study
from evoens.trees import synthetic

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
class Source(ABC):
    """What the cells of one repeat share. Each thing is made when a cell first needs it."""

    study: Study
    dataset: Dataset
    settings: PoolSettings
    repeat: int
    fold: int
    runs_own_code: bool = True
    timings: dict[str, float] | None = None  # each member's, if the costs are measured
    _pools: dict[str, Pool] = field(default_factory=dict)
    _evaluators: dict[Any, ObjectiveEvaluator] = field(default_factory=dict)
    _ends: dict[Any, tuple[Objective, Ends | None]] = field(default_factory=dict)

    @abstractmethod
    def _make_pool(self, part: str) -> Pool: ...

    @property
    @abstractmethod
    def n_available(self) -> int:
        """The members from which a sub-pool would be drawn."""

    @property
    @abstractmethod
    def nodes(self) -> Array | None:
        """Each member's tree nodes, if all are trees."""

    @property
    @abstractmethod
    def costs_are_nodes(self) -> bool: ...

    @property
    def n_members(self) -> int:
        return self.settings.size or self.n_available

    @cached_property
    def drawn(self) -> Array:
        """Booleans that mark the members of this repeat's pool among those available."""
        return self.rng("members").permutation(self.n_available) < self.n_members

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
    def test_auc(self) -> Callable[[Array], float]:
        """The area under the ROC curve of the positive class's probabilities on the test rows."""
        return OneAgainstRest(self.y[self.rows["test"]] == 1, None).roc_auc

    def pool(self, part: str) -> Pool:
        """The shared members' predictions on one part of the rows. Not for a user's hands."""
        if part not in self._pools:
            with self.global_generators("pool", part):
                self._pools[part] = self._make_pool(part)
        return self._pools[part]

    def sample_of(self, part: str, inputs: Array, targets: Array) -> Pool:
        """The predictions at some positions of a part, with the targets of other positions."""
        whole = self.pool(part)
        pool = whole.take_rows(inputs)
        pool.y = pool._targets = whole.targets[targets]
        vars(pool)["_rows"] = self.rows_of(part)[inputs]
        return pool

    def pool_of(self, model: Model, X: Table, part: str, costs: Array | None = None) -> Pool:
        """Any fitted members' predictions on one part of the rows."""
        rows = self.rows_of(part)
        pool = StudyPool.from_estimator(
            model, take_rows(X, rows), self.y[rows], classes=self.classes
        )
        pool.costs = costs
        return self._on_rows(pool, part)

    def cost_of(self, model: Model, X: Array) -> float | None:
        """What a row costs a method's own model, where costs are not nodes but can be had."""
        is_measured = self.settings.costs == MEASURED
        return measured_cost(model, X[self.rows["training"]]) if is_measured else None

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

    def _on_rows(self, pool: Pool, part: str) -> Pool:
        vars(pool).update(_dataset=self.dataset, _rows=self.rows_of(part))
        return pool


class TableSource(Source):
    """Members whose predictions the data set holds."""

    nodes, costs_are_nodes = None, False

    @property
    def n_available(self) -> int:
        assert self.dataset.predictions is not None
        return len(self.dataset.predictions)

    def _make_pool(self, part: str) -> Pool:
        data, rows = self.dataset, self.rows[part]
        assert data.predictions is not None
        given = data.predictions[:, rows]
        pool = StudyPool(
            given if self.classes is None else given[..., class_order(data)],
            self.y[rows],
            task=data.task,
            classes=self.classes,
            costs=data.costs,
            names=data.member_names,
        )
        return self._on_rows(pool if self.drawn.all() else pool.subset(self.drawn), part)


class FittedSource(Source):
    """Members that are fitted on the training rows."""

    @property
    def n_available(self) -> int:
        return len(self.settings.members or ()) or int(self.settings.size or 0)

    @cached_property
    def names(self) -> list[str] | None:
        members = self.settings.members
        return None if members is None else list(compress(members, self.drawn))

    @cached_property
    def _fitting(self) -> tuple[Fitted, Array | None]:
        training = self.dataset.task, self.dataset.X, self.y, self.rows["training"]
        with self.global_generators("pool"):
            if self.names is None:
                return fit_pool(self.settings, *training, self.rng())
            return fit_members(self.settings, self.names, *training, self.rng), None

    @property
    def fitted(self) -> Fitted:
        return self._fitting[0]

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble.from_estimator(self.fitted.model)

    @cached_property
    def nodes(self) -> Array | None:
        return self.ensemble.costs

    @property
    def costs_are_nodes(self) -> bool:
        return self.settings.members is None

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

    def rows_of(self, part: str) -> Array:
        if part == "out_of_bag":
            return np.compress(self.unseen.any(axis=0), self.rows["training"])
        return self.rows[part]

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
        if self.names is None:
            return self.pool_of(self.ensemble, self.fitted.X, part, self.nodes)
        prices: Any = self.timings or self.settings.costs
        costs = prices and np.array([prices[name] for name in self.names], dtype=float)
        pool = self.pool_of(self.ensemble, self.fitted.X, part, costs)
        pool.names = self.names
        return pool


def make_source(study: Study, dataset: Dataset, *others: Any) -> Source:
    """The arguments are those of `Source`."""
    kind = FittedSource if dataset.predictions is None else TableSource
    return kind(study, dataset, *others)


def time_members(study: Study, dataset: Dataset, pool: PoolSettings) -> dict[str, float]:
    """Microseconds a row for each member, as it is fitted in the first repeat."""
    source = FittedSource(study, dataset, pool.model_copy(update={"size": None}), 0, 0)
    X = take_rows(source.fitted.X, source.rows["training"])
    with source.global_generators("timing"):
        timings = [measured_cost(model, X) for model in source.fitted.model]
    return dict(zip(source.names or (), timings, strict=True))
