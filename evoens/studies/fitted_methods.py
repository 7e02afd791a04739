"""Methods that fit a model of their own: any estimator, and the yardsticks."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator

from evoens import estimators
from evoens._checks import check_name, draw_seed
from evoens._types import Array, Model, Task
from evoens.models import Ensemble
from evoens.studies.description import KeyedError, Method, check_keys, located
from evoens.studies.encoding import Encoder
from evoens.studies.imports import parameters_of, takes_any_keyword
from evoens.studies.methods import Job, Proposal, StudyMethod
from evoens.studies.outcomes import Answer
from evoens.studies.packing import Points
from evoens.studies.pools import LEARNERS, Members, make_estimator, seeded
from evoens.studies.scope import Scope
from evoens.studies.trials import Trial

SIZES_ON_A_FRONT = 8  # few, as each is a fit
_MOST_BOOSTING_ROUNDS, _MOST_BOOSTED_LEAVES = 100, 31  # scikit-learn's defaults


@dataclass(frozen=True, kw_only=True)
class FittedMethod(StudyMethod):
    """A model for each size. It is not stored, as its seed gives the same one again."""

    takes_size: bool = True
    uses_pool: bool = False
    needs_features: bool = True

    @abstractmethod
    def fit(self, job: Job, size: int) -> Answer:
        """The model for a size, which is 0 for none."""

    def propose(self, job: Job) -> Proposal:
        sizes = self.sizes_to_try(job, SIZES_ON_A_FRONT) if self.takes_size else [job.cell.size]
        points = Points(sizes=np.array(sizes))
        for index in range(len(sizes)):
            self.answer(job, points, index)
        # Outside a study of fronts the model is fitted on the selection rows too.
        values = None if self.makes_front else np.full((1, len(self.objectives)), np.nan)
        return Proposal(points, self.objectives, values, None if self.makes_front else 0)

    def answer(self, job: Job, points: Points, index: int) -> Answer:
        assert points.sizes is not None
        size = int(points.sizes[index])
        if size not in job.made:
            with job.global_generators("fit", size):
                job.made[size] = self.fit(job, size)
        answer: Answer = job.made[size]
        return answer

    @property
    def selects(self) -> bool:
        return self.makes_front

    @property
    def fitted_on(self) -> list[str]:
        """Every non-test row, unless a front is to be selected on the validation rows."""
        return ["training" if self.makes_front and self.select_on == "validation" else "non_test"]

    def fitting_rows(self, trial: Trial) -> Array:
        return trial.non_test_rows if "non_test" in self.fitted_on else trial.rows["training"]

    def fit_on_rows(self, job: Job, size: int, estimator: Model) -> Members:
        trial, rows = job.trial, self.fitting_rows(job.trial)
        encoder = Encoder(trial.dataset.X, rows, estimator)
        X = encoder(trial.dataset.X)
        seeded(estimator, job.rng(size)).fit(X[rows], trial.y[rows])
        return Members(estimator, encoder, X)


@dataclass(frozen=True, kw_only=True)
class AnyEstimator(FittedMethod):
    source: Any  # a class or an instance
    size_parameter: str | None = None

    def fit(self, job: Job, size: int) -> Answer:
        sizing = {self.size_parameter: size} if self.size_parameter and size else {}
        estimator = make_estimator(self.source, self.options | sizing, job.trial.dataset.task)
        return Answer.of_model(job.trial, self.fit_on_rows(job, size, estimator))


@dataclass(frozen=True, kw_only=True)
class Prior(FittedMethod):
    def fit(self, job: Job, size: int) -> Answer:
        trial, rows = job.trial, self.fitting_rows(job.trial)
        dummy = DummyRegressor() if trial.classes is None else DummyClassifier()
        X = np.zeros((len(trial.y), 1))
        fitted = Members(dummy.fit(X[rows], trial.y[rows]), None, X)
        return Answer.of_model(trial, fitted, nodes=1 if self.makes_front else None)


def node_budget(trial: Trial, size: int) -> float:
    """The nodes of `size` average members of the pool."""
    costs = trial.pool("test").costs
    assert costs is not None
    return float(size * costs.mean())


@dataclass(frozen=True, kw_only=True)
class Boosted(FittedMethod):
    uses_pool: bool = True

    def fit(self, job: Job, size: int) -> Answer:
        trial = job.trial
        n_outputs = (
            len(trial.classes) if trial.classes is not None and len(trial.classes) > 2 else 1
        )
        nodes = node_budget(trial, size) / n_outputs
        settings = _boosting_settings(nodes, len(self.fitting_rows(trial))) | self.options
        fitted = self.fit_on_rows(job, size, _BOOSTERS[trial.dataset.task](**settings))
        trees = [tree for of_round in fitted.model._predictors for tree in of_round]
        return Answer.of_model(trial, fitted, nodes=sum(len(tree.nodes) for tree in trees))


def _boosting_settings(nodes: float, n_rows: int) -> dict[str, Any]:
    """Settings for at most so many nodes an output, unless a single split is more."""
    # Depth and rounds both grow with the budget, and few rounds need long steps.
    leaves = int(np.clip(round(np.sqrt(nodes) / 3), 2, _MOST_BOOSTED_LEAVES))
    rounds = int(np.clip(nodes // (2 * leaves - 1), 1, _MOST_BOOSTING_ROUNDS))
    return {
        "max_leaf_nodes": leaves,
        "max_iter": rounds,
        "learning_rate": float(np.clip(5 / rounds, 0.1, 0.6)),
        "min_samples_leaf": int(np.clip(n_rows // 20, 2, 20)),
        "l2_regularization": 1.0,
        "early_stopping": False,
    }


@dataclass(frozen=True, kw_only=True)
class OfLargeModel(FittedMethod):
    """One of our estimators, given the fitted pool and the rows that it was fitted on."""

    source: Any
    uses_pool: bool = True

    @property
    def fitted_on(self) -> list[str]:
        return ["training", "near_training"]

    def shrink(self, job: Job, seed_size: int, **sizing: Any) -> Members:
        trial, rows = job.trial, job.trial.rows["training"]
        model, _, X = trial.fitted
        large = model if isinstance(model, Ensemble) else FrozenEstimator(model)
        # A study's methods compete on the labels.
        defaults = {"random_state": draw_seed(job.rng(seed_size)), "use_labels": True}
        settings = defaults | sizing | self.options
        groups = {} if trial.dataset.groups is None else {"groups": trial.dataset.groups[rows]}
        small = self.source(large, **settings).fit(X[rows], trial.y[rows], **groups)
        return trial.fitted._replace(model=small)


@dataclass(frozen=True, kw_only=True)
class Auto(OfLargeModel):
    @property
    def selects_members(self) -> bool:
        return self.takes_size

    def fit(self, job: Job, size: int) -> Answer:
        members = min(size, len(job.trial.ensemble)) or None
        return Answer.of_model(job.trial, self.shrink(job, size, size=members))


@dataclass(frozen=True, kw_only=True)
class Compressed(OfLargeModel):
    def fit(self, job: Job, size: int) -> Answer:
        # A sum of trees has fewer than twice as many nodes as leaves.
        leaves = {"max_leaves": max(1, int(node_budget(job.trial, size) // 2))} if size else {}
        fitted = self.shrink(job, size, **leaves)
        return Answer.of_model(job.trial, fitted, nodes=max(1, len(fitted.model.trees_.feature)))


_BOOSTERS = {
    "classification": HistGradientBoostingClassifier,
    "regression": HistGradientBoostingRegressor,
}


def _parameters(given: Method, source: Any, task: Task, without: Any = ()) -> dict[str, Any]:
    """The checked options, and `loss` too: for an estimator that key is like any other."""
    if given.select_on:
        raise KeyedError("select_on: an estimator chooses for itself which rows to select on")
    parameters = given.options | ({} if given.loss is None else {"loss": given.loss})
    known = set(parameters_of(source) if isinstance(source, type) else source.get_params())
    if isinstance(source, type) and takes_any_keyword(source):
        known |= set(parameters)
    check_keys(parameters, known - set(without))
    with located("name"):
        make_estimator(source, parameters, task)
    for key, value in parameters.items():
        if reason := objection(source, task, key, value):
            raise KeyedError(f"{key}: {reason}")
    return parameters


def objection(source: Any, task: Task, parameter: str, value: object) -> str | None:
    """What a scikit-learn estimator finds wrong with a value before it sees any data."""
    with suppress(ValueError, TypeError, AttributeError):
        estimator = make_estimator(source, {parameter: value}, task)
        try:
            estimator._validate_params()
        except ValueError as error:
            return str(error) if repr(parameter) in str(error) else None
    return None


def bind_estimator(given: Method, shared: dict[str, Any], scope: Scope) -> AnyEstimator:
    parameters = _parameters(given, given.name, scope.task)
    with located("size_parameter"):
        if given.size_parameter:
            known = make_estimator(given.name, parameters, scope.task).get_params()
            check_name("parameter", given.size_parameter, sorted(known))
    return AnyEstimator(
        **shared,
        source=given.name,
        options=parameters,
        size_parameter=given.size_parameter,
        takes_size=given.sized and bool(given.size_parameter),
    )


def _require_size(given: Method) -> None:
    if not given.sized:
        raise KeyedError(f"sized: {given.name} needs a size")


def _require_trees(given: Method, scope: Scope) -> None:
    if scope.has_features and not scope.has_trees:
        raise ValueError(
            f"{given.name} takes its budget of nodes from the pool, which has no trees"
        )


def bind_fresh(given: Method, shared: dict[str, Any], scope: Scope) -> AnyEstimator:
    _require_size(given)
    forest = LEARNERS[scope.task]["random_forest"]
    parameters = _parameters(given, forest, scope.task)
    return AnyEstimator(**shared, source=forest, options=parameters, size_parameter="n_estimators")


def bind_prior(given: Method, shared: dict[str, Any], scope: Scope) -> Prior:
    check_keys(given.options, ())
    return Prior(**shared, takes_size=False, needs_features=False)


def bind_boosted(given: Method, shared: dict[str, Any], scope: Scope) -> Boosted:
    _require_size(given)
    _require_trees(given, scope)
    return Boosted(**shared, options=_parameters(given, _BOOSTERS[scope.task], scope.task))


def bind_auto(given: Method, shared: dict[str, Any], scope: Scope) -> Auto:
    source = getattr(estimators, f"PrunedEnsemble{_ESTIMATOR_TYPES[scope.task]}")
    parameters = _parameters(given, source, scope.task, without=("estimator", "size"))
    return Auto(**shared, source=source, options=parameters, takes_size=given.sized)


def bind_compressed(given: Method, shared: dict[str, Any], scope: Scope) -> Compressed:
    source = getattr(estimators, f"Compressed{_ESTIMATOR_TYPES[scope.task]}")
    parameters = _parameters(given, source, scope.task, without=("estimator",))
    if given.sized and "max_leaves" not in parameters:
        _require_trees(given, scope)
    return Compressed(**shared, source=source, options=parameters, takes_size=given.sized)


_ESTIMATOR_TYPES = {"classification": "Classifier", "regression": "Regressor"}
