"""From a `CascadeClassifier`'s models and rows to its cascade."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evoens._checks import draw_seed
from evoens._targets import check_several_classes, distinct_labels, positions_in
from evoens._types import Array, Model, Table
from evoens._warning import warn
from evoens.blending.cascades import promises
from evoens.blending.cascades.cascader import Cascader
from evoens.blending.cascades.fitting import describe, fit_cascade
from evoens.blending.cascades.results import Cascade
from evoens.blending.cascades.search import EVALUATIONS
from evoens.blending.cascades.tables import ModelOutputs, rows_alone
from evoens.estimators import cascade_members as members
from evoens.measures import Metric
from evoens.models.foreign.fitting import fit_copy
from evoens.models.foreign.large_model import LargeModel
from evoens.problems.built_in import affordable
from evoens.rows import Rows
from evoens.rows.holding_out import hold_out
from evoens.rows.tables import take_rows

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
        """Whether the search follows the full model, and not the labels."""
        return self.builds_copies or self.max_changed is not None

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
    *_, full_model = models.values()
    large = _as_large_model(full_model, rows)
    classes = distinct_labels(rows.targets) if large is None else np.asarray(large.classes)
    outputs, decisions = _unseen_outputs(request, models, classes, seed)

    if request.builds_copies and judges.any():
        choosing, teacher = rows.take(~judges), full_model
        if request.reads_labels and not held_out:
            teacher = fit_copy(full_model, choosing, seed)  # or the judges' labels would leak
        copies = members.compressed_copies(teacher, choosing, len(classes), held_out, seed)
        own = {n: members.probabilities_of(n, copy, rows.X, classes) for n, copy in copies.items()}
        models = copies | {name: members.for_few_rows(model) for name, model in models.items()}
        outputs = own | outputs
    y = rows.targets if request.reads_labels else classes[decisions]
    table = ModelOutputs(
        dict(outputs),
        members.costs_of(request.costs, models, rows.X, classes),
        rows_alone(y, classes, rows.sample_weight),
        rows.groups,
        {name: members.AS_LOGITS for name, own in models.items() if members.gives_only_scores(own)},
    )
    metric = request.metric
    if not request.reads_labels:
        has_threshold = large is not None and large.threshold != 0.5
        threshold = promises.floored(large.threshold) if large and has_threshold else None
        metric = Metric("accuracy", threshold=threshold)
    evaluations = min(EVALUATIONS, _EVALUATIONS_OF_A_MODEL * len(models))
    cascader = Cascader(metric, request.max_cost, evaluations=evaluations)
    if request.imitates or request.tolerance is not None:
        return _fit_in_halves(request, table, cascader, judges), models
    return fit_cascade(table, cascader, 0, request.rng), models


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
    elif not judges.any() and (request.builds_copies or request.tolerance is not None):
        fault = f"to judge a cascade needs at least {2 * _FEWEST_IN_A_HALF} rows, in several groups"
    if fault:
        warn(f"The full model is kept alone, as {fault}.")
        judges[:] = False
    return replace(request, rows=rows, max_changed=max_changed), judges


def _fit_in_halves(
    request: CascadeRequest, table: ModelOutputs, cascader: Cascader, judges: Array
) -> Cascade:
    """Search on some rows, and hold the cascade to its limit on the others."""
    full, choosing = len(table.names) - 1, table.part(np.flatnonzero(~judges), {})
    if request.max_cost is not None:
        affordable(choosing.pool, request.max_cost)
    if not judges.any():
        trial = cascader.try_out(promises.alone(full, table.truth.n_classes), choosing)
        return describe(table, {}, cascader, trial)

    judging = table.part(np.flatnonzero(judges), {})
    candidates = cascader.search(choosing, request.rng, full if request.imitates else None)
    rules, halves = candidates.thinned(), (choosing, judging)
    if request.tolerance is not None:
        trial = promises.within_tolerance(rules, cascader, halves, request.tolerance)
    elif request.max_changed is not None:
        trial = promises.within_max_changed(rules, cascader, halves, request.max_changed)
    else:
        trial = cascader.choose(candidates, judging)
    return describe(table, {}, cascader, trial)


def _as_large_model(model: Model, rows: Rows) -> LargeModel | None:
    """It knows the classes and the threshold of a model of any library; None for a function."""
    return (
        LargeModel(model, "classification", rows.X, rows.y) if hasattr(model, "predict") else None
    )


def _unseen_outputs(
    request: CascadeRequest, models: dict[str, Model], classes: Array, seed: int
) -> tuple[dict[str, Array], Array]:
    """Each model's probabilities, and the full model's decisions, as for rows that are new."""
    rows, outputs = request.rows, {}
    decisions = np.zeros(rows.n_rows, dtype=int)
    for name, model in models.items():
        outputs[name] = own = np.empty((rows.n_rows, len(classes)))
        for stand_in, unseen in members.stand_ins(model, rows, request.held_out, seed):
            X = take_rows(rows.X, unseen)
            own[unseen] = members.probabilities_of(name, stand_in, X, classes)
            if not request.reads_labels and name == list(models)[-1]:
                decisions[unseen] = _decisions(stand_in, X, classes, own[unseen])
    return outputs, decisions


def _decisions(model: Model, X: Table, classes: Array, probabilities: Array) -> Array:
    """By its own `predict`, where that gives labels, as a bare booster's does not."""
    if hasattr(model, "classes_") and hasattr(model, "predict"):
        positions = positions_in(np.ravel(model.predict(X)), classes)
        if len(positions) == len(probabilities) and positions.min() >= 0:
            return positions
    return np.asarray(probabilities.argmax(axis=1))
