"""The methods that find cascades: by evolution, as `cascade` does, or in a simple way."""

from dataclasses import dataclass, fields, replace
from typing import Any

from evoens._types import Array
from evoens.blending.cascades.searches import EVALUATIONS, SIMPLE_WAYS, GuidedCascades, evolve
from evoens.measures import Constraint
from evoens.store.fronts import Points
from evoens.studies.methods.base import ERROR, Goal, Job, Method, Proposal
from evoens.studies.methods.search_settings import bind_search
from evoens.studies.methods.searches import Search
from evoens.studies.sources.scope import Scope
from evoens.studies.spec.description import MethodSettings, check_keys

EVOLVED = "cascade"


@dataclass(frozen=True, kw_only=True)
class Cascades(Search):
    """Its points are genomes of `CascadeSelection`, found by their expected loss and their cost."""

    def propose(self, job: Job) -> Proposal:
        pool, goal = job.source.pool(self.goal.select_on), self.goal
        size = self.options.get("size", job.size)
        problem = GuidedCascades(pool, goal.search_loss.reads_labels, size=size)
        if self.settings.name == EVOLVED:
            found = evolve(problem, self.evaluations, job.rng(), _budget(goal.constraints))
        else:
            found = SIMPLE_WAYS[str(self.settings.name).removeprefix(f"{EVOLVED}_")](problem)
        return Proposal(Points(genomes=found.thinned()), goal.objectives, problem.n_evaluated)

    def violations(self, job: Job, points: Points) -> Array:
        return Method.violations(self, job, points)  # the search has not seen to them


def bind_cascades(given: MethodSettings, goal: Goal, scope: Scope) -> Cascades:
    check_keys(given.options, ("size", "constraints", *["evaluations"] * (given.name == EVOLVED)))
    evaluations = scope.study.evaluations or EVALUATIONS
    defaults: dict[str, Any] = {"problem": "CascadeSelection", "evaluations": evaluations}
    settings = MethodSettings(**defaults | dict(given))
    search = bind_search(settings, goal._replace(objectives=goal.objectives or ERROR), scope)
    bound: dict[str, Any] = {field.name: getattr(search, field.name) for field in fields(search)}
    return replace(Cascades(**bound), settings=given)


def _budget(constraints: tuple[Constraint, ...]) -> float | None:
    limits = [limit.at_most for limit in constraints if limit.name == "cost" and limit.at_most]
    return min(limits, default=None)
