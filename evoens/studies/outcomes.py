"""One model that a method made: as the study scores it, and as a user's measure sees it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from evoens._checks import check_name
from evoens._types import Array, Model
from evoens.datasets import Dataset
from evoens.measures import Metric, Objective
from evoens.measures.evaluator import ObjectiveEvaluator
from evoens.measures.objectives import metric_of
from evoens.models import Ensemble
from evoens.pool import Pool
from evoens.strategies import Result
from evoens.studies.pools import Members
from evoens.studies.splits import PARTS
from evoens.studies.trials import Trial


def predicted_labels(probabilities: Array, threshold: float | None, positive: int) -> Array:
    """The most probable classes, unless a threshold decides on the positive one."""
    if threshold is None:
        return np.asarray(probabilities.argmax(axis=1))
    others = np.where(np.arange(probabilities.shape[1]) == positive, -1, probabilities)
    return np.where(probabilities[:, positive] > threshold, positive, others.argmax(axis=1))


@dataclass
class Answer:
    """Weights over the shared pool, or over members of the method's own."""

    trial: Trial
    weights: Array
    own: Members | None = None
    estimator: Model = None  # that the own members came from, and that predicts for them
    own_costs: Array | None = None  # where the own members cannot say
    genome: Array | None = None
    threshold: float | None = None
    positive: int = 1  # the class that the threshold is for
    _pools: dict[tuple[str, bool], Pool] = field(default_factory=dict, init=False)

    @classmethod
    def of_model(cls, trial: Trial, fitted: Members, nodes: int | None = None) -> Self:
        """For a fitted model. One that is no ensemble is its own only member, of `nodes` nodes."""
        model = fitted.model
        try:
            members = Ensemble.from_estimator(model if nodes is None else [model])
        except TypeError:
            members = Ensemble.from_estimator([model])
        estimator = None if isinstance(model, Ensemble | list | tuple) else model
        costs = None if nodes is None else np.array([nodes])
        return cls(trial, members.weights, fitted._replace(model=members), estimator, costs)

    @property
    def model(self) -> Model:
        if self.own is not None:
            return self.own.model if self.estimator is None else self.estimator
        if self.trial.dataset.predictions is not None:
            return None
        return self.trial.ensemble.subset(self.weights)

    @property
    def nodes(self) -> float:
        """The summed cost of the members kept, or NaN if they have none."""
        costs = self.pool("test").costs
        return np.nan if costs is None else float(costs[self.weights > 0].sum())

    def pool(self, part: str) -> Pool:
        """The members' predictions, dropped members included."""
        if self.own is None:
            return self.trial.pool(part)
        if (part, False) not in self._pools:
            pool = self.trial.pool_of(self.own.model, self.own.X, part, self.own_costs)
            self._pools[part, False] = pool
        return self._pools[part, False]

    def predicting(self, part: str) -> tuple[Pool, Array]:
        """A pool and weights that predict as the model does."""
        if self.own is None or self.estimator is None or len(self.weights) == 1:
            return self.pool(part), self.weights
        # An estimator answers for itself: AdaBoost, for one, is not the mean of its members.
        if (part, True) not in self._pools:
            self._pools[part, True] = self.trial.pool_of([self.estimator], self.own.X, part)
        return self._pools[part, True], np.ones(1)

    def score(self, part: str, objectives: Sequence[Objective], loss: Metric) -> Array:
        return np.array([self._score(part, objective, loss) for objective in objectives])

    def _score(self, part: str, objective: Objective, loss: Metric) -> float:
        metric, built_in = metric_of(objective), objective.function is None and objective.name
        pool, weights = self.pool(part), self.weights
        if metric is not None or built_in in ("error", "fidelity"):
            pool, weights = self.predicting(part)
        if metric is not None and metric.reads_labels and self.threshold is not None:
            labels = predicted_labels(pool.predict(weights), self.threshold, self.positive)
            return metric(pool.targets, np.eye(pool.n_classes)[labels], classes=pool.classes)
        whole = self.trial.pool(part).predict() if built_in == "fidelity" else None
        genome = self.weights if self.genome is None else self.genome
        evaluator = ObjectiveEvaluator(pool, [objective], loss, whole, reused=False)
        return float(evaluator.values(weights[None], genome[None]).item())


