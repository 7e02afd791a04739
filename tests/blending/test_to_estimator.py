import pickle

import numpy as np
import pandas as pd
import pytest
from blendkit import quick
from pytest import approx
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from evoens import CompressedClassifier, CompressedRegressor
from evoens.blending import Blend
from evoens.models.foreign.fitting import can_start_afresh


def classify(n_classes=2, metric="log_loss", **options):
    X, y = make_classification(400, 6, n_informative=4, n_classes=n_classes, random_state=0)
    X, y = pd.DataFrame(X, columns=list("abcdef")), np.array(["x", "y", "z"])[y]
    models = {
        "bayes": GaussianNB(),
        "near": make_pipeline(StandardScaler(), KNeighborsClassifier(15)),
        "margin": RidgeClassifier(),
    }
    methods = dict.fromkeys(models, "predict_proba") | {"margin": "decision_function"}
    out_of_fold = {n: cross_val_predict(m, X, y, method=methods[n]) for n, m in models.items()}
    outputs = {n: getattr(m.fit(X, y), methods[n])(X) for n, m in models.items()}
    return quick(out_of_fold, y, metric, **options), models, outputs, X, y


@pytest.mark.parametrize("form", ["mean", "stack"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_predicts_as_the_blend_does_and_pickles(n_classes, form):
    found, models, outputs, X, _ = classify(n_classes, "balanced_accuracy", form=form)
    model = pickle.loads(pickle.dumps(found.to_estimator(models)))
    check_is_fitted(model)
    assert is_classifier(model)
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (6, list(X))
    assert model.classes_.tolist() == list("xyz"[:n_classes])
    assert model.predict(X).tolist() == found.predict_labels(outputs).tolist()
    expected = found.predict(outputs).reshape(len(X), -1)[:, -1]
    assert model.predict_proba(X)[:, -1] == approx(expected)


def test_only_the_kept_models_are_needed_and_held():
    _, models, outputs, X, y = classify()
    weights = pd.Series({"bayes": 1.0, "near": 0.0, "margin": 0.0})
    found = Blend(weights, "log_loss", np.array(["y", "x"]))  # not in sorted order
    model = found.to_estimator({"bayes": models["bayes"], "near": lambda X: 1 / 0})
    assert pickle.loads(pickle.dumps(model)).predict_proba(X) == approx(outputs["bayes"])
    assert get_scorer("roc_auc")(model, X, y) == approx(roc_auc_score(y, outputs["bayes"][:, 1]))


def test_it_can_be_compressed():
    found, models, _, X, y = classify(metric="f1")
    model = found.to_estimator(models)
    small = CompressedClassifier(model, max_leaves=48, random_state=0).fit(X, y)
    assert np.mean(small.predict(X) == model.predict(X)) > 0.93

    X, y = make_regression(300, 3, noise=20, random_state=0)
    models = {"line": LinearRegression(), "near": KNeighborsRegressor()}
    found = quick({n: cross_val_predict(m, X, y) for n, m in models.items()}, y, form="stack")
    model = found.to_estimator({name: own.fit(X, y) for name, own in models.items()})
    assert is_regressor(model)
    assert model.predict(X) == approx(found.predict({n: m.predict(X) for n, m in models.items()}))
    small = CompressedRegressor(model, max_leaves=48, random_state=0).fit(X, y)
    assert small.score(X, model.predict(X)) > 0.95


def test_cross_validation_refits_the_models_so_that_it_cannot_leak():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.integers(2, size=200)
    found = Blend(pd.Series({"memory": 1.0}), "log_loss", np.arange(2))
    memory = KNeighborsClassifier(1).fit(X, y)
    model = found.to_estimator({"memory": memory})
    assert (model.score(X, y), can_start_afresh(model)) == (1, True)
    assert cross_val_score(model, X, y).mean() < 0.6
    frozen = found.to_estimator({"memory": FrozenEstimator(memory)})
    assert (clone(frozen).fit(X[:9], y[:9]).score(X, y), can_start_afresh(frozen)) == (1, False)


def test_fit_refuses_labels_whose_index_is_in_another_order():
    found, models, _, X, y = classify()
    with pytest.raises(ValueError, match="different indexes"):
        found.to_estimator(models).fit(X, pd.Series(y)[::-1])


def test_boosters_count_their_classes_from_zero():
    xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
    X, y = make_classification(200, random_state=0)
    models = {
        "wrapped": xgboost.XGBClassifier(n_estimators=3).fit(X, y),
        "bare": lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, y), 3),
    }
    found = Blend(pd.Series({"wrapped": 0.5, "bare": 0.5}), "log_loss", np.array(["no", "yes"]))
    expected = (models["wrapped"].predict_proba(X)[:, 1] + models["bare"].predict(X)) / 2
    assert found.to_estimator(models).predict_proba(X)[:, 1] == approx(expected)


def test_models_that_do_not_suit_are_named():
    X, y = make_classification(50, random_state=0)
    weights = pd.Series({"a": 1.0})
    of_classes, line = Blend(weights, "log_loss", np.arange(2)), LogisticRegression().fit(X, y)
    ranked = Blend(weights, "roc_auc", np.arange(2), scores={"a": "ranks"})
    for found, models, error, message in [
        (of_classes, [line], TypeError, "must be a dict"),
        (of_classes, {"b": line}, ValueError, r"needs the models \['a'\]"),
        (of_classes, {"a": LogisticRegression()}, NotFittedError, "'a'"),
        (of_classes, {"a": RidgeClassifier().fit(X, y)}, TypeError, "no predict_proba"),
        (of_classes, {"a": LogisticRegression().fit(X, y + 1)}, ValueError, "'a' has the label 2"),
        (Blend(weights, "rmse"), {"a": line}, TypeError, "is a classifier"),
        (
            quick({"a": 100 * line.predict_proba(X)[:, 1]}, y, "f1"),
            {"a": line},
            ValueError,
            "neither",
        ),
        (ranked, {"a": line}, ValueError, "ranks"),
    ]:
        with pytest.raises(error, match=message):
            found.to_estimator(models)
