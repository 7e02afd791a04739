"""Checking a study's methods, and replacing the names in them by what they stand for."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from evoens import problems
from evoens._checks import check_count, check_name, check_positive
from evoens._types import Task
from evoens.datasets import Dataset
from evoens.measures import OBJECTIVES, Loss
from evoens.measures.losses import check_loss
from evoens.measures.objectives import check_objectives
from evoens.pool import Pool
from evoens.pruners import METHODS, prune
from evoens.pruners.catalogue import check_method
from evoens.strategies import NSGA2, OnePlusOne
from evoens.studies.description import Method, Study, located, name_of
from evoens.studies.imports import resolve
from evoens.studies.methods import (
    KINDS,
    SEARCH_OPTIONS,
    estimator_parameters,
    is_estimator,
    parameters_of,
    pruned_estimator,
)
from evoens.studies.pools import LEARNERS, make_estimator

SUBSET_BUDGET, PATTERN_BUDGET = 5_000, 1_000
DEFAULT_METHODS = (
    *("first", "random", "reduce_error", "margin_distance"),
    *("backward:lowest_ensemble_error", "oioo:most_ambiguous", "greedy", "qp"),
    *("evolve_trees", "nsga2", "evolve_patterns", "auto", "full", "fresh", "prior"),
)
_PROBLEMS = {
    name: getattr(problems, name)
    for name in ("TreeSelection", "WeightOptimisation", "ROCOptimisation", "PatternSelection")
}
_STRATEGIES = {"OnePlusOne": OnePlusOne, "NSGA2": NSGA2}
_SUPPLIED = {"pool", "X", "y", "task", "size", "loss", "callback", "random_state"}


class Scope(NamedTuple):
    """What a study's data sets allow."""

    study: Study
    task: Task
    n_classes: int  # the most in any of them
    has_features: bool

    @classmethod
    def of(cls, study: Study, datasets: list[Dataset]) -> "Scope":
        task = datasets[0].task
        n_classes = 0 if task == "regression" else max(len(np.unique(d.y)) for d in datasets)
        return cls(study, task, n_classes, datasets[0].predictions is None)

    def loss(self, loss: Any) -> Loss:
        checked = check_loss(Loss(**loss) if isinstance(loss, dict) else loss, self.task)
        if checked.name == "hinge" and self.n_classes > 2:
            raise ValueError(f"'hinge' needs two classes, and a data set has {self.n_classes}")
        return checked

    def check_part(self, part: str) -> None:
        if part == "validation" and not self.study.split.validation:
            raise ValueError("there are no validation rows, as split.validation is 0")
        if part == "training" and not self.has_features:
            raise ValueError("a .npz data set has no training rows")


def default_methods(scope: Scope) -> list[Method]:
    return [
        Method(name=name)
        for name in DEFAULT_METHODS
        if (name in KINDS or scope.task in METHODS[name].tasks)
        and (scope.has_features or name not in ("evolve_patterns", "auto", "fresh"))
    ]


def bind_method(method: Method, scope: Scope) -> Method:
    """The method with its label, its budget, and objects in place of import paths."""
    with located("name"):
        name = resolve("method", method.name, {known: known for known in (*METHODS, *KINDS)})
        if not (isinstance(name, str) or callable(name) or is_estimator(name)):
            raise TypeError(f"{name_of(name)} is neither a function nor an estimator")
    loss, needs_features = method.loss, is_estimator(name) or name in ("fresh", "auto")
    with located("loss"):
        if loss is not None and not needs_features:
            loss = scope.loss(loss)
    with located("select_on"):
        if method.select_on and needs_features:
            raise ValueError("an estimator chooses for itself which of its rows to select on")
        scope.check_part(method.select_on or scope.study.select_on)
    with located("size_parameter"):
        if method.size_parameter and not is_estimator(name):
            raise ValueError("only an estimator takes this key")
    with located("sized"):
        if not method.sized and name == "fresh":
            raise ValueError("fresh needs a size")
    options, label = method.options, method.label or name_of(method.name)
    if needs_features:
        _check_estimator(name, method, scope.task)
    elif name in ("search", "evolve_patterns"):
        options = _bind_search(name, options, scope)
        needs_features = "X" in parameters_of(options["problem"])
    elif name in ("full", "prior"):
        check_keys(options, set())
    else:
        if isinstance(name, str) and "evaluations" in METHODS[name].options:
            options.setdefault("evaluations", scope.study.evaluations or SUBSET_BUDGET)
        _check_pruner(name, options, method.sized, scope.task)
    if needs_features and not scope.has_features:
        raise ValueError(f"{label} needs features, and a .npz data set has none")
    return method.model_copy(update={"name": name, "label": label, "loss": loss, **options})


def check_keys(options: dict[str, Any], known: set[str]) -> None:
    for key in options:
        with located(key):
            if key not in known:
                raise ValueError(
                    f"unknown key; the options are: {', '.join(sorted(known)) or 'none'}"
                )


