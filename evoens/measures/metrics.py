"""`Metric`: the one way in which a prediction is scored against the truth."""

from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer, get_scorer_names

from evoens._checks import check_name
from evoens._indexes import check_same_index
from evoens._options import advice
from evoens._predictions import widen
from evoens._targets import check_y, distinct_labels
from evoens._types import Array, Direction, Task
from evoens.measures import foreign
from evoens.measures.catalogue import ALIASES, DEFINITIONS, split_level
from evoens.measures.definition import Definition, MetricSettings, ScoreFunction
from evoens.measures.labels import LabelMeasure, Threshold, are_probabilities, as_probabilities
from evoens.measures.scorers import PredictionScorer, Scorer, speed_up
from evoens.pool import Pool

MetricLike: TypeAlias = "Metric | str | Callable[..., Any]"

_NAMES = (*DEFINITIONS, "quantile@0.9")  # as an error lists them


class Metric:
    """A score of a prediction against the true values, and the direction in which it improves.

    Wherever one is taken, so is its bare name. Call it on the true values and a prediction, which
    for a metric of labels may be the labels. In a named metric, a ratio of 0/0 is 0.

    Parameters
    ----------
    function : str, callable or Metric
        A name in `METRICS`, or one with a level, as in "quantile@0.9"; a function
        ``function(y_true, prediction)``; one of scikit-learn's metric functions; a scikit-learn
        scorer, or its name; or a metric to copy with changes. A scorer keeps its sign, and its
        ``pos_label`` if that is a label. If the rows have weights, a function is also given
        ``sample_weight=``.
    direction : {"min", "max"}, optional
        Whether lower or higher is better. It is known for all but your own functions, where the
        default is "min".
    name : str, optional
        What tables and results call it; by default the function's name.
    response : {"prediction", "labels", "positive"}, optional
        What your function is given. "prediction", the default, is the probabilities of shape
        (rows, classes), or the values in regression. "labels" is the predicted labels, and
        "positive" the positive class's probabilities.
    threshold : float or "best", optional
        For a metric of labels and two classes: a row is called positive if that class's
        probability is above this. "best" takes the best threshold for each prediction, on the
        rows that it is scored on. By default the most probable class is predicted.
    positive : label, optional
        The positive class, by default the second of two. With more classes and none named,
        metrics that need one are averaged over the classes in `y_true`, and for metrics of labels
        also those predicted.

    Examples
    --------
    >>> from evoens import Metric
    >>> y, probability = ["no", "no", "yes", "yes"], [0.1, 0.4, 0.35, 0.8]
    >>> Metric("roc_auc")(y, probability)
    0.75
    >>> def found(y_true, labels):
    ...     return ((y_true == "yes") & (labels == "yes")).sum()
    >>> Metric(found, "max", response="labels", threshold=0.3)(y, probability)
    2.0
    """

    name: str
    direction: Direction = "min"
    response: foreign.Response | None = None
    threshold: Threshold = None
    positive: object = None
    eps: float = 1e-15  # this and the next are what a `Loss` can set
    quantile: float = 0.5
    _function: str | Callable[..., Any] | None = None  # None if the name says it

    def __init__(
        self,
        function: MetricLike,
        direction: Direction | None = None,
        name: str | None = None,
        *,
        response: foreign.Response | None = None,
        threshold: Threshold = None,
        positive: object = None,
    ) -> None:
        if isinstance(function, Metric):
            vars(self).update(vars(function), _function=function.function)
        elif isinstance(function, str) or callable(function):
            self._function = function
            self.name = function if isinstance(function, str) else foreign.name_of(function)
            if isinstance(function, str) and (level := split_level(function)[1]):
                self.quantile = level
        else:
            raise TypeError(
                f"a metric must be a name, a function or a scorer, got {function!r:.60}"
            )
        if response is not None:
            check_name("response", response, ("prediction", "labels", "positive"))
            if isinstance(self.function, str):
                raise ValueError(f"response is for functions; {self.name!r} knows what it reads")
            self.response = response
        self.name = name or self.name
        self.direction = self._check_direction(direction, function)
        self.threshold = self.threshold if threshold is None else self._check_threshold(threshold)
        self.positive = self.positive if positive is None else positive

    def _check_direction(self, direction: Direction | None, source: MetricLike) -> Direction:
        known = source.direction if isinstance(source, Metric) else self._definition.direction
        if direction is None:
            return known
        check_name("direction", direction, ("min", "max"))
        if direction != known and isinstance(self.function, str):
            raise ValueError(f"the direction of {self.function!r} is {known!r}, not {direction!r}")
        return direction

    def _check_threshold(self, threshold: Threshold) -> Threshold:
        if not self.reads_labels:
            raise ValueError(f"metric {self.name!r} does not read labels, so it has no threshold")
        # A best threshold lies just below 0 if even rows of probability 0 are called positive.
        if threshold != "best" and not (isinstance(threshold, Real) and -1e-6 < threshold <= 1):
            raise ValueError(f"threshold must be from 0 to 1, or 'best', got {threshold!r}")
        return threshold

    @property
    def function(self) -> str | Callable[..., Any]:
        """The name, function or scorer that the metric was made from."""
        return self.name if self._function is None else self._function

    @property
    def summary(self) -> str:
        """What it measures, in one line."""
        return self._definition.summary

    @property
    def sign(self) -> float:
        """What to multiply values by so that lower is better: 1 or -1."""
        return 1.0 if self.direction == "min" else -1.0

    @property
    def task(self) -> Task | None:
        """The task that it applies to, or None if it may be either."""
        return self._definition.task

    @property
    def reads_labels(self) -> bool:
        """Whether it scores predicted labels, and so has a threshold for two classes."""
        return self._definition.reads_labels

    @property
    def has_ambiguity(self) -> bool:
        """Whether it is one of the `LOSSES`, which `decompose` can split."""
        return self._definition.has_ambiguity

    def __call__(
        self,
        y_true: ArrayLike,
        prediction: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> float:
        """Score one prediction. The arguments are those of `best_threshold`.

        A metric of labels also takes the predicted labels themselves.
        """
        return self._bind_for(y_true, prediction, sample_weight, classes)(prediction)

    def best_threshold(
        self,
        y_true: ArrayLike,
        prediction: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> float:
        """Find the threshold at which a metric of labels scores best, for two classes.

        Named metrics try every threshold, and functions up to 200.

        Parameters
        ----------
        y_true : array of shape (rows,)
            The true labels.
        prediction : array of shape (rows, classes) or (rows,)
            The probabilities of the classes, or those of the second of two.
        sample_weight : array of shape (rows,), optional
            The weight of each row.
        classes : array, optional
            The label of each column; by default the sorted labels in `y_true`.

        Returns
        -------
        float
            Midway between the probabilities on either side. Of equals, the one nearest a half.

        Examples
        --------
        >>> from evoens import Metric
        >>> Metric("f1").best_threshold([0, 0, 1, 1], [0.0, 0.125, 0.375, 0.75])
        0.25
        """
        bound = self._bind_for(y_true, prediction, sample_weight, classes)
        return bound.best_threshold(prediction)

    def bind(
        self,
        y_true: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> "BoundMetric":
        """Prepare to score many predictions on the same rows.

        Parameters
        ----------
        y_true : array of shape (rows,)
            The true labels or values.
        sample_weight : array of shape (rows,), optional
            The weight of each row.
        classes : array, optional
            The label of each column; by default the sorted labels in `y_true`. Without it, a
            function that may serve either task takes a `y_true` of floats for regression.

        Returns
        -------
        callable
            Gives the value of a prediction. Its ``best_threshold(prediction)`` gives that.
        """
        regression = classes is None and np.asarray(y_true).dtype.kind == "f"
        task = self.task or ("regression" if regression else "classification")
        return BoundMetric(self, _rows(y_true, task, sample_weight, classes))

    def _bind_for(
        self,
        y_true: ArrayLike,
        prediction: ArrayLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None,
    ) -> "BoundMetric":
        numbers = np.asarray(y_true).dtype.kind in "iuf"
        regression = numbers and classes is None and np.ndim(prediction) == 1
        task = self.task or ("regression" if regression else "classification")
        return BoundMetric(self, _rows(y_true, task, sample_weight, classes))

    @property
    def _definition(self) -> Definition:
        if self._function is None:
            return DEFINITIONS[split_level(self.name)[0]]
        function = self._function
        if not isinstance(function, str):
            return foreign.define(function, self.response)
        function = split_level(function)[0]
        if function in DEFINITIONS or function in ALIASES:
            return DEFINITIONS[ALIASES.get(function, function)]
        if function not in get_scorer_names():
            check_name("metric", function, _NAMES)
        return foreign.define(get_scorer(function), None)

    @property
    def _settings(self) -> MetricSettings:
        return MetricSettings(
            self.name, self.sign, self.threshold, self.positive, self.eps, self.quantile
        )

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Metric)
            and self._settings == other._settings
            and (self.function, self.response) == (other.function, other.response)
        )

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        shown = ("direction", "response", "threshold", "positive", "eps", "quantile")
        settings = [
            f"{key}={vars(self)[key]!r}" for key in shown if vars(self).get(key) is not None
        ]
        return f"Metric({self.name!r}, {', '.join(settings)})"


METRICS = {name: Metric(name) for name in DEFINITIONS}


class BoundMetric:
    """A metric on the rows of a pool, which scores one prediction at a time."""

    def __init__(self, metric: Metric, rows: Pool) -> None:
        definition = metric._definition
        self.metric, self._rows = metric, rows
        self._reads_labels = definition.reads_labels and rows.classes is not None
        self._second_class_only = rows.n_classes == 2 and definition.second_class_only
        self._measure = None if definition.measure is None else _make_measure(metric, rows)

    def __call__(self, prediction: ArrayLike) -> float:
        values = self._check(prediction)
        if self._measure is None:
            if self._rows.n_classes and not are_probabilities(values):
                raise ValueError(f"metric {self.metric.name!r} needs probabilities, from 0 to 1")
            alone = self._rows._with_predictions(values[None])
            return float(bind_to_pool(self.metric, alone).member_errors[0])
        return self._measure(self._as_measured(values))

    def best_threshold(self, prediction: ArrayLike) -> float:
        if not isinstance(self._measure, LabelMeasure) or self._rows.n_classes != 2:
            raise ValueError(
                f"a threshold needs two classes and a metric of labels, got {self.metric.name!r} "
                f"and {self._rows.n_classes} classes"
            )
        return self._measure.best_threshold(self._as_measured(self._check(prediction)))

    def _as_measured(self, values: Array) -> Array:
        if self._second_class_only:
            return values if values.ndim == 1 else values[:, 1]
        return widen(values) if self._rows.n_classes and values.ndim == 1 else values

    def _check(self, prediction: ArrayLike) -> Array:
        check_same_index(y_true=self._rows._index, prediction=prediction)
        values = np.asarray(prediction)
        if self._reads_labels and values.ndim == 1:
            values = as_probabilities(values, np.asarray(self._rows.classes))
        values = np.ascontiguousarray(values, dtype=float)
        n_rows, n_classes = self._rows.n_rows, self._rows.n_classes
        shape = (n_rows, n_classes) if n_classes else (n_rows,)
        if values.shape != shape and not (n_classes == 2 and values.shape == (n_rows,)):
            remedy = advice("; if y_true lacks a class, name them all with", "classes")
            raise ValueError(
                f"prediction must have shape {shape}, got {values.shape}{remedy * bool(n_classes)}"
            )
        if not np.isfinite(values).all():
            raise ValueError("prediction holds NaN or infinity")
        return values


def check_metric(metric: MetricLike, task: Task | None = None, argument: str = "metric") -> Metric:
    """Anything that stands for a metric as a `Metric`, if it applies to the task."""
    if isinstance(metric, str) and not is_metric_name(metric):
        check_name(argument, metric, _NAMES)
    checked = metric if isinstance(metric, Metric) else Metric(metric)
    if task is not None and checked._definition.task not in (None, task):
        names = ", ".join(name for name, entry in DEFINITIONS.items() if entry.task == task)
        raise ValueError(
            f"{argument} {checked.name!r} does not apply to {task}; choose from {names}"
        )
    return checked


def is_metric_name(name: str) -> bool:
    return split_level(name)[0] in DEFINITIONS or name in ALIASES or name in get_scorer_names()


def bind_to_pool(metric: Metric, pool: Pool, reused: bool = False) -> Scorer:
    """A scorer of the metric's own values, for combinations of the pool's members.

    `reused` says that enough combinations will be scored to repay a costly preparation.
    """
    definition = metric._definition
    if definition.task != pool.task:
        check_metric(metric, pool.task)
    if definition.scorer is not None:
        scorer = definition.scorer(pool, metric._settings)
        return speed_up(scorer) if reused else scorer
    compiled = definition.compiled_measure if reused else None
    measure = compiled(pool, metric._settings) if compiled else _make_measure(metric, pool)
    if pool.n_classes == 2 and definition.second_class_only:
        return PredictionScorer(pool.positive, measure)
    if pool.positive_only:  # and the measure reads both classes
        return PredictionScorer(pool.stored, lambda positive: measure(widen(positive)))
    return PredictionScorer(pool.stored, measure)


def _make_measure(metric: Metric, rows: Pool) -> ScoreFunction:
    if metric.threshold is not None and rows.n_classes != 2:
        raise ValueError(f"a threshold needs two classes, and there are {rows.n_classes}")
    measure = metric._definition.measure
    assert measure is not None
    return measure(rows, metric._settings)


def _rows(
    y_true: ArrayLike, task: Task, sample_weight: ArrayLike | None, classes: ArrayLike | None
) -> Pool:
    """A pool that holds these rows, with one member that is never read."""
    check_same_index(y_true=y_true, sample_weight=sample_weight)
    y = check_y(y_true, len(np.atleast_1d(y_true)), task)
    if not len(y):
        raise ValueError("y_true has no rows")
    if task == "regression":
        return Pool(np.zeros((1, len(y))), y_true, task=task, sample_weight=sample_weight)
    labels = distinct_labels(y) if classes is None else np.asarray(classes)
    if len(labels) < 2:
        raise ValueError("y_true has a single class" + advice("; name them all with", "classes"))
    uniform = np.full((1, len(y), len(labels)), 1 / len(labels))
    return Pool(uniform, y_true, classes=labels, sample_weight=sample_weight)
