"""Definitions of metrics from users' functions, and from scikit-learn's functions and scorers."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from evoens._types import Array, Direction, Task
from evoens.measures.catalogue import DEFINITIONS
from evoens.measures.definition import (
    Definition,
    MetricSettings,
    ScoreFunction,
    class_scores,
    positive_column,
)
from evoens.measures.labels import LabelMeasure
from evoens.pool import Pool, read_only

Response: TypeAlias = Literal["prediction", "labels", "positive"]
Function: TypeAlias = Callable[..., Any]

# scikit-learn's functions that a named metric equals, and is far quicker than.
_BUILT_IN = {
    "roc_auc_score": "roc_auc",
    "log_loss": "log_loss",
    "accuracy_score": "accuracy",
    "balanced_accuracy_score": "balanced_accuracy",
    "matthews_corrcoef": "mcc",
}
_BUILT_IN_FOR_TWO = {"f1_score": "f1", "precision_score": "precision", "recall_score": "recall"}
_PINBALL = (
    "mean_pinball_loss",
    "d2_pinball_score",
    "mean_absolute_error",
    "d2_absolute_error_score",
)
_READ_PROBABILITIES = ("log_loss", "brier_score_loss", "d2_log_loss_score", "d2_brier_score")


def is_from_sklearn(function: object) -> bool:
    """Whether this is a scikit-learn scorer or metric function, perhaps inside a `partial`."""
    return str(getattr(_innermost(function), "__module__", "")).startswith("sklearn.metrics")


def name_of(function: object) -> str:
    name = getattr(_innermost(function), "__name__", "metric")
    return f"neg_{name}" if getattr(function, "_sign", 1) < 0 else name


def pinball_level(function: object) -> float | None:
    """The quantile that one of scikit-learn's functions, scorers or scorers' names rewards."""
    if isinstance(function, str) and function in metrics.get_scorer_names():
        function = metrics.get_scorer(function)
    if not is_from_sklearn(function) or name_of(_innermost(function)) not in _PINBALL:
        return None
    keywords = getattr(function, "_kwargs", None) or getattr(function, "keywords", {})
    return float(keywords.get("alpha", 0.5))


def define(function: Function, response: Response | None) -> Definition:
    """The definition of a function or scorer. `response` says what a function is to be given."""
    if _is_scorer(function):
        return _of_scorer(function, "max")
    if not is_from_sklearn(function):
        return _of_function(function, response or "prediction", "min")
    name = name_of(function)
    # scikit-learn's convention: scores are maximised, and losses and errors minimised.
    direction: Direction = "max" if name.endswith(("_score", "_corrcoef")) else "min"
    if response is not None:
        return _of_function(function, response, direction)
    is_bare = not isinstance(function, partial)
    if is_bare and name in _BUILT_IN:
        return DEFINITIONS[_BUILT_IN[name]]
    ranks = _innermost(function).__module__.endswith("ranking")
    method = "predict_proba" if ranks or name in _READ_PROBABILITIES else "predict"
    keywords = {}
    if isinstance(function, partial):  # a scorer must see `pos_label` to choose the right column
        keywords, function = function.keywords, function.func
    own = _of_scorer(metrics.make_scorer(function, response_method=method, **keywords), direction)
    if is_bare and name in _BUILT_IN_FOR_TWO:
        built_in = DEFINITIONS[_BUILT_IN_FOR_TWO[name]]
        return built_in._replace(measure=partial(_measure_where_equal, built_in, own))
    return own


def _measure_where_equal(
    built_in: Definition, own: Definition, rows: Pool, settings: MetricSettings
) -> ScoreFunction:
    """scikit-learn's positive class is the label 1, even where that is the first of two."""
    labels = np.asarray(rows.classes).tolist()
    is_equal = settings.positive is not None or (len(labels) == 2 and labels[0] != 1)
    measure = built_in.measure if is_equal else own.measure
    assert measure is not None
    return measure(rows, settings)


def as_number(value: object, source: str) -> float:
    """What a user's function returned, which must be one finite number."""
    number = np.asarray(value)
    if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number):
        shown = "NaN" if number.size == 1 and number != number else repr(number.tolist())[:60]
        raise ValueError(f"{source} must return a finite number, got {shown}")
    return float(number.item())


def _is_scorer(function: object) -> bool:
    return hasattr(function, "_score_func")  # scikit-learn has no public class for them


def _innermost(function: object) -> object:
    while _is_scorer(function) or isinstance(function, partial):
        function = function.func if isinstance(function, partial) else vars(function)["_score_func"]
    return function


