import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from pytest import approx
from scipy.stats import binom
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_moons
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from evoens import CascadeClassifier
from evoens.blending.cascades import promises
from evoens.blending.cascades.tables import Part
from evoens.pool import Pool

X, Y = make_moons(2000, noise=0.3, random_state=0)
NEW_X, NEW_Y = make_moons(10_000, noise=0.3, random_state=1)
DRAWN = "rows are dealt into folds, so a weight is not a repeated row"
EXPECTED = {f"check_sample_weight_equivalence_on_{k}_data": DRAWN for k in ("dense", "sparse")}


def pair():
    return [("line", LogisticRegression()), ("near", KNeighborsClassifier(25))]


def make(models=None, **settings):
    return CascadeClassifier(models or pair(), **{"costs": [1, 50], "random_state": 0} | settings)


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [make([("bayes", GaussianNB()), ("tree", DecisionTreeClassifier(max_depth=4))])],
    expected_failed_checks=lambda _: EXPECTED,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


class Watched(KNeighborsClassifier):
    def predict_proba(self, X):
        self.seen_ = X
        return super().predict_proba(X)


def test_a_model_is_called_only_on_the_rows_that_reach_it():
    table = pd.DataFrame(X, index=np.arange(len(X))[::-1], columns=["a", "b"])
    found = make([pair()[0], ("near", Watched(25))], max_cost=20).fit(table, Y)
    reached = found.called(table)["near"]
    found.predict(table)
    assert found.estimators_["near"].seen_.equals(table[reached])
    assert 0.3 < reached.mean() <= 19 / 50


def test_pipelines_get_their_own_columns_and_text():
    table = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0.25, "up", "down")})
    encoder = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    models = [(name, make_pipeline(clone(encoder), model)) for name, model in pair()]
    found = make(models, max_cost=25).fit(table, np.array(["no", "yes"])[Y])
    assert pickle.loads(pickle.dumps(found)).score(table, np.array(["no", "yes"])[Y]) > 0.85

    texts = [f"x{round(2 * a + 9)} y{round(2 * b + 9)}" for a, b in X]
    words, pairs = (CountVectorizer(ngram_range=(1, n)) for n in (1, 2))
    models = [
        (f"n{n}", make_pipeline(own, MultinomialNB())) for n, own in enumerate([words, pairs])
    ]
    assert make(models, costs=None).fit(texts, Y).score(texts, Y) > 0.85


def test_costs_are_measured_unless_given():
    class Slow(LogisticRegression):
        def predict_proba(self, X):
            np.linalg.svd(np.ones((400, 400)))
            return super().predict_proba(X)

    found = make([("slow", Slow()), pair()[0]], costs=None).fit(X, Y)
    assert list(found.estimators_) == ["line"]
    assert list(found.cascade_.costs.index) == ["slow", "line"]


def test_a_model_that_has_memorised_its_rows_is_judged_on_others():
    memoriser = DecisionTreeClassifier().fit(X, Y)
    found = make([("tree", memoriser), pair()[1]]).fit(X, Y)
    assert found.score(NEW_X, NEW_Y) > memoriser.score(NEW_X, NEW_Y) + 0.02


def test_a_tolerance_is_kept_at_a_lower_cost():
    found = make(tolerance=0.015).fit(X, Y)
    best = KNeighborsClassifier(25).fit(X, Y).score(NEW_X, NEW_Y)
    assert best - 0.015 < found.score(NEW_X, NEW_Y)
    assert found.cascade_.cost < 30


@pytest.mark.parametrize("metric", ["recall", "precision", "roc_auc"])
def test_a_tolerance_is_about_the_models_own_decisions(metric):
    found, best = make(tolerance=0.03, metric=metric).fit(X, Y), pair()[1][1].fit(X, Y)
    ours, theirs = (get_scorer(metric)(model, NEW_X, NEW_Y) for model in (found, best))
    assert ours > theirs - 0.04  # one run in twenty may miss the tolerance a little
    assert found.score(NEW_X, NEW_Y) > 0.85


def test_a_tolerance_follows_a_better_model_than_the_last():
    found = make(pair()[::-1], costs=[50, 1], tolerance=0.015).fit(X, Y)
    assert found.score(NEW_X, NEW_Y) > pair()[1][1].fit(X, Y).score(NEW_X, NEW_Y) - 0.015


def test_the_budget_holds_for_a_tree_whose_stand_ins_have_other_leaves():
    models, costs = [("tree", DecisionTreeClassifier(max_depth=4, random_state=0)), pair()[1]], []
    for seed in range(15):
        found = make(models, max_cost=8).fit(*make_moons(1000, noise=0.3, random_state=seed))
        costs.append((found.called(NEW_X[:3000]) @ found.cascade_.costs).mean())
    assert max(costs) < 9


def test_uneven_weights_need_more_rows():
    with pytest.raises(ValueError, match=r"needs about 822 rows of such weights"):
        make([pair()[0], ("bayes", GaussianNB())], max_changed=0.01).fit(
            X[:700], Y[:700], 1 + 3 * Y[:700]
        )


