"""From a user's estimator and rows to a fitted ensemble, and the rows that can judge it."""

from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import AdaBoostRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_consistent_length

from evoens._checks import check_amounts, draw_seed, unseeded
from evoens._types import Array, Model, Table, Task
from evoens.measures import Metric
from evoens.models import Ensemble
from evoens.models.bags import class_weights, fitted_spread, fitted_weights
from evoens.models.members import check_poolable, take_rows, unwrap_frozen
from evoens.pool import check_several_classes, encode
from evoens.shrinking.agreement import Agreement, check_agreement, members_agree
from evoens.shrinking.holding_out import check_groups, hold_out
from evoens.shrinking.labels import check_members_share_labels, check_target
from evoens.shrinking.out_of_bag import covers, unseen_rows
from evoens.shrinking.related_rows import find_related_rows
from evoens.shrinking.validation import Validation
from evoens.shrinking.wrappers import Wrapping, innermost, resamples, unwrap

_MAX_COMPARED_ROWS = 5000  # on which the output is compared with y


class Rows(NamedTuple):
    """What `fit` was given, checked."""

    X: Table
    y: Array
    task: Task
    sample_weight: Array | None
    groups: Array | None


class Prepared(NamedTuple):
    """The ensemble with its rows, and where those cannot judge it, a copy that they can.

    Nearly every member draws some row of a large group, and every heavily weighted row. Too
    little is then out of bag, so `stand_in` is the same ensemble fitted without the held rows.
    """

    validation: Validation
    stand_in: Validation | None


def check_rows(
    X: Table, y: ArrayLike, task: Task, sample_weight: ArrayLike | None, groups: ArrayLike | None
) -> Rows:
    target = check_target(y, task)
    check_consistent_length(X, target)
    n_rows = len(target)
    weight = (
        None if sample_weight is None else check_amounts("sample_weight", sample_weight, n_rows)
    )
    codes = find_related_rows(X, target, task) if groups is None else check_groups(groups, n_rows)
    return Rows(X, target, task, weight, codes)


def is_fitted(estimator: Model) -> bool:
    return isinstance(estimator, FrozenEstimator | Ensemble | list | tuple)


def prepare(
    estimator: Model,
    rows: Rows,
    metric: Metric | None,
    held_out: bool,
    scores_decide: bool,
    rng: np.random.Generator,
) -> Prepared:
    """Fit the estimator if need be. If `scores_decide` and it has no bags, rows are set aside."""
    strata = np.zeros(len(rows.y), dtype=int)
    if rows.task == "classification":
        strata = np.unique(rows.y, return_inverse=True)[1]
    held, set_aside = hold_out(strata, rng, rows.groups), np.full(len(strata), held_out)
    fitted_here = not (is_fitted(estimator) or _has_frozen_part(estimator))
    if not is_fitted(estimator):
        if held_out:
            raise ValueError("rows='held_out' needs a fitted estimator: wrap it in FrozenEstimator")
        check_poolable(unwrap_frozen(innermost(estimator)[0]))
        if scores_decide and _needs_rows_set_aside(estimator):
            set_aside = held
        estimator = _fit_copy(estimator, rows, ~set_aside, rng)

    wrapping, model = unwrap(estimator)
    validation = _on_training_rows(model, wrapping, rows, metric)
    whole, X, targets = validation.whole, validation.X, validation.targets
    bags = None
    if not (set_aside.any() or resamples(estimator)):
        # A step such as target encoding gives other values than it did in its fit.
        bags = unseen_rows(model, X, targets, rows.groups, refuse=wrapping.preprocessing is None)
    if bags is not None and rows.sample_weight is None:
        rows = rows._replace(sample_weight=fitted_weights(model, rows.y))
    weight = _weights_in_fit(model, rows, targets)

    unseen = np.broadcast_to(set_aside, (len(whole), len(strata))) if bags is None else bags
    has_bags = bags is not None and (model.bootstrap or bags.any())
    needs_stand_in = has_bags and not covers(unseen, strata, weight)
    divisible = weight[held].any() and weight[~held].any()
    if divisible and not needs_stand_in and weight[held & unseen.any(axis=0)].any():
        validation = replace(validation, unseen=unseen, held=held)
    validation = _with_labels_checked(validation, weight, model, fitted_here)
    # A copy fitted to labels that the model disagrees with would be another model.
    if needs_stand_in and divisible and validation.labels.agrees:
        return Prepared(validation, _stand_in(model, validation, rows, held, rng))
    return Prepared(validation, None)


def _needs_rows_set_aside(unfitted: Model) -> bool:
    """Whether no row would be out of bag, while rows kept out of the fit would be unseen."""
    if _has_frozen_part(unfitted):
        return False
    return resamples(unfitted) or not getattr(innermost(unfitted)[0], "bootstrap", False)


def _has_frozen_part(unfitted: Model) -> bool:
    model = innermost(unfitted)[0]
    parts = model.get_params().values() if hasattr(model, "get_params") else ()
    return any(isinstance(part, FrozenEstimator) for part in (model, *parts))


