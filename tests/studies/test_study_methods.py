"""Metrics, yardsticks and users' own problems, and what shields methods from each other."""

from pathlib import Path

import numpy as np
import pytest
import sklearn
from searchkit import WeightedSelection
from sklearn import metrics
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from studykit import assert_same, make_data, run_and_watch, run_clean

from evoens import CompressedClassifier, Metric, Objective, Pool, prune
from evoens.measures import member_errors, score
from evoens.operators import Box, Subset
from evoens.problems import Problem
from evoens.shrinking.compress import limits
from evoens.studies import Study, compare, load_fronts, load_model, run_study
from evoens.studies.run.plan import make_plan

DATA = make_data()
SMALL = {"datasets": [DATA], "pools": [{"size": 12}], "sizes": [3], "repeats": 1, "evaluations": 60}


def test_any_metric_is_a_column_a_loss_and_the_ranking():
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=2)
    keys = {"loss": "roc_auc", "metric": "mcc", "measures": ["validation:recall", scorer]}
    results = run_clean(SMALL | keys | {"methods": ["greedy", "sms_emoa"]})
    _, (outcome,) = run_and_watch(SMALL | {"loss": "roc_auc", "methods": ["greedy"]})
    assert np.array_equal(
        outcome.weights, prune(outcome.pool("validation"), "greedy", 3, loss="roc_auc")
    )
    for part, column, function in [
        ("test", "mcc", metrics.matthews_corrcoef),
        ("validation", "validation:recall", metrics.recall_score),
        ("test", Metric(scorer).name, lambda y, labels: metrics.fbeta_score(y, labels, beta=2)),
    ]:
        X, y = outcome.data(part)
        assert results[column][0] == pytest.approx(function(y, outcome.model.predict(X)))
    assert results.attrs["study"]["higher_is_better"]
    assert results.attrs["directions"]["validation:recall"] == "max"


def test_in_a_new_compare_only_free_methods_aim_at_the_metric(tmp_path):
    keys = {key: SMALL[key] for key in ("pools", "repeats", "evaluations")}
    keys["methods"] = ["greedy", "evolve_trees"]
    new = compare(DATA, size=5, **keys)
    by_brier, by_default = (
        compare(DATA, size=5, loss=s, **keys) for s in ("brier", "cross_entropy")
    )
    assert new["brier"].tolist() == [by_brier["brier"][0], by_default["brier"][1]]
    assert by_brier["brier"][0] != by_default["brier"][0]

    run_clean(SMALL | keys | {"sizes": [5]}, tmp_path)  # a stored run keeps its loss
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("evoens.reports.write_report", lambda out: None)
        resumed = compare(DATA, size=5, out=tmp_path, **keys | {"repeats": 2}, metric="auc")
    assert_same(resumed, run_clean(SMALL | keys | {"sizes": [5], "repeats": 2}))


def test_on_fronts_of_a_metric_free_baselines_aim_at_that_metric():
    keys = {key: SMALL[key] for key in ("pools", "repeats")}
    keys |= {"methods": ["greedy"], "objectives": ["size", "roc_auc"], "choose_by": "roc_auc"}
    new = compare(DATA, **keys)
    assert_same(new, compare(DATA, loss="roc_auc", **keys))
    assert new["auc"][0] != compare(DATA, loss="brier", **keys)["auc"][0]


def test_yardsticks_are_the_best_member_and_models_of_as_many_nodes():
    methods = ["single_best", "boosted", "compressed"]
    results, (best, boosted, compressed) = run_and_watch(SMALL | {"methods": methods})
    pool = best.pool("validation")
    assert best.weights.argmax() == member_errors(pool).argmin()
    budget = 3 * pool.costs.mean()
    assert 0.7 * budget < results["nodes"][1] <= budget
    assert results["nodes"][1] == (2 * boosted.model.max_leaf_nodes - 1) * boosted.model.n_iter_
    assert 2 * compressed.model.n_leaves_ <= budget
    assert results["nodes"][2] <= budget


FRONTS = {"datasets": [DATA], "repeats": 1, "objectives": ["error", "cost"]}


