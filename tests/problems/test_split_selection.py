"""SplitSelection as a problem, and the compression search that is built on it."""

import pickle
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.datasets import load_iris, make_classification, make_friedman1
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from evoens import (
    NSGA2,
    CompressedClassifier,
    CompressedRegressor,
    Constraint,
    Objective,
    OnePlusOne,
    search,
)
from evoens.problems import SplitSelection, check_problem
from evoens.shrinking.compress import split_search as compression
from evoens.shrinking.compress.search_rows import CompressionRows, thin
from evoens.shrinking.compress.split_search import SplitSearch, leaf_budgets
from evoens.trees.sums.teaching import Columns

X2, Y2 = make_classification(300, 6, n_informative=4, random_state=0)
XR, YR = make_friedman1(300, 5, random_state=0)


def compress(X, teacher, sizes, categorical=()):
    rng = np.random.default_rng(0)
    splits = SplitSearch(
        CompressionRows(X, np.ones(len(X)), teacher, Columns(categorical), rng), rng
    )
    return [splits.resize(size) for size in sizes]


def without_evolution():
    return mock.patch.object(compression, "evolve", lambda start, *_: start)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SplitSelection(X2, Y2, max_leaves=12),
        lambda: SplitSelection(*load_iris(return_X_y=True), max_leaves=9, objectives="error"),
        lambda: SplitSelection(XR, YR, LinearRegression().fit(XR, YR), 8, ("fidelity", "cost")),
    ],
)
def test_the_contract_holds(make):
    check_problem(make(), n=2)


def test_values_are_those_of_the_decoded_model_in_any_process():
    labels, weight = np.array(["no", "yes"])[Y2], np.arange(300) % 3
    trees = Objective(lambda candidate: candidate.model.n_trees, name="trees")
    objectives = "error", "size", "cost", "roc_auc", trees
    problem = SplitSelection(X2, labels, None, 16, objectives, sample_weight=weight)
    genomes = problem.mutate(problem.sample(5, rng := np.random.default_rng(0)), rng)
    values = problem.evaluate(genomes)
    for genome, (error, *rest) in zip(genomes, values, strict=True):
        model = problem.decode(genome)
        p = model.predict(X2)
        assert 0 <= error - log_loss(Y2, p, sample_weight=weight) + 1e-6 < 0.04  # the penalty
        auc = roc_auc_score(Y2, p[:, 1], sample_weight=weight)
        assert rest == approx([model.n_leaves, max(1, len(model.feature)), auc, model.n_trees])
    problem.objectives = problem.objectives[:4]
    assert pickle.loads(pickle.dumps(problem)).evaluate(genomes).tolist() == values[:, :4].tolist()


def test_one_plus_one_improves_on_its_start():
    problem = SplitSelection(XR, YR, max_leaves=16, objectives="error")
    result = search(problem, OnePlusOne(), 80, random_state=0)
    assert result.values[0, 0] < 0.9 * result.history[0].values[0, 0]
    error = np.mean((problem.decode(result.best()).predict(XR) - YR) ** 2)
    assert error < result.values[0, 0] < 1.1 * error


def test_nsga2_trades_error_for_size_within_a_constraint():
    frame = pd.DataFrame(X2).add_prefix("x")
    model, limit = LogisticRegression().fit(frame, Y2), Constraint("accuracy", at_least=0.65)
    problem = SplitSelection(frame[:200], Y2[:200], model, 16, constraints=limit)
    result = search(problem, NSGA2(12), 80, random_state=0)
    assert len(np.unique(result.values[:, 1])) >= 4
    for genome in result.genomes:
        assert np.mean(problem.decode(genome).predict(X2[:200]).argmax(axis=1) == Y2[:200]) >= 0.65
    rescored = result.rescore(problem.with_rows(frame[200:], Y2[200:]))
    p, taught = (
        problem.decode(rescored.genomes[0]).predict(X2[200:]),
        model.predict_proba(frame[200:]),
    )
    assert rescored.values[0, 0] == approx(-np.mean(np.sum(taught * np.log(p), axis=1)), abs=0.01)
    with pytest.raises(ValueError, match="with_rows"):
        result.rescore(SplitSelection(frame[200:], Y2[200:], model, 16))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objectives": "ambiguity"}, "unknown objective 'ambiguity'"),
        ({"objectives": "fidelity"}, "unknown objective 'fidelity'"),
        ({"categorical": [0]}, "whole numbers"),
        ({"categorical": [6]}, "categorical column"),
        ({"max_leaves": 0}, "max_leaves"),
        ({"model": LogisticRegression()}, "must be fitted"),
        ({"y": np.zeros(300)}, "two classes"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        SplitSelection(**{"X": X2, "y": Y2} | options)


def test_a_broken_genome_is_refused():
    problem = SplitSelection(X2, Y2, max_leaves=6, objectives="error")
    genomes = problem.sample(1, np.random.default_rng(0))
    for feature in 99, -3, 0.5:
        genomes[0, 1, 1] = feature
        with pytest.raises(ValueError, match="no sum of trees"):
            problem.evaluate(genomes)


def test_the_sizes_of_a_front():
    assert leaf_budgets(1) == [1]
    assert leaf_budgets(50) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 50]


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_a_small_tree_is_recovered_at_any_scale(scale):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=400), rng.integers(0, 6, 400), rng.normal(size=400)])
    X[rng.random(400) < 0.2, 0], X[:3, 2] = np.nan, np.inf

    def teacher(rows):
        inner = np.where(np.isin(rows[:, 1], [1, 4]), 3.0, 1.0)
        return scale * (100 + np.where(rows[:, 0] > 0.3, -2.0, inner))

    small = compress(X, teacher, [2, 3], categorical=[1])[-1]
    assert small.predict(X) / scale == approx(teacher(X) / scale, abs=0.1)


