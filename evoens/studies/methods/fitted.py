"""Methods that fit a model of their own: any estimator, and the yardsticks."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator

from evoens import estimators
from evoens._checks import check_name, draw_seed
from evoens._types import Array, Model, Task
from evoens.models import Ensemble
from evoens.shrinking.compress.limits import default_leaves
from evoens.store.fronts import Points
from evoens.studies.methods.base import Goal, Job, Method, Proposal
from evoens.studies.methods.predictors import OwnModel
from evoens.studies.sources.encoding import Encoder
from evoens.studies.sources.pools import LEARNERS, Fitted, make_estimator, seeded
from evoens.studies.sources.scope import Scope
from evoens.studies.sources.source import FittedSource, Source
from evoens.studies.spec.description import KeyedError, MethodSettings, check_keys, located
from evoens.studies.spec.imports import Signature

SIZES_ON_A_FRONT = 8  # few, as each is a fit
_MOST_REFITTED_MEMBERS = 32  # on a front: the time grows with their square, and more gain little
_FEWEST_BOOSTED_NODES = 16  # on a front
_MOST_BOOSTING_ROUNDS, _MOST_BOOSTED_LEAVES = 100, 31  # scikit-learn's defaults


@dataclass(frozen=True, kw_only=True)
class FittedMethod(Method):
    """A model for each size. It is not stored, as its seed gives the same one again."""

    takes_size: bool = True
    needs: frozenset[str] = frozenset({"features"})

    @abstractmethod
    def fit(self, job: Job, size: float) -> OwnModel:
        """The model for a size, which is 0 for none."""

    def sizes_to_fit(self, job: Job) -> Sequence[float]:
        return self.sizes_to_try(job, SIZES_ON_A_FRONT)

    def propose(self, job: Job) -> Proposal:
        points = Points(sizes=np.array(self.sizes_to_fit(job)))
        for index in range(points.n_points):
            self.predictor(job, points, index)
        proposal = Proposal(points, self.goal.objectives)
        # With nothing to select, the model is fitted on the selection rows too.
        return (
            proposal
            if self.selects
            else proposal._replace(values=np.full((1, 1), np.nan), chosen=0)
        )

    def predictor(self, job: Job, points: Points, index: int) -> OwnModel:
        assert points.sizes is not None
        size = float(points.sizes[index])
        size = int(size) if size.is_integer() else size  # as it labels a seed
        if size not in job.made:
            with job.global_generators("fit", size):
                job.made[size] = self.fit(job, size)
        model: OwnModel = job.made[size]
        return model

    @property
    def built_in_settings(self) -> dict[str, Any]:
        return dict(self.settings)

    @property
    def selects_members(self) -> bool:
        return False

    @property
    def selects(self) -> bool:
        return self.goal.wants_front

    @property
    def fitted_on(self) -> list[str]:
        """Every non-test row, unless a front is to be selected on the validation rows."""
        return ["training" if self.selects and self.goal.select_on == "validation" else "non_test"]

    def fitting_rows(self, source: Source) -> Array:
        return source.non_test_rows if "non_test" in self.fitted_on else source.rows["training"]

    def fit_on_rows(self, job: Job, size: float, estimator: Model) -> Fitted:
        source, rows = job.source, self.fitting_rows(job.source)
        encoder = Encoder(source.dataset.X, rows, estimator)
        X = encoder(source.dataset.X)
        seeded(estimator, job.rng(size)).fit(X[rows], source.y[rows])
        return Fitted(estimator, encoder, X)


@dataclass(frozen=True, kw_only=True)
class AnyEstimator(FittedMethod):
    estimator: Any  # a class or an instance
    size_parameter: str | None = None

    def fit(self, job: Job, size: float) -> OwnModel:
        sizing = {self.size_parameter: size} if self.size_parameter and size else {}
        estimator = make_estimator(self.estimator, self.options | sizing, job.source.dataset.task)
        return OwnModel(source=job.source, own=self.fit_on_rows(job, size, estimator))


@dataclass(frozen=True, kw_only=True)
class Prior(FittedMethod):
    def fit(self, job: Job, size: float) -> OwnModel:
        source, rows = job.source, self.fitting_rows(job.source)
        dummy = DummyRegressor() if source.classes is None else DummyClassifier()
        X = np.zeros((len(source.y), 1))
        fitted = Fitted(dummy.fit(X[rows], source.y[rows]), None, X)
        return OwnModel(source=source, own=fitted, total_nodes=1 if self.selects else None)


def _count_classes(source: Source) -> int:
    return 0 if source.classes is None else len(source.classes)


def node_budget(source: Source, size: float) -> float:
    """The nodes of `size` average members of the pool."""
    assert source.nodes is not None
    return float(size * source.nodes.mean())


@dataclass(frozen=True, kw_only=True)
class Boosted(FittedMethod):
    needs: frozenset[str] = frozenset({"features", "pool", "trees"})

    def sizes_to_fit(self, job: Job) -> Sequence[float]:
        """A front goes on below one member's nodes, where its rival is a compressed model."""
        sizes = list(super().sizes_to_fit(job))
        if self.goal.wants_front and not self.goal.sizes:
            while node_budget(job.source, sizes[0] / 2) >= _FEWEST_BOOSTED_NODES:
                sizes.insert(0, sizes[0] / 2)
        # Beyond the most rounds and leaves, every size would fit the same model.
        return [next(alike) for _, alike in groupby(sizes, partial(self._settings, job.source))]

    def _settings(self, source: Source, size: float) -> dict[str, Any]:
        n_classes = _count_classes(source)
        nodes = node_budget(source, size) / (n_classes if n_classes > 2 else 1)
        return _boosting_settings(nodes, len(self.fitting_rows(source))) | self.options

    def fit(self, job: Job, size: float) -> OwnModel:
        source = job.source
        booster = _BOOSTERS[source.dataset.task](**self._settings(source, size))
        fitted = self.fit_on_rows(job, size, booster)
        trees = [tree for of_round in fitted.model._predictors for tree in of_round]
        return OwnModel(
            source=source, own=fitted, total_nodes=sum(len(tree.nodes) for tree in trees)
        )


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

    estimator: Any
    needs: frozenset[str] = frozenset({"features", "pool", "one learner"})

    @property
    def fitted_on(self) -> list[str]:
        return ["training", "near_training"]

    def shrink(self, job: Job, seed_size: float, **sizing: Any) -> Fitted:
        source, rows = job.source, job.source.rows["training"]
        assert isinstance(source, FittedSource)
        model, _, X = source.fitted
        large = model if isinstance(model, Ensemble) else FrozenEstimator(model)
        # A study's methods compete on the labels.
        defaults = {"random_state": draw_seed(job.rng(seed_size)), "use_labels": True}
        settings = defaults | sizing | self.options
        groups = {} if source.dataset.groups is None else {"groups": source.dataset.groups[rows]}
        small = self.estimator(large, **settings).fit(X[rows], source.y[rows], **groups)
        return source.fitted._replace(model=small)


