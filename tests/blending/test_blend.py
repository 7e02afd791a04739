import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from blendkit import quick, three_classes, two_classes, values
from pytest import approx
from scipy.optimize import minimize
from sklearn import metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor

from evoens import Metric, Pool, blend
from evoens.blending import Blend, validation
from evoens.blending.correlation import Correlations
from evoens.plots import plot_trade_off


def optimum(loss, n_models):
    simplex = {"type": "eq", "fun": lambda w: w.sum() - 1}
    start = np.full(n_models, 1 / n_models)
    return minimize(loss, start, bounds=[(0, 1)] * n_models, constraints=simplex).fun


def pinball(y, prediction):
    return np.maximum(0.9 * (y - prediction), 0.1 * (prediction - y)).mean()


@pytest.mark.parametrize(
    ("make", "metric", "formula"),
    [
        (two_classes, None, metrics.log_loss),
        (two_classes, "roc_auc", metrics.roc_auc_score),
        (two_classes, "hinge", Metric("hinge")),
        (two_classes, "zero_one", lambda y, p: np.mean((p > 0.5) != y)),
        (values, None, metrics.root_mean_squared_error),
        (values, "r2", metrics.r2_score),
        (values, pinball, pinball),
    ],
)
def test_the_mean_beats_every_model_and_is_scored_as_the_weighted_mean(make, metric, formula):
    table, y = make()
    found = quick(table, y, metric, form="mean")
    assert found.weights.index.tolist() == list(table)
    assert (found.weights.min() >= 0, found.weights.sum()) == (True, approx(1))
    assert found.predict(table) == approx((table @ found.weights).to_numpy())
    fitted = found.summary["fitted_score"]
    assert fitted["blend"] == approx(formula(y, found.predict(table)))
    assert fitted["plain mean"] == approx(formula(y, table.mean(axis=1).to_numpy()))
    sign = -1 if metric in ("roc_auc", "r2") else 1
    best = min(sign * formula(y, table[name].to_numpy()) for name in table)
    assert sign * fitted["blend"] < best == approx(sign * fitted["best single model"])


@pytest.mark.parametrize("loss", [metrics.mean_squared_error, pinball])
def test_on_many_rows_the_weights_are_optimal(loss):
    table, y = values(5000, 4)
    table["model_3"] += 2  # of use only to the pinball loss
    found = quick(table, y, "squared" if loss is not pinball else loss, form="mean")
    best = optimum(lambda w: loss(y, table.to_numpy() @ w), 4)
    assert loss(y, found.predict(table)) == approx(best, rel=2e-3)


def test_under_auc_a_model_counts_however_it_is_calibrated():
    table, y = two_classes(3000)
    squashed = table.assign(model_0=0.9 + table["model_0"] / 50, constant=0.5)
    scores = [quick(t, y, "roc_auc").summary["fitted_score"]["blend"] for t in (table, squashed)]
    assert scores[1] == approx(scores[0], abs=0.001)


def test_every_form_of_table_gives_the_same_blend():
    table, y = two_classes()
    expected = quick(table, y)
    both = {name: np.column_stack([1 - table[name], table[name]]) for name in table}
    for form in pl.DataFrame(table.to_dict("list")), dict(table), table.to_numpy(), both:
        found = quick(form, y)
        assert found.weights.to_numpy() == approx(expected.weights.to_numpy())
        assert found.predict(form).reshape(len(y), -1)[:, -1] == approx(expected.predict(table))


def test_several_classes_in_a_dict_a_wide_table_or_two_levels():
    models, y = three_classes()
    levels = pd.concat({n: pd.DataFrame(p, columns=list("uvw")) for n, p in models.items()}, axis=1)
    wide = levels.set_axis(["_".join(column) for column in levels], axis=1).iloc[:, ::-1]
    for form in models, levels, wide:
        found = quick(form, y, "roc_auc", form="mean")
        expected = sum(found.weights[name] * own for name, own in models.items())
        for other in models, levels, levels.swaplevel(axis=1), wide:
            assert found.predict(other) == approx(expected)
    assert found.predict_labels(wide).tolist() == np.array(list("uvw"))[expected.argmax(1)].tolist()
    auc = metrics.roc_auc_score(y, expected, multi_class="ovr")
    assert found.summary["fitted_score"]["blend"] == approx(auc)


