"""A limit far beyond what can help ends the fit early, or is refused at once."""

import numpy as np
import pytest
from greedy_only import without_evolution  # noqa: F401
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from evoens import CompressedRegressor, ImpurityForestClassifier, PrunedEnsembleClassifier
from evoens.shrinking.compress import growing

X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (CompressedRegressor(max_leaves=10**9), "max_leaves"),
        (ImpurityForestClassifier(10**12), "n_estimators"),
        (PrunedEnsembleClassifier(size=10**9, method="greedy"), "size"),
    ],
)
def test_a_size_that_no_fit_could_reach_is_refused(estimator, named):
    with pytest.raises(ValueError, match=named):
        estimator.fit(X, Y)


def test_a_fit_goes_on_only_while_more_leaves_help(monkeypatch):
    monkeypatch.setattr(growing, "MOST_LEAVES", 8)  # from which on a fit may end early
    stump = DecisionTreeRegressor(max_depth=1).fit(X, Y)
    small = CompressedRegressor(stump, 100_000, random_state=0).fit(X)
    assert small.n_leaves_ <= 8
    assert small.predict(X) == pytest.approx(stump.predict(X), abs=0.02)

    noise = np.random.default_rng(0).random(len(X))
    forest = RandomForestRegressor(3, random_state=0).fit(X, noise)
    assert CompressedRegressor(forest, 32, random_state=0).fit(X).n_leaves_ > 24


def test_any_depth_is_as_good_as_no_limit():
    deep, free = (ImpurityForestClassifier(3, max_depth=d, random_state=0) for d in (10**30, None))
    assert np.array_equal(deep.fit(X, Y).predict_proba(X), free.fit(X, Y).predict_proba(X))
