"""Out-of-fold and test predictions of 32 varied models, or of other people's, to blend."""

import os
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn import ensemble, linear_model, neighbors, neural_network, tree
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

from evoens.datasets import Dataset, load_dataset

MOST_TRAINING_ROWS, MOST_TEST_ROWS, FOLDS = 2000, 3000, 3


@dataclass
class Tables:
    out_of_fold: np.ndarray  # (models, rows) for regression, else (models, rows, classes)
    y: np.ndarray
    test: np.ndarray
    test_y: np.ndarray
    costs: np.ndarray  # seconds to predict the test rows


def load(name):
    if name == "diabetes":
        return Dataset.from_arrays(*load_diabetes(return_X_y=True), task="regression")
    if name == "friedman":
        X, y = make_friedman1(3000, noise=1, random_state=0)
        return Dataset.from_arrays(X, y, task="regression")
    return load_dataset(name)


def models(is_regression, n_features):
    def family(module, name):
        return getattr(module, name + ("Regressor" if is_regression else "Classifier"))

    def linear(strength):
        if is_regression:
            return linear_model.Ridge(1 / strength)
        return linear_model.LogisticRegression(C=strength, max_iter=50)

    for strength in 0.003, 0.1, 10:
        yield linear(strength)
    for knots in 3, 6:
        yield make_pipeline(SplineTransformer(knots), linear(0.5))
    for width in 0.2, 1, 3:
        yield make_pipeline(Nystroem(gamma=width / n_features, random_state=0), linear(10))
    for k, weights in (3, "uniform"), (10, "distance"), (25, "uniform"), (50, "distance"):
        yield family(neighbors, "KNeighbors")(k, weights=weights)
    for depth in 2, 4, 8:
        yield family(tree, "DecisionTree")(max_depth=depth, min_samples_leaf=5, random_state=0)
    for kind in "RandomForest", "ExtraTrees":
        for trees, leaf, share in (15, 1, 0.5), (60, 1, 0.25), (30, 5, 0.4), (30, 15, 0.2):
            settings = {"min_samples_leaf": leaf, "max_features": share, "random_state": 0}
            yield family(ensemble, kind)(trees, **settings)
    for rounds, rate, leaves in (60, 0.3, 2), (60, 0.1, 4), (40, 0.1, 12), (20, 0.3, 8):
        settings = {"learning_rate": rate, "max_leaf_nodes": leaves, "max_bins": 32}
        yield family(ensemble, "HistGradientBoosting")(max_iter=rounds, random_state=0, **settings)
    for layers, penalty in ((16,), 1.0), ((64,), 0.1), ((32, 32), 0.01):
        settings = {"alpha": penalty, "learning_rate_init": 0.01, "max_iter": 40}
        yield family(neural_network, "MLP")(hidden_layer_sizes=layers, random_state=0, **settings)
    if is_regression:
        yield from (linear_model.HuberRegressor(max_iter=50), linear_model.Lasso(0.05))
    else:
        yield from (GaussianNB(var_smoothing=0.01), LinearDiscriminantAnalysis())


def make_tables(name, split):
    """Cross-validate each model on the training rows; its folds' mean predicts the test rows."""
    data = load(name)
    is_regression = data.task == "regression"
    y = data.y if is_regression else np.unique(data.y, return_inverse=True)[1]
    n_training = min(MOST_TRAINING_ROWS, len(y) // 2)
    X, test_X, y, test_y = train_test_split(
        data.X,
        y,
        train_size=n_training,
        test_size=min(MOST_TEST_ROWS, len(y) - n_training),
        stratify=None if is_regression else y,
        random_state=split,
    )
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=8, sparse_output=False)
    encoder = make_column_transformer(
        (one_hot, make_column_selector(dtype_include=object)),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    X, test_X = encoder.fit_transform(X), encoder.transform(test_X)
    if is_regression:
        y, test_y = (y - y.mean()) / y.std(), (test_y - y.mean()) / y.std()
    splitter = (KFold if is_regression else StratifiedKFold)(FOLDS, shuffle=True, random_state=0)
    folds = list(splitter.split(X, y))
    order = np.argsort(np.concatenate([held for _, held in folds]))
    method = "predict" if is_regression else "predict_proba"
    out_of_fold, test, costs = [], [], []
    for model in models(is_regression, X.shape[1]):
        with warnings.catch_warnings(action="ignore"):  # the cheap models stop before converging
            fitted = [getattr(clone(model).fit(X[rows], y[rows]), method) for rows, _ in folds]
        held_out = [predict(X[held]) for predict, (_, held) in zip(fitted, folds, strict=True)]
        out_of_fold.append(np.concatenate(held_out)[order])
        start = time.process_time()
        test.append(np.mean([predict(test_X) for predict in fitted], axis=0))
        costs.append(time.process_time() - start)
    return Tables(np.array(out_of_fold), y, np.array(test), test_y, np.array(costs))


def published_tables(name, split):
    """Others' predictions for rows that they did not train on, from `pools/` in EVOENS_DATA."""
    with np.load(Path(os.environ["EVOENS_DATA"], "pools", f"{name}.npz")) as file:
        predictions, y = file["predictions"].astype(float), file["y"].astype(float)
    rows = np.random.default_rng(split).permutation(len(y))
    own, test = rows[:MOST_TRAINING_ROWS], rows[MOST_TRAINING_ROWS:]
    costs = np.ones(len(predictions))
    return Tables(predictions[:, own], y[own], predictions[:, test], y[test], costs)


def cached_tables(name, split, folder):
    if name.startswith("jarvis"):
        return published_tables(name, split)
    path = folder / f"{name}_{split}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(unfinished := path.with_suffix(".part.npz"), **vars(make_tables(name, split)))
        unfinished.replace(path)
    return Tables(**np.load(path))