def test_predict_matches_by_name_and_needs_only_the_kept():
    table, _ = two_classes()
    kept = ["model_0", "model_1"]  # which look like one model's two classes
    found = Blend(pd.Series([0.7, 0.3, 0, 0, 0, 0], table.columns), "log_loss", np.arange(2))
    shuffled = table[kept[::-1]].assign(id="x", model_5=np.nan)
    assert found.predict(shuffled) == approx((table @ found.weights).to_numpy())
    with pytest.raises(ValueError, match="needs the predictions of 'model_1'"):
        found.predict(table.drop(columns="model_1"))
    with pytest.raises(ValueError, match="'model_0' hold NaN"):
        found.predict(table.assign(model_0=np.nan))
    with pytest.raises(ValueError, match="all 6 models"):
        found.predict(table[kept].to_numpy())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("limit", [{"max_cost": 6}, {"max_models": 2}])
def test_limits_hold_and_the_best_subset_within_them_is_found(seed, limit):
    table, y = values(2000, 7, seed)
    table += np.random.default_rng(seed).normal(0, 0.5, 7)
    costs = pd.Series([6, 5, 3, 2, 2, 1, 1], table.columns)
    found = quick(table, y, "squared", form="mean", costs=costs[::-1], **limit)

    def allowed(names):
        within_cost = costs[list(names)].sum() <= limit.get("max_cost", np.inf)
        return within_cost and len(names) <= limit.get("max_models", np.inf)

    def best_on(names):
        residuals = table[list(names)].to_numpy() - y[:, None]
        gram = residuals.T @ residuals / len(y)
        return optimum(lambda w: w @ gram @ w, len(names))

    assert all(allowed(each.weights.index[each.weights > 0]) for each in (found, *found.front))
    subsets = [names for k in (2, 3, 4) for names in itertools.combinations(table, k)]
    best = min(map(best_on, filter(allowed, subsets)))
    assert found.summary["fitted_score"]["blend"] == approx(best, rel=0.02)


@pytest.mark.parametrize("form", ["mean", "stack"])
@pytest.mark.parametrize("costs", [None, [9, 4, 2, 1, 0.5, 0]])
def test_each_point_of_the_front_costs_more_and_scores_better(costs, form):
    table, y = two_classes(1000)
    front = quick(table, y, "roc_auc", form=form, costs=costs).front
    assert front.against == ("cost" if costs else "members")
    assert len(front) >= 4
    assert (front.table[[front.against, "loss"]].diff().dropna() > 0).all(axis=None)
    for point, row in zip(front, front.table.itertuples(), strict=True):
        assert row.loss == approx(metrics.roc_auc_score(y, point.predict(table)))
        assert row.cost == approx((point.weights != 0) @ np.array(costs or [1] * 6))
    line = plot_trade_off(front).lines[0]
    assert line.get_ydata().tolist() == front.table["loss"].tolist()


def found_share(y, labels):
    return 2 * (y & labels).sum() / (y.sum() + labels.sum())


@pytest.mark.parametrize("metric", ["f1", Metric(found_share, "max", response="labels")])
def test_a_metric_of_labels_gets_its_best_threshold(metric):
    table, y = two_classes(150, offset=-2)
    found = quick(table, y, metric)
    blended = found.predict(table)
    assert found.predict_labels(table).tolist() == (blended > found.threshold).tolist()
    best = max(found_share(y, blended >= threshold) for threshold in blended)
    assert metrics.f1_score(y, found.predict_labels(table)) == approx(best)


def test_a_threshold_and_a_positive_class_of_the_users_are_kept(tmp_path):
    table, y = two_classes()
    found = quick(table, np.array(["a", "b"])[y], Metric("f1", threshold=0.3, positive="a"))
    found.save(tmp_path / "blend.json")
    for copy in found, Blend.load(tmp_path / "blend.json"), pickle.loads(pickle.dumps(found)):
        assert ((copy.predict_labels(table) == "a") == (1 - found.predict(table) > 0.3)).all()


