"""A `CascadeClassifier`'s models: their fits, costs, and outputs on rows that are new to them."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from evoens._checks import check_amounts
from evoens._indexes import in_member_order
from evoens._options import option
from evoens._targets import distinct_labels, encode
from evoens._types import Array, Model, Table
from evoens.blending.cascades.new_rows import checked_probabilities
from evoens.blending.cascades.results import Cascade
from evoens.blending.scores import Scale
from evoens.estimators.compressed import CompressedClassifier
from evoens.models import Ensemble
from evoens.models.foreign.boosters import (
    knows_labels_by_position,
    probability_function,
    with_sklearn_methods,
)
from evoens.models.foreign.fitting import can_start_afresh, fit_copy, has_been_fitted
from evoens.models.foreign.large_model import LargeModel
from evoens.models.foreign.members import FORESTS
from evoens.models.foreign.outputs import model_output
from evoens.models.foreign.timing import time_per_row
from evoens.models.foreign.wrappers import split_pipeline
from evoens.problems.cascade_selection import NO_REGRESSION
from evoens.rows import Rows
from evoens.rows.holding_out import deal_folds
from evoens.rows.tables import take_rows
from evoens.shrinking.request import NEEDS_A_FITTED_MODEL

FULL = "full"
AS_LOGITS = Scale(0.0, 1.0, signed=True)
_FOLDS = 5
_LEAVES, _LEAVES_OF_A_CLASS = 1024, 64  # the larger copy has whichever is more
_SMALLER_COPY = 1 / 4  # of those


def is_named(estimators: Any) -> bool:
    """Whether it is a list of (name, model)."""
    is_list = isinstance(estimators, list | tuple)
    return is_list and all(
        isinstance(each, tuple | list) and len(each) == 2 and isinstance(each[0], str)
        for each in estimators
    )


def named_models(estimators: Any, reserved: Collection[str]) -> dict[str, Model]:
    """By name, with the full model last. A lone model is that."""
    pairs = estimators if is_named(estimators) and estimators else [(FULL, estimators)]
    names = [name for name, _ in pairs]
    for name, model in pairs:
        if "__" in name or name in reserved or names.count(name) > 1:
            raise ValueError(
                f"each model needs a name of its own, without '__' and unlike any parameter's, "
                f"got {name!r}"
            )
        if isinstance(model, type) or not (hasattr(model, "predict") or callable(model)):
            raise TypeError(
                f"estimators must be a classifier or a list of (name, classifier): {model!r:.80}"
            )
        if isinstance(model, BaseEstimator) and is_regressor(model):
            raise ValueError(f"model {name!r} is a regressor; {NO_REGRESSION}")
    return dict(pairs)


def fit_members(
    models: dict[str, Model], rows: Rows, held_out: bool, seed: int
) -> dict[str, Model]:
    """Those that are fitted stay as they are, if their outputs on new rows can be had."""
    for name, model in models.items():
        if held_out and not has_been_fitted(model):
            raise ValueError(NEEDS_A_FITTED_MODEL)
        if not held_out and not can_start_afresh(model):
            raise ValueError(
                f"model {name!r} cannot be cross-validated, and on the rows that it learnt from it "
                f"would look too sure; pass other rows, with {option('rows', 'held_out')}"
            )
    return {
        name: model if has_been_fitted(model) else fit_copy(model, rows, seed)
        for name, model in models.items()
    }


def classes_of(model: Model, rows: Rows) -> Array:
    """Those of a fitted model of any library. A function's are those of y, or else numbers."""
    if hasattr(model, "predict"):
        return np.asarray(LargeModel(model, "classification", rows.X, rows.y).classes)
    if rows.y is not None:
        return distinct_labels(rows.y)
    return np.arange(max(2, np.size(model(take_rows(rows.X, np.arange(1))))))


def gives_only_scores(model: Model) -> bool:
    own = with_sklearn_methods(model)
    has_probabilities = hasattr(own, "predict_proba") or probability_function(model)
    return not has_probabilities and hasattr(own, "decision_function")


def probabilities_of(name: str, model: Model, X: Table, classes: Array) -> Array:
    """Of shape (rows, classes). A decision function is read as logits."""
    output = model_output(name, model, X, classes, as_scores := gives_only_scores(model))
    reading = AS_LOGITS if as_scores else None
    return checked_probabilities(name, output, reading, classes).astype(float, copy=False)


