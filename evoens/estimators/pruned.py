"""Estimators that shrink an ensemble to a few of its members."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from evoens._checks import check_name
from evoens._types import Model, Seed, Table
from evoens.estimators.base import Regressor
from evoens.estimators.ensembles import EnsembleClassifier, EnsembleEstimator
from evoens.estimators.shrinking import ShrinkingEstimator
from evoens.fronts.trade_off import TradeOff
from evoens.measures.losses import LossLike
from evoens.measures.metrics import MetricLike
from evoens.migrations import pickles_0_2
from evoens.models.foreign.wrappers import Wrapping
from evoens.pruners.dispatch import Pruner
from evoens.shrinking.choosing import SizedModel, make_front
from evoens.shrinking.forest.selection import PruningOptions, Selector
from evoens.shrinking.forest.shrinker import choose_front, choose_one, make_selector, summarise
from evoens.shrinking.request import Request


class _PrunedEnsemble(ShrinkingEstimator, EnsembleEstimator):
    _upgrades = (pickles_0_2.pruned_ensemble,)

    def __init__(
        self,
        estimator: Model = None,
        size: int | None = None,
        *,
        max_cost: float | None = None,
        tolerance: float | None = None,
        metric: "MetricLike | None" = None,
        method: str | Pruner = "auto",
        method_options: Mapping[str, object] | None = None,
        loss: LossLike = None,
        refit: bool | None = None,
        use_labels: bool | None = None,
        rows: Literal["training", "held_out"] = "training",
        costs: ArrayLike | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.size = size
        self.max_cost = max_cost
        self.tolerance = tolerance
        self.metric = metric
        self.method = method
        self.method_options = method_options
        self.loss = loss
        self.refit = refit
        self.use_labels = use_labels
        self.rows = rows
        self.costs = costs
        self.random_state = random_state

    def trade_off(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        against: Literal["members", "cost"] = "members",
        groups: ArrayLike | None = None,
        unlabelled: Table | None = None,
    ) -> TradeOff:
        """Find the front of score against members or cost.

        The front stays within `size`, by default 64, and `max_cost`. This estimator is left as it
        is; the front holds fitted copies.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features)
            As in `fit`.
        y : array-like of shape (rows,)
            As in `fit`.
        sample_weight : array-like of shape (rows,), optional
            As in `fit`.
        against : {"members", "cost"}, default="members"
            The measure of size.
        groups : array-like of shape (rows,), optional
            As in `fit`.
        unlabelled : array-like, DataFrame or sparse matrix, optional
            As in `fit`.

        Returns
        -------
        TradeOff
            Its ``table`` has the columns "members", "cost" and "loss", which holds `metric`.
        """
        check_name("against", against, ("members", "cost"))
        bare = copy.copy(self).set_params(estimator=None)  # which clone would unfit
        template = clone(bare).set_params(estimator=self.estimator, tolerance=None)
        request = template._request(X, y, sample_weight, groups, unlabelled)
        selector = template._selector(request, scores_decide=True)
        found, judged_by = choose_front(selector, against), selector.judged_by
        models = [copy.copy(template).set_params(size=small.size, max_cost=None) for small in found]
        for model, small in zip(models, found, strict=True):
            model._adopt(selector, small)
        front = make_front(found, against, judged_by.metric.name, judged_by.whole_score)
        return replace(front, models=models)

    @property
    def _wrapping(self) -> Wrapping:
        return Wrapping(self.preprocessing_, self.target_transformer_)

    def _default_model(self, X: Table) -> Model:
        return RandomForestRegressor() if self._task == "regression" else RandomForestClassifier()

    def _fit(self, request: Request) -> None:
        selector = self._selector(request, scores_decide=self.tolerance is not None)
        self._adopt(selector, choose_one(request, selector))

    def _selector(self, request: Request, scores_decide: bool) -> Selector:
        options = PruningOptions(
            self.size, self.max_cost, self.method, self.method_options or {}, self.loss, self.refit
        )
        return make_selector(request, options, self.costs, scores_decide)

    def _adopt(self, selector: Selector, small: SizedModel) -> None:
        self.ensemble_ = selector.build(small.model)
        self.preprocessing_, self.target_transformer_ = selector.validation.wrapping
        self.kept_ = np.flatnonzero(selector.validation.in_use)[small.model.weights > 0]
        self.label_share_ = small.model.label_share
        self.summary_ = summarise(selector, self.ensemble_, small.gap.score)


_DESCRIPTION = """
    Parameters
    ----------
    estimator : ensemble, Pipeline, FrozenEstimator or list of models, optional
        A random forest, extra trees, bagging, voting or AdaBoost model, alone, at the end of a
        `Pipeline`, in a `TransformedTargetRegressor` or as the best of a fitted search; by default
        a random forest. A fitted model is used as it is, and of any other a clone is fitted.
        `sklearn.base.clone`, and so cross-validation, drops the fit unless the model is in a
        `FrozenEstimator`. A pickle holds only the kept members.
    size : int, optional
        The most members to keep; 10 unless `max_cost` or `tolerance` is given.
    max_cost : float, optional
        The most that the kept members may cost together.
    tolerance : float, optional
        Keep the fewest members whose `metric`, on rows that they have not seen and allowing for
        noise, is at most this much worse than the whole's. `size` and `max_cost` still hold. It
        warns if they leave no such model, or if the rows are too few to tell. It tries every size
        up to 16, and then four to each doubling. A poor model can match a metric of labels, such as
        recall, by chance, so with those the Brier score must hold too: it may rise by four times
        the tolerance, and at least 0.05, as a share of a constant model's.
    metric : str, Metric, function or scorer, optional
        What `tolerance`, `summary_` and `trade_off` measure. By default it is the Brier score or
        the squared error, with the ensemble's own class weights. "fidelity" is the mean squared
        distance to the whole's output, summed over classes. With a warning, it replaces the metric
        of a tolerance or a front if the whole does no better on the labels than a constant.
    method : str or function, default="auto"
        How members are chosen: "auto" searches for those that imitate the whole. It may also be
        anything that `evoens.prune` takes, which selects on the rows given to `fit`. On held-out
        rows, "auto" selects members other than trees by the Brier score or the squared error.
    method_options : dict, optional
        The method's own options, such as ``{"evaluations": 2000}``.
    loss : str, Loss or Metric, optional
        What the method minimises, if it uses a loss.
    refit : bool, optional
        Whether to refit the kept trees' leaves; by default only for "auto". A refit makes the
        weights equal. Trees with ``monotonic_cst`` are never refitted, and regression leaves stay
        within the range of the whole's, so counts do not turn negative.
    use_labels : bool, optional
        Whether the labels shape the small model, besides scoring it. With True, the refit aims at
        them where that helps. With False, everything aims at the whole's own predictions. By
        default it is True if no `estimator` is given; otherwise the refit imitates the whole, and
        only a method that selects by labels reads them. Labels count with `sample_weight` and the
        ensemble's own class weights. A whole that does no better on them than a constant, as if
        fitted on ``log(y)``, is always imitated.
    rows : {"training", "held_out"}, default="training"
        What `fit` is given: the rows that a fitted `estimator` learnt from, in order, or others.
    costs : array-like of shape (members,), optional
        What each member costs; by default its tree nodes. For a voting model it may be a dict or a
        Series by name.
    random_state : int, RandomState or Generator, optional
        The seed of all draws, and of an unfitted `estimator` that has none.

    Attributes
    ----------
    ensemble_ : Ensemble
        The kept members and their weights.
    kept_ : ndarray
        Their positions in the whole ensemble.
    label_share_ : float or None
        How much of the refit aimed at the labels rather than at the whole's output.
    summary_ : pandas.DataFrame
        Members, nodes and score, before and after, and the rows that they were scored on.
    preprocessing_ : Pipeline or None
        The steps of a pipeline that come before the members.
    target_transformer_ : transformer or None
        That of a `TransformedTargetRegressor`.
