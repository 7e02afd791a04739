"""The models' outputs on the rows of a fit, and how some of those rows become a pool."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from evoens._checks import check_amounts, check_memory
from evoens._indexes import in_member_order
from evoens._options import advice
from evoens._prediction_tables import class_columns
from evoens._predictions import widen
from evoens._targets import check_classes, check_several_classes, check_y, distinct_labels, encode
from evoens._types import Array
from evoens._warning import warn
from evoens.blending.cascades.confidence import MISSING, Answers, Reliability, Shortlists
from evoens.blending.cascades.label_tables import (
    by_model,
    confidence_column,
    label_positions,
    one_column,
    read_answers,
)
from evoens.blending.leaks import doubts
from evoens.blending.sampling import sample_rows
from evoens.blending.scores import Reading
from evoens.blending.tables import read_table
from evoens.blending.thresholds import Thresholds, choose_threshold, score_labels, score_prediction
from evoens.measures import Metric
from evoens.models import Stages
from evoens.pool import Pool, effective_rows
from evoens.problems.cascade_selection import NO_REGRESSION

MOST_DENSE_CLASSES = 32  # with more, labels are shortlisted and their mistakes are not counted


class Part(NamedTuple):
    """Some rows. With shortlists, the pool's classes are their places, and `truth` has the real."""

    pool: Pool
    truth: Pool
    groups: Array | None
    shortlists: Shortlists | None = None

    def sample(self, rows: Array, enough: int, of_a_class: int, rng: np.random.Generator) -> Array:
        """As `sample_rows`, except that a shortlist's rare places are no classes to keep."""
        return sample_rows(self.pool, rows, enough, rng, 0 if self.shortlists else of_a_class)

    def run(self, rule: Stages) -> tuple[Array, Array]:
        """A cascade's probabilities, and the rows that take each of its stages."""

        def ask(member: int, rows: Array) -> Array:
            own = self.pool.stored[member].take(rows, axis=0)
            return widen(own) if own.ndim == 1 else own

        return rule.run(ask, self.pool.n_rows)

    def threshold(self, metric: Metric, prediction: Array) -> Thresholds:
        return None if self.shortlists else choose_threshold(metric, self.truth, prediction)

    def score(self, metric: Metric, prediction: Array, threshold: Thresholds) -> float:
        if self.shortlists and metric.reads_labels:
            return score_labels(metric, self.truth, self.shortlists.most_probable(prediction))
        if self.shortlists:
            prediction = self.shortlists.over_classes(prediction)
        return score_prediction(metric, self.truth, prediction, threshold)


@dataclass(frozen=True)
class ModelOutputs:
    """Each model's probabilities or `Answers`, by name. `truth` has the rows alone."""

    outputs: dict[Any, Array | Answers]
    costs: Array
    truth: Pool
    groups: Array | None = None
    scores: Mapping[Any, Reading] = field(default_factory=dict)  # how some became probabilities

    @property
    def names(self) -> list[Any]:
        return list(self.outputs)

    @property
    def is_shortlisted(self) -> bool:
        are_labels = all(isinstance(own, Answers) for own in self.outputs.values())
        return are_labels and self.truth.n_classes > max(MOST_DENSE_CLASSES, len(self.outputs) + 1)

    def reliabilities(self, rows: Array) -> dict[Any, Reliability]:
        """For each model that gives labels, as these rows show it."""
        truth = self._truth_of(rows)
        row_weights, is_dense = truth.row_shares * effective_rows(truth), not self.is_shortlisted
        return {
            name: Reliability.fit(
                own.take(rows), truth.targets, row_weights, truth.n_classes, is_dense
            )
            for name, own in self.outputs.items()
            if isinstance(own, Answers)
        }

    def part(self, rows: Array, reliabilities: Mapping[Any, Reliability]) -> Part:
        truth = self._truth_of(rows)
        groups = None if self.groups is None else self.groups[rows]
        if self.is_shortlisted:
            pool, shortlists = self._shortlisted(rows, truth, reliabilities)
            return Part(pool, truth, groups, shortlists)
        shape = len(self.outputs), len(rows), *[truth.n_classes] * (truth.n_classes > 2)
        check_memory(f"a pool of shape {shape}", 8 * int(np.prod(shape)))
        stored = np.empty(shape)
        for target, (name, own) in zip(stored, self.outputs.items(), strict=True):
            if isinstance(own, Answers):
                taken = reliabilities[name].probabilities(own.take(rows))
            else:
                taken = own.take(rows, axis=0)
            target[:] = taken[:, 1] if taken.ndim > target.ndim else taken
        pool = truth._with_predictions(stored)
        pool.costs = self.costs
        return Part(pool, truth, groups)

    def _truth_of(self, rows: Array) -> Pool:
        """`take_rows` would make an array of rows by classes."""
        y, classes, weights = self.truth.y, self.truth.classes, self.truth.sample_weight
        assert y is not None
        assert classes is not None
        return rows_alone(y[rows], classes, None if weights is None else weights[rows])

    def _shortlisted(
        self, rows: Array, truth: Pool, reliabilities: Mapping[Any, Reliability]
    ) -> tuple[Pool, Shortlists]:
        n_models, every_row = len(self.outputs), np.arange(len(rows))
        shortlists = Shortlists(len(rows), n_models, truth.n_classes)
        stored = np.empty((n_models, len(rows), n_models + 1))
        for model, (name, own) in enumerate(self.outputs.items()):
            assert isinstance(own, Answers)
            answers = own.take(rows)
            chances = reliabilities[name].chances(answers)
            stored[model] = shortlists.probabilities(model, every_row, answers.labels, chances)
        is_true = shortlists.labels == truth.targets[:, None]
        places = np.where(is_true.any(axis=1), is_true.argmax(axis=1), n_models)
        every_place, weights = np.arange(n_models + 1), truth.sample_weight
        pool = Pool(stored, places, classes=every_place, sample_weight=weights, costs=self.costs)
        return pool, shortlists


