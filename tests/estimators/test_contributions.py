"""Scores, contributions and importances, against their definitions and against the boosters."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from explainkit import CLASSES, NAMES, TOWNS, estimator_of, random_estimator, random_rows, stump
from pytest import approx
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from evoens import CompressedClassifier, CompressedRegressor, _checks
from evoens.models import TreeSum

pytestmark = pytest.mark.filterwarnings("error")
each_link = pytest.mark.parametrize("link", CLASSES)


def scores_of(small, X):
    if small.trees_.link in ("identity", "log"):
        return (np.log if small.trees_.link == "log" else np.array)(small.predict(X))[:, None]
    return small.decision_function(X).reshape(len(X), -1)


def coded(X):
    return X.assign(town=[TOWNS.index(t) if t in TOWNS else np.nan for t in X["town"]]).to_numpy()


def expected_score(trees, row, known, node):
    """Where a column is not known, both sides count by their rows."""
    column, sides = trees.feature[node], (trees.left[node], trees.right[node])
    if column < 0:
        return trees.value[node]
    if column not in known:
        parts = [trees.counts[side] * expected_score(trees, row, known, side) for side in sides]
        return sum(parts) / trees.counts[node]
    if np.isnan(row[column]):
        left = trees.missing_left[node]
    elif node in trees.categories:
        left = row[column] in trees.categories[node]
    else:
        left = np.float32(row[column]) <= trees.threshold[node]
    return expected_score(trees, row, known, sides[not left])


def test_contributions_are_the_shapley_values():
    small, X = random_estimator(n_trees=3), random_rows(8)
    trees, n = small.trees_, len(NAMES)
    subsets = [frozenset(s) for size in range(n + 1) for s in combinations(range(n), size)]
    for row, found in zip(coded(X), small.contributions(X).to_numpy(), strict=True):
        worth = {s: sum(expected_score(trees, row, s, r) for r in trees.roots) for s in subsets}
        values = [
            sum(
                (worth[s | {i}] - worth[s]) / n / comb(n - 1, len(s)) for s in subsets if i not in s
            )
            for i in range(n)
        ]
        assert found == approx([*values, trees.bias[0] + worth[frozenset()]], abs=1e-12)


@each_link
@pytest.mark.parametrize("n_trees", [0, 6])
def test_contributions_add_up_under_the_users_names(link, n_trees):
    small, X = random_estimator(link, n_trees), random_rows(50)
    found = small.contributions(X)
    tables = [found[label] for label in small.classes_] if link == "softmax" else [found]
    for table, scores in zip(tables, scores_of(small, X).T, strict=True):
        assert list(table.columns) == [*NAMES, "bias"]
        assert table.index.equals(X.index)
        assert table.sum(axis=1).to_numpy() == approx(scores)
        assert not table["unused"].any()


def test_scores_are_the_log_odds_whatever_the_threshold():
    X = random_rows(50)
    two, three = random_estimator("logistic", threshold=0.2), random_estimator("softmax")
    assert expit(two.decision_function(X)) == approx(two.predict_proba(X)[:, 1])
    assert softmax(three.decision_function(X), axis=1) == approx(three.predict_proba(X))
    assert not hasattr(random_estimator(), "decision_function")


@each_link
@pytest.mark.parametrize("n_trees", [0, 6])
def test_lightgbm_explains_the_file_alike(link, n_trees, tmp_path):
    """Its trees have extra splits for the gaps in columns of codes, and fillers."""
    lightgbm = pytest.importorskip("lightgbm")
    small, X = random_estimator(link, n_trees), random_rows(200)
    booster = lightgbm.Booster(model_file=small.export(tmp_path / "model.txt"))
    assert booster.predict(X, pred_contrib=True) == approx(small.contributions(X).values, abs=1e-10)
    gains = booster.feature_importance("gain")
    assert gains / (gains.sum() or 1) == approx(small.feature_importances_, abs=1e-5)
    if n_trees:
        roots = booster.trees_to_dataframe().query("node_depth == 1 and split_gain.notna()")
        assert sorted(roots["weight"]) == sorted(small.trees_.counts[small.trees_.roots])


@each_link
@pytest.mark.parametrize("n_trees", [0, 6])
def test_xgboost_explains_the_file_alike(link, n_trees, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    small, X = random_estimator(link, n_trees), random_rows(200)
    X["town"] = X["town"].cat.set_categories(TOWNS)
    booster = xgboost.Booster(model_file=small.export(tmp_path / "model.json"))
    rows = xgboost.DMatrix(coded(X), feature_names=NAMES, feature_types=booster.feature_types)
    found = booster.predict(rows, pred_contribs=True).reshape(len(X), -1)
    assert found == approx(small.contributions(X).values, abs=1e-5)
    gains = pd.Series(booster.get_score(importance_type="total_gain")).reindex(NAMES, fill_value=0)
    assert gains.to_numpy() / (gains.sum() or 1) == approx(small.feature_importances_, abs=1e-5)


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_importances_are_scikit_learns_for_its_own_tree(scale):
    X = np.random.default_rng(0).normal(size=(200, 4))
    large = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, X[:, 0] * X[:, 1] + X[:, 2])
    tree = large.tree_
    nodes = tree.feature.clip(min=-1), tree.threshold, tree.missing_go_to_left
    nodes += tree.children_left, tree.children_right
    values = scale * tree.value.ravel() * (tree.feature < 0)
    trees = TreeSum("identity", 4, [0], [0], [0], *nodes, values, counts=tree.n_node_samples)
    assert estimator_of(trees).feature_importances_ == approx(large.feature_importances_)


def test_a_model_without_counts_says_so(tmp_path):
    small, X = random_estimator(counted=False), random_rows(50)
    with pytest.warns(UserWarning, match="no counts of rows, so its contributions"):
        assert small.contributions(X).sum(axis=1).to_numpy() == approx(small.predict(X))
    with pytest.warns(UserWarning, match="no counts of rows, so its importances"):
        assert small.feature_importances_.sum() == approx(1)
    assert "count" not in small.export(tmp_path / "model.txt").read_text()


def test_wide_sparse_rows_get_sparse_contributions():
    width = 10**7
    nodes = [width - 1, -1, -1], [0.5, 0, 0], [False] * 3, [1, -1, -1], [2, -1, -1], [0, 1, 5]
    small = estimator_of(TreeSum("identity", width, [0], [0], [0], *nodes, counts=[4, 3, 1]))
    found = small.contributions(sparse.csr_array(([1.0], ([0], [width - 1])), (5000, width)))
    assert (found.shape, found.nnz) == ((5000, width + 1), 10000)
    assert found[:2, -2:].toarray() == approx(np.array([[3, 2], [-1, 2]]))


def test_a_table_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(_checks, "_TRIVIAL_BYTES", 0)
    monkeypatch.setattr(_checks, "available_memory", lambda: 1000)
    with pytest.raises(ValueError, match="the contributions would take"):
        random_estimator().contributions(random_rows(50))


def test_a_column_named_bias_keeps_its_name():
    found = estimator_of(stump(), ("bias",)).contributions(pd.DataFrame({"bias": [0]}))
    assert found.to_dict("list") == {"bias": [approx(-0.75)], "bias_": [1.75]}


def test_behind_preprocessing_the_prepared_columns_are_explained():
    X, y = load_iris(return_X_y=True, as_frame=True)
    large = make_pipeline(PCA(2), DecisionTreeClassifier(max_depth=2)).fit(X, y)
    small = CompressedClassifier(large, 6, random_state=0).fit(X)
    found = small.contributions(X[::-1])[2]
    assert list(found.columns) == ["pca0", "pca1", "bias"]
    assert found.sum(axis=1).sort_index().to_numpy() == approx(small.decision_function(X)[:, 2])
    assert softmax(small.decision_function(X), axis=1) == approx(small.predict_proba(X))
    assert "if pca0 " in small.describe()
    assert "preprocessing_" in small.describe()
    with pytest.raises(AttributeError, match="read the output of preprocessing_"):
        _ = small.feature_importances_


@pytest.mark.parametrize("method", ["contributions", "decision_function"])
def test_rows_are_checked_as_in_predict(method):
    with pytest.raises(ValueError, match="feature names should match"):
        getattr(random_estimator("logistic"), method)(random_rows(5).iloc[:, ::-1])
    with pytest.raises(NotFittedError):
        getattr(CompressedClassifier(), method)(random_rows(5))


def test_nothing_is_explained_before_fit():
    assert not hasattr(CompressedRegressor(), "feature_importances_")
    with pytest.raises(NotFittedError):
        CompressedRegressor().describe()
