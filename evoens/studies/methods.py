"""What each kind of method does in a cell."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator

from evoens import estimators
from evoens._checks import check_shares, draw_seed
from evoens._types import Array, Model
from evoens.measures import decompose
from evoens.models import Ensemble
from evoens.problems import PatternSelection
from evoens.pruners import METHODS, prune
from evoens.strategies import Result, search
from evoens.studies.description import Method
from evoens.studies.pools import LEARNERS, make_estimator, seeded
from evoens.studies.splits import encode
from evoens.studies.trials import Members, Outcome, Trial

# Options of a search that are the study's to act on; the others go to the problem.
SEARCH_OPTIONS = ("problem", "strategy", "evaluations", "choose_on", "choose_by")


class Job(NamedTuple):
    trial: Trial
    method: Method
    size: int | None
    rng: np.random.Generator

    @property
    def part(self) -> str:
        return self.method.select_on or self.trial.study.select_on

    @property
    def loss(self) -> Any:
        return self.method.loss or self.trial.study.loss


def _prune(job: Job) -> Outcome:
    name, options = job.method.name, job.method.options
    seen: dict[str, Result] = {}
    if isinstance(name, str) and "callback" in METHODS[name].options:
        options["callback"] = lambda result: seen.update(last=result)
    pool = job.trial.pool(job.part)
    size = job.size and min(job.size, len(pool))  # AdaBoost may stop early
    weights = prune(pool, name, size, loss=job.loss, random_state=job.rng, **options)
    return Outcome(job.trial, weights, result=seen.get("last"))


def _full(job: Job) -> Outcome:
    return Outcome(job.trial, job.trial.pool("test").weights)


def _own_members(trial: Trial, model: Model, X: Array) -> Outcome:
    """The outcome of a fitted model; one that is no ensemble is its own only member."""
    try:
        members = Ensemble.from_estimator(model)
    except TypeError:
        members = Ensemble.from_estimator([model])
    estimator = None if isinstance(model, Ensemble | list | tuple) else model
    return Outcome(trial, members.weights, Members(members, X), estimator)


def _non_test_rows(trial: Trial) -> Array:
    return np.union1d(trial.rows["training"], trial.rows["validation"])


def estimator_parameters(method: Method) -> dict[str, Any]:
    """The options, and `loss` too: for an estimator that key is a parameter like any other."""
    return method.options | ({} if method.loss is None else {"loss": method.loss})


def _fit(job: Job, source: Any, size_parameter: str | None) -> Outcome:
    trial, parameters = job.trial, estimator_parameters(job.method)
    if size_parameter and job.size:
        parameters[size_parameter] = job.size
    estimator = seeded(make_estimator(source, parameters, trial.dataset.task), job.rng)
    rows = _non_test_rows(trial)
    X = encode(trial.dataset.X, rows, estimator)
    estimator.fit(X[rows], trial.y[rows])
    return _own_members(trial, estimator, X)


def _fresh(job: Job) -> Outcome:
    return _fit(job, LEARNERS[job.trial.dataset.task]["random_forest"], "n_estimators")


def _prior(job: Job) -> Outcome:
    trial, rows = job.trial, _non_test_rows(job.trial)
    dummy = DummyRegressor() if trial.dataset.task == "regression" else DummyClassifier()
    X = np.zeros((len(trial.y), 1))
    return _own_members(trial, dummy.fit(X[rows], trial.y[rows]), X)


def pruned_estimator(task: str) -> Model:
    if task == "regression":
        return estimators.PrunedEnsembleRegressor
    return estimators.PrunedEnsembleClassifier


def _auto(job: Job) -> Outcome:
    trial, rows = job.trial, job.trial.rows["training"]
    model, X = trial.fitted
    estimator = pruned_estimator(trial.dataset.task)(
        model if isinstance(model, Ensemble) else FrozenEstimator(model),
        job.size and min(job.size, len(trial.ensemble)),
        **{"random_state": draw_seed(job.rng), **estimator_parameters(job.method)},
    )
    return _own_members(trial, estimator.fit(X[rows], trial.y[rows]), X)


def parameters_of(function: Any) -> set[str]:
    return set(inspect.signature(function).parameters)


def _search(job: Job) -> Outcome:
    trial, options = job.trial, job.method.options
    make, strategy, evaluations, choose_on, choose_by = (
        options.pop(k, None) for k in SEARCH_OPTIONS
    )
    takes, rows = parameters_of(make), trial.rows["training"]
    learner = options["learner"] if is_estimator(options.get("learner")) else None
    X = encode(trial.dataset.X, rows, learner) if "X" in takes else None
    offered = {
        "pool": trial.pool(job.part) if "pool" in takes else None,
        "X": None if X is None else X[rows],
        "y": trial.y[rows],
        "task": trial.dataset.task,
        "size": job.size,
        "loss": job.loss,
        "sampling_rate": trial.settings.sampling_rate,
    }
    if make is PatternSelection and trial.settings.sampling_rate is None:
        classes = len(np.unique(trial.y)) if trial.dataset.task == "classification" else 1
        offered["sampling_rate"] = max(0.1, classes / len(rows))  # a string needs every class
    offered = {key: value for key, value in offered.items() if key in takes and value is not None}
    problem = make(**offered | options)
    result = search(problem, deepcopy(strategy), evaluations=evaluations, random_state=job.rng)

    def outcome_of(genome: Array) -> Outcome:
        decoded = problem.decode(genome)
        if X is not None and not isinstance(decoded, np.ndarray):
            return _own_members(trial, decoded, X)
        weights = decoded[0] if isinstance(decoded, tuple) else decoded  # with a threshold
        return Outcome(trial, check_shares("decode's weights", weights, len(trial.pool(job.part))))

    def error_of(genome: Array) -> float:
        outcome = outcome_of(genome)
        return decompose(outcome.pool(choose_on), choose_by or job.loss, outcome.weights).error

    genome = min(result.genomes, key=error_of) if choose_on else result.best()
    return replace(outcome_of(genome), problem=problem, result=result, genome=genome)


class Kind(NamedTuple):
    summary: str
    run: Callable[[Job], Outcome]


KINDS = {
    "full": Kind("Yardstick: the whole pool", _full),
    "fresh": Kind("Yardstick: a random forest of the same size, on every non-test row", _fresh),
    "prior": Kind("Yardstick: the class shares, or the mean target", _prior),
    "auto": Kind("What PrunedEnsembleClassifier does by default, on the shared pool", _auto),
    "evolve_patterns": Kind("New trees on training rows evolved for ambiguity by (1+1)", _search),
    "search": Kind("Any problem under any strategy; see docs/studies.md", _search),
}


def is_estimator(name: Any) -> bool:
    return hasattr(name, "fit")


def run_method(job: Job) -> Outcome:
    name = job.method.name
    if is_estimator(name):
        return _fit(job, name, job.method.size_parameter)
    return (KINDS[name].run if isinstance(name, str) and name in KINDS else _prune)(job)


def uses_pool(method: Method) -> bool:
    if "problem" in method.options and method.name in ("search", "evolve_patterns"):
        return "pool" in parameters_of(method.options["problem"])
    return not is_estimator(method.name) and method.name not in ("fresh", "prior")
