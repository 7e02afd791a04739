"""Pools of named members, sub-pools, and suites whose data sets have their own terms."""

import re
import time

import numpy as np
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from studykit import assert_same, make_data, run_and_watch, run_clean, summary_of

from evoens import prune
from evoens.datasets import Dataset
from evoens.reports import rank_methods
from evoens.studies import load_fronts, load_model, load_results, run_study

DATA = make_data()
MEMBERS = {"tree": DecisionTreeClassifier(), "linear": LogisticRegression(), "svm": LinearSVC()}
COSTS = {"linear": 2, "svm": 7, "tree": 1}
SMALL = {"datasets": [DATA], "pools": [{"members": MEMBERS, "costs": COSTS}], "repeats": 2}


def test_each_repeat_fits_the_members_again_on_its_training_rows():
    results, seen = run_and_watch(SMALL | {"methods": ["full", "greedy"]})
    for cell, outcome in zip(results.itertuples(), seen, strict=True):
        pool = outcome.pool("test")
        assert pool.names == list(MEMBERS)
        assert cell.cost == np.array([1, 2, 7]) @ (outcome.weights > 0)
        X, y = outcome.data("test")
        assert cell.brier == pytest.approx(
            2 * metrics.brier_score_loss(y, outcome.model.predict_proba(X)[:, 1].clip(0, 1))
        )
    for whole in seen[::2]:
        tree, linear, _ = whole.model.models
        X, _ = whole.data("training")
        assert tree.tree_.n_node_samples[0] == len(X)
        assert np.isnan(X).any()  # the tree gets the gaps, and the others medians
        np.testing.assert_allclose(linear[0].statistics_, np.nanmedian(X, axis=0))
    assert not hasattr(MEMBERS["tree"], "tree_")


@pytest.mark.parametrize("columns", [None, ["a"], [0]])
def test_a_pipeline_keeps_its_own_preprocessing_and_columns(tmp_path, columns):
    if columns is None:
        pipeline = make_pipeline(SimpleImputer(add_indicator=True), MinMaxScaler(), GaussianNB())
    else:
        pipeline = make_pipeline(make_column_transformer(("passthrough", columns)), GaussianNB())
    data = DATA if columns else Dataset.from_arrays(DATA.X[["a", "b"]], DATA.y)
    pool = {"members": {"mine": pipeline, "linear": LogisticRegression()}, "costs": "measured"}
    study = {"datasets": [data], "pools": [pool], "methods": ["first"], "sizes": [1], "repeats": 1}
    run_clean(study, tmp_path)
    model = load_model(tmp_path, trust=True)
    training = model.rows["training"]
    expected = pipeline.fit(data.X.iloc[training], data.y[training]).predict_proba(data.X)
    np.testing.assert_allclose(model.predict_proba(data.X), expected)


def test_the_default_methods_are_those_that_suit_a_mixed_pool():
    results = run_clean(SMALL | {"objectives": ["error", "cost"], "evaluations": 20, "repeats": 1})
    assert {"nsga2", "greedy", "full"} <= set(results["method"])
    assert {"auto", "fresh", "boosted"}.isdisjoint(results["method"])


def test_members_that_a_file_names_are_rebuilt_with_no_pickle(tmp_path):
    members = {"small": {"learner": "tree", "parameters": {"max_depth": 1}}, "large": "tree"}
    study = SMALL | {"pools": [{"members": members}], "methods": ["full"], "repeats": 1}
    results, model = run_clean(study, tmp_path), load_model(tmp_path)
    assert model.member_names == ["small", "large"]
    assert model.model.models[0].get_depth() == 1
    assert results["nodes"][0] == sum(tree.tree_.node_count for tree in model.model.models)
    assert np.isnan(results["cost"][0])
    with pytest.raises(ValueError, match="names was"):
        run_study(study | {"pools": [{"members": dict(reversed(members.items()))}]}, tmp_path)


class Slow(GaussianNB):
    def predict_proba(self, X):
        time.sleep(len(X) * 20e-6)
        return super().predict_proba(X)


def test_costs_are_measured_once_and_kept(tmp_path):
    pool = {"members": {"slow": Slow(), "tree": DecisionTreeClassifier()}, "costs": "measured"}
    study = SMALL | {"pools": [pool], "methods": ["full", Slow()], "repeats": 1}
    first, grown = (run_clean(study | {"repeats": n}, tmp_path) for n in (1, 2))
    costs = first.attrs["study"]["datasets"][0]["measured_costs"]["mixed"]
    assert min(costs["slow"], first["cost"][1]) >= 20  # it sleeps for no less
    assert grown["cost"][::2].tolist() == [costs["slow"] + costs["tree"]] * 2
    assert load_model(tmp_path, method="full", repeat=1, trust=True).member_names == [*costs]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"costs": {"tree": 1}}, "pools[0].costs: the member 'linear' needs a cost"),
        ({"costs": COSTS | {"knn": 1}}, "pools[0].costs.knn: unknown key"),
        ({"costs": "timed"}, "pools[0].costs: give a cost for each member"),
        ({"costs": None}, "objectives: give the pool's members costs"),
        ({"members": {"a": Ridge()}}, "pools[0].members.a: Ridge is not an estimator for class"),
        ({"members": {"a": FrozenEstimator(GaussianNB())}}, "pools[0].members.a: a frozen model"),
        ({"members": [("a", GaussianNB())]}, "pools[0].members: "),
        ({"size": 4}, "pools[0].size: 4 is above the 3 members"),
        ({"learner": "tree"}, "pools[0].learner: a pool of named members does not take"),
        ({}, "methods[0]: fresh needs a cost for its own models"),
    ],
)
def test_a_mistake_in_a_mixed_pool_is_named(keys, message):
    study = SMALL | {"objectives": ["error", "cost"], "methods": ["fresh"]}
    with pytest.raises(ValueError, match="^" + re.escape(message)):
        run_study(study | {"pools": [SMALL["pools"][0] | keys]})