class Outcome:
    """What a method made in one cell. A study's own measures are functions of this.

    Everything that it hands out is a copy or read-only, so a measure cannot change a result.

    Parameters
    ----------
    answer : object
        The study's record of the model. A study makes outcomes; you only read them.
    result : Result or None
        The result of the method's search.
    make_problem : callable
        Returns the problem that was searched, or None.

    Attributes
    ----------
    weights : ndarray of shape (members,)
        The weight of each member of ``pool(part)``; 0 means dropped.
    result : Result or None
        The result of the method's search, if it made one. For a measure that is added to a
        finished study, it holds the stored points and no history.
    genome : ndarray or None
        The genome chosen, if the method has genomes.
    threshold : float or None
        The threshold on the positive class's probability, if the method found one.

    Examples
    --------
    >>> from evoens.studies import compare
    >>> def test_rows(outcome):
    ...     return len(outcome.rows("test"))
    >>> compare(methods=["prior"], repeats=1, measures=[test_rows])["test_rows"].tolist()
    [142.0]
    """

    def __init__(
        self, answer: Answer, result: Result | None, make_problem: Callable[[], Any]
    ) -> None:
        self._answer, self._trial, self._make_problem = answer, answer.trial, make_problem
        self.weights, self.genome = answer.weights.copy(), deepcopy(answer.genome)
        self.threshold = answer.threshold
        self.result = result and replace(
            result, genomes=result.genomes.copy(), values=result.values.copy()
        )

    @property
    def problem(self) -> Any:
        """The problem that the method searched.

        Returns
        -------
        Problem or None
            None unless the method is a search or a strategy.
        """
        return self._make_problem()

    @cached_property
    def dataset(self) -> Dataset:
        """The data as they were read.

        Returns
        -------
        Dataset
            A copy of the whole data set.
        """
        return deepcopy(self._trial.dataset)

    @cached_property
    def model(self) -> Model:
        """The model, which takes rows as `data` encodes them.

        Returns
        -------
        estimator, Ensemble or None
            A copy of the fitted model; None if the data set is a table of predictions.
        """
        return deepcopy(self._answer.model)

    def rows(self, part: str) -> Array:
        """Say which rows of the data set are in a part of the split.

        Parameters
        ----------
        part : {"training", "validation", "test"}
            The part.

        Returns
        -------
        ndarray of int
            The row numbers, in ascending order.
        """
        check_name("part", part, PARTS)
        return self._trial.rows[part].copy()

    def data(self, part: str) -> tuple[Array, Array]:
        """Give a part's rows, encoded as `model` expects them.

        Parameters
        ----------
        part : {"training", "validation", "test"}
            The part.

        Returns
        -------
        X : ndarray of shape (rows, encoded columns)
            The features.
        y : ndarray of shape (rows,)
            The targets. Classes are numbered from 0, and a positive class is 1.
        """
        rows = self.rows(part)
        return (self._answer.own or self._trial.fitted).X[rows], self._trial.y[rows]

    def pool(self, part: str) -> Pool:
        """Give the members' predictions on a part, dropped members included.

        Parameters
        ----------
        part : {"training", "validation", "test", "out_of_bag"}
            The part. Only the shared pool has out-of-bag rows.

        Returns
        -------
        Pool
            A read-only pool.
        """
        check_name("part", part, PARTS if self._answer.own else (*PARTS, "out_of_bag"))
        return self._answer.pool(part).read_only()

    def rng(self) -> np.random.Generator:
        """Make a generator for a measure's own draws.

        Returns
        -------
        numpy.random.Generator
            A new one, in the same state for every method of a repeat.
        """
        return self._trial.rng("measures")