def test_compressed_is_a_default_where_the_pool_is_of_trees_and_nodes_count():
    def is_default(**keys):
        return "compressed" in make_plan(Study(datasets=["cancer"], **keys), Path(), {}).methods

    assert is_default()
    assert is_default(objectives=["error", "cost"])
    assert not is_default(objectives=["error", "size"])
    assert not is_default(pools=["mlp"])


@pytest.mark.parametrize("keys", [{}, {"sizes": [1, 2, 5]}])
def test_one_compression_gives_a_whole_front_whose_points_rebuild(tmp_path, monkeypatch, keys):
    fits, fit = [], CompressedClassifier._fit
    monkeypatch.setattr(CompressedClassifier, "_fit", lambda *both: fits.append(fit(*both)))
    method = {"name": "compressed", "max_leaves": 8}
    stumps = {"size": 5, "parameters": {"max_depth": 1}}
    run_study(FRONTS | {"pools": [stumps], "methods": [method]} | keys, tmp_path, report=False)
    assert len(fits) == 1
    points = load_fronts(tmp_path)
    assert len(points) > 1
    middle = points.iloc[1]
    assert len(load_model(tmp_path, middle).model.trees_.feature) == middle["nodes"]


@pytest.mark.parametrize("keys", [{}, {"objectives": ["error", "cost"]}])
def test_compressed_stays_within_the_estimators_default_leaves(monkeypatch, keys):
    monkeypatch.setattr(limits, "_DEFAULT_LEAVES", 4)
    monkeypatch.setattr(limits, "_DEFAULT_LEAVES_PER_CLASS", 1)
    results = run_clean(SMALL | {"methods": ["compressed", "first"]} | keys)
    assert results["nodes"][0] < 2 * 4 < results["nodes"][1]


def test_a_boosted_front_reaches_below_one_member_and_rebuilds(tmp_path):
    study = FRONTS | {"datasets": ["gmm5"], "pools": [{"size": 2}], "methods": ["boosted", "first"]}
    run_study(study, tmp_path, report=False)
    points = load_fronts(tmp_path).sort_values("nodes")
    smallest = points.iloc[0]
    assert smallest["nodes"] < points[points["method"] == "first"]["nodes"].min() / 2
    booster = load_model(tmp_path, smallest).model
    assert (2 * booster.max_leaf_nodes - 1) * booster.n_iter_ == smallest["nodes"]


def test_a_threshold_that_the_search_found_decides_the_labels(tmp_path):
    method = {"name": "search", "problem": "ROCOptimisation", "strategy": "nsga2"}
    method |= {"choose_by": "false_negative_rate"}
    study = SMALL | {"methods": [method], "metric": "recall", "sizes": [2, 3]}
    results, (outcome,) = run_and_watch(study, tmp_path)
    weights, threshold = outcome.problem.decode(outcome.genome)
    pool = outcome.pool("test")
    probability = pool.predict(weights)[:, 1]
    assert ((probability > threshold) != (probability > 0.5)).any()
    assert results["accuracy"][0] == metrics.accuracy_score(pool.y, probability > threshold)
    assert results["recall"][0] == pytest.approx(
        metrics.recall_score(pool.y, probability > threshold)
    )
    labels = load_model(tmp_path).predict(DATA.X.iloc[outcome.rows("test")])
    assert np.array_equal(labels == "yes", probability > threshold)


def gap(probability, is_red):
    return abs(probability[is_red].mean() - probability[~is_red].mean())


class Fair(Problem):
    objectives = ("error", Objective(name="gap"))

    def __init__(self, pool, rows, features, colour, other):
        assert np.array_equal(colour, DATA.X["colour"][rows])
        assert np.array_equal(other, features["a"])
        self.pool, self.is_red, self.space = pool, colour == "red", Subset(len(pool))

    def evaluate(self, genomes):
        gaps = [gap(self.pool.predict(genome)[:, 1], self.is_red) for genome in genomes]
        return np.column_stack([score(self.pool, "error", genomes), gaps])


