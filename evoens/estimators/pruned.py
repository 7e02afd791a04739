"""Estimators that shrink an ensemble."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from evoens._checks import check_amounts, check_count, check_name, draw_seed, make_rng
from evoens._types import Model, Seed, Table, Task
from evoens.estimators.base import (
    EnsembleClassifier,
    EnsembleEstimator,
    check_sample_weight,
    hold_out,
)
from evoens.estimators.shrinking import Choice, Shrinker
from evoens.estimators.validation import Validation
from evoens.measures.losses import LossLike
from evoens.models import Ensemble
from evoens.models.bags import out_of_bag
from evoens.models.members import check_poolable, take_rows
from evoens.pool import check_y, encode
from evoens.pruners import METHODS
from evoens.pruners.catalogue import check_method
from evoens.pruners.dispatch import Pruner

_DEFAULT_SIZE = 10
_DEFAULT_SWEEP = 64
_HELD_SHARE = 0.25
_LEFT_OUT = "<fitted models, left out when this estimator was pickled>"


class _PrunedEnsemble(EnsembleEstimator):
    _task: ClassVar[Task]
    _forest: ClassVar[Model]

    def __init__(
        self,
        estimator: Model = None,
        size: int | None = None,
        *,
        max_cost: float | None = None,
        tolerance: float | None = None,
        method: str | Pruner = "auto",
        method_options: Mapping[str, object] | None = None,
        loss: LossLike = None,
        refit: bool | None = None,
        rows: Literal["training", "held_out"] = "training",
        costs: ArrayLike | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.size = size
        self.max_cost = max_cost
        self.tolerance = tolerance
        self.method = method
        self.method_options = method_options
        self.loss = loss
        self.refit = refit
        self.rows = rows
        self.costs = costs
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        unlabelled: Table | None = None,
    ) -> Self:
        """Shrink the ensemble. `unlabelled` rows add to those on which it is imitated."""
        if self.tolerance is not None:
            if self.size is not None or self.max_cost is not None:
                raise ValueError(
                    "tolerance finds the size itself; give it without size or max_cost"
                )
            if not self.tolerance >= 0:
                raise ValueError(f"tolerance must be at least 0, got {self.tolerance}")
        shrinker = self._prepare(X, y, sample_weight, unlabelled, self.tolerance is not None)
        if self.tolerance is not None:
            return self._adopt(shrinker, shrinker.smallest_within(self.tolerance))
        entry, size = METHODS.get(str(self.method)), self.size
        if size is None and self.max_cost is None and (entry is None or entry.needs_size):
            size = min(_DEFAULT_SIZE, len(shrinker.whole))
        return self._adopt(shrinker, shrinker.choose(size, self.max_cost))

    def trade_off(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        against: Literal["members", "cost"] = "members",
    ) -> "TradeOff":
        """The front of loss against members or cost, up to `size` members (by default 64).

        This estimator is left as it is; the front holds fitted copies.
        """
        check_name("against", against, ("members", "cost"))
        template = clone(self)
        shrinker = template._prepare(X, y, sample_weight, None, scores_decide=True)
        n = len(shrinker.whole)
        most = min(n, _DEFAULT_SWEEP) if self.size is None else check_count("size", self.size, n)
        if against == "cost" and shrinker.costs is None:
            raise ValueError("against='cost' needs costs=, as the members are not all trees")
        choices = list(shrinker.sweep(most, against))
        kept = np.array([choice.weights > 0 for choice in choices])
        table = pd.DataFrame(
            {
                "members": kept.sum(axis=1),
                "cost": np.nan if shrinker.costs is None else kept @ shrinker.costs,
                "loss": [choice.loss for choice in choices],
            }
        ).sort_values([against, "loss"])
        table = table[table["loss"] < table["loss"].cummin().ffill().shift().fillna(np.inf)]
        models = [copy.copy(template)._adopt(shrinker, choices[i]) for i in table.index]
        for model in models:
            model.size, model.max_cost, model.tolerance = len(model.kept_), None, None
        whole = shrinker.validation.whole_loss
        return TradeOff(table.reset_index(drop=True), against, self._metric, whole, models)

    def _prepare(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        unlabelled: Table | None,
        scores_decide: bool,
    ) -> Shrinker:
        options, rng = self.method_options or {}, make_rng(self.random_state)
        check_name("rows", self.rows, ("training", "held_out"))
        if self.refit not in (None, True, False):
            raise ValueError(f"refit must be True, False or None, got {self.refit!r}")
        if isinstance(self.method, str):
            check_name("method", self.method, ["auto", *METHODS])
            check_method(
                "evolve_trees" if self.method == "auto" else self.method, self._task, options
            )
        validation = self._validation(X, y, sample_weight, scores_decide, rng)
        whole = validation.whole
        if self.refit and not whole.all_trees:
            raise ValueError("refit=True refits leaves, so every member must be a decision tree")
        if scores_decide and validation.unseen is None:
            warnings.warn(
                "The members were all fitted on these rows, so losses on them are too low to "
                "choose by. Pass other rows, with rows='held_out'.",
                stacklevel=3,
            )
        refit = (self.method == "auto" and whole.all_trees) if self.refit is None else self.refit
        costs = (
            whole.costs if self.costs is None else check_amounts("costs", self.costs, len(whole))
        )
        unlabelled = None if unlabelled is None else whole.prepare(unlabelled)
        return Shrinker(validation, self.method, options, self.loss, refit, costs, unlabelled, rng)

    def _validation(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        scores_decide: bool,
        rng: np.random.Generator,
    ) -> Validation:
        """Fit the ensemble if need be, and work out which rows can judge it."""
        validate_data(self, X, y, skip_check_array=True)
        column = column_or_1d(y, warn=True)
        check_consistent_length(X, column)
        y = check_y(column, len(column), self._task)
        weight = check_sample_weight(sample_weight, len(y))
        if self._task == "classification":
            check_classification_targets(y)
        strata = y if self._task == "classification" else np.zeros(len(y))
        held = hold_out(strata, _HELD_SHARE, rng)
        model, set_aside = self.estimator, np.zeros(len(y), dtype=bool)
        if not _is_fitted(model):
            model = self._unfitted(rng)
            if scores_decide and not getattr(model, "bootstrap", False):
                set_aside = held
            rows = np.flatnonzero(~set_aside)
            extra = {} if weight is None else {"sample_weight": weight[rows]}
            model.fit(take_rows(X, rows) if set_aside.any() else X, y[rows], **extra)
        whole = Ensemble.from_estimator(model)
        if whole.task != self._task:
            raise ValueError(f"estimator is for {whole.task}; {type(self).__name__} is not")
        if whole.n_outputs == 1 and whole.classes is not None:
            raise ValueError("y has a single class; with only one class there is nothing to learn")
        X, targets = whole.prepare(X), y if whole.classes is None else encode(y, whole.classes)
        unseen = np.tile(set_aside | (self.rows == "held_out"), (len(whole), 1))
        unseen = unseen if unseen.any() else out_of_bag(model, X, targets)
        weight = np.ones(len(y)) if weight is None else weight
        if (unseen[:, held] @ weight[held]).any() and weight[~held].any():
            return Validation(whole, X, targets, weight, unseen, held)
        return Validation(whole, X, targets, weight, None, np.zeros_like(held))

    def _unfitted(self, rng: np.random.Generator) -> Model:
        if isinstance(self.estimator, str) and self.estimator == _LEFT_OUT:
            raise ValueError("a pickle holds only the kept members; set estimator= to fit again")
        if self.rows == "held_out":
            raise ValueError("rows='held_out' needs a fitted estimator: wrap it in FrozenEstimator")
        model = self._forest() if self.estimator is None else self.estimator
        check_poolable(model)
        model = clone(model)
        settings = model.get_params().items()
        unseeded = [
            key for key, value in settings if key.endswith("random_state") and value is None
        ]
        return model.set_params(**{key: draw_seed(rng) for key in unseeded})

    def _adopt(self, shrinker: Shrinker, choice: Choice) -> Self:
        self.ensemble_, self.kept_ = shrinker.build(choice), np.flatnonzero(choice.weights)
        self.label_share_ = choice.label_share
        both = (shrinker.whole, self.ensemble_)
        self.summary_ = pd.DataFrame(
            {
                "members": [len(ensemble) for ensemble in both],
                "nodes": pd.array(
                    [None if e.costs is None else e.costs.sum() for e in both], "Int64"
                ),
                "score": [shrinker.validation.whole_loss, choice.loss],
                "metric": self._metric,
                "scored_on": shrinker.validation.scored_on,
            },
            index=["before", "after"],
        )
        return self

    @property
    def _metric(self) -> str:
        return "brier" if self._task == "classification" else "squared"

    def __sklearn_clone__(self) -> Self:
        # scikit-learn would clone a list's models one by one, which unfits them.
        settings = self.get_params(deep=False)
        kept = {"estimator": self.estimator} if _is_fitted(self.estimator) else {}
        return type(self)(
            **{k: clone(v, safe=False) for k, v in settings.items() if k not in kept}, **kept
        )

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = dict(self.__dict__)
        return twin

    def __getstate__(self) -> dict[str, object]:
        """Once fitted, pickle without the whole ensemble: to be rid of it is the point."""
        state = dict(super().__getstate__())
        if "ensemble_" in state and _is_fitted(self.estimator):
            state["estimator"] = _LEFT_OUT
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags


class PrunedEnsembleClassifier(EnsembleClassifier, _PrunedEnsemble):
    """A few members of an ensemble, chosen and refitted to predict like the whole.

    Parameters
    ----------
    estimator : ensemble, FrozenEstimator or list of fitted models, optional
        An unfitted ensemble is cloned and fitted; by default a random forest. Fitted models are
        never changed.
    size : int, optional
        The most members to keep; 10 unless `max_cost` or `tolerance` is given.
    max_cost : float, optional
        The most that the kept members may cost together.
    tolerance : float, optional
        Keep the fewest members whose Brier score (or squared error), on rows that they have not
        seen, is at most this much above the whole's.
    method : str or function
        "auto", or anything that `prune` takes, with its `method_options` and `loss`.
    refit : bool, optional
        Whether to refit the kept trees' leaves; by default only for "auto".
    rows : "training" or "held_out"
        What `fit` is given: the rows that a fitted `estimator` learnt from, in order, or others.
    costs : array of shape (members,), optional
        By default each member's tree nodes.
    random_state : int, optional

    Attributes
    ----------
    ensemble_ : Ensemble
        The kept members and their weights.
    kept_ : array
        Their positions in the whole ensemble.
    label_share_ : float or None
        How much of the refit aimed at the labels rather than at the whole's output.
    summary_ : DataFrame
        Members, nodes and score, before and after.
    """

    _task = "classification"
    _forest = RandomForestClassifier


class PrunedEnsembleRegressor(RegressorMixin, _PrunedEnsemble):
    """`PrunedEnsembleClassifier` for regression, with the same parameters and attributes."""

    _task = "regression"
    _forest = RandomForestRegressor


@dataclass(frozen=True, eq=False)
class TradeOff:
    """A front of models. `table` has their members, cost and loss; `front[i]` is row i's model.

    `whole` is the whole ensemble's loss on the same rows, and `loss` the name of that loss.
    """

    table: pd.DataFrame
    against: str
    loss: str
    whole: float
    models: list[_PrunedEnsemble] = field(repr=False)

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, row: int) -> _PrunedEnsemble:
        return self.models[row]


def _is_fitted(estimator: Model) -> bool:
    return isinstance(estimator, FrozenEstimator | Ensemble | list | tuple)
