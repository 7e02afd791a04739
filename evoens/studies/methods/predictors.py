"""What a point stands for: something that predicts on any rows, and says what that cost."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from evoens._types import Array, Model, Table
from evoens.measures import Metric, Objective
from evoens.measures.evaluator import ObjectiveEvaluator, Outputs
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.problems import Problem
from evoens.problems.combining import Combine, outputs_of, predict_on_demand
from evoens.rows.tables import take_rows
from evoens.studies.sources.pools import Fitted
from evoens.studies.sources.source import FittedSource, Source


def predicted_labels(probabilities: Array, threshold: float | None, positive: int) -> Array:
    """The most probable classes, unless a threshold decides on the positive one."""
    if threshold is None:
        return np.asarray(probabilities.argmax(axis=1))
    others = np.where(np.arange(probabilities.shape[1]) == positive, -1, probabilities)
    return np.where(probabilities[:, positive] > threshold, positive, others.argmax(axis=1))


@dataclass(kw_only=True)
class Predictor(ABC):
    """By default its members are the source's. Classes are numbered as in the source."""

    source: Source
    genome: Array | None = None
    threshold: float | None = None
    positive: int = 1  # the class that the threshold is for

    @abstractmethod
    def outputs(self, part: str) -> Outputs:
        """What it does on one part of the rows, as a batch of one."""

    @property
    @abstractmethod
    def weights(self) -> Array:
        """Each member's share; 0 for those that it does not use."""

    @property
    @abstractmethod
    def model(self) -> Model:
        """What predicts from encoded rows; None if there is nothing to apply to any."""

    @property
    def fitted(self) -> Fitted | None:
        """The members, with their encoding of the rows."""
        return self.source.fitted if isinstance(self.source, FittedSource) else None

    @property
    def nodes(self) -> float:
        """The tree nodes of the members that it uses, or NaN."""
        nodes = self.source.nodes
        return np.nan if nodes is None else float(nodes @ (self.weights > 0))

    def pool(self, part: str) -> Pool:
        """The members' predictions, unused members included."""
        return self.source.pool(part)

    def predict(self, part: str) -> Array:
        weights, predictions, *_ = self.outputs(part)
        if predictions is not None:
            return np.asarray(predictions[0])
        pool = self.pool(part)
        # `pool.predict` loops over the members, which for many would cost more than a quick cell.
        is_dense = np.count_nonzero(weights) > max(10, len(pool) / 4)
        if is_dense and pool.stored.dtype == float and not pool.positive_only:
            return np.tensordot(weights[0], pool.stored, axes=1)
        return pool.predict(weights[0])

    def score(self, part: str, objectives: tuple[Objective, ...], loss: Metric) -> Array:
        outputs = self.outputs(part)
        genomes = outputs.weights if self.genome is None else self.genome[None]
        values: Array = self._evaluator(part, objectives, loss).score(outputs, genomes)[0]
        return values

    def _evaluator(
        self, part: str, objectives: tuple[Objective, ...], loss: Metric
    ) -> ObjectiveEvaluator:
        return self.source.evaluator(part, objectives, loss)


@dataclass(kw_only=True)
class WeightedMean(Predictor):
    shares: Array

    def outputs(self, part: str) -> Outputs:
        if self.threshold is None:
            return Outputs(self.shares[None])
        probabilities = self.pool(part).predict(self.shares).round(12)
        labels = predicted_labels(probabilities, self.threshold, self.positive)
        return Outputs(self.shares[None], labels=labels[None])

    @property
    def weights(self) -> Array:
        return self.shares

    @property
    def model(self) -> Model:
        source = self.source
        return source.ensemble.subset(self.shares) if isinstance(source, FittedSource) else None


@dataclass(kw_only=True)
class Combination(Predictor):
    """What a problem's `combine` makes of one genome."""

    problem: Problem
    selected_on: str
    genome: Array

    def outputs(self, part: str) -> Outputs:
        return outputs_of(self.problem.combine, self.genome[None], self.pool(part))

    @cached_property
    def weights(self) -> Array:
        shares: Array = self.outputs(self.selected_on).weights[0]
        return shares

    @property
    def model(self) -> "CombinedModel":
        problem: Any = copy.copy(self.problem)
        vars(problem).pop("_last_evaluator", None)
        problem.pool = copy.copy(problem.pool)
        vars(problem.pool).pop("_dataset", None)  # so that a pickled model holds no features
        calls, source = self.outputs(self.selected_on).calls, self.source
        assert calls is not None
        return CombinedModel(
            problem.combine,
            self.genome,
            problem._order_of_calls(self.genome, calls[0]),
            self.pool(self.selected_on).predictions.mean(axis=1),
            source.ensemble if isinstance(source, FittedSource) else None,
            source.classes,
        )


