"""The stack as a blend, the choice between the forms, and thresholds for many classes."""

import itertools
import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from blendkit import quick, three_classes, two_classes, values
from pytest import approx
from scipy.special import expit, logit, softmax
from sklearn import metrics

from evoens import Pool, blend
from evoens.blending import Blend, forms
from evoens.problems import StackSelection


def unsure(n_rows=600, seed=0):
    table, y = two_classes(n_rows, seed=seed)
    return expit(logit(table) / 4), y


def experts(n_rows=1500):
    """Each row's class is drawn by one of the models, so their mean is the truth."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice([0.001, 0.2, 0.999], (n_rows, 3), p=[0.3, 0.4, 0.3]))
    return table, (rng.random(n_rows) < table @ [0.5, 0.3, 0.2]).to_numpy()


def unbalanced(n_rows, seed):
    """Two models with nearly the right probabilities, for classes of 80, 15 and 5 per cent."""
    rng, shares = np.random.default_rng(seed), np.array([0.8, 0.15, 0.05])
    y = rng.choice(3, n_rows, p=shares)
    evidence = 1.2 * (1.2 * np.eye(3)[y] + rng.normal(size=(n_rows, 3))) + np.log(shares)
    return {name: softmax(evidence + rng.normal(0, 0.2, (n_rows, 3)), 1) for name in "ab"}, y


@pytest.mark.parametrize(("make", "form"), [(unsure, "stack"), (experts, "mean")])
def test_auto_takes_the_form_that_suits_and_shows_both(make, form):
    table, y = make()
    found = blend(table, y, folds=3, random_state=0)
    assert found.form == form
    assert found.weights.equals(quick(table, y, form=form).weights)
    summary = found.summary
    assert summary.loc["blend"].equals(summary.loc[form])
    assert summary["score"][["mean", "stack"]].idxmin() == form
    assert summary["fitted_score"]["blend"] == approx(metrics.log_loss(y, found.predict(table)))


def test_a_stack_that_only_fits_the_noise_is_not_chosen():
    forms_found, leads = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        signal = rng.normal(size=100)
        table = signal[:, None] + rng.normal(0, 0.1, (100, 30))
        found = quick(table, signal + rng.normal(size=100))
        forms_found.append(found.form)
        leads.append(found.summary["fitted_score"].diff()["stack"])
    assert np.mean(np.array(leads) < 0) > 0.7
    assert forms_found.count("mean") >= 6


def test_each_fold_chooses_the_form_without_its_held_out_rows(monkeypatch):
    seen, original = [], forms.Blender._lead_by_chance

    def watched(self, pool, groups, rng):
        seen.append(set(groups))
        return original(self, pool, groups, rng)

    monkeypatch.setattr(forms.Blender, "_lead_by_chance", watched)
    blend(*unsure(), groups=np.arange(600) % 4, folds=4, random_state=0)
    assert seen[0] == {0, 1, 2, 3}
    assert sorted(map(sorted, seen[1:])) == list(map(list, itertools.combinations(range(4), 3)))


def test_on_many_rows_a_slight_lead_is_enough():
    table, y = two_classes(40_000, 3)
    assert quick(expit(0.8 * logit(table)), y, evaluations=0).form == "stack"


@pytest.mark.parametrize("form", ["mean", "stack", "auto"])
@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "log_loss"])
def test_the_order_of_the_columns_changes_nothing(metric, form):
    table, y = two_classes(200, 7)
    table = (table * 5).round().clip(0.5, 4.5) / 5  # many ties
    table["twin"] = table["model_0"]
    costs = dict(zip(table, [3, 1, 2, 2, 1, 1, 2, 3], strict=True))
    options = {"form": form, "costs": costs, "max_cost": 6, "evaluations": 10, "folds": 2}
    first = quick(table, y, metric, **options)
    second = quick(table.iloc[:, [4, 7, 2, 0, 6, 1, 5, 3]], y, metric, **options)
    assert second.weights.to_dict() == first.weights.to_dict()
    assert second.summary["score"].equals(first.summary["score"])
    assert second.threshold == approx(first.threshold)


def test_nor_does_the_order_of_an_arrays_models():
    table, y = values()
    first, second = (quick(table.to_numpy()[:, order], y) for order in ([0, 1, 2], [2, 0, 1]))
    assert second.weights.tolist() == first.weights[[2, 0, 1]].tolist()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("limit", [{"max_cost": 6}, {"max_models": 2}])
def test_a_stack_keeps_to_limits_with_the_best_subset(seed, limit):
    table, y = two_classes(1000, 7, seed)
    costs = np.array([6, 5, 3, 2, 2, 1, 1])
    found = quick(table, y, form="stack", costs=costs, **limit)

    def allowed(kept):
        return costs @ kept <= limit.get("max_cost", 99) and sum(kept) <= limit.get("max_models", 9)

    assert all(allowed(each.weights != 0) for each in (found, *found.front))
    subsets = filter(allowed, np.array(list(itertools.product([False, True], repeat=7))[1:]))
    best = StackSelection(Pool(table, y)).evaluate(np.array(list(subsets)))[:, 0].min()
    assert found.summary["fitted_score"]["blend"] == approx(best)


@pytest.mark.parametrize(
    "metric",
    [
        "quantile@0.9",
        partial(metrics.mean_pinball_loss, alpha=0.9),
        metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False),
    ],
    ids=["name", "function", "scorer"],
)
def test_a_quantile_is_reached_from_models_of_the_mean(metric):
    (table, y), (new, new_y) = values(4000), values(5000, seed=1)
    found = quick(table, y, metric, evaluations=0)
    assert np.mean(new_y < found.predict(new)) == approx(0.9, abs=0.02)


def log_error(y, prediction):
    return np.mean((np.log1p(y) - np.log1p(prediction)) ** 2)


@pytest.mark.parametrize("metric", ["neg_mean_poisson_deviance", log_error])
def test_a_metric_that_refuses_negative_values_gets_a_mean(metric):
    table, y = values()
    assert blend(np.exp(table) + 3, np.exp(y), metric, folds=2, evaluations=0).form == "mean"


def by_hand(saved, predictions):
    """What the file's own description says to do."""
    kept = {name: weight for name, weight in saved["weights"].items() if weight}
    if saved["classes"] is None:
        return saved["offsets"] + sum(w * predictions[name] for name, w in kept.items())
    logs = (w * np.log(predictions[name] + saved["floors"]) for name, w in kept.items())
    return softmax(saved["offsets"] + sum(logs), axis=1)