def own_outputs(models: dict[str, Model], X: Table, classes: Array) -> dict[str, Array]:
    return {name: probabilities_of(name, model, X, classes) for name, model in models.items()}


def decisions_of(name: str, model: Model, X: Table, classes: Array) -> Array:
    """Booleans of shape (rows, classes), by the model's own `predict` where that gives labels."""
    gives_labels = hasattr(model, "classes_") and hasattr(model, "fit")
    if gives_labels and not knows_labels_by_position(split_pipeline(model)[1]):
        columns = encode(np.ravel(model.predict(X)), classes, f"model {name!r}")
    else:
        columns = probabilities_of(name, model, X, classes).argmax(axis=1)
    return np.asarray(columns[:, None] == np.arange(len(classes)))


def unseen_outputs(
    models: dict[str, Model],
    rows: Rows,
    classes: Array,
    held_out: bool,
    seed: int,
    wants_decisions: bool,
) -> tuple[dict[str, Array], Array]:
    """Each model's probabilities, and if wanted the full model's decisions, as for new rows."""
    outputs, decisions = {}, np.full(rows.n_rows, -1)
    for name, model in models.items():
        outputs[name] = np.empty((rows.n_rows, len(classes)))
        for stand_in, unseen in _stand_ins(model, rows, held_out, seed):
            X = take_rows(rows.X, unseen)
            outputs[name][unseen] = probabilities_of(name, stand_in, X, classes)
            if wants_decisions and len(outputs) == len(models):
                decisions[unseen] = decisions_of(name, stand_in, X, classes).argmax(axis=1)
    return outputs, decisions


def by_own_decisions(found: Cascade, models: dict[str, Model]) -> Model:
    """The cascade's estimator for labels. A last stage that decides alone does so by `predict`."""
    rule, name = found.rule, found._used[-1]
    if rule.keeps[-1] == 0 and rule.weights[-1] == 1 and name == list(models)[-1]:
        models = models | {name: partial(decisions_of, name, models[name], classes=found.classes)}
        scores = {other: own for other, own in found.scores.items() if other != name}
        found = replace(found, scores=scores)
    return found.to_estimator(models)


def _stand_ins(
    model: Model, rows: Rows, held_out: bool, seed: int
) -> Iterator[tuple[Model, Array]]:
    """Models like this one, each with the positions of some rows that it has not seen."""
    if held_out:
        yield model, np.arange(rows.n_rows)
        return
    strata, rng = rows.strata("classification"), np.random.default_rng(seed)
    folds = deal_folds(strata, rows.groups, _FOLDS, rng)
    if len(np.unique(folds)) < 2:
        raise ValueError("one sample or one group is too few to cross-validate the models")
    for fold in np.unique(folds):
        yield fit_copy(model, rows.take(folds != fold), seed), np.flatnonzero(folds == fold)


def compressed_copies(
    model: Model, rows: Rows, n_classes: int, held_out: bool, seed: int
) -> dict[str, Model]:
    """A small and a larger copy of a fitted model. The labels only name its classes."""
    larger = CompressedClassifier(
        model,
        max(_LEAVES, _LEAVES_OF_A_CLASS * n_classes),
        metric="fidelity",
        rows="held_out" if held_out else "training",
        random_state=seed,
    ).fit(*rows)
    front = larger.front_
    smaller = min(front, key=lambda copy: abs(copy.n_leaves_ - _SMALLER_COPY * larger.n_leaves_))
    return {f"{copy.n_leaves_} leaves": copy for copy in (smaller, larger)}


def for_few_rows(model: Model) -> Model:
    """A plain forest as an `Ensemble` of its own trees, which predicts the same.

    A forest spends milliseconds dispatching its trees, however few rows are left for it.
    """
    is_plain_forest = type(model) in FORESTS and model.n_jobs in (None, 1)
    return Ensemble.from_estimator(model) if is_plain_forest else model


def costs_of(given: Any, models: dict[str, Model], X: Table, classes: Array) -> Array:
    """As given, or else measured, in microseconds a row."""
    if given is not None:
        ordered = in_member_order("costs", given, list(models), allow_others=True)
        return check_amounts("costs", ordered, len(models))
    timings = []
    for name, model in models.items():
        as_scores = gives_only_scores(model)
        ask = partial(model_output, name, model, classes=classes, as_scores=as_scores)
        timings.append(time_per_row(ask, X))
    return np.array(timings)