@dataclass(frozen=True, eq=False, repr=False)
class CombinedModel:
    """A `combine` with its genome and members. Each member sees only the rows that call it."""

    combine: Combine
    genome: Array
    usual_calls: Array  # on the selection rows, or whatever else gives the order of the calls
    placeholders: Array
    members: Ensemble | None  # None for a table of predictions
    classes_: Array | None

    def output(self, ask: Callable[[int, Array], Array], n_rows: int) -> Array:
        """Probabilities or values, given `ask(member, rows)` for the members' own."""
        return predict_on_demand(
            self.combine, self.genome, ask, n_rows, self.usual_calls, self.placeholders
        )

    def predict_proba(self, X: Table) -> Array:
        if self.classes_ is None:
            raise TypeError("a regression model has no probabilities; use predict")
        return self._on_rows(X)

    def predict(self, X: Table) -> Array:
        output = self._on_rows(X)
        return output if self.classes_ is None else self.classes_[output.argmax(axis=1)]

    def _on_rows(self, X: Table) -> Array:
        members = self.members
        assert members is not None

        def ask(member: int, rows: Array) -> Array:
            alone = members.subset(np.arange(len(members)) == member)
            return Pool.from_estimator(alone, take_rows(X, rows), classes=self.classes_).predict()

        return self.output(ask, len(X))


@dataclass(kw_only=True)
class OwnModel(Predictor):
    """A model that a method fitted itself: an estimator, an `Ensemble` or a list of models.

    With `total_nodes`, or if it is no ensemble, it is its own only member.
    """

    own: Fitted
    total_nodes: int | None = None
    _pools: dict[str, Pool] = field(default_factory=dict)

    @cached_property
    def _members(self) -> Ensemble:
        model = self.own.model
        try:
            return Ensemble.from_estimator(model if self.total_nodes is None else [model])
        except TypeError:
            return Ensemble.from_estimator([model])

    @property
    def weights(self) -> Array:
        return self._members.weights

    @property
    def model(self) -> Model:
        return self._members if isinstance(self.own.model, list | tuple) else self.own.model

    @property
    def fitted(self) -> Fitted:
        return self.own

    @cached_property
    def _nodes(self) -> Array | None:
        return self._members.costs if self.total_nodes is None else np.array([self.total_nodes])

    @property
    def nodes(self) -> float:
        return np.nan if self._nodes is None else float(self._nodes @ (self.weights > 0))

    @cached_property
    def _costs(self) -> Array | None:
        """In the units of the source's costs."""
        if self.source.costs_are_nodes:
            return self._nodes
        is_constant = self.own.encoder is None
        total = 0.0 if is_constant else self.source.cost_of(self.model, self.own.X)
        return None if total is None else total * (self.weights > 0) / np.sum(self.weights > 0)

    def pool(self, part: str) -> Pool:
        if part not in self._pools:
            self._pools[part] = self.source.pool_of(self._members, self.own.X, part, self._costs)
        return self._pools[part]

    def outputs(self, part: str) -> Outputs:
        if isinstance(self.model, Ensemble) or len(self.weights) == 1:
            return Outputs(self.weights[None])
        # An estimator answers for itself: AdaBoost, for one, is not the mean of its members.
        if (key := f"whole on {part}") not in self._pools:
            self._pools[key] = self.source.pool_of([self.model], self.own.X, part)
        return Outputs(self.weights[None], self._pools[key].predictions)

    def _evaluator(
        self, part: str, objectives: tuple[Objective, ...], loss: Metric
    ) -> ObjectiveEvaluator:
        needs_whole = any(objective.name == "fidelity" for objective in objectives)
        whole = self.source.pool(part).predict() if needs_whole else None
        return ObjectiveEvaluator(self.pool(part), objectives, loss, whole, reused=False)