def test_sizes_may_fall_and_seeds_repeat():
    teacher = LogisticRegression().fit(X2, Y2).predict_proba
    first, second = (compress(X2, teacher, [1, 12, 5]) for _ in "ab")
    assert [model.n_leaves for model in first] == [1, 12, 5]
    assert first[1].predict(X2).tolist() == second[1].predict(X2).tolist()


def test_rows_of_no_weight_have_no_effect():
    large, weight = LogisticRegression().fit(X2, Y2), np.arange(330) < 300
    small = CompressedClassifier(large, 8, use_labels=True, random_state=0)
    first, second = (
        small.fit(
            np.vstack([X2, factor * X2[:30]]), np.append(Y2, Y2[:30] ^ flip), unit * weight
        ).predict_proba(X2)
        for factor, flip, unit in ((1, 0, 1), (5, 1, 1e-9))
    )
    assert first == approx(second)


def test_weights_and_unlabelled_rows_say_where_to_imitate():
    X = np.linspace(0, 2, 200)[:, None]
    large = SimpleNamespace(predict=lambda rows: np.sin(6 * rows[:, 0]))

    def error_above_one(leaves, rows, **options):
        small = CompressedRegressor(large, leaves, random_state=0).fit(rows, **options)
        return np.mean((small.predict(X[100:]) - large.predict(X[100:])) ** 2)

    assert error_above_one(12, X[:100]) > 0.3
    assert error_above_one(12, X[:100], unlabelled=X[100:]) < 0.1
    weighted = error_above_one(6, X, sample_weight=np.repeat([1, 1000], 100))
    assert weighted < 0.6 * error_above_one(6, X)


@pytest.mark.parametrize("n_rows", [1, 2, 7, 300])
@pytest.mark.parametrize("answer", [5.0, [1.0, 0.0], [0.2, 0.8, 0.0]])
def test_a_constant_model_gives_a_constant(n_rows, answer):
    X = np.column_stack([X2[:n_rows, 0], np.ones(n_rows), np.full(n_rows, np.nan)])
    small = compress(X, lambda rows: np.array([answer] * len(rows)), [1, 4], [1, 2])[-1]
    assert small.predict(X)[0] == approx(answer, abs=0.1 if n_rows == 300 else 1e-3)


def test_a_teacher_that_gives_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        compress(XR, lambda rows: np.full(len(rows), np.nan), [4])


def test_evolution_beats_its_greedy_start():
    X, y = make_friedman1(3000, 5, random_state=0)

    def teacher(x):
        return (
            10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:] @ [10, 5]
        )

    def error():
        return np.mean((compress(X[:1500], teacher, leaf_budgets(32))[-1].predict(X) - y) ** 2)

    evolved = error()
    with without_evolution():
        assert evolved < 0.9 * error()


def test_labels_mend_a_timid_forest():
    X, y = make_classification(4000, 20, n_informative=4, flip_y=0, random_state=1)
    forest = RandomForestClassifier(30, max_features=1, random_state=0).fit(X[:1000], y[:1000])

    def loss(use_labels):
        small = CompressedClassifier(forest, 32, use_labels=use_labels, random_state=0)
        return log_loss(y[1000:], small.fit(X[:1000], y[:1000]).predict_proba(X[1000:]))

    with without_evolution():
        assert loss(True) < 0.9 * loss(False)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(class_weight="balanced"),
        HistGradientBoostingClassifier(class_weight={0: 1, 1: 30}, max_iter=40, random_state=0),
    ],
)
def test_a_copy_predicts_a_weighted_class_as_often_as_the_model(model):
    X, y = make_classification(9000, 8, weights=[0.92], class_sep=0.6, random_state=0)
    model.fit(X[:1500], y[:1500])
    with without_evolution():
        small = CompressedClassifier(model, 32, random_state=0).fit(X[:1500], y[:1500])
    before, after = model.predict(X[1500:]), small.predict(X[1500:])
    assert after.mean() == approx(before.mean(), rel=0.2)
    assert recall_score(y[1500:], after) == approx(recall_score(y[1500:], before), abs=0.1)


def test_thinned_rows_stand_for_all():
    rng = np.random.default_rng(0)
    importance = rng.exponential(size=5000) ** 3
    kept, chances = thin(importance, 500, rng)
    assert len(kept) == approx(500, abs=1)
    assert np.sum(importance[kept] / chances) == approx(importance.sum(), rel=0.005)


def test_the_benchmark_runs(capsys, tmp_path):
    for package in "lightgbm", "xgboost", "onnxruntime":
        pytest.importorskip(package)
    import benchmark_compression
    from compression_rivals import leaf_ratio

    leaves, losses = [8, 16, 32, 64], [0.4, 0.3, 0.35, 0.1]
    assert leaf_ratio(leaves, losses, 16, 0.2) == approx(2**1.5)
    assert [leaf_ratio(leaves, losses, 64, loss) for loss in (0.05, 0.5)] == [4, 1 / 4]
    benchmark_compression.main(["--quick", "--out", str(tmp_path)])
    assert "Leaf ratio against the greedy start" in capsys.readouterr().out
    assert (tmp_path / "compression.png").exists()
