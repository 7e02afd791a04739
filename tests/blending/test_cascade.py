import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cascadekit import COSTS, ladder, quick
from pytest import approx
from scipy.special import logit, softmax
from scipy.stats import rankdata
from sklearn import metrics

from evoens import Metric, blend
from evoens.blending import Cascade
from evoens.plots import plot_trade_off

OWN, Y = ladder()
NEW, NEW_Y = ladder(20_000, seed=1)


@pytest.fixture(scope="module")
def found():
    return quick(OWN, Y, max_cost=12, folds=3)


def spent(found, predictions):
    return (found.called(predictions) @ found.costs).mean()


def two_classes(n_rows, seed=0):
    probabilities, y = ladder(n_rows, 2, seed)
    return pd.DataFrame({name: own[:, 1] for name, own in probabilities.items()}), y


def test_it_beats_the_best_blend_of_the_same_cost_on_new_rows(found):
    rival = blend(OWN, Y, costs=COSTS, max_cost=12, folds=0, random_state=0)
    losses = [metrics.log_loss(NEW_Y, each.predict(NEW)) for each in (found, rival)]
    assert losses[0] < 0.95 * losses[1]
    assert found.summary["score"].tolist()[::2] == approx(losses, rel=0.1)
    assert list(found.summary.index) == ["cascade", "best single model", "best blend"]
    assert found.summary["cost"].tolist() == approx([spent(found, OWN), 4, 5])
    assert found.summary["fitted_score"].iloc[0] == approx(metrics.log_loss(Y, found.predict(OWN)))


def test_the_front_says_what_each_of_its_cascades_does(found):
    table = found.front.table
    assert table["cost"].is_monotonic_increasing
    assert table["loss"].is_monotonic_decreasing
    assert table["cost"].iloc[[0, -1]].tolist() == approx([1, 12], rel=0.1)
    for point in 0, len(table) // 2, len(table) - 1:
        assert table["cost"][point] == approx(spent(found.front[point], OWN))
        assert table["loss"][point] == approx(metrics.log_loss(Y, found.front[point].predict(OWN)))
    assert plot_trade_off(found.front).get_legend_handles_labels()[1][0] == "cascades"


@pytest.mark.parametrize("n_rows", [60, 400])
def test_the_budget_holds_on_new_rows(n_rows):
    fits = [
        quick(*ladder(n_rows, seed=seed), max_cost=8, evaluations=2000) for seed in range(2, 14)
    ]
    costs = np.array([spent(found, NEW) for found in fits])
    assert 5 < costs.mean() <= 8
    assert costs.max() < 8 * (1 + 3 / np.sqrt(n_rows))


def test_the_budget_holds_where_the_weights_only_balance_the_rows():
    is_sure = OWN["tiny"].max(axis=1) > 0.95
    found = quick(OWN, Y, max_cost=8, sample_weight=np.where(is_sure, 20, 1))
    assert spent(found, NEW) <= 8


def test_with_no_budget_it_is_as_good_as_the_best_model_for_less():
    found = quick(OWN, Y, evaluations=3000)
    assert metrics.log_loss(NEW_Y, found.predict(NEW)) < 1.03 * metrics.log_loss(NEW_Y, NEW["huge"])
    assert spent(found, NEW) < 85


@pytest.mark.parametrize("rubbish", [np.nan, -999.0, np.array("skipped", dtype=object)])
def test_a_prediction_that_no_row_reaches_is_never_read(found, rubbish):
    called = found.called(NEW)
    spoilt = {name: np.where(called[[name]], own, rubbish) for name, own in NEW.items()}
    assert not called.all(axis=None)
    assert np.array_equal(found.predict(spoilt), found.predict(NEW))
    assert found.called(spoilt).equals(called)


def test_called_says_which_predictions_to_fetch_next_and_predict_needs_them(found):
    first, second, *later = found.stages.index
    called, so_far = found.called(NEW), found.called({first: NEW[first]})
    assert so_far[[first, second]].equals(called[[first, second]])
    assert not so_far.loc[so_far[second], later].any(axis=None)
    with pytest.raises(ValueError, match=f"{second!r} is missing for {called[second].sum():,} of"):
        found.predict({first: NEW[first]})
    with pytest.raises(ValueError, match=f"every row needs the prediction of {first!r}"):
        found.predict({second: NEW[second]})
    with pytest.raises(ValueError, match="has 5 rows"):
        found.predict(NEW | {second: NEW[second][:5]})


