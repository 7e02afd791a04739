"""A blend or a cascade together with its models, as a scikit-learn predictor."""

from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from evoens._predictions import widen
from evoens._types import Array, Model, Table, Task
from evoens.blending.scores import Reading, Scale
from evoens.models.foreign.fitting import fit_copy, has_been_fitted, is_fixed
from evoens.models.foreign.input_columns import column_count, column_names
from evoens.rows import Rows


class BlendLike(Protocol):
    """What these estimators need of a blend or a cascade."""

    @property
    def classes(self) -> Array | None: ...

    def predict(self, predictions: Any) -> Array: ...

    def predict_labels(self, predictions: Any) -> Array: ...

    def _check_model(self, name: Any, model: Model) -> None:
        """Raise now if the model cannot give what was fitted on."""

    def _outputs_of(self, models: Mapping[Any, Model], X: Table) -> Any:
        """What `predict` takes for these rows."""


class _Blended(BaseEstimator):  # type: ignore[misc]
    """`models` are the kept ones, by name. A clone keeps the blend, and `fit` refits the models."""

    def __init__(self, blend: BlendLike, models: dict[Any, Model]) -> None:
        self.blend, self.models = blend, models

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit copies of the models afresh, except frozen ones. The blend's weights stay."""
        task: Task = "regression" if self.blend.classes is None else "classification"
        rows = Rows.checked(X, y, sample_weight, None, task)
        self.models_ = {
            name: model if is_fixed(model) else fit_copy(model, rows, seed=0)
            for name, model in self.models.items()
        }
        return self._check_models()

    def __sklearn_is_fitted__(self) -> bool:
        return all(map(has_been_fitted, self._models.values()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation = True  # the rows go to the models as they are
        return tags

    @property
    def n_features_in_(self) -> int:
        """The number of columns, if a model says."""
        if count := max(map(column_count, self._models.values())):
            return count
        raise AttributeError("n_features_in_")

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if a model says."""
        if names := max(filter(None, map(column_names, self._models.values())), key=len, default=0):
            return np.array(names, dtype=object)
        raise AttributeError("feature_names_in_")

    @property
    def _models(self) -> dict[Any, Model]:
        return dict(vars(self).get("models_", self.models))

    def _check_models(self) -> Self:
        for name, model in self._models.items():
            if not has_been_fitted(model):
                raise NotFittedError(f"model {name!r} ({type(model).__name__}) is not fitted")
            self.blend._check_model(name, model)
        return self

    def _outputs(self, X: Table) -> Any:
        return self.blend._outputs_of(self._models, X)

    def _held_models(self) -> list[Model]:
        return list(self.models.values())


class BlendedRegressor(RegressorMixin, _Blended):  # type: ignore[misc]
    """What `Blend.to_estimator` gives for regression."""

    def predict(self, X: Table) -> Array:
        return self.blend.predict(self._outputs(X))


class BlendedClassifier(ClassifierMixin, _Blended):  # type: ignore[misc]
    """What `to_estimator` gives for classes. `predict` follows the thresholds."""

    @property
    def classes_(self) -> Array:
        """The labels, sorted, as scikit-learn expects the columns of `predict_proba` to be."""
        return np.sort(np.asarray(self.blend.classes))

    def predict(self, X: Table) -> Array:
        return self.blend.predict_labels(self._outputs(X))

    def predict_proba(self, X: Table) -> Array:
        blended = self.blend.predict(self._outputs(X))
        probabilities = widen(blended) if blended.ndim == 1 else blended
        return probabilities[:, np.argsort(np.asarray(self.blend.classes))]


def pick_models(
    models: Mapping[Any, Model], needed: list[Any], scores: Mapping[Any, Reading]
) -> dict[Any, Model]:
    """The user's models of these names, if each can give the scores that were fitted on."""
    if not isinstance(models, Mapping):
        raise TypeError(f"models must be a dict of models by name, got {type(models).__name__}")
    by_text = {str(name): model for name, model in models.items()}
    if absent := [name for name in needed if str(name) not in by_text]:
        raise ValueError(f"this needs the models {absent}, and got {list(models)!r:.200}")
    for name in needed:
        reading = scores.get(name)
        if reading == "ranks":
            raise ValueError(
                f"the blend was fitted on the ranks of {name!r}, which no model can give for "
                "one row; blend its scores instead"
            )
        is_unsigned = isinstance(reading, Scale) and not reading.signed
        if is_unsigned and hasattr(by_text[str(name)], "predict"):
            raise ValueError(
                f"what the fit was given for {name!r} was neither probabilities nor like a "
                "decision_function; give a function of X that returns the same"
            )
    return {name: by_text[str(name)] for name in needed}


def as_estimator(
    blend: BlendLike, models: dict[Any, Model]
) -> BlendedClassifier | BlendedRegressor:
    kind = BlendedRegressor if blend.classes is None else BlendedClassifier
    return kind(blend, models)._check_models()
