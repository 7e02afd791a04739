import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import log_loss, mean_pinball_loss
from studykit import make_data, run_and_watch, run_clean

from evoens.datasets import Dataset
from evoens.studies import load_fronts, load_model

STUDY = {"pools": [{"size": 8}], "repeats": 1, "evaluations": 30}


def test_a_stack_is_a_baseline_at_each_size_and_of_any_size():
    methods = ["stack", {"name": "stack", "label": "all", "sized": False}, "greedy"]
    results = run_clean(STUDY | {"datasets": ["cancer"], "methods": methods, "sizes": [2, 4]})
    stacks = results.query("method == 'stack'")
    assert stacks["members"].tolist() == [2, 4]
    assert results.query("method == 'all'")["members"].item() > 4
    # A few trees are sure and wrong on some row, which only a stack can soften.
    assert (
        stacks["cross_entropy"].to_numpy() < results.query("method == 'greedy'")["cross_entropy"]
    ).all()


def test_its_front_is_rebuilt_as_working_models(tmp_path):
    study = STUDY | {"datasets": [make_data()], "methods": ["stack"]}
    results, (outcome,) = run_and_watch(study | {"objectives": ["error", "size"]}, tmp_path)
    assert len(load_fronts(tmp_path)) > 2
    data, rows = make_data(), outcome.rows("test")
    probabilities = load_model(tmp_path, method="stack").predict_proba(data.X.iloc[rows])
    assert log_loss(data.y[rows], probabilities) == approx(results["cross_entropy"].item())


@pytest.mark.parametrize("own", [{}, {"select_on": "training"}, {"search_on": "training"}], ids=str)
def test_it_is_rebuilt_under_the_loss_and_on_the_rows_that_fitted_it(tmp_path, own):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    data = Dataset.from_arrays(X, X[:, 0] + rng.normal(size=400), task="regression")
    study = STUDY | {"datasets": [data], "methods": [{"name": "stack"} | own], "sizes": [3]}
    _, (outcome,) = run_and_watch(study | {"loss": "quantile@0.9"}, tmp_path)
    rows = outcome.rows("test")
    predicted = load_model(tmp_path, method="stack").predict(data.X.iloc[rows])
    assert predicted == approx(outcome.predict("test"))
    lowered = predicted - np.mean(predicted - data.y[rows])
    losses = [mean_pinball_loss(data.y[rows], p, alpha=0.9) for p in (predicted, lowered)]
    assert losses[0] < losses[1]
