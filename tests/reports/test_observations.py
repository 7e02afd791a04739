"""Tests count independent observations, and say when there are too few."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studykit import make_data, run_clean, summary_of

from evoens.datasets import Dataset
from evoens.reports import dataset_table, paired_scores, pairwise_tests, rank_methods

RNG = np.random.default_rng(0)
PREDICTIONS, Y = RNG.uniform(0.3, 0.7, (8, 120)), RNG.integers(2, size=120)
STUDY = {"methods": ["first", "random", "full"], "sizes": [2], "repeats": 8}


def noise(**keys):
    return Dataset.from_predictions(PREDICTIONS, Y, **keys)


def shuffled(seed):
    rows = np.random.default_rng(seed).permutation(120)
    split = np.where(rows < 60, "validation", "test")
    return Dataset.from_predictions(PREDICTIONS[:, rows], Y[rows], split=split, name=f"c{seed}")


@pytest.mark.parametrize(
    "keys",
    [
        {"datasets": [noise()], "fixed_split": True},
        {"datasets": [noise(time=np.arange(120))]},
        {"datasets": [noise(split=np.repeat(["validation", "test"], 60))]},
        {"datasets": [make_data()], "fixed_split": True, "pools": [{"size": 4}]},
        {"datasets": [noise(name=name) for name in "abcdefgh"], "repeats": 1},
        {"datasets": [shuffled(seed) for seed in range(8)], "repeats": 1},
    ],
)
def test_the_same_test_rows_are_one_observation(keys):
    results = run_clean(STUDY | keys)
    for ranking in rank_methods(results), rank_methods(results, control="first", test_share=0.5):
        assert set(zip(ranking["units"], ranking["mark"], strict=True)) == {(1, "?")}
    assert (pairwise_tests(results) == 1).all(axis=None)
    means = results.groupby("method")["brier"].mean()
    assert paired_scores(results).iloc[0].to_dict() == pytest.approx(means.to_dict())
    summary = summary_of(results)
    assert "significantly" not in summary
    assert "count as one" in summary


@pytest.mark.parametrize("test", [None, "wilcoxon"])
def test_copies_are_one_observation_in_a_table_that_does_not_say_how_it_was_split(test):
    results = run_clean(STUDY | {"datasets": [noise()], "fixed_split": True})
    results.attrs = {}
    assert set(rank_methods(results, control="first", test=test)["units"]) == {1}


@pytest.mark.parametrize("keys", [{"fixed_split": True}, {"time": np.arange(120)}])
def test_repeats_of_fixed_folds_are_tested_as_the_folds_alone(keys):
    study = STUDY | {"datasets": [noise()], "methods": ["first", "full"], "folds": 5} | keys
    results = run_clean(study | {"repeats": 3})
    scores = results.pivot_table("brier", "fold", "method")
    differences, share = (
        scores["full"] - scores["first"],
        results.attrs["test_shares"]["predictions"],
    )
    t = differences.mean() / np.sqrt((1 / 5 + share / (1 - share)) * differences.var())
    ranking = rank_methods(results, control="first").set_index("method")
    assert ranking.loc["full", "units"] == 5
    assert ranking.loc["full", "p_value"] == pytest.approx(2 * stats.t.sf(abs(t), 4))


@pytest.mark.parametrize(("repeats", "mark", "counts"), [(3, "?", "0/0/0, 2 ?"), (6, "=", "0/2/0")])
def test_no_difference_is_claimed_only_where_one_could_have_been_found(repeats, mark, counts):
    results = pd.DataFrame(
        {"dataset": data, "pool": "p", "repeat": repeat, "fold": 0, "size": 5, "method": name}
        | {"brier": 0.2 + repeat / 100 + (-1) ** repeat * wobble}
        for data in "xy"
        for repeat in range(repeats)
        for name, wobble in [("mine", 0.001), ("greedy", 0)]
    )
    table = dataset_table(results, control="greedy", test_share=0.25)
    assert table.loc["x", "mine"].endswith(mark)
    assert table.loc["+/=/-", "mine"] == counts


def test_few_groups_are_as_many_observations_as_they_have_test_sets(tmp_path):
    study = STUDY | {"datasets": [noise(groups=np.arange(120) % 2)]}
    for repeats in 8, 3:  # the finished repeats stay
        results = run_clean(study | {"repeats": repeats}, tmp_path)
        assert results.query("method == 'full'")["brier"].nunique() == 2
        ranking = rank_methods(results, control="first")
        assert set(zip(ranking["units"], ranking["mark"], strict=True)) == {(2, "?")}