@dataclass(frozen=True, kw_only=True)
class Auto(OfLargeModel):
    @property
    def selects_members(self) -> bool:
        return self.takes_size

    def sizes_to_fit(self, job: Job) -> Sequence[float]:
        return self.sizes_to_try(job, n_steps=6, most=_MOST_REFITTED_MEMBERS)

    def fit(self, job: Job, size: float) -> OwnModel:
        members = min(size, len(job.source.pool("test"))) or None
        return OwnModel(source=job.source, own=self.shrink(job, size, size=members))


@dataclass(frozen=True, kw_only=True)
class Compressed(OfLargeModel):
    """On a front, one search gives all the models, and a point's size is its leaves."""

    def sizes_to_fit(self, job: Job) -> Sequence[float]:
        if not self._gives_front:
            return super().sizes_to_fit(job)
        if self.goal.sizes:
            return [_leaf_budget(job.source, size) for size in self.goal.sizes]
        return [small.n_leaves_ for small in self._largest(job).model.front_]

    def fit(self, job: Job, size: float) -> OwnModel:
        fitted = self._largest(job)
        if self._gives_front:
            within = [small for small in fitted.model.front_ if small.n_leaves_ <= size]
            fitted = fitted._replace(model=within[-1])
        nodes = max(1, len(fitted.model.trees_.feature))
        return OwnModel(source=job.source, own=fitted, total_nodes=nodes)

    @property
    def _gives_front(self) -> bool:
        return self.goal.wants_front and self.takes_size

    def _largest(self, job: Job) -> Fitted:
        if "largest" not in job.made:
            size, leaves = job.cell.size, {}
            if size and "max_leaves" not in self.options:
                # The leaves of a few full-grown trees would take minutes.
                usual = default_leaves(_count_classes(job.source))
                leaves = {"max_leaves": min(_leaf_budget(job.source, size), usual)}
            job.made["largest"] = self.shrink(job, size, **leaves)
        largest: Fitted = job.made["largest"]
        return largest