def test_every_form_of_table_and_order_of_columns_gives_the_same_cascade():
    table, y = two_classes(500)
    expected = quick(table, y, max_cost=10).predict(table)
    assert expected.shape == (500,)
    for form in table.iloc[:, ::-1], pl.from_pandas(table), dict(table.items()):
        assert quick(form, y, max_cost=10).predict(form) == approx(expected)
    array = table.to_numpy()
    assert quick(array, y, costs=[*COSTS.values()], max_cost=10).predict(array.T) == approx(
        expected
    )


def test_it_corrects_a_bias_that_all_models_share():
    biased = {name: softmax(np.log(own) + np.array([2, 0, -1]), 1) for name, own in OWN.items()}
    scores = [quick(each, Y).front.table["loss"].min() for each in (biased, OWN)]
    assert scores[0] < 1.05 * scores[1] < 0.8 * metrics.log_loss(Y, biased["huge"])


def test_the_unsure_rows_lie_around_the_threshold_of_a_metric_of_labels():
    table, y = two_classes(3000)
    labels = np.array(["no", "yes"])[y]
    metric = Metric("recall", threshold=0.1, positive="no")
    found = quick(table, labels, metric, max_cost=6, max_models=2)
    first, second = found.stages.index
    unsure = table[first][found.called(table)[second]]
    assert unsure.median() > 0.8
    decided = found.predict_labels(table)
    assert np.array_equal(decided == "no", found.predict(table) < 0.9)
    recall = metrics.recall_score(labels, decided, pos_label="no")
    assert found.summary["fitted_score"]["cascade"] == approx(recall)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("accuracy", metrics.accuracy_score),
        (metrics.cohen_kappa_score, metrics.cohen_kappa_score),
    ],
)
def test_the_fitted_score_is_scikit_learns_of_its_labels(name, reference):
    found = quick(OWN, Y, name, max_cost=10, evaluations=100)
    assert found.summary["fitted_score"]["cascade"] == approx(
        reference(Y, found.predict_labels(OWN))
    )


def test_a_slow_metric_of_labels_has_its_threshold_found_once():
    (table, y), calls = two_classes(300), []

    def f2(y_true, labels):
        calls.append(None)
        hits = np.sum(y_true & labels)
        return 5 * hits / (4 * y_true.sum() + labels.sum())

    found = quick(table, y, Metric(f2, "max", response="labels"))
    assert {point.threshold for point in found.front} == {found.threshold}
    assert found.threshold < 0.4
    assert len(calls) < 200 * len(found.front)


def test_the_summary_shows_no_gain_from_noise():
    rng = np.random.default_rng(0)
    noise, y = rng.random((300, 12)), rng.integers(2, size=300)
    summary = quick(noise, y, "accuracy", costs=None, folds=5).summary
    assert summary["score"]["cascade"] < 0.55 < summary["fitted_score"]["cascade"]


def test_it_prints_its_stages_in_words(found):
    lines, shares = str(found).splitlines(), found.called(OWN).mean()
    first, second = found.stages.index[:2]
    assert lines[2] == f"  1. Call {first} (cost {COSTS[first]:g}) for every row."
    assert (
        f"Call {second} (cost {COSTS[second]:g}) for the {100 * shares[second]:.3g}% of" in lines[3]
    )
    assert found.stages["share"].to_dict() == approx(shares[shares > 0].to_dict())
    assert found.cost == approx(spent(found, OWN))


def test_the_printed_band_is_where_the_second_model_is_called():
    table, y = two_classes(1000)
    found = quick(table, y, "f1", max_cost=6, max_models=2)
    low, high = map(float, str(found).splitlines()[3].rstrip(".").split()[-3::2])
    first, second = found.stages.index
    alone = softmax(
        np.log(np.c_[1 - table[first], table[first]] + found.rule.floors) * found.rule.weights[0]
        + found.rule.offsets[0],
        axis=1,
    )
    unsure = alone[found.called(table)[second], 1]
    assert [unsure.min(), unsure.max()] == approx([low, high], abs=0.03)


