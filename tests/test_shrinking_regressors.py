"""Weak members are no sign of a transformed target, and a member on another scale is named."""

import numpy as np
import pytest
from pytest import approx
from sklearn.datasets import make_regression
from sklearn.ensemble import BaggingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.metrics import mean_squared_error
from sklearn.svm import SVR

from evoens import PrunedEnsembleRegressor

X, Y = make_regression(600, 6, bias=900, noise=30, random_state=0)
TRAIN, HELD = slice(300), slice(300, None)


def unequal():
    return [LinearRegression(), SVR(), ElasticNet()]


def shrink(members, size=1, y=Y, **settings):
    small = PrunedEnsembleRegressor(members, size, rows="held_out", random_state=0, **settings)
    return small.fit(X[HELD], y[HELD])


@pytest.mark.parametrize("method", ["auto", "greedy"])
def test_the_weak_members_of_a_list_are_dropped(method):
    members = [model.fit(X[TRAIN], Y[TRAIN]) for model in unequal()]
    assert shrink(members, method=method).kept_.tolist() == [0]


def test_the_weak_members_of_a_vote_are_dropped():
    vote = VotingRegressor(list(zip("abc", unequal(), strict=True)))
    small = PrunedEnsembleRegressor(vote, 1, method="greedy", random_state=0).fit(X, Y)
    assert small.kept_.tolist() == [0]


def test_a_cautious_model_that_is_fitted_here_is_scored_against_y():
    bagging = BaggingRegressor(Ridge(1e4), 8, random_state=0)
    small = PrunedEnsembleRegressor(bagging, 2, method="greedy", random_state=0).fit(X, Y)
    assert small.summary_["score"].iloc[1] == approx(
        mean_squared_error(Y, small.predict(X)), rel=0.3
    )


def test_a_member_on_another_scale_is_named_and_dropped():
    members = [LinearRegression().fit(X[TRAIN], y[TRAIN]) for y in (Y, np.log(Y), Y)]
    with pytest.warns(UserWarning, match="Member 1 of estimator misses y"):
        assert shrink(members, 2).kept_.tolist() == [0, 2]


@pytest.mark.parametrize("transform", [np.log, lambda y: 900 + (y - 900) / 3])
def test_members_that_share_another_scale_are_imitated_on_it(transform):
    members = [model.fit(X[TRAIN], transform(Y[TRAIN])) for model in (Ridge(1), Ridge(10))]
    vote = VotingRegressor([(str(i), FrozenEstimator(model)) for i, model in enumerate(members)])
    with pytest.warns(UserWarning, match="another scale than y"):
        shrink(members)
    with pytest.warns(UserWarning, match="another scale than y"):
        PrunedEnsembleRegressor(vote, 1, random_state=0).fit(X, Y)


def test_labels_do_not_pull_most_members_to_another_level():
    members = [LinearRegression().fit(X[TRAIN], Y[TRAIN] + shift) for shift in (0, 60, 60)]
    with pytest.warns(UserWarning, match="another scale than y"):
        assert shrink(members, method="greedy").kept_.tolist() == [1]