def test_too_few_rows_for_a_tolerance_say_how_many_would_do():
    with pytest.warns(UserWarning, match=r"too few to judge tolerance=0.001.*About [\d,]+ rows"):
        make(tolerance=0.001).fit(X[:300], Y[:300])


def test_max_changed_holds_in_nineteen_runs_of_twenty():
    models = [(name, model.fit(X, Y)) for name, model in pair()]
    rng, full = np.random.default_rng(0), models[1][1].predict(NEW_X)
    outputs = [model.predict_proba(NEW_X) for _, model in models]
    lookups = [(f"m{i}", lambda rows, own=own: own[rows[:, 0]]) for i, own in enumerate(outputs)]
    every_row, changed = np.arange(len(NEW_X))[:, None], []
    for _ in range(40):
        rows = rng.integers(len(NEW_X), size=600)
        found = make(lookups, max_changed=0.03, rows="held_out").fit(rows[:, None])
        changed.append(np.mean(found.predict(every_row) != full))
    assert np.mean(np.array(changed) <= 0.03) >= 0.9
    assert np.median(changed) > 0.01


@pytest.mark.parametrize(("n_rows", "share"), [(299, 0.01), (1000, 0.01), (5000, 0.05)])
def test_the_changes_allowed_are_the_most_that_pass_a_binomial_test(n_rows, share):
    pool = Pool(np.full((1, n_rows), 0.5), np.arange(n_rows) % 2)
    allowed = int(n_rows * promises._share_that_passes(share, Part(pool, pool, None)))
    assert binom.cdf(allowed, n_rows, share) <= 0.05 < binom.cdf(allowed + 1, n_rows, share)


@pytest.mark.parametrize("groups", [None, np.arange(2000) // 4], ids=["rows", "groups"])
def test_too_few_rows_for_max_changed_say_how_many_are_needed(groups):
    n_rows, unit = (500, "rows") if groups is None else (2000, "groups")
    with pytest.raises(ValueError, match=f"max_changed=0.01 needs about 598 {unit}, of which 299"):
        make(max_changed=0.01).fit(X[:n_rows], Y[:n_rows], groups=groups)


@pytest.mark.parametrize(
    "full",
    [
        SVC(),
        FixedThresholdClassifier(SVC(), threshold=-0.7),
        FixedThresholdClassifier(KNeighborsClassifier(5), threshold=0.2),  # with many ties
        TunedThresholdClassifierCV(KNeighborsClassifier(10), scoring="f1", cv=2),
        LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
    ],
    ids=str,
)
def test_the_full_models_own_rule_of_decision_is_followed(full):
    found = make([pair()[0], ("full", full)], max_changed=0.02).fit(X, Y)
    assert np.mean(found.predict(NEW_X) != clone(full).fit(X, Y).predict(NEW_X)) <= 0.02
    assert found.cascade_.cost < 40


def test_one_model_gets_compressed_copies_as_its_first_stages(monkeypatch):
    monkeypatch.setattr("evoens.estimators.cascade_members._LEAVES", 32)
    forest = RandomForestClassifier(60, min_samples_leaf=3, random_state=0).fit(X, Y)
    found = CascadeClassifier(forest, max_changed=0.01, rows="held_out", random_state=0)
    found.fit(NEW_X[:3000])
    rows = NEW_X[3000:]
    reached = found.called(rows)["full"].to_numpy()
    assert next(iter(found.estimators_)).endswith(" leaves")
    assert 0 < reached.mean() < 0.3
    assert np.mean(found.predict(rows) != forest.predict(rows)) < 0.015  # one run may miss 0.01
    assert np.array_equal(found.predict(rows[reached]), forest.predict(rows[reached]))
    assert found.predict_proba(rows[reached]) == approx(
        forest.predict_proba(rows[reached]), abs=0.003
    )


def test_one_model_with_no_limit_and_few_rows_is_kept_alone():
    model = FixedThresholdClassifier(SVC(), threshold=-0.7)
    with pytest.warns(UserWarning, match="kept alone, as max_changed=0.01 needs about 598 rows"):
        found = CascadeClassifier(model).fit(X[:100], Y[:100])
    assert np.array_equal(found.predict(X), model.fit(X[:100], Y[:100]).predict(X))


def test_a_grid_search_reaches_the_named_models():
    grid = {"near__n_neighbors": [1, 25], "line": [GaussianNB()]}
    best = GridSearchCV(make(), grid, cv=2).fit(X[:600], Y[:600]).best_estimator_
    assert best.estimators_["near"].n_neighbors == 25
    assert isinstance(best.estimators[0][1], GaussianNB)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (make(max_cost=5, tolerance=0.1), "one limit, not both"),
        (make(max_cost=0.5), "below 1"),
        (make(max_changed=0), "above 0"),
        (make(metric="rmse"), "not for regression"),
        (make([("a", LinearRegression()), pair()[1]]), "'a' is a regressor; a cascade is for"),
        (make(pair()[:1] * 2), "a name of its own"),
        (make([LogisticRegression()]), "list of \\(name, classifier\\)"),
        (make(LogisticRegression()), "costs are for several models"),
        (make(rows="held_out"), "needs a fitted estimator"),
        (make([("a", np.square), pair()[1]]), "cannot be cross-validated.*rows='held_out'"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(estimator, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(X[:100], Y[:100])
