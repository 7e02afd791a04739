"""From a `CascadeClassifier`'s models and rows to its cascade."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evoens._checks import draw_seed
from evoens._targets import check_several_classes, distinct_labels
from evoens._types import Array, Model
from evoens._warning import warn
from evoens.blending.cascades import promises
from evoens.blending.cascades.cascader import Cascader
from evoens.blending.cascades.fitting import describe, fit_cascade
from evoens.blending.cascades.results import Cascade
from evoens.blending.cascades.searches import EVALUATIONS
from evoens.blending.cascades.tables import ModelOutputs, rows_alone
from evoens.blending.thresholds import choose_threshold, column_of_threshold
from evoens.estimators import cascade_members as members
from evoens.measures import METRICS, Metric
from evoens.models.foreign.fitting import fit_copy
from evoens.problems.built_in import affordable
from evoens.rows import Rows
from evoens.rows.holding_out import hold_out

USUAL_MAX_CHANGED = 0.01
_FEWEST_IN_A_HALF = 10
_EVALUATIONS_OF_A_MODEL = 700


@dataclass(frozen=True)
class CascadeRequest:
    """The checked arguments. At most one limit is set."""

    models: dict[str, Model]  # the full model is the last
    rows: Rows
    held_out: bool
    costs: Any
    metric: Metric
    max_cost: float | None
    tolerance: float | None
    max_changed: float | None
    rng: np.random.Generator

    @property
    def builds_copies(self) -> bool:
        return len(self.models) == 1

    @property
    def imitates(self) -> bool:
        """Whether the search follows one model, and not the labels."""
        return self.builds_copies or self.max_changed is not None or self.tolerance is not None

    @property
    def reads_labels(self) -> bool:
        return self.tolerance is not None or not self.imitates


def fit_request(request: CascadeRequest) -> tuple[Cascade, dict[str, Model]]:
    """The cascade, and every model that it could call."""
    seed = draw_seed(request.rng)
    if request.reads_labels or not request.held_out:
        check_several_classes(distinct_labels(request.rows.targets))
    request, judges = _halve(request)
    rows, held_out = request.rows, request.held_out
    models = members.fit_members(request.models, rows, held_out, seed)
    *_, (full, full_model) = models.items()
    classes = members.classes_of(full_model, rows)
    outputs, decisions = members.unseen_outputs(
        models, rows, classes, held_out, seed, request.imitates
    )
    if request.builds_copies and judges.any():
        choosing, teacher = rows.take(~judges), full_model
        if request.reads_labels and not held_out:
            teacher = fit_copy(full_model, choosing, seed)  # or the judges' labels would leak
        copies = members.compressed_copies(teacher, choosing, len(classes), held_out, seed)
        models = copies | {full: members.for_few_rows(full_model)}
        outputs = members.own_outputs(copies, rows.X, classes) | outputs

    y = rows.targets if request.reads_labels else classes[decisions]
    table = ModelOutputs(
        dict(outputs),
        members.costs_of(request.costs, models, rows.X, classes),
        rows_alone(y, classes, rows.sample_weight),
        rows.groups,
        {name: members.AS_LOGITS for name, own in models.items() if members.gives_only_scores(own)},
    )
    tables = [table]
    if not (held_out or request.builds_copies) and (request.max_cost or request.max_changed):
        tables.append(_without_stand_ins(request, table, models, classes))

    evaluations = min(EVALUATIONS, _EVALUATIONS_OF_A_MODEL * len(models))
    cascader = Cascader(request.metric, request.max_cost, evaluations=evaluations)
    if request.imitates:
        metric = _as_the_full_model_decides(request, table, decisions, judges)
        return _imitate(request, tables, replace(cascader, metric=metric), judges), models
    found = fit_cascade(table, cascader, 0, request.rng)
    return (_within_budget_on(tables[1], found, cascader) if tables[1:] else found), models


def _without_stand_ins(
    request: CascadeRequest, table: ModelOutputs, models: dict[str, Model], classes: Array
) -> ModelOutputs:
    """The table as the models themselves give it, on which a limit must hold too.

    A stand-in may stop other rows than its model will, as a tree with other leaves does.
    """
    rows, (*_, full) = request.rows, models.items()
    own = replace(table, outputs=dict(members.own_outputs(models, rows.X, classes)))
    if request.max_changed is None:
        return own
    decisions = classes[members.decisions_of(*full, rows.X, classes).argmax(axis=1)]
    knows_by_heart = 2 * np.sum(decisions != rows.y) <= np.sum(table.truth.y != rows.y)
    if knows_by_heart:  # so its decisions here say nothing of those on new rows
        return own
    return replace(own, truth=rows_alone(decisions, classes, rows.sample_weight))


def _halve(request: CascadeRequest) -> tuple[CascadeRequest, Array]:
    """The request with any default limit, and the rows that judge: none, if they are too few."""
    rows, rng = request.rows, request.rng
    if rows.y is None:
        judges = hold_out(np.zeros(rows.n_rows), rng, rows.groups, share=0.5)
    else:
        rows, judges = rows.split("classification", rng, share=0.5)
    counts = rows.weights > 0
    if min(np.sum(counts & judges), np.sum(counts & ~judges)) < _FEWEST_IN_A_HALF:
        judges[:] = False

    max_changed = request.max_changed
    if request.builds_copies and request.max_cost is None and request.tolerance is None:
        max_changed = max_changed or USUAL_MAX_CHANGED
    fault = None
    if max_changed is not None:
        fault = promises.too_few_to_promise(max_changed, rows.weights * judges, rows.groups)
        if fault and request.max_changed is not None:
            raise ValueError(fault)
    elif request.imitates and not judges.any():
        fault = f"to judge a cascade needs at least {2 * _FEWEST_IN_A_HALF} rows, in several groups"
    if fault:
        warn(f"The full model is kept alone, as {fault}.")
        judges[:] = False
    return replace(request, rows=rows, max_changed=max_changed), judges


def _within_budget_on(table: ModelOutputs, found: Cascade, cascader: Cascader) -> Cascade:
    """The cascade, or else the best on its front, that the table's models can afford too."""
    assert found.front is not None
    part = table.part(np.arange(table.truth.n_rows), {})
    for point in found, *reversed(found.front):
        if (trial := cascader.try_out(point.rule, part)).is_affordable:
            break
    if trial.cost > point.cost and len(trial.shares) == len(point.shares):
        point = replace(point, shares=trial.shares)
    return found if point is found else replace(point, front=found.front)


