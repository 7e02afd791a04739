"""The data, large models and rivals of benchmark_compression.py, and its leaf ratio."""

import re
import time
from functools import partial
from itertools import product
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from evoens import CompressedClassifier, CompressedRegressor
from evoens.datasets import load_dataset

GENERATED = {
    "friedman": lambda: datasets.make_friedman1(6000, noise=1.0, random_state=0),
    "quick": lambda: datasets.make_classification(400, 5, random_state=0),
}
BOOSTER = {"n_estimators": 300, "learning_rate": 0.05, "verbose": -1}
SHAPES = list(product((2, 4, 8, 16, 32), (0.2, 0.5, 1.0)))  # leaves a tree, and learning rate
LARGE_MODELS = {
    "forest": (RandomForestClassifier, RandomForestRegressor),
    "booster": (
        partial(lightgbm.LGBMClassifier, **BOOSTER),
        partial(lightgbm.LGBMRegressor, **BOOSTER),
    ),
}


class Split(NamedTuple):
    """Pairs of X and y, in shares of 60, 20 and 20. Only LightGBM uses the validation rows."""

    training: tuple
    validation: tuple
    test: tuple
    n_classes: int  # 0 for regression


def split(name, seed):
    if name in GENERATED:
        X, y = GENERATED[name]()
        X, is_regression = pd.DataFrame(X).add_prefix("x"), y.dtype.kind == "f"
    else:
        data = load_dataset(name)
        X, y, is_regression = data.X.dropna(axis=1, how="all"), data.y, data.task == "regression"
    X = X.rename(columns=lambda name: re.sub(r"[\[\]<,]", "_", name))  # which the boosters refuse
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    y = np.asarray(y, float) if is_regression else np.unique(y, return_inverse=True)[1]
    # Each class is dealt out evenly, and its first row goes to training.
    order = np.random.default_rng(seed).permutation(len(y))
    strata = pd.Series(np.zeros(len(y)) if is_regression else y[order])
    turn = strata.groupby(strata).cumcount().to_numpy() % 5
    parts = order[turn < 3], order[turn == 3], order[turn == 4]
    return Split(*((X.iloc[rows], y[rows]) for rows in parts), 0 if is_regression else y.max() + 1)


def fit_large(name, seed, kind):
    """A default random forest or a LightGBM of 300 rounds, and the CPU-seconds of its fit."""
    data = split(name, seed)
    X, y = data.training
    model = LARGE_MODELS[kind][not data.n_classes](n_jobs=1, random_state=seed)
    if kind == "forest" and (categories := list(X.select_dtypes("category"))):
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        columns = make_column_transformer((encoder, categories), remainder="passthrough")
        model = make_pipeline(columns, model)
    start = time.process_time()
    model.fit(X, y)
    return model, time.process_time() - start


