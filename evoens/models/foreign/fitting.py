"""Telling whether a model of any library is fitted, and fitting a copy of one."""

from copy import deepcopy

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from evoens._checks import draw_seed, unseeded
from evoens._types import Model
from evoens.models.foreign.boosters import knows_labels_by_position
from evoens.models.foreign.wrappers import innermost, unwrap_frozen
from evoens.rows import Rows


def is_fixed(model: Model) -> bool:
    """Whether a model is frozen, or of a kind that cannot be fitted at all."""
    return isinstance(model, FrozenEstimator) or not hasattr(model, "fit")


def has_been_fitted(model: Model) -> bool:
    """Whether a model is fitted, or needs no fit."""
    if is_fixed(model):
        return True
    if isinstance(model, Pipeline):
        *steps, (_, final) = model.steps
        if isinstance(final, FrozenEstimator):  # which says nothing of the steps before it
            return all(has_been_fitted(step) for _, step in steps if hasattr(step, "transform"))
        return has_been_fitted(final)
    if isinstance(model, FixedThresholdClassifier) and has_been_fitted(model.estimator):
        return True  # it needs no fit of its own
    if callable(getattr(model, "is_fitted", None)):  # CatBoost
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__"):
        return not hasattr(model, "get_params") or any(name.endswith("_") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def can_start_afresh(model: Model) -> bool:
    """Whether a clone of the model can be fitted, and would hold no frozen model."""
    model = unwrap_frozen(model)
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        return False
    if hasattr(model, "_held_models"):  # ours declare those that their parameters hide
        return all(can_start_afresh(each) and not is_fixed(each) for each in model._held_models())
    parts = model.get_params().values()
    return not any(isinstance(part, FrozenEstimator) and hasattr(part, "predict") for part in parts)


def fit_copy(model: Model, rows: Rows, seed: int) -> Model:
    """A clone of the model, fitted on the rows. A seed that its user left open is set."""
    if rows.y is None:
        raise ValueError(
            "estimator is not fitted, so fit requires y to be passed, but the target y is None"
        )
    rng, model = np.random.default_rng(seed), unwrap_frozen(model)
    try:
        copy = clone(model)
    except RuntimeError:  # CatBoost with cat_features breaks a rule on which clone insists
        copy = deepcopy(model)
    if seeds := {key: draw_seed(rng) for key in unseeded(copy)}:
        copy.set_params(**seeds)
    is_search = hasattr(copy, "refit") and hasattr(copy, "estimator")
    final, prefix = innermost(copy.estimator if is_search else copy)
    extra = {}
    if rows.sample_weight is not None:
        extra[f"{prefix}sample_weight"] = rows.sample_weight
    if rows.groups is not None and _splits_by_group(copy):
        extra["groups"] = rows.groups
    y = rows.y
    if knows_labels_by_position(final):
        y = np.unique(y, return_inverse=True)[1]
    with config_context(enable_metadata_routing=False):
        copy.fit(rows.X, y, **extra)
    return copy


def _splits_by_group(model: Model) -> bool:
    splitter = getattr(model, "cv", None)
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))