def make_table(name, task="classification", seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=120) if task == "classification" else 100 * rng.random(120)
    noisy = y + np.std(y) * rng.normal(size=(6, 120)) * np.arange(1, 7)[:, None] / 3
    noisy = noisy if task == "regression" else 1 / (1 + np.exp(1 - 2 * noisy))
    columns = dict(zip("abcdef", noisy, strict=True))
    return Dataset.from_predictions(columns, y, name=name, task=task, costs=range(1, 7)), columns


def test_each_repeat_draws_a_sub_pool_that_its_methods_share(tmp_path):
    data, columns = make_table("t")
    study = {"datasets": [data], "pools": [{"size": [2, 4]}], "methods": ["full", "greedy"]}
    results, seen = run_and_watch(study | {"repeats": 4}, tmp_path)
    names = [tuple(outcome.pool("test").names) for outcome in seen]
    assert names[::2] == names[1::2]
    assert {len(drawn) for drawn in names} == {2, 4}
    assert len(set(names)) > 3
    for _, cell in results.query("method == 'full'").iterrows():
        model = load_model(tmp_path, cell)
        drawn = {name: columns[name] for name in model.member_names}
        assert cell["cost"] == sum("abcdef".index(name) + 1 for name in drawn)
        np.testing.assert_allclose(model.predict_proba(drawn)[:, 1], np.mean([*drawn.values()], 0))
    with pytest.raises(ValueError, match=r"pools\[0\].size: 7 is above the 6 members of t"):
        run_study(study | {"pools": [{"size": 7}]})


def test_a_sub_pool_of_named_members_has_their_costs():
    pools = [SMALL["pools"][0] | {"size": 2}]
    results, seen = run_and_watch(SMALL | {"pools": pools, "methods": ["full"], "repeats": 3})
    expected = [sum(COSTS[name] for name in outcome.pool("test").names) for outcome in seen]
    assert results["cost"].tolist() == expected
    assert results["members"].eq(2).all()


SUITE = {
    "datasets": [
        {"source": make_table("auc")[0], "metric": "roc_auc"},
        {"source": make_table("log", seed=1)[0], "metric": "log_loss"},
        {"source": make_table("price", "regression")[0], "metric": "mae"},
        make_table("size", "regression", seed=1)[0],
    ],
    "methods": ["greedy", "full", "qp"],
    "sizes": [3],
    "repeats": 1,
}


def test_each_data_set_of_a_suite_is_optimised_and_ranked_by_its_own_metric(tmp_path, capsys):
    results, seen = run_and_watch(SUITE, tmp_path)
    errors = {
        "auc": lambda y, p: 1 - metrics.roc_auc_score(y, p[:, 1]),
        "log": metrics.log_loss,
        "price": metrics.mean_absolute_error,
        "size": metrics.mean_squared_error,
    }
    losses = {"auc": "roc_auc", "log": "log_loss", "price": "mae", "size": "squared"}
    for cell, outcome in zip(results.itertuples(), seen, strict=True):
        expected = errors[cell.dataset](outcome.pool("test").y, outcome.predict("test"))
        assert cell.metric_error == pytest.approx(expected)
        if cell.method == "greedy":
            pruned = prune(outcome.pool("validation"), "greedy", 3, loss=losses[cell.dataset])
            np.testing.assert_array_equal(outcome.weights, pruned)
    assert results.query("method == 'qp'")["dataset"].tolist() == ["auc", "log"]
    assert rank_methods(results)["units"].eq(4).all()
    assert "metric_error" in summary_of(results)
    run_study(SUITE, tmp_path, progress=True)
    assert "qp skips price: " in capsys.readouterr().err
    assert load_model(tmp_path, dataset="price", method="greedy").classes_ is None


def test_a_suite_grows_but_keeps_each_metric(tmp_path):
    run_clean(SUITE | {"datasets": SUITE["datasets"][:2]}, tmp_path)
    assert_same(run_clean(SUITE, tmp_path), run_clean(SUITE))
    changed = [SUITE["datasets"][0] | {"metric": "f1"}, *SUITE["datasets"][1:]]
    with pytest.raises(ValueError, match=r"data set 'auc': .* was 'roc_auc' and is now 'f1'"):
        run_study(SUITE | {"datasets": changed}, tmp_path)
    with pytest.raises(ValueError, match=r"loss: .* does not apply to regression.* \(for price\)"):
        run_study(SUITE | {"loss": "brier"})


def test_the_fronts_of_a_suite_are_in_each_metric_and_ranked_together(tmp_path):
    keys = {"objectives": ["error", "cost"], "methods": ["greedy", "nsga2"], "evaluations": 30}
    run_study(SUITE | keys, tmp_path)
    results = load_results(tmp_path)
    assert rank_methods(results)["units"].tolist() == [4, 4]
    chosen = load_fronts(tmp_path).query("chosen")
    assert chosen["test_error"].tolist() == pytest.approx(results["metric_error"].tolist())
