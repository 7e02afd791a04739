"""One cell: run a method, score it, and say how it went."""

import json
import platform
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache, partial
from importlib.metadata import version
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from evoens import __version__
from evoens.fronts.comparison import INDICATORS
from evoens.measures import Objective, decompose
from evoens.strategies import Result
from evoens.studies.encoding import default_sklearn_config
from evoens.studies.fronts import build_front, with_ends
from evoens.studies.methods import Job, describe_loss, score_points
from evoens.studies.outcomes import Answer, Outcome
from evoens.studies.packing import Front
from evoens.studies.scores import Measure, score_test_rows
from evoens.studies.store import Cell, Group, Json, Record
from evoens.studies.trials import Trial

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "numba", "deap", "pymoo", "piqp")
_HISTORY_POINTS = 50
_RESERVED = {*Group._fields, "method", "size", "run", *Record._fields[:8]}
_RESERVED_FOR_FRONTS = {"points", "basis", *INDICATORS}
ENDS = "ends"  # among the keys of a cell's measures: that it has the ends of its scales
NO_MODEL = "its problem needs a decode that gives weights or fitted models"


class Task(NamedTuple):
    """A cell to run, or a finished one that lacks some of the study's measures."""

    cell: Cell
    stored: Record | None = None
    measured: tuple[str, ...] = ()  # the keys of the measures that it has


def prepare(trial: Trial, cells: Iterable[Cell]) -> None:
    """Fit the pool if a cell needs it, so that no method is charged for the time."""
    methods = [trial.methods[label] for label in {cell.method for cell in cells}]
    for part in {method.select_on for method in methods if method.uses_pool}:
        trial.pool(part)
        trial.pool("test")


def run_task(trial: Trial, task: Task) -> Record:
    try:
        job = Job(trial, task.cell)
        with reproducibly(), job.global_generators():
            prepare(trial, [task.cell])
            return (
                _run(job) if task.stored is None else _add_measures(job, task.stored, task.measured)
            )
    except (Exception, SystemExit) as error:
        return failure(error)


def failure(error: BaseException) -> Record:
    text = " ".join(f"{type(error).__name__}: {error}".split())[:1000]
    trace = "".join(traceback.format_exception(error))[-5000:]
    text = text.encode(errors="replace").decode()  # SQLite refuses lone surrogates
    return Record(error=text, details=json.dumps({"traceback": trace}))


def _run(job: Job) -> Record:
    start = time.perf_counter()
    proposal = job.method.propose(job)
    seconds = time.perf_counter() - start
    front = build_front(job, proposal)
    if front.chosen is None and not job.method.makes_front:
        raise ValueError(f"no feasible genome was found in {proposal.evaluations} evaluations")
    answer = chosen_answer(job, front)
    scores = {} if answer is None else _standard_scores(job, front, answer)
    details = {} if job.method.makes_front else _describe(job, answer, proposal.result)
    if answer is None and front.chosen is not None:
        details["note"] = NO_MODEL
    members, nodes = (
        np.nan if front.chosen is None else front.columns[name][front.chosen]
        for name in ("members", "nodes")
    )
    record = Record(
        members=None if np.isnan(members) else int(members),
        nodes=None if np.isnan(nodes) else int(nodes),
        evaluations=int(proposal.evaluations),
        seconds=seconds,
        versions=_versions(),
    )
    return _measured(job, record, front, answer, proposal.result, scores, details, ())


def chosen_answer(job: Job, front: Front) -> Answer | None:
    return None if front.chosen is None else job.method.answer(job, front.points, front.chosen)


def _standard_scores(job: Job, front: Front, answer: Answer) -> dict[str, float]:
    study = job.trial.study
    scores = score_test_rows(answer, study.loss.eps)
    if study.constraints and not job.method.makes_front:  # only a search is held to them
        scores["feasible"] = job.method.violations(job, front.points.take([front.chosen]))[0] == 0
    return scores


def _add_measures(job: Job, stored: Record, done: tuple[str, ...]) -> Record:
    scores, details = json.loads(stored.scores), json.loads(stored.details)
    if stored.front and all(measure.key in done for measure in job.trial.study.measures):
        # Only the ends are lacking, and they need no model.
        return _measured(job, stored, Front.unpack(stored.front), None, None, scores, details, done)
    front, result = recover_front(job, stored)
    answer = chosen_answer(job, front)
    check_unchanged(job, answer, scores)
    return _measured(job, stored, front, answer, result, scores, details, done)


