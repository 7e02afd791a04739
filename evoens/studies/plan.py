"""A study that has been checked as a whole, with its data loaded, and the cells it consists of."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from evoens._types import Task
from evoens.datasets import NAMED, Dataset, load_dataset
from evoens.measures import Loss
from evoens.studies.binding import Scope, bind_method, check_keys, default_methods
from evoens.studies.description import (
    MAX_CELLS,
    DataSettings,
    KeyedError,
    Method,
    PoolSettings,
    Study,
    expand_grid,
    located,
    name_of,
    plain,
)
from evoens.studies.imports import resolve
from evoens.studies.methods import parameters_of, uses_pool
from evoens.studies.pools import LEARNERS, check_fits, make_learner
from evoens.studies.scores import NamedMeasure, bind_measure, choose_metric, score_names
from evoens.studies.splits import check_splittable, split_rows
from evoens.studies.store import Cell, Group, Json
from evoens.studies.trials import Trial

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    """Everything by its label. `study` keeps only the settings that all cells share."""

    study: Study
    datasets: dict[str, Dataset]
    pools: dict[str, PoolSettings]
    methods: dict[str, Method]
    settings: Json  # all of it as plain values, for the store

    @cached_property
    def cells(self) -> list[Cell]:
        """The cells of each group."""
        return [
            Cell(label, size)
            for label, method in self.methods.items()
            for size in (self.study.sizes if method.sized else [0])
        ]

    @property
    def scores(self) -> list[str]:
        tests = max(map(score_names, self.datasets.values()), key=len)
        return tests + [m.column for m in self.study.measures if isinstance(m, NamedMeasure)]

    def groups(self) -> Iterator[Group]:
        # Repeat by repeat, so that an unfinished study is a smaller study, not a lopsided one.
        for repeat in range(self.study.repeats):
            folds = range(self.study.folds or 1)
            for fold, dataset, pool in itertools.product(folds, self.datasets, self.pools):
                yield Group(dataset, pool, repeat, fold)

    def trial(self, group: Group) -> Trial:
        dataset, pool = self.datasets[group.dataset], self.pools[group.pool]
        return Trial(self.study, self.methods, dataset, pool, group.repeat, group.fold)

    def only(self, label: str) -> Self:
        return replace(self, datasets={label: self.datasets[label]})


def make_plan(study: Study, folder: Path) -> Plan:
    """Check all that can be checked without running a cell. Paths are relative to `folder`."""
    grid = []
    for i, table in enumerate(study.pools):
        with located(f"pools[{i}]"):
            grid += [(i, pool) for pool in expand_grid(table)]
    _check_cell_count(study, len(grid), study.methods)  # before the data, which may be slow to read
    datasets = _load_datasets(study, folder)
    scope = Scope.of(study, list(datasets.values()))
    listed = study.methods or default_methods(scope)
    _check_cell_count(study, len(grid), listed)
    with located("select_on"):
        scope.check_part(study.select_on)
    with located("loss"):
        loss = scope.loss(study.loss)
    pools = _bind_pools(study, grid, datasets)
    methods: dict[str, Method] = {}
    for i, given in enumerate(listed):
        with located(f"methods[{i}]"):
            method = bind_method(given, scope)
            _add(methods, method.label, method)
    with located("sizes"):
        _check_sizes(study, datasets, pools, methods)
    measures = []
    for i, measure in enumerate(study.measures):
        with located(f"measures[{i}]"):
            if measure in study.measures[:i]:
                raise ValueError(f"{name_of(measure)} is listed twice")
            measures.append(bind_measure(measure, loss, scope))
    with located("metric"):
        metric, higher = choose_metric(study, measures, list(datasets.values()))

    shared: Json = {"task": scope.task, "loss": loss, "metric": metric, "higher_is_better": higher}
    # The store gets names as they were given, so that an import path keeps its module.
    settings = dict(study) | shared
    settings |= {
        "loss": loss.name if loss == Loss(loss.name) else vars(loss),
        "datasets": [
            {"label": label, "description": data.describe(), "fingerprint": data.fingerprint}
            for label, data in datasets.items()
        ],
        "pools": [pool for _, pool in grid] if scope.has_features else list(pools.values()),
        "methods": [
            dict(given) | {"label": label} | _budget(method)
            for given, (label, method) in zip(listed, methods.items(), strict=True)
        ],
    }
    shared |= {"datasets": [], "pools": [], "methods": [], "measures": measures}
    return Plan(study.model_copy(update=shared), datasets, pools, methods, plain(settings))


def _bind_pools(
    study: Study, grid: list[tuple[int, PoolSettings]], datasets: dict[str, Dataset]
) -> dict[str, PoolSettings]:
    first = next(iter(datasets.values()))
    if first.predictions is not None:
        if study.pools != [{}]:
            raise KeyedError("pools: a .npz data set is its own pool, and takes no settings")
        return {"predictions": PoolSettings(learner="predictions", label="predictions")}
    pools: dict[str, PoolSettings] = {}
    training = {
        label: data.y[split_rows(study, data, 0, 0)["training"]] for label, data in datasets.items()
    }
    for i, pool in grid:
        with located(f"pools[{i}]"):
            make_learner(pool, first.task)
            for label, y in training.items():
                check_fits(pool, datasets[label], y)
            if pool.learner not in list(LEARNERS[first.task]):
                pool = pool.model_copy(update={"learner": resolve("learner", pool.learner, {})})
            _add(pools, pool.label, pool)
    return pools


def _check_sizes(
    study: Study,
    datasets: dict[str, Dataset],
    pools: dict[str, PoolSettings],
    methods: dict[str, Method],
) -> None:
    given = [len(data.predictions) for data in datasets.values() if data.predictions is not None]
    members = min(given or [pool.size for pool in pools.values()])
    selects = any(m.sized and uses_pool(m) and m.name != "full" for m in methods.values())
    if selects and max(study.sizes) > members:
        raise ValueError(f"size {max(study.sizes)} is above the pool's {members} members")


def _budget(method: Method) -> Json:
    return {key: value for key, value in method.options.items() if key == "evaluations"}


def _add(table: dict[str, T], label: str | None, entry: T) -> None:
    if label in table:
        raise ValueError(f"{label!r} is there twice; give one of them another label")
    table[str(label)] = entry


def _check_cell_count(study: Study, n_pools: int, methods: list[Method] | None) -> None:
    groups = len(study.datasets) * n_pools * study.repeats * (study.folds or 1)
    cells = groups * max(1, sum(len(study.sizes) if m.sized else 1 for m in methods or []))
    if cells > MAX_CELLS:
        raise ValueError(
            f"the study has at least {cells:,} cells, and the limit is {MAX_CELLS:,}; "
            "use fewer repeats, or divide it into several"
        )


def _load_datasets(study: Study, folder: Path) -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    for i, entry in enumerate(study.datasets):
        with located(f"datasets[{i}]"):
            dataset = _load(entry, study.task, folder)
            dataset = replace(dataset, name=entry.label) if entry.label else dataset
            first = next(iter(datasets.values()), dataset)
            if (dataset.predictions is None) != (first.predictions is None):
                raise ValueError("tables and .npz predictions need separate studies")
            if dataset.task != (task := study.task or first.task):
                raise ValueError(f"{dataset.name} is for {dataset.task}, and the study for {task}")
            check_splittable(study, dataset)
            _add(datasets, dataset.name, dataset)
    return datasets


def _load(entry: DataSettings, task: Task | None, folder: Path) -> Dataset:
    source, options = entry.source, entry.model_extra or {}
    is_loaded = isinstance(source, Dataset)
    check_keys(options, set() if is_loaded else parameters_of(load_dataset) - {"source"})
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"source must be a path, a name or Dataset.from_arrays(X, y), got {name_of(source)}"
        )
    path = folder / Path(source).expanduser()
    is_name = source in NAMED and not path.is_file()
    return load_dataset(source if is_name else path, **{"task": task, **options})