def read_outputs(
    predictions: Any,
    confidence: Any,
    y: ArrayLike,
    metric: Metric,
    classes: ArrayLike | None,
    sample_weight: ArrayLike | None,
    costs: Any,
) -> ModelOutputs:
    """Check the arguments of `cascade`. The models that `confidence` names give labels."""
    labels = check_y(y, len(np.atleast_1d(y)), "classification")
    if metric.task == "regression" or (labels.dtype.kind == "f" and (labels % 1).any()):
        raise ValueError(NO_REGRESSION)
    known = distinct_labels(labels)
    if classes is not None:
        known = check_classes(classes, None, np.size(classes))
    check_several_classes(known)
    if confidence is None:
        given, answers, others = None, {}, predictions
    else:
        given = by_model(predictions, len(labels), "predictions")
        columns = _label_columns(given, by_model(confidence, len(labels), "confidence"))
        answers = {name: _all_answers(name, *own, known, labels) for name, own in columns.items()}
        others = {name: own for name, own in given.items() if name not in answers}
        if others and hasattr(predictions, "columns"):  # where a model may have several columns
            others = predictions[list(others)]

    outputs: dict[Any, Array | Answers] = dict(answers)
    scores: Mapping[Any, Reading] = {}
    if given is None or len(given) > len(answers):
        _check_are_no_labels(others, known, len(labels))
        is_open = classes is None and given is None
        settings = {"classes": None if is_open else known, "sample_weight": sample_weight}
        pool, scores, counting = read_table(others, y, None, metric, **settings)
        if pool.classes is None:
            raise ValueError(NO_REGRESSION)
        names = pool.names or list(range(len(pool)))
        _check_no_ranks(scores)
        for doubt in doubts(pool, names, counting):
            warn(doubt)
        outputs |= zip(names, pool.stored, strict=True)
    if given is not None:  # back in the user's order, which a list of costs follows
        column_of = {name: column for column, name in enumerate(given)}
        first_columns = {
            name: column_of.get(name, column_of.get(class_columns(name, known)[-1], 0))
            for name in outputs
        }
        outputs = dict(sorted(outputs.items(), key=lambda pair: first_columns[pair[0]]))

    prices = in_member_order("costs", costs, list(outputs), allow_others=True)
    prices = (
        np.ones(len(outputs)) if costs is None else check_amounts("costs", prices, len(outputs))
    )
    return ModelOutputs(outputs, prices, rows_alone(labels, known, sample_weight), scores=scores)


def rows_alone(y: Array, classes: Array, sample_weight: ArrayLike | None) -> Pool:
    """A pool of these rows whose one member is never read, and so is small with any classes."""
    remedy = advice("; if it is a further class, list them all in", "classes")
    targets = encode(y, classes, "y", remedy)
    rows = Pool(np.zeros((1, len(y))), targets, task="regression", sample_weight=sample_weight)
    rows.task, rows.classes, rows.y, rows._targets = "classification", classes, y, targets
    return rows._with_predictions(np.broadcast_to(False, (1, len(y), len(classes))))


def _label_columns(
    predictions: dict[Any, Any], confidence: dict[Any, Any]
) -> dict[Any, tuple[Array, Array]]:
    """The labels and the confidences of each model that has the second."""
    if list(confidence) == list(range(len(predictions))) and set(confidence) != set(predictions):
        confidence = dict(zip(predictions, confidence.values(), strict=True))  # an array's
    if strangers := [name for name in confidence if name not in predictions]:
        raise ValueError(
            f"confidence has a column for {strangers[0]!r}, which is none of the models "
            f"{list(predictions)!r:.200}"
        )
    labels = {name: one_column(name, predictions[name], "label") for name in confidence}
    return {
        name: (own, confidence_column(name, confidence[name], len(own)))
        for name, own in labels.items()
    }


def _all_answers(name: Any, labels: Array, confidence: Array, classes: Array, y: Array) -> Answers:
    if len(labels) != len(y):
        raise ValueError(f"model {name!r} has {len(labels):,} labels, and y has {len(y):,}")
    answers = read_answers(name, labels, confidence, classes)
    if (is_missing := answers.labels == MISSING).any():
        raise ValueError(
            f"a fit needs every model's answer for every row, and {name!r} lacks a label or a "
            f"confidence in {is_missing.sum():,}, the first being row {is_missing.argmax()}"
        )
    return answers


def _check_are_no_labels(predictions: Any, classes: Array, n_rows: int) -> None:
    """Labels would be misread as values or scores. Those of 0 and 1 are probabilities too."""
    if set(classes.tolist()) <= {0, 1}:
        return
    columns: dict[Any, Any] = {}
    with suppress(ValueError):  # any other fault is named later
        columns = by_model(predictions, n_rows, "predictions")
    for name, own in columns.items():
        column = np.asarray(own)
        may_be_labels = column.ndim == 1 and (label_positions(column, classes) >= 0).all()
        if may_be_labels and (column.dtype.kind in "OU" or column.max() > 1):
            raise ValueError(
                f"model {name!r} gives labels, and a cascade must know how sure it is of each"
                + (advice("; give that with", "confidence") or f", in a column {name}_confidence")
            )


def _check_no_ranks(scores: Mapping[Any, Reading]) -> None:
    for name, reading in scores.items():
        if reading == "ranks":
            raise ValueError(
                f"model {name!r} gives ranks, which need its prediction for every row; a cascade "
                "needs its scores or probabilities"
            )
