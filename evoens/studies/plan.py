"""A study that has been checked as a whole, with its data loaded, and the cells it consists of."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from evoens._checks import check_name
from evoens.datasets import Dataset
from evoens.fronts.points import ObjectiveSpace
from evoens.fronts.scaling import check_limits
from evoens.studies import binding
from evoens.studies.description import (
    MAX_CELLS,
    KeyedError,
    Method,
    PoolSettings,
    Study,
    expand_grid,
    located,
    name_of,
    plain,
)
from evoens.studies.fingerprints import Fingerprint, fingerprint
from evoens.studies.imports import resolve
from evoens.studies.methods import StudyMethod
from evoens.studies.notes import describe_study
from evoens.studies.plain_settings import runs_own_code, settings_to_rebuild
from evoens.studies.pools import GIVEN_POOL, LEARNERS, check_fits, make_learner
from evoens.studies.recipes import bind_recipe
from evoens.studies.scope import Scope
from evoens.studies.scores import Measure, bind_measure, choose_ranking, measure_keys, score_names
from evoens.studies.search_binding import declared_objectives
from evoens.studies.sources import load_datasets
from evoens.studies.splits import split_rows
from evoens.studies.store import Cell, Group, Json
from evoens.studies.trials import Trial

T = TypeVar("T")

AT_METRIC = "metric"  # as the value of `aim`


@dataclass(frozen=True)
class Plan:
    """Everything by its label. `study` keeps only the settings that all cells share."""

    study: Study
    datasets: dict[str, Dataset]
    pools: dict[str, PoolSettings]  # those that are fitted
    methods: dict[str, StudyMethod]
    notes: Json  # the settings and what readers need, as plain values for the store
    own_code: dict[str, Any]  # the objects behind each method, measure and so on
    runs_own_code: bool
    built_in: dict[str, Json]  # the methods that need no code to be rebuilt, as `bind_alone` takes

    @cached_property
    def cells(self) -> dict[str, list[Cell]]:
        """For each data set, the cells of each of its groups."""
        return {
            name: [
                Cell(label, size, run)
                for label, method in self.methods.items()
                if method.applies_to(dataset)
                for size in (self.study.sizes if method.sized else [0])
                for run in range(self.study.runs)
            ]
            for name, dataset in self.datasets.items()
        }

    def pools_of(self, dataset: str) -> dict[str, PoolSettings]:
        is_given = self.datasets[dataset].predictions is not None
        return {str(GIVEN_POOL.label): GIVEN_POOL} if is_given else self.pools

    def groups(self) -> Iterator[Group]:
        # Repeat by repeat, so that an unfinished study is a smaller study, not a lopsided one.
        for repeat in range(self.study.repeats):
            for fold, dataset in itertools.product(range(self.study.folds or 1), self.datasets):
                for pool in self.pools_of(dataset):
                    yield Group(dataset, pool, repeat, fold)

    def trial(self, group: Group) -> Trial:
        dataset, pool = self.datasets[group.dataset], self.pools_of(group.dataset)[group.pool]
        return Trial(
            self.study, self.methods, dataset, pool, group.repeat, group.fold, self.runs_own_code
        )

    def only(self, label: str) -> Self:
        return replace(self, datasets={label: self.datasets[label]}, own_code={}, built_in={})

    def fingerprints(self) -> dict[str, Fingerprint]:
        return {owner: fingerprint(objects) for owner, objects in self.own_code.items()}


def make_plan(study: Study, folder: Path, stored: Json) -> Plan:
    """Check all that can be checked without running a cell.

    Paths are relative to `folder`. `stored` are the settings of the study that is being resumed.
    """
    grid = []
    for i, table in enumerate(study.pools):
        with located(f"pools[{i}]"):
            grid += [(i, pool) for pool in expand_grid(table)]
    # Before the data, which may be slow to read.
    n_sizes = 1 if study.objectives else len(study.sizes)
    _check_cell_count(study, len(grid), sum(n_sizes if m.sized else 1 for m in study.methods or []))
    datasets = load_datasets(study, folder)
    pools = _bind_pools(study, grid, datasets)
    names_sizes = study.objectives and "sizes" in study.model_fields_set
    scope = Scope(
        study, [*datasets.values()], [*pools.values()], tuple(study.sizes) if names_sizes else None
    )
    scope, listed_measures = _bind_shared_keys(scope, stored)
    given, methods = _bind_methods(scope, stored)
    n_cells = sum(len(study.sizes) if method.sized else 1 for method in methods.values())
    _check_cell_count(study, len(grid), n_cells)
    with located("sizes"):
        in_use = any(m.selects_members and (m.sized or m.sizes) for m in methods.values())
        if in_use and max(study.sizes) > (members := scope.fewest_members):
            raise ValueError(f"size {max(study.sizes)} is above the pool's {members} members")
    with located("control"):
        if study.control is not None:
            check_name("method", study.control, methods)

    bound = scope.study
    own_code = {
        "the study": [getattr(bound, key) for key in ("loss", "aim", "objectives", "constraints")],
        **{f"pool {label!r}": pool for label, pool in pools.items()},
        **{f"method {label!r}": _objects_of(method) for label, method in methods.items()},
        **{f"measure {m.key}": [m.function, m.objective] for m in bound.measures},
    }
    notes = describe_study(
        study, scope, [pool for _, pool in grid], listed_measures, given, methods
    )
    # A worker is sent these settings with each group, so they are kept small.
    shared: Json = {"datasets": [], "pools": [], "methods": [], "groups": None, "time": None}
    to_rebuild = {
        label: settings_to_rebuild(bound, given[label], m) for label, m in methods.items()
    }
    built_in = {label: settings for label, settings in to_rebuild.items() if settings}
    small = bound.model_copy(update=shared)
    return Plan(small, datasets, pools, methods, notes, own_code, runs_own_code(study), built_in)


def bind_alone(settings: Json, dataset: Dataset, pool: PoolSettings) -> tuple[Study, StudyMethod]:
    """A study and one method of it, from `settings_to_rebuild`."""
    study = Study(**settings["study"], datasets=[dataset])
    scope = Scope(study, [dataset], [pool] if dataset.predictions is None else [])
    scope, _ = _bind_shared_keys(scope, {})
    return scope.study, binding.bind_method(Method(**settings["method"]), scope)


def _objects_of(method: StudyMethod) -> list[Any]:
    """All that may hold a user's code."""
    names = ("pruner", "source", "make", "strategy", "options", "loss", "recipe", "choice")
    return [getattr(method, name, None) for name in (*names, "objectives", "constraints")]