@pytest.mark.parametrize("objectives", [None, ["error", "gap"]])
def test_a_problem_gets_the_columns_of_its_rows_and_runs_once(tmp_path, objectives):
    method = {"name": "nsga2", "problem": Fair, "other": {"column": "a"}}
    study = SMALL | {"methods": [method], "sizes": [2, 3], "objectives": objectives}
    results, (outcome,) = run_and_watch(study, tmp_path)
    assert results["size"].isna().tolist() == [True]
    point = load_fronts(tmp_path).iloc[-1]
    for part, column in ("validation", "gap"), ("test", "test_gap"):
        is_red = DATA.column("colour")[outcome.rows(part)] == "red"
        probability = outcome.pool(part).predict(point["weights"])[:, 1]
        assert point[column] == pytest.approx(gap(probability, is_red))


def test_a_problem_that_reads_columns_cannot_search_synthetic_rows():
    method = {"name": "nsga2", "problem": Fair, "other": {"column": "a"}, "search_on": "synthetic"}
    with pytest.raises(ValueError, match=r"search_on: synthetic rows .* their 'colour'"):
        run_study(SMALL | {"methods": [method]})


def test_an_objective_can_read_a_column_so_that_baselines_have_it_too(tmp_path):
    def unfairness(candidate):
        return gap(candidate.prediction[:, 1], candidate.pool.column("colour") == "red")

    study = SMALL | {"methods": ["full", "fresh", "nsga2"], "objectives": ["error", unfairness]}
    _, seen = run_and_watch(study, tmp_path)
    for outcome, point in zip(
        seen, load_fronts(tmp_path).query("chosen").itertuples(), strict=True
    ):
        probability = outcome.model.predict_proba(outcome.data("test")[0])[:, 1]
        is_red = DATA.column("colour")[outcome.rows("test")] == "red"
        assert point.test_unfairness == pytest.approx(gap(probability, is_red))


class FeatureSelection(Problem):
    objectives = ("error", "disagreement")

    def __init__(self, X, y, members, features):
        self.X, self.y = np.nan_to_num(X), y
        self.space = Box(0, X.shape[1] - 1e-9, members * features)
        self.members = members

    def models(self, genome):
        picks = [
            ("kept", "passthrough", list(c)) for c in genome.astype(int).reshape(self.members, -1)
        ]
        steps = [
            (sklearn.impute.SimpleImputer(), ColumnTransformer([p]), GaussianNB()) for p in picks
        ]
        return [make_pipeline(*own).fit(self.X, self.y) for own in steps]

    decode = models

    def evaluate(self, genomes):
        pools = (Pool.from_estimator(self.models(genome), self.X, self.y) for genome in genomes)
        return np.array([score(pool, self.objectives) for pool in pools])


class DecodesToPredictions(FeatureSelection):
    def decode(self, genome):
        return Pool.from_estimator(self.models(genome), self.X, self.y)


def test_a_problem_that_fits_members_is_scored_by_them_or_says_why_not(tmp_path, capsys):
    options = {"name": "search", "members": 2, "features": 2, "evaluations": 3}
    methods = [options | {"problem": [FeatureSelection, DecodesToPredictions]}]
    results, (outcome,) = run_and_watch(SMALL | {"methods": methods}, tmp_path)
    X, y = outcome.data("test")
    probability = np.mean([model.predict_proba(X) for model in outcome.model.models], axis=0)
    assert results["accuracy"][0] == metrics.accuracy_score(y, probability.argmax(axis=1))
    points = load_fronts(tmp_path)
    assert points["test_error"][0] == pytest.approx(metrics.log_loss(y, probability))
    assert points["error"].notna().all()
    assert np.isnan(results["accuracy"][1])
    assert "has no test scores of a model: its problem needs combine" in capsys.readouterr().err


def test_a_problem_that_has_no_decode_still_has_a_front_on_test_rows(tmp_path):
    methods = ["first", {"name": "sms_emoa", "problem": WeightedSelection}]
    study = SMALL | {"methods": methods, "objectives": list(WeightedSelection.objectives)}
    results, (outcome,) = run_and_watch(study, tmp_path)
    assert results["basis"].nunique() == 1
    points = load_fronts(tmp_path, method="sms_emoa")
    expected = WeightedSelection(outcome.pool("test")).evaluate(np.stack(points["genome"]))
    np.testing.assert_allclose(points.filter(like="test_"), expected)