def _check_estimator(name: Any, method: Method, task: Task) -> None:
    if isinstance(name, str):
        name = pruned_estimator(task) if name == "auto" else LEARNERS[task]["random_forest"]
    parameters = estimator_parameters(method)
    known = parameters_of(name) if isinstance(name, type) else set(name.get_params())
    if isinstance(name, type) and _takes_any_keyword(name):
        known |= set(parameters)
    check_keys(parameters, known - {"size", "estimator"} if method.name == "auto" else known)
    with located("name"):
        known |= set(make_estimator(name, parameters, task).get_params())
    with located("size_parameter"):
        if method.size_parameter:
            check_name("parameter", method.size_parameter, sorted(known))


def _takes_any_keyword(function: Any) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def _check_pruner(name: Any, options: dict[str, Any], sized: bool, task: Task) -> None:
    if not isinstance(name, str):
        if not _takes_any_keyword(name):
            check_keys(options, set(list(inspect.signature(name).parameters)[3:]) | {"max_cost"})
        with located("name"):
            own = {key: value for key, value in options.items() if key != "max_cost"}
            try:
                inspect.signature(name).bind("pool", "size", "rng", **own)
            except TypeError as error:
                raise TypeError(f"a pruner is function(pool, size, rng): {error}") from None
        return
    with located("name"):
        check_method(name, task, {})
    check_keys(options, {*METHODS[name].options, "max_cost"} - _SUPPLIED)
    # The method itself knows best what it accepts, so try each option on a pool of four.
    brief = {"evaluations": 4} if "evaluations" in options else {}
    for key, value in options.items():
        with located(key):
            if key == "evaluations":
                check_count(key, value)
            elif not isinstance(value, list):  # a list may have to match the real pool's shape
                prune(_small_pool(task), name, 2, random_state=0, **{**brief, key: value})
    with located("sized"):
        if not sized and METHODS[name].needs_size and "max_cost" not in options:
            raise ValueError(f"{name} needs a size or a max_cost")


def _small_pool(task: Task) -> Pool:
    p, y = np.random.default_rng(0).random((4, 12)), np.arange(12) % 2
    predictions = p if task == "regression" else np.stack([1 - p, p], axis=2)
    return Pool(predictions, y, task=task, costs=np.full(4, 1e-9))


def _bind_search(name: str, options: dict[str, Any], scope: Scope) -> dict[str, Any]:
    if name == "evolve_patterns":
        options = {"problem": "PatternSelection", "objectives": ["ambiguity", "error"], **options}
    with located("problem"):
        if "problem" not in options:
            raise ValueError(f"this key is required: {', '.join(_PROBLEMS)} or an import path")
        make = options["problem"] = resolve("problem", options["problem"], _PROBLEMS)
        takes = parameters_of(make)
        if not takes & {"pool", "X"}:
            raise TypeError(f"{name_of(make)} must have a parameter `pool`, or `X` and `y`")
        if make is problems.ROCOptimisation and scope.n_classes != 2 and "positive" not in options:
            raise ValueError("ROCOptimisation needs two classes, or the number of a positive one")
    if not _takes_any_keyword(make):
        check_keys(options, (takes - _SUPPLIED) | set(SEARCH_OPTIONS))
    with located("strategy"):
        given = options.get("strategy", "OnePlusOne")
        settings = dict(given) if isinstance(given, dict) else {"name": given}
        strategy = resolve("strategy", settings.pop("name", None), _STRATEGIES)
        if not hasattr(strategy, "run"):
            raise TypeError(f"{name_of(strategy)} has no method run(problem, budget, rng)")
        options["strategy"] = strategy(**settings) if isinstance(strategy, type) else strategy
    with located("evaluations"):
        budget = scope.study.evaluations or (PATTERN_BUDGET if "X" in takes else SUBSET_BUDGET)
        check_count("evaluations", options.setdefault("evaluations", budget))
    with located("objectives"):
        if (given := options.get("objectives")) is not None:
            known = {objective: objective for objective in OBJECTIVES}
            listed = given if isinstance(given, list | tuple) else [given]
            options["objectives"] = check_objectives(resolve("objective", o, known) for o in listed)
    with located("learner"):
        if isinstance(given := options.get("learner"), str):
            options["learner"] = make_estimator(resolve("learner", given, {}), {}, scope.task)
    with located("sampling_rate"):
        if "sampling_rate" in options:
            check_positive("sampling_rate", options["sampling_rate"], most=1)
    with located("choose_on"):
        if "choose_on" in options:
            check_name("part", options["choose_on"], ("validation", "training"))
            scope.check_part(options["choose_on"])
        elif "choose_by" in options:
            raise ValueError("choose_by needs this key too")
    with located("choose_by"):
        if "choose_by" in options:
            options["choose_by"] = scope.loss(options["choose_by"])
    return options