def _bind_shared_keys(scope: Scope, stored: Json) -> tuple[Scope, list[Any]]:
    """The scope, its study holding objects in place of names; and the measures as listed."""

    def update(**keys: Any) -> Scope:
        return replace(scope, study=scope.study.model_copy(update=keys))

    study = scope.study
    with located("select_on"):
        scope.check_part(study.select_on)
    with located("loss"):
        scope = update(task=scope.task, loss=scope.loss(study.loss))
    with located("constraints"):
        scope = update(constraints=scope.constraints(study.constraints))
        limited = [constraint.objective for constraint in scope.study.constraints or ()]
        scope.check_scorable(limited, scope.study.loss)
        if not any("problem" in method.options for method in study.methods or ()):
            scope.objectives([o if o.function else o.name for o in limited] or "error")
    if study.objectives is not None:
        with located("objectives"):
            declared = [o for method in study.methods or () for o in declared_objectives(method)]
            scope = update(objectives=scope.objectives(study.objectives, declared))

    listed = list(study.measures)
    measures = _bind_measures(listed, scope)
    with located("metric"):
        ranking = choose_ranking(scope, measures, min(map(score_names, scope.datasets), key=len))
        if ranking.measure is not None:
            listed.append(ranking.measure)
            measures = _bind_measures(listed, scope)
    with located("aim"):
        aim = study.aim
        if isinstance(aim, str) and aim == AT_METRIC:
            aim = _kept_aim(stored, ranking.metric, scope) if stored else ranking.metric
        scope = update(
            aim=None if aim is None else scope.loss(aim),
            measures=measures,
            metric=ranking.column,
            higher_is_better=ranking.higher_is_better,
        )
    _check_front_keys(scope)
    return scope, listed


def _kept_aim(stored: Json, ranked: Any, scope: Scope) -> Any:
    """What a stored study aims at, even if it is now ranked by another metric."""
    aim = stored.get("aim")
    is_own_function = isinstance(aim, dict) and "function" in aim
    return ranked if is_own_function else aim