def test_a_problem_that_has_the_studys_objectives_among_its_own_is_scored_on_those(tmp_path):
    methods = ["first", {"name": "nsga2", "problem": WeightedSelection}]
    study = SMALL | {"methods": methods, "objectives": ["cost", "error"]}
    results, (outcome,) = run_and_watch(study, tmp_path)
    assert results["basis"].nunique() == 1
    points = load_fronts(tmp_path, method="nsga2")
    for part, prefix in ("validation", ""), ("test", "test_"):
        expected = WeightedSelection(outcome.pool(part)).evaluate(np.stack(points["genome"]))
        np.testing.assert_allclose(points[[f"{prefix}error", f"{prefix}cost"]], expected[:, :2])
    assert points["cost"].is_monotonic_increasing
    assert points["error"].is_monotonic_decreasing


def test_no_method_or_measure_can_change_what_the_others_share():
    def rebinding(pool, size, rng):
        pool.weights, pool.costs = np.eye(len(pool))[0], None
        return np.arange(len(pool)) < size

    def writing(pool, size, rng):
        pool.predictions[:] = 0.5

    class Writing(WeightedSelection):
        def __init__(self, pool):
            pool.targets[:] = 0

    def vandal(outcome):
        outcome.weights[:] = 1
        outcome.rows("test")[:] = 0
        outcome.data("training")[0][:] = 0
        outcome.dataset.X["a"], outcome.dataset.y[:] = 0.0, "no"
        for tree in getattr(outcome.model, "models", ()):
            tree.tree_.value[:] = 0.5
        return 0

    good = ["greedy", "full", "fresh", {"name": "first", "select_on": "training"}]
    study = SMALL | {"repeats": 2, "measures": ["test:kappa"]}
    alone = run_clean(study | {"methods": good})
    careless = [rebinding, writing, {"name": "search", "problem": Writing}]
    beside = run_study(study | {"methods": careless + good, "measures": [vandal, "test:kappa"]})
    assert beside["error"][1:3].str.contains("read-only").all()
    assert_same(beside[beside["method"].isin(alone["method"])].drop(columns="vandal"), alone)


def test_scikit_learns_global_settings_change_nothing():
    study = SMALL | {"pools": [{"learner": GaussianNB(), "size": 4}]}
    study |= {"methods": ["greedy", LogisticRegression()]}
    expected = run_clean(study)
    with sklearn.config_context(transform_output="pandas", enable_metadata_routing=True):
        assert_same(run_clean(study), expected)
        assert sklearn.get_config()["transform_output"] == "pandas"


@pytest.mark.parametrize(
    ("keys", "options"), [({"loss": "roc_auc"}, {}), ({}, {"loss": "f1"}), ({}, {"sized": False})]
)
def test_nsga2_is_the_strategy_where_the_pruner_cannot_serve(keys, options):
    study = {"datasets": [DATA], "pools": [{"size": 8}], "repeats": 1, "evaluations": 60} | keys
    as_strategy = {"name": "nsga2", "population": 100, **options}
    named, strategy = (
        run_clean(study | {"sizes": [3], "methods": [method]})
        for method in ({"name": "nsga2", **options}, as_strategy)
    )
    assert named["brier"].item() == strategy["brier"].item()


@pytest.mark.parametrize("keys", [{}, {"objectives": ["error", "size"]}])
def test_greedy_with_picks_and_a_users_pruner_can_go_without_a_size(keys):
    def every_other(pool, size, rng):
        assert size is None
        return np.arange(len(pool)) % 2

    methods = [{"name": "greedy", "picks": 7}, {"name": every_other}]
    study = {"datasets": [DATA], "pools": [{"size": 8}], "repeats": 1} | keys
    results, seen = run_and_watch(study | {"methods": [m | {"sized": False} for m in methods]})
    assert results["size"].isna().all()
    assert seen[0].weights == pytest.approx(prune(seen[0].pool("validation"), "greedy", picks=7))
    assert results["members"][1] == 4
