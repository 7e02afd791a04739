from itertools import product

import numpy as np
import pandas as pd
import pytest
import scikit_posthocs
from scipy import stats

from evoens.studies.statistics import (
    hypervolumes,
    paired_scores,
    pairwise_tests,
    rank_methods,
    units_needed,
    wilcoxon,
)


def frame(scores, dataset="d", size=10):
    """Results whose Brier scores are given as repeats by methods a, b, c..."""
    rows = [
        (dataset, "p", repeat, 0, "abcdefgh"[method], size, score, 1 - score)
        for (repeat, method), score in np.ndenumerate(scores)
    ]
    columns = ["dataset", "pool", "repeat", "fold", "method", "size", "brier", "accuracy"]
    return pd.DataFrame(rows, columns=columns).astype({"size": "Int64"})


def noisy(repeats, seed=0):
    return np.random.default_rng(seed).normal([0.3, 0.2, 0.21, 0.25], 0.03, (repeats, 4))


@pytest.mark.parametrize("repeats", [5, 12, 50, 80])
def test_pairwise_tests_agree_with_scikit_posthocs(repeats):
    results = frame(noisy(repeats))
    expected = scikit_posthocs.posthoc_wilcoxon(results, "brier", "method", p_adjust="holm")
    shuffled = results.sample(frac=1, random_state=0)  # pairs go by repeat, not by position
    assert np.allclose(pairwise_tests(shuffled).loc[list("abcd"), list("abcd")], expected, atol=0)


@pytest.mark.parametrize("seed", range(5))
def test_p_values_with_ties_are_those_of_every_assignment_of_signs(seed):
    first, second = np.random.default_rng(seed).integers(120, 126, (2, 11, 1))
    differences = (first - second)[first != second]
    ranks = stats.rankdata(np.abs(differences))
    sums = np.array(list(product([-1, 1], repeat=len(ranks)))) @ ranks
    expected = np.mean(np.abs(sums) >= abs(np.sign(differences) @ ranks))
    assert wilcoxon(first / 143, second / 143) == pytest.approx([expected])


@pytest.mark.parametrize("repeats", [1, 10, 60])
def test_methods_equal_up_to_rounding_tie(repeats):
    scores = noisy(repeats)[:, :1]
    table = rank_methods(frame(np.hstack([scores, scores * (1 + 2e-16)])))
    assert table["mean_rank"].tolist() == [1.5, 1.5]
    assert table["p_value"][1] == 1


def test_the_ranking_agrees_with_scipy():
    scores = noisy(15)
    table = rank_methods(frame(scores))
    ranks = stats.rankdata(scores, axis=1).mean(axis=0)
    ordered = scores[:, np.argsort(ranks)]
    assert table["method"].tolist() == ["abcd"[i] for i in np.argsort(ranks)]
    assert np.allclose(table["mean_rank"], np.sort(ranks))
    quartiles = table[["lower_quartile", "median", "upper_quartile"]].T
    assert np.allclose(quartiles, np.percentile(ordered, [25, 50, 75], axis=0))
    assert np.allclose(table["trimmed_mean"], np.sort(ordered, axis=0)[1:-1].mean(axis=0))
    raw = [stats.wilcoxon(ordered[:, 0], other).pvalue for other in ordered.T[1:]]
    holm = [max(q * sum(r >= q for r in raw) for q in raw if q <= p) for p in raw]
    assert np.allclose(table["p_value"][1:], np.minimum(holm, 1), atol=0)
    assert table["among_best"].tolist() == [True, *(p > 0.05 for p in holm)]


def test_the_metric_and_its_direction_come_from_the_study():
    results = frame(noisy(10))
    order = rank_methods(results)["method"].tolist()
    assert rank_methods(results, "accuracy")["method"].tolist() == order
    results.attrs["study"] = {"metric": "brier", "higher_is_better": True}
    assert rank_methods(results)["method"].tolist() == order[::-1]
    with pytest.raises(ValueError, match="unknown metric 'f1'"):
        rank_methods(results, "f1")


@pytest.mark.parametrize("methods", [2, 4, 8])
def test_units_needed_is_where_a_clean_sweep_becomes_significant(methods):
    def told_apart(repeats):
        scores = np.outer(1 + np.arange(repeats), 1 + np.arange(methods))
        return not rank_methods(frame(scores))["among_best"].all()

    needed = units_needed(methods - 1)
    assert told_apart(needed)
    assert not told_apart(needed - 1)


def test_over_several_data_sets_the_unit_is_the_data_set():
    results = pd.concat([frame(noisy(10, seed), f"d{seed}") for seed in range(3)])
    assert np.allclose(paired_scores(results), [np.median(noisy(10, s), axis=0) for s in range(3)])
    assert set(rank_methods(results)["units"]) == {3}
    assert set(rank_methods(results, by_dataset=True)["units"]) == {10}


def test_a_rare_failure_costs_its_repeat_and_a_frequent_one_its_method():
    scores = noisy(10)
    scores[3, 0] = scores[2:, 1] = np.nan
    paired = paired_scores(frame(scores))
    assert paired.columns.tolist() == ["a", "c", "d"]
    assert np.array_equal(paired, np.delete(scores, 3, axis=0)[:, [0, 2, 3]])


def test_a_method_without_a_size_stands_beside_every_size():
    unsized = frame(noisy(6)[:, :1], size=None).assign(method="full")
    results = pd.concat([frame(noisy(6), size=5), frame(noisy(6, 1), size=10), unsized])
    table = rank_methods(results)
    assert table["size"][table["method"] == "full"].tolist() == [5, 10]
    with pytest.raises(ValueError, match="one pool and size"):
        paired_scores(results)


def test_hypervolume_is_the_scaled_area_that_a_front_dominates():
    results = frame(np.zeros((1, 2)))
    results["details"] = [
        {"objectives": ["e", "a"], "directions": ["min", "max"], "front": [[1, 0], [3, 4]]},
        {"objectives": ["a", "e"], "directions": ["max", "min"], "front": [[2, 2]]},
    ]
    expected = [(2 * 0.11 - 0.01) / 1.21, 0.36 / 1.21]
    assert hypervolumes(results)["hypervolume"].tolist() == pytest.approx(expected)
