"""The scale of a study's indicators comes from the pool and the rows."""

import numpy as np
import pandas as pd
import pytest
from studykit import make_data, run_and_watch, run_clean, summary_of

from evoens import Objective, Pool
from evoens.datasets import Dataset
from evoens.fronts.ends import find_ends
from evoens.measures import Loss
from evoens.measures.objectives import check_objective
from evoens.operators import Subset
from evoens.problems import Problem
from evoens.studies import load_fronts

SMALL = {"datasets": [make_data()], "pools": [{"size": 12}], "loss": "brier", "repeats": 1}
FIXED = ["hypervolume", "test_hypervolume", "pessimistic_hypervolume", "test_utility"]


def heaviest(candidate):
    return candidate.weights.max()


def test_utility_is_the_literal_formula_on_the_pools_scale(tmp_path):
    study = SMALL | {"objectives": ["error", "cost"], "methods": ["first"]}
    results, [outcome] = run_and_watch(study, tmp_path)
    points = load_fronts(tmp_path)

    def scaled(part, errors):
        pool = outcome.pool(part)
        of_constant = 2 * pool.y.mean() * (1 - pool.y.mean())
        of_whole = 2 * np.mean((pool.predict()[:, 1] - pool.y) ** 2)
        cost = np.log(points["cost"] / pool.costs.min()) / np.log(
            pool.costs.sum() / pool.costs.min()
        )
        return np.column_stack([errors / max(of_constant, of_whole), cost])

    selection, test = scaled("validation", points["error"]), scaled("test", points["test_error"])
    payments = []
    for share in np.linspace(0, 1, 101):
        weights = np.array([share, 1 - share])
        payments.append((weights * test[(weights * selection).max(axis=1).argmin()]).max())
    assert results["test_utility"].item() == pytest.approx(1 - np.mean(payments))


@pytest.mark.parametrize(
    "objectives",
    [["error", "cost"], ["roc_auc", "size"], ["error", "ambiguity"], ["kappa", heaviest]],
)
def test_listing_other_methods_moves_no_indicator_that_has_a_scale_of_its_own(objectives):
    study = SMALL | {"objectives": objectives}
    alone = run_clean(study | {"methods": ["greedy"]})
    among = run_clean(study | {"methods": ["full", "greedy", "single_best", "first"]})
    assert alone[FIXED].iloc[0].tolist() == among[FIXED].iloc[1].tolist()
    assert "listing another method" not in summary_of(among)


@pytest.mark.parametrize(
    ("objective", "ends"),
    [
        ("cost", (1, 6, True)),  # the free member stands at half the cheapest other
        ("size", (1, 3, True)),
        ("error", (0, 2 * 0.75 * 0.25, False)),
        ("accuracy", (1, 0.75, False)),
        ("roc_auc", (1, 0.5, False)),
        ("recall", (1, 0, False)),  # although the class shares find every positive row
    ],
)
def test_natural_ends(objective, ends):
    predictions = [[0.2, 0.9, 0.8, 0.7], [0.1, 0.6, 0.9, 0.9], [0.3, 0.7, 0.6, 0.8]]
    pool = Pool(predictions, [0, 1, 1, 1], costs=[0, 2, 4])
    found = find_ends(pool, check_objective(objective), Loss("brier"), np.random.default_rng(0))
    assert (found.best, found.worst, found.is_logarithmic) == pytest.approx(ends)


class Alternating(Problem):
    objectives = (Objective(name="changes", direction="max"), "size")

    def __init__(self, pool):
        self.space = Subset(len(pool))

    def evaluate(self, genomes):
        return np.column_stack([np.diff(genomes).sum(axis=1), genomes.sum(axis=1)])


def test_the_report_says_when_the_methods_set_a_scale():
    method = {"name": "search", "problem": Alternating, "evaluations": 50}
    study = SMALL | {"objectives": ["changes", "size"], "methods": [method]}
    results = run_clean(study)
    assert "listed methods" in dict(results.attrs["scales"])["changes"]
    assert "The scale of 'changes' runs from" in summary_of(results)
    assert "The scale of" not in summary_of(run_clean(study | {"bounds": {"changes": (0, 11)}}))


def test_the_headline_of_a_study_of_cost_counts_cost():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    table = pd.DataFrame({"good": 0.1 + 0.8 * y, **{n: rng.random(200) for n in "abcd"}})
    data = Dataset.from_predictions(table, y, costs=[50, 10, 10, 10, 20])
    study = {"datasets": [data], "methods": ["greedy", "full"], "loss": "brier", "repeats": 2}
    fronts = run_clean(study | {"objectives": ["error", "cost"]})
    assert fronts["cost"].tolist() == [50, 100] * 2
    assert "2 times cheaper than the whole ensemble (a cost of 50" in summary_of(fronts)
    assert "2 times cheaper" in summary_of(run_clean(study | {"sizes": [1]}))