def _of_function(function: Function, response: Response, direction: Direction) -> Definition:
    return Definition(
        "A function of the true values and a prediction",
        None if response == "prediction" else "classification",
        direction,
        measure=partial(_measure_function, function, response),
        second_class_only=response != "prediction",
        reads_labels=response == "labels",
    )


def _measure_function(
    function: Function, response: Response, rows: Pool, settings: MetricSettings
) -> ScoreFunction:
    call = partial(_call, settings.name, rows.sample_weight, partial(function, _true_values(rows)))
    column = positive_column(rows, settings)
    if response == "labels" and rows.classes is not None:
        of_labels = partial(_call_on_labels, call, rows.classes)
        return LabelMeasure(of_labels, column, settings.threshold, settings.sign)
    if response == "positive":
        if column is None:
            raise ValueError(
                f"metric {settings.name!r} reads the positive class's probability, and there are "
                f"{rows.n_classes} classes; name one with positive="
            )
        return partial(_call_on_class, call, column)
    return call


def _call_on_labels(call: ScoreFunction, classes: Array, columns: Array) -> float:
    return call(classes[columns])


def _call_on_class(call: ScoreFunction, column: int, prediction: Array) -> float:
    return call(class_scores(prediction, column))


def _true_values(rows: Pool) -> Array:
    return read_only(rows.targets if rows.y is None else rows.y)  # `targets` explains a missing y


def _call(name: str, sample_weight: Array | None, function: Function, prediction: Array) -> float:
    weights = {} if sample_weight is None else {"sample_weight": read_only(sample_weight)}
    try:
        value = function(np.array(prediction), **weights)
    except TypeError as error:
        if "sample_weight" not in str(error):
            if error.__traceback__ and error.__traceback__.tb_next:  # from inside the function
                raise
            raise TypeError(
                f"metric {name!r} is called with y_true and a prediction, and there is no model "
                f"to give it ({error})"
            ) from error
        raise TypeError(
            f"the rows have weights, so metric {name!r} must take a sample_weight argument"
        ) from error
    return as_number(value, f"metric {name!r}")


def _of_scorer(scorer: Function, direction: Direction) -> Definition:
    module = getattr(_innermost(scorer), "__module__", None) or ""
    task: Task | None = None
    if module.startswith("sklearn.metrics"):
        task = "regression" if module.endswith("regression") else "classification"
    reads_labels = task != "regression" and getattr(scorer, "_response_method", "") == "predict"
    measure = partial(_measure_scorer, scorer, reads_labels)
    return Definition(
        "A scikit-learn scorer", task, direction, None, measure, reads_labels, reads_labels
    )


def _measure_scorer(
    scorer: Function, reads_labels: bool, rows: Pool, settings: MetricSettings
) -> ScoreFunction:
    if settings.positive is not None:
        raise ValueError(f"give scikit-learn's {settings.name!r} its positive class as pos_label=")
    call = partial(_call, settings.name, rows.sample_weight, _ScorerCall(scorer, rows))
    if reads_labels and rows.classes is not None:
        return LabelMeasure(
            call, positive_column(rows, settings), settings.threshold, settings.sign
        )
    return call


class _ScorerCall:
    """Calls a scorer on a stand-in model, whose "features" are the prediction itself."""

    def __init__(self, scorer: Function, rows: Pool) -> None:
        self._scorer, self._classes = scorer, rows.classes
        self._y, self._targets = _true_values(rows), read_only(rows.targets)

    def __call__(self, prediction: Array, **weights: Array) -> object:
        if self._classes is None:
            return self._scorer(_Regressor(), prediction, self._y, **weights)
        try:
            return self._scorer(_Classifier(self._classes), prediction, self._y, **weights)
        except ValueError as error:
            if "pos_label" not in str(error):
                raise
        # The default positive label, 1, is none of these: number them, so that it is the second.
        numbered = _Classifier(np.arange(len(self._classes)))
        return self._scorer(numbered, prediction, self._targets, **weights)


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def predict(self, values: Array) -> Array:
        return values


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, classes: Array) -> None:
        self.classes = classes
        self._order = np.argsort(classes)  # scikit-learn expects the columns in sorted order
        self.classes_ = classes[self._order]

    def predict(self, columns: Array) -> Array:
        labels: Array = self.classes[columns]
        return labels

    def predict_proba(self, probabilities: Array) -> Array:
        return probabilities[:, self._order]
