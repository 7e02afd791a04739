"""Pools of named, different estimators, and the time that each takes to predict."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags

from evoens._types import Array, Model, Table, Task
from evoens.models.foreign.timing import time_per_row
from evoens.rows.tables import take_rows
from evoens.studies.sources.encoding import Encoder, median_imputer, steps_for
from evoens.studies.sources.pools import LEARNERS, Fitted, make_estimator, seeded
from evoens.studies.spec.description import MEASURED, PoolSettings, check_keys, located
from evoens.studies.spec.imports import resolve

_TREES = {"classification": DecisionTreeClassifier, "regression": DecisionTreeRegressor}


def check_members(pool: PoolSettings, task: Task) -> PoolSettings:
    """The pool, with an unfitted estimator in place of each member that an import path names."""
    assert pool.members is not None
    members = {}
    for name, given in pool.members.items():
        with located(f"members.{name}"):
            estimator = _make_member(given, task)
        learner = given.get("learner") if isinstance(given, Mapping) else given
        is_built_in = isinstance(learner, str) and learner in LEARNERS[task]
        members[name] = given if is_built_in else estimator
    with located("size"):
        if (pool.size or 0) > len(members):
            raise ValueError(f"{pool.size} is above the {len(members)} members to draw from")
    with located("costs"):
        if pool.costs is not None and pool.costs != MEASURED:
            _check_costs(pool.costs, list(members))
    return pool.model_copy(update={"members": members})


def _check_costs(costs: Any, names: list[str]) -> None:
    if not isinstance(costs, Mapping):
        raise TypeError(f'give a cost for each member by name, or "{MEASURED}"; got {costs!r:.60}')
    check_keys(costs, names)
    for name in names:
        if not (isinstance(cost := costs.get(name), Real) and 0 <= float(cost) < np.inf):
            raise ValueError(f"the member {name!r} needs a cost of 0 or more, got {cost!r}")
    if not any(costs.values()):
        raise ValueError("at least one member must cost something")


def _make_member(given: Any, task: Task) -> Model:
    table = given if isinstance(given, Mapping) else {"learner": given}
    check_keys(table, ("learner", "parameters"))
    learner = resolve("learner", table.get("learner"), LEARNERS[task] | {"tree": _TREES[task]})
    estimator = make_estimator(learner, table.get("parameters", {}), task)
    if _holds(estimator, FrozenEstimator):
        raise ValueError(
            "a frozen model may have seen the test rows, as it is not fitted again in each repeat; "
            "give its predictions on new rows as a data set"
        )
    return estimator


def fit_members(
    pool: PoolSettings,
    names: list[str],
    task: Task,
    table: Table,
    y: Array,
    rows: Array,
    rng_for: Callable[[str, str], np.random.Generator],
) -> Fitted:
    """The named members, fitted on `rows`. Each gets the preprocessing that it lacks."""
    assert pool.members is not None
    members = [seeded(_make_member(pool.members[n], task), rng_for("member", n)) for n in names]
    encoder = Encoder(table, rows, fills_empty_columns=True)
    # A member that picks columns needs the table as it is. The others then encode it themselves.
    shares_table = any(_holds(member, ColumnTransformer) for member in members)
    X, models = table if shares_table else encoder(table), []
    for member in members:
        steps = []
        if not _holds(member, ColumnTransformer):
            steps = [FunctionTransformer(encoder)] * shares_table + _steps_lacking(member)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # it is still a member
            model = make_pipeline(*steps, member) if steps else member
            models.append(model.fit(take_rows(X, rows), y[rows]))
    return Fitted(models, pd.DataFrame if shares_table else encoder, X)


def _holds(estimator: Model, kinds: Any) -> bool:
    return any(isinstance(part, kinds) for part in (estimator, *estimator.get_params().values()))


def _steps_lacking(member: Model) -> list[Model]:
    """A pipeline has its author's preprocessing, so at most its gaps are filled."""
    if not _holds(member, Pipeline):
        return steps_for(member)
    steps = [part for part in member.get_params().values() if isinstance(part, BaseEstimator)]
    takes_gaps = all(get_tags(step).input_tags.allow_nan for step in steps)
    has_imputer = any(type(step).__module__.startswith("sklearn.impute") for step in steps)
    return [] if takes_gaps or has_imputer else [median_imputer()]


def measured_cost(model: Model, X: Table) -> float:
    classifies = getattr(model, "classes_", None) is not None and hasattr(model, "predict_proba")
    return time_per_row(model.predict_proba if classifies else model.predict, X)