@pytest.mark.parametrize("metric", ["roc_auc", "balanced_accuracy"])
def test_on_noise_the_summary_shows_no_skill_though_the_fit_does(metric):
    rng = np.random.default_rng(0)
    summaries = [
        blend(
            rng.random((150, 20)), rng.integers(2, size=150), metric, folds=3, random_state=0
        ).summary
        for _ in range(4)
    ]
    mean = sum(summaries) / 4
    baselines = ["best single model", "plain mean", "hill climbing"]
    assert mean.index.tolist() == ["blend", "mean", "stack", *baselines]
    assert mean["score"].to_numpy() == approx(0.5, abs=0.05)
    assert (mean["fitted_score"].drop("plain mean") > 0.56).all()


def test_the_summary_is_a_cross_validation_by_groups():
    table, y = values(200)
    groups, weight = np.arange(200) % 4, 1.0 + np.arange(200) % 3
    table["model_1"] += 3.0 * (groups == 0)
    table["model_0"] += 0.7 * (groups > 0)
    summary = quick(table, y, "mae", groups=groups, sample_weight=weight, folds=4).summary
    errors, held_out = table.sub(y, axis=0).abs(), np.empty(200)
    for group in range(4):
        held = groups == group
        held_out[held] = errors[(weight[~held] @ errors[~held]).idxmin()][held]
    assert summary["score"]["best single model"] == approx(np.average(held_out, weights=weight))
    of_mean = np.average(np.abs(table.mean(axis=1) - y), weights=weight)
    assert summary["score"]["plain mean"] == approx(of_mean)
    assert summary["gain"]["plain mean"] == approx(summary["score"]["best single model"] - of_mean)


def test_folds_are_stratified_and_keep_groups_whole():
    y, groups = (np.arange(300) < 15).astype(int), np.arange(300) // 3
    pool = Pool(np.full((1, 300), 0.5), y)
    folds = validation.assign_folds(pool, groups, 5, np.random.default_rng(0))
    assert np.bincount(folds, y).tolist() == [3] * 5
    assert (np.ptp(folds.reshape(100, 3), axis=1) == 0).all()


@pytest.mark.parametrize("form", ["mean", "stack"])
def test_rows_without_weight_have_no_say(form):
    table, y = values()
    weight = 1.0 * (np.arange(400) < 200)
    found = quick(table, np.where(weight, y, 5 * table["model_5"]), form=form, sample_weight=weight)
    expected = quick(table[:200], y[:200], form=form)
    assert found.weights.to_numpy() == approx(expected.weights.to_numpy())


@pytest.mark.parametrize("form", ["mean", "stack"])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_nothing_depends_on_units(scale, form):
    table, y = values()
    costs = np.arange(1.0, 7)
    expected = quick(table, y, form=form, costs=costs, max_cost=8).weights.to_numpy()
    found = quick(scale * table, scale * y, form=form, costs=scale * costs, max_cost=scale * 8)
    assert found.weights.to_numpy() == approx(expected)


def test_a_seed_fixes_the_result_and_the_folds_do_not_change_the_weights():
    table, y = two_classes(100)
    first, second = (blend(table, y, random_state=1) for _ in range(2))
    assert first.summary.equals(second.summary)
    assert first.weights.equals(quick(table, y, random_state=1).weights)


def test_correlations_are_numpys():
    table, y = values()
    weights, found = np.arange(6.0), Correlations(Pool(table, y, task="regression"))
    expected = 1 - np.corrcoef(table @ (weights / found.spread), y)[0, 1] ** 2
    assert found.losses(weights[None], ridge=0) == approx(expected)
    assert found.with_each(weights, 0.3) == approx(found.losses(weights + np.eye(6), 0.3))


def test_predictions_on_training_rows_get_a_warning_and_honest_ones_do_not():
    X, y = make_classification(400, 8, flip_y=0.15, random_state=0)
    forest = RandomForestClassifier(20, random_state=0)
    models = {"forest": forest, "linear": LogisticRegression(), "bayes": GaussianNB()}
    table = {n: cross_val_predict(m, X, y, cv=3, method="predict_proba") for n, m in models.items()}
    quick(table, y)
    with pytest.warns(UserWarning, match="of 'forest' score suspiciously well.*out of fold"):
        quick(table | {"forest": forest.fit(X, y).predict_proba(X)}, y)


