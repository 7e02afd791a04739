"""What a study's data sets and pools allow, and the checks of names that depend on it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evoens._checks import check_name
from evoens._types import Task
from evoens.datasets import Dataset
from evoens.measures import METRICS, OBJECTIVES, Constraint, Loss, Metric, Objective, direction_of
from evoens.measures.evaluator import ObjectiveEvaluator
from evoens.measures.losses import check_loss
from evoens.measures.objectives import check_objective, is_named
from evoens.pool import Pool
from evoens.studies.description import PoolSettings, Study, check_keys, located
from evoens.studies.imports import resolve
from evoens.studies.pools import is_made_of_trees, leaves_rows_out
from evoens.studies.splits import split_rows

SELECTION_ROWS = ("validation", "training", "out_of_bag")


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


@dataclass(frozen=True)
class Scope:
    study: Study
    datasets: list[Dataset]
    pools: list[PoolSettings]  # those that are fitted
    sizes_on_front: tuple[int, ...] | None = None  # if a study of fronts names them

    @property
    def task(self) -> Task:
        return self.datasets[0].task

    @cached_property
    def n_classes(self) -> int:
        """The most in any data set; 0 for regression."""
        return 0 if self.task == "regression" else max(len(np.unique(d.y)) for d in self.datasets)

    @property
    def makes_fronts(self) -> bool:
        return self.study.objectives is not None

    @property
    def has_features(self) -> bool:
        """Whether any data set has."""
        return any(dataset.predictions is None for dataset in self.datasets)

    @property
    def has_trees(self) -> bool:
        return bool(self.pools) and all(is_made_of_trees(pool, self.task) for pool in self.pools)

    @property
    def has_costs(self) -> bool:
        tables = [dataset for dataset in self.datasets if dataset.predictions is not None]
        return (self.has_trees or not self.pools) and all(d.costs is not None for d in tables)

    @cached_property
    def has_validation_rows(self) -> bool:
        return all(len(split_rows(self.study, d, 0, 0)["validation"]) for d in self.datasets)

    @property
    def fewest_members(self) -> int:
        tables = [len(data.predictions) for data in self.datasets if data.predictions is not None]
        return min([*tables, *(pool.size for pool in self.pools)])

    def rows_for_own_members(self, select_on: str) -> str:
        """The selection rows of a method that fits its own members: none are out of bag."""
        if select_on != "out_of_bag":
            return select_on
        return "validation" if self.has_validation_rows else "training"

    def check_part(self, part: str, known: Iterable[str] = SELECTION_ROWS) -> str:
        check_name("rows", part, known)
        if part == "validation" and not self.has_validation_rows:
            cause = "a split marks none" if self.study.split.validation else "split.validation is 0"
            raise ValueError(f"there are no validation rows, as {cause}")
        if part not in ("validation", "test") and not self.has_features:
            raise ValueError(f"a data set of predictions has no {part} rows")
        if part == "synthetic" and not self.has_trees:
            raise ValueError("synthetic rows need a pool of trees")
        for pool in self.pools if part == "out_of_bag" else ():
            if not leaves_rows_out(pool, self.task):
                raise ValueError(f"the members of the pool {pool.label!r} have no out-of-bag rows")
        return part

    def loss(self, given: Any) -> Metric:
        """A name, import path, table or object as a metric that applies to every data set."""
        if isinstance(given, Mapping):
            given = self._metric_from_table(dict(given))
        elif isinstance(given, str) and not is_named(given):
            given = resolve("loss", given, METRICS)
        loss = check_loss(given, self.task)
        if loss.name == "hinge" and self.n_classes > 2:
            raise ValueError(f"'hinge' needs two classes, and a data set has {self.n_classes}")
        return loss

    def _metric_from_table(self, table: dict[str, Any]) -> Metric:
        if table.keys() <= {"name", "eps", "quantile"}:
            return Loss(**table)
        check_keys(table, ("name", "function", "direction", "response", "threshold", "positive"))
        function = table.pop("function", table.get("name"))
        if isinstance(function, str) and not is_named(function):
            function = resolve("metric", function, METRICS)
        return Metric(function, **table)

    def objective(self, given: Any, declared: Iterable[Objective] = ()) -> Objective:
        """`declared` are those that a problem computes itself."""
        own = {objective.name: objective for objective in declared}
        if isinstance(given, Mapping):
            given = self.loss(given)
        elif isinstance(given, str) and not is_named(given):
            given = resolve("objective", given, {**OBJECTIVES, **own})
        return check_objective(given)

    def objectives(self, given: Any, declared: Iterable[Objective] = ()) -> tuple[Objective, ...]:
        checked = tuple(self.objective(each, declared) for each in as_list(given))
        if not checked:
            raise ValueError("there must be at least one")
        return checked

    def constraints(self, given: Any) -> tuple[Constraint, ...]:
        """From Constraints, import paths, tables with `name`, or a table of worst values."""
        if isinstance(given, Mapping) and "name" not in given:
            given = [
                {"name": name, "at_least" if direction_of(name) == "max" else "at_most": worst}
                for name, worst in given.items()
            ]
        checked = []
        for index, each in enumerate([] if given is None else as_list(given)):
            with located(f"[{index}]"):
                checked.append(self._constraint(resolve("constraint", each, {})))
        return tuple(checked)

    def _constraint(self, given: Any) -> Constraint:
        if isinstance(given, Constraint):
            return given
        if not isinstance(given, Mapping) or "name" not in given:
            raise TypeError(f'write {{ name = "recall", at_least = 0.8 }}, not {given!r:.60}')
        check_keys(given, ("name", "at_least", "at_most"))
        name = given["name"]
        if isinstance(name, str) and {".", ":"} & set(name):
            name = resolve("objective", name, {})
        return Constraint(name, given.get("at_least"), given.get("at_most"))

    def check_scorable(self, objectives: Iterable[Objective], loss: Metric) -> None:
        """Refuse objectives that the study's pools could not be scored on."""
        named = [o for o in objectives if o.function is not None or o.name in OBJECTIVES]
        if named:
            pool = self.small_pool(with_costs=self.has_costs)
            ObjectiveEvaluator(pool, named, loss, reused=False).checked()

    def small_pool(self, with_costs: bool = True) -> Pool:
        """A pool of four members, on which a method can say what it accepts."""
        n_classes = min(self.n_classes, 3)
        draws, y = np.random.default_rng(0).random((4, 12, n_classes or 1)), np.arange(12)
        predictions = draws / draws.sum(axis=2, keepdims=True) if n_classes else draws[..., 0]
        costs = np.full(4, 1e-9) if with_costs else None
        return Pool(predictions, y % (n_classes or 12), task=self.task, costs=costs)
