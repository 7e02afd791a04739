"""From a method's proposal to its stored front: filtered, scored on test rows, one point chosen."""

from dataclasses import replace

import numpy as np

from evoens._types import Array
from evoens.measures import Objective
from evoens.problems.checked import signs
from evoens.strategies.choice import choose_point
from evoens.strategies.dominance import drop_rounding, is_non_dominated
from evoens.studies.methods import Job, Proposal, describe_basis, score_points
from evoens.studies.packing import Front, Points, Stage


def build_front(job: Job, proposal: Proposal) -> Front:
    method, objectives = job.method, proposal.objectives
    points, values = proposal.points, proposal.values
    if values is None:
        points, values = _select(job, points, objectives)
    chosen = (
        _choose(job, points, values, objectives) if proposal.chosen is None else proposal.chosen
    )
    history = []
    for evaluations, earlier in proposal.stages:
        earlier, earlier_values = _select(job, earlier, objectives)
        test_values = method.values(job, earlier, "test", objectives)
        history.append(Stage(evaluations, earlier_values, test_values))
    return Front(
        objectives={objective.name: objective.direction for objective in objectives},
        basis=describe_basis(objectives, method.loss),
        selected_on=method.select_on,
        chosen=chosen,
        values=values,
        test_values=method.values(job, points, "test", objectives),
        columns=_sizes(job, points),
        points=points,
        history=tuple(history),
    )


def with_ends(job: Job, front: Front) -> Front:
    """The front with the ends of its objectives' scales, on its selection and its test rows."""
    objectives, ends = job.method.objectives_of_front(job), {}
    for part in (front.selected_on, "test"):
        found = {o.name: job.trial.ends(part, o, job.method.loss) for o in objectives}
        ends[part] = {name: own for name, own in found.items() if own is not None}
    return replace(front, ends=ends)


def _select(job: Job, points: Points, objectives: tuple[Objective, ...]) -> tuple[Points, Array]:
    """The feasible, non-dominated points on the selection rows, best first, one for each value."""
    method = job.method
    if method.constraints and method.makes_front and points.n_points:
        points = points.take(method.violations(job, points) == 0)
    values = method.values(job, points, method.select_on, objectives)
    if len(values) < 2:
        return points, values
    costs = drop_rounding(values * signs(objectives))
    order = np.lexsort(costs.T[::-1])
    costs = costs[order]
    is_new = np.ones(len(order), dtype=bool)
    is_new[1:] = (costs[1:] != costs[:-1]).any(axis=1)
    kept = order[is_new & is_non_dominated(costs)]
    return points.take(kept), values[kept]


def _choose(
    job: Job, points: Points, values: Array, objectives: tuple[Objective, ...]
) -> int | None:
    """The point that the cell's scores describe; None if none is within the limits."""
    method, (on, by, within) = job.method, job.method.choice
    if not len(values):
        return None
    if not (on or by or within):
        return 0
    if on and (within or not isinstance(by, Objective)):
        values = method.values(job, points, on, objectives)
    preference: str | Array | None
    if isinstance(by, Objective):
        scored = score_points(job, points, on or method.select_on, (by,), method.loss)
        preference = scored[:, 0] * signs((by,))
    else:
        preference = by
    names = [objective.name for objective in objectives]
    beyond = [c.violation(values[:, names.index(c.name)]) for c in within if c.name in names]
    if beyond and np.sum(beyond, axis=0).all():
        return None
    return choose_point(values, objectives, preference, within)


def _sizes(job: Job, points: Points) -> dict[str, Array]:
    if points.weights is not None:
        kept, costs = points.weights > 0, job.trial.pool("test").costs
        if costs is None or job.trial.dataset.predictions is not None:  # a user's are no nodes
            costs = np.full(kept.shape[1], np.nan)
        return {"members": np.count_nonzero(kept, axis=1), "nodes": kept @ costs}
    sizes = np.full((2, points.n_points), np.nan)
    for index in range(points.n_points):
        if answer := job.method.answer(job, points, index):
            sizes[:, index] = np.count_nonzero(answer.weights), answer.nodes
    return {"members": sizes[0], "nodes": sizes[1]}
