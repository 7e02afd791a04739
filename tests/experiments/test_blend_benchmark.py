"""The blending benchmark runs, and its quick rival is the plain one. Nothing here is timed."""

from functools import partial

import numpy as np
import pytest
from pytest import approx
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

SKLEARN_LOSSES = {
    "log_loss": metrics.log_loss,
    "roc_auc": lambda y, prediction: -metrics.roc_auc_score(y, prediction),
    "rmse": metrics.root_mean_squared_error,
}


@pytest.fixture
def benchmark():
    import benchmark_blending

    return benchmark_blending


@pytest.mark.parametrize("metric", ["log_loss", "roc_auc", "rmse"])
def test_hill_climbing_finds_the_same_weights_with_scikit_learns_metrics(
    benchmark, monkeypatch, metric
):
    monkeypatch.setattr(benchmark, "PICKS", 12)
    predictions, y = benchmark.synthetic(5, 300)
    plain = benchmark.plain_hill_climbing(predictions, partial(SKLEARN_LOSSES[metric], y))
    assert benchmark.plain_hill_climbing(predictions, benchmark.quick_loss(metric, y)) == approx(
        plain
    )


def test_with_a_weak_ridge_the_plain_stack_is_a_logistic_regression(benchmark, monkeypatch):
    monkeypatch.setattr(benchmark, "RIDGE", 1e-4)
    predictions, y = benchmark.synthetic(3, 1000)
    predictions = predictions.clip(0.01, 0.99)
    found = benchmark.ridge_stack(benchmark.Tables(predictions, y, predictions, y, np.ones(3)))
    odds = logit(predictions.T)
    assert found == approx(LogisticRegression().fit(odds, y).predict_proba(odds), abs=0.005)


def test_the_benchmark_runs(benchmark, capsys, tmp_path):
    benchmark.main(["--quick", "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert all(
        title in printed for title in ("Change in test loss", "Seconds under AUC", "Memory for")
    )
