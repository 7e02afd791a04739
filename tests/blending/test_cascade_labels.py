"""Cascades of models that give only a label and a confidence."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from cascadekit import COSTS, as_answers, ladder, quick
from pytest import approx
from sklearn import metrics

from evoens.blending import Cascade
from evoens.blending.cascades.confidence import Answers, Reliability


def fit_and_new(n_classes, n_rows=3000):
    (own, y), (new, new_y) = (ladder(n_rows, n_classes, seed) for seed in (0, 1))
    labels, confidence = as_answers(own)
    return quick(labels, y, confidence=confidence, max_cost=12), *as_answers(new), new_y


@pytest.fixture(scope="module", params=[2, 5, 60], ids="{} classes".format)
def case(request):
    return fit_and_new(request.param)


def test_it_beats_every_model_that_the_budget_allows(case):
    found, labels, confidence, y = case
    accuracy = np.mean(found.predict_labels(labels, confidence=confidence) == y)
    assert found.metric == "accuracy"
    assert accuracy > np.mean(labels["small"] == y) + 0.02
    assert (found.called(labels, confidence) @ found.costs).mean() < 12.5


def test_its_probabilities_agree_with_its_labels_and_with_the_truth(case):
    found, labels, confidence, y = case
    probabilities = found.predict(labels, confidence)
    assert probabilities.sum(axis=1) == approx(1)
    assert np.array_equal(probabilities.argmax(axis=1), found.predict_labels(labels, confidence))
    assert probabilities.max(axis=1).mean() == approx(
        np.mean(probabilities.argmax(1) == y), abs=0.06
    )


def test_the_answers_of_models_that_a_row_does_not_reach_may_be_missing(case, tmp_path):
    found, labels, confidence, _ = case
    called = found.called(labels, confidence)
    with_gaps = [pd.DataFrame(table).where(called) for table in (labels, confidence)]
    found.save(tmp_path / "c.json")
    loaded = Cascade.load(tmp_path / "c.json")
    assert np.array_equal(loaded.predict(*with_gaps), found.predict(labels, confidence))


def test_its_estimator_takes_functions_that_give_both(case):
    found, labels, confidence, _ = case
    models = {n: lambda X, n=n: (labels[n][X[:, 0]], confidence[n][X[:, 0]]) for n in COSTS}
    predicted = found.to_estimator(models).predict(np.arange(3000)[:, None])
    assert np.array_equal(predicted, found.predict_labels(labels, confidence))


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("log_loss", lambda y, p: metrics.log_loss(y, p, labels=range(50))),
        ("f1_macro", lambda y, p: metrics.f1_score(y, p.argmax(axis=1), average="macro")),
    ],
)
def test_shortlisted_classes_are_scored_as_the_real_ones(metric, reference):
    probabilities, y = ladder(1000, 50)
    labels, confidence = as_answers(probabilities)
    found = quick(labels, y, metric, confidence=confidence, max_cost=10, evaluations=100, folds=2)
    fitted = found.summary["fitted_score"]["cascade"]
    assert fitted == approx(reference(y, found.predict(labels, confidence)))


def test_a_thousand_classes_take_no_array_of_rows_by_classes():
    rng = np.random.default_rng(0)
    y, confidence = rng.integers(1000, size=20_000), rng.random((4, 20_000))
    labels = np.where(
        rng.random(confidence.shape) < confidence, y, rng.integers(1000, size=y.shape)
    )
    settings = {"costs": [1, 2, 3, 4], "evaluations": 50, "max_cost": 3, "classes": range(1000)}
    quick(labels[:, :500], y[:500], confidence=confidence[:, :500], **settings)  # compiles
    tracemalloc.start()
    found = quick(labels, y, confidence=confidence, **settings)
    accuracy = np.mean(found.predict_labels(labels, confidence) == y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000 * 8 / 2
    assert accuracy > 0.6


def test_the_reliability_finds_the_true_chances_on_any_scale():
    rng = np.random.default_rng(0)
    labels, rank = rng.integers(3, size=30_000), rng.random(30_000)
    chances = 1 / (1 + np.exp(1 - 4 * rank + labels))
    y = np.where(rng.random(30_000) < chances, labels, (labels + 1) % 3)
    answers = Answers(labels, -np.exp(5 * rank))
    probabilities = Reliability.fit(answers, y, np.ones(30_000), 3, True).probabilities(answers)
    assert probabilities[np.arange(30_000), labels] == approx(chances, abs=0.04)
    assert probabilities[np.arange(30_000), (labels + 2) % 3].max() < 0.001


def test_text_labels_mix_with_models_that_give_probabilities():
    probabilities, y = ladder()
    names = np.array(["cat", "dog", "eel"])
    labels, confidence = as_answers(probabilities)
    given = probabilities | {"large": names[labels["large"]].tolist()}
    sure = {"large": confidence["large"]}
    found = quick(given, names[y], confidence=sure, max_cost=15)
    assert {"tiny", "large"} <= set(found.stages.index)
    assert np.mean(found.predict_labels(given, sure) == names[y]) > np.mean(labels["small"] == y)


def test_a_list_of_costs_follows_the_columns_of_a_mixed_table():
    probabilities, y = ladder(200)
    labels, confidence = as_answers(probabilities)
    table = pd.DataFrame(probabilities["tiny"]).add_prefix("tiny_").assign(huge=labels["huge"])
    found = quick(table, y, confidence={"huge": confidence["huge"]}, costs=[1, 9], evaluations=0)
    assert found.costs.to_dict() == {"tiny": 1, "huge": 9}


@pytest.mark.parametrize("n_classes", [2, 60])
def test_a_label_that_is_no_class_is_no_opinion_and_sends_the_row_on(n_classes):
    probabilities, y = ladder(1500, n_classes)
    labels, confidence = as_answers(probabilities)
    declines = np.arange(1500) % 10 == 0
    labels["tiny"] = np.where(declines, "I cannot say", labels["tiny"].astype(str))
    with pytest.warns(UserWarning, match=r"'tiny' gives labels such as \['I cannot say'\]"):  # noqa: PT031
        found = quick(labels, y, confidence=confidence, max_cost=3)
        called = found.called(labels, confidence)
    assert found.classes.tolist() == list(range(n_classes))
    assert found.stages.index[0] == "tiny"
    assert (called[declines].sum(axis=1) > 1).all()


def test_a_constant_or_infinite_confidence_will_do():
    probabilities, y = ladder(600)
    labels, confidence = as_answers(probabilities)
    confidence |= {"huge": 1, "small": np.where(confidence["small"] < -0.7, -np.inf, 0)}
    found = quick(labels, y, confidence=confidence, evaluations=100)
    assert np.mean(found.predict_labels(labels, confidence) == y) > np.mean(labels["large"] == y)


LABELS, CONFIDENCE = as_answers(ladder(200)[0])


@pytest.mark.parametrize(
    ("labels", "confidence", "message"),
    [
        ({"tiny": np.array(list("abc"))[LABELS["tiny"]]}, {}, "which are not among the cl"),
        ({}, {"tiny": np.r_[np.nan, CONFIDENCE["tiny"][1:]]}, "'tiny' lacks a label or a conf"),
        ({}, {"other": CONFIDENCE["tiny"]}, "'other', which is none of the models"),
        ({}, {"tiny": CONFIDENCE["tiny"][:5]}, "200 labels and 5 confidences"),
        ({}, {"tiny": ["high"] * 200}, "confidence of model 'tiny' must be numbers"),
    ],
)
def test_bad_answers_are_refused_with_the_cause(labels, confidence, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(LABELS | labels, ladder(200)[1], confidence=CONFIDENCE | confidence)


def test_a_model_of_labels_that_has_no_confidence_is_named():
    with pytest.raises(ValueError, match="'small' gives labels, and a cascade must know how sure"):
        quick(LABELS, ladder(200)[1], confidence={"tiny": CONFIDENCE["tiny"]})


def test_new_rows_need_their_confidence_and_known_labels():
    found = quick(LABELS, ladder(200)[1], confidence=CONFIDENCE, evaluations=0)
    with pytest.raises(ValueError, match="needs confidence="):
        found.predict(LABELS)
    with pytest.raises(ValueError, match=r"labels such as \[7\], which are not among"):
        found.predict({name: np.full(200, 7) for name in COSTS}, CONFIDENCE)