def _as_the_full_model_decides(
    request: CascadeRequest, table: ModelOutputs, decisions: Array, judges: Array
) -> Metric:
    """A metric that fixes the threshold: where the user's metric asks, or else at the model's."""
    name = request.metric.name if request.reads_labels else "agreement with the full model"
    if table.truth.n_classes > 2:
        return Metric("accuracy", name=name)
    choosing = table.part(np.flatnonzero(~judges), {}).pool
    asked = None
    if request.reads_labels and request.metric.threshold is not None:
        asked = choose_threshold(request.metric, choosing, choosing.stored[-1])
    if asked is None:
        own = METRICS["accuracy"].best_threshold(
            decisions[~judges], choosing.stored[-1], None, [0, 1]
        )
    elif column_of_threshold(request.metric.positive, choosing.classes) == 1:
        own = float(asked)
    else:
        own = 1 - float(asked)
    return Metric("accuracy", name=name, threshold=None if own == 0.5 else promises.floored(own))


def _imitate(
    request: CascadeRequest, tables: list[ModelOutputs], cascader: Cascader, judges: Array
) -> Cascade:
    """Search on some rows, and hold the cascade to its limit on the others."""
    table = tables[0]
    imitated, choosing = len(table.names) - 1, table.part(np.flatnonzero(~judges), {})
    if request.max_cost is not None:
        affordable(choosing.pool, request.max_cost)
    if not judges.any():
        trial = cascader.try_out(promises.alone(imitated, table.truth.n_classes), choosing)
        return describe(table, {}, cascader, trial)

    judging = [own.part(np.flatnonzero(judges), {}) for own in tables]
    if request.tolerance is not None and not request.builds_copies:
        imitated = promises.best_member(request.metric, cascader, choosing)
    candidates = cascader.search(choosing, request.rng, imitated)
    rules = candidates.thinned()
    if request.tolerance is not None:
        halves, limit = (choosing, judging[0]), (request.metric, request.tolerance)
        trial = promises.within_tolerance(rules, cascader, imitated, halves, *limit)
    elif request.max_changed is not None:
        trial = promises.within_max_changed(rules, cascader, choosing, judging, request.max_changed)
    else:
        trial = cascader.choose(candidates, judging[0])
    return describe(table, {}, cascader, trial)