"""

_NOTES = """
    Notes
    -----
    An imitation chooses its trees on all the rows, even in the trial that scores it. After a
    refit, an out-of-bag "fidelity" can read too high. Large groups and heavy weights leave too
    little out of bag, so the trial then fits a copy of the ensemble, which about doubles the time.
    An ensemble without bags has rows set aside for `tolerance` and `trade_off` if it is unfitted;
    if it is fitted, they warn.

    With ``use_labels=True``, the refit aims at the whole's output, sharpened by the power that
    calibrates it out of bag. The labels join that target if that wins on a quarter of the rows
    that is held out. The output of an ``AdaBoostRegressor`` is its members' weighted median.
"""


class PrunedEnsembleClassifier(EnsembleClassifier, _PrunedEnsemble):
    __doc__ = f"""A few members of a classifying ensemble, chosen and refitted to predict like it.
{_DESCRIPTION}
    See Also
    --------
    CompressedClassifier : Reaches far smaller sizes, and takes boosted models.
{_NOTES}
    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from evoens import PrunedEnsembleClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> forest = RandomForestClassifier(50, random_state=0).fit(X, y)
    >>> small = PrunedEnsembleClassifier(forest, 4, random_state=0).fit(X, y)
    >>> small.summary_["members"].tolist()
    [50, 4]
    >>> small.to_sklearn()
    RandomForestClassifier(n_estimators=4)
    """


class PrunedEnsembleRegressor(Regressor, _PrunedEnsemble):
    __doc__ = f"""A few members of a regression ensemble, chosen and refitted to predict like it.
{_DESCRIPTION}
    See Also
    --------
    CompressedRegressor : Reaches far smaller sizes, and takes boosted models.
{_NOTES}
    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from evoens import PrunedEnsembleRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> small = PrunedEnsembleRegressor(size=4, metric="mae", random_state=0).fit(X, y)
    >>> len(small.estimators_)
    4
    """