def test_probabilities_of_the_other_class_get_a_warning():
    table, y = two_classes(n_models=2)
    with pytest.warns(UserWarning, match="'model_0', 'model_1' are worse than chance.* of 'stay'"):
        quick(table, np.where(y, "churn", "stay"))
    models, labels = three_classes(900)
    with pytest.warns(UserWarning, match=r"of 'b' are worse than chance.*\['u', 'v', 'w'\]"):
        quick(models | {"b": np.roll(models["b"], 1, axis=1)}, labels)


def test_ids_and_fold_numbers_among_the_values_get_a_warning():
    table, y = values(n_models=2)
    quick(table.round().assign(constant=0), y)
    with pytest.warns(UserWarning, match="of 'id', 'fold' look like ids"):
        quick(table.assign(id=table.index, fold=table.index % 5), y)


def test_the_one_model_that_suits_the_data_gets_no_warning():
    X, y = make_regression(300, 8, noise=15, random_state=0)
    models = [Ridge(), RandomForestRegressor(10, random_state=0), KNeighborsRegressor()]
    assert quick([cross_val_predict(model, X, y, cv=3) for model in models], y).weights[0] > 0.9


def test_one_model_equal_models_and_very_few_rows():
    table, y = two_classes(60)
    assert blend(table[["model_0"]], y, "roc_auc").weights.tolist() == [1]
    same = blend({"a": table["model_0"], "b": table["model_0"], "c": 0 * y + 0.5}, y, "roc_auc")
    assert same.summary["gain"].to_numpy() == approx(0)
    with pytest.warns(UserWarning, match="too few rows"):
        found = blend({"a": [0.2, 0.3, 0.9], "b": [0.1, 0.6, 0.7]}, [0, 0, 1], "roc_auc")
    assert found.summary["score"].isna().all()


def test_a_class_too_rare_for_every_fold_does_not_stop_the_blend():
    models, y = three_classes()
    rows = (y != "w") | (np.cumsum(y == "w") <= 3)
    models, y = {name: own[rows] for name, own in models.items()}, y[rows]
    assert blend(models, y, "roc_auc", evaluations=0).summary["score"].notna().all()

    def fussy(y_true, prediction):
        if len(set(y_true)) < 3:
            raise ValueError("a class is absent")
        return np.mean(np.array(list("uvw"))[prediction.argmax(axis=1)] != y_true)

    with pytest.warns(UserWarning, match="only 3 of the folds.*a class is absent"):
        assert blend(models, y, fussy, evaluations=0).summary["score"].notna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_cost": 1}, "needs costs"),
        ({"max_cost": 0.5, "costs": [1] * 6}, "below 1"),
        ({"costs": {"model_0": 1}}, "no value for 'model_1'"),
        ({"max_models": 0}, "max_models"),
        ({"folds": 1}, "folds"),
        ({"form": "stacked"}, "unknown form"),
        ({"groups": [1, 2]}, "groups must have shape"),
        ({"metric": "auroc"}, "unknown metric"),
        ({"y": np.zeros(400, int)}, "single class"),
        ({"y": np.arange(400) % 3}, "3 classes"),
        ({"y": np.arange(399) % 2}, "399"),
    ],
)
def test_bad_input_is_named(options, message):
    table, y = two_classes()
    with pytest.raises(ValueError, match=message):
        blend(table, **{"y": y} | options)


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss"])
def test_a_large_table_is_copied_at_most_once(monkeypatch, metric):
    monkeypatch.setattr("evoens.blending.blender.ROWS_OF_A_FOLD", 2000)
    monkeypatch.setattr("evoens.blending.sampling._LARGE", 2**18)
    monkeypatch.setattr("evoens.measures.scorers._BLOCK", 2**15)
    table, y = two_classes(20_000, 40)
    quick(table[:100], y[:100], metric)  # compiles
    tracemalloc.start()
    blend(table, y, metric, folds=2, evaluations=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * table.to_numpy().nbytes
