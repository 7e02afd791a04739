"""One cell: run a method, score it, and say how it went."""

import json
import platform
import sys
import time
import traceback
from contextlib import AbstractContextManager
from functools import cache, lru_cache
from importlib.metadata import version
from numbers import Real
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from evoens import __version__
from evoens.measures import decompose
from evoens.strategies import Result
from evoens.studies.description import name_of
from evoens.studies.methods import Job, run_method, uses_pool
from evoens.studies.scores import score_test_rows
from evoens.studies.store import Cell, Group, Json, Record
from evoens.studies.trials import Trial

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "numba", "deap", "pymoo", "piqp")
_HISTORY_POINTS = 50
_RESERVED = {*Group._fields, *Cell._fields, *Record._fields}


def prepare(trial: Trial, cells: list[Cell]) -> None:
    """Fit the pool if a cell needs it, so that no method is charged for the time."""
    methods = [trial.methods[label] for label in {cell.method for cell in cells}]
    for part in {m.select_on or trial.study.select_on for m in methods if uses_pool(m)}:
        with _one_thread():
            trial.pool(part)
            trial.pool("test")


def run_cell(trial: Trial, cell: Cell) -> Record:
    try:
        prepare(trial, [cell])
        with _one_thread():
            return _run(Job(trial, trial.methods[cell.method], cell.size or None, trial.rng(*cell)))
    except (Exception, SystemExit) as error:
        return failure(error)


def failure(error: BaseException) -> Record:
    text = " ".join(f"{type(error).__name__}: {error}".split())[:1000]
    trace = "".join(traceback.format_exception(error))[-5000:]
    text = text.encode(errors="replace").decode()  # SQLite refuses lone surrogates
    return Record(error=text, details=json.dumps({"traceback": trace}))


def _run(job: Job) -> Record:
    start = time.perf_counter()
    outcome = run_method(job)
    seconds = time.perf_counter() - start
    study, weights, test = job.trial.study, outcome.weights, outcome.pool("test")
    scores = score_test_rows(outcome, test, study.loss)
    details = _describe_search(outcome.result) if outcome.result is not None else {}
    if outcome._own is None:
        parts = decompose(outcome.pool(study.select_on), study.loss, weights)
        details["position"] = {"error": parts.error, "ambiguity": parts.ambiguity}
    if outcome.result is not None:
        same_terms = (job.part, job.loss) == (study.select_on, study.loss)
        details["shared_pool"] = outcome._own is None and same_terms
    for measure in study.measures:
        found = measure(outcome)
        for key, value in (found if isinstance(found, dict) else {name_of(measure): found}).items():
            into = scores if isinstance(value, Real | np.bool_) else details
            if key in into or key in _RESERVED:
                raise ValueError(f"measure {name_of(measure)} returns {key!r}, a name in use")
            into[key] = value
    return Record(
        members=int(np.count_nonzero(weights)),
        nodes=None if test.costs is None else int(test.costs[weights > 0].sum()),
        evaluations=0 if outcome.result is None else int(outcome.result.evaluations),
        seconds=seconds,
        scores=json.dumps({key: float(value) for key, value in scores.items()}),
        details=json.dumps(details, default=_listed),
        versions=_versions(),
    )


def _listed(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a measure returned a {type(value).__name__}, which JSON cannot hold")
    return value.tolist()


def _describe_search(result: Result) -> Json:
    maximised = np.array([objective.direction == "max" for objective in result.objectives])
    length = len(result.history)
    steps = [
        result.history[round(i)] for i in np.linspace(0, length - 1, min(length, _HISTORY_POINTS))
    ]
    return {
        "objectives": [objective.name for objective in result.objectives],
        "directions": [objective.direction for objective in result.objectives],
        "front": result.values,
        "history": [
            [spent, np.where(maximised, values.max(axis=0), values.min(axis=0))]
            for spent, values in steps
            if len(values)
        ],
    }


@cache
def _versions() -> str:
    ours = {"evoens": __version__, "python": platform.python_version()}
    return json.dumps(ours | {name: version(name) for name in _LIBRARIES})


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController()


def _one_thread() -> AbstractContextManager[object]:
    """Sums then round the same way however many workers there are, and none is starved."""
    limit: AbstractContextManager[object] = _thread_pools(len(sys.modules)).limit(limits=1)
    return limit