@pytest.mark.parametrize(("make", "words"), [(three_classes, "softmax"), (values, "offset + sum")])
def test_a_saved_stack_says_how_to_apply_it_and_loads(tmp_path, make, words):
    predictions, y = make()
    found = quick(predictions, y, form="stack")
    found.save(tmp_path / "blend.json")
    saved = json.loads((tmp_path / "blend.json").read_text())
    assert saved["form"] == "stack"
    assert words in " ".join(saved["how_to_apply"])
    assert all(step in str(found) for step in saved["how_to_apply"])
    for copy in found, Blend.load(tmp_path / "blend.json"), pickle.loads(pickle.dumps(found)):
        assert copy.predict(predictions) == approx(np.asarray(by_hand(saved, predictions)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"form": "cascade"}, "unknown form"),
        ({"offsets": [0, 1]}, "offsets must hold 3"),
        ({"offsets": None}, "offsets must hold 3"),
        ({"floors": [0, 1, 1]}, "floors must hold 3 finite numbers above 0"),
        ({"threshold": [1, 1]}, "threshold must hold 3"),
        ({"scores": {"a": {"centre": 0, "spread": 0, "signed": True}}}, "spread"),
        ({"form": "mean", "weights": {"a": 2, "b": -1}}, "weights"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, message):
    quick(*three_classes(), form="stack").save(path := tmp_path / "blend.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        Blend.load(path)


@pytest.mark.parametrize("form", ["mean", "stack"])
@pytest.mark.parametrize(
    ("metric", "formula", "gain"),
    [
        ("balanced_accuracy", metrics.balanced_accuracy_score, 0.1),
        ("f1_macro", lambda y, labels: metrics.f1_score(y, labels, average="macro"), 0.01),
    ],
)
def test_each_class_gets_a_threshold_that_helps_on_new_rows(tmp_path, metric, formula, gain, form):
    (models, y), (new, new_y) = unbalanced(2000, 0), unbalanced(10_000, 1)
    found = quick(models, y, metric, form=form)
    assert found.summary["fitted_score"]["blend"] == approx(
        formula(y, found.predict_labels(models))
    )
    found.save(tmp_path / "blend.json")
    labels = Blend.load(tmp_path / "blend.json").predict_labels(new)
    assert labels.tolist() == (found.predict(new) / found.threshold).argmax(axis=1).tolist()
    assert formula(new_y, labels) > formula(new_y, found.predict(new).argmax(axis=1)) + gain


def test_accuracy_keeps_the_most_probable_class():
    assert quick(*unbalanced(300, 0), "accuracy").threshold is None