def predict(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def compressed(large, data, seed, **settings):
    estimator = CompressedClassifier if data.n_classes else CompressedRegressor
    return estimator(large, random_state=seed, **settings).fit(*data.training)


def show(title, table, digits=2):
    print(f"\n{title}\n{table.to_string(float_format=f'{{:.{digits}f}}'.format)}", flush=True)


def scores(prediction, y):
    """`loss` is the squared error, or the Brier score: that of the positive class, if of two."""
    if prediction.ndim == 1:
        return {"loss": np.mean((prediction - y) ** 2)}
    classes, present = np.arange(prediction.shape[1]), np.unique(y)
    shares = prediction / prediction.sum(axis=1, keepdims=True, dtype=float)
    return {
        "loss": np.mean(np.sum((shares - (y[:, None] == classes)) ** 2, axis=1)) / 2,
        "log_loss": log_loss(y, shares, labels=classes),
        "auc": np.mean([roc_auc_score(y == label, shares[:, label]) for label in present]),
    }


def tuned_lightgbm(name, seed, most_leaves, *other_objectives):
    """At each budget of 4, 8, 16 ... leaves, the test scores of the best on validation rows."""
    data = split(name, seed)
    (X, y), n_classes = data.training, data.n_classes
    n_outputs = n_classes if n_classes > 2 else 1
    usual = {0: "regression", 2: "binary"}.get(n_classes, "multiclass")
    budgets = 2 ** np.arange(2, most_leaves.bit_length())
    constant = np.bincount(y) / len(y) if n_classes else y.mean()

    def predict_with(booster, rounds, part):
        if not rounds:  # the budget does not buy a tree for each class
            return np.repeat([constant], len(part[1]), axis=0)
        output = booster.predict(part[0], num_iteration=rounds, num_threads=1)
        return np.column_stack([1 - output, output]) if n_classes == 2 else output

    def validation_loss(candidate):
        prediction, truth = predict_with(*candidate, data.validation), data.validation[1]
        return np.mean((prediction - (np.eye(n_classes)[truth] if n_classes else truth)) ** 2)

    rows, boosters = lightgbm.Dataset(X, y, params={"verbose": -1}), []
    for objective, (leaves, rate) in product((usual, *other_objectives), SHAPES):
        settings = {"objective": objective, "num_class": n_outputs, "num_leaves": leaves}
        settings |= {"learning_rate": rate, "num_threads": 1, "seed": seed, "verbose": -1}
        if rounds := most_leaves // (leaves * n_outputs):
            boosters.append((lightgbm.train(settings, rows, rounds), leaves * n_outputs))
    curve = []
    for budget in budgets.tolist():
        candidates = [(booster, budget // each) for booster, each in boosters if each <= budget]
        best = min([(None, 0), *candidates], key=validation_loss)
        curve.append({"leaves": budget} | scores(predict_with(*best, data.test), data.test[1]))
    return pd.DataFrame(curve)


def closeness(prediction, large):
    """The share of changed decisions; nothing for a regression."""
    if prediction.ndim == 1:
        return {}
    return {"changed": np.mean(prediction.argmax(axis=1) != large.argmax(axis=1))}


def distilled_lightgbm(large, data, budgets):
    """The test decisions changed by a LightGBM that is fitted to the large model's probabilities.

    At each budget it is the one that changes the fewest on the validation rows.
    """
    X, n_outputs = data.training[0], data.n_classes if data.n_classes > 2 else 1
    taught, *wanted = (predict(large, part[0]) for part in data[:3])
    start = np.log(taught.mean(axis=0).clip(min=1e-6))

    def with_start(scores):
        return start + (scores if n_outputs > 1 else np.column_stack([0 * scores, scores]))

    def cross_entropy(scores, _):
        """As LightGBM's own objectives have it, but for soft targets."""
        own = softmax(with_start(scores), axis=1)
        gradient, hessian = own - taught, own * (1 - own)
        if n_outputs == 1:
            return gradient[:, 1], hessian[:, 1]
        return gradient, hessian * n_outputs / (n_outputs - 1)

    def changed(booster, rounds, part):
        rows, large_output = data[part][0], wanted[part - 1]
        if not rounds:
            return np.mean(start.argmax() != large_output.argmax(axis=1))
        scores = booster.predict(rows, num_iteration=rounds, raw_score=True, num_threads=1)
        return closeness(with_start(scores), large_output)["changed"]

    rows, boosters = lightgbm.Dataset(X, np.zeros(len(X)), params={"verbose": -1}), []
    for leaves, rate in SHAPES:
        settings = {"objective": cross_entropy, "num_class": n_outputs, "num_leaves": leaves}
        settings |= {"learning_rate": rate, "num_threads": 1, "verbose": -1}
        if rounds := max(budgets) // (leaves * n_outputs):
            boosters.append((lightgbm.train(settings, rows, rounds), leaves * n_outputs))
    found = {}
    for budget in budgets:
        candidates = [(booster, budget // each) for booster, each in boosters if each <= budget]
        best = min([(None, 0), *candidates], key=lambda candidate: changed(*candidate, 1))
        found[budget] = changed(*best, 2)
    return found


def leaf_ratio(rival_leaves, rival_losses, leaves, loss):
    """The leaves at which a rival first reaches `loss`, over `leaves`, clipped to 1/4 to 4.

    The rival's running minimum is joined by lines over the logarithm of its leaves.
    """
    sizes, curve = np.log(np.asarray(rival_leaves, float)), np.minimum.accumulate(rival_losses)
    reached = np.flatnonzero(np.asarray(curve) <= loss)
    if not len(reached):
        return 4.0
    around = [reached[0], max(reached[0] - 1, 0)]
    needed = np.exp(np.interp(loss, np.asarray(curve)[around], sizes[around]))
    return float(np.clip(needed / leaves, 1 / 4, 4))