def _stand_in(
    model: Model, validation: Validation, rows: Rows, held: Array, rng: np.random.Generator
) -> Validation | None:
    """A forest or bagging model fitted again without the held rows; None if y lacks a class."""
    template = clone(model).set_params(n_estimators=len(validation.whole), oob_score=False)
    if isinstance(template.max_samples, Integral):
        template.set_params(max_samples=max(1, int(template.max_samples * (1 - held.mean()))))
    y = validation.targets if rows.task == "regression" else rows.y
    fitted = _fit_copy(template, rows._replace(X=validation.X, y=y), ~held, rng)
    copy = Ensemble.from_estimator(fitted)
    if copy.n_outputs != validation.whole.n_outputs:
        return None
    unseen = np.broadcast_to(held, (len(copy), len(held)))
    stand_in = replace(validation, whole=copy, unseen=unseen, held=held)
    return _with_labels_checked(stand_in, validation.labels.sample_weight, fitted, True)


def _fit_copy(estimator: Model, rows: Rows, used: Array, rng: np.random.Generator) -> Model:
    copy = clone(estimator).set_params(**{key: draw_seed(rng) for key in unseeded(estimator)})
    X = rows.X if used.all() else take_rows(rows.X, np.flatnonzero(used))
    keywords = {}
    if rows.sample_weight is not None:
        keywords[f"{innermost(copy)[1]}sample_weight"] = rows.sample_weight[used]
    # With routing on, bagging repeats rows instead of weighting them, and prefixes are refused.
    with config_context(enable_metadata_routing=False):
        return copy.fit(X, rows.y[used], **keywords)


def _on_training_rows(
    model: Model, wrapping: Wrapping, rows: Rows, metric: Metric | None
) -> Validation:
    """The ensemble and the rows in its own terms, with nothing yet known to be unseen."""
    whole = Ensemble.from_estimator(model)
    if whole.task != rows.task:
        raise ValueError(f"estimator is for {whole.task}, not {rows.task}")
    X = whole.prepare(wrapping.transform(rows.X))
    weight = np.ones(len(rows.y)) if rows.sample_weight is None else rows.sample_weight
    if whole.classes is None:
        targets = check_target(wrapping.transform_target(rows.y), "regression")
    else:
        check_several_classes(whole.classes)
        targets = encode(rows.y, whole.classes)
        if isinstance(model, list | tuple):
            check_members_share_labels(whole, X, targets, weight)
    if metric is None:  # the default score is the one that the model was fitted for
        weight = _weights_in_fit(model, rows, targets)
    by_median = isinstance(model, AdaBoostRegressor)
    labels, nothing = Agreement(True, targets, weight), np.zeros(len(targets), dtype=bool)
    return Validation(
        whole, X, targets, weight, None, nothing, labels, rows.groups, metric, wrapping, by_median
    )


def _weights_in_fit(model: Model, rows: Rows, targets: Array) -> Array:
    weight = np.ones(len(targets)) if rows.sample_weight is None else rows.sample_weight
    if rows.task == "regression":
        return weight
    return np.asarray(weight * class_weights(model, rows.y, targets, weight))


def _with_labels_checked(
    validation: Validation, weight: Array, model: Model, fitted_here: bool
) -> Validation:
    """Compare the labels with the ensemble's most honest output, before they teach anything."""
    whole, targets, unseen = validation.whole, validation.targets, validation.unseen
    if unseen is None:
        unseen = np.broadcast_to(True, (len(whole), len(targets)))
    candidates = np.flatnonzero(weight * unseen.any(axis=0))
    compared = np.sort(np.random.default_rng(0).permutation(candidates)[:_MAX_COMPARED_ROWS])
    X, given = take_rows(validation.X, compared), (targets[compared], weight[compared])
    fitted_apart = whole.classes is None and isinstance(model, list | tuple | VotingRegressor)
    if fitted_apart and members_agree((own[:, 0] for own in whole.outputs(X)), *given):
        return replace(validation, labels=Agreement(True, targets, weight))
    output = validation.output(X, unseen[:, compared])
    if whole.classes is None:
        found = check_agreement(output[:, 0], *given, fitted_spread(whole), fitted_here)
    else:
        found = check_agreement(output, *given)

    # What was found on the compared rows is carried over to all of them.
    if whole.classes is not None and found.comparable:
        had, needed = (
            np.bincount(given[0], w, whole.n_outputs) for w in (given[1], found.sample_weight)
        )
        weight = weight * np.divide(needed, had, out=np.ones(len(had)), where=had > 0)[targets]
    elif not found.agrees:
        output = validation.output(validation.X, np.broadcast_to(True, unseen.shape))
        targets = output[:, 0] if whole.classes is None else output.argmax(axis=1)
    labels = found._replace(targets=targets, sample_weight=weight)
    scored_against = validation.targets if found.comparable else targets
    return replace(validation, labels=labels, targets=scored_against)
