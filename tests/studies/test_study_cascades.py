import numpy as np
import pytest
from cascadekit import COSTS, ladder
from pytest import approx
from sklearn.metrics import log_loss
from studykit import run_and_watch, run_clean

from evoens.datasets import Dataset
from evoens.studies import load_fronts, load_model, run_study

OWN, Y = ladder(1200)
CASCADES = ["cascade", "cascade_pairs", "cascade_one_threshold", "cascade_greedy"]
SEARCH = {"name": "search", "problem": "CascadeSelection"}
STUDY = {
    "datasets": [Dataset.from_predictions(OWN, Y, costs=COSTS)],
    "repeats": 1,
    "evaluations": 500,
}
VALUES = Dataset.from_predictions(OWN["tiny"], OWN["huge"][:, 0], task="regression")
FRONTS = STUDY | {"objectives": ["error", "cost"]}


def test_every_way_to_a_cascade_has_a_better_front_than_a_mean_of_members():
    results = run_clean(FRONTS | {"methods": [*CASCADES, SEARCH, "greedy"]}).set_index("method")
    volumes = results["test_hypervolume"]
    assert volumes.drop("greedy").min() > volumes["greedy"]
    assert volumes["cascade"] > volumes[CASCADES[1:]].mean()


@pytest.mark.parametrize("method", ["cascade", SEARCH], ids=["cascade", "search"])
def test_a_point_within_a_budget_is_rebuilt_and_reads_only_what_it_calls(tmp_path, method):
    study = FRONTS | {"methods": [method], "constraints": [{"name": "cost", "at_most": 10}]}
    results, (outcome,) = run_and_watch(study, tmp_path)
    assert load_fronts(tmp_path)["cost"].max() <= 10
    rows, model = outcome.rows("test"), load_model(tmp_path)
    given = {name: own[rows] for name, own in OWN.items()}
    probabilities = model.predict_proba(given)
    assert log_loss(Y[rows], probabilities) == approx(results["cross_entropy"].item())
    combined = model._combined
    called = combined.combine(combined.genome, np.array([*given.values()]))[1]
    with_gaps = {
        n: np.where(c[:, None], given[n], np.nan) for n, c in zip(given, called, strict=True)
    }
    assert model.predict_proba(with_gaps) == approx(probabilities)


def test_a_size_limits_the_stages():
    results = run_clean(STUDY | {"methods": ["cascade", "cascade_greedy"], "sizes": [1, 2]})
    assert (results["members"] <= results["size"]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"datasets": [VALUES], "methods": ["cascade"]}, "not for regression"),
        ({"methods": [{"name": "cascade_pairs", "evaluations": 5}]}, "evaluations"),
    ],
)
def test_what_cannot_run_is_refused_before_any_work(change, message):
    with pytest.raises(ValueError, match=message):
        run_study(STUDY | change, progress=False)