def test_a_saved_cascade_predicts_the_same_and_its_file_says_how(found, tmp_path):
    found.save(tmp_path / "c.json")
    loaded, file = Cascade.load(tmp_path / "c.json"), json.loads((tmp_path / "c.json").read_text())
    assert np.array_equal(loaded.predict(NEW), found.predict(NEW))
    assert str(found).startswith(str(loaded))
    assert np.array_equal(pickle.loads(pickle.dumps(found)).predict(NEW), found.predict(NEW))
    for row in range(50):
        scores = np.zeros(3)
        for stage in file["stages"]:
            second, first = np.sort(scores - file["handicaps"])[-2:]
            if stage["margin"] is None or first - second < stage["margin"]:
                logs = np.log(NEW[stage["model"]][row] + file["floors"])
                scores = stage["keep"] * scores + stage["weight"] * logs + stage["offsets"]
        assert softmax(scores) == approx(found.predict({k: v[[row]] for k, v in NEW.items()})[0])


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda file: file.pop("floors"), "it has no 'floors'"),
        (lambda file: file["stages"][0].update(model="other"), "distinct models that have a cost"),
        (lambda file: file["stages"][0].update(margin=1), "the first null"),
        (lambda file: file["stages"][1].update(offsets=[0]), "offsets must hold 3"),
        (lambda file: file["stages"][1].update(margin=-1), "numbers from 0"),
        (lambda file: file["stages"][1].update(share=-4), "share must hold"),
        (lambda file: file.update(classes=[0, 0, 1]), "distinct labels"),
        (lambda file: file.update(positive="q"), "positive has the label"),
        (lambda file: file.update(form="mean"), "form"),
    ],
)
def test_a_damaged_file_is_refused_with_the_reason(found, tmp_path, damage, reason):
    found.save(path := tmp_path / "c.json")
    file = json.loads(path.read_text())
    damage(file)
    path.write_text(json.dumps(file))
    with pytest.raises(ValueError, match=f"does not hold a cascade.*{reason}"):
        Cascade.load(path)


def test_its_estimator_asks_each_model_once_for_the_rows_that_reach_it(found):
    asked = []

    def model(name):
        return lambda X: asked.append((name, X["row"].tolist())) or NEW[name][X["row"]]

    X = pd.DataFrame({"row": range(500)}, index=range(500, 0, -1))
    estimator = found.to_estimator({name: model(name) for name in found.stages.index})
    assert estimator.predict_proba(X) == approx(found.predict(NEW)[:500])
    called = found.called(NEW)[:500]
    assert asked == [(name, np.flatnonzero(called[name]).tolist()) for name in found.stages.index]


def test_logits_may_stand_for_probabilities(tmp_path):
    table, y = two_classes(600)
    found, logits = quick(table, y, max_cost=10), logit(table)
    quick(logits, y, max_cost=10).save(tmp_path / "c.json")
    assert Cascade.load(tmp_path / "c.json").predict(logits) == approx(
        found.predict(table), abs=1e-4
    )


def test_free_models_and_a_lone_model_work():
    assert quick(OWN, Y, costs=COSTS | {"tiny": 0}, max_cost=1e-6).cost == 0
    assert list(quick({"large": OWN["large"]}, Y, folds=2).stages.index) == ["large"]


RANKS = pd.DataFrame(rankdata(two_classes(100)[0], axis=0), columns=list(COSTS))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((RANKS, np.linspace(0, 1, 100)), {}, "not for regression: a row stops"),
        ((RANKS, np.arange(100)), {}, "not for regression"),
        ((OWN, Y, "rmse"), {}, "not for regression"),
        ((RANKS, two_classes(100)[1], "roc_auc"), {}, "ranks, which need its prediction for every"),
        ((OWN, Y), {"max_cost": 0.5}, "below 1"),
        ((OWN, Y), {"max_cost": 5, "costs": None}, "max_cost needs costs"),
        ((OWN, Y), {"costs": {"tiny": 1}}, "no value for 'small'"),
        ((OWN, Y), {"folds": 1}, "at least 2"),
        ((OWN, None), {}, "needs the true labels"),
        (({name: own.argmax(1) for name, own in OWN.items()}, Y), {}, "gives labels.*confidence="),
    ],
)
def test_bad_input_is_refused_with_the_cause(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        quick(*arguments, **options)