def recover_front(job: Job, stored: Record) -> tuple[Front, Result | None]:
    front = None if stored.front is None else Front.unpack(stored.front)
    if front is not None and front.points.n_points == len(front.values):
        return front, _stored_result(front, stored.evaluations or 0)
    # Format 1 kept no points, and no store keeps genomes of objects: the seed must find them.
    proposal = job.method.propose(job)
    return build_front(job, proposal), proposal.result


def check_unchanged(job: Job, answer: Answer | None, stored: dict[str, float]) -> None:
    """Refuse a rebuilt model that does not score as the stored one did."""
    scores = {} if answer is None else score_test_rows(answer, job.trial.study.loss.eps)
    name = "squared" if job.trial.classes is None else "brier"
    if name in scores and not np.isclose(scores[name], stored.get(name, np.nan), 1e-6, 0):
        raise ValueError(
            f"the stored model of {job.cell.method!r} cannot be rebuilt: its {name} score was "
            f"{stored.get(name)} and is now {scores[name]}, so some code or library has changed"
        )


def _stored_result(front: Front, evaluations: int) -> Result | None:
    if front.points.genomes is None:
        return None
    objectives = tuple(Objective(None, way, name) for name, way in front.objectives.items())
    return Result(front.points.genomes, front.values, objectives, evaluations, [])


def _measured(
    job: Job,
    record: Record,
    front: Front,
    answer: Answer | None,
    result: Result | None,
    scores: Json,
    details: Json,
    done: tuple[str, ...],
) -> Record:
    """The finished record, with each of the study's measures that is not `done`."""
    measures: list[Measure] = [m for m in job.trial.study.measures if m.key not in done]
    reserved = _RESERVED | _RESERVED_FOR_FRONTS if job.method.makes_front else _RESERVED
    if job.method.makes_front and ENDS not in done:
        front, done = with_ends(job, front), (*done, ENDS)
    for measure in measures:
        found: Any = {}
        seeded = job.trial.global_generators("measure", measure.name)
        if measure.objective is not None:
            with seeded:
                values = score_points(
                    job, front.points, measure.part, (measure.objective,), measure.loss
                )
            # Among a front's columns a bare name means the selection rows.
            column = measure.name if ":" in measure.name else f"test_{measure.name}"
            front = replace(front, columns=front.columns | {column: values[:, 0]})
            if front.chosen is not None and measure.name not in scores:
                found = values[front.chosen, 0]
        elif measure.function is not None and answer is not None:
            with seeded:
                found = measure.function(Outcome(answer, result, partial(job.method.problem, job)))
        for key, value in (found if isinstance(found, dict) else {measure.name: found}).items():
            into = scores if isinstance(value, Real | np.bool_) else details
            if key in into or key in reserved:
                raise ValueError(f"measure {measure.name} returns {key!r}, a name in use")
            into[key] = value
    return record._replace(
        scores=json.dumps({key: float(value) for key, value in scores.items()}),
        details=json.dumps(details, default=_listed),
        measured=json.dumps([*done, *(measure.key for measure in measures)]),
        front=front.pack(),
    )


def _listed(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a measure returned a {type(value).__name__}, which JSON cannot hold")
    return value.tolist()


def _describe(job: Job, answer: Answer | None, result: Result | None) -> Json:
    """A search's front and progress, and where the answer stands in error and ambiguity."""
    study, method = job.trial.study, job.method
    shares_pool = answer is not None and answer.own is None
    details: Json = {}
    if result is not None:
        same_terms = (method.select_on, method.search_loss) == (study.select_on, study.loss)
        details = _describe_search(result) | {
            "shared_pool": shares_pool and same_terms,
            "loss": describe_loss(method.search_loss),
            "select_on": method.select_on,
        }
    if answer is not None and shares_pool and study.loss.has_ambiguity:
        parts = decompose(answer.pool(study.select_on), study.loss, answer.weights)
        details["position"] = {"error": parts.error, "ambiguity": parts.ambiguity}
    return details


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


@contextmanager
def reproducibly() -> Iterator[None]:
    """One thread, so that sums round alike and no worker is starved, and no global setting."""
    with _thread_pools(len(sys.modules)).limit(limits=1), default_sklearn_config():
        yield
