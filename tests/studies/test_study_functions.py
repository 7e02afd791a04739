"""A user's function may give a whole front, and say what it spent."""

import moocore
import numpy as np
import pytest
from studykit import make_data, run_and_watch, run_clean, summary_of

from evoens.measures import score
from evoens.studies import load_fronts, run_study

SMALL = {"datasets": [make_data()], "pools": [{"size": 8}], "repeats": 1, "evaluations": 220}
FRONTS = SMALL | {"objectives": ["error", "cost"], "loss": "brier"}
PREFIXES = np.tri(8)


def test_a_function_of_a_front_is_called_once_with_the_studys_terms(tmp_path):
    calls = []

    def script(pool, rng, evaluations, objectives, loss):
        calls.append((evaluations, [objective.name for objective in objectives], loss.name))
        return PREFIXES, 200

    results, (outcome,) = run_and_watch(FRONTS | {"methods": [script]}, tmp_path)
    assert calls == [(220, ["error", "cost"], "brier")]
    assert results["evaluations"].item() == 200
    assert results.attrs["budgets"] == {"script": 220}
    values = score(outcome.pool("validation"), ["error", "cost"], PREFIXES, "brier")
    expected = np.unique(moocore.filter_dominated(values), axis=0)
    np.testing.assert_allclose(load_fronts(tmp_path)[["error", "cost"]], expected)


def test_a_pruner_that_answers_with_a_front_is_not_run_for_each_size():
    sizes = []

    def script(pool, size, rng):
        sizes.append(size)
        return PREFIXES

    results = run_clean(FRONTS | {"methods": [script]})
    assert sizes == [8]
    assert results["evaluations"].isna().all()  # unknown, which is not 0

    results, seen = run_and_watch(SMALL | {"methods": [script], "sizes": [3]})
    errors = score(seen[0].pool("validation"), "error", PREFIXES[:3])
    assert results["members"].item() == errors.argmin() + 1


def test_the_report_says_who_overspent():
    results = run_clean(FRONTS | {"methods": [lambda pool, rng, evaluations: (PREFIXES, 3740)]})
    assert "spent up to 3,740 evaluations, where its budget was 220" in summary_of(results)


def test_a_front_may_be_empty():
    results = run_clean(FRONTS | {"methods": [lambda pool, rng: ([], 5)]})
    assert results.loc[0, ["points", "evaluations"]].tolist() == [0, 5]


def test_what_a_pruner_spends_at_each_size_adds_up():
    def counting(pool, size, rng):
        return PREFIXES[size - 1], 10 * size

    assert run_clean(FRONTS | {"methods": [counting]})["evaluations"].item() == 360


@pytest.mark.parametrize(
    ("answer", "message"),
    [((PREFIXES, -1), "whole number"), (PREFIXES[:, :5], "front"), (-PREFIXES, "front")],
)
def test_a_bad_front_is_named(answer, message):
    assert message in run_study(FRONTS | {"methods": [lambda pool, rng: answer]})["error"].item()


@pytest.mark.parametrize("function", [lambda pool: 1, lambda pool, rng, depth: 1, lambda a, b: 1])
def test_a_function_of_another_shape_is_refused_before_any_work(function):
    with pytest.raises(ValueError, match=r"methods\[0\].name: write function\(pool, size, rng\)"):
        run_study(FRONTS | {"methods": [function]})
