"""The members of a fitted model, and what each one needs to predict."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from evoens._types import Array, Model, Table
from evoens.models.nodes import is_tree

FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BAGGING = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)
VOTING = (ensemble.VotingClassifier, ensemble.VotingRegressor)
ADABOOST = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)


@dataclass(frozen=True, eq=False)
class Member:
    model: Model
    columns: Array | None = None  # where each of the model's classes stands in the ensemble's
    features: Array | None = None  # the columns of X that it sees; None is all
    votes: bool = False  # whether only its predicted label counts

    def select(self, X: Table) -> Table:
        return X if self.features is None else X[:, self.features]

    def predict(self, X: Table, n_classes: int) -> Array:
        """Probabilities over all the ensemble's classes, or values for regression."""
        X = self.select(X)
        if self.columns is None:
            values = np.asarray(self.model.predict(X), dtype=float)
            return values[:, 0] if values.shape[1:] == (1,) else values
        if self.votes:
            labels = np.asarray(self.model.predict(X)).reshape(-1, 1)
            return self._widen(1.0 * (labels == np.asarray(self.model.classes_)), n_classes)
        return self._widen(np.asarray(self.model.predict_proba(X)), n_classes)

    def node_values(self, n_classes: int) -> Array:
        """What a tree predicts at each node: (nodes, classes), or (nodes, 1) for regression."""
        values: Array = self.model.tree_.value[:, 0]
        if self.votes:
            values = np.eye(values.shape[1])[values.argmax(axis=1)]
        return values if self.columns is None else self._widen(values, n_classes)

    def _widen(self, probabilities: Array, n_classes: int) -> Array:
        if np.array_equal(self.columns, np.arange(n_classes)):  # type: ignore[arg-type]
            return probabilities
        wide = np.zeros((len(probabilities), n_classes))
        wide[:, self.columns] = probabilities
        return wide


def thaw(model: Model) -> Model:
    return thaw(model.estimator) if isinstance(model, FrozenEstimator) else model


def take_rows(X: Table, rows: Array) -> Table:
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X.tocsr()[rows] if sparse.issparse(X) else np.asarray(X)[rows]


def count_nodes(model: Model) -> int | None:
    """The nodes of a tree, or of all the trees in a forest or pipeline; None for other models."""
    if isinstance(model, Pipeline):
        return count_nodes(model[-1])
    if hasattr(model, "tree_"):
        return int(model.tree_.node_count)
    inner = getattr(model, "estimators_", [])
    counts = [count_nodes(m) for m in (inner.ravel() if isinstance(inner, np.ndarray) else inner)]
    return sum(n or 0 for n in counts) if counts and None not in counts else None


def read_list(models: list[Model]) -> tuple[list[Member], Array | None]:
    """The members that a list of fitted models makes, and their classes."""
    if not models:
        raise ValueError("estimator is an empty list; a pool needs at least one model")
    models = [thaw(model) for model in models]
    for i, model in enumerate(models):
        _check_fitted(model, f"member {i} of estimator")
    regressors = [_regresses(model) for model in models]
    if all(regressors):
        return [Member(model) for model in models], None
    if any(regressors):
        raise ValueError(
            f"member {regressors.index(True)} of estimator is a regressor, "
            f"and member {regressors.index(False)} a classifier"
        )
    labels = [np.asarray(model.classes_) for model in models]
    classes = np.unique(np.concatenate(labels))
    for i, own in enumerate(labels):
        if not set(own.tolist()) <= set(classes.tolist()):
            raise ValueError(f"member {i} of estimator has numbers as labels, and others have text")
    return [_classifier(model, classes) for model in models], classes


def read_ensemble(model: Model) -> tuple[list[Member], Array | None, Array | None]:
    """The members of a fitted scikit-learn ensemble, its classes and its own member weights."""
    check_poolable(model)
    _check_fitted(model, "estimator")
    if getattr(model, "is_categorical_", None) is not None:
        raise ValueError(
            "estimator uses categorical_features, whose encoding its trees do not share; "
            "encode those columns yourself and fit it on the result"
        )
    models = model.estimators_
    features = getattr(model, "estimators_features_", [None] * len(models))
    weights = None
    if isinstance(model, ADABOOST):
        weights = model.estimator_weights_[: len(models)]
    elif isinstance(model, VOTING) and model.weights is not None:
        pairs = zip(model.weights, model.estimators, strict=True)
        weights = np.array([weight for weight, (_, inner) in pairs if inner != "drop"])
    if is_regressor(model):
        return [Member(m, features=f) for m, f in zip(models, features, strict=True)], None, weights

    votes = isinstance(model, ADABOOST) or getattr(model, "voting", None) == "hard"
    members, labels = [], model.classes_.tolist()
    for inner, seen in zip(models, features, strict=True):
        # Most were fitted on class indices; AdaBoost's and frozen ones know the labels.
        known = model.classes_ if inner.classes_.tolist() == labels else np.arange(len(labels))
        members.append(_classifier(thaw(inner), known, seen, votes))
    return members, model.classes_, weights


def class_weights(model: Model, y: Array, targets: Array) -> Array:
    """The weight that a forest, or the trees of a bagging model, gave to each row's class."""
    model = thaw(model)
    source, labels = (model.estimator_, targets) if isinstance(model, BAGGING) else (model, y)
    setting = getattr(source, "class_weight", None)
    weights: Array = compute_sample_weight(
        "balanced" if isinstance(setting, str) else setting, labels
    )
    return weights


def check_poolable(model: Model) -> None:
    if isinstance(model, FORESTS + BAGGING + VOTING + ADABOOST):
        return
    name = type(model).__name__
    if "GradientBoosting" in name or name.startswith(("XGB", "LGBM", "CatBoost", "Booster")):
        raise TypeError(
            f"estimator is a gradient-boosted model ({name}), not a pool: its trees correct each "
            "other, so none predicts alone. It can be one member of a list of models"
        )
    hint = "; pass its last step, and the rows as its other steps transform them"
    raise TypeError(
        "estimator must be a random forest, extra trees, bagging, voting or AdaBoost model, "
        f"or a list of fitted models, got {name}{hint if isinstance(model, Pipeline) else ''}"
    )


def _classifier(
    model: Model, classes: Array, features: Array | None = None, votes: bool = False
) -> Member:
    columns = np.searchsorted(classes, model.classes_)
    return Member(model, columns, features, votes or not hasattr(model, "predict_proba"))


def _regresses(model: Model) -> bool:
    return getattr(model, "classes_", None) is None


def _check_fitted(model: Model, who: str) -> None:
    if not hasattr(model, "predict"):
        raise TypeError(f"{who} must be a fitted model with predict, got {type(model).__name__}")
    if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise NotFittedError(f"{who} ({type(model).__name__}) is not fitted") from None
    if (is_tree(model) or isinstance(model, FORESTS)) and model.n_outputs_ > 1:
        raise ValueError(f"{who} has {model.n_outputs_} outputs; a pool has one")
