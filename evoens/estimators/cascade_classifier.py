"""The estimator that calls cheap models first, and dear ones only for the rows left unsure."""

from typing import Any, Literal, Self, cast

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from evoens._checks import check_name, check_positive, make_rng
from evoens._types import Array, Model, Seed, Table
from evoens.estimators.base import Classifier
from evoens.estimators.cascade_fit import CascadeRequest, fit_request
from evoens.estimators.cascade_members import by_own_decisions, is_named, named_models
from evoens.measures.metrics import MetricLike, check_metric
from evoens.problems.cascade_selection import NO_REGRESSION
from evoens.rows import Rows
from evoens.rows.tables import as_table
from evoens.shrinking.gaps import check_tolerance

_LIMITS = ("max_cost", "tolerance", "max_changed")


class CascadeClassifier(Classifier):
    """Classifiers called in turn, each only on the rows that the earlier ones leave unsure.

    Give at most one limit. With none, several models make the cheapest cascade that is about as
    good as their best, and one model gets ``max_changed=0.01``.

    Parameters
    ----------
    estimators : list of (str, estimator), or one estimator
        Classifiers or pipelines with `predict_proba` or `decision_function`. The last is the
        *full model*. One alone gets two compressed copies of itself, of about 256 and 1,024 leaves,
        as candidates for its cheap stages. A fitted model is used as it is; an unfitted one is
        cloned and fitted.
    costs : dict or array-like, optional
        What a call of each named model costs for one row. By default they are timed on a batch of
        1,000 rows, in microseconds, so two fits may differ.
    max_cost : float, optional
        The most that a row may cost on average.
    tolerance : float, optional
        Keep the cheapest cascade whose `metric` is at most this much worse than the full model's,
        or a better model's, with 1.6 standard errors to spare. A warning says if the rows are too
        few to tell, and how many would do.
    max_changed : float, optional
        The share of decisions that may differ from the full model's. It holds with 95% confidence,
        by half of the rows, which choose nothing else. A share of 0.01 needs 600 rows, or as
        many groups.
    metric : str, Metric or scikit-learn scorer, default="accuracy"
        What the cascade is chosen for, and what `tolerance` measures.
    rows : {"training", "held_out"}, default="training"
        What `fit` is given. On training rows, five cross-validated copies stand in for each model,
        and `max_cost` and `max_changed` must hold both with those and with the models themselves.
        Held-out rows, new to every model, need no refit, and make the limits exact.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        The source of every random choice.

    Attributes
    ----------
    cascade_ : Cascade
        Print it to see the stages in words. Its `costs` are those of every model.
    estimators_ : dict
        The fitted models that have a stage, by name, in the order of the calls. A lone random
        forest is held as an `Ensemble` of its trees.
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray
        Their names, if they had any.

    Notes
    -----
    The search is that of `cascade`. Under `tolerance` or `max_changed`, it imitates one model in
    place of the labels, and keeps that model's threshold. Half of the rows choose the stages, and
    the other half hold them to the limit. For `max_changed` the full model comes last, with the
    narrowest margin at which the count of changed decisions passes an exact binomial test.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from evoens import CascadeClassifier
    >>> X, y = make_moons(2000, noise=0.2, random_state=0)
    >>> models = [("line", LogisticRegression()), ("neighbours", KNeighborsClassifier(15))]
    >>> both = CascadeClassifier(models, costs=[1, 50], max_changed=0.02, random_state=0).fit(X, y)
    >>> list(both.estimators_), both.cascade_.cost < 35
    (['line', 'neighbours'], True)
    """

    def __init__(
        self,
        estimators: Model | list[tuple[str, Model]],
        *,
        costs: ArrayLike | dict[str, float] | None = None,
        max_cost: float | None = None,
        tolerance: float | None = None,
        max_changed: float | None = None,
        metric: "MetricLike" = "accuracy",
        rows: Literal["training", "held_out"] = "training",
        random_state: Seed = None,
    ) -> None:
        self.estimators = estimators
        self.costs = costs
        self.max_cost = max_cost
        self.tolerance = tolerance
        self.max_changed = max_changed
        self.metric = metric
        self.rows = rows
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit any models that are not fitted, and find the stages.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features)
            The rows that `rows` describes, in the form that the models take.
        y : array-like of shape (rows,)
            Their labels. Held-out rows need none for `max_changed`.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts, in fits, scores, costs and the share changed.
        groups : array-like of shape (rows,), optional
            The source of each row, such as a customer. A group stays on one side of every split.
            Without it, related rows are looked for, with a warning.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.cascade_, models = fit_request(self._request(X, y, sample_weight, groups))
        self._predictor = self.cascade_.to_estimator(models)
        self._decider = by_own_decisions(self.cascade_, models)
        self.estimators_, self.classes_ = self._predictor.models, self._predictor.classes_
        return self

    def called(self, X: Table) -> pd.DataFrame:
        """Run the cascade, and say which models each row called.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (rows, features)
            Rows with the columns that `fit` was given.

        Returns
        -------
        pandas.DataFrame of bool, shape (rows, models)
            With a column for every model in ``cascade_.costs``, and a DataFrame's own index.
        """
        rows = self._checked(X)
        return self.cascade_.called(self._predictor._outputs(rows))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, as for any scikit-learn estimator.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add each named model, and its own parameters as ``name__parameter``.

        Returns
        -------
        dict
            The values by name.
        """
        params: dict[str, Any] = super().get_params(deep)
        for name, model in self._named.items() if deep else ():
            own = model.get_params() if hasattr(model, "get_params") else {}
            params |= {name: model} | {f"{name}__{key}": value for key, value in own.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as for any scikit-learn estimator.

        Parameters
        ----------
        **params : dict
            The new values. A model's name replaces it, and ``name__parameter`` changes it.

        Returns
        -------
        self
            The estimator.
        """
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self._named.keys():
            self.estimators = [(name, params.pop(name, own)) for name, own in self._named.items()]
        return cast(Self, super().set_params(**params))

    @property
    def _named(self) -> dict[str, Model]:
        return dict(self.estimators) if is_named(self.estimators) else {}

    def _request(
        self,
        X: Table,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> CascadeRequest:
        models = named_models(self.estimators, reserved=self.get_params(deep=False))
        check_name("rows", self.rows, ("training", "held_out"))
        limits = {name: getattr(self, name) for name in _LIMITS}
        if len(given := [name for name, value in limits.items() if value is not None]) > 1:
            raise ValueError(f"give one limit, not both {given[0]} and {given[1]}")
        if self.max_cost is not None:
            check_positive("max_cost", self.max_cost)
        if self.tolerance is not None:
            check_tolerance(self.tolerance)
        if self.max_changed is not None:
            check_positive("max_changed", self.max_changed, most=0.5)
        if len(models) == 1 and self.costs is not None:
            raise ValueError("costs are for several models; one model and its copies are timed")
        if (metric := check_metric(self.metric)).task == "regression":
            raise ValueError(NO_REGRESSION)
        if X is None:
            raise TypeError("X must be a table of rows, got None")
        validate_data(self, X, skip_check_array=True)
        return CascadeRequest(
            models,
            Rows.checked(X, y, sample_weight, groups, "classification"),
            self.rows == "held_out",
            self.costs,
            metric,
            rng=make_rng(self.random_state),
            **limits,
        )

    def _checked(self, X: Table) -> Table:
        check_is_fitted(self)
        rows = X if hasattr(X, "shape") else as_table(X)
        if len(rows.shape) > 1:  # the first model says better what is wrong with a vector
            validate_data(self, rows, reset=False, skip_check_array=True)
        return rows

    def _predict(self, X: Table) -> Array:
        rows = self._checked(X)
        labels: Array = self._decider.predict(rows)
        return labels

    def _predict_proba(self, X: Table) -> Array:
        rows = self._checked(X)
        probabilities: Array = self._predictor.predict_proba(rows)
        return probabilities

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        models = self._named.values() or [self.estimators]
        inner = [get_tags(own).input_tags for own in models if isinstance(own, BaseEstimator)]
        tags.input_tags.allow_nan = all(own.allow_nan for own in inner)
        tags.input_tags.sparse = all(own.sparse for own in inner)
        tags.no_validation = True  # each model checks the rows that reach it
        tags.non_deterministic = self.costs is None  # timings vary
        return tags