def _bind_measures(listed: list[Any], scope: Scope) -> list[Measure]:
    measures = []
    for i, (given, key) in enumerate(zip(listed, measure_keys(plain(listed)), strict=True)):
        with located(f"measures[{i}]"):
            if given in listed[:i]:
                raise ValueError(f"{name_of(given)} is listed twice")
            measures.append(bind_measure(given, key, scope))
    return measures


def _check_front_keys(scope: Scope) -> None:
    study, loss = scope.study, scope.study.aim or scope.study.loss
    if study.objectives is None:
        for key in ("recipe", "reference_point", "bounds"):
            if getattr(study, key) is not None:
                raise KeyedError(f"{key}: this key is for a study of fronts; give objectives too")
        return
    directions = {objective.name: objective.direction for objective in study.objectives}
    with located("objectives"):
        if len(directions) < len(study.objectives):
            raise ValueError("each must have a name of its own")
        scope.check_scorable(study.objectives, loss)
    space = ObjectiveSpace.of([], directions)
    with located("bounds"):
        check_limits(space, study.bounds, None)
    with located("reference_point"):
        check_limits(space, study.bounds, study.reference_point)
    with located("recipe"):
        bind_recipe(study.recipe or {}, tuple(study.objectives), loss, scope)
    binding.bind_choice({}, None, scope)


def _bind_methods(scope: Scope, stored: Json) -> tuple[dict[str, Method], dict[str, StudyMethod]]:
    """By label, each method as it was given and as it will run."""
    # A store that was begun without the further yardsticks resumes as the study that it was.
    labels = {entry["label"] for entry in stored.get("methods", ())}
    further = "evolve_trees" not in labels or not labels.isdisjoint(binding.FURTHER_YARDSTICKS)
    # Nor did format 1 know that a problem without a size need run only once.
    ran_per_size = {m["label"] for m in stored.get("methods", ()) if "runs_once" not in m}
    given: dict[str, Method] = {}
    methods: dict[str, StudyMethod] = {}
    for i, entry in enumerate(scope.study.methods or binding.default_methods(scope, further)):
        with located(f"methods[{i}]"):
            for method in binding.expand_options(entry, scope):
                _add(given, method.label, method)
                bound = binding.bind_method(method, scope)
                if "runs_once" in bound.resolved and bound.label in ran_per_size:
                    bound = replace(bound, sized=True, runs_once=False)  # type: ignore[call-arg]
                methods[bound.label] = bound
    return given, methods


def _bind_pools(
    study: Study, grid: list[tuple[int, PoolSettings]], datasets: dict[str, Dataset]
) -> dict[str, PoolSettings]:
    tables = [data for data in datasets.values() if data.predictions is None]
    if not tables:
        if study.pools != [{}]:
            raise KeyedError("pools: a data set of predictions is its own pool, and takes none")
        return {}
    task = tables[0].task
    training = [data.y[split_rows(study, data, 0, 0)["training"]] for data in tables]
    pools: dict[str, PoolSettings] = {}
    for i, pool in grid:
        with located(f"pools[{i}]"):
            make_learner(pool, task)
            for data, y in zip(tables, training, strict=True):
                check_fits(pool, data, y)
            if pool.learner not in list(LEARNERS[task]):
                pool = pool.model_copy(update={"learner": resolve("learner", pool.learner, {})})
            _add(pools, pool.label, pool)
    return pools


def _add(table: dict[str, T], label: str | None, entry: T) -> None:
    if label in table:
        raise ValueError(f"{label!r} is there twice; give one of them another label")
    table[str(label)] = entry


def _check_cell_count(study: Study, n_pools: int, cells_per_run: int) -> None:
    groups = len(study.datasets) * n_pools * study.repeats * (study.folds or 1)
    cells = groups * study.runs * max(1, cells_per_run)
    if cells > MAX_CELLS:
        key = max(("repeats", "folds", "runs"), key=lambda key: getattr(study, key) or 1)
        raise KeyedError(
            f"{key}: the study has at least {cells:,} cells, and the limit is {MAX_CELLS:,}; "
            "use fewer, or divide it into several"
        )