def _leaf_budget(source: Source, size: int) -> int:
    """A sum of trees has fewer than twice as many nodes as leaves."""
    return max(1, int(node_budget(source, size) // 2))


_BOOSTERS = {
    "classification": HistGradientBoostingClassifier,
    "regression": HistGradientBoostingRegressor,
}


def _parameters(given: MethodSettings, maker: Any, task: Task, without: Any = ()) -> dict[str, Any]:
    """The checked options, and `loss` too: for an estimator that key is like any other."""
    if given.select_on:
        raise KeyedError("select_on: an estimator chooses for itself which rows to select on")
    parameters = given.options | ({} if given.loss is None else {"loss": given.loss})
    if isinstance(maker, type):
        signature = Signature.of(maker)
        known = {*signature.names, *(parameters if signature.takes_any_keyword else ())}
    else:
        known = set(maker.get_params())
    check_keys(parameters, known - set(without))
    with located("name"):
        make_estimator(maker, parameters, task)
    for key, value in parameters.items():
        if reason := objection(maker, task, key, value):
            raise KeyedError(f"{key}: {reason}")
    return parameters


def objection(maker: Any, task: Task, parameter: str, value: object) -> str | None:
    """What a scikit-learn estimator finds wrong with a value before it sees any data."""
    with suppress(ValueError, TypeError, AttributeError):
        estimator = make_estimator(maker, {parameter: value}, task)
        try:
            estimator._validate_params()
        except ValueError as error:
            return str(error) if repr(parameter) in str(error) else None
    return None


def bind_estimator(given: MethodSettings, goal: Goal, scope: Scope) -> AnyEstimator:
    parameters = _parameters(given, given.name, scope.task)
    with located("size_parameter"):
        if given.size_parameter:
            known = make_estimator(given.name, parameters, scope.task).get_params()
            check_name("parameter", given.size_parameter, sorted(known))
    return AnyEstimator(
        settings=given,
        goal=goal,
        estimator=given.name,
        options=parameters,
        size_parameter=given.size_parameter,
        takes_size=given.sized and bool(given.size_parameter),
    )


def _require_size(given: MethodSettings) -> None:
    if not given.sized:
        raise KeyedError(f"sized: {given.name} needs a size")


def bind_fresh(given: MethodSettings, goal: Goal, scope: Scope) -> AnyEstimator:
    _require_size(given)
    forest = LEARNERS[scope.task]["random_forest"]
    parameters = _parameters(given, forest, scope.task)
    return AnyEstimator(
        settings=given,
        goal=goal,
        estimator=forest,
        options=parameters,
        size_parameter="n_estimators",
    )


def bind_prior(given: MethodSettings, goal: Goal, scope: Scope) -> Prior:
    check_keys(given.options, ())
    return Prior(settings=given, goal=goal, takes_size=False, needs=frozenset())


def bind_boosted(given: MethodSettings, goal: Goal, scope: Scope) -> Boosted:
    _require_size(given)
    return Boosted(
        settings=given, goal=goal, options=_parameters(given, _BOOSTERS[scope.task], scope.task)
    )


def bind_auto(given: MethodSettings, goal: Goal, scope: Scope) -> Auto:
    maker = getattr(estimators, f"PrunedEnsemble{_ESTIMATOR_TYPES[scope.task]}")
    parameters = _parameters(given, maker, scope.task, without=("estimator", "size"))
    return Auto(
        settings=given, goal=goal, estimator=maker, options=parameters, takes_size=given.sized
    )


def bind_compressed(given: MethodSettings, goal: Goal, scope: Scope) -> Compressed:
    maker = getattr(estimators, f"Compressed{_ESTIMATOR_TYPES[scope.task]}")
    parameters = _parameters(given, maker, scope.task, without=("estimator",))
    if given.sized and "max_leaves" not in parameters:
        scope.require({"features", "trees"}, given.name)
    return Compressed(
        settings=given, goal=goal, estimator=maker, options=parameters, takes_size=given.sized
    )


_ESTIMATOR_TYPES = {"classification": "Classifier", "regression": "Regressor"}
