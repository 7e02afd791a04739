"""The benchmarks run, and their baselines do the same work. Nothing here is timed."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from literal import random_pool
from pytest import approx

from evoens import OnePlusOne, search
from evoens.problems import TreeSelection
from evoens.studies import load_results, run_study

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize("tuned", [False, True])
def test_the_deap_scripts_reach_the_same_optimum(tuned):
    import deap_baselines

    pool = random_pool(0, 9)
    true_class = pool.predictions[:, np.arange(pool.n_rows), pool.targets]
    best = search(TreeSelection(pool, 3), OnePlusOne(), 2000, random_state=0).values[0, 0]
    assert deap_baselines.one_plus_one(true_class, 3, 2000, 0, tuned) == approx(best)
    assert deap_baselines.nsga2(true_class, 3, 1000, 0, tuned) == approx(best)
    of_any_size = search(
        TreeSelection(pool, None, ("error", "size")), "gsemo", 1500, random_state=0
    )
    assert deap_baselines.gsemo(true_class, 1500, 0, tuned) == approx(of_any_size.values[0, 0])


def test_the_speed_benchmark_divides_the_rivals_time_by_ours(monkeypatch):
    import benchmark_speed

    clock = [0.0]
    monkeypatch.setattr(benchmark_speed.time, "process_time", lambda: clock[0])

    def taking(seconds):
        def work(seed):
            clock[0] += seconds[seed]
            return seed

        return work

    (row,) = benchmark_speed.race("work", taking([2, 9, 1]), {"rival": taking([30, 5, 10])}, 3)
    assert (row["seconds"], row["their seconds"], row["ratio"]) == (2, 10, 5)


def test_the_speed_benchmarks_rivals_reach_like_errors():
    import benchmark_speed

    rows = list(benchmark_speed.searches(0.02, 1, ("cancer", "gmm5")))
    on_trees = [row for row in rows if row["work"].startswith("trees")]
    assert len(on_trees) == 6
    for row in on_trees:
        assert row["error"] == approx(row["their error"], rel=0.5)


def test_the_shrinking_benchmark_prints_the_gap_in_its_stored_scores(capsys, tmp_path):
    import benchmark_shrinking

    benchmark_shrinking.main(["--quick", "--only", "quality", "--out", str(tmp_path)])
    stored = load_results(tmp_path / "quick" / "quality" / "cancer")
    brier = stored[stored["size"] == 8].set_index("method")["brier"]
    closed = (brier["first"] - brier["auto"]) / (brier["first"] - brier["full"])
    line = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("auto"))
    printed_brier, _, printed_closed = map(float, line.split()[1:4])
    assert (printed_brier, printed_closed) == approx((brier["auto"], closed), abs=1e-4)


def test_the_benchmark_of_prediction_gives_lightgbm_the_same_trees(tmp_path):
    pytest.importorskip("lightgbm")
    import benchmark_predict

    arguments = ["--sets", "quick", "--leaves", "8", "--runs", "1", "--out", str(tmp_path)]
    table = benchmark_predict.main(arguments)  # which compares the predictions
    assert set(table["form"]) == {"float64", "float32", "frame"}
    assert table["ratio"].tolist() == approx((table["LightGBM"] / table["ours"]).tolist())


def test_the_study_of_fronts_runs_and_searching_improves_on_its_start(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS / "fronts")
    study = tomllib.loads((EXPERIMENTS / "fronts" / "study.toml").read_text("utf-8"))
    small = {"datasets": ["cancer"], "pools": [{"size": 15}], "repeats": 1, "evaluations": 300}

    def best_error(outcome):
        return 1.0 if outcome.result is None else outcome.result.archive.values[0, 0]

    results = run_study(study | small | {"measures": [best_error]}, progress=False)
    assert results["error"].isna().all()
    reached = results.set_index("method")["best_error"]
    assert reached["nsga2"] <= reached["greedy on combined"]
