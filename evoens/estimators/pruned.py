"""Estimators that shrink an ensemble."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import validate_data

from evoens._checks import check_amounts, check_count, check_name, make_rng
from evoens._types import Model, Seed, Table, Task
from evoens.estimators.base import (
    EnsembleClassifier,
    EnsembleEstimator,
)
from evoens.estimators.preparation import is_fitted, prepare
from evoens.estimators.shrinking import Choice, Shrinker
from evoens.measures.losses import LossLike
from evoens.models.members import thaw
from evoens.pruners import METHODS
from evoens.pruners.catalogue import check_method
from evoens.pruners.dispatch import Pruner

_DEFAULT_SIZE = 10
_DEFAULT_SWEEP = 64
_LEFT_OUT = ...  # stands in a pickle for the whole ensemble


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
        elif size is not None and size in range(
            getattr(thaw(self.estimator), "n_estimators", 0) + 1
        ):
            size = min(size, len(shrinker.whole))  # AdaBoost may stop early
        return self._adopt(shrinker, shrinker.choose(size, self.max_cost))

    def trade_off(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        against: Literal["members", "cost"] = "members",
    ) -> "TradeOff":
        """The front of loss against members or cost, within `size` (by default 64) and `max_cost`.

        This estimator is left as it is; the front holds fitted copies.
        """
        check_name("against", against, ("members", "cost"))
        template = clone(self)
        shrinker = template._prepare(X, y, sample_weight, None, scores_decide=True)
        n = len(shrinker.whole)
        most = min(n, _DEFAULT_SWEEP) if self.size is None else check_count("size", self.size, n)
        if (against == "cost" or self.max_cost is not None) and shrinker.costs is None:
            raise ValueError(
                "a limit or a front of cost needs costs=, as the members are not all trees"
            )
        choices = list(shrinker.sweep(most, against))
        kept = np.array([choice.weights > 0 for choice in choices])
        table = pd.DataFrame(
            {
                "members": kept.sum(axis=1),
                "cost": np.nan if shrinker.costs is None else kept @ shrinker.costs,
                "loss": [choice.loss for choice in choices],
            }
        ).sort_values([against, "loss"])
        if self.max_cost is not None:
            table = table[table["cost"] <= self.max_cost]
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
        if self.estimator is _LEFT_OUT:
            raise ValueError("a pickle holds only the kept members; set estimator= to fit again")
        validate_data(self, X, y, skip_check_array=True)
        model = self._forest() if self.estimator is None else self.estimator
        held_out = self.rows == "held_out"
        validation = prepare(model, self._task, X, y, sample_weight, held_out, scores_decide, rng)
        whole = validation.whole
        monotonic = any(getattr(m, "monotonic_cst", None) is not None for m in whole.models)
        refittable = whole.all_trees and not monotonic
        if self.refit and not refittable:
            raise ValueError(
                "refit=True needs every member to be a decision tree without monotonic_cst"
            )
        if scores_decide and validation.unseen is None:
            warnings.warn(
                "The members were all fitted on these rows, so losses on them are too low to "
                "choose by. Pass other rows, with rows='held_out'.",
                stacklevel=3,
            )
        refit = (self.method == "auto" and refittable) if self.refit is None else self.refit
        costs = (
            whole.costs if self.costs is None else check_amounts("costs", self.costs, len(whole))
        )
        unlabelled = None if unlabelled is None else whole.prepare(unlabelled)
        return Shrinker(validation, self.method, options, self.loss, refit, costs, unlabelled, rng)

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
        if not is_fitted(self.estimator):
            return cast(Self, super().__sklearn_clone__())
        bare = copy.copy(self)
        bare.estimator = None
        return cast(Self, clone(bare).set_params(estimator=self.estimator))

    # Copies keep what a pickle leaves out.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = dict(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        twin.__dict__ = copy.deepcopy(self.__dict__, memo)
        return twin

    def __getstate__(self) -> dict[str, object]:
        """Once fitted, pickle without the whole ensemble: to be rid of it is the point."""
        state = dict(super().__getstate__())
        if "ensemble_" in state and is_fitted(self.estimator):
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
