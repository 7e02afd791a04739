"""An ensemble as a plain scikit-learn model."""

import copy
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Bunch

from evoens._types import Array, Model

if TYPE_CHECKING:
    from evoens.models.ensemble import Ensemble

MOST_REPEATS = 1000  # of one tree, to stand in for a larger weight


def export(ensemble: "Ensemble") -> Model:
    ensemble = ensemble.subset(ensemble.weights)
    if not ensemble.all_trees:
        return _voting(ensemble, [_stand_alone(ensemble, i) for i in range(len(ensemble))])
    trees, repeats = ensemble.plain_trees().models, _repeats(ensemble.weights)
    if repeats is not None:
        return _forest(ensemble, [trees[i] for i in np.arange(len(trees)).repeat(repeats)])
    if ensemble.classes is None:
        for tree, weight in zip(trees, ensemble.weights, strict=True):
            tree.tree_.value[:] *= weight * len(trees)
        return _forest(ensemble, trees)
    if ensemble.is_forest:
        raise ValueError(
            "these trees cannot become a RandomForestClassifier exactly: their weights are not in "
            "whole-number ratios, and leaves scaled by a weight are no longer probabilities. "
            "Use a method that gives equal weights, or refit=True"
        )
    return _voting(ensemble, [_on_columns(ensemble, tree, None) for tree in trees])


def _repeats(weights: Array) -> Array | None:
    """The smallest whole numbers in the ratios of the weights, if there are modest ones."""
    for most in range(1, MOST_REPEATS + 1):
        counts = weights / weights.max() * most
        if np.allclose(counts, counts.round(), rtol=1e-12, atol=0):
            return np.asarray(counts.round(), dtype=int)
    return None


def _forest(ensemble: "Ensemble", trees: list[Model]) -> Model:
    cls = RandomForestRegressor if ensemble.classes is None else RandomForestClassifier
    forest = cls(n_estimators=len(trees))
    forest.estimator_, forest.estimators_, forest.n_outputs_ = forest.estimator, trees, 1
    forest.n_features_in_ = ensemble.n_features
    if ensemble.feature_names is not None:
        forest.feature_names_in_ = ensemble.feature_names
    if ensemble.classes is not None:
        forest.classes_, forest.n_classes_ = ensemble.classes, len(ensemble.classes)
    return forest


def _voting(ensemble: "Ensemble", models: list[Model]) -> Model:
    named = [(f"member_{i}", model) for i, model in enumerate(models)]
    weights = (ensemble.weights / ensemble.weights.max()).tolist()
    if ensemble.classes is None:
        voting = VotingRegressor(named, weights=weights)
    else:
        voting = VotingClassifier(named, voting="soft", weights=weights)
        voting.le_, voting.classes_ = LabelEncoder().fit(ensemble.classes), ensemble.classes
    voting.estimators_, voting.named_estimators_ = models, Bunch(**dict(named))
    return voting


def _stand_alone(ensemble: "Ensemble", i: int) -> Model:
    member, reason = ensemble.members[i], None
    parts = [member.model, *getattr(member.model, "get_params", dict)().values()]
    if any(type(part).__module__.startswith("evoens") for part in parts):
        reason = "is or holds an evoens model; export that first"
    elif member.votes:
        reason = "gives labels, and a soft vote averages probabilities"
    elif member.columns is not None and list(member.columns) != list(range(ensemble.n_outputs)):
        reason = "does not know every class, which a VotingClassifier requires"
    if reason:
        name = type(member.model).__name__
        raise ValueError(f"no scikit-learn model is exactly this one: member {i} ({name}) {reason}")
    model = copy.deepcopy(member.model)
    return _on_columns(ensemble, model, member.features) if ensemble.takes_arrays else model


def _on_columns(ensemble: "Ensemble", model: Model, features: Array | None) -> Model:
    """The model behind a step that hands it its own columns of X, as a bare array."""
    assert ensemble.n_features is not None
    columns = list(range(ensemble.n_features)) if features is None else features.tolist()
    step = ColumnTransformer([("columns", "passthrough", columns)])
    example = np.zeros((1, ensemble.n_features))
    if ensemble.feature_names is not None:
        example = pd.DataFrame(example, columns=ensemble.feature_names)
    return make_pipeline(step.fit(example), model)
