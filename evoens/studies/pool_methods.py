"""Methods that weight the shared pool: the pruners, the whole pool and its best member."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np

from evoens._checks import check_count
from evoens._ties import merge_ties
from evoens._types import Array
from evoens.measures import member_errors
from evoens.pruners import prune, pruning_path
from evoens.pruners.catalogue import Method as Entry
from evoens.pruners.catalogue import check_method
from evoens.pruners.dispatch import prepare, run_pruner
from evoens.strategies import Result
from evoens.studies.description import Method, check_keys, located
from evoens.studies.imports import parameters_of, takes_any_keyword
from evoens.studies.methods import Job, Proposal, StudyMethod
from evoens.studies.packing import Points
from evoens.studies.scope import Scope
from evoens.studies.store import Json

SUBSET_BUDGET = 5_000
SIZES_ON_A_FRONT = 24  # at which a pruner that has no path is run


@dataclass(frozen=True, kw_only=True)
class WholePool(StudyMethod):
    def propose(self, job: Job) -> Proposal:
        return Proposal(Points(job.trial.pool(self.select_on).weights[None]), self.objectives)


@dataclass(frozen=True, kw_only=True)
class SingleBest(StudyMethod):
    def propose(self, job: Job) -> Proposal:
        errors = member_errors(job.trial.pool(self.select_on), self.search_loss)
        weights = 1.0 * (np.arange(len(errors)) == merge_ties(errors).argmin())
        return Proposal(Points(weights[None]), self.objectives)


@dataclass(frozen=True, kw_only=True)
class Pruner(StudyMethod):
    """A named pruner, or a user's function. Its front is its answers at many sizes."""

    pruner: Any
    has_path: bool = False  # whether one run gives every size
    takes_size: bool = True
    searches: bool = False

    @property
    def selects_members(self) -> bool:
        return self.takes_size

    @property
    def resolved(self) -> Json:
        budget = {key: value for key, value in self.options.items() if key == "evaluations"}
        return super().resolved | budget

    def propose(self, job: Job) -> Proposal:
        if self.makes_front and self.has_path:
            pool = job.trial.pool(self.select_on)
            path = pruning_path(
                pool, self.pruner, loss=self.search_loss, random_state=job.rng(), **self.options
            )
            return Proposal(Points(path), self.objectives)
        sizes = self.sizes_to_try(job, SIZES_ON_A_FRONT) if self.takes_size else [0]
        answers = [self._prune(job, size) for size in sizes]
        evaluations = sum(result.evaluations for _, result in answers if result)
        weights, result = answers[0]
        if result is None or (self.makes_front and self.takes_size):
            points = Points(np.array([weights for weights, _ in answers]))
            return Proposal(points, self.objectives, evaluations=evaluations)
        # The search's whole front is kept. Its genomes mark members, which then count equally.
        marks = result.genomes
        points = Points(marks / marks.sum(axis=1, keepdims=True), marks)
        if self.makes_front:
            return Proposal(points, self.objectives, evaluations=evaluations, result=result)
        chosen = (marks == (weights > 0)).all(axis=1).argmax()
        return Proposal(points, result.objectives, result.values, int(chosen), evaluations, result)

    def _prune(self, job: Job, size: int) -> tuple[Array, Result | None]:
        pool, options = job.trial.pool(self.select_on), dict(self.options)
        seen: dict[str, Result] = {}
        if self.searches:
            options["callback"] = lambda result: seen.update(last=result)
        max_cost = options.pop("max_cost", None)
        entry, options = prepare(pool, self.pruner, self.search_loss, options)
        at_most = min(size, len(pool)) or None  # AdaBoost may stop early
        weights = run_pruner(pool, self.pruner, entry, at_most, max_cost, job.rng(size), options)
        return weights, seen.get("last")


def bind_pruner(given: Method, shared: dict[str, Any], scope: Scope) -> Pruner:
    name, options = given.name, given.options
    with located("name"):
        entry = check_method(name, scope.task, {})
    if "evaluations" in entry.options:
        options.setdefault("evaluations", scope.study.evaluations or SUBSET_BUDGET)
    _check_options(name, entry, options, shared, scope)
    has_path = entry.path is not None and "max_cost" not in options
    with located("sized"):
        if not given.sized and entry.needs_size and not options.keys() & {"max_cost", "picks"}:
            raise ValueError(f"{name} needs a size or a max_cost")
    return Pruner(
        **shared,
        pruner=name,
        options=options,
        has_path=has_path and given.sized,
        takes_size=given.sized and (entry.needs_size or not scope.makes_fronts),
        searches="callback" in entry.options,
    )


def _check_options(
    name: str, entry: Entry, options: dict[str, Any], shared: dict[str, Any], scope: Scope
) -> None:
    """The pruner knows best what it accepts, so each option is tried on a pool of four."""
    check_keys(options, {*entry.options, "max_cost"} - {"callback"})
    brief = {"evaluations": 4} if "evaluations" in options else {}
    loss = shared["search_loss"]
    tried = options if loss.has_ambiguity or not entry.takes_loss else options | {"loss": loss}
    for key, value in tried.items():
        with located(key):
            if key == "evaluations":
                check_count(key, value)
            elif not isinstance(value, list):  # a list may have to match the real pool's shape
                size = 2 if entry.needs_size else None
                prune(scope.small_pool(), name, size, random_state=0, **{**brief, key: value})


def bind_function(given: Method, shared: dict[str, Any], scope: Scope) -> Pruner:
    function, options = given.name, given.options
    if not takes_any_keyword(function):
        check_keys(options, [*list(parameters_of(function))[3:], "max_cost"])
    with located("name"):
        own = {key: value for key, value in options.items() if key != "max_cost"}
        try:
            inspect.signature(function).bind("pool", "size", "rng", **own)
        except TypeError as error:
            raise TypeError(f"a pruner is function(pool, size, rng): {error}") from None
    return Pruner(**shared, pruner=function, options=options, takes_size=given.sized)


def bind_whole_pool(given: Method, shared: dict[str, Any], scope: Scope) -> WholePool:
    check_keys(given.options, ())
    return WholePool(**shared)


def bind_single_best(given: Method, shared: dict[str, Any], scope: Scope) -> SingleBest:
    check_keys(given.options, ())
    return SingleBest(**shared)
